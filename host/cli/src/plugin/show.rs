//! Reviews and rows as text. Much of it comes from a stranger's plugin, so each piece stays on its line.

use std::io::{BufRead, IsTerminal, Write};

use anyhow::{Result, ensure};
use serde_json::Value;
use tenon_compose::{accepted_form, flow};
use tenon_kernel::Review;

use crate::diagnostics::scrub;

const LONGEST_LABEL: usize = 300;

fn line(text: &str) -> String {
    scrub(&text.split_whitespace().collect::<Vec<_>>().join(" "))
}

/// For what is only a label. Powers are never cut short.
fn label(text: &str) -> String {
    line(text).chars().take(LONGEST_LABEL).collect()
}

pub fn section(title: &str, items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let items: String = items.into_iter().map(|item| format!("  - {}\n", line(item.as_ref()))).collect();
    if items.is_empty() { items } else { format!("\n{title}\n{items}") }
}

pub fn heading(review: &Review) -> String {
    let name = if review.name.is_empty() { "A plugin with no name" } else { &review.name };
    let title = label(&format!("{name} {}: {}", review.version, review.description));
    format!("{}\nSHA-256 {} ({} KiB)\n", title.trim_end_matches([':', ' ']), review.sha256, review.bytes.div_ceil(1024))
}

/// The powers come last, so that nothing in a manifest can push them off the screen.
pub fn review(review: &Review) -> String {
    let schema = review.config.clone().unwrap_or_default();
    let settings = schema["properties"].as_object().into_iter().flatten().map(|(name, rule)| {
        let is_required = schema["required"].as_array().is_some_and(|required| required.iter().any(|key| key == name));
        let notes = [
            accepted_form(rule),
            rule.get("default").map(|value| format!("by default {}", flow(value))),
            is_required.then(|| "required".into()),
        ];
        let about = rule["description"].as_str().map(|text| format!(". {text}")).unwrap_or_default();
        label(&format!("{name}: {}{about}", notes.into_iter().flatten().collect::<Vec<_>>().join(", ")))
    });
    let (title, powers) = match review.granted.as_slice() {
        [] => ("It asks for this, and nothing else. It", &review.powers),
        _ => ("With its row's grant, it", &review.granted),
    };
    [
        heading(review),
        if review.required {
            "It is a policy: if it fails to load, tenon does not start\n".into()
        } else {
            String::new()
        },
        section("It offers", &review.offers),
        section("It needs", &review.needs),
        section("Its config takes", settings),
        section(title, powers.iter().map(String::as_str).chain(["can compute, and keep data of its own"])),
    ]
    .concat()
}

pub fn table(rows: &[Value]) -> String {
    let text =
        |value: &Value| label(&value.as_str().map_or_else(|| value.to_string().replace("null", "-"), String::from));
    let cells = |row: &Value| {
        let id = text(&row["id"]) + &row["preset"].as_str().map(|preset| format!(" ({preset})")).unwrap_or_default();
        let source = if row["shipped"] == true { "shipped".into() } else { format!("{:.12}", text(&row["sha256"])) };
        [
            id,
            text(&row["status"]),
            text(&row["version"]),
            source,
            text(&row["calls"]),
            text(&row["failures"]),
            brief(&row["writtenGrant"]),
        ]
    };
    let header = ["ROW", "STATE", "VERSION", "SOURCE", "CALLS", "FAILURES", "GRANTS"].map(String::from);
    let lines: Vec<_> = std::iter::once(header).chain(rows.iter().map(cells)).collect();
    let widths: [usize; 7] =
        std::array::from_fn(|column| lines.iter().map(|cells| cells[column].chars().count()).max().unwrap_or(0));
    let padded = |cells: &[String; 7]| {
        cells.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect::<String>()
    };
    let reasons = rows.iter().filter_map(|row| row["reason"].as_str()).map(|reason| format!("\n{}\n", scrub(reason)));
    lines.iter().map(|cells| padded(cells).trim_end().to_owned() + "\n").chain(reasons).collect()
}

/// The start of a grant, with what reaches the machine first.
fn brief(grant: &Value) -> String {
    const WIDTH: usize = 60;
    let mut entries: Vec<_> = grant.as_object().into_iter().flatten().collect();
    entries.sort_by_key(|(key, _)| !["dirs", "http", "programs", "secrets", "env"].contains(&key.as_str()));
    let text = entries.iter().map(|(key, list)| format!("{key} {}", flow(list))).collect::<Vec<_>>().join(" ");
    if text.chars().count() > WIDTH { format!("{text:.WIDTH$}...") } else { text }
}

/// What became of a row after a change.
pub fn outcome(row: &Value) -> String {
    let text = |key: &str| row[key].as_str().unwrap_or_default();
    let entries = row["entries"].as_array().into_iter().flatten();
    let entries: Vec<_> = entries.map(|entry| format!("{} ({})", flow(&entry["name"]), flow(&entry["kind"]))).collect();
    let files: Vec<_> = row["files"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
    let mut lines = vec![format!("Row `{}` is {}", text("id"), text("status"))];
    if text("status") == "active" {
        let source = if row["shipped"] == true { "shipped" } else { text("sha256") };
        lines[0] += &format!(", with {} ({source:.12})", label(&format!("{} {}", text("name"), text("version"))));
    }
    lines.extend((!entries.is_empty()).then(|| label(&format!("It adds {}", entries.join(", ")))));
    lines.extend((!files.is_empty()).then(|| format!("Saved in {}", files.join(" and "))));
    scrub(&lines.join("\n")) + "\n"
}

/// Fails unless the user agrees, or has with `--yes`.
pub fn confirm(question: &str, yes: bool) -> Result<()> {
    if yes {
        return Ok(());
    }
    ensure!(
        std::io::stdin().is_terminal(),
        "there is no terminal to ask on, so nothing was changed; pass --yes to agree"
    );
    write!(std::io::stderr(), "\n{question} [y/N] ")?;
    let mut answer = String::new();
    std::io::stdin().lock().read_line(&mut answer)?;
    ensure!(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()), "nothing was changed");
    Ok(())
}
