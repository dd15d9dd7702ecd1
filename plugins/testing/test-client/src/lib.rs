//! Stands in for a front end that can ask the user, and that has MCP servers of its own.

use std::collections::BTreeMap;

use serde::Deserialize;
use tenon_sdk::log::LogEntry;
use tenon_sdk::user::questions::{self, Answer, Question};
use tenon_sdk::{Result, Scope, Session, agent::setup, tasks};

tenon_sdk::bind!("tenon:mcp/client@0.1.0" in ["../../sdk/wit", "../../tools/mcp/wit"]);

struct Client;
tenon_sdk::export!(Client: user::questions, agent::setup);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    /// For each time that it is asked: by question, a label or else what the user types.
    answers: Vec<BTreeMap<String, String>>,
    think_ms: u64,
    /// By session.
    servers: BTreeMap<String, serde_json::Value>,
}

impl questions::Guest for Client {
    fn consult(session: &Session, questions: Vec<Question>) -> Result<Option<Vec<Answer>>> {
        let (config, asked) = (tenon_sdk::config::<Config>()?, Scope::Row.kept("asked")?.unwrap_or(0usize));
        Scope::Row.keep("asked", &(asked + 1))?;
        session.append(&[LogEntry::custom("client/asked", &serde_json::json!({ "questions": questions }))?], None)?;
        tasks::sleep(config.think_ms)?;
        let Some(said) = config.answers.get(asked) else { return Ok(None) };
        let answers = questions.into_iter().filter_map(|Question { id, choices, .. }| {
            let text = said.get(&id)?.clone();
            let is_label = choices.iter().any(|choice| choice.label == text);
            Some(Answer {
                id,
                selected: Vec::from_iter(is_label.then(|| text.clone())),
                custom: (!is_label).then_some(text),
                extra: None,
            })
        });
        Ok(Some(answers.collect()))
    }
}

impl setup::Guest for Client {
    fn consult(session: &Session, _resumed: bool) -> Result<Option<String>> {
        let config = tenon_sdk::config::<Config>()?;
        config
            .servers
            .get(&session.id())
            .iter()
            .try_for_each(|servers| tenon::mcp::servers::add(session, &servers.to_string()))?;
        Ok(None)
    }
}
