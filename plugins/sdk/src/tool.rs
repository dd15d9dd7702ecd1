//! Tools whose schema comes from their argument type.
//!
//! ```ignore
//! #[derive(Deserialize, JsonSchema)]
//! struct Greet {
//!     /// Who to greet.
//!     name: String,
//! }
//!
//! impl Tool for Greet {
//!     const NAME: &str = "greet";
//!     const DESCRIPTION: &str = "Greet someone by name.";
//!
//!     fn run(self, _call: &Call) -> Result<Outcome> {
//!         Ok(format!("Hello, {}!", self.name).into())
//!     }
//! }
//!
//! tenon_sdk::export_tools!(Greet);
//! ```

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::messages::Block;
use crate::{Call, Error, Outcome, Registration, Result, Session, context};

/// The registry kind of tools.
pub const KIND: &str = "tools/tool";

/// A tool, implemented on the type of its arguments. The model reads the comments on the type's fields.
pub trait Tool: DeserializeOwned + JsonSchema {
    const NAME: &'static str;
    const DESCRIPTION: &'static str;
    /// Whether calls may overlap with those of other such tools.
    const PARALLEL: bool = false;
    /// It counts only if the plugin's grant cannot write, or may `vouch-read-only`.
    const READ_ONLY: bool = false;
    const TIMEOUT_MS: Option<u64> = None;

    /// The schema of the outcome's `value`, if it has one; see [`schema`].
    fn output() -> Option<Value> {
        None
    }

    /// An error becomes a failed result, which the model reads.
    fn run(self, call: &Call) -> Result<Outcome>;

    fn registration() -> Registration {
        let mut data = json!({
            "description": Self::DESCRIPTION,
            "parameters": schema::<Self>(),
            "parallel": Self::PARALLEL,
            "readOnly": Self::READ_ONLY,
        });
        for (key, value) in [("output", Self::output()), ("timeoutMs", Self::TIMEOUT_MS.map(Value::from))] {
            if let Some(value) = value {
                data[key] = value;
            }
        }
        Registration::new(KIND, Self::NAME, data)
    }

    fn invoke(call: &Call) -> Result<Outcome> {
        call.parse::<Self>()?.run(call)
    }
}

/// Exports a plugin that consists of [`Tool`]s, and embeds its `plugin.yml`.
///
/// `export_tools!(Read, Write; also = sections)` adds what `fn sections(config: &str) -> Result<Vec<Registration>>`
/// returns. A plugin that exports more names its own type and the other interfaces:
/// `export_tools!(Plugin: worker, prompt::fact => Read, Write)`.
#[macro_export]
macro_rules! export_tools {
    ($($tool:path),+ $(; also = $also:path)?) => {
        pub struct ToolPlugin;
        $crate::export_tools!(ToolPlugin: => $($tool),+ $(; also = $also)?);
    };
    ($plugin:ident: $($($interface:ident)::+),* => $($tool:path),+ $(; also = $also:path)?) => {
        impl $crate::lifecycle::Guest for $plugin {
            fn activate(_config: String) -> $crate::Result<Vec<$crate::Registration>> {
                let tools = [$(<$tool as $crate::Tool>::registration()),+];
                Ok(tools.into_iter()$(.chain($also(&_config)?))?.collect())
            }
        }

        impl $crate::tools::tool::Guest for $plugin {
            fn invoke(tool: &$crate::Entry, call: &$crate::Call) -> $crate::Result<$crate::Outcome> {
                let name = tool.name();
                $(if name == <$tool as $crate::Tool>::NAME {
                    return <$tool as $crate::Tool>::invoke(call);
                })+
                Err($crate::Error::not_found("UNKNOWN_TOOL", format!("this plugin has no tool named {name}")))
            }
        }

        $crate::export!($plugin: lifecycle, tools::tool $(, $($interface)::+)*);
    };
}

/// The JSON Schema of a type, with nothing that costs the model tokens and tells it nothing.
pub fn schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with_transform(RecursiveTransform(trim)).with(|settings| {
        settings.meta_schema = None;
        settings.inline_subschemas = true;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema.remove("description");
    // Some providers refuse an object without it.
    if schema.get("type").is_some_and(|kind| kind == "object") {
        schema.ensure_object().entry("properties").or_insert_with(|| json!({}));
    }
    schema.to_value()
}

fn trim(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else { return };
    schema.retain(|key, value| match key.as_str() {
        "format" => {
            !["int", "uint", "float", "double"].iter().any(|n| value.as_str().is_some_and(|f| f.starts_with(n)))
        }
        "default" => !value.is_null(),
        _ => true,
    });
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
    // An optional property is simply not required. The tool runtime reads null there as left out.
    let required = schema.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
    let properties = schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten();
    for (_, property) in properties.filter(|(name, _)| !required.iter().any(|listed| listed == *name)) {
        if let Some(Value::Array(values)) = property.get_mut("enum") {
            values.retain(|value| !value.is_null());
        }
        if let Some([kind, null]) = property.get("type").and_then(Value::as_array).map(Vec::as_slice)
            && null == "null"
        {
            property["type"] = kind.clone();
        }
    }
}

/// The data of a tool's entry, apart from its schemas.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Traits {
    pub parallel: bool,
    /// What the tool says of itself; see [`is_read_only`].
    pub read_only: bool,
    pub timeout_ms: Option<u64>,
    pub runs_code: bool,
}

/// Whether a tool says that it changes nothing, and its row's grant bears that out.
pub fn is_read_only(tool: &crate::registry::EntryInfo) -> bool {
    let claimed = serde_json::from_str::<Traits>(&tool.data).is_ok_and(|traits| traits.read_only);
    let Ok(Value::Object(grant)) = serde_json::from_str(&tool.grant) else { return false };
    // A callee acts on its own grant, so any call may write. So may a key that this version does not know.
    let cannot_write = grant.iter().all(|(key, allowed)| match key.as_str() {
        "provide" | "listen" | "read" | "env" | "settings" | "names" | "may" => true,
        "dirs" => allowed.as_array().is_some_and(|dirs| dirs.iter().all(|dir| dir.get("read").is_some())),
        _ => allowed.as_array().is_some_and(Vec::is_empty),
    });
    claimed && (cannot_write || tool.may("vouch-read-only"))
}

/// Removes each property that is null. Many models write null for a parameter that they mean to leave out.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(properties) => {
            properties.retain(|_, value| !value.is_null());
            properties.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

impl Call {
    /// The arguments. None at all read as an empty object, and null as left out where `T` has no place for it.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        let mut arguments = self.json()?;
        T::deserialize(&arguments).or_else(|_| {
            drop_nulls(&mut arguments);
            T::deserialize(&arguments)
                .map_err(|error| Error::invalid("INVALID_ARGS", format!("invalid arguments: {error}")))
        })
    }

    /// The arguments, as they are.
    pub fn json(&self) -> Result<Value> {
        let arguments = self.arguments();
        crate::parse_bounded(if arguments.trim().is_empty() { "{}" } else { arguments.as_str() }).map_err(|error| {
            Error::invalid("INVALID_ARGS", format!("the arguments are not JSON ({error}); send the whole call again"))
        })
    }

    /// The session that the call is made in.
    pub fn session(&self) -> Result<Session> {
        context::current_session().ok_or_else(|| Error::unavailable("NO_SESSION", "this tool needs a session"))
    }
}

impl Outcome {
    pub fn new(content: Vec<Block>) -> Self {
        Self { content, error: None, value: None, meta: None, contexts: Vec::new(), concludes_turn: false, extra: None }
    }

    pub fn text(text: impl Into<String>) -> Self {
        Self::new(vec![Block::Text(text.into())])
    }

    /// Adds what a program that calls the tool gets in place of the text.
    pub fn with_value(self, value: &impl Serialize) -> Result<Self> {
        Ok(Self { value: Some(serde_json::to_string(value)?), ..self })
    }

    /// Adds what front ends show, such as a diff.
    pub fn with_meta(self, meta: &impl Serialize) -> Result<Self> {
        Ok(Self { meta: Some(serde_json::to_string(meta)?), ..self })
    }

    /// Adds a note that reaches the model after all results of the step.
    pub fn with_context(mut self, note: impl Into<String>) -> Self {
        self.contexts.push(note.into());
        self
    }
}

impl From<String> for Outcome {
    fn from(text: String) -> Self {
        Self::text(text)
    }
}

impl From<&str> for Outcome {
    fn from(text: &str) -> Self {
        Self::text(text)
    }
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        let text = format!("Error: {error}");
        Self { error: Some(error), ..Self::text(text) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_grant_that_cannot_write_bears_out_read_only() {
        let counts = |data: &str, grant: Value| {
            let (name, row, data, grant) = ("look".into(), "own".into(), data.into(), grant.to_string());
            is_read_only(&crate::registry::EntryInfo { name, data, row, grant })
        };
        let claim = r#"{"readOnly": true}"#;
        assert!(counts(claim, json!({"provide": ["tools/tool"], "read": ["*"], "call": []})));
        assert!(!counts("{}", json!({})));
        for key in ["call", "append", "http", "programs", "editSettings", "newer"] {
            assert!(!counts(claim, json!({key: ["x"]})), "{key}");
        }
        assert!(counts(claim, json!({"dirs": [{"read": "/data"}]})));
        assert!(!counts(claim, json!({"dirs": [{"read": "/data"}, {"write": "/out"}]})));
    }
}
