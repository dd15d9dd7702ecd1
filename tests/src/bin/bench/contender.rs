//! How each harness is started and what it calls its tools. Each keeps its default profile, apart
//! from the model's address and whatever would call home.

use std::path::PathBuf;
use std::process::Command;

use tenon_tests::{API_KEY, Model, Reply, Tenon, json};

/// Large enough that nobody compacts two megabytes.
const CONTEXT_WINDOW: u32 = 1_000_000;

pub enum Contender {
    Tenon { program: PathBuf, cache: PathBuf },
    Peer(Peer),
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Peer {
    Dsh,
    Codex,
    Pi,
}

impl Contender {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Tenon { .. } => "tenon",
            Self::Peer(Peer::Dsh) => "dsh",
            Self::Peer(Peer::Codex) => "Codex",
            Self::Peer(Peer::Pi) => "pi",
        }
    }

    /// A scratch home and workspace, with the environment that does not depend on the model.
    pub fn machine(&self) -> Tenon {
        let machine = Tenon::new().env("DEEPSEEK_API_KEY", API_KEY);
        let user = machine.root().join("user");
        match self {
            Self::Tenon { program, cache } => machine.program(program).env("TENON_CACHE", cache),
            Self::Peer(Peer::Dsh) => {
                machine.program("dsh").env("DSH_HOME", user.join(".dsh")).env("DSH_TELEMETRY_DISABLED", "1")
            }
            Self::Peer(Peer::Codex) => machine.program("codex"),
            Self::Peer(Peer::Pi) => machine.program("pi").env("PI_OFFLINE", "1").env("PI_TELEMETRY", "0"),
        }
    }

    /// The command that does `task` against `model`.
    pub fn command(&self, machine: &Tenon, model: &Model, task: &str) -> Command {
        let user = machine.root().join("user");
        let arguments: &[&str] = match self {
            Self::Tenon { .. } => &["run", "--max-steps", "2000"],
            Self::Peer(Peer::Dsh) => &["--profile", "headless"],
            Self::Peer(Peer::Codex) => {
                machine.write(user.join(".codex/config.toml"), codex_config(model));
                &["exec", "--skip-git-repo-check", "--sandbox", "workspace-write"]
            }
            Self::Peer(Peer::Pi) => {
                let models = json!([{"id": "model", "contextWindow": CONTEXT_WINDOW}]);
                let route =
                    json!({"baseUrl": model.url(), "api": "openai-completions", "apiKey": "none", "models": models});
                machine
                    .write(user.join(".pi/agent/models.json"), json!({"providers": {"scripted": route}}).to_string());
                &["--print", "--model", "scripted/model"]
            }
        };
        let mut command = machine.command(arguments);
        command.arg(task).env("DEEPSEEK_BASE_URL", model.url());
        command
    }

    /// The command that serves ACP, for those that have one.
    pub fn acp(&self, machine: &Tenon) -> Option<Command> {
        matches!(self, Self::Tenon { .. } | Self::Peer(Peer::Dsh)).then(|| machine.command(&["--profile", "acp"]))
    }

    pub fn read(&self, path: &str) -> Reply {
        match self {
            Self::Tenon { .. } | Self::Peer(Peer::Dsh) => Reply::call("read", json!({"file_path": path})),
            // It has no tool for reading.
            Self::Peer(Peer::Codex) => self.shell(&format!("cat {path}")),
            Self::Peer(Peer::Pi) => Reply::call("read", json!({"path": path})),
        }
    }

    pub fn shell(&self, command: &str) -> Reply {
        match self {
            Self::Tenon { .. } | Self::Peer(Peer::Dsh) => {
                Reply::call("bash", json!({"command": command, "description": "Run a command"}))
            }
            Self::Peer(Peer::Codex) => Reply::call("exec_command", json!({"cmd": command})),
            Self::Peer(Peer::Pi) => Reply::call("bash", json!({"command": command})),
        }
    }
}

fn codex_config(model: &Model) -> String {
    format!(
        r#"model = "model"
model_provider = "scripted"
model_context_window = {CONTEXT_WINDOW}
check_for_update_on_startup = false
analytics = {{ enabled = false }}
feedback = {{ enabled = false }}
features = {{ apps = false, plugins = false }}
model_providers.scripted = {{ name = "scripted", base_url = "{}", wire_api = "responses" }}
"#,
        model.url()
    )
}
