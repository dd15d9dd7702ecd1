//! A step's request: choosing the model, logging what it is sent, and logging its reply as it arrives.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tenon_reply::Answer;
use tenon_sdk::agent::request_error::{self, Failure};
use tenon_sdk::llm::{models, types::ModelInfo};
use tenon_sdk::log::LogEntry;
use tenon_sdk::messages::CallConfig;
use tenon_sdk::{EventData, Next, Result, Session, agent::request, context};

/// Asks until an attempt succeeds, or fails with no listener wanting another.
pub fn model(session: &Session) -> Result<(Answer, CallConfig)> {
    let mut attempt = 0;
    loop {
        attempt += 1;
        let config = prepare(session)?;
        let reply = models::send(&session.request(None)?);
        let error =
            match tenon_reply::receive(reply, |chunks| session.append(&[LogEntry::Chunks(chunks)], None).map(drop))? {
                Ok(answer) => return Ok((answer, config)),
                Err(error) => error,
            };
        let failure = Failure { config, error, attempt, extra: None };
        if context::cancelled().is_some() || !request_error::intercept(&Next::new(), session, &failure, false)? {
            return Err(failure.error);
        }
    }
}

/// Logs the header, and the route if it has changed.
fn prepare(session: &Session) -> Result<CallConfig> {
    // An imported log names the routes of another machine.
    let last = session.last(Route::TYPE)?.filter(|event| event.author.is_some());
    let last: Option<Route> = last.map(|event| event.parse()).transpose()?;
    let model = models::resolve(&request::intercept(&Next::new(), session, &propose(session, last.as_ref())?)?)?;
    let route = Route::of(&model);

    crate::header::log(session, &model.config)?;
    if last.as_ref() != Some(&route) {
        session.record(&route)?;
    }
    Ok(model.config)
}

/// The model in the agent's options, else the one that the session has used, else the user's default.
fn propose(session: &Session, last: Option<&Route>) -> Result<CallConfig> {
    let options: Options = session.latest()?.unwrap_or_default();
    let name = options.model.or(last.map(|last| format!("{}/{}", last.provider, last.model))).unwrap_or_default();
    let (reasoning_effort, max_tokens) = (options.reasoning_effort, options.max_output_tokens);
    let mut config = CallConfig { reasoning_effort, max_tokens, ..CallConfig::named(&name) };
    // Listeners see the default by name. If there is none, one of them may still choose a model.
    if config.provider.is_empty()
        && let Ok(default) = models::resolve(&config)
    {
        (config.provider, config.model) = (default.config.provider, default.config.model);
    }
    Ok(config)
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Options {
    model: Option<String>,
    reasoning_effort: Option<String>,
    max_output_tokens: Option<u32>,
}

impl EventData for Options {
    const TYPE: &str = "agent/options";
}

/// The facts about a model that readers of the log need, as they were when it was asked.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Route {
    provider: String,
    model: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    context_window: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    price: Option<Value>,
}

impl Route {
    fn of(model: &ModelInfo) -> Self {
        let extra = model.extra.as_deref().and_then(|extra| serde_json::from_str::<Value>(extra).ok());
        Self {
            provider: model.config.provider.clone(),
            model: model.config.model.clone(),
            context_window: model.context_window,
            price: extra.and_then(|extra| extra.get("price").filter(|price| price.is_object()).cloned()),
        }
    }
}

impl EventData for Route {
    const TYPE: &str = "request/context";
}
