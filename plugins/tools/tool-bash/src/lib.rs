//! The `bash` tool.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tenon_sdk::exec::background;
use tenon_sdk::exec::permissions::Escalation;
use tenon_sdk::exec::shell::{self, Completion, Printed, Script};
use tenon_sdk::{Call, Error, Outcome, Result, Tool};

#[derive(Deserialize, JsonSchema)]
struct Bash {
    command: String,
    /// What the command does, in a few words for the user.
    description: Option<String>,
    /// Default 60000, at most 600000.
    #[serde(rename = "timeoutMs")]
    timeout_ms: Option<f64>,
    /// Default: the workspace.
    workdir: Option<String>,
    /// Return a job id at once, with no time limit. You are told when the job ends.
    run_in_background: Option<bool>,
    /// Only after the sandbox refused something that the task needs: asks the user to run this one command with
    /// more rights.
    #[schemars(extend("enum" = ["network", "workspace-write", "danger-full-access"]))]
    sandbox_permissions: Option<String>,
    /// With sandbox_permissions: one sentence that tells the user why.
    justification: Option<String>,
}

impl Tool for Bash {
    const NAME: &str = "bash";
    const DESCRIPTION: &str = "Run a command in a fresh bash, with no input and no terminal. The directory and \
        variables do not carry over to the next call; processes started with & keep running. Long output loses its \
        middle, and is saved whole to a file. Put temporary files in $TMPDIR.";

    fn run(self, call: &Call) -> Result<Outcome> {
        if self.command.trim().is_empty() {
            return Err(Error::invalid("INVALID_ARGS", "`command` is empty"));
        }
        let session = call.session()?;
        let script = Script {
            command: self.command,
            cwd: self.workdir.filter(|directory| !directory.is_empty()),
            env: Vec::new(),
            timeout_ms: self.timeout_ms.filter(|limit| *limit > 0.0).map(|limit| limit.ceil() as u64),
            escalation: self.sandbox_permissions.map(|permission| Escalation {
                permission,
                justification: self.justification.unwrap_or_default(),
                tool: Self::NAME.into(),
                call_id: Some(call.id()),
                extra: None,
            }),
            extra: None,
        };
        if self.run_in_background != Some(true) {
            return outcome(&shell::run(&session, &script)?);
        }
        // Nothing may start unless it can become a job.
        background::jobs(&session).map_err(|error| error.context("cannot run it in the background"))?;
        let label = self.description.as_ref().unwrap_or(&script.command);
        let id = background::add(&session, Self::NAME, label, &shell::start(&session, &script)?)?;
        Outcome::text(format!("Started job {id}. Read it with job_output.")).with_value(&json!({ "jobId": id }))
    }

    fn output() -> Option<serde_json::Value> {
        let typed = |kind: &str| json!({ "type": kind });
        let stream = json!({ "text": typed("string"), "truncated": typed("boolean") });
        let stream = json!({ "type": "object", "properties": stream, "required": ["text", "truncated"] });
        let properties = json!({
            "stdout": stream,
            "stderr": stream,
            "exitCode": { "type": ["integer", "null"] },
            "signal": { "type": ["string", "null"] },
            "timedOut": typed("boolean"),
            "jobId": typed("string"),
        });
        Some(json!({ "type": "object", "properties": properties }))
    }
}

fn outcome(done: &Completion) -> Result<Outcome> {
    let mut parts = Vec::from_iter(stream(&done.stdout));
    parts.extend(stream(&done.stderr).map(|text| format!("[stderr]\n{text}")));
    parts.extend(done.denial.as_ref().map(|denial| format!("[the sandbox may be the cause: {denial}]")));
    parts.extend(
        done.timed_out.map(|limit| format!("[timed out after {limit} ms; raise timeoutMs, or use run_in_background]")),
    );
    parts.extend(done.aborted.then(|| "[interrupted]".into()));
    parts.push(tenon_commands::describe_exit(&done.exit));

    let mut facts =
        json!({ "exitCode": done.exit.code, "signal": done.exit.signal, "timedOut": done.timed_out.is_some() });
    let mut outcome = Outcome::text(parts.join("\n")).with_meta(&facts)?;
    outcome.error = done.aborted.then(|| Error::cancelled("ABORTED", "the command was interrupted"));
    for (name, printed) in [("stdout", &done.stdout), ("stderr", &done.stderr)] {
        facts[name] = json!({ "text": printed.text, "truncated": printed.omitted > 0 });
    }
    outcome.with_value(&facts)
}

fn stream(printed: &Printed) -> Option<String> {
    let text = printed.text.trim_suffix('\n');
    match &printed.file {
        Some(file) => Some(format!("{text}\n[all of it is in {file}]")),
        None => (!text.is_empty()).then(|| text.into()),
    }
}

tenon_sdk::export_tools!(Bash);
