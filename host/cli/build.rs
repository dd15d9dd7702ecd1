//! In a release build, builds and compiles the plugins and embeds them with the profiles.
//!
//! A debug build embeds neither and finds both on disk, so that changing one needs no relink.

use std::env;
use std::error::Error;
use std::fmt::Write;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

const TARGET: &str = "wasm32-wasip2";
/// What a plugin builds the Web UI from.
const CLIENT: [&str; 4] = ["web/src", "web/public", "web/index.html", "web/package-lock.json"];
const PLUGIN_WORKSPACES: [(&str, &[&str]); 2] =
    [("plugins", &["--exclude", "tenon-test-*", "--profile", "wasm"]), ("plugins/engine", &["--profile", "engine"])];

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(embedded)");
    if let Err(error) = embed_kit().and_then(|()| embed()) {
        println!("cargo::error={error}");
    }
}

/// What plugin projects are made from and built with. Even a debug build carries it.
fn embed_kit() -> Result<()> {
    let plugins = Path::new("../../plugins").canonicalize()?;
    let mut code = String::from("&[\n");
    for folder in ["sdk", "sdk-script", "lib/reply", "templates"].map(|folder| plugins.join(folder)) {
        println!("cargo::rerun-if-changed={}", folder.display());
        for path in files_under(&folder)? {
            writeln!(code, "({:?}, include_str!({path:?})),", path.strip_prefix(&plugins)?)?;
        }
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("kit.rs"), code + "]")?)
}

fn embed() -> Result<()> {
    if env::var("PROFILE")? != "release" {
        return Ok(());
    }
    let (root, out) = (Path::new("../..").canonicalize()?, PathBuf::from(env::var("OUT_DIR")?));
    for input in ["host/cli/rare-code.ld", "host/pack", "plugins", "profiles", "wit"].into_iter().chain(CLIENT) {
        println!("cargo::rerun-if-changed={}", root.join(input).display());
    }
    check_target()?;
    check_node()?;
    // OUT_DIR is TARGET_ROOT/release/build/PACKAGE/HASH/out.
    let target_root = out.ancestors().nth(5).ok_or("OUT_DIR is not in a target directory")?;

    let mut code = String::from("static PLUGINS: &[(&str, Packed)] = &[\n");
    let mut components = Vec::new();
    for (workspace, options) in PLUGIN_WORKSPACES {
        components.extend(build_plugins(&root.join(workspace), options, target_root)?);
    }
    let (folder, hashes) = pack(&root, target_root, &components)?;
    // One block, or the names between the plugins would bring their pages into memory at each start.
    let mut block = Vec::new();
    for (path, sha256) in components.iter().zip(hashes.lines()) {
        write!(code, "({:?}, Packed {{ sha256: {sha256:?}", path.file_stem().unwrap_or_default())?;
        for part in ["component", "compiled"] {
            let bytes = fs::read(folder.join(sha256).with_extension(part))?;
            write!(code, ", {part}: BLOCK.split_at({}).1.split_at({}).0", block.len(), bytes.len())?;
            block.extend(bytes);
        }
        code.push_str(" }),\n");
    }
    fs::write(out.join("plugins.bin"), &block)?;
    code.insert_str(0, &format!("static BLOCK: [u8; {}] = *include_bytes!(\"plugins.bin\");\n", block.len()));
    code.push_str("];\nconst PROFILES: &[(&str, &str)] = &[\n");
    let profiles = root.join("profiles");
    for path in files_under(&profiles)?.iter().filter(|path| path.extension().is_some_and(|kind| kind == "yml")) {
        writeln!(code, "({:?}, include_str!({path:?})),", path.strip_prefix(&profiles)?)?;
    }
    fs::write(out.join("shipped.rs"), code + "];\n")?;
    println!("cargo::rustc-cfg=embedded");
    if env::var("CARGO_CFG_TARGET_OS")? == "linux" {
        println!("cargo::rustc-link-arg-bins=-T{}", root.join("host/cli/rare-code.ld").display());
    }
    Ok(())
}

fn check_target() -> Result<()> {
    let printed = Command::new(env::var("RUSTC")?).args(["--print", "target-libdir", "--target", TARGET]).output()?;
    if !Path::new(String::from_utf8(printed.stdout)?.trim()).is_dir() {
        return Err(format!("tenon's plugins need Rust's {TARGET} target; run `rustup target add {TARGET}`").into());
    }
    Ok(())
}

/// Before the plugins, where its absence would show only after minutes, and among their output.
fn check_node() -> Result<()> {
    let recent = "process.exit(parseInt(process.versions.node) >= 26 ? 0 : 1)";
    let runs = |program, arguments: &[&str]| {
        Command::new(program).args(arguments).output().is_ok_and(|it| it.status.success())
    };
    if cfg!(feature = "web-ui") && !(runs("node", &["-e", recent]) && runs("npm", &["--version"])) {
        let remedy = "get it from https://nodejs.org, or leave the UI out with --no-default-features";
        return Err(format!("the Web UI needs Node.js 26 or newer, with npm; {remedy}").into());
    }
    Ok(())
}

fn cargo(workspace: &Path, target_root: &Path) -> Result<Command> {
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo
        .current_dir(workspace)
        .stderr(Stdio::inherit())
        .args(["build", "--workspace", "--locked", "--target-dir"])
        .arg(target_root);
    // These are meant for tenon's own code.
    cargo.env_remove("CARGO_ENCODED_RUSTFLAGS").env_remove("RUSTFLAGS").env_remove("RUSTC_WORKSPACE_WRAPPER");
    Ok(cargo)
}

/// Compiles and compresses the components. Returns the folder of the results, and a hash a line.
fn pack(root: &Path, target_root: &Path, components: &[PathBuf]) -> Result<(PathBuf, String)> {
    // The dev profile, because cargo holds the lock on the release one, and a developer has it built.
    if !cargo(root, target_root)?.args(["--bin", "tenon-pack"]).status()?.success() {
        return Err("tenon-pack did not build; run `cargo build --workspace` to see why".into());
    }
    // Earlier results stand while the compiler and its settings do.
    let (target, mut compiler) = (env::var("TARGET")?, DefaultHasher::new());
    let lock = fs::read_to_string(root.join("Cargo.lock"))?;
    let wasmtime = lock.lines().skip_while(|line| *line != "name = \"wasmtime\"").nth(1);
    let sources = files_under(&root.join("host/pack"))?.iter().map(fs::read).collect::<std::io::Result<Vec<_>>>()?;
    (&target, wasmtime, sources).hash(&mut compiler);
    let folder = target_root.join(format!("packed/{:016x}", compiler.finish()));
    let packed =
        Command::new(target_root.join("debug/tenon-pack")).arg(target).arg(&folder).args(components).output()?;
    if !packed.status.success() {
        return Err(format!("a plugin did not compile: {}", String::from_utf8_lossy(&packed.stderr)).into());
    }
    Ok((folder, String::from_utf8(packed.stdout)?))
}

/// The components that cargo says it made, so that a removed plugin's old file is not among them.
fn build_plugins(workspace: &Path, options: &[&str], target_root: &Path) -> Result<Vec<PathBuf>> {
    let mut cargo = cargo(workspace, target_root)?;
    cargo.args(options).args(["--target", TARGET]);
    // The plugins' only default feature is the client that needs Node.js.
    cargo.args((!cfg!(feature = "web-ui")).then_some("--no-default-features"));
    cargo.args(["--message-format", "json-render-diagnostics"]);
    let built = cargo.output()?;
    if !built.status.success() {
        return Err("the plugins did not build; run `make plugins` to see why".into());
    }
    let messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>();
    let mut components = Vec::new();
    for message in messages {
        let files = message?["filenames"].as_array().cloned().unwrap_or_default();
        components
            .extend(files.iter().filter_map(Value::as_str).filter(|file| file.ends_with(".wasm")).map(PathBuf::from));
    }
    components.sort();
    Ok(components)
}

fn files_under(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = Vec::new();
    for entry in fs::read_dir(path)? {
        files.extend(files_under(&entry?.path())?);
    }
    files.sort();
    Ok(files)
}
