//! Damaged input to the parsers that tenon has of its own: each gives a result or an error, and none crashes. Model
//! streams, and the terminal's keys and text, are fuzzed in their own crates. `SEED` and `ROUNDS` make another run.

use std::assert_matches;
use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use tenon_compose::{Change, Composer, Edit, Home, Library, Manifest, Settings, ShippedFiles};
use tenon_log::{Query, Sessions, StoreKind};
use tenon_tests::{Client, Model, Reply, Tenon, json, plugin, repository};

const PIECES: &str = "\n|\r\n|\r|\t| |  |\"|'|\\|\\u|\\ud83d|{|}|[|]|,|:|: |- |---\n|#|&a |*a|<<: |? |>|!x |${|${A:-|$|*|/|..|~|\
    //|/*|語|\u{feff}|\u{a0}|\u{85}|\u{2028}|\0|null|{}|[]";
const NUMBERS: [&str; 9] =
    ["0", "1", "7", "-1", "0.5", "4294967295", "4294967296", "9223372036854775807", "18446744073709551615"];

/// Copies of the samples, each with a few faults. `share` is the percentage of `ROUNDS` to make.
fn damaged(samples: &[Vec<u8>], share: u64) -> impl Iterator<Item = Vec<u8>> {
    let setting = |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let (mut random, pieces) = (StdRng::seed_from_u64(setting("SEED", 1)), Vec::from_iter(PIECES.split('|')));
    (0..setting("ROUNDS", 500) * share / 100).map(move |_| {
        let mut bytes = samples.choose(&mut random).unwrap().clone();
        for _ in 0..random.random_range(1..4) {
            let (at, other) = (random.random_range(0..=bytes.len()), random.random_range(0..=bytes.len()));
            let end = bytes.len().min(at + random.random_range(0..12));
            let run_end =
                |from: usize, is_in: fn(&u8) -> bool| from + bytes[from..].iter().take_while(|it| is_in(it)).count();
            let number = run_end(at, |byte| !byte.is_ascii_digit());
            let (span, new) = match random.random_range(0..7) {
                0 => (at..end, Vec::new()),
                1 => (at..end.min(at + 1), vec![random.random()]),
                2 => (at..at, pieces.choose(&mut random).unwrap().as_bytes().into()),
                3 => (at..end, pieces.choose(&mut random).unwrap().as_bytes().into()),
                4 => {
                    (at..run_end(at, |byte| *byte != b'\n'), bytes[other..run_end(other, |byte| *byte != b'\n')].into())
                }
                _ => (
                    number..run_end(number, u8::is_ascii_digit),
                    NUMBERS.choose(&mut random).unwrap().as_bytes().into(),
                ),
            };
            bytes.splice(span, new);
        }
        bytes
    })
}

/// `accepts` says whether it took the input. Both answers must come up, or the run would prove little.
fn fuzz(samples: &[Vec<u8>], share: u64, mut accepts: impl FnMut(&[u8]) -> bool) {
    let mut answers = [0, 0];
    for input in damaged(samples, share) {
        let Ok(accepted) = catch_unwind(AssertUnwindSafe(|| accepts(&input))) else {
            panic!("on this input:\n{:.20000}", String::from_utf8_lossy(&input));
        };
        answers[usize::from(accepted)] += 1;
    }
    assert!(answers.iter().all(|count| *count > 0), "refused and accepted: {answers:?}");
}

fn files(paths: &[&str]) -> Vec<Vec<u8>> {
    paths.iter().map(|path| fs::read(repository().join(path)).unwrap()).collect()
}

#[track_caller]
fn assert_no_crash(said: &str) {
    assert!(!said.contains("panicked") && !said.contains("` failed in `"), "{said:.3000}");
}

#[test]
fn patches_presets_manifests_and_settings() {
    let tenon = Tenon::new();
    let home = Home::open(&tenon.home(), &tenon.root().join("cache")).unwrap();
    let library = Library { home: home.clone(), shipped: ShippedFiles::Embedded(&[("empty.yml", "bundles: []")]) };
    let composer = Composer::new(library, "empty", &[]);
    let bundles = ["profiles/bundles/models.yml", "profiles/bundles/agent.yml", "profiles/bundles/shell.yml"];
    fuzz(&files(&bundles), 100, |text| {
        tenon.write(home.patch(), text);
        let Ok(before) = composer.compose() else { return false };
        let Some(row) = before.rows.last() else { return true };
        let edit = Edit { file: home.patch(), id: row.id.clone(), change: Change::Amend(vec![("order", json!(7))]) };
        if composer.save(&edit).is_ok() {
            assert_eq!(composer.compose().unwrap().rows.len(), before.rows.len());
        }
        composer.dump().is_ok()
    });
    tenon.patch("");
    fuzz(&files(&["profiles/presets/minimal.yml"]), 100, |text| {
        tenon.write(tenon.home().join("presets/mine/preset.yml"), text);
        composer.preset("mine").is_ok()
    });
    fuzz(&files(&["plugins/front/web/plugin.yml"]), 100, |text| {
        Manifest::parse(&String::from_utf8_lossy(text)).is_ok()
    });
    let settings = "# Mine\nmodel: a/b  # fast\nproviders:\n  a:\n    models:\n    - id: b\n\n  c: { d: 1 }\n";
    fuzz(&[settings.into()], 100, |text| {
        let Ok(settings) = Settings::open(tenon.write(home.settings(), text)) else { return false };
        let (mut expected, path) = (settings.value().as_ref().clone(), ["providers", "a", "api"].map(String::from));
        if settings.set(&path, Some(json!("x"))).is_ok() {
            expected["providers"]["a"]["api"] = json!("x");
        }
        assert_eq!(*settings.value(), expected);
        true
    });
}

#[test]
fn logs_that_are_imported_or_stored() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let use_fully = async |sessions: &Sessions, id: &str| {
        let _ = (sessions.verify(id).await, sessions.export(id, 0).await);
        let _ = sessions.search(Query { text: "notes".into(), per_session: 9, max: 9, ..Query::default() }).await;
        let Ok(session) = sessions.open(id).await else { return false };
        let _ = session.request(None, None).await;
        session.close().await.is_ok()
    };
    let mut exports = files(&["tests/frozen/jsonl/export.jsonl"]);
    exports.push(String::from_utf8_lossy(&exports[0]).replacen(r#""version":1"#, r#""version":0"#, 1).into());
    fuzz(&exports, 60, |log| {
        let tenon = Tenon::new();
        runtime.block_on(async {
            let sessions = Sessions::new(&tenon.home(), StoreKind::Memory);
            let Ok(imported) = sessions.import(log.to_vec(), None, Some("/".into())).await else { return false };
            assert!(use_fully(&sessions, &imported.info.id).await, "it was imported, and does not open");
            true
        })
    });
    fuzz(&files(&["tests/frozen/jsonl/sessions/frozen/session.jsonl"]), 40, |log| {
        let tenon = Tenon::new();
        tenon.write(tenon.home().join("sessions/frozen/session.jsonl"), log);
        runtime.block_on(async { use_fully(&Sessions::new(&tenon.home(), StoreKind::Jsonl), "frozen").await })
    });
}

#[test]
fn components() {
    let (tenon, whole) = (Tenon::new(), fs::read(plugin("test-frozen")).unwrap());
    let (mut random, mut refused) = (StdRng::seed_from_u64(1), 0);
    for _ in damaged(&[Vec::new()], 12) {
        // Its types and its wiring lie at the two ends, around the code.
        let (mut bytes, offset) = (whole.clone(), random.random_range(0..4000));
        bytes[if random.random() { offset } else { whole.len() - 1 - offset }] = random.random();
        tenon.write("damaged.wasm", bytes);
        let output = tenon.run(&["plugin", "inspect", "damaged.wasm"]);
        assert_matches!(output.code, Some(0 | 1), "{output}");
        assert_no_crash(&output.stderr);
        refused += usize::from(output.code == Some(1));
    }
    assert!(refused > 0);
}

#[test]
fn lines_of_both_protocols() {
    let model = Model::with(|_| Reply::text("Hello"));
    let text = json!([{"type": "text", "text": "Hi"}, {"type": "resource_link", "uri": "file:///a%20b", "name": "a"}]);
    let requests = [
        ("initialize", json!({"protocolVersion": 1, "maxTokens": 5, "options": {"maxSteps": 3}})),
        ("session/list", json!({"start": 0, "limit": 5, "cursor": "1"})),
        ("session/fork", json!({"sessionId": "a", "throughSeq": 3})),
        ("session/prompt", json!({"sessionId": "a", "contentBlocks": text, "prompt": text})),
        (
            "session/prompt",
            json!({"sessionId": "a", "contentBlocks": [{"type": "image", "data": "R0lGODlhAQABAAAAADs="}]}),
        ),
    ];
    let lines =
        requests.map(|(method, params)| json!({"jsonrpc": "2.0", "id": "x", "method": method, "params": params}));
    for profile in ["sdk", "acp"] {
        let tenon = Tenon::with_model(&model);
        let mut client = Client::new(tenon.spawn(&[profile]));
        for line in damaged(&lines.each_ref().map(|line| line.to_string().into()), 100) {
            client.process.send([line, b"\n".into()].concat());
        }
        client.send(json!({"id": "last", "method": "session/list"}));
        assert!(client.read_until(|message| message["id"] == "last")["result"].is_object());
        assert_no_crash(&client.process.wait().success().stderr);
    }
}

#[test]
fn skills_instructions_and_mcp_configuration() {
    let model = Model::with(|_| Reply::text("Fine"));
    let tenon = Tenon::with_model(&model);
    let skill =
        "---\nname: 'one'\ndescription: >\n  Does 1\n  thing\nmeta: {a: [\"b\"]}\nuser-invocable: true\n---\nSteps\n";
    for (number, text) in damaged(&[skill.into()], 80).enumerate() {
        tenon.write(format!(".agents/skills/s{number}/SKILL.md"), text);
    }
    // No server in it could start, however it is damaged.
    let servers = "{ // Mine\n\"mcpServers\": { /* 1 */ \"a\": {\"args\": [\"${A:-x}\", \"\\\"\",], \"env\": {\"B\": \"${B}\"},},},}";
    for text in damaged(&[servers.into()], 4) {
        tenon.write(tenon.home().join("mcp.json"), &text);
        tenon.write("AGENTS.md", text);
        assert_no_crash(&tenon.run(&["run", "Hello"]).success().prints("Fine").stderr);
    }
    assert!(model.last_request().mentions("Does 1 thing"));
}
