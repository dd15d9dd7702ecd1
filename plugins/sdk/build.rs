//! Generates the bindings for every interface under `wit/`.
//!
//! All imports are bound once; the linker keeps only the functions that a plugin calls. Each export gets a
//! world of its own, which borrows its types from the imports, so a plugin exports only what it implements.

use std::{env, fmt::Write, fs, path::Path};

use anyhow::{Context, Result};
use heck::ToUpperCamelCase;
use wit_bindgen_core::wit_parser::{InterfaceId, Resolve, TypeDefKind, WorldId};
use wit_bindgen_core::{Files, Types, WorldGenerator};
use wit_bindgen_rust::{Opts, WithOption, to_rust_ident};

/// The host provides the rest of its package.
const CALLED_BY_HOST: [&str; 3] = ["lifecycle", "worker", "app"];

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=wit");
    let mut resolve = Resolve::default();
    resolve.push_dir("wit")?;

    let mut imports = String::new();
    let mut shared = String::new();
    let mut bindings = String::new();
    let mut modules = String::new();
    for (_, package) in resolve.packages.iter().filter(|(_, package)| !package.interfaces.is_empty()) {
        let subject = to_rust_ident(&package.name.name);
        writeln!(modules, "#[doc = {:?}] pub mod {subject} {{", package.docs.contents.as_deref().unwrap_or(&subject))?;
        for (name, &id) in &package.interfaces {
            let interface = &resolve.interfaces[id];
            let module = to_rust_ident(name);
            let called_by_host = subject == "host" && CALLED_BY_HOST.contains(&name.as_str());
            writeln!(modules, "#[doc = {:?}] pub mod {module} {{", interface.docs.contents.as_deref().unwrap_or(name))?;
            if !called_by_host {
                write!(imports, "import {}; ", wit_path(&resolve, id))?;
                writeln!(shared, "{:?}: tenon_sdk::{subject}::{module},", resolve.id_of(id).unwrap_or_default())?;
                writeln!(modules, "pub use crate::bindings::tenon::{subject}::{module}::*;")?;
                modules += &share_impls(&resolve, id);
            }
            if called_by_host || subject != "host" && !interface.functions.is_empty() {
                let world = format!("{subject}_{module}");
                writeln!(bindings, "pub mod {world} {{ {} }}", bind_export(&resolve, id, &world)?)?;
                writeln!(
                    modules,
                    "#[doc(hidden)] pub use crate::bindings::{world} as __export;
                     pub use self::__export::exports::tenon::{subject}::{module}::Guest;"
                )?;
            }
            modules += "}\n";
        }
        modules += "}\n";
    }
    bindings += &bind_imports(&resolve, &imports)?;
    writeln!(
        modules,
        "#[doc(hidden)] #[macro_export] macro_rules! __bind {{ ($world:tt $folders:tt) => {{
            $crate::generate_widened!($world {imports:?} {{
                path: $folders, runtime_path: \"tenon_sdk::wit_bindgen::rt\", generate_all, with: {{ {shared} }}
            }});
        }} }}"
    )?;

    let out = env::var("OUT_DIR")?;
    fs::write(Path::new(&out).join("bindings.rs"), bindings)?;
    fs::write(Path::new(&out).join("modules.rs"), modules)?;
    Ok(())
}

fn bind_imports(resolve: &Resolve, imports: &str) -> Result<String> {
    let (resolve, world) = with_world(resolve, "imports", imports)?;
    let mut types = Types::default();
    types.analyze(&resolve);
    let holding_resources = resolve.types.iter().filter(|(id, definition)| {
        types.get(*id).has_resource && matches!(definition.kind, TypeDefKind::Record(_) | TypeDefKind::Variant(_))
    });
    let options = Opts {
        generate_all: true,
        generate_unused_types: true,
        additional_derive_attributes: ["PartialEq", "serde::Serialize", "serde::Deserialize"].map(String::from).into(),
        additional_derive_ignore: holding_resources.filter_map(|(_, definition)| definition.name.clone()).collect(),
        ..Opts::default()
    };
    // The generator displays an error as its debug form, and has no option to leave that out.
    let display = "impl ::core::fmt::Display for Error ";
    Ok(generate(resolve, world, options)?.replace(display, &format!("#[cfg(any())] {display}")))
}

fn bind_export(resolve: &Resolve, id: InterfaceId, name: &str) -> Result<String> {
    let export = format!("export {};", wit_path(resolve, id));
    let (resolve, world) = with_world(resolve, &name.replace('_', "-"), &export)?;
    let imported = resolve.worlds[world].imports.keys().filter_map(|key| {
        let wit_bindgen_core::wit_parser::WorldKey::Interface(id) = *key else { return None };
        Some((resolve.name_world_key(key), rust_path(&resolve, id)))
    });
    let own_types = resolve.interfaces[id].types.iter().filter_map(|(name, &definition)| {
        let key = format!("{}/{name}", resolve.id_of(id)?);
        let is_alias = matches!(resolve.types[definition].kind, TypeDefKind::Type(_));
        (!is_alias).then(|| (key, format!("{}::{}", rust_path(&resolve, id), name.to_upper_camel_case())))
    });
    let with = imported.chain(own_types).map(|(key, path)| (key, WithOption::Path(path))).collect();
    generate(resolve, world, Opts { with, pub_export_macro: true, ..Opts::default() })
}

/// Lets each resource that has `share` or `from-shared` travel in a parcel.
fn share_impls(resolve: &Resolve, id: InterfaceId) -> String {
    let impls = resolve.interfaces[id].functions.values().filter_map(|function| {
        let resource = resolve.types[function.kind.resource()?].name.as_ref()?.to_upper_camel_case();
        let (name, body) = match function.item_name() {
            "share" => ("Share", "fn share(&self) -> crate::types::Handle { self.share() }"),
            "from-shared" => (
                "FromShared",
                "fn from_shared(h: &crate::types::Handle) -> crate::Result<Self> { Self::from_shared(h) }",
            ),
            _ => return None,
        };
        Some(format!("impl crate::{name} for {resource} {{ {body} }}\n"))
    });
    impls.collect()
}

fn with_world(resolve: &Resolve, name: &str, items: &str) -> Result<(Resolve, WorldId)> {
    let mut resolve = resolve.clone();
    let package = resolve.push_str("sdk.wit", &format!("package tenon:sdk; world %{name} {{ {items} }}"))?;
    let world = resolve.select_world(&[package], None)?;
    Ok((resolve, world))
}

fn generate(mut resolve: Resolve, world: WorldId, options: Opts) -> Result<String> {
    let mut files = Files::default();
    let options = Opts { runtime_path: Some("::wit_bindgen::rt".into()), ..options };
    options.build().generate(&mut resolve, world, &mut files)?;
    let (_, source) = files.iter().next().context("no bindings were generated")?;
    Ok(String::from_utf8(source.to_vec())?)
}

/// Escapes the name, since it may be a keyword of WIT.
fn wit_path(resolve: &Resolve, id: InterfaceId) -> String {
    resolve.id_of(id).unwrap_or_default().replace('/', "/%")
}

fn rust_path(resolve: &Resolve, id: InterfaceId) -> String {
    let interface = &resolve.interfaces[id];
    let package = interface.package.map_or("", |package| &resolve.packages[package].name.name);
    format!("crate::{}::{}", to_rust_ident(package), to_rust_ident(interface.name.as_deref().unwrap_or("")))
}
