//! Which servers a session has: the user's, then its workspace's, then its client's. A later one hides an earlier one.
//!
//! Of a workspace's file only the copy that the user trusted is used, so neither a `git pull` nor the agent can change
//! what starts.

use std::collections::BTreeMap;

use tenon_policy::join;
use tenon_sdk::{Result, Scope, Session, files, store};

use crate::config::{self, Server, invalid};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// With a line for each thing that is left out.
pub fn configured(session: &Session) -> Result<(Vec<Server>, Vec<String>)> {
    let (workspace, own) = (session.info().cwd, join(&files::known_directories()?.tenon_home, "mcp.json"));
    let project = Project::of(session);
    let (mut servers, mut notices) = (BTreeMap::new(), Vec::new());
    let trusted = project.text().and_then(|text| {
        let trusted = project.trusted()?.filter(|_| text.is_some());
        if text != trusted {
            let state = if trusted.is_some() {
                "has changed, and what you trusted stays in force"
            } else {
                "is ignored until you trust it"
            };
            notices.push(format!("{} {state}; to review it, enter /mcp trust", project.path));
        }
        Ok(trusted)
    });
    for (path, text) in [(&own, read(&own)), (&project.path, trusted)] {
        let parsed = text.and_then(|text| config::parse_file(&text.unwrap_or_default(), path, &workspace));
        for server in parsed.unwrap_or_else(|error| vec![Err(error.context(format!("{path} is left out")))]) {
            match server {
                Ok(server) => drop(servers.insert(server.name.clone(), server)),
                Err(error) => notices.push(error.message),
            }
        }
    }
    servers.extend(added(session)?.into_iter().map(|server| (server.name.clone(), server)));
    Ok((servers.into_values().collect(), notices))
}

/// In the row's part of `keep`, where a subagent can find its parent's.
pub fn added_key(session_id: &str) -> String {
    format!("added {session_id}")
}

pub fn added(session: &Session) -> Result<Vec<Server>> {
    let info = session.info();
    let ids = [Some(info.id), info.parent.filter(|_| info.depth > 0)].into_iter().flatten();
    Ok(ids.filter_map(|id| Scope::Row.kept(&added_key(&id)).transpose()).next().transpose()?.unwrap_or_default())
}

pub struct Project {
    pub path: String,
}

impl Project {
    pub fn of(session: &Session) -> Self {
        Self { path: join(&session.info().cwd, ".mcp.json") }
    }

    pub fn text(&self) -> Result<Option<String>> {
        read(&self.path)
    }

    fn trusted(&self) -> Result<Option<String>> {
        Ok(store::get(Scope::Row, &self.key())?.map(|stored| stored.value))
    }

    /// None ends the trust.
    pub fn trust(&self, text: Option<&str>) -> Result<()> {
        store::put(Scope::Row, &self.key(), text, None)
    }

    fn key(&self) -> String {
        format!("trusted {}", crate::digest(&self.path))
    }
}

fn read(path: &str) -> Result<Option<String>> {
    let file = files::resolve(path)?;
    match file.info {
        None => Ok(None),
        Some(info) if info.size > MAX_FILE_BYTES => Err(invalid("it is larger than 1 MiB")),
        Some(_) => {
            let text = String::from_utf8(files::read(&file.path, 0, MAX_FILE_BYTES)?.bytes.read(0, MAX_FILE_BYTES));
            let text = text
                .ok()
                .filter(|text| !text.contains('\0'))
                .ok_or_else(|| invalid("it is not UTF-8; save it as UTF-8"))?;
            Ok(Some(text.trim_start_matches('\u{feff}').into()))
        }
    }
}
