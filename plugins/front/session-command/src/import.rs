//! `import`: logs from files, from standard input, or all those under a folder.

use tenon_sdk::file_types::FileKind;
use tenon_sdk::sessions::{self, Query, Selection};
use tenon_sdk::{Error, Result, context, files, stdio};

use crate::{Options, each, listing};

const MAX_BYTES: u64 = 256 << 20;
/// dsh keeps each log two folders below its root.
const MAX_DEPTH: usize = 4;

pub fn run(options: &Options) -> Result<u8> {
    let mut paths = Vec::new();
    for name in &options.files {
        let before = paths.len();
        gather(
            &if name.starts_with('/') || name == "-" {
                name.clone()
            } else {
                format!("{}/{name}", context::launch_directory())
            },
            0,
            &mut paths,
        )?;
        if paths.len() == before {
            return Err(Error::not_found("NO_LOGS", format!("there is no .jsonl or .jsonl.zstd file under {name}")));
        }
    }
    if paths.len() > 1 && options.new_id.is_some() {
        return Err(Error::invalid(
            "INVALID_ARGS",
            format!("--id names one session, but there are {} logs", paths.len()),
        ));
    }
    let code = each(&paths, |path| {
        let name = if path == "-" { "standard input" } else { path };
        import(path, options).map_err(|error| if error.message.starts_with(name) { error } else { error.context(name) })
    })?;
    if paths.len() > 1 {
        // Searching brings the index up to date, which is better done now than when the user is waiting for an answer.
        let among = Selection { cwd: None, ids: Vec::new(), top_level: false, extra: None };
        let _ = sessions::search(&Query { text: "index".into(), among, types: Vec::new(), per_session: 0, max: 0 });
    }
    Ok(code)
}

fn gather(path: &str, depth: usize, paths: &mut Vec<String>) -> Result<()> {
    let found = (path != "-").then(|| files::resolve(path)).transpose()?;
    let Some(folder) = found.filter(|found| found.info.as_ref().is_some_and(|info| info.kind == FileKind::Directory))
    else {
        paths.push(path.into());
        return Ok(());
    };
    let entries = files::list_directory(&folder.path)?;
    let newest = entries.iter().filter_map(|entry| format_version(&entry.name)).max();
    for entry in entries {
        let is_log = entry.kind == FileKind::File
            && stem(&entry.name).is_some()
            && format_version(&entry.name).is_none_or(|version| Some(version) == newest);
        if is_log || (entry.kind == FileKind::Directory && depth < MAX_DEPTH) {
            gather(&format!("{}/{}", folder.path, entry.name), depth + 1, paths)?;
        }
    }
    Ok(())
}

/// A log's name without its extensions, in lower case.
fn stem(name: &str) -> Option<String> {
    let name = name.to_lowercase();
    [".jsonl", ".jsonl.zstd", ".jsonl.zst"].iter().find_map(|end| name.strip_suffix(end)).map(String::from)
}

/// dsh names a log by the version of its format, and a session's folder may hold earlier ones too.
fn format_version(name: &str) -> Option<u32> {
    match stem(name)?.strip_prefix("session")? {
        "" => Some(0),
        version => version.strip_prefix(".v")?.parse().ok(),
    }
}

fn import(path: &str, options: &Options) -> Result<()> {
    // One byte more, so that a file past the limit is refused and never cut short.
    let log = if path == "-" {
        stdio::stdin().read_all(MAX_BYTES)?
    } else {
        files::read(&files::resolve(path)?.path, 0, MAX_BYTES + 1)?.bytes
    };
    let imported = sessions::import(&log, options.new_id.as_deref(), options.cwd.as_deref()).map_err(|mut error| {
        if error.code == "SESSION_ALREADY_EXISTS" {
            error.message += " with --id";
        }
        error
    })?;
    listing::announce(&[imported], options.json)
}
