//! This process's descendants, also those that left their group or lost their parent.

use std::collections::HashMap;
use std::time::Duration;

use rustix::process::{self, Pid, Signal, WaitOptions};

/// Between two sweeps; a process may fork while one is under way.
pub const SWEEP_PAUSE: Duration = Duration::from_millis(10);

const CAN_ADOPT: bool = cfg!(target_os = "linux");

/// Makes this process the parent of descendants that lose theirs.
pub fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    let _ = process::set_child_subreaper(Some(process::getpid()));
}

pub fn group_lingers(leader: Pid) -> bool {
    !CAN_ADOPT && process::test_kill_process_group(leader).is_ok()
}

/// Signals every descendant, or where those are unknown, the group of `leader`.
pub fn signal(leader: Pid, signals: &[Signal]) {
    let descendants = descendants();
    for &signal in signals {
        if descendants.is_empty() {
            let _ = process::kill_process_group(leader, signal);
        }
        for &id in &descendants {
            let _ = process::kill_process(id, signal);
        }
    }
}

/// Returns when no descendant is left. Where they are unknown, the monitors do this alone.
pub fn kill_and_reap() {
    while CAN_ADOPT && process::wait(WaitOptions::NOHANG).is_ok() {
        for id in descendants() {
            let _ = process::kill_process(id, Signal::KILL);
        }
        let _ = process::wait(WaitOptions::empty());
        while let Ok(Some(_)) = process::wait(WaitOptions::NOHANG) {}
    }
}

fn descendants() -> Vec<Pid> {
    let mut children = HashMap::<i32, Vec<i32>>::new();
    for entry in std::fs::read_dir("/proc").into_iter().flatten().flatten() {
        let Some(id) = entry.file_name().to_str().and_then(|name| name.parse().ok()) else { continue };
        let stat = std::fs::read(entry.path().join("stat")).unwrap_or_default();
        // The name comes before the parent, in brackets, and may hold any bytes.
        let stat = String::from_utf8_lossy(&stat);
        let parent = stat.rsplit(')').next().and_then(|rest| rest.split_whitespace().nth(1)?.parse().ok());
        children.entry(parent.unwrap_or(0)).or_default().push(id);
    }
    let mut found = Vec::new();
    let mut pending = vec![process::getpid().as_raw_nonzero().get()];
    while let Some(parent) = pending.pop() {
        let direct = children.remove(&parent).unwrap_or_default();
        found.extend(direct.iter().copied().filter_map(Pid::from_raw));
        pending.extend(direct);
    }
    found
}
