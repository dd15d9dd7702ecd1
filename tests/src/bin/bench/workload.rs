//! The workloads, and the figures that each gives.

use std::path::Path;
use std::time::SystemTime;

use anyhow::{Result, ensure};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tenon_tests::{Gate, Model, Reply, Running, Tenon};

use crate::contender::{Contender, Peer};
use crate::session::{Session, Step};
use crate::table::{Figure, Target, median};
use crate::{sizes, web};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Workload {
    /// One short reply.
    Start,
    /// 200 steps that each read a small file.
    Read,
    /// 1,000 such steps.
    Long,
    /// 100 steps that each run `echo`.
    Echo,
    /// Small reads on top of 2 MB of history.
    History,
    /// One reply of 100,000 deltas.
    Deltas,
    /// 100 sessions at once over ACP, each with 20 steps that read a small file.
    Acp,
    /// One short reply, with no plugin compiled yet.
    Cold,
    /// Ctrl-C during a stream, and during a command.
    Interrupt,
    /// The start of `tenon web`.
    Web,
    /// 1,000 sessions that stream to a client each, while the loop is swapped.
    Crowd,
    /// 5,000 sessions, most of which wait for a place.
    Queue,
    /// A session of 5,000 messages in Chromium.
    Page,
    /// Opening and resuming a session of 100,000 events.
    Resume,
    /// Listing and searching 10,000 sessions.
    Sessions,
    /// `grep` and `glob` over 100,000 files.
    Files,
    /// A start with 200 more plugins.
    Plugins,
    /// Each feature at a usual size and at ten times that.
    Scaling,
    /// The same through each interface, from the CLI to the Web UI. It takes minutes, so it runs only when named.
    Interfaces,
    /// A tool in JavaScript and in Python. It builds them, so it runs only when named.
    Scripts,
}

impl Workload {
    /// Beside peers, there is time only for the workloads that have a target.
    pub fn is_usual(self, with_peers: bool) -> bool {
        match self {
            Self::Scripts | Self::Interfaces => false,
            Self::Long | Self::Scaling => !with_peers,
            _ => true,
        }
    }

    /// How many of the `wanted` runs the contender makes.
    pub fn runs(self, contender: &Contender, wanted: usize) -> usize {
        let is_peer = matches!(contender, Contender::Peer(_));
        match self {
            // These repeat what they time.
            Self::Resume | Self::Sessions | Self::Files | Self::Plugins | Self::Scaling | Self::Scripts => {
                usize::from(!is_peer)
            }
            Self::Cold | Self::Interrupt if is_peer => 0,
            Self::Crowd | Self::Queue | Self::Page | Self::Interfaces => usize::from(!is_peer),
            Self::Web if matches!(contender, Contender::Peer(Peer::Codex | Peer::Pi)) => 0,
            // One takes most of a minute.
            Self::Acp if is_peer => 1,
            _ => wanted,
        }
    }

    pub fn measure(self, contender: &Contender, rows: &[String]) -> Result<Vec<Figure>> {
        let machine = contender.machine();
        let done = ["Done.".to_owned()];
        let run = |machine: &Tenon, steps| Session::run(contender, machine, steps, &done);
        let reads = |sizes: &[usize]| reads(contender, &machine, sizes);
        // A first run makes whatever the harness keeps in its home.
        run(&machine, Vec::new())?;

        let figures = match self {
            Self::Web => web::start(contender)?,
            Self::Crowd => web::crowd(contender)?,
            Self::Queue => web::queue(contender)?,
            Self::Page => web::page(contender)?,
            Self::Start => {
                let usage = run(&machine, Vec::new())?.usage;
                vec![
                    ("Start to exit, one reply (ms)", Target::Lower(4.0), millis(usage.started, usage.ended)?),
                    ("Peak memory of that (MiB)", Target::Lower(3.0), usage.peak_mib),
                ]
            }
            Self::Read => {
                let times = run(&machine, reads(&[SMALL; 200]))?.step_times()?;
                vec![("Step with a small `read`, 200 steps (ms)", Target::Lower(7.0), median(&times))]
            }
            Self::Long => {
                let times = run(&machine, reads(&[SMALL; 1000]))?.step_times()?;
                vec![
                    ("`read` steps 6 to 15 (ms)", Target::None, median(&times[5..15])),
                    ("`read` steps 991 to 1,000 (ms)", Target::None, median(&times[990..])),
                ]
            }
            Self::Echo => {
                let echo = |marker: String| Step { call: contender.shell(&format!("echo {marker}")), marker };
                let times = run(&machine, (0..100).map(marker).map(echo).collect())?.step_times()?;
                vec![("Step with `echo` in the shell (ms)", Target::Lower(2.0), median(&times))]
            }
            Self::History => {
                // Each result stays under the size at which any of the harnesses would cut it.
                let session = run(&machine, reads(&[[8000; 250].as_slice(), &[SMALL; 20]].concat()))?;
                ensure!(session.last_request_bytes() >= 2_000_000, "its last request is under 2 MB");
                vec![
                    ("Step at 2 MB of history (ms)", Target::Lower(10.0), median(&session.step_times()?[250..])),
                    ("Peak memory at 2 MB of history (MiB)", Target::Lower(3.0), session.usage.peak_mib),
                ]
            }
            Self::Deltas => {
                let (deltas, home) = (words(0).take(100_000).collect::<Vec<_>>(), machine.root().join("user"));
                let before = size(&home)?;
                let session = Session::run(contender, &machine, Vec::new(), &deltas)?;
                let rate = deltas.len() as f64 / millis(session.first_reply()?, session.usage.ended)?;
                vec![
                    ("One reply of 100,000 deltas (thousands a second)", Target::Higher(4.0), rate),
                    ("Disk for that reply (kB)", Target::Lower(1.0), (size(&home)? - before) / 1e3),
                ]
            }
            Self::Acp => {
                let Some(command) = contender.acp(&machine) else { return Ok(Vec::new()) };
                let rate = crate::crowd::steps_a_second(command, &machine, reads(&[SMALL; 20]), 100)?;
                vec![("100 sessions at once over ACP (steps a second)", Target::Higher(40.0), rate)]
            }
            Self::Resume => sizes::long_session(&machine)?,
            Self::Sessions => sizes::many_sessions(&machine)?,
            Self::Files => sizes::searches(&machine)?,
            Self::Plugins => sizes::many_plugins(&machine)?,
            Self::Scaling => sizes::scaling(contender)?,
            Self::Interfaces => sizes::interfaces(contender, rows)?,
            Self::Scripts => sizes::scripts(&machine)?,
            Self::Cold => {
                let session = run(&contender.machine().without_env("TENON_CACHE"), Vec::new())?;
                let wait = millis(session.usage.started, session.first_request())?;
                vec![("First request with an empty cache (ms)", Target::Under(3000.0), wait)]
            }
            Self::Interrupt => {
                let stream = Reply::deltas(["Begun"]).stall_after(2, &Gate::new());
                let in_stream = time_interrupt(contender, &machine, stream, |model| {
                    model.requests().first().is_some_and(|request| request.delivery.began.get().is_some())
                })?;
                let command = contender.shell("trap '' INT TERM; touch begun; sleep 60");
                let in_command =
                    time_interrupt(contender, &machine, command, |_| machine.workspace().join("begun").exists())?;
                vec![
                    ("Ctrl-C to exit, in a stream (ms)", Target::Under(1000.0), in_stream),
                    ("Ctrl-C to exit, in a stubborn command (ms)", Target::Under(1000.0), in_command),
                ]
            }
        };
        Ok(figures)
    }
}

fn time_interrupt(
    contender: &Contender,
    machine: &Tenon,
    reply: Reply,
    is_underway: impl Fn(&Model) -> bool,
) -> Result<f64> {
    let model = Model::script([reply]);
    let running = Running::start(&mut contender.command(machine, &model, "Follow the script."));
    running.wait_until("the work to be underway", |_| is_underway(&model).then_some(()));
    let pressed = SystemTime::now();
    running.interrupt();
    let output = running.wait();
    ensure!(output.code == Some(130), "{output}");
    millis(pressed, SystemTime::now())
}

/// The bytes of a small file.
const SMALL: usize = 100;

/// A step for each size, which reads a file of its own that ends in its marker.
fn reads(contender: &Contender, machine: &Tenon, sizes: &[usize]) -> Vec<Step> {
    let step = |(number, size): (usize, &usize)| {
        let (path, marker) = (format!("files/{number}.txt"), marker(number));
        let mut words = words(number as u64);
        let mut text = String::new();
        while text.len() < *size {
            text.extend(words.by_ref().take(16).chain(["\n".into()]));
        }
        machine.write(&path, text + &marker + "\n");
        Step { call: contender.read(&path), marker }
    };
    sizes.iter().enumerate().map(step).collect()
}

fn marker(number: usize) -> String {
    format!("marker-{number}-end")
}

/// Made-up words of five bytes on average, from a vocabulary small enough to compress as prose does.
pub fn words(seed: u64) -> impl Iterator<Item = String> {
    let mut choice = StdRng::seed_from_u64(seed);
    std::iter::repeat_with(move || {
        let mut spelling = StdRng::seed_from_u64(choice.random_range(0..2000));
        (0..spelling.random_range(2..=6)).map(|_| spelling.random_range('a'..='z')).chain([' ']).collect()
    })
}

pub fn millis(from: SystemTime, to: SystemTime) -> Result<f64> {
    Ok(to.duration_since(from)?.as_secs_f64() * 1e3)
}

/// The bytes of all files under `path`.
fn size(path: &Path) -> Result<f64> {
    let metadata = path.symlink_metadata()?;
    if metadata.is_dir() { path.read_dir()?.map(|entry| size(&entry?.path())).sum() } else { Ok(metadata.len() as f64) }
}
