//! A policy as the sandbox of this machine takes it. The grant must let the plugin read everywhere.

use tenon_policy::{Disk, Entry, MAX_SETTINGS_BYTES, Policy};
use tenon_sdk::file_types::FileKind;
use tenon_sdk::processes::Confinement;
use tenon_sdk::{Result, Scope, files};

/// The search for repositories is made once in a session, so that its programs share a sandbox.
pub fn confinement(policy: &Policy, network: bool) -> Result<Confinement> {
    let writable = policy.writable();
    let key = format!("protected {}", writable.join("\0"));
    let (vacant, protected): (Vec<String>, Vec<String>) = match Scope::Session.kept(&key)? {
        Some(found) => found,
        None => {
            // Git gives up on a repository with an empty one, so nothing can stand in for it.
            let is_vacant = |path: &String| path.ends_with("/commondir") && ThisMachine.text(path).is_none();
            let found = policy.find_protected(&ThisMachine).into_iter().partition(is_vacant);
            Scope::Session.keep(&key, &found).map(|()| found)?
        }
    };
    let extra = Some(serde_json::json!({ "vacant": vacant }).to_string());
    Ok(Confinement { readable: None, writable, protected, hidden: policy.hidden(), network, at_most: None, extra })
}

struct ThisMachine;

impl Disk for ThisMachine {
    fn text(&self, path: &str) -> Option<String> {
        let file = files::read(&files::resolve(path).ok()?.path, 0, MAX_SETTINGS_BYTES).ok()?;
        Some(String::from_utf8_lossy(&file.bytes.read(0, MAX_SETTINGS_BYTES)).into())
    }

    fn entries(&self, folder: &str) -> Vec<Entry> {
        let entries =
            files::resolve(folder).and_then(|folder| files::list_directory(&folder.path)).into_iter().flatten();
        let entry =
            |name, kind| Entry { name, is_folder: kind == FileKind::Directory, is_link: kind == FileKind::Link };
        entries.map(|found| entry(found.name, found.kind)).collect()
    }

    fn real(&self, paths: &[String]) -> Vec<String> {
        paths.chunks(1000).flat_map(files::real_paths).collect()
    }
}
