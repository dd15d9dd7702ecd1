//! Finds profiles, bundles and presets by name: among those shipped, then in the user's home.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result, suggest};
use crate::file;
use crate::home::Home;
use crate::patch_file::mentions;
use crate::profile::{Command, Parameter, Profile};
use crate::row::{NAME_FORM, is_name};
use crate::yaml::Node;

/// The files under `profiles/` in tenon's source.
#[derive(Debug, Clone)]
pub enum ShippedFiles {
    /// Each relative path, with its text.
    Embedded(&'static [(&'static str, &'static str)]),
    Directory(PathBuf),
}

#[derive(Debug, Clone)]
pub struct Library {
    pub home: Home,
    pub shipped: ShippedFiles,
}

/// Where files of one kind are kept: as `shipped` + `NAME.yml`, and as `user/NAME` + `suffix`.
pub(crate) struct Kind {
    noun: &'static str,
    shipped: &'static str,
    user: &'static str,
    suffix: &'static str,
}

const PROFILE: Kind = Kind { noun: "profile", shipped: "", user: "profiles", suffix: "/profile.yml" };
const OPTIONS: Kind = Kind { noun: "option set", shipped: "options/", user: "options", suffix: ".yml" };
pub(crate) const BUNDLE: Kind = Kind { noun: "bundle", shipped: "bundles/", user: "bundles", suffix: ".yml" };
pub(crate) const PRESET: Kind = Kind { noun: "preset", shipped: "presets/", user: "presets", suffix: "/preset.yml" };

impl Library {
    pub fn profile_names(&self) -> BTreeSet<String> {
        self.names(&PROFILE)
    }

    pub fn profile(&self, name: &str) -> Result<Profile> {
        let node = self.load(&PROFILE, name)?;
        node.entries("a profile", &["bundles", "command", "closed", "oneThread"])?;
        let mut profile: Profile = node.read("the profile")?;
        self.add_option_sets(&mut profile.command)?;
        Ok(profile)
    }

    /// The id of each row that some profile's bundles insert.
    pub(crate) fn bundled_ids(&self) -> BTreeSet<String> {
        let profiles = self.profile_names().into_iter().filter_map(|name| self.load(&PROFILE, &name).ok());
        let mut pending: Vec<String> =
            profiles.filter_map(|profile| profile.get("bundles")?.read::<Vec<_>>("").ok()).flatten().collect();
        let (mut seen, mut ids) = (BTreeSet::new(), BTreeSet::new());
        while let Some(name) = pending.pop() {
            let Some(Ok(bundle)) = seen.insert(name.clone()).then(|| self.load(&BUNDLE, &name)) else { continue };
            for (_, node) in mentions(&bundle) {
                let text = |key| node.get(key)?.read::<String>(key).ok();
                pending.extend(text("include"));
                ids.extend(text("id"));
            }
        }
        ids
    }

    fn add_option_sets(&self, command: &mut Command) -> Result<()> {
        for name in command.option_sets.iter().rev() {
            command.options.splice(..0, self.load(&OPTIONS, name)?.read::<Vec<Parameter>>("the options")?);
        }
        command.subcommands.iter_mut().try_for_each(|subcommand| self.add_option_sets(subcommand))
    }

    pub(crate) fn load(&self, kind: &Kind, name: &str) -> Result<Node> {
        if !is_name(name) {
            return Err(Error::new(format!("`{name}` cannot name a {}; {NAME_FORM}", kind.noun)));
        }
        let relative = format!("{}{name}.yml", kind.shipped);
        match &self.shipped {
            ShippedFiles::Embedded(files) => {
                if let Some((_, text)) = files.iter().find(|(path, _)| *path == relative) {
                    return Node::parse(&Path::new("(shipped)").join(relative), text);
                }
            }
            ShippedFiles::Directory(directory) => {
                if let Some(node) = read(&directory.join(relative))? {
                    return Ok(node);
                }
            }
        }
        let missing = || Error::new(format!("there is no {} `{name}`; {}", kind.noun, suggest(name, self.names(kind))));
        let path = self.user_file(kind, name);
        Node::parse(&path, &self.home.read_pinned(&path)?.ok_or_else(missing)?)
    }

    /// The user's own files, of every profile.
    pub(crate) fn user_files(&self) -> Vec<PathBuf> {
        let names = |kind: &Kind| list(&self.home.root().join(kind.user));
        let files = [&PROFILE, &BUNDLE, &PRESET]
            .into_iter()
            .flat_map(|kind| names(kind).into_iter().map(|name| self.user_file(kind, name.trim_end_matches(".yml"))));
        let is_configuration = |name: &String| [".yml", ".yaml", ".json"].iter().any(|end| name.ends_with(end));
        let at_top =
            list(self.home.root()).into_iter().filter(is_configuration).map(|name| self.home.root().join(name));
        files.chain(names(&PROFILE).iter().map(|name| self.home.profile_patch(name))).chain(at_top).collect()
    }

    pub(crate) fn user_file(&self, kind: &Kind, name: &str) -> PathBuf {
        self.home.root().join(format!("{}/{name}{}", kind.user, kind.suffix))
    }

    pub(crate) fn names(&self, kind: &Kind) -> BTreeSet<String> {
        let shipped = match &self.shipped {
            ShippedFiles::Embedded(files) => {
                files.iter().filter_map(|(path, _)| Some(path.strip_prefix(kind.shipped)?.to_string())).collect()
            }
            ShippedFiles::Directory(directory) => list(&directory.join(kind.shipped)),
        };
        let shipped = shipped.iter().filter_map(|file| file.strip_suffix(".yml"));
        let user = list(&self.home.root().join(kind.user));
        let user =
            user.iter().map(|entry| entry.trim_end_matches(".yml")).filter(|name| self.user_file(kind, name).exists());
        shipped.chain(user).filter(|name| is_name(name)).map(String::from).collect()
    }
}

fn read(path: &Path) -> Result<Option<Node>> {
    file::read(path)?.map(|text| Node::parse(path, &text)).transpose()
}

fn list(directory: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
}
