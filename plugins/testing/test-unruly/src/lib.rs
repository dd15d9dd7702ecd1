//! The tool `unruly`, which misbehaves as its arguments say. Its row needs `call: [tools/runtime]`.

use std::hint::black_box;

use schemars::JsonSchema;
use serde::Deserialize;
use tenon_sdk::messages::ToolCall;
use tenon_sdk::tasks::{self, Deadline, Owner, Task};
use tenon_sdk::{Call, Outcome, Parcel, Result, Scope, Tool, keep, tools, worker};

#[derive(Deserialize, JsonSchema)]
struct Unruly {
    act: Act,
    /// First wait until this many calls of the session have started.
    #[serde(default)]
    meet: usize,
    /// Then sleep for this many milliseconds.
    #[serde(default)]
    sleep: u64,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Act {
    Behave,
    Trap,
    Spin,
    Hoard,
    Recurse,
    CallItself,
    /// Tasks that each stay within the limit on memory, and hold on to it.
    Swarm,
    /// Leaves tasks behind that compute for ever, a little between each two waits.
    Crowd,
    /// Replaces a deadline with the next, many times over.
    Renew,
    /// Fills channels that nobody reads.
    Stuff,
}

impl Tool for Unruly {
    const NAME: &str = "unruly";
    const DESCRIPTION: &str = "Misbehave in the given way.";
    const PARALLEL: bool = true;
    const READ_ONLY: bool = true;

    fn run(self, call: &Call) -> Result<Outcome> {
        if self.meet > 0 {
            keep::put(Scope::Session, &call.id(), Some(Parcel::empty()), None)?;
            while keep::keys(Scope::Session, "")?.len() < self.meet {
                tasks::sleep(100)?;
            }
        }
        tasks::sleep(self.sleep)?;
        match self.act {
            Act::Behave => Ok(format!("{} behaved", call.id()).into()),
            Act::Stuff => {
                let (large, mut unread) = (tenon_sdk::streams::Buffer::new(&vec![0; 16 << 20]), Vec::new());
                loop {
                    let (sender, receiver) = tenon_sdk::streams::channel();
                    sender.send(Parcel::empty().with(&large))?;
                    unread.push(receiver);
                }
            }
            Act::Trap => trap_on_purpose(),
            Act::Spin => spin_for_ever(),
            Act::Hoard => hoard_memory(),
            Act::Recurse => Ok(recurse_for_ever().to_string().into()),
            Act::Swarm => {
                let swarm = (0..40).map(|_| tasks::spawn("hold", Parcel::empty(), Owner::Handle));
                let swarm = swarm.collect::<Result<Vec<_>>>()?;
                let signals: Vec<_> = swarm.iter().map(Task::ready).collect();
                let first = tasks::wait(&Vec::from_iter(&signals), None)?.unwrap_or_default();
                swarm[first as usize].join().map(|_| "ended".into())
            }
            Act::Crowd => {
                (0..500).try_for_each(|_| tasks::spawn("churn", Parcel::empty(), Owner::Session).map(drop))?;
                Ok("crowded".into())
            }
            Act::Renew => {
                let last = (0..50_000).fold(Deadline::new(600_000), |_earlier, _| Deadline::new(600_000));
                tasks::sleep(0).map(|()| format!("expired: {}", last.expired()).into())
            }
            Act::CallItself => {
                let again = ToolCall { id: call.id() + "+", name: call.name(), arguments: call.arguments() };
                tools::runtime::run_nested(&call.session()?, &Call::new(&again, Some(&call.id())))
            }
        }
    }
}

struct Plugin;

impl worker::Guest for Plugin {
    fn run(name: String, input: Parcel) -> Result<Parcel> {
        if name == "hold" {
            let _held = black_box(Vec::<u8>::with_capacity(40 << 20));
            return tasks::wait(&[], None).map(|_| input);
        }
        loop {
            (0..5_000_000).for_each(|count| _ = black_box(count));
            tasks::sleep(1)?;
        }
    }
}

// Tests look for the names of these functions in traces.

#[inline(never)]
fn trap_on_purpose() -> ! {
    panic!("this panic is deliberate")
}

#[inline(never)]
fn spin_for_ever() -> ! {
    loop {
        black_box(());
    }
}

#[inline(never)]
fn hoard_memory() -> ! {
    loop {
        black_box(vec![1u8; 16 << 20]).leak();
    }
}

#[inline(never)]
fn recurse_for_ever() -> u64 {
    if black_box(true) { black_box(recurse_for_ever()) + 1 } else { 0 }
}

tenon_sdk::export_tools!(Plugin: worker => Unruly);
