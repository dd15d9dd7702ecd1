//! Importing tenon's exports and dsh's logs.

mod support;

use serde_json::{Value, json};
use support::*;
use tenon_log::{Entry, Sessions, StoreKind};

fn memory() -> Sessions {
    Home::new(StoreKind::Memory).sessions()
}

/// A dsh log of these `[type, data]` pairs.
fn dsh(events: Value) -> String {
    let mut log =
        json!({"type": "session", "version": 0, "id": "old", "createdAt": 1, "cwd": "/project"}).to_string() + "\n";
    let mut seq = 0;
    for event in events.as_array().unwrap() {
        let (kind, data) = (event[0].as_str().unwrap(), &event[1]);
        let mut line = match data["dt"].as_array() {
            Some(_) => json!({"type": kind, "seq0": seq, "time0": 100, "data": data}),
            None => json!({"type": kind, "seq": seq, "time": 100, "data": data}),
        };
        if kind.ends_with("/message") || kind == "tool/result" {
            line["surfaceOp"] = json!("append");
        }
        seq += 1 + data["dt"].as_array().map_or(0, Vec::len);
        log += &format!("{line}\n");
    }
    log
}

fn old_log() -> String {
    dsh(json!([
        ["turn/start", {"turn": 1, "trigger": "user"}],
        ["step/start", {"turn": 1, "step": 1}],
        ["steering/message", {"turn": 1, "content": [text("cut HALF")], "source": {"kind": "user"}}],
        ["tool-call-chunks", {"turn": 1, "step": 1, "index": 0, "dt": [5, -2], "id": "a", "args": ["", "{", "}"]}],
        ["assistant/message", {"turn": 1, "step": 1, "content": [call_block("a"), call_block("b")], "provenance": {"model": "m"}}],
        ["tool/result", {"turn": 1, "step": 1, "callId": "a", "content": [text("ok")], "isError": false}],
        ["hook/invoked", {"any": "thing"}],
        ["step/end", {"turn": 1, "step": 1}],
        ["turn/end", {"turn": 1, "reason": {"kind": "disposed"}}],
    ]))
    .replace("HALF", r"\ud83d \ud83d\ude00 \\ud83d")
}

#[tokio::test]
async fn an_old_dsh_log_is_upgraded_and_can_be_continued() {
    let sessions = memory();
    assert_eq!(sessions.import(old_log(), None, None).await.unwrap().events, 11);
    let events = events(&sessions, "old").await;
    assert_eq!(events[0]["data"], json!({"turn": 1}));
    assert_eq!(events[2]["data"]["content"], json!([text("cut \u{fffd} 😀 \\ud83d")]));
    assert_eq!((&events[5]["time"], &events[5]["data"]["chunk"]["argumentsDelta"]), (&json!(103), &json!("}")));
    assert_eq!(events[6]["data"]["message"]["id"], "legacy-message:old:6");
    assert_eq!(events[10]["data"]["reason"], json!({"kind": "aborted", "reason": {"kind": "disposed"}}));

    let session = sessions.open("old").await.unwrap();
    append(&session, [Entry::TurnStart, Entry::StepStart, header("")]);
    let messages = session.request(None, None).await.unwrap().messages(0, 9).unwrap();
    let answers: Vec<_> = messages.iter().map(|message| message.answers()).collect();
    assert_eq!(answers, [None, None, Some("a"), Some("b")], "the call that dsh left unanswered has a result");
}

#[tokio::test]
async fn version_4_of_dsh_keeps_its_conversation_and_leaves_its_prompt_off_the_surface() {
    let message = |role: &str, source: Value, content: Value| json!({"turn": 1, "step": 1, "message": {"id": role, "role": role, "source": source, "content": content}});
    let aside = |role| message(role, json!({"kind": "plugin"}), json!([text("For dsh")]));
    let said = |words| json!({"id": words, "role": "user", "source": {"kind": "user"}, "content": [text(words)]});
    let mut result = message("tool", json!({"kind": "tool", "callId": "a"}), json!([text("no such file")]));
    (result["message"]["toolCallId"], result["message"]["isError"]) = (json!("a"), json!(true));
    let log = dsh(json!([
        ["session/end-seed", {}],
        ["turn/start", {"turn": 1}],
        ["step/start", {"turn": 1, "step": 1}],
        ["system/message", aside("system")],
        ["developer/message", aside("developer")],
        ["user/message", said("first")],
        ["system/message", aside("system")],
        ["assistant/message", message("assistant", json!({"kind": "model"}), json!([call_block("a")]))],
        ["tool/result", result],
        ["step/end", {"turn": 1, "step": 1}],
        ["turn/end", {"turn": 1, "reason": {"kind": "completed"}}],
        ["session/end-seed", {"inherited": true}],
    ]))
    .replace(r#""version":0"#, r#""version":4,"isSeeded":true"#);
    let replacing = |seq: u64, kind: &str, data: Value, start: u64, end: u64| {
        let op = json!({"op": "replace", "startSeq": start, "endSeq": end});
        format!("{}\n", json!({"type": kind, "seq": seq, "time": 100, "data": data, "surfaceOp": op}))
    };
    let log = log + &replacing(12, "system/message", aside("system"), 3, 3);
    let summary = |end| log.clone() + &replacing(13, "user/message", said("summary"), 4, end);

    let sessions = memory();
    assert_eq!(sessions.import(summary(6), None, None).await.unwrap().info.seed_length, 11);
    let surface = sessions.open("old").await.unwrap().surface(0, 9);
    assert_eq!(Vec::from_iter(surface.iter().map(|node| node.seq)), [13, 7, 8]);
    let block = json!({"type": "tool-result", "toolCallId": "a", "content": [text("no such file")], "isError": true});
    assert_eq!(surface[2].message().unwrap().content, [block]);
    assert_eq!(events(&sessions, "old").await[3]["data"], aside("system"));

    for (log, says) in
        [(summary(9), "line 15: its surfaceOp"), (log.replace(r#""version":4"#, r#""version":5"#), "dsh's")]
    {
        let error = memory().import(log, None, None).await.unwrap_err();
        assert!(error.message.contains(says), "{error} should say {says}");
    }
}

#[tokio::test]
async fn a_log_reads_the_same_however_it_was_saved() {
    let (log, sessions) = (old_log(), memory());
    let frames = || log.split_inclusive('\n').flat_map(|line| zstd::encode_all(line.as_bytes(), 1).unwrap());
    let torn_frame = zstd::encode_all(&br#"{"type":"turn/start","seq":11"#[..], 1).unwrap();
    let forms = [
        log.clone().into_bytes(),
        format!("\u{feff}\r\n{}\r\n\r\n", log.replace('\n', "\r\n")).into_bytes(),
        log.trim_end().into(),
        [log.as_bytes(), b"{\"type\":\"user/message\",\"data\":\"\xe8\xaa"].concat(),
        frames().collect(),
        frames().chain(torn_frame[..torn_frame.len() - 4].iter().copied()).collect(),
    ];
    for (n, form) in forms.into_iter().enumerate() {
        sessions.import(form, Some(n.to_string()), None).await.unwrap();
        assert_eq!(events(&sessions, &n.to_string()).await, events(&sessions, "0").await, "form {n}");
    }
}

#[tokio::test]
async fn a_bad_log_is_refused_with_its_line_and_nothing_is_stored() {
    let log = old_log();
    let cases = [
        (String::new(), "first line must be a header"),
        ("[1]\n".into(), "first line must be a header"),
        (log.replace(r#""version":0"#, r#""version":9"#), "format version 9"),
        (log.replace(r#""seq":7"#, r#""seq":8"#), "line 7: found seq 8 in place of 7"),
        (log.replace("hook/invoked", "mode/set"), "line 8: this form of mode/set"),
        (log.replace("[5,-2]", "[5]"), "line 5"),
        (log.replace(r#""seq":6,"#, r#""seq":6,"sourceEventSeqs":[[0,99999999999]],"#), "cites later events"),
        (log.replace(r#""provenance""#, r#""message":7,"x""#), "line 6"),
    ];
    let sessions = memory();
    for (log, says) in cases {
        let error = sessions.import(log, None, None).await.unwrap_err();
        assert!(error.message.contains(says), "{error} should say {says}");
    }
    assert!(sessions.list(Default::default(), 0, 9).await.unwrap().is_empty());
    sessions.import(log.clone(), None, None).await.unwrap();
    let namesake = log.replace(r#""createdAt":1"#, r#""createdAt":2"#);
    assert_eq!(sessions.import(namesake.clone(), None, None).await.unwrap().info.id, "old-2");
    assert_eq!(sessions.import(namesake, None, None).await.unwrap_err().code, "SESSION_ALREADY_EXISTS");
    assert_eq!(sessions.import(log, None, None).await.unwrap_err().code, "SESSION_ALREADY_EXISTS");
}

#[tokio::test]
async fn verify_finds_an_edited_message_and_import_drops_authors() {
    let sessions = memory();
    let session = create(&sessions, "s").await;
    append(&session, [user("pay 10"), header("")]);
    session.request(None, Some("loop")).await.unwrap();
    sessions
        .import(export(&sessions, "s").await.replace("pay 10", "pay 99"), Some("edited".into()), None)
        .await
        .unwrap();
    assert_eq!(sessions.verify("s").await.unwrap().requests, 1);
    let error = sessions.verify("edited").await.unwrap_err();
    assert!(error.message.contains("at event 2: the request rebuilt"), "{error}");
    assert!(!export(&sessions, "edited").await.contains("author"));
}

#[tokio::test]
async fn a_file_cannot_choose_a_wide_folder_or_pass_for_a_replay() {
    let (home, here) = (std::env::home_dir().unwrap(), std::env::current_dir().unwrap());
    let project = home.join("project");
    for (cwd, kept) in
        [("/".into(), &here), (home.clone(), &here), (home.join(".config"), &here), (project.clone(), &project)]
    {
        let header = json!({"type": "session", "version": 1, "id": "s", "cwd": cwd, "extra": {"replayOf": "x"}});
        let info = memory().import(format!("{header}\n"), None, None).await.unwrap().info;
        assert_eq!(info.cwd, kept.to_str().unwrap());
        assert!(!info.is_replay());
    }
}
