//! What keys do.

use tenon_screen::Key;
use tenon_sdk::Result;
use tenon_sdk::agent::{agents, types::Delivery};
use tenon_sdk::messages::Block;

use crate::chat::Chat;
use crate::transcript::{Transcript, latest_events};
use crate::view::MARGIN_WIDTH;

const AGAIN_TO_LEAVE: &str = "Press Ctrl-C again to leave";

impl Chat {
    pub fn press(&mut self, key: Key) -> Result<()> {
        if let Key::Focus(is_focused) = key {
            self.is_focused = is_focused;
            return Ok(());
        }
        let hint = self.hint.take();
        match key {
            Key::HugePaste => return Err("the paste is larger than 8 MiB; put it in a file, and name that".into()),
            Key::Control('z') => return self.suspend(),
            Key::Control('l') => self.screen.clear(),
            Key::Control('o') => self.unfold()?,
            Key::Control('c') if hint == Some(AGAIN_TO_LEAVE) && self.state.dialog.is_none() => self.is_leaving = true,
            _ => {
                let in_dialog = self.state.dialog.is_some();
                let outcome = if in_dialog { self.press_in_dialog(&key) } else { self.press_in_draft(&key) };
                // A dialog may change the draft too.
                return outcome.and(self.completion.update(&self.session, &self.state.draft));
            }
        }
        Ok(())
    }

    fn press_in_draft(&mut self, key: &Key) -> Result<()> {
        if self.completion.press(key, &mut self.state.draft) {
            return Ok(());
        }
        let (draft, width) = (&mut self.state.draft, self.screen.width() - MARGIN_WIDTH);
        match key {
            Key::Enter if draft.before_cursor().ends_with('\\') => draft.complete(1, "\n"),
            Key::Enter => self.submit(if self.is_running { Delivery::Steer } else { Delivery::Followup })?,
            Key::Tab if self.is_running => self.submit(Delivery::Followup)?,
            Key::Control('c') if !draft.is_empty() => {
                self.state.history.add(draft.value());
                draft.reset();
            }
            Key::Control('d') if draft.is_empty() => self.is_leaving = true,
            Key::Control('r') => self.pick_from_history(),
            _ if draft.press(key, width) => {}
            Key::Escape | Key::Control('c') if self.is_busy() => self.stop()?,
            Key::Control('c') => self.hint = Some(AGAIN_TO_LEAVE),
            Key::Up if self.state.draft.is_empty() && !self.waiting.is_empty() => self.take_back(1)?,
            Key::Up | Key::Down => {
                let (history, typed) = (&mut self.state.history, self.state.draft.value());
                if let Some(text) = if *key == Key::Up { history.older(typed) } else { history.newer() } {
                    self.state.draft.set(&text);
                    self.completion.dismiss(&self.state.draft);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// The draft stays unless it was taken.
    fn submit(&mut self, delivery: Delivery) -> Result<()> {
        let typed = self.state.draft.value();
        let text = typed.trim_start_matches('\n').trim_end();
        if text.is_empty() {
            return Ok(());
        }
        // A paste whose start is out of view is never a command.
        let may_be_command = self.state.draft.text().starts_with(['/', '!']);
        if !(may_be_command && self.run_command(text)?) {
            self.send(text, delivery)?;
        }
        self.state.history.add(text.into());
        self.state.draft.reset();
        Ok(())
    }

    pub fn send(&mut self, text: &str, delivery: Delivery) -> Result<()> {
        let mut content = vec![Block::Text(text.into())];
        if self.footer.accepts_images {
            content.extend(crate::images::attach(&self.session, text)?);
        }
        agents::prompt(&self.session, &content, delivery)?;
        self.state.transcript.expect_turn(self.is_running);
        self.is_running = true;
        Ok(())
    }

    /// Stops the errand if there is one, and else the agent. Messages that it has not taken return to the draft.
    pub fn stop(&mut self) -> Result<()> {
        if let Some((task, _)) = &self.errand {
            task.cancel("user");
            return Ok(());
        }
        self.refresh();
        let taken = self.take_back(usize::MAX);
        agents::cancel(&self.session, "user", false).and(taken)
    }

    fn take_back(&mut self, count: usize) -> Result<()> {
        for (id, text) in self.waiting.split_off(self.waiting.len().saturating_sub(count)).into_iter().rev() {
            if agents::withdraw(&self.session, &id)? {
                let typed = self.state.draft.value();
                self.state.draft.set(&if typed.is_empty() { text } else { format!("{text}\n{typed}") });
            }
        }
        Ok(())
    }

    /// Prints the latest turn again, with all of its reasoning and output.
    fn unfold(&mut self) -> Result<()> {
        let Some(turn) = self.session.last("turn/start")? else { return Ok(()) };
        let (mut events, _) = latest_events(&self.session, self.session.position().next_seq, 4 << 20)?;
        events.retain(|event| event.seq >= turn.seq);
        self.note("── The latest turn, in full ──");
        self.say(Transcript::replay(&events, true, self.screen.width()));
        Ok(())
    }
}
