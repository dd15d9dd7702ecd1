//! All three protocols against a real server that speaks them, such as llama.cpp's.

use tenon_tests::{Protocol, json};

use crate::machine;

/// The prompt is as short as it can be, so that a very small model is enough.
#[test]
#[ignore = "needs a server: set REAL_MODEL_URL and REAL_MODEL"]
fn a_real_server_streams_a_call_and_accepts_its_result() {
    let [url, name] = ["REAL_MODEL_URL", "REAL_MODEL"].map(|variable| std::env::var(variable).expect(variable));
    for protocol in Protocol::ALL {
        let model = json!({"id": name, "contextWindow": 8192, "maxTokens": 60});
        let tenon = machine(json!({"real": {"api": protocol.api(), "baseURL": url, "models": [model]}}));
        let restrict =
            json!({"tools/tool": {"allow": ["read"]}, "prompt/section": {"allow": []}, "prompt/fact": {"allow": []}});
        tenon.write(tenon.home().join("presets/bare/preset.yml"), json!({ "restrict": restrict }).to_string());
        tenon.patch("- {id: system-prompt, config: {identity: You are a helpful assistant.}}");
        let output = tenon.run(&["run", "--json", "--preset", "bare", "--max-steps", "2", "read b.txt"]);
        let events = output.events();
        let replies = events.all("assistant/message");
        println!("{protocol:?}: {}", json!(replies));
        assert!(
            events.all("tool/result").first().is_some_and(|result| result.to_string().contains("banana")),
            "{output}"
        );
        assert!(replies.len() == 2 && events.all("llm/retry").is_empty(), "{output}");
    }
}
