//! A store of plain files, for people who want to read their sessions with ordinary tools: a folder a
//! session, with `session.jsonl` in it.
//!
//! A crash can leave part of a batch. Its whole lines count, and the half line is cut by the next write.
//! The file is the only copy of the conversation, so this store keeps no checkpoint.

use std::collections::BTreeSet;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::lease::Leases;
use super::{Batch, Direction, Frame, Lease, Listing, Selection, Store, Stored, check_revision, private_dir};
use crate::event::{Record, now, write_line};
use crate::{Error, Info, Result};

const LOG: &str = "session.jsonl";
const PAGE_BYTES: u64 = 64 << 10;
/// A list opens two files for each session, so a long one is shared out.
const LISTING_THREADS: usize = 8;
const FOLDERS_FOR_A_THREAD: usize = 256;

pub struct JsonlStore {
    dir: PathBuf,
    leases: Leases,
    unsynced: Mutex<BTreeSet<PathBuf>>,
}

/// Where a log's whole records end.
struct Tail {
    offset: u64,
    /// An editor may have saved the last line without its ending.
    unended: bool,
    events: u64,
    time: u64,
}

impl JsonlStore {
    /// Touches nothing until it is used.
    pub fn new(dir: &Path) -> Self {
        Self { dir: dir.into(), leases: Leases::new(Some(dir)), unsynced: Mutex::default() }
    }

    /// An id that is safe as a name on every file system is used as it is.
    fn folder(&self, id: &str) -> PathBuf {
        let safe = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-' || c == '_';
        if !id.is_empty() && id.chars().all(safe) && id.len() <= 200 {
            return self.dir.join(id);
        }
        let hint: String = id.chars().map(|c| c.to_ascii_lowercase()).filter(|c| safe(*c)).take(40).collect();
        self.dir.join(format!("{hint}~{}", hex::encode(&Sha256::digest(id)[..16])))
    }

    fn values(&self, space: &str) -> PathBuf {
        self.folder(space).join("values")
    }

    fn value(&self, space: &str, key: &str) -> PathBuf {
        self.values(space).join(hex::encode(Sha256::digest(key)))
    }

    /// A file that does not exist reads as the default.
    fn io<T: Default>(&self, path: &Path, result: io::Result<T>) -> Result<T> {
        result.or_else(|cause| match cause.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Ok(T::default()),
            _ => Err(Error::storage(path, cause)),
        })
    }

    /// Writes a whole file in one step.
    fn publish(&self, path: &Path, parts: &[&[u8]]) -> io::Result<()> {
        let folder = path.parent().unwrap_or(&self.dir);
        private_dir(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        parts.iter().try_for_each(|part| file.write_all(part))?;
        file.persist(path)?;
        self.unsynced.lock().extend(path.ancestors().take_while(|path| path.starts_with(&self.dir)).map(Into::into));
        Ok(())
    }

    fn append_one(&self, batch: &Batch) -> io::Result<Result<()>> {
        let path = self.folder(&batch.info.id).join(LOG);
        let lines = batch.frames.iter().map(Frame::lines).collect::<io::Result<Vec<_>>>()?.concat();
        match (batch.seqs.start, path.try_exists()?) {
            (0, false) => self.publish(&path, &[batch.info.line().as_bytes(), b"\n", &lines])?,
            (_, false) => return Ok(Err(Error::overtaken(&batch.info.id))),
            (start, true) => {
                let mut file = OpenOptions::new().read(true).append(true).open(&path)?;
                let tail = tail(&file)?;
                if tail.events != start {
                    return Ok(Err(if start == 0 { Error::taken } else { Error::overtaken }(&batch.info.id)));
                }
                if file.metadata()?.len() > tail.offset {
                    file.set_len(tail.offset)?;
                }
                let ending: &[u8] = if tail.unended { b"\n" } else { b"" };
                file.write_all(&[ending, &lines].concat())
                    .or_else(|cause| file.set_len(tail.offset).and(Err(cause)))?;
                self.unsynced.lock().insert(path.clone());
            }
        }
        // The events are stored, so the batch has succeeded even if lists keep the old title.
        if let Some(title) = &batch.title {
            let _ = self.publish(&path.with_file_name("title"), &[title.as_bytes()]);
        }
        Ok(Ok(()))
    }

    fn listing(&self, folder: &Path, id: Option<&str>, among: &Selection) -> io::Result<Option<Listing>> {
        let file = File::open(folder.join(LOG))?;
        let header = lines(&file, 0)?.next().transpose()?.map(|(_, line)| line).unwrap_or_default();
        let header = String::from_utf8_lossy(&header).trim_start_matches('\u{feff}').trim().to_owned();
        let info: Info = serde_json::from_str(&header).unwrap_or_default();
        if among.cwd.as_ref().is_some_and(|cwd| *cwd != info.cwd) || (among.top_level && info.depth > 0) {
            return Ok(None);
        }
        // A folder that was copied or renamed goes by its own name.
        let name = || folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let id = id.map(Into::into).or(Some(info.id).filter(|id| self.folder(id) == folder)).unwrap_or_else(name);
        let (title, tail) = (fs::read_to_string(folder.join("title")).ok(), tail(&file)?);
        Ok(Some(Listing { id, header, title, updated_at: tail.time.max(info.created_at), events: tail.events }))
    }

    /// A value's file starts with a line that has its key and revision.
    fn open_value(path: &Path) -> io::Result<(String, u64, BufReader<File>)> {
        let (mut file, mut head) = (BufReader::new(File::open(path)?), String::new());
        file.read_line(&mut head)?;
        let (key, revision) = serde_json::from_str(&head)?;
        Ok((key, revision, file))
    }
}

/// The lines from `offset` on that are not blank, each with its offset.
fn lines(mut file: &File, mut offset: u64) -> io::Result<impl Iterator<Item = io::Result<(u64, Vec<u8>)>>> {
    file.seek(SeekFrom::Start(offset))?;
    let mut reader = BufReader::new(file);
    let all = std::iter::from_fn(move || {
        let (start, mut line) = (offset, Vec::new());
        let length = reader.read_until(b'\n', &mut line).map(|length| (length > 0).then_some(length)).transpose()?;
        Some(length.map(|length| offset += length as u64).map(|()| (start, line)))
    });
    Ok(all.filter(|line| !line.as_ref().is_ok_and(|(_, line)| line.trim_ascii().is_empty())))
}

fn record(line: &[u8]) -> Option<Record> {
    Record::parse(str::from_utf8(line).ok()?).ok()
}

/// Reads back from the end to the last good record. Each bad whole line after that counts as an
/// event, so that loading reports it.
fn tail(file: &File) -> io::Result<Tail> {
    let size = file.metadata()?.len();
    let mut length = 1024;
    loop {
        let start = size.saturating_sub(length);
        let mut bytes = vec![0; (size - start) as usize];
        file.read_exact_at(&mut bytes, start)?;
        let mut tail = Tail { offset: size, unended: false, events: 0, time: 0 };
        // The first piece is the header, or the end of an earlier line.
        let pieces: Vec<_> = bytes.split_inclusive(|byte| *byte == b'\n').skip(1).collect();
        for line in pieces.into_iter().rev() {
            match (record(line), line.ends_with(b"\n")) {
                (Some(record), ended) => {
                    return Ok(Tail {
                        unended: !ended,
                        events: record.seqs().end + tail.events,
                        time: record.time(),
                        ..tail
                    });
                }
                (None, true) => tail.events += u64::from(!line.trim_ascii().is_empty()),
                (None, false) => tail.offset -= line.len() as u64,
            }
        }
        if start == 0 {
            return Ok(Tail { unended: !bytes.contains(&b'\n'), ..tail });
        }
        length *= 8;
    }
}

/// Seqs rise through the file, so a record is found by bisection.
fn frames(file: &File, seq: u64, direction: Direction) -> io::Result<Vec<Frame>> {
    let mut within: Range<u64> = 0..file.metadata()?.len();
    while within.end - within.start > PAGE_BYTES {
        let middle = within.start.midpoint(within.end);
        match lines(file, middle)?.nth(1).transpose()? {
            Some((at, line)) if at < within.end && record(&line).is_some_and(|found| found.seqs().start <= seq) => {
                within.start = at
            }
            _ => within.end = middle,
        }
    }
    let (mut frames, mut next, mut bytes) = (Vec::new(), 0, 0);
    for line in lines(file, within.start)?.skip(usize::from(within.start == 0)) {
        let (_, body) = line?;
        let seqs = record(&body).map_or(next..next + 1, |record| record.seqs());
        next = seqs.end;
        if direction == Direction::Backward || next > seq {
            bytes += body.len() as u64;
            frames.push(Frame { seqs, body });
        }
        if next > seq && (direction == Direction::Backward || bytes > 8 * PAGE_BYTES) {
            break;
        }
    }
    Ok(frames)
}

fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}

impl Store for JsonlStore {
    fn lease(&self, id: &str) -> Result<Lease> {
        self.leases.take(id)
    }

    fn list(&self, among: &Selection, start: usize, max: usize) -> Result<Vec<Listing>> {
        let ids: BTreeSet<&str> = among.ids.iter().map(String::as_str).collect();
        let mut folders: Vec<_> = ids.into_iter().map(|id| (self.folder(id), Some(id))).collect();
        if folders.is_empty() {
            folders.extend(self.io(&self.dir, entries(&self.dir))?.into_iter().map(|folder| (folder, None)));
        }
        let read = |folders: &[(PathBuf, Option<&str>)]| -> Vec<Result<Listing>> {
            let listings = folders.iter().map(|(folder, id)| self.io(folder, self.listing(folder, *id, among)));
            listings.filter_map(Result::transpose).collect()
        };
        let mut listings = std::thread::scope(|scope| {
            let mut parts = folders.chunks((folders.len() / LISTING_THREADS).max(FOLDERS_FOR_A_THREAD));
            let first = parts.next().unwrap_or_default();
            let others = Vec::from_iter(parts.map(|part| scope.spawn(|| read(part))));
            let others = others.into_iter().flat_map(|thread| thread.join().unwrap_or_else(|why| resume_unwind(why)));
            read(first).into_iter().chain(others).collect::<Result<Vec<_>>>()
        })?;
        listings.sort_by(|a, b| (b.updated_at, &b.id).cmp(&(a.updated_at, &a.id)));
        Ok(listings.into_iter().skip(start).take(max).collect())
    }

    fn append(&self, batches: &[Batch]) -> Vec<Result<()>> {
        let append = |batch: &Batch| {
            self.append_one(batch).map_err(|cause| Error::storage(&self.folder(&batch.info.id), cause))?
        };
        batches.iter().map(append).collect()
    }

    fn sync(&self) -> Result<()> {
        let paths = std::mem::take(&mut *self.unsynced.lock());
        let synced =
            paths.iter().try_for_each(|path| self.io(path, File::open(path).and_then(|file| file.sync_data())));
        synced.inspect_err(|_| self.unsynced.lock().extend(paths))
    }

    fn read(&self, id: &str, seq: u64, direction: Direction) -> Result<Vec<Frame>> {
        let path = self.folder(id).join(LOG);
        self.io(&path, File::open(&path).and_then(|file| frames(&file, seq, direction)))
    }

    fn delete(&self, id: &str) -> Result<()> {
        // The log goes last, so that a delete that was interrupted can be repeated.
        [self.values(id), self.folder(id)].iter().try_for_each(|folder| self.io(folder, fs::remove_dir_all(folder)))
    }

    fn get(&self, space: &str, key: &str) -> Result<Option<Stored>> {
        let path = self.value(space, key);
        let value = Self::open_value(&path).and_then(|(_, revision, mut file)| {
            let mut bytes = Vec::new();
            io::copy(&mut file, &mut bytes)?;
            Ok(Some(Stored { bytes, revision }))
        });
        self.io(&path, value)
    }

    fn put(&self, space: &str, key: &str, value: Option<&[u8]>, if_revision: Option<u64>) -> Result<()> {
        let (folder, path) = (self.values(space), self.value(space, key));
        let failed = |cause| Error::storage(&path, cause);
        let lock = private_dir(&folder).and_then(|()| File::open(&folder)).map_err(failed)?;
        lock.lock().map_err(failed)?;
        let current = self.io(&path, Self::open_value(&path).map(|(_, revision, _)| Some(revision)))?;
        check_revision(current, if_revision)?;
        let Some(value) = value else { return self.io(&path, fs::remove_file(&path)) };
        // A removed key leaves no count behind, so revisions are drawn afresh.
        let (revision, mut head) = (
            (now() << 20 | u64::from(uuid::Uuid::new_v4().as_fields().0 >> 12)).max(current.unwrap_or(0) + 1),
            Vec::new(),
        );
        write_line(&(key, revision), &mut head);
        self.publish(&path, &[&head, value]).map_err(failed)
    }

    fn keys(&self, space: &str, prefix: &str) -> Result<Vec<String>> {
        let folder = self.values(space);
        let mut keys = BTreeSet::new();
        for path in self.io(&folder, entries(&folder))? {
            // Any other name is a file that is still being written.
            if path.file_name().is_some_and(|name| name.len() == 64) {
                keys.extend(self.io(&path, Self::open_value(&path).map(|(key, ..)| Some(key)))?);
            }
        }
        Ok(keys.into_iter().filter(|key| key.starts_with(prefix)).collect())
    }
}
