//! The `subprocess` service for this machine: turns a session's policy into a confinement.

use serde::Deserialize;
use serde_json::Value;
use tenon_policy::{OPTIONS_EVENT, Places, Policy, join};
use tenon_sdk::exec::fs;
use tenon_sdk::exec::subprocess::{Guest, Launch};
use tenon_sdk::processes::{self, Command, Confinement, Process, Tier};
use tenon_sdk::{Result, Scope, Session, settings};

/// Git fails on a count whose keys are missing, and the values beside those keys often hold tokens.
const WITHHELD: &[&str] =
    &["*KEY*", "*PASSWORD*", "*PASSWD*", "*SECRET*", "*TOKEN*", "TENON_*", "GIT_CONFIG_COUNT", "GIT_CONFIG_VALUE_*"];

/// Tools that fail without a cache to write in, which is under the home by default.
const CACHES: &[(&str, &str)] =
    &[("GOCACHE", "go-cache"), ("npm_config_cache", "npm-cache"), ("UV_CACHE_DIR", "uv-cache")];

const WEAKER_TIER: &str = "commands run under Landlock alone, without namespaces: they can open no sockets unless \
    the network is allowed, and a change to .git/hooks, .git/config or .tenon is reported rather than prevented";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    tier: Option<String>,
    withhold: Vec<String>,
}

struct Plugin;
tenon_sdk::export!(Plugin: exec::subprocess);

impl Guest for Plugin {
    fn spawn(session: &Session, launch: Launch) -> Result<Process> {
        let config: Config = tenon_sdk::config()?;
        let (policy, network) = tenon_commands::authorize(session, policy(session)?, &launch)?;
        let mut command = Command {
            argv: launch.argv.clone(),
            cwd: policy.places.absolute(launch.cwd.as_deref().unwrap_or_default()),
            withhold: withheld(&config)?,
            env: [environment(&policy), launch.env.clone()].concat(),
            secrets: Vec::new(),
            wiring: launch.wiring,
            confinement: policy.confined().then(|| confinement(&policy, network, &config)).transpose()?,
            extra: None,
        };
        let process = match processes::spawn(&command) {
            Err(error) if error.code == "SANDBOX_UNAVAILABLE" && tenon_commands::may_ask(&launch) => {
                let remedy = "--permission danger-full-access".into();
                tenon_commands::ask(session, &policy, &launch, "without a sandbox", &error.message, remedy)
                    .map_err(|refusal| tenon_sdk::Error { code: error.code, ..refusal.context(error.message) })?;
                command.confinement = None;
                processes::spawn(&command)?
            }
            started => started?,
        };
        if process.confined_by() == Some(Tier::Landlock) && Scope::Row.kept::<bool>("told")?.is_none() {
            Scope::Row.keep("told", &true)?;
            tenon_sdk::warn(WEAKER_TIER);
        }
        Ok(process)
    }

    fn explain(session: &Session, errors: String) -> Result<Option<String>> {
        Ok(tenon_commands::explain(&policy(session)?, &errors))
    }
}

fn policy(session: &Session) -> Result<Policy> {
    // Asking the file provider keeps the two in agreement.
    let fs::Places { workspace, home, temp } = match Scope::Session.kept("places")? {
        Some(places) => places,
        None => fs::locate(session).and_then(|places| Scope::Session.keep("places", &places).map(|()| places))?,
    };
    let options = session.last(OPTIONS_EVENT)?.map(|event| event.data);
    Ok(Policy::new(options.as_deref(), Places { workspace, home, temp })?)
}

fn confinement(policy: &Policy, network: bool, config: &Config) -> Result<Confinement> {
    let at_most = config.tier.as_deref().map(|tier| match tier {
        "namespaces" => Tier::Namespaces,
        "landlock" => Tier::Landlock,
        "seatbelt" => Tier::Seatbelt,
        _ => Tier::None,
    });
    Ok(Confinement { at_most, ..tenon_commands::confinement(policy, network)? })
}

fn environment(policy: &Policy) -> Vec<(String, String)> {
    let temp = &policy.places.temp;
    let caches =
        CACHES.iter().filter(|_| policy.confined()).map(|(name, folder)| (name.to_string(), join(temp, folder)));
    caches.chain([("TMPDIR".into(), temp.clone())]).collect()
}

/// A provider's key may be in a variable whose name does not look like one.
fn withheld(config: &Config) -> Result<Vec<String>> {
    let providers: Value = serde_json::from_str(&settings::get("providers")?.unwrap_or_else(|| "null".into()))?;
    let providers = providers.as_object().into_iter().flat_map(|providers| providers.values());
    let keys = providers.filter_map(|provider| provider["apiKeyEnv"].as_str());
    Ok(WITHHELD.iter().copied().chain(keys).map(String::from).chain(config.withhold.iter().cloned()).collect())
}
