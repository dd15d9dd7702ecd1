//! `write` and `edit`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tenon_diff::Diff;
use tenon_file_log::{Changed, MAX_FILE_BYTES, digest};
use tenon_sdk::exec::permissions::Escalation;
use tenon_sdk::exec::{fs, fs_write};
use tenon_sdk::file_types::{Contents, Expected};
use tenon_sdk::streams::Buffer;
use tenon_sdk::{Call, Error, Outcome, Result, Scope, Session, Tool};

use crate::replace::{Refusal, replace};
use crate::seen;
use crate::text::{Utf16, require_text};

#[derive(Deserialize, JsonSchema)]
pub struct Write {
    pub file_path: String,
    /// The whole file, exactly as it is to be stored.
    pub content: String,
    #[serde(flatten)]
    pub wider: Wider,
}

impl Tool for Write {
    const NAME: &str = "write";
    const DESCRIPTION: &str = "Create a file, with any missing directories, or replace one that you have read.";

    fn run(self, call: &Call) -> Result<Outcome> {
        let (session, shown) = (call.session()?, &self.file_path);
        if shown.ends_with('/') {
            return Err(Error::invalid("FS_NOT_REGULAR_FILE", format!("{shown} names a directory; add a file name")));
        }
        let location = fs::resolve(&session, shown)?;
        let old = location.info.map(|_| fs::read(&session, &location.path, 0, MAX_FILE_BYTES)).transpose()?;
        let change = Change::begin(&session, location.path, old, shown)?;
        let new = self.content.as_bytes();
        let diff = Diff::new(shown, change.old_bytes.as_deref(), Some(new));
        change.store(new, self.wider.escalation(call)?)?;

        let has_crlf = |bytes: &[u8]| memchr::memmem::find(bytes, b"\r\n").is_some();
        let text = match change.old_bytes.as_deref() {
            None => format!("Created {shown}"),
            Some(old) if has_crlf(old) && !has_crlf(new) => {
                format!("Replaced {shown}; its lines now end in LF, not CRLF")
            }
            Some(_) => format!("Replaced {shown}"),
        };
        change.outcome(text, diff)
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Edit {
    pub file_path: String,
    /// The exact text to replace, without line numbers. It must occur once, unless replace_all is set.
    pub old_string: String,
    pub new_string: String,
    /// Replace every occurrence.
    pub replace_all: Option<bool>,
    #[serde(flatten)]
    pub wider: Wider,
}

impl Tool for Edit {
    const NAME: &str = "edit";
    const DESCRIPTION: &str = "Replace text in a file that you have read. Line endings and all else stay as they are.";

    fn run(self, call: &Call) -> Result<Outcome> {
        if self.old_string.is_empty() || self.old_string == self.new_string {
            let message = "old_string must not be empty, and must differ from new_string; `write` creates files";
            return Err(Error::invalid("INVALID_ARGS", message));
        }
        rewrite(call, &self.file_path, &self.wider, |old| {
            let all = self.replace_all.unwrap_or_default();
            replace(old, &self.old_string, &self.new_string, all, 2 * MAX_FILE_BYTES as usize)
        })
    }
}

/// Changes a text file with `edit`, which gets it as UTF-8, roughly, and also says how many places it changed.
pub fn rewrite(
    call: &Call,
    shown: &str,
    wider: &Wider,
    edit: impl Fn(&[u8]) -> Result<(Vec<u8>, usize), Refusal>,
) -> Result<Outcome> {
    let session = call.session()?;
    let file = fs::read(&session, shown, 0, MAX_FILE_BYTES)?;
    if file.info.size > MAX_FILE_BYTES {
        return Err(explain(Refusal::TooLarge, shown));
    }
    let change = Change::begin(&session, file.path.clone(), Some(file), shown)?;
    let stored = change.old_bytes.as_deref().unwrap_or_default();
    let decoded = Utf16::of(stored).and_then(|encoding| Some((encoding, encoding.decode(stored)?)));
    let old = decoded.as_ref().map_or(stored, |(_, text)| text);
    require_text(old, shown)?;

    let (new, count) = edit(old).map_err(|refusal| explain(refusal, shown))?;
    let encoded = decoded.as_ref().map(|(encoding, _)| encoding.encode(&new));
    // Whatever can fail comes before the write.
    let diff = Diff::new(shown, Some(old), Some(&new));
    change.store(encoded.as_ref().unwrap_or(&new), wider.escalation(call)?)?;
    let places = if count == 1 { String::new() } else { format!(" in {count} places") };
    change.outcome(format!("Edited {shown}{places}"), diff)
}

fn explain(refusal: Refusal, shown: &str) -> Error {
    let (code, cause) = match refusal {
        Refusal::NotFound => {
            ("FS_EDIT_NOT_FOUND", "the old text is not in it; copy it exactly, with its indentation".into())
        }
        Refusal::Ambiguous(lines) => {
            let remedy = "include more of the text around it, or use replace_all";
            ("FS_AMBIGUOUS_EDIT", format!("the old text occurs more than once, first on lines {lines:?}; {remedy}"))
        }
        Refusal::Lossy => (
            "FS_NOT_TEXT",
            "each \u{fffd} stands for bytes that are not UTF-8; edit on one side of it at a time".into(),
        ),
        Refusal::TooLarge => {
            ("FS_TOO_LARGE", format!("it is, or would be, over {} MiB; use a command", MAX_FILE_BYTES >> 20))
        }
        Refusal::NoSuchLine(lines) => ("INVALID_ARGS", format!("it has only {lines} lines")),
    };
    Error::invalid(code, format!("cannot edit {shown}: {cause}"))
}

/// The arguments with which the model asks the user for more rights.
#[derive(Deserialize, JsonSchema)]
pub struct Wider {
    /// Only after a denial: ask the user to allow this call.
    #[schemars(extend("enum" = ["workspace-write", "danger-full-access"]))]
    sandbox_permissions: Option<String>,
    /// With sandbox_permissions: the reason, for the user.
    justification: Option<String>,
}

impl Wider {
    fn escalation(&self, call: &Call) -> Result<Option<Escalation>> {
        let Some(permission) = self.sandbox_permissions.clone() else { return Ok(None) };
        let justification = self.justification.clone().filter(|text| !text.trim().is_empty());
        let missing = || Error::invalid("INVALID_ARGS", "sandbox_permissions needs a justification");
        let (tool, call_id) = (call.name(), Some(call.id()));
        Ok(Some(Escalation {
            permission,
            justification: justification.ok_or_else(missing)?,
            tool,
            call_id,
            extra: None,
        }))
    }
}

/// A file that the model has seen as it is, and is about to change.
struct Change<'a> {
    session: &'a Session,
    path: String,
    old: Option<Contents>,
    old_bytes: Option<Vec<u8>>,
}

impl<'a> Change<'a> {
    fn begin(session: &'a Session, path: String, old: Option<Contents>, shown: &str) -> Result<Self> {
        seen::require(session, &path, old.as_ref().map(|old| old.info.version.as_str()), shown)?;
        Ok(Self { old_bytes: old.as_ref().map(|old| old.bytes.read(0, MAX_FILE_BYTES)), session, path, old })
    }

    /// Writes the file, and logs what a rewind needs.
    fn store(&self, new: &[u8], escalation: Option<Escalation>) -> Result<()> {
        let Self { session, path, old, old_bytes } = self;
        let (turn, after, key) = (session.position().turn, digest(new), format!("stored {path}"));
        let whole = old.as_ref().filter(|old| old.info.size <= MAX_FILE_BYTES);
        let before = old_bytes.as_ref().map(|bytes| whole.map(|_| digest(bytes)).unwrap_or_default());
        // A rewind goes to the start of a turn, so what this turn wrote itself need not be saved.
        let stored: Option<(u32, Option<String>)> = Scope::Session.kept(&key)?;
        if let Some(old) = whole.filter(|_| stored != Some((turn, before.clone()))) {
            session.attach(&old.bytes)?;
        }
        let expected = old.as_ref().map_or(Expected::Absent, |old| Expected::Version(old.info.version.clone()));
        let written = fs_write::write(session, path, &Buffer::new(new), &expected, escalation.as_ref())?;
        Scope::Session.keep(&key, &(turn, &after))?;
        session.record(&Changed { path: path.clone(), turn, before, after })?;
        seen::note(session, path, Some(&written.version))
    }

    fn outcome(&self, text: String, diff: Diff) -> Result<Outcome> {
        #[derive(Serialize)]
        struct Meta<'a> {
            path: &'a str,
            created: bool,
            #[serde(flatten)]
            diff: Diff,
        }
        Outcome::text(text).with_meta(&Meta { path: &self.path, created: self.old.is_none(), diff })
    }
}
