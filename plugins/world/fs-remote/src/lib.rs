//! The files of the machine that `exec/link` reaches.

use std::cell::Cell;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tenon_file_provider::{Machine, Provider};
use tenon_policy::{Places, temp_for};
use tenon_remote::Channel;
use tenon_sdk::exec::{fs, link};
use tenon_sdk::file_types::{Contents, DirectoryEntry, Expected, FileInfo, Location};
use tenon_sdk::file_types::{GlobQuery, GlobResult, GrepQuery, GrepResult};
use tenon_sdk::prompt::assemble;
use tenon_sdk::prompt::section::Section;
use tenon_sdk::streams::Buffer;
use tenon_sdk::{Next, Parcel, Result, Scope, Session, keep};

/// Where a channel waits between calls. A call that finds none there opens its own.
const IDLE: &str = "idle";

pub struct Remote {
    channel: Channel,
    places: fs::Places,
    /// False after a request that was not answered, whose answer might still come.
    in_step: Cell<bool>,
}

pub type Files = Provider<Remote>;
pub struct Prompt;
tenon_sdk::export!(Files: exec::fs, exec::fs_write);
#[cfg(target_family = "wasm")]
assemble::__export::export!(Prompt with_types_in assemble::__export);

impl Remote {
    fn take_idle() -> Result<Option<(Channel, fs::Places)>> {
        let Some(kept) = keep::get(Scope::Session, IDLE)? else { return Ok(None) };
        let (taken, channel) =
            (keep::put(Scope::Session, IDLE, None, Some(kept.revision)), Channel::of(kept.value.get(0)?)?);
        let usable = taken.is_ok() && !channel.has_ended()?;
        Ok(usable.then_some((channel, kept.value.parse()?)))
    }

    fn exchange<T: DeserializeOwned>(&self, operation: &str, arguments: Value, payload: &[u8]) -> Result<(T, Vec<u8>)> {
        self.channel.request(operation, arguments, payload).inspect_err(|_| self.in_step.set(false))?
    }

    fn ask<T: DeserializeOwned>(&self, operation: &str, arguments: Value) -> Result<T> {
        Ok(self.exchange(operation, arguments, &[])?.0)
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        if let (true, Ok(parcel)) = (self.in_step.get(), Parcel::json(&self.places)) {
            let _ = keep::put(Scope::Session, IDLE, Some(parcel.with(&self.channel.process)), None);
        }
    }
}

impl Machine for Remote {
    fn reach(session: &Session) -> Result<(Self, Places)> {
        let (channel, places) = match Self::take_idle()? {
            Some(idle) => idle,
            None => {
                let (channel, workspace) = (Channel::open(session)?, link::describe(session)?.workspace);
                let (places, _) = channel.request("places", json!({ "workspace": workspace }), &[])??;
                (channel, places)
            }
        };
        let fs::Places { workspace, home, temp } = places.clone();
        Ok((
            Self { channel, places, in_step: true.into() },
            Places { temp: temp_for(&temp, &workspace), workspace, home },
        ))
    }

    fn resolve(&self, path: &str) -> Result<Location> {
        self.ask("resolve", json!({ "path": path }))
    }

    fn real_paths(&self, paths: &[String]) -> Result<Vec<String>> {
        self.ask("real_paths", json!({ "paths": paths }))
    }

    fn read(&self, path: &str, offset: u64, max: u64) -> Result<Contents> {
        let (info, bytes) = self.exchange("read", json!({ "path": path, "offset": offset, "limit": max }), &[])?;
        Ok(Contents { path: path.to_owned(), info, bytes: Buffer::new(&bytes) })
    }

    fn list_directory(&self, path: &str) -> Result<Vec<DirectoryEntry>> {
        self.ask("list_directory", json!({ "path": path }))
    }

    fn write(&self, path: &str, bytes: &Buffer, expected: &Expected) -> Result<FileInfo> {
        Ok(self.exchange("write", json!({ "path": path, "expected": expected }), &bytes.read(0, bytes.size()))?.0)
    }

    fn remove(&self, path: &str, expected: &Expected) -> Result<()> {
        self.ask("remove", json!({ "path": path, "expected": expected }))
    }

    fn create_directory(&self, path: &str) -> Result<()> {
        self.ask("create_directory", json!({ "path": path }))
    }

    fn glob(&self, query: &GlobQuery, skip: &[String]) -> Result<GlobResult> {
        self.ask("glob", json!({ "query": query, "skip": skip }))
    }

    fn grep(&self, query: &GrepQuery, skip: &[String]) -> Result<GrepResult> {
        self.ask("grep", json!({ "query": query, "skip": skip }))
    }
}

impl assemble::Guest for Prompt {
    /// The session's own directory is on the wrong machine.
    fn intercept(next: &Next, session: &Session, sections: Vec<Section>) -> Result<Vec<Section>> {
        let machine = link::describe(session)?;
        let place = format!("{}, on {}", machine.workspace, machine.name);
        let moved = |section: Section| Section { text: section.text.replace("{{cwd}}", &place), ..section };
        Ok(assemble::intercept(next, session, &sections)?.into_iter().map(moved).collect())
    }
}
