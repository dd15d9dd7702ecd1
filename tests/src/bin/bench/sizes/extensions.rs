//! What users add: plugins, their tools, and the tools of MCP servers.

use anyhow::{Result, ensure};
use serde_json::Value;
use tenon_tests::{Model, Reply, Tenon, json, plugin};

use super::{Turn, command, step, typical};
use crate::table::{Figure, Target, median};

pub fn many_plugins(machine: &Tenon) -> Result<Vec<Figure>> {
    let patch = fillers(machine, 200, 1)?;
    let start = |options| Turn::run(machine, options, Vec::new());
    let (options, mut added) = (["--patch", &patch], Vec::new());
    start(&options)?;
    for _ in 0..15 {
        let (without, with) = (start(&[])?, start(&options)?);
        let offered = |turn: &Turn| turn.requests[0].tools().len();
        ensure!(offered(&with) == offered(&without) + 200, "not every plugin's tool was offered");
        added.push(with.millis - without.millis);
    }
    Ok(vec![("200 more plugins, a tool each, add to a start (ms)", Target::Under(10.0), median(&added))])
}

/// The same tool in each language, built as its author would.
pub fn scripts(machine: &Tenon) -> Result<Vec<Figure>> {
    let time = |language: &str| {
        command(machine, &["plugin", "new", language, "--lang", language])?;
        command(machine, &["plugin", "build", language])?;
        let options = ["--patch", &format!("{language}/patch.yml")];
        let greet = Reply::call("greet", json!({ "name": "Ada" }));
        let turn = typical(|| Ok(Turn::run(machine, &options, vec![greet.clone()])?.millis))?;
        anyhow::Ok((step(machine, &options, greet, "Hello, Ada!")?, turn))
    };
    let (js, python) = (time("js")?, time("python")?);
    Ok(vec![
        ("Step with a Rust plugin's tool (ms)", Target::None, step_among_tools(machine, 1)?),
        ("Step with a JavaScript plugin's tool (ms)", Target::None, js.0),
        ("Start to exit with one such step (ms)", Target::None, js.1),
        ("Step with a Python plugin's tool (ms)", Target::None, python.0),
        ("Start to exit with one step in Python (ms)", Target::None, python.1),
    ])
}

pub fn start_with_plugins(machine: &Tenon, plugins: usize) -> Result<f64> {
    let patch = fillers(machine, plugins, 1)?;
    typical(|| {
        let turn = Turn::run(machine, &["--patch", &patch], Vec::new())?;
        ensure!(turn.requests[0].tools().len() > plugins, "not every plugin's tool was offered");
        Ok(turn.millis)
    })
}

pub fn step_among_tools(machine: &Tenon, tools: usize) -> Result<f64> {
    let (patch, last) = (fillers(machine, 1, tools)?, format!("filler0_{}", tools - 1));
    step(machine, &["--patch", &patch], Reply::call(&last, json!({ "key": "a" })), &format!("{last} ran"))
}

pub fn step_among_mcp_tools(machine: &Tenon, tools: usize) -> Result<f64> {
    let tool = |number| json!({ "name": format!("tool_{number}"), "inputSchema": { "type": "object" } });
    let list = json!({ "tools": Vec::from_iter((0..tools).map(tool)) });
    let server = Model::with(move |request| {
        let result = match request.json["method"].as_str() {
            Some("initialize") => json!({ "protocolVersion": "2025-06-18", "capabilities": { "tools": {} } }),
            Some("tools/list") => list.clone(),
            Some("tools/call") => json!({ "content": [{ "type": "text", "text": "The server ran it" }] }),
            _ => return Reply::status(if request.method == "POST" { 202 } else { 405 }, ""),
        };
        Reply::status(200, &json!({ "jsonrpc": "2.0", "id": request.json["id"], "result": result }).to_string())
    });
    let servers = json!({ "mcpServers": { "bench": { "url": server.origin() + "/mcp", "ask": false } } });
    machine.write(machine.home().join("mcp.json"), servers.to_string());
    step(machine, &[], Reply::call(&format!("mcp__bench__tool_{}", tools - 1), json!({})), "The server ran it")
}

/// The path of a patch that adds these plugins, each in a file of its own.
fn fillers(machine: &Tenon, plugins: usize, tools: usize) -> Result<String> {
    let (folder, component) = (machine.root().join("plugins"), std::fs::read(plugin("test-filler"))?);
    let row = |number| {
        let id = format!("filler{number}");
        let file = machine.write(folder.join(format!("{id}.wasm")), &component);
        json!({ "id": id, "plugin": file, "config": { "prefix": id, "tools": tools } })
    };
    let patch = json!([{ "insert": Value::from_iter((0..plugins).map(row)) }]);
    Ok(machine.write(folder.join("patch.yml"), serde_yaml::to_string(&patch)?).display().to_string())
}
