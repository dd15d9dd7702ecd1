//! The rights that one program gets: the session's, or wider ones that the user approved.

use tenon_policy::{PLANNING, Permission, Policy};
use tenon_sdk::exec::subprocess::Launch;
use tenon_sdk::user::approval::{self, Request, Verdict};
use tenon_sdk::{Error, Result, Session, context};

use crate::shell_environment;

/// A rule that is too long to read cannot be agreed to.
const MAX_RULE_BYTES: usize = 400;

const NETWORK_SIGNS: &[&str] = &[
    "network is unreachable",
    "could not resolve",
    "couldn't resolve",
    "name resolution",
    "name or service not known",
    "couldn't connect",
    "could not connect",
    "connection refused",
    "econnrefused",
    "enetunreach",
    "eai_again",
    "getaddrinfo",
];
const FILE_SIGNS: &[&str] = &["read-only file system", "permission denied", "resource busy", "eacces", "erofs"];
/// It is what Seatbelt says of files, and seccomp of sockets.
const EITHER_SIGNS: &[&str] = &["operation not permitted", "eperm"];

/// The policy for this launch, and whether it has the network. An escalation is put to the user.
pub fn authorize(session: &Session, policy: Policy, launch: &Launch) -> Result<(Policy, bool)> {
    let network = policy.network();
    let Some(escalation) = &launch.escalation else { return Ok((policy, network)) };
    let invalid = |message: String| Error::invalid("INVALID_ESCALATION", message);
    if escalation.justification.trim().is_empty() {
        return Err(invalid("`sandbox_permissions` needs a `justification` that tells the user why".into()));
    }
    let wanted = escalation.permission.as_str();
    if policy.planning && wanted != "network" {
        return Err(Error::denied("SANDBOX_DENIED", PLANNING));
    }
    let (widened, right, remedy) = match wanted {
        "network" => (policy.clone(), "the network", "--allow-network".into()),
        name => (policy.widened(Permission::parse(name).map_err(invalid)?), name, format!("--permission {name}")),
    };
    let granted = wanted == "network" || widened.network();
    if (widened.permission, granted) == (policy.permission, network) {
        return Err(invalid(format!("the session has {right} already; leave `sandbox_permissions` out")));
    }
    ask(session, &policy, launch, &format!("with {right}"), &escalation.justification, remedy)?;
    Ok((widened, granted))
}

/// Asks whether the launch may run `how`, and fails unless it may. `remedy` is the option that would allow it.
pub fn ask(session: &Session, policy: &Policy, launch: &Launch, how: &str, why: &str, remedy: String) -> Result<()> {
    let preview = preview(session, policy, launch);
    let escalation = launch.escalation.as_ref();
    let request = Request {
        tool: escalation.map(|escalation| escalation.tool.clone()).or_else(context::caller).unwrap_or_default(),
        call_id: escalation.and_then(|escalation| escalation.call_id.clone()),
        reason: format!("run a command {how}: {why}"),
        rule: Some(format!("run exactly this {how}: {preview}")).filter(|rule| rule.len() <= MAX_RULE_BYTES),
        preview,
        remedy: Some(remedy.clone()),
        extra: Some(serde_json::json!({ "format": "command" }).to_string()),
    };
    let verdict = match approval::ask(session, &request) {
        Err(error) if error.is_no_provider() => Verdict::Unavailable,
        answer => answer?,
    };
    let cause = match verdict {
        Verdict::AllowedOnce | Verdict::AllowedForSession => return Ok(()),
        Verdict::Cancelled => return Err(Error::cancelled("ABORTED", "cancelled before the command ran")),
        Verdict::Rejected => "was refused; do not try to get the same done another way".into(),
        Verdict::Unavailable => format!("needs approval, and nobody can be asked; the user can allow it with {remedy}"),
    };
    Err(Error::denied("SANDBOX_DENIED", format!("running the command {how} {cause}")))
}

/// False for a launch that should fail rather than trouble the user.
pub fn may_ask(launch: &Launch) -> bool {
    launch
        .extra
        .as_ref()
        .and_then(|extra| serde_json::from_str::<serde_json::Value>(extra).ok())
        .is_none_or(|extra| extra["ask"] != false)
}

/// The launch as one would type it, with all that its caller chose.
fn preview(session: &Session, policy: &Policy, launch: &Launch) -> String {
    let mut lines = Vec::new();
    let cwd = launch.cwd.as_ref().map(|cwd| policy.places.absolute(cwd));
    lines.extend(cwd.filter(|cwd| *cwd != policy.places.workspace).map(|cwd| format!("cd {}", quote(&cwd))));
    let usual = shell_environment(session);
    let chosen = launch.env.iter().filter(|variable| !usual.contains(variable));
    lines.extend(chosen.map(|(name, value)| format!("export {}={}", quote(name), quote(value))));
    lines.push(match &launch.argv[..] {
        [shell, flag, script] if shell == "bash" && flag == "-c" => script.clone(),
        words => words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" "),
    });
    lines.join("\n")
}

/// One word for a shell.
pub fn quote(word: &str) -> String {
    let plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "_-./:,+@".contains(c));
    if plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// What the sandbox seems to have refused a failed program, and what would allow it.
pub fn explain(policy: &Policy, errors: &str) -> Option<String> {
    let errors = errors.to_ascii_lowercase();
    let shows = |signs: &[&str]| signs.iter().any(|sign| errors.contains(sign));
    let mut causes = Vec::new();
    if policy.confined() && (shows(FILE_SIGNS) || shows(EITHER_SIGNS)) {
        causes.push(match policy.permission {
            _ if policy.planning => PLANNING,
            Permission::ReadOnly => {
                "this session is read-only. To write, retry with sandbox_permissions \"workspace-write\" and a \
                 justification, or the user can pass --permission workspace-write"
            }
            _ => {
                "commands write only in the workspace and $TMPDIR, not in .git/hooks, .git/config or .tenon, and \
                 cannot read key stores. If more is needed, retry with sandbox_permissions \"danger-full-access\" \
                 and a justification, or the user can pass --add-dir DIR or --permission danger-full-access"
            }
        });
    }
    if !policy.network() && (shows(NETWORK_SIGNS) || shows(EITHER_SIGNS)) {
        causes.push(
            "commands have no network. If it is needed, retry with sandbox_permissions \"network\" and a \
             justification, or the user can pass --allow-network",
        );
    }
    (!causes.is_empty()).then(|| causes.join(". Also, "))
}
