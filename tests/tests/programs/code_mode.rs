//! `run_code`.

use tenon_tests::{Model, Reply, Tenon, Value, json, plugin};

use crate::{approver, code, started};

const CODE: [&str; 2] = ["--tools", "code"];

fn unruly() -> Value {
    json!({"insert": [{"id": "unruly", "plugin": plugin("test-unruly"), "grant": {"call": ["tools/runtime"]}}]})
}

#[test]
fn one_program_edits_200_files_and_approvals_in_the_middle_are_honoured() {
    let mut puppet = started(&[approver(&["reject", "once"])], &CODE);
    for number in 0..200 {
        puppet.tenon.write(format!("src/{number}.txt"), format!("old {number}\n"));
    }
    let outside = ["refused", "allowed"].map(|name| puppet.tenon.root().join(name));
    let program = format!(
        r#"const paths: string[] = Array.from({{ length: 200 }}, (_, n) => `src/${{n}}.txt`);
        const files = await Promise.all(paths.map((file_path) => tools.read({{ file_path }})));
        for (const [n, {{ text }}] of files.entries()) {{
          await tools.edit({{ file_path: paths[n], old_string: text, new_string: text.replace("old", "new") }});
          for (const file_path of n === 99 ? {} : []) {{
            const more = {{ sandbox_permissions: "danger-full-access", justification: "A test" }};
            await tools.write({{ file_path, content: "x", ...more }}).catch((error) => console.log(error.name, error.toolName));
          }}
        }}
        return files.length;"#,
        json!(outside)
    );
    assert_eq!(puppet.call("run_code", code(&program)), "ToolCallError write\n200");

    let events = puppet.finish().events();
    assert!((0..200).all(|number| puppet.tenon.read(format!("src/{number}.txt")) == format!("new {number}\n")));
    assert_eq!(outside.map(|path| path.exists()), [false, true]);
    let ids = |kind| Vec::from_iter(events.all(kind).iter().map(|data| data["subCallId"].as_str().unwrap().to_owned()));
    let (mut starts, mut ends) = (ids("tool/code-dispatch-start"), ids("tool/code-dispatch"));
    assert_eq!(starts, Vec::from_iter((1..=402).map(|number| format!("call_0_0:code:{number}"))));
    starts.sort();
    ends.sort();
    assert_eq!(starts, ends);
    assert_eq!(events.last_of("approval/asked")["callId"], "call_0_0:code:302");
    assert_eq!((events.all("tool/call").len(), puppet.model.requests().len()), (1, 2));
}

#[test]
fn parallel_calls_overlap_and_others_run_alone_in_order() {
    let mut puppet = started(&[unruly()], &CODE);
    // None of the ten returns before all have started.
    let program = r#"const meet = () => tools.unruly({ act: "behave", meet: 10 });
        const write = (content) => tools.write({ file_path: "a.txt", content });
        const all = await Promise.all([...Array.from({ length: 10 }, meet), write("1"), write("2"), tools.read({ file_path: "a.txt" })]);
        return all.at(-1).text;"#;
    assert_eq!(puppet.call("run_code", code(program)).trim(), "2");
    let events = puppet.finish().events();
    let order = events.types().into_iter().filter_map(|kind| kind.strip_prefix("tool/code-dispatch"));
    let order: String = order.map(|suffix| if suffix.is_empty() { ')' } else { '(' }).collect();
    assert_eq!(order, "(((((((((())))))))))()()()");
}

#[test]
fn a_program_that_misbehaves_is_a_tool_error_and_the_session_goes_on() {
    let mut puppet = started(&[json!({"id": "js-engine", "limits": {"cpuMs": 2000}})], &CODE);
    puppet.expect("run_code", code("for (;;) {}"), "the program failed (timeout)");
    assert_eq!(puppet.call("run_code", code("return 6 * 7")), "42");
    puppet.finish();

    let limits = json!({"id": "js-engine", "limits": {"cpuMs": 60000, "memoryMiB": 64}});
    let mut puppet = started(&[limits, json!({"id": "code-mode", "config": {"maxCalls": 50}})], &CODE);
    let cases = [
        (
            "console.log(1); for (const all = []; ; ) all.push(new Uint8Array(1 << 22));",
            "1\nError: the program failed (memory)",
        ),
        ("const down = () => down() + 1; down();", "the program failed"),
        ("for (;;) console.log('x'.repeat(100000));", "failed (output-limit)"),
        ("await Promise.all(Array.from({ length: 51 }, () => tools.job_list()));", "more than 50 calls"),
        ("await new Promise(() => {});", "a promise that nothing can settle"),
        ("require('fs').readFileSync('/etc/hostname');", "require is not defined"),
        ("await import('node:fs');", "failed (exception)"),
        ("await fetch('http://127.0.0.1:1/');", "fetch is not defined"),
        ("process.env.HOME;", "process is not defined"),
        ("await tools.run_code({ code: '', description: 'again' });", "no tool \"run_code\""),
        ("await tools.nothing({});", "tools.nothing failed: there is no tool"),
        ("await tools.read({ path: 1 });", "invalid arguments for read"),
        ("const a = 1;\nconst = 2;", "(line 2)"),
        ("const a = 1;\n\nnull.x;", "(line 3)"),
        ("const a = {}; a.a = a; return a;", "failed (exception)"),
    ];
    for (program, expected) in cases {
        puppet.expect("run_code", code(program), expected);
    }
    assert_eq!(puppet.call("run_code", code("return 6 * 7")), "42");
    let events = puppet.finish().events();
    let failed = events.all("tool/result").into_iter().filter(|result| result["error"]["code"] == "CODE_RUN_FAILED");
    assert_eq!(failed.count(), cases.len());
}

#[test]
fn typescript_timers_and_values_work_and_nothing_lasts() {
    let mut puppet = started(&[], &["--tools", "both"]);
    for (program, expected) in [
        (
            "interface A { n?: number }\nconst id = <T,>(x: T): T => x;\nreturn id<A>({ n: 1 } satisfies A).n! as number;",
            "1",
        ),
        (
            "enum Color { Red, Green }\nclass P { constructor(public x: number) {} }\nreturn [Color.Green, new P(2).x];",
            "[1,2]",
        ),
        (
            "const seen = []; setTimeout(() => seen.push(1), 1); clearTimeout(setTimeout(() => seen.push(2)));\nawait new Promise((done) => setTimeout(done, 30)); return seen;",
            "[1]",
        ),
        (
            "console.log('語', { a: new Set([1n]) }, undefined, '\\ud800'); // the end",
            "語 {\"a\":[\"1\"]} undefined \u{fffd}",
        ),
        ("globalThis.left = 1; Array.prototype.left = 1;", "The program printed and returned nothing."),
        ("return [typeof left, typeof [].left, 'read' in tools]", r#"["undefined","undefined",true]"#),
        ("tools.write({ file_path: 'a.txt', content: '' });", "[calls that were not awaited, and may not have run: 1]"),
        (
            r"const text = 'aé,,'.repeat(400); return [text.split(',,').length, text.split(/,+/).at(-2) === 'aé', text.replaceAll('é,', '').length, text.replaceAll('a', '$&$&').length, text.match(/é/g).length];",
            "[401,true,800,2000,400]",
        ),
        ("const down = (n) => n && down(n - 1) + 1; return down(5000);", "5000"),
    ] {
        assert_eq!(puppet.call("run_code", code(program)), expected);
    }
    puppet.finish();
}

#[test]
fn calls_in_flight_are_ended_and_logged_before_the_result() {
    let sleep = r#"tools.unruly({ act: "behave", sleep: 600000 })"#;
    let mut puppet = started(&[unruly(), json!({"id": "code-mode", "config": {"timeoutMs": 1}})], &CODE);
    puppet.expect("run_code", code(&format!("await {sleep}")), "(timeout): it took longer than 1 ms");
    puppet.finish();

    let failing = format!("await Promise.all([{sleep}, tools.read({{ file_path: 'none' }})])");
    let model = Model::script(
        [failing, format!("for (;;) await {sleep}.catch(() => {{}})")].map(|it| Reply::call("run_code", code(&it))),
    );
    let tenon = Tenon::with_model(&model);
    tenon.patch(&json!([unruly()]).to_string());
    let running = tenon.spawn(&["run", "--json", "--tools", "code", "go"]);
    running.wait_for("call_1_0:code:1");
    running.interrupt();
    let events = running.wait().exits(130).events();
    let order =
        Vec::from_iter(events.assert_well_formed().types().into_iter().filter_map(|kind| kind.strip_prefix("tool/")));
    let (start, end) = ("code-dispatch-start", "code-dispatch");
    assert_eq!(order, ["call", start, start, end, end, "result", "call", start, end, "result"]);
    assert_eq!(events.last_of("tool/result")["error"]["code"], "ABORTED");
}

#[test]
fn the_model_is_given_types_for_the_tools_that_it_can_see() {
    let offered = |options: &[&str]| {
        let mut puppet = started(&[json!({"id": "tool-bash", "disabled": true})], options);
        puppet.call("job_list", json!({}));
        puppet.finish();
        let tools = puppet.model.request(0).json["tools"].clone();
        assert_eq!(tools, puppet.model.request(1).json["tools"]);
        let all = tools.as_array().unwrap().iter().map(|tool| &tool["function"]);
        let description = all
            .clone()
            .find(|tool| tool["name"] == "run_code")
            .map(|tool| tool["description"].as_str().unwrap().to_owned());
        (all.count(), description.unwrap_or_default())
    };
    let ((native, none), (code, explained), (both, brief)) =
        (offered(&[]), offered(&CODE), offered(&["--tools", "both"]));
    assert_eq!((code, both, &*none), (1, native + 1, ""));
    assert!(brief.contains("  read(args: {file_path: string; offset?: number;"), "{brief}");
    assert!(
        brief.contains("nextOffset?: number") && brief.contains("scope?: \"children\" | \"descendants\""),
        "{brief}"
    );
    assert!(explained.contains("/** Read a text file") && !brief.contains("/** Read a text file"), "{explained}");
    assert!(!explained.contains("  bash(") && !explained.contains("  run_code("));
}

#[test]
fn in_plan_mode_a_program_reads_but_cannot_write() {
    let mut puppet = started(&[], &["--tools", "code", "--plan"]);
    puppet.tenon.write("a.txt", "old");
    let program = "console.log((await tools.read({ file_path: 'a.txt' })).text);
        await tools.write({ file_path: 'a.txt', content: 'new' });";
    let said = puppet.expect("run_code", code(program), "tools.write failed");
    puppet.finish();
    assert!(said.starts_with("old") && puppet.tenon.read("a.txt") == "old", "{said}");
}
