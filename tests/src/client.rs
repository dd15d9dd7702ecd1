//! A JSON-RPC client of a process that serves on its standard streams.

use serde_json::{Value, json};

use crate::Running;

pub struct Client {
    pub process: Running,
    /// Every message that has been read, in order.
    pub received: Vec<Value>,
    last_id: u64,
}

impl Client {
    pub fn new(process: Running) -> Self {
        Self { process, received: Vec::new(), last_id: 0 }
    }

    #[track_caller]
    pub fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.process.send(format!("{message}\n"));
    }

    /// Sends a request, and returns its id.
    #[track_caller]
    pub fn ask(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send(json!({ "id": self.last_id, "method": method, "params": params }));
        self.last_id
    }

    /// Reads on until a message is the one that is wanted.
    #[track_caller]
    pub fn read_until(&mut self, mut is_wanted: impl FnMut(&Value) -> bool) -> Value {
        loop {
            let line = self.process.next_line();
            let Ok(message) = serde_json::from_str::<Value>(&line) else { panic!("stdout has the line {line:.500}") };
            self.received.push(message);
            if let Some(message) = self.received.last().filter(|message| is_wanted(message)) {
                return message.clone();
            }
        }
    }

    /// The response to a request, also if it has been read already.
    #[track_caller]
    pub fn response(&mut self, id: u64) -> Value {
        let answers = |message: &Value| message["id"] == id && message["method"].is_null();
        match self.received.iter().rfind(|message| answers(message)) {
            Some(response) => response.clone(),
            None => self.read_until(answers),
        }
    }

    /// The result of a request that must succeed.
    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.ask(method, params);
        let mut response = self.response(id);
        assert!(response["error"].is_null(), "{method} failed: {response}\n{}", self.process.stderr());
        response["result"].take()
    }

    /// Asserts that a request fails with this code, and with `text` in its message.
    #[track_caller]
    pub fn fails(&mut self, method: &str, params: Value, code: i32, text: &str) {
        let id = self.ask(method, params);
        let error = &self.response(id)["error"];
        assert!(error["code"] == code && error["message"].to_string().contains(text), "{method} gave {error}");
    }
}
