//! What end-to-end tests are made of: a scripted [`Model`] server, and a [`Tenon`] that runs the real
//! binary against it. Failures panic, with what is needed to understand them.
//!
//! ```no_run
//! use tenon_tests::{Model, Reply, Tenon, json};
//!
//! let model = Model::script([Reply::call("read", json!({"file_path": "a.txt"})), Reply::text("Done")]);
//! let tenon = Tenon::with_model(&model);
//! tenon.write("a.txt", "hello");
//! tenon.run(&["run", "--json", "Read a.txt"]).success().events().assert_well_formed();
//! assert!(model.request(1).last_result().contains("hello"));
//! ```

mod client;
mod events;
mod harness;
pub mod model;
mod needs;
mod process;
mod puppet;
mod rows;
pub mod web;

use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub use client::Client;
pub use events::Events;
pub use harness::{API_KEY, Tenon, binary, plugin, refusing_url, repository, reserved_port, target_dir, unprivileged};
pub use model::{Gate, Model, Protocol, Reply, Request, Role};
pub use needs::{Feature, Need, installed, skip};
pub use process::{Output, Running};
pub use puppet::Puppet;
pub use rows::{approver, driver};
pub use rustix::process::Signal;
pub use serde_json::{Value, json};

/// The limit on every wait. It only ends a hang, so it allows for compiling plugins on a busy machine.
static PATIENCE: LazyLock<Duration> =
    LazyLock::new(|| Duration::from_millis(std::env::var("PATIENCE_MS").map_or(180_000, |ms| ms.parse().unwrap())));

/// Looks until there is something to see, and fails the test if that takes too long.
#[track_caller]
pub fn wait_until<T>(what: &str, look: impl FnMut() -> Option<T>) -> T {
    let Some(found) = poll(*PATIENCE, look) else { panic!("waited in vain for {what}") };
    found
}

fn poll<T>(limit: Duration, mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        match look() {
            None if start.elapsed() < limit => {
                std::thread::sleep((start.elapsed() / 10).clamp(Duration::from_millis(1), Duration::from_millis(25)));
            }
            found => return found,
        }
    }
}
