//! An adapter that plays a script from its configuration. While it is enabled it is the default model.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use tenon_sdk::llm::adapter;
use tenon_sdk::log::Request;
use tenon_sdk::messages::{CallDelta, Chunk, Delta, Finish, FinishReason, Source, Usage};
use tenon_sdk::streams::{self, Reply, ReplyWriter};
use tenon_sdk::{Entry, Error, Parcel, Registration, Result, Scope, lifecycle, logged, tasks, worker};

const NAME: &str = "replay";
const CURSOR_KEY: &str = "cursor";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    script: Vec<Line>,
    aside: BTreeMap<String, String>,
    delay_ms: u64,
    context_window: Option<u32>,
}

/// One reply.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Line {
    /// Text that must have come since the model last spoke.
    expect: Option<String>,
    reasoning: String,
    text: String,
    calls: Vec<Call>,
    finish: Option<Cut>,
    error: Option<logged::Failure>,
    usage: Option<logged::Usage>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Call {
    id: Option<String>,
    name: String,
    /// A string goes as it is, so it need not be JSON.
    #[serde(default)]
    arguments: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Cut {
    MaxTokens,
}

pub struct Replay;

tenon_sdk::export!(Replay: lifecycle, worker, llm::adapter);

impl lifecycle::Guest for Replay {
    fn activate(config: String) -> Result<Vec<Registration>> {
        let config: Config = tenon_sdk::parse_config(&config)?;
        let model = json!({ "id": "script", "contextWindow": config.context_window, "input": ["text", "image"] });
        let route = json!({ "api": NAME, "default": true, "models": [model] });
        Ok(vec![Registration::new("llm/adapter", NAME, json!({})), Registration::new("llm/route", NAME, route)])
    }
}

impl adapter::Guest for Replay {
    fn send(_adapter: &Entry, _route: String, request: &Request) -> Result<Reply> {
        streams::produce_reply("play", Parcel::empty().with(request))
    }

    fn discover(_adapter: &Entry, _route: String) -> Result<Vec<String>> {
        Ok(vec![json!({ "id": "script" }).to_string()])
    }
}

impl worker::Guest for Replay {
    fn run(_name: String, input: Parcel) -> Result<Parcel> {
        let (request, writer): (Request, ReplyWriter) = (input.get(0)?, input.last()?);
        let mut config: Config = tenon_sdk::config()?;
        let (number, line) = match request.purpose() {
            Some(purpose) => {
                let text = config.aside.remove(&purpose).unwrap_or_else(|| format!("Scripted {purpose}"));
                (0, Line { text, ..Line::default() })
            }
            None => next_line(config.script, &request)?,
        };
        let chunks = chunks(number, line, config.delay_ms > 0);
        if config.delay_ms == 0 {
            return writer.write(&chunks).map(|()| Parcel::empty());
        }
        for chunk in chunks {
            tasks::sleep(config.delay_ms)?;
            writer.write(&[chunk])?;
        }
        Ok(Parcel::empty())
    }
}

/// The line that is due, with its number from one.
fn next_line(script: Vec<Line>, request: &Request) -> Result<(usize, Line)> {
    let from_model = |source: &Source| matches!(source, Source::Model(_));
    let message = |position| request.messages(position, 1).pop();
    // A session that another process began has used a line for each reply, and those that failed before them.
    let used = Scope::Session.kept(CURSOR_KEY)?.unwrap_or_else(|| {
        let replies = (0..request.length()).filter_map(message).filter(|message| from_model(&message.source)).count();
        let answers = script.iter().enumerate().filter(|(_, line)| line.error.is_none());
        answers.map(|(at, _)| at + 1).take(replies).last().unwrap_or(0)
    });
    let number = used + 1;
    let ended =
        || Error::failed("SCRIPT_ENDED", format!("the model was asked for reply {number}, but its script has {used}"));
    let line = script.into_iter().nth(used).ok_or_else(ended)?;
    if let Some(expected) = &line.expect {
        let latest = (0..request.length()).rev().filter_map(message).take_while(|message| !from_model(&message.source));
        let latest: Vec<String> = latest.map(|message| message.text()).collect();
        if !latest.iter().any(|text| text.contains(expected)) {
            let found = latest.first().map_or("", |text| &text[..text.floor_char_boundary(2000)]);
            let message =
                format!("reply {number} of the script expects {expected:?}, but the model was sent {found:?}");
            return Err(Error::failed("SCRIPT_MISMATCH", message));
        }
    }
    Scope::Session.keep(CURSOR_KEY, &number)?;
    Ok((number, line))
}

fn chunks(number: usize, line: Line, by_word: bool) -> Vec<Chunk> {
    let deltas = |index, text: &str| -> Vec<Delta> {
        text.split_inclusive(|character| by_word && character == ' ')
            .map(|text| Delta { index, text: text.into() })
            .collect()
    };
    let reason = match (line.error, line.finish) {
        (Some(error), _) => FinishReason::Error(Error::failed(&error.code, error.message)),
        (_, Some(Cut::MaxTokens)) => FinishReason::MaxTokens,
        _ if line.calls.is_empty() => FinishReason::Stop,
        _ => FinishReason::ToolCalls,
    };
    let call = |(index, call): (u32, Call)| CallDelta {
        index: index + 2,
        id: call.id.unwrap_or_else(|| format!("call_{number}_{index}")),
        name: Some(call.name),
        arguments: match call.arguments {
            Value::String(text) => text,
            Value::Null => "{}".into(),
            arguments => arguments.to_string(),
        },
    };
    let usage = |usage: logged::Usage| {
        let given = |count| Some(count).filter(|count| *count > 0);
        Usage {
            input_tokens: usage.input_tokens,
            output_tokens: usage.output_tokens,
            cache_read_tokens: given(usage.cache_read_tokens),
            cache_write_tokens: given(usage.cache_write_tokens),
            reasoning_tokens: given(usage.reasoning_tokens),
            extra: None,
        }
    };
    let mut chunks: Vec<Chunk> = deltas(0, &line.reasoning).into_iter().map(Chunk::Reasoning).collect();
    chunks.extend(deltas(1, &line.text).into_iter().map(Chunk::Text));
    chunks.extend((0..).zip(line.calls).map(call).map(Chunk::ToolCall));
    chunks.extend(line.usage.map(usage).map(Chunk::Usage));
    chunks.push(Chunk::Finish(Finish { reason, replay: None }));
    chunks
}
