//! What a session may do on its machine, worked out from its options.
//!
//! File and command providers both start here, so that they agree. Nothing here touches the machine itself: paths are
//! absolute text, and a provider follows their links before it relies on them.

mod git;

pub use git::{Disk, Entry, MAX_SETTINGS_BYTES};
use serde::Deserialize;

/// The event whose latest data are a session's options.
pub const OPTIONS_EVENT: &str = "agent/options";

/// Why nothing is changed in plan mode, for the model.
pub const PLANNING: &str = "the session is in plan mode, which changes nothing; present a plan with exit_plan_mode";

/// Under the user's home: where keys and tokens are usually kept. Neither read nor written. Here and in
/// [`PROTECTED`], a directory ends in a slash.
pub const KEY_STORES: &[&str] = &[
    ".ssh/",
    ".aws/",
    ".azure/",
    ".gnupg/",
    ".kube/",
    ".netrc",
    ".pgpass",
    ".pypirc",
    ".npmrc",
    ".git-credentials",
    ".password-store/",
    ".vault-token",
    ".docker/config.json",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".gem/credentials",
    ".terraform.d/credentials.tfrc.json",
    ".cache/huggingface/token",
    ".config/gcloud/",
    ".config/gh/",
    ".config/git/credentials",
    ".config/op/",
    ".config/rclone/",
    ".config/sops/",
    ".local/share/keyrings/",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".dsh/",
    ".tenon/",
    "Library/Keychains/",
];

/// Under each workspace directory: what would later run, or be loaded, outside the sandbox. Read but not written.
pub const PROTECTED: &[&str] = &[".git/hooks/", ".git/config", ".git/config.worktree", ".git/commondir", ".tenon/"];

/// Inside any `.git`: hooks, settings, and the files that point git at other settings.
const GIT_CONTROLS: &[&str] = &["hooks", "config", "config.worktree", "commondir"];

/// Ordered from the fewest rights to the most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Permission {
    ReadOnly,
    #[default]
    WorkspaceWrite,
    DangerFullAccess,
}

impl Permission {
    pub fn name(self) -> &'static str {
        match self {
            Self::ReadOnly => "read-only",
            Self::WorkspaceWrite => "workspace-write",
            Self::DangerFullAccess => "danger-full-access",
        }
    }

    pub fn parse(name: &str) -> Result<Self, String> {
        let all = [Self::ReadOnly, Self::WorkspaceWrite, Self::DangerFullAccess];
        all.into_iter()
            .find(|permission| permission.name() == name)
            .ok_or_else(|| format!("`{name}` is no permission; use read-only, workspace-write or danger-full-access"))
    }
}

/// Absolute paths on the machine that the session works on.
#[derive(Clone, Debug)]
pub struct Places {
    pub workspace: String,
    pub home: String,
    /// The session's own temporary directory; see [`temp_for`].
    pub temp: String,
}

impl Places {
    /// Anchors a path that is relative to the workspace or starts with `~` or `$TMPDIR`. `..` is left for the machine, since it
    /// depends on links.
    pub fn absolute(&self, path: &str) -> String {
        let mut aliases = [("~", &self.home), ("$TMPDIR", &self.temp)].into_iter();
        match aliases.find_map(|(alias, place)| Some(join(place, relative(path, alias)?))) {
            Some(path) => path,
            None if path.starts_with('/') => path.to_owned(),
            None => join(&self.workspace, path),
        }
    }
}

/// The temporary directory of a workspace, under the user's private one. Subagents and forks share it, while other
/// projects and other programs' files in `/tmp` stay out of reach.
pub fn temp_for(private_temp: &str, workspace: &str) -> String {
    let fnv = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    join(private_temp, &format!("{:08x}", workspace.bytes().fold(0xcbf2_9ce4_8422_2325, fnv) >> 32))
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Options {
    permission: Option<String>,
    allow_network: bool,
    add_dirs: Vec<String>,
    plan: bool,
}

#[derive(Clone, Debug)]
pub struct Policy {
    pub permission: Permission,
    pub places: Places,
    pub add_dirs: Vec<String>,
    /// Plan mode: read-only whatever permission was chosen, and nobody is asked for a wider one.
    pub planning: bool,
    allow_network: bool,
}

impl Policy {
    /// `options` are the data of the last [`OPTIONS_EVENT`], if there is one.
    pub fn new(options: Option<&str>, places: Places) -> Result<Self, String> {
        let options: Options = serde_json::from_str(options.unwrap_or("{}"))
            .map_err(|error| format!("the session's permission options are malformed: {error}"))?;
        let chosen = options.permission.as_deref().map_or(Ok(Permission::default()), Permission::parse)?;
        Ok(Self {
            permission: if options.plan { Permission::ReadOnly } else { chosen },
            planning: options.plan,
            add_dirs: options.add_dirs.iter().map(|dir| places.absolute(dir)).collect(),
            allow_network: options.allow_network || chosen == Permission::DangerFullAccess,
            places,
        })
    }

    /// The policy for one action, once the user has approved its escalation.
    pub fn widened(&self, permission: Permission) -> Self {
        Self { permission: permission.max(self.permission), ..self.clone() }
    }

    /// When false, none of the lists applies.
    pub fn confined(&self) -> bool {
        self.permission != Permission::DangerFullAccess
    }

    pub fn network(&self) -> bool {
        self.allow_network || !self.confined()
    }

    /// The only directories that a confined session writes in. One that lies in another is left out, since the
    /// session could replace it with a link to anywhere.
    pub fn writable(&self) -> Vec<String> {
        let all = || self.projects().chain([&self.places.temp]).filter(|_| self.permission != Permission::ReadOnly);
        let below = |rest: &str| !rest.is_empty() && !rest.split('/').any(|name| name == "..");
        all().filter(|dir| !all().any(|outer| relative(dir, outer).is_some_and(below))).cloned().collect()
    }

    /// Paths inside those that are not written. They need not exist.
    pub fn protected(&self) -> Vec<String> {
        self.projects().flat_map(|root| PROTECTED.iter().map(move |path| join(root, path))).collect()
    }

    /// Paths that are neither read nor written, wherever the workspace is. The host adds tenon's home and cache.
    pub fn hidden(&self) -> Vec<String> {
        let stores = if self.confined() { KEY_STORES } else { &[] };
        stores.iter().map(|path| join(&self.places.home, path)).collect()
    }

    fn projects(&self) -> impl Iterator<Item = &String> {
        [&self.places.workspace].into_iter().chain(&self.add_dirs)
    }
}

/// Whether these options, as for [`Policy::new`], put a session in plan mode.
pub fn is_planning(options: &str) -> bool {
    serde_json::from_str::<Options>(options).is_ok_and(|options| options.plan)
}

/// Whether a path below a workspace directory controls git or tenon there, or in a project nested in it.
pub fn is_control_file(relative: &str) -> bool {
    let relative = fold_case(relative);
    let in_git = || relative.split('/').skip_while(|name| *name != ".git");
    relative.split('/').any(|name| name == ".tenon")
        || in_git().count() == 1
        || in_git().any(|name| GIT_CONTROLS.contains(&name))
}

pub fn join(directory: &str, path: &str) -> String {
    match path.trim_start_matches('/') {
        "" => directory.to_owned(),
        path => format!("{}/{path}", directory.trim_end_matches('/')),
    }
}

/// The part of `path` below `directory`, which is empty if they are the same.
pub fn relative<'a>(path: &'a str, directory: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(directory.trim_end_matches('/'))?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}

/// The entry of a deny list that holds `path`. Letter case does not count, since on some file systems it does not.
pub fn denied_by<'a>(path: &str, list: &'a [String]) -> Option<&'a String> {
    let path = fold_case(path);
    list.iter().find(|entry| relative(&path, &fold_case(entry)).is_some())
}

fn fold_case(text: &str) -> String {
    if text.is_ascii() { text.to_ascii_lowercase() } else { text.to_uppercase().to_lowercase() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn policy(options: &str) -> Result<Policy, String> {
        Policy::new(Some(options), Places { workspace: "/w".into(), home: "/h".into(), temp: "/t".into() })
    }

    #[test]
    fn options_decide_what_is_writable() {
        assert_eq!(policy(r#"{"addDirs":["~/x","y","../z"]}"#).unwrap().writable(), ["/w", "/h/x", "/w/../z", "/t"]);
        assert!(policy(r#"{"permission":"read-only","addDirs":["/x"]}"#).unwrap().writable().is_empty());
        assert!(!policy("{}").unwrap().network());
        assert!(policy(r#"{"permission":"full"}"#).unwrap_err().contains("`full` is no permission"));
    }

    #[test]
    fn control_files_are_known_at_any_depth_and_in_any_case() {
        for path in [".git", ".GIT/Config", "a/.git/hooks/x", ".git/modules/m/config", ".git/commondir", ".tenon/x"] {
            assert!(is_control_file(path), "{path}");
        }
        for path in ["config", "src/hooks/x", ".github/config", ".git/info/exclude", ".gitignore", ".tenons"] {
            assert!(!is_control_file(path), "{path}");
        }
    }

    #[test]
    fn containment_goes_by_whole_names() {
        assert_eq!(relative("/w/a", "/w"), Some("a"));
        assert_eq!(relative("/w/a", "/"), Some("w/a"));
        assert_eq!(relative("/work", "/w"), None);
        assert!(denied_by("/h/.SSH/id", &["/h/.ssh".into()]).is_some());
    }
}
