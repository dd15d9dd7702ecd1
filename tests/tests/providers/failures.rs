//! Which failures are tried again, and what the user is told of the others.

use std::time::Duration;

use tenon_tests::{Gate, Model, Protocol, Reply, Tenon, Value, json};

use crate::{machine, on, read, route, turn};

fn retries(tenon: &Tenon) -> Vec<Value> {
    tenon.stored("s").assert_well_formed().all("llm/retry").into_iter().cloned().collect()
}

#[test]
fn an_error_after_status_200_fails_with_the_servers_words_and_is_retried_if_it_may_pass() {
    let failing = |kind: &str, message: &str| Reply::events([json!({"error": {"type": kind, "message": message}})]);
    for protocol in Protocol::ALL {
        let model =
            Model::script([failing("overloaded_error", "Too busy"), failing("invalid_request_error", "No such thing")]);
        let tenon = on(&model, protocol);
        assert_eq!(turn(&tenon, &[]).exits(1).says("No such thing").stdout, "");
        assert_eq!(retries(&tenon).len(), 1);
        assert!(tenon.stored("s").all("assistant/message").is_empty());
    }
}

#[test]
fn a_cut_reply_runs_no_call_and_is_stored_once() {
    for protocol in Protocol::ALL {
        let whole = Reply::text("Writing").and_call("write", json!({"file_path": "c.txt", "content": "x"}));
        let pieces = if protocol == Protocol::Chat {
            5
        } else if protocol == Protocol::Anthropic {
            8
        } else {
            12
        };
        let model = Model::script([whole.clone().cut_after(pieces), whole.end_after(pieces), Reply::text("Writing")]);
        let tenon = on(&model, protocol);
        assert_eq!(turn(&tenon, &[]).success().stdout, "Writing\n");
        let codes: Vec<_> = retries(&tenon).iter().map(|retry| retry["failure"]["code"].clone()).collect();
        assert_eq!(codes, ["TRANSPORT", "STREAM_CLOSED"]);
        assert_eq!(tenon.stored("s").all("assistant/message").len(), 1);
        assert!(!tenon.workspace().join("c.txt").exists());
        assert_eq!(model.request(0).body, model.request(2).body);
    }
}

#[test]
fn retries_back_off_and_end() {
    let model = Model::with(|_| Reply::error(503, "Down for now"));
    let policy = json!({"retryPolicy": {"backoff": {"initialDelayMs": 2, "maxDelayMs": 20, "jitterRatio": 0}}});
    let tenon = machine(json!({"scripted": route(&model, Protocol::Chat, policy)}));
    turn(&tenon, &[]).exits(1).says("scripted answered 503: Down for now");
    assert_eq!(Vec::from_iter(retries(&tenon).iter().map(|retry| retry["delayMs"].clone())), [2, 4, 8, 16, 20]);
    assert_eq!(model.requests().len(), 6);
}

#[test]
fn a_short_retry_after_is_kept_exactly_and_a_wait_can_be_interrupted() {
    let limited = |name: &str, value: &str| Reply::error(429, "Slow down").header(name, value);
    let model =
        Model::script([limited("retry-after", "0.05"), limited("retry-after-ms", "30"), limited("retry-after", "59")]);
    let tenon = on(&model, Protocol::Chat);
    let running = tenon.spawn(&["run", "--json", "--session", "s", "go"]);
    running.wait_for("59000");
    running.interrupt();
    running.wait().exits(130);
    assert_eq!(Vec::from_iter(retries(&tenon).iter().map(|retry| retry["delayMs"].clone())), [50, 30, 59_000]);
    assert_eq!(tenon.stored("s").all("llm/retry-started").len(), 2);
}

#[test]
fn refusals_that_waiting_would_not_mend_are_reported_at_once() {
    let quota = r#"{"error":{"message":"You exceeded your current quota","code":"insufficient_quota"}}"#;
    for (reply, code, words) in [
        (Reply::status(429, quota).never_end(), "QUOTA", "You exceeded your current quota; add credit"),
        (Reply::error(429, "Later").header("retry-after", "14400"), "RATE_LIMIT", "asks to wait 4 hours"),
        (Reply::error(429, "Later").header("retry-after", "Fri, 01 Jan 2100 00:00:00 GMT"), "RATE_LIMIT", "hours"),
        (Reply::error(402, "Insufficient Balance"), "QUOTA", "Insufficient Balance"),
        (Reply::error(400, "Your credit balance is too low to access the API."), "QUOTA", "too low"),
        (Reply::error(400, "Conversation roles must alternate"), "INVALID_REQUEST", "alternateRoles: true"),
        (Reply::error(401, "Who are you?"), "AUTH", "name one under apiKeyEnv"),
        (
            Reply::status(404, "<html><title>Not Found</title>\n<p>"),
            "HTTP_404",
            "404: Not Found; check the model's name",
        ),
        (Reply::status(308, "").header("location", "/elsewhere"), "HTTP_308", "follows no redirect"),
        (
            Reply::status(400, r#"[{"error":{"message":"Odd \u001b[2J field"}}]"#),
            "INVALID_REQUEST",
            "400: Odd [2J field",
        ),
        (Reply::raw(["<html><title>Open WebUI</title></html>"]), "UNEXPECTED_RESPONSE", "check the route's baseURL"),
    ] {
        let model = Model::script([reply]);
        let tenon = on(&model, Protocol::Chat);
        turn(&tenon, &[]).exits(1).says(words);
        assert_eq!(tenon.stored("s").last_of("turn/end")["reason"]["error"]["code"], code);
        assert_eq!(model.requests().len(), 1, "{words}");
    }
}

#[test]
fn keep_alives_do_not_renew_the_idle_limit_and_real_events_do() {
    let pings =
        Reply::raw([": alive\n\ndata: {\"type\":\"ping\",\"choices\":[]}\n\n"; 3000]).pace(Duration::from_millis(50));
    let slow = Reply::deltas(["."; 30]).pace(Duration::from_millis(50));
    // A machine that stalls for a second makes the last reply time out too.
    let model = Model::script([vec![Reply::text("never").hold(&Gate::new()), pings], vec![slow; 4]].concat());
    let tenon = machine(json!({"scripted": route(&model, Protocol::Chat, json!({"streamIdleTimeoutMs": 1000}))}));
    assert_eq!(turn(&tenon, &[]).success().stdout.trim().len(), 30);
    let retries = retries(&tenon);
    assert!(retries.len() >= 2 && retries.iter().all(|retry| retry["failure"]["code"] == "TIMEOUT"), "{retries:?}");
    assert!(model.request(1).delivery.finished.get().is_none());
}

#[test]
fn each_providers_overflow_leads_to_a_summary() {
    for (protocol, status, words) in [
        (Protocol::Chat, 400, "This model's maximum context length is 8192 tokens. However, you requested 9000 tokens"),
        (
            Protocol::Chat,
            400,
            "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575).",
        ),
        (
            Protocol::Chat,
            400,
            "request (9000 tokens) exceeds the available context size (8192 tokens), try increasing it",
        ),
        (Protocol::Chat, 400, "This model's maximum prompt length is 131072 but the request contains 537812 tokens."),
        (Protocol::Chat, 400, "Please reduce the length of the messages or completion."),
        (Protocol::Anthropic, 400, "prompt is too long: 213462 tokens > 200000 maximum"),
        (Protocol::Anthropic, 413, "Request exceeds the maximum size"),
        (Protocol::Responses, 400, "Your input exceeds the context window of this model."),
    ] {
        let model = Model::with(move |request| match request.index {
            0 => Reply::text(&"A long answer. ".repeat(2000)),
            1 => read("a.txt"),
            2 => Reply::error(status, words),
            _ => Reply::text("Short"),
        });
        let tenon = on(&model, protocol);
        turn(&tenon, &[]).success();
        assert_eq!(turn(&tenon, &[]).success().stdout, "Short\n");
        assert_eq!(tenon.stored("s").all("compaction/summary").len(), 1, "{words}");
        assert_eq!(model.refusals(), [""; 0]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_terminal_counts_the_wait_down() {
    tenon_tests::needs!("script");
    let model = Model::script([Reply::error(429, "Slow down").header("retry-after", "59")]);
    let tenon = on(&model, Protocol::Chat);
    let mut running = tenon.spawn_on_terminal("run go");
    running.wait_for("trying again in 59 s");
    running.wait_until("a lower count", |running| {
        (1..59).find(|left| running.stdout().contains(&format!("waiting {left} s to try again")))
    });
    running.send("\x03");
    running.wait().exits(130);
}
