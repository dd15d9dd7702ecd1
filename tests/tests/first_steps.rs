//! What a newcomer does first, mistakes included: a local model, a first plugin, a first swap.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tenon_tests::{Model, Reply, Running, Tenon, json, plugin};

/// Answers each prompt in turn.
fn answer(running: &mut Running, answers: &[(&str, &str)]) {
    let mut seen = 0;
    for (prompt, answer) in answers {
        seen += running.wait_until(prompt, |running| running.stdout()[seen..].find(prompt)) + prompt.len();
        running.send(format!("{answer}\n"));
    }
}

/// Like Ollama, it serves only under `/v1`, and does not say how long a model's window is.
fn local_server(has_models: Arc<AtomicBool>) -> Model {
    Model::with(move |request| match request.path.as_str() {
        "/v1/models" if has_models.load(Ordering::SeqCst) => {
            Reply::status(200, r#"{"data": [{"id": "a"}, {"id": "b:8b"}]}"#)
        }
        "/v1/models" => Reply::status(200, r#"{"data": []}"#),
        "/v1/chat/completions" => Reply::text("The answer"),
        _ => Reply::status(404, "404 page not found"),
    })
}

#[test]
#[cfg(target_os = "linux")]
fn the_guide_finds_a_local_server_by_the_address_that_it_printed_and_asks_for_its_window() {
    let server = local_server(Arc::new(true.into()));
    for address in [server.origin(), format!("{}/chat/completions", server.url())] {
        let tenon = Tenon::new();
        let mut running = tenon.spawn_on_terminal("run --session s go");
        let route = [
            ("Provider [1]", "another server"),
            ("Base URL", &tenon_tests::refusing_url()),
            ("Protocol", ""),
            ("name for it", ""),
        ];
        let mended = [("Enter to try again", ""), ("Base URL [", address.as_str()), ("Model [1]", "b:8b")];
        answer(&mut running, &[&route[..], &mended, &[("in tokens [32768]", "lots"), ("in tokens", "16k")]].concat());
        running.wait_for("The answer");
        running.wait().success();
        let context = json!({"provider": "local", "model": "b:8b", "contextWindow": 16000});
        assert_eq!(tenon.stored("s").last_of("request/context"), &context);
        tenon.run(&["models"]).success().prints("local/b:8b").prints("default");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn the_guide_waits_for_a_first_model_and_keeps_a_routes_other_defaults() {
    let has_models = Arc::new(AtomicBool::new(false));
    let (server, tenon) = (local_server(has_models.clone()), Tenon::new());
    tenon.settings(
        &json!({"providers": {"ollama": {"baseURL": server.url(), "defaults": {"maxTokens": 77}}}}).to_string(),
    );
    let mut running = tenon.spawn_on_terminal("run go");
    answer(&mut running, &[("Provider [1]", "ollama")]);
    running.wait_for("Enter to try again");
    has_models.store(true, Ordering::SeqCst);
    answer(&mut running, &[("Enter to try again", ""), ("Model [1]", ""), ("OLLAMA_CONTEXT_LENGTH", "")]);
    running.wait_for("The answer");
    running.wait().success();
    assert_eq!(server.last_request().json["max_tokens"], 77);
}

#[test]
#[cfg(target_os = "linux")]
fn a_guide_that_is_given_up_leaves_no_route() {
    for key in ["\u{4}", "\u{3}"] {
        let tenon = Tenon::new();
        let mut running = tenon.spawn_on_terminal("auth set");
        let url = tenon_tests::refusing_url();
        answer(
            &mut running,
            &[("Provider [1]", "another server"), ("Base URL", &url), ("Protocol", ""), ("name for it", "lab")],
        );
        running.wait_for("Enter to try again");
        running.send(key);
        running.wait_until("the end", |running| running.has_ended().then_some(()));
        assert!(!tenon.read(tenon.home().join("settings.yaml")).contains("lab"), "{key:?}");
    }
}

#[test]
fn no_tool_is_sent_with_a_length_that_llama_cpp_refuses() {
    let model = Model::script([Reply::call("web_search", json!({"query": "x".repeat(2001)})), Reply::text("Done")]);
    Tenon::with_model(&model).run(&["run", "go"]).success();
    let tools = model.request(0).json["tools"].to_string();
    assert!(tools.contains("web_search") && !tools.contains(r#""maxLength":2000"#), "{tools}");
    assert!(model.request(1).last_result().contains("2000"), "the bound is still checked");
}

#[test]
fn habits_from_other_harnesses_are_shown_the_way() {
    for arguments in [&["fix the bug"][..], &["-p", "hi"], &["login"]] {
        Tenon::new().run(arguments).exits(2).says("`tenon run TASK`").says("`tenon auth set`");
    }
    assert!(!Tenon::new().run(&["plugin", "lsit"]).exits(2).says("'list'").stderr.contains("tenon run"));
}

#[test]
fn a_missing_compiler_is_named_with_the_way_to_get_it() {
    let tenon = Tenon::new().env("PATH", "");
    tenon.run(&["plugin", "new", "one"]).success().prints("one/src/lib.rs").prints("tenon plugin add   one");
    tenon.run(&["plugin", "build", "one"]).exits(1).says("rustup.rs").says("--lang js");
    tenon.run(&["plugin", "new", "two", "--lang", "javascript"]).success();
    tenon.run(&["plugin", "build", "two"]).exits(1).says("install Node.js");
}

#[test]
#[cfg(target_os = "linux")]
fn a_silent_compiler_has_a_spinner() {
    let tenon = Tenon::new();
    tenon.script("componentize-qjs", "until [ -e ../go ]; do sleep 0.05; done; exit 1");
    let path = format!("{}:/usr/bin:/bin", tenon.workspace().display());
    let tenon = tenon.env("PATH", path).env("TERM", "xterm");
    tenon.run(&["plugin", "new", "hello", "--lang", "js"]).success();
    let running = tenon.spawn_on_terminal("plugin build hello");
    running.wait_for("Building hello");
    tenon.write("go", "");
    running.wait().exits(1).prints("componentize-qjs failed");
}

#[test]
fn a_plugin_that_was_not_installed_is_not_sent_to_its_row() {
    let refused = Tenon::new().run(&["plugin", "add", "--yes", &plugin("test-prober"), "--config", "{name: bash}"]);
    let said = refused.exits(1).says("give its plugin.yml this line:\nasks: {").says("names: [bash]").stderr;
    assert!(!said.contains("patch.yml"), "{said}");
}

/// With the JavaScript project `hello`, and a model that answers with what `greet` gave it.
fn author() -> (Model, Tenon) {
    let model = Model::with(|request| match request.results().last() {
        None => Reply::call("greet", json!({"name": "Ada"})),
        Some(result) => Reply::text(result),
    });
    let tenon = Tenon::with_model(&model).patient();
    tenon.run(&["plugin", "new", "hello", "--lang", "js"]).success();
    (model, tenon)
}

#[test]
fn an_edit_is_built_before_it_is_swapped_in() {
    tenon_tests::needs!("componentize-qjs");
    let (_model, tenon) = author();
    tenon.run(&["run", "--patch", "hello/patch.yml", "Greet Ada"]).says("no such file; `tenon plugin build`");
    tenon.run(&["plugin", "build", "hello"]).success();
    tenon.run(&["plugin", "inspect", "hello"]).success().prints("It asks for this");
    tenon.run(&["plugin", "swap", "hello"]).exits(1).says("install it with `tenon plugin add hello`");
    let first =
        tenon.run(&["plugin", "add", "hello", "--yes"]).success().prints("is active, with hello 0.1.0 (").stdout;
    tenon.run(&["plugin", "inspect", "hello"]).success().prints("With its row's grant");

    let edited = tenon.read("hello/plugin.js").replace("`Hello", "console.log('at work') ?? `Hoi");
    let built = tenon.workspace().join("hello/hello.wasm").metadata().unwrap().modified().unwrap();
    // As if from a file server whose clock is ahead.
    File::open(tenon.write("hello/plugin.js", edited))
        .unwrap()
        .set_modified(built + Duration::from_secs(3600))
        .unwrap();
    for command in [&["swap", "hello"][..], &["swap", "hello", "hello/hello.wasm"], &["add", "hello", "--yes"]] {
        let refused = tenon.run(&[&["plugin"], command].concat()).exits(1);
        refused.says("plugin.js has changed since hello/hello.wasm was built; run `tenon plugin build hello`");
    }
    tenon.run(&["plugin", "build", "hello"]).success();
    tenon.run(&["plugin", "swap", "hello"]).success();
    let tenon = tenon.env("TENON_LOG", "info");
    assert_eq!(tenon.run(&["run", "Greet Ada"]).success().says("hello: at work").stdout, "Hoi, Ada!\n");
    let first_version = first.lines().find(|line| line.starts_with("Row")).unwrap();
    tenon.run(&["plugin", "rollback", "hello"]).success().prints(first_version);
}

#[test]
fn a_build_names_the_fault_in_the_authors_code() {
    tenon_tests::needs!("componentize-qjs", "componentize-py");
    let (_model, tenon) = author();
    let source = tenon.read("hello/plugin.js");
    for (code, fault) in [
        (source.replace("run: (", "run: async ("), "the tool greet needs a `run` function that is not async"),
        (format!("import fs from 'node:fs';\n{source}"), "none of the modules of Node.js"),
        (format!("let = ;\n{source}"), "at plugin.js:1"),
    ] {
        tenon.write("hello/plugin.js", code);
        let said = tenon.run(&["plugin", "build", "hello"]).exits(1).says(fault).stderr;
        assert!(!said.contains("Failed to"), "{said}");
    }
    tenon.run(&["plugin", "new", "own", "--lang", "py"]).success();
    tenon.write("own/plugin.py", "def (");
    tenon.run(&["plugin", "build", "own"]).exits(1).says("failed\n  File \"plugin.py\", line 1").says("SyntaxError");
}
