//! Landlock rules. They can only allow, so a hidden path is left out by allowing all its neighbours.

use std::io::{self, IsTerminal};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use landlock::{
    ABI, Access, AccessFs, BitFlags, PathBeneath, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr,
    RulesetError, RulesetStatus, Scope, make_bitflags, path_beneath_rules,
};

use super::{Sandbox, Tier, real};
use crate::process::Error;

/// The first version that keeps a program from Unix sockets made outside its sandbox.
pub const GUARDS_UNIX_SOCKETS: i64 = 9;

/// Other devices, such as the user's terminals and disks, can be neither read nor written.
const DEVICES: [&str; 6] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
/// The namespaces have their own of these.
const PRIVATE_DEVICES: [&str; 3] = ["/dev/ptmx", "/dev/pts", "/dev/shm"];

const READ: BitFlags<AccessFs> = make_bitflags!(AccessFs::{Execute | ReadFile | ReadDir});
const USE_DEVICE: BitFlags<AccessFs> = make_bitflags!(AccessFs::{ReadFile | WriteFile | Truncate | IoctlDev});

/// The kernel's version of Landlock; below one if it has none.
pub fn version() -> i64 {
    const ASK_VERSION: u32 = 1;
    // SAFETY: with this flag the call reads no memory.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, ASK_VERSION) }
}

pub fn require(least: i64) -> Result<(), Error> {
    if version() < least {
        return Err(Error::NoSandbox(format!("the kernel lacks version {least} of Landlock")));
    }
    Ok(())
}

/// What the server restricts holds for all programs together, so they can reach each other. Without
/// mounts to hide paths, the rules for files must follow the disk, and are made for each program.
pub fn restrict_server(sandbox: &Sandbox) -> Result<(), Error> {
    let scoped = Ruleset::default().scope(Scope::from_all(ABI::V9))?;
    if sandbox.tier != Tier::Namespaces {
        return Ok(scoped.create()?.restrict_self().map(drop)?);
    }
    let mut rules = file_rules(scoped, sandbox, Vec::new())?;
    allow(&mut rules, PRIVATE_DEVICES, write_access())?;
    match rules.restrict_self()?.ruleset {
        RulesetStatus::NotEnforced => Err(Error::NoSandbox("Landlock is not enforced".into())),
        RulesetStatus::PartiallyEnforced | RulesetStatus::FullyEnforced => Ok(()),
    }
}

pub fn restricted_command(sandbox: &Sandbox, program: &Path, output: BorrowedFd<'_>) -> Result<Command, Error> {
    let mut rules = file_rules(Ruleset::default(), sandbox, real(&sandbox.confinement.hidden))?;
    if output.is_terminal() {
        rules = rules.add_rule(PathBeneath::new(output, USE_DEVICE))?;
    }
    let rules = Option::<OwnedFd>::from(rules).ok_or_else(|| Error::NoSandbox("Landlock is not enforced".into()))?;
    let mut command = Command::new(program);
    // SAFETY: the closure makes one system call, on a descriptor that it owns.
    unsafe {
        command.pre_exec(move || match libc::syscall(libc::SYS_landlock_restrict_self, rules.as_raw_fd(), 0) {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        });
    }
    Ok(command)
}

fn write_access() -> BitFlags<AccessFs> {
    AccessFs::from_all(ABI::V9) & !(AccessFs::ResolveUnix | AccessFs::MakeChar | AccessFs::MakeBlock)
}

fn file_rules(ruleset: Ruleset, sandbox: &Sandbox, mut holes: Vec<PathBuf>) -> Result<RulesetCreated, Error> {
    let confinement = &sandbox.confinement;
    let mut rules = ruleset.handle_access(AccessFs::from_all(ABI::V9))?.create()?;
    let writable = real(&confinement.writable);
    allow(&mut rules, around(writable.clone(), &holes), write_access())?;
    allow(&mut rules, DEVICES, USE_DEVICE)?;
    let readable = [confinement.readable_roots(), writable].concat();
    if !sandbox.supervised {
        // Tools list the folders above a project, and a right to list one holds for all below it.
        allow(&mut rules, readable.iter().filter(|root| root.is_dir()), AccessFs::ReadDir.into())?;
    }
    let (in_devices, elsewhere) = readable.into_iter().partition(|root| root.starts_with("/dev/shm"));
    allow(&mut rules, around(in_devices, &holes), READ)?;
    holes.push("/dev".into());
    allow(&mut rules, around(elsewhere, &holes), READ)?;
    Ok(rules)
}

fn allow(
    rules: &mut RulesetCreated,
    paths: impl IntoIterator<Item = impl AsRef<Path>>,
    access: BitFlags<AccessFs>,
) -> Result<(), RulesetError> {
    rules.add_rules(path_beneath_rules(paths, access)).map(drop)
}

/// The fewest paths that cover `roots` and none of `holes`. A link counts where it leads.
fn around(mut roots: Vec<PathBuf>, holes: &[PathBuf]) -> Vec<PathBuf> {
    let mut covering = Vec::new();
    while let Some(root) = roots.pop() {
        if holes.iter().any(|hole| root.starts_with(hole)) {
            continue;
        }
        if !holes.iter().any(|hole| hole.starts_with(&root)) {
            covering.push(root);
            continue;
        }
        let entries = std::fs::read_dir(&root).into_iter().flatten().flatten();
        let entries = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
        roots.extend(entries.map(|entry| entry.path()));
    }
    covering
}

impl From<RulesetError> for Error {
    fn from(error: RulesetError) -> Self {
        Self::Failed(format!("cannot apply the sandbox's Landlock rules: {error}"))
    }
}
