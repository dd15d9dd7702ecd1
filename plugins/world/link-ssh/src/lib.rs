//! Reaches a machine with the user's own `ssh`, and so with their keys, agent, jump hosts and known hosts.

use std::hash::{BuildHasher, RandomState};

use serde::Deserialize;
use tenon_commands::{is_ready, quote};
use tenon_sdk::exec::link::{self, Machine};
use tenon_sdk::processes::{self, Command, Process, Wiring};
use tenon_sdk::tasks::{self, Deadline, Owner};
use tenon_sdk::{Error, Parcel, Result, Scope, Session, context, files, keep, worker};

/// `ssh` keeps the first value that it is given for an option, so the row's own come before these.
const OPTIONS: &[&str] = &[
    "BatchMode=yes",
    "ConnectTimeout=20",
    "ServerAliveInterval=10",
    "ControlPersist=no",
    "RemoteCommand=none",
    "LogLevel=ERROR",
    // The agent's commands get nothing of this machine's.
    "ForwardAgent=no",
    "ForwardX11=no",
    "ClearAllForwardings=yes",
];
const MASTER: &str = "master";

#[derive(Deserialize)]
struct Config {
    host: String,
    cwd: Option<String>,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    isolated: bool,
}

pub struct Plugin;
tenon_sdk::export!(Plugin: exec::link, worker);

impl link::Guest for Plugin {
    fn describe(session: &Session) -> Result<Machine> {
        let Config { host, cwd, isolated, .. } = tenon_sdk::config()?;
        Ok(Machine { name: host, workspace: cwd.unwrap_or_else(|| session.info().cwd), isolated, extra: None })
    }

    fn start(_session: &Session, argv: Vec<String>) -> Result<Process> {
        let config = tenon_sdk::config()?;
        let words: Vec<_> = argv.iter().map(|word| quote(word)).collect();
        ssh(&config, &connect(&config)?, "no", &format!("exec {}", words.join(" ")))
    }
}

impl worker::Guest for Plugin {
    /// Ends the connection with the row, and gently, since an `ssh` that is killed leaves its socket behind.
    fn run(_name: String, input: Parcel) -> Result<Parcel> {
        let master: Process = input.get(0)?;
        if master.wait().is_err() && context::cancelled().as_deref() != Some("swapped") {
            let _grace = Deadline::grace(1000);
            master.terminate(500);
            master.wait()?;
        }
        Ok(Parcel::empty())
    }
}

/// The socket of the one connection that all programs share, so that each costs no handshake.
fn connect(config: &Config) -> Result<String> {
    let _connecting = keep::acquire(Scope::Row, MASTER)?;
    // A connection is to the host that the configuration named when it was made.
    let made_for = context::config();
    if let Some(kept) = keep::get(Scope::Row, MASTER)?
        && let (socket, named) = kept.value.parse::<(String, String)>()?
        && named == made_for
        && !is_ready(&kept.value.get::<Process>(0)?.ready())?
    {
        return Ok(socket);
    }
    let socket = format!("{}/ssh-{:08x}", files::known_directories()?.temp, RandomState::new().hash_one(0) as u32);
    let master = ssh(config, &socket, "yes", "echo connected; exec cat")?;
    let output = master.stdout().ok_or("ssh has no output")?;
    if output.read(4096)?.is_empty() {
        let (host, cause) = (&config.host, tenon_remote::last_words(&master));
        let message = format!("cannot reach {host}{cause}; `ssh {host}` has to work without asking anything");
        return Err(Error::unavailable("REMOTE_UNREACHABLE", message));
    }
    tasks::spawn("hang-up", Parcel::empty().with(&master), Owner::Row)?;
    keep::put(Scope::Row, MASTER, Some(Parcel::json(&(&socket, made_for))?.with(&master)), None)?;
    Ok(socket)
}

fn ssh(config: &Config, socket: &str, master: &str, command: &str) -> Result<Process> {
    let mut argv = [&["ssh".into(), "-T".into()], &config.args[..]].concat();
    argv.extend(OPTIONS.iter().map(|option| format!("-o{option}")));
    argv.extend([format!("-oControlMaster={master}"), "-S".into(), socket.replace('%', "%%")]);
    argv.extend(["--".into(), config.host.clone(), command.into()]);
    processes::spawn(&Command {
        argv,
        cwd: "/".into(),
        // `SendEnv` could pass them on.
        withhold: vec!["*API_KEY*".into()],
        env: Vec::new(),
        secrets: Vec::new(),
        wiring: Wiring::Pipes,
        confinement: None,
        extra: None,
    })
}
