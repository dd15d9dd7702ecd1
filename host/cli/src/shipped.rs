//! The plugins and profiles that come with tenon: inside a release binary, and on disk for a debug one.

pub use place::{files, plugin};

#[cfg(embedded)]
mod place {
    use tenon_compose::ShippedFiles;
    use tenon_kernel::Source;
    use tenon_pack::Packed;

    include!(concat!(env!("OUT_DIR"), "/shipped.rs"));

    pub fn files() -> ShippedFiles {
        ShippedFiles::Embedded(PROFILES)
    }

    pub fn plugin(name: &str) -> Option<Source> {
        let stem = name.replace('-', "_");
        PLUGINS.iter().find(|(name, _)| *name == stem).map(|(_, packed)| Source::Embedded(*packed))
    }
}

#[cfg(not(embedded))]
mod place {
    use tenon_compose::ShippedFiles;
    use tenon_kernel::Source;

    pub fn files() -> ShippedFiles {
        let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2);
        ShippedFiles::Directory(root.into_iter().chain(["profiles".as_ref()]).collect())
    }

    pub fn plugin(name: &str) -> Option<Source> {
        let built = std::env::current_exe().ok()?.parent()?.parent()?.join("wasm32-wasip2/wasm-dev");
        Some(built.join(name.replace('-', "_") + ".wasm")).filter(|path| path.exists()).map(Source::File)
    }
}
