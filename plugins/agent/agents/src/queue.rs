//! The inbox, as a fold of `agent/inbox/spliced`.
//!
//! Each event also says how much is left after it, so the fold starts where the inbox was last empty: usually at
//! the last event, however long the log is. An inbox that stays occupied gets a checkpoint in `keep`.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tenon_sdk::log::{LogEntry, Precondition};
use tenon_sdk::messages::Message;
use tenon_sdk::{Error, EventData, Result, Scope, Session, keep};

use crate::stored;

const MAX_WAITING: usize = 1000;
const CHECKPOINT: &str = "inbox";
const CHECKPOINT_EVERY: usize = 16;

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Target {
    NextStep,
    NextTurn,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Splice {
    target: Target,
    start: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    removed_count: Option<usize>,
    inserted: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    outcome: Option<String>,
    /// The lengths of both queues afterwards. Imported events may lack them.
    left: Option<[usize; 2]>,
}

impl EventData for Splice {
    const TYPE: &str = "agent/inbox/spliced";
}

#[derive(Default)]
pub struct Inbox {
    queues: [Vec<Value>; 2],
    /// The seq of the last splice in the log.
    revision: Option<u64>,
    unlogged: Vec<Splice>,
}

impl Inbox {
    pub fn read(session: &Session) -> Result<Self> {
        let mut page = Vec::from_iter(session.last(Splice::TYPE)?);
        let mut inbox = Self { revision: page.first().map(|event| event.seq), ..Self::default() };
        let (types, seed_length) = ([Splice::TYPE.to_owned()], session.info().seed_length);
        // A session that is only inspected has no `keep`.
        let mut checkpoint: Option<(u64, [Vec<Value>; 2])> = Scope::Session.kept(CHECKPOINT).ok().flatten();
        let mut newest_first = Vec::new();
        'back: while let Some(oldest) = page.first() {
            for event in page.iter().rev() {
                let splice: Splice = event.parse()?;
                // What waited for a fork's parent stays with the parent.
                if event.seq < seed_length || splice.left == Some([0, 0]) {
                    break 'back;
                }
                if let Some((_, queues)) = checkpoint.take_if(|(seq, _)| *seq == event.seq) {
                    inbox.queues = queues;
                    break 'back;
                }
                newest_first.push(splice);
            }
            page = session.read_back(oldest.seq, &types, CHECKPOINT_EVERY as u32)?;
        }
        for splice in newest_first.iter().rev() {
            inbox.apply(splice);
        }
        if checkpoint.is_some() {
            // The inbox has been empty since.
            let _ = keep::put(Scope::Session, CHECKPOINT, None, None);
        } else if newest_first.len() >= CHECKPOINT_EVERY {
            let _ = Scope::Session.keep(CHECKPOINT, &(inbox.revision, &inbox.queues));
        }
        Ok(inbox)
    }

    /// Answers without a fold, which keeps a long queue of later turns from slowing each step.
    pub fn has_nothing_for_next_step(session: &Session) -> Result<bool> {
        Ok(session.latest::<Splice>()?.is_none_or(|last| matches!(last.left, Some([0, _]))))
    }

    /// Logs what `edit` does, as one transaction.
    pub fn change<T>(session: &Session, mut edit: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        crate::until_uncontested(|| {
            let mut inbox = Self::read(session)?;
            let result = edit(&mut inbox)?;
            if !inbox.unlogged.is_empty() {
                let entries = inbox.unlogged.iter().map(LogEntry::of).collect::<Result<Vec<_>>>()?;
                session.append(&entries, Some(&Precondition { type_: Splice::TYPE.into(), seq: inbox.revision }))?;
            }
            Ok(result)
        })
    }

    pub fn messages(&self, target: Target) -> Vec<Message> {
        self.queues[target as usize].iter().map(stored::decode).collect()
    }

    /// Returns the id, which is made from `number`.
    pub fn push(&mut self, target: Target, mut message: Value, number: u64) -> Result<String> {
        let start = self.queues[target as usize].len();
        if start >= MAX_WAITING {
            let message = format!("{MAX_WAITING} messages already wait for this agent; let it catch up, or cancel it");
            return Err(Error::limit("INBOX_FULL", message));
        }
        let id = format!("inbox-{number}");
        message["id"] = id.as_str().into();
        self.record(Splice { target, start, removed_count: None, inserted: vec![message], outcome: None, left: None });
        Ok(id)
    }

    pub fn put_first(&mut self, mut inserted: Vec<Value>, number: u64) {
        for (index, message) in inserted.iter_mut().enumerate() {
            message["id"] = format!("inbox-{number}-{index}").into();
        }
        let target = Target::NextStep;
        self.record(Splice { target, start: 0, removed_count: None, inserted, outcome: None, left: None });
    }

    pub fn claim(&mut self, first_step: bool) -> Vec<Message> {
        let mut claimed = self.remove(Target::NextStep, 0, usize::MAX, None);
        claimed.extend(self.remove(Target::NextTurn, 0, usize::from(first_step), None));
        claimed.iter().map(stored::decode).collect()
    }

    pub fn withdraw(&mut self, id: &str) -> bool {
        [Target::NextStep, Target::NextTurn].into_iter().any(|target| {
            let position = self.queues[target as usize].iter().position(|message| message["id"] == id);
            position.is_some_and(|start| !self.remove(target, start, 1, Some("canceled")).is_empty())
        })
    }

    pub fn clear(&mut self) -> Result<()> {
        for target in [Target::NextStep, Target::NextTurn] {
            self.remove(target, 0, usize::MAX, Some("canceled"));
        }
        Ok(())
    }

    fn remove(&mut self, target: Target, start: usize, at_most: usize, outcome: Option<&str>) -> Vec<Value> {
        let count = at_most.min(self.queues[target as usize].len() - start);
        if count == 0 {
            return Vec::new();
        }
        let outcome = outcome.map(String::from);
        self.record(Splice { target, start, removed_count: Some(count), inserted: Vec::new(), outcome, left: None })
    }

    fn record(&mut self, splice: Splice) -> Vec<Value> {
        let removed = self.apply(&splice);
        self.unlogged.push(Splice { left: Some(self.queues.each_ref().map(Vec::len)), ..splice });
        removed
    }

    /// Returns what was removed. An imported splice may reach past the end.
    fn apply(&mut self, splice: &Splice) -> Vec<Value> {
        let queue = &mut self.queues[splice.target as usize];
        let start = splice.start.min(queue.len());
        let end = start.saturating_add(splice.removed_count.unwrap_or(0)).min(queue.len());
        queue.splice(start..end, splice.inserted.iter().cloned()).collect()
    }
}
