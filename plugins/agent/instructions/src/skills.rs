//! Skills: instructions that the model sees only the names of until it, or the user, asks for one.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tenon_policy::{join, relative};
use tenon_sdk::file_types::FileKind;
use tenon_sdk::messages::Message;
use tenon_sdk::{Call, Error, Outcome, Registration, Result, Scope, Session, Tool, context, registry};

use crate::Config;
use crate::front_matter::{self, malformed};
use crate::places::Places;
use crate::source::{Source, digest, framed, warn_once};

const FRONT_MATTER_BYTES: u64 = 16 << 10;
const DESCRIPTION_CHARACTERS: usize = 500;
const MAX_SKILLS: usize = 500;

pub type Skills = BTreeMap<String, Skill>;

pub struct Skill {
    source: Source,
    path: String,
    description: String,
    for_model: bool,
    for_user: bool,
}

pub fn current(session: &Session) -> Result<Skills> {
    Ok(discover(session, &tenon_sdk::config()?, &Places::of(session)?))
}

/// Of two skills with one name, that in the earlier folder counts. Those for the user become the session's commands.
pub fn discover(session: &Session, config: &Config, places: &Places) -> Skills {
    let project =
        [".tenon", ".agents", ".claude"].into_iter().filter(|name| places.in_root.iter().any(|it| it == name));
    let project = project.map(|name| (Source::Project, join(&join(&places.root, name), "skills")));
    let custom = config
        .skill_dirs
        .iter()
        .map(|path| relative(path, "~").map_or(path.clone(), |rest| join(&places.user_home, rest)));
    let shared = [".agents/skills", ".claude/skills"].map(|folder| join(&places.user_home, folder));
    let home = custom.chain([join(&places.tenon_home, "skills")]).chain(shared).map(|path| (Source::Home, path));
    let mut skills = Skills::new();
    for (source, folder) in project.chain(home).filter(|_| config.skills) {
        // In the user's home as a workspace, `.tenon` is closed to the project's side.
        let entries = source
            .list(session, &folder)
            .or_else(|error| if source == Source::Project { Ok(Vec::new()) } else { Err(error) });
        let entries = entries.inspect_err(|error| warn_once(format!("the skills in {folder} are left out: {error}")));
        for entry in entries.unwrap_or_default().iter().filter(|entry| !entry.name.starts_with('.')) {
            if skills.len() == MAX_SKILLS {
                warn_once(format!("only {MAX_SKILLS} skills are offered; some in {folder} are left out"));
                break;
            }
            let (path, name) = (join(&folder, &entry.name), entry.name.to_lowercase());
            let (name, paths) = match name.strip_suffix(".md") {
                Some("readme") => continue,
                Some(stem) if entry.kind != FileKind::Directory => (stem, vec![path]),
                _ => (&*name, ["SKILL.md", "skill.md", "Skill.md", "SKILL.MD"].map(|file| join(&path, file)).into()),
            };
            let found = paths.into_iter().find_map(|path| {
                let text = source.read_start(session, &path, FRONT_MATTER_BYTES).transpose()?;
                let skill = text.and_then(|text| Skill::parse(source, &path, name, &text));
                Some(skill.inspect_err(|error| warn_once(format!("the skill {path} is skipped: {error}"))))
            });
            if let Some(Ok((name, skill))) = found {
                skills.entry(name).or_insert(skill);
            }
        }
    }
    if let Err(error) = offer_as_commands(session, &skills) {
        warn_once(format!("skills are not among the commands: {error}"));
    }
    skills
}

/// Any other command of the same name wins.
fn offer_as_commands(session: &Session, skills: &Skills) -> Result<()> {
    let wanted = Vec::from_iter(skills.iter().filter(|(name, skill)| skill.for_user && *name != "skills"));
    let mark = (!wanted.is_empty()).then(|| {
        digest(&String::from_iter(wanted.iter().flat_map(|(name, skill)| [name, &skill.description]).cloned()))
    });
    if session.info().depth > 0 || Scope::Session.kept::<Option<String>>("commands")?.flatten() == mark {
        return Ok(());
    }
    let is_free =
        |name: &str| registry::find("user/command", name).is_none_or(|entry| entry.info().row == context::row());
    let commands = wanted
        .into_iter()
        .filter(|(name, _)| is_free(name))
        .map(|(name, skill)| Registration::command(name, &skill.description));
    registry::publish(Scope::Session, "skills", &Vec::from_iter(commands))?;
    Scope::Session.keep("commands", &mark)
}

impl Skill {
    fn parse(source: Source, path: &str, default_name: &str, text: &str) -> Result<(String, Self)> {
        let (fields, _) = front_matter::split(text)?;
        let name = fields.get("name").map_or(default_name.into(), |name| name.to_lowercase());
        if name.len() > 64 || !name.chars().all(|letter| letter.is_alphanumeric() || "-_".contains(letter)) {
            return Err(malformed(
                "its name must be up to 64 letters, digits and hyphens, such as `release-notes`".into(),
            ));
        }
        let description = fields
            .get("description")
            .ok_or_else(|| malformed("it needs a `description:` that says when to use it".into()))?;
        let description =
            Vec::from_iter(description.split_whitespace()).join(" ").chars().take(DESCRIPTION_CHARACTERS).collect();
        let flag = |key: &str| match fields.get(key).map(|value| value.to_lowercase()).as_deref() {
            None => Ok(None),
            Some("true" | "yes" | "on" | "1") => Ok(Some(true)),
            Some("false" | "no" | "off" | "0") => Ok(Some(false)),
            Some(_) => Err(malformed(format!("`{key}` takes true or false"))),
        };
        let (for_model, for_user) =
            (flag("disable-model-invocation")? != Some(true), flag("user-invocable")? != Some(false));
        Ok((name, Self { source, path: path.into(), description, for_model, for_user }))
    }

    fn folder(&self) -> &str {
        self.path.rsplit_once('/').map_or("/", |(folder, _)| folder)
    }

    fn load(&self, session: &Session, name: &str) -> Result<String> {
        let text = self.source.read(session, &self.path)?.ok_or("the skill's file is gone")?;
        let (folder, body) = (self.folder(), front_matter::split(&text)?.1);
        Ok(framed(
            "skill",
            &format!("The skill {name}, which you should follow. Its relative paths start at {folder}\n\n{body}"),
        ))
    }

    /// The user's own folders may be out of the file tools' reach, as tenon's home is.
    fn bundled(&self, session: &Session, file: &str) -> Result<String> {
        let folder = self.source.real_path(session, self.folder())?;
        let path = self.source.real_path(session, &join(&folder, relative(file, self.folder()).unwrap_or(file)))?;
        let text = relative(&path, &folder).map(|_| self.source.read(session, &path)).transpose()?.flatten();
        text.ok_or_else(|| Error::not_found("FS_NOT_FOUND", format!("the skill's folder has no file {file}")))
    }
}

/// The list of skills, unless the model has this one. `known` is the digest of the one that it has.
pub fn catalog(skills: &Skills, known: Option<&str>) -> Option<Message> {
    let offered = skills.iter().filter(|(_, skill)| skill.for_model);
    let list = String::from_iter(offered.map(|(name, skill)| format!("\n- {name}: {}", skill.description)));
    if known.map_or(list.is_empty(), |known| known == digest(&list)) {
        return None;
    }
    let body = match list.as_str() {
        "" => "There are no skills any longer.".into(),
        list => format!(
            "When a task fits one of these skills, load it with the skill tool before you start. This list replaces any earlier one.\n{list}"
        ),
    };
    let extra = Some(json!({ "form": "skills", "catalog": digest(&list) }).to_string());
    Some(Message { extra, ..Message::from_plugin(framed("skills", &body)) })
}

/// The words of a message that could name a skill, as in "use /release-notes, please".
pub fn mentions(text: &str) -> impl Iterator<Item = String> {
    let words = text.split_whitespace().filter_map(|word| word.strip_prefix('/'));
    words.map(|word| word.trim_end_matches(['.', ',', ':', ';', '!', '?']).to_lowercase())
}

pub fn invoked(session: &Session, skills: &Skills, name: &str) -> Option<Message> {
    let text = skills.get(name).filter(|skill| skill.for_user)?.load(session, name);
    let text = text.inspect_err(|error| tenon_sdk::warn(format!("the skill {name} cannot be loaded: {error}"))).ok()?;
    Some(Message { extra: Some(json!({ "form": "skill", "name": name }).to_string()), ..Message::from_plugin(text) })
}

pub fn listing(skills: &Skills) -> String {
    let line = |(name, skill): (&String, &Skill)| {
        format!("{}{name}: {}\n    {}", if skill.for_user { "/" } else { "" }, skill.description, skill.path)
    };
    let none = "There are no skills. Put one in .agents/skills/NAME/SKILL.md, here or in your home directory.";
    skills.iter().map(line).reduce(|all, line| all + "\n" + &line).unwrap_or(none.into())
}

#[derive(Deserialize, JsonSchema)]
pub struct Load {
    name: String,
    /// A file in the skill's folder, to read in place of its instructions.
    file: Option<String>,
}

impl Tool for Load {
    const NAME: &str = "skill";
    const DESCRIPTION: &str = "Load the instructions of a skill from the <skills> list, if there is one.";
    const PARALLEL: bool = true;
    const READ_ONLY: bool = true;

    fn run(self, call: &Call) -> Result<Outcome> {
        let (session, name) = (call.session()?, self.name.trim().trim_start_matches('/').to_lowercase());
        let skills = current(&session)?;
        let file = self.file.filter(|file| !file.is_empty());
        // A skill that the user invoked may refer to its files.
        let Some(skill) = skills.get(&name).filter(|skill| skill.for_model || file.is_some()) else {
            return Err(Error::not_found(
                "UNKNOWN_SKILL",
                format!("there is no skill {name:?} for you; use a name from the <skills> list"),
            ));
        };
        let text = file.map_or_else(|| skill.load(&session, &name), |file| skill.bundled(&session, &file))?;
        Outcome::text(text).with_meta(&json!({ "name": name, "path": skill.path }))
    }
}
