//! Holds the stored logs against what the client heard and what the commands did.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use tenon_tests::{Events, Tenon, Value};

use crate::script;

/// What the client knows of a session.
#[derive(Default)]
pub struct Heard {
    /// The seq and fingerprint of each event.
    pub events: Vec<(usize, u64)>,
    /// The ids of its prompts since the last kill.
    pub receipts: Vec<String>,
    pub cancels: usize,
    /// How many events were stored at the last kill.
    pub killed_at: Option<usize>,
}

impl Heard {
    /// A kill takes the events that were not yet committed, and cuts off the client.
    pub fn survive_kill(&mut self, stored: usize) {
        self.events.retain(|(seq, _)| *seq < stored);
        self.receipts.clear();
        self.killed_at = Some(stored);
    }
}

pub fn fingerprint(event: &Value) -> u64 {
    let mut hasher = DefaultHasher::new();
    (&event["type"], &event["data"]).hash(&mut hasher);
    hasher.finish()
}

pub fn logs(tenon: &Tenon, heard: &HashMap<String, Heard>) {
    let marks = tenon.read(script::MARKS);
    let mut unlogged = HashSet::<&str>::from_iter(marks.lines());
    assert_eq!(unlogged.len(), marks.lines().count(), "a command ran twice");
    let (mut tally, mut faults) = (BTreeMap::<String, usize>::new(), Vec::new());
    for (id, heard) in heard {
        let log = tenon.stored(id);
        let mut fault = |what: String| faults.push(format!("{id}: {what:.400}"));
        // A subagent that a kill cut off is repaired only when it is opened again.
        if let (Err(error), true) = (log.check(), heard.killed_at != Some(log.len())) {
            fault(format!("{error:#}"));
        }
        check_delivery(&log, heard, &mut fault);
        check_turns(&log, heard, &mut fault);
        for call in log.all("tool/call") {
            call["arguments"].as_str().unwrap().split(' ').for_each(|word| _ = unlogged.remove(word));
        }
        let endings = log.all("turn/end").into_iter().map(|end| format!("turns {}", end["reason"]["kind"]));
        let counted = ["tool/result", "llm/retry", "plugin/swapped", "subagent/finished"];
        let kinds = log.types().into_iter().filter(|kind| counted.contains(kind)).map(str::to_owned);
        endings.chain(kinds).for_each(|name| *tally.entry(name).or_default() += 1);
        *tally.entry("events".into()).or_default() += log.len();
    }
    println!("{} sessions, {} commands, {tally:#?}", heard.len(), marks.lines().count());
    assert!(faults.is_empty(), "{} faults, among them:\n{}", faults.len(), faults[..faults.len().min(20)].join("\n"));
    assert!(unlogged.is_empty(), "{unlogged:?} ran, but their calls were lost");
}

/// What was heard is stored, and each turn since the last kill was heard whole.
fn check_delivery(log: &Events, heard: &Heard, fault: &mut impl FnMut(String)) {
    let heard_events = HashMap::<usize, u64>::from_iter(heard.events.iter().copied());
    if let Some((seq, _)) = heard.events.iter().find(|(seq, print)| log.get(*seq).map(fingerprint) != Some(*print)) {
        fault(format!("event {seq} was heard, and is stored as {:?}", log.get(*seq)));
    }
    let mut in_turn = false;
    for (seq, event) in log.iter().enumerate().skip(heard.killed_at.unwrap_or(0)) {
        in_turn |= event["type"] == "turn/start";
        if in_turn && !heard_events.contains_key(&seq) {
            return fault(format!("{event} was not heard"));
        }
        in_turn &= event["type"] != "turn/end";
    }
    let said = HashSet::<&str>::from_iter(log.all("user/message").into_iter().filter_map(|said| said["id"].as_str()));
    let lost = heard.receipts.iter().filter(|id| !said.contains(id.as_str())).count();
    if lost > heard.cancels {
        fault(format!("{lost} prompts never reached the model, with {} cancels", heard.cancels));
    }
}

/// A turn ends early only for a cause that the test gave it. In any other, each call has the right result.
fn check_turns(log: &Events, heard: &Heard, fault: &mut impl FnMut(String)) {
    let (mut calls, mut wrong, mut aborted) = (HashMap::new(), Vec::new(), 0);
    for event in log.iter() {
        let data = &event["data"];
        match event["type"].as_str().unwrap() {
            "tool/call" => drop(calls.insert(&data["callId"], data)),
            "tool/result" => {
                let Some(call) = calls.get(&data["message"]["source"]["callId"]) else { continue };
                let expected = script::expected(call["name"].as_str().unwrap(), call["arguments"].as_str().unwrap());
                let content = data["message"]["content"].to_string();
                wrong.extend((!content.contains(expected)).then(|| format!("{} gave {content}", call["arguments"])));
            }
            "turn/end" => {
                let (reason, wrong) = (&data["reason"], std::mem::take(&mut wrong));
                let is_scripted = [script::REFUSAL, "MALFORMED"].iter().any(|text| reason.to_string().contains(text));
                match reason["kind"].as_str().unwrap() {
                    "aborted" => aborted += usize::from(!reason.to_string().contains("parent")),
                    "interrupted" if heard.killed_at.is_some() => {}
                    "completed" => wrong.into_iter().for_each(&mut *fault),
                    "error" if is_scripted => wrong.into_iter().for_each(&mut *fault),
                    _ => fault(format!("a turn ended with {reason}")),
                }
            }
            _ => {}
        }
    }
    if aborted > heard.cancels {
        fault(format!("{aborted} turns were aborted, with {} cancels", heard.cancels));
    }
}
