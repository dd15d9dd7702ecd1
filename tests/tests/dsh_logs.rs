//! Holds tenon to logs that dsh recorded: `make dsh-logs DSH_LOGS=DIR`, where DIR has a folder of logs for each scenario.

use std::path::PathBuf;

use tenon_tests::{Events, Gate, Model, Reply, Tenon, Value, json, plugin};

/// Events that only one of the two logs, and those that are logged beside the turn, such as the title.
const DEPARTURES: [&str; 10] = [
    "agent/options",
    "agent/truncated",
    "approval/policy",
    "assistant/chunk",
    "command/",
    "files/",
    "hook/",
    "request/sent",
    "session/",
    "subagent/",
];

const SUBAGENT: &str = ", its subagent";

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
                    // A command that asks to leave the sandbox must touch nothing outside.
                    if arguments["sandbox_permissions"].is_string() {
                        arguments["command"] = json!("true");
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
fn order(name: &str, log: &Events) -> Vec<String> {
    let describe = |event: &Value| {
        let (kind, data) = (event["type"].as_str().unwrap(), &event["data"]);
        let outcome = data["reason"]["kind"].as_str().or(data["error"]["code"].as_str());
        (!DEPARTURES.iter().any(|start| kind.starts_with(start)))
            .then(|| format!("{kind} {}", outcome.unwrap_or_default()))
    };
    let is_compared = |event: &&Value| match event["type"].as_str().unwrap() {
        // Each turn here is a process of its own, which logs its header again.
        "request/header" => event["data"]["reason"] != "resume",
        // tenon adds instructions as a step begins, and dsh by way of the inbox.
        "agent/inbox/spliced" => !name.starts_with("agent-instructions"),
        "user/message" => {
            // A fork's permissions are its parent's, so tenon has no news of them. The replacement is a fixture's.
            let is_runtime_context = event["data"]["source"]["plugin"].to_string().contains("system-prompt");
            event["surfaceOp"] == "append" && !(is_runtime_context && name.contains("fork") && name.ends_with(SUBAGENT))
        }
        _ => true,
    };
    let is_subagent = name.ends_with(SUBAGENT);
    let seed_end =
        Vec::from_iter(log.iter()).iter().rposition(|event| is_subagent && event["type"] == "session/end-seed");
    log.iter().skip(seed_end.unwrap_or(0)).filter(is_compared).filter_map(describe).collect()
}

/// Gives tenon what a scenario was recorded with, and returns the options to run it with.
fn set_up(tenon: &Tenon, log: &Events) -> Vec<&'static str> {
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    for source in log.all("user/message").iter().map(|message| &message["source"]) {
        for change in list(&source["changes"]) {
            let path = change["path"].as_str().unwrap();
            tenon.write(path, format!("The rules of {path}"));
        }
        for skill in list(&source["entries"]) {
            let name = skill["name"].as_str().unwrap();
            tenon.write(
                format!(".agents/skills/{name}/SKILL.md"),
                format!("---\nname: {name}\ndescription: A skill\n---\nDo it"),
            );
        }
    }
    if !log.all("approval/asked").is_empty() {
        let (config, grant) = (json!({"answers": ["once"]}), json!({"listen": ["user/approver"]}));
        let row = json!({"id": "person", "plugin": plugin("test-commands"), "config": config, "grant": grant});
        tenon.patch(&json!([{"insert": [row]}]).to_string());
    }
    if log.all("tool/code-dispatch").is_empty() { Vec::new() } else { vec!["--tools", "code"] }
}

/// Prints how the two compare, and returns whether they agree.
fn agree(name: &str, theirs: &Events, ours: &Events) -> bool {
    let [theirs, ours] = [theirs, ours].map(|log| order(name, log).join("\n") + "\n");
    println!("{}  {name}", if theirs == ours { "same order" } else { "DIFFERENT " });
    print!("{}", similar::TextDiff::from_lines(&theirs, &ours).unified_diff().header("dsh", "tenon"));
    theirs == ours
}

#[test]
#[ignore = "needs dsh's logs"]
fn the_same_replies_give_the_same_order_of_events() {
    let mut all_agree = true;
    // A subagent's log is played with its parent's.
    for (name, path) in logs().into_iter().filter(|(name, _)| name.ends_with("/session.jsonl")) {
        let (recorded, gate) = (import(&Tenon::new(), &path), Gate::new());
        let child = Some(path.with_extension("1.jsonl")).filter(|path| path.exists());
        let child = child.map(|path| import(&Tenon::new(), &path));
        let (mut replies, files) = script(&recorded, &gate);
        if let Some(child) = &child {
            // The subagent's one reply comes before its parent's last, and the one that never comes.
            let answer = script(child, &gate).0.into_iter().nth_back(1).unwrap();
            replies.insert(replies.len() - 2, answer);
        }
        let model = Model::script(replies);
        let tenon = Tenon::with_model(&model);
        files.iter().for_each(|(path, content)| drop(tenon.write(path, content)));
        let options = set_up(&tenon, &recorded);
        let prompts = recorded.all("user/message").into_iter().filter(|message| message["source"]["kind"] == "user");
        for (prompt, end) in prompts.zip(recorded.all("turn/end")) {
            let task = prompt["content"][0]["text"].as_str().unwrap();
            let running = tenon.spawn(&[&["run", "--json", "--session", "s"], &options[..], &[task]].concat());
            if end["reason"]["kind"] == "aborted" {
                running.wait_for(if recorded.all("tool/call").is_empty() { "request/sent" } else { "tool/call" });
                std::thread::sleep(std::time::Duration::from_millis(500));
                running.interrupt();
            }
            running.wait();
        }
        let played = tenon.stored("s");
        all_agree &= agree(&name, &recorded, &played);
        if let Some(child) = &child {
            let id = played.last_of("subagent/started")["childSessionId"].as_str().unwrap();
            all_agree &= agree(&format!("{name}{SUBAGENT}"), child, &tenon.stored(id));
        }
    }
    assert!(all_agree);
}
