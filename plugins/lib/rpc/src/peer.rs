//! Requests to the client. The asking call waits on a channel, to which `main` hands the response.

use std::hash::{BuildHasher, RandomState};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tenon_sdk::streams::{self, Sender};
use tenon_sdk::tasks::Deadline;
use tenon_sdk::{Error, Parcel, Result, Scope, Session, keep};

use crate::{Outbox, Protocol, Thread};

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Outcome<T> {
    Result(T),
    Error { message: String },
}

/// Sends a request after the session's events so far, and waits for its result.
pub fn ask<P: Protocol, T: DeserializeOwned>(session: &Session, method: &str, params: &Value) -> Result<T> {
    let id = format!("tenon-{:016x}", RandomState::new().hash_one(session.id()));
    let (sender, receiver) = streams::channel();
    keep::put(Scope::Row, &key(&id), Some(Parcel::empty().with(&sender)), None)?;
    let asked = Thread::<P>::with(session, |thread| {
        thread.catch_up()?;
        thread.out.request(&id, method, params);
        Ok(())
    });
    let response = asked.and_then(|()| receiver.receive());
    keep::put(Scope::Row, &key(&id), None, None)?;
    if response.as_ref().is_err_and(Error::is_cancelled) {
        let (_grace, mut out) = (Deadline::grace(200), Outbox::default());
        out.notify("$/cancel_request", json!({ "requestId": id }));
        let _ = out.send();
    }
    match tenon_sdk::parse_bounded(&response?.unwrap_or_else(Parcel::empty).data) {
        Ok(Outcome::Result(result)) => Ok(result),
        Ok(Outcome::Error { message }) => Err(Error::failed("CLIENT_ERROR", message)),
        Err(cause) => {
            Err(Error::failed("CLIENT_ERROR", format!("the client's answer to {method} is not valid: {cause}")))
        }
    }
}

/// A response that nobody waits for any more is dropped.
pub(crate) fn deliver(id: &str, outcome: &str) -> Result<()> {
    let Ok(Some(waiting)) = keep::get(Scope::Row, &key(id)) else { return Ok(()) };
    match waiting.value.get::<Sender>(0)?.send(Parcel::text(outcome)) {
        Err(error) if error.code != "CLOSED" => Err(error),
        _ => keep::put(Scope::Row, &key(id), None, None),
    }
}

fn key(id: &str) -> String {
    format!("asked/{id}")
}
