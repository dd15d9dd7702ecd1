//! The conformance suite, which every store must pass, and what each does about damage.

mod support;

use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use support::*;
use tenon_log::{Creation, Entry, Owner, Query, Seed, Selection, Sessions, StoreKind, TypeFilter};

macro_rules! conformance {
    ($($case:ident),+) => {
        mod sqlite { $(#[tokio::test] async fn $case() { super::$case(super::Home::new(super::StoreKind::Sqlite)).await })+ }
        mod jsonl { $(#[tokio::test] async fn $case() { super::$case(super::Home::new(super::StoreKind::Jsonl)).await })+ }
    };
}

conformance!(
    nothing_is_stored_before_the_first_event,
    events_reach_the_store_unasked,
    a_cold_load_repairs_once,
    a_session_has_one_writer,
    a_process_never_conflicts_with_itself,
    a_stale_writer_is_fenced_off,
    many_sessions_commit_at_once,
    lists_are_newest_first,
    any_id_is_its_own_session,
    values_compare_and_swap,
    forks_copy_finished_turns,
    delete_leaves_no_trace,
    search_takes_any_text_literally,
    many_sessions_are_all_listed_and_searched,
    an_export_carries_what_the_model_saw,
    large_events_come_in_pages,
    an_ephemeral_session_stores_no_values,
    a_failed_commit_is_tried_again
);

fn code<T>(result: tenon_log::Result<T>) -> &'static str {
    result.err().map_or("no error", |error| error.code)
}

async fn finished(sessions: &Sessions, creation: Creation, question: &str) {
    let session = sessions.create(creation).await.unwrap();
    append(&session, turn(question, "fine"));
    session.close().await.unwrap();
}

async fn ids(sessions: &Sessions, among: Selection) -> Vec<String> {
    sessions.list(among, 0, 1000).await.unwrap().into_iter().map(|summary| summary.info.id).collect()
}

async fn found(sessions: &Sessions, text: &str) -> Vec<String> {
    let hits = sessions.search(Query { text: text.into(), per_session: 9, max: 9, ..Query::default() }).await.unwrap();
    hits.iter().map(|hit| format!("{}:{}", hit.session.info.id, hit.seq)).collect()
}

fn owner(row: &str, session: Option<&str>) -> Owner {
    Owner { row: row.into(), session: session.map(Into::into) }
}

async fn nothing_is_stored_before_the_first_event(home: Home) {
    let sessions = home.sessions();
    assert!(ids(&sessions, Selection::default()).await.is_empty() && found(&sessions, "text").await.is_empty());
    assert_eq!(code(sessions.inspect("s").await), "SESSION_NOT_FOUND");
    assert_eq!(std::fs::read_dir(home.path()).unwrap().count(), 0);
    create(&sessions, "s").await.close().await.unwrap();
    assert!(home.bytes().is_empty());
    finished(&sessions, named("s"), "hello").await;
    assert_eq!(std::fs::metadata(home.path().join("sessions")).unwrap().permissions().mode() & 0o077, 0);
}

async fn events_reach_the_store_unasked(home: Home) {
    let session = create(&home.sessions(), "s").await;
    append(&session, [user("hello")]);
    let stored = async {
        while home.sessions().inspect("s").await.is_err() {
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(std::time::Duration::from_secs(60), stored).await.unwrap();
}

async fn a_cold_load_repairs_once(home: Home) {
    let session = create(&home.sessions(), "s").await;
    let unknown = Entry::Custom { kind: "gone/note".into(), data: serde_json::from_str("{\r\n \"a\": 1\n}").unwrap() };
    append(&session, [unknown, Entry::TurnStart, Entry::StepStart, reply(vec![call_block("c")]), call("c")]);
    session.close().await.unwrap();
    let inspected = home.sessions().inspect("s").await.unwrap();
    assert_eq!((inspected.next_seq(), code(inspected.append(vec![user("no")], None, None))), (5, "SESSION_CLOSED"));
    for _ in 0..2 {
        home.sessions().open("s").await.unwrap().close().await.unwrap();
    }
    let events = events(&home.sessions(), "s").await;
    assert_eq!(types(&events[5..]), "tool/result step/end turn/end session/end-seed");
    assert_eq!((&events[0]["data"], &events[7]["data"]["reason"]), (&json!({"a": 1}), &json!({"kind": "interrupted"})));
    assert_eq!(events[7]["time"], events[4]["time"]);
}

async fn a_session_has_one_writer(home: Home) {
    let (ours, theirs) = (home.sessions(), home.sessions());
    let session = create(&ours, "s").await;
    assert_eq!(code(theirs.create(named("s")).await), "SESSION_ALREADY_EXISTS");
    append(&session, turn("a", "b"));
    session.sync().await.unwrap();
    assert!(std::sync::Arc::ptr_eq(&session, &ours.open("s").await.unwrap()));
    assert_eq!([code(theirs.open("s").await), code(theirs.delete("s", None).await)], ["SESSION_IN_USE"; 2]);
    assert_eq!(theirs.inspect("s").await.unwrap().next_seq(), 6);
    session.close().await.unwrap();
    assert_eq!(code(theirs.create(named("s")).await), "SESSION_ALREADY_EXISTS");
    assert!(theirs.open("s").await.unwrap().is_live());
}

/// Polls once and gives up, as a cancelled call does.
async fn abandon(work: impl Future) {
    tokio::select! { biased; _ = work => {}, () = async {} => {} }
}

async fn a_process_never_conflicts_with_itself(home: Home) {
    let sessions = home.sessions();
    for round in 0..40 {
        let id = format!("s{round}");
        abandon(sessions.create(named(&id))).await;
        assert_ne!(code(sessions.open(&id).await), "SESSION_IN_USE");
        let id = format!("t{round}");
        abandon(sessions.open(&id)).await;
        let session = create(&sessions, &id).await;
        // It is large enough to be stored on another thread.
        append(&session, turn(&"long ".repeat(20_000), "fine"));
        let (closed, opened) = tokio::join!(session.close(), sessions.open(&id));
        closed.unwrap();
        opened.unwrap().close().await.unwrap();
        abandon(sessions.open(&id)).await;
        sessions.open(&id).await.unwrap().close().await.unwrap();
        abandon(sessions.open(&id)).await;
        sessions.delete(&id, None).await.unwrap();
    }
}

async fn a_stale_writer_is_fenced_off(home: Home) {
    let ours = home.sessions();
    let (stale, beside) = (create(&ours, "s").await, create(&ours, "beside").await);
    append(&stale, [user("first")]);
    stale.commit().await.unwrap();
    std::fs::remove_file(home.path().join("sessions/writers.lock")).unwrap();
    home.sessions().open("s").await.unwrap().close().await.unwrap();
    append(&stale, [user("too late")]);
    append(&beside, [user("unharmed")]);
    assert_eq!([code(beside.commit().await), code(stale.commit().await)], ["no error", "SESSION_CHANGED"]);
    assert_eq!(types(&events(&home.sessions(), "s").await), "user/message session/end-seed");
}

async fn many_sessions_commit_at_once(home: Home) {
    let (processes, mut tasks) = ([home.sessions(), home.sessions(), home.sessions()], tokio::task::JoinSet::new());
    for n in 0..30 {
        let sessions = processes[n % 3].clone();
        tasks.spawn(async move {
            let session = create(&sessions, &format!("s{n}")).await;
            for _ in 0..20 {
                append(&session, turn("a", "b"));
                session.commit().await.unwrap();
            }
        });
    }
    tasks.join_all().await;
    let listed = home.sessions().list(Selection::default(), 0, 99).await.unwrap();
    assert_eq!(listed.iter().map(|summary| summary.events).collect::<Vec<_>>(), [120; 30]);
}

async fn lists_are_newest_first(home: Home) {
    let sessions = home.sessions();
    for creation in
        [named("old"), Creation { cwd: "/other".into(), ..named("far") }, Creation { depth: 1, ..named("sub") }]
    {
        finished(&sessions, creation, "hello").await;
        tokio::time::sleep(std::time::Duration::from_millis(2)).await;
    }
    let old = sessions.open("old").await.unwrap();
    assert_eq!(ids(&sessions, Selection::default()).await, ["sub", "far", "old"], "opening is no activity");
    append(&old, [Entry::custom("session/title", &json!({"title": "語 title"}))]);
    old.commit().await.unwrap();
    append(&old, [user("more")]);
    let first = sessions.list(Selection::default(), 0, 1).await.unwrap().remove(0);
    assert_eq!((&*first.info.id, first.title.as_deref(), first.events, first.live), ("old", Some("語 title"), 9, true));
    assert_eq!(ids(&sessions, Selection { cwd: Some("/project".into()), top_level: true, ids: vec![] }).await, ["old"]);
    assert_eq!(
        ids(&sessions, Selection { ids: vec!["far".into(), "none".into()], ..Selection::default() }).await,
        ["far"]
    );
    assert_eq!(sessions.list(Selection::default(), 2, 9).await.unwrap()[0].info.id, "far");
}

async fn any_id_is_its_own_session(home: Home) {
    let (sessions, long) = (home.sessions(), "語".repeat(66));
    let names = ["a", "A", "..", "../a", "a/b", "writers.lock", "it's \"so\"", &long];
    for id in names {
        finished(&sessions, named(id), id).await;
    }
    for id in names {
        assert_eq!(events(&sessions, id).await[2]["data"]["content"][0]["text"], id);
        assert!(ids(&sessions, Selection::default()).await.contains(&id.to_owned()));
    }
    for id in ["", " ", "a\nb", &"a".repeat(201)] {
        assert_eq!(code(sessions.create(named(id)).await), "INVALID_SESSION_ID");
    }
    assert_eq!(std::fs::read_dir(home.path()).unwrap().count(), 1);
}

async fn values_compare_and_swap(home: Home) {
    let (sessions, row) = (home.sessions(), || owner("row", None));
    let put = async |key: &str, value: Option<&str>, revision| {
        code(sessions.put(row(), key.into(), value.map(Into::into), revision).await)
    };
    let get = async |owner| home.sessions().get(owner, "a/1".into()).await.unwrap();
    assert_eq!(
        [put("a/1", Some("x"), Some(0)).await, put("a/1", Some("y"), Some(0)).await],
        ["no error", "REVISION_CHANGED"]
    );
    let first = get(row()).await.unwrap();
    assert_eq!(first.bytes, b"x");
    assert_eq!([get(owner("other", None)).await, get(owner("row", Some("s"))).await], [None, None]);
    assert_eq!([put("a/1", None, Some(first.revision)).await, put("a/1", Some(""), Some(0)).await], ["no error"; 2]);
    assert_eq!(put("a/1", None, Some(first.revision)).await, "REVISION_CHANGED", "a revision is never used twice");
    assert_eq!([put("b", Some(""), None).await, put("a/0", Some(""), None).await], ["no error"; 2]);
    assert_eq!(sessions.keys(row(), "a/".into()).await.unwrap(), ["a/0", "a/1"]);
    assert!(sessions.keys(owner("row/a", None), "".into()).await.unwrap().is_empty());
}

async fn forks_copy_finished_turns(home: Home) {
    let sessions = home.sessions();
    let parent = create(&sessions, "parent").await;
    append(&parent, turn("a", "b").into_iter().chain(turn("c", "d")).chain([Entry::TurnStart]));
    let fork = async |id: &str, through| {
        let seed = Some(Seed { session: "parent".into(), through });
        sessions.create(Creation { seed, cwd: String::new(), ..named(id) }).await
    };
    assert_eq!([code(fork("x", Some(7)).await), code(fork("x", Some(13)).await)], ["OPEN_TURN", "INVALID_BOUNDARY"]);
    assert_eq!(code(fork("parent", None).await), "SESSION_ALREADY_EXISTS");
    let (whole, part) = (fork("whole", None).await.unwrap(), fork("part", Some(5)).await.unwrap());
    assert_eq!(
        (whole.info().seed_length, whole.info().parent.as_deref(), &*whole.info().cwd),
        (12, Some("parent"), "/project")
    );
    let _blank = create(&sessions, "blank").await;
    let seed = Some(Seed { session: "blank".into(), through: None });
    finished(&sessions, Creation { seed, ..named("of nothing") }, "hello").await;
    append(&part, turn("e", "f"));
    let (copied, original) = (events(&sessions, "part").await, events(&sessions, "parent").await);
    assert_eq!(copied[..6], original[..6]);
    assert_eq!((&copied[6]["type"], &copied[7]["data"]), (&json!("session/end-seed"), &json!({"turn": 2})));
}

async fn delete_leaves_no_trace(home: Home) {
    let sessions = home.sessions();
    let session = create(&sessions, "doomed").await;
    append(&session, turn("shared", "words"));
    let shared = session.attach(b"picture".to_vec()).await.unwrap();
    let seed = Some(Seed { session: "doomed".into(), through: None });
    sessions.create(Creation { seed, ..named("fork") }).await.unwrap().close().await.unwrap();
    append(&session, turn("qzqzq question", "answer"));
    session.attach(b"qzqzq attachment".to_vec()).await.unwrap();
    sessions.put(owner("row", Some("doomed")), "key".into(), Some(b"qzqzq value".to_vec()), None).await.unwrap();
    assert_eq!(found(&sessions, "qzqzq").await, ["doomed:8"]);

    sessions.delete("doomed", None).await.unwrap();
    assert!(!home.bytes().windows(3).any(|bytes| bytes == b"qzq" || bytes == b"zqz"));
    assert_eq!(
        [code(sessions.open("doomed").await), code(sessions.delete("doomed", None).await)],
        ["SESSION_NOT_FOUND"; 2]
    );
    assert_eq!(found(&sessions, "shared").await, ["fork:2"]);
    assert_eq!(sessions.open("fork").await.unwrap().attachment(&shared).await.unwrap(), b"picture");
    finished(&sessions, named("doomed"), "a new life").await;
    assert_eq!(found(&sessions, "new life").await, ["doomed:2"]);
}

async fn search_takes_any_text_literally(home: Home) {
    let sessions = home.sessions();
    let session = create(&sessions, "s").await;
    append(
        &session,
        turn("请修复数据库连接 in getUserName(), then parse_header", "say \"a OR b\" NEAR(x) => 100%\nÜBER ΟΔΟΣ"),
    );
    let thought = json!({"type": "reasoning", "text": "private musing"});
    let arguments = json!({"path": "C:\\dir \"x\""}).to_string();
    let call = Entry::ToolCall(tenon_log::ToolCall { id: "c".into(), name: "read".into(), arguments });
    append(&session, [Entry::TurnStart, Entry::StepStart, reply(vec![thought, call_block("c")]), call]);
    session.commit().await.unwrap();
    let index = if home.1 == StoreKind::Sqlite { "sessions/search.db" } else { "sessions/search-jsonl.db" };
    let cases: [(&[&str], &[&str]); 4] = [
        (&["数据库", "连接", "库", "getusername", "UserName", "e_head", "Name(),"], &["s:2"]),
        (&["\"a OR b\"", "NEAR(", "=>", "%", "100% über", "οδος", "ΟΣ", "ς"], &["s:3"]),
        (&["c:\\dir \"x\""], &["s:9"]),
        (&["musing", "数连", "a AND b", "*", "zq", "get*", "text:say", "later"], &[]),
    ];
    for (queries, hits) in cases {
        for query in queries {
            // With an index that is gone, and then with the one that this search has built.
            let _ = std::fs::remove_file(home.path().join(index));
            assert_eq!(found(&home.sessions(), query).await, hits, "{query}");
            assert_eq!(found(&home.sessions(), query).await, hits, "{query}");
        }
    }
    append(&session, [result("c", &format!("{} later\u{1b}[0m {}", "before ".repeat(99), "after ".repeat(99)))]);
    let query =
        Query { text: "LATER".into(), types: TypeFilter::new(["tool/*"]), per_session: 1, max: 1, ..Query::default() };
    let snippet = sessions.search(query).await.unwrap().remove(0).snippet;
    assert!(
        snippet.starts_with('…') && snippet.ends_with('…') && snippet.contains("before later [0m after"),
        "{snippet}"
    );

    std::fs::write(home.path().join(index), [7; 5000]).unwrap();
    assert_eq!(found(&home.sessions(), "later").await, ["s:10"], "a damaged index is built again");
}

async fn an_export_carries_what_the_model_saw(home: Home) {
    let sessions = home.sessions();
    let session = create(&sessions, "s").await;
    let (shown, private) = (session.attach(vec![0, 255, 10]).await.unwrap(), session.attach(vec![1]).await.unwrap());
    append(&session, [user(&format!("see {shown}")), Entry::custom("files/changed", &json!({"before": private}))]);
    let log = export(&sessions, "s").await;
    assert_eq!(events(&sessions, "s").await[0]["attachments"], json!({&shown: "AP8K"}));

    let elsewhere = Home::new(home.1);
    let elsewhere = elsewhere.sessions();
    assert_eq!(code(elsewhere.import(log.replace("AP8K", "AP8L"), None, None).await), "INVALID_LOG");
    elsewhere.import(log, None, None).await.unwrap();
    let copy = elsewhere.inspect("s").await.unwrap();
    assert_eq!(copy.attachment(&shown).await.unwrap(), [0, 255, 10]);
    assert_eq!(code(copy.attachment(&private).await), "ATTACHMENT_NOT_FOUND");
}

async fn large_events_come_in_pages(home: Home) {
    let session = create(&home.sessions(), "s").await;
    let large = Entry::custom("test/large", &json!("x".repeat(1 << 20)));
    append(&session, vec![large.clone(); 10]);
    session.commit().await.unwrap();
    let (mut cursor, all) = (0, TypeFilter::all());
    let pages: Vec<_> = (0..4).map(|_| session.advance(&mut cursor, &all, usize::MAX).unwrap().len()).collect();
    assert_eq!(pages, [4, 4, 2, 0]);
    assert_eq!(session.read(0, &all, usize::MAX).unwrap().len(), 10);

    let kind = |number| Entry::custom(&format!("many/{number}"), &json!({}));
    append(&session, (0..256).map(kind));
    assert_eq!(code(session.append(vec![kind(256)], None, None)), "INVALID_EVENT");
    append(&session, [kind(0), user("other namespaces are not affected")]);

    append(&session, vec![large; 118]);
    assert_eq!(code(session.read(0, &all, usize::MAX)), "TOO_LARGE");
    assert_eq!(code(session.read_back(u64::MAX, &all, usize::MAX)), "TOO_LARGE");
}

async fn an_ephemeral_session_stores_no_values(home: Home) {
    let sessions = home.sessions();
    let _session = sessions.create(Creation { extra: Some(json!({"ephemeral": true})), ..named("s") }).await.unwrap();
    let owner = || Owner { row: "r".into(), session: Some("s".into()) };
    sessions.put(owner(), "key".into(), Some(vec![7]), None).await.unwrap();
    assert_eq!(sessions.get(owner(), "key".into()).await.unwrap().unwrap().bytes, [7]);
    assert!(home.bytes().is_empty());
}

async fn a_failed_commit_is_tried_again(home: Home) {
    let session = create(&home.sessions(), "s").await;
    let folder = home.path().join("sessions");
    std::fs::remove_dir_all(&folder).unwrap();
    std::fs::write(&folder, "in the way").unwrap();
    append(&session, [header(""), user("kept")]);
    assert_eq!(code(session.request(None, None).await), "STORE_FAILED");
    std::fs::remove_file(&folder).unwrap();
    session.commit().await.unwrap();
    assert_eq!(types(&events(&home.sessions(), "s").await), "request/header user/message request/sent");
}

#[tokio::test]
async fn a_log_cut_at_any_byte_keeps_its_whole_records() {
    let home = Home::new(StoreKind::Jsonl);
    finished(&home.sessions(), named("s"), "語😀").await;
    let path = home.path().join("sessions/s/session.jsonl");
    let (whole, original) = (std::fs::read(&path).unwrap(), events(&home.sessions(), "s").await);
    for cut in (whole.iter().position(|byte| *byte == b'\n').unwrap() + 1..whole.len()).step_by(3) {
        std::fs::write(&path, &whole[..cut]).unwrap();
        let session = home.sessions().open("s").await.unwrap();
        append(&session, [user("next")]);
        session.close().await.unwrap();
        let kept = whole[..=cut].iter().filter(|byte| **byte == b'\n').count() - 1;
        assert_eq!(events(&home.sessions(), "s").await[..kept], original[..kept]);
        let surface = home.sessions().inspect("s").await.unwrap().surface(0, 9);
        assert_eq!(surface.last().unwrap().message().unwrap().content, [text("next")]);
    }
}

#[tokio::test]
async fn damage_and_newer_formats_are_named_and_left_alone() {
    let cases = [
        (r#"{"type":"user/message""#, r#"{"type":"user/message"]"#, "SESSION_DAMAGED", "at event 2"),
        (r#""seq":5"#, r#""seq":"#, "SESSION_DAMAGED", "at event 5"),
        (r#""seq":3"#, r#""seq":4"#, "SESSION_DAMAGED", "at event 3"),
        (r#""version":1"#, r#""version":2"#, "UNSUPPORTED_FORMAT", "format version 2"),
    ];
    for kind in ON_DISK {
        for (from, to, expected, says) in cases {
            let (home, sql) = (Home::new(kind), "UPDATE frames SET body = replace(body, ?1, ?2)");
            finished(&home.sessions(), named("s"), "hello").await;
            tokio::time::sleep(std::time::Duration::from_millis(250)).await;
            if kind == StoreKind::Sqlite {
                let db = rusqlite::Connection::open(home.path().join("sessions/sessions.db")).unwrap();
                db.execute(sql, [from, to]).unwrap();
                db.execute("UPDATE sessions SET header = replace(header, ?1, ?2)", [from, to]).unwrap();
            } else {
                let path = home.path().join("sessions/s/session.jsonl");
                std::fs::write(&path, std::fs::read_to_string(&path).unwrap().replace(from, to)).unwrap();
            }
            let (before, sessions) = (home.bytes(), home.sessions());
            for error in [sessions.open("s").await.err().unwrap(), sessions.verify("s").await.unwrap_err()] {
                assert!(error.code == expected && error.message.contains(says), "{kind:?} {to}: {error}");
            }
            if says == "at event 2" {
                let saved = sessions.export("s", 0).await.unwrap();
                assert_eq!((saved.text.lines().count(), code(sessions.export("s", 2).await)), (3, expected));
            }
            assert_eq!(ids(&sessions, Selection::default()).await, ["s"]);
            sessions.shutdown().await.unwrap();
            assert!(home.bytes() == before, "{kind:?} {to}");
            sessions.delete("s", None).await.unwrap();
        }
    }
}

#[tokio::test]
async fn a_foreign_or_newer_database_is_left_alone() {
    let cases = [("PRAGMA application_id = 7", "STORE_DAMAGED"), ("PRAGMA user_version = 2", "UNSUPPORTED_FORMAT")];
    for (change, expected) in cases {
        let home = Home::new(StoreKind::Sqlite);
        let sessions = home.sessions();
        finished(&sessions, named("s"), "hello").await;
        sessions.shutdown().await.unwrap();
        rusqlite::Connection::open(home.path().join("sessions/sessions.db")).unwrap().execute_batch(change).unwrap();
        let before = home.bytes();
        let session = sessions.create(Creation { id: None, ..named("") }).await.unwrap();
        append(&session, [user("hello")]);
        assert_eq!([code(sessions.open("s").await), code(session.commit().await)], [expected; 2]);
        assert!(home.bytes() == before);
    }
}

/// More sessions than one thread lists, and more of one letter than the index proposes.
async fn many_sessions_are_all_listed_and_searched(home: Home) {
    let sessions = home.sessions();
    for number in 0..600 {
        let session = create(&sessions, &format!("s{number}")).await;
        let common = String::from_iter(('a'..='z').map(|letter| format!("~{letter}a ~{letter}b ")));
        append(&session, turn(&common, if number == 7 { "it ends in =>" } else { "fine" }));
        session.close().await.unwrap();
    }
    assert_eq!(sessions.list(Default::default(), 0, usize::MAX).await.unwrap().len(), 600);
    sessions.search(Query { text: "index it all".into(), ..Query::default() }).await.unwrap();
    assert_eq!(found(&sessions, "=>").await, ["s7:3"]);
    assert_eq!(found(&sessions, "~").await.len(), 9);
}
