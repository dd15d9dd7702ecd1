//! The commands for plugin authors. What a project holds comes from the templates, which are data.

mod build;
mod kit;
mod quickjs;
mod scenario;
mod watch;

use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::builder::PossibleValuesParser;
use clap::{Subcommand, ValueEnum};
use tenon_compose::{Home, Manifest};

use crate::diagnostics;

const MANIFEST: &str = "plugin.yml";
/// The project's own rows, for trying it without installing it.
const PATCH: &str = "patch.yml";
const NAME_LENGTH: usize = 40;
const NEXT_STEPS: [(&str, &str); 4] = [
    ("test", "try it against a scripted model"),
    ("dev", "chat with it; each saved change is swapped in"),
    ("build", "make its .wasm file"),
    ("add", "install that"),
];

#[derive(Subcommand)]
pub enum Command {
    /// Start a plugin project in a new folder
    New {
        /// The folder, whose name is the plugin's
        #[arg(value_name = "NAME")]
        folder: PathBuf,
        #[arg(long, value_enum, default_value = "rust")]
        lang: Language,
        #[arg(long, default_value = "tool", value_parser = PossibleValuesParser::new(kit::kinds()))]
        kind: String,
    },
    /// Build a project into NAME.wasm
    Build {
        #[arg(default_value = ".")]
        folder: PathBuf,
    },
    /// Build a project, and run each tests/*.yml against a scripted model
    Test {
        #[arg(default_value = ".")]
        folder: PathBuf,
    },
    /// Run tenon with a project's plugin, show its log, and swap it in whenever its source changes
    Dev {
        #[arg(default_value = ".")]
        folder: PathBuf,
        /// Only rebuild, for a tenon that has the plugin loaded already
        #[arg(long, conflicts_with = "arguments")]
        no_run: bool,
        /// What to start in place of the chat, such as `web`
        #[arg(last = true)]
        arguments: Vec<OsString>,
    },
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Language {
    Rust,
    #[value(alias = "py")]
    Python,
    #[value(alias = "javascript")]
    Js,
}

impl Language {
    fn source(self) -> &'static str {
        match self {
            Self::Rust => "src/lib.rs",
            Self::Python => "plugin.py",
            Self::Js => "plugin.js",
        }
    }
}

pub fn run(command: Command, home: &Home) -> Result<u8> {
    match command {
        Command::New { folder, lang, kind } => new(&folder, lang, &kind).map(|()| 0),
        Command::Build { folder } => {
            let project = Project::open(&folder)?;
            build::build(&project, home, build::Progress::Shown)?;
            writeln!(std::io::stdout(), "{}", project.component(&folder).display())?;
            Ok(0)
        }
        Command::Test { folder } => {
            // Before the build: once a newer tenon is installed over this one, the path is no longer told.
            let (project, program) = (Project::open(&folder)?, std::env::current_exe()?);
            build::build(&project, home, build::Progress::Shown)?;
            scenario::run_all(&program, &project, home)
        }
        Command::Dev { folder, no_run, arguments } => {
            let (project, home) = (Project::open(&folder)?, home.clone());
            let (patch, sources) = (project.root.join(PATCH), watch::sources(&project));
            build::build(&project, &home, build::Progress::Shown)?;
            diagnostics::show_info();
            if no_run {
                watch::rebuild_on_change(&project, &home, sources);
            }
            // A running profile follows the files of its rows, so rebuilding is all that a swap takes.
            std::thread::spawn(move || watch::rebuild_on_change(&project, &home, sources));
            crate::serve(["tenon".into(), "--patch".into(), patch.into()].into_iter().chain(arguments).collect())
        }
    }
}

/// Where building the project in this folder puts its component.
pub fn component_of(folder: &Path) -> Result<PathBuf> {
    Ok(Project::open(folder)?.component(folder))
}

/// Refuses the component of a project that was built here, and has been edited since.
pub fn check_fresh(component: &Path) -> Result<()> {
    let folder = component.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    let Ok(project) = Project::open(folder) else { return Ok(()) };
    let is_own = component.ends_with(project.component(Path::new(""))) && project.root.join(kit::KIT).is_dir();
    let built = fs::metadata(component)?.modified()?;
    match watch::last_edit(&project).filter(|(edited, _)| is_own && *edited > built) {
        Some((_, source)) => bail!(
            "{} has changed since {} was built; run `tenon plugin build {}` first",
            source.strip_prefix(&project.root)?.display(),
            component.display(),
            folder.display()
        ),
        None => Ok(()),
    }
}

fn new(folder: &Path, language: Language, kind: &str) -> Result<()> {
    let name = checked_name(&folder.file_name().unwrap_or_default().to_string_lossy())?;
    let is_free = fs::read_dir(folder).map_or(!folder.exists(), |mut entries| entries.next().is_none());
    ensure!(is_free, "{} exists already; choose another name", folder.display());
    for (path, text) in kit::template(kind, language, &name) {
        write_if_changed(&folder.join(path), text.as_bytes())?;
    }
    kit::install(&Project::open(folder)?)?;
    let folder = folder.display();
    let mut text = format!("Made {folder}. Its code is in {folder}/{}\n\n", language.source());
    for (command, does) in NEXT_STEPS {
        text += &format!("  tenon plugin {command:5} {folder}   # {does}\n");
    }
    Ok(std::io::stdout().write_all(text.as_bytes())?)
}

/// It becomes a row's id, a file's name and a package's name.
fn checked_name(name: &str) -> Result<String> {
    let is_valid = name.starts_with(|letter: char| letter.is_ascii_lowercase())
        && name.chars().all(|letter| matches!(letter, 'a'..='z' | '0'..='9' | '-'))
        && name.len() <= NAME_LENGTH;
    ensure!(is_valid, "{name:?} cannot name a plugin; use up to {NAME_LENGTH} of a-z, 0-9 and -, with a letter first");
    Ok(name.into())
}

struct Project {
    root: PathBuf,
    name: String,
    manifest: String,
    language: Language,
}

impl Project {
    fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(MANIFEST);
        let remedy = "name a plugin's folder, or make one with `tenon plugin new NAME`";
        ensure!(path.exists(), "there is no {}; {remedy}", path.display());
        let manifest = fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let name = checked_name(&Manifest::parse(&manifest)?.name).with_context(|| format!("in {}", path.display()))?;
        let marks = [("Cargo.toml", Language::Rust), ("plugin.py", Language::Python), ("plugin.js", Language::Js)];
        let Some((_, language)) = marks.into_iter().find(|(file, _)| folder.join(file).exists()) else {
            bail!("{} has nothing to build; it needs a Cargo.toml, plugin.py or plugin.js", folder.display());
        };
        Ok(Self { root: folder.canonicalize()?, name, manifest, language })
    }

    fn component(&self, folder: &Path) -> PathBuf {
        folder.join(format!("{}.wasm", self.name))
    }
}

/// In one step, as a running tenon may read it at any time. An unchanged file keeps its time, so nothing rebuilds.
fn write_if_changed(path: &Path, content: &[u8]) -> Result<()> {
    if fs::read(path).is_ok_and(|present| present == content) {
        return Ok(());
    }
    let draft = path.with_added_extension(format!("{}.tmp", std::process::id()));
    let written = fs::create_dir_all(path.parent().unwrap_or(path))
        .and_then(|()| fs::write(&draft, content))
        .and_then(|()| fs::rename(&draft, path));
    written.with_context(|| format!("cannot write {}", path.display()))
}

/// Each file under a folder, if there is one, by its path from there.
fn files_under(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let walk = ignore::WalkBuilder::new(folder).standard_filters(false).build().flatten();
    walk.filter(|entry| entry.path().is_file())
        .filter_map(move |entry| Some(entry.path().strip_prefix(folder).ok()?.into()))
}
