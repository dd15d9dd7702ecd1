//! Token and cost accounting. It listens to nothing: the log is folded when somebody asks, from where it was left.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tenon_front::{describe_occupancy, describe_tally};
use tenon_sdk::agent::usage::{self, Occupancy, Spending, Tally};
use tenon_sdk::log::Event;
use tenon_sdk::logged::Usage;
use tenon_sdk::{Entry, Registration, Result, Scope, Session, lifecycle, user::command};

const BYTES_PER_TOKEN: u64 = 4;
const ROUTE: &str = "request/context";
/// Events that have the `usage` of a reply: the model's messages, and the side requests of shipped plugins.
const REPLIES: [&str; 3] = ["assistant/message", "compaction/end", "session/title"];
/// It has the `usage` and `cost` of some replies to a subagent.
const DELEGATED: &str = "subagent/usage";
const LEDGER: &str = "ledger";

struct Plugin;
tenon_sdk::export!(Plugin: lifecycle, agent::usage, user::command);

impl lifecycle::Guest for Plugin {
    fn activate(_config: String) -> Result<Vec<Registration>> {
        Ok(vec![Registration::command("usage", "Show the tokens used, their cost, and how full the context is")])
    }
}

impl command::Guest for Plugin {
    fn run(_command: &Entry, session: &Session, _input: String) -> Result<String> {
        let (spent, context) = (<Self as usage::Guest>::spent(session)?, <Self as usage::Guest>::context(session)?);
        let (turn, whole) = (describe_tally(&spent.turn), describe_tally(&spent.session));
        Ok(format!("Last turn: {turn}\nSession: {whole}\nContext: {}", describe_occupancy(&context)))
    }
}

impl usage::Guest for Plugin {
    fn spent(session: &Session) -> Result<Spending> {
        // A session that is only inspected has nowhere to keep a ledger, and is folded afresh.
        let mut ledger = match Scope::Session.kept(LEDGER) {
            Ok(Some(ledger)) => ledger,
            _ => Ledger::open(session)?,
        };
        let types = Vec::from_iter(REPLIES.into_iter().chain([ROUTE, DELEGATED, "turn/start"]).map(String::from));
        while let events @ [.., last] = &*session.read(ledger.next_seq, &types, 256)? {
            events.iter().for_each(|event| ledger.enter(event));
            ledger.next_seq = last.seq + 1;
        }
        let _ = Scope::Session.keep(LEDGER, &ledger);
        Ok(ledger.spending)
    }

    fn context(session: &Session) -> Result<Occupancy> {
        let window = session.last(ROUTE)?.and_then(|event| event.parse::<Route>().ok()?.context_window);
        let tokens = match counted(session)? {
            Some(tokens) => tokens,
            None => {
                let header = session.last("request/header")?.map_or(0, |event| event.data.len() as u64);
                (header + session.position().surface_bytes) / BYTES_PER_TOKEN
            }
        };
        Ok(Occupancy { tokens, window, extra: None })
    }
}

/// The provider's last count, plus an estimate for the messages since. None if it is missing, or out of date.
fn counted(session: &Session) -> Result<Option<u64>> {
    let Some(reply) = session.last("assistant/message")? else { return Ok(None) };
    let Some(usage) = usage_in(&reply) else { return Ok(None) };
    let input = usage.input_tokens.saturating_add(usage.cache_read_tokens).saturating_add(usage.cache_write_tokens);
    let since = session.read(reply.seq + 1, &["user/message".into(), "tool/result".into()], u32::MAX)?;
    if input == 0 || since.iter().any(Event::is_replacement) {
        return Ok(None);
    }
    // From the surface, since a result's event also holds what only front ends see.
    let count = since.len() as u32;
    let added = session.surface(session.position().surface_length.saturating_sub(count), count)?;
    let estimate = added.iter().map(|node| node.bytes).sum::<u64>() / BYTES_PER_TOKEN;
    Ok(Some(input.saturating_add(usage.output_tokens).saturating_add(estimate)))
}

fn usage_in(event: &Event) -> Option<Usage> {
    #[derive(Deserialize)]
    struct Reply {
        usage: Option<Usage>,
    }
    event.parse::<Reply>().ok()?.usage
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Route {
    context_window: Option<u32>,
    price: Option<Value>,
}

#[derive(Serialize, Deserialize)]
struct Ledger {
    next_seq: u64,
    /// The current model's, in dollars for a million tokens.
    price: Option<Value>,
    spending: Spending,
}

impl Ledger {
    fn open(session: &Session) -> Result<Self> {
        let next_seq = session.info().seed_length;
        let mut ledger = Self { next_seq, price: None, spending: Spending { session: nothing(), turn: nothing() } };
        session.read_back(next_seq, &[ROUTE.into()], 1)?.iter().for_each(|event| ledger.enter(event));
        Ok(ledger)
    }

    fn enter(&mut self, event: &Event) {
        match event.type_.as_str() {
            ROUTE => self.price = event.parse::<Route>().ok().and_then(|route| route.price),
            "turn/start" => self.spending.turn = nothing(),
            _ => {
                let Some(usage) = usage_in(event) else { return };
                let (replies, cost) = match &*event.type_ {
                    DELEGATED => (0, event.parse::<Value>().ok().and_then(|data| data["cost"].as_f64())),
                    _ => (1, self.price.as_ref().map(|price| cost(&usage, price))),
                };
                add(&mut self.spending.session, replies, &usage, cost);
                add(&mut self.spending.turn, replies, &usage, cost);
            }
        }
    }
}

/// Cached tokens with no price of their own cost as much as other input.
fn cost(usage: &Usage, price: &Value) -> f64 {
    let rate = |key: &str| price[key].as_f64().or(price["input"].as_f64()).unwrap_or(0.0);
    let parts = [
        ("input", usage.input_tokens),
        ("output", usage.output_tokens),
        ("cacheRead", usage.cache_read_tokens),
        ("cacheWrite", usage.cache_write_tokens),
    ];
    parts.iter().map(|(key, tokens)| rate(key) * *tokens as f64).sum::<f64>() / 1e6
}

fn add(tally: &mut Tally, replies: u64, usage: &Usage, cost: Option<f64>) {
    for (sum, count) in [
        (&mut tally.replies, replies),
        (&mut tally.input_tokens, usage.input_tokens),
        (&mut tally.output_tokens, usage.output_tokens),
        (&mut tally.cache_read_tokens, usage.cache_read_tokens),
        (&mut tally.cache_write_tokens, usage.cache_write_tokens),
        (&mut tally.reasoning_tokens, usage.reasoning_tokens),
    ] {
        *sum = sum.saturating_add(count);
    }
    if let Some(cost) = cost {
        *tally.cost.get_or_insert(0.0) += cost;
    }
}

fn nothing() -> Tally {
    Tally {
        replies: 0,
        input_tokens: 0,
        output_tokens: 0,
        cache_read_tokens: 0,
        cache_write_tokens: 0,
        reasoning_tokens: 0,
        cost: None,
        extra: None,
    }
}
