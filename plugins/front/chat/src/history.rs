//! What the user has typed before. It is read from the sessions of this directory as far back as the user goes, so
//! there is no second copy to outlive a deleted session.

use serde::{Deserialize, Serialize};
use tenon_front::Item;
use tenon_sdk::sessions::{self, Selection};
use tenon_sdk::{Result, context};

use crate::types;

const SESSIONS: u32 = 30;
const MESSAGES_PER_SESSION: u32 = 300;
const MAX_ENTRY: usize = 64 << 10;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    /// The newest first, each once.
    entries: Vec<String>,
    sessions_read: u32,
    /// The entry in view, counted from one, and the draft that it took the place of.
    at: usize,
    set_aside: String,
}

impl History {
    pub fn add(&mut self, text: String) {
        self.entries.retain(|entry| *entry != text);
        self.entries.insert(0, text);
        self.at = 0;
    }

    pub fn older(&mut self, draft: String) -> Option<String> {
        while self.at >= self.entries.len() && self.read_more() {}
        let entry = self.entries.get(self.at)?.clone();
        if self.at == 0 {
            self.set_aside = draft;
        }
        self.at += 1;
        Some(entry)
    }

    pub fn newer(&mut self) -> Option<String> {
        self.at = self.at.checked_sub(1)?;
        Some(self.at.checked_sub(1).and_then(|at| self.entries.get(at)).unwrap_or(&self.set_aside).clone())
    }

    pub fn all(&mut self) -> &[String] {
        while self.read_more() {}
        &self.entries
    }

    fn read_more(&mut self) -> bool {
        let among = Selection { cwd: Some(context::launch_directory()), ids: Vec::new(), top_level: true, extra: None };
        let next = sessions::list(&among, self.sessions_read, 1).ok().and_then(|mut list| list.pop());
        let Some(summary) = next.filter(|_| self.sessions_read < SESSIONS) else { return false };
        self.sessions_read += 1;
        // A session that cannot be read says so when it is opened.
        for text in prompts(&summary.info.id).unwrap_or_default() {
            if text.len() <= MAX_ENTRY && !self.entries.contains(&text) {
                self.entries.push(text);
            }
        }
        true
    }
}

fn prompts(id: &str) -> Result<Vec<String>> {
    let session = sessions::inspect(id)?;
    let events = session.read_back(session.position().next_seq, &types(&["user/message"]), MESSAGES_PER_SESSION)?;
    let items = events.iter().rev().filter_map(Item::of);
    Ok(items.filter_map(|item| if let Item::User { text } = item { Some(text) } else { None }).collect())
}
