//! Holds tenon to logs that dsh recorded: `make dsh-logs DSH_LOGS=DIR`, where DIR has a folder of logs for each scenario.

use std::path::PathBuf;

use tenon_tests::{Events, Gate, Model, Reply, Tenon, Value, json};

/// Events that only one of the two logs, and the title, which is logged beside the turn.
const DEPARTURES: [&str; 7] =
    ["agent/options", "agent/truncated", "request/sent", "files/", "session/", "command/", "assistant/chunk"];

fn logs() -> Vec<(String, PathBuf)> {
    let root = PathBuf::from(std::env::var("DSH_LOGS").expect("DSH_LOGS names the folder of logs"));
    let entries = |path: &PathBuf| std::fs::read_dir(path).into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> = entries(&root)
        .flat_map(|folder| entries(&folder))
        .filter(|path| path.extension().is_some_and(|end| end == "jsonl"))
        .collect();
    paths.sort();
    assert!(!paths.is_empty());
    paths.into_iter().map(|path| (path.strip_prefix(&root).unwrap().display().to_string(), path)).collect()
}

fn import(tenon: &Tenon, path: &PathBuf) -> Events {
    tenon.write("log.jsonl", std::fs::read(path).unwrap());
    tenon.run(&["session", "import", "log.jsonl", "--id", "dsh", "--cwd", "."]).success();
    tenon.stored("dsh")
}

#[test]
#[ignore = "needs dsh's logs"]
fn every_log_imports_and_continues() {
    for (name, path) in logs() {
        let model = Model::script([Reply::text("Going on")]);
        let tenon = Tenon::with_model(&model);
        let imported = import(&tenon, &path);
        assert_eq!(tenon.run(&["run", "--session", "dsh", "go on"]).success().stdout, "Going on\n", "{name}");
        assert_eq!(model.request(0).results().len(), imported.all("tool/result").len(), "{name}");
        tenon.run(&["session", "verify", "dsh"]).success();
        tenon.run(&["session", "show", "dsh"]).success();
    }
}

/// The model's side of a log, and the files that its calls expect.
fn script(log: &Events, gate: &Gate) -> (Vec<Reply>, Vec<(String, String)>) {
    let (mut replies, mut files, mut finish) = (Vec::new(), Vec::new(), &Value::Null);
    for event in log.iter() {
        let data = &event["data"];
        match event["type"].as_str().unwrap() {
            "assistant/chunk" if data["chunk"]["type"] == "finish" => finish = &data["chunk"]["reason"]["kind"],
            "llm/retry" => replies.push(Reply::error(503, "busy")),
            "assistant/message" => {
                let mut reply = Reply::deltas([""; 0]);
                for block in data["message"]["content"].as_array().unwrap() {
                    let text = |key: &str| block[key].as_str().unwrap_or_default();
                    let mut arguments: Value = serde_json::from_str(text("arguments")).unwrap_or_default();
                    if let Some(path) = arguments["file_path"].as_str().filter(|_| text("name") != "write") {
                        files.push((path.to_owned(), arguments["old_string"].as_str().unwrap_or("text").to_owned()));
                    }
                    if log.last_of("turn/end")["reason"]["kind"] == "aborted" && arguments["command"].is_string() {
                        arguments["command"] = json!("sleep 60");
                    }
                    reply = match text("type") {
                        "tool-call" => reply.and_raw_call(text("id"), text("name"), &arguments.to_string()),
                        "reasoning" => reply.and_reasoning(text("text")),
                        _ => reply.and_text(text("text")),
                    };
                }
                replies.push(if finish == "max-tokens" { reply.finish("length") } else { reply });
            }
            _ => {}
        }
    }
    replies.push(Reply::text("never").hold(gate));
    files.sort_by_key(|(_, content)| content != "text");
    (replies, files)
}

/// Each event's type, with how a result or a turn came out.
fn order(log: &Events) -> Vec<String> {
    let describe = |event: &Value| {
        let (kind, data) = (event["type"].as_str().unwrap(), &event["data"]);
        let outcome = data["reason"]["kind"].as_str().or(data["error"]["code"].as_str());
        (!DEPARTURES.iter().any(|start| kind.starts_with(start)))
            .then(|| format!("{kind} {}", outcome.unwrap_or_default()))
    };
    // Each turn here is a process of its own, which logs its header again.
    log.iter().filter(|event| event["data"]["reason"] != "resume").filter_map(describe).collect()
}

/// What a scenario was recorded with that a log does not bring along.
fn lacking(log: &Events, tools: &[&str]) -> Option<String> {
    let tool =
        log.all("tool/call").into_iter().map(|call| call["name"].as_str().unwrap()).find(|name| !tools.contains(name));
    let context = log
        .all("user/message")
        .into_iter()
        .map(|message| message["source"]["kind"].as_str().unwrap())
        .find(|kind| !matches!(*kind, "user" | "plugin"));
    let event = log
        .types()
        .into_iter()
        .find(|kind| ["hook/", "approval/", "subagent/"].iter().any(|start| kind.starts_with(start)));
    tool.map(|name| format!("the tool {name}"))
        .or(context.or(event).map(|source| format!("the set-up behind {source}")))
}

#[test]
#[ignore = "needs dsh's logs"]
fn the_same_replies_give_the_same_order_of_events() {
    let probe = Model::script([Reply::text("Hello")]);
    Tenon::with_model(&probe).run(&["run", "hello"]).success();
    let (offered, mut differing) = (probe.request(0), Vec::new());
    for (name, path) in logs() {
        let (recorded, gate) = (import(&Tenon::new(), &path), Gate::new());
        if let Some(lack) = lacking(&recorded, &offered.tools()) {
            println!("not played  {name}: it needs {lack}");
            continue;
        }
        let (replies, files) = script(&recorded, &gate);
        let model = Model::script(replies);
        let tenon = Tenon::with_model(&model);
        files.iter().for_each(|(path, content)| drop(tenon.write(path, content)));
        let prompts = recorded.all("user/message").into_iter().filter(|message| message["source"]["kind"] == "user");
        for (prompt, end) in prompts.zip(recorded.all("turn/end")) {
            let running =
                tenon.spawn(&["run", "--json", "--session", "s", prompt["content"][0]["text"].as_str().unwrap()]);
            if end["reason"]["kind"] == "aborted" {
                running.wait_for(if recorded.all("tool/call").is_empty() { "request/sent" } else { "tool/call" });
                std::thread::sleep(std::time::Duration::from_millis(500));
                running.interrupt();
            }
            running.wait();
        }
        let [theirs, ours] = [&recorded, &tenon.stored("s")].map(|log| order(log).join("\n") + "\n");
        println!("{}  {name}", if theirs == ours { "same order" } else { "DIFFERENT " });
        if theirs != ours {
            println!("{}", similar::TextDiff::from_lines(&theirs, &ours).unified_diff().header("dsh", "tenon"));
            differing.push(name);
        }
    }
    assert_eq!(differing, [""; 0]);
}
