//! A server that is a program on this machine: its sandbox, and a message a line through its pipes.

use serde_json::Value;
use tenon_commands::{describe_exit, ended_within, excerpt_text};
use tenon_policy::{Places, Policy, join, temp_for};
use tenon_sdk::processes::{self, Capture, Command, Confinement, Process, Wiring};
use tenon_sdk::streams::{self, Sender};
use tenon_sdk::tasks::{self, Deadline, Owner};
use tenon_sdk::{Error, Parcel, Result, Scope, context, files, keep};

use crate::config::Server;
use crate::link::{BROKEN, Link, MAX_MESSAGE_BYTES, id_of, key};

/// All that a server inherits, besides [`PROXIES`]. Anything else, keys above all, it gets only through its `env`.
const INHERITED: [&str; 12] = [
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "LANG",
    "LC_ALL",
    "TZ",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
];
const PROXIES: [&str; 6] = ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"];
/// Where `npx`, `uvx` and their like write, which is under the home by default.
const CACHES: [&str; 6] =
    ["XDG_CACHE_HOME", "npm_config_cache", "UV_CACHE_DIR", "UV_TOOL_DIR", "BUN_INSTALL_CACHE_DIR", "DENO_DIR"];
const ERRORS_SHOWN: u32 = 1000;

pub fn start(link: &mut Link) -> Result<()> {
    let process = processes::spawn(&command(&link.server)?).map_err(|error| match &*error.code {
        "SANDBOX_UNAVAILABLE" => Error { message: format!("{error}; or give it `\"unconfined\": true`"), ..error },
        _ => error,
    })?;
    link.stdin = process.stdin();
    link.listener = Some(tasks::spawn("listen-stdio", link.pack()?.with(&process), Owner::Session)?);
    Ok(())
}

fn command(server: &Server) -> Result<Command> {
    let (known, workspace) = (files::known_directories()?, crate::session()?.info().cwd);
    // Not the session's temporary directory, where the agent's commands could change the code that a server runs.
    let temp = temp_for(&join(&known.temp, "mcp"), &format!("{} {}", server.origin, server.name));
    let places = Places { workspace, home: known.user_home, temp };
    let cwd = places.absolute(server.cwd.as_deref().unwrap_or_default());
    let program = match server.command.as_deref().unwrap_or_default().trim() {
        name if !name.contains('/') => name.into(),
        path => Places { workspace: cwd.clone(), ..places.clone() }.absolute(path),
    };
    let mut env = Vec::new();
    for name in INHERITED.into_iter().chain(PROXIES) {
        env.extend(context::variable(name)?.map(|value| (name.to_owned(), value)));
    }
    if !server.unconfined {
        files::create_directory(&places.temp)?;
        env.extend(CACHES.map(|name| (name.into(), join(&places.temp, &name.to_lowercase()))));
        env.push(("TMPDIR".into(), places.temp.clone()));
    }
    env.retain(|(name, _)| !server.env.contains_key(name));
    env.extend(server.env.clone());
    Ok(Command {
        argv: [program].into_iter().chain(server.args.clone()).collect(),
        confinement: (!server.unconfined).then(|| confinement(server, places)).transpose()?,
        cwd,
        withhold: vec!["*".into()],
        env,
        secrets: Vec::new(),
        wiring: Wiring::Pipes,
        extra: None,
    })
}

fn confinement(server: &Server, places: Places) -> Result<Confinement> {
    let is_workspace = |path: &&String| matches!(path.trim_end_matches('/'), "." | "");
    let added = Vec::from_iter(server.sandbox.write.iter().filter(|path| !is_workspace(path)));
    let workspace = if added.len() < server.sandbox.write.len() { &places.workspace } else { &places.temp };
    // The lists are those of a session that had these directories, whose rules on links and control files then hold.
    let options = serde_json::json!({ "addDirs": Vec::from_iter(added.iter().map(|path| places.absolute(path))) });
    let policy = Policy::new(Some(&options.to_string()), Places { workspace: workspace.clone(), ..places.clone() })?;
    tenon_commands::confinement(&policy, server.sandbox.network)
}

pub fn write(link: &Link, message: &Value) -> Result<()> {
    link.stdin.as_ref().ok_or("the server has no input")?.write(format!("{message}\n").as_bytes())
}

fn reply_key(link: &Link, message: &Value) -> String {
    key(&format!("reply {}", id_of(message)), &link.server)
}

/// Sends a request, and waits for the listener to pass its response on.
pub fn exchange(link: &Link, request: &Value) -> Result<Value> {
    let ((sender, receiver), slot) = (streams::channel(), reply_key(link, request));
    let listener = link.listener.as_ref().ok_or("the server has no listener")?;
    keep::put(Scope::Session, &slot, Some(Parcel::empty().with(&sender)), None)?;
    // If the pipe is closed, the listener is about to say why.
    let _ = write(link, request);
    let first = tasks::wait(&[&receiver.ready(), &listener.ready()], None);
    keep::put(Scope::Session, &slot, None, None)?;
    match first? {
        Some(0) => receiver.receive()?.ok_or("the response was lost")?.parse(),
        _ => Err(Error::unavailable(BROKEN, listener.join().map_or("it was stopped".into(), |ending| ending.data))),
    }
}

/// Returns how the server ended.
pub fn listen(link: &Link, process: &Process) -> Result<String> {
    let (output, errors) = process.stdout().zip(process.stderr()).ok_or("the server has no pipes")?;
    let errors = Capture::start(&errors, 0, ERRORS_SHOWN, 0)?;
    let max = MAX_MESSAGE_BYTES as u32;
    let signals = [output.line_ready(max), process.ready()];
    let pass_on = || -> Result<()> {
        // A process that the server left behind may hold the pipe open, so its exit counts once the pipe is quiet.
        while (tasks::wait(&signals.each_ref(), None)? == Some(0) || tasks::wait(&[&signals[0]], Some(50))?.is_some())
            && let line @ [_, ..] = &*output.read_line(max)?
        {
            for response in link.receive(line) {
                let slot = reply_key(link, &response);
                let Some(waiting) = keep::get(Scope::Session, &slot)? else { continue };
                keep::put(Scope::Session, &slot, None, None)?;
                let _ = waiting.value.get::<Sender>(0)?.send(Parcel::json(&response)?);
            }
        }
        Ok(())
    };
    let stopped = pass_on();

    // The end of its input is how a server is asked to finish. Dropping the process kills what is left.
    let _grace = Deadline::grace(400);
    link.stdin.iter().for_each(|stdin| stdin.close());
    // One that is stopped before it ever answered has nothing to save.
    let is_in_use = stopped.is_ok() || keep::get(Scope::Session, &key("link", &link.server))?.is_some();
    let exited =
        tasks::wait(&[&process.ready()], Some(if is_in_use { 200 } else { 0 })).is_ok_and(|ready| ready.is_some());
    stopped.or_else(|error| if error.is_cancelled() { Err(error) } else { Ok(()) })?;
    ended_within(&[&errors], 100);
    let how = if exited {
        describe_exit(&process.wait()?)
    } else {
        "[it closed its output, or sent over 32 MiB at once]".into()
    };
    let said = excerpt_text(&errors.excerpt(0, 0, ERRORS_SHOWN));
    let is_denial = ["read-only file system", "permission denied", "erofs", "eacces"]
        .iter()
        .any(|sign| said.to_lowercase().contains(sign));
    let hint = if is_denial && !link.server.unconfined {
        "\nIt runs in a sandbox; `sandbox.write` or `unconfined` gives it more"
    } else {
        ""
    };
    let ending = format!("{}{hint}", format!("it ended {how}\n{}", said.trim()).trim_end());
    Scope::Session.keep(&key("fault", &link.server), &ending).map(|()| ending)
}
