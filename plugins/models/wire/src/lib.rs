//! What the model adapters share: routes, history that any server accepts, an encoding that costs only what is
//! new, server-sent events and the wording of failures. An adapter adds a [`Protocol`] and a [`Decoder`].

mod body;
mod exchange;
mod failure;
mod field;
mod history;
mod output;
pub mod route;
mod sse;
mod tools;

use serde_json::Value;
use tenon_sdk::messages::CallConfig;

pub use exchange::{Adapter, Decoding};
pub use field::Field;
pub use history::{Content, Facts, Piece, Said, ToolResult, Turn};
pub use output::{Ending, Kind, Output, Slot};
pub use route::Route;
pub use tools::Tool;

/// One API's requests.
pub trait Protocol {
    /// What a route gives as `api`.
    const API: &str;
    /// Below the route's base URL.
    const PATH: &str;
    /// The body's key for the conversation.
    const LIST: &str;
    /// How every item ends, if [`Self::ending`] has something to put before that.
    const ITEM_END: &str = "";
    /// The header for the key, and what precedes the key in it.
    const KEY_HEADER: (&str, &str) = ("authorization", "Bearer ");
    const HEADERS: &[(&str, &str)] = &[];
    /// Whether a server gets its own call ids back, however they are spelled.
    const ANY_CALL_ID: bool = false;

    type Decoder: Decoder;

    fn url(route: &Route, path: &str) -> String {
        route.url(path)
    }

    /// The fields that may change from one request to the next. Nulls are left out.
    fn parameters(route: &Route, config: &CallConfig, facts: &Facts) -> Value;

    /// The fields for the prompt and the tools, of which nulls are left out, and the list's first item if it has one.
    fn opening(route: &Route, system: Option<&str>, tools: Option<Vec<Tool>>) -> (Value, Option<Value>);

    /// One turn's items. They must depend on nothing but the arguments, since they are kept.
    fn items(route: &Route, turn: Turn) -> Vec<Value>;

    /// What goes before the last item's [`Self::ITEM_END`], in this request only.
    fn ending(_route: &Route) -> String {
        String::new()
    }
}

/// One API's streamed replies.
pub trait Decoder: Default {
    /// Takes one event's data. It must parse all of it before it changes anything.
    fn event(&mut self, data: &str, output: &mut Output) -> serde_json::Result<()>;
}

/// Makes the crate an adapter plugin for a [`Protocol`].
#[macro_export]
macro_rules! export_adapter {
    ($protocol:ty) => {
        pub type Plugin = $crate::Adapter<$protocol>;
        tenon_sdk::export!(Plugin: lifecycle, worker, llm::adapter);
    };
}

/// Merges `patch` into `target` as a JSON merge patch does: objects by key, and null removes.
pub fn merge(target: &mut Value, patch: &Value) {
    let Value::Object(patch) = patch else { return target.clone_from(patch) };
    if !target.is_object() {
        *target = Value::Object(Default::default());
    }
    let Value::Object(target) = target else { return };
    for (key, value) in patch {
        match value {
            Value::Null => drop(target.shift_remove(key)),
            _ => merge(target.entry(key).or_insert(Value::Null), value),
        }
    }
}

/// FNV-1a. Ids made from it must stay the same across versions, which std's hashers do not promise.
fn stable_hash(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}
