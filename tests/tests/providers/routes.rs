//! Routes in the settings and the environment, and what reaches the wire for each.

use tenon_tests::{API_KEY, Gate, Model, Protocol, Reply, Tenon, Value, json};

use crate::{machine, read, route, turn};

fn agreeable() -> Model {
    Model::with(|_| Reply::text("ok"))
}

#[test]
fn a_key_in_the_environment_is_enough_however_it_was_pasted() {
    let bearer = format!("Bearer {API_KEY}");
    for (name, base, path, header, value) in [
        ("DEEPSEEK", "/", "/chat/completions", "authorization", &*bearer),
        ("DEEPSEEK", "/v1/chat/completions", "/v1/chat/completions", "authorization", &bearer),
        ("ANTHROPIC", "", "/v1/messages", "x-api-key", API_KEY),
        ("ANTHROPIC", "/gateway/v1// ", "/gateway/v1/messages", "x-api-key", API_KEY),
        ("OPENAI", "/v1/", "/v1/responses", "authorization", &bearer),
    ] {
        let model = agreeable();
        let tenon = Tenon::new().env(&format!("{name}_API_KEY"), format!(" {API_KEY}\r\n"));
        turn(&tenon.env(&format!("{name}_BASE_URL"), model.origin() + base), &[]).success();
        let request = model.request(0);
        assert_eq!((&*request.path, request.header(header)), (path, Some(value)));
    }
}

#[test]
fn a_bad_address_in_the_environment_stops_only_its_own_route() {
    for address in ["localhost:9", "not a url"] {
        let model = agreeable();
        turn(&Tenon::with_model(&model).env("OPENAI_BASE_URL", address), &[]).success();
        turn(&Tenon::new().env("OPENAI_BASE_URL", address), &[]).exits(1).says("no model is set up");
        let tenon = Tenon::with_model(&model).env("DEEPSEEK_BASE_URL", address);
        turn(&tenon, &[]).exits(1).says("DEEPSEEK_BASE_URL").says("starts with http://");
    }
}

#[test]
fn a_route_adds_headers_and_fields_and_keeps_its_query() {
    let model = agreeable();
    let azure = json!({
        "baseURL": format!("{}/openai/deployments/m/?api-version=1", model.origin()),
        "apiKeyEnv": "AZURE_KEY",
        "apiKeyHeader": "api-key",
        "headers": {"X-Team": "blue", "User-Agent": "mine"},
        "body": {"top_p": 0.5, "stream_options": null},
        "compat": {"maxTokensField": "max_completion_tokens"},
        "models": [{"id": "org/m", "maxTokens": 99, "body": {"seed": 7}}],
    });
    let tenon = machine(json!({"azure": route(&model, Protocol::Chat, azure)})).env("AZURE_KEY", API_KEY);
    turn(&tenon, &["--model", "azure/org/m"]).success();
    let request = model.request(0);
    assert_eq!(request.path, "/openai/deployments/m/chat/completions?api-version=1");
    let headers = ["api-key", "x-team", "user-agent", "authorization"].map(|name| request.header(name));
    assert_eq!(headers, [Some(API_KEY), Some("blue"), Some("mine"), None]);
    let fields = ["model", "top_p", "seed", "max_completion_tokens"].map(|key| request.json[key].clone());
    assert_eq!(fields, [json!("org/m"), json!(0.5), json!(7), json!(99)]);
    assert!(request.json.get("stream_options").is_none());
}

#[test]
fn a_ready_route_that_is_moved_leaves_its_key_behind() {
    let model = agreeable();
    let tenon = machine(json!({"deepseek": {"baseURL": model.url()}})).env("DEEPSEEK_API_KEY", API_KEY);
    turn(&tenon, &[]).success();
    assert_eq!(model.request(0).header("authorization"), None);
}

#[test]
fn a_ready_routes_models_can_be_amended() {
    let model = agreeable();
    let tenon = Tenon::with_model(&model);
    let amended = "{defaultContextWindow: 50000, reasoning: low, modelOverrides: {deepseek-v4-flash: {maxTokens: 77}}}";
    turn(tenon.settings(&format!("providers: {{deepseek: {amended}}}")), &[]).success();
    assert_eq!(
        [&model.request(0).json["max_tokens"], &model.request(0).json["reasoning_effort"]],
        [&json!(77), &json!("low")]
    );
    assert_eq!(tenon.stored("s").last_of("request/context")["contextWindow"], 50000);
}

#[test]
fn effort_is_spelled_as_each_server_wants() {
    for (protocol, format, effort, expected) in [
        (Protocol::Chat, "deepseek", "max", json!({"thinking": {"type": "enabled"}, "reasoning_effort": "max"})),
        (Protocol::Chat, "deepseek", "off", json!({"thinking": {"type": "disabled"}, "reasoning_effort": null})),
        (Protocol::Chat, "openai", "off", json!({"reasoning_effort": "none"})),
        (Protocol::Chat, "openrouter", "low", json!({"reasoning": {"effort": "low"}})),
        (Protocol::Anthropic, "adaptive", "high", json!({"output_config": {"effort": "high"}})),
        (Protocol::Anthropic, "budget", "low", json!({"thinking": {"type": "enabled", "budget_tokens": 4096}})),
        (
            Protocol::Responses,
            "openai",
            "high",
            json!({"reasoning": {"effort": "high", "summary": "auto"}, "store": false}),
        ),
    ] {
        let model = agreeable();
        let tenon = machine(json!({"r": route(&model, protocol, json!({"compat": {"thinkingFormat": format}}))}));
        turn(&tenon, &["--reasoning-effort", effort]).success();
        expected.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(model.request(0).json[key], *value));
    }
    let model = agreeable();
    turn(&Tenon::with_model(&model), &["--reasoning-effort", "medium"]).exits(1).says("one of off, low, high, max");
    assert!(model.requests().is_empty());
}

#[test]
fn a_change_of_settings_applies_to_the_next_step_and_a_broken_one_does_not() {
    let gates = [Gate::new(), Gate::new()];
    let model = Model::script([read("a.txt").hold(&gates[0]), read("b.txt").hold(&gates[1]), Reply::text("ok")]);
    let providers = |more: Value| json!({"r": route(&model, Protocol::Chat, more)});
    let tenon = machine(providers(json!({})));
    let running = tenon.spawn(&["run", "go"]);
    for (gate, change) in gates.iter().zip([json!({"api": "anthropic-messages"}), json!({"baseUrl": 1})]) {
        gate.wait_for(1);
        tenon.settings(&json!({"providers": providers(change)}).to_string());
        gate.open();
    }
    running.wait().success().says("its earlier settings stay in force");
    let protocols: Vec<_> = model.requests().iter().map(|request| request.protocol.unwrap()).collect();
    assert_eq!(protocols, [Protocol::Chat, Protocol::Anthropic, Protocol::Anthropic]);
}

#[test]
fn a_mistake_is_named_with_its_remedy() {
    let model = agreeable();
    for (more, options, words) in [
        (
            json!({"baseUrl": "x"}),
            &[][..],
            "providers.r in settings.yaml: baseUrl: unknown field `baseUrl`, expected one of `api`, `baseURL`",
        ),
        (json!({"baseURL": "localhost:8000"}), &[], "starts with http://"),
        (json!({"api": "openai"}), &[], "no plugin speaks `openai`"),
        (
            json!({"models": [{"id": "m", "contextWindow": "8k"}]}),
            &[],
            "models: invalid type: string \"8k\", expected a whole number",
        ),
        (json!({"defaults": []}), &[], "must each be a map"),
        (json!({"body": {"messages": []}}), &[], "cannot set `messages`"),
        (json!({"apiKey": API_KEY}), &[], "a key does not belong here"),
        (json!({"apiKeyEnv": API_KEY}), &[], "a key does not belong here"),
        (json!({"apiKeyEnv": "UNSET_KEY"}), &[], "r needs a key; set UNSET_KEY"),
        (json!({"headers": {"x": "a\r\nb: c"}}), &[], "line break"),
        (json!({}), &["--model", "r/modle"], "r has no model `modle`, only model"),
        (json!({}), &["--model", "q/model"], "there is no route `q`, only r, deepseek"),
    ] {
        let tenon = machine(json!({"r": route(&model, Protocol::Chat, more)})).env("DEEPSEEK_API_KEY", "another-key");
        assert!(!turn(&tenon, options).exits(1).says(words).stderr.contains(API_KEY));
    }
    assert!(model.requests().is_empty());
}

#[test]
fn models_are_listed_and_discovered() {
    let listing = json!({"data": [{"id": "big", "context_length": 64000}, {"id": "model"}, {"object": "odd"}]});
    let model = Model::with(move |_| Reply::status(200, &listing.to_string()));
    let tenon = machine(json!({"r": route(&model, Protocol::Chat, json!({}))}));
    let list = |args: &[&str]| serde_json::from_str::<Value>(&tenon.run(args).success().stdout).unwrap();
    assert_eq!(
        list(&["models", "--json"]),
        json!([{"name": "r/model", "contextWindow": 262144, "images": false, "default": true}])
    );
    assert!(model.requests().is_empty());
    assert_eq!(
        list(&["models", "r", "--json"])[0],
        json!({"name": "r/big", "contextWindow": 64000, "images": false, "default": false})
    );
    assert_eq!((&*model.request(0).method, &*model.request(0).path), ("GET", "/v1/models"));
}

#[test]
fn the_doctor_says_what_is_wrong_and_how_to_mend_it() {
    let model = Model::with(|request| match request.header("authorization") {
        Some(key) if key.ends_with(API_KEY) => Reply::status(200, r#"{"data":[{"id":"deepseek-v4-flash"}]}"#),
        _ => Reply::error(401, "Bad key"),
    });
    let healthy = Tenon::with_model(&model).run(&["doctor", "--json"]).success().stdout;
    let findings: Vec<Value> = serde_json::from_str(&healthy).unwrap();
    assert_eq!(
        Vec::from_iter(findings.iter().map(|found| &found["check"])),
        ["home", "cache", "sandbox", "plugins", "provider"]
    );

    let fails = |tenon: &Tenon, words: &str| {
        let output = tenon.run(&["doctor"]).exits(1);
        assert!(output.stdout.lines().any(|line| line.starts_with("failed") && line.contains(words)), "{output}");
    };
    fails(&Tenon::new(), "tenon auth set");
    fails(&Tenon::with_model(&model).env("DEEPSEEK_API_KEY", "wrong"), "check the key in DEEPSEEK_API_KEY");
    fails(&Tenon::new().env("DEEPSEEK_API_KEY", API_KEY), "check that the server is up");
    fails(Tenon::with_model(&model).patch("- insert: [{id: lost, plugin: ./lost.wasm}]"), "lost.wasm");
    let open = Tenon::with_model(&model);
    std::fs::set_permissions(open.home(), std::os::unix::fs::PermissionsExt::from_mode(0o777)).unwrap();
    fails(&open, "chmod 700");
}

#[test]
fn the_environments_proxy_is_used() {
    let proxy = agreeable();
    let tenon = machine(json!({"r": route(&proxy, Protocol::Chat, json!({"baseURL": "http://model.test/v1"}))}));
    turn(&tenon.env("HTTP_PROXY", proxy.origin()), &[]).success();
    assert_eq!(proxy.request(0).path, "http://model.test/v1/chat/completions");
}

#[test]
fn a_list_in_json_names_the_route_that_is_wrong() {
    let tenon = Tenon::new();
    tenon.settings("model: local/m\nproviders: { local: { api: openai-completions, models: [{ id: m }] } }");
    let listed = tenon.run(&["models", "--json"]).success();
    assert!(listed.stderr.contains("local") && listed.stderr.contains("baseURL"), "{listed}");
}
