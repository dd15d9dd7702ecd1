//! What the client does for the agent: tools, approvals and answers.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tenon_rpc::content::{self, Content};
use tenon_sdk::messages::Block;
use tenon_sdk::user::approver::{self, Request, Verdict};
use tenon_sdk::user::questions::{self, Answer, Question};
use tenon_sdk::{Call, Entry, Error, Outcome, Registration, Result, Scope, Session, registry, tool, tools};

use crate::{Progress, Server};

const CAPABILITIES: &str = "capabilities";

/// A client is asked only what it has offered to answer, since any other would leave the agent waiting.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Capabilities {
    approvals: bool,
    questions: bool,
    pub await_subagents: bool,
}

impl Capabilities {
    pub fn keep(&self) -> Result<()> {
        Scope::Row.keep(CAPABILITIES, self)
    }

    pub fn offered() -> Result<Self> {
        Ok(Scope::Row.kept(CAPABILITIES)?.unwrap_or_default())
    }
}

#[derive(Deserialize)]
pub struct Tools {
    tools: Vec<Definition>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Definition {
    #[serde(skip_serializing)]
    name: String,
    description: String,
    parameters: Map<String, Value>,
    #[serde(default)]
    parallel: bool,
    #[serde(default)]
    read_only: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    timeout_ms: Option<u64>,
}

/// Replaces the client's tools.
pub fn register(Tools { tools }: Tools) -> Result<()> {
    let registration = |tool: &Definition| {
        if tool.parameters.get("type").is_none_or(|kind| kind != "object") {
            let message = format!(r#"the parameters of {} must be a schema with "type": "object""#, tool.name);
            return Err(Error::invalid("INVALID_PARAMS", message));
        }
        Ok(Registration::new(tool::KIND, &tool.name, json!(tool)))
    };
    registry::publish(Scope::Row, "client", &tools.iter().map(registration).collect::<Result<Vec<_>>>()?)
}

impl tools::tool::Guest for Server {
    fn invoke(tool: &Entry, call: &Call) -> Result<Outcome> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Returned {
            content: Vec<Content>,
            #[serde(default)]
            is_error: bool,
            value: Option<Value>,
        }
        let (session, arguments) = (call.session()?, call.json()?);
        let params =
            json!({ "sessionId": session.id(), "callId": call.id(), "name": tool.name(), "arguments": arguments });
        let Returned { content, is_error, value } = tenon_rpc::ask::<Progress, _>(&session, "tool/call", &params)?;
        let content = content::blocks(&session, content)?;
        let error = is_error.then(|| Error::failed("TOOL_FAILED", Block::join_text(&content)));
        Ok(Outcome { error, value: value.map(|value| value.to_string()), ..Outcome::new(content) })
    }
}

impl approver::Guest for Server {
    fn consult(session: &Session, id: String, request: Request) -> Result<Option<Verdict>> {
        if !Capabilities::offered()?.approvals {
            return Ok(None);
        }
        let extra: Value = serde_json::from_str(request.extra.as_deref().unwrap_or("{}")).unwrap_or_default();
        let params = json!({
            "sessionId": session.id(),
            "approvalId": id,
            "toolName": request.tool,
            "callId": request.call_id,
            "reason": request.reason,
            "preview": request.preview,
            "format": extra["format"],
            "rule": request.rule,
        });
        let answer: Value = tenon_rpc::ask::<Progress, _>(session, "approval/request", &params)?;
        Ok(Some(match answer["outcome"].as_str() {
            Some("allowed-once") => Verdict::AllowedOnce,
            Some("allowed-for-session") => Verdict::AllowedForSession,
            _ => Verdict::Rejected,
        }))
    }
}

impl questions::Guest for Server {
    fn consult(session: &Session, questions: Vec<Question>) -> Result<Option<Vec<Answer>>> {
        #[derive(Deserialize)]
        struct Answers {
            answers: Vec<Given>,
        }
        #[derive(Deserialize)]
        struct Given {
            id: String,
            #[serde(default)]
            selected: Vec<String>,
            custom: Option<String>,
        }
        if !Capabilities::offered()?.questions {
            return Ok(None);
        }
        let questions =
            questions.into_iter().map(|Question { id, text, header, detail, choices, multi_select, .. }| {
                json!({
                    "id": id, "text": text, "header": header, "detail": detail, "choices": choices,
                    "multiSelect": multi_select,
                })
            });
        let params = json!({ "sessionId": session.id(), "questions": Vec::from_iter(questions) });
        let Answers { answers } = tenon_rpc::ask::<Progress, _>(session, "questions/request", &params)?;
        Ok(Some(
            answers
                .into_iter()
                .map(|Given { id, selected, custom }| Answer { id, selected, custom, extra: None })
                .collect(),
        ))
    }
}
