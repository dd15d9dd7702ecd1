//! The files of the machine that tenon runs on.

use tenon_file_provider::{Machine, Provider};
use tenon_policy::{Places, temp_for};
use tenon_sdk::file_types::{Contents, DirectoryEntry, Expected, FileInfo, Location};
use tenon_sdk::file_types::{GlobQuery, GlobResult, GrepQuery, GrepResult};
use tenon_sdk::streams::Buffer;
use tenon_sdk::{Result, Session, files};

pub struct Local;

pub type Plugin = Provider<Local>;
tenon_sdk::export!(Plugin: exec::fs, exec::fs_write);

impl Machine for Local {
    fn reach(session: &Session) -> Result<(Self, Places)> {
        let (known, workspace) = (files::known_directories()?, session.info().cwd);
        Ok((Self, Places { temp: temp_for(&known.temp, &workspace), home: known.user_home, workspace }))
    }

    fn resolve(&self, path: &str) -> Result<Location> {
        files::resolve(path)
    }

    fn real_paths(&self, paths: &[String]) -> Result<Vec<String>> {
        Ok(files::real_paths(paths))
    }

    fn read(&self, path: &str, offset: u64, max: u64) -> Result<Contents> {
        files::read(path, offset, max)
    }

    fn list_directory(&self, path: &str) -> Result<Vec<DirectoryEntry>> {
        files::list_directory(path)
    }

    fn write(&self, path: &str, bytes: &Buffer, expected: &Expected) -> Result<FileInfo> {
        files::write(path, bytes, expected)
    }

    fn remove(&self, path: &str, expected: &Expected) -> Result<()> {
        files::remove(path, expected)
    }

    fn create_directory(&self, path: &str) -> Result<()> {
        files::create_directory(path)
    }

    fn glob(&self, query: &GlobQuery, skip: &[String]) -> Result<GlobResult> {
        files::glob(query, skip)
    }

    fn grep(&self, query: &GrepQuery, skip: &[String]) -> Result<GrepResult> {
        files::grep(query, skip)
    }
}
