//! A workspace's own patch file, which counts only once the user has trusted it.
//!
//! Trusting copies the file, and the plugins that it names, into the home. Only the copies are used,
//! so neither a `git pull` nor an agent can change what runs.

use std::fs;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::error::{Error, Result};
use crate::grant::Grant;
use crate::home::Home;
use crate::patch_file::mentions;
use crate::row::PluginRef;
use crate::variables::fill;
use crate::yaml::{Node, Shape};
use crate::{file, tree};

pub(crate) const MAX_PLUGIN_BYTES: u64 = 128 << 20;

#[derive(Debug, Clone)]
pub struct Workspace {
    patch: PathBuf,
    copies: PathBuf,
}

/// What the user is asked to trust.
pub struct Proposal {
    pub text: String,
    /// Each grant in it, with the row that would get it.
    pub grants: Vec<(String, Grant)>,
    plugins: Vec<(PathBuf, Vec<u8>)>,
}

impl Workspace {
    /// None for the directory whose `.tenon` is the home itself.
    pub fn at(home: &Home, directory: &Path) -> Option<Self> {
        let own = directory.join(".tenon");
        let is_home = own.canonicalize().is_ok_and(|own| own == home.root());
        (!is_home)
            .then(|| Self { patch: own.join("patch.yml"), copies: home.root().join("trusted").join(hash(directory)) })
    }

    pub fn patch(&self) -> &Path {
        &self.patch
    }

    pub fn propose(&self) -> Result<Proposal> {
        let text = self.text()?.ok_or_else(|| Error::io("read", &self.patch, "there is no such file"))?;
        let root = Node::parse(&self.patch, &text)?;
        root.items("a patch file")?;
        let (mut grants, mut plugins) = (Vec::new(), Vec::new());
        for (_, node) in mentions(&root) {
            if let Some(grant) = node.get("grant").or(node.get("baseline")) {
                let holder = node.get("id").map_or(Ok("every row".into()), |id| id.read("`id`"))?;
                grants.push((holder, Grant::read(&fill(grant, &|name| std::env::var(name).ok())?)?));
            }
            if let Some(path) = plugin_file(node) {
                if fs::metadata(&path).is_ok_and(|stat| !stat.is_file() || stat.len() > MAX_PLUGIN_BYTES) {
                    return Err(Error::io("read", &path, "a plugin is a regular file of at most 128 MiB"));
                }
                plugins.push((self.copy_of(&path), fs::read(&path).map_err(|cause| Error::io("read", &path, cause))?));
            }
        }
        Ok(Proposal { text, grants, plugins })
    }

    pub fn trust(&self, proposal: Proposal) -> Result<()> {
        proposal.plugins.iter().try_for_each(|(path, bytes)| file::replace(path, bytes))?;
        file::replace(&self.trusted_patch(), proposal.text.as_bytes())
    }

    /// False if it was not trusted.
    pub fn revoke(&self) -> Result<bool> {
        let was_trusted = self.copies.exists();
        if was_trusted {
            fs::remove_dir_all(&self.copies).map_err(|cause| Error::io("delete", &self.copies, cause))?;
        }
        Ok(was_trusted)
    }

    pub(crate) fn trusted_patch(&self) -> PathBuf {
        self.copies.join("patch.yml")
    }

    /// The patches as they were trusted, and a notice if the workspace now holds something else.
    pub(crate) fn layer(&self) -> Result<(Option<Node>, Option<String>)> {
        let notice = |state: &str| format!("{} {state}; to review it, run `tenon plugin trust`", self.patch.display());
        let Some(text) = file::read(&self.trusted_patch())? else {
            return Ok((None, self.patch.exists().then(|| notice("is ignored until you trust it"))));
        };
        if !self.patch.exists() {
            return Ok((None, None));
        }
        let mut root = Node::parse(&self.patch, &text)?;
        let mut changed = self.text().ok().flatten() != Some(text);
        let plugins: Vec<_> =
            mentions(&root).into_iter().filter_map(|(at, node)| Some((at, plugin_file(node)?))).collect();
        for (at, path) in plugins {
            let (copy, modified) =
                (self.copy_of(&path), |path: &Path| fs::metadata(path).and_then(|stat| stat.modified()).ok());
            changed |= modified(&path) > modified(&copy);
            if let Some(node) = root.at_mut(&[at, vec!["plugin".into()]].concat()) {
                node.shape = Shape::Scalar(copy.to_string_lossy().into());
            }
        }
        Ok((
            Some(root),
            changed.then(|| notice("or one of its plugins has changed, and what you trusted stays in force")),
        ))
    }

    /// A link in a workspace could lead to something that never ends, such as standard input.
    fn text(&self) -> Result<Option<String>> {
        if self.patch.is_file() { file::read(&self.patch) } else { Ok(None) }
    }

    fn copy_of(&self, plugin: &Path) -> PathBuf {
        self.copies.join(hash(plugin) + ".wasm")
    }
}

pub(crate) fn plugin_file(row: &Node) -> Option<PathBuf> {
    match tree::plugin(row.get("plugin")?) {
        Ok(PluginRef::File(path)) => Some(path),
        _ => None,
    }
}

pub(crate) fn hash(path: &Path) -> String {
    hex::encode(&Sha256::digest(path.as_os_str().as_encoded_bytes())[..16])
}
