//! What the user has written down for the agent: instruction files and skills.
//!
//! Both reach the model as logged messages and never through the system prompt, so a change costs no cached prefix.
//! What the model knows is what those messages say while they are on the surface. Files are looked at when a turn
//! starts, after a compaction, and when a file tool first enters a directory; any other step only moves a cursor.

mod files;
mod front_matter;
mod places;
mod skills;
mod source;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tenon_file_log::Seen;
use tenon_policy::{join, relative};
use tenon_sdk::agent::pre_step::{self, Admission};
use tenon_sdk::agent::{agents, setup, types::Delivery};
use tenon_sdk::messages::{self, Block, Message};
use tenon_sdk::{
    Entry, EventData, Next, Registration, Result, Scope, Session, Tool, context, registry, tool, user::command,
};

use places::{Places, between};
use source::Source;

struct Instructions;
tenon_sdk::export_tools!(Instructions: agent::pre_step, agent::setup, user::command => skills::Load; also = entries);

fn entries(_config: &str) -> Result<Vec<Registration>> {
    Ok(vec![Registration::command("skills", "List the skills, which /NAME in a message loads")])
}

#[derive(Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    file_names: Vec<String>,
    max_bytes: usize,
    skills: bool,
    skill_dirs: Vec<String>,
}

impl Default for Config {
    fn default() -> Self {
        let file_names = ["AGENTS.md", "CLAUDE.md", "AGENTS.local.md", "CLAUDE.local.md"].map(String::from).into();
        Self { file_names, max_bytes: 64 << 10, skills: true, skill_dirs: Vec::new() }
    }
}

/// How far the log has been followed in this turn.
#[derive(Default, Serialize, Deserialize)]
struct Cursor {
    turn: u32,
    generation: u64,
    next_seq: u64,
    root: String,
    /// The directories whose files have been looked at since the turn began or the surface was last replaced.
    visited: BTreeSet<String>,
}

/// The source facts of this row's messages, by seq, as far as `next_seq`.
#[derive(Default, Serialize, Deserialize)]
struct Sent {
    next_seq: u64,
    messages: Vec<(u64, Facts)>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Facts {
    plugin: String,
    /// None for a file that is gone.
    files: BTreeMap<String, Option<String>>,
    catalog: Option<String>,
}

impl pre_step::Guest for Instructions {
    fn intercept(next: &Next, session: &Session, admission: Admission) -> Result<Admission> {
        let mut admission = pre_step::intercept(next, session, &admission)?;
        if let Admission::Enter(messages) = &mut admission
            && (!messages.is_empty() || session.position().step > 0)
        {
            match news(session, messages) {
                Ok(news) => messages.extend(news),
                Err(error) if context::cancelled().is_some() => return Err(error),
                Err(error) => source::warn_once(format!("instruction files and skills are left out: {error}")),
            }
        }
        Ok(admission)
    }
}

fn news(session: &Session, entering: &[Message]) -> Result<Vec<Message>> {
    let (at, config) = (session.position(), tenon_sdk::config::<Config>()?);
    let mut cursor: Cursor =
        Scope::Session.kept("cursor")?.unwrap_or(Cursor { next_seq: at.next_seq, ..Cursor::default() });
    let mut whole = (cursor.turn, cursor.generation) != (at.turn, at.generation);
    let places = whole.then(|| Places::of(session)).transpose()?;
    if let Some(Places { root, workspace, .. }) = &places {
        let (root, visited) = (root.clone(), between(root, workspace).into_iter().collect());
        cursor = Cursor { turn: at.turn, generation: at.generation, next_seq: cursor.next_seq, root, visited };
    }
    let mut entered = BTreeSet::new();
    for event in session.read(std::mem::replace(&mut cursor.next_seq, at.next_seq), &[Seen::TYPE.into()], u32::MAX)? {
        let path = event.parse::<Seen>()?.path;
        let Some((directory, name)) = path.rsplit_once('/') else { continue };
        whole |= config.file_names.iter().any(|own| own.eq_ignore_ascii_case(name));
        let chain = between(&cursor.root, directory).into_iter();
        entered.extend(chain.filter(|directory| cursor.visited.insert(directory.clone())));
    }
    Scope::Session.keep("cursor", &cursor)?;
    let from_user = entering.iter().filter(|message| message.source == messages::Source::User);
    let mentioned =
        BTreeSet::from_iter(from_user.flat_map(|message| Vec::from_iter(skills::mentions(&message.text()))));
    if !whole && entered.is_empty() && mentioned.is_empty() {
        return Ok(Vec::new());
    }

    let (places, mut news) = (&places.map_or_else(|| Places::of(session), Ok)?, Vec::new());
    let skills =
        if whole || !mentioned.is_empty() { skills::discover(session, &config, places) } else { BTreeMap::new() };
    if whole || !entered.is_empty() {
        let (known, catalog) = known(session)?;
        let mut found = if whole { files::baseline(session, &config, places) } else { Vec::new() };
        let is_nested = |directory: &&String| relative(&places.workspace, directory).is_none();
        for directory in if whole { &cursor.visited } else { &entered }.iter().filter(is_nested) {
            let paths = config.file_names.iter().map(|name| join(directory, name));
            files::read_siblings(session, Source::Project, paths, &mut found);
        }
        for path in known.keys().filter(|path| whole && relative(path, &places.tenon_home).is_none()) {
            if !found.iter().any(|(other, _)| other == path) {
                files::read_siblings(session, Source::Project, [path.clone()], &mut found);
            }
        }
        news.extend(files::news(found, &known, config.max_bytes));
        // A preset may hide the tool.
        let can_load = whole && registry::find(tool::KIND, skills::Load::NAME).is_some();
        news.extend(can_load.then(|| skills::catalog(&skills, catalog.as_deref())).flatten());
    }
    news.extend(mentioned.iter().filter_map(|name| skills::invoked(session, &skills, name)));
    Ok(news)
}

/// The digests of the files, and of the list of skills, that the model can see. A step may be refused after this row
/// has added to it, so only the log can say.
fn known(session: &Session) -> Result<(BTreeMap<String, String>, Option<String>)> {
    #[derive(Deserialize)]
    struct Logged {
        source: Facts,
    }
    let (row, mut sent) = (context::row(), Scope::Session.kept::<Sent>("sent")?.unwrap_or_default());
    sent.next_seq = sent.next_seq.max(session.oldest_on_surface());
    while let events @ [.., last] = &*session.read(sent.next_seq, &["user/message".into()], 64)? {
        sent.next_seq = last.seq + 1;
        let sources = events.iter().filter_map(|event| Some((event.seq, event.parse::<Logged>().ok()?.source)));
        sent.messages.extend(sources.filter(|(_, facts)| facts.plugin == row));
    }
    sent.messages.retain(|(seq, _)| session.on_surface(*seq));
    Scope::Session.keep("sent", &sent)?;
    let catalog = sent.messages.iter().rev().find_map(|(_, facts)| facts.catalog.clone());
    let mut latest = BTreeMap::new();
    latest.extend(sent.messages.into_iter().flat_map(|(_, facts)| facts.files));
    Ok((latest.into_iter().filter_map(|(path, digest)| Some((path, digest?))).collect(), catalog))
}

impl command::Guest for Instructions {
    /// A skill's command only sends its line, since the name loads the skill wherever it is in a message.
    fn run(command: &Entry, session: &Session, input: String) -> Result<String> {
        match command.name().as_str() {
            "skills" => Ok(skills::listing(&skills::current(session)?)),
            name => {
                let line = format!("/{name} {input}").trim_end().into();
                agents::prompt(session, &[Block::Text(line)], Delivery::Followup).map(|_| String::new())
            }
        }
    }
}

impl setup::Guest for Instructions {
    /// Front ends list the commands before the first turn, which is also what reports any fault.
    fn consult(session: &Session, _resumed: bool) -> Result<Option<String>> {
        if session.info().depth == 0 {
            let _ = skills::current(session);
        }
        Ok(None)
    }
}
