//! Skills.

use tenon_tests::{Model, Puppet, Reply, Tenon, json};

use crate::framed;

fn skill(front: &str, body: &str) -> String {
    format!("---\n{front}\n---\n{body}\n")
}

#[test]
fn the_model_gets_a_list_and_loads_the_nearest_skill_of_a_name() {
    let mut puppet = Puppet::new();
    let tenon = &puppet.tenon;
    tenon.write(".agents/skills/deploy/SKILL.md", skill("name: deploy\ndescription: Ship it", "project steps"));
    tenon.write("../user/.agents/skills/deploy/SKILL.md", skill("name: deploy\ndescription: Hidden", "home steps"));
    tenon.write(
        tenon.home().join("skills/notes/SKILL.md"),
        skill("description: >\n  Write\n  notes\nmeta: {name: [x]}", "see form.md"),
    );
    tenon.write(tenon.home().join("skills/notes/form.md"), "the form");
    tenon.write(
        ".claude/skills/Flat.md",
        "\u{feff}\r\n--- \r\nDescription:\u{a0}\"A: flat one\"\r\n---\r\nflat\r\nsteps",
    );
    tenon.write(
        ".tenon/skills/manual.md",
        skill("description: Only by hand\ndisable-model-invocation: true", "manual steps"),
    );
    tenon.write(".tenon/skills/README.md", "About these");

    puppet.expect("skill", json!({ "name": "deploy" }), ".agents/skills/deploy\n\nproject steps");
    let list = &framed(&puppet.model.request(0), "skills")[0];
    assert!(list.ends_with("\n- deploy: Ship it\n- flat: A: flat one\n- notes: Write notes\n"), "{list}");
    puppet.expect("skill", json!({ "name": "flat" }), "flat\nsteps");
    puppet.expect("skill", json!({ "name": "manual" }), "no skill \"manual\"");
    puppet.expect("skill", json!({ "name": "notes", "file": "form.md" }), "the form");
    puppet.expect("skill", json!({ "name": "deploy", "file": "../../../.claude/skills/Flat.md" }), "has no file");
    puppet.tenon.write(".agents/skills/deploy/SKILL.md", skill("description: Ship it", "newer steps"));
    puppet.expect("skill", json!({ "name": "deploy" }), "newer steps");
    assert_eq!(puppet.finish().stderr, "");
}

#[test]
fn a_malformed_skill_is_named_and_skipped() {
    let model = Model::script([Reply::text("Done")]);
    let tenon = Tenon::with_model(&model);
    let faults = [
        ("bare", "Just text".into(), "it must open with `---`"),
        ("open", "---\ndescription: x\n".into(), "its front matter needs a closing `---`"),
        ("silent", skill("name: silent", ""), "it needs a `description:`"),
        ("colon", skill("name: colon\ndescription: Use when: ever", ""), "line 3 is not valid YAML"),
        ("spaced", skill("name: two words\ndescription: x", ""), "its name must be"),
        ("flag", skill("description: x\nuser-invocable: perhaps", ""), "`user-invocable` takes true or false"),
        ("deep", skill(&format!("description: {}", "[".repeat(9000)), ""), "line 2 is not valid YAML"),
    ];
    for (name, text, _) in &faults {
        tenon.write(format!(".agents/skills/{name}/SKILL.md"), text);
    }
    let aliases = String::from_iter((1..40).map(|n| format!("\na{n}: &a{n} [*a{0}, *a{0}, *a{0}]", n - 1)));
    tenon.write(".agents/skills/good/SKILL.md", skill(&format!("a0: &a0 [x]{aliases}\ndescription: Fine"), ""));
    let output = tenon.run(&["run", "go"]).success();
    faults.iter().fold(output, |output, (name, _, cause)| output.says(&format!("{name}/SKILL.md is skipped: {cause}")));
    assert!(framed(&model.request(0), "skills")[0].ends_with("one.\n\n- good: Fine\n"));
}

#[test]
fn the_user_loads_a_skill_by_name_and_the_list_is_sent_again_only_when_it_changes() {
    let model = Model::with(|_| Reply::text("Done"));
    let tenon = Tenon::with_model(&model);
    let turn = |task| {
        tenon.run(&["run", "--session", "s", task]).success();
        ["skills", "skill"].map(|tag| framed(&model.last_request(), tag))
    };
    tenon.write(
        ".agents/skills/manual.md",
        skill("description: By hand\ndisable-model-invocation: true", "manual steps"),
    );
    let inner =
        tenon.write(".agents/skills/inner.md", skill("description: Inner\nuser-invocable: false", "inner steps"));
    tenon.run(&["run", "/skills"]).success().prints("inner: Inner").prints("/manual: By hand");

    tenon.write(".agents/skills/plan.md", skill("description: Clash\ndisable-model-invocation: true", "plan steps"));
    tenon.run(&["run", "/plan off"]).success().prints("Plan mode is off");

    let [lists, loaded] = turn("/manual with /inner and /usr/bin, then /Manual.");
    assert_eq!(tenon.stored("s").last_of("command/run")["name"], "manual");
    assert!(lists.len() == 1 && loaded.len() == 1 && loaded[0].contains("manual steps"), "{lists:?} {loaded:?}");
    assert_eq!(turn("again")[0].len(), 1);
    std::fs::remove_file(inner).unwrap();
    assert!(turn("and again")[0][1].contains("no skills any longer"));
}
