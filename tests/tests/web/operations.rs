//! Every operation, with each answer held to the OpenAPI file.

use std::cell::RefCell;
use std::collections::BTreeSet;

use tenon_tests::web::{Response, Server};
use tenon_tests::{Gate, Model, Reply, Tenon, Value, json, plugin};

use crate::{escalating, has_prompt, is_text, serve, unfinished};

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\x06\0\0\0";

/// Calls operations by their id, and remembers which it has called.
struct Described<'a> {
    server: &'a Server,
    description: Value,
    called: RefCell<BTreeSet<String>>,
}

impl<'a> Described<'a> {
    fn new(server: &'a Server) -> Self {
        let description = serde_yaml::from_str(&server.ask("GET /api/openapi.yml").text(200)).unwrap();
        Self { server, description, called: RefCell::default() }
    }

    fn operations(&self) -> impl Iterator<Item = (&String, &String, &Value)> {
        let paths = self.description["paths"].as_object().unwrap().iter();
        let all =
            paths.flat_map(|(path, item)| item.as_object().unwrap().iter().map(move |(verb, it)| (verb, path, it)));
        all.filter(|(verb, ..)| *verb != "parameters")
    }

    /// `parts` fill the path's holes, and one more is the query.
    #[track_caller]
    fn send(&self, id: &str, parts: &[&str], media_type: &str, body: &[u8]) -> (Response, &Value) {
        let (verb, path, operation) = self.operations().find(|(.., it)| it["operationId"] == id).unwrap();
        let mut parts = parts.iter().copied();
        let path = Vec::from_iter(
            path.split('/').map(|part| if part.starts_with('{') { parts.next().unwrap() } else { part }),
        );
        let line = format!("{} {}?{}", verb.to_uppercase(), path.join("/"), parts.next().unwrap_or_default());
        self.called.borrow_mut().insert(id.into());
        (self.server.send(&line, &[("content-type", media_type)], body), operation)
    }

    #[track_caller]
    fn call(&self, id: &str, parts: &[&str], body: Value) -> Value {
        let text = if body.is_null() { String::new() } else { body.to_string() };
        let (response, operation) = self.send(id, parts, "application/json", text.as_bytes());
        if !body.is_null() {
            self.check(&operation["requestBody"], &body);
        }
        self.read((response, operation))
    }

    #[track_caller]
    fn read(&self, (response, operation): (Response, &Value)) -> Value {
        let (status, described) = operation["responses"].as_object().unwrap().iter().next().unwrap();
        let answer = response.json(status.parse().unwrap());
        self.check(described, &answer);
        answer
    }

    #[track_caller]
    fn check(&self, described: &Value, value: &Value) {
        let mut schema = described["content"]["application/json"]["schema"].clone();
        schema["components"] = self.description["components"].clone();
        jsonschema::validate(&schema, value).unwrap_or_else(|error| panic!("{error} in {value}"));
    }
}

#[test]
fn every_operation_works_as_it_is_described() {
    let gate = Gate::new();
    let model = Model::script([
        Reply::call("write", json!({"file_path": "src/Notes.md", "content": "needle"})),
        escalating(),
        Reply::text("First").usage(100, 40, 7).hold(&gate),
        Reply::text("Steered"),
        Reply::status(200, r#"{"data": [{"id": "found"}]}"#),
    ]);
    let (tenon, server) = serve(&model, "");
    let (api, none) = (Described::new(&server), Value::Null);
    let get = |id: &str, parts: &[&str]| api.call(id, parts, Value::Null);
    let text = |id: &str, parts: &[&str]| api.send(id, parts, "", &[]).0.text(200);
    // An id may hold anything.
    let one = "a%2Fb%20%E4%B8%AD";

    assert_eq!(get("info", &[])["cwd"], json!(tenon.workspace()));
    assert_eq!(get("listModels", &[])["default"]["provider"], "deepseek");
    assert_eq!(api.call("createSession", &[], json!({"id": "a/b 中", "options": {"maxSteps": 9}}))["id"], "a/b 中");
    let mut stream = api.send("followSession", &[one], "", &[]).0.stream();
    api.call("sendMessage", &[one], json!({"text": "Take notes"}));
    stream.until("state", has_prompt);
    let prompt = get("getSession", &[one])["state"]["prompts"][0]["id"].take();
    api.call("answerPrompt", &[one, prompt.as_str().unwrap()], json!({"outcome": "rejected"}));

    gate.wait_for(1);
    let image = api.read(api.send("attach", &[one], "image/png", PNG))["id"].take();
    assert_eq!(api.send("getAttachment", &[one, image.as_str().unwrap()], "", &[]).0.bytes(), PNG);
    let queue = |body| api.call("sendMessage", &[one], body)["id"].as_str().unwrap().to_owned();
    let (dropped, hurried) = (queue(json!({"text": "Never mind", "images": [image]})), queue(json!({"text": "Hurry"})));
    assert_eq!(get("getSession", &[one])["state"]["queue"][0]["images"], 1);
    get("withdrawMessage", &[one, &dropped]);
    get("steerMessage", &[one, &hurried]);
    gate.open();
    assert_eq!(stream.next("turn/end")["data"]["turn"], 1);
    let state = stream.until("state", |state| state["running"] == false);
    assert!(model.request(3).mentions("Hurry") && !model.request(3).mentions("Never mind"));
    assert!(state["usage"]["cacheReadTokens"].as_u64() >= Some(40), "{state}");
    api.call("cancel", &[one], json!({"keepQueue": true}));

    let sent = get("readLog", &[one, "types=request/sent&limit=1"]);
    assert_eq!(sent["more"], true);
    let request = get("getRequest", &[one, &sent["events"][0]["seq"].to_string()]);
    assert_eq!(request["header"]["system"], model.request(3).system());
    assert_eq!(request["messages"].as_array().unwrap().last().unwrap()["content"][0]["text"], "Hurry");
    let whole = get("readLog", &[one, "from=0&types=*,!assistant/chunk"])["events"].take();
    let unchunked = stream.events.iter().filter(|event| event["type"] != "assistant/chunk");
    assert_eq!(whole, Value::from_iter(unchunked.cloned()));

    assert!(get("listCommands", &[])["commands"].as_array().unwrap().iter().any(|command| command["name"] == "usage"));
    assert!(api.call("runCommand", &[one], json!({"line": "/usage"}))["text"].as_str().unwrap().contains("Context"));
    for query in ["q=notes", "q=SRC/no", "q=src/", "q=.md"] {
        assert_eq!(get("findFiles", &[query])["files"], json!(["src/Notes.md"]), "{query}");
    }
    assert_eq!(get("findFiles", &["q=%5B*"])["files"], json!([]));
    api.call("amendSession", &[one], json!({"title": " Two\nlines ", "options": {"permission": "read-only"}}));
    assert_eq!(get("listSessions", &[])["sessions"][0]["title"], "Two lines");
    assert_eq!(get("search", &["q=needle"])["hits"][0]["session"]["id"], "a/b 中");
    assert_eq!(text("exportSession", &[one]), tenon.run(&["session", "export", "a/b 中"]).success().stdout);

    let fork = api.call("forkSession", &[one], json!({}));
    assert_eq!(fork["parentSession"], "a/b 中");
    get("deleteSession", &[fork["id"].as_str().unwrap()]);
    api.call("amendSession", &[one], json!({"options": {"permission": null}}));
    let plan = get("planRewind", &[one, "turn=0"]);
    api.call("rewind", &[one], json!({"turn": 0, "state": plan["state"]}));
    assert!(!tenon.workspace().join("src/Notes.md").exists());
    assert_eq!(get("listSessions", &["limit=1"])["more"], true);

    api.call("storeKey", &["OPENAI_API_KEY"], json!({"value": "sk-secret"}));
    let providers = get("listProviders", &[]).to_string();
    assert!(providers.contains(r#""key":"stored""#) && !providers.contains("sk-secret"));
    get("removeKey", &["OPENAI_API_KEY"]);
    assert!(!get("listProviders", &[]).to_string().contains(r#""key":"stored""#));
    assert!(get("discoverModels", &["deepseek"])["models"].is_array());
    api.call("changeSetting", &[], json!({"path": ["permission", "defaultPreset"], "value": "read-only"}));
    assert_eq!(get("getSettings", &[])["permission"], json!({"defaultPreset": "read-only"}));

    let upload = |id, parts: &[&str], name| {
        api.read(api.send(id, parts, "application/wasm", &std::fs::read(plugin(name)).unwrap()))
    };
    assert!(upload("inspectPlugin", &[], "test-web")["powers"].to_string().contains("can show a page of its own"));
    upload("addPlugin", &["id=extra"], "test-web");
    api.call("amendPlugin", &["extra"], json!({"config": {"greeting": "Hi"}}));
    assert_eq!(server.get("/api/ext/extra")["greeting"], "Hi");
    assert_eq!(get("listUi", &[])["panels"][0]["row"], "extra");
    assert_eq!(api.call("removePlugin", &["extra"], none)["status"], "removed");
    assert_eq!(upload("swapPlugin", &["agent-loop"], "test-loop")["name"], "test-loop");
    assert_eq!(get("rollBackPlugin", &["agent-loop"])["name"], "agent-loop");
    assert!(get("listPlugins", &[])["plugins"].as_array().unwrap().iter().any(|row| row["id"] == "web-api"));
    assert!(text("metrics", &[]).contains("tenon_plugin_active{row=\"agent-loop\",preset=\"\"} 1\n"));
    assert_eq!(api.send("followOverview", &[], "", &[]).0.stream().next("overview")["running"], json!([]));
    get("health", &[]);
    text("describe", &[]);

    let described =
        BTreeSet::from_iter(api.operations().map(|(.., it)| it["operationId"].as_str().unwrap().to_owned()));
    assert_eq!(*api.called.borrow(), described);
}

#[test]
fn bad_requests_are_refused_by_name() {
    let tenon = Tenon::new();
    let server = Server::start(&tenon, &[]);
    server.send("POST /api/sessions", &[], "\u{feff}{\"id\": \"one\"}\r\n".as_bytes()).json(201);
    for (line, body, status, code) in [
        ("POST /api/sessions", "{", 400, "INVALID_BODY"),
        ("POST /api/sessions", r#"{"cdw": "."}"#, 400, "INVALID_BODY"),
        ("POST /api/sessions", r#"{"cwd": "missing"}"#, 400, "NO_FOLDER"),
        ("POST /api/sessions", r#"{"options": {"permission": "all"}}"#, 400, "INVALID_OPTIONS"),
        ("PUT /api/sessions", "", 405, "METHOD_NOT_ALLOWED"),
        ("GET /api/sessions?limit=-1", "", 400, "INVALID_PARAMETER"),
        ("GET /api/sessions/two", "", 404, "SESSION_NOT_FOUND"),
        ("POST /api/sessions/two/messages", r#"{"text": "Hi"}"#, 404, "SESSION_NOT_FOUND"),
        ("POST /api/sessions/one/messages", r#"{"text": " "}"#, 400, "EMPTY_MESSAGE"),
        ("PATCH /api/sessions/one", r#"{"title": "\n"}"#, 400, "EMPTY_TITLE"),
        ("POST /api/sessions/one/commands", r#"{"line": "/etc/hosts"}"#, 404, "NO_COMMAND"),
        ("POST /api/sessions/one/attachments", "<svg onload='alert(1)'/>", 415, "UNSUPPORTED_MEDIA_TYPE"),
        ("DELETE /api/sessions/one/messages/none", "", 409, "NOT_QUEUED"),
        ("GET /api/sessions/one/requests/0", "", 404, "NO_REQUEST"),
        ("POST /api/settings", r#"{"path": ["other"], "value": 1}"#, 403, "NOT_GRANTED"),
    ] {
        server.send(line, &[], body.as_bytes()).fails(status, code);
    }
    server.send("POST /api/inspect", &[("content-type", "application/wasm")], b"text").fails(400, "BAD_PLUGIN");
}

#[test]
fn what_the_model_saw_follows_a_compaction() {
    let model =
        Model::with(|request| Reply::text(&format!("Reply to {} messages. ", request.messages.len()).repeat(40)));
    let (_tenon, server) = serve(&model, "");
    server.say("one", &"Early words. ".repeat(500));
    let mut stream = server.follow("one", "");
    for text in ["Middle words", "Late words"] {
        stream.next("turn/end");
        stream.until("state", |state| state["running"] == false);
        if text == "Late words" {
            server.tell("POST /api/sessions/one/commands", json!({"line": "/compact"})).json(200);
        }
        server.say("one", text);
    }
    stream.next("turn/end");

    let sent = Vec::from_iter(stream.events.iter().filter(|event| event["type"] == "request/sent"));
    assert_eq!(sent.len(), 4);
    for (event, received) in sent.iter().zip(model.requests()) {
        let shown = server.get(&format!("/api/sessions/one/requests/{}", event["seq"]));
        let texts =
            shown["messages"].as_array().unwrap().iter().map(|message| message["content"][0]["text"].as_str().unwrap());
        assert!(texts.clone().all(|text| received.mentions(text)));
        assert_eq!(texts.clone().any(|text| text.contains("Early")), received.mentions("Early"));
    }
    assert!(!model.last_request().mentions("Early"));
}

#[test]
fn a_subagent_is_reached_through_its_parent() {
    let model = Model::with(|request| match (request.mentions("Delegate"), request.results().is_empty()) {
        (true, true) => {
            Reply::call("subagent", json!({"description": "Help", "prompt": "Work", "run_in_background": false}))
        }
        (false, _) if request.mentions("More work") => unfinished(),
        _ => Reply::text("Done"),
    });
    let (_tenon, server) = serve(&model, "");
    server.say("parent", "Delegate");
    let mut stream = server.follow("parent", "");
    let child = stream.next("subagent/started")["data"]["childSessionId"].as_str().unwrap().to_owned();
    stream.next("turn/end");
    assert_eq!(server.get("/api/sessions")["sessions"].as_array().unwrap().len(), 1);

    let mut watching = server.follow(&child, "");
    server.say(&child, "More work");
    watching.until("assistant/chunk", |event| event["data"]["turn"] == 2 && is_text(event));
    server.ask(&format!("POST /api/sessions/{child}/cancel")).json(200);
    assert_eq!(stream.next("subagent/finished")["data"]["stopReason"], "aborted");
}
