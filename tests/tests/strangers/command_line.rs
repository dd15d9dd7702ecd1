use tenon_tests::{Model, Reply, Tenon};

use crate::prober;

#[test]
fn usage_errors_exit_with_2_and_say_what_is_accepted() {
    let cases: [(&[&str], &str); 7] = [
        (&["run"], "<TASK>"),
        (&["run", " "], "the task is blank"),
        (&["run", "--timeout", "soon", "x"], "like 90s"),
        (&["run", "--max-steps", "0", "x"], "0 is not in 1.."),
        (&["run", "--permission", "all", "x"], "workspace-write"),
        (&["run", "--add-dir", "missing", "x"], "No such file"),
        (&["run", "--dump-config", "x"], "unexpected argument"),
    ];
    for (arguments, message) in cases {
        Tenon::new().run(arguments).exits(2).says(message);
    }
}

#[test]
fn a_profile_can_be_the_users_own() {
    let model = Model::script([Reply::text("Fine"), Reply::text("Fine")]);
    let tenon = Tenon::with_model(&model);
    let profile =
        "bundles: [base, headless]\ncommand:\n  about: Review\n  positionals: [{ name: task, default: Review it }]";
    tenon.write(tenon.home().join("profiles/review/profile.yml"), profile);
    tenon.write(tenon.home().join("profiles/review/patch.yml"), prober(""));
    tenon.run(&["review"]).success();
    assert!(model.request(0).mentions("Review it") && model.request(0).tools().contains(&"probe"));
    tenon.write("off.yml", "- { id: prober, disabled: true }");
    tenon.run(&["--patch", "off.yml", "--profile=review", "--", "--odd"]).success();
    assert!(model.request(1).mentions("--odd") && !model.request(1).tools().contains(&"probe"));
    tenon.run(&["--profile", "reviw"]).exits(1).says("did you mean `review`?");
    tenon.run(&["--profile", "review", "--dump-config"]).success().prints("profiles/review/patch.yml:1\n- id: prober");
    tenon.run(&["completions", "zsh"]).success().prints("review").prints("--permission");
    tenon.run(&["man"]).success().prints(".TH tenon 1");
}

#[test]
fn a_bad_config_names_its_line_and_the_rest_starts() {
    let model = Model::script([Reply::text("Fine")]);
    let tenon = Tenon::with_model(&model);
    tenon.patch(&(prober("") + "- id: prober\n  config:\n    name: p\n    \"levl\\e[2J\": 3\n"));
    let said = tenon.run(&["run", "Hello"]).success().says("patch.yml:4:").says("there is no key").stderr;
    assert!(!said.contains('\u{1b}'), "{said}");
}

#[test]
fn help_needs_no_home_and_a_run_says_how_to_choose_one() {
    let tenon = Tenon::new();
    let blocked = tenon.write("a-file", "").join("home");
    let tenon = tenon.env("TENON_HOME", blocked);
    tenon.run(&["--version"]).success().prints("tenon 0.").prints("(WIT 0.1.0, log format 1)");
    tenon.run(&["run", "--help"]).success().prints("--max-steps");
    tenon.run(&["run", "Hello"]).exits(1).says("set TENON_HOME");
}
