//! Todos, questions and plan mode.

use tenon_tests::{Model, Puppet, Reply, Tenon, json};

use crate::{approver, client};

#[test]
fn a_list_of_todos_is_logged_whole_or_refused() {
    let mut puppet = Puppet::new();
    let todo = |content, status| json!({ "content": content, "status": status });
    let list = json!({ "todos": [todo("a", "completed"), todo("b", "in_progress"), todo("c", "pending"), todo("d", "pending")] });
    puppet.expect("todo_write", list.clone(), "1 completed, 1 in progress, 2 pending");
    puppet.expect(
        "todo_write",
        json!({ "todos": [todo("a", "pending"), todo(" a", "completed")] }),
        "task 2 is blank or repeats",
    );
    puppet.expect("todo_write", json!({ "todos": [todo(" ", "pending")] }), "task 1 is blank");
    puppet.expect(
        "todo_write",
        json!({ "todos": [{ "content": "a", "status": "pending", "id": 1 }] }),
        "invalid arguments",
    );
    assert_eq!(puppet.finish().events().all("todo/write"), [&list]);
}

#[test]
fn questions_reach_a_front_end_that_can_ask_and_are_not_offered_without_one() {
    let mut puppet = Puppet::new();
    puppet.start(&[]).finish();
    assert!(!puppet.model.request(0).tools().contains(&"ask_user_question"));

    let user = client(json!({ "answers": [{ "db": "SQLite", "name": "tenon" }] }));
    puppet.tenon.patch(&json!([{ "id": "tool-ask", "disabled": false }, user]).to_string());
    let database =
        json!({ "id": "db", "question": "Which?", "options": [{ "label": "SQLite" }, { "label": "Redis" }] });
    let questions = json!({ "questions": [database, { "id": "name", "question": "Name?" }, { "id": "more", "question": "More?" }] });
    let answers = r#"[{"id":"db","selected":["SQLite"]},{"id":"name","selected":[],"custom":"tenon"},{"id":"more","selected":[]}]"#;
    puppet.expect("ask_user_question", questions.clone(), answers);
    puppet.expect("ask_user_question", json!({ "questions": [database, database] }), "an id of its own");
    puppet.expect("ask_user_question", questions, "nobody can be asked");
    puppet.finish();
}

#[test]
fn in_plan_mode_no_tool_or_command_writes_until_the_plan_is_approved() {
    tenon_tests::needs!(Sandbox);
    for permission in ["workspace-write", "danger-full-access"] {
        let mut puppet = Puppet::new();
        let user = client(json!({ "answers": [{ "plan": "add tests" }, {}, { "plan": "Approve" }] }));
        let mut programs = approver(&["once"; 4]);
        programs["insert"][0]["grant"]["programs"] = json!(["true"]);
        puppet.tenon.patch(&json!([user, programs]).to_string());
        puppet.tenon.write("old", "kept");
        puppet.start(&["--plan", "--permission", permission]);
        assert!(puppet.model.request(0).mentions("Plan mode is on"));

        let (write, touch) =
            (json!({ "file_path": "new", "content": "x" }), json!({ "command": "cat old; echo x > made" }));
        puppet.expect("read", json!({ "file_path": "old" }), "kept");
        puppet.expect("write", write.clone(), "plan mode");
        puppet.expect("edit", json!({ "file_path": "old", "old_string": "kept", "new_string": "x" }), "plan mode");
        assert!(puppet.expect("bash", touch.clone(), "plan mode").contains("kept"));
        puppet.expect("program", json!({ "argv": ["true"] }), "program may change things");
        for (tool, mut arguments) in [("write", write.clone()), ("bash", touch.clone())] {
            arguments["sandbox_permissions"] = json!("workspace-write");
            arguments["justification"] = json!("It is small");
            puppet.expect(tool, arguments, "plan mode");
        }
        puppet.expect("exit_plan_mode", json!({ "plan": "no heading" }), "# heading");
        puppet.expect("exit_plan_mode", json!({ "plan": "# One" }), "They say: add tests");
        puppet.expect("exit_plan_mode", json!({ "plan": "# Two" }), "did not approve");
        puppet.expect("write", write.clone(), "plan mode");
        assert!(
            puppet.tenon.read("old") == "kept"
                && ["new", "made"].iter().all(|name| !puppet.tenon.workspace().join(name).exists())
        );

        puppet.expect("exit_plan_mode", json!({ "plan": "# Three" }), "approved");
        puppet.call("write", write);
        puppet.call("bash", touch);
        assert_eq!((puppet.tenon.read("new"), puppet.tenon.read("made")), ("x".into(), "x\n".into()));
        puppet.expect("exit_plan_mode", json!({ "plan": "# Four" }), "not in plan mode");
        let events = puppet.finish().events();
        assert!(events.all("approval/asked").is_empty());
        assert_eq!(events.all("client/asked")[0]["questions"][0]["detail"], "# One");
        assert_eq!(puppet.model.request(0).tools(), puppet.model.last_request().tools());
    }
}

#[test]
fn plan_mode_survives_a_resume_until_it_is_switched_off() {
    let write = || Reply::call("write", json!({ "file_path": "new", "content": "x" }));
    let exit = Reply::call("exit_plan_mode", json!({ "plan": "# Plan" }));
    let model = Model::script([exit, Reply::text("# Plan"), write(), Reply::text("No"), write(), Reply::text("Yes")]);
    let tenon = Tenon::with_model(&model);
    let run = |task| tenon.run(&["run", "--session", "s", task]).success();
    run("/plan make a file").prints("# Plan");
    assert!(model.request(0).mentions("make a file") && model.request(1).last_result().contains("nobody can approve"));
    run("do it");
    assert!(model.request(3).last_result().contains("plan mode"));
    run("/plan off").prints("Plan mode is off");
    run("do it");
    assert_eq!(tenon.read("new"), "x");
}

#[test]
fn a_shell_that_was_open_before_plan_mode_loses_its_rights() {
    tenon_tests::needs!(Sandbox);
    let bash = |file: &str| Reply::call("bash", json!({ "command": format!("echo x > {file}") }));
    let model = Model::script([bash("before"), Reply::text("Done"), bash("after"), Reply::text("Done")]);
    let tenon = Tenon::with_model(&model);
    let shells =
        [json!({ "id": "tool-bash", "disabled": true }), json!({ "id": "tool-bash-persistent", "disabled": false })];
    crate::drive(&tenon, &shells, &[("followup", "one"), ("idle", ""), ("command", "/plan two")]).wait().success();
    assert!(model.requests().len() == 4 && tenon.read("before") == "x\n" && !tenon.workspace().join("after").exists());
}
