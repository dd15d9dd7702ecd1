//! The tool `unruly`, which misbehaves as its arguments say. Its row needs `call: [tools/runtime]`.

use std::hint::black_box;

use schemars::JsonSchema;
use serde::Deserialize;
use tenon_sdk::messages::ToolCall;
use tenon_sdk::{Call, Outcome, Parcel, Result, Scope, Tool, keep, tasks, tools};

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
            Act::Trap => trap_on_purpose(),
            Act::Spin => spin_for_ever(),
            Act::Hoard => hoard_memory(),
            Act::Recurse => Ok(recurse_for_ever().to_string().into()),
            Act::CallItself => {
                let again = ToolCall { id: call.id() + "+", name: call.name(), arguments: call.arguments() };
                tools::runtime::run_nested(&call.session()?, &Call::new(&again, Some(&call.id())))
            }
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

tenon_sdk::export_tools!(Unruly);
