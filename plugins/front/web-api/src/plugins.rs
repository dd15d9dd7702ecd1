//! The rows of this process: what they are, what they have done, what they add to the UI, and changes to them.

use std::fmt::Write;

use serde::Deserialize;
use serde_json::{Value, json};
use tenon_sdk::registry::{self, EntryInfo};
use tenon_sdk::streams::Buffer;
use tenon_sdk::{Result, plugins, sessions};
use tenon_web_kit::{WebRequest, WebResponse, expect_media_type, json_body, json_text, json_value, parameter, respond};

use crate::{bell, live, prompts};

pub fn list(request: &WebRequest, _: &[String]) -> Result<WebResponse> {
    let mut rows: Vec<Value> = serde_json::from_str(&plugins::rows()?)?;
    if !request.local {
        // A configuration may hold a password.
        rows.iter_mut().for_each(|row| row["config"] = Value::Null);
    }
    Ok(json_value(json!({ "plugins": rows })))
}

fn component(request: &WebRequest) -> Result<&Buffer> {
    expect_media_type(request, "application/wasm").map(|()| &request.body)
}

fn changed(row: String) -> Result<WebResponse> {
    bell::announce().map(|()| json_text(&row))
}

pub fn inspect(request: &WebRequest, _: &[String]) -> Result<WebResponse> {
    let row: Option<String> = parameter(&request.query, "row")?;
    Ok(json_text(&plugins::inspect(component(request)?, row.as_deref())?))
}

pub fn add(request: &WebRequest, _: &[String]) -> Result<WebResponse> {
    let text = |name| parameter::<String>(&request.query, name);
    let row = plugins::add(component(request)?, text("id")?.as_deref(), text("config")?.as_deref())?;
    Ok(WebResponse { status: 201, ..changed(row)? })
}

pub fn swap(request: &WebRequest, path: &[String]) -> Result<WebResponse> {
    changed(plugins::swap(&path[0], component(request)?, parameter(&request.query, "widen")?.unwrap_or(false))?)
}

pub fn amend(request: &WebRequest, path: &[String]) -> Result<WebResponse> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Body {
        disabled: Option<bool>,
        config: Option<Value>,
    }
    let Body { disabled, config } = json_body(request)?;
    changed(plugins::amend(&path[0], disabled, config.map(|config| config.to_string()).as_deref())?)
}

pub fn remove(_: &WebRequest, path: &[String]) -> Result<WebResponse> {
    changed(plugins::remove(&path[0])?)
}

pub fn roll_back(_: &WebRequest, path: &[String]) -> Result<WebResponse> {
    changed(plugins::roll_back(&path[0])?)
}

pub fn ui(_: &WebRequest, _: &[String]) -> Result<WebResponse> {
    let describe = |EntryInfo { name, data, row, .. }: EntryInfo| {
        let data: Value = serde_json::from_str(&data).ok()?;
        let title = data["title"].as_str().unwrap_or(&name);
        Some(json!({ "name": name, "row": row, "title": title, "html": data["html"].as_str()? }))
    };
    // A card is given its tool's calls, so a plugin gets none for another's tool.
    let owns_tool =
        |card: &EntryInfo| registry::find("tools/tool", &card.name).is_some_and(|tool| tool.info().row == card.row);
    let panels = Vec::from_iter(registry::entries("web/panel").into_iter().filter_map(describe));
    let cards = Vec::from_iter(registry::entries("web/card").into_iter().filter(owns_tool).filter_map(describe));
    Ok(json_value(json!({ "panels": panels, "cards": cards })))
}

/// In Prometheus's text format.
pub fn metrics(_: &WebRequest, _: &[String]) -> Result<WebResponse> {
    type Figure = fn(&Value) -> Option<f64>;
    const PER_ROW: [(&str, &str, &str, Figure); 4] = [
        ("plugin_active", "gauge", "Whether the row is serving", |row| Some(f64::from(row["status"] == "active"))),
        ("plugin_calls_total", "counter", "Calls of the row's plugin", |row| row["calls"].as_f64()),
        ("plugin_failures_total", "counter", "Calls that trapped or met a limit", |row| row["failures"].as_f64()),
        ("plugin_busy_seconds_total", "counter", "Time in the plugin's code", |row| {
            Some(row["busyMs"].as_f64()? / 1e3)
        }),
    ];
    let (rows, mut text): (Vec<Value>, _) = (serde_json::from_str(&plugins::rows()?)?, String::new());
    for (name, kind, help, figure) in PER_ROW {
        let _ = writeln!(text, "# HELP tenon_{name} {help}\n# TYPE tenon_{name} {kind}");
        // Two generations of a preset have rows of the same name, and a series may appear only once.
        let mut series = std::collections::BTreeMap::<String, f64>::new();
        for row in &rows {
            let labels = format!("row={},preset={}", row["id"], json!(row["preset"].as_str().unwrap_or_default()));
            *series.entry(labels).or_default() += figure(row).unwrap_or_default();
        }
        text.extend(series.iter().map(|(labels, value)| format!("tenon_{name}{{{labels}}} {value}\n")));
    }
    for (name, help, count) in [
        ("live", "Sessions in memory", sessions::live().len()),
        ("running", "Sessions at work, or waiting for a place", live::running()?.len()),
        ("waiting", "Sessions that wait for the user", prompts::waiting()?.len()),
    ] {
        let name = format!("tenon_sessions_{name}");
        let _ = writeln!(text, "# HELP {name} {help}\n# TYPE {name} gauge\n{name} {count}");
    }
    Ok(respond("text/plain; version=0.0.4", Buffer::new(text.as_bytes())))
}
