//! `tenon auth` and `tenon models`. Their profiles describe their options.

use serde_json::{Value, json};
use tenon_front::output::{self, print, table};
use tenon_front::text::short_count;
use tenon_sdk::llm::types::ModelInfo;
use tenon_sdk::llm::{models, setup};
use tenon_sdk::messages::CallConfig;
use tenon_sdk::secrets::{self, Origin};
use tenon_sdk::{Error, Result, app, credentials};

pub struct ProviderCommand;

tenon_sdk::export!(ProviderCommand: app);

impl app::Guest for ProviderCommand {
    fn main(options: String) -> Result<u8> {
        let options: Value = serde_json::from_str(&options)?;
        let as_json = options["json"] == true;
        let outcome = match (options["command"].as_str(), options["name"].as_str()) {
            (Some("set"), None) => setup::guide(),
            (Some("set"), Some(name)) => setup::store_key(name).and_then(|key| print(&format!("Stored {key}\n"))),
            (Some("remove"), name) => remove(name.unwrap_or_default()),
            (Some(_), _) => list_keys(as_json),
            (None, route) => list_models(route, as_json),
        };
        match outcome {
            Err(error) if error.code == "USAGE" => {
                output::complain(&error.message);
                Ok(2)
            }
            outcome => outcome.map(|()| 0),
        }
    }
}

/// Each route that takes a key, with that key's name.
fn keyed_routes() -> Result<Vec<(String, String)>> {
    let key = |settings: &str| Some(serde_json::from_str::<Value>(settings).ok()?["apiKeyEnv"].as_str()?.to_owned());
    Ok(models::routes()?.into_iter().filter_map(|route| Some((route.id, key(&route.settings)?))).collect())
}

fn remove(name: &str) -> Result<()> {
    let routes = keyed_routes()?;
    let key = routes.iter().find(|(id, _)| id.eq_ignore_ascii_case(name)).map_or(name, |(_, key)| key);
    let in_environment = secrets::locate(key)? == Some(Origin::Environment);
    match (credentials::remove(key)?, in_environment) {
        (true, false) => print(&format!("Removed {key}\n")),
        (true, true) => print(&format!("Removed {key}, which is still set in the environment\n")),
        (false, true) => {
            Err(Error::not_found("NO_KEY", format!("{key} is not stored but set in the environment; unset it there")))
        }
        (false, false) => {
            Err(Error::not_found("NO_KEY", "no key of that name is stored; `tenon auth list` shows those that are"))
        }
    }
}

fn list_keys(as_json: bool) -> Result<()> {
    let (routes, stored) = (keyed_routes()?, credentials::names()?);
    let mut names: Vec<&String> = routes.iter().map(|(_, key)| key).chain(&stored).collect();
    names.sort();
    names.dedup();
    let (mut rows, mut objects) = (vec![["KEY", "FROM", "ROUTES"].map(String::from)], Vec::new());
    for name in names {
        let Some(origin) = secrets::locate(name)? else { continue };
        let source = if origin == Origin::Environment { "environment" } else { "stored" };
        let hides = if origin == Origin::Environment && stored.contains(name) { ", hiding a stored one" } else { "" };
        let users: Vec<&str> = routes.iter().filter(|(_, key)| key == name).map(|(id, _)| id.as_str()).collect();
        rows.push([name.clone(), format!("{source}{hides}"), users.join(", ")]);
        objects.push(json!({ "name": name, "source": source, "stored": stored.contains(name), "routes": users }));
    }
    match as_json {
        true => output::json(&objects),
        false if objects.is_empty() => print("No key is set. `tenon auth set` adds one.\n"),
        false => table(&rows),
    }
}

fn list_models(route: Option<&str>, as_json: bool) -> Result<()> {
    let found = route.map_or_else(models::catalog, models::discover)?;
    let name = |model: &ModelInfo| format!("{}/{}", model.config.provider, model.config.model);
    let default = models::resolve(&CallConfig::named(""));
    let is_default = |model: &ModelInfo| default.as_ref().is_ok_and(|default| name(default) == name(model));
    match (route, &default) {
        (None, Err(error)) if found.is_empty() && !as_json => return Err(error.clone()),
        (None, Err(error)) => tenon_sdk::warn(format!("there is no default model: {error}")),
        _ => {}
    }
    if as_json {
        let object = |model: &ModelInfo| json!({ "name": name(model), "contextWindow": model.context_window, "images": model.accepts_images, "default": is_default(model) });
        return output::json(&Value::from_iter(found.iter().map(object)));
    }
    let row = |model: &ModelInfo| {
        let notes = [(is_default(model), "default"), (model.accepts_images, "images")];
        let notes: Vec<&str> = notes.into_iter().filter(|(holds, _)| *holds).map(|(_, note)| note).collect();
        [
            name(model),
            model.context_window.map(|window| short_count(window.into())).unwrap_or_default(),
            notes.join(", "),
        ]
    };
    table(&Vec::from_iter([["MODEL", "WINDOW", ""].map(String::from)].into_iter().chain(found.iter().map(row))))
}
