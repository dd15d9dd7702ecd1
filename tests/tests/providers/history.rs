//! Whatever a session holds, each API accepts the next request, and that request extends the one before.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::Mutex;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use tenon_tests::{Model, Protocol, Reply, Request, Role, Signal, Tenon, Value, json, plugin};

use crate::{machine, on, read, route, turn};

const PNG: &[u8] =
    b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\x06\0\0\0\x1f\x15\xc4\x89\0\0\0\0IEND\xaeB`\x82";
const ROUTES: [&str; 5] = ["chat", "deep", "strict", "messages", "responses"];

/// One server under five routes.
fn everywhere(model: &Model) -> Tenon {
    let thinking = json!({"reasoningEffort": "high", "input": ["text", "image"]});
    let deep = json!({"compat": {"thinkingFormat": "deepseek"}, "models": ["deepseek-x"], "defaults": {"reasoningEffort": "high"}});
    let strict = json!({"compat": {"alternateRoles": true, "shortCallIds": true}, "models": ["mistral-x"], "defaults": thinking});
    let tenon = machine(json!({
        "chat": route(model, Protocol::Chat, json!({"defaults": thinking})),
        "deep": route(model, Protocol::Chat, deep),
        "strict": route(model, Protocol::Chat, strict),
        "messages": route(model, Protocol::Anthropic, json!({"defaults": thinking})),
        "responses": route(model, Protocol::Responses, json!({"defaults": thinking})),
    }));
    tenon.write("dot.png", PNG);
    tenon
}

fn items(request: &Request) -> &Vec<Value> {
    request.json.get("messages").unwrap_or(&request.json["input"]).as_array().unwrap()
}

/// Asserts that the bytes of the tools, the prompt and the messages begin those of the later request.
#[track_caller]
fn assert_extends(earlier: &Request, later: &Request) {
    let bytes = |request: &Request| {
        String::from_utf8_lossy(&request.body).replace(r#","cache_control":{"type":"ephemeral"}"#, "")
    };
    let (earlier, later) = (bytes(earlier), bytes(later));
    let stable = |body: &str| body[body.find(r#""instructions":"#).or(body.find(r#""tools":"#)).unwrap()..].to_owned();
    assert!(stable(&later).starts_with(stable(&earlier).strip_suffix("]}").unwrap()), "{earlier}\n{later}");
}

/// A call that has started once `ran` exists.
fn slow_call() -> Reply {
    Reply::call("bash", json!({"command": "echo once >> ran; sleep 60", "description": "Wait"}))
}

fn stop_in_call(tenon: &Tenon, route: &str, signal: Signal) {
    let running = tenon.spawn(&["run", "--session", "s", "--model", route, "go"]);
    running.wait_until("the command", |_| {
        std::fs::read(tenon.workspace().join("ran")).ok().filter(|text| !text.is_empty())
    });
    running.signal(signal);
    running.wait();
}

fn odd_reply(random: &mut StdRng, unique: usize) -> Reply {
    let mut reply = Reply::default();
    for _ in 0..random.random_range(1..5) {
        let text = *["", " \n", "Some words", "語 \"quoted\"\u{0}"].choose(random).unwrap();
        let (long, own) = ("x".repeat(90), format!("id{unique}"));
        let id = *["", "functions.read:0", "call_0", &long, &own].choose(random).unwrap();
        let calls = [
            ("read", r#"{"file_path":"a.txt"}"#),
            ("read_image", r#"{"file_path":"dot.png"}"#),
            ("read", r#"{"file_path":"a.t"#),
            ("read", r#"{"file_path":"\ud800"}"#),
            ("no such.tool", "[1]"),
            ("glob", ""),
        ];
        let (name, arguments) = calls.choose(random).unwrap();
        reply = match random.random_range(0..3) {
            0 => reply.and_text(text),
            1 => reply.and_reasoning(text),
            _ => reply.and_raw_call(id, name, arguments),
        };
    }
    match random.random_range(0..10) {
        0 => reply.finish("length"),
        1 => reply.cut_after(random.random_range(1..6)),
        2 => Reply::error(400, "Not today"),
        _ => reply,
    }
}

/// `SESSIONS` sets how many are tried.
#[test]
fn any_session_goes_on_with_every_provider() {
    tenon_tests::needs!(Sandbox);
    for seed in 0..std::env::var("SESSIONS").map_or(3, |count| count.parse().unwrap()) {
        let mut random = StdRng::seed_from_u64(seed);
        let script = Arc::new(Mutex::new(Vec::<Reply>::new()));
        let next = script.clone();
        let model = Model::with(move |_| next.lock().pop().unwrap_or_else(|| Reply::text("Fine")));
        let tenon = everywhere(&model);
        for round in 0..10 {
            let (route, first) = (*ROUTES.choose(&mut random).unwrap(), model.requests().len());
            match random.random_range(0..8) {
                0 => {
                    *script.lock() =
                        vec![slow_call().and_reasoning("Hm").and_call("read", json!({"file_path": "a.txt"}))];
                    stop_in_call(&tenon, route, *[Signal::INT, Signal::KILL].choose(&mut random).unwrap());
                    std::fs::remove_file(tenon.workspace().join("ran")).unwrap();
                }
                1 => drop(tenon.run(&["run", "--session", "s", "--model", route, "/compact"])),
                _ => {
                    *script.lock() = (0..4).map(|step| odd_reply(&mut random, round * 4 + step)).collect();
                    turn(&tenon, &["--model", route]);
                    model.requests()[first..].windows(2).for_each(|pair| assert_extends(&pair[0], &pair[1]));
                }
            }
            script.lock().clear();
        }
        for route in ROUTES {
            assert_eq!(turn(&tenon, &["--model", route]).success().stdout, "Fine\n");
        }
        assert_eq!(model.refusals(), [""; 0], "seed {seed}");
    }
}

#[test]
fn a_request_extends_the_one_before_also_across_a_resume_and_marks_only_its_end() {
    for route in ROUTES {
        let model = Model::with(|request| match request.index % 3 {
            2 => Reply::reasoning("Enough").and_text("Done"),
            _ => Reply::reasoning("Look").and_raw_call("same", "read", r#"{"file_path":"a.txt"}"#),
        });
        let tenon = everywhere(&model);
        turn(&tenon, &["--model", route]).success();
        turn(&tenon, &[]).success();
        assert_eq!(model.requests().len(), 6);
        model.requests().windows(2).for_each(|pair| assert_extends(&pair[0], &pair[1]));
        let last = model.last_request();
        let marked = items(&last).iter().position(|item| item.to_string().contains("cache_control"));
        assert_eq!(marked, (route == "messages").then_some(items(&last).len() - 1));
    }
}

#[test]
fn deepseek_gets_its_reasoning_back_and_never_an_empty_list_of_calls() {
    let model = Model::script([read("a.txt").and_reasoning("I should look"), Reply::text("Apple"), Reply::text("Yes")]);
    let tenon = Tenon::with_model(&model);
    turn(&tenon, &[]).success();
    turn(&tenon, &[]).success();
    let last = model.last_request();
    let said: Vec<_> = items(&last).iter().filter(|message| message["role"] == "assistant").collect();
    assert_eq!([&said[0]["reasoning_content"], &said[0]["content"]], ["I should look", ""]);
    assert_eq!(*said[1], json!({"role": "assistant", "content": "Apple"}));
}

#[test]
fn a_call_that_was_cancelled_or_killed_has_a_result_and_does_not_run_again() {
    tenon_tests::needs!(Sandbox);
    for signal in [Signal::INT, Signal::KILL] {
        let model = Model::with(|request| if request.index == 0 { slow_call() } else { Reply::text("ok") });
        let tenon = everywhere(&model);
        stop_in_call(&tenon, "chat", signal);
        for route in ROUTES {
            turn(&tenon, &["--model", route]).success();
            let request = model.last_request();
            let at = request.messages.iter().position(|message| !message.calls.is_empty()).unwrap();
            let result = &request.messages[at + 1];
            assert!(result.role == Role::Tool && result.text.to_lowercase().contains("interrupted"), "{result:?}");
        }
        assert_eq!(tenon.read("ran"), "once\n");
    }
}

#[test]
fn foreign_ids_are_respelled_and_a_servers_own_are_not() {
    let call =
        |id: &str, file: &str| Reply::default().and_raw_call(id, "read", &json!({ "file_path": file }).to_string());
    let model = Model::script([
        call("functions.read:0", "a.txt"),
        call("functions.read.0", "b.txt"),
        Reply::text("ok"),
        Reply::text("ok"),
    ]);
    let tenon = everywhere(&model);
    turn(&tenon, &["--model", "chat"]).success();
    assert!(model.request(2).messages.iter().any(|message| message.call_id == "functions.read:0"));
    turn(&tenon, &["--model", "messages"]).success();
    let moved = model.request(3);
    assert!(moved.results()[0].contains("apple") && moved.results()[1].contains("banana"));
    assert_eq!(model.refusals(), [""; 0]);
}

#[test]
fn replay_keeps_empty_reasoning_and_the_order_of_a_reply() {
    let reply =
        Reply::reasoning("").and_text("First").and_reasoning("More").and_call("read", json!({"file_path": "a.txt"}));
    for protocol in [Protocol::Anthropic, Protocol::Responses] {
        let model = Model::script([reply.clone(), Reply::text("ok"), Reply::text("ok")]);
        let tenon = on(&model, protocol);
        turn(&tenon, &[]).success();
        turn(&tenon, &[]).success();
        for request in &model.requests()[1..] {
            let said = items(request).iter().find(|item| item["role"] == "assistant").unwrap();
            let (blocks, expected) = match protocol {
                Protocol::Anthropic => {
                    (said["content"].as_array().unwrap(), ["thinking", "text", "thinking", "tool_use"])
                }
                _ => (items(request), ["reasoning", "message", "reasoning", "function_call"]),
            };
            let blocks: Vec<_> = blocks.iter().skip_while(|block| block["role"] == "user").take(4).collect();
            assert_eq!(Vec::from_iter(blocks.iter().map(|block| &block["type"])), expected);
            assert!(blocks[0]["thinking"] == "" || blocks[0]["summary"] == json!([]), "{}", blocks[0]);
        }
        // The server has checked each signature.
        assert_eq!(model.refusals(), [""; 0]);
    }
}

#[test]
fn a_session_recovers_when_a_server_refuses_its_replay_data() {
    for (route, mark, words) in [
        ("messages", "signature", "messages.1.content.0: Invalid `signature` in `thinking` block"),
        ("responses", "\"encrypted_content\"", "The encrypted content gAAA could not be verified."),
        ("chat", "reasoning_content", "property 'reasoning_content' is unsupported"),
    ] {
        let moved = Arc::new(AtomicBool::new(false));
        let has_moved = moved.clone();
        let model = Model::with(move |request| match request.results().len() {
            _ if has_moved.load(SeqCst) && String::from_utf8_lossy(&request.body).contains(mark) => {
                Reply::error(400, words)
            }
            0 => Reply::reasoning("Look").and_call("read", json!({"file_path": "a.txt"})),
            1 if has_moved.load(SeqCst) => read("b.txt"),
            _ => Reply::text("ok"),
        });
        let tenon = everywhere(&model);
        turn(&tenon, &["--model", route]).success();
        moved.store(true, SeqCst);
        assert_eq!(turn(&tenon, &[]).success().stdout, "ok\n");
        assert_eq!(tenon.stored("s").last_of("llm/retry")["failure"]["code"], "HISTORY_REFUSED");
        assert_eq!((model.requests().len(), model.refusals().len()), (5, 0), "{route}");
    }
}

#[test]
fn an_image_goes_where_it_can_and_is_a_note_where_it_cannot() {
    let refuses = Arc::new(AtomicBool::new(false));
    let is_refusing = refuses.clone();
    let has_image = |request: &Request| String::from_utf8_lossy(&request.body).contains("iVBORw0KGgo");
    let model = Model::with(move |request| match request.index {
        0 => Reply::call("read_image", json!({"file_path": "dot.png"})),
        _ if is_refusing.load(SeqCst) && has_image(request) => Reply::error(400, "Could not process image"),
        _ => Reply::text("ok"),
    });
    let tenon = everywhere(&model);
    for route in ROUTES {
        turn(&tenon, &["--model", route]).success();
        let last = model.last_request();
        assert_eq!((has_image(&last), last.mentions("takes only text")), (route != "deep", route == "deep"), "{route}");
    }
    refuses.store(true, SeqCst);
    turn(&tenon, &["--model", "messages"]).success();
    assert!(model.last_request().mentions("An image was left out"));
}

#[test]
fn long_names_and_any_schema_are_accepted_and_their_calls_run() {
    let names = ["1", "2"].map(|end| format!("mcp__server__{}{end}", "long_".repeat(12) + "x"));
    let parameters =
        json!({"anyOf": [{"properties": {"say": {"type": "string"}}}, {"properties": {"n": {"type": "integer"}}}]});
    let entries =
        names.each_ref().map(|name| json!(["tools/tool", name, {"description": name, "parameters": parameters}]));
    let grant = json!({"provide": ["*"], "listen": ["*"], "call": ["*"]});
    let patch = json!([{"insert": [{"id": "probe", "plugin": plugin("test-tools"), "config": {"entries": entries}, "grant": grant}]}]);
    for protocol in Protocol::ALL {
        let second = names[1].clone();
        let model = Model::with(move |request| {
            let mut tools =
                request.json["tools"].as_array().unwrap().iter().map(|tool| tool.get("function").unwrap_or(tool));
            let name = tools.find(|tool| tool["description"] == second).unwrap()["name"].as_str().unwrap();
            if request.index == 0 { Reply::call(name, json!({"say": "here"})) } else { Reply::text("ok") }
        });
        let tenon = on(&model, protocol);
        turn(tenon.patch(&patch.to_string()), &[]).success();
        assert_eq!((names[1].len(), model.request(1).last_result()), (75, "here"));
        assert_eq!(model.request(0).tools().iter().filter(|name| name.starts_with("mcp__server__long")).count(), 2);
        assert_eq!(model.request(0).tools(), model.request(1).tools());
    }
}
