//! Turns a row into a version: finds its component, checks it, and learns what it registers. When
//! nothing has changed, that costs one look at the file and one small read from the cache.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tenon_compose::{PluginRef, Row};
use tenon_pack::sha256;
use wasmtime::Engine;
use wasmtime::component::{Component, Linker, Val};

use super::cache::{Activation, Cache};
use super::{Contract, LIFECYCLE, Linked, Plugin, Registration, Source, Version};
use crate::call::{Cancel, Frame, Guest, Payload, Scope, invoke};
use crate::tree::{Level, Mount, RowState, grants};
use crate::{Error, Kernel, Kind, Result};

const EPOCH: Duration = Duration::from_millis(10);
const MAX_COMPONENT: u64 = 128 << 20;
const ACTIVATION_TIME: Duration = Duration::from_secs(60);

/// Finds a shipped plugin by the name that a row gives.
pub type Shipped = Box<dyn Fn(&str) -> Option<Source> + Send + Sync>;
/// Told a plugin's name when compiling it starts (true) and ends (false).
pub type OnCompile = Box<dyn Fn(&str, bool) + Send + Sync>;

pub(crate) struct Loader {
    pub engine: Engine,
    linker: Linker<Guest>,
    cache: Cache,
    shipped: Shipped,
    on_compile: OnCompile,
    plugins: Mutex<HashMap<String, Weak<Plugin>>>,
}

impl Loader {
    pub fn new(cache: &Path, shipped: Shipped, on_compile: OnCompile) -> wasmtime::Result<Self> {
        let engine = Engine::new(&tenon_pack::engine_config())?;
        let mut linker = Linker::new(&engine);
        crate::imports::link(&mut linker)?;
        let ticking = engine.weak();
        std::thread::Builder::new().name("epoch".into()).spawn(move || {
            while ticking.upgrade().map(|engine| engine.increment_epoch()).is_some() {
                std::thread::sleep(EPOCH);
            }
        })?;
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        let cache = Cache::new(cache, hasher.finish());
        Ok(Self { engine, linker, cache, shipped, on_compile, plugins: Mutex::default() })
    }

    /// Reuses `current` if it still stands for the row. The row's grant is not checked here.
    pub async fn version(
        self: &Arc<Self>,
        kernel: &Arc<Kernel>,
        spec: &Arc<Row>,
        current: Option<&Arc<Version>>,
    ) -> Result<Arc<Version>> {
        let source = self.source(&spec.plugin)?;
        let config = spec.config.to_string();
        let key = sha256(format!("{}\n{}\n{config}", source.identity()?, spec.id).as_bytes());
        if let Some(current) = current.filter(|current| current.key == key && current.spec == *spec) {
            return Ok(current.clone());
        }
        let version = |plugin, registrations: Vec<Registration>| {
            let registrations = registrations.into_iter().map(Arc::new).collect();
            Arc::new(Version {
                spec: spec.clone(),
                plugin,
                registrations,
                key: key.clone(),
                config: config.clone(),
                grant_json: OnceLock::new(),
            })
        };
        if let Some(Activation { sha256, contract, registrations }) = self.cache.activation(&key) {
            check_pin(spec, &sha256)?;
            return Ok(version(self.plugin(sha256, contract, source), registrations));
        }
        let reading = source.clone();
        let (sha256, contract) = blocking(move || {
            let bytes = reading.read()?;
            Ok((sha256(&bytes), Contract::read(&bytes).map_err(Error::bad_plugin)?))
        })
        .await?;
        check_pin(spec, &sha256)?;
        tenon_compose::check_config(&contract.manifest, spec)
            .map_err(|error| Error::bad_plugin(format!("has a bad configuration: {error}")))?;
        let bare = version(self.plugin(sha256.clone(), contract.clone(), source), Vec::new());
        // A shipped plugin is known to link, and need not be compiled before it is used.
        if !bare.shipped() || contract.exports.contains_key(LIFECYCLE) {
            bare.plugin.linked(self).await?;
        }
        let activation = Activation { sha256, contract, registrations: activate(kernel, &bare).await? };
        self.cache.put_activation(&key, &activation);
        Ok(version(bare.plugin.clone(), activation.registrations))
    }

    pub fn source(&self, plugin: &PluginRef) -> Result<Source> {
        match plugin {
            PluginRef::File(path) => Ok(Source::File(path.clone())),
            PluginRef::Shipped(name) => (self.shipped)(name).ok_or_else(|| {
                Error::bad_plugin(format!("is not shipped with tenon; for a file of your own, write `./{name}.wasm`"))
            }),
        }
    }

    fn plugin(&self, sha256: String, contract: Contract, source: Source) -> Arc<Plugin> {
        let mut plugins = self.plugins.lock();
        // Until it is linked, a plugin depends on its own file staying as it is.
        if let Some(known) = plugins.get(&sha256).and_then(Weak::upgrade).filter(|known| known.linked.initialized()) {
            return known;
        }
        let plugin = Arc::new(Plugin { sha256: sha256.clone(), contract, source, linked: Default::default() });
        plugins.insert(sha256, Arc::downgrade(&plugin));
        plugin
    }

    pub(super) async fn link(self: &Arc<Self>, plugin: &Arc<Plugin>) -> Result<Linked> {
        let component = match self.cache.component(&self.engine, &plugin.sha256) {
            Some(component) => component,
            None => {
                let (loader, plugin) = (self.clone(), plugin.clone());
                blocking(move || loader.compile(&plugin).inspect(|_| tenon_os::memory::release())).await?
            }
        };
        Linked::new(&self.linker, &component, &plugin.contract).map_err(|error| {
            Error::bad_plugin(format!("does not fit this tenon ({error:#}); build it again with `tenon plugin build`"))
        })
    }

    fn compile(&self, plugin: &Plugin) -> Result<Component> {
        let _lock = self.cache.lock(&plugin.sha256);
        if let Some(component) = self.cache.component(&self.engine, &plugin.sha256) {
            return Ok(component);
        }
        // This fails on a processor that lacks what the shipped code uses.
        if let Source::Embedded(packed) = &plugin.source
            && let Ok(compiled) = tenon_pack::unpack(packed.compiled)
            && let Ok(component) = self.install(&plugin.sha256, &compiled)
        {
            return Ok(component);
        }
        let bytes = plugin.source.read()?;
        if sha256(&bytes) != plugin.sha256 {
            return Err(Error::bad_plugin("has changed on disk since it was checked; swap it in, or start again"));
        }
        let name = &plugin.contract.manifest.name;
        (self.on_compile)(name, true);
        let compiled = self.engine.precompile_component(&bytes);
        (self.on_compile)(name, false);
        let component = compiled.and_then(|compiled| self.install(&plugin.sha256, &compiled));
        component.map_err(|error| Error::bad_plugin(format!("does not compile ({error:#}); build it again")))
    }

    fn install(&self, sha256: &str, compiled: &[u8]) -> wasmtime::Result<Component> {
        self.cache.put_component(sha256, compiled);
        // Mapped from the cache, its pages are shared and loaded only when touched.
        let mapped = self.cache.component(&self.engine, sha256);
        // SAFETY: the bytes come from this engine, or from the build of this binary.
        mapped.map_or_else(|| unsafe { Component::deserialize(&self.engine, compiled) }, Ok)
    }
}

impl Source {
    /// Changes whenever the bytes may have.
    fn identity(&self) -> Result<String> {
        match self {
            Self::Embedded(packed) => Ok(packed.sha256.into()),
            Self::File(path) => {
                let file = metadata(path)?;
                Ok(format!("{} {} {} {}.{}", file.dev(), file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
            }
        }
    }

    pub fn read(&self) -> Result<Vec<u8>> {
        match self {
            Self::Embedded(packed) => tenon_pack::unpack(packed.component).map_err(unreadable),
            Self::File(path) => metadata(path).and_then(|_| std::fs::read(path).map_err(unreadable)),
        }
    }
}

fn metadata(path: &Path) -> Result<std::fs::Metadata> {
    let file = std::fs::metadata(path).map_err(unreadable)?;
    if !file.is_file() || file.len() > MAX_COMPONENT {
        return Err(Error::bad_plugin("is not a Wasm component: that is a regular file of at most 128 MiB"));
    }
    Ok(file)
}

fn unreadable(error: std::io::Error) -> Error {
    Error::bad_plugin(match error.kind() {
        std::io::ErrorKind::NotFound => {
            "cannot be read: there is no such file; `tenon plugin build` makes a project's".into()
        }
        _ => format!("cannot be read: {error}"),
    })
}

fn check_pin(spec: &Row, found: &str) -> Result<()> {
    match &spec.sha256 {
        Some(pinned) if !pinned.eq_ignore_ascii_case(found) => Err(Error::bad_plugin(format!(
            "has the SHA-256 {found}, but its row pins {pinned}; if you trust the new file, install it with `tenon plugin swap`"
        ))),
        _ => Ok(()),
    }
}

/// Asks the plugin what it registers. It runs in a row of its own, with no grant.
async fn activate(kernel: &Arc<Kernel>, bare: &Arc<Version>) -> Result<Vec<Registration>> {
    let Version { spec, plugin, config, .. } = &**bare;
    if !plugin.contract.exports.contains_key(LIFECYCLE) {
        return Ok(Vec::new());
    }
    let (cancel, spec) = (Cancel::default(), Arc::new(Row { grant: Default::default(), ..Row::clone(spec) }));
    let row = RowState::new(&spec.id, Level::Activation);
    let version = Version {
        spec,
        plugin: plugin.clone(),
        registrations: Vec::new(),
        key: String::new(),
        config: config.clone(),
        grant_json: OnceLock::new(),
    };
    let scope = Scope { agent: None, level: Level::Activation };
    let frame = Frame::root(kernel, Mount::new(row.clone(), Arc::new(version), None), scope, cancel.clone());
    let call = invoke(frame, LIFECYCLE, "activate", Payload::default().value(Val::String(config.clone())));
    let outcome = tokio::time::timeout(ACTIVATION_TIME, call).await;
    cancel.cancel("disposed");
    row.part.end();
    let outcome =
        outcome.unwrap_or_else(|_| Err(Error::new(Kind::TimedOut, "TIMEOUT", "it did not answer within a minute")));
    let declared = outcome
        .and_then(Payload::into_result)
        .map_err(|error| Error { message: format!("did not activate: {error}"), ..error })?;
    let Some(Val::List(declared)) = declared else { return Ok(Vec::new()) };
    let registrations: Vec<_> = declared.into_iter().filter_map(registration).collect();
    grants::check_size(&registrations)?;
    Ok(registrations)
}

fn registration(record: Val) -> Option<Registration> {
    let Val::Record(fields) = record else { return None };
    let mut texts =
        fields.into_iter().filter_map(|(_, value)| if let Val::String(text) = value { Some(text) } else { None });
    Some(Registration { kind: texts.next()?, name: texts.next()?, data: texts.next()? })
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| Error::bad_plugin(format!("could not be loaded: {error}")))?
}
