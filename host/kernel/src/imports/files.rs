//! `host/files`. Looking up a path and reading a little run on the caller's thread, since a hop to another would
//! cost more than they do. Whatever waits for the disk or walks a tree runs on the blocking pool.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use tenon_compose::{Access, Dir};
use tenon_os::files::{self as os, Reach, Root, Search};
use tokio_util::sync::CancellationToken;
use wasmtime::component::Resource;

use crate::call::Guest;
use crate::live::Buffer;
use crate::{Error, Kind, Result};

super::capability!(
    "import tenon:host/files@0.1.0;",
    [file_types, files],
    waits: [
        "tenon:host/files.read", "tenon:host/files.list-directory", "tenon:host/files.write",
        "tenon:host/files.remove", "tenon:host/files.glob", "tenon:host/files.grep"
    ],
    { "tenon:host/streams": crate::imports::wit::streams, "tenon:host/messages": crate::imports::wit::messages }
);
use wit::file_types::{self as types, FileKind};

const SMALL_READ: u64 = 256 << 10;
const MAX_PATHS: usize = 1024;
const MAX_REACHES: usize = 4096;

/// By home, roots and the address of the protected files, which the reach keeps alive. Working one out reads the home,
/// which is too much for every call.
type Reaches = HashMap<(PathBuf, Vec<Root>, usize), Arc<Reach>>;
static REACHES: LazyLock<Mutex<Reaches>> = LazyLock::new(Mutex::default);

impl Guest {
    fn file_workspace(&self) -> Option<PathBuf> {
        self.agent().ok().map(|agent| PathBuf::from(&agent.log.info().cwd))
    }

    fn file_reach(&self) -> Arc<Reach> {
        let root = |dir: &Dir| {
            let path = dir.path.clone().or_else(|| self.file_workspace())?;
            Some(Root { path, writable: dir.access == Access::Write })
        };
        let (home, mut reaches) = (&self.kernel().home, REACHES.lock());
        if reaches.len() == MAX_REACHES {
            reaches.clear();
        }
        let roots = self.grant().dirs.iter().filter_map(root).collect();
        let files = self.kernel().composer.files_in_force();
        let entry = reaches.entry((home.root().to_owned(), roots, files.as_ptr().addr()));
        let reach = |roots| Reach::new(roots, home.root(), home.cache());
        entry.or_insert_with_key(|(_, roots, _)| Arc::new(reach(roots.clone()).protecting(files))).clone()
    }

    fn file_error(&self, error: os::Error) -> Error {
        let (kind, code) = match &error {
            os::Error::NotGranted { path, write } => {
                let access = if *write { Access::Write } else { Access::Read };
                // Where the grant names the path, a link led out of it, and no line to paste would help.
                if let Err(denial) = self.grant().check_dir(path, access, self.file_workspace().as_deref()) {
                    return Error { code: "FS_SANDBOX_DENIED".into(), ..self.denied(denial) };
                }
                (Kind::Denied, "FS_SANDBOX_DENIED")
            }
            os::Error::Private(_) | os::Error::Protected(_) => (Kind::Denied, "FS_SANDBOX_DENIED"),
            os::Error::NotReal(_) => (Kind::Invalid, "FS_INVALID_PATH"),
            os::Error::NotRegular(_) => (Kind::Invalid, "FS_NOT_REGULAR_FILE"),
            os::Error::Stale(_) => (Kind::Conflict, "FS_STALE_VERSION"),
            os::Error::TooLarge(_) => (Kind::Limit, "FS_TOO_LARGE"),
            os::Error::Pattern(_) => (Kind::Invalid, "SEARCH_INVALID_PATTERN"),
            os::Error::Io { source, .. } => match source.kind() {
                ErrorKind::NotFound => (Kind::NotFound, "FS_NOT_FOUND"),
                ErrorKind::NotADirectory => (Kind::Invalid, "FS_NOT_DIRECTORY"),
                ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => (Kind::Denied, "FS_PERMISSION_DENIED"),
                _ => (Kind::Failed, "FS_IO_ERROR"),
            },
        };
        Error::new(kind, code, error)
    }

    async fn off_thread<T: Send + 'static>(
        &mut self,
        work: impl FnOnce() -> os::Result<T> + Send + 'static,
    ) -> Result<T> {
        let outcome = Guest::wait(self, async { tokio::task::spawn_blocking(work).await }).await?;
        outcome.map_err(lost)?.map_err(|error| self.file_error(error))
    }

    /// Once begun, a change is waited for whatever happens, so that its caller can log it.
    async fn change_file<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&Reach) -> os::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.check_effect("change a file")?;
        Guest::wait(self, std::future::ready(())).await?;
        let reach = self.file_reach();
        tokio::task::spawn_blocking(move || work(&reach)).await.map_err(lost)?.map_err(|error| self.file_error(error))
    }

    async fn search_files<T: Send + 'static>(
        &mut self,
        start: String,
        skip: Vec<String>,
        work: impl FnOnce(&Search) -> os::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (skip, cancel) = (skip.into_iter().map(PathBuf::from).collect(), CancellationToken::new());
        let _stop = cancel.clone().drop_guard();
        let search = Search { reach: self.file_reach(), start: start.into(), skip, cancel };
        self.off_thread(move || work(&search)).await
    }
}

impl types::Host for Guest {}

impl wit::files::Host for Guest {
    fn known_directories(&mut self) -> Result<wit::files::Directories> {
        let (home, user_home) = (&self.kernel().home, std::env::home_dir().unwrap_or_else(|| "/".into()));
        Ok(wit::files::Directories {
            user_home: text(&os::real_path(&user_home).unwrap_or(user_home)),
            tenon_home: text(home.root()),
            temp: text(&os::private_temp().map_err(|error| self.file_error(error))?),
        })
    }

    fn resolve(&mut self, path: String) -> Result<types::Location> {
        let (path, info) = self.file_reach().resolve(Path::new(&path)).map_err(|error| self.file_error(error))?;
        Ok(types::Location { path: text(&path), info: info.map(Into::into) })
    }

    fn real_paths(&mut self, mut paths: Vec<String>) -> wasmtime::Result<Vec<String>> {
        wasmtime::ensure!(paths.len() <= MAX_PATHS, "`real-paths` takes at most {MAX_PATHS} paths");
        self.file_reach().make_real(&mut paths);
        Ok(paths)
    }

    async fn read(&mut self, path: String, offset: u64, max: u64) -> Result<types::Contents> {
        let file = self.file_reach().open(Path::new(&path)).map_err(|error| self.file_error(error))?;
        let info = file.info.clone().into();
        let bytes = match file.available(offset, max) {
            ..=SMALL_READ => file.read(offset, max).map_err(|error| self.file_error(error))?,
            _ => self.off_thread(move || file.read(offset, max)).await?,
        };
        Ok(types::Contents { path, info, bytes: self.give(Buffer::from(bytes))? })
    }

    async fn list_directory(&mut self, path: String) -> Result<Vec<types::DirectoryEntry>> {
        let reach = self.file_reach();
        let entries = self.off_thread(move || reach.list(Path::new(&path))).await?;
        Ok(entries.into_iter().map(|(name, kind)| types::DirectoryEntry { name, kind: kind.into() }).collect())
    }

    async fn write(
        &mut self,
        path: String,
        bytes: Resource<Buffer>,
        expected: types::Expected,
    ) -> Result<types::FileInfo> {
        let bytes = self.get(&bytes)?;
        Ok(self
            .change_file(move |reach| reach.write(Path::new(&path), &bytes.to_bytes(), &expected.into()))
            .await?
            .into())
    }

    async fn remove(&mut self, path: String, expected: types::Expected) -> Result<()> {
        self.change_file(move |reach| reach.remove(Path::new(&path), &expected.into())).await
    }

    fn create_directory(&mut self, path: String) -> Result<()> {
        self.file_reach().create_directory(Path::new(&path)).map_err(|error| self.file_error(error))
    }

    async fn glob(&mut self, query: types::GlobQuery, skip: Vec<String>) -> Result<types::GlobResult> {
        let wanted = os::GlobQuery { pattern: query.pattern, max_paths: query.max_paths as usize };
        let (paths, total) = self.search_files(query.path, skip, move |search| search.glob(&wanted)).await?;
        Ok(types::GlobResult { paths: paths.iter().map(|path| text(path)).collect(), total })
    }

    async fn grep(&mut self, query: types::GrepQuery, skip: Vec<String>) -> Result<types::GrepResult> {
        let wanted = os::GrepQuery {
            pattern: query.pattern,
            include: query.include,
            ignore_case: query.ignore_case,
            context: query.context as usize,
            max_matches: query.max_matches as usize,
            max_line_bytes: query.max_line_bytes as usize,
        };
        let (files, total) = self.search_files(query.path, skip, move |search| search.grep(&wanted)).await?;
        let line = |os::FoundLine { number, text, matched, cut }| types::FoundLine { number, text, matched, cut };
        let file = |os::FoundFile { path, lines }| types::FoundFile {
            path: text(&path),
            lines: lines.into_iter().map(line).collect(),
        };
        Ok(types::GrepResult { files: files.into_iter().map(file).collect(), total })
    }
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

fn lost(error: tokio::task::JoinError) -> Error {
    Error::new(Kind::Failed, "FS_IO_ERROR", error)
}

impl From<os::Kind> for FileKind {
    fn from(kind: os::Kind) -> Self {
        match kind {
            os::Kind::File => Self::File,
            os::Kind::Directory => Self::Directory,
            os::Kind::Link => Self::Link,
            os::Kind::Other => Self::Other,
        }
    }
}

impl From<os::Info> for types::FileInfo {
    fn from(os::Info { kind, size, modified_ms, mode, version }: os::Info) -> Self {
        Self { kind: kind.into(), size, modified: modified_ms, mode, version }
    }
}

impl From<types::Expected> for os::Expected {
    fn from(expected: types::Expected) -> Self {
        match expected {
            types::Expected::Anything => Self::Anything,
            types::Expected::Absent => Self::Absent,
            types::Expected::Version(version) => Self::Version(version),
        }
    }
}
