//! Input past a limit of docs/limits.md is refused with its cause, under a cap on memory and time, and spoils nothing.
//! Patch files are in the tests of `tenon-compose`, RPC lines in `protocols`, and HTTP bodies in `web`.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;

use rustix::process::{Resource, Rlimit, setrlimit};
use tenon_tests::web::Server;
use tenon_tests::{Model, Output, Protocol, Reply, Running, Tenon, json};

/// The time allows for compiling the plugins.
fn start_capped(tenon: &Tenon, arguments: &[&str]) -> Running {
    let cap = |resource, most| setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) });
    let mut command = tenon.command(arguments);
    // SAFETY: the closure only makes system calls.
    unsafe { command.pre_exec(move || Ok(cap(Resource::Data, 2 << 30).and(cap(Resource::Cpu, 120))?)) };
    Running::start(&mut command)
}

fn capped(tenon: &Tenon, arguments: &[&str]) -> Output {
    start_capped(tenon, arguments).wait()
}

fn sparse_file(tenon: &Tenon, name: &str, size: u64) {
    File::create(tenon.workspace().join(name)).unwrap().set_len(size).unwrap();
}

fn deep() -> String {
    "[".repeat(100_000) + &"]".repeat(100_000)
}

fn wide() -> String {
    format!("[{}0]", "0,".repeat(4_000_000))
}

#[test]
fn a_reply_past_a_limit_ends_its_turn_and_the_session_goes_on() {
    let event = |delta: &str| Reply::raw([format!("data: {{\"choices\":[{{\"delta\":{delta}}}]}}\n\n")]).never_end();
    let calls = (0..5000).map(|index| json!({"index": index, "id": format!("c{index}"), "function": {"name": "read"}}));
    let cases = [
        (Reply::deltas(vec!["x".repeat(1 << 20); 17]), "longer than 16 MiB"),
        (Reply::raw([format!("data: {}", "x".repeat(33 << 20))]).never_end(), "more than 32 MiB"),
        (event(&json!({"tool_calls": Vec::from_iter(calls)}).to_string()), "more than 4096 blocks"),
        (event(&format!(r#"{{"reasoning_details":{}}}"#, deep())), "recursion limit"),
        (Reply::error(400, &"x".repeat(50 << 20)), "400"),
    ];
    for (reply, cause) in cases {
        let model = Model::script([reply, Reply::text("Fine")]);
        let tenon = Tenon::with_model(&model);
        let refused = capped(&tenon, &["run", "--session", "s", "First"]).exits(1).says(cause);
        assert!(refused.stderr.len() < 2000, "{refused}");
        capped(&tenon, &["run", "--session", "s", "Second"]).success().prints("Fine");
        tenon.stored("s").assert_well_formed();
    }
}

#[test]
fn arguments_past_a_limit_fail_their_call_alone() {
    for protocol in Protocol::ALL {
        let arguments = |value: String| format!(r#"{{"file_path":{value}}}"#);
        let reply = Reply::default()
            .and_raw_call("", "read", &arguments(deep()))
            .and_raw_call("", "read", &arguments(wide()))
            .and_call("read", json!({"file_path": "a.txt"}));
        let model = Model::script([reply.usage(10, 0, 10), Reply::text("Fine")]);
        let tenon = Tenon::with_route(&model, protocol);
        tenon.patch("- {id: compaction, disabled: true}").write("a.txt", "hello");
        capped(&tenon, &["run", "Read"]).success().prints("Fine");
        let request = model.request(1);
        let causes = ["recursion limit", "more than 250000 values", "hello"];
        assert!(request.results().iter().zip(causes).all(|(result, cause)| result.contains(cause)), "{protocol:?}");
        assert_eq!(request.results().len(), 3);
    }
}

#[test]
fn a_component_is_a_regular_file_of_limited_size() {
    let tenon = Tenon::new();
    sparse_file(&tenon, "huge.wasm", 64 << 30);
    symlink("/dev/zero", tenon.workspace().join("endless.wasm")).unwrap();
    for file in ["huge.wasm", "endless.wasm"] {
        capped(&tenon, &["plugin", "inspect", file]).exits(1).says("128 MiB");
        capped(&tenon, &["plugin", "swap", "tools", file]).exits(1).says("128 MiB");
        tenon.write("rows.yml", format!("- insert: [{{id: big, plugin: ./{file}, required: true}}]"));
        capped(&tenon, &["run", "--patch", "rows.yml", "Hello"]).exits(1).says("128 MiB");
    }
}

#[test]
fn every_yaml_file_has_the_limits_of_a_patch() {
    let doubling = String::from_iter((1..40).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1)));
    let cases = [
        (format!("a0: &a0 x\n{doubling}"), "limit"),
        (format!("a: {}", "[']',".repeat(200_000)), "32 levels"),
        (format!("a: {}", "[".repeat(1_000_000)), "32 levels"),
    ];
    let model = Model::script([]);
    for name in ["settings.yaml", "credentials.yaml", "presets/mine/preset.yml"] {
        let tenon = Tenon::with_model(&model);
        let run = || capped(&tenon, &["run", "--preset", "mine", "Hello"]).exits(1).says(name);
        tenon.write(tenon.home().join("presets/mine/preset.yml"), "");
        for (text, cause) in &cases {
            let path = tenon.write(tenon.home().join(name), text);
            fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
            run().says(cause);
        }
        File::create(tenon.home().join(name)).unwrap().set_len(64 << 30).unwrap();
        run().says("1 MiB");
    }
}

#[test]
fn an_import_past_a_limit_stores_nothing() {
    let tenon = Tenon::new();
    sparse_file(&tenon, "huge.jsonl", 64 << 30);
    // A zstd frame of blocks that each repeat one byte for 128 KiB: 12 GiB in all.
    tenon.write("bomb.zst", [&[0x28, 0xb5, 0x2f, 0xfd, 0, 0x58][..], &[0x02, 0, 0x10, b'x'].repeat(100_000)].concat());
    let log = |data: String| {
        let header = json!({"type": "session", "version": 0, "id": "s", "createdAt": 1, "cwd": "/project"});
        format!("{header}\n{{\"type\":\"x/y\",\"seq\":0,\"time\":1,\"data\":{data}}}\n")
    };
    tenon.write("wide.jsonl", log(wide()));
    tenon.write("deep.jsonl", log(deep()));
    let cases = [
        ("huge.jsonl", "256 MiB"),
        ("bomb.zst", "512 MiB"),
        ("wide.jsonl", "line 2 has more than 1000000 values"),
        ("deep.jsonl", "line 2"),
    ];
    for (file, cause) in cases {
        capped(&tenon, &["session", "import", file]).exits(1).says(cause);
    }
    assert_eq!(tenon.sessions(), [""; 0]);
}

#[test]
fn a_task_on_standard_input_has_a_limit() {
    let model = Model::script([]);
    let tenon = Tenon::with_model(&model);
    let mut run = start_capped(&tenon, &["run", "-"]);
    run.send("x".repeat((8 << 20) + 1));
    assert_ne!(run.wait().says("8 MiB").code, Some(0));
    assert!(model.requests().is_empty());
}

#[test]
fn a_requests_head_has_a_limit_also_when_it_arrives_at_once() {
    let tenon = Tenon::new();
    let server = Server::start(&tenon, &[]);
    for (size, status) in [(64 << 10, b"HTTP/1.1 200"), ((64 << 10) + 1, b"HTTP/1.1 431")] {
        let start = "GET /healthz HTTP/1.1\r\nhost: localhost\r\npadding: ";
        let head = format!("{start}{}\r\n\r\n", "x".repeat(size - start.len() - 4));
        let (mut stream, mut answer) = (server.connect(), [0; 12]);
        // The refusal may close the connection before the last byte has been written.
        let _ = stream.write_all(head.as_bytes());
        stream.read_exact(&mut answer).unwrap();
        assert_eq!(&answer, status);
    }
}
