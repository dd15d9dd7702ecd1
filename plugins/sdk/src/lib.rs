//! Write plugins for tenon.
//!
//! Each interface of the WIT is a module: `tenon:tools/pre-execute` is [`tools::pre_execute`], and the host's
//! are also at the top, as [`log`] is. Call a module's functions to import it. To export it, implement its
//! `Guest` and name it in [`export!`]. A plugin with nothing but tools needs only [`Tool`] and [`export_tools!`].
//!
//! Plain WIT types implement serde's traits so that they can go in a [`Parcel`]. That form is private to a
//! plugin; the shapes of logged events are in [`logged`].

mod cache;
mod error;
mod events;
mod json;
pub mod logged;
mod message;
mod parcel;
pub mod tool;

#[doc(hidden)]
#[allow(warnings, clippy::all)]
pub mod bindings {
    include!(concat!(env!("OUT_DIR"), "/bindings.rs"));
}
include!(concat!(env!("OUT_DIR"), "/modules.rs"));

pub use cache::RegistryCache;
pub use error::Result;
pub use events::{AgentOptions, EventData};
pub use host::*;
pub use json::parse_bounded;
pub use log::{Call, Session};
pub use parcel::{FromShared, Share};
pub use registry::{Entry, Registration};
#[doc(hidden)]
pub use tenon_sdk_macros::generate_widened;
pub use tool::Tool;
pub use tools::types::Outcome;
pub use types::{Error, ErrorKind, Next, Parcel, Scope};
pub use {schemars, serde, serde_json, wit_bindgen};

/// Exports interfaces whose `Guest` the type implements, and embeds the crate's `plugin.yml`. Use it once:
///
/// ```ignore
/// tenon_sdk::export!(Plugin: lifecycle, worker, tools::pre_execute);
/// ```
#[macro_export]
macro_rules! export {
    ($plugin:ident: $($($interface:ident)::+),+ $(,)?) => {
        // The symbols of exports are valid only in Wasm, and a plugin's own logic may have native tests.
        $(
            #[cfg(target_family = "wasm")]
            $crate::$($interface)::+::__export::export!($plugin with_types_in $crate::$($interface)::+::__export);
        )+
        $crate::manifest!();
    };
}

/// Binds a world of your own WIT, whose interfaces then share the SDK's types. Name it with its package's version. The
/// folders are relative to `Cargo.toml`, and the first is tenon's WIT:
///
/// ```ignore
/// tenon_sdk::bind!("example:tally/provider@0.1.0" in [".tenon-kit/sdk/wit", "wit"]);
/// ```
///
/// That gives modules such as `example::tally::changed` for imports and `exports::example::tally::counter` for exports,
/// and a macro `export!(Type)` for the latter.
#[macro_export]
macro_rules! bind {
    ($world:tt in $folders:tt) => {
        $crate::__bind!($world $folders);
    };
}

/// Embeds the `plugin.yml` beside the crate's `Cargo.toml`. [`export!`] does this already.
#[macro_export]
macro_rules! manifest {
    () => {
        #[cfg(target_family = "wasm")]
        const _: () = {
            const TEXT: &[u8] = include_bytes!(concat!(env!("CARGO_MANIFEST_DIR"), "/plugin.yml"));
            #[unsafe(link_section = "tenon:manifest")]
            #[used]
            static MANIFEST: [u8; TEXT.len()] = *TEXT.first_chunk().unwrap();
        };
    };
}

/// The row's configuration. Give `T` serde defaults for what may be left out.
pub fn config<T: serde::de::DeserializeOwned>() -> Result<T> {
    parse_config(&context::config())
}

/// As [`config`], for the text that `activate` is given.
pub fn parse_config<T: serde::de::DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(if json == "null" { "{}" } else { json })
        .map_err(|error| Error::invalid("INVALID_CONFIG", format!("the row's config is not valid: {error}")))
}

/// Shows the user a warning.
pub fn warn(text: impl std::fmt::Display) {
    context::report(context::Level::Warn, &text.to_string());
}

impl registry::EntryInfo {
    /// Whether the grant of the entry's row lists `privilege` under `may`.
    pub fn may(&self, privilege: &str) -> bool {
        let grant: serde_json::Value = serde_json::from_str(&self.grant).unwrap_or_default();
        grant["may"].as_array().is_some_and(|privileges| privileges.iter().any(|listed| listed == privilege))
    }
}

impl Registration {
    /// An entry of any kind.
    pub fn new(kind: &str, name: impl Into<String>, data: serde_json::Value) -> Self {
        Self { kind: kind.into(), name: name.into(), data: data.to_string() }
    }

    /// A section of the system prompt. Guidance on tools has an order from 100 to 199.
    pub fn section(name: impl Into<String>, order: i32, text: &str) -> Self {
        Self::new("prompt/section", name, serde_json::json!({ "order": order, "text": text }))
    }

    /// A changing fact, which the plugin gives through [`prompt::fact`].
    pub fn fact(name: impl Into<String>) -> Self {
        Self::new("prompt/fact", name, serde_json::json!({}))
    }

    /// A slash command, which the plugin runs through [`user::command`].
    pub fn command(name: impl Into<String>, description: &str) -> Self {
        Self::new("user/command", name, serde_json::json!({ "description": description }))
    }

    /// A task that the row runs from start to unload, through [`worker`].
    pub fn worker(name: impl Into<String>) -> Self {
        Self::new("host/worker", name, serde_json::json!({}))
    }
}
