//! The `subprocess` service for the machine that `exec/link` reaches.
//!
//! Nothing confines a program there, so each needs approval unless the machine is itself the sandbox.

use serde::Deserialize;
use serde_json::{Value, json};
use tenon_commands::is_ready;
use tenon_policy::{OPTIONS_EVENT, Permission, Places, Policy};
use tenon_remote::Channel;
use tenon_sdk::exec::subprocess::{self, Launch};
use tenon_sdk::exec::{fs, link};
use tenon_sdk::processes::{Process, Wiring};
use tenon_sdk::streams::{self, Reader, Receiver, Sender, Writer};
use tenon_sdk::tasks::{self, Owner};
use tenon_sdk::{Error, Parcel, Result, Session, worker};

pub struct Plugin;
tenon_sdk::export!(Plugin: exec::subprocess, worker);

impl subprocess::Guest for Plugin {
    fn spawn(session: &Session, launch: Launch) -> Result<Process> {
        let Policy { places, .. } = authorize(session, &launch)?;
        let env = [vec![("TMPDIR".into(), places.temp.clone())], launch.env].concat();
        let cwd = places.absolute(launch.cwd.as_deref().unwrap_or_default());
        let channel = Channel::open(session)?;
        channel.request::<()>(
            "spawn",
            json!({ "argv": launch.argv, "cwd": cwd, "env": env, "wiring": launch.wiring }),
            &[],
        )??;

        let ((stdin, typed), (out, stdout), (err, stderr)) = (streams::pipe(), streams::pipe(), streams::pipe());
        let ((control, orders), (ended, end)) = (streams::channel(), streams::channel());
        let link = || Parcel::empty().with(&channel.process);
        // These outlast the process's handle, as a server that a command leaves running does.
        tasks::spawn("receive", link().with(&out).with(&err).with(&ended), Owner::Session)?;
        tasks::spawn("send", link().with(&typed).with(&orders), Owner::Session)?;
        let exit = tasks::spawn("exit", Parcel::empty().with(&end), Owner::Session)?;
        let stdin = matches!(launch.wiring, Wiring::Pipes | Wiring::Terminal(_)).then_some(stdin);
        let stderr = matches!(launch.wiring, Wiring::Pipes | Wiring::Output).then_some(stderr);
        Process::assemble(&exit, Some(control), stdin, Some(stdout), stderr)
    }

    fn explain(_session: &Session, _errors: String) -> Result<Option<String>> {
        Ok(None)
    }
}

fn authorize(session: &Session, launch: &Launch) -> Result<Policy> {
    let (machine, fs::Places { workspace, home, temp }) = (link::describe(session)?, fs::locate(session)?);
    let options = session.last(OPTIONS_EVENT)?.map(|event| event.data);
    let policy = Policy::new(options.as_deref(), Places { workspace, home, temp })?;
    let (policy, _) = tenon_commands::authorize(session, policy, launch)?;
    let needed = if machine.isolated { Permission::WorkspaceWrite } else { Permission::DangerFullAccess };
    if policy.permission < needed {
        let why = "tenon cannot confine commands on a remote machine";
        if !tenon_commands::may_ask(launch) {
            return Err(Error::unavailable("SANDBOX_UNAVAILABLE", why));
        }
        let (how, remedy) =
            (format!("on {} without a sandbox", machine.name), format!("--permission {}", needed.name()));
        tenon_commands::ask(session, &policy, launch, &how, why, remedy)?;
    }
    Ok(policy)
}

impl worker::Guest for Plugin {
    fn run(name: String, input: Parcel) -> Result<Parcel> {
        match name.as_str() {
            "receive" => receive(Channel::of(input.get(0)?)?, input.get(1)?, input.get(2)?, input.get(3)?)?,
            "send" => send(Channel::of(input.get(0)?)?, input.get(1)?, input.get(2)?)?,
            _ => {
                let end = input.get::<Receiver>(0)?.receive()?.ok_or("the remote program's end was not reported")?;
                return Parcel::json(&end.parse::<Result<Value>>()??);
            }
        }
        Ok(Parcel::empty())
    }
}

/// Passes on the program's output and its end, until the helper goes.
fn receive(channel: Channel, stdout: Writer, stderr: Writer, ended: Sender) -> Result<()> {
    #[derive(Deserialize)]
    struct Report {
        stream: Option<String>,
        exit: Option<Value>,
    }
    // Only the first end counts. That nobody listens any more must not stop what was left running.
    let report = |end: Result<Value>| Parcel::json(&end).map(|end| drop(ended.send(end)));
    loop {
        match channel.receive() {
            Ok((Report { exit: Some(exit), .. }, _)) if exit["lingers"] == true => report(Ok(exit))?,
            Ok((Report { exit: Some(exit), .. }, _)) => return report(Ok(exit)),
            Ok((Report { stream, .. }, bytes)) => {
                let _ = if stream.as_deref() == Some("stderr") { stderr.write(&bytes) } else { stdout.write(&bytes) };
            }
            Err(error) => return report(Err(error)),
        }
    }
}

/// Passes on input and orders, until the process's last handle goes.
fn send(channel: Channel, typed: Reader, orders: Receiver) -> Result<()> {
    let (gone, ordered, has_input) = (channel.process.ready(), orders.ready(), typed.ready());
    let mut signals = vec![&gone, &ordered, &has_input];
    while tasks::wait(&signals, None)? != Some(0) {
        if is_ready(&ordered)? {
            let Some(order) = orders.receive()? else { return channel.send(json!({ "release": true }), &[]) };
            channel.send(order.parse()?, &[])?;
        } else {
            let bytes = typed.read(1 << 18)?;
            channel.send(json!({ "stdin": true }), &bytes)?;
            signals.truncate(if bytes.is_empty() { 2 } else { 3 });
        }
    }
    Ok(())
}
