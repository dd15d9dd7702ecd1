//! The server, its models and providers, and the user's settings and keys. No key is ever read back.

use serde::Deserialize;
use serde_json::{Map, Value, json};
use tenon_sdk::llm::models;
use tenon_sdk::llm::types::{ModelInfo, RouteInfo};
use tenon_sdk::messages::CallConfig;
use tenon_sdk::secrets::{self, Origin};
use tenon_sdk::streams::Buffer;
use tenon_sdk::{Result, context, credentials, plugins, settings};
use tenon_web_kit::{WebRequest, WebResponse, error_json, json_body, json_value};

use crate::done;

const KEYS: [&str; 4] = ["model", "permission", "providers", "reasoningEffort"];

fn setting(key: &str) -> Result<Value> {
    Ok(serde_json::from_str(settings::get(key)?.as_deref().unwrap_or("null"))?)
}

pub fn info(request: &WebRequest, _: &[String]) -> Result<WebResponse> {
    let variable = context::variable("TENON_PERMISSION_MODE")?.filter(|name| !name.is_empty());
    let permission = variable.or(setting("permission")?["defaultPreset"].as_str().map(String::from));
    Ok(json_value(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "cwd": context::launch_directory(),
        "local": request.local,
        "permission": permission.as_deref().unwrap_or("workspace-write"),
        "presets": serde_json::from_str::<Value>(&plugins::presets()?)?,
    })))
}

pub fn models(_: &WebRequest, _: &[String]) -> Result<WebResponse> {
    let default = models::resolve(&CallConfig::named(""));
    Ok(json_value(json!({
        "default": default.as_ref().ok().map(model_json),
        "problem": default.as_ref().err().map(error_json),
        "models": Vec::from_iter(models::catalog().unwrap_or_default().iter().map(model_json)),
    })))
}

fn model_json(ModelInfo { config, context_window, accepts_images, extra }: &ModelInfo) -> Value {
    let extra: Value = serde_json::from_str(extra.as_deref().unwrap_or_default()).unwrap_or_default();
    json!({
        "id": format!("{}/{}", config.provider, config.model),
        "provider": config.provider,
        "name": extra["name"].as_str().unwrap_or(&config.model),
        "contextWindow": context_window,
        "acceptsImages": accepts_images,
        "reasoningEfforts": extra["reasoningEfforts"].as_array().cloned().unwrap_or_default(),
    })
}

pub fn providers(_: &WebRequest, _: &[String]) -> Result<WebResponse> {
    let own = setting("providers")?;
    let describe = |RouteInfo { id, settings, problem }: RouteInfo| {
        let settings: Value = serde_json::from_str(&settings)?;
        let origin = settings["apiKeyEnv"].as_str().map(secrets::locate).transpose()?.flatten();
        Ok(json!({
            "id": id,
            "name": settings["displayName"].as_str().unwrap_or(&id),
            "api": settings["api"],
            "baseURL": settings["baseURL"],
            "keyName": settings["apiKeyEnv"],
            "key": origin.map(|origin| if origin == Origin::Stored { "stored" } else { "environment" }),
            "inSettings": own.get(&id).is_some(),
            "problem": problem.as_ref().map(error_json),
        }))
    };
    Ok(json_value(json!({ "providers": models::routes()?.into_iter().map(describe).collect::<Result<Vec<_>>>()? })))
}

pub fn discover(_: &WebRequest, path: &[String]) -> Result<WebResponse> {
    Ok(json_value(json!({ "models": Vec::from_iter(models::discover(&path[0])?.iter().map(model_json)) })))
}

pub fn show(_: &WebRequest, _: &[String]) -> Result<WebResponse> {
    let all = KEYS.iter().map(|key| Ok((key.to_string(), setting(key)?)));
    Ok(json_value(all.collect::<Result<Map<_, _>>>()?.into()))
}

pub fn change(request: &WebRequest, _: &[String]) -> Result<WebResponse> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Body {
        path: Vec<String>,
        value: Value,
    }
    let Body { path, value } = json_body(request)?;
    settings::set(&path, (!value.is_null()).then(|| value.to_string()).as_deref()).map(|()| done())
}

pub fn store_key(request: &WebRequest, path: &[String]) -> Result<WebResponse> {
    #[derive(Deserialize)]
    struct Body {
        value: String,
    }
    credentials::set(&path[0], &Buffer::new(json_body::<Body>(request)?.value.as_bytes())).map(|()| done())
}

pub fn remove_key(_: &WebRequest, path: &[String]) -> Result<WebResponse> {
    credentials::remove(&path[0]).map(|_| done())
}
