//! The guided choice of a provider. A key goes from the terminal to the host's store, and never through this plugin.

use serde_json::{Value, json};
use tenon_front::text::{one_line, scrub};
use tenon_sdk::llm::types::{ModelInfo, RouteInfo};
use tenon_sdk::llm::{models, setup};
use tenon_sdk::messages::CallConfig;
use tenon_sdk::stdio::{self, StandardStream};
use tenon_sdk::{Error, Result, credentials, secrets, settings};

const APIS: [&str; 3] = ["openai-completions", "openai-responses", "anthropic-messages"];
const LONGEST_INPUT: u32 = 64 << 10;
const LONGEST_MENU: usize = 30;

pub struct Setup;

tenon_sdk::export!(Setup: llm::setup);

impl setup::Guest for Setup {
    fn ensure() -> Result<()> {
        let is_unset = || models::resolve(&CallConfig::named("")).is_err_and(|error| error.detail("unset").is_some());
        if is_interactive() && is_unset() {
            say("tenon needs a model, and none is set up yet.\n\n")?;
            Self::guide()?;
        }
        Ok(())
    }

    fn guide() -> Result<()> {
        if !is_interactive() {
            return Err(Error::invalid("USAGE", "name the route or key, as in `tenon auth set deepseek < key.txt`"));
        }
        let routes = models::routes()?;
        let mut labels: Vec<String> = routes.iter().map(label).collect();
        labels.push("Another server".into());
        let id = match routes.get(choose("Provider", &labels)?) {
            Some(route) => route.id.clone(),
            None => add_route(&routes)?,
        };
        let found = connect(&id)?;
        let model = choose_model(&id, &found)?;
        settings::set(&["model".into()], Some(&json!(format!("{id}/{model}")).to_string()))?;
        say(&format!(
            "The default model is now {id}/{model}. Change it in settings.yaml, or for one run with --model.\n\n"
        ))
    }

    fn store_key(name: String) -> Result<String> {
        let routes = models::routes()?;
        let route = routes.iter().find(|route| route.id.eq_ignore_ascii_case(&name));
        let named = route.and_then(|route| key_name(&settings_of(route)));
        // Anything else may be a key in the wrong place, so it is not repeated.
        let is_variable = name == name.to_ascii_uppercase() || name.contains('_') && name.len() < 24;
        let key = match (route, &named) {
            (_, Some(key)) => key.clone(),
            (Some(route), None) => {
                route.problem.clone().map_or(Ok(()), Err)?;
                let word = route.id.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
                format!("{}{word}_API_KEY", if word.starts_with(|c: char| c.is_ascii_digit()) { "_" } else { "" })
            }
            (None, _) if is_variable && !name.contains(['-', ' ']) => name,
            (None, _) => {
                let ids = Vec::from_iter(routes.iter().map(|route| route.id.as_str())).join(", ");
                let message = format!(
                    "name a route ({ids}) or a key such as MY_API_KEY; the key itself is read from standard input"
                );
                return Err(Error::invalid("USAGE", message));
            }
        };
        if stdio::is_terminal(StandardStream::Stdin) {
            say(&format!("Paste the key for {key} (it is not shown): "))?;
            let stored = credentials::set_from(&key, &stdio::stdin());
            say("\n").and(stored)?;
        } else {
            credentials::set(&key, &stdio::stdin().read_all(LONGEST_INPUT.into())?)?;
        }
        if let (Some(route), None) = (route, named) {
            set_in_route(&route.id, "baseURL", &settings_of(route)["baseURL"])?;
            set_in_route(&route.id, "apiKeyEnv", &json!(key))?;
        }
        Ok(key)
    }
}

fn is_interactive() -> bool {
    stdio::is_terminal(StandardStream::Stdin) && stdio::is_terminal(StandardStream::Stderr)
}

fn settings_of(route: &RouteInfo) -> Value {
    serde_json::from_str(&route.settings).unwrap_or_default()
}

fn current_settings(id: &str) -> Result<Value> {
    Ok(models::routes()?.iter().find(|route| route.id == id).map(settings_of).unwrap_or_default())
}

fn key_name(settings: &Value) -> Option<String> {
    settings["apiKeyEnv"].as_str().map(String::from)
}

fn set_in_route(id: &str, key: &str, value: &Value) -> Result<()> {
    settings::set(&["providers", id, key].map(String::from), Some(&value.to_string()))
}

fn label(route: &RouteInfo) -> String {
    let settings = settings_of(route);
    let note = match (key_name(&settings), &route.problem) {
        (Some(_), None) => " (has a key)".into(),
        (None, None) => format!(" ({})", settings["baseURL"].as_str().unwrap_or("no key needed")),
        _ => String::new(),
    };
    format!("{}{note}", settings["displayName"].as_str().unwrap_or(&route.id))
}

fn add_route(routes: &[RouteInfo]) -> Result<String> {
    let is_url = |text: &str| text.starts_with("http://") || text.starts_with("https://");
    let url =
        ask_until("Base URL, such as http://127.0.0.1:8000/v1", "", "It starts with http:// or https://", is_url)?;
    let api = APIS[choose("Protocol", &APIS.map(String::from))?];
    let is_free = |name: &str| {
        name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
            && routes.iter().all(|route| route.id != name)
    };
    let id = ask_until("A name for it", "local", "Use a new name of letters, digits and dashes", is_free)?;
    settings::set(&["providers".into(), id.clone()], Some(&json!({ "api": api, "baseURL": url }).to_string()))?;
    Ok(id)
}

/// Asks for a key until the server takes one, and returns the models that it lists.
fn connect(id: &str) -> Result<Vec<ModelInfo>> {
    loop {
        let error = match models::discover(id) {
            Ok(found) => return Ok(found),
            Err(error) => error,
        };
        let is_from_environment = || {
            let origin = key_name(&current_settings(id)?).map(|key| secrets::locate(&key)).transpose()?;
            Ok::<_, Error>(origin.flatten() == Some(secrets::Origin::Environment))
        };
        match error.code.as_str() {
            "MISSING_CREDENTIAL" => {}
            "AUTH" if !is_from_environment()? => say("The server wants a valid key.\n")?,
            "AUTH" | "ABORTED" | "INVALID_ROUTE" | "NO_ADAPTER" => return Err(error),
            _ => return say(&format!("The server's models could not be listed: {error}\n")).map(|()| Vec::new()),
        }
        <Setup as setup::Guest>::store_key(id.into())?;
    }
}

/// A route's own models come first, since tenon knows their limits.
fn choose_model(id: &str, found: &[ModelInfo]) -> Result<String> {
    let settings = current_settings(id)?;
    let own = settings["models"].as_array().into_iter().flatten().filter_map(|model| model["id"].as_str());
    let mut names: Vec<String> = own.map(String::from).collect();
    let has_own = !names.is_empty();
    if !has_own {
        names.extend(found.iter().map(|model| model.config.model.clone()));
    }
    let name = match names.len() {
        1 => names.remove(0),
        2..=LONGEST_MENU => names.remove(choose("Model", &names)?),
        _ => ask_until("The model's name", "", "", |_| true)?,
    };
    // Without its window, the conversation would be summarized too late.
    let window = found.iter().find(|model| model.config.model == name).and_then(|model| model.context_window);
    if let Some(window) = window.filter(|_| !has_own) {
        set_in_route(id, "defaults", &json!({ "contextWindow": window }))?;
    }
    Ok(name)
}

fn choose(what: &str, labels: &[String]) -> Result<usize> {
    say(&String::from_iter(
        (1..).zip(labels).map(|(number, label)| format!("{number:>3}  {}\n", one_line(label, 76))),
    ))?;
    let position = |answer: &str| answer.parse::<usize>().ok()?.checked_sub(1).filter(|at| *at < labels.len());
    let answer = ask_until(what, "1", &format!("Type a number from 1 to {}", labels.len()), |answer| {
        position(answer).is_some()
    })?;
    Ok(position(&answer).unwrap_or_default())
}

fn ask_until(question: &str, default: &str, hint: &str, accepts: impl Fn(&str) -> bool) -> Result<String> {
    loop {
        say(&if default.is_empty() { format!("{question}: ") } else { format!("{question} [{default}]: ") })?;
        let line = stdio::stdin().read_line(LONGEST_INPUT)?;
        if line.is_empty() {
            return say("\n")
                .and(Err(Error::failed("SETUP_ABANDONED", "no model was set up; `tenon auth set` starts again")));
        }
        let line = String::from_utf8_lossy(&line);
        match Some(line.trim()).filter(|answer| !answer.is_empty()).unwrap_or(default) {
            "" => {}
            answer if accepts(answer) => return Ok(answer.into()),
            _ => say(&format!("{hint}\n"))?,
        }
    }
}

fn say(text: &str) -> Result<()> {
    stdio::stderr().write(scrub(text).as_bytes())
}
