//! A list to choose from, which a query narrows.

use serde::{Deserialize, Serialize};

use crate::{Key, Line, style};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Choice {
    pub label: String,
    pub detail: String,
    /// What choosing it means, for whoever made the menu.
    pub value: String,
}

impl Choice {
    pub fn new(label: impl Into<String>, detail: impl Into<String>) -> Self {
        let label = label.into();
        Self { value: label.clone(), label, detail: detail.into() }
    }

    pub fn meaning(self, value: impl Into<String>) -> Self {
        Self { value: value.into(), ..self }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Menu {
    choices: Vec<Choice>,
    query: String,
    /// Positions in `choices`, the best first.
    matches: Vec<usize>,
    /// A position in `matches`.
    at: usize,
}

impl Menu {
    pub fn new(choices: Vec<Choice>) -> Self {
        Self { matches: (0..choices.len()).collect(), choices, ..Self::default() }
    }

    pub fn starting_at(mut self, value: &str) -> Self {
        self.at = self.choices.iter().position(|choice| choice.value == value).unwrap_or(0);
        self
    }

    pub fn narrow(&mut self, query: &str) {
        let query = query.to_lowercase();
        if query == self.query {
            return;
        }
        let ranks = self.choices.iter().enumerate().filter_map(|(at, choice)| Some((rank(choice, &query)?, at)));
        let mut ranks: Vec<_> = ranks.collect();
        ranks.sort_unstable();
        (self.matches, self.query, self.at) = (ranks.into_iter().map(|(_, at)| at).collect(), query, 0);
    }

    pub fn chosen(&self) -> Option<&Choice> {
        self.choices.get(*self.matches.get(self.at)?)
    }

    /// False if there are not that many.
    pub fn go_to(&mut self, at: usize) -> bool {
        self.matches.get(at).map(|_| self.at = at).is_some()
    }

    pub fn press(&mut self, key: &Key) -> bool {
        let count = self.matches.len().max(1);
        self.at = match key {
            Key::Up => (self.at + count - 1) % count,
            Key::Down => (self.at + 1) % count,
            Key::PageUp => self.at.saturating_sub(10),
            Key::PageDown => (self.at + 10).min(count - 1),
            _ => return false,
        };
        true
    }

    /// At most `height` choices around the chosen one, and a row that counts them if there are more.
    pub fn view(&self, width: usize, height: usize) -> Vec<Line> {
        let first = self.at.saturating_sub(height / 2).min(self.matches.len().saturating_sub(height));
        let shown = || self.matches.iter().map(|at| &self.choices[*at]).enumerate().skip(first).take(height);
        let widest = shown().map(|(_, choice)| Line::new(&choice.label, style::PLAIN).width()).max().unwrap_or(0);
        let has_details = shown().any(|(_, choice)| !choice.detail.is_empty());
        let column = if has_details { widest.min(width * 2 / 3) + 2 } else { width };
        let row = |(at, choice): (usize, &Choice)| {
            let (mark, style) = if at == self.at { ("❯ ", style::CYAN.bold()) } else { ("  ", style::PLAIN) };
            let label = Line::new(mark, style).and(&choice.label, style).clip(column);
            if choice.detail.is_empty() { label } else { label.pad(column + 2).and(&choice.detail, style::DIM) }
        };
        let mut rows: Vec<Line> = shown().map(row).collect();
        if self.matches.len() > height {
            rows.push(Line::new(&format!("  {} of {}", self.at + 1, self.matches.len()), style::DIM));
        }
        rows
    }
}

/// Lower is better. Of a path, the last part counts most.
fn rank(choice: &Choice, query: &str) -> Option<u8> {
    let label = choice.label.to_lowercase();
    let name = label.rsplit('/').next().unwrap_or_default();
    let mut letters = label.chars();
    Some(match query {
        _ if query.is_empty() || name == query || label == query => 0,
        _ if name.starts_with(query) || label.starts_with(query) => 1,
        _ if name.contains(query) => 2,
        _ if query.split(' ').all(|word| label.contains(word)) => 3,
        _ if query.chars().all(|wanted| letters.any(|letter| letter == wanted)) => 4,
        _ => return None,
    })
}
