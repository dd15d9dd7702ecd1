//! Delivers emitted events: to each listener in order for each session, one call in flight, and
//! never making the sender wait. For log events the queue is only a cursor.

use std::collections::VecDeque;
use std::sync::Arc;

use wasmtime::component::Val;

use super::{Agent, Part};
use crate::Kernel;
use crate::call::{Cancel, Frame, Payload, Scope, invoke};
use crate::imports::wit::log::Event;
use crate::plugin::SESSION_EVENT;
use crate::tree::{Mount, RowState};

const MAX_QUEUED: usize = 10_000;
const BATCH: usize = 256;

#[derive(Default)]
pub(crate) struct Mailbox {
    letters: VecDeque<Letter>,
    /// Log events before this seq have been delivered, or were not wanted.
    cursor: u64,
    following: bool,
    delivering: bool,
}

enum Letter {
    Emitted {
        interface: Arc<str>,
        arguments: Payload,
        sender: Option<Arc<Mount>>,
        depth: u32,
    },
    /// The log has events after the cursor.
    Log,
}

pub(crate) fn emit(
    kernel: &Arc<Kernel>,
    scope: &Scope,
    sender: Option<&Frame>,
    interface: &Arc<str>,
    arguments: &Payload,
) {
    for listener in kernel.tree().listeners(scope, interface) {
        // Depth carries over, so that listeners which emit to each other come to an end.
        let (sender, depth) = (sender.map(|frame| frame.mount.clone()), sender.map_or(0, |frame| frame.depth + 1));
        let letter = Letter::Emitted { interface: interface.clone(), arguments: arguments.clone(), sender, depth };
        post(kernel, scope, &listener.row, |mailbox| {
            if mailbox.letters.len() < MAX_QUEUED {
                mailbox.letters.push_back(letter);
            } else {
                listener.row.stats.failures.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
                tracing::info!(plugin = listener.row.id, "lost a `{interface}` event, as {MAX_QUEUED} are waiting");
            }
        });
    }
}

/// The log has events for this listener, from `first` on.
pub(super) fn follow(agent: &Arc<Agent>, row: &Arc<RowState>, first: u64) {
    post(&agent.kernel, &Scope::of(agent), row, |mailbox| {
        if !mailbox.following {
            mailbox.following = true;
            mailbox.cursor = mailbox.cursor.max(first);
            mailbox.letters.push_back(Letter::Log);
        }
    });
}

fn post(kernel: &Arc<Kernel>, scope: &Scope, row: &Arc<RowState>, add: impl FnOnce(&mut Mailbox)) {
    let Ok(part) = scope.agent.as_ref().map_or_else(|| Ok(row.part.clone()), |agent| agent.part(row)) else { return };
    let mut mailbox = part.mailbox.lock();
    add(&mut mailbox);
    if !std::mem::replace(&mut mailbox.delivering, true) {
        let tracker = scope.agent.as_ref().map_or(&kernel.deliveries, |agent| &agent.deliveries);
        tracker.spawn(deliver(kernel.clone(), scope.clone(), row.clone(), part.clone()));
    }
}

async fn deliver(kernel: Arc<Kernel>, scope: Scope, row: Arc<RowState>, part: Arc<Part>) {
    // Delivery goes on while its session closes, so it answers to the row alone.
    let cancel: &Cancel = &row.part.cancel;
    loop {
        let (mount, letter) = {
            let mut mailbox = part.mailbox.lock();
            let next = kernel.tree().mount_of(&row).cloned().zip(mailbox.letters.pop_front());
            mailbox.delivering = next.is_some();
            let Some(next) = next else { return };
            next
        };
        let (interface, arguments, sender, depth) = match letter {
            Letter::Emitted { interface, arguments, sender, depth } => (interface, arguments, sender, depth),
            Letter::Log => match scope.agent.as_ref().and_then(|agent| next_events(agent, &mount, &part)) {
                Some(arguments) => (SESSION_EVENT.into(), arguments, None, 0),
                None => continue,
            },
        };
        let mut frame = Frame::root(&kernel, mount, scope.clone(), cancel.clone()).called_by(sender);
        frame.depth = depth;
        if let Err(error) = invoke(frame, &interface, "notify", arguments).await
            && !cancel.is_cancelled()
        {
            tracing::warn!("{error}");
        }
    }
}

fn next_events(agent: &Arc<Agent>, listener: &Mount, part: &Part) -> Option<Payload> {
    let mut mailbox = part.mailbox.lock();
    let events = agent.log.advance(&mut mailbox.cursor, &listener.events, BATCH).unwrap_or_else(|error| {
        tracing::warn!("plugin `{}` misses some events: {error}", listener.row.id);
        Vec::new()
    });
    mailbox.following = !events.is_empty() && agent.log.has_since(mailbox.cursor, &listener.events);
    if mailbox.following {
        mailbox.letters.push_front(Letter::Log);
    }
    drop(mailbox);
    let events: Vec<_> = events.into_iter().map(|event| event_value(event.into())).collect();
    (!events.is_empty()).then(|| Payload::default().borrow(agent.clone()).value(Val::List(events)))
}

fn event_value(event: Event) -> Val {
    let optional = |text: Option<String>| Val::Option(text.map(|text| Box::new(Val::String(text))));
    Val::Record(vec![
        ("seq".into(), Val::U64(event.seq)),
        ("time".into(), Val::U64(event.time)),
        ("type".into(), Val::String(event.type_)),
        ("data".into(), Val::String(event.data)),
        ("author".into(), optional(event.author)),
        ("extra".into(), optional(event.extra)),
    ])
}
