//! What a process holds, as `/proc` shows it.

use std::collections::HashSet;
use std::fmt;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use tenon_tests::{Tenon, binary, wait_until};

pub const HEADING: &str = " MiB  maps files conns procs";

pub struct Gauge {
    /// Resident and anonymous, since mapped code is the system's to drop.
    mebibytes: usize,
    mappings: usize,
    files: usize,
    /// Counted apart from files, since idle ones stay in a pool for a minute.
    connections: usize,
    processes: usize,
}

impl Gauge {
    pub fn read(tenon: &Tenon, pid: u32) -> Self {
        let read = |name: &str| fs::read_to_string(format!("/proc/{pid}/{name}")).unwrap();
        let status = read("status");
        let memory = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.split_whitespace().next());
        let table = read("net/tcp");
        let tcp = HashSet::<_>::from_iter(table.lines().filter_map(|line| line.split_whitespace().nth(9)));
        let is_tcp = |file: &PathBuf| tcp.contains(file.to_string_lossy().trim_matches(|c: char| !c.is_ascii_digit()));
        let open =
            fs::read_dir(format!("/proc/{pid}/fd")).unwrap().filter_map(|fd| fs::read_link(fd.ok()?.path()).ok());
        let (connections, files): (Vec<_>, Vec<_>) = open.partition(is_tcp);
        Self {
            mebibytes: memory.unwrap().parse::<usize>().unwrap() >> 10,
            mappings: read("maps").lines().count(),
            files: files.len(),
            connections: connections.len(),
            processes: processes(tenon, pid).len() - 1,
        }
    }

    /// With every session closed, so that nothing may be left but tenon and the sandbox in which it tried the tiers.
    pub fn at_rest(tenon: &Tenon, pid: u32) -> Self {
        let is_own = |process: &String| fs::read_link(format!("/proc/{process}/exe")).ok() == Some(binary("tenon"));
        let is_quiet = |left: &Vec<String>| left.len() <= 2 && left.iter().all(is_own);
        wait_until("the processes of closed sessions to end", || Some(processes(tenon, pid)).filter(is_quiet));
        std::thread::sleep(Duration::from_millis(500));
        Self::read(tenon, pid)
    }
}

impl fmt::Display for Gauge {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { mebibytes, mappings, files, connections, processes } = self;
        write!(f, "{mebibytes:4} {mappings:5} {files:5} {connections:5} {processes:5}")
    }
}

/// Pools of idle instances and connections vary in size, so the lowest of the last rounds is what counts.
pub fn assert_flat(before: &[Gauge], after: &[Gauge], sessions: usize) {
    let last = &after[after.len() - 2..];
    let check = |what: &str, slack: usize, of: fn(&Gauge) -> usize| {
        let (level, end) = (before.iter().map(of).max().unwrap(), last.iter().map(of).min().unwrap());
        assert!(end <= level + level / 5 + slack, "{what} grew from {level} to {end}");
    };
    check("memory", 32, |gauge| gauge.mebibytes);
    check("mappings", 400, |gauge| gauge.mappings);
    check("open files", 4, |gauge| gauge.files);
    check("connections", sessions + 16, |gauge| gauge.connections);
}

pub fn assert_all_processes_end(tenon: &Tenon, pid: u32, end: impl FnOnce()) {
    let known = processes(tenon, pid);
    end();
    // One that has ended has no directory, even before it is reaped.
    let lives = |process: &String| fs::read_link(format!("/proc/{process}/cwd")).is_ok();
    let is_over = || !known.iter().any(lives) && processes(tenon, pid).is_empty();
    wait_until("tenon's processes to end with it", || is_over().then_some(()));
}

pub fn cpu_seconds(pid: u32) -> u64 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum::<u64>() / 100
}

/// The children of `pid`, and all that work in this machine's folders, whoever their parent is by now.
fn processes(tenon: &Tenon, pid: u32) -> Vec<String> {
    let belongs = |name: &String| {
        fs::read_link(format!("/proc/{name}/cwd")).is_ok_and(|cwd| cwd.starts_with(tenon.root()))
            || fs::read_to_string(format!("/proc/{name}/status"))
                .is_ok_and(|it| it.contains(&format!("PPid:\t{pid}\n")))
    };
    let names = fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().into_string().ok());
    names.filter(belongs).collect()
}
