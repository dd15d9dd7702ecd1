//! The row under the draft: the session's choices and meters. A service that is absent or fails leaves its part out.

use serde_json::Value;
use tenon_front::text::short_count;
use tenon_screen::{Line, style};
use tenon_sdk::agent::usage::{self, Occupancy, Spending};
use tenon_sdk::llm::models;
use tenon_sdk::messages::CallConfig;
use tenon_sdk::tasks::{self, Owner, Task};
use tenon_sdk::{Parcel, Result, Session};

use crate::errands;

#[derive(Default)]
pub struct Footer {
    pub model: String,
    pub accepts_images: bool,
    pub effort: String,
    pub efforts: Vec<String>,
    pub permission: String,
    pub has_network: bool,
    /// Reads the meters, which takes a moment in a long session that was just opened.
    pub metering: Option<Task>,
    is_stale: bool,
    meters: Option<(Occupancy, Spending)>,
    modes: Vec<String>,
    folder: String,
}

pub fn read_meters(session: &Session) -> Result<Parcel> {
    Parcel::json(&(usage::context(session)?, usage::spent(session)?))
}

impl Footer {
    pub fn refresh(&mut self, session: &Session) {
        let latest = |kind| session.last(kind).ok().flatten().and_then(|event| event.parse::<Value>().ok());
        let (options, goal) = (latest("agent/options").unwrap_or_default(), latest("goal/change").unwrap_or_default());
        let option = |key: &str| options[key].as_str().unwrap_or_default().to_owned();
        let info = models::resolve(&CallConfig::named(&option("model"))).ok();
        let facts = info.as_ref().and_then(|info| serde_json::from_str::<Value>(info.extra.as_ref()?).ok());
        self.model = info.as_ref().map_or(option("model"), |it| format!("{}/{}", it.config.provider, it.config.model));
        self.accepts_images = info.is_some_and(|info| info.accepts_images);
        self.efforts =
            serde_json::from_value(facts.unwrap_or_default()["reasoningEfforts"].clone()).unwrap_or_default();
        self.effort = option("reasoningEffort");
        self.permission = options["permission"].as_str().unwrap_or("workspace-write").into();
        self.has_network = options["allowNetwork"] == true;
        let goal = goal["goal"]["phase"].as_str().filter(|phase| *phase != "complete");
        self.modes = Vec::from_iter((options["plan"] == true).then(|| "plan mode".into()));
        self.modes.extend(goal.map(|phase| format!("goal {phase}")));
        self.folder = session.info().cwd.rsplit('/').find(|name| !name.is_empty()).unwrap_or("/").into();
        self.is_stale = session.position().turn > 0;
        self.meter(session);
    }

    fn meter(&mut self, session: &Session) {
        if self.metering.is_none() && std::mem::take(&mut self.is_stale) {
            self.metering = tasks::spawn(errands::METERS, Parcel::empty().with(session), Owner::Handle).ok();
        }
    }

    pub fn take_meters(&mut self, session: &Session) {
        self.meters = self.metering.take().and_then(|task| task.join().ok()?.parse().ok());
        self.meter(session);
    }

    pub fn view(&self, width: usize) -> Line {
        let parts = self.parts();
        let with_ranks_to = |most: u8| {
            let gaps = ["  "].into_iter().chain(std::iter::repeat(" · "));
            let parts = parts.iter().filter(|(rank, _)| *rank <= most).zip(gaps);
            parts.fold(Line::default(), |row, ((_, part), gap)| row.and(gap, style::DIM).join(part))
        };
        (1..=6).rev().map(with_ranks_to).find(|row| row.width() <= width).unwrap_or_else(|| with_ranks_to(0))
    }

    /// Each with how soon it gives way on a narrow screen.
    fn parts(&self) -> Vec<(u8, Line)> {
        let name = self.model.split_once('/').map_or("no model", |(_, name)| name);
        let rights = format!("{}{}", self.permission, if self.has_network { " + network" } else { "" });
        let mut parts = vec![(2, Line::new(format!("{name} {}", self.effort).trim_end(), style::DIM))];
        parts.push(match self.permission.as_str() {
            "danger-full-access" => (0, Line::new(&self.permission, style::RED.bold())),
            _ if rights == "workspace-write" => (4, Line::new(&rights, style::DIM)),
            _ => (0, Line::new(&rights, style::YELLOW)),
        });
        parts.extend(self.modes.iter().map(|mode| (0, Line::new(mode, style::MAGENTA))));
        if let Some((context, spent)) = &self.meters {
            let percent = context.window.map(|window| context.tokens.saturating_mul(100) / u64::from(window.max(1)));
            let share = percent.map(|percent| format!(" ({percent}%)")).unwrap_or_default();
            let style = if percent >= Some(70) { style::YELLOW } else { style::DIM };
            parts.push((1, Line::new(&format!("context {}{share}", short_count(context.tokens)), style)));
            parts.push(match spent.session.cost {
                Some(cost) => (3, Line::new(&format!("${cost:.*}", if cost < 0.1 { 4 } else { 2 }), style::DIM)),
                None => (6, Line::new(&format!("{} out", short_count(spent.session.output_tokens)), style::DIM)),
            });
        }
        parts.push((5, Line::new(&self.folder, style::DIM)));
        parts
    }
}
