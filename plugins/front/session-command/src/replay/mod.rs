//! `replay`: a recorded session, run again through the plugins that are configured now.
//!
//! The log stands in for everything outside tenon: the user, the model and the bodies of tools. All else really
//! runs, in a session that is never stored, and what the model would have seen is compared with what it saw.

mod facts;
mod recording;
mod stand_in;

use serde::Deserialize;
use serde_json::json;
use similar::TextDiff;
use tenon_sdk::agent::{agents, types::Delivery};
use tenon_sdk::sessions::{self, Creation};
use tenon_sdk::{Error, Result, Scope, Session, jobs, registry, tasks};

use crate::output::{self, count, print};
use crate::{FAILED, Options};
use facts::{Fact, Facts};
use recording::Recording;

const MAX_DIFF_LINES: usize = 60;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    /// Tools that only some front ends offer. A replay has one if the recording had it.
    front_end_tools: Vec<String>,
}

pub fn run(options: &Options) -> Result<u8> {
    let original = sessions::inspect(&options.id)?;
    let recording = Recording::read(&original)?;
    registry::publish(Scope::Row, "routes", &recording.routes())?;
    let mut hidden = tenon_sdk::config::<Config>()?.front_end_tools;
    hidden.retain(|name| !recording.tools.contains(name));
    Scope::Row.keep(stand_in::HIDDEN_TOOLS, &hidden)?;
    let (info, extra) = (original.info(), Some(json!({ "ephemeral": true, "replayOf": options.id }).to_string()));
    let creation = Creation {
        id: None,
        cwd: info.cwd,
        parent: info.parent,
        seed: None,
        depth: info.depth,
        preset: info.preset,
        extra,
    };
    let session = agents::create(&creation, "{}")?;
    for image in &recording.attachments {
        // An imported log may lack one, and a message without its image still compares.
        let _ = original.attachment(image).and_then(|bytes| session.attach(&bytes));
    }
    let turns = recording.stage(&session)?;

    let (mut recorded, mut replayed) = (Facts::new(&options.ignore), Facts::new(&options.ignore));
    recorded.read(&original)?;
    recorded.list.retain(|fact| turns.iter().any(|turn| turn.recorded_as == fact.turn));
    loop {
        let played = session.position().turn as usize;
        let through = turns.get(played).map_or(u32::MAX, |next| next.recorded_as);
        let due = &recorded.list[..recorded.list.partition_point(|fact| fact.turn < through)];
        let compared = replayed.read(&session)?;
        if let Some(at) =
            (compared..due.len().max(replayed.list.len())).find(|at| !Fact::agree(due.get(*at), replayed.list.get(*at)))
        {
            return report(options, due.get(at), replayed.list.get(at)).map(|()| FAILED);
        }
        let Some(turn) = turns.get(played) else { break };
        agents::configure(&session, &turn.options)?;
        stand_in::deliver(&session, &turn.opening, Delivery::Followup)?;
        wait_for_turn(&session, played)?;
    }
    let (turns, compared) = (turns.len() as u64, recorded.list.len() as u64);
    if options.json {
        return output::json(&json!({ "same": true, "turns": turns, "compared": compared })).map(|()| 0);
    }
    print(&format!("No difference in {} ({} compared)\n", count(turns, "turn"), count(compared, "event"))).map(|()| 0)
}

fn wait_for_turn(session: &Session, played: usize) -> Result<()> {
    tasks::wait(&[&jobs::idle(session)], None)?;
    if session.position().turn as usize > played {
        return Ok(());
    }
    Err(Error::failed(
        "REPLAY_STALLED",
        format!("the agent did not start turn {} when it was given its input", played + 1),
    ))
}

fn report(options: &Options, recorded: Option<&Fact>, replayed: Option<&Fact>) -> Result<()> {
    if options.json {
        return output::json(&json!({ "same": false, "recorded": recorded, "replayed": replayed }));
    }
    let text = |fact: Option<&Fact>| match fact {
        Some(Fact { kind, text, cause: Some(cause), .. }) => format!("{kind}:\n{text}: {cause}\n"),
        Some(Fact { kind, text, .. }) => format!("{kind}:\n{text}\n"),
        None => "(nothing)\n".into(),
    };
    let diff =
        TextDiff::from_lines(text(recorded), text(replayed)).unified_diff().header("recorded", "replayed").to_string();
    let mut lines = diff.lines();
    let shown: Vec<_> = lines.by_ref().take(MAX_DIFF_LINES).collect();
    let rest = if lines.next().is_some() { "… --json gives both in full\n" } else { "" };
    let place = recorded.map_or("after the recorded events".into(), |fact| {
        format!("at event {}, in turn {} ({})", fact.seq, fact.turn, fact.kind)
    });
    print(&format!("First difference {place}\n{}\n{rest}", shown.join("\n")))
}
