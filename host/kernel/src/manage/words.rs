//! A grant in plain words. Each sentence continues "this plugin ...".

use std::collections::BTreeMap;

use indexmap::IndexSet;
use tenon_compose::{Access, Dir, Grant, Home, Http, Key, Secret};

struct Power {
    interface: &'static str,
    /// `Service`, `Waterfall`, `Serial`, `Emit`, `Addressed`, or nothing.
    form: &'static str,
    words: &'static str,
}

const POWERS: &[Power] = include!(concat!(env!("OUT_DIR"), "/powers.rs"));

/// Those that the host itself checks.
const PRIVILEGES: [(&str, &str); 3] = [
    ("unconfined-programs", "can run its programs outside any sandbox, with all of your rights and keys"),
    ("network-programs", "can let its programs use the network"),
    ("private-addresses", "can connect to this machine and your own network, under any host that it is granted"),
];

impl Power {
    /// The key that its words are about. A service's power lies in calling it, unless the host does that.
    fn key(&self) -> Key {
        match self.form {
            _ if [crate::plugin::APP, crate::plugin::JOB].contains(&self.interface) => Key::Provide,
            _ if self.form == "Service" || self.interface.starts_with("host/") => Key::Call,
            "Waterfall" | "Serial" | "Emit" => Key::Listen,
            _ => Key::Provide,
        }
    }
}

/// Whether entries of this kind are only data, which a plugin can add without exporting anything.
pub(super) fn is_plain_kind(kind: &str) -> bool {
    !POWERS.iter().any(|power| power.interface == kind && power.form == "Addressed")
}

/// `declared` has what other plugins' manifests say of the interfaces that they define.
pub fn describe_grant(grant: &Grant, home: &Home, declared: &BTreeMap<String, String>) -> Vec<String> {
    let mut sentences = IndexSet::new();
    for &key in Key::ALL {
        let has_words = |power: &&Power| power.key() == key;
        let known = POWERS.iter().filter(has_words).filter(|power| grant.allows(key, power.interface));
        sentences.extend(known.map(|power| power.words.to_string()));
        let is_known = |name: &&String| POWERS.iter().filter(has_words).any(|power| power.interface == *name);
        let mut names = Vec::new();
        for name in grant.list(key).iter().filter(|name| !is_known(name)) {
            match declared.get(name).filter(|_| matches!(key, Key::Call | Key::Listen)) {
                Some(words) => {
                    sentences.insert(format!("can {} {name}, of which its author says: {words}", key.verb()));
                }
                None => names.push(if name == "*" { "(any at all)" } else { name }),
            }
        }
        sentences.extend((!names.is_empty()).then(|| listed(key, &names.join(", "))));
    }
    let privileges = PRIVILEGES.iter().filter(|(name, _)| grant.allows(Key::May, name));
    sentences.extend(privileges.map(|(_, words)| words.to_string()));
    sentences.extend(grant.dirs.iter().map(|dir| directory(dir, home)));
    sentences.extend(grant.http.iter().map(|entry| match entry {
        Http::Host { host, .. } if host == "*" => "can connect to any public host".into(),
        Http::Host { host, port: None } => format!("can connect to {host}"),
        Http::Host { host, port: Some(port) } => format!("can connect to {host}:{port}"),
        Http::Setting(path) => format!("can connect to the servers in your setting {path}"),
    }));
    sentences.extend(grant.secrets.iter().map(|secret| match secret {
        Secret::Header { name, origin, .. } => format!("can have your key {name} sent to {origin}"),
        Secret::Setting { path, origin_key, .. } => {
            format!("can have each key in your setting {path} sent to its {origin_key}")
        }
        Secret::Program { name, program } => format!("can give your key {name} to the program {program}"),
    }));
    sentences.into_iter().collect()
}

fn listed(key: Key, names: &str) -> String {
    match key {
        Key::Call => format!("can make other plugins act with their own powers, past any approval, through: {names}"),
        Key::Provide => format!("sees and answers all that other plugins ask of: {names}"),
        Key::Listen => format!("can watch and answer: {names}"),
        Key::Append => format!(
            "can write events into your sessions, where others take them for fact, even as your words or consent: {names}"
        ),
        Key::Read => format!("can read your conversations, in these events: {names}"),
        Key::Programs => format!("can run programs: {names}"),
        Key::Env => format!("can read environment variables, and any key in them: {names}"),
        Key::Settings => format!("can read your settings: {names}"),
        Key::EditSettings => format!("can change your settings, and so where keys are sent: {names}"),
        Key::Names => format!("can take over names that other plugins have: {names}"),
        Key::Restrict => format!("can hide from the agent: {names}"),
        Key::May => format!("has privileges that tenon and other plugins check: {names}"),
    }
}

fn directory(Dir { access, path }: &Dir, home: &Home) -> String {
    let verb = if *access == Access::Write { "read and change" } else { "read" };
    let Some(path) = path else { return format!("can {verb} the files in your workspace") };
    let real = path.canonicalize().unwrap_or_else(|_| path.clone());

    let caution = if real.starts_with(home.root()) || real.starts_with(home.cache()) {
        ", where tenon keeps its own"
    } else {
        ""
    };
    format!("can {verb} the files in {}{caution}", path.display())
}
