//! The rows as written, and the patches that build them up.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::{Value, json};

use crate::error::{Place, Result, suggest};
use crate::file;
use crate::grant::Grant;
use crate::row::{Limits, NAME_FORM, Origin, PluginRef, Row, is_name};
use crate::variables::{Environment, fill, literal};
use crate::yaml::{self, MAX_DEPTH, Node, Shape};

pub(crate) const ROW_KEYS: &[&str] = &[
    "id", "plugin", "sha256", "config", "grant", "disabled", "required", "order", "limits", "isolate", "restrict",
    "when", "rows",
];
const GROUP_KEYS: &[&str] = &["id", "rows", "disabled", "isolate"];

/// The first parts of the types in the log's own vocabulary.
const LOG_NAMESPACES: &[&str] = &["session", "turn", "step", "user", "assistant", "tool", "request", "plugin"];

#[derive(Default)]
pub(crate) struct Tree {
    drafts: IndexMap<String, Draft>,
    roots: Vec<usize>,
    /// A row owns the events under its id, so ids that would hand it others' events are refused.
    reserved: BTreeSet<String>,
    pub baseline: Grant,
    /// The rows, by the order of their insertion, that inserting the same id again replaces.
    pub replaceable: std::ops::Range<usize>,
}

struct Draft {
    keys: IndexMap<String, Node>,
    /// Present for a group.
    children: Option<Vec<usize>>,
    depth: usize,
    places: Vec<Place>,
    patch_file: PathBuf,
}

/// What a row takes from the groups around it.
#[derive(Clone, Default)]
struct Inherited {
    disabled: bool,
    realms: BTreeMap<String, String>,
}

impl Tree {
    /// Appends `rows` to a group, or to the root. Denials will point to `patch_file`.
    pub fn insert(&mut self, group: Option<&Node>, rows: &Node, patch_file: &Path) -> Result<()> {
        let parent = group.map(|id| self.find(id)).transpose()?;
        if let Some((id, _)) = group.zip(parent).filter(|(_, parent)| self.drafts[*parent].children.is_none()) {
            return Err(id.place.error(format!("{} is not a group; leave out `id` to insert at the top", id.json())));
        }
        for row in rows.items("a list of rows")? {
            let keys = row.entries("a row", ROW_KEYS)?;
            let id_node = row.get("id").ok_or_else(|| row.place.error("a row needs an `id`"))?;
            let replaced = self.drafts.get_index_of(&id_node.read::<String>("`id`")?).filter(|index| {
                self.replaceable.contains(index) && self.drafts[*index].children.is_none() && row.get("rows").is_none()
            });
            let id = if replaced.is_some() { id_node.read("`id`")? } else { self.new_id(id_node)? };
            let depth = parent.map_or(0, |parent| self.drafts[parent].depth + 1);
            if depth == MAX_DEPTH {
                return Err(row.place.error(format!("groups are nested deeper than the limit of {MAX_DEPTH} levels")));
            }
            let children = row.get("rows").map(|_| Vec::new());
            match children {
                Some(_) => drop(row.entries("a group", GROUP_KEYS)?),
                None if row.get("plugin").is_none() => {
                    return Err(row.place.error(format!("row `{id}` needs a `plugin`, or `rows` to be a group")));
                }
                None => {}
            }
            let keys = keys.into_iter().filter(|(key, _)| !["id", "rows"].contains(key));
            let keys = keys.map(|(key, node)| (key.to_string(), node.clone())).collect();
            let draft = Draft { keys, children, depth, places: vec![row.place.clone()], patch_file: patch_file.into() };
            let (index, _) = self.drafts.insert_full(id, draft);
            let siblings = parent.and_then(|parent| self.drafts[parent].children.as_mut()).unwrap_or(&mut self.roots);
            siblings.extend(replaced.is_none().then_some(index));
            if let Some(children) = row.get("rows") {
                self.insert(Some(id_node), children, patch_file)?;
            }
        }
        Ok(())
    }

    /// Replaces, each one whole, the keys that `patch` gives.
    pub fn patch(&mut self, id: &Node, patch: &Node, patch_file: &Path) -> Result<()> {
        let index = self.find(id)?;
        let draft = &mut self.drafts[index];
        if let Some(rows) = patch.get("rows") {
            return Err(rows
                .place
                .error("a patch cannot replace `rows`; use `insert`, and disable the rows you do not want"));
        }
        let (what, known) = if draft.children.is_some() { ("a group", GROUP_KEYS) } else { ("a row", ROW_KEYS) };
        // A pin belongs to the plugin that it was given with.
        if patch.get("plugin").is_some() {
            draft.keys.shift_remove("sha256");
        }
        for (key, node) in patch.entries(what, known)?.into_iter().filter(|(key, _)| *key != "id") {
            draft.keys.insert(key.into(), node.clone());
        }
        draft.places.push(patch.place.clone());
        draft.patch_file = patch_file.into();
        Ok(())
    }

    /// Keeps later rows from taking, as their id, the namespace of events that the rows so far use.
    pub fn reserve_event_namespaces(&mut self) {
        let grants = self.drafts.values().filter_map(|draft| draft.keys.get("grant"));
        let lists = grants.flat_map(|grant| [grant.get("append"), grant.get("read")]).flatten();
        let types = lists.filter_map(|list| list.read::<Vec<String>>("").ok()).flatten();
        let namespaces = types.filter_map(|kind| Some(kind.split_once('/')?.0.to_string()));
        self.reserved.extend(namespaces.chain(LOG_NAMESPACES.iter().map(|name| name.to_string())));
    }

    /// A tree with no rows, under the same baseline and rules.
    pub fn emptied(&self) -> Self {
        Self { baseline: self.baseline.clone(), reserved: self.reserved.clone(), ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.drafts.len()
    }

    pub fn contains(&self, id: &str) -> bool {
        self.drafts.contains_key(id)
    }

    /// Disables each row that was inserted when there were `count` already.
    pub fn disable_after(&mut self, count: usize) {
        for draft in self.drafts.values_mut().skip(count) {
            let off = Node { place: draft.places[0].clone(), shape: Shape::Scalar(true.into()) };
            draft.keys.insert("disabled".into(), off);
        }
    }

    fn new_id(&self, node: &Node) -> Result<String> {
        let id: String = node.read("`id`")?;
        let fault = match self.drafts.get(&id) {
            Some(first) => {
                format!("is taken, at {}; choose another, or patch that row without `insert`", first.places[0])
            }
            None if !is_name(&id) => format!("is not valid; {NAME_FORM}"),
            None if self.reserved.contains(&id) => {
                format!("would own the `{id}/` events of other plugins; choose another")
            }
            None => return Ok(id),
        };
        Err(node.place.error(format!("the id `{id}` {fault}")))
    }

    fn find(&self, node: &Node) -> Result<usize> {
        let id: String = node.read("`id`")?;
        let unknown = || node.place.error(format!("no row has the id `{id}`; {}", suggest(&id, self.drafts.keys())));
        self.drafts.get_index_of(&id).ok_or_else(unknown)
    }

    /// Every row, in order, with groups flattened.
    pub fn rows(&self, environment: &Environment) -> Result<Vec<Row>> {
        let mut rows = Vec::with_capacity(self.drafts.len());
        self.flatten(&self.roots, &Inherited::default(), environment, &mut rows).map(|()| rows)
    }

    fn flatten(
        &self,
        level: &[usize],
        outer: &Inherited,
        environment: &Environment,
        rows: &mut Vec<Row>,
    ) -> Result<()> {
        for (id, draft) in level.iter().filter_map(|index| self.drafts.get_index(*index)) {
            let inherited = draft.inherit(id, outer, environment)?;
            match &draft.children {
                Some(children) => self.flatten(children, &inherited, environment, rows)?,
                None => rows.push(draft.row(id, inherited, &self.baseline, environment)?),
            }
        }
        Ok(())
    }

    /// The tree as a list of rows in YAML, with variables as written.
    pub fn dump(&self) -> String {
        let mut text = String::new();
        if self.baseline != Grant::default() {
            text = format!("# Every row is also granted {}\n", yaml::flow(&json!(self.baseline)));
        }
        self.dump_level(&self.roots, 0, &mut text);
        if self.roots.is_empty() { text + "[]\n" } else { text }
    }

    fn dump_level(&self, level: &[usize], indent: usize, text: &mut String) {
        for (id, draft) in level.iter().filter_map(|index| self.drafts.get_index(*index)) {
            let places: Vec<_> =
                draft.places.iter().map(|place| place.to_string().replace(char::is_control, " ")).collect();
            let mut lines =
                vec![format!("# from {}", places.join(", patched by ")), format!("- id: {}", yaml::flow(&json!(id)))];
            for (key, node) in &draft.keys {
                let value = if key == "plugin" {
                    plugin(node).map_or(node.json(), |at| json!(at.to_string()))
                } else {
                    node.json()
                };
                match &value {
                    Value::Object(entries) if entries.len() > 1 => {
                        lines.push(format!("  {key}:"));
                        let entry = |(key, value): (&String, _)| {
                            format!("    {}: {}", yaml::flow(&json!(key)), yaml::flow(value))
                        };
                        lines.extend(entries.iter().map(entry));
                    }
                    _ => lines.push(format!("  {key}: {}", yaml::flow(&value))),
                }
            }
            lines.extend(draft.children.as_ref().map(|_| "  rows:".into()));
            for line in lines {
                let _ = writeln!(text, "{:indent$}{line}", "");
            }
            self.dump_level(draft.children.as_deref().unwrap_or_default(), indent + 4, text);
        }
    }
}

impl Draft {
    /// The value of a key, where null is the same as leaving it out.
    fn given(&self, key: &str) -> Option<&Node> {
        self.keys.get(key).filter(|node| !node.is_null())
    }

    fn read<T: serde::de::DeserializeOwned + Default>(&self, key: &str) -> Result<T> {
        self.given(key).map_or_else(|| Ok(T::default()), |node| node.read(&format!("`{key}`")))
    }

    fn switch(&self, key: &str, environment: &Environment) -> Result<bool> {
        let Some(node) = self.given(key) else { return Ok(false) };
        match fill(node, environment)?.json().to_string().trim_matches('"').to_ascii_lowercase().as_str() {
            "true" | "1" => Ok(true),
            "false" | "0" | "" => Ok(false),
            _ => Err(node.place.error(format!("`{key}` takes true or false"))),
        }
    }

    fn inherit(&self, id: &str, outer: &Inherited, environment: &Environment) -> Result<Inherited> {
        let mut inherited = outer.clone();
        inherited.disabled = outer.disabled || self.switch("disabled", environment)?;
        for (interface, realm) in self.read::<BTreeMap<String, Value>>("isolate")? {
            match realm {
                // No label holds a space, so nobody can join a private realm by naming it.
                Value::Bool(true) => inherited.realms.insert(interface, format!("row {id}")),
                Value::Bool(false) => inherited.realms.remove(&interface),
                Value::String(label) if is_name(&label) => inherited.realms.insert(interface, label),
                _ => {
                    return Err(self.keys["isolate"].place.error(format!("a realm is `true` or a label; {NAME_FORM}")));
                }
            };
        }
        Ok(inherited)
    }

    fn row(&self, id: &str, inherited: Inherited, baseline: &Grant, environment: &Environment) -> Result<Row> {
        let Inherited { disabled, realms } = inherited;
        // A row that is switched off must not stop the start for want of a variable.
        let filled = |key| match self.given(key).map(|node| fill(node, environment)) {
            Some(Err(_)) if disabled => Ok(None),
            other => other.transpose(),
        };
        let config = filled("config")?;
        let granted = filled("grant")?.zip(self.given("grant")).map(|(filled, given)| Grant::usable(filled, given));
        let mut grant = granted.as_ref().map(Grant::read).transpose()?.unwrap_or_default();
        let mut written = self.given("grant").map_or_else(|| json!({}), Node::json);
        // In another file, a relative directory would mean another place.
        if !grant.dirs.is_empty() && self.keys["grant"].place.file.parent() != self.patch_file.parent() {
            written["dirs"] = literal(&json!(grant.dirs));
        }
        grant.extend(baseline);
        let sha256 = self.read::<Option<String>>("sha256")?.map(|hash| hash.to_ascii_lowercase());
        if sha256.as_ref().is_some_and(|hash| hash.len() != 64 || !hash.chars().all(|c| c.is_ascii_hexdigit())) {
            return Err(self.keys["sha256"].place.error("`sha256` takes 64 hexadecimal digits"));
        }
        let limits: Limits = self.read("limits")?;
        if limits.memory_mib == 0 || limits.cpu_ms == 0 {
            return Err(self.keys["limits"].place.error("a limit must be above zero"));
        }
        let when: Vec<String> = filled("when")?.map(|paths| paths.read("`when`")).transpose()?.unwrap_or_default();
        Ok(Row {
            id: id.into(),
            plugin: plugin(&self.keys["plugin"])?,
            sha256,
            config: config.as_ref().map_or_else(|| json!({}), Node::json),
            grant: grant.held_by(id, &self.patch_file, written),
            disabled,
            required: self.switch("required", environment)?,
            order: self.read("order")?,
            when: when.iter().map(|path| file::resolve(Path::new(""), path)).collect(),
            limits,
            realms,
            restrict: self.read("restrict")?,
            origin: Origin {
                places: self.places.clone(),
                config: config.map(Arc::new),
                unfilled_config: self.given("config").map(Node::json),
                patch_file: Some(self.patch_file.clone()),
            },
        })
    }
}

pub(crate) fn plugin(node: &Node) -> Result<PluginRef> {
    let written: String = node.read("`plugin`")?;
    if written.contains("://") {
        return Err(node.place.error("`plugin` takes a file; install from a URL with `tenon plugin add URL`"));
    }
    if written.contains('/') || written.to_ascii_lowercase().ends_with(".wasm") {
        return Ok(PluginRef::File(file::resolve(node.place.file.parent().unwrap_or(Path::new("/")), &written)));
    }
    if !is_name(&written) {
        return Err(node.place.error("`plugin` takes the name of a shipped plugin, or the path of a .wasm file"));
    }
    Ok(PluginRef::Shipped(written))
}
