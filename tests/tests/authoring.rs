//! A plugin author's path, outside the checkout: templates, the tutorial, the examples and the dev loop.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{env, fs};

use tenon_tests::{Gate, Model, Reply, Role, Running, Tenon, binary, json, repository, target_dir};

/// A scratch machine that has the developer's compilers.
fn workshop(model: &Model) -> Tenon {
    let own =
        |variable, folder| env::var_os(variable).map_or_else(|| env::home_dir().unwrap().join(folder), PathBuf::from);
    let path = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths(binary("tenon").parent().map(Path::to_owned).into_iter().chain(env::split_paths(&path)));
    // What tells cargo, pip and npm how to reach their registries.
    let prefixes =
        ["CARGO_HTTP", "CARGO_NET", "CARGO_REGISTR", "PIP_", "NPM_CONFIG", "NODE_EXTRA", "SSL_CERT", "PYENV"];
    let inherited =
        env::vars().filter(|(name, _)| prefixes.iter().any(|prefix| name.to_uppercase().starts_with(prefix)));
    inherited
        .fold(Tenon::with_model(model).patient(), |tenon, (name, value)| tenon.env(&name, value))
        .env("HTTPS_PROXY", env::var_os("HTTPS_PROXY").unwrap_or_default())
        .env("PATH", path.unwrap())
        .env("CARGO_HOME", own("CARGO_HOME", ".cargo"))
        .env("RUSTUP_HOME", own("RUSTUP_HOME", ".rustup"))
        .env("CARGO_TARGET_DIR", target_dir().join("authoring"))
}

/// Rust projects share compiled dependencies, so their builds take turns.
fn cargo_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Calls `greet` for Ada, and answers with the result.
fn greeter() -> Model {
    Model::with(|request| match request.results().last() {
        None => Reply::call("greet", json!({"name": "Ada"})),
        Some(result) => Reply::text(result),
    })
}

fn three_commands_make_a_tool_and_each_template_passes_its_test(language: &str) {
    let model = greeter();
    let tenon = workshop(&model);
    tenon.run(&["plugin", "new", "hello", "--lang", language]).success();
    tenon.run(&["plugin", "build", "hello"]).success();
    assert_eq!(tenon.run(&["run", "--patch", "hello/patch.yml", "Greet Ada"]).success().stdout, "Hello, Ada!\n");

    for kind in ["policy", "adapter", "loop"] {
        let name = format!("own-{kind}");
        tenon.run(&["plugin", "new", &name, "--lang", language, "--kind", kind]).success();
        assert!(tenon.run(&["plugin", "test", &name]).success().stdout.starts_with("ok "));
    }
    let looped =
        tenon.run(&["run", "--json", "--patch", "hello/patch.yml", "--patch", "own-loop/patch.yml", "Greet Ada"]);
    let events = looped.success().events();
    assert_eq!(
        events.assert_well_formed().last_of("assistant/message")["message"]["content"][0]["text"],
        "Hello, Ada!"
    );
}

#[test]
fn rust_templates() {
    let _turn = cargo_turn();
    three_commands_make_a_tool_and_each_template_passes_its_test("rust");
}

#[test]
fn python_templates() {
    tenon_tests::needs!("componentize-py");
    three_commands_make_a_tool_and_each_template_passes_its_test("python");
}

#[test]
fn javascript_templates() {
    tenon_tests::needs!("componentize-qjs");
    three_commands_make_a_tool_and_each_template_passes_its_test("js");
}

/// A `sh` block is run, a `text` block is how its output ends, and a block that names a file is written there.
#[test]
fn the_tutorial_works_as_written() {
    tenon_tests::needs!("componentize-qjs");
    let model = greeter();
    let tenon = workshop(&model);
    let page = fs::read_to_string(repository().join("docs/plugins.md")).unwrap();
    let (mut printed, mut checked) = (String::new(), 0);
    for (kind, body) in page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap()) {
        match kind.split_once(' ').unwrap_or((kind, "")) {
            ("sh", _) => {
                printed = Running::start(&mut tenon.other_command("sh", &["-ec", body])).wait().success().stdout;
            }
            ("text", _) => {
                assert!(printed.ends_with(body), "{printed}");
                checked += 1;
            }
            ("rust" | "python", "") => {
                let file = if kind == "rust" { "rust/src/lib.rs" } else { "python/plugin.py" };
                assert!(
                    fs::read_to_string(repository().join("plugins/templates/tool").join(file)).unwrap().contains(body)
                );
            }
            (_, "") => {}
            (_, file) => drop(tenon.write(file, body)),
        }
    }
    assert_eq!(checked, 3);
}

#[test]
fn dev_swaps_a_saved_change_into_the_running_turn_and_survives_a_broken_one() {
    tenon_tests::needs!("componentize-qjs");
    let (broken, mended) = (Gate::new(), Gate::new());
    let greet = || Reply::call("greet", json!({"name": "Ada"}));
    let model = Model::with({
        let (broken, mended) = (broken.clone(), mended.clone());
        move |request| match request.results()[..] {
            [] => greet().hold(&broken),
            [_] => greet().hold(&mended),
            [.., "Hoi, Ada!"] => Reply::text("Swapped"),
            _ => greet(),
        }
    });
    let tenon = workshop(&model);
    tenon.run(&["plugin", "new", "hello", "--lang", "js"]).success();
    let source = tenon.read("hello/plugin.js");
    let running = tenon.spawn(&["plugin", "dev", "hello", "--", "run", "--json", "Greet Ada"]);
    broken.wait_for(1);
    tenon.write("hello/plugin.js", "this is not JavaScript");
    running.wait_for("The last good version of hello stays");
    broken.open();
    assert_eq!(model.request(1).last_result(), "Hello, Ada!");

    tenon.write(
        "hello/plugin.js",
        source.replace("{ tool }", "{ log, tool }").replace("`Hello", "log('at work') ?? `Hoi"),
    );
    running.wait_for("plugin/swapped");
    mended.open();
    running.wait().success().says("hello: at work").events().assert_well_formed();
    assert_eq!(model.last_request().last_result(), "Hoi, Ada!");
}

#[test]
fn mistakes_get_a_message_and_lose_nothing() {
    tenon_tests::needs!("componentize-qjs");
    let model = greeter();
    let tenon = workshop(&model);
    tenon.write("taken/notes.txt", "mine");
    tenon.run(&["plugin", "new", "taken"]).exits(1).says("exists already");
    tenon.run(&["plugin", "new", "My Plugin"]).exits(1).says("use up to 40 of a-z");
    tenon.run(&["plugin", "new", "a", "--kind", "theme"]).exits(2).says("adapter, loop, policy, tool");
    tenon.run(&["plugin", "build", "taken"]).exits(1).says("there is no taken/plugin.yml");
    assert_eq!(fs::read_dir(tenon.workspace()).unwrap().count(), 1);
    assert_eq!(tenon.read("taken/notes.txt"), "mine");

    tenon.run(&["plugin", "new", "hello", "--lang", "js"]).success();
    tenon.write("hello/plugin.js", tenon.read("hello/plugin.js").replace("Hello", "Bye"));
    let report = tenon.run(&["plugin", "test", "hello"]).exits(1).stdout;
    assert!(report.starts_with("FAILED  greets.yml") && report.contains("Hello, Ada!"), "{report}");
    assert!(model.requests().is_empty(), "a test reached the user's model");
    tenon.write("hello/plugin.yml", "name: ../elsewhere");
    tenon.run(&["plugin", "build", "hello"]).exits(1).says("cannot name a plugin");
}

const PYTHON_TOOLS: &str = r#"
from typing import Annotated, Literal, NotRequired, TypedDict
from tenon import fetch, tool

class Point(TypedDict):
    x: float
    label: NotRequired[str]

@tool(parallel=True)
def echo(points: list[Point], unit: Literal["m", "ft"] = "m", limit: Annotated[int | None, "At most.", {"minimum": 1}] = None):
    return {"points": points, "unit": unit}

@tool
def fail():
    raise ValueError("no luck")

@tool
def post(url: str):
    return fetch(url, method="POST", body="語".encode()).text()
"#;

const JAVASCRIPT_TOOLS: &str = r#"
import { fetch, tool } from "./.tenon-kit/sdk-script/js/tenon.js";

tool("echo", { description: "", run: ({ points, unit = "m" }) => ({ points, unit }) });
tool("fail", { description: "", run() { throw new RangeError("no luck"); } });
tool("post", { description: "", run: ({ url }) => fetch(url, { method: "POST", body: "語" }).text() });
"#;

#[test]
fn script_tools_return_values_fail_cleanly_and_reach_only_granted_hosts() {
    tenon_tests::needs!("componentize-py", "componentize-qjs");
    for (language, file, source) in [("python", "plugin.py", PYTHON_TOOLS), ("js", "plugin.js", JAVASCRIPT_TOOLS)] {
        let [site, other] = [(); 2].map(|()| Model::with(|request| Reply::raw([&request.body, &b"!"[..]])));
        let calls = Reply::call("echo", json!({"points": [{"x": 1.5}], "unit": null, "surplus": 1}))
            .and_call("fail", json!({}))
            .and_call("post", json!({"url": site.origin()}))
            .and_call("post", json!({"url": other.origin()}));
        let model = Model::script([calls, Reply::text("Done")]);
        let tenon = workshop(&model);
        tenon.run(&["plugin", "new", "own", "--lang", language]).success();
        tenon.write(format!("own/{file}"), "not a program");
        tenon.run(&["plugin", "build", "own"]).exits(1).says(file);
        tenon.write(format!("own/{file}"), source);
        tenon.write(
            "own/patch.yml",
            format!("{}      grant: {{http: ['{}']}}", tenon.read("own/patch.yml"), site.origin()),
        );
        tenon.run(&["plugin", "build", "own"]).success();
        tenon.run(&["run", "--patch", "own/patch.yml", "Go"]).success();

        let request = model.request(1);
        let [value, failure, body, denial] = request.results()[..] else { panic!("four calls were made") };
        assert_eq!(value.replace(' ', ""), r#"{"points":[{"x":1.5}],"unit":"m"}"#);
        assert!(failure.ends_with("Error: no luck"), "{failure}");
        assert_eq!(body, "語!");
        assert!(denial.contains(&other.port().to_string()) && other.requests().is_empty(), "{denial}");
        if language == "python" {
            let point = json!({"type": "object", "properties": {"x": {"type": "number"}, "label": {"type": "string"}}, "required": ["x"]});
            let properties = json!({
                "points": {"type": "array", "items": point},
                "unit": {"type": "string", "enum": ["m", "ft"]},
                "limit": {"type": "integer", "description": "At most.", "minimum": 1},
            });
            let echo = request.json["tools"].as_array().unwrap().iter().find(|tool| tool["function"]["name"] == "echo");
            let expected = json!({"type": "object", "properties": properties, "required": ["points"]});
            assert_eq!(echo.unwrap()["function"]["parameters"], expected);
        }
    }
}

/// A workshop with a copy of the examples, of which these are built.
fn examples(model: &Model, names: &[&str]) -> Tenon {
    let tenon = workshop(model);
    let copied = Command::new("cp").arg("-R").arg(repository().join("examples/.")).arg(tenon.workspace()).status();
    assert!(copied.unwrap().success());
    for name in names {
        tenon.run(&["plugin", "build", name]).success();
    }
    tenon
}

#[test]
fn the_weather_example_sends_a_key_that_it_never_sees() {
    tenon_tests::needs!("componentize-qjs");
    let site = Model::with(|_| Reply::status(200, r#"{"summary": "rain", "temperature": 7}"#));
    let model = Model::script([Reply::call("weather", json!({"city": "Köln & more"})), Reply::text("Done")]);
    let tenon = examples(&model, &["weather"]).env("WEATHER_URL", site.origin()).env("WEATHER_KEY", "key-0123456789");
    tenon.run(&["run", "--patch", "weather/patch.yml", "Go"]).success();
    assert_eq!(model.request(1).last_result(), "Köln & more: rain, 7 °C");
    assert_eq!(site.request(0).path, "/current?city=K%C3%B6ln%20%26%20more&units=metric");
    assert_eq!(site.request(0).header("authorization"), Some("Bearer key-0123456789"));
}

#[test]
fn the_policy_example_passes_its_test() {
    tenon_tests::needs!("componentize-py");
    examples(&greeter(), &[]).run(&["plugin", "test", "protect-paths"]).success();
}

#[test]
fn the_loop_example_plans_without_tools_and_then_acts() {
    let _turn = cargo_turn();
    let model = Model::script([Reply::text("1. Answer."), Reply::text("Done")]);
    let tenon = examples(&model, &[]);
    tenon.run(&["plugin", "test", "plan-then-act"]).success();
    tenon.run(&["run", "--json", "--patch", "plan-then-act/patch.yml", "Go"]).success().events().assert_well_formed();
    assert!(model.request(0).tools().is_empty() && model.request(1).tools().contains(&"read"));
    assert_eq!(model.request(1).texts(Role::Assistant), ["1. Answer."]);
}

#[test]
fn the_tally_examples_meet_over_interfaces_that_the_host_has_never_seen() {
    tenon_tests::needs!("componentize-qjs");
    let _turn = cargo_turn();
    let heard = Gate::new();
    let counts =
        Reply::call("count", json!({"name": "sheep"})).and_call("count", json!({"name": "sheep", "amount": 2}));
    let model = Model::script([counts, Reply::text("Done").hold(&heard)]);
    let tenon = examples(&model, &["tally", "tally-tool"]);
    let running =
        tenon.spawn(&["run", "--json", "--patch", "tally/patch.yml", "--patch", "tally-tool/patch.yml", "Go"]);
    running.wait_for(r#""total":3"#);
    heard.open();
    let events = running.wait().success().events();
    assert_eq!(model.request(1).results(), ["sheep: 1", "sheep: 3"]);
    assert_eq!(
        events.all("tally-tool/changed"),
        [&json!({"name": "sheep", "total": 1}), &json!({"name": "sheep", "total": 3})]
    );
}
