//! What the log accepts, what it stores, and how it repairs itself.

mod support;

use serde_json::{Value, json};
use support::*;
use tenon_log::Entry::{StepEnd, StepStart, TurnStart};
use tenon_log::{Chunk, Entry, Message, Precondition, SideRequest, StoreKind, TypeFilter};

fn memory() -> tenon_log::Sessions {
    Home::new(StoreKind::Memory).sessions()
}

fn with_call() -> Vec<Entry> {
    vec![TurnStart, StepStart, user("go"), reply(vec![call_block("c")])]
}

#[tokio::test]
async fn an_ill_formed_batch_is_refused_whole() {
    let replace = |first, last, message| Entry::Replace { first, last, message };
    let answered = || [with_call(), vec![result("c", "ok")]].concat();
    let deep = (0..120).fold(json!(1), |inner, _| json!([inner]));
    let cases = [
        (vec![], StepStart, "needs an open turn"),
        (vec![], turn_end(), "needs its turn to be open"),
        (vec![TurnStart], TurnStart, "while turn 1 is open"),
        (vec![TurnStart], deltas(["a"]), "needs its step to be open"),
        (vec![TurnStart], Entry::TurnEnd(json!("done")), "with a `kind`"),
        (vec![TurnStart, StepStart], turn_end(), "while step 1 is open"),
        (vec![TurnStart, StepStart], call("c"), "no call \"c\""),
        (vec![TurnStart, StepStart], Entry::Chunks(vec![Chunk::Other(json!(1))]), "with a `type`"),
        (with_call(), StepEnd, "must wait for the result"),
        (with_call(), user("between"), "must wait for the result"),
        (with_call(), replace(2, 3, said("summary")), "part a tool call from its result"),
        ([with_call(), vec![call("c")]].concat(), call("c"), "no call \"c\""),
        (answered(), result("c", "again"), "no call \"c\""),
        (answered(), replace(4, 4, said("summary")), "part a tool call from its result"),
        (answered(), replace(4, 2, said("summary")), "not a span"),
        (answered(), replace(4, 4, Message::tool_result("other", vec![], false)), "the same call"),
        (vec![], Entry::UserMessage(Message::tool_result("c", vec![], false)), "cannot hold a message"),
        (vec![], Entry::UserMessage(Message::new(json!({"kind": "user"}), vec![call_block("c")])), "only the model's"),
        (vec![], Entry::UserMessage(Message::new(json!({"kind": "user", "x": deep}), vec![])), "100 levels"),
        (vec![], Entry::custom("tool/result", &json!({})), "own vocabulary"),
        (vec![], Entry::custom("request/sent", &json!({})), "own vocabulary"),
        (vec![], Entry::custom("text-chunks", &json!({})), "no event type"),
        (vec![], Entry::custom("a/\"b", &json!({})), "no event type"),
    ];
    for (before, bad, says) in cases {
        let session = create(&memory(), "s").await;
        let error = session.append([before.clone(), vec![bad]].concat(), None, None).unwrap_err();
        assert!(error.message.contains(says), "{error} should say {says}");
        assert_eq!(session.extent(), Default::default(), "{says}");
        append(&session, before);
    }
}

#[tokio::test]
async fn events_are_exported_in_their_documented_shapes() {
    let sessions = memory();
    let session = create(&sessions, "s").await;
    append(&session, [TurnStart, StepStart, user("go"), header("be brief")]);
    session.request(None, Some("test")).await.unwrap();
    append(&session, [deltas(["lost"])]);
    session.request(None, Some("test")).await.unwrap();
    append(&session, [deltas(["a", "b"]), Entry::custom("mine/note", &json!({})), deltas(["c"])]);
    append(&session, [reply(vec![call_block("c")]), call("c"), result("c", "ok"), StepEnd, turn_end()]);

    let mut events = events(&sessions, "s").await;
    assert!(events.iter_mut().all(|event| event.as_object_mut().unwrap().remove("time").unwrap().as_u64() > Some(0)));
    let chunk = json!({"turn": 1, "step": 1, "chunk": {"type": "text-delta", "index": 0, "text": "b"}});
    assert_eq!(events[8], json!({"type": "assistant/chunk", "seq": 8, "data": chunk, "author": "test"}));
    assert_eq!(events[11]["sourceEventSeqs"], json!([7, 8, 10]), "only the attempt that succeeded is cited");
    assert_eq!(events[12]["data"], json!({"turn": 1, "step": 1, "callId": "c", "name": "read", "arguments": "{}"}));
    assert_eq!((&events[13]["sourceEventSeqs"], &events[13]["surfaceOp"]), (&json!([12]), &json!("append")));
    assert_eq!(events[2]["data"]["role"], "user");
    assert_eq!(events[2]["data"]["id"].as_str().unwrap().len(), 36);
}

#[tokio::test]
async fn a_header_is_logged_when_first_changed_or_resumed() {
    let sessions = memory();
    let session = create(&sessions, "s").await;
    append(&session, ["a", "a", "b", "b"].map(header));
    session.close().await.unwrap();
    append(&sessions.open("s").await.unwrap(), ["b", "b"].map(header));
    let events = events(&sessions, "s").await;
    let reasons: Vec<_> = events.iter().filter_map(|event| event["data"]["reason"].as_str()).collect();
    assert_eq!(reasons, ["initial", "change", "resume"]);
}

#[tokio::test]
async fn a_precondition_names_the_last_event_of_its_type() {
    let session = create(&memory(), "s").await;
    let mark = |seq| {
        let only_if = Precondition { kind: "mine/mark".into(), seq };
        session.append(vec![Entry::custom("mine/mark", &Value::Null)], Some(&only_if), None).map_err(|error| error.code)
    };
    assert_eq!(
        [mark(Some(0)), mark(None), mark(None), mark(Some(0))],
        [Err("PRECONDITION_FAILED"), Ok(0), Err("PRECONDITION_FAILED"), Ok(1)]
    );
}

#[tokio::test]
async fn repair_answers_each_open_call_and_ends_the_turn() {
    let sessions = memory();
    let session = create(&sessions, "s").await;
    let calls = reply(["done", "running", "waiting"].map(call_block).into());
    append(&session, [TurnStart, StepStart, header(""), calls, call("done"), result("done", "ok"), call("running")]);
    assert!(session.request(None, None).await.is_err_and(|error| error.message.contains("without its result")));
    assert!(session.repair(json!({"kind": "aborted"})));
    assert!(!session.repair(json!({"kind": "aborted"})));

    let events = &events(&sessions, "s").await[7..];
    assert_eq!(types(events), "tool/result tool/result step/end turn/end");
    assert_eq!(
        (&events[0]["data"]["error"]["code"], &events[0]["sourceEventSeqs"]),
        (&json!("TOOL_OUTCOME_UNKNOWN"), &json!([6]))
    );
    assert_eq!(events[1]["data"]["error"]["code"], "TOOL_NOT_STARTED");
    assert_eq!(events[1]["data"]["message"]["id"], "interrupted-tool-result-waiting-8");
    assert_eq!(events[3]["data"]["reason"], json!({"kind": "aborted"}));
}

#[tokio::test]
async fn a_request_is_untouched_by_what_follows() {
    let session = create(&memory(), "s").await;
    append(&session, [user("one"), user("two"), header("")]);
    let before = session.request(None, None).await.unwrap();
    session.append(vec![user("refused"), StepEnd], None, None).unwrap_err();
    append(&session, [user("three"), Entry::Replace { first: 1, last: 1, message: said("TWO") }]);
    let side = SideRequest { purpose: "title".into(), header: None, keep: 2, add: vec![said("name it")] };
    let after = session.request(Some(side), None).await.unwrap();

    let texts =
        |messages: Vec<Message>| messages.iter().map(|message| message.content[0]["text"].clone()).collect::<Vec<_>>();
    assert_eq!(texts(before.messages(0, 9).unwrap()), ["one", "two"]);
    assert_eq!(texts(after.messages(1, 9).unwrap()), ["TWO", "name it"]);
    assert_eq!(before.prefix_hash(1), after.prefix_hash(1));
    assert_ne!(before.prefix_hash(2), after.prefix_hash(2));
    assert_eq!((session.on_surface(1), session.on_surface(0), session.position().generation), (false, true, 1));
}

#[tokio::test]
async fn the_oldest_seq_on_the_surface_may_follow_a_summary() {
    let session = create(&memory(), "s").await;
    append(&session, [header("")]);
    assert_eq!(session.oldest_on_surface(), 1);
    append(&session, [user("one"), user("two"), user("three")]);
    append(&session, [Entry::Replace { first: 1, last: 2, message: said("summary") }]);
    assert_eq!((session.surface(0, 1)[0].seq, session.oldest_on_surface()), (4, 3));
}

#[tokio::test]
async fn recent_and_last_events_need_no_disk() {
    let home = Home::new(StoreKind::Jsonl);
    let session = create(&home.sessions(), "s").await;
    append(&session, [Entry::custom("mine/old", &json!(1)), TurnStart, StepStart, deltas(words(1).take(50_000))]);
    let recent = append(&session, [Entry::custom("mine/new", &json!(2))]);
    session.commit().await.unwrap();
    std::fs::remove_dir_all(home.path().join("sessions")).unwrap();

    assert_eq!(session.last("mine/old").unwrap().data.get(), "1");
    assert_eq!(session.read(1, &TypeFilter::new(["mine/*"]), 9).unwrap()[0].seq, recent);
    assert_eq!(session.read_back(u64::MAX, &TypeFilter::all(), 100).unwrap().len(), 100);
    assert!(
        session.has_since(0, &TypeFilter::new(["mine/old"])) && !session.has_since(1, &TypeFilter::new(["mine/old"]))
    );
    assert_eq!(session.read(3, &TypeFilter::all(), 1).unwrap_err().code, "SESSION_DAMAGED", "old chunks left memory");
}

#[tokio::test]
async fn a_long_reply_takes_less_room_than_its_text() {
    let home = Home::new(StoreKind::Sqlite);
    let sessions = home.sessions();
    let (session, pieces) = (create(&sessions, "s").await, words(1).take(100_000).collect::<Vec<_>>());
    append(&session, [TurnStart, StepStart]);
    for part in pieces.chunks(25_000) {
        append(&session, part.chunks(16).map(|batch| deltas(batch.iter())));
        session.commit().await.unwrap();
    }
    append(&session, [reply(vec![text(&pieces.concat())]), StepEnd, turn_end()]);
    let query =
        tenon_log::Query { text: pieces[70_000..70_009].concat(), per_session: 1, max: 1, ..Default::default() };
    assert_eq!(sessions.search(query).await.unwrap().len(), 1);
    sessions.shutdown().await.unwrap();
    let (stored, said) = (home.bytes().len(), pieces.concat().len());
    assert!(stored < said, "{stored} bytes for {said} of text");
}

#[tokio::test]
async fn a_checkpoint_loads_to_the_same_state_as_the_whole_log() {
    let home = Home::new(StoreKind::Sqlite);
    let session = create(&home.sessions(), "s").await;
    append(&session, [header("old"), Entry::custom("mine/first", &json!(1))]);
    append(&session, (0..700).flat_map(|n| turn(&n.to_string(), "ok")));
    append(&session, [Entry::Replace { first: 4, last: 4001, message: said("summary") }]);
    append(
        &session,
        [TurnStart, StepStart, deltas(["a", "b"]), reply(vec![call_block("c"), call_block("d")]), call("c")],
    );
    session.commit().await.unwrap();
    append(&session, [result("d", "after the checkpoint")]);
    session.close().await.unwrap();

    let state = async |id: &str| {
        let seed = Some(tenon_log::Seed { session: "s".into(), through: None });
        let fork = home.sessions().create(tenon_log::Creation { seed, ..named(id) }).await.unwrap();
        let session = home.sessions().inspect("s").await.unwrap();
        let read = |kind| json!([session.read(0, &TypeFilter::new([kind]), 3).unwrap(), session.last(kind)]);
        let events = ["mine/first", "assistant/chunk", "user/message"].map(read);
        json!([
            session.extent(),
            session.surface(0, usize::MAX),
            events,
            fork.request(None, None).await.unwrap().hash()
        ])
    };
    let quick = state("a").await;
    let db = rusqlite::Connection::open(home.path().join("sessions/sessions.db")).unwrap();
    assert_eq!(db.execute("UPDATE kept SET value = x'00' WHERE space = 's' AND name = 'checkpoint'", []), Ok(1));
    assert_eq!(quick, state("b").await);
}
