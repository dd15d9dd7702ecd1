//! A stranger's plugin that is granted a program gets nothing more through it.

use tenon_tests::Reply;

use crate::*;

fn stranger(grant: Value) -> Puppet {
    let puppet =
        Puppet::on(|model| unprivileged(model).env("PLAIN", "plain").env("NAMED", "named").env("DB_PASS", "fake"));
    let mut row = json!({"id": "stranger", "plugin": plugin("test-commands"), "grant": grant});
    row["grant"]["listen"] = json!(["user/approver"]);
    puppet.tenon.patch(&json!([{"insert": [row]}]).to_string());
    puppet.tenon.write("file", "in the workspace");
    puppet.tenon.write("../user/diary", "private");
    puppet
}

fn bash(script: &str) -> Value {
    json!({"argv": ["bash", "-c", script]})
}

#[test]
fn a_program_has_only_what_the_grant_names() {
    tenon_tests::needs!(Sandbox);
    let server = Model::with(|_| Reply::status(200, "hello"));
    let mut puppet = stranger(json!({"programs": ["bash"], "env": ["NAMED"], "dirs": [{"read": "workspace"}]}));
    let workspace = puppet.tenon.workspace().display().to_string();
    puppet.expect("program", json!({"argv": ["cat", "/dev/null"]}), "may not run the program `cat`");
    puppet.expect("program", bash("echo \"$PLAIN-$NAMED-$DEEPSEEK_API_KEY\""), "-named-\n[Some(0)]");
    puppet.expect("program", bash(&format!("cat {workspace}/file")), "in the workspace");
    puppet.expect("program", bash(&format!("touch {workspace}/new")), "[Some(1)]");
    puppet.expect("program", bash("cat ~/diary"), "Permission denied");
    puppet.expect("program", bash(&format!("exec 3<>/dev/tcp/127.0.0.1/{}", server.port())), "[Some(1)]");
    assert_eq!(server.connections(), 0);

    let mut wider = bash("true");
    wider["confinement"] = json!({"writable": [workspace], "protected": [], "hidden": [], "network": false});
    puppet.expect("program", wider.clone(), "may not write");
    wider["confinement"] = json!({"writable": [], "protected": [], "hidden": [], "network": true});
    puppet.expect("program", wider, "`network-programs`");
    puppet.finish();
}

#[test]
fn granted_writing_network_and_secrets_work() {
    tenon_tests::needs!(Sandbox);
    let server = Model::with(|_| Reply::status(200, "hello"));
    let mut puppet = stranger(json!({
        "programs": ["bash", "env"],
        "dirs": [{"write": "workspace"}],
        "may": ["network-programs"],
        "secrets": [{"name": "DB_PASS", "program": "bash"}],
    }));
    let script = format!(
        "exec 3<>/dev/tcp/127.0.0.1/{} && echo $GIVEN > {}/new",
        server.port(),
        puppet.tenon.workspace().display()
    );
    let mut call = bash(&script);
    call["secrets"] = json!([["GIVEN", "DB_PASS"]]);
    puppet.expect("program", call.clone(), "[Some(0)]");
    assert_eq!(puppet.tenon.read("new"), "fake\n");
    call["argv"] = json!(["env"]);
    puppet.expect("program", call, "may not send the secret DB_PASS to `env`");
    puppet.finish();
}
