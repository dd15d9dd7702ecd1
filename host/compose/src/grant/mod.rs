//! What a row may do. Every check fails with the patch that would make it pass.

mod entries;

use std::fmt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

pub use entries::{Access, Dir, Http, Reach, Secret, SecretUse};

use crate::error::Result;
use crate::yaml::{self, Node};
use crate::{file, variables};

macro_rules! grant {
    ($($key:ident $field:ident $name:literal $verb:literal,)*) => {
        /// The keys of a grant that list names.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        pub enum Key { $($key,)* }

        impl Key {
            pub const ALL: &[Key] = &[$(Key::$key,)*];

            /// As written in a file.
            pub fn name(self) -> &'static str {
                match self { $(Key::$key => $name,)* }
            }

            /// What a name under this key lets a plugin do with it.
            pub fn verb(self) -> &'static str {
                match self { $(Key::$key => $verb,)* }
            }
        }

        #[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct Grant {
            $(#[serde(rename = $name, skip_serializing_if = "Vec::is_empty")] pub $field: Vec<String>,)*
            #[serde(skip_serializing_if = "Vec::is_empty")]
            pub dirs: Vec<Dir>,
            #[serde(skip_serializing_if = "Vec::is_empty")]
            pub http: Vec<Http>,
            #[serde(skip_serializing_if = "Vec::is_empty")]
            pub secrets: Vec<Secret>,
            #[serde(skip)]
            pub holder: Holder,
        }

        const KEYS: &[&str] = &[$($name,)* "dirs", "http", "secrets"];

        impl Grant {
            pub fn list(&self, key: Key) -> &[String] {
                match key { $(Key::$key => &self.$field,)* }
            }

            pub fn list_mut(&mut self, key: Key) -> &mut Vec<String> {
                match key { $(Key::$key => &mut self.$field,)* }
            }
        }
    };
}

grant! {
    Call call "call" "call",
    Provide provide "provide" "provide",
    Listen listen "listen" "listen to",
    Append append "append" "log events of the type",
    Read read "read" "read events of the type",
    Programs programs "programs" "run the program",
    Env env "env" "read the environment variable",
    Settings settings "settings" "read the setting",
    EditSettings edit_settings "editSettings" "change the setting",
    Names names "names" "take the name",
    Restrict restrict "restrict" "hide entries of the kind",
    May may "may" "use the privilege",
}

/// Whose grant this is, for denials. It is no part of what is granted, so all holders are equal.
#[derive(Debug, Clone, Default)]
pub struct Holder(Option<Arc<Written>>);

#[derive(Debug)]
struct Written {
    row: String,
    patch_file: PathBuf,
    /// Without the baseline, and with no variable's value in it.
    grant: Value,
}

impl PartialEq for Holder {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Grant {
    /// A name matches itself, `x/*` every name under `x/`, and `*` any name.
    pub fn allows(&self, key: Key, name: &str) -> bool {
        self.list(key).iter().any(|pattern| match pattern.strip_suffix('*') {
            Some("") => true,
            // A path under a granted directory could leave it again by `..`.
            Some(prefix) if prefix.ends_with('/') && key != Key::Programs => name.starts_with(prefix),
            _ => pattern == name,
        })
    }

    pub fn check(&self, key: Key, name: &str) -> Result<(), Denial> {
        self.check_all([(key, name)])
    }

    /// Checks several names at once, so that one denial covers all that are missing.
    pub fn check_all<'a>(&self, wanted: impl IntoIterator<Item = (Key, &'a str)>) -> Result<(), Denial> {
        let missing: Vec<_> = wanted.into_iter().filter(|(key, name)| !self.allows(*key, name)).collect();
        if missing.is_empty() {
            return Ok(());
        }
        let actions: Vec<_> = missing.iter().map(|(key, name)| format!("{} `{name}`", key.verb())).collect();
        Err(self.deny(actions.join(" or "), missing.iter().map(|(key, name)| (key.name(), json!(name)))))
    }

    /// The granted directory that holds `path`. This compares names only: open that directory and
    /// resolve the rest beneath it, or a symbolic link could lead out.
    pub fn check_dir(&self, path: &Path, access: Access, workspace: Option<&Path>) -> Result<PathBuf, Denial> {
        let is_plain = !path.components().any(|part| part == Component::ParentDir);
        let holding = self.roots(access, workspace).filter(|root| is_plain && path.starts_with(root));
        holding.min_by_key(|root| root.as_os_str().len()).map(Path::to_path_buf).ok_or_else(|| {
            let in_workspace = is_plain && workspace.is_some_and(|workspace| path.starts_with(workspace));
            let dir = Dir { access, path: (!in_workspace).then(|| path.into()) };
            self.deny(format!("{} {}", access.verb(), path.display()), [("dirs", json!(dir))])
        })
    }

    /// The directories that are granted for `access`. Writing includes reading.
    pub fn roots<'a>(&'a self, access: Access, workspace: Option<&'a Path>) -> impl Iterator<Item = &'a Path> {
        self.dirs
            .iter()
            .filter(move |dir| dir.access >= access)
            .filter_map(move |dir| dir.path.as_deref().or(workspace))
    }

    /// `host` is as `Url::host_str` gives it.
    pub fn check_http(&self, host: &str, port: u16, settings: &Value) -> Result<Reach, Denial> {
        let host = host.to_ascii_lowercase();
        self.http.iter().filter_map(|entry| entry.reach(&host, port, settings)).max().ok_or_else(|| {
            let address = format!("{host}:{port}");
            self.deny(format!("connect to {address}"), [("http", json!(address))])
        })
    }

    pub fn check_secret(&self, name: &str, usage: SecretUse<'_>, settings: &Value) -> Result<(), Denial> {
        if self.secrets.iter().any(|secret| secret.allows(name, usage, settings)) {
            return Ok(());
        }
        let origin = |url: &Url| url.origin().ascii_serialization();
        let (target, entry) = match usage {
            SecretUse::Header { url, header } => {
                (origin(url), json!({ "name": name, "origin": origin(url), "header": header }))
            }
            SecretUse::Program(program) => (format!("`{program}`"), json!({ "name": name, "program": program })),
        };
        Err(self.deny(format!("send the secret {name} to {target}"), [("secrets", entry)]))
    }

    /// Adds all that `other` grants.
    pub fn extend(&mut self, other: &Grant) {
        fn add<T: Clone + PartialEq>(list: &mut Vec<T>, more: &[T]) {
            list.extend(more.iter().filter(|item| !list.contains(item)).cloned().collect::<Vec<_>>());
        }
        for key in Key::ALL {
            add(self.list_mut(*key), other.list(*key));
        }
        add(&mut self.dirs, &other.dirs);
        add(&mut self.http, &other.http);
        add(&mut self.secrets, &other.secrets);
    }

    /// The part of this grant that `held` does not cover.
    pub fn without(&self, held: &Grant) -> Grant {
        let mut rest = self.clone();
        for key in Key::ALL {
            rest.list_mut(*key).retain(|name| !held.allows(*key, name));
        }
        rest.dirs.retain(|dir| match &dir.path {
            Some(path) => held.check_dir(path, dir.access, None).is_err(),
            None => !held.dirs.iter().any(|own| own.path.is_none() && own.access >= dir.access),
        });
        rest.http.retain(|entry| !held.http.contains(entry));
        rest.secrets.retain(|entry| !held.secrets.contains(entry));
        rest
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// What to write in a row so that it has this grant and `more`.
    pub fn widened(&self, more: &Grant) -> Value {
        let more = json!(more);
        let entries = |key: &&'static str| {
            more[*key].as_array().into_iter().flatten().map(|entry| (*key, entry.clone())).collect::<Vec<_>>()
        };
        self.written_with(KEYS.iter().flat_map(entries))
    }

    /// Leaves out each address that a variable has made invalid. It then grants nothing, and a variable that is set
    /// for another program does not stop the start.
    pub(crate) fn usable(mut filled: Node, given: &Node) -> Node {
        let yaml::Shape::Map(entries) = &mut filled.shape else { return filled };
        for (key, node) in entries {
            let (yaml::Shape::List(items), Some(given)) = (&mut node.shape, given.get(key)) else { continue };
            let mut written = given.items(key).unwrap_or_default().iter().map(Node::json);
            items.retain(|item| match key.as_str() {
                _ if written.next() == Some(item.json()) => true,
                "http" => Http::try_from(item.json()).is_ok(),
                "secrets" => item.get("origin").is_none_or(|origin| entries::as_url(&origin.json()).is_some()),
                _ => true,
            });
        }
        filled
    }

    /// Reads a grant whose variables are filled in. Directories are relative to its file.
    pub(crate) fn read(node: &Node) -> Result<Self> {
        fn list<T: serde::de::DeserializeOwned>(node: &Node, key: &str) -> Result<Vec<T>> {
            let what = format!("`grant.{key}`");
            node.items(&what)?.iter().map(|item| item.read(&what)).collect()
        }
        let mut grant = Self::default();
        for (name, value) in node.entries("`grant`", KEYS)? {
            match Key::ALL.iter().find(|key| key.name() == name) {
                Some(key) => *grant.list_mut(*key) = list(value, name)?,
                None if name == "dirs" => grant.dirs = list(value, name)?,
                None if name == "http" => grant.http = list(value, name)?,
                None => grant.secrets = list(value, name)?,
            }
        }
        let directory = node.place.file.parent().unwrap_or(Path::new("/"));
        for path in grant.dirs.iter_mut().filter_map(|dir| dir.path.as_mut()) {
            *path = file::resolve(directory, &path.to_string_lossy());
            if path.components().any(|part| part == Component::ParentDir) {
                *path =
                    path.canonicalize().map_err(|cause| node.place.error(format!("{}: {cause}", path.display())))?;
            }
        }
        Ok(grant)
    }

    pub(crate) fn held_by(mut self, row: &str, patch_file: &Path, written: Value) -> Self {
        self.holder =
            Holder(Some(Arc::new(Written { row: row.into(), patch_file: patch_file.into(), grant: written })));
        self
    }

    /// The grant as its row gives it, with `additions`. A patch replaces a grant whole.
    fn written_with(&self, additions: impl IntoIterator<Item = (&'static str, Value)>) -> Value {
        let mut grant = self.holder.0.as_ref().map_or_else(|| json!(self), |written| written.grant.clone());
        for (key, entry) in additions {
            let mut list = grant[key].as_array().cloned().unwrap_or_default();
            list.push(variables::literal(&entry));
            grant[key] = list.into();
        }
        grant
    }

    fn deny(&self, action: String, additions: impl IntoIterator<Item = (&'static str, Value)>) -> Denial {
        Denial {
            action,
            line: format!("grant: {}", yaml::flow(&self.written_with(additions))),
            holder: self.holder.clone(),
        }
    }
}

/// A refused action. Its text continues "plugin `x` ...", and ends with the patch that would allow it.
#[derive(Debug, Clone, PartialEq)]
pub struct Denial {
    action: String,
    line: String,
    holder: Holder,
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { action, line, holder } = self;
        let Some(Written { row, patch_file, .. }) = holder.0.as_deref() else {
            return write!(f, "may not {action}; to allow it, give its row this line:\n  {line}");
        };
        let (file, id) = (patch_file.display(), yaml::flow(&json!(row)));
        write!(f, "may not {action}; to allow it, add this to {file}:\n- id: {id}\n  {line}")
    }
}

impl std::error::Error for Denial {}
