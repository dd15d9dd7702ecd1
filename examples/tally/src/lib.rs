//! Provides the service in `wit/tally.wit`, and dispatches its event. The host routes both by their names and types.

use tenon_sdk::{Error, Result, Scope, Session, keep};

use example::tally::changed::{self, Change};

tenon_sdk::bind!("example:tally/provider@0.1.0" in [".tenon-kit/sdk/wit", "wit"]);

struct Tally;

impl exports::example::tally::counter::Guest for Tally {
    fn add(session: &Session, name: String, amount: u32) -> Result<u32> {
        // Calls run side by side, each in an instance of its own.
        let _lock = keep::acquire(Scope::Session, &name)?;
        let before: u32 = Scope::Session.kept(&name)?.unwrap_or(0);
        let total = before.checked_add(amount).ok_or_else(|| Error::limit("TOO_MANY", "the count is full"))?;
        Scope::Session.keep(&name, &total)?;
        changed::notify(session, &Change { name, total });
        Ok(total)
    }
}

export!(Tally);
tenon_sdk::manifest!();
