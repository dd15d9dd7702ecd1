//! `tenon acp` and `tenon sdk`, with their published clients and with ours.

mod clients;
mod sdk;
mod wire;

use tenon_tests::{Client, Model, Reply, Role, Tenon, Value, json};

/// A model that plays the script in the user's last message: a JSON list with a reply for each step, which has any of
/// `reasoning`, `text`, `calls` (of `[name, arguments]`), `finish`, `status`, and `hang`, which never ends it. In
/// `text`, `$result` is the last tool result and `$said` all that the user has said. The last reply repeats.
fn obedient_model() -> Model {
    Model::with(|request| {
        let script = request.messages.iter().enumerate().rev().find_map(|(at, message)| {
            let mut lines = message.text.lines().filter(|_| message.role == Role::User);
            Some((at, lines.find_map(|line| serde_json::from_str::<Vec<Value>>(line).ok())?))
        });
        let Some((at, script)) = script else { return Reply::text("No script") };
        let step = request.messages[at..].iter().filter(|message| message.role == Role::Assistant).count();
        let step = &script[step.min(script.len() - 1)];
        let text = step["text"].as_str().map(|text| match text {
            "$said" => request.texts(Role::User).join("\n"),
            _ => text.replace("$result", request.results().last().unwrap_or(&"")),
        });
        if let Some(status) = step["status"].as_u64() {
            return Reply::error(status as u16, &text.unwrap_or_default());
        }
        let mut reply = step["reasoning"].as_str().into_iter().fold(Reply::default(), Reply::and_reasoning);
        reply = text.as_deref().into_iter().fold(reply, Reply::and_text);
        for call in step["calls"].as_array().into_iter().flatten() {
            reply = reply.and_call(call[0].as_str().unwrap(), call[1].clone());
        }
        reply = step["finish"].as_str().into_iter().fold(reply, Reply::finish);
        if step["hang"] == true { reply.stall_after(3, &tenon_tests::Gate::new()) } else { reply }
    })
}

fn blocks(script: Value) -> Value {
    json!([{ "type": "text", "text": script.to_string() }])
}

fn connect(tenon: &Tenon, profile: &str) -> Client {
    Client::new(tenon.spawn(&[profile]))
}

fn is_idle(message: &Value) -> bool {
    message["method"] == "session.status" && message["params"]["status"] == "idle"
}

/// The events of one session that an SDK client has received.
fn events<'a>(client: &'a Client, session: &str) -> Vec<&'a Value> {
    let own = |message: &&Value| message["method"] == "session.event" && message["params"]["sessionId"] == session;
    client.received.iter().filter(own).map(|message| &message["params"]["event"]).collect()
}

#[track_caller]
fn assert_all_logs_whole(tenon: &Tenon) {
    for id in tenon.sessions() {
        tenon.stored(&id).assert_well_formed();
    }
}
