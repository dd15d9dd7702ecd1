//! `--timings`: where the time went, by plugin.

use std::fmt::Write;
use std::time::Duration;

use tenon_kernel::RowReport;

/// The rows that were called, the one that ran longest first.
pub fn table(mut rows: Vec<RowReport>, starting: Duration, whole: Duration) -> String {
    rows.retain(|row| row.calls > 0);
    rows.sort_by_key(|row| std::cmp::Reverse(row.busy_ns));
    let width = rows.iter().map(|row| row.spec.id.len()).max().unwrap_or_default().max("plugin".len());
    let mut table = format!("{:width$}  {:>8}  {:>12}  {:>12}\n", "plugin", "calls", "running (ms)", "waiting (ms)");
    for RowReport { spec, calls, busy_ns, waiting_ns, .. } in &rows {
        let (running, waiting) = (*busy_ns as f64 / 1e6, *waiting_ns as f64 / 1e6);
        let _ = writeln!(table, "{:width$}  {calls:>8}  {running:>12.1}  {waiting:>12.1}", spec.id);
    }
    let [starting, whole] = [starting, whole].map(|time| time.as_secs_f64() * 1e3);
    let _ = writeln!(table, "{whole:.1} ms in all, {starting:.1} ms of it to start. Plugins may wait at the same time");
    table
}
