//! `tenon plugin`: it asks the user, and leaves the work to a kernel.
//!
//! That is the kernel of each running tenon that has the row, or else one that starts no plugin.

mod fetch;
mod show;

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use serde_json::{Value, json};
use tenon_compose::{Composer, Composition, Library, Workspace};
use tenon_kernel::{Kernel, Request, Review, describe_grant};

use crate::author;
use crate::control::Process;
use crate::diagnostics::{Busy, scrub};
pub use fetch::MAX_COMPONENT;
use fetch::Source;

/// The profile that a change is tried against when none is named.
const PLAIN_PROFILE: &str = "headless";

#[derive(Args)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// The profile to act on; `add` then installs for it alone
    #[arg(long, global = true, value_name = "NAME")]
    profile: Option<String>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Author(author::Command),
    #[command(flatten)]
    Manage(Action),
}

#[derive(Subcommand)]
enum Action {
    /// Say what a plugin file, or the plugin in a row, offers and asks for, without running it
    Inspect(Source),
    /// Show what a plugin asks for, then install it, pinned by its hash
    Add {
        #[command(flatten)]
        source: Source,
        /// The new row's id; the plugin's name by default
        #[arg(long)]
        id: Option<String>,
        /// Refuse to start without it, as a policy should
        #[arg(long)]
        required: bool,
        #[command(flatten)]
        terms: Terms,
    },
    /// Put another plugin in a row, now and for later starts
    #[command(allow_missing_positional = true)]
    Swap {
        /// The row's id; the plugin's name by default
        row: Option<String>,
        #[command(flatten)]
        source: Source,
        #[command(flatten)]
        terms: Terms,
    },
    /// Return a row to the plugin that it had before its last swap
    Rollback { row: String },
    /// Uninstall a plugin, or undo your changes to a shipped row
    Remove { row: String },
    /// Switch a row off
    Disable { row: String },
    /// Switch a row on
    Enable { row: String },
    /// List the rows of each running tenon, or those that a start would give
    List,
    /// Review this directory's .tenon/patch.yml, and let it apply as it is now
    Trust {
        /// Instead, a patch or plugin file that changed while a sandboxed program could write it
        #[arg(conflicts_with = "revoke")]
        file: Option<PathBuf>,
        /// Stop applying it
        #[arg(long, conflicts_with = "yes")]
        revoke: bool,
        /// Agree without being asked
        #[arg(long, short)]
        yes: bool,
    },
}

#[derive(Args)]
struct Terms {
    /// The row's configuration, such as '{units: metric}'
    #[arg(long, value_name = "YAML", value_parser = |text: &str| tenon_compose::parse_yaml("--config", text))]
    config: Option<Value>,
    /// Grant what it asks for without being asked
    #[arg(long, short)]
    yes: bool,
}

enum Target {
    Running(Process),
    Idle(Arc<Kernel>),
}

impl Target {
    async fn ask(&self, request: &Request, component: &[u8]) -> Result<Value> {
        match self {
            Self::Running(process) => process.ask(request, component).await,
            Self::Idle(kernel) => Ok(kernel.manage(request.clone(), component.into()).await?),
        }
    }

    /// Another process may have to compile the plugin, and cannot say so here.
    async fn ask_in_view(&self, request: &Request, component: &[u8]) -> Result<Value> {
        let _busy = match self {
            Self::Running(process) => Some(Busy::with(format!("Waiting for {process}"))),
            Self::Idle(_) => None,
        };
        self.ask(request, component).await
    }

    async fn has_row(&self, row: &str) -> bool {
        let rows = self.ask(&Request::Rows, &[]).await.unwrap_or_default();
        rows.as_array().is_some_and(|rows| rows.iter().any(|one| one["id"] == row))
    }

    async fn review(&self, request: Request, component: &[u8]) -> Result<Review> {
        Ok(serde_json::from_value(self.ask(&request, component).await?)?)
    }
}

struct Manager {
    library: Library,
    profile: Option<String>,
    patches: Vec<PathBuf>,
    json: bool,
}

pub fn run(library: Library, Arguments { command, profile, json }: Arguments, patches: Vec<PathBuf>) -> Result<u8> {
    match command {
        Command::Author(command) => author::run(command, &library.home),
        Command::Manage(action) => crate::block_on(tokio::runtime::Builder::new_multi_thread(), async {
            Manager { library, profile, patches, json }.act(action).await.map(|()| 0)
        }),
    }
}

/// A denial ends with a patch for the row, but a plugin that was not installed has none.
fn without_a_row(error: anyhow::Error) -> anyhow::Error {
    let text = format!("{error:#}");
    let parts = text.split_once("; to allow it, add this to ");
    match parts.and_then(|(cause, patch)| Some((cause, patch.rsplit_once("grant: ")?.1))) {
        Some((cause, grant)) => {
            anyhow::anyhow!("{cause}; change its code, or give its plugin.yml this line:\nasks: {grant}")
        }
        None => error,
    }
}

impl Manager {
    async fn act(&self, action: Action) -> Result<()> {
        let amend =
            |row: &String, disabled| Request::Amend { row: row.clone(), disabled: Some(disabled), config: None };
        match action {
            Action::Inspect(source) => self.inspect(source).await,
            Action::Add { source, id, required, terms } => self.add(source, id, required, terms).await,
            Action::Swap { row, source, terms } => self.swap(row, source, terms).await,
            Action::Rollback { row } => self.change(self.target(&row).await?, Request::RollBack { row }, &[]).await,
            Action::Remove { row } => self.change(self.target(&row).await?, Request::Remove { row }, &[]).await,
            Action::Disable { row } => self.change(self.target(&row).await?, amend(&row, true), &[]).await,
            Action::Enable { row } => self.change(self.target(&row).await?, amend(&row, false), &[]).await,
            Action::List => self.list().await,
            Action::Trust { file: Some(file), yes, .. } => self.accept(&file, yes).await,
            Action::Trust { file: None, revoke, yes } => self.trust(revoke, yes),
        }
    }

    async fn inspect(&self, source: Source) -> Result<()> {
        let is_project = std::path::Path::new(&source.place).is_dir() && !self.has_row(&source.place).await;
        let review = if source.is_component() || is_project {
            self.idle(None).await?.review(Request::Inspect { row: None }, &source.read().await?).await?
        } else {
            self.target(&source.place).await?.review(Request::Describe { row: source.place }, &[]).await?
        };
        self.print(&json!(review), &show::review(&review))
    }

    async fn add(&self, source: Source, id: Option<String>, required: bool, terms: Terms) -> Result<()> {
        let (component, target) = (source.read_fresh().await?, self.idle(None).await?);
        self.tell(&show::review(&target.review(Request::Inspect { row: None }, &component).await?))?;
        show::confirm("Install it?", terms.yes)?;
        self.tell("\n")?;
        let request = Request::Add { id, config: terms.config, required, only_this_profile: self.profile.is_some() };
        self.change(target, request, &component).await.map_err(without_a_row)
    }

    async fn swap(&self, row: Option<String>, source: Source, terms: Terms) -> Result<()> {
        let component = source.read_fresh().await?;
        let row = match row {
            Some(row) => row,
            None => {
                let name = self.idle(None).await?.review(Request::Inspect { row: None }, &component).await?.name;
                let place = &source.place;
                let remedy = format!(
                    "install it with `tenon plugin add {place}`, or name a row: `tenon plugin swap ROW {place}`"
                );
                ensure!(self.has_row(&name).await, "no row is named {name:?}, as the plugin is; {remedy}");
                name
            }
        };
        let target = self.target(&row).await?;
        let review = target.review(Request::Inspect { row: Some(row.clone()) }, &component).await?;
        self.tell(&(show::heading(&review) + &show::section("It gets the row's grant, so it", &review.granted)))?;
        self.tell(&show::section("It asks for more than the row is granted. It", &review.widens))?;
        let widen = !review.widens.is_empty();
        show::confirm("Swap it in?", terms.yes || !(widen || source.is_url()))?;
        self.tell("\n")?;
        self.change(target, Request::Swap { row, config: terms.config, widen }, &component).await
    }

    /// Has one kernel make the change and save it, then waits for every running one to follow.
    async fn change(&self, target: Target, request: Request, component: &[u8]) -> Result<()> {
        let mut outcome = target.ask_in_view(&request, component).await.context("nothing was changed")?;
        let (mut text, mut reached) = (show::outcome(&outcome), Vec::new());
        for process in self.running().await {
            let _busy = Busy::with(format!("Waiting for {process}"));
            match process.ask(&Request::Reload, &[]).await {
                Ok(_) => {
                    text += &format!("In force in {process}\n");
                    reached.push(process.pid);
                }
                Err(error) => tracing::warn!("{process} runs on as before: {error:#}"),
            }
        }
        outcome["processes"] = reached.into();
        self.print(&outcome, &text)
    }

    async fn list(&self) -> Result<()> {
        let mut tables = Vec::new();
        for process in self.running().await {
            // One that has just ended is no longer part of the answer.
            if let Ok(rows) = process.ask(&Request::Rows, &[]).await {
                tables.push((process.to_string(), json!(process.pid), process.profile, rows));
            }
        }
        if tables.is_empty() {
            let (profile, rows) =
                (self.composer().profile().to_owned(), self.idle(None).await?.ask(&Request::Rows, &[]).await?);
            tables.push((format!("{profile} (not running)"), Value::Null, profile, rows));
        }
        let (mut all, mut texts) = (Vec::new(), Vec::new());
        for (title, pid, profile, rows) in tables {
            let mut rows: Vec<Value> = serde_json::from_value(rows)?;
            rows.iter_mut().for_each(|row| (row["pid"], row["profile"]) = (pid.clone(), json!(profile)));
            texts.push(format!("{title}\n{}", show::table(&rows)));
            all.extend(rows);
        }
        self.print(&all.into(), &texts.join("\n"))
    }

    async fn accept(&self, file: &std::path::Path, yes: bool) -> Result<()> {
        let content = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
        self.tell(&match str::from_utf8(&content) {
            Ok(text) => scrub(&format!("{} says:\n\n{}\n\n", file.display(), text.replace('\r', "").trim_end())),
            _ => show::review(&self.idle(None).await?.review(Request::Inspect { row: None }, &content).await?),
        })?;
        show::confirm("Trust it?", yes)?;
        drop(self.library.home.accept(file, &content)?);
        for process in self.running().await {
            if let Err(error) = process.ask(&Request::Reload, &[]).await {
                tracing::warn!("{process} runs on as before: {error:#}");
            }
        }
        self.print(
            &json!({ "file": file, "trusted": true }),
            &scrub(&format!("{} applies, as it is now\n", file.display())),
        )
    }

    fn trust(&self, revoke: bool, yes: bool) -> Result<()> {
        let home = &self.library.home;
        let workspace = Workspace::at(home, &std::env::current_dir()?)
            .context("the .tenon here is your home, which always applies")?;
        let (patch, state) =
            (workspace.patch().display(), if revoke { "no longer applies" } else { "applies, as it is now" });
        if revoke {
            workspace.revoke()?;
        } else {
            let proposal = workspace.propose()?;
            self.tell(&scrub(&format!("{patch} says:\n\n{}\n", proposal.text.replace('\r', "").trim_end())))?;
            for (row, grant) in &proposal.grants {
                self.tell(&show::section(
                    &format!("With it, {row:?}"),
                    describe_grant(grant, home, &Default::default()),
                ))?;
            }
            self.tell("\nA patch can also replace or reconfigure any row, and so use all of that row's grant.\n")?;
            show::confirm("Trust it?", yes)?;
            workspace.trust(proposal)?;
        }
        self.print(&json!({ "file": patch.to_string(), "trusted": !revoke }), &scrub(&format!("{patch} {state}\n")))
    }

    async fn has_row(&self, row: &str) -> bool {
        let Ok(target) = self.target(row).await else { return false };
        target.has_row(row).await
    }

    /// The first running tenon that has the row, or else an idle kernel whose profile has it.
    async fn target(&self, row: &str) -> Result<Target> {
        for process in self.running().await.into_iter().filter(|_| self.patches.is_empty()) {
            let target = Target::Running(process);
            if target.has_row(row).await {
                return Ok(target);
            }
        }
        let has_row = |composer: &Composer| {
            composer.compose().is_ok_and(|composed| composed.rows.iter().any(|one| one.id == row))
        };
        self.idle(self.composer().all_profiles().filter(|_| self.profile.is_none()).find(has_row)).await
    }

    async fn idle(&self, composer: Option<Composer>) -> Result<Target> {
        let composer = composer.unwrap_or_else(|| self.composer());
        self.library.profile(composer.profile())?;
        Ok(Target::Idle(crate::run::boot(self.library.home.clone(), composer, Composition::default()).await?))
    }

    fn composer(&self) -> Composer {
        crate::arguments::composer(&self.library, self.profile.as_deref().unwrap_or(PLAIN_PROFILE), &self.patches)
    }

    async fn running(&self) -> Vec<Process> {
        let mut running = Process::all(&self.library.home).await;
        running.retain(|process| self.profile.as_ref().is_none_or(|profile| *profile == process.profile));
        running
    }

    /// For the user's eyes, so it stays out of JSON output.
    fn tell(&self, text: &str) -> Result<()> {
        Ok(if self.json {
            std::io::stderr().write_all(text.as_bytes())
        } else {
            std::io::stdout().write_all(text.as_bytes())
        }?)
    }

    fn print(&self, value: &Value, text: &str) -> Result<()> {
        if !self.json {
            return self.tell(text);
        }
        // JSON escapes ESC, but not every character that a terminal acts on.
        let (mut stdout, json) = (std::io::stdout(), format!("{value:#}\n"));
        Ok(stdout.write_all(if stdout.is_terminal() { scrub(&json) } else { json }.as_bytes())?)
    }
}
