//! A profile: the bundles that it starts from, and its command line.

use serde::Deserialize;
use serde_json::Value;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Profile {
    pub bundles: Vec<String>,
    /// For a command that runs no agent: rows that the home or the workspace adds stay off.
    pub closed: bool,
    /// For a front end with one session, whose steps are quicker when no work moves between processors.
    pub one_thread: bool,
    pub command: Command,
}

/// A command line. The host parses it, and gives the front end one JSON object.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Command {
    /// Of a subcommand. The one chosen is given under the key `command`.
    pub name: String,
    pub about: String,
    /// Text for the end of `--help`.
    pub after_help: Option<String>,
    /// Files under `options/` whose options come before its own.
    pub option_sets: Vec<String>,
    pub options: Vec<Parameter>,
    pub positionals: Vec<Parameter>,
    pub subcommands: Vec<Command>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Parameter {
    /// An option's name without its dashes.
    pub name: String,
    pub short: Option<char>,
    /// Its key in the JSON object. By default, the name in camel case.
    pub key: Option<String>,
    #[serde(rename = "type")]
    pub kind: ParameterKind,
    pub help: String,
    /// What `--help` calls its value.
    pub value: Option<String>,
    pub choices: Vec<String>,
    pub default: Option<Value>,
    /// A variable that gives the value when the command line does not.
    pub env: Option<String>,
    pub required: bool,
    /// It may be given many times, and makes a list.
    pub many: bool,
    /// The names of parameters that cannot be given with it.
    pub conflicts: Vec<String>,
    pub min: Option<u64>,
    pub max: Option<u64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ParameterKind {
    #[default]
    Text,
    /// Takes no value, and is `true` or absent.
    Flag,
    /// Not negative.
    Integer,
    /// Such as `90s` or `1h30m`, given in milliseconds.
    Duration,
    /// Given as an absolute path.
    Path,
    /// One that exists, given as its real path.
    Directory,
    /// Any number of words, joined by spaces.
    Words,
}

impl Parameter {
    pub fn json_key(&self) -> String {
        let capital =
            |word: &str| word.chars().take(1).flat_map(char::to_uppercase).chain(word.chars().skip(1)).collect();
        let word = |(index, word): (usize, &str)| if index == 0 { word.to_string() } else { capital(word) };
        self.key.clone().unwrap_or_else(|| self.name.split('-').enumerate().map(word).collect())
    }
}
