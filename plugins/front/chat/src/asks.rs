//! Requests for approval and questions, on their way from the call that asks to the call that draws.
//!
//! Each waits in `keep` with a channel for its answer, so it outlasts a swap of this plugin.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tenon_sdk::streams::{self, Receiver, Sender};
use tenon_sdk::tasks::Deadline;
use tenon_sdk::user::approver::{self, Request, Verdict};
use tenon_sdk::user::questions::{self, Answer, Question};
use tenon_sdk::{Parcel, Result, Scope, Session, keep};

use crate::{Plugin, now};

const BELL: &str = "bell";
const PREFIX: &str = "ask/";

#[derive(Serialize, Deserialize)]
pub enum Ask {
    Approval(Request),
    Questions(Vec<Question>),
}

impl approver::Guest for Plugin {
    fn consult(_: &Session, _id: String, request: Request) -> Result<Option<Verdict>> {
        put(&Ask::Approval(request))
    }
}

impl questions::Guest for Plugin {
    fn consult(_: &Session, questions: Vec<Question>) -> Result<Option<Vec<Answer>>> {
        put(&Ask::Questions(questions))
    }
}

/// Waits for the answer. None if no chat is drawing.
fn put<T: DeserializeOwned>(ask: &Ask) -> Result<Option<T>> {
    if keep::get(Scope::Row, BELL)?.is_none() {
        return Ok(None);
    }
    let (sender, receiver) = streams::channel();
    let mut number = now();
    let key = loop {
        let key = format!("{PREFIX}{number:020}");
        match keep::put(Scope::Row, &key, Some(Parcel::json(ask)?.with(&sender)), Some(0)) {
            Err(error) if error.kind == tenon_sdk::ErrorKind::Conflict => number += 1,
            put => break put.map(|()| key)?,
        }
    };
    ring();
    let answer = receiver.receive();
    keep::put(Scope::Row, &key, None, None)?;
    ring();
    answer?.map(|answer| answer.parse()).transpose()
}

/// Nobody hears it during a swap, but a new version looks by itself.
fn ring() {
    let _grace = Deadline::grace(300);
    if let Ok(Some(bell)) = keep::get(Scope::Row, BELL) {
        let _ = bell.value.get::<Sender>(0).and_then(|bell| bell.send(Parcel::empty()));
    }
}

/// It rings when a request comes or goes.
pub fn install_bell() -> Result<Receiver> {
    let (sender, receiver) = streams::channel();
    keep::put(Scope::Row, BELL, Some(Parcel::empty().with(&sender)), None).map(|()| receiver)
}

pub fn pending() -> Result<Vec<String>> {
    keep::keys(Scope::Row, PREFIX)
}

pub fn first() -> Result<Option<(String, Ask)>> {
    let Some(key) = pending()?.into_iter().next() else { return Ok(None) };
    Ok(Scope::Row.kept(&key)?.map(|ask| (key, ask)))
}

/// A request that has been cancelled meanwhile needs no answer.
pub fn answer(key: &str, answer: &impl Serialize) -> Result<()> {
    let Some(kept) = keep::get(Scope::Row, key)? else { return Ok(()) };
    kept.value.get::<Sender>(0)?.send(Parcel::json(answer)?)?;
    keep::put(Scope::Row, key, None, None)
}
