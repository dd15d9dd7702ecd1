use tenon_sdk::tools::pre_execute::{self, Decision};
use tenon_sdk::{Call, Entry, Next, Result, Session};

pub struct Policy;

impl pre_execute::Guest for Policy {
    fn intercept(next: &Next, session: &Session, tool: &Entry, call: &Call, decision: Decision) -> Result<Decision> {
        let arguments = call.json()?;
        if tool.name() == "bash" && arguments["command"].as_str().is_some_and(|command| command.contains("git push")) {
            // `Decision::Ask` would leave it to the user.
            return Ok(Decision::Deny("pushing is left to people".into()));
        }
        pre_execute::intercept(next, session, tool, call, &decision)
    }
}

tenon_sdk::export!(Policy: tools::pre_execute);
