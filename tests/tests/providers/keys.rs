//! Stored keys, the guided first run, and that a key goes nowhere but to its server.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tenon_tests::{Gate, Model, Output, Reply, Tenon, Value, json};

use crate::turn;

const KEY: &str = "sk-planted-5f1c9e0a7b3d4c68";

fn store(tenon: &Tenon, name: &str, input: &str) -> Output {
    let mut running = tenon.spawn(&["auth", "set", name]);
    running.send(input);
    running.wait()
}

fn holds_key(bytes: &[u8]) -> bool {
    String::from_utf8_lossy(bytes).contains(KEY)
}

fn files_with_key(path: &Path) -> Vec<String> {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_with_key(&entry.unwrap().path())).collect(),
        Err(_) if std::fs::read(path).is_ok_and(|bytes| holds_key(&bytes)) => {
            vec![path.file_name().unwrap().display().to_string()]
        }
        Err(_) => Vec::new(),
    }
}

#[test]
fn a_key_is_stored_listed_used_and_removed() {
    let model = Model::with(|_| Reply::text("ok"));
    let tenon = Tenon::with_model(&model).without_env("DEEPSEEK_API_KEY");
    assert_eq!(
        store(&tenon, "deepseek", &format!("\u{feff}  {KEY} \r\n\n")).success().stdout,
        "Stored DEEPSEEK_API_KEY\n"
    );
    store(&tenon, "OTHER_TOKEN", "12345").success();
    assert_eq!(tenon.home().join("credentials.yaml").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let listed: Value = serde_json::from_str(&tenon.run(&["auth", "list", "--json"]).success().stdout).unwrap();
    assert_eq!(
        listed[0],
        json!({"name": "DEEPSEEK_API_KEY", "source": "stored", "stored": true, "routes": ["deepseek"]})
    );
    assert_eq!(listed[1]["name"], "OTHER_TOKEN");

    turn(&tenon, &[]).success();
    assert_eq!(model.request(0).header("authorization"), Some(&*format!("Bearer {KEY}")));
    tenon.run(&["auth", "remove", "deepseek"]).success();
    tenon.run(&["auth", "remove", "deepseek"]).exits(1).says("no key of that name");
    turn(&tenon, &[]).exits(1).says("tenon auth set deepseek");
}

#[test]
fn what_cannot_be_a_key_is_refused_without_being_repeated() {
    let tenon = Tenon::new().env("OPENAI_API_KEY", "from-the-environment");
    let outputs = [
        store(&tenon, "deepseek", "\n").exits(1).says("is empty"),
        store(&tenon, "deepseek", &format!("{KEY}\n{KEY}")).exits(1).says("a line break"),
        store(&tenon, "deepseek", &format!("“{KEY}”")).exits(1).says("non-ASCII"),
        store(&tenon, "openai", KEY).exits(1).says("set in the environment"),
        tenon.run(&["auth", "set", KEY]).exits(2).says("read from standard input"),
        tenon.run(&["auth", "set", "deepseek", KEY]).exits(2).says("read from standard input"),
        tenon.run(&["auth", "set"]).exits(2).says("tenon auth set deepseek"),
    ];
    assert!(!outputs.iter().any(|output| output.to_string().contains(KEY)));
    assert_eq!(files_with_key(tenon.root()), [""; 0]);

    for text in [format!("A: [{KEY}"), format!("{KEY}\n"), format!("A: {KEY}\nA: {KEY}\n"), format!("A: {{b: {KEY}}}")]
    {
        let path = tenon.write(tenon.home().join("credentials.yaml"), text);
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o600)).unwrap();
        assert!(!tenon.run(&["auth", "list"]).exits(1).says("credentials.yaml").stderr.contains(KEY));
    }
}

/// The memories of a process's guests, which are the mappings with gigabytes of guard after them. None where the
/// process may not be inspected, which is for anyone but root.
fn guest_memories(pid: u32) -> Option<Vec<Vec<u8>>> {
    use std::os::unix::fs::FileExt;
    let (maps, memory) = (
        std::fs::read_to_string(format!("/proc/{pid}/maps")).ok()?,
        std::fs::File::open(format!("/proc/{pid}/mem")).ok()?,
    );
    let (mut memories, mut run) = (Vec::new(), Vec::new());
    for line in maps.lines() {
        let fields: Vec<_> = line.split([' ', '-']).take(2).map(|hex| u64::from_str_radix(hex, 16).unwrap()).collect();
        let (start, size) = (fields[0], fields[1] - fields[0]);
        if line.contains(" rw-") {
            run.push((start, size));
            continue;
        }
        for (start, size) in run.drain(..).filter(|_| size > 3 << 30) {
            let mut bytes = vec![0; size as usize];
            memories.extend(memory.read_exact_at(&mut bytes, start).ok().map(|()| bytes));
        }
    }
    Some(memories)
}

#[test]
fn a_planted_key_reaches_only_its_server() {
    tenon_tests::needs!(Sandbox);
    for is_stored in [false, true] {
        let gate = Gate::new();
        let quoted = format!("Upstream refused {KEY}, or sk-pl****4c68");
        let body = json!({"error": {"message": quoted}}).to_string();
        let model = Model::script([
            Reply::status(500, &body).header("x-request-id", KEY).header("retry-after-ms", "1"),
            Reply::events([json!({"error": {"type": "api_error", "message": quoted}})]),
            Reply::call("bash", json!({"command": "env", "description": "Look"})),
            Reply::error(401, &quoted).hold(&gate),
        ]);
        let mut tenon = Tenon::with_model(&model).env("DEEPSEEK_API_KEY", KEY).env("TENON_LOG", "debug");
        if is_stored {
            tenon = tenon.without_env("DEEPSEEK_API_KEY");
            store(&tenon, "deepseek", KEY).success();
        }
        let running = tenon.spawn(&["run", "--json", "--session", "s", "go"]);
        gate.wait_for(1);
        if let Some(memories) = guest_memories(running.pid()) {
            assert!(memories.iter().any(|memory| String::from_utf8_lossy(memory).contains("Upstream refused")));
            assert!(!memories.iter().any(|memory| holds_key(memory)));
        }
        gate.open();
        let mut outputs = vec![running.wait().exits(1).says("refused [secret], or [secret]")];
        assert!(model.request(3).last_result().contains("PATH="));
        let commands = [
            &["session", "export", "s"][..],
            &["--profile", "headless", "--dump-config"],
            &["auth", "list"],
            &["plugin", "list", "--json"],
        ];
        outputs.extend(commands.map(|args| tenon.run(args).success()));
        outputs.push(tenon.run(&["doctor"]));
        assert!(
            !outputs.iter().any(|output| holds_key(output.stdout.as_bytes()) || holds_key(output.stderr.as_bytes()))
        );
        assert!(!model.requests().iter().any(|request| holds_key(&request.body)));
        assert_eq!(files_with_key(tenon.root()), Vec::from_iter(is_stored.then_some("credentials.yaml")));
    }
}

#[test]
fn a_key_of_any_name_stays_out_of_commands() {
    tenon_tests::needs!(Sandbox);
    let model =
        Model::script([Reply::call("bash", json!({"command": "env", "description": "Look"})), Reply::text("ok")]);
    let route = crate::route(&model, tenon_tests::Protocol::Chat, json!({"apiKeyEnv": "GATEWAY_AUTH"}));
    turn(&crate::machine(json!({ "r": route })).env("GATEWAY_AUTH", KEY), &[]).success();
    assert!(model.request(1).last_result().contains("PATH=") && !holds_key(&model.request(1).body));
}

/// `tenon ARGUMENTS` on a terminal, answering each prompt in turn. Returns the screen.
fn converse(tenon: &Tenon, arguments: &str, answers: &[(&str, &str)]) -> String {
    let (mut running, mut seen) = (tenon.spawn_on_terminal(arguments), 0);
    for (prompt, answer) in answers {
        seen += running.wait_until(prompt, |running| running.stdout()[seen..].find(prompt)) + prompt.len();
        running.send(format!("{answer}\n"));
    }
    running.wait_for("The default model is now");
    running.wait().success().stdout
}

#[test]
#[cfg(target_os = "linux")]
fn a_first_run_on_a_terminal_asks_for_a_provider_and_then_does_the_task() {
    tenon_tests::needs!("script");
    let model = Model::with(|request| match request.header("authorization") {
        Some(key) if key.ends_with(KEY) && request.method == "GET" => {
            Reply::status(200, r#"{"data":[{"id":"m","max_model_len":9000}]}"#)
        }
        Some(key) if key.ends_with(KEY) => Reply::text("The answer"),
        _ => Reply::error(401, "Bad key"),
    });
    let tenon = Tenon::with_model(&model).without_env("DEEPSEEK_API_KEY");
    let answers = [
        ("Provider [1]", "99"),
        ("Provider [1]", ""),
        ("not shown", "mistyped"),
        ("not shown", KEY),
        ("Model [1]", "2"),
    ];
    let screen = converse(&tenon, "run go", &answers);
    assert!(screen.contains("The answer") && !screen.contains(KEY), "{screen}");
    assert_eq!(model.last_request().json["model"], "deepseek-v4-pro");

    let tenon = Tenon::new();
    let url = model.url();
    converse(
        &tenon,
        "auth set",
        &[("Provider [1]", "11"), ("Base URL", &url), ("Protocol", ""), ("name", "lab"), ("not shown", KEY)],
    );
    assert_eq!(turn(&tenon, &[]).success().stdout, "The answer\n");
    assert_eq!(
        tenon.stored("s").last_of("request/context"),
        &json!({"provider": "lab", "model": "m", "contextWindow": 9000})
    );
}
