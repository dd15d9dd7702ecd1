//! AGENTS.md and its kin: what they say now, as far as the model does not know it.

use std::collections::BTreeMap;

use serde_json::json;
use tenon_policy::join;
use tenon_sdk::Session;
use tenon_sdk::messages::Message;

use crate::Config;
use crate::places::{Places, between, names_in};
use crate::source::{Source, digest, framed, warn_once};

const PREFACE: &str = "Instructions from the user's files, which you must follow. A project's file applies to its \
    directory and all below it. A deeper file wins over a broader one, and the user's messages win over both. Each \
    replaces any earlier text of the same file.";

/// Each path with its text, or none where no file applies. A file that cannot be read is not here: it may still apply.
pub type Found = Vec<(String, Option<String>)>;

/// The user's own file, and those from the project's root down to the workspace.
pub fn baseline(session: &Session, config: &Config, places: &Places) -> Found {
    let mut found = Found::new();
    if config.file_names.is_empty() {
        return found;
    }
    read_siblings(session, Source::Home, [join(&places.tenon_home, "AGENTS.md")], &mut found);
    for directory in between(&places.root, &places.workspace) {
        let listed = if directory == places.root { &places.in_root } else { &names_in(session, &directory) };
        // Here any letter case counts. Deeper down, an `agents.md` is more likely a page of documentation.
        let spellings =
            |name: &String| Vec::from_iter(listed.iter().filter(|listed| listed.eq_ignore_ascii_case(name)));
        let paths = config.file_names.iter().flat_map(spellings).map(|name| join(&directory, name));
        read_siblings(session, Source::Project, paths, &mut found);
    }
    found
}

pub fn read_siblings(session: &Session, source: Source, paths: impl IntoIterator<Item = String>, found: &mut Found) {
    let first = found.len();
    for path in paths {
        match source.read(session, &path) {
            Ok(text) => {
                let text = text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
                let is_copy = found[first..].iter().any(|(_, sibling)| *sibling == text);
                found.push((path, text.filter(|_| !is_copy)));
            }
            Err(error) => warn_once(format!("the instructions in {path} are left out: {error}")),
        }
    }
}

/// `known` has the digest of each file as the model last saw it.
pub fn news(mut found: Found, known: &BTreeMap<String, String>, mut room: usize) -> Option<Message> {
    found.retain(|(path, text)| text.as_deref().map(digest).as_ref() != known.get(path));
    let mut parts = Vec::new();
    // The most specific files have the first claim on the room.
    for (path, text) in found.iter().rev() {
        let body = match text {
            None => "[This file no longer applies.]".into(),
            Some(text) if text.len() <= room => {
                room -= text.len();
                text.clone()
            }
            Some(text) => {
                let kept = &text[..if parts.is_empty() { text.floor_char_boundary(room) } else { 0 }];
                warn_once(format!(
                    "the instructions in {path} do not fit; shorten them, or raise maxBytes in the row `instructions`"
                ));
                room -= kept.len();
                format!("{kept}\n[{} bytes of this file did not fit; read it for the rest.]", text.len() - kept.len())
            }
        };
        parts.push(format!("From {path}:\n\n{}", body.trim_start()));
    }
    let body = parts.into_iter().rev().reduce(|all, part| all + "\n\n" + &part)?;
    let digests = BTreeMap::from_iter(found.iter().map(|(path, text)| (path, text.as_deref().map(digest))));
    let extra = Some(json!({ "form": "instructions", "files": digests }).to_string());
    Some(Message { extra, ..Message::from_plugin(framed("instructions", &format!("{PREFACE}\n\n{body}"))) })
}
