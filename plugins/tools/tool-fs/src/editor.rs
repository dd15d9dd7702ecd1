//! `str_replace_editor`: the other tools under the one name that some models were trained on.

use schemars::JsonSchema;
use serde::Deserialize;
use tenon_sdk::exec::fs;
use tenon_sdk::file_types::{DirectoryEntry, FileKind};
use tenon_sdk::{Call, Error, Outcome, Result, Tool};

use crate::change::{Edit, Wider, Write, rewrite};
use crate::read::Read;
use crate::replace::insert;

const MAX_ENTRIES: usize = 500;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Command {
    View,
    Create,
    StrReplace,
    Insert,
}

#[derive(Deserialize, JsonSchema)]
pub struct Editor {
    command: Command,
    path: String,
    /// For create.
    file_text: Option<String>,
    /// For str_replace: exact text that occurs once.
    old_str: Option<String>,
    /// For str_replace and insert.
    new_str: Option<String>,
    /// For insert: the line to insert after; 0 is the start.
    insert_line: Option<usize>,
    /// For view: the first and last line; -1 is the end.
    view_range: Option<Vec<i32>>,
    #[serde(flatten)]
    wider: Wider,
}

impl Tool for Editor {
    const NAME: &str = "str_replace_editor";
    const DESCRIPTION: &str = "View a file or directory, create a file, or change one that you have viewed.";

    fn run(self, call: &Call) -> Result<Outcome> {
        let (session, file_path, wider) = (call.session()?, self.path, self.wider);
        let needs = |what: &str| Error::invalid("INVALID_ARGS", format!("this command needs {what}"));
        match (self.command, fs::resolve(&session, &file_path)?.info.map(|info| info.kind)) {
            (Command::View, Some(FileKind::Directory)) => {
                let entries = fs::list_directory(&session, &file_path)?;
                let line = |entry: &DirectoryEntry| {
                    entry.name.clone() + if entry.kind == FileKind::Directory { "/\n" } else { "\n" }
                };
                let lines: String = entries.iter().take(MAX_ENTRIES).map(line).collect();
                Ok(format!("{lines}[{} of {} entries]", entries.len().min(MAX_ENTRIES), entries.len()).into())
            }
            (Command::View, _) => {
                let (offset, limit) = match self.view_range.as_deref() {
                    None => (None, None),
                    Some(&[first, -1]) => (Some(first.into()), None),
                    Some(&[first, last]) if (1..=last).contains(&first) => {
                        (Some(first.into()), Some((last - first + 1).into()))
                    }
                    Some(_) => return Err(needs("a view_range of two line numbers, in order")),
                };
                Read { file_path, offset, limit, column: None }.run(call)
            }
            (Command::Create, Some(_)) => {
                Err(Error::conflict("FS_NOT_OBSERVED", format!("{file_path} exists already; change it instead")))
            }
            (Command::Create, None) => {
                Write { file_path, content: self.file_text.ok_or_else(|| needs("file_text"))?, wider }.run(call)
            }
            (Command::StrReplace, _) => {
                let (old_string, new_string) =
                    (self.old_str.ok_or_else(|| needs("old_str"))?, self.new_str.unwrap_or_default());
                Edit { file_path, old_string, new_string, replace_all: None, wider }.run(call)
            }
            (Command::Insert, _) => {
                let (after, text) =
                    self.insert_line.zip(self.new_str).ok_or_else(|| needs("insert_line and new_str"))?;
                rewrite(call, &file_path, &wider, |old| Ok((insert(old, after, &text)?, 1)))
            }
        }
    }
}
