//! `tenon-pack TARGET FOLDER COMPONENT...` writes `SHA256.component` and `SHA256.compiled` for each
//! component, and prints its hash. The release build runs it.

use std::fs;
use std::path::Path;

use wasmtime::{Engine, Result, bail};

const COMPRESSION: i32 = 12;

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [target, folder, components @ ..] = &arguments[..] else {
        bail!("usage: tenon-pack TARGET FOLDER COMPONENT...")
    };
    let engine =
        engine(target).inspect_err(|error| eprintln!("plugins will be compiled when first used: {error}")).ok();
    fs::create_dir_all(folder)?;
    for path in components {
        let component = fs::read(path)?;
        let sha256 = tenon_pack::sha256(&component);
        let file = Path::new(folder).join(&sha256);
        // The component goes last, so that it stands for the pair.
        if !file.with_extension("component").exists() {
            let compiled = engine.as_ref().map(|engine| engine.precompile_component(&component)).transpose()?;
            let compiled = compiled.map(|code| zstd::bulk::compress(&code, COMPRESSION)).transpose()?;
            fs::write(file.with_extension("compiled"), compiled.unwrap_or_default())?;
            fs::write(file.with_extension("part"), zstd::bulk::compress(&component, COMPRESSION)?)?;
            fs::rename(file.with_extension("part"), file.with_extension("component"))?;
        }
        println!("{sha256}");
    }
    Ok(())
}

/// For the usual processors of the target, rather than this one. On others, tenon compiles.
fn engine(target: &str) -> Result<Engine> {
    let mut config = tenon_pack::engine_config();
    config.target(target)?;
    if target.starts_with("x86_64") {
        // SAFETY: this engine runs nothing, and one that loads the code checks the processor first.
        unsafe { config.cranelift_flag_enable("x86-64-v3") };
    }
    Engine::new(&config)
}
