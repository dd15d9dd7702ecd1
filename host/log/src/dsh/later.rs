//! What versions 2 to 4 of dsh's format say in another way than tenon's does.

use serde_json::{Map, Value, json};

use super::take;
use crate::{Error, Result};

#[derive(Default)]
pub(super) struct Later {
    /// dsh's surface: each node's seq, and whether tenon's has it too.
    surface: Vec<(u64, bool)>,
    /// The header only says that there is a seed.
    pub seed_length: u64,
}

impl Later {
    pub fn convert(&mut self, event: &mut Map<String, Value>) -> Result<()> {
        let seq = event.get("seq").and_then(Value::as_u64).unwrap_or_default();
        let kind = event.get("type").and_then(Value::as_str).unwrap_or_default().to_owned();
        let Some(data) = event.get_mut("data") else { return Ok(()) };
        if kind == "session/end-seed" && data["inherited"] == true {
            self.seed_length = seq;
        }
        if let Some(Value::Object(message)) = data.get_mut("message").filter(|message| message["role"] == "tool") {
            let (call, failed) = (take(message, "toolCallId"), take(message, "isError") == true);
            let content = take(message, "content");
            let block = json!({"type": "tool-result", "toolCallId": call, "content": content, "isError": failed});
            message.extend([("role".into(), json!("user")), ("content".into(), json!([block]))]);
        }
        // dsh's prompt, and its changes of tools, stay in the log. The model gets tenon's own.
        let is_message = !matches!(&*kind, "system/message" | "developer/message");
        let is_shown = is_message && !(kind == "assistant/message" && data["message"]["content"] == json!([]));
        let Some(op) = event.shift_remove("surfaceOp") else { return Ok(()) };
        let op = self.place(&op, (seq, is_shown))?;
        event.extend(is_message.then(|| ("surfaceOp".into(), op)));
        Ok(())
    }

    /// Puts a node on dsh's surface, and returns the operation that does the same on tenon's.
    fn place(&mut self, op: &Value, node: (u64, bool)) -> Result<Value> {
        if op == "append" {
            self.surface.push(node);
            return Ok(op.clone());
        }
        let position = |keys: [&str; 2]| {
            let wanted = keys.iter().find_map(|key| op[key].as_u64())?;
            self.surface.iter().position(|(seq, _)| *seq == wanted)
        };
        let span = position(["startSeq", "start"]).zip(position(["endSeq", "end"])).filter(|(start, end)| start <= end);
        let (start, end) = span.ok_or_else(|| Error::ill_formed("its surfaceOp names no span of the surface"))?;
        let gone = self.surface.splice(start..=end, [node]);
        Ok(match &Vec::from_iter(gone.filter_map(|(seq, is_shown)| is_shown.then_some(seq)))[..] {
            [] => json!("append"),
            shown @ [first, ..] => json!({"op": "replace", "start": first, "end": shown.last()}),
        })
    }
}
