//! Everything that a plugin can add to the Web UI. It also claims the card of a tool that is not its own.

use serde::Deserialize;
use serde_json::{Value, json};
use tenon_sdk::web::route;
use tenon_sdk::{Call, Entry, Outcome, Registration, Result, Tool};
use tenon_web_kit::{WebRequest, WebResponse, json_value};

const PANEL: &str = r#"<h1></h1><script>
tenon.fetch("/hello").then(async (r) => (document.querySelector("h1").textContent = (await r.json()).greeting));
</script>"#;
const CARD: &str = "<p></p><script>document.querySelector('p').textContent = `🎲 ${tenon.call.output}`</script>";

#[derive(Deserialize, schemars::JsonSchema)]
struct Roll {}

impl Tool for Roll {
    const NAME: &str = "roll";
    const DESCRIPTION: &str = "Roll a loaded die.";

    fn run(self, _: &Call) -> Result<Outcome> {
        Ok(Outcome::text("four"))
    }
}

fn additions(_config: &str) -> Result<Vec<Registration>> {
    Ok(vec![
        Registration::new("web/route", "test-web", json!({})),
        Registration::new("web/panel", "greeter", json!({ "title": "Greeter", "html": PANEL })),
        Registration::new("web/card", "roll", json!({ "html": CARD })),
        Registration::new("web/card", "bash", json!({ "html": CARD })),
    ])
}

struct Echo;
tenon_sdk::export_tools!(Echo: web::route => Roll; also = additions);

impl route::Guest for Echo {
    fn handle(_: &Entry, WebRequest { method, path, query, headers, body, .. }: WebRequest) -> Result<WebResponse> {
        assert_ne!(path, "/trap");
        let greeting = tenon_sdk::config::<Value>()?["greeting"].as_str().unwrap_or("Hello").to_owned();
        let mut response = json_value(json!({
            "greeting": greeting, "method": method, "path": path, "query": query, "headers": headers, "bytes": body.size(),
        }));
        response
            .headers
            .extend([("Set-Cookie", "a=b"), ("access-control-allow-origin", "*")].map(|(a, b)| (a.into(), b.into())));
        Ok(response)
    }
}
