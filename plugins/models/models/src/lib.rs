//! The model router: turns a name into a route and a model, and hands each request to that route's adapter.

mod routes;

use serde_json::json;
use tenon_sdk::llm::types::{ModelInfo, RouteInfo};
use tenon_sdk::llm::{adapter, models, stream};
use tenon_sdk::log::Request;
use tenon_sdk::messages::CallConfig;
use tenon_sdk::streams::Reply;
use tenon_sdk::{Entry, Error, Next, Result, registry, settings};
use tenon_wire::route::Model;

use routes::Listed;

/// For a model whose route says nothing of it.
const CONTEXT_WINDOW: u32 = 262_144;

pub struct Router;

tenon_sdk::export!(Router: llm::models, llm::stream);

impl models::Guest for Router {
    fn resolve(mut config: CallConfig) -> Result<ModelInfo> {
        let table = routes::table()?;
        let (listed, model) = choose(&table, &config.provider, &config.model)?;
        adapter_for(listed)?;
        (config.provider, config.model) = (listed.id.clone(), model);
        describe(listed, config)
    }

    fn catalog() -> Result<Vec<ModelInfo>> {
        let table = routes::table()?;
        let models = table.iter().flat_map(|listed| {
            let models = listed.ready().into_iter().flat_map(|route| &route.models);
            models.map(move |model| describe(listed, named(listed, &model.id)))
        });
        let mut models = models.collect::<Result<Vec<_>>>()?;
        // A route that takes any name lists none, not even the one in use.
        let is_known = |chosen: &ModelInfo| {
            let CallConfig { provider, model, .. } = &chosen.config;
            models.iter().any(|known| known.config.provider == *provider && known.config.model == *model)
        };
        if let Some(chosen) = Self::resolve(CallConfig::named("")).ok().filter(|chosen| !is_known(chosen)) {
            models.insert(0, chosen);
        }
        Ok(models)
    }

    fn routes() -> Result<Vec<RouteInfo>> {
        let info = |listed: &Listed| RouteInfo {
            id: listed.id.clone(),
            settings: listed.settings.to_string(),
            problem: adapter_for(listed).err(),
        };
        Ok(routes::table()?.iter().map(info).collect())
    }

    fn discover(route: String) -> Result<Vec<ModelInfo>> {
        let table = routes::table()?;
        let listed = find(&table, &route)?;
        let found = adapter::discover(&adapter_for(listed)?, &listed.choose("")?.route)?;
        let info = |json: &String| {
            let model: Model = serde_json::from_str(json)?;
            let config = CallConfig { max_tokens: model.max_tokens, ..named(listed, &model.id) };
            let extra = Some(json!({ "name": model.name }).to_string());
            Ok(ModelInfo {
                config,
                context_window: model.context_window,
                accepts_images: model.accepts_images(),
                extra,
            })
        };
        found.iter().map(info).collect()
    }

    fn send(request: &Request) -> Result<Reply> {
        stream::intercept(&Next::new(), request)
    }
}

impl stream::Guest for Router {
    fn intercept(_next: &Next, request: &Request) -> Result<Reply> {
        let (table, config) = (routes::table()?, request.config());
        let listed = find(&table, &config.provider)?;
        adapter::send(&adapter_for(listed)?, &listed.choose(&config.model)?.route, request)
    }
}

/// The route and model that a name means, of which either part may be empty.
fn choose<'a>(table: &'a [Listed], provider: &str, model: &str) -> Result<(&'a Listed, String)> {
    let lists = |listed: &&Listed| listed.route.iter().flat_map(|route| &route.models).any(|entry| entry.id == model);
    let (listed, model) = match (provider, model) {
        ("", "") => return default(table),
        ("", name) if table.iter().any(|listed| listed.id == name) => (find(table, name)?, ""),
        ("", _) => match table.iter().filter(lists).min_by_key(|listed| listed.ready().is_err()) {
            Some(listed) => (listed, model),
            None => {
                return Err(Error::not_found(
                    "UNKNOWN_MODEL",
                    format!("no route lists `{model}`; write it as ROUTE/{model}"),
                ));
            }
        },
        _ => (find(table, provider)?, model),
    };
    let models = &listed.route.as_ref().map_err(Clone::clone)?.models;
    let unknown = |message: String| Err(Error::not_found("UNKNOWN_MODEL", message));
    let id = &listed.id;
    match models.first() {
        Some(first) if model.is_empty() => Ok((listed, first.id.clone())),
        None if model.is_empty() => {
            unknown(format!("{id} lists no model; name one as {id}/MODEL (`tenon models {id}` shows them)"))
        }
        Some(_) if listed.closed && !models.iter().any(|entry| entry.id == model) => {
            let names = Vec::from_iter(models.iter().map(|entry| entry.id.as_str())).join(", ");
            unknown(format!("{id} has no model `{model}`, only {names}; add it under `models` in settings.yaml"))
        }
        _ => Ok((listed, model.into())),
    }
}

/// `model` in the settings, else the first route that can be used.
fn default(table: &[Listed]) -> Result<(&Listed, String)> {
    if let Some(listed) = table.iter().find(|listed| listed.overrides_default) {
        return choose(table, &listed.id, "");
    }
    if let Some(name) = setting("model")? {
        let (provider, model) = name.split_once('/').filter(|(route, _)| !route.is_empty()).unwrap_or(("", &name));
        return choose(table, provider, model);
    }
    // The user meant a route of their own to be used, so its fault is not passed over.
    let serves = |listed: &&Listed| listed.route.as_ref().map_or(true, |route| !route.models.is_empty());
    let usable = |listed: &&Listed| {
        listed.closed || !listed.ready().is_err_and(|error| error.kind == tenon_sdk::ErrorKind::Unavailable)
    };
    if let Some(listed) = table.iter().filter(serves).find(usable) {
        return choose(table, &listed.id, "");
    }
    let keys = table.iter().filter_map(|listed| listed.route.as_ref().ok()?.api_key_env.as_deref()).take(3);
    let keys = keys.collect::<Vec<_>>().join(", ");
    let message = format!(
        "no model is set up; run `tenon auth set` to choose a provider or a local server, or set a key in the environment: {keys}"
    );
    Err(Error::unavailable("MISSING_CREDENTIAL", message).with_details(json!({ "unset": true })))
}

fn find<'a>(table: &'a [Listed], id: &str) -> Result<&'a Listed> {
    table.iter().find(|listed| listed.id == id).ok_or_else(|| {
        let names = Vec::from_iter(table.iter().map(|listed| listed.id.as_str())).join(", ");
        Error::not_found(
            "UNKNOWN_ROUTE",
            format!("there is no route `{id}`, only {names}; add it under `providers` in settings.yaml"),
        )
    })
}

fn adapter_for(listed: &Listed) -> Result<Entry> {
    let api = &listed.ready()?.api;
    registry::find("llm/adapter", api).ok_or_else(|| {
        let names = Vec::from_iter(registry::entries("llm/adapter").into_iter().map(|entry| entry.name)).join(", ");
        let message =
            format!("no plugin speaks `{api}`, the api of the route {}; enable one, or use one of: {names}", listed.id);
        Error::unavailable("NO_ADAPTER", message)
    })
}

fn setting(key: &str) -> Result<Option<String>> {
    let not_text = |_| {
        Error::invalid(
            "INVALID_SETTING",
            format!("`{key}` in settings.yaml must be a name, such as `model: ROUTE/MODEL`"),
        )
    };
    let text: Option<String> =
        settings::get(key)?.map_or(Ok(None), |json| serde_json::from_str(&json)).map_err(not_text)?;
    Ok(text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty()))
}

fn named(listed: &Listed, model: &str) -> CallConfig {
    CallConfig::named(&format!("{}/{model}", listed.id))
}

/// Fills in the model's defaults.
fn describe(listed: &Listed, mut config: CallConfig) -> Result<ModelInfo> {
    let chosen = listed.choose(&config.model)?;
    let (model, efforts) = (&chosen.model, chosen.model.efforts());
    // The user's usual effort applies only where a model is known to offer it.
    let usual = setting("reasoningEffort")?
        .filter(|level| !model.reasoning_efforts.is_null() && efforts.contains(&level.as_str()));
    let own = model.reasoning_effort.clone().filter(|level| efforts.contains(&level.as_str()));
    config.reasoning_effort = config.reasoning_effort.or(usual).or(own);
    config.max_tokens = config.max_tokens.or(model.max_tokens);
    if let Some(level) = config.reasoning_effort.as_deref().filter(|level| !efforts.contains(level)) {
        let message = format!(
            "{}/{} has no reasoning effort `{level}`; choose one of {}",
            listed.id,
            model.id,
            efforts.join(", ")
        );
        return Err(Error::invalid("UNSUPPORTED_REASONING_EFFORT", message));
    }
    let (context_window, accepts_images) = (model.context_window.or(Some(CONTEXT_WINDOW)), model.accepts_images());
    Ok(ModelInfo { config, context_window, accepts_images, extra: Some(chosen.extra.clone()) })
}
