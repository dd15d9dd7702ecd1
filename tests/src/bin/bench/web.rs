//! The server: its start, many sessions at once, and its page in a browser.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tenon_tests::model::Options;
use tenon_tests::web::{Client, Server};
use tenon_tests::{Gate, Model, Reply, Tenon, Value, json, repository, target_dir, wait_until};

use crate::contender::Contender;
use crate::table::{Figure, Target, median};

const CROWD: usize = 1000;
const QUEUE: usize = 5000;
const DELTAS: usize = 100;

/// From the start of the process until it serves its page.
pub fn start(contender: &Contender) -> Result<Vec<Figure>> {
    let machine = contender.machine();
    let serve = || {
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let started = Instant::now();
        let mut server = machine.spawn(&["--profile", "web", "--no-open", "--port", &port.to_string()]);
        server.next_line();
        server.wait_until("an answer", |_| {
            let mut stream = TcpStream::connect(("127.0.0.1", port)).ok()?;
            stream.write_all(b"GET / HTTP/1.0\r\nhost: 127.0.0.1\r\n\r\n").ok()?;
            stream.read_exact(&mut [0; 12]).ok()
        });
        anyhow::Ok((server, milliseconds(started)))
    };
    // The first run fills the home and the cache.
    serve()?;
    let (server, ready) = serve()?;
    thread::sleep(Duration::from_secs(1));
    Ok(vec![
        ("Web server: ready (ms)", Target::Lower(20.0), ready),
        ("Idle memory of that (MiB)", Target::Lower(6.0), memory(server.pid(), "status", "VmRSS:")?),
    ])
}

/// Each session has a client of its own, and takes its second step on a loop that was swapped in meanwhile.
pub fn crowd(contender: &Contender) -> Result<Vec<Figure>> {
    let gate = Gate::new();
    let (_model, machine, server) = prepare(contender, &gate, Duration::from_millis(100))?;
    let is_debug =
        matches!(contender, Contender::Tenon { program, .. } if program.starts_with(target_dir().join("debug")));
    let built = format!("wasm32-wasip2/{}/agent_loop.wasm", if is_debug { "wasm-dev" } else { "wasm" });
    // With an empty custom section, so that its hash differs.
    let another = [std::fs::read(target_dir().join(built))?, b"\x00\x02\x01x".into()].concat();
    let another = machine.write(machine.root().join("loop.wasm"), another).display().to_string();
    let swap = || server.upload("PUT /api/plugins/agent-loop", &another).json(200);
    let roll_back = || server.ask("POST /api/plugins/agent-loop/rollback").json(200);
    // So that it is compiled.
    let _ = (swap(), roll_back());

    let followers = Vec::from_iter((0..CROWD).map(|number| {
        server.say(&number.to_string(), "Count");
        let mut stream = server.follow(&number.to_string(), "types=assistant/chunk,plugin/*,turn/end");
        thread::spawn(move || {
            let completed = stream.next("turn/end")["data"]["reason"]["kind"] == "completed";
            let swaps = stream.events.iter().filter(|event| event["type"] == "plugin/swapped");
            (
                completed && stream.text() == answer().concat() + "Done",
                Vec::from_iter(swaps.filter_map(|it| it["time"].as_f64())),
            )
        })
    }));
    gate.wait_for(CROWD);
    gate.open();
    thread::sleep(Duration::from_secs(1));
    let requests = Vec::from_iter((0..3).map(|round| {
        let started = Instant::now();
        let _ = if round % 2 == 0 { swap() } else { roll_back() };
        milliseconds(started)
    }));

    let proportional = memory(server.process.pid(), "smaps_rollup", "Pss:")?;

    let outcomes = Vec::from_iter(followers.into_iter().map(|follower| follower.join().unwrap_or_default()));
    let failed = outcomes.iter().filter(|(whole, swaps)| !whole || swaps.len() != requests.len()).count();
    ensure!(failed == 0, "{failed} sessions failed, or ended before the swaps\n{}", server.process.stderr());
    // Right after the routes switch, each live session logs the swap.
    let switches = Vec::from_iter((0..requests.len()).map(|round| {
        let times = || outcomes.iter().map(|(_, swaps)| swaps[round]);
        times().fold(f64::MIN, f64::max) - times().fold(f64::MAX, f64::min)
    }));
    Ok(vec![
        ("1,000 sessions streaming: peak memory (MiB)", Target::Under(600.0), peak(&server)?),
        // The peak counts a plugin's data once for each instance that maps it.
        ("In mid-stream, shared pages counted once (MiB)", Target::Under(600.0), proportional),
        ("Swap under that load, first to last log (ms)", Target::Under(10.0), median(&switches)),
        ("The request for it, with saving the patch (ms)", Target::None, median(&requests)),
    ])
}

/// More sessions than may run at once, all woken before any can finish.
pub fn queue(contender: &Contender) -> Result<Vec<Figure>> {
    let gate = Gate::new();
    let (_model, _machine, server) = prepare(contender, &gate, Duration::ZERO)?;
    let started = Instant::now();
    let in_parallel = |work: &(dyn Fn(&Client, &str) -> bool + Sync)| {
        const CLIENTS: usize = 8;
        let client = &server.client;
        let share = |first| (first..QUEUE).step_by(CLIENTS).filter(|number| work(client, &number.to_string())).count();
        thread::scope(|scope| {
            let clients = Vec::from_iter((0..CLIENTS).map(|first| scope.spawn(move || share(first))));
            clients.into_iter().flat_map(|client| client.join()).sum::<usize>()
        })
    };
    in_parallel(&|client, id| client.say(id, "Count").is_object());
    gate.open();
    let mut overview = server.ask("GET /api/events").stream();
    while overview.frame().context("the overview ended")?.1["running"] != json!([]) {}
    let seconds = started.elapsed().as_secs_f64();
    let completed = in_parallel(&|client, id| {
        let page = client.get(&format!("/api/sessions/{id}/log?types=turn/end"));
        page["events"][0]["data"]["reason"]["kind"] == "completed"
    });
    ensure!(completed == QUEUE, "{completed} sessions completed\n{}", server.process.stderr());
    Ok(vec![
        ("5,000 sessions that queue: all done (s)", Target::None, seconds),
        ("Peak memory of 5,000 (MiB)", Target::None, peak(&server)?),
    ])
}

/// web/tests/bench.ts drives Chromium.
pub fn page(contender: &Contender) -> Result<Vec<Figure>> {
    let Contender::Tenon { program, .. } = contender else { return Ok(Vec::new()) };
    let mut npm = Command::new("npm");
    let output = npm.args(["run", "--silent", "bench"]).arg(program).current_dir(repository().join("web")).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let figures: HashMap<String, f64> = serde_json::from_slice(&output.stdout)?;
    Ok(vec![
        ("Page of a 5,000-message session: open (ms)", Target::Under(1000.0), figures["open"]),
        ("Scrolling all of it: frames a second", Target::None, figures["scrolling"]),
        ("Streaming below all of it: frames a second", Target::None, figures["streaming"]),
    ])
}

fn answer() -> Vec<String> {
    (0..DELTAS).map(|number| format!("word{number} ")).collect()
}

/// A server that has run one session, and a model whose first reply to any other stops early at the gate.
fn prepare(contender: &Contender, gate: &Gate, pace: Duration) -> Result<(Model, Tenon, Server)> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: Some(maximum.unwrap_or(u64::MAX).min(10_000)), maximum })?;
    let gate = gate.clone();
    let model = Model::start(Options { forgetful: true, ..Options::default() }, move |request| {
        let first = || Reply::deltas(answer()).and_call("read", json!({"file_path": "a.txt"}));
        match request.results().is_empty() {
            true if request.mentions("Warm up") => first(),
            true => first().pace(pace).stall_after(3, &gate),
            false => Reply::text("Done"),
        }
    });
    let machine = contender.machine().env("DEEPSEEK_BASE_URL", model.url());
    machine.write("a.txt", "hello");
    let server = Server::start(&machine, &[]);
    server.say("warm", "Warm up");
    wait_until("the first session", || {
        (server.get("/api/sessions/warm")["state"]["running"] == Value::Bool(false)).then_some(())
    });
    Ok((model, machine, server))
}

fn milliseconds(since: Instant) -> f64 {
    since.elapsed().as_secs_f64() * 1e3
}

fn peak(server: &Server) -> Result<f64> {
    memory(server.process.pid(), "status", "VmHWM:")
}

/// In MiB, from Linux's account of the process.
fn memory(pid: u32, file: &str, field: &str) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/{file}"))?;
    let line = status.lines().find_map(|line| line.strip_prefix(field)).context("the process has ended")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
}
