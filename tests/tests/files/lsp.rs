//! `lsp`, against Pyright.

use crate::*;

in_every_world!(a_real_server_answers_each_operation);

fn at(operation: &str, path: &str, line: u32, character: u32) -> Value {
    json!({"operation": operation, "file_path": path, "line": line, "character": character})
}

fn a_real_server_answers_each_operation(agent: &mut Agent) {
    tenon_tests::needs!("pyright-langserver", Sandbox);
    agent.patch(json!({"include": "lsp"}));
    agent.machine().write(
        "shapes.py",
        "\u{feff}\r\ndef area(side: int) -> int:\r\n    \"\"\"Of a square.\"\"\"\r\n    return side * side\r\n",
    );
    agent.machine().write("my 語.py", "from shapes import area\n\nprint(\"😀\", area(\"two\"))\n");
    let definition = "shapes.py:2:5: def area(side: int) -> int:";
    assert_eq!(agent.call("lsp", at("goToDefinition", "my 語.py", 3, 13)), definition);
    let uses = "my 語.py:1:20: from shapes import area\nmy 語.py:3:13: print(\"😀\", area(\"two\"))";
    assert_eq!(agent.call("lsp", at("findReferences", "shapes.py", 2, 5)), format!("{uses}\n{definition}"));
    agent.expect("lsp", at("hover", "my 語.py", 3, 13), "Of a square");

    let diagnostics = json!({"operation": "diagnostics", "file_path": "my 語.py"});
    agent.expect("lsp", diagnostics.clone(), "3:18: error: Argument of type");
    agent.call("read", file("my 語.py"));
    agent.call("edit", edit("my 語.py", "\"two\"", "2"));
    assert_eq!(agent.call("lsp", diagnostics), "No problems found");
    agent.finish();
}

#[test]
fn servers_are_confined_and_their_failures_are_named() {
    tenon_tests::needs!(Sandbox);
    let mut agent = Agent::local();
    let server = |command: &str, script: &str, extension: &str| json!({"command": command, "args": ["-c", script], "extensionToLanguage": {extension: "text"}});
    let servers = json!({
        "absent": server("no-such-server", "", ".a"),
        "dying": server("sh", "touch ../outside; echo Out of cheese >&2", "b"),
        "babbling": server("sh", "echo hello; sleep 200", ".c"),
    });
    agent.patch(json!({"include": "lsp"}));
    agent.patch(json!({"id": "tool-lsp", "config": {"servers": servers}}));
    for (name, said) in [
        ("x.a", "cannot start the language server absent"),
        ("x.B", "Out of cheese"),
        ("x.c", "does not speak the protocol"),
        ("x.d", "no language server is set up for x.d"),
    ] {
        agent.tenon.write(name, "text");
        agent.expect("lsp", at("hover", name, 1, 1), said);
    }
    agent.expect("lsp", at("hover", "x.a", 2, 1), "give a line from 1 to 1");
    assert!(!agent.tenon.root().join("outside").exists());
}
