//! The same jobs through each interface, at a usual size and at ten times that. Replies stream at a pace, since a
//! front end that lays all of one out again for each frame shows it only then. So the cost is in CPU time.

mod chat;
mod jobs;
mod protocols;
mod web;

use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use tenon_tests::Tenon;

use crate::contender::Contender;
use crate::table::{Figure, Target};
use jobs::{JOBS, Job};

/// Does the job as a user would. None if the interface has no such feature.
type Driver<'a> = &'a mut dyn FnMut(&Tenon, &Job) -> Result<Option<Done>>;

struct Done {
    millis: f64,
    cpu_millis: f64,
    /// All that the user was shown.
    shown: String,
}

/// Prints a table of its own, with the rows whose job or interface has each of the `wanted` words.
pub fn interfaces(tenon: &Contender, wanted: &[String]) -> Result<Vec<Figure>> {
    let mut browser = web::Browser::default();
    let mut drivers: [(&str, Driver); 6] = [
        ("CLI", &mut protocols::cli),
        ("chat", &mut chat::drive),
        ("HTTP", &mut web::http),
        ("ACP", &mut protocols::acp),
        ("SDK", &mut protocols::sdk),
        ("Web UI", &mut |machine, job| browser.drive(machine, job)),
    ];
    println!("| {:32} | Through | {:>6} | N (CPU ms) | 10 N (CPU ms) | Ratio | 10 N (ms) |", "Job", "N");
    println!("| {:-<32} | ------- | -----: | ---------: | ------------: | ----: | --------: |", "");
    let mut worst = Ok(0.0);
    for (label, size, prepare) in JOBS {
        let is_wanted = |name: &str| wanted.iter().all(|word| label.contains(word) || name == word);
        if !drivers.iter().any(|(name, _)| is_wanted(name)) {
            continue;
        }
        let at = |size| {
            let machine = tenon.machine();
            let job = prepare(&machine, size)?;
            anyhow::Ok((machine.env("DEEPSEEK_BASE_URL", job.model.url()), job))
        };
        let (usual, large) = (at(*size)?, at(size * 10)?);
        for (name, drive) in drivers.iter_mut().filter(|(name, _)| is_wanted(name)) {
            let mut run = |(machine, job): &(Tenon, Job)| drive(machine, job)?.map(|done| done.of(job)).transpose();
            // The first run loads the plugins.
            match run(&usual).and_then(|_| Ok(run(&usual)?.zip(run(&large)?))) {
                Ok(Some((Done { cpu_millis: small, .. }, Done { cpu_millis: big, millis, .. }))) => {
                    let ratio = big / small;
                    println!(
                        "| {label:32} | {name:7} | {size:6} | {small:10.1} | {big:13.1} | {ratio:5.1} | {millis:9.0} |"
                    );
                    worst = worst.map(|worst| ratio.max(worst));
                }
                Ok(None) => {}
                Err(error) => {
                    eprintln!("{label}, through {name}: {error:#}");
                    worst = Err(anyhow!("a job failed"));
                }
            }
        }
    }
    println!();
    Ok(vec![("Worst ratio of CPU times through any interface", Target::Under(12.0), worst?)])
}

impl Done {
    /// Times `work`, and what the process `pid` does meanwhile.
    fn time(pid: u32, work: impl FnOnce() -> Result<String>) -> Result<Option<Self>> {
        let (began, before) = (Instant::now(), cpu_millis(pid)?);
        let shown = work()?;
        Ok(Some(Self { millis: began.elapsed().as_secs_f64() * 1e3, cpu_millis: cpu_millis(pid)? - before, shown }))
    }

    fn of(self, job: &Job) -> Result<Self> {
        for mark in &job.marks {
            let end = || &self.shown[self.shown.floor_char_boundary(self.shown.len().saturating_sub(1000))..];
            ensure!(self.shown.contains(mark), "`{mark}` was not shown; the end of what was: {:?}", end());
        }
        Ok(self)
    }
}

/// Of all threads of a process, also of one that has ended and has not been waited for.
fn cpu_millis(pid: u32) -> Result<f64> {
    // How Linux numbers a process's clock. `clock_getcpuclockid` would not build on macOS.
    let clock = (!pid << 3) | 2;
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call writes only to `time`.
    ensure!(unsafe { libc::clock_gettime(clock as _, &mut time) } == 0, "CPU times need Linux");
    Ok(time.tv_sec as f64 * 1e3 + time.tv_nsec as f64 / 1e6)
}
