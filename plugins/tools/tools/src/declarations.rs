//! Tools as TypeScript declarations, for a model that calls them from a program. What has no form there is `any`.

use serde_json::Value;

use crate::catalog::Definition;

const MAX_DEPTH: usize = 12;
/// References can make a small schema a huge type.
const MAX_TYPES: usize = 2000;

/// Without `explained`, the model is taken to have read the tools' own descriptions.
pub fn declare<'a>(tools: impl Iterator<Item = &'a Definition>, explained: bool) -> String {
    let mut text = String::from("```ts\ndeclare const tools: {\n");
    for tool in tools {
        let render = |root| Renderer { root, explained, left: MAX_TYPES }.kind(root, 0);
        let result = tool
            .output
            .as_ref()
            .map_or("string".into(), |root| Renderer { root, explained: true, left: MAX_TYPES }.kind(root, 0));
        if explained {
            text += &format!("  {}\n", comment(&tool.description).trim_end());
        }
        let mark = if tool.parallel { " // parallel" } else { "" };
        text += &format!("  {}(args: {}): Promise<{result}>;{mark}\n", key(&tool.name), render(&tool.parameters));
    }
    text + "};\n```"
}

struct Renderer<'a> {
    root: &'a Value,
    explained: bool,
    left: usize,
}

impl Renderer<'_> {
    fn kind(&mut self, schema: &Value, depth: usize) -> String {
        if depth > MAX_DEPTH || self.left == 0 {
            return "any".into();
        }
        self.left -= 1;
        let target = schema["$ref"].as_str().and_then(|path| self.root.pointer(path.strip_prefix('#')?));
        let variants = schema["oneOf"].as_array().or(schema["anyOf"].as_array());
        let choices = if let Some(target) = target {
            // A type that contains itself is cut short after a few rounds.
            vec![self.kind(target, depth + 3)]
        } else if let Some(value) = schema.get("const") {
            vec![value.to_string()]
        } else if let Some(values) = schema["enum"].as_array() {
            values.iter().map(Value::to_string).collect()
        } else if let Some(variants) = variants.filter(|_| schema["properties"].is_null()) {
            variants.iter().map(|variant| self.kind(variant, depth + 1)).collect()
        } else if let Some(names) = schema["type"].as_array() {
            names.iter().map(|name| self.named(name, schema, depth)).collect()
        } else {
            vec![self.named(&schema["type"], schema, depth)]
        };
        if choices.is_empty() { "never".into() } else { choices.join(" | ") }
    }

    fn named(&mut self, name: &Value, schema: &Value, depth: usize) -> String {
        match (name.as_str(), schema["properties"].as_object()) {
            (Some(name @ ("string" | "number" | "boolean" | "null")), _) => name.into(),
            (Some("integer"), _) => "number".into(),
            (Some("array"), _) => match self.kind(&schema["items"], depth + 1) {
                item if item.contains('|') => format!("({item})[]"),
                item => item + "[]",
            },
            (Some("object") | None, Some(properties)) => {
                let fields = Vec::from_iter(properties.iter().map(|(name, property)| {
                    let required = schema["required"].as_array().is_some_and(|names| names.iter().any(|it| it == name));
                    let words = property["description"].as_str().filter(|_| self.explained).unwrap_or_default();
                    let mark = if required { "" } else { "?" };
                    format!("{}{}{mark}: {}", comment(words), key(name), self.kind(property, depth + 1))
                }));
                format!("{{{}}}", fields.join("; "))
            }
            (Some("object"), None) => {
                format!("Record<string, {}>", self.kind(&schema["additionalProperties"], depth + 1))
            }
            _ => "any".into(),
        }
    }
}

fn key(name: &str) -> String {
    let plain = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    if plain { name.into() } else { Value::from(name).to_string() }
}

fn comment(words: &str) -> String {
    if words.is_empty() {
        String::new()
    } else {
        format!("/** {} */ ", words.replace("*/", "*\\/").replace("```", "`"))
    }
}
