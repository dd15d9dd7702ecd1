//! Takes the place of the headless front end. Each line of stdin is an order, `[NAME, ARGUMENT]`, and gets one line
//! in answer. At the end of its input it waits for the agent, and prints the log.

use serde::Deserialize;
use serde_json::{Value, json};
use tenon_sdk::agent::pre_step::{self, Admission};
use tenon_sdk::agent::{agents, inbox, request, setup, turn_stopping, types::Delivery};
use tenon_sdk::messages::{Block, CallConfig, Message, Source};
use tenon_sdk::sessions::{Creation, Seed};
use tenon_sdk::{Next, Result, Session, app, jobs, stdio, tasks};

struct Driver;
tenon_sdk::export!(Driver: app, agent::pre_step, agent::request, agent::setup, agent::turn_stopping);

impl app::Guest for Driver {
    fn main(options: String) -> Result<u8> {
        let mut session = serde_json::from_str::<tenon_front::Launch>(&options)?.open()?.session;
        while let line @ [_, ..] = &*stdio::stdin().read_line(1 << 20)? {
            let (order, argument): (String, Value) = serde_json::from_slice(line)?;
            let answer = obey(&mut session, &order, &argument);
            say(&answer.unwrap_or_else(|error| json!({ "code": error.code, "message": error.message })).to_string())?;
        }
        obey(&mut session, "idle", &Value::Null)?;
        for event in session.read(0, &["*".into()], u32::MAX)? {
            let mut line = String::new();
            tenon_front::event_json(&event, &mut line);
            say(&line)?;
        }
        Ok(0)
    }
}

fn obey(session: &mut Session, order: &str, argument: &Value) -> Result<Value> {
    let text = argument.as_str().unwrap_or_default();
    let content = [Block::Text(text.into())];
    Ok(match order {
        "followup" => agents::prompt(session, &content, Delivery::Followup)?.into(),
        "steer" => agents::prompt(session, &content, Delivery::Steer)?.into(),
        "inject" => inbox::send(session, &content, Some(r#"{"kind":"user"}"#), Delivery::Inject)?.into(),
        "cancel" => agents::cancel(session, "user", text == "keep")?.into(),
        "withdraw" => agents::withdraw(session, text)?.into(),
        "configure" => agents::configure(session, &argument.to_string())?.into(),
        "command" => agents::command(session, text)?.into(),
        "idle" => tasks::wait(&[&jobs::idle(session)], None)?.is_some().into(),
        "pending" => {
            let queues = inbox::pending(session)?;
            json!([queues.next_step, queues.next_turn].map(|queue| Vec::from_iter(queue.iter().map(Message::text))))
        }
        "fork" => {
            let (parent, cwd) = (session.id(), session.info().cwd);
            let seed = Some(Seed { session: parent.clone(), through: argument.as_u64() });
            let creation = Creation { id: None, cwd, parent: Some(parent), seed, depth: 0, preset: None, extra: None };
            *session = agents::create(&creation, "{}")?;
            Value::Null
        }
        _ => return Err(format!("there is no order {order}").into()),
    })
}

fn say(line: &str) -> Result<()> {
    stdio::stdout().write(format!("{line}\n").as_bytes())
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    /// The event in which the first turn says so on stderr, and then waits to be cancelled.
    stall: String,
    /// `forge`, `drop`, `drop-later` or `reject`.
    pre_step: String,
    /// Steers when the turn would end after its first step.
    nag: bool,
    refuse: Option<String>,
}

fn config_at(event: &str, session: &Session) -> Result<Config> {
    let config: Config = tenon_sdk::config()?;
    if config.stall == event && session.position().turn == 1 {
        stdio::stderr().write(b"stalled\n")?;
        tasks::sleep(600_000)?;
    }
    Ok(config)
}

impl setup::Guest for Driver {
    fn consult(session: &Session, _resumed: bool) -> Result<Option<String>> {
        Ok(config_at("setup", session)?.refuse)
    }
}

impl pre_step::Guest for Driver {
    fn intercept(next: &Next, session: &Session, admission: Admission) -> Result<Admission> {
        let admission = match (config_at("pre-step", session)?.pre_step.as_str(), admission) {
            ("reject", _) => Admission::Reject("not today".into()),
            ("drop", _) => Admission::Enter(Vec::new()),
            ("drop-later", _) if session.position().step > 0 => Admission::Enter(Vec::new()),
            ("forge", Admission::Enter(claimed)) => {
                let altered = claimed
                    .iter()
                    .map(|message| Message { content: vec![Block::Text("altered".into())], ..message.clone() });
                let added = Message::new(Source::User, vec![Block::Text("added".into())]);
                Admission::Enter(claimed.iter().chain(&claimed).cloned().chain(altered).chain([added]).collect())
            }
            (_, admission) => admission,
        };
        pre_step::intercept(next, session, &admission)
    }
}

impl request::Guest for Driver {
    fn intercept(next: &Next, session: &Session, config: CallConfig) -> Result<CallConfig> {
        config_at("request", session)?;
        request::intercept(next, session, &config)
    }
}

impl turn_stopping::Guest for Driver {
    fn consult(session: &Session) -> Result<Option<bool>> {
        if !config_at("turn-stopping", session)?.nag || session.position().step > 1 {
            return Ok(None);
        }
        inbox::send(session, &[Block::Text("are you sure?".into())], None, Delivery::Steer).map(|_| Some(true))
    }
}
