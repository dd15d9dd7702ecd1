//! `/mcp`.

use tenon_sdk::{Error, Result, Scope, Session, registry, tool};

use crate::link::{Link, key};
use crate::sources::{self, Project};

pub const USAGE: &str = "reload | trust | revoke";

pub fn run(session: &Session, input: &str) -> Result<String> {
    let project = Project::of(session);
    match input.to_lowercase().split_whitespace().collect::<Vec<_>>()[..] {
        [] => return status(session),
        ["reload"] => crate::stop_all()?,
        ["revoke"] => project.trust(None)?,
        ["trust", ref code @ ..] => {
            let text = project
                .text()?
                .ok_or_else(|| Error::not_found("FS_NOT_FOUND", format!("there is no {}", project.path)))?;
            // The code ties the trust to the text that was shown, whatever happens to the file in between.
            let wanted = &crate::digest(&text)[..16];
            if code != [wanted] {
                // As parsed, and indented, so that nothing in it can hide or pass for these words.
                let parsed: serde_json::Value = jsonc_parser::parse_to_serde_value(&text, &Default::default())
                    .map_err(|error| crate::config::invalid(format!("{} is not valid JSON: {error}", project.path)))?;
                return Ok(format!(
                    "{} says:\n\n    {}\n\nIts servers would start with each session here. They can read your files, \
                     and by default change the workspace and use the network; an `unconfined` one has all your rights. \
                     Each ${{NAME}} hands one of your variables to a server.\nTo trust exactly this, enter /mcp trust {wanted}",
                    project.path,
                    format!("{parsed:#}").replace('\n', "\n    "),
                ));
            }
            project.trust(Some(&text))?;
        }
        _ => return Err(Error::invalid("INVALID_ARGS", format!("use /mcp, or /mcp {USAGE}"))),
    }
    crate::apply(session)?;
    status(session)
}

fn status(session: &Session) -> Result<String> {
    let (running, tools, mut lines) = (crate::servers()?, registry::entries(tool::KIND), Vec::new());
    for server in &running {
        let prefix = format!("mcp__{}__", server.name);
        let state = match (Link::live(server)?, Scope::Session.kept::<Option<String>>(&key("fault", server))?.flatten())
        {
            (Some(_), _) => {
                format!("ready, {} tools", tools.iter().filter(|tool| tool.name.starts_with(&prefix)).count())
            }
            (None, Some(fault)) => fault,
            (None, None) => "starting".into(),
        };
        lines.push(format!("{} ({}): {state}", server.name, server.origin));
    }
    let (configured, notices) = sources::configured(session)?;
    lines.extend(notices);
    if configured != running {
        lines.push("The configuration has changed; to apply it, enter /mcp reload".into());
    }
    let none =
        "There are no MCP servers. Put your `mcpServers` JSON in mcp.json in tenon's home, or in .mcp.json here.";
    Ok(if lines.is_empty() { none.into() } else { lines.join("\n") })
}
