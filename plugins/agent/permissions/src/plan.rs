//! Plan mode, which is the agent option `plan`. The file and command providers make such a session read-only; the
//! guard here refuses the tools that could change things by other means.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tenon_policy::{OPTIONS_EVENT, PLANNING};
use tenon_sdk::agent::{agents, types::Delivery};
use tenon_sdk::messages::Block;
use tenon_sdk::user::questions::{self, Choice, Question};
use tenon_sdk::{Call, Entry, Error, Outcome, Result, Session, Tool, tool, tools::guard};

const APPROVE: &str = "Approve";
/// The keys of a grant that reach the world directly.
const OWN_MEANS: [&str; 3] = ["http", "programs", "editSettings"];
/// Interfaces that act whatever the session's permissions are. So may a stranger's.
const UNCONFINED_CALLS: [&str; 4] = ["exec/link", "host/credentials", "host/plugins", "mcp/servers"];

pub fn is_on(session: &Session) -> Result<bool> {
    Ok(session.last(OPTIONS_EVENT)?.is_some_and(|options| tenon_policy::is_planning(&options.data)))
}

fn switch(session: &Session, on: bool) -> Result<()> {
    agents::configure(session, &json!({ "plan": on.then_some(true) }).to_string())
}

pub fn guidance(session: &Session) -> String {
    let ending = match session.info().depth {
        0 => "Then call exit_plan_mode with a plan: what you will change, in which files, and how you will check it.",
        _ => "Then report what you found.",
    };
    format!(
        "Plan mode is on. Nothing can be changed, by tools or by commands. Read and search until you understand the task. {ending}"
    )
}

pub fn command(session: &Session, input: &str) -> Result<String> {
    if input.eq_ignore_ascii_case("off") {
        return switch(session, false).map(|()| "Plan mode is off.".into());
    }
    switch(session, true)?;
    if !input.is_empty() {
        agents::prompt(session, &[Block::Text(input.into())], Delivery::Steer)?;
    }
    Ok("Plan mode is on: nothing is changed until you approve a plan, or enter /plan off.".into())
}

impl guard::Guest for crate::Plugin {
    fn consult(session: &Session, entry: &Entry, _call: &Call) -> Result<Option<String>> {
        if !is_on(session)? {
            return Ok(None);
        }
        let info = entry.info();
        let is_harmless = tool::is_read_only(&info) || !has_own_means(&serde_json::from_str(&info.grant)?);
        Ok((!is_harmless).then(|| format!("{} may change things, and {PLANNING}", info.name)))
    }
}

fn has_own_means(grant: &Value) -> bool {
    let list = |key: &str| grant[key].as_array().into_iter().flatten();
    let unconfined = |name: &str| name.contains([':', '*']) || UNCONFINED_CALLS.contains(&name);
    OWN_MEANS.iter().any(|key| list(key).next().is_some())
        || list("dirs").any(|dir| dir.get("read").is_none())
        || list("call").filter_map(Value::as_str).any(unconfined)
}

#[derive(Deserialize, JsonSchema)]
pub struct Exit {
    /// The whole plan in Markdown, opening with a # heading.
    plan: String,
}

impl Tool for Exit {
    const NAME: &str = "exit_plan_mode";
    const DESCRIPTION: &str = "Only in plan mode: show the user your plan. If they approve it, plan mode ends.";

    fn run(self, call: &Call) -> Result<Outcome> {
        let session = call.session()?;
        if !is_on(&session)? {
            return Err(Error::invalid("NOT_PLANNING", "the session is not in plan mode; go on with the task"));
        }
        if !self.plan.trim_start().starts_with('#') {
            return Err(Error::invalid("INVALID_ARGS", "the plan must open with a # heading"));
        }
        let choice = |label: &str| Choice { label: label.into(), description: None, extra: None };
        let question = Question {
            id: "plan".into(),
            text: "Carry out this plan?".into(),
            header: Some("Plan".into()),
            detail: Some(self.plan),
            choices: vec![choice(APPROVE), choice("Keep planning")],
            multi_select: false,
            extra: None,
        };
        let answers = if session.info().depth == 0 { questions::consult(&session, &[question])? } else { None };
        let nobody = "nobody can approve a plan here, so plan mode stays on; give the whole plan as your final answer";
        let answer = answers.ok_or_else(|| Error::unavailable("NO_USER", nobody))?.pop();
        let (selected, feedback) = answer.map(|answer| (answer.selected, answer.custom)).unwrap_or_default();
        let feedback = feedback.filter(|text| !text.trim().is_empty()).map(|text| format!("They say: {text}"));
        if selected != [APPROVE] {
            let next = feedback.unwrap_or("Stop, and wait for their message".into());
            return Err(Error::denied(
                "PLAN_REFUSED",
                format!("the user did not approve, and plan mode stays on. {next}"),
            ));
        }
        switch(&session, false)?;
        Ok(format!(
            "The user approved the plan, and plan mode has ended. {}",
            feedback.unwrap_or("Carry it out.".into())
        )
        .into())
    }
}
