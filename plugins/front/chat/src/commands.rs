//! The chat's own slash commands. All others are in the registry, which every front end shares.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tenon_front::output::age;
use tenon_front::text::{one_line, short_count};
use tenon_screen::{Choice, Key, Line, Menu, style};
use tenon_sdk::agent::agents;
use tenon_sdk::llm::models;
use tenon_sdk::sessions::{self, Selection};
use tenon_sdk::{Result, Session, context, plugins};

use crate::chat::Chat;
use crate::errands;

const OWN: [(&str, &str, &str); 9] = [
    ("/help", "", "List the commands and keys"),
    ("/model", "[ROUTE/MODEL]", "Choose the model for this session"),
    ("/effort", "[LEVEL]", "Choose how hard the model thinks"),
    ("/new", "", "Start a new session"),
    ("/resume", "[ID]", "Go on with an earlier session"),
    ("/rewind", "", "Go back to before one of your messages, with the files as they were"),
    ("/export", "[FILE]", "Write the session as Markdown, or its log to a .jsonl file"),
    ("/plugins", "[ROW]", "Show the plugins, and what each may do"),
    ("/quit", "", "Leave"),
];

const KEYS: [(&str, &str); 12] = [
    ("Enter", "Send; while the agent works, it reads the message before its next step"),
    ("Tab", "Complete; while the agent works, send the message after this turn"),
    ("Ctrl-J", "New line; also Shift-Enter, Alt-Enter, or \\ and Enter"),
    ("Esc", "Stop the agent"),
    ("Up, Down", "Earlier messages; Up also takes back one that is waiting"),
    ("Ctrl-R", "Search earlier messages"),
    ("Ctrl-O", "Show the latest turn with all of its reasoning and output"),
    ("Ctrl-C", "Clear the draft, or stop the agent; twice to leave"),
    ("Ctrl-D", "Leave"),
    ("Ctrl-Z", "Suspend"),
    ("@", "Name a file; an image is sent with the message"),
    ("!COMMAND", "Run a command in the sandbox, and show the agent its output"),
];

const PERMISSIONS: [(&str, &str); 3] = [
    ("read-only", "Change nothing without asking"),
    ("workspace-write", "Change the workspace, and ask for anything more"),
    ("danger-full-access", "No sandbox, and no questions"),
];

pub struct Command {
    pub name: String,
    pub hint: String,
    pub about: String,
}

/// What a list is for.
#[derive(Serialize, Deserialize)]
pub enum Pick {
    /// The input of this command.
    Input(String),
    History,
    RewindPoint,
    /// Whether to rewind to the end of `turn`, from the files' `state`. The draft then gets `prompt`.
    Rewind {
        turn: u32,
        state: String,
        prompt: String,
    },
}

pub fn all(session: &Session) -> Result<Vec<Command>> {
    let own = OWN.map(|(name, hint, about)| Command { name: name.into(), hint: hint.into(), about: about.into() });
    let shared = agents::commands(session)?.into_iter().map(|entry| {
        let data: Value = serde_json::from_str(&entry.data).unwrap_or_default();
        Command { name: format!("/{}", entry.name), hint: text(&data["hint"]), about: text(&data["description"]) }
    });
    Ok(own.into_iter().chain(shared.filter(|command| OWN.iter().all(|(name, ..)| *name != command.name))).collect())
}

/// What follows a `!`, unless that opens a Markdown image.
pub fn shell_command(line: &str) -> Option<&str> {
    line.strip_prefix('!').filter(|rest| !rest.starts_with('[')).map(str::trim)
}

fn text(value: &Value) -> String {
    one_line(value.as_str().unwrap_or_default(), 1000)
}

impl Chat {
    /// False if the line is a message.
    pub fn run_command(&mut self, line: &str) -> Result<bool> {
        if let Some(command) = shell_command(line).filter(|command| !command.is_empty()) {
            return self.start_errand(errands::SHELL, command, line).map(|()| true);
        }
        let (name, input) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        match (name, input.trim()) {
            ("/new" | "/clear" | "/resume" | "/rewind", _) if self.is_busy() => {
                return Err(format!("{name} has to wait until the agent is done; Esc stops it").into());
            }
            ("/help", _) => self.help()?,
            ("/quit" | "/exit", _) => self.is_leaving = true,
            ("/new" | "/clear", _) => self.switch(None).map(|()| self.note("── New session ──"))?,
            ("/resume", "") => self.pick_session()?,
            ("/resume", id) => self.resume(id)?,
            ("/rewind", _) => self.pick_rewind_point()?,
            ("/model", "") => self.pick_model()?,
            ("/model", model) => self.choose("model", json!({ "model": model, "reasoningEffort": null }), model)?,
            ("/effort", level) => self.choose_effort(level)?,
            ("/permission", "") => self.pick_permission(),
            ("/plugins", row) => self.show_plugins(row)?,
            ("/export", path) => self.start_errand(errands::EXPORT, path, line)?,
            _ if name.starts_with('/') && all(&self.session)?.iter().any(|command| command.name == name) => {
                self.start_errand(errands::COMMAND, line, line)?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub fn picked(&mut self, pick: Pick, value: &str) -> Result<()> {
        match pick {
            Pick::Input(command) => self.run_command(&format!("{command} {value}")).map(drop),
            Pick::History => {
                self.state.draft.set(value);
                Ok(())
            }
            Pick::RewindPoint => self.plan_rewind(serde_json::from_str(value)?),
            Pick::Rewind { turn, state, prompt } => self.rewind(turn, &state, &prompt, value),
        }
    }

    fn offer_input(&mut self, title: &str, command: &str, choices: Vec<Choice>, current: &str) {
        self.offer(title, Menu::new(choices).starting_at(current), Pick::Input(command.into()));
    }

    fn help(&mut self) -> Result<()> {
        let width = self.screen.width();
        let entry = |name: &str, about: Line| about.hang(&Line::new(&format!("{name} "), style::CYAN).pad(15), width);
        let commands = all(&self.session)?;
        let described = commands.iter().flat_map(|Command { name, hint, about }| {
            entry(name, Line::new(about, style::PLAIN).and("  ", style::PLAIN).and(hint, style::DIM))
        });
        self.say(described.collect());
        self.say(KEYS.iter().flat_map(|(key, about)| entry(key, Line::new(about, style::PLAIN))).collect());
        Ok(())
    }

    fn choose(&mut self, what: &str, options: Value, value: &str) -> Result<()> {
        agents::configure(&self.session, &options.to_string())?;
        self.refresh();
        self.note(&format!("The {what} is now {value}"));
        Ok(())
    }

    fn pick_model(&mut self) -> Result<()> {
        let choices = Vec::from_iter(models::catalog()?.into_iter().map(|model| {
            let window = model.context_window.map(|tokens| format!("{} tokens", short_count(tokens.into())));
            Choice::new(format!("{}/{}", model.config.provider, model.config.model), window.unwrap_or_default())
        }));
        if choices.is_empty() {
            return Err("no model is listed; name one, as in /model ROUTE/MODEL, or run `tenon auth set`".into());
        }
        self.offer_input("Model", "/model", choices, &self.footer.model.clone());
        Ok(())
    }

    fn choose_effort(&mut self, level: &str) -> Result<()> {
        let levels = [vec!["default".to_owned()], self.footer.efforts.clone()].concat();
        if level.is_empty() {
            let (choices, current) = (levels.iter().map(|level| Choice::new(level, "")), self.footer.effort.clone());
            self.offer_input("Reasoning effort", "/effort", choices.collect(), &current);
            return Ok(());
        }
        if !levels.iter().any(|known| known == level) {
            return Err(format!("{} has no effort {level}; use {}", self.footer.model, levels.join(", ")).into());
        }
        self.choose("effort", json!({ "reasoningEffort": Some(level).filter(|level| *level != "default") }), level)
    }

    fn pick_permission(&mut self) {
        let mut choices = Vec::from(PERMISSIONS.map(|(name, about)| Choice::new(name, about)));
        choices.push(match self.footer.has_network {
            true => Choice::new("network off", "Take the network away from commands"),
            false => Choice::new("network on", "Let commands use the network"),
        });
        self.offer_input("What the agent may do", "/permission", choices, &self.footer.permission.clone());
    }

    /// Those of this directory come first.
    pub fn pick_session(&mut self) -> Result<()> {
        let (here, current) = (context::launch_directory(), self.session.id());
        let list = |cwd| sessions::list(&Selection { cwd, ids: Vec::new(), top_level: true, extra: None }, 0, 500);
        let elsewhere = list(None)?.into_iter().filter(|summary| summary.info.cwd != here);
        let others = list(Some(here.clone()))?.into_iter().chain(elsewhere).filter(|it| it.info.id != current);
        let choices = Vec::from_iter(others.map(|summary| {
            let place = if summary.info.cwd == here { String::new() } else { format!(" in {}", summary.info.cwd) };
            let title = one_line(summary.title.as_ref().unwrap_or(&summary.info.id), 200);
            Choice::new(title, age(summary.updated_at) + &place).meaning(summary.info.id)
        }));
        if choices.is_empty() {
            self.note("There is no earlier session");
        } else {
            self.offer_input("Resume a session", "/resume", choices, "");
        }
        Ok(())
    }

    fn resume(&mut self, id: &str) -> Result<()> {
        let id = &*tenon_front::full_id(id)?;
        let found =
            sessions::list(&Selection { cwd: None, ids: vec![id.into()], top_level: false, extra: None }, 0, 1)?.pop();
        let summary = found.ok_or(format!("there is no session {id}; /resume alone lists them"))?;
        self.note(&format!("── {} ──", one_line(summary.title.as_deref().unwrap_or(id), 200)));
        self.switch(Some(summary.info.id))
    }

    pub fn pick_from_history(&mut self) {
        let choices = self.state.history.all().iter().map(|text| Choice::new(one_line(text, 400), "").meaning(text));
        let menu = Menu::new(choices.collect());
        self.offer("Earlier messages", menu, Pick::History);
        let _ = self.press_in_dialog(&Key::Paste(one_line(&self.state.draft.value(), 100)));
    }

    fn show_plugins(&mut self, id: &str) -> Result<()> {
        let rows: Vec<Value> = serde_json::from_str(&plugins::rows()?)?;
        let state = |row: &Value| {
            if row["status"] == "active" { String::new() } else { format!("({}) ", text(&row["status"])) }
        };
        if id.is_empty() {
            let choices = rows.iter().map(|row| Choice::new(text(&row["id"]), state(row) + &text(&row["description"])));
            self.offer_input("Plugins", "/plugins", choices.collect(), "");
            return Ok(());
        }
        let row =
            rows.iter().find(|row| row["id"] == id).ok_or(format!("there is no row {id}; /plugins lists them"))?;
        let source = if row["shipped"] == true { "shipped".into() } else { text(&row["plugin"]) };
        let facts =
            format!("  {} · {} · {source} · {} calls", text(&row["version"]), text(&row["status"]), row["calls"]);
        let width = self.screen.width();
        let mut lines = Line::new(id, style::BOLD).and(&facts, style::DIM).wrap(width);
        for (key, style) in [("description", style::PLAIN), ("reason", style::YELLOW)] {
            lines.extend(
                row[key].as_str().into_iter().flat_map(|said| Line::new(&one_line(said, 1000), style).wrap(width)),
            );
        }
        for power in row["powers"].as_array().into_iter().flatten() {
            lines.extend(Line::new(&text(power), style::PLAIN).hang(&Line::new("• ", style::CYAN), width));
        }
        lines.extend(Line::new("`tenon plugin` changes plugins, also while this chat runs", style::DIM).wrap(width));
        self.say(lines);
        Ok(())
    }
}
