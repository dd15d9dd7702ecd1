//! The tools that a session has, under the names that the model knows them by.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tenon_sdk::messages::ToolSchema;
use tenon_sdk::registry::{self, EntryInfo};
use tenon_sdk::tool::{self, Traits};
use tenon_sdk::{Entry, Error, RegistryCache, Result};

/// The longest name that every provider accepts.
const NAME_LENGTH: usize = 64;
const HASH_DIGITS: usize = 12;
const NAMES_SUGGESTED: usize = 40;

type Catalog = BTreeMap<String, Arc<Definition>>;

static CATALOG: RegistryCache<Catalog> = RegistryCache::new();

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Native,
    Code,
    Both,
}

impl Mode {
    pub fn named(name: &str) -> Result<Self> {
        serde_json::from_value(name.into()).map_err(|_| {
            Error::invalid("INVALID_OPTION", format!("the tools option is {name:?}; use native, code or both"))
        })
    }
}

#[derive(Clone, Copy)]
pub enum Caller {
    Model(Mode),
    Program,
}

impl Caller {
    fn reaches(self, tool: &Definition) -> bool {
        match self {
            Self::Model(Mode::Native) | Self::Program => !tool.runs_code,
            Self::Model(Mode::Code) => tool.runs_code,
            Self::Model(Mode::Both) => true,
        }
    }
}

pub struct Definition {
    /// As registered.
    pub name: String,
    pub description: String,
    pub parameters: Value,
    parameters_text: String,
    pub output: Option<Value>,
    pub parallel: bool,
    runs_code: bool,
    pub limits: Limits,
}

/// What running the body needs to know.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Limits {
    pub read_only: bool,
    pub timeout_ms: Option<u64>,
}

/// A definition, with the very version of the tool that it describes.
pub struct Tool {
    pub entry: Entry,
    definition: Arc<Definition>,
}

impl Deref for Tool {
    type Target = Definition;

    fn deref(&self) -> &Definition {
        &self.definition
    }
}

pub fn schemas(mode: Mode) -> Result<Vec<ToolSchema>> {
    static DECLARED: [RegistryCache<String>; 2] = [RegistryCache::new(), RegistryCache::new()];
    let catalog = CATALOG.get(read_registry);
    if mode != Mode::Native && !catalog.values().any(|tool| tool.runs_code) {
        let message = "no tool here runs code; use `--tools native`, or enable a plugin that has such a tool";
        return Err(Error::unavailable("NO_CODE_RUNTIME", message));
    }
    let declare = || {
        let catalog = CATALOG.get(read_registry);
        let callable = catalog.values().map(|tool| &**tool).filter(|tool| Caller::Program.reaches(tool));
        crate::declarations::declare(callable, mode == Mode::Code)
    };
    let offered = catalog.iter().filter(|(_, tool)| Caller::Model(mode).reaches(tool));
    let schemas = offered.map(|(name, tool)| ToolSchema {
        name: name.clone(),
        description: match tool.runs_code {
            true => {
                tool.description.replace("{{declarations}}", &DECLARED[usize::from(mode == Mode::Code)].get(declare))
            }
            false => tool.description.clone(),
        },
        parameters: tool.parameters_text.clone(),
        extra: None,
    });
    Ok(schemas.collect())
}

pub fn find(name: &str, caller: Caller) -> Result<Tool> {
    loop {
        let generation = registry::generation();
        let found = by_own_name(name).or_else(|| {
            let definition = CATALOG.get(read_registry).get(&offered_name(name))?.clone();
            Some(Tool { entry: registry::find(tool::KIND, &definition.name)?, definition })
        });
        // A swap in between would pair one version's traits with another's body.
        if registry::generation() == generation {
            let found = found.filter(|tool| caller.reaches(tool));
            return found.ok_or_else(|| unknown(name, &CATALOG.get(read_registry), caller));
        }
    }
}

/// Many sessions at once have an instance each, which need not read the whole catalog to run one tool.
fn by_own_name(name: &str) -> Option<Tool> {
    static USED: RegistryCache<Mutex<Catalog>> = RegistryCache::new();
    let used = USED.get(Mutex::default);
    let entry = registry::find(tool::KIND, name).filter(|_| offered_name(name) == name)?;
    let mut used = used.lock().ok()?;
    let definition = match used.get(name) {
        Some(known) => known.clone(),
        None => used.entry(name.into()).or_insert(Arc::new(define(&entry.info()).ok()?)).clone(),
    };
    Some(Tool { entry, definition })
}

fn unknown(name: &str, catalog: &Catalog, caller: Caller) -> Error {
    let names: Vec<_> = catalog.iter().filter(|(_, tool)| caller.reaches(tool)).map(|(name, _)| &**name).collect();
    let remedy = match names.len() {
        0 => "there are no tools".into(),
        1..=NAMES_SUGGESTED => format!("use one of: {}", names.join(", ")),
        _ => "use one of the tools that you were offered".into(),
    };
    Error::not_found("UNKNOWN_TOOL", format!("there is no tool {:?} to call here; {remedy}", offered_name(name)))
}

fn read_registry() -> Catalog {
    let mut catalog = Catalog::new();
    for info in registry::entries(tool::KIND) {
        let offered = offered_name(&info.name);
        match define(&info) {
            // A name that had to be changed never displaces one that a tool really has.
            Ok(_) if offered != info.name && catalog.contains_key(&offered) => {}
            Ok(definition) => drop(catalog.insert(offered, Arc::new(definition))),
            Err(error) => tenon_sdk::warn(format!("the tool {} of {} is left out: {error}", info.name, info.row)),
        }
    }
    catalog
}

fn define(info: &EntryInfo) -> Result<Definition> {
    #[derive(Deserialize)]
    struct Data {
        #[serde(default)]
        description: String,
        parameters: Value,
        output: Option<Value>,
    }
    let (data, traits): (Data, Traits) = (serde_json::from_str(&info.data)?, serde_json::from_str(&info.data)?);
    // A provider would refuse every request of the session for it.
    if !data.parameters.is_object() {
        return Err("its parameters must be a JSON Schema object".into());
    }
    Ok(Definition {
        name: info.name.clone(),
        description: data.description,
        parameters_text: data.parameters.to_string(),
        parameters: data.parameters,
        output: data.output,
        parallel: traits.parallel,
        runs_code: traits.runs_code,
        limits: Limits { read_only: tool::is_read_only(info), timeout_ms: traits.timeout_ms },
    })
}

/// The name itself if providers accept it, else as much of it as fits, and a hash of the whole.
fn offered_name(name: &str) -> String {
    let accepted = |letter: char| letter.is_ascii_alphanumeric() || "_-".contains(letter);
    if (1..=NAME_LENGTH).contains(&name.len()) && name.chars().all(accepted) {
        return name.into();
    }
    let stem =
        name.chars().take(NAME_LENGTH - HASH_DIGITS - 1).map(|letter| if accepted(letter) { letter } else { '_' });
    // FNV-1a, since logs hold these names and the standard hasher may change between releases.
    let hash = name
        .bytes()
        .fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    format!("{}_{:0HASH_DIGITS$x}", stem.collect::<String>(), hash & ((1 << (4 * HASH_DIGITS)) - 1))
}
