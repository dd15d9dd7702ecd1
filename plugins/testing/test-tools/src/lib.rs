//! A guest for tests of the tool pipeline and the prompt. Each body logs `started` and `finished` in the row's
//! namespace, so that tests read the order of things from the log and never from a clock.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tenon_sdk::log::LogEntry;
use tenon_sdk::messages::{Block, Image, ToolCall};
use tenon_sdk::prompt::fact;
use tenon_sdk::tools::pre_execute::{self, Decision};
use tenon_sdk::tools::{guard, post_execute, runtime, tool};
use tenon_sdk::user::approver::{self, Request, Verdict};
use tenon_sdk::{Call, Entry, Next, Outcome, Registration, Result, Scope, Session, Tool, context, lifecycle, tasks};

pub struct Plugin;

#[derive(Deserialize)]
struct Config {
    /// Kind, name and data.
    entries: Vec<(String, String, Value)>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Script {
    say: String,
    repeat: Option<usize>,
    /// Waits until the call with this id has finished.
    after: Option<String>,
    fail: Option<String>,
    value: Option<Value>,
    meta: Option<String>,
    image: Option<String>,
    note: Option<String>,
    conclude: bool,
    fact: Option<String>,
    nested: Option<(String, Value)>,
    guard: String,
    policy: String,
    review: String,
}

fn script(call: &Call) -> Script {
    call.parse().unwrap_or_default()
}

/// Shows what the SDK makes of an argument type.
#[derive(Debug, Deserialize, JsonSchema)]
#[expect(dead_code, reason = "the debug form reads the fields")]
struct Typed {
    /// A name
    /// on two lines.
    title: String,
    count: Option<u32>,
    #[serde(default)]
    loud: bool,
    unit: Option<Unit>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Unit {
    Metric,
    Imperial,
}

impl Tool for Typed {
    const NAME: &str = "typed";
    const DESCRIPTION: &str = "Repeats its arguments.";

    fn run(self, _call: &Call) -> Result<Outcome> {
        Ok(format!("{self:?}").into())
    }
}

impl lifecycle::Guest for Plugin {
    fn activate(config: String) -> Result<Vec<Registration>> {
        let entries = tenon_sdk::parse_config::<Config>(&config)?.entries.into_iter();
        Ok(entries
            .map(|(kind, name, data)| Registration::new(&kind, name, data))
            .chain([Typed::registration()])
            .collect())
    }
}

impl tool::Guest for Plugin {
    fn invoke(entry: &Entry, call: &Call) -> Result<Outcome> {
        if entry.name() == Typed::NAME {
            return Typed::invoke(call);
        }
        let (script, session) = (script(call), call.session()?);
        let mark = |what| {
            let data = json!({"id": call.id(), "tool": entry.name(), "readOnly": tenon_sdk::tool::is_read_only(&entry.info())});
            session.append(&[LogEntry::custom(format!("{}/{what}", context::row()), &data)?], None)
        };
        mark("started")?;
        while let Some(id) = &script.after
            && Scope::Session.kept::<bool>(id)?.is_none()
        {
            tasks::sleep(2)?;
        }
        mark("finished")?;
        Scope::Session.keep(&call.id(), &true)?;
        if let Some(fact) = &script.fact {
            Scope::Session.keep("fact", fact)?;
        }
        if let Some((name, arguments)) = script.nested {
            let inner = ToolCall { id: format!("{}:code:1", call.id()), name, arguments: arguments.to_string() };
            let outcome = runtime::run_nested(&session, &Call::new(&inner, Some(&call.id())))?;
            return Ok(outcome.value.map_or_else(|| Outcome::new(outcome.content), Outcome::text));
        }
        let mut outcome = match script.fail.as_deref() {
            Some("trap") => panic!("the body traps"),
            Some(message) => tenon_sdk::Error::from(message).into(),
            None => Outcome::text(script.say.repeat(script.repeat.unwrap_or(1))),
        };
        outcome.content.extend(
            script
                .image
                .map(|attachment| Block::Image(Image { attachment, media_type: "image/png".into(), extra: None })),
        );
        Ok(Outcome {
            value: script.value.map(|value| value.to_string()),
            meta: script.meta,
            contexts: script.note.into_iter().collect(),
            concludes_turn: script.conclude,
            ..outcome
        })
    }
}

impl guard::Guest for Plugin {
    fn consult(_session: &Session, _tool: &Entry, call: &Call) -> Result<Option<String>> {
        match &*script(call).guard {
            "" => Ok(None),
            "trap" => panic!("the guard traps"),
            reason => Ok(Some(reason.into())),
        }
    }
}

impl pre_execute::Guest for Plugin {
    fn intercept(next: &Next, session: &Session, tool: &Entry, call: &Call, decision: Decision) -> Result<Decision> {
        match &*script(call).policy {
            "" => pre_execute::intercept(next, session, tool, call, &decision),
            "trap" => panic!("the policy traps"),
            "deny" => Ok(Decision::Deny("against policy".into())),
            answer => Ok(Decision::Ask(answer.into())),
        }
    }
}

/// The reason for asking is the answer to give.
impl approver::Guest for Plugin {
    fn consult(_session: &Session, _id: String, request: Request) -> Result<Option<Verdict>> {
        Ok(match &*request.reason {
            "yes" => Some(Verdict::AllowedOnce),
            "always" => Some(Verdict::AllowedForSession),
            "no" => Some(Verdict::Rejected),
            _ => None,
        })
    }
}

impl post_execute::Guest for Plugin {
    fn intercept(next: &Next, session: &Session, call: &Call, mut outcome: Outcome) -> Result<Outcome> {
        match &*script(call).review {
            "" => {}
            "trap" => panic!("the review traps"),
            text => outcome.content.push(Block::Text(text.into())),
        }
        post_execute::intercept(next, session, call, &outcome)
    }
}

impl fact::Guest for Plugin {
    fn describe(_fact: &Entry, _session: &Session) -> Result<Option<String>> {
        Scope::Session.kept("fact")
    }
}

tenon_sdk::export!(
    Plugin: lifecycle, tools::tool, tools::guard, tools::pre_execute, tools::post_execute, user::approver, prompt::fact
);
