//! The stages of one call: `admit`, `execute`, `review`. Whatever fails in them is a result for the model, and a
//! policy that fails has not allowed anything.

use serde_json::Value;
use tenon_sdk::tasks::Deadline;
use tenon_sdk::tools::pre_execute::{self, Decision};
use tenon_sdk::tools::{execute, guard, post_execute, validator};
use tenon_sdk::user::approval::{self, Request, Verdict};
use tenon_sdk::{Call, Entry, Error, Next, Outcome, Result, Session, tool};

use crate::catalog::{Limits, Tool};
use crate::plain::is_plainly_valid;

/// A rule that is too long to read cannot be agreed to.
const RULE_BYTES: usize = 200;

/// Validation, guards, policy and approval. The user is asked last, so never about a call that could not run.
pub fn admit(session: &Session, tool: &Tool, call: &Call) -> Result<()> {
    let arguments = call.json()?;
    validate_arguments(tool, &arguments)?;
    if let Some(reason) = guard::consult(session, &tool.entry, call).map_err(policy_failure)? {
        return Err(denied(reason));
    }
    match pre_execute::intercept(&Next::new(), session, &tool.entry, call, &Decision::Allow).map_err(policy_failure)? {
        Decision::Allow => Ok(()),
        Decision::Deny(reason) => Err(denied(reason)),
        Decision::Ask(reason) => ask(session, tool, call, &arguments, reason),
    }
}

/// Runs the body inside the `execute` waterfall, once a crash would leave a record that it may have run.
pub fn execute(session: &Session, entry: &Entry, call: &Call, limits: Limits) -> Outcome {
    if let Err(error) = if limits.read_only { session.commit() } else { session.sync() } {
        return not_run(error.context("the call did not run, since it could not be logged")).into();
    }
    let deadline = limits.timeout_ms.map(|milliseconds| (Deadline::new(milliseconds), milliseconds));
    let outcome = execute::intercept(&Next::new(), session, entry, call).unwrap_or_else(Outcome::from);
    match deadline {
        Some((deadline, milliseconds)) if deadline.expired() => {
            let message = format!("{} was stopped at its time limit of {milliseconds} ms", call.name());
            Error::timed_out("TOOL_TIMEOUT", message).into()
        }
        _ => outcome,
    }
}

/// The `post-execute` waterfall. It may be what hides secrets, so nothing passes if it fails.
pub fn review(session: &Session, call: &Call, outcome: Outcome) -> Outcome {
    post_execute::intercept(&Next::new(), session, call, &outcome).unwrap_or_else(|error| {
        error.context("the call may have run, but its result is withheld, since reviewing it failed").into()
    })
}

/// Holds a value to the tool's `output` schema. Only programs see values.
pub fn check_value(tool: &Tool, outcome: Outcome) -> Outcome {
    let (Some(schema), Some(value), None) = (&tool.output, &outcome.value, &outcome.error) else { return outcome };
    let value = serde_json::from_str(value).map_err(Error::from);
    let cause = match value.and_then(|value| conform(tool, schema, value)) {
        Ok(Ok(value)) => return Outcome { value: Some(value.to_string()), ..outcome },
        Ok(Err(violations)) => violations.join("; "),
        Err(error) => error.message,
    };
    Outcome { contexts: outcome.contexts, ..invalid_output(&tool.name, &cause) }
}

/// The value, without its nulls if the schema has no place for them; or else its violations.
fn conform(tool: &Tool, schema: &Value, value: Value) -> Result<Result<Value, Vec<String>>> {
    if is_plainly_valid(schema, &value) {
        return Ok(Ok(value));
    }
    let mut without_nulls = value.clone();
    tool::drop_nulls(&mut without_nulls);
    let found = violations(tool, schema, &without_nulls)?;
    if found.is_empty() {
        return Ok(Ok(without_nulls));
    }
    Ok(if without_nulls != value && violations(tool, schema, &value)?.is_empty() { Ok(value) } else { Err(found) })
}

pub fn invalid_output(name: &str, cause: &str) -> Outcome {
    Error::failed("INVALID_TOOL_OUTPUT", format!("{name} ran, but its result is not valid: {cause}")).into()
}

pub fn never_started() -> Error {
    Error::cancelled("ABORTED_BEFORE_DISPATCH", "the call was cancelled before it started")
}

/// For a failure ahead of the body.
pub fn not_run(error: Error) -> Error {
    if error.is_cancelled() { never_started() } else { error }
}

fn validate_arguments(tool: &Tool, arguments: &Value) -> Result<()> {
    let Err(found) = conform(tool, &tool.parameters, arguments.clone()).map_err(not_run)? else { return Ok(()) };
    Err(Error::invalid("INVALID_ARGS", format!("invalid arguments for {}:\n- {}", tool.name, found.join("\n- "))))
}

fn violations(tool: &Tool, schema: &Value, value: &Value) -> Result<Vec<String>> {
    if is_plainly_valid(schema, value) {
        return Ok(Vec::new());
    }
    let checked = validator::check(&schema.to_string(), &value.to_string());
    checked.map_err(|error| error.context(format!("{} cannot be checked", tool.name)))
}

fn ask(session: &Session, tool: &Tool, call: &Call, arguments: &Value, reason: String) -> Result<()> {
    let rule = format!("call {} with exactly {arguments}", tool.name);
    let request = Request {
        tool: tool.name.clone(),
        call_id: Some(call.id()),
        reason,
        preview: preview(arguments),
        rule: (rule.len() <= RULE_BYTES).then_some(rule),
        remedy: None,
        extra: None,
    };
    let verdict = match approval::ask(session, &request) {
        Err(error) if error.is_no_provider() => Verdict::Unavailable,
        answer => answer.map_err(policy_failure)?,
    };
    match verdict {
        Verdict::AllowedOnce | Verdict::AllowedForSession => Ok(()),
        Verdict::Rejected => Err(denied("the user refused it; do not try to get the same done another way".into())),
        Verdict::Cancelled => Err(never_started()),
        Verdict::Unavailable => Err(denied(format!("it needs approval ({}), and nobody can be asked", request.reason))),
    }
}

/// A line for each argument. Further lines of a value are indented, so that none passes for another argument.
fn preview(arguments: &Value) -> String {
    let Some(arguments) = arguments.as_object() else { return arguments.to_string() };
    let lines = arguments.iter().map(|(name, value)| {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        format!("{}: {}", name.escape_debug(), text.replace('\n', "\n    "))
    });
    lines.collect::<Vec<_>>().join("\n")
}

fn denied(reason: String) -> Error {
    Error::denied("TOOL_DENIED", format!("the call was denied: {reason}"))
}

fn policy_failure(error: Error) -> Error {
    if error.is_cancelled() { never_started() } else { denied(format!("a policy failed: {error}")) }
}
