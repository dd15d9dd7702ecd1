//! Keeps what a sandboxed program writes in a patch or plugin file from ever being applied.
//!
//! For as long as such a program could write a file, a record in the home holds the file's hash, and
//! nothing else is loaded from there. The last program to end removes the record if the file still
//! matches. Otherwise it stays, also for later starts, until the user accepts the file.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use crate::error::{Error, Result};
use crate::file::{self, Stamp};
use crate::home::{Home, real};
use crate::trust::{MAX_PLUGIN_BYTES, hash};

const FOLDER: &str = "trusted/pins";
const HASH_LENGTH: usize = 64;

/// One program's hold on a file's record, which is a shared lock on it.
pub struct Pin {
    home: Home,
    record: PathBuf,
    lock: File,
}

/// A hash, and then the path of its file.
struct Record {
    path: PathBuf,
    sha256: String,
    file: PathBuf,
}

impl Home {
    pub fn pin(&self, file: &Path) -> Result<Pin> {
        let record = self.directory(FOLDER)?.join(hash(file));
        let held = || {
            let _folder = self.lock_pins()?;
            let mut lock = File::options().append(true).create(true).open(&record)?;
            if lock.metadata()?.len() == 0 {
                lock.write_all(&[present_hash(file).as_bytes(), file.as_os_str().as_bytes()].concat())?;
            }
            lock.lock_shared().map(|()| lock)
        };
        let lock = held().map_err(|cause| Error::io("write", &record, cause))?;
        Ok(Pin { home: self.clone(), record, lock })
    }

    /// `sha256` is of what was read from the file. The error completes a sentence that names it.
    pub fn check_pin(&self, file: &Path, sha256: impl Fn() -> String) -> Result<()> {
        let Ok(_folder) = self.lock_pins() else { return Ok(()) };
        self.check_records(file, sha256)
    }

    fn check_records(&self, file: &Path, sha256: impl Fn() -> String) -> Result<()> {
        for record in self.records(file) {
            if record.sha256 != sha256() {
                let remedy = format!("if the change is yours, run `tenon plugin trust {}`", file.display());
                return Err(Error::new(format!("changed while a sandboxed program could write it; {remedy}")));
            }
            record.remove_if_idle();
        }
        Ok(())
    }

    /// Takes `content` for the user's own. Whoever is about to write it keeps the result until that is done.
    pub fn accept(&self, file: &Path, content: &[u8]) -> Result<impl Sized + use<>> {
        let folder = self.directory(FOLDER)?;
        let accepted = self.lock_pins().and_then(|lock| {
            for record in self.records(file) {
                File::options().write(true).open(&record.path)?.write_all(digest(content).as_bytes())?;
            }
            Ok(lock)
        });
        accepted.map_err(|cause| Error::io("write in", &folder, cause))
    }

    /// The text of a file that says which plugins run, or none if there is no such file.
    pub(crate) fn read_pinned(&self, file: &Path) -> Result<Option<String>> {
        // No record may go between the read and the check.
        let _folder = self.lock_pins();
        let text = file::read(file)?;
        let checked = self.check_records(file, || digest(text.as_deref().unwrap_or_default().as_bytes()));
        checked.map(|()| text).map_err(|error| naming(file, error))
    }

    pub(crate) fn check_text(&self, file: &Path, text: &str) -> Result<()> {
        self.check_pin(file, || digest(text.as_bytes())).map_err(|error| naming(file, error))
    }

    fn lock_pins(&self) -> io::Result<File> {
        let folder = File::open(self.root().join(FOLDER))?;
        folder.lock().map(|()| folder)
    }

    /// A file may have been pinned under another of its names.
    fn records(&self, file: &Path) -> impl Iterator<Item = Record> {
        let entries = fs::read_dir(self.root().join(FOLDER)).into_iter().flatten().flatten();
        let records = entries.filter_map(|entry| Record::read(entry.path()));
        records.filter(move |record| real(&record.file) == real(file))
    }
}

impl Record {
    fn read(path: PathBuf) -> Option<Self> {
        let bytes = fs::read(&path).ok()?;
        let (sha256, file) = bytes.split_at_checked(HASH_LENGTH)?;
        Some(Self { path, sha256: String::from_utf8_lossy(sha256).into(), file: OsStr::from_bytes(file).into() })
    }

    fn remove_if_idle(&self) {
        if File::open(&self.path).is_ok_and(|lock| lock.try_lock().is_ok()) && present_hash(&self.file) == self.sha256 {
            let _ = fs::remove_file(&self.path);
        }
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        if let Ok(_folder) = self.home.lock_pins()
            && self.lock.unlock().is_ok()
        {
            Record::read(self.record.clone()).inspect(Record::remove_if_idle);
        }
    }
}

/// What is missing or is no regular file counts as empty. A file is read again only once it has changed.
fn present_hash(file: &Path) -> String {
    static KNOWN: Mutex<BTreeMap<PathBuf, (Stamp, String)>> = Mutex::new(BTreeMap::new());
    let (stamp, mut known) = (Stamp::of(file), KNOWN.lock());
    if known.get(file).is_none_or(|(then, _)| *then != stamp) {
        let is_readable = fs::metadata(file).is_ok_and(|stat| stat.is_file() && stat.len() <= MAX_PLUGIN_BYTES);
        let content = is_readable.then(|| fs::read(file).ok()).flatten();
        known.insert(file.into(), (stamp, digest(&content.unwrap_or_default())));
    }
    known[file].1.clone()
}

fn naming(file: &Path, error: Error) -> Error {
    Error::new(format!("{} {error}", file.display()))
}

fn digest(content: &[u8]) -> String {
    hex::encode(Sha256::digest(content))
}
