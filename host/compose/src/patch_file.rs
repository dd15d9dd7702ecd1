//! Changes that commands make to a user's patch files.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::error::Result;
use crate::yaml::{Node, Shape};
use crate::{edit, file};

/// One change to one file. It can be tried with `Composer::with_edits` before it is saved.
#[derive(Debug, Clone)]
pub struct Edit {
    pub file: PathBuf,
    pub id: String,
    pub change: Change,
}

/// Values are as they will be written, so text from a plugin must have passed through `literal`.
#[derive(Debug, Clone)]
pub enum Change {
    /// A new row, with these keys after its id.
    Insert(Vec<(&'static str, Value)>),
    /// Sets keys where the file last names the row, or else in a new patch.
    Amend(Vec<(&'static str, Value)>),
    /// Deletes all that the file says about the row.
    Remove,
}

impl Edit {
    /// Whether the file says anything about the row.
    pub fn finds_row(&self) -> Result<bool> {
        Ok(self.last_mention(&file::read(&self.file)?.unwrap_or_default())?.is_some())
    }

    pub(crate) fn apply(&self, text: &str) -> Result<String> {
        let row = |keys: &[(&str, Value)]| Value::from_iter([("id", json!(self.id))].iter().chain(keys).cloned());
        match (&self.change, self.last_mention(text)?) {
            (Change::Insert(keys), _) => self.append(text, json!({ "insert": [row(keys)] })),
            (Change::Amend(keys), None) => self.append(text, row(keys)),
            (Change::Amend(keys), Some(path)) => keys.iter().try_fold(text.to_string(), |text, (key, value)| {
                edit::set(&self.file, &text, &[path.as_slice(), &[key.to_string()]].concat(), Some(value.clone()))
            }),
            (Change::Remove, _) => {
                let mut text = text.to_string();
                while let Some(mut path) = self.last_mention(&text)? {
                    let root = Node::parse(&self.file, &text)?;
                    // An `insert` goes with its last row.
                    if path.len() == 3 && root.at(&path[..2]).is_some_and(|rows| rows.get("1").is_none()) {
                        path.truncate(1);
                    }
                    text = edit::set(&self.file, &text, &path, None)?;
                }
                Ok(text)
            }
        }
    }

    fn append(&self, text: &str, patch: Value) -> Result<String> {
        let root = Node::parse(&self.file, text)?;
        edit::put(
            &root,
            text,
            root.items("a patch file")?.iter().map(Node::json).collect(),
            &[root.items("")?.len().to_string()],
            Some(patch),
        )
    }

    fn last_mention(&self, text: &str) -> Result<Option<Vec<String>>> {
        let root = Node::parse(&self.file, text)?;
        let names_row =
            |node: &Node| node.get("id").is_some_and(|id| id.json() == self.id) && node.get("insert").is_none();
        Ok(mentions(&root).into_iter().rfind(|(_, node)| names_row(node)).map(|(path, _)| path))
    }
}

/// Every patch and every inserted row in a file, in order, each with its path from the top.
pub(crate) fn mentions(patches: &Node) -> Vec<(Vec<String>, &Node)> {
    let Shape::List(items) = &patches.shape else { return Vec::new() };
    let mut found = Vec::new();
    for (index, item) in items.iter().enumerate() {
        found.push((vec![index.to_string()], item));
        for key in ["insert", "rows"] {
            let inner = item.get(key).map(mentions).unwrap_or_default().into_iter();
            found.extend(inner.map(|(path, node)| ([vec![index.to_string(), key.into()], path].concat(), node)));
        }
    }
    found
}

/// How a patch file names `plugin`: relative if it lies beneath, so that a home can be moved.
pub fn written_path(patch_file: &Path, plugin: &Path) -> Value {
    let relative = patch_file.parent().and_then(|directory| plugin.strip_prefix(directory).ok());
    relative.unwrap_or(plugin).to_string_lossy().into()
}
