//! Making and reading messages.

use crate::messages::{Block, CallConfig, Message, Source};

impl Block {
    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// The text blocks, a line each.
    pub fn join_text(blocks: &[Self]) -> String {
        blocks.iter().filter_map(Self::as_text).collect::<Vec<_>>().join("\n")
    }
}

impl CallConfig {
    /// From `ROUTE/MODEL` or `MODEL`, with nothing else set. An empty name means the user's default.
    pub fn named(name: &str) -> Self {
        let (provider, model) = name.split_once('/').unwrap_or(("", name));
        let (provider, model, stop) = (provider.into(), model.into(), Vec::new());
        Self { provider, model, reasoning_effort: None, temperature: None, max_tokens: None, stop, extra: None }
    }
}

impl Message {
    /// The log gives it an id.
    pub fn new(source: Source, content: Vec<Block>) -> Self {
        Self { id: String::new(), source, content, extra: None }
    }

    /// Text from this plugin's row.
    pub fn from_plugin(text: impl Into<String>) -> Self {
        Self::new(Source::Plugin(crate::context::row()), vec![Block::Text(text.into())])
    }

    pub fn text(&self) -> String {
        Block::join_text(&self.content)
    }
}
