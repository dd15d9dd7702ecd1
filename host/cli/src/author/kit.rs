//! The templates, SDKs and WIT that the binary carries, so that a project builds with no checkout of tenon.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::{Language, Project, files_under, write_if_changed};

/// In a project, the folder that tenon keeps up to date.
pub const KIT: &str = ".tenon-kit";
/// In the kit, the world of a Python or JavaScript project, with all that it can name.
pub const WORLD: &str = "world";
const BASE: &str = "base";

/// By their paths under `plugins/`.
const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/kit.rs"));

fn under(folder: String) -> impl Iterator<Item = (&'static str, &'static str)> {
    FILES.iter().filter_map(move |(path, text)| Some((path.strip_prefix(&folder)?.strip_prefix('/')?, *text)))
}

pub fn kinds() -> BTreeSet<&'static str> {
    under("templates".into())
        .filter_map(|(path, _)| Some(path.split_once('/')?.0))
        .filter(|kind| *kind != BASE)
        .collect()
}

/// The files of a new project.
pub fn template(kind: &str, language: Language, name: &str) -> BTreeMap<&'static str, String> {
    let groups: &[&str] = match language {
        Language::Rust => &["all", "rust"],
        Language::Python => &["all", "script", "python"],
        Language::Js => &["all", "script", "js"],
    };
    let folders = [BASE, kind].map(|layer| groups.iter().map(move |group| format!("templates/{layer}/{group}")));
    folders.into_iter().flatten().flat_map(under).map(|(path, text)| (path, text.replace("my-plugin", name))).collect()
}

/// Brings a project's kit to this version of tenon.
pub fn install(project: &Project) -> Result<()> {
    let copy = |from: &str, to: &str| {
        let to = PathBuf::from(to);
        under(from.into()).map(move |(path, text)| (to.join(path), text.as_bytes().to_vec()))
    };
    let mut files = BTreeMap::new();
    if project.language == Language::Rust {
        files.extend(["sdk", "lib"].into_iter().flat_map(|folder| copy(folder, folder)));
    } else {
        let layer = if project.language == Language::Python { "sdk-script/python" } else { "sdk-script/js" };
        let packages = format!("{WORLD}/deps");
        files
            .extend(copy(layer, layer).chain(copy("sdk/wit/deps", &packages)).chain(copy("sdk-script/wit", &packages)));
        let read = |path: PathBuf| fs::read(&path).with_context(|| format!("cannot read {}", path.display()));
        files.insert([WORLD, "world.wit"].iter().collect(), read(project.root.join("world.wit"))?);
        let own = project.root.join("wit");
        for path in files_under(&own) {
            files.insert(PathBuf::from(&packages).join(&path), read(own.join(path))?);
        }
    }

    // A link may lead to files that are not the kit's to remove.
    let kit = project.root.join(KIT);
    if kit.is_symlink() {
        fs::remove_file(&kit)?;
    }
    for stale in files_under(&kit).filter(|path| !files.contains_key(path)) {
        fs::remove_file(kit.join(stale))?;
    }
    files.iter().try_for_each(|(path, content)| write_if_changed(&kit.join(path), content))
}
