//! Approvals and the agent's questions, put to the user in the editor.

use serde_json::{Map, Value, json};
use tenon_front::text::{one_line, scrub};
use tenon_rpc::followed;
use tenon_sdk::user::approver::{self, Request, Verdict};
use tenon_sdk::user::questions::{self, Answer, Choice, Question};
use tenon_sdk::{Error, Result, Session};

use crate::calls::{self, fenced, markdown};
use crate::{Acp, Client, Conversation, Shown, updates};

impl approver::Guest for Acp {
    fn consult(session: &Session, id: String, request: Request) -> Result<Option<Verdict>> {
        if followed(&session.id()).is_none() {
            return Ok(None);
        }
        let extra: Value = serde_json::from_str(request.extra.as_deref().unwrap_or("{}")).unwrap_or_default();
        let language = match extra["format"].as_str() {
            Some("command") => "sh",
            Some(format @ ("diff" | "json")) => format,
            _ => "",
        };
        let content = [fenced("", &scrub(&request.reason)), fenced(language, &request.preview)]
            .map(|text| json!(markdown(&text)));
        let mut call = json!({ "toolCallId": request.call_id.as_ref().unwrap_or(&id), "content": content });
        if request.call_id.is_none() {
            (call["title"], call["kind"]) = (request.tool.as_str().into(), calls::kind(&request.tool).into());
        }
        let always = request.rule.map(|rule| format!("Allow for this session: {}", one_line(&rule, 200)));
        let options = [
            Some(option("allow-once", "Allow", "allow_once")),
            always.as_ref().map(|name| option("allow-always", name, "allow_always")),
            Some(option("reject-once", "Reject", "reject_once")),
        ];
        let verdict = match choose(session, call, options.into_iter().flatten().collect())?.as_deref() {
            None => return Ok(Some(Verdict::Cancelled)),
            Some("allow-once") => Verdict::AllowedOnce,
            Some("allow-always") if always.is_some() => Verdict::AllowedForSession,
            Some(_) => Verdict::Rejected,
        };
        match request.call_id {
            None => conclude(session, &id, if verdict == Verdict::Rejected { "failed" } else { "completed" })?,
            Some(id) if verdict != Verdict::Rejected => conclude(session, &id, "in_progress")?,
            Some(_) => {}
        }
        Ok(Some(verdict))
    }
}

fn option(id: &str, name: &str, kind: &str) -> Value {
    json!({ "optionId": id, "name": name, "kind": kind })
}

/// The id of the option that the user picks, or none if the request was cancelled.
fn choose(session: &Session, call: Value, options: Vec<Value>) -> Result<Option<String>> {
    let params = json!({ "sessionId": session.id(), "toolCall": call, "options": options });
    let answer: Value = tenon_rpc::ask::<Shown, _>(session, "session/request_permission", &params)?;
    let outcome = &answer["outcome"];
    Ok((outcome["outcome"] == "selected").then(|| outcome["optionId"].as_str().unwrap_or_default().into()))
}

/// Takes the call that a request was about out of its waiting state.
fn conclude(session: &Session, id: &str, status: &str) -> Result<()> {
    Conversation::with(session, |conversation| {
        updates::send(conversation, "tool_call_update", json!({ "toolCallId": id, "status": status }));
        Ok(())
    })
}

impl questions::Guest for Acp {
    fn consult(session: &Session, questions: Vec<Question>) -> Result<Option<Vec<Answer>>> {
        let fits_buttons = |question: &Question| !question.choices.is_empty();
        // A form has no room for Markdown, such as a plan.
        let has_detail = questions.iter().any(|question| question.detail.is_some());
        match (Client::current().forms, questions.iter().all(fits_buttons)) {
            _ if followed(&session.id()).is_none() => Ok(None),
            (forms, true) if has_detail || !forms => {
                questions.iter().map(|question| by_buttons(session, question)).collect::<Result<_>>().map(Some)
            }
            (true, _) => by_form(session, &questions).map(Some),
            (false, _) => Ok(None),
        }
    }
}

fn by_buttons(session: &Session, question: &Question) -> Result<Answer> {
    let id = format!("question-{}-{}", session.position().next_seq, question.id);
    let explained = question.choices.iter().filter_map(|choice| {
        choice.description.as_ref().map(|description| format!("- **{}**: {description}", choice.label))
    });
    let text = Vec::from_iter(question.detail.iter().cloned().chain(explained)).join("\n\n");
    let content = Vec::from_iter((!text.is_empty()).then(|| markdown(&text)));
    let call = json!({ "toolCallId": id, "title": question.text, "kind": "other", "content": content });
    let choices = question.choices.iter().map(|choice| option(&choice.label, &choice.label, "allow_once"));
    let picked = choose(session, call, choices.collect())?;
    conclude(session, &id, if picked.is_some() { "completed" } else { "failed" })?;
    let picked = picked.ok_or_else(|| Error::cancelled("ASK_CANCELLED", "the user did not answer"))?;
    Ok(Answer {
        id: question.id.clone(),
        selected: among(&question.choices, &picked.into()),
        custom: None,
        extra: None,
    })
}

/// The question at position N has the fields `choice-N` and `text-N`.
fn by_form(session: &Session, questions: &[Question]) -> Result<Vec<Answer>> {
    let mut fields = Map::new();
    for (at, Question { text, detail, choices, multi_select, .. }) in questions.iter().enumerate() {
        let option = |Choice { label, description, .. }: &Choice| json!({ "const": label, "title": label, "description": description });
        let options = Vec::from_iter(choices.iter().map(option));
        let mut own = json!({ "type": "string", "title": text, "description": detail });
        if !options.is_empty() {
            let mut field = std::mem::replace(&mut own, json!({ "type": "string", "title": "Or in your own words" }));
            if *multi_select {
                (field["type"], field["items"]) = ("array".into(), json!({ "anyOf": options }));
            } else {
                field["oneOf"] = options.into();
            }
            fields.insert(format!("choice-{at}"), field);
        }
        fields.insert(format!("text-{at}"), own);
    }
    let message = if let [only] = questions { &only.text } else { "The agent has questions for you" };
    let schema = json!({ "type": "object", "properties": fields });
    let params = json!({ "sessionId": session.id(), "mode": "form", "message": message, "requestedSchema": schema });
    let reply: Value = tenon_rpc::ask::<Shown, _>(session, "elicitation/create", &params)?;
    let filled = if reply["action"] == "accept" { &reply["content"] } else { &Value::Null };
    let answer = |(at, question): (usize, &Question)| Answer {
        id: question.id.clone(),
        selected: among(&question.choices, &filled[format!("choice-{at}")]),
        custom: filled[format!("text-{at}")].as_str().filter(|text| !text.trim().is_empty()).map(Into::into),
        extra: None,
    };
    Ok(questions.iter().enumerate().map(answer).collect())
}

/// The labels of the choices that `picked`, a label or a list of them, names.
fn among(choices: &[Choice], picked: &Value) -> Vec<String> {
    let picked = picked.as_array().map_or(std::slice::from_ref(picked), Vec::as_slice);
    choices.iter().map(|choice| choice.label.clone()).filter(|label| picked.iter().any(|it| it == label)).collect()
}
