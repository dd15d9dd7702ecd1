//! Approvals and questions that wait for the user. They belong to the row, so they outlast a page and a swap.

use serde::Deserialize;
use serde_json::{Value, json};
use tenon_sdk::streams::{self, Sender};
use tenon_sdk::user::approver::{self, Request, Verdict};
use tenon_sdk::user::questions::{self, Answer, Question};
use tenon_sdk::{Error, Parcel, Result, Scope, Session, keep};
use tenon_web_kit::{WebRequest, WebResponse, json_body, unguessable};

use crate::{Api, bell, done, live};

const PREFIX: &str = "prompt/";

/// A session's id has no control characters.
fn key(session: &str, id: &str) -> String {
    format!("{PREFIX}{session}\n{id}")
}

pub fn pending(session: &str) -> Result<Vec<Value>> {
    let keys = keep::keys(Scope::Row, &key(session, ""))?;
    keys.iter().filter_map(|key| Scope::Row.kept(key).transpose()).collect()
}

/// The sessions that wait for an answer.
pub fn waiting() -> Result<Vec<String>> {
    let mut ids: Vec<String> =
        live::ids_under(PREFIX)?.iter().flat_map(|key| key.lines().next()).map(Into::into).collect();
    ids.dedup();
    Ok(ids)
}

pub fn drop_all(session: &str) -> Result<()> {
    keep::keys(Scope::Row, &key(session, ""))?.iter().try_for_each(|key| keep::put(Scope::Row, key, None, None))
}

/// Shows the prompt until it is answered or the call is cancelled.
fn ask(session: &Session, id: &str, mut prompt: Value) -> Result<Option<Parcel>> {
    let (session, (sender, receiver)) = (session.id(), streams::channel());
    let show = |prompt| {
        keep::put(Scope::Row, &key(&session, id), prompt, None).and(bell::ring(&session)).and(bell::announce())
    };
    prompt["id"] = id.into();
    show(Some(Parcel::json(&prompt)?.with(&sender)))?;
    drop(sender);
    let reply = receiver.receive();
    show(None).and(reply)
}

fn parsed(extra: Option<&str>) -> Value {
    extra.and_then(|extra| serde_json::from_str(extra).ok()).unwrap_or_default()
}

impl approver::Guest for Api {
    fn consult(session: &Session, id: String, request: Request) -> Result<Option<Verdict>> {
        let Request { tool, call_id, reason, preview, rule, extra, .. } = request;
        let prompt = json!({
            "kind": "approval",
            "toolName": tool,
            "callId": call_id,
            "reason": reason,
            "preview": preview,
            "format": parsed(extra.as_deref())["format"],
            "rule": rule,
        });
        ask(session, &id, prompt)?.map(|reply| reply.parse()).transpose()
    }
}

impl questions::Guest for Api {
    fn consult(session: &Session, questions: Vec<Question>) -> Result<Option<Vec<Answer>>> {
        let describe = |question: &Question| {
            json!({
                "id": question.id,
                "text": question.text,
                "header": question.header,
                "detail": question.detail,
                "choices": question.choices,
                "multiSelect": question.multi_select,
                "extra": parsed(question.extra.as_deref()),
            })
        };
        let prompt = json!({ "kind": "questions", "questions": Vec::from_iter(questions.iter().map(describe)) });
        let id = format!("questions-{}-{:.8}", session.position().next_seq, unguessable()?);
        let Some(reply) = ask(session, &id, prompt)? else { return Ok(None) };
        // Each question gets one answer, in its order, and an empty one if it was skipped.
        let given: Vec<Answer> = reply.parse()?;
        let answer = |Question { id, .. }: Question| {
            given.iter().find(|answer| answer.id == id).cloned().unwrap_or(Answer {
                id,
                selected: Vec::new(),
                custom: None,
                extra: None,
            })
        };
        Ok(Some(questions.into_iter().map(answer).collect()))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Reply {
    outcome: Option<String>,
    answers: Option<Vec<Answer>>,
}

pub fn answer(request: &WebRequest, path: &[String]) -> Result<WebResponse> {
    let (key, Reply { outcome, answers }) = (key(&path[0], &path[1]), json_body(request)?);
    let gone =
        || Error::not_found("NO_PROMPT", "nothing waits for this answer; it was given already, or the turn ended");
    let kept = keep::get(Scope::Row, &key)?.ok_or_else(gone)?;
    let (prompt, invalid) = (kept.value.parse::<Value>()?, |message| Error::invalid("INVALID_ANSWER", message));
    let reply = match (prompt["questions"].as_array(), outcome.as_deref(), answers) {
        (None, Some("allowed-once"), _) => Parcel::json(&Verdict::AllowedOnce)?,
        (None, Some("allowed-for-session"), _) => Parcel::json(&Verdict::AllowedForSession)?,
        (None, Some("rejected"), _) => Parcel::json(&Verdict::Rejected)?,
        (None, ..) => return Err(invalid("`outcome` must be allowed-once, allowed-for-session or rejected")),
        (Some(asked), _, Some(answers)) if answers.iter().all(|answer| fits(asked, answer)) => Parcel::json(&answers)?,
        (Some(_), ..) => return Err(invalid("each of `answers` must name a question, and select among its labels")),
    };
    // Of two pages that answer at once, one is told that it came too late.
    keep::put(Scope::Row, &key, None, Some(kept.revision)).map_err(|_| gone())?;
    kept.value.get::<Sender>(0)?.send(reply).map_err(|_| gone())?;
    Ok(done())
}

fn fits(asked: &[Value], answer: &Answer) -> bool {
    asked.iter().find(|question| question["id"] == answer.id).is_some_and(|question| {
        let is_offered =
            |label: &String| question["choices"].as_array().into_iter().flatten().any(|it| it["label"] == *label);
        answer.selected.iter().all(is_offered) && (answer.selected.len() <= 1 || question["multiSelect"] == true)
    })
}
