//! `tenon doctor`: tries out what a run needs, and says how to mend what fails.

use serde_json::{Value, json};
use tenon_front::output;
use tenon_sdk::llm::models;
use tenon_sdk::messages::CallConfig;
use tenon_sdk::processes::{self, Tier};
use tenon_sdk::sessions::{self, Selection};
use tenon_sdk::{Result, app, plugins};

const OK: &str = "ok";
/// Tenon works, but not as well as it could.
const WARNING: &str = "warning";
const FAILED: &str = "failed";

/// A status, and the words for it.
type Finding = (&'static str, String);
type Check<'a> = &'a dyn Fn() -> Result<Vec<Finding>>;

pub struct Doctor;

tenon_sdk::export!(Doctor: app);

impl app::Guest for Doctor {
    fn main(options: String) -> Result<u8> {
        let options: Value = serde_json::from_str(&options)?;
        let folders: Value = serde_json::from_str(&plugins::folders()?)?;
        let checks: [(&str, Check); 5] = [
            ("home", &|| home(&folders["home"])),
            ("cache", &|| Ok(vec![folder(&folders["cache"])])),
            ("sandbox", &|| Ok(vec![sandbox()])),
            ("plugins", &rows),
            ("provider", &|| provider(options["offline"] == true)),
        ];
        let mut report = Vec::new();
        for (name, check) in checks {
            let findings = match check() {
                Err(error) if error.is_cancelled() => return Err(error),
                outcome => outcome.unwrap_or_else(|error| vec![(FAILED, error.message)]),
            };
            for (status, message) in findings {
                if options["json"] != true {
                    output::print(&format!("{status:<8} {name:<9} {message}\n"))?;
                }
                report.push(json!({ "check": name, "status": status, "message": message }));
            }
        }
        if options["json"] == true {
            output::json(&report)?;
        }
        Ok(report.iter().any(|finding| finding["status"] == FAILED).into())
    }
}

fn folder(folder: &Value) -> Finding {
    match folder["problem"].as_str() {
        Some(problem) => (FAILED, problem.into()),
        None => (OK, folder["path"].as_str().unwrap_or_default().into()),
    }
}

fn home(home: &Value) -> Result<Vec<Finding>> {
    let store = sessions::list(&Selection { cwd: None, ids: Vec::new(), top_level: false, extra: None }, 0, 1);
    Ok([folder(home)].into_iter().chain(store.err().map(|error| (FAILED, error.message))).collect())
}

fn sandbox() -> Finding {
    let (status, words) = match processes::sandbox_tier(None) {
        Tier::Namespaces => (OK, "namespaces, with Landlock and seccomp"),
        Tier::Seatbelt => (OK, "Seatbelt; commands share the machine's loopback"),
        Tier::Landlock => (
            WARNING,
            "Landlock and seccomp only, so a local server needs approval, and protected paths are checked only \
             afterwards; for the full sandbox, allow unprivileged user namespaces",
        ),
        Tier::None => (WARNING, "none, so each command needs approval; use macOS, or Linux with Landlock enabled"),
    };
    (status, words.into())
}

fn rows() -> Result<Vec<Finding>> {
    let rows: Vec<Value> = serde_json::from_str(&plugins::rows()?)?;
    let presets: Vec<Value> = serde_json::from_str(&plugins::presets()?)?;
    let count = |status: &str| rows.iter().filter(|row| row["status"] == status).count();
    let faults = rows.iter().map(|row| &row["reason"]).chain(presets.iter().map(|preset| &preset["error"]));
    let mut findings: Vec<Finding> = faults.filter_map(Value::as_str).map(|fault| (FAILED, fault.into())).collect();
    if findings.is_empty() {
        findings.push((OK, format!("{} active, {} disabled", count("active"), count("disabled"))));
    }
    Ok(findings)
}

/// Listing a server's models tries the address and the key, and costs nothing.
fn provider(offline: bool) -> Result<Vec<Finding>> {
    let config = models::resolve(&CallConfig::named(""))?.config;
    let name = format!("{}/{}", config.provider, config.model);
    let mut findings = vec![match (!offline).then(|| models::discover(&config.provider)) {
        None => (OK, format!("{name}; its server was not asked")),
        Some(Ok(found)) if found.iter().any(|model| model.config.model == config.model) => {
            (OK, format!("{name}; its server answers and lists it"))
        }
        Some(Ok(_)) => {
            (WARNING, format!("{name} is not in its server's list; `tenon models {}` shows that", config.provider))
        }
        Some(Err(error))
            if ["DISCOVERY_FAILED", "DISCOVERY_UNSUPPORTED", "HTTP_404", "HTTP_405"].contains(&&*error.code) =>
        {
            (WARNING, format!("{name} could not be confirmed: {error}"))
        }
        Some(Err(error)) => return Err(error),
    }];
    let problems = models::routes()?.into_iter().filter_map(|route| route.problem);
    findings.extend(
        problems.filter(|problem| problem.code != "MISSING_CREDENTIAL").map(|problem| (FAILED, problem.message)),
    );
    Ok(findings)
}
