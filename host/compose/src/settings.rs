//! Files of plain values that apply as soon as they change: settings and stored keys.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::file::{self, Stamp};
use crate::home::Home;
use crate::row::Row;
use crate::yaml::{MAX_DEPTH, Node, Shape};
use crate::{edit, variables};

/// The likeness from which a key is taken for a slip: one wrong letter in five.
const MISSPELT: f64 = 0.8;

/// A YAML mapping on disk, as it is now. While the file is broken, its last good value stays.
#[derive(Debug)]
pub struct Settings {
    path: PathBuf,
    current: Mutex<(Stamp, Arc<Value>)>,
}

impl Settings {
    /// A missing file is empty, and a broken one is an error.
    pub fn open(path: PathBuf) -> Result<Self> {
        let current = Mutex::new((Stamp::of(&path), Arc::new(load(&path)?)));
        Ok(Self { path, current })
    }

    /// The whole mapping. It costs one `stat` while the file is unchanged.
    pub fn value(&self) -> Arc<Value> {
        let stamp = Stamp::of(&self.path);
        let mut current = self.current.lock();
        if current.0 != stamp {
            current.0 = stamp;
            match load(&self.path) {
                Ok(value) => current.1 = Arc::new(value),
                Err(error) => tracing::warn!("{error}; the earlier values stay in force"),
            }
        }
        current.1.clone()
    }

    pub fn get(&self, key: &str) -> Option<Value> {
        self.value().get(key).cloned()
    }

    /// Refuses a key that no row reads, and that is nearly a missing one which a row does: the default would
    /// apply in its place, and may allow more. Other unknown keys may be for another profile.
    pub fn check_spelling(&self, rows: &[Row]) -> Result<()> {
        let value = self.value();
        let read = Vec::from_iter(rows.iter().flat_map(|row| &row.grant.settings));
        let unread = value.as_object().into_iter().flat_map(|map| map.keys()).filter(|key| !read.contains(key));
        for key in unread.filter(|key| key.len() < 100) {
            let is_near = |name: &str| {
                strsim::normalized_damerau_levenshtein(&key.to_lowercase(), &name.to_lowercase()) >= MISSPELT
            };
            if let Some(meant) = read.iter().find(|name| value.get(name).is_none() && is_near(name))
                && let Shape::Map(keys) = parse(&self.path)?.shape
                && let Some(node) = keys.get(key)
            {
                return Err(node.place.error(format!("no plugin reads the setting `{key}`; did you mean `{meant}`?")));
            }
        }
        Ok(())
    }

    /// Replaces or removes the value at `path`, and leaves the file's other lines as they are.
    pub fn set(&self, path: &[String], value: Option<Value>) -> Result<()> {
        if !(1..MAX_DEPTH).contains(&path.len()) {
            return Err(Error::new(format!("a setting's path has from 1 to {} keys", MAX_DEPTH - 1)));
        }
        file::rewrite(&self.path, |text| {
            let root = Node::parse(&self.path, text)?;
            edit::put(&root, text, mapping(&root)?, path, value)
        })?;
        *self.current.lock() = (Stamp::of(&self.path), Arc::new(load(&self.path)?));
        Ok(())
    }
}

fn parse(path: &Path) -> Result<Node> {
    Node::parse(path, &file::read(path)?.unwrap_or_default())
}

fn load(path: &Path) -> Result<Value> {
    mapping(&parse(path)?)
}

fn mapping(node: &Node) -> Result<Value> {
    match node.shape {
        Shape::Map(_) => Ok(node.json()),
        _ if node.is_null() => Ok(json!({})),
        _ => Err(node.place.error("the file must be a mapping, with lines such as `name: value`")),
    }
}

/// Secrets by name: from the environment, or else from `credentials.yaml`. Empty means absent.
pub struct Credentials(Settings);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CredentialSource {
    Environment,
    File,
}

impl Credentials {
    pub fn open(home: &Home) -> Result<Self> {
        let path = home.credentials();
        if std::fs::metadata(&path).is_ok_and(|stat| stat.permissions().mode() & 0o077 != 0) {
            return Err(Error::new(format!("other users can open {0}; run `chmod 600 {0}`", path.display())));
        }
        let stored = Settings::open(path)?;
        match stored.value().as_object().into_iter().flatten().find(|(_, value)| !value.is_string() && !value.is_null())
        {
            Some((name, _)) => Err(Error::io("read", &stored.path, format!("{name} is not text; put it in quotes"))),
            None => Ok(Self(stored)),
        }
    }

    pub fn resolve(&self, name: &str) -> Option<String> {
        self.find(name).map(|(value, _)| value)
    }

    pub fn source(&self, name: &str) -> Option<CredentialSource> {
        self.find(name).map(|(_, source)| source)
    }

    /// The names in the file.
    pub fn stored(&self) -> Vec<String> {
        self.0.value().as_object().into_iter().flat_map(|stored| stored.keys().cloned()).collect()
    }

    /// Stores a secret, or removes it if there is no value.
    pub fn set(&self, name: &str, value: Option<&str>) -> Result<()> {
        if !variables::is_variable_name(name) {
            return Err(Error::new("a key's name has only letters, digits and `_`, such as DEEP_THOUGHT_KEY"));
        }
        if value.is_some() && self.source(name) == Some(CredentialSource::Environment) {
            return Err(Error::new(format!(
                "{name} is set in the environment, which wins over a stored key; unset it"
            )));
        }
        self.0.set(&[name.into()], value.map(Value::from))
    }

    fn find(&self, name: &str) -> Option<(String, CredentialSource)> {
        let present =
            |value: &str, source| Some((value.trim().to_string(), source)).filter(|(value, _)| !value.is_empty());
        let launched = variables::is_variable_name(name).then(|| std::env::var(name).ok()).flatten();
        launched
            .and_then(|value| present(&value, CredentialSource::Environment))
            .or_else(|| present(self.0.value().get(name)?.as_str()?, CredentialSource::File))
    }
}
