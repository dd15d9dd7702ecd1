//! The system prompt: registered sections in order, edited by the `assemble` waterfall and joined. It depends on
//! nothing that changes from step to step, so providers can cache it; such facts are in `runtime_context`.

mod runtime_context;

use serde::Deserialize;
use tenon_sdk::messages::CallConfig;
use tenon_sdk::prompt::section::Section;
use tenon_sdk::prompt::{assemble, system};
use tenon_sdk::registry::{self, EntryInfo};
use tenon_sdk::{Error, Next, Registration, RegistryCache, Result, Session, lifecycle};

pub struct Plugin;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Config {
    identity: Option<String>,
    persona: Option<String>,
    fact_timeout_ms: Option<u64>,
}

impl lifecycle::Guest for Plugin {
    fn activate(config: String) -> Result<Vec<Registration>> {
        let Config { identity, persona, .. } = tenon_sdk::parse_config(&config)?;
        Ok(vec![
            Registration::section("harness:identity", -100, identity.as_deref().unwrap_or(include_str!("identity.md"))),
            Registration::section("deployment:persona", 0, &persona.unwrap_or_default()),
            // Last, so that sessions in different folders share a cached prefix.
            Registration::section("harness:workspace", 1000, "The working directory is {{cwd}}"),
        ])
    }
}

impl system::Guest for Plugin {
    fn render(session: &Session, config: CallConfig) -> Result<String> {
        static REGISTERED: RegistryCache<Result<Prompt>> = RegistryCache::new();
        let texts = match REGISTERED.get(read_registry).as_ref().as_ref().map_err(Error::clone)? {
            Prompt::Complete(text) => vec![text.clone()],
            Prompt::Sections(sections) => {
                let mut sections = assemble::intercept(&Next::new(), session, sections)?;
                sections.sort_by_key(|section| section.order);
                sections.into_iter().map(|section| section.text).collect()
            }
        };
        let texts: Vec<_> = texts.iter().map(|text| text.trim()).filter(|text| !text.is_empty()).collect();
        let variables = [("provider", config.provider), ("model", config.model), ("cwd", session.info().cwd)];
        Ok(fill_in(&texts.join("\n\n"), &variables))
    }
}

enum Prompt {
    Sections(Vec<Section>),
    Complete(String),
}

#[derive(Deserialize)]
struct SectionData {
    text: String,
    #[serde(default)]
    order: i32,
    #[serde(default)]
    complete: bool,
}

fn read_registry() -> Result<Prompt> {
    let mut sections = Vec::new();
    let mut complete = Vec::new();
    for info in registry::entries("prompt/section") {
        match read_section(&info) {
            Ok(data) if data.complete => complete.push((info.row, data.text)),
            Ok(SectionData { text, order, .. }) => sections.push(Section { name: info.name, order, text }),
            Err(error) => {
                tenon_sdk::warn(format!("the prompt section {} of {} is left out: {error}", info.name, info.row))
            }
        }
    }
    sections.sort_by_key(|section| section.order);
    match &complete[..] {
        [] => Ok(Prompt::Sections(sections)),
        [(_, text)] => Ok(Prompt::Complete(text.clone())),
        [(first, _), (second, _), ..] => {
            let message = format!("both {first} and {second} replace the whole system prompt; disable one of them");
            Err(Error::conflict("PROMPT_CONFLICT", message))
        }
    }
}

fn read_section(info: &EntryInfo) -> Result<SectionData> {
    let data: SectionData = serde_json::from_str(&info.data)?;
    if data.complete && !info.may("replace-prompt") {
        return Err("it replaces the whole prompt, which needs `may: [replace-prompt]` in the row's grant".into());
    }
    Ok(data)
}

/// Values are not scanned again. Other text in braces stays, since sections quote templates and code.
fn fill_in(text: &str, variables: &[(&str, String)]) -> String {
    let mut pieces = text.split("{{");
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let known =
            variables.iter().find_map(|(name, value)| Some([value, piece.strip_prefix(name)?.strip_prefix("}}")?]));
        filled.extend(known.unwrap_or(["{{", piece]));
    }
    filled
}

tenon_sdk::export!(Plugin: lifecycle, prompt::system, agent::pre_step);
