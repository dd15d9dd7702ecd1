//! Slash commands, completion and history.

use tenon_tests::{Model, Reply, Role, Tenon, json};

use crate::pane::{IDLE, Pane};

fn counting() -> Model {
    Model::with(|request| Reply::text(&format!("Answer {}", request.texts(Role::Assistant).len() + 1)))
}

#[test]
fn the_first_run_asks_for_a_provider_and_goes_on_to_the_chat() {
    tenon_tests::needs!("tmux");
    let model = Model::with(|request| match request.path.ends_with("/models") {
        true => Reply::status(200, r#"{"data": [{"id": "tiny", "context_length": 32768}]}"#),
        false => Reply::text("Hello from tiny"),
    });
    let tenon = Tenon::new();
    let pane = Pane::open(&tenon);
    pane.start("").sees("Provider [1]:");
    let screen = pane.screen();
    let other = screen.lines().find_map(|line| line.strip_suffix("Another server")).unwrap();
    pane.enter(other.trim())
        .sees("Base URL")
        .enter(&model.url())
        .sees("Protocol [1]")
        .enter("")
        .sees("A name")
        .enter("");
    pane.sees(IDLE).sees("  tiny · ").enter("hi").sees("Hello from tiny");
}

#[test]
fn the_model_and_the_permission_are_picked_and_outlast_a_new_session() {
    tenon_tests::needs!("tmux");
    let model = counting();
    let tenon = Tenon::new();
    let route =
        format!("{{api: openai-completions, baseURL: '{}', models: [{{id: small}}, {{id: large}}]}}", model.url());
    tenon.settings(&format!("model: own/small\nproviders:\n  own: {route}\n"));
    let pane = Pane::chat(&tenon, "");
    pane.enter("/model nowhere/x").sees("error:").sees("┃ /model nowhere/x").press("C-c");
    pane.enter("/mod").sees("❯ own/small").enter("lar").sees("  large · ");
    pane.enter("/permission").sees("❯ workspace-write").press("Up Enter").sees("large · read-only");
    pane.enter("first").sees("Answer 1").sees(IDLE).enter("/new").sees("New session").enter("second");
    pane.until("a second answer", |pane| pane.all().matches("Answer 1").count() == 2);
    let request = model.request(1);
    assert_eq!(request.json["model"], "large");
    assert!(request.mentions("Permission: read-only") && !request.texts(Role::User).contains(&"first"));
    pane.sees(IDLE).enter("/resume").sees("❯ first").press("Enter").sees("── first ──").enter("third").sees("Answer 2");
}

#[test]
fn shared_commands_are_listed_and_run_and_other_slashes_are_messages() {
    tenon_tests::needs!("tmux");
    let model = counting();
    let tenon = Tenon::with_model(&model);
    let pane = Pane::chat(&tenon, "--session one");
    pane.enter("/help").sees("Ctrl-O").shows_once("/compact").shows_once("/usage");
    pane.enter("/usr/bin is a folder").sees("Answer 1").sees(IDLE);
    pane.types("/tit").press("Tab").enter("A better name").sees("› /title A better name").sees(IDLE);
    pane.enter("/plugins").sees("Type to search").enter("tool-bash").sees("can run commands");
    pane.enter("/export").sees("Wrote tenon-one.md").enter("/export log.jsonl").sees("Wrote log.jsonl");
    pane.enter("/export").sees("tenon-one.md exists already").enter("/quit").sees("status 0");
    assert!(tenon.read("tenon-one.md").contains("## You\n\n/usr/bin is a folder\n\n## Agent\n\nAnswer 1\n"));
    assert_eq!(tenon_tests::Events::parse(&tenon.read("log.jsonl")).last_of("session/title")["title"], "A better name");
    assert_eq!(model.requests().len(), 1);
}

#[test]
fn drafts_have_lines_files_commands_and_a_history_that_goes_with_its_session() {
    tenon_tests::needs!("tmux", Sandbox);
    let model = counting();
    let tenon = Tenon::with_model(&model);
    tenon.write("src/deep/widget.rs", "");
    tenon.run(&["run", "--session", "old", "an old prompt"]).success();
    tenon.run(&["run", "--session", "gone", "a deleted prompt"]).success();
    tenon.run(&["session", "delete", "gone"]).success();
    let pane = Pane::chat(&tenon, "");
    pane.enter("!echo $((6 * 7)) ran").sees("42 ran").sees(IDLE);
    pane.types("look at @wdgt").sees("❯ src/deep/widget.rs").press("Tab C-j").enter("two\\").paste("three\nfour");
    pane.press("Enter").sees("Answer 1").sees(IDLE);
    assert!(model.request(2).texts(Role::User).contains(&"look at @src/deep/widget.rs \ntwo\nthree\nfour"));
    assert!(model.request(2).mentions("42 ran"));
    pane.types("unsent").press("Up Up Up Up Up").sees("┃ !echo").press("Up").sees("┃ an old prompt");
    pane.press("Down Down Down").sees("┃ unsent").press("C-u C-r").sees("Earlier messages").sees("an old prompt");
    assert!(!pane.all().contains("a deleted prompt"));
    pane.enter("old pro").sees("┃ an old prompt");
    // A pick replaces a draft whose menu was open.
    pane.press("C-u").types("@src/deep/widget").sees("❯ src").press("C-r C-u").enter("old pro").press("Tab").types("!");
    pane.sees("┃ an old prompt!");
}

#[test]
fn rewind_puts_files_back_and_returns_the_message_to_the_draft() {
    tenon_tests::needs!("tmux");
    let write = Reply::call("write", json!({"file_path": "new.txt", "content": "made\n"}));
    let model = Model::script([Reply::text("Hello"), write, Reply::text("Written"), Reply::text("Fresh")]);
    let tenon = Tenon::with_model(&model);
    let pane = Pane::chat(&tenon, "");
    pane.enter("greet").sees("Hello").sees(IDLE).enter("make a file").sees("Written").sees(IDLE);
    pane.enter("/rewind").sees("❯ make a file").press("Enter").sees("Put back 1 file?").sees("1 - made");
    pane.press("Enter").sees("┃ make a file").enter(" again").sees("Fresh");
    assert!(!tenon.workspace().join("new.txt").exists());
    assert!(model.request(3).mentions("Hello") && !model.request(3).mentions("Written"));
}

#[test]
fn a_session_of_5000_messages_resumes_at_its_end() {
    tenon_tests::needs!("tmux");
    let model = counting();
    let tenon = Tenon::with_model(&model);
    let mut events = Vec::new();
    for turn in 1..=2500 {
        let message = |role, source, text: String| json!({"id": text, "role": role, "source": source, "content": [{"type": "text", "text": text}]});
        let reply =
            message("assistant", json!({"kind": "model", "provider": "p", "model": "m"}), format!("Reply {turn}."));
        events.extend([
            ("turn/start", json!({"turn": turn})),
            ("step/start", json!({"turn": turn, "step": 1})),
            ("user/message", message("user", json!({"kind": "user"}), format!("Prompt {turn}."))),
            ("assistant/message", json!({"turn": turn, "step": 1, "message": reply})),
            ("step/end", json!({"turn": turn, "step": 1})),
            ("turn/end", json!({"turn": turn, "reason": {"kind": "completed"}})),
        ]);
    }
    let header = json!({"type": "session", "version": 1, "id": "long", "createdAt": 1, "cwd": tenon.workspace()});
    let lines = events.into_iter().enumerate().map(|(seq, (kind, data))| {
        let mut event = json!({"type": kind, "seq": seq, "time": 1, "data": data});
        if kind.ends_with("/message") {
            event["surfaceOp"] = "append".into();
        }
        event
    });
    tenon.write("log.jsonl", String::from_iter([header].into_iter().chain(lines).map(|line| format!("{line}\n"))));
    tenon.run(&["session", "import", "log.jsonl"]).success();
    let pane = Pane::chat(&tenon, "--continue");
    pane.sees("Reply 2500.").shows_once("earlier messages are left out").enter("more").sees("Answer 2501");
    assert!(!pane.written().contains("Reply 2000."));
}

#[test]
fn a_named_image_goes_with_the_message() {
    tenon_tests::needs!("tmux");
    let model = counting();
    let tenon = Tenon::new();
    let route =
        format!("{{api: openai-completions, baseURL: '{}', models: [{{id: m, input: [text, image]}}]}}", model.url());
    tenon.settings(&format!("model: own/m\nproviders:\n  own: {route}\n"));
    tenon.write("my shot.GIF", b"GIF89a\x01\0\x01\0\0\0\0;");
    tenon.write("fake.png", "not an image");
    let pane = Pane::chat(&tenon, "");
    pane.enter("see @fake.png now").sees("fake.png: an image must be").press("C-c");
    pane.types("see @shot").sees("❯ my shot.GIF").press("Enter").enter("and @absent.png too").sees("Answer 1");
    assert_eq!(model.request(0).json.to_string().matches("data:image/gif;base64,R0lGODlh").count(), 1);
}
