//! The sandbox of macOS, through the system's `sandbox-exec`. In a profile the last matching rule wins.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Confinement, real};
use crate::process::Error;

/// Services are listed by name, since others open applications and URLs outside the sandbox.
const BASE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork file-read-metadata ipc-posix-sem ipc-posix-shm pseudo-tty user-preference-read)
(allow process-info* signal (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo" "com.apple.bsd.dirhelper" "com.apple.logd"))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/tty") (literal "/dev/ptmx") (subpath "/dev/fd"))
(allow file-ioctl (regex #"^/dev/ttys[0-9]+$"))
(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))
"#;

const NETWORK: &str = r#"(allow network-bind network-inbound (local ip "*:*"))
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow system-socket)
(allow mach-lookup (global-name "com.apple.trustd.agent" "com.apple.SystemConfiguration.configd"
  "com.apple.SystemConfiguration.DNSConfiguration" "com.apple.networkd"))
"#;

pub fn probe() -> Result<(), Error> {
    match command(&Confinement::default(), Path::new("/usr/bin/true")).status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(Error::NoSandbox(format!("sandbox-exec ended with {status}"))),
        Err(error) => Err(Error::NoSandbox(format!("cannot run sandbox-exec: {error}"))),
    }
}

pub fn command(confinement: &Confinement, program: &Path) -> Command {
    let mut command = Command::new("/usr/bin/sandbox-exec");
    let mut profile = String::from(BASE);
    if confinement.network {
        profile += NETWORK;
    }
    let protected: Vec<_> = confinement.protected.iter().map(|path| resolve(path)).collect();
    let hidden: Vec<_> = confinement.hidden.iter().map(|path| resolve(path)).collect();
    // Renaming a folder above a guarded path would take the path out from under its rule.
    let above = protected.iter().chain(&hidden).flat_map(|path| path.ancestors().skip(1));
    let above = above.map(Path::to_path_buf).collect::<std::collections::BTreeSet<_>>();
    let rules = [
        ("allow file-read*", "subpath", confinement.readable_roots()),
        ("allow file-read* file-write*", "subpath", real(&confinement.writable)),
        ("deny file-write-unlink", "literal", above.into_iter().collect()),
        // As on Linux, what has no parent yet may be made, or `git init` could not work.
        (
            "deny file-write*",
            "subpath",
            protected.into_iter().filter(|path| path.parent().is_some_and(Path::exists)).collect(),
        ),
        ("deny file-read* file-write*", "subpath", hidden),
    ];
    let rules = rules.iter().flat_map(|(rule, filter, paths)| paths.iter().map(move |path| (rule, filter, path)));
    // Paths travel as parameters, so that none is ever read as part of the profile.
    for (index, (rule, filter, path)) in rules.enumerate() {
        profile += &format!("({rule} ({filter} (param \"P{index}\")))\n");
        let mut parameter = OsString::from(format!("-DP{index}="));
        parameter.push(path);
        command.arg(parameter);
    }
    command.arg("-p").arg(profile).arg("--").arg(program);
    command
}

/// Resolves links as far as the path exists.
fn resolve(path: &Path) -> PathBuf {
    match (path.canonicalize(), path.parent(), path.file_name()) {
        (Ok(real), ..) => real,
        (_, Some(parent), Some(name)) => resolve(parent).join(name),
        _ => path.into(),
    }
}
