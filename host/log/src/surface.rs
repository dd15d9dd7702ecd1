//! The surface, which is the messages that the model sees, and the requests made from it.
//!
//! A `Surface` is a length and a list that its clones share. The list only grows at its end, and a
//! replacement copies it, so a clone is a snapshot that costs nothing to take. Messages are held as
//! the very text that is stored, which is also what is hashed.

use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use crate::{Message, Result};

type Hash = [u8; 32];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Node {
    pub seq: u64,
    pub(crate) json: Arc<RawValue>,
    /// For a tool result, the turn and step of its call.
    pub(crate) result_in: Option<(u32, u32)>,
}

impl Node {
    pub fn message(&self) -> Result<Message> {
        Ok(serde_json::from_str(self.json.get())?)
    }

    pub fn bytes(&self) -> u64 {
        self.json.get().len() as u64
    }
}

#[derive(Clone, Default)]
pub(crate) struct Surface {
    list: Arc<Mutex<List>>,
    pub len: usize,
    pub bytes: u64,
}

#[derive(Default)]
struct List {
    nodes: Vec<Node>,
    /// The hash of each prefix, as far as anyone has asked.
    hashes: Vec<Hash>,
}

impl Surface {
    /// Only the newest clone may grow; what lies past its length is left from a refused batch.
    pub fn push(&mut self, node: Node) {
        let mut list = self.list.lock();
        list.nodes.truncate(self.len);
        list.hashes.truncate(self.len);
        self.len += 1;
        self.bytes += node.bytes();
        list.nodes.push(node);
    }

    pub fn replace(&mut self, span: RangeInclusive<usize>, node: Node) {
        if Arc::get_mut(&mut self.list).is_none() {
            let shared = self.list.lock();
            let copy = List { nodes: shared.nodes.clone(), hashes: shared.hashes.clone() };
            drop(shared);
            self.list = Arc::new(Mutex::new(copy));
        }
        let mut list = self.list.lock();
        list.nodes.truncate(self.len);
        list.hashes.truncate(*span.start());
        self.bytes += node.bytes();
        self.bytes -= list.nodes.splice(span, [node]).map(|old| old.bytes()).sum::<u64>();
        self.len = list.nodes.len();
    }

    pub fn view<T>(&self, look: impl FnOnce(&[Node]) -> T) -> T {
        look(&self.list.lock().nodes[..self.len])
    }

    pub fn nodes(&self, start: usize, max: usize) -> Vec<Node> {
        self.view(|nodes| nodes.iter().skip(start).take(max).cloned().collect())
    }

    fn prefix_hash(&self, length: usize) -> Hash {
        let List { nodes, hashes } = &mut *self.list.lock();
        for node in nodes.iter().take(length).skip(hashes.len()) {
            hashes.push(chain(hashes.last().copied().unwrap_or_default(), node));
        }
        length.checked_sub(1).map_or_else(Hash::default, |last| hashes[last])
    }
}

fn chain(before: Hash, node: &Node) -> Hash {
    Sha256::new().chain_update(before).chain_update(node.json.get()).finalize().into()
}

/// Everything in a request but its messages, as it is stored.
#[derive(Debug)]
pub(crate) struct Header {
    pub json: Box<RawValue>,
    hash: OnceLock<Hash>,
    config: OnceLock<Value>,
}

impl Header {
    pub fn new(json: &RawValue) -> Arc<Self> {
        Arc::new(Self { json: json.to_owned(), hash: OnceLock::new(), config: OnceLock::new() })
    }

    fn hash(&self) -> &Hash {
        self.hash.get_or_init(|| Sha256::digest(self.json.get()).into())
    }
}

/// An immutable snapshot of a header and messages. Only the log makes one.
#[derive(Clone)]
pub struct Request {
    pub(crate) header: Arc<Header>,
    pub(crate) surface: Surface,
    /// How many of the surface's messages it starts with.
    pub(crate) keep: usize,
    pub(crate) add: Arc<[Node]>,
    pub(crate) purpose: Option<String>,
}

impl Request {
    pub fn header(&self) -> &RawValue {
        &self.header.json
    }

    pub fn header_hash(&self) -> String {
        hex::encode(self.header.hash())
    }

    /// The header's `config`.
    pub fn config(&self) -> &Value {
        #[derive(Deserialize)]
        struct Part {
            config: Value,
        }
        let parse = || serde_json::from_str(self.header().get()).map_or(Value::Null, |part: Part| part.config);
        self.header.config.get_or_init(parse)
    }

    pub fn purpose(&self) -> Option<&str> {
        self.purpose.as_deref()
    }

    pub fn length(&self) -> usize {
        self.keep + self.add.len()
    }

    pub fn messages(&self, start: usize, max: usize) -> Result<Vec<Message>> {
        let kept = self.surface.nodes(start, max.min(self.keep.saturating_sub(start)));
        let added = self.add.iter().skip(start.saturating_sub(self.keep));
        kept.iter().chain(added).take(max).map(Node::message).collect()
    }

    /// Equal for requests whose first `length` messages are equal.
    pub fn prefix_hash(&self, length: usize) -> String {
        hex::encode(self.prefix(length))
    }

    /// What `request/sent` records.
    pub fn hash(&self) -> String {
        hex::encode(Sha256::new().chain_update(self.header.hash()).chain_update(self.prefix(self.length())).finalize())
    }

    fn prefix(&self, length: usize) -> Hash {
        let kept = self.surface.prefix_hash(length.min(self.keep));
        self.add.iter().take(length.saturating_sub(self.keep)).fold(kept, chain)
    }
}
