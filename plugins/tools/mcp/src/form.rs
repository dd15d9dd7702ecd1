//! Elicitation: a server's form, put to the user as questions.

use serde_json::{Map, Value, json};
use tenon_commands::is_ready;
use tenon_sdk::tasks::{self, Owner, Task};
use tenon_sdk::user::questions::{self, Answer, Choice, Question};
use tenon_sdk::{Parcel, Result, Scope, keep};

use crate::config::Server;
use crate::link::{Link, key};

const MAX_FIELDS: usize = 30;
/// The last question. A field's id starts with a dot.
const CONFIRM: &str = "confirm";
const SEND: &str = "Send";

/// The task that waits for the user, if this server has one.
pub fn open_form(server: &Server) -> Result<Option<Task>> {
    let task = keep::get(Scope::Session, &key("form", server))?.map(|kept| kept.value.get::<Task>(0)).transpose()?;
    Ok(task.filter(|task| !is_ready(&task.ready()).unwrap_or(false)))
}

pub fn start(link: &Link, request: &Value) -> Result<()> {
    if open_form(&link.server)?.is_some() {
        return link.answer(request, json!({ "action": "cancel" }));
    }
    let task = tasks::spawn("form", link.pack_with(request)?, Owner::Session)?;
    keep::put(Scope::Session, &key("form", &link.server), Some(Parcel::empty().with(&task)), None)
}

pub fn run(link: &Link, request: &Value) -> Result<()> {
    let result = fill_in(&link.server, &request["params"]).ok().flatten().unwrap_or(json!({ "action": "cancel" }));
    // The server may follow the answer with its next form at once.
    keep::put(Scope::Session, &key("form", &link.server), None, None)?;
    link.answer(request, result)
}

/// None if nobody was asked, or the answers do not make a valid form.
fn fill_in(server: &Server, form: &Value) -> Result<Option<Value>> {
    let (session, schema) = (crate::session()?, &form["requestedSchema"]);
    let fields =
        schema["properties"].as_object().filter(|fields| fields.len() <= MAX_FIELDS && session.info().depth == 0);
    let Some(fields) = fields else { return Ok(None) };
    let question = |id: String, text: String, labels: Vec<String>, multi_select| Question {
        id,
        text,
        header: Some(format!("MCP server {}", server.name)),
        detail: None,
        choices: labels.into_iter().map(|label| Choice { label, description: None, extra: None }).collect(),
        multi_select,
        extra: None,
    };
    let mut asked = Vec::from_iter(fields.iter().map(|(name, field)| {
        let mut text = field["title"].as_str().unwrap_or(name).to_owned();
        text.extend(field["description"].as_str().map(|description| format!(": {description}")));
        text.extend(field.get("default").map(|default| format!(" (default: {})", spelled(default))));
        question(format!(".{name}"), text, choices(field), field["type"] == "array")
    }));
    asked.push(question(CONFIRM.into(), "Send this to the server?".into(), vec![SEND.into(), "Decline".into()], false));
    asked[0].text = format!("{}\n{}", form["message"].as_str().unwrap_or_default(), asked[0].text);

    let Some(answers) = questions::consult(&session, &asked)? else { return Ok(None) };
    let answer_to = |id: &str| answers.iter().find(|answer| answer.id == id);
    if answer_to(CONFIRM).is_none_or(|answer| answer.selected != [SEND]) {
        return Ok(Some(json!({ "action": "decline" })));
    }
    let mut content = Map::new();
    for (name, field) in fields {
        let is_required = schema["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
        match answer_to(&format!(".{name}")).and_then(|answer| value(field, answer)).or(field.get("default").cloned()) {
            Some(Value::Null) | None if !is_required && field.get("default").is_none() => {}
            Some(Value::Null) | None => {
                tenon_sdk::warn(format!(
                    "the form of the MCP server {} was not sent, as {name} has no valid value",
                    server.name
                ));
                return Ok(None);
            }
            Some(value) => drop(content.insert(name.clone(), value)),
        }
    }
    Ok(Some(json!({ "action": "accept", "content": content })))
}

fn choices(field: &Value) -> Vec<String> {
    if field["type"] == "boolean" {
        return vec!["true".into(), "false".into()];
    }
    let item = field.get("items").unwrap_or(field);
    let listed = ["enum", "oneOf", "anyOf"].into_iter().filter_map(|key| item[key].as_array()).flatten();
    listed.map(|choice| spelled(choice.get("const").unwrap_or(choice))).collect()
}

fn spelled(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// None for a question that was skipped, and null for an answer of the wrong type.
fn value(field: &Value, answer: &Answer) -> Option<Value> {
    let typed = answer.custom.iter().map(|text| text.trim()).filter(|text| !text.is_empty());
    let given = Vec::from_iter(answer.selected.iter().map(String::as_str).chain(typed));
    let first = *given.first()?;
    Some(match field["type"].as_str() {
        Some("array") => json!(given),
        Some("boolean") => json!(first.to_lowercase().parse::<bool>().ok()),
        Some("integer") => json!(first.parse::<i64>().ok()),
        Some("number") => json!(first.parse::<f64>().ok()),
        _ => json!(first),
    })
}
