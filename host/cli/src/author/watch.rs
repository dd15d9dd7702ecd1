//! Rebuilds a project whenever its source changes.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use tenon_compose::{Home, Stamp};

use super::build::{Progress, build};
use super::{MANIFEST, Project};
use crate::diagnostics::say;

/// A project has few files, so looking at all of them is cheap, and works on every file system.
const INTERVAL: Duration = Duration::from_millis(200);
const EXTENSIONS: [&str; 5] = ["rs", "toml", "py", "js", "wit"];
const NOT_SOURCE: [&str; 3] = ["target", "node_modules", "__pycache__"];

type Sources = BTreeMap<PathBuf, Stamp>;

pub fn sources(project: &Project) -> Sources {
    let mut walk = ignore::WalkBuilder::new(&project.root);
    walk.parents(false).filter_entry(|entry| !NOT_SOURCE.iter().any(|name| entry.file_name() == *name));
    let paths = walk.build().flatten().map(ignore::DirEntry::into_path).filter(|path| {
        path.ends_with(MANIFEST) || path.extension().is_some_and(|found| EXTENSIONS.iter().any(|known| found == *known))
    });
    paths.map(|path| (path.clone(), Stamp::of(&path))).collect()
}

/// The source that was saved last, and when.
pub fn last_edit(project: &Project) -> Option<(SystemTime, PathBuf)> {
    sources(project).into_keys().filter_map(|path| Some((path.metadata().ok()?.modified().ok()?, path))).max()
}

pub fn rebuild_on_change(project: &Project, home: &Home, mut built: Sources) -> ! {
    say("note", format_args!("watching {}", project.root.display()));
    loop {
        std::thread::sleep(INTERVAL);
        let present = sources(project);
        if present == built {
            continue;
        }
        built = present;
        match Project::open(&project.root).and_then(|project| build(&project, home, Progress::Hidden)) {
            Ok(()) => say("note", format_args!("rebuilt {}", project.name)),
            Err(error) => say("error", format_args!("{error:#}\nThe last good version of {} stays", project.name)),
        }
    }
}
