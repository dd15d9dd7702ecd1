//! Collects figures, and prints their medians with how tenon stands against its targets.

use std::fmt;

/// A row's label and target, and one run's value.
pub type Figure = (&'static str, Target, f64);

#[derive(Clone, Copy)]
pub enum Target {
    /// This many times lower than the best peer.
    Lower(f64),
    /// This many times higher than the best peer.
    Higher(f64),
    Under(f64),
    None,
}

pub struct Table {
    /// tenon's comes first.
    columns: Vec<&'static str>,
    rows: Vec<Row>,
}

struct Row {
    label: &'static str,
    target: Target,
    /// For each column, a value a run.
    values: Vec<Vec<f64>>,
}

impl Table {
    pub fn new(columns: Vec<&'static str>) -> Self {
        Self { columns, rows: Vec::new() }
    }

    pub fn add(&mut self, column: usize, figures: Vec<Figure>) {
        for (label, target, value) in figures {
            let at = self.rows.iter().position(|row| row.label == label).unwrap_or_else(|| {
                self.rows.push(Row { label, target, values: vec![Vec::new(); self.columns.len()] });
                self.rows.len() - 1
            });
            self.rows[at].values[column].push(value);
        }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut line = |label: &str, cells: Vec<String>, verdict: &str| {
            let cells: String = cells.iter().map(|cell| format!(" {cell:>7} |")).collect();
            writeln!(f, "| {label:48} |{cells} {verdict:27} |")
        };
        line("Workload", self.columns.iter().map(|name| name.to_string()).collect(), "Target")?;
        line(&"-".repeat(48), vec!["------:".into(); self.columns.len()], &"-".repeat(27))?;
        for row in &self.rows {
            let medians: Vec<_> = row.values.iter().map(|runs| (!runs.is_empty()).then(|| median(runs))).collect();
            let verdict = if self.columns[0] == "tenon" { row.target.verdict(&medians) } else { None };
            let cells = medians.iter().map(|value| value.map(rounded).unwrap_or_default()).collect();
            line(row.label, cells, &verdict.unwrap_or_default())?;
        }
        Ok(())
    }
}

impl Target {
    fn verdict(self, medians: &[Option<f64>]) -> Option<String> {
        let (tenon, peers) = (medians[0]?, medians[1..].iter().flatten().copied());
        let word = |met| if met { "met" } else { "MISSED" };
        let (lead, wanted) = match self {
            Self::Lower(wanted) => (peers.reduce(f64::min)? / tenon, wanted),
            Self::Higher(wanted) => (tenon / peers.reduce(f64::max)?, wanted),
            Self::Under(limit) => return Some(format!("{}: under {limit}", word(tenon < limit))),
            Self::None => return None,
        };
        Some(format!("{}: {lead:.1} times, of {wanted}", word(lead >= wanted)))
    }
}

pub fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

/// To three figures, or to a whole number if it has more.
fn rounded(value: f64) -> String {
    let decimals = [100.0, 10.0].iter().filter(|bound| value < **bound).count();
    format!("{value:.decimals$}")
}
