//! Glob and grep, in parallel, on ripgrep's libraries.
//!
//! Results do not depend on which thread came first, and memory follows what is returned, not what is found.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use globset::{GlobBuilder, GlobSet};
use grep_regex::RegexMatcherBuilder;
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::{DirEntry, WalkBuilder, WalkState};
use parking_lot::Mutex;
use rustix::fs::OFlags;
use tokio_util::sync::CancellationToken;

use super::{At, Error, Reach, Result, paths};

const VERSION_CONTROL: &[&str] = &[".git", ".hg", ".svn", ".jj", ".bzr"];
const MAX_RESULTS: usize = 100_000;
const MAX_CONTEXT: usize = 100;
/// A line is held whole while it is searched. The rest of a file with a longer one is skipped.
const MAX_LINE_HELD: usize = 256 << 20;

pub struct GlobQuery {
    pub pattern: String,
    pub max_paths: usize,
}

pub struct GrepQuery {
    pub pattern: String,
    pub include: Option<String>,
    pub ignore_case: bool,
    pub context: usize,
    pub max_matches: usize,
    pub max_line_bytes: usize,
}

#[derive(Debug)]
pub struct FoundLine {
    pub number: u64,
    pub text: String,
    pub matched: bool,
    pub cut: bool,
}

#[derive(Debug)]
pub struct FoundFile {
    pub path: PathBuf,
    pub lines: Vec<FoundLine>,
}

/// Where to search. A cancelled search returns early, with what it has.
pub struct Search {
    pub reach: Arc<Reach>,
    pub start: PathBuf,
    pub skip: Vec<PathBuf>,
    pub cancel: CancellationToken,
}

impl Search {
    /// The newest matching files, and how many there are in all.
    pub fn glob(&self, query: &GlobQuery) -> Result<(Vec<PathBuf>, u64)> {
        let wanted = self.file_filter(&query.pattern)?;
        let found = Mutex::new((BinaryHeap::<(_, std::ffi::OsString)>::new(), 0));
        self.walk(true, || {
            let (wanted, found, mut clock) = (&wanted, &found, Clock::default());
            move |entry: &DirEntry| {
                if !wanted(entry.path()) || entry.path_is_symlink() && !entry.path().is_file() {
                    return;
                }
                let (age, path) = (Reverse(clock.modified(entry.path())), entry.path().as_os_str());
                let (newest, total) = &mut *found.lock();
                *total += 1;
                if newest.len() < query.max_paths.min(MAX_RESULTS) {
                    newest.push((age, path.to_owned()));
                } else if let Some(mut oldest) = newest.peek_mut().filter(|oldest| (age, path) < (oldest.0, &oldest.1))
                {
                    *oldest = (age, path.to_owned());
                }
            }
        })?;
        let (newest, total) = found.into_inner();
        Ok((newest.into_sorted_vec().into_iter().map(|(_, path)| path.into()).collect(), total))
    }

    /// The first matches in order of path, and how many there are in all.
    pub fn grep(&self, query: &GrepQuery) -> Result<(Vec<FoundFile>, u64)> {
        let matcher = RegexMatcherBuilder::new()
            .case_insensitive(query.ignore_case)
            .multi_line(true)
            .crlf(true)
            .line_terminator(Some(b'\n'))
            .build(&query.pattern)
            .map_err(|error| Error::Pattern(error.to_string()))?;
        let wanted = query.include.as_deref().map(|include| self.file_filter(include)).transpose()?;
        let names_hidden = query.include.as_ref().is_some_and(|glob| glob.split('/').any(|name| name.starts_with('.')));
        let (context, max) = (query.context.min(MAX_CONTEXT), query.max_matches.min(MAX_RESULTS));
        let first = Mutex::new(FirstMatches { files: BTreeMap::new(), kept: 0, total: 0, max });
        self.walk(names_hidden, || {
            let mut searcher = SearcherBuilder::new()
                .binary_detection(BinaryDetection::quit(0))
                .before_context(context)
                .after_context(context)
                .build();
            let (matcher, wanted, first) = (matcher.clone(), &wanted, &first);
            move |entry: &DirEntry| {
                if entry.path_is_symlink() || entry.depth() > 0 && wanted.as_ref().is_some_and(|is| !is(entry.path())) {
                    return;
                }
                let Ok(file) = paths::open(entry.path(), OFlags::RDONLY | OFlags::NONBLOCK) else { return };
                let mut sink = Lines { lines: Vec::new(), matches: 0, max, max_bytes: query.max_line_bytes };
                // As in ripgrep, a file that cannot be read does not spoil the search.
                let _ = searcher.search_reader(&matcher, Bounded { file, cancel: &self.cancel }, &mut sink);
                if sink.matches > 0 {
                    first.lock().add(entry.path(), sink);
                }
            }
        })?;
        Ok(first.into_inner().finish(context as u64))
    }

    /// As in an ignore file, a pattern with a slash is anchored, and one without matches names.
    fn file_filter(&self, pattern: &str) -> Result<impl Fn(&Path) -> bool + Sync + use<>> {
        let glob = GlobBuilder::new(pattern.trim_start_matches("./").trim_start_matches('/'))
            .literal_separator(true)
            .empty_alternates(true)
            .build();
        let set = glob.and_then(|glob| GlobSet::new([glob])).map_err(|error| Error::Pattern(error.to_string()))?;
        let start = self.start.as_os_str().as_bytes();
        let (anchored, prefix) = (pattern.contains('/'), start.trim_suffix(b"/").len() + 1);
        Ok(move |path: &Path| match path.as_os_str().as_bytes().get(prefix..) {
            Some(relative) if anchored => set.is_match(std::ffi::OsStr::from_bytes(relative)),
            _ => set.is_match(std::ffi::OsStr::from_bytes(last_name(path))),
        })
    }

    /// Gives each file and link to one of the visitors, of which each thread has its own.
    fn walk<V: FnMut(&DirEntry) + Send>(&self, hidden_too: bool, mut visitor: impl FnMut() -> V) -> Result<()> {
        let start = &self.start;
        self.reach.check(start, false)?;
        paths::open(start, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY).at(start)?;
        if self.skip.iter().any(|skipped| paths::within(start, skipped)) {
            return Ok(());
        }
        // Only what lies below the start can be met, which usually leaves nothing to compare with.
        let always = [&self.reach.home, &PathBuf::from("/proc")].map(PathBuf::clone);
        let closed = self.skip.iter().chain(&self.reach.private).chain(&always);
        let closed: Vec<_> = closed.filter(|path| paths::within(path, start)).cloned().collect();
        // Outside a repository nothing marks the project's top, so ignore files above the start are not its own.
        let in_repository = start.ancestors().any(|directory| directory.join(".git").exists());
        let mut builder = WalkBuilder::new(start);
        builder.hidden(!hidden_too).require_git(in_repository).parents(in_repository).current_dir(start);
        builder.filter_entry(move |entry| {
            let name = last_name(entry.path());
            !VERSION_CONTROL.iter().any(|own| name == own.as_bytes())
                && !closed.iter().any(|closed| paths::within(entry.path(), closed))
        });
        builder.build_parallel().run(|| {
            let (mut visit, cancel) = (visitor(), self.cancel.clone());
            Box::new(move |entry| {
                if let Ok(entry) = entry
                    && entry.file_type().is_some_and(|kind| kind.is_file() || kind.is_symlink())
                {
                    visit(&entry);
                }
                if cancel.is_cancelled() { WalkState::Quit } else { WalkState::Continue }
            })
        });
        Ok(())
    }
}

/// The walk's paths are plain, and parsing each as a `Path` would cost as much as matching it.
fn last_name(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes().rsplit(|byte| *byte == b'/').next().unwrap_or_default()
}

/// Asks for files' times through their directory, which spares the kernel the walk from the root for each.
#[derive(Default)]
struct Clock {
    path: Vec<u8>,
    directory: Option<std::fs::File>,
}

impl Clock {
    fn modified(&mut self, path: &Path) -> Option<(i64, u64)> {
        let bytes = path.as_os_str().as_bytes();
        let (parent, name) = bytes.split_at(bytes.len() - last_name(path).len());
        if self.path != parent {
            let directory = paths::open(path.parent()?, OFlags::RDONLY | OFlags::DIRECTORY).ok();
            *self = Self { path: parent.to_owned(), directory };
        }
        let found = rustix::fs::statat(self.directory.as_ref()?, name, rustix::fs::AtFlags::SYMLINK_NOFOLLOW).ok()?;
        Some((found.st_mtime as _, found.st_mtime_nsec as _))
    }
}

/// A file that stops being read when the search is cancelled, or when one line would fill the memory.
struct Bounded<'a> {
    file: std::fs::File,
    cancel: &'a CancellationToken,
}

impl Read for Bounded<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        if count > MAX_LINE_HELD || count >= 32 << 10 && self.cancel.is_cancelled() {
            return Err(io::Error::other("stopped"));
        }
        Ok(count)
    }
}

/// One file's first `max` matches, and a count of all.
struct Lines {
    lines: Vec<FoundLine>,
    matches: usize,
    max: usize,
    max_bytes: usize,
}

impl Lines {
    fn keep(&mut self, number: Option<u64>, line: &[u8], matched: bool) -> io::Result<bool> {
        self.matches += usize::from(matched);
        if self.matches <= self.max {
            let line = line.trim_suffix(b"\n");
            let line = line.trim_suffix(b"\r");
            let mut text = String::from_utf8_lossy(&line[..line.len().min(self.max_bytes + 4)]).into_owned();
            let cut = text.len() > self.max_bytes;
            text.truncate(text.floor_char_boundary(self.max_bytes));
            self.lines.push(FoundLine { number: number.unwrap_or(0), text, matched, cut });
        }
        Ok(true)
    }
}

impl Sink for Lines {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        self.keep(found.line_number(), found.bytes(), true)
    }

    fn context(&mut self, _: &Searcher, found: &SinkContext) -> io::Result<bool> {
        self.keep(found.line_number(), found.bytes(), false)
    }
}

/// The files that hold the first `max` matches so far.
struct FirstMatches {
    files: BTreeMap<std::ffi::OsString, Lines>,
    kept: usize,
    total: u64,
    max: usize,
}

impl FirstMatches {
    fn add(&mut self, path: &Path, lines: Lines) {
        self.total += lines.matches as u64;
        self.kept += lines.matches;
        self.files.insert(path.into(), lines);
        while let Some(last) = self.files.last_entry().filter(|last| self.kept - last.get().matches >= self.max) {
            self.kept -= last.remove().matches;
        }
    }

    fn finish(self, context: u64) -> (Vec<FoundFile>, u64) {
        let mut room = self.max;
        let trim = |(path, Lines { mut lines, .. }): (std::ffi::OsString, Lines)| {
            let shown: Vec<u64> = lines.iter().filter(|line| line.matched).map(|line| line.number).take(room).collect();
            room -= shown.len();
            let last = shown.last().copied().unwrap_or(0);
            let end = lines.iter().position(|line| line.number > last + if line.matched { 0 } else { context });
            lines.truncate(end.unwrap_or(lines.len()));
            FoundFile { path: path.into(), lines }
        };
        (self.files.into_iter().map(trim).collect(), self.total)
    }
}
