//! The table of routes: those that plugins register, then the user's, then the ready ones.

use std::cell::RefCell;
use std::rc::Rc;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use tenon_sdk::{Error, Result, Scope, registry, secrets, settings};
use tenon_wire::route::{EFFORTS, Model};
use tenon_wire::{Route, merge};

/// Facts about the ready routes' servers and models. Their addresses and keys are in the row's config.
const CATALOG: &str = include_str!("catalog.json");
/// An adapter writes these from the log, which alone decides what a model sees.
const RESERVED_FIELDS: [&str; 6] = ["messages", "input", "system", "instructions", "tools", "stream"];

const NUMBER: &str = "a whole number, without quotes";
/// Keys of a route that stand for one under `defaults`.
const DEFAULTS: [(&str, &str); 7] = [
    ("contextWindow", "contextWindow"),
    ("defaultContextWindow", "contextWindow"),
    ("maxTokens", "maxTokens"),
    ("defaultMaxTokens", "maxTokens"),
    ("defaultInput", "input"),
    ("reasoning", "reasoningEffort"),
    ("reasoningEffort", "reasoningEffort"),
];

pub struct Listed {
    pub id: String,
    pub settings: Value,
    pub route: Result<Route>,
    /// It goes before the user's choice of model, as a test's or a replay's route must.
    pub overrides_default: bool,
    /// The user has listed its models, so any other is a mistake.
    pub closed: bool,
    /// Each step asks for the same model, twice.
    last_chosen: RefCell<Option<Rc<Chosen>>>,
}

/// One model of a route.
pub struct Chosen {
    pub model: Model,
    /// The settings that an adapter gets for it.
    pub route: String,
    /// What `model-info` has as `extra`.
    pub extra: String,
}

pub type Table = Rc<Vec<Listed>>;

pub fn table() -> Result<Table> {
    thread_local!(static BUILT: RefCell<Option<(String, Table)>> = const { RefCell::new(None) });
    let providers = settings::get("providers")?.unwrap_or_else(|| "null".into());
    let key = format!("{} {providers}", registry::generation());
    if let Some((_, table)) = BUILT.with_borrow(Clone::clone).filter(|(built_for, _)| *built_for == key) {
        return Ok(table);
    }
    let table = Rc::new(build(&providers)?);
    BUILT.set(Some((key, table.clone())));
    Ok(table)
}

fn build(providers: &str) -> Result<Vec<Listed>> {
    let not_a_map =
        |_| Error::invalid("INVALID_ROUTE", "`providers` in settings.yaml must map each route's name to its settings");
    let own: Option<Map<String, Value>> = serde_json::from_str(providers).map_err(not_a_map)?;
    let mut catalog: Value = serde_json::from_str(CATALOG)?;
    let mut ready = tenon_sdk::config::<Value>()?["routes"].as_object().cloned().unwrap_or_default();
    for (id, route) in &mut ready {
        let given = std::mem::replace(route, catalog[id].take());
        merge(route, &given);
    }

    let mut table = Vec::new();
    for entry in registry::entries("llm/route") {
        let mut settings: Value = serde_json::from_str(&entry.data)?;
        let default = settings.as_object_mut().and_then(|settings| settings.shift_remove("default"));
        table.push(Listed { overrides_default: default == Some(true.into()), ..Listed::new(entry.name, settings) });
    }
    for (id, own) in own.unwrap_or_default() {
        let base = ready.shift_remove(&id).unwrap_or_default();
        table.push(users_route(id, base, &own)?);
    }
    for (id, settings) in ready {
        let mut listed = Listed::new(id, settings);
        if let Err(error) = &mut listed.route {
            let source =
                format!("the route {} (its address may be from {}_BASE_URL)", listed.id, listed.id.to_uppercase());
            error.message = source + &error.message[error.message.find(':').unwrap_or(0)..];
        }
        table.push(listed);
    }
    Ok(table)
}

/// A route that was good earlier in this process stays in force while its settings are broken.
fn users_route(id: String, mut settings: Value, own: &Value) -> Result<Listed> {
    // The host sends a key only to the address that stands beside its name in the same file.
    let moves_key =
        own["baseURL"].is_null() && !own["apiKeyEnv"].is_null() && own["apiKeyEnv"] != settings["apiKeyEnv"];
    let ready_url = settings["baseURL"].as_str().filter(|_| moves_key).map(String::from);
    if !own["baseURL"].is_null() && own["baseURL"] != settings["baseURL"] {
        merge(&mut settings, &json!({ "apiKeyEnv": null }));
    }
    if !own.is_null() {
        merge(&mut settings, own);
        // Here a null means something: it takes a field or header out of requests.
        for key in ["body", "headers"] {
            own[key].as_object().into_iter().flatten().for_each(|(name, value)| settings[key][name] = value.clone());
        }
    }
    let mut listed = Listed { closed: own["models"].is_array(), ..Listed::new(id, settings) };
    if let Some(url) = ready_url {
        listed.route =
            Err(invalid(&listed.id, &format!("a key of its own needs the address too; add `baseURL: {url}`")));
    }
    let key = format!("route/{}", listed.id);
    match (&listed.route, Scope::Row.kept::<Value>(&key)?) {
        (Ok(_), _) => Scope::Row.keep(&key, &listed.settings)?,
        (Err(error), Some(earlier)) => {
            tenon_sdk::warn(format!("{error}; its earlier settings stay in force"));
            return Ok(Listed::new(listed.id, earlier));
        }
        // A key may have been pasted into it.
        (Err(_), None) => listed.settings = json!({}),
    }
    Ok(listed)
}

impl Listed {
    fn new(id: String, mut settings: Value) -> Self {
        let route = expand(&mut settings).and_then(|()| check(&id, &settings)).map_err(|why| invalid(&id, &why));
        Self { id, settings, route, overrides_default: false, closed: false, last_chosen: RefCell::default() }
    }

    /// The route, if it can be used now.
    pub fn ready(&self) -> Result<&Route> {
        match self.settings["apiKeyEnv"].as_str() {
            Some(name) if secrets::locate(name)?.is_none() => {
                let message = format!("{0} needs a key; set {name}, or store one with `tenon auth set {0}`", self.id);
                Err(Error::unavailable("MISSING_CREDENTIAL", message))
            }
            _ => self.route.as_ref().map_err(Clone::clone),
        }
    }

    pub fn choose(&self, id: &str) -> Result<Rc<Chosen>> {
        if let Some(chosen) = self.last_chosen.borrow().clone().filter(|chosen| chosen.model.id == id) {
            return Ok(chosen);
        }
        let route = self.for_model(id);
        let model = Model::deserialize(&route["model"])?;
        let offered = if model.reasoning_efforts.is_null() { Vec::new() } else { model.efforts() };
        let extra = json!({
            "name": model.name, "price": model.price, "reasoningEfforts": offered, "retryPolicy": route["retryPolicy"],
        });
        let chosen = Rc::new(Chosen { extra: extra.to_string(), route: route.to_string(), model });
        self.last_chosen.replace(Some(chosen.clone()));
        Ok(chosen)
    }

    fn for_model(&self, model: &str) -> Value {
        let mut route = self.settings.clone();
        let mut take = |key| route.as_object_mut().and_then(|route| route.shift_remove(key)).unwrap_or(json!({}));
        let (models, mut entry) = (take("models"), take("defaults"));
        let own = models.as_array().into_iter().flatten().find(|listed| listed["id"] == model);
        for (key, value) in own.and_then(Value::as_object).into_iter().flatten() {
            entry[key] = value.clone();
        }
        for key in ["body", "compat"] {
            entry[key].as_object().into_iter().flatten().for_each(|(name, value)| route[key][name] = value.clone());
        }
        entry["id"] = model.into();
        (route["id"], route["model"]) = (self.id.as_str().into(), entry);
        route
    }
}

fn invalid(id: &str, why: &str) -> Error {
    Error::invalid("INVALID_ROUTE", format!("providers.{id} in settings.yaml: {why}"))
}

/// Writes the shorter forms out, and makes sure that what is merged later is a map.
fn expand(settings: &mut Value) -> Result<(), String> {
    let is_map = |value: &Value| value.is_object() || value.is_null();
    if !settings.is_object() || !["defaults", "compat", "modelOverrides"].iter().all(|key| is_map(&settings[key])) {
        return Err("a route, and its `defaults`, `compat` and `modelOverrides`, must each be a map".into());
    }
    let take = |settings: &mut Value, key: &str| settings.as_object_mut()?.shift_remove(key);
    for (outside, key) in DEFAULTS {
        if let Some(value) = take(settings, outside) {
            settings["defaults"][key] = value;
        }
    }
    let mut models = match take(settings, "models").unwrap_or(json!([])) {
        Value::Array(models) => models,
        _ => return Err("`models` must be a list, such as `[{ id: NAME }]`".into()),
    };
    for model in models.iter_mut().filter(|model| !model.is_object()) {
        *model = json!({ "id": model.take() });
    }
    for (id, patch) in take(settings, "modelOverrides").iter().filter_map(Value::as_object).flatten() {
        let at = models.iter().position(|model| model["id"] == *id).unwrap_or(models.len());
        models.extend((at == models.len()).then(|| json!({ "id": id })));
        if !patch.is_object() {
            return Err(format!("modelOverrides.{id} must be a map"));
        }
        merge(&mut models[at], patch);
    }
    settings["models"] = models.into();
    Ok(())
}

fn check(id: &str, settings: &Value) -> Result<Route, String> {
    let is_name =
        |name: &str| name.len() < 100 && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
    let is_variable = |name: &str| is_name(name) || name.len() < 24 && is_name(&name.to_ascii_uppercase());
    if !settings["apiKey"].is_null() || settings["apiKeyEnv"].as_str().is_some_and(|name| !is_variable(name)) {
        return Err(format!("a key does not belong here; write `apiKeyEnv: MY_KEY` and run `tenon auth set {id}`"));
    }
    let route = Route::deserialize(settings).map_err(|error| {
        // serde names no place, so find the key that fails by itself.
        let fails = |(key, value): &(&String, &Value)| Route::deserialize(json!({ *key: value })).is_err();
        let key =
            settings.as_object().and_then(|settings| settings.iter().find(fails)).map(|(key, _)| format!("{key}: "));
        format!(
            "{}{}",
            key.unwrap_or_default(),
            error.to_string().replace(", `id`, `model`", "").replace("u32", NUMBER).replace("u64", NUMBER)
        )
    })?;
    let models = || route.models.iter().chain([&route.defaults]);
    let reserved = models()
        .flat_map(|model| model.body.keys())
        .chain(route.body.keys())
        .find(|field| RESERVED_FIELDS.contains(&field.as_str()));
    let url = route.base_url.trim().to_ascii_lowercase();
    let speaks_http = route.api.starts_with("openai-") || route.api.starts_with("anthropic-");
    if id.is_empty() || id.contains('/') {
        Err("a route's name must not be empty or have a slash".into())
    } else if route.api.is_empty() {
        Err("it needs `api`: openai-completions, openai-responses or anthropic-messages".into())
    } else if speaks_http && !url.starts_with("http://") && !url.starts_with("https://") {
        Err("it needs a `baseURL` that starts with http:// or https://".into())
    } else if route.models.iter().any(|model| model.id.is_empty()) {
        Err("each model needs an `id`".into())
    } else if route.stream_idle_timeout_ms == Some(0)
        || models().any(|model| [model.context_window, model.max_tokens].contains(&Some(0)))
    {
        Err("streamIdleTimeoutMs, contextWindow and maxTokens must be above zero".into())
    } else if models().filter_map(|model| model.reasoning_effort.as_deref()).any(|level| !EFFORTS.contains(&level)) {
        Err(format!("reasoningEffort must be one of {}", EFFORTS.join(", ")))
    } else if let Some(field) = reserved {
        Err(format!("`body` cannot set `{field}`, which tenon writes itself"))
    } else {
        Ok(route)
    }
}
