//! Whatever is appended, and wherever the process dies, each request equals the one that a reader
//! rebuilds from the stored log, and every way of reading agrees with the export.

mod support;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use serde_json::{Value, json};
use support::*;
use tenon_log::{Entry, Message, Request, Session, SideRequest, TypeFilter};

/// The rules of docs/log-format.md, with no code shared with the log: each request's header and messages.
fn rebuild(events: &[Value]) -> Vec<(Value, Vec<Value>)> {
    let (mut header, mut surface, mut requests) = (&Value::Null, Vec::<(&Value, &Value)>::new(), Vec::new());
    for event in events {
        let (data, op) = (&event["data"], &event["surfaceOp"]);
        let node = (&event["seq"], data.get("message").unwrap_or(data));
        match event["type"].as_str().unwrap() {
            "request/header" => header = &data["header"],
            "request/sent" => {
                let kept = surface[..data["keep"].as_u64().unwrap() as usize].iter().map(|node| node.1);
                let messages = kept.chain(data["add"].as_array().into_iter().flatten()).cloned().collect();
                requests.push((data.get("header").unwrap_or(header).clone(), messages));
            }
            "assistant/message" if node.1["content"] == json!([]) => {}
            _ if op == "append" => surface.push(node),
            _ if op.is_object() => {
                let at = |end: &str| surface.iter().position(|node| *node.0 == op[end]).unwrap();
                surface.splice(at("start")..=at("end"), [node]);
            }
            _ => {}
        }
    }
    requests
}

/// Mostly what a loop would do next, and sometimes anything at all.
fn entry(session: &Session, (choice, n, words): &(u8, usize, String)) -> Entry {
    let (at, nodes) = (session.position(), session.surface(0, usize::MAX));
    let node = |n: usize| nodes.get(n % nodes.len().max(1));
    let (first, last) = (node(*n).map_or(0, |node| node.seq), node(n + n % 3).map_or(0, |node| node.seq));
    let id = format!("c{}", n % 2);
    match choice {
        0..10 if !at.in_turn => Entry::TurnStart,
        0..10 if !at.in_step => Entry::StepStart,
        0 | 1 => reply((0..n % 3).map(|n| call_block(&format!("c{n}"))).collect()),
        2 => reply(vec![text(words)]),
        3 => call(&id),
        4..7 => result(&id, words),
        7 => deltas(words.chars().map(|letter| letter.to_string().repeat(n % 700))),
        8 => Entry::StepEnd,
        9 => turn_end(),
        10 => user(&words.repeat(*n)),
        11 => header(&id),
        12 => Entry::Replace { first, last, message: said(words) },
        13 => Entry::Replace { first, last: first, message: Message::tool_result(&id, vec![text(words)], false) },
        _ => Entry::custom("gone/plugin", &json!({"words": words})),
    }
}

async fn run(home: Home, actions: Vec<(u8, usize, String)>) -> usize {
    let mut sessions = home.sessions();
    let mut session = create(&sessions, "s").await;
    session.append(vec![header("")], None, None).unwrap();
    session.commit().await.unwrap();
    let mut sent: Vec<Request> = Vec::new();
    for action @ (choice, n, words) in &actions {
        match choice {
            ..15 => drop(session.append(vec![entry(&session, action)], None, None)),
            15 => drop(session.append(
                vec![user(words), entry(&session, &(12, *n, words.clone())), Entry::StepEnd],
                None,
                None,
            )),
            16..19 => sent.extend(session.request(None, None).await),
            19 => {
                let header = (n % 2 == 0).then(|| serde_json::value::to_raw_value(&json!({"system": words})).unwrap());
                let side = SideRequest { purpose: "side".into(), header, keep: n % 4, add: vec![said(words)] };
                sent.extend(session.request(Some(side), None).await);
            }
            _ => {
                session.close().await.unwrap();
                sessions = home.sessions();
                session = sessions.open("s").await.unwrap();
            }
        }
    }
    session.commit().await.unwrap();

    let (other, text) = (home.sessions(), export(&home.sessions(), "s").await);
    let stored = events(&other, "s").await;
    let as_sent = |request: &Request| {
        let messages = request.messages(0, usize::MAX).unwrap().iter().map(|message| json!(message)).collect();
        (serde_json::from_str(request.header().get()).unwrap(), messages)
    };
    assert_eq!(rebuild(&stored), sent.iter().map(as_sent).collect::<Vec<_>>());
    assert_eq!(other.verify("s").await.unwrap().requests, sent.len() as u64);
    other.import(text, Some("copy".into()), None).await.unwrap();
    assert_eq!(events(&other, "copy").await, stored);
    assert_eq!(other.verify("copy").await.unwrap().requests, sent.len() as u64);

    for (choice, n, _) in actions.iter().take(8) {
        let filter = TypeFilter::new([["*", "tool/*", "assistant/chunk", "user/message"][usize::from(*choice) % 4]]);
        let (seq, max) = (n % stored.len(), n % 40);
        let wanted = |events: &[Value]| -> Vec<Value> {
            let matching = events.iter().filter(|event| filter.matches(event["type"].as_str().unwrap()));
            matching.map(|event| json!([event["seq"], event["time"], event["data"]])).collect()
        };
        let got = |events: Vec<tenon_log::Event>| -> Vec<Value> {
            events.iter().map(|event| json!([event.seq, event.time, event.data])).collect()
        };
        let (after, before) = (wanted(&stored[seq..]), wanted(&stored[..seq]));
        assert_eq!(got(session.read(seq as u64, &filter, max).unwrap()), after[..max.min(after.len())]);
        assert_eq!(
            got(session.read_back(seq as u64, &filter, max).unwrap()),
            before[before.len().saturating_sub(max)..]
        );
    }
    sent.len()
}

#[test]
fn every_request_equals_the_one_rebuilt_from_the_stored_log() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let actions = prop::collection::vec((0..21u8, 0..3000usize, "[a-c語\"\\\\\n😀]{0,12}"), 1..120);
    let config = Config { cases: 24, max_shrink_iters: 200, failure_persistence: None, ..Config::default() };
    let requests = std::cell::Cell::new(0);
    for kind in ON_DISK {
        let mut runner = TestRunner::new_with_rng(config.clone(), TestRng::deterministic_rng(RngAlgorithm::ChaCha));
        let check = |actions| {
            requests.set(requests.get() + runtime.block_on(run(Home::new(kind), actions)));
            Ok(())
        };
        runner.run(&actions, check).unwrap();
    }
    assert!(requests.get() > 200, "only {} requests were made", requests.get());
}
