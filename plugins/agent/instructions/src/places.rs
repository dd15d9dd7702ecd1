//! Where to look. This runs before a session's first request, so it asks the file provider as little as it can.

use std::path::Path;

use tenon_policy::{join, relative};
use tenon_sdk::exec::fs;
use tenon_sdk::{Result, Scope, Session, files};

use crate::source::{Source, warn_once};

pub struct Places {
    pub workspace: String,
    /// The nearest directory that had a `.git` when the session was opened, or else the workspace.
    pub root: String,
    /// The names that are in the root now.
    pub in_root: Vec<String>,
    pub user_home: String,
    pub tenon_home: String,
}

impl Places {
    pub fn of(session: &Session) -> Result<Self> {
        let (workspace, root) = match Scope::Session.kept("project")? {
            Some(project) => project,
            None => project(session).and_then(|project| Scope::Session.keep("project", &project).map(|()| project))?,
        };
        let files::Directories { user_home, tenon_home, .. } = files::known_directories()?;
        Ok(Self { in_root: names_in(session, &root), workspace, root, user_home, tenon_home })
    }
}

fn project(session: &Session) -> Result<(String, String)> {
    let workspace = fs::resolve(session, ".")?.path;
    let is_root =
        |directory: &String| fs::resolve(session, &join(directory, ".git")).is_ok_and(|git| git.info.is_some());
    let root = between("/", &workspace).into_iter().rfind(is_root).unwrap_or(workspace.clone());
    Ok((workspace, root))
}

pub fn names_in(session: &Session, directory: &str) -> Vec<String> {
    let entries = Source::Project.list(session, directory);
    let entries =
        entries.inspect_err(|error| warn_once(format!("the instructions in {directory} are left out: {error}")));
    entries.unwrap_or_default().into_iter().map(|entry| entry.name).collect()
}

/// `top` and each directory below it, down to `bottom`. Empty unless `bottom` is in `top`.
pub fn between(top: &str, bottom: &str) -> Vec<String> {
    let ancestors = Path::new(bottom).ancestors().filter_map(Path::to_str);
    let mut chain = Vec::from_iter(ancestors.take_while(|path| relative(path, top).is_some()).map(String::from));
    chain.reverse();
    chain
}
