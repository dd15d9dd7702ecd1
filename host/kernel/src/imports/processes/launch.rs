//! Turns what a plugin asks to run into what its grant allows.

use std::path::{Path, PathBuf};

use tenon_compose::{Access, Key, SecretUse};
use tenon_os::process as os;
use tenon_os::sandbox;

use super::interface::{Command, Confinement, Tier, Wiring};
use crate::call::Guest;
use crate::{Error, Kind, Result};

const UNCONFINED: &str = "unconfined-programs";
const NETWORK: &str = "network-programs";

/// What any program inherits: the variables that only locate things.
const BASIC_VARIABLES: [&str; 7] = ["PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TZ"];

pub struct Launch {
    pub command: os::Command,
    /// Programs share a sandbox only within one row and session.
    pub group: String,
    pub confinement: Option<sandbox::Confinement>,
}

pub fn within_grant(guest: &Guest, command: Command) -> Result<Launch> {
    let name = command.argv.first().ok_or_else(|| invalid("a command needs a program".into()))?;
    guest.check(Key::Programs, name)?;
    let program = os::find_program(name)?;
    let env = environment(guest, &command, name)?;

    let mut confinement = command.confinement.map(described).transpose()?;
    if !guest.grant().allows(Key::May, UNCONFINED) {
        confinement = Some(narrowed(guest, confinement, &program)?);
    }
    let mut group = String::new();
    if let Some(confinement) = &mut confinement {
        let home = &guest.kernel().home;
        confinement.hidden.extend([home.root(), home.cache()].map(|folder| folder.join("")));
        group = format!("{} {}", guest.row(), guest.agent().map_or("", |agent| &agent.log.info().id));
    }
    let wiring = match command.wiring {
        Wiring::Output => os::Wiring::Output,
        Wiring::Merged => os::Wiring::Merged,
        Wiring::Pipes => os::Wiring::Pipes,
        Wiring::Terminal(window) => os::Wiring::Terminal(window.into()),
    };
    let command = os::Command { program, argv: command.argv, cwd: absolute(&command.cwd)?, env, wiring };
    Ok(Launch { command, group, confinement })
}

/// A closed session's sandboxes would otherwise wait for minutes, with three processes each.
pub(crate) fn retire_sandboxes(session: &str) {
    tenon_os::process::retire_groups(|group| group.split_once(' ').is_some_and(|(_row, id)| id == session));
}

fn environment(guest: &Guest, command: &Command, program: &str) -> Result<Vec<(String, String)>> {
    let grant = guest.grant();
    let everything = grant.allows(Key::May, UNCONFINED);
    let withheld: Vec<_> = command.withhold.iter().map(|pattern| pattern.to_ascii_uppercase()).collect();
    let inherits = |name: &str| {
        let upper = name.to_ascii_uppercase();
        (everything || BASIC_VARIABLES.contains(&name) || grant.allows(Key::Env, name))
            && !withheld.iter().any(|pattern| matches(pattern, &upper))
    };
    let own = std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let mut env: Vec<_> = own.filter(|(name, _)| inherits(name)).chain(command.env.iter().cloned()).collect();
    for (variable, secret) in &command.secrets {
        let allowed = grant.check_secret(secret, SecretUse::Program(program), &guest.kernel().settings.value());
        allowed.map_err(|denial| guest.denied(denial))?;
        env.push((variable.clone(), guest.kernel().secret(secret)?));
    }
    Ok(env)
}

/// `*` stands for any text.
fn matches(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_circumfix(start, end);
    between.is_some_and(|text| middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1)).is_some())
}

fn described(asked: Confinement) -> Result<sandbox::Confinement> {
    let paths = |paths: Vec<String>| paths.iter().map(|path| absolute(path)).collect::<Result<Vec<_>>>();
    let extra: serde_json::Value = asked.extra.and_then(|extra| serde_json::from_str(&extra).ok()).unwrap_or_default();
    Ok(sandbox::Confinement {
        vacant: paths(serde_json::from_value(extra["vacant"].clone()).unwrap_or_default())?,
        readable: asked.readable.map(paths).transpose()?,
        writable: paths(asked.writable)?,
        protected: paths(asked.protected)?,
        hidden: paths(asked.hidden)?,
        network: asked.network,
        at_most: asked.at_most.map(Into::into),
    })
}

/// Refuses what the grant does not cover, and takes the grant's own limits for what is left open.
fn narrowed(guest: &Guest, asked: Option<sandbox::Confinement>, program: &Path) -> Result<sandbox::Confinement> {
    let grant = guest.grant();
    let workspace = guest.agent().ok().map(|agent| PathBuf::from(&agent.log.info().cwd));
    let roots = |access| grant.roots(access, workspace.as_deref()).map(Path::to_path_buf).collect::<Vec<_>>();
    let mut confinement = asked.unwrap_or_else(|| sandbox::Confinement {
        writable: roots(Access::Write),
        network: grant.allows(Key::May, NETWORK),
        ..sandbox::Confinement::default()
    });
    if confinement.network {
        guest.check(Key::May, NETWORK)?;
    }
    let readable = confinement.readable.get_or_insert_with(|| roots(Access::Read));
    for (paths, access) in [(&*readable, Access::Read), (&confinement.writable, Access::Write)] {
        for path in paths {
            let root = grant.check_dir(path, access, workspace.as_deref()).map_err(|denial| guest.denied(denial))?;
            // Below the root, a program could put a link in a folder's place.
            if !roots(access).contains(path) {
                return Err(invalid(format!("{path:?} is inside the granted directory {root:?}; name that instead")));
            }
        }
    }
    readable.push(program.into());
    Ok(confinement)
}

fn absolute(path: &str) -> Result<PathBuf> {
    let expanded = path.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    let path = expanded.unwrap_or_else(|| path.into());
    if path.is_absolute() { Ok(path) } else { Err(invalid(format!("{path:?} is not an absolute path"))) }
}

fn invalid(message: String) -> Error {
    Error::new(Kind::Invalid, "PROCESS_INVALID", message)
}

macro_rules! convert_tier {
    ($from:ty => $to:ty) => {
        impl From<$from> for $to {
            fn from(tier: $from) -> Self {
                match tier {
                    <$from>::Namespaces => Self::Namespaces,
                    <$from>::Landlock => Self::Landlock,
                    <$from>::Seatbelt => Self::Seatbelt,
                    <$from>::None => Self::None,
                }
            }
        }
    };
}
convert_tier!(Tier => sandbox::Tier);
convert_tier!(sandbox::Tier => Tier);
