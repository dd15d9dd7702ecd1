//! Starts a profile, and sees it to its end: by its own return, or by a signal.

use std::io::Write;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::Value;
use tenon_compose::{Composer, Composition, Home, Settings};
use tenon_kernel::{Boot, Kernel, Kind};
use tokio::signal::unix::{SignalKind, signal};

use crate::{control, diagnostics, shipped, timings};

const INTERRUPTED: u8 = 130;
const CLEAN_UP_TIME: Duration = Duration::from_secs(5);

pub async fn boot(home: Home, composer: Composer, composition: Composition) -> Result<Arc<Kernel>> {
    let settings = Arc::new(Settings::open(home.settings())?);
    settings.check_spelling(&composition.rows)?;
    let (shipped, on_compile) = (Box::new(shipped::plugin), Box::new(diagnostics::on_compile));
    Ok(Kernel::start(Boot { home, composer: Arc::new(composer), composition, settings, shipped, on_compile }).await?)
}

/// Returns the exit code.
pub async fn run(home: Home, composer: Composer, options: Value, show_timings: bool) -> Result<u8> {
    let begun = Instant::now();
    let started = Arc::new(OnceLock::new());
    let signalled = Arc::new(OnceLock::new());
    tokio::spawn(stop_on_signal(started.clone(), signalled.clone())?);

    let mut composition = composer.compose()?;
    composition.notice.iter().for_each(|notice| tracing::warn!("{notice}"));
    let files = std::mem::take(&mut composition.watch);
    let kernel = boot(home, composer, composition).await?;
    let kernel = started.get_or_init(|| kernel);
    let following = tokio::spawn(kernel.clone().follow_files(files));
    if let Err(error) = control::listen(kernel) {
        tracing::info!("`tenon plugin` cannot reach this process, which still follows the files: {error}");
    }
    let starting = begun.elapsed();
    let outcome = kernel.run_app(options.to_string()).await;
    if show_timings {
        let _ = std::io::stderr().write_all(timings::table(kernel.rows(), starting, begun.elapsed()).as_bytes());
    }
    following.abort();
    control::close();
    let closed = kernel.shutdown_for_exit().await;
    let code = match (outcome, signalled.get()) {
        (_, Some(&INTERRUPTED)) => INTERRUPTED,
        (Err(error), Some(code)) if error.kind == Kind::Cancelled => *code,
        // Whoever read the output has all that they wanted.
        (Err(error), _) if error.code == "CLOSED" => 0,
        (outcome, _) => outcome?,
    };
    // A run that failed because its log could not be stored has said so.
    Ok(if code == 1 { code } else { closed.map(|()| code)? })
}

/// The first signal asks everything to stop. A second one, or a stop that takes too long, exits.
fn stop_on_signal(
    started: Arc<OnceLock<Arc<Kernel>>>,
    signalled: Arc<OnceLock<u8>>,
) -> Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hang_up = tenon_os::terminal::size().map(|_| signal(SignalKind::hangup())).transpose()?;
    let mut next = async move |is_first: bool| {
        // Under `nohup` there is no terminal to lose, and the signal stays ignored.
        let hung_up = async { hang_up.as_mut()?.recv().await };
        tokio::select! {
            _ = interrupt.recv() => ("user", INTERRUPTED),
            _ = terminate.recv() => ("disposed", 0),
            // A terminal that closes hangs up twice, through the shell and by itself, which is no insistence.
            Some(()) = hung_up, if is_first => ("disposed", 0),
        }
    };
    Ok(async move {
        let (cause, code) = next(true).await;
        let _ = signalled.set(code);
        let Some(kernel) = started.get() else { crate::exit(code) };
        kernel.interrupt(cause);
        let _ = tokio::time::timeout(CLEAN_UP_TIME, next(false)).await;
        crate::exit(INTERRUPTED)
    })
}
