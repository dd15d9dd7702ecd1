//! The real kernel and the shipped rows in this process, with `test-actions` as the front end.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tenon_compose::{Composer, Home, Library, Settings, ShippedFiles};
use tenon_kernel::{Boot, Kernel, Result, RowReport, Source};
use tenon_log::TypeFilter;
use tenon_tests::{Events, Model, Protocol, Tenon, plugin, repository, target_dir};

const DRIVER: &str = "
- insert:
    - id: driver
      plugin: test-actions
      grant: { provide: [host/app], call: [agent/agents, host/sessions, host/jobs] }
";

pub struct Rig {
    pub kernel: Arc<Kernel>,
    /// The scratch home and workspace. Its binary is not run.
    pub files: Tenon,
}

impl Rig {
    pub async fn start(model: &Model, patch: &str) -> Self {
        let files = Tenon::with_route(model, Protocol::Chat);
        files.write(files.home().join("profiles/driven/profile.yml"), "bundles: [base]");
        files.write(files.home().join("profiles/driven/patch.yml"), DRIVER);
        files.patch(patch);
        let home = Home::open(&files.home(), &target_dir().join("test-cache")).unwrap();
        let library = Library { home: home.clone(), shipped: ShippedFiles::Directory(repository().join("profiles")) };
        let root = home.root().display().to_string();
        let only_home = move |name: &str| (name == "TENON_HOME").then(|| root.clone());
        let composer = Arc::new(Composer::new(library, "driven", &[]).with_environment(only_home));
        let boot = Boot {
            composition: composer.compose().unwrap(),
            settings: Arc::new(Settings::open(home.settings()).unwrap()),
            shipped: Box::new(|name| Some(Source::File(plugin(name).into()))),
            on_compile: Box::new(|_, _| ()),
            composer,
            home,
        };
        Self { kernel: Kernel::start(boot).await.unwrap(), files }
    }

    /// Makes this the user's patch, and applies it.
    pub async fn patch(&self, yaml: &str) -> Result<()> {
        self.files.patch(yaml);
        self.kernel.apply(self.kernel.composer.compose()?.rows).await
    }

    async fn drive(&self, action: Value) -> Result<()> {
        self.kernel.run_app(action.to_string()).await.map(drop)
    }

    pub async fn create(&self, id: &str, preset: Option<&str>) -> Result<()> {
        self.drive(json!({ "create": { "id": id, "cwd": self.files.workspace(), "preset": preset } })).await
    }

    pub async fn prompt(&self, id: &str, text: &str) {
        self.drive(json!({ "prompt": { "id": id, "text": text } })).await.unwrap();
    }

    pub async fn wait(&self, id: &str) {
        self.drive(json!({ "wait": { "id": id } })).await.unwrap();
    }

    pub async fn turn(&self, id: &str, text: &str) {
        self.prompt(id, text).await;
        self.wait(id).await;
    }

    pub async fn close(&self, id: &str) {
        self.drive(json!({ "close": { "id": id } })).await.unwrap();
    }

    pub async fn events(&self, id: &str) -> Events {
        let log = self.kernel.sessions.inspect(id).await.unwrap();
        let events = log.read(0, &TypeFilter::all(), usize::MAX).unwrap();
        Events::parse(&events.iter().map(|event| serde_json::to_string(event).unwrap() + "\n").collect::<String>())
    }

    pub fn row(&self, id: &str) -> RowReport {
        self.kernel.rows().into_iter().find(|row| row.spec.id == id).unwrap()
    }

    /// A copy of a built plugin, changed by `edit`.
    pub fn variant(&self, name: &str, file: &str, edit: impl FnOnce(&mut Vec<u8>)) -> String {
        let mut bytes = std::fs::read(plugin(name)).unwrap();
        edit(&mut bytes);
        self.files.write(self.files.root().join(Path::new(file)), bytes).display().to_string()
    }
}

/// Gives a component another hash and the same behaviour, with an empty custom section.
pub fn rehash(component: &mut Vec<u8>) {
    component.extend([0, 2, 1, b'x']);
}

pub fn replace_all(bytes: &mut [u8], old: &str, new: &str) {
    for start in 0..=bytes.len() - old.len() {
        if bytes[start..].starts_with(old.as_bytes()) {
            bytes[start..start + old.len()].copy_from_slice(new.as_bytes());
        }
    }
}

pub async fn eventually(what: &str, holds: impl Fn() -> bool) {
    let waiting = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    assert!(tokio::time::timeout(Duration::from_secs(120), waiting).await.is_ok(), "waited in vain until {what}");
}

/// A row of `test-effects`, as YAML.
pub fn effects(id: &str, config: &str) -> String {
    let grant = "{ listen: [agent/pre-step], restrict: [tools/tool] }";
    format!("{{ id: {id}, plugin: {}, config: {config}, grant: {grant} }}", plugin("test-effects"))
}
