//! The kernel: the Context tree, routing between sandboxed plugins, and the host's interfaces.
//!
//! It knows the log's vocabulary and the five shapes of a call. It knows no tool, provider, prompt
//! or plugin, and never chooses what an agent does next.

mod call;
mod error;
mod imports;
mod live;
mod manage;
mod plugin;
mod tree;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use futures::future::join_all;
use parking_lot::{Mutex, RwLock};
use tenon_compose::{Composer, Composition, Home, Settings, Store};
use tenon_log::{Sessions, StoreKind};
use tokio::sync::Semaphore;
use tokio_util::task::TaskTracker;
use wasmtime::component::Val;

use call::{Cancel, Frame, Payload, Scope, invoke};
pub use error::{Error, Kind, Result};
pub use imports::is_open;
use live::Agent;
pub use manage::{Request, Review, describe_grant};
use plugin::{APP, Loader};
pub use plugin::{Contract, Interface, OnCompile, Plugin, Registration, Shape, Shipped, Source, Version, WIT_VERSION};
pub use tenon_log::FORMAT_VERSION;
use tree::change::Occasion;
use tree::{Level, Tree};
pub use tree::{RowReport, RowStatus};

/// Linux's default limit on mappings ends at about 9,300 instances.
const MAX_INSTANCES: usize = 8000;
/// Root sessions past this many wait for a place, which leaves instances for their calls.
const MAX_RUNNING: usize = 1024;

pub struct Boot {
    pub home: Home,
    pub composer: Arc<Composer>,
    pub composition: Composition,
    pub settings: Arc<Settings>,
    pub shipped: Shipped,
    pub on_compile: OnCompile,
}

pub struct Kernel {
    pub home: Home,
    pub composer: Arc<Composer>,
    pub settings: Arc<Settings>,
    pub sessions: Sessions,
    loader: Arc<Loader>,
    outgoing: imports::http::Outgoing,
    tree: RwLock<Arc<Tree>>,
    /// Held by whoever builds the next tree.
    changing: tokio::sync::Mutex<()>,
    /// Held from reading the patch files until what they say is applied.
    managing: tokio::sync::Mutex<()>,
    agents: Mutex<HashMap<String, Arc<Agent>>>,
    instances: Arc<Semaphore>,
    admission: Semaphore,
    /// Events on their way that are about no session.
    deliveries: TaskTracker,
    interrupted: Cancel,
}

impl Kernel {
    /// Mounts the composition. It fails only if a required row or the front end cannot run.
    pub async fn start(boot: Boot) -> Result<Arc<Self>> {
        let Boot { home, composer, composition, settings, shipped, on_compile } = boot;
        let loader = Loader::new(home.cache(), shipped, on_compile);
        let loader = loader
            .map_err(|error| Error::new(Kind::Failed, "ENGINE", format!("the Wasm engine did not start: {error:#}")))?;
        let store = match composition.store {
            Store::Sqlite => StoreKind::Sqlite,
            Store::Jsonl => StoreKind::Jsonl,
            Store::Memory => StoreKind::Memory,
        };
        let kernel = Arc::new(Self {
            sessions: Sessions::new(home.root(), store),
            home,
            composer,
            settings,
            loader: Arc::new(loader),
            outgoing: Default::default(),
            tree: RwLock::default(),
            changing: tokio::sync::Mutex::default(),
            managing: tokio::sync::Mutex::default(),
            agents: Mutex::default(),
            instances: Arc::new(Semaphore::new(MAX_INSTANCES)),
            admission: Semaphore::new(MAX_RUNNING),
            deliveries: TaskTracker::new(),
            interrupted: Cancel::default(),
        });
        kernel.change(Level::Global, None, composition.rows, Occasion::Start).await?;
        Ok(kernel)
    }

    /// Runs the front end, through any swaps of it, and returns its exit code.
    pub async fn run_app(self: &Arc<Self>, options: String) -> Result<u8> {
        loop {
            let mount = self.tree().provider(Level::Global, APP, "")?;
            let cancel = mount.background.child();
            let frame = Frame::root(self, mount.clone(), Scope::default(), cancel.clone()).long_lived();
            let main = mount.tasks.track_future(invoke(
                frame,
                APP,
                "main",
                Payload::default().value(Val::String(options.clone())),
            ));
            let pass_on_interrupt = async {
                self.interrupted.cancelled().await;
                cancel.cancel(self.interrupted.cause().unwrap_or_default());
                std::future::pending().await
            };
            let outcome = tokio::select! { outcome = main => outcome, never = pass_on_interrupt => never };
            match &outcome {
                _ if self.interrupted.is_cancelled() => {}
                _ if mount.background.is_cancelled() => {
                    // The swap has ended, and the old version's tasks with it, once it lets go.
                    drop(self.changing.lock().await);
                    continue;
                }
                Err(trap)
                    if mount.on_probation() && self.retreat(&mount, format!("it trapped: {trap}")).await.is_ok() =>
                {
                    continue;
                }
                _ => {}
            }
            return Ok(if let Some(Val::U8(code)) = outcome?.into_result()? { code } else { 0 });
        }
    }

    /// Cancels every job and the front end, for this cause.
    pub fn interrupt(&self, cause: &str) {
        self.agents().iter().for_each(|agent| agent.cancel_job(cause));
        self.interrupted.cancel(cause);
    }

    /// Closes every session and unloads every row. The error is the store's, if it could not write.
    pub async fn shutdown(self: &Arc<Self>) -> Result<()> {
        let agents = self.agents();
        let closed = join_all(agents.iter().map(|agent| self.close(agent))).await;
        self.deliveries.close();
        let _ = tokio::time::timeout(std::time::Duration::from_secs(1), self.deliveries.wait()).await;
        // An edit of a patch file that has begun is finished first, unless it waits for a compiler.
        let _managing = tokio::time::timeout(std::time::Duration::from_secs(2), self.managing.lock()).await;
        let _changing = self.changing.lock().await;
        self.switch(Tree::default()).await;
        self.sessions.shutdown().await?;
        closed.into_iter().collect()
    }

    /// As `shutdown`, for a process that ends next. Its end frees code and instances faster than dropping each would.
    pub async fn shutdown_for_exit(self: &Arc<Self>) -> Result<()> {
        std::mem::forget(self.tree());
        self.shutdown().await
    }

    /// Compiles every active plugin now, so that no later call waits for that.
    pub async fn warm(&self) -> Result<()> {
        let tree = self.tree();
        join_all(tree.mounts().map(|mount| mount.version.plugin.linked(&self.loader)))
            .await
            .into_iter()
            .try_for_each(|linked| linked.map(drop))
    }

    /// Loads and activates a row's plugin outside the tree, with no grant, to learn what it would
    /// register. An error completes the sentence "this plugin ...".
    pub async fn examine(self: &Arc<Self>, row: &tenon_compose::Row) -> Result<Arc<Version>> {
        self.loader.version(self, &Arc::new(row.clone()), None).await
    }

    /// Where the bytes of a row's plugin are.
    pub fn source(&self, plugin: &tenon_compose::PluginRef) -> Result<Source> {
        self.loader.source(plugin)
    }

    /// The instances that exist, idle ones included.
    pub fn instance_count(&self) -> usize {
        MAX_INSTANCES - self.instances.available_permits()
    }

    fn tree(&self) -> Arc<Tree> {
        self.tree.read().clone()
    }
}

/// A number that this process has not used before.
fn serial() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_add(1, Relaxed) + 1
}
