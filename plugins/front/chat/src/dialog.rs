//! What takes the draft's place for a while: a list to pick from, a request for approval, or a question.

use serde::{Deserialize, Serialize};
use tenon_front::text::{one_line, scrub};
use tenon_screen::{Choice, Editor, Frame, Key, Line, Menu, code, markdown, style};
use tenon_sdk::Result;
use tenon_sdk::agent::types::Delivery;
use tenon_sdk::user::approver::{Request, Verdict};
use tenon_sdk::user::questions::{Answer, Question};

use crate::asks::{self, Ask};
use crate::chat::Chat;
use crate::commands::Pick;
use crate::view::{MARGIN_WIDTH, margin};

#[derive(Serialize, Deserialize)]
pub struct Dialog {
    title: String,
    menu: Menu,
    /// Narrows a list, or is an answer in the user's own words.
    input: Editor,
    purpose: Purpose,
    /// It took the place of a draft, so its first Enter or number may be meant for that, and answers nothing.
    is_wary: bool,
}

#[derive(Serialize, Deserialize)]
enum Purpose {
    Pick(Pick),
    Approval {
        key: String,
    },
    /// The last of `answers` is for the question in view.
    Questions {
        key: String,
        questions: Vec<Question>,
        answers: Vec<Answer>,
    },
}

impl Dialog {
    /// The key of the request that it answers.
    pub fn request(&self) -> Option<&str> {
        match &self.purpose {
            Purpose::Pick(_) => None,
            Purpose::Approval { key } | Purpose::Questions { key, .. } => Some(key),
        }
    }

    fn question(&mut self) -> Option<(&Question, &mut Answer)> {
        let Purpose::Questions { questions, answers, .. } = &mut self.purpose else { return None };
        questions.get(answers.len().checked_sub(1)?).zip(answers.last_mut())
    }

    pub fn view(&mut self, width: usize, height: usize) -> Frame {
        let is_multiple = self.question().is_some_and(|(question, _)| question.multi_select);
        let (placeholder, keys) = match self.purpose {
            Purpose::Pick(_) => ("Type to search", "Enter chooses · Esc closes"),
            Purpose::Approval { .. } => {
                ("Or refuse, and say what to do instead", "Enter or a number answers · Esc stops")
            }
            _ if is_multiple => ("Or answer in your own words", "Space or a number marks · Enter answers · Esc stops"),
            _ => ("Or answer in your own words", "Enter or a number answers · Esc stops"),
        };
        let keys =
            if self.is_wary { "Your draft is kept · choose, then confirm with Enter · Esc stops" } else { keys };
        let is_pick = self.request().is_none();
        let title_style = if is_pick { style::BOLD } else { style::YELLOW.bold() };
        let mut rows = vec![Line::new(&self.title, title_style)];
        let input = self.input.view(&margin(style::CYAN), placeholder, width, 3);
        let choices = self.menu.view(width, height.saturating_sub(8).clamp(1, 10));
        let (above, below) = if is_pick { (Vec::new(), choices) } else { (choices, Vec::new()) };
        rows.extend(above);
        let cursor = (rows.len() + input.cursor.0, input.cursor.1);
        rows.extend(input.rows.into_iter().chain(below).chain([Line::new("  ", style::PLAIN).and(keys, style::DIM)]));
        Frame { rows, cursor }
    }
}

impl Chat {
    pub fn offer(&mut self, title: &str, menu: Menu, pick: Pick) {
        self.open(title.into(), menu, Purpose::Pick(pick));
    }

    fn open(&mut self, title: String, menu: Menu, purpose: Purpose) {
        self.state.dialog = Some(Dialog { title, menu, input: Editor::default(), purpose, is_wary: false });
    }

    pub fn ask(&mut self, key: String, ask: Ask) -> Result<()> {
        match ask {
            Ask::Approval(request) => self.ask_approval(key, &request),
            Ask::Questions(questions) => self.next_question(key, questions, Vec::new())?,
        }
        self.state.dialog.iter_mut().for_each(|dialog| dialog.is_wary = !self.state.draft.is_empty());
        Ok(())
    }

    /// The request goes to the scrollback whole. It is not scrubbed: a sequence could hold the part that matters.
    fn ask_approval(&mut self, key: String, request: &Request) {
        let (width, indent) = (self.screen.width(), Line::new("  │ ", style::YELLOW));
        let reason = Line::new(&request.tool, style::BOLD).and(" needs approval: ", style::PLAIN);
        let reason = reason.and(&one_line(&request.reason, 2000), style::PLAIN);
        let mut rows = reason.hang(&Line::new("? ", style::YELLOW.bold()), width);
        let language = if request.preview.starts_with("--- ") { "diff" } else { "" };
        for line in request.preview.trim_end_matches('\n').split('\n') {
            rows.extend(code::highlight(line, language).wrap(width - 4).iter().map(|row| indent.clone().join(row)));
        }
        let mut choices = vec![("Yes", String::new(), "once")];
        if let Some(rule) = &request.rule {
            let rule = rule.strip_suffix(&format!(": {}", request.preview)).unwrap_or(rule).to_owned();
            if Line::new(&rule, style::DIM).width() + 30 > width {
                rows.extend(
                    Line::new(&format!("For this session: {rule}"), style::DIM).hang(&Line::default().pad(2), width),
                );
            }
            choices.push(("Yes, for this session", rule, "session"));
        }
        choices.push(("No", String::new(), "no"));
        let title = match rows.len() + 10 > self.screen.height() {
            true => format!("Allow it? Scroll up to read all {} rows", rows.len()),
            false => "Allow it?".into(),
        };
        self.say(rows);
        let numbered = (1..)
            .zip(choices)
            .map(|(number, (label, rule, value))| Choice::new(format!("{number}. {label}"), rule).meaning(value));
        self.open(title, Menu::new(numbered.collect()), Purpose::Approval { key });
    }

    fn next_question(&mut self, key: String, questions: Vec<Question>, mut answers: Vec<Answer>) -> Result<()> {
        let Some(question) = questions.get(answers.len()) else { return asks::answer(&key, &answers) };
        let width = self.screen.width();
        self.say(markdown::render(&scrub(question.detail.as_deref().unwrap_or_default()), width));
        let text = Line::new(&one_line(&question.text, 4000), style::BOLD);
        let mut rows = text.hang(&Line::new("? ", style::YELLOW.bold()), width);
        // What the menu has no room for can be read above it.
        let described = |choice: &tenon_sdk::user::questions::Choice| {
            let about = one_line(choice.description.as_deref().unwrap_or_default(), 1000);
            Line::new(&one_line(&choice.label, 1000), style::PLAIN).and("  ", style::PLAIN).and(&about, style::DIM)
        };
        if question.choices.iter().any(|choice| described(choice).width() > width * 2 / 3) {
            let numbered = (1..).zip(&question.choices);
            rows.extend(
                numbered.flat_map(|(at, it)| described(it).hang(&Line::new(&format!("  {at}. "), style::DIM), width)),
            );
        }
        self.say(rows);
        let mut title = one_line(question.header.as_deref().unwrap_or("Your answer"), 60);
        if questions.len() > 1 {
            title += &format!(" ({} of {})", answers.len() + 1, questions.len());
        }
        answers.push(Answer { id: question.id.clone(), selected: Vec::new(), custom: None, extra: None });
        self.open(title, menu_of(question, &[]), Purpose::Questions { key, questions, answers });
        Ok(())
    }

    pub fn press_in_dialog(&mut self, key: &Key) -> Result<()> {
        let Some(dialog) = &mut self.state.dialog else { return Ok(()) };
        let (is_request, is_blank) = (dialog.request().is_some(), dialog.input.is_empty());
        let is_multiple = dialog.question().is_some_and(|(question, _)| question.multi_select);
        let is_wary = std::mem::take(&mut dialog.is_wary);
        let is_numbered = matches!(key, Key::Char(digit @ '1'..='9')
            if is_request && is_blank && dialog.menu.go_to(*digit as usize - '1' as usize));
        match key {
            Key::Escape | Key::Control('c') if is_request => {
                self.stop()?;
            }
            Key::Escape | Key::Control('c') => drop(self.close_dialog()),
            _ if is_multiple && (is_numbered || is_blank && *key == Key::Char(' ')) => {
                let chosen = dialog.menu.chosen().map(|choice| choice.value.clone());
                if let Some((label, (question, answer))) = chosen.zip(dialog.question()) {
                    match answer.selected.iter().position(|it| *it == label) {
                        Some(at) => drop(answer.selected.remove(at)),
                        None => answer.selected.push(label.clone()),
                    }
                    dialog.menu = menu_of(question, &answer.selected).starting_at(&label);
                }
            }
            _ if is_wary && (is_numbered || *key == Key::Enter) => {}
            _ if is_numbered || *key == Key::Enter => {
                return self.close_dialog().map_or(Ok(()), |it| self.conclude(it));
            }
            _ if dialog.menu.press(key) => {}
            _ => {
                dialog.input.press(key, self.screen.width() - MARGIN_WIDTH);
                if !is_request {
                    dialog.menu.narrow(&dialog.input.value());
                }
            }
        }
        Ok(())
    }

    fn conclude(&mut self, mut dialog: Dialog) -> Result<()> {
        let typed = dialog.input.value().trim().to_owned();
        let chosen = dialog.menu.chosen().map(|choice| choice.value.clone());
        let mut said = Vec::new();
        if let Some((question, answer)) = dialog.question() {
            answer.selected.extend(chosen.clone().filter(|_| typed.is_empty() && !question.multi_select));
            answer.custom = Some(typed.clone()).filter(|typed| !typed.is_empty());
            said.extend(answer.selected.iter().chain(&answer.custom).cloned());
        }
        match dialog.purpose {
            Purpose::Pick(pick) => chosen.map_or(Ok(()), |value| self.picked(pick, &value)),
            Purpose::Questions { key, questions, answers } => {
                self.record(&if said.is_empty() { "Skipped".into() } else { said.join(", ") });
                self.next_question(key, questions, answers)
            }
            Purpose::Approval { key } => {
                let (verdict, said) = match (typed.to_lowercase().as_str(), chosen.as_deref()) {
                    ("y" | "yes", _) | ("", Some("once")) => (Verdict::AllowedOnce, "Allowed once"),
                    ("", Some("session")) => (Verdict::AllowedForSession, "Allowed for this session"),
                    ("" | "n" | "no", _) => (Verdict::Rejected, "Refused"),
                    _ => self.send(&typed, Delivery::Steer).map(|()| (Verdict::Rejected, "Refused"))?,
                };
                self.record(said);
                asks::answer(&key, &verdict)
            }
        }
    }

    fn record(&mut self, answer: &str) {
        let answer = Line::new(&one_line(answer, 4000), style::CYAN);
        for row in answer.hang(&Line::new("  └ ", style::DIM), self.screen.width()) {
            self.state.transcript.attach(row);
        }
    }
}

fn menu_of(question: &Question, marked: &[String]) -> Menu {
    let choices = (1..).zip(&question.choices).map(|(number, choice)| {
        let mark = match question.multi_select {
            true if marked.contains(&choice.label) => "[x] ",
            true => "[ ] ",
            false => "",
        };
        let about = one_line(choice.description.as_deref().unwrap_or_default(), 200);
        Choice::new(format!("{number}. {mark}{}", one_line(&choice.label, 200)), about).meaning(&choice.label)
    });
    Menu::new(choices.collect())
}
