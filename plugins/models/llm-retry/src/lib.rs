//! Repeats a failed model request, after a wait that is logged so that front ends can count it down.

use std::hash::{BuildHasher, RandomState};

use serde_json::{Value, json};
use tenon_sdk::agent::request_error::{self, Failure};
use tenon_sdk::llm::models;
use tenon_sdk::log::LogEntry;
use tenon_sdk::{Next, Result, Session, tasks};
use tenon_wire::route::{RetryMode, RetryPolicy};

const PASSING: [&str; 7] =
    ["EMPTY_RESPONSE", "INSUFFICIENT_SYSTEM_RESOURCE", "RATE_LIMIT", "SERVER", "STREAM_CLOSED", "TIMEOUT", "TRANSPORT"];

pub struct Retry;

tenon_sdk::export!(Retry: agent::request_error);

impl request_error::Guest for Retry {
    fn intercept(next: &Next, session: &Session, failure: Failure, retry: bool) -> Result<bool> {
        if request_error::intercept(next, session, &failure, retry)? {
            return Ok(true);
        }
        // A route that cannot be resolved any more would fail again, and the first error says more.
        let Ok(model) = models::resolve(&failure.config) else { return Ok(false) };
        let mut extra: Value = serde_json::from_str(model.extra.as_deref().unwrap_or("{}"))?;
        let policy = extra.get_mut("retryPolicy").map(Value::take).unwrap_or_default();
        let policy: RetryPolicy = serde_json::from_value::<Option<_>>(policy)?.unwrap_or_default();
        let position = session.position();
        let Some(delay) = delay_ms(&policy, &failure, (position.turn, position.step) == (1, 1)) else {
            return Ok(false);
        };

        let mut event = json!({
            "retryId": format!("{}", position.next_seq),
            "turn": position.turn,
            "step": position.step,
            "retry": failure.attempt,
        });
        let started = LogEntry::custom("llm/retry-started", &event)?;
        let is_bounded = policy.mode == RetryMode::Normal;
        let facts = json!({
            "provider": failure.config.provider,
            "mode": if is_bounded { "normal" } else { "always" },
            "maxRetries": is_bounded.then_some(policy.max_retries),
            "delayMs": delay,
            "failure": { "code": failure.error.code, "message": failure.error.message, "status": failure.error.detail("status") },
        });
        tenon_wire::merge(&mut event, &facts);
        session.append(&[LogEntry::custom("llm/retry", &event)?], None)?;
        tasks::sleep(delay)?;
        session.append(&[started], None)?;
        Ok(true)
    }
}

/// How long to wait before the next attempt, or none if there should be none.
fn delay_ms(policy: &RetryPolicy, Failure { error, attempt, .. }: &Failure, is_first_step: bool) -> Option<u64> {
    // The adapter has changed what it sends, and does so at most once for each thing that it can leave out.
    if error.code == "HISTORY_REFUSED" {
        return Some(0);
    }
    let asked = error.detail("providerRetryAfterMs").and_then(|asked| asked.as_u64());
    let most = match error.detail("stage").as_ref().and_then(Value::as_str) {
        _ if policy.mode == RetryMode::Always => u32::MAX,
        _ if !PASSING.contains(&error.code.as_str()) || asked > Some(policy.max_retry_after_ms) => 0,
        Some("tls") => 0,
        // A server that was never reached is more likely misnamed or off than busy, and someone is waiting.
        Some("connect") if is_first_step => policy.max_retries.min(1),
        _ => policy.max_retries,
    };
    let backoff = &policy.backoff;
    let jitter = RandomState::new().hash_one(attempt) as f64 / u64::MAX as f64 * 2.0 - 1.0;
    let doubled =
        backoff.initial_delay_ms.saturating_mul(1 << attempt.saturating_sub(1).min(32)).min(backoff.max_delay_ms);
    let own = (doubled as f64 * (1.0 + jitter * backoff.jitter_ratio.clamp(0.0, 1.0))) as u64;
    (*attempt <= most)
        .then(|| asked.filter(|asked| *asked <= policy.max_retry_after_ms).unwrap_or(own.min(backoff.max_delay_ms)))
}
