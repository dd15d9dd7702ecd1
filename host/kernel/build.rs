//! Collects the `Power:` lines of the WIT, so that users are shown the contract's own words.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=../../wit");
    let mut files = Vec::new();
    for package in fs::read_dir("../../wit/deps")? {
        files.extend(fs::read_dir(package?.path())?.flatten().map(|file| file.path()));
    }
    files.sort();
    let mut table = String::from("&[\n");
    for file in files.iter().filter(|file| file.extension().is_some_and(|kind| kind == "wit")) {
        let package = file.parent().and_then(Path::file_name).unwrap_or_default().display();
        let mut docs = String::new();
        for line in fs::read_to_string(file)?.lines() {
            if let Some(doc) = line.strip_prefix("///") {
                docs.push_str(doc);
                continue;
            }
            let name = line.strip_prefix("interface ").and_then(|rest| rest.trim_start_matches('%').split(' ').next());
            if let Some((name, (_, words))) = name.zip(docs.split_once(" Power: ")) {
                let form = docs.trim_start().split('.').next().filter(|word| !word.contains(' ')).unwrap_or_default();
                writeln!(table, "Power {{ interface: \"{package}/{name}\", form: {form:?}, words: {words:?} }},")?;
            }
            docs.clear();
        }
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("powers.rs"), table + "]")?)
}
