//! The menu under the draft, for a `/command` at its start and for an `@file` anywhere.

use tenon_screen::{Choice, Editor, Key, Menu};
use tenon_sdk::tasks::{self, Owner, Task};
use tenon_sdk::{Parcel, Result, Session};

use crate::{commands, errands};

#[derive(Default)]
pub struct Completion {
    /// Lists the files, so that a large folder does not hold up typing.
    pub listing: Option<Task>,
    menu: Menu,
    /// The word before the cursor, with its `/` or `@`. Empty if it is neither.
    word: String,
    /// The text before the cursor when the user closed the menu. It stays closed until that changes.
    dismissed: Option<String>,
    /// The user has moved in the menu.
    is_steered: bool,
    /// The part of a name that the files were listed for, if the workspace has too many to list them all.
    listed_for: Option<String>,
}

impl Completion {
    pub fn menu(&self) -> Option<&Menu> {
        Some(&self.menu).filter(|menu| !self.word.is_empty() && self.dismissed.is_none() && menu.chosen().is_some())
    }

    pub fn dismiss(&mut self, draft: &Editor) {
        self.dismissed = Some(draft.before_cursor().into());
    }

    pub fn update(&mut self, session: &Session, draft: &Editor) -> Result<()> {
        let before = draft.before_cursor();
        self.dismissed.take_if(|dismissed| dismissed != before);
        let word = before.rsplit(char::is_whitespace).next().unwrap_or_default();
        let word = if word.starts_with('@') || word.starts_with('/') && word == before { word } else { "" };
        let is_new = word.get(..1) != self.word.get(..1);
        self.is_steered &= word == self.word;
        self.word = word.into();
        if is_new {
            (self.menu, self.listing, self.listed_for) = (Menu::default(), None, None);
        }
        let name = word.rsplit(['/', '@']).find(|name| !name.is_empty()).unwrap_or_default();
        if is_new && word.starts_with('/') {
            self.menu =
                Menu::new(commands::all(session)?.into_iter().map(|it| Choice::new(it.name, it.about)).collect());
        } else if is_new && !word.is_empty() {
            self.list(session, "")?;
        } else if self.listing.is_none() && self.listed_for.as_ref().is_some_and(|listed| listed != name) {
            self.listed_for = Some(name.into());
            self.list(session, name)?;
        }
        self.menu.narrow(word.trim_prefix('@'));
        Ok(())
    }

    fn list(&mut self, session: &Session, part: &str) -> Result<()> {
        self.listing = Some(tasks::spawn(errands::FILES, Parcel::text(part).with(session), Owner::Handle)?);
        Ok(())
    }

    pub fn take_listing(&mut self, session: &Session, draft: &Editor) -> Result<()> {
        let Some(listing) = self.listing.take() else { return Ok(()) };
        let (paths, is_complete): (Vec<String>, bool) = listing.join()?.parse()?;
        if !is_complete {
            self.listed_for.get_or_insert_default();
        }
        self.menu = Menu::new(paths.into_iter().map(|path| Choice::new(path, "")).collect());
        self.update(session, draft)
    }

    /// False if the key is still for the draft: Enter both completes a command and runs it.
    pub fn press(&mut self, key: &Key, draft: &mut Editor) -> bool {
        let Some(chosen) = self.menu().and_then(Menu::chosen).map(|choice| choice.value.clone()) else { return false };
        let is_command = self.word.starts_with('/');
        match key {
            Key::Escape => self.dismiss(draft),
            Key::Enter if is_command => {
                // A word that is merely like a command may be a skill, or a path.
                if self.is_steered || chosen.starts_with(&self.word) {
                    draft.complete(self.word.len(), &chosen);
                }
                return false;
            }
            // So may one that is merely like a file be a name.
            Key::Enter if !self.is_steered && !is_part(&self.word[1..], &chosen) => return false,
            Key::Tab if is_command => draft.complete(self.word.len(), &format!("{chosen} ")),
            Key::Tab | Key::Enter if chosen.contains(' ') => {
                draft.complete(self.word.len(), &format!("@\"{chosen}\" "))
            }
            Key::Tab | Key::Enter => draft.complete(self.word.len(), &format!("@{chosen} ")),
            _ if self.menu.press(key) => self.is_steered = true,
            _ => return false,
        }
        true
    }
}

fn is_part(word: &str, path: &str) -> bool {
    word != path && path.to_lowercase().contains(&word.to_lowercase())
}
