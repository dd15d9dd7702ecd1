//! Times the log alone: a step, a long reply, resume, list and search. The argument `jsonl` picks that store.

#[path = "../tests/support/mod.rs"]
mod support;

use std::time::Instant;

use serde_json::json;
use support::*;
use tenon_log::{Chunk, Entry, Query, Selection, Session, StoreKind};

async fn time<T>(what: &str, times: u32, work: impl Future<Output = T>) -> T {
    let start = Instant::now();
    let result = work.await;
    println!("{what:<52}{:>10.3} ms", start.elapsed().as_secs_f64() * 1e3 / f64::from(times));
    result
}

/// Ten events and two commits.
async fn step(session: &Session, output: &str) {
    append(session, [Entry::StepStart]);
    session.request(None, None).await.unwrap();
    let ends =
        [json!({"type": "usage", "usage": {"inputTokens": 9}}), json!({"type": "finish", "reason": {"kind": "stop"}})];
    append(session, [deltas(["Let me ", "look."]), Entry::Chunks(ends.map(Chunk::Other).into())]);
    append(session, [reply(vec![text("Let me look."), call_block("c")])]);
    append(session, [call("c")]);
    session.commit().await.unwrap();
    append(session, [result("c", output)]);
    append(session, [Entry::StepEnd]);
}

async fn long_session(home: &Home, id: &str, steps: u32, compact_every: u32) {
    let (sessions, output) = (home.sessions(), words(1).take(100).collect::<String>());
    let session = create(&sessions, id).await;
    append(&session, [Entry::TurnStart, user("go"), header(&words(2).take(2000).collect::<String>())]);
    time(&format!("{id}: a step"), steps, async {
        for n in 1..=steps {
            step(&session, &output).await;
            if n % compact_every == 0 {
                let nodes = session.surface(0, usize::MAX);
                append(
                    &session,
                    [Entry::Replace {
                        first: nodes[0].seq,
                        last: nodes[nodes.len() - 1].seq,
                        message: said("summary"),
                    }],
                );
            }
        }
    })
    .await;
    session.close().await.unwrap();
    time(&format!("{id}: shut down"), 1, sessions.shutdown()).await.unwrap();
    let what = format!("{id}: resume {} events, and send a request", session.next_seq());
    time(&what, 1, async { home.sessions().open(id).await.unwrap().request(None, None).await.unwrap() }).await;
}

#[tokio::main]
async fn main() {
    let kind = if std::env::args().any(|word| word == "jsonl") { StoreKind::Jsonl } else { StoreKind::Sqlite };
    let home = Home::new(kind);
    long_session(&home, "short", 1, u32::MAX).await;
    long_session(&home, "whole", 10_000, u32::MAX).await;
    long_session(&home, "compacted", 10_000, 190).await;

    let (home, pieces) = (Home::new(kind), words(3).take(100_000).collect::<Vec<_>>());
    let sessions = home.sessions();
    let session = create(&sessions, "stream").await;
    time("append and store 100,000 deltas", 1, async {
        append(&session, [Entry::TurnStart, Entry::StepStart]);
        pieces.chunks(16).for_each(|batch| _ = append(&session, [deltas(batch.iter())]));
        append(&session, [reply(vec![text(&pieces.concat())])]);
        session.close().await.unwrap();
    })
    .await;
    sessions.shutdown().await.unwrap();
    println!("{} kB on disk for {} kB of text", home.bytes().len() / 1000, pieces.concat().len() / 1000);
    time("resume them", 1, home.sessions().open("stream")).await.unwrap();

    for n in 0..10_000 {
        let session = create(&sessions, &format!("s{n}")).await;
        let say = |part: u64, count| words(n * 8 + part).take(count).collect::<String>();
        append(
            &session,
            turn(&format!("ticket-{n} {}", say(0, 20)), &say(1, 100))
                .into_iter()
                .chain(turn(&say(2, 20), &say(3, 100))),
        );
        session.close().await.unwrap();
    }
    sessions.shutdown().await.unwrap();
    time("list 10,000 sessions", 1, home.sessions().list(Selection::default(), 0, usize::MAX)).await.unwrap();
    for (what, text, max) in [
        ("a common word, with no index", "ticket", 20),
        ("an absent phrase, with no index", "no such thing", 20),
        ("building the rest of the index", "ticket", 0),
        ("a rare word", "ticket-4321 ", 20),
        ("a common word", "ticket", 20),
        ("an absent phrase", "no such thing", 20),
        ("two absent letters", "=>", 20),
    ] {
        let query = Query { text: text.into(), per_session: 1, max, ..Query::default() };
        time(&format!("search 10,000 sessions: {what}"), 1, home.sessions().search(query)).await.unwrap();
    }
}
