//! `list` and `search`.

use tenon_front::text::one_line;
use tenon_front::{Found, Listed};
use tenon_sdk::Result;
use tenon_sdk::sessions::{self, Query, Summary};

use crate::Options;
use crate::output::{self, age, note, print, table};

/// Names new sessions, in a form that a script can take.
pub fn announce(sessions: &[Summary], as_json: bool) -> Result<()> {
    if as_json {
        return sessions.iter().try_for_each(|session| output::json(&Listed::from(session)));
    }
    print(&sessions.iter().flat_map(|session| [&*session.info.id, "\n"]).collect::<String>())
}

pub fn list(options: &Options) -> Result<u8> {
    let sessions = sessions::list(&options.among(), 0, options.limit.unwrap_or(u32::MAX))?;
    if options.json {
        output::json(&Vec::from_iter(sessions.iter().map(Listed::from)))?;
    } else if sessions.is_empty() {
        note("No sessions yet; `tenon run TASK` starts one");
    } else {
        let rows = sessions.into_iter().map(|Summary { info, title, updated_at, events, .. }| {
            let title =
                [if info.depth > 0 { "(subagent) " } else { "" }, title.as_deref().unwrap_or_default()].concat();
            [info.id, age(updated_at), events.to_string(), info.cwd.replace(['\n', '\t'], " "), one_line(&title, 80)]
        });
        table(&Vec::from_iter(
            [["ID", "ACTIVE", "EVENTS", "FOLDER", "TITLE"].map(String::from)].into_iter().chain(rows),
        ))?;
    }
    Ok(0)
}

pub fn search(options: &Options) -> Result<u8> {
    let max = options.limit.unwrap_or(20);
    let per_session = if options.ids.is_empty() { 3 } else { u32::MAX };
    let query = Query {
        text: options.text.clone(),
        among: options.among(),
        types: Vec::new(),
        per_session,
        max: max.saturating_add(1),
    };
    let mut hits = sessions::search(&query)?;
    let has_more = hits.len() > max as usize;
    hits.truncate(max as usize);
    if options.json {
        let found = hits.iter().map(Found::from);
        return output::json(&Vec::from_iter(found)).map(|()| 0);
    }
    let mut text = String::new();
    for hits in hits.chunk_by(|a, b| a.session.info.id == b.session.info.id) {
        let Summary { info, title, updated_at, .. } = &hits[0].session;
        let heading =
            format!("{}  {}  {}", info.id, age(*updated_at), one_line(title.as_deref().unwrap_or_default(), 80));
        text.extend([heading.trim_end(), "\n"]);
        text.extend(hits.iter().map(|hit| format!("  {:>5}  {:<17}  {}\n", hit.seq, hit.type_, hit.snippet)));
    }
    print(&text)?;
    if hits.is_empty() {
        note("Nothing found");
    } else if has_more {
        note("There are more matches; raise --limit, or narrow the search with --here or --session");
    }
    Ok(0)
}
