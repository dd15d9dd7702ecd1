//! The shipped presets.

use tenon_tests::json;

use crate::{code, started};

#[test]
fn standard_is_what_no_preset_gives() {
    let [plain, standard] = [&[][..], &["--preset", "standard"]].map(|options| {
        let mut puppet = started(&[], options);
        puppet.finish();
        puppet.model.request(0).json["tools"].clone()
    });
    assert_eq!(plain, standard);
}

#[test]
fn code_offers_only_programs_unless_the_command_line_says_otherwise() {
    tenon_tests::needs!(Sandbox);
    let mut puppet = started(&[], &["--preset", "code"]);
    assert_eq!(puppet.model.request(0).tools(), ["run_code"]);
    puppet.expect(
        "run_code",
        code("return (await tools.bash({ command: 'echo hi', description: 'x' })).stdout.text"),
        "hi",
    );
    puppet.expect("read", json!({"file_path": "a"}), "use one of: run_code");
    puppet.finish();

    puppet.start(&["--preset", "code", "--tools", "native"]).finish();
    assert!(!puppet.model.last_request().tools().contains(&"run_code"));
}

#[test]
fn minimal_has_a_lasting_shell_and_an_editor() {
    tenon_tests::needs!(Sandbox);
    let mut puppet = started(&[], &["--preset", "minimal"]);
    let first = puppet.model.request(0);
    assert_eq!(first.tools(), ["bash", "str_replace_editor"]);
    assert!(!first.system().contains("`edit`"), "{}", first.system());
    let path = puppet.tenon.workspace().join("a.txt");
    puppet.call("str_replace_editor", json!({"command": "create", "path": path, "file_text": "from the editor"}));
    puppet.call("bash", json!({"command": "name=a.txt"}));
    puppet.expect("bash", json!({"command": "cat $name"}), "from the editor");
    puppet.finish();
}
