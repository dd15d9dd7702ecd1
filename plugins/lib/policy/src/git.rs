//! Finds what git runs or obeys beyond the fixed names: in nested repositories, and wherever settings point.

use std::collections::VecDeque;

use crate::{Policy, join, relative};

/// A session's first command waits for the search, so it looks no further. Submodules are found at any depth.
const MAX_FOLDERS: usize = 300;
const MAX_REPOSITORIES: usize = 200;
const MAX_SETTINGS: usize = 32;
const MAX_LINKED: usize = 100;
pub const MAX_SETTINGS_BYTES: u64 = 1 << 20;

/// Builds make and delete repositories in these.
const PRODUCTS: &[&str] = &["node_modules", "target", "build", "dist", "out", "venv", "_deps", "__pycache__"];

/// What cannot be read counts as missing.
pub trait Disk {
    fn text(&self, path: &str) -> Option<String>;
    fn entries(&self, folder: &str) -> Vec<Entry>;
    fn real(&self, paths: &[String]) -> Vec<String>;
}

pub struct Entry {
    pub name: String,
    pub is_folder: bool,
    pub is_link: bool,
}

impl Policy {
    /// As [`Policy::protected`], with the controls of each repository in the workspace's directories.
    pub fn find_protected(&self, disk: &impl Disk) -> Vec<String> {
        let roots = disk.real(&self.writable());
        let mut repositories = Vec::new();
        let mut folders = VecDeque::from(disk.real(&Vec::from_iter(self.projects().cloned())));
        for _ in 0..if roots.is_empty() { 0 } else { MAX_FOLDERS } {
            let Some(folder) = folders.pop_front() else { break };
            for Entry { name, is_folder, .. } in disk.entries(&folder) {
                if name == ".git" {
                    repositories.push(folder.clone());
                } else if is_folder && !name.starts_with('.') && !PRODUCTS.contains(&&*name) {
                    folders.push_back(join(&folder, &name));
                }
            }
        }
        let mut found = Vec::new();
        for at in 0..MAX_REPOSITORIES {
            let Some(folder) = repositories.get(at).cloned() else { break };
            found.extend(self.git_controls(disk, &folder));
            let modules = disk.text(&join(&folder, ".gitmodules")).unwrap_or_default();
            for module in values(&modules, "submodule", "path").map(|path| self.anchor(&folder, path)) {
                if !repositories.contains(&module) {
                    repositories.push(module);
                }
            }
        }
        let is_exposed = |(_, real): &(String, String)| roots.iter().any(|root| relative(real, root).is_some());
        let real = disk.real(&found);
        let mut all = self.protected();
        all.extend(found.into_iter().zip(real).filter(is_exposed).map(|(path, _)| path));
        all.sort();
        all.dedup();
        all
    }

    /// The hooks and settings of the repository that is checked out in `folder`, a real path, if there is one.
    pub fn git_controls(&self, disk: &impl Disk, folder: &str) -> Vec<String> {
        let (mut own, mut found) = (join(folder, ".git"), Vec::new());
        if disk.text(&join(&own, "HEAD")).is_none() {
            let pointer = disk.text(&own).unwrap_or_default();
            let Some(place) = pointer.strip_prefix("gitdir:") else { return found };
            found.push(std::mem::replace(&mut own, self.anchor(folder, place.trim())));
        }
        let shared = disk.text(&join(&own, "commondir")).map_or(own.clone(), |path| self.anchor(&own, path.trim()));
        let trees = disk.entries(&join(&shared, "worktrees")).into_iter().take(MAX_LINKED);
        for tree in trees.map(|tree| format!("{shared}/worktrees/{}", tree.name)).chain([own.clone()]) {
            found.extend(["commondir", "config.worktree"].map(|name| join(&tree, name)));
        }

        let mut hooks = vec![join(&shared, "hooks")];
        let mut settings = vec![join(&shared, "config"), join(&own, "config.worktree")];
        let users = [".gitconfig", ".config/git/config"].map(|path| join(&self.places.home, path));
        settings.extend(users.into_iter().filter(|path| disk.text(path).is_some()));
        for at in 0..MAX_SETTINGS {
            let Some(file) = settings.get(at).cloned() else { break };
            let (text, beside) = (disk.text(&file).unwrap_or_default(), join(&file, ".."));
            hooks.extend(values(&text, "core", "hookspath").map(|path| self.anchor(folder, path)));
            settings.extend(values(&text, "include", "path").map(|path| self.anchor(&beside, path)).take(MAX_SETTINGS));
            found.push(file);
        }
        // Protecting the whole checkout would leave nothing to work on.
        for place in hooks.into_iter().filter(|place| relative(folder, place).is_none()).take(MAX_SETTINGS) {
            let links = disk.entries(&place).into_iter().filter(|hook| hook.is_link).take(MAX_LINKED);
            found.extend(links.map(|hook| join(&place, &hook.name)).chain([format!("{place}/")]));
        }
        found
    }

    fn anchor(&self, folder: &str, path: &str) -> String {
        let whole = if path.starts_with(['/', '~']) { self.places.absolute(path) } else { join(folder, path) };
        let mut names = Vec::new();
        for name in whole.split('/').filter(|name| !["", "."].contains(name)) {
            if name == ".." { _ = names.pop() } else { names.push(name) }
        }
        format!("/{}", names.join("/"))
    }
}

/// The values of a key in git's settings, in each section whose name starts with `section`.
fn values<'a>(text: &'a str, section: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    let mut is_inside = false;
    text.trim_start_matches('\u{feff}').lines().filter_map(move |line| {
        let mut line = line.trim();
        if let Some((header, rest)) = line.strip_prefix('[').and_then(|line| line.split_once(']')) {
            (is_inside, line) = (header.to_ascii_lowercase().starts_with(section), rest);
        }
        let (_, value) = line.split_once('=').filter(|(name, _)| is_inside && name.trim().eq_ignore_ascii_case(key))?;
        let value = match value.trim().strip_prefix('"') {
            Some(quoted) => quoted.split('"').next()?,
            None => value.split(['#', ';']).next()?.trim(),
        };
        Some(value).filter(|value| !value.is_empty())
    })
}
