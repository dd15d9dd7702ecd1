//! What the plugins that run commands share, whichever machine the commands run on.

mod confinement;
mod output;
mod rights;

pub use confinement::confinement;
pub use output::{describe_exit, ended_within, excerpt_text, is_ready, read_exactly, without_partial_character};
pub use rights::{ask, authorize, explain, may_ask, quote};

/// Set for every shell, so that no program waits for a person or draws for a screen.
pub const UNATTENDED: &[(&str, &str)] = &[
    ("NO_COLOR", "1"),
    ("TERM", "dumb"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("EDITOR", "true"),
    ("VISUAL", "true"),
    ("GIT_EDITOR", "true"),
    ("GIT_ASKPASS", ""),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("SSH_ASKPASS_REQUIRE", "never"),
    ("TENON_SHELL", "1"),
];

const SESSION_VARIABLE: &str = "TENON_SESSION_ID";

/// The variables that a shell of the session starts with.
pub fn shell_environment(session: &tenon_sdk::Session) -> Vec<(String, String)> {
    let fixed = UNATTENDED.iter().map(|(name, value)| (name.to_string(), value.to_string()));
    fixed.chain([(SESSION_VARIABLE.into(), session.id())]).collect()
}

/// What a program that starts now would be allowed. A long-lived shell keeps the rights that it started with, so it
/// must not be used once this has changed. The grant must list `agent/options` under `read`.
pub fn current_rights(session: &tenon_sdk::Session) -> tenon_sdk::Result<String> {
    let options = session.options()?;
    let permission = options.permission.as_deref().unwrap_or(tenon_policy::Permission::default().name());
    let planning = session.last(tenon_policy::OPTIONS_EVENT)?.is_some_and(|last| tenon_policy::is_planning(&last.data));
    Ok(serde_json::to_string(&(permission, planning, options.allow_network, &options.add_dirs))?)
}
