//! Applies changes to the patch files, and to the plugin files that rows name, while tenon runs.
//!
//! It looks at the files instead of asking the system for events. That sees through missing
//! directories, links and network mounts, and adds nothing to the time that a start or an exit takes.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tenon_compose::Stamp;

use crate::Kernel;

const INTERVAL: Duration = Duration::from_millis(200);
/// How long files must stay as they are, so that one which is being written is not read.
const SETTLE: Duration = Duration::from_millis(100);

impl Kernel {
    /// `seen` is from the composition that is mounted. It never returns.
    pub async fn follow_files(self: Arc<Self>, mut seen: Vec<(PathBuf, Stamp)>) {
        let look = |files: &[(PathBuf, Stamp)]| {
            files.iter().map(|(path, _)| (path.clone(), Stamp::of(path))).collect::<Vec<_>>()
        };
        loop {
            tokio::time::sleep(INTERVAL).await;
            let present = look(&seen);
            if present == seen {
                continue;
            }
            tokio::time::sleep(SETTLE).await;
            if look(&seen) != present {
                continue;
            }
            seen = present;
            let _managing = self.managing.lock().await;
            let outcome = match self.composer.compose() {
                Ok(composition) => {
                    // Even if it is refused, since mending a new row's file is a change too.
                    seen = composition.watch;
                    composition.notice.inspect(|notice| tracing::warn!("{notice}"));
                    self.apply(composition.rows).await
                }
                Err(error) => Err(error.into()),
            };
            match outcome {
                Ok(()) => tracing::info!("applied the changed files"),
                Err(error) => tracing::warn!("a changed file was not applied, and all runs as before: {error}"),
            }
        }
    }
}
