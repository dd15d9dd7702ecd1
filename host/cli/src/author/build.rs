//! Turns a project into a component with its language's own tools, which are installed if they are missing.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use tenon_compose::Home;
use wasm_encoder::{ComponentSection, CustomSection};

use super::kit::{self, KIT, WORLD};
use super::{Language, Project, quickjs, watch, write_if_changed};
use crate::diagnostics::{Busy, say};

const TARGET: &str = "wasm32-wasip2";
const PYTHON_COMPILER: (&str, &str) = ("componentize-py", "0.25.1");
const JS_COMPILER: (&str, &str) = ("componentize-qjs", "0.5.0");

#[derive(Clone, Copy, PartialEq)]
pub enum Progress {
    Shown,
    /// A front end has the terminal. What the compiler said is still part of a failure.
    Hidden,
}

pub fn build(project: &Project, home: &Home, progress: Progress) -> Result<()> {
    let edited = watch::last_edit(project).map(|(time, _)| time);
    kit::install(project)?;
    // Cargo shows its own progress.
    let is_silent = progress == Progress::Shown && project.language != Language::Rust;
    let _busy = is_silent.then(|| Busy::with(format!("Building {}", project.name)));
    let component = match project.language {
        Language::Rust => rust(project, progress)?,
        Language::Python => script(project, |output| python(project, home, output))?,
        Language::Js => {
            let mut component = script(project, |output| javascript(project, home, output))?;
            quickjs::release_borrows_in_time(&mut component)?;
            component
        }
    };
    let file = project.component(&project.root);
    let _accepted = home.accept(&file, &component)?;
    write_if_changed(&file, &component)?;
    // An edit may change no byte, and must not leave the file looking out of date.
    let file = fs::File::open(file)?;
    let built = file.metadata()?.modified()?;
    Ok(edited.filter(|edited| *edited > built).map_or(Ok(()), |edited| file.set_modified(edited))?)
}

fn rust(project: &Project, progress: Progress) -> Result<Vec<u8>> {
    let in_project = |program| {
        let mut command = Command::new(program);
        command.current_dir(&project.root);
        command
    };
    let libraries = run(in_project("rustc").args(["--print", "target-libdir", "--target", TARGET]))?;
    if !Path::new(libraries.trim()).is_dir() {
        say("note", format_args!("adding Rust's {TARGET} target"));
        run(in_project("rustup").args(["target", "add", TARGET]))?;
    }
    let mut cargo = in_project("cargo");
    cargo.args(["build", "--release", "--target", TARGET, "--message-format", "json-render-diagnostics"]);
    if progress == Progress::Shown {
        cargo.stderr(Stdio::inherit());
    }
    let messages = run(&mut cargo)?;
    let files = messages
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .flat_map(|mut message| serde_json::from_value::<Vec<String>>(message["filenames"].take()).unwrap_or_default());
    let built = files.into_iter().rfind(|file| file.ends_with(".wasm"));
    Ok(fs::read(built.context("cargo built no component; Cargo.toml needs `crate-type = [\"cdylib\"]` under [lib]")?)?)
}

/// The Rust SDK embeds the manifest by itself. For the others it is added here.
fn script(project: &Project, compile: impl FnOnce(&Path) -> Result<()>) -> Result<Vec<u8>> {
    let draft = tempfile::tempdir()?;
    let output = draft.path().join("plugin.wasm");
    compile(&output)?;
    let mut component = fs::read(output)?;
    CustomSection { name: "tenon:manifest".into(), data: project.manifest.as_bytes().into() }
        .append_to_component(&mut component);
    Ok(component)
}

fn python(project: &Project, home: &Home, output: &Path) -> Result<()> {
    let program = compiler(home, PYTHON_COMPILER, "bin", |folder, name, version| {
        run(Command::new("python3").args(["-m", "venv"]).arg(folder))
            .context("it takes Python 3 with venv (on Debian, python3-venv)")?;
        run(Command::new(folder.join("bin/pip")).args(["install", &format!("{name}=={version}")]))
    })?;
    let command = |arguments: &[&str]| {
        let mut command = Command::new(&program);
        command.current_dir(&project.root).args(["--wit-path", &format!("{KIT}/{WORLD}")]).args(arguments);
        command
    };
    // For editors and type checkers. Their folder must be new.
    let bindings = format!("{KIT}/bindings");
    let _ = fs::remove_dir_all(project.root.join(&bindings));
    run(&mut command(&["bindings", &bindings]))?;
    let layer = format!("{KIT}/sdk-script/python");
    run(command(&["componentize", "tenon_entry", "-p", ".", "-p", &layer, "-o"]).arg(output)).map(drop)
}

fn javascript(project: &Project, home: &Home, output: &Path) -> Result<()> {
    let program = compiler(home, JS_COMPILER, "node_modules/.bin", |folder, name, version| {
        let package = format!("{name}@{version}");
        run(Command::new("npm").args(["install", "--ignore-scripts", "--no-audit", &package, "--prefix"]).arg(folder))
    })?;
    let (world, entry) = (format!("{KIT}/{WORLD}"), format!("{KIT}/sdk-script/js/entry.js"));
    let arguments = ["--sync", "--wit", &world, "--js", &entry, "--module-root", ".", "--output"];
    run(Command::new(program).current_dir(&project.root).args(arguments).arg(output)).map(drop)
}

/// The one on `PATH`, else a copy in the cache.
fn compiler(
    home: &Home,
    (name, version): (&str, &str),
    programs: &str,
    install: impl FnOnce(&Path, &str, &str) -> Result<String>,
) -> Result<PathBuf> {
    let folder = home.cache().join(format!("compilers/{name}-{version}"));
    let own = folder.join(programs).join(name);
    let path = std::env::var_os("PATH").unwrap_or_default();
    let on_path = std::env::split_paths(&path).filter(|folder| folder.is_absolute()).map(|folder| folder.join(name));
    if let Some(found) = on_path.chain([own.clone()]).find(|program| program.is_file()) {
        return Ok(found);
    }
    say("note", format_args!("installing {name} {version} in {}; this happens once", folder.display()));
    install(&folder, name, version).with_context(|| format!("cannot install {name}; put version {version} on PATH"))?;
    Ok(own)
}

/// What the program printed.
fn run(command: &mut Command) -> Result<String> {
    let program = Path::new(command.get_program()).file_name().unwrap_or_default().to_string_lossy().into_owned();
    let output = match command.env("RUST_LIB_BACKTRACE", "0").stdin(Stdio::null()).output() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let remedy = match program.as_str() {
                "rustc" | "cargo" | "rustup" => {
                    "Rust from https://rustup.rs, or start again with `--lang js` or `--lang python`"
                }
                "npm" => "Node.js",
                _ => "it",
            };
            bail!("building this plugin needs {program}; install {remedy}")
        }
        output => output.with_context(|| format!("cannot run {program}"))?,
    };
    ensure!(
        output.status.success(),
        "{}",
        format!("{program} failed\n{}", complaint(&String::from_utf8_lossy(&output.stderr))).trim_end()
    );
    Ok(String::from_utf8_lossy_owned(output.stdout))
}

/// What a compiler said of the plugin's code, without its account of its own workings.
fn complaint(said: &str) -> String {
    const NODE_ADVICE: &str = "A plugin has none of the modules of Node.js; see what tenon.js and world.wit offer";
    if let Some((_, fault)) =
        ["module evaluation: ", "JavaScript module: "].iter().find_map(|end| said.rsplit_once(end))
    {
        let fault = fault.trim_start_matches("Error: ").trim_end().replace("/plugin.js:", "plugin.js:");
        return if fault.contains("module 'node:") { format!("{fault}\n{NODE_ADVICE}") } else { fault };
    }
    let Some((_, trace)) = said.split_once("from plugin import *\n") else { return said.into() };
    trace.split("\nCaused by:").next().unwrap_or(trace).replace("File \"/0/", "File \"")
}
