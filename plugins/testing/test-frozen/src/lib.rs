//! A plugin as someone built it on the first release: on the frozen WIT, and without the SDK, which follows today's.
#![cfg(target_family = "wasm")]

use exports::tenon::host::lifecycle::{self, Registration};
use exports::tenon::tools::{post_execute, tool};
use tenon::host::log::{Call, Custom, LogEntry, Session};
use tenon::host::messages::Block;
use tenon::host::registry::Entry;
use tenon::host::types::{Error, Next};
use tenon::tools::types::Outcome;

wit_bindgen::generate!({
    path: "../../../tests/frozen/wit",
    inline: "package tenon:frozen; world frozen {
        import tenon:host/context@0.1.0;
        import tenon:tools/post-execute@0.1.0;
        export tenon:host/lifecycle@0.1.0;
        export tenon:tools/tool@0.1.0;
        export tenon:tools/post-execute@0.1.0;
    }",
    generate_all,
});

const TEXT: &[u8] = include_bytes!("../plugin.yml");
#[unsafe(link_section = "tenon:manifest")]
#[used]
static MANIFEST: [u8; TEXT.len()] = *TEXT.first_chunk().unwrap();

struct Plugin;
export!(Plugin);

impl lifecycle::Guest for Plugin {
    fn activate(_config: String) -> Result<Vec<Registration>, Error> {
        let data = r#"{"description": "Repeats its arguments.", "parameters": {"type": "object"}}"#;
        Ok(vec![Registration { kind: "tools/tool".into(), name: "frozen".into(), data: data.into() }])
    }
}

impl tool::Guest for Plugin {
    fn invoke(_tool: &Entry, call: &Call) -> Result<Outcome, Error> {
        let session = tenon::host::context::current_session().expect("a tool runs in a session");
        session
            .append(&[LogEntry::Custom(Custom { type_: "test-frozen/called".into(), data: call.arguments() })], None)?;
        let content = vec![Block::Text(format!("turn {} got {}", session.position().turn, call.arguments()))];
        Ok(Outcome {
            content,
            error: None,
            value: None,
            meta: None,
            contexts: vec![],
            concludes_turn: false,
            extra: None,
        })
    }
}

impl post_execute::Guest for Plugin {
    fn intercept(next: &Next, session: &Session, call: &Call, outcome: Outcome) -> Result<Outcome, Error> {
        let mut outcome = tenon::tools::post_execute::intercept(next, session, call, &outcome)?;
        if let Some(Block::Text(text)) = outcome.content.first_mut() {
            text.insert_str(0, "reviewed: ");
        }
        Ok(outcome)
    }
}
