//! The `approval` service. Whatever goes wrong, the answer is not an approval.

use serde::Deserialize;
use serde_json::{Value, json};
use tenon_sdk::log::LogEntry;
use tenon_sdk::user::approval::{Guest, Request, Verdict};
use tenon_sdk::user::approver;
use tenon_sdk::{Result, Scope, Session, context, keep, store};

/// In the session's store, which a fork or an import does not copy.
const RULES: &str = "rules";

#[derive(Deserialize)]
struct Config {
    policy: Option<String>,
}

struct Plugin;
tenon_sdk::export!(Plugin: user::approval);

impl Guest for Plugin {
    fn ask(session: &Session, request: Request) -> Result<Verdict> {
        // One question at a time: its answer may cover those that wait.
        let Ok(_lock) = keep::acquire(Scope::Session, "asking") else { return Ok(Verdict::Cancelled) };
        let stored = store::get(Scope::Session, RULES)?;
        let mut rules: Vec<(String, String)> = serde_json::from_str(stored.as_ref().map_or("[]", |it| &it.value))?;
        let rule = context::caller().zip(request.rule.clone());
        if rule.as_ref().is_some_and(|rule| rules.contains(rule)) {
            return Ok(Verdict::AllowedForSession);
        }

        let id = format!("approval-{}", session.position().next_seq);
        session.append(&[LogEntry::custom("approval/asked", &asked(&id, &request))?], None)?;
        let verdict = match decide(session, &id, &request) {
            _ if context::cancelled().is_some() => Verdict::Cancelled,
            Ok(Verdict::AllowedForSession) if rule.is_none() => Verdict::AllowedOnce,
            Ok(verdict) => verdict,
            Err(error) => {
                tenon_sdk::warn(error.context("could not ask for approval"));
                Verdict::Unavailable
            }
        };
        let decided = json!({ "id": id, "outcome": outcome(verdict) });
        session.append(&[LogEntry::custom("approval/decided", &decided)?], None)?;
        if verdict != Verdict::Cancelled {
            session.commit()?;
        }
        if verdict == Verdict::AllowedForSession {
            rules.extend(rule);
            store::put(Scope::Session, RULES, Some(&serde_json::to_string(&rules)?), None)?;
        }
        Ok(verdict)
    }
}

fn decide(session: &Session, id: &str, request: &Request) -> Result<Verdict> {
    let unattended = session.info().depth > 0
        || session.options()?.permission.as_deref() == Some("danger-full-access")
        || tenon_sdk::config::<Config>()?.policy.as_deref() == Some("never");
    if unattended {
        return Ok(Verdict::Rejected);
    }
    let answer = approver::consult(session, id, request)?;
    if answer.is_none() {
        let remedy = request.remedy.as_ref().map(|remedy| format!("; to allow it, use {remedy}")).unwrap_or_default();
        tenon_sdk::warn(format!(
            "{} needs approval ({}), and nobody can be asked{remedy}",
            request.tool, request.reason
        ));
    }
    Ok(answer.unwrap_or(Verdict::Unavailable))
}

fn asked(id: &str, request: &Request) -> Value {
    let extra: Value = request.extra.as_ref().and_then(|extra| serde_json::from_str(extra).ok()).unwrap_or_default();
    let mut data = json!({
        "id": id,
        "toolName": request.tool,
        "callId": request.call_id,
        "reason": request.reason,
        "preview": request.preview,
        "format": extra["format"],
        "rule": request.rule,
        "remedy": request.remedy,
    });
    tenon_sdk::tool::drop_nulls(&mut data);
    data
}

fn outcome(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::AllowedOnce => "allowed-once",
        Verdict::AllowedForSession => "allowed-for-session",
        Verdict::Rejected => "rejected",
        Verdict::Cancelled => "cancelled",
        Verdict::Unavailable => "unavailable",
    }
}
