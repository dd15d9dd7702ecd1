//! Talking to the agent.

use tenon_tests::{Gate, Model, Reply, Role, Tenon, json, plugin};

use crate::escalated;
use crate::pane::{IDLE, Pane};

#[test]
fn a_task_with_an_approval_a_steer_a_stop_and_a_resume() {
    tenon_tests::needs!("tmux");
    let (first, never) = (Gate::new(), Gate::new());
    let edit = json!({"file_path": "问候.txt", "old_string": "hello", "new_string": "你好"});
    let model = Model::script([
        Reply::text("我先读一下文件。").and_call("read", json!({"file_path": "问候.txt"})).hold(&first),
        Reply::call("edit", edit),
        escalated("echo 批准 > ../outside.txt"),
        Reply::deltas(["改好了，", "现在", "never sent"]).stall_after(3, &never),
        Reply::text("**继续**完成。"),
    ]);
    let tenon = Tenon::with_model(&model);
    tenon.write("问候.txt", "hello\n");
    let pane = Pane::chat(&tenon, "");

    pane.enter("把问候改成中文").sees("Enter steers");
    first.wait_for(1);
    pane.enter("不要加标点").sees("waiting: 不要加标点");
    let draft = "这是一份很长的草稿，窗口变窄以后需要重新换行，而且不能留下残影";
    pane.types(draft)
        .sees(draft)
        .resize(40, 20)
        .sees("┃ 这是一份很长的草稿，窗口变窄以后需要\n┃ 重新换行，而且不能留下残影\n");
    assert_eq!(pane.tmux(&["display", "-p", "#{cursor_x}"]), "28\n");
    pane.shows_once("这是一份").shows_once("Esc stops").resize(80, 24).sees(draft).shows_once("残影").press("C-u");
    first.open();

    pane.sees("Allow it?").sees("│ echo 批准 > ../outside.txt").shows_once("1 - hello").shows_once("1 + 你好");
    assert!(model.request(1).texts(Role::User).contains(&"不要加标点"));
    assert!(!tenon.root().join("outside.txt").exists());
    pane.press("1").sees("改好了，").enter("还没发出").sees("waiting: 还没发出");
    pane.press("Escape").sees("■ Stopped").sees("┃ 还没发出");
    model.request(3).wait_closed();
    assert_eq!((tenon.read("问候.txt"), tenon.read("../outside.txt")), ("你好\n".into(), "批准\n".into()));
    pane.press("C-c C-d").sees("status 0").sees("To go on: tenon --session").is_restored();

    pane.start("--resume").sees("❯ 把问候改成中文").press("Enter").sees("■ Stopped").sees(IDLE);
    pane.enter("请继续").sees("继续完成。").sees(IDLE).press("C-d").sees("status 0");
    assert!(model.request(4).mentions("不要加标点") && !model.request(4).mentions("还没发出"));
    let [session] = &tenon.sessions()[..] else { panic!("an empty session was kept") };
    let events = tenon.stored(session);
    assert_eq!(events.assert_well_formed().last_of("approval/decided")["outcome"], "allowed-once");
}

#[test]
fn words_typed_at_an_approval_refuse_it_and_reach_the_model() {
    tenon_tests::needs!("tmux");
    let model = Model::script([escalated("touch ../one"), Reply::text("Understood"), escalated("touch ../two")]);
    let tenon = Tenon::with_model(&model);
    let pane = Pane::chat(&tenon, "");
    pane.enter("go").sees("Allow it?").enter("stay in 1 folder").sees("Understood").sees("└ Refused").sees(IDLE);
    assert!(model.request(1).mentions("stay in 1 folder"));
    pane.enter("again").sees("Allow it?").press("Escape").sees("■ Stopped").sees(IDLE);
    assert!(!tenon.root().join("one").exists() && !tenon.root().join("two").exists());
}

#[test]
fn questions_are_answered_by_number_by_marks_and_in_words() {
    tenon_tests::needs!("tmux");
    let options = json!([{"label": "Red"}, {"label": "Green"}, {"label": "Blue"}]);
    let questions = json!([
        {"id": "one", "question": "Which one?", "options": options},
        {"id": "many", "question": "Which ones?", "options": options, "multi_select": true},
        {"id": "own", "question": "And why?"},
    ]);
    let model =
        Model::script([Reply::call("ask_user_question", json!({"questions": questions})), Reply::text("Noted")]);
    let tenon = Tenon::with_model(&model);
    let pane = Pane::chat(&tenon, "");
    pane.enter("ask me").sees("(1 of 3)").press("2").sees("(2 of 3)").press("Space 3").sees("[x] Blue");
    pane.press("Enter").sees("(3 of 3)").enter("2 因为").sees("Noted");
    let answers: tenon_tests::Value = serde_json::from_str(model.request(1).last_result()).unwrap();
    assert_eq!(answers["answers"][0]["selected"], json!(["Green"]));
    assert_eq!(answers["answers"][1]["selected"], json!(["Red", "Blue"]));
    assert_eq!(answers["answers"][2]["custom"], "2 因为");
}

#[test]
fn tab_holds_a_message_for_the_next_turn() {
    tenon_tests::needs!("tmux");
    let gate = Gate::new();
    let step = Reply::call("glob", json!({"pattern": "*"})).hold(&gate);
    let model = Model::script([step, Reply::text("First done"), Reply::text("Second done")]);
    let tenon = Tenon::with_model(&model);
    let pane = Pane::chat(&tenon, "");
    pane.enter("first");
    gate.wait_for(1);
    pane.types("secnod").press("Tab").sees("waiting: secnod").press("Up").sees("┃ secnod");
    pane.press("C-w").types("second").press("Tab").sees("waiting: second");
    gate.open();
    pane.sees("Second done");
    assert!(!model.request(1).mentions("second") && model.request(2).mentions("second"));
    assert!(!model.request(2).mentions("secnod"));
}

#[test]
fn sequences_from_the_model_a_tool_or_a_file_name_do_not_reach_the_terminal() {
    tenon_tests::needs!("tmux", Sandbox);
    let evil = "\x1b]2;owned\x07\x1b]52;c;aGk=\x07\x1b[?1049h\u{9b}31m\x1bc\u{202e}\r\x08";
    let mut deltas = Vec::from_iter(evil.chars().map(String::from));
    deltas.push("&#27;]2;owned&#7; [link](&#27;c)\n```\n\x1b[2J\n```\nthe end".into());
    let model = Model::script([
        Reply::reasoning(evil).and_call("bash", json!({"command": "cat evil*"})).and_call(evil, json!({"path": evil})),
        Reply::call("write", json!({"file_path": "new.txt", "content": evil})),
        escalated("true \x1b]0; touch hidden \x07"),
        Reply::deltas(deltas),
    ]);
    let tenon = Tenon::with_model(&model);
    tenon.write(format!("evil{evil}"), format!("{evil}visible"));
    let pane = Pane::chat(&tenon, "");
    pane.types("@evi").sees("❯ evil␛]2;owned").press("Tab").paste(evil).press("Enter");
    pane.sees("Allow it?").sees("true ␛]0; touch hidden ␇").press("3").sees("the end").sees(IDLE);
    pane.press("C-o").until("the unfolded turn", |pane| pane.all().matches("the end").count() == 2);
    pane.press("C-d").sees("status 0").until("all output", |pane| pane.written().contains("status 0"));

    let written = pane.written();
    let chat = &written[written.find("\x1b[>1u").unwrap()..written.rfind("\x1b[<u").unwrap()];
    let own = ["?25h", "?25l", "?7h", "?7l", "?2026h", "?2026l", ">1u", "2K", "C", "J"];
    for sequence in chat.split('\x1b').skip(1) {
        let body = sequence.strip_prefix('[').unwrap_or_else(|| panic!("{sequence:?}"));
        let is_move_or_style = body.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with(['m', 'A', 'G']);
        assert!(is_move_or_style || own.iter().any(|own| body.starts_with(own)), "{sequence:?}");
    }
    assert!(!chat.contains(['\x07', '\x08', '\u{9b}', '\u{202e}']));
}

#[test]
fn a_long_reply_leaves_each_line_once_in_the_scrollback() {
    tenon_tests::needs!("tmux");
    let lines = Vec::from_iter((0..900).map(|number| match number {
        300 | 600 => "```\n".into(),
        _ => format!("line {number} {}.\n", "wide ".repeat(if number > 300 && number < 310 { 30 } else { 2 })),
    }));
    let model = Model::script([Reply::deltas(lines.clone()).pace(std::time::Duration::from_millis(1))]);
    let tenon = Tenon::with_model(&model);
    let pane = Pane::chat(&tenon, "");
    pane.enter("go").sees("line 899").sees(IDLE);
    let all = pane.all();
    let shown = Vec::from_iter(all.lines().map(str::trim_end).filter(|line| line.starts_with("line ")));
    assert_eq!(shown, Vec::from_iter(lines.iter().map(|line| line.trim_end()).filter(|line| *line != "```")));
    pane.shows_once("workspace-write");
}

#[test]
fn a_swap_of_the_chat_keeps_the_reply_the_draft_and_a_waiting_approval() {
    tenon_tests::needs!("tmux");
    let gate = Gate::new();
    let lines = Vec::from_iter((0..60).map(|number| format!("- point {number}.\n")));
    let model = Model::script([
        Reply::deltas(lines).stall_after(31, &gate),
        escalated("touch ../done"),
        Reply::text("Finished"),
    ]);
    let tenon = Tenon::with_model(&model);
    // An empty custom section makes another version.
    let swap = |section: &[u8]| {
        let path = tenon.write("../chat.wasm", [&std::fs::read(plugin("chat")).unwrap(), section].concat());
        tenon.run(&["plugin", "swap", "chat", path.to_str().unwrap(), "--yes"]).success();
    };
    let pane = Pane::chat(&tenon, "--session one");
    pane.enter("go")
        .sees("point 29.")
        .types("草稿 ")
        .paste(&"pasted\n".repeat(20))
        .types(" end")
        .press("Left Left Left");
    pane.sees("20 lines] end");

    swap(b"\0\x02\x01a");
    gate.open();
    pane.sees("point 59.").types("the ").sees("┃ 草稿 [paste 1: 20 lines] the end").shows_once("草稿");
    (0..60)
        .for_each(|number| assert_eq!(pane.all().matches(&format!("• point {number}.")).count(), 1, "{}", pane.all()));

    pane.press("Enter").sees("Allow it?");
    assert!(model.request(1).mentions(&format!("草稿 {} the end", "pasted\n".repeat(20))));
    swap(b"\0\x02\x01b");
    pane.press("Enter")
        .sees("Finished")
        .shows_once("needs approval")
        .sees(IDLE)
        .press("C-d")
        .sees("status 0")
        .is_restored();
    assert!(tenon.root().join("done").exists());
    let events = tenon.stored("one");
    assert_eq!(events.assert_well_formed().all("plugin/swapped").iter().filter(|it| it["row"] == "chat").count(), 2);
}

#[test]
fn a_failed_turn_and_a_warning_from_the_host_are_printed_above_the_draft() {
    tenon_tests::needs!("tmux");
    let model = Model::script([Reply::error(400, "no such luck"), Reply::text("Better")]);
    let tenon = Tenon::with_model(&model);
    let pane = Pane::chat(&tenon, "");
    pane.enter("go").sees("no such luck").types("my draft").sees("┃ my draft");
    tenon.patch("- id: [");
    pane.sees("patch.yml").shows_once("┃ my draft").shows_once("workspace-write");
    let screen = pane.screen();
    assert!(screen.find("patch.yml") < screen.find("┃ my draft"), "{screen}");
    pane.press("Enter").sees("Better");
}

#[test]
fn an_enter_that_was_meant_for_the_draft_approves_nothing() {
    tenon_tests::needs!("tmux");
    let gate = Gate::new();
    let model = Model::script([escalated("touch ../made").hold(&gate), Reply::text("As you wish")]);
    let tenon = Tenon::with_model(&model);
    let pane = Pane::chat(&tenon, "");
    pane.enter("go").types("half a thought").sees("┃ half a thought");
    gate.open();
    pane.sees("Your draft is kept").press("Enter").sees("Enter or a number answers").press("3");
    pane.sees("As you wish").sees("┃ half a thought");
    assert!(!tenon.root().join("made").exists());
}

#[test]
fn a_plan_is_reviewed_and_the_todos_stay_in_view() {
    tenon_tests::needs!("tmux");
    let todos = json!([{"content": "Measure", "status": "completed"}, {"content": "Cut", "status": "in_progress"}]);
    let model = Model::script([
        Reply::call("exit_plan_mode", json!({"plan": "# The plan\n\n1. Measure **twice**\n2. Cut"})),
        Reply::call("todo_write", json!({"todos": todos})),
        Reply::text("Under way"),
    ]);
    let tenon = Tenon::with_model(&model);
    let pane = Pane::chat(&tenon, "");
    pane.enter("/plan").sees("· plan mode").sees(IDLE).enter("plan it").sees("❯ 1. Approve").sees("1. Measure twice");
    pane.press("Enter").sees("Under way").sees("  ✓ Measure\n  ▸ Cut").sees(IDLE);
    pane.until("the end of plan mode", |pane| !pane.screen().contains("· plan mode"));
}

#[test]
fn a_background_subagent_is_in_view_until_esc_stops_it() {
    tenon_tests::needs!("tmux");
    let never = Gate::new();
    let held = never.clone();
    let task = json!({"description": "Count sheep", "prompt": "child task", "run_in_background": true});
    let model = Model::with(move |request| match request.results().len() {
        0 if request.texts(Role::User).contains(&"delegate") => Reply::call("subagent", task.clone()),
        0 => Reply::text("never sent").hold(&held),
        _ => Reply::text("It is counting"),
    });
    let tenon = Tenon::with_model(&model);
    let pane = Pane::chat(&tenon, "");
    pane.enter("delegate").sees("It is counting").sees("Waiting for subagents");
    never.wait_for(1);
    pane.press("Escape").sees("✗ subagent Count sheep").until("rest", |pane| !pane.screen().contains("Esc stops"));
}
