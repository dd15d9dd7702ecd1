//! The tools that find files by name and by content.

use std::fmt::Write;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tenon_policy::{join, relative};
use tenon_sdk::exec::fs;
use tenon_sdk::file_types::{GlobQuery, GrepQuery};
use tenon_sdk::{Call, Outcome, Result, Tool};

tenon_sdk::export_tools!(Glob, Grep);

const TIMEOUT_MS: u64 = 30_000;
/// A program filters results itself, and they cost the model nothing.
const MAX_FOR_PROGRAMS: u32 = 5000;

#[derive(Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Limits {
    max_paths: u32,
    max_matches: u32,
    max_line_bytes: u32,
    max_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_paths: 100, max_matches: 250, max_line_bytes: 2000, max_bytes: 51_200 }
    }
}

#[derive(Deserialize, JsonSchema)]
struct Glob {
    /// Such as `src/**/*.{ts,tsx}`. One with no slash matches file names at any depth.
    pattern: String,
    /// The directory to search; by default the workspace.
    path: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Paths<'a> {
    paths: Vec<&'a str>,
    /// With those that did not fit.
    total: u64,
}

impl Tool for Glob {
    const NAME: &str = "glob";
    const DESCRIPTION: &str =
        "Find files by name, newest first. Ignored directories are searched only if you name them.";
    const PARALLEL: bool = true;
    const READ_ONLY: bool = true;
    const TIMEOUT_MS: Option<u64> = Some(TIMEOUT_MS);

    fn output() -> Option<Value> {
        Some(tenon_sdk::tool::schema::<Paths>())
    }

    fn run(self, call: &Call) -> Result<Outcome> {
        let (session, limits) = (call.session()?, tenon_sdk::config::<Limits>()?);
        let start = start(self.path);
        // Starting at the directories that the pattern spells out is quicker, and reaches ignored ones.
        let literal = self.pattern.find(['*', '?', '[', '{', '\\']).unwrap_or(self.pattern.len());
        let (directory, pattern) = self.pattern.split_at(self.pattern[..literal].rfind('/').unwrap_or(0));
        let rooted = ["/", "~/", "$TMPDIR/"].iter().any(|root| self.pattern.starts_with(root));
        let path = if rooted { format!("{directory}/") } else { join(&start, directory) };
        let pattern = if pattern == "/" { "/*" } else { pattern }.to_owned();
        let max_paths = if call.parent().is_some() { MAX_FOR_PROGRAMS } else { limits.max_paths };
        let (paths, total) = match fs::glob(&session, &GlobQuery { path, pattern, max_paths, extra: None }) {
            Err(error) if error.code == "FS_NOT_FOUND" && fs::resolve(&session, &start)?.info.is_some() => (vec![], 0),
            found => found.map(|found| (found.paths, found.total))?,
        };

        let workspace = fs::locate(&session)?.workspace;
        let found = Paths { paths: paths.iter().map(|path| shorten(path, &workspace)).collect(), total };
        let text = found.paths.iter().flat_map(|path| [path, "\n"]).collect();
        finish(call, text, (paths.len(), total), "files", &found)
    }
}

#[derive(Deserialize, JsonSchema)]
struct Grep {
    /// A regular expression in ripgrep's syntax.
    pattern: String,
    /// The directory or file to search; by default the workspace.
    path: Option<String>,
    /// Search only files that match this glob, such as `*.{c,h}`.
    include: Option<String>,
    /// Lines to show on each side of a match.
    #[schemars(range(max = 100))]
    context: Option<u32>,
    ignore_case: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
struct Matches<'a> {
    matches: Vec<Match<'a>>,
    /// With those that did not fit.
    total: u64,
}

#[derive(Serialize, JsonSchema)]
struct Match<'a> {
    path: &'a str,
    line: u64,
    text: &'a str,
}

impl Tool for Grep {
    const NAME: &str = "grep";
    const DESCRIPTION: &str = "Find lines in files. Hidden and ignored ones are searched only if `path` names them.";
    const PARALLEL: bool = true;
    const READ_ONLY: bool = true;
    const TIMEOUT_MS: Option<u64> = Some(TIMEOUT_MS);

    fn output() -> Option<Value> {
        Some(tenon_sdk::tool::schema::<Matches>())
    }

    fn run(self, call: &Call) -> Result<Outcome> {
        let (session, limits) = (call.session()?, tenon_sdk::config::<Limits>()?);
        let (context, nested) = (self.context.unwrap_or(0), call.parent().is_some());
        let query = GrepQuery {
            path: start(self.path),
            pattern: self.pattern,
            include: self.include.filter(|glob| !glob.is_empty()),
            ignore_case: self.ignore_case.unwrap_or(false),
            context: if nested { 0 } else { context },
            max_matches: if nested { MAX_FOR_PROGRAMS } else { limits.max_matches },
            max_line_bytes: limits.max_line_bytes,
            extra: None,
        };
        let (result, workspace) = (fs::grep(&session, &query)?, fs::locate(&session)?.workspace);

        let (mut text, mut shown, mut matches) = (String::new(), 0, Vec::new());
        for file in &result.files {
            let (path, mut previous) = (shorten(&file.path, &workspace), None);
            for line in &file.lines {
                matches.extend(line.matched.then_some(Match { path, line: line.number, text: &line.text }));
                if text.len() + limits.max_line_bytes as usize > limits.max_bytes && shown > 0 {
                    continue;
                }
                match previous.replace(line.number) {
                    None => text.extend([if text.is_empty() { "" } else { "\n" }, path, "\n"]),
                    Some(previous) if context > 0 && previous + 1 < line.number => text.push_str("--\n"),
                    Some(_) => {}
                }
                let (mark, cut) = (if line.matched { ':' } else { '-' }, if line.cut { " [cut]" } else { "" });
                let _ = writeln!(text, "{}{mark} {}{cut}", line.number, line.text);
                shown += usize::from(line.matched);
            }
        }
        finish(call, text, (shown, result.total), "matches", &Matches { matches, total: result.total })
    }
}

fn start(path: Option<String>) -> String {
    path.filter(|path| !path.is_empty()).unwrap_or_else(|| ".".into())
}

fn shorten<'a>(path: &'a str, workspace: &str) -> &'a str {
    relative(path, workspace).filter(|rest| !rest.is_empty() && !rest.starts_with('~')).unwrap_or(path)
}

fn finish(
    call: &Call,
    text: String,
    (shown, total): (usize, u64),
    noun: &str,
    value: &impl Serialize,
) -> Result<Outcome> {
    let text = match total {
        0 => format!("No {noun} found"),
        _ if total > shown as u64 => format!("{text}[{shown} of {total} {noun} are shown. Narrow the pattern or path]"),
        _ => text.trim_end_matches('\n').to_owned(),
    };
    let outcome = Outcome::text(text).with_meta(&json!({ "shown": shown, "total": total }))?;
    if call.parent().is_some() { outcome.with_value(value) } else { Ok(outcome) }
}
