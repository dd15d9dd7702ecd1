//! A route's settings, as the user writes them and as an adapter receives them.

use serde::Deserialize;
use serde_json::{Map, Value};

/// From least to most thought.
pub const EFFORTS: [&str; 7] = ["off", "minimal", "low", "medium", "high", "xhigh", "max"];

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "a map with api, baseURL and models")]
pub struct Route {
    pub api: String,
    #[serde(rename = "baseURL")]
    pub base_url: String,
    pub api_key_env: Option<String>,
    /// A header that takes the bare key, in place of the protocol's own.
    pub api_key_header: Option<String>,
    pub display_name: Option<String>,
    pub headers: Map<String, Value>,
    pub models: Vec<Model>,
    /// What holds for each model that does not say otherwise.
    pub defaults: Model,
    /// Merged into each request.
    pub body: Map<String, Value>,
    pub compat: Compat,
    pub cache_retention: Retention,
    pub stream_idle_timeout_ms: Option<u64>,
    pub retry_policy: RetryPolicy,
    /// For an adapter that has settings of its own.
    pub options: Value,
    /// The router adds these two: the route's name, and the requested model over `defaults`.
    pub id: String,
    pub model: Model,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "a model, such as { id: NAME }")]
pub struct Model {
    pub id: String,
    pub name: Option<String>,
    pub description: Option<String>,
    pub context_window: Option<u32>,
    pub max_tokens: Option<u32>,
    pub input: Vec<Input>,
    pub reasoning_effort: Option<String>,
    /// The levels on offer: a list, a map to their spelling on the wire, or false for none.
    pub reasoning_efforts: Value,
    /// Dollars for a million tokens of `input`, `output`, `cacheRead` and `cacheWrite`.
    pub price: Value,
    /// The router merges these two into the route's.
    pub body: Map<String, Value>,
    pub compat: Compat,
}

#[derive(Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Input {
    Text,
    Image,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Retention {
    None,
    #[default]
    Short,
    Long,
}

/// How a server departs from its protocol.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Compat {
    pub thinking_format: Option<ThinkingFormat>,
    pub max_tokens_field: Option<String>,
    /// Two messages from the user's side may not follow each other.
    pub alternate_roles: bool,
    /// Call ids must be nine letters and digits.
    pub short_call_ids: bool,
    /// The server takes `prompt_cache_key`.
    pub prompt_cache_key: bool,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum ThinkingFormat {
    Openai,
    Deepseek,
    Openrouter,
    Gemini,
    Qwen,
    ChatTemplate,
    Adaptive,
    Budget,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct RetryPolicy {
    pub mode: RetryMode,
    pub max_retries: u32,
    /// The longest wait that a server may ask for.
    pub max_retry_after_ms: u64,
    pub backoff: Backoff,
}

#[derive(Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum RetryMode {
    Normal,
    Always,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Backoff {
    pub initial_delay_ms: u64,
    pub max_delay_ms: u64,
    pub jitter_ratio: f64,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self { mode: RetryMode::Normal, max_retries: 5, max_retry_after_ms: 60_000, backoff: Backoff::default() }
    }
}

impl Default for Backoff {
    fn default() -> Self {
        Self { initial_delay_ms: 500, max_delay_ms: 10_000, jitter_ratio: 0.1 }
    }
}

impl Route {
    /// The base URL without its query, a slash at its end, or an endpoint that was pasted with it.
    pub fn base(&self) -> &str {
        let base = self.base_url.trim().split('?').next().unwrap_or_default().trim_end_matches('/');
        ["/chat/completions", "/messages", "/responses"].iter().find_map(|path| base.strip_suffix(path)).unwrap_or(base)
    }

    pub fn url(&self, path: &str) -> String {
        let query = self.base_url.trim().split_once('?').map(|(_, query)| format!("?{query}"));
        format!("{}{path}{}", self.base(), query.unwrap_or_default())
    }

    pub fn idle_limit_ms(&self) -> u64 {
        self.stream_idle_timeout_ms.unwrap_or(300_000)
    }
}

impl Model {
    pub fn accepts_images(&self) -> bool {
        self.input.contains(&Input::Image)
    }

    /// The levels that may be asked for. A model that declares nothing is taken at the user's word.
    pub fn efforts(&self) -> Vec<&'static str> {
        let offered = |level: &&str| match &self.reasoning_efforts {
            Value::Array(levels) => levels.iter().any(|offered| offered == level),
            Value::Object(levels) => levels.contains_key(*level),
            declared => *declared != false || *level == "off",
        };
        EFFORTS.into_iter().filter(offered).collect()
    }

    /// How the server spells a level, or none if the model does not reason.
    pub fn spell<'a>(&'a self, level: Option<&'a str>) -> Option<&'a str> {
        let level = level.filter(|_| self.reasoning_efforts != false)?;
        Some(self.reasoning_efforts[level].as_str().unwrap_or(if level == "off" { "none" } else { level }))
    }
}
