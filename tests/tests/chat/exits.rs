//! Leaving, by every way, and terminals that can do less.

use tenon_tests::{Gate, Model, Reply, Tenon, wait_until};

use crate::pane::{IDLE, Pane};

#[test]
fn keys_and_signals_end_the_turn_and_restore_the_terminal() {
    tenon_tests::needs!("tmux");
    let never = Gate::new();
    let model = Model::with(move |_| Reply::deltas(["Half", " said"]).stall_after(2, &never));
    let tenon = Tenon::with_model(&model);
    let pane = Pane::open(&tenon);
    for (way, status) in [("keys", 0), ("INT", 130), ("TERM", 0), ("HUP", 0)] {
        pane.start(&format!("--session {way}")).sees(IDLE).enter("go").sees("Half");
        match way {
            "keys" => pane.press("C-c").sees(IDLE).press("C-c").sees("again to leave").press("C-c"),
            signal => pane.signal(signal),
        };
        pane.sees(&format!("status {status}")).sees("Half").sees(&format!("tenon --session {way}"));
        assert!(!pane.screen().contains('┃'), "{}", pane.screen());
        pane.is_restored();
        assert_eq!(tenon.stored(way).assert_well_formed().last_of("turn/end")["reason"]["kind"], "aborted");
    }
}

#[test]
fn a_chat_that_traps_restores_the_terminal() {
    tenon_tests::needs!("tmux");
    let model = Model::script([Reply::deltas(["x".repeat(4 << 20)])]);
    let tenon = Tenon::with_model(&model);
    tenon.patch("- {id: chat, limits: {memoryMiB: 4}}");
    let pane = Pane::chat(&tenon, "");
    pane.enter("go").sees("status 1").shows_once("needs more than its 4 MiB").is_restored();
}

#[test]
fn closing_the_terminal_ends_the_turn() {
    tenon_tests::needs!("tmux");
    let never = Gate::new();
    let model = Model::script([Reply::deltas(["Half", " said"]).stall_after(2, &never)]);
    let tenon = Tenon::with_model(&model);
    Pane::chat(&tenon, "--session one").enter("go").sees("Half");
    model.request(0).wait_closed();
    wait_until("the turn's end", || tenon.stored("one").all("turn/end").pop().map(drop));
    tenon.stored("one").assert_well_formed();
}

#[test]
fn ctrl_z_gives_the_shell_its_terminal_and_fg_brings_the_draft_back() {
    tenon_tests::needs!("tmux");
    let model = Model::script([Reply::text("Back again")]);
    let tenon = Tenon::with_model(&model);
    let pane = Pane::chat(&tenon, "");
    pane.types("my draft").press("C-z").sees("Stopped").is_restored();
    pane.enter("fg").sees("┃ my draft").paste(" a\nb").press("Enter").sees("Back again");
    assert!(model.request(0).mentions("my draft a\nb"));
    pane.press("C-d").sees("To go on").is_restored();
}

#[test]
fn no_color_leaves_out_colours() {
    tenon_tests::needs!("tmux");
    let model = Model::script([Reply::text("`code` and **bold**\n```rust\nfn a() {}\n```")]);
    let tenon = Tenon::with_model(&model).env("NO_COLOR", "1");
    let pane = Pane::chat(&tenon, "");
    pane.enter("go").until("the reply", |pane| pane.written().contains("\x1b[1mbold"));
    assert!((30..38).all(|colour| !pane.written().contains(&format!("\x1b[{colour}m"))));
}

#[test]
fn without_a_screen_each_line_is_a_message() {
    tenon_tests::needs!("tmux");
    let model = Model::with(|_| Reply::text("Plain \x1b[31manswer"));
    let tenon = Tenon::with_model(&model);
    tenon.run(&[]).exits(2).says("tenon run -");

    let mut chat = tenon.spawn(&["--json"]);
    chat.send("one\n\n/usage\ntwo\n");
    let events = chat.wait().success().events();
    assert_eq!((events.assert_well_formed().all("turn/end").len(), events.all("command/done").len()), (2, 1));

    let pane = Pane::open(&tenon);
    pane.enter("export TERM=dumb").enter("tenon; echo status $?").sees("\n>").enter("three").sees("Plain answer\n>");
    pane.press("C-d").sees("status 0");
}

#[test]
fn completions_and_the_manual_have_the_chats_options() {
    let tenon = Tenon::new();
    for shell in ["bash", "zsh", "fish"] {
        tenon.run(&["completions", shell]).success().prints("resume");
    }
    tenon.run(&["man"]).success().prints(r"\-\-resume").prints(".SS \"tenon session export\"");
}
