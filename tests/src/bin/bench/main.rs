//! Times tenon, and on request its peers, as whole processes against a model that answers at once.

mod contender;
mod crowd;
mod launcher;
mod session;
mod sizes;
mod table;
mod web;
mod workload;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};

use contender::{Contender, Peer};
use table::Table;
use workload::Workload;

/// Runs the workloads and prints their medians as a Markdown table.
#[derive(Parser)]
struct Arguments {
    /// The tenon binary. Without it, only the peers run.
    #[arg(required_unless_present = "peers")]
    tenon: Option<PathBuf>,
    /// Other harnesses, found on PATH, to run in turn with tenon.
    #[arg(long, value_delimiter = ',')]
    peers: Vec<Peer>,
    /// Run only these workloads.
    #[arg(long, value_delimiter = ',')]
    only: Vec<Workload>,
    /// Of `interfaces`, only the rows that have all of these words, such as `Reply,chat`.
    #[arg(long, value_delimiter = ',')]
    rows: Vec<String>,
    #[arg(long, default_value_t = 3)]
    runs: usize,
}

fn main() -> Result<()> {
    launcher::serve_if_asked()?;
    let Arguments { tenon, peers, only, rows, runs } = Arguments::parse();
    if !peers.is_empty() {
        let routes = std::fs::read_to_string("/proc/net/route")?;
        ensure!(routes.lines().count() <= 1, "peers run only where there is no network: use `make bench-peers`");
    }
    let cache = tempfile::tempdir()?;
    let tenon = tenon.map(|program| program.canonicalize()).transpose()?;
    let tenon = tenon.map(|program| Contender::Tenon { program, cache: cache.path().into() });
    let contenders: Vec<_> = tenon.into_iter().chain(peers.into_iter().map(Contender::Peer)).collect();

    let is_chosen = |workload: &&Workload| {
        if only.is_empty() { workload.is_usual(contenders.len() > 1) } else { only.contains(workload) }
    };
    let mut table = Table::new(contenders.iter().map(Contender::name).collect());
    let mut failures = 0;
    for workload in Workload::value_variants().iter().filter(is_chosen) {
        // In turn, so that a noisy minute costs everyone alike.
        let round = |run| contenders.iter().enumerate().filter(move |(_, one)| run < workload.runs(one, runs));
        for (column, contender) in (0..runs).flat_map(round) {
            eprintln!("{workload:?}: {}", contender.name());
            match workload.measure(contender, &rows) {
                Ok(figures) => table.add(column, figures),
                Err(error) => {
                    eprintln!("this run does not count: {error:#}");
                    failures += 1;
                }
            }
        }
    }
    print!("{table}");
    ensure!(failures == 0, "{failures} runs did not do their work");
    Ok(())
}
