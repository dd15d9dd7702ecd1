//! `lsp`: questions for a language server. Servers run through `exec/subprocess`, so they have the session's
//! permissions and are on the session's machine.

mod server;
mod show;

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use server::{Server, Settings, UNAVAILABLE};
use tenon_sdk::exec::fs;
use tenon_sdk::{Call, Error, Outcome, Result, Scope, Session, Tool, keep};

tenon_sdk::export_tools!(Lsp);

const MAX_SOURCE_BYTES: u64 = 4 << 20;
const PATIENCE: Duration = Duration::from_secs(25);
/// How long a server may pause before it starts to index, or between two rounds of diagnostics.
const QUIET_MS: u64 = 700;

#[derive(Deserialize)]
struct Config {
    servers: BTreeMap<String, Settings>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "camelCase")]
enum Operation {
    GoToDefinition,
    FindReferences,
    GoToImplementation,
    Hover,
    Diagnostics,
}

#[derive(Deserialize, JsonSchema)]
struct Lsp {
    operation: Operation,
    file_path: String,
    /// Counted from 1. Not for diagnostics.
    line: Option<f64>,
    /// A position on the symbol, counted from 1 in UTF-16 units. Not for diagnostics.
    character: Option<f64>,
}

impl Tool for Lsp {
    const NAME: &str = "lsp";
    const DESCRIPTION: &str = "Ask a language server about a symbol, or for the errors and warnings in a file.";
    const TIMEOUT_MS: Option<u64> = Some(60_000);

    fn run(self, call: &Call) -> Result<Outcome> {
        let (session, Config { servers }) = (call.session()?, tenon_sdk::config()?);
        let lowercase = self.file_path.to_lowercase();
        let serves = |(extension, _): &(&String, _)| {
            lowercase.ends_with(&format!(".{}", extension.trim_start_matches('.').to_lowercase()))
        };
        let found =
            servers.iter().find_map(|server| Some((server, server.1.extension_to_language.iter().find(serves)?.1)));
        let Some(((name, settings), language)) = found else {
            let remedy = "the user can add one under `servers` in the row tool-lsp";
            return Err(Error::unavailable(
                UNAVAILABLE,
                format!("no language server is set up for {}; {remedy}", self.file_path),
            ));
        };
        let (path, text) = source(&session, &self.file_path)?;
        let (position, workspace) = (self.position(&text)?, fs::locate(&session)?.workspace);

        let _turn = keep::acquire(Scope::Session, name)?;
        loop {
            let (mut server, is_new) = Server::get(&session, name, settings, &workspace)?;
            let uri = show::uri(&path);
            let answer = server.open(&uri, language, &text).and_then(|()| {
                let settled = server.settle(if is_new { QUIET_MS } else { 0 }, PATIENCE, |_| true)?;
                let note = if settled { "" } else { "\n[The server is still indexing, so this may be incomplete]" };
                Ok(self.ask(&mut server, &session, &uri, position, &workspace)? + note)
            });
            match answer {
                // One that died since the last query gets a successor.
                Err(error) if error.code == UNAVAILABLE && !is_new => {}
                answer => return answer.map(Outcome::text),
            }
        }
    }
}

impl Lsp {
    /// Counted from zero.
    fn position(&self, text: &str) -> Result<(usize, usize)> {
        let index = |number: Option<f64>| (number? as usize).checked_sub(1);
        let lines = text.lines().count();
        match index(self.line).zip(index(self.character)) {
            _ if self.operation == Operation::Diagnostics => Ok((0, 0)),
            Some(position) if position.0 < lines => Ok(position),
            _ => Err(Error::invalid("INVALID_ARGS", format!("give a line from 1 to {lines}, and a character from 1"))),
        }
    }

    fn ask(
        &self,
        server: &mut Server,
        session: &Session,
        uri: &str,
        (line, character): (usize, usize),
        workspace: &str,
    ) -> Result<String> {
        let feature = match self.operation {
            Operation::GoToDefinition => "definition",
            Operation::FindReferences => "references",
            Operation::GoToImplementation => "implementation",
            Operation::Hover => "hover",
            Operation::Diagnostics => "diagnostic",
        };
        let offered = &server.state.capabilities[format!("{feature}Provider")];
        if !offered.is_object() && offered != true {
            if self.operation != Operation::Diagnostics {
                return Err(Error::invalid(
                    "LSP_UNSUPPORTED_OPERATION",
                    format!("the language server has no `{feature}`"),
                ));
            }
            server.settle(QUIET_MS, PATIENCE, |server| server.published.is_some())?;
            let silent =
                || Error::timed_out("LSP_NO_DIAGNOSTICS", "the language server has said nothing about the file");
            return server.published.as_ref().map(show::diagnostics).ok_or_else(silent);
        }
        let mut parameters = json!({ "textDocument": { "uri": uri } });
        if self.operation != Operation::Diagnostics {
            parameters["position"] = json!({ "line": line, "character": character });
        }
        if self.operation == Operation::FindReferences {
            parameters["context"] = json!({ "includeDeclaration": true });
        }
        let answer = server.request(&format!("textDocument/{feature}"), parameters)?;
        Ok(match self.operation {
            Operation::Hover => show::hover(&answer),
            Operation::Diagnostics => show::diagnostics(&answer["items"]),
            _ => show::locations(&answer, workspace, |path| Some(source(session, path).ok()?.1)),
        })
    }
}

/// A file's real path and text.
fn source(session: &Session, path: &str) -> Result<(String, String)> {
    let file = fs::read(session, path, 0, MAX_SOURCE_BYTES)?;
    if file.info.size > MAX_SOURCE_BYTES {
        return Err(Error::limit("FS_TOO_LARGE", format!("{path} is over 4 MiB, too large for a language server")));
    }
    let bytes = file.bytes.read(0, MAX_SOURCE_BYTES);
    Ok((file.path, String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned()))
}
