//! Builds the client in `web/`, and lists its files for embedding.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const INPUTS: [&str; 5] = ["src", "public", "index.html", "package-lock.json", "vite.config.ts"];

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let (built, mut list) = (out.join("client"), String::from("&[\n"));
    if cfg!(feature = "client") {
        build(&Path::new("../../../web").canonicalize()?, &built)?;
        for folder in [built.clone(), built.join("assets")] {
            let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
            paths.sort();
            for path in paths.iter().filter(|path| path.is_file()) {
                writeln!(list, "(\"/{}\", include_bytes!({path:?})),", path.strip_prefix(&built)?.display())?;
            }
        }
    }
    Ok(fs::write(out.join("files.rs"), list + "]")?)
}

fn build(client: &Path, out: &Path) -> Result<()> {
    for input in INPUTS {
        println!("cargo::rerun-if-changed={}", client.join(input).display());
    }
    let modified = |name| fs::metadata(client.join(name)).and_then(|file| file.modified()).ok();
    if modified("node_modules/.package-lock.json") < modified("package-lock.json") {
        npm(client, &["ci", "--include=dev", "--no-audit", "--no-fund"])?;
    }
    npm(client, &["run", "build", "--", "--emptyOutDir", "--outDir", &out.to_string_lossy()])
}

fn npm(folder: &Path, arguments: &[&str]) -> Result<()> {
    let remedy = "install Node.js 26 or newer, or leave the UI out with --no-default-features";
    let status = Command::new("npm").args(arguments).current_dir(folder).status();
    match status.map_err(|cause| format!("the Web UI is built with npm ({cause}); {remedy}"))? {
        status if status.success() => Ok(()),
        _ => Err(format!("`npm {}` failed in {}; {remedy}", arguments[0], folder.display()).into()),
    }
}
