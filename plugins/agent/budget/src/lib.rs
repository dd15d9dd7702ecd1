//! Budgets for a turn. Steps and tokens are checked between steps; time cancels whatever is running.

use serde::Deserialize;
use tenon_sdk::agent::pre_step::{self, Admission};
use tenon_sdk::agent::{claims, usage};
use tenon_sdk::tasks::{self, Deadline, Owner};
use tenon_sdk::{Next, Parcel, Result, Session, jobs, worker};

const DEFAULT_STEPS: u32 = 1000;

struct Budget;
tenon_sdk::export!(Budget: worker, agent::pre_step);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Config {
    max_steps: Option<u32>,
    max_tokens: Option<u64>,
    timeout_ms: Option<u64>,
}

impl pre_step::Guest for Budget {
    fn intercept(next: &Next, session: &Session, admission: Admission) -> Result<Admission> {
        let (options, config, at) = (session.options()?, tenon_sdk::config::<Config>()?, session.position());
        if at.step == 0 {
            if let Some(milliseconds) = options.timeout_ms.or(config.timeout_ms) {
                let input = Parcel::json(&(at.turn, at.next_seq, milliseconds))?.with(session);
                tasks::spawn("timer", input, Owner::Session)?;
            }
            return pre_step::intercept(next, session, &admission);
        }
        let max_steps = options.max_steps.or(config.max_steps).unwrap_or(DEFAULT_STEPS);
        let Some(reason) = spent(session, at.step, max_steps, options.max_tokens.or(config.max_tokens))? else {
            return pre_step::intercept(next, session, &admission);
        };
        // What came for the refused step waits for the next turn.
        if let Admission::Enter(claimed) = admission
            && !claimed.is_empty()
        {
            claims::give_back(session, &claimed)?;
        }
        Ok(Admission::Reject(reason))
    }
}

/// Which budget is used up, if any.
fn spent(session: &Session, steps: u32, max_steps: u32, max_tokens: Option<u64>) -> Result<Option<String>> {
    if steps >= max_steps {
        return Ok(Some(format!(
            "it reached its budget of {max_steps} steps; continue the session, or raise --max-steps"
        )));
    }
    let Some(max_tokens) = max_tokens else { return Ok(None) };
    let turn = usage::spent(session)?.turn;
    let counts = [turn.input_tokens, turn.cache_read_tokens, turn.cache_write_tokens, turn.output_tokens];
    let mut tokens = counts.into_iter().fold(0, u64::saturating_add);
    if turn.replies < steps.into() {
        // A server that reports no usage must not lift the budget. On average a step sent half of what is there now.
        tokens = tokens
            .saturating_add((u64::from(steps) - turn.replies).saturating_mul(usage::context(session)?.tokens / 2));
    }
    Ok((tokens >= max_tokens).then(|| {
        format!("it used {tokens} tokens of its budget of {max_tokens}; continue the session, or raise --max-tokens")
    }))
}

impl worker::Guest for Budget {
    fn run(_timer: String, input: Parcel) -> Result<Parcel> {
        let ((turn, start, milliseconds), session): ((u32, u64, u64), Session) = (input.parse()?, input.get(0)?);
        let ends = session.follow(start, &["turn/end".into()])?;
        let deadline = Deadline::new(milliseconds);
        while ends.read(1).is_ok_and(|update| update.events.is_empty()) {}
        let at = session.position();
        if deadline.expired() && at.in_turn && at.turn == turn {
            jobs::cancel(&session, "timeout");
        }
        Ok(Parcel::empty())
    }
}
