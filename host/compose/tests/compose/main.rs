//! Composition, grants and settings, through the crate's public interface.

mod edits;
mod grants;
mod layers;
mod limits;
mod settings;
mod trust;

use std::fs;
use std::path::PathBuf;

use tenon_compose::{Composer, Home, Library, Row, ShippedFiles};

const SHIPPED: &[(&str, &str)] = &[
    ("demo.yml", "bundles: [base, front]\n"),
    (
        "bundles/base.yml",
        "- baseline: { provide: [tools/tool] }
- insert:
    - id: agent-loop
      plugin: agent-loop
      config: { a: 1, b: 2 }
      grant: { append: [approval/asked], call: [llm/models] }
    - id: world
      isolate: { exec/fs: true }
      rows:
        - { id: tool-bash, plugin: tool-bash }
        - { id: tool-fs, plugin: tool-fs }
",
    ),
    ("bundles/front.yml", "- include: base\n- insert: [{ id: front, plugin: front }]\n"),
    ("bundles/extra.yml", "- insert: [{ id: extra, plugin: extra }]\n"),
    ("presets/standard.yml", "description: Everything\n"),
];

struct Setup {
    home: Home,
    _scratch: tempfile::TempDir,
}

impl Setup {
    fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let home = Home::open(&scratch.path().join("home"), &scratch.path().join("cache")).unwrap();
        Self { home, _scratch: scratch }
    }

    fn with_patch(text: &str) -> Self {
        let setup = Self::new();
        setup.write("patch.yml", text);
        setup
    }

    fn write(&self, path: &str, text: impl AsRef<[u8]>) -> PathBuf {
        let path = self.home.root().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.home.root().join(path)).unwrap()
    }

    fn composer_of(&self, profile: &str, patches: &[PathBuf]) -> Composer {
        let library = Library { home: self.home.clone(), shipped: ShippedFiles::Embedded(SHIPPED) };
        Composer::new(library, profile, patches).with_environment(|name| match name {
            "CITY" => Some("Oslo".into()),
            "EMPTY" => Some(String::new()),
            "HOST" => Some("https://private.example:8443/v1".into()),
            _ => None,
        })
    }

    fn composer(&self) -> Composer {
        self.composer_of("demo", &[])
    }

    #[track_caller]
    fn rows(&self) -> Vec<Row> {
        self.composer().compose().unwrap().rows
    }

    #[track_caller]
    fn row(&self, id: &str) -> Row {
        self.rows().into_iter().find(|row| row.id == id).unwrap()
    }

    /// An error's text, with paths relative to the home.
    fn text(&self, error: impl ToString) -> String {
        error.to_string().replace(&format!("{}/", self.home.root().display()), "")
    }

    #[track_caller]
    fn error(&self) -> String {
        self.text(self.composer().compose().unwrap_err())
    }
}
