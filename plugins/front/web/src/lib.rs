//! `tenon web`: listens, decides who may ask, and hands each request to the plugin that answers it.
//!
//! The listener and the site are in `keep`, so a new version serves the same connections.

mod dispatch;
mod site;

use serde::Deserialize;
use tenon_sdk::server::{self, Listener, Listening};
use tenon_sdk::tasks::{self, Deadline};
use tenon_sdk::{Parcel, Result, Scope, app, context, keep, stdio, store, warn, web::api, worker};
use tenon_web_kit::unguessable;

use site::{Authority, Site};

const LISTENER: &str = "listener";
const TOKEN: &str = "token";
/// Each request in flight holds a few instances, which sessions need too.
const MAX_REQUESTS: u32 = 256;
const DRAIN_MS: u64 = 2000;

struct Web;
tenon_sdk::export!(Web: app, worker);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Options {
    host: String,
    port: u16,
    no_open: bool,
    new_token: bool,
    trusted_hosts: Vec<String>,
}

#[derive(Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    #[serde(rename = "maxBodyMiB")]
    max_body_mib: u64,
    max_connections: u32,
    stall_ms: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self { max_body_mib: 128, max_connections: 4096, stall_ms: 30_000 }
    }
}

impl app::Guest for Web {
    fn main(options: String) -> Result<u8> {
        let listener: Listener = match keep::get(Scope::Row, LISTENER)? {
            Some(kept) => kept.value.get(0)?,
            None => start(&serde_json::from_str(&options)?)?,
        };
        let ended = tasks::wait(&[], None);
        if context::cancelled().is_some_and(|cause| cause == "swapped") {
            return ended.map(|_| 0);
        }
        let _grace = Deadline::grace(DRAIN_MS);
        // A client that is still not done by then is cut off.
        let _ = api::finish().and_then(|()| listener.drain());
        Ok(0)
    }
}

impl worker::Guest for Web {
    fn run(_name: String, input: Parcel) -> Result<Parcel> {
        dispatch::serve(&input.get(0)?).map(|()| Parcel::empty())
    }
}

fn start(options: &Options) -> Result<Listener> {
    let Config { max_connections, stall_ms, .. } = tenon_sdk::config()?;
    let host = options.host.trim_matches(['[', ']']);
    let site = Site::new(token(options.new_token)?, host, &options.trusted_hosts)?;
    site.save()?;
    let (port, task, max_tasks) = (options.port, "request".into(), MAX_REQUESTS);
    let listening = Listening { host: host.into(), port, task, max_connections, max_tasks, stall_ms, extra: None };
    let listener = Listener::open(&listening).map_err(|mut error| {
        if error.code == "ADDRESS_IN_USE" {
            error.message += "; stop what is there, or choose another with --port";
        }
        error
    })?;
    keep::put(Scope::Row, LISTENER, Some(Parcel::empty().with(&listener)), None)?;

    let (address, port) = listener.address();
    let origin = format!("http://{}", Authority::reaching(&address, port));
    stdio::stdout().write(format!("{origin}/?token={}\n", site.token).as_bytes())?;
    if site.exposed {
        warn(format!(
            "other machines can connect to {host}, with no encryption; whoever has the token can run commands"
        ));
    }
    if !options.no_open {
        // Other users can see a program's arguments, so the browser gets a code that works once.
        let code = unguessable()?;
        keep::put(Scope::Row, dispatch::LAUNCH_CODE, Some(Parcel::text(&code)), None)?;
        if let Err(error) = server::open_browser(&format!("{origin}/launch?code={code}")) {
            warn(format!("{error}; open the address above yourself"));
        }
    }
    Ok(listener)
}

/// It is stored, so that an open page still works after a restart.
fn token(renew: bool) -> Result<String> {
    if let Some(stored) = store::get(Scope::Row, TOKEN)?.filter(|_| !renew) {
        return Ok(stored.value);
    }
    let token = unguessable()?;
    store::put(Scope::Row, TOKEN, Some(&token), None).map(|()| token)
}
