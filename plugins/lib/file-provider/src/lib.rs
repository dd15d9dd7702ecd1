//! The services `exec/fs` and `exec/fs-write` over any [`Machine`], so that every world has the same permissions.
//!
//! A path is resolved first and judged as a real path. A machine is only ever given real paths to act on.

use std::marker::PhantomData;

use tenon_diff::Diff;
use tenon_policy::{Disk, Entry, MAX_SETTINGS_BYTES};
use tenon_policy::{OPTIONS_EVENT, PLANNING, Permission, Places, Policy, denied_by, is_control_file, relative};
use tenon_sdk::exec::permissions::Escalation;
use tenon_sdk::exec::{fs, fs_write};
use tenon_sdk::file_types::{Contents, DirectoryEntry, Expected, FileInfo, FileKind, Location};
use tenon_sdk::file_types::{GlobQuery, GlobResult, GrepQuery, GrepResult};
use tenon_sdk::streams::Buffer;
use tenon_sdk::user::approval::{self, Request, Verdict};
use tenon_sdk::{Error, Result, Scope, Session};

const DENIED: &str = "FS_SANDBOX_DENIED";
/// How much of each side an approval's diff is made from.
const MAX_PREVIEWED: u64 = 16 << 20;

/// Files with no policy. Each function is as its namesake in `host/files`.
pub trait Machine: Sized {
    fn reach(session: &Session) -> Result<(Self, Places)>;
    fn resolve(&self, path: &str) -> Result<Location>;
    fn real_paths(&self, paths: &[String]) -> Result<Vec<String>>;
    fn read(&self, path: &str, offset: u64, max: u64) -> Result<Contents>;
    fn list_directory(&self, path: &str) -> Result<Vec<DirectoryEntry>>;
    fn write(&self, path: &str, bytes: &Buffer, expected: &Expected) -> Result<FileInfo>;
    fn remove(&self, path: &str, expected: &Expected) -> Result<()>;
    fn create_directory(&self, path: &str) -> Result<()>;
    fn glob(&self, query: &GlobQuery, skip: &[String]) -> Result<GlobResult>;
    fn grep(&self, query: &GrepQuery, skip: &[String]) -> Result<GrepResult>;
}

/// Export an alias of this as `exec::fs` and `exec::fs_write`.
pub struct Provider<M>(PhantomData<M>);

/// One path of one session, resolved.
struct Access<M> {
    machine: M,
    policy: Policy,
    location: Location,
    /// The real paths of the key stores.
    hidden: Vec<String>,
}

impl<M: Machine> Disk for Access<M> {
    fn text(&self, path: &str) -> Option<String> {
        let found = self.machine.resolve(path).ok().filter(|found| found.info.is_some())?;
        let file = self.machine.read(&found.path, 0, MAX_SETTINGS_BYTES).ok()?;
        Some(String::from_utf8_lossy(&file.bytes.read(0, MAX_SETTINGS_BYTES)).into())
    }

    fn entries(&self, folder: &str) -> Vec<Entry> {
        let entries = self.machine.resolve(folder).and_then(|folder| self.machine.list_directory(&folder.path));
        let entry =
            |name, kind| Entry { name, is_folder: kind == FileKind::Directory, is_link: kind == FileKind::Link };
        entries.into_iter().flatten().map(|found| entry(found.name, found.kind)).collect()
    }

    fn real(&self, paths: &[String]) -> Vec<String> {
        let real = (!paths.is_empty()).then(|| self.machine.real_paths(paths).ok());
        real.flatten().unwrap_or_else(|| paths.into())
    }
}

impl<M: Machine> Access<M> {
    fn new(session: &Session, path: &str) -> Result<Self> {
        if path.is_empty() || path.contains('\0') {
            return Err(Error::invalid("FS_INVALID_PATH", "a path cannot be empty or hold a NUL character"));
        }
        let (machine, places) = M::reach(session)?;
        let options = session.last(OPTIONS_EVENT)?;
        let policy = Policy::new(options.as_ref().map(|event| event.data.as_str()), places)?;
        let location = machine.resolve(&policy.places.absolute(path))?;
        Ok(Self { hidden: machine.real_paths(&policy.hidden())?, machine, policy, location })
    }

    fn for_reading(session: &Session, path: &str) -> Result<Self> {
        let access = Self::new(session, path)?;
        if denied_by(&access.location.path, &access.hidden).is_some() {
            let remedy = "only `--permission danger-full-access` opens it";
            return Err(Error::denied(DENIED, format!("{path} is in a key store; {remedy}")));
        }
        Ok(access)
    }

    /// `bytes` are the new contents, or none for a removal.
    fn for_writing(session: &Session, path: &str, bytes: Option<&Buffer>, asked: Option<Escalation>) -> Result<Self> {
        let access = Self::new(session, path)?;
        if access.policy.planning {
            return Err(Error::denied(DENIED, format!("cannot change {}: {PLANNING}", access.location.path)));
        }
        let Some(Obstacle { needs, reason, option }) = access.obstacle()? else { return Ok(access) };
        let refusal = format!("cannot change {}: {reason}", access.location.path);
        let enough = |asked: &Escalation| Permission::parse(&asked.permission).is_ok_and(|asked| asked >= needs);
        let Some(asked) = asked.filter(enough) else {
            let retry = format!("repeat the call with sandbox_permissions \"{}\" and a justification", needs.name());
            return Err(Error::denied(
                DENIED,
                format!("{refusal}. To ask the user, {retry}; `{option}` allows it too"),
            ));
        };
        let request = Request {
            tool: asked.tool,
            call_id: asked.call_id,
            reason: format!("{} ({reason})", asked.justification),
            preview: access.preview(bytes)?,
            rule: Some(format!("change {}", access.location.path)),
            remedy: Some(option.clone()),
            extra: None,
        };
        match approval::ask(session, &request) {
            Ok(Verdict::AllowedOnce | Verdict::AllowedForSession) => Ok(access),
            Ok(Verdict::Rejected) => Err(Error::denied(DENIED, format!("{refusal}, and the request was refused"))),
            Ok(Verdict::Cancelled) => Err(Error::cancelled("FS_ABORTED", "the request for approval was cancelled")),
            Err(error) if !error.is_no_provider() => Err(error),
            _ => Err(Error::denied(DENIED, format!("{refusal}, and there is nobody to ask; `{option}` allows it"))),
        }
    }

    fn obstacle(&self) -> Result<Option<Obstacle>> {
        if !self.policy.confined() {
            return Ok(None);
        }
        let path = &self.location.path;
        let obstacle =
            |needs: Permission, reason| Obstacle { needs, reason, option: format!("--permission {}", needs.name()) };
        let mut writable = self.policy.widened(Permission::WorkspaceWrite).writable();
        let roots = writable.len();
        writable.extend(self.policy.protected());
        let real = self.machine.real_paths(&writable)?;
        let (roots, protected) = real.split_at(roots.min(real.len()));
        let mut below = roots.iter().filter_map(|root| relative(path, root)).peekable();
        Ok(if denied_by(path, &self.hidden).is_some() {
            Some(obstacle(Permission::DangerFullAccess, "it is in a key store"))
        } else if below.peek().is_none() {
            let mut outside = obstacle(Permission::DangerFullAccess, "it is outside the workspace and $TMPDIR");
            if self.policy.permission != Permission::ReadOnly {
                outside.option = format!("--add-dir {}", path.rsplit_once('/').map_or("/", |(parent, _)| parent));
            }
            Some(outside)
        } else if below.any(is_control_file) || denied_by(path, protected).is_some() || self.is_git_control(roots)? {
            Some(obstacle(Permission::DangerFullAccess, "it controls what git or tenon runs"))
        } else if self.policy.permission == Permission::ReadOnly {
            Some(obstacle(Permission::WorkspaceWrite, "the session is read-only"))
        } else {
            None
        })
    }

    /// Whether the settings of a repository around the path make it a hook or a setting. Each is read once in a session.
    fn is_git_control(&self, roots: &[String]) -> Result<bool> {
        let path = &self.location.path;
        let folders = path.match_indices('/').map(|(end, _)| &path[..end]);
        for folder in folders.filter(|folder| roots.iter().any(|root| relative(folder, root).is_some())) {
            let key = format!("git {folder}");
            let controls = match Scope::Session.kept(&key)? {
                Some(controls) => controls,
                None => {
                    let found = self.real(&self.policy.git_controls(self, folder));
                    Scope::Session.keep(&key, &found).map(|()| found)?
                }
            };
            if denied_by(path, &controls).is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The user sees the provider's own diff, and not one that the caller could make up.
    fn preview(&self, bytes: Option<&Buffer>) -> Result<String> {
        let Location { path, info } = &self.location;
        let old = info.as_ref().map(|_| self.machine.read(path, 0, MAX_PREVIEWED)).transpose()?;
        let (old, new) = (old.map(|old| old.bytes.read(0, MAX_PREVIEWED)), bytes.map(|new| new.read(0, MAX_PREVIEWED)));
        let whole = bytes.map_or(0, Buffer::size).max(info.as_ref().map_or(0, |info| info.size)) <= MAX_PREVIEWED;
        let note = if whole { "" } else { "[only the first 16 MiB are compared]\n" };
        Ok(Diff::new(path, old.as_deref(), new.as_deref()).unified + note)
    }
}

/// Why the session may not change a file.
struct Obstacle {
    needs: Permission,
    reason: &'static str,
    /// The command-line option that would remove it.
    option: String,
}

impl<M: Machine> fs::Guest for Provider<M> {
    fn locate(session: &Session) -> Result<fs::Places> {
        let (machine, Places { workspace, home, temp }) = M::reach(session)?;
        let real = machine.real_paths(&[workspace, home, temp])?;
        let [workspace, home, temp] = real.try_into().map_err(|_| "the machine did not resolve every path")?;
        // A provider that may not write can still say where things are.
        let _ = machine.create_directory(&temp);
        Ok(fs::Places { workspace, home, temp })
    }

    fn resolve(session: &Session, path: String) -> Result<Location> {
        Ok(Access::<M>::for_reading(session, &path)?.location)
    }

    fn read(session: &Session, path: String, offset: u64, max: u64) -> Result<Contents> {
        let access = Access::<M>::for_reading(session, &path)?;
        access.machine.read(&access.location.path, offset, max)
    }

    fn list_directory(session: &Session, path: String) -> Result<Vec<DirectoryEntry>> {
        let access = Access::<M>::for_reading(session, &path)?;
        access.machine.list_directory(&access.location.path)
    }

    fn glob(session: &Session, query: GlobQuery) -> Result<GlobResult> {
        let access = Access::<M>::for_reading(session, &query.path)?;
        access.machine.glob(&GlobQuery { path: access.location.path, ..query }, &access.hidden)
    }

    fn grep(session: &Session, query: GrepQuery) -> Result<GrepResult> {
        let access = Access::<M>::for_reading(session, &query.path)?;
        access.machine.grep(&GrepQuery { path: access.location.path, ..query }, &access.hidden)
    }
}

impl<M: Machine> fs_write::Guest for Provider<M> {
    fn write(
        session: &Session,
        path: String,
        bytes: &Buffer,
        expected: Expected,
        escalation: Option<Escalation>,
    ) -> Result<FileInfo> {
        let access = Access::<M>::for_writing(session, &path, Some(bytes), escalation)?;
        access.machine.write(&access.location.path, bytes, &expected)
    }

    fn remove(session: &Session, path: String, expected: Expected, escalation: Option<Escalation>) -> Result<()> {
        let access = Access::<M>::for_writing(session, &path, None, escalation)?;
        access.machine.remove(&access.location.path, &expected)
    }
}
