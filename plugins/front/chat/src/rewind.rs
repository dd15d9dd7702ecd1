//! `/rewind`: pick a message, see what would be undone, and go on in a fork from just before it.

use tenon_front::Item;
use tenon_front::output::age;
use tenon_front::text::{one_line, scrub};
use tenon_screen::{Choice, Line, Menu, code, style};
use tenon_sdk::Result;
use tenon_sdk::exec::rewind;

use crate::chat::Chat;
use crate::commands::Pick;
use crate::types;

impl Chat {
    pub fn pick_rewind_point(&mut self) -> Result<()> {
        let end = self.session.position().next_seq;
        let (mut choices, mut turn) = (Vec::new(), None);
        for event in self.session.read_back(end, &types(&["turn/start", "user/message"]), 600)? {
            match Item::of(&event) {
                Some(Item::User { text }) => {
                    if let Some(turn) = turn.take() {
                        let point = serde_json::to_string(&(turn, &text))?;
                        choices.push(Choice::new(one_line(&text, 200), age(event.time)).meaning(point));
                    }
                }
                None if event.type_ == "turn/start" => turn = event.parse::<serde_json::Value>()?["turn"].as_u64(),
                _ => {}
            }
        }
        if choices.is_empty() {
            return Err("there is no message to go back to yet".into());
        }
        choices.reverse();
        self.offer("Go back to before", Menu::new(choices), Pick::RewindPoint);
        Ok(())
    }

    pub fn plan_rewind(&mut self, (next_turn, prompt): (u32, String)) -> Result<()> {
        let (turn, width) = (next_turn.saturating_sub(1), self.screen.width());
        let plan = rewind::plan(&self.session, turn)?;
        for file in &plan.files {
            let warning = file.problem.as_deref().or(file.conflict.then_some("was also changed by someone else"));
            let heading = Line::new(&file.path, style::BOLD).and(" ", style::PLAIN);
            let heading = heading.and(warning.unwrap_or_default(), style::YELLOW).wrap(width);
            self.say([heading, code::diff(&scrub(&file.diff), width)].concat());
        }
        let mut choices = vec![Choice::new("Rewind", "This session is kept, and a copy goes on")];
        if plan.files.iter().any(|file| file.conflict) {
            choices[0].detail = "Files that someone else changed stay as they are".into();
            choices.push(Choice::new("Overwrite", "Rewind those too, and lose the other changes"));
        }
        choices.push(Choice::new("Cancel", ""));
        let files = tenon_front::output::count(plan.files.len() as u64, "file");
        let title = format!("Put back {files}? What commands did is not undone");
        self.offer(&title, Menu::new(choices), Pick::Rewind { turn, state: plan.state, prompt });
        Ok(())
    }

    pub fn rewind(&mut self, turn: u32, state: &str, prompt: &str, choice: &str) -> Result<()> {
        if choice == "Cancel" {
            return Ok(());
        }
        let rewound = rewind::apply(&self.session, turn, state, choice == "Overwrite")?;
        for (path, problem) in rewound.files.iter().filter_map(|file| Some((&file.path, file.problem.as_ref()?))) {
            self.state.transcript.note(
                &format!("{path} was not put back: {problem}"),
                style::YELLOW,
                self.screen.width(),
            );
        }
        self.note("── Rewound ──");
        self.switch(Some(rewound.fork))?;
        self.state.draft.set(prompt);
        Ok(())
    }
}
