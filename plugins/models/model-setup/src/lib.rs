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
const NAME_OR_RETRY: &str = "A model's name, or Enter to try again";
const USUAL_WINDOW: u64 = 32_768;
/// Less than this does not hold the prompt and the tools.
const SMALLEST_WINDOW: u32 = 4000;
const OLLAMA_WINDOW: &str = "Ollama gives most machines 4096 tokens, which tenon's tools nearly fill, and cuts the rest \
    without saying so.\nTo give it more: OLLAMA_CONTEXT_LENGTH=32768 ollama serve\n";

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
        let known = routes.get(choose("Provider", &labels)?);
        let id = known.map_or_else(|| add_route(&routes), |route| Ok(route.id.clone()))?;
        let model = choose_model(&id, known.is_none())?;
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
            let prompt = format!("Paste the key for {key} (it is not shown): ");
            let stored = credentials::set_from(&key, &stdio::stdin(), &stdio::stderr(), &scrub(&prompt));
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

fn ask_url(default: &str) -> Result<String> {
    let is_url = |text: &str| text.starts_with("http://") || text.starts_with("https://");
    let question = if default.is_empty() { "Base URL, such as http://127.0.0.1:8000/v1" } else { "Base URL" };
    let url = ask_until(question, default, "It starts with http:// or https://", is_url)?;
    Ok(url.trim_end_matches('/').trim_end_matches("/chat/completions").into())
}

fn add_route(routes: &[RouteInfo]) -> Result<String> {
    let url = ask_url("")?;
    let api = APIS[choose("Protocol", &APIS.map(String::from))?];
    let is_free = |name: &str| {
        name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
            && routes.iter().all(|route| route.id != name)
    };
    let id = ask_until("A name for it", "local", "Use a new name of letters, digits and dashes", is_free)?;
    settings::set(&["providers".into(), id.clone()], Some(&json!({ "api": api, "baseURL": url }).to_string()))?;
    Ok(id)
}

/// Servers print their address without the `/v1` that most of them want.
fn discover(id: &str, is_new: bool) -> Result<Result<Vec<ModelInfo>>> {
    let (found, url) = (models::discover(id), current_settings(id)?["baseURL"].take());
    let is_elsewhere = found
        .as_ref()
        .is_err_and(|error| error.code == "DISCOVERY_FAILED" || error.detail("status") == Some(404.into()));
    let Some(bare) = url.as_str().filter(|url| is_new && is_elsewhere && !url.ends_with("/v1") && !url.contains('?'))
    else {
        return Ok(found);
    };
    set_in_route(id, "baseURL", &json!(format!("{bare}/v1")))?;
    match models::discover(id) {
        Err(error) if error.code != "AUTH" => set_in_route(id, "baseURL", &url).map(|()| found),
        found => say(&format!("It answers at {bare}/v1\n")).map(|()| found),
    }
}

/// Asks for a key until the server takes one, and returns the models that it lists.
fn connect(id: &str, is_new: bool) -> Result<Vec<ModelInfo>> {
    loop {
        let error = match discover(id, is_new)? {
            Ok(found) if found.is_empty() => return say("The server lists no model\n").map(|()| found),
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

fn choose_model(id: &str, is_new: bool) -> Result<String> {
    let (name, window) = loop {
        let (found, settings) = (connect(id, is_new)?, current_settings(id)?);
        // A route's own models come first, since tenon knows their limits.
        let own = settings["models"].as_array().into_iter().flatten().filter_map(|model| model["id"].as_str());
        let own: Vec<String> = own.map(String::from).collect();
        if !own.is_empty() {
            return pick_model(own);
        }
        if !found.is_empty() {
            let name = pick_model(found.iter().map(|model| model.config.model.clone()).collect())?;
            let window = found.iter().find(|model| model.config.model == name).and_then(|model| model.context_window);
            break (name, window);
        }
        let name = if is_new { ask_beside_new_route(id, &settings)? } else { ask(NAME_OR_RETRY, "")? };
        if !name.is_empty() {
            break (name, None);
        }
    };
    // Without its window, the conversation would be summarized too late.
    let window = window.map_or_else(|| ask_window(id), Ok)?;
    settings::set(&["providers", id, "defaults", "contextWindow"].map(String::from), Some(&window.to_string()))?;
    Ok(name)
}

/// The route is out of the settings meanwhile, so that Ctrl-C leaves no wrong address behind.
fn ask_beside_new_route(id: &str, settings: &Value) -> Result<String> {
    let place = ["providers", id].map(String::from);
    settings::set(&place, None)?;
    let (name, url) = (ask(NAME_OR_RETRY, "")?, settings["baseURL"].as_str().unwrap_or_default());
    let mut route =
        json!({ "api": settings["api"], "baseURL": if name.is_empty() { ask_url(url)? } else { url.into() } });
    if let Some(key) = key_name(settings).filter(|_| route["baseURL"] == url) {
        route["apiKeyEnv"] = key.into();
    }
    settings::set(&place, Some(&route.to_string())).map(|()| name)
}

fn pick_model(mut names: Vec<String>) -> Result<String> {
    Ok(match names.len() {
        1 => names.remove(0),
        ..=LONGEST_MENU => names.remove(choose("Model", &names)?),
        _ => ask_until("The model's name", "", "", |_| true)?,
    })
}

fn ask_window(id: &str) -> Result<u32> {
    if id == "ollama" {
        say(OLLAMA_WINDOW)?;
    }
    let tokens = |answer: &str| {
        let (number, unit) = answer.strip_suffix(['k', 'K']).map_or((answer, 1), |number| (number, 1000));
        number.replace([',', '_'], "").parse::<u32>().ok()?.checked_mul(unit).filter(|count| *count >= SMALLEST_WINDOW)
    };
    let usual = current_settings(id)?["defaults"]["contextWindow"].as_u64().unwrap_or(USUAL_WINDOW).to_string();
    let hint = format!("Type a number from {SMALLEST_WINDOW}, such as 32768 or 128k");
    let answer =
        ask_until("Its context window on that server, in tokens", &usual, &hint, |answer| tokens(answer).is_some())?;
    Ok(tokens(&answer).unwrap_or(SMALLEST_WINDOW))
}

fn choose(what: &str, labels: &[String]) -> Result<usize> {
    say(&String::from_iter(
        (1..).zip(labels).map(|(number, label)| format!("{number:>3}  {}\n", one_line(label, 76))),
    ))?;
    let position = |answer: &str| match answer.parse::<usize>() {
        Ok(number) => number.checked_sub(1).filter(|at| *at < labels.len()),
        Err(_) => labels
            .iter()
            .position(|label| label.split(" (").next().is_some_and(|name| name.eq_ignore_ascii_case(answer))),
    };
    let answer = ask_until(what, "1", &format!("Type a number from 1 to {}, or a name", labels.len()), |answer| {
        position(answer).is_some()
    })?;
    Ok(position(&answer).unwrap_or_default())
}

fn ask_until(question: &str, default: &str, hint: &str, accepts: impl Fn(&str) -> bool) -> Result<String> {
    loop {
        match ask(question, default)? {
            answer if answer.is_empty() => {}
            answer if accepts(&answer) => return Ok(answer),
            _ => say(&format!("{hint}\n"))?,
        }
    }
}

fn ask(question: &str, default: &str) -> Result<String> {
    say(&if default.is_empty() { format!("{question}: ") } else { format!("{question} [{default}]: ") })?;
    let line = stdio::stdin().read_line(LONGEST_INPUT)?;
    if line.is_empty() {
        return say("\n")
            .and(Err(Error::failed("SETUP_ABANDONED", "no model was set up; `tenon auth set` starts again")));
    }
    Ok(Some(String::from_utf8_lossy(&line).trim()).filter(|answer| !answer.is_empty()).unwrap_or(default).into())
}

fn say(text: &str) -> Result<()> {
    stdio::stderr().write(scrub(text).as_bytes())
}
