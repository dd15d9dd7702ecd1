//! Messages as lines of JSON.

use std::fmt::{Display, Write};

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tenon_sdk::{Error, ErrorKind, Result, stdio};

pub const MAX_LINE_BYTES: u32 = 32 << 20;
pub const UNKNOWN_METHOD: &str = "UNKNOWN_METHOD";

/// A request's id, as the JSON text that the client wrote. A notification has none, and gets no answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Id(Option<String>);

impl Id {
    pub fn is_notification(&self) -> bool {
        self.0.is_none()
    }

    pub fn is(&self, id: &RawValue) -> bool {
        self.0.as_deref() == Some(id.get())
    }
}

pub struct Request {
    pub id: Id,
    pub method: String,
    params: Option<Box<RawValue>>,
}

impl Request {
    /// Absent parameters read as an empty object.
    pub fn params<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        tenon_sdk::parse_bounded(self.params.as_ref().map_or("{}", |params| params.get())).map_err(|cause| {
            Error::invalid("INVALID_PARAMS", format!("the params of {} are not valid: {cause}", self.method))
        })
    }
}

pub fn unknown_method(method: &str) -> Error {
    Error::invalid(UNKNOWN_METHOD, format!("there is no method {method:.200}"))
}

pub enum Incoming {
    Blank,
    Request(Request),
    /// The outcome is an object with `result` or `error`.
    Response {
        id: String,
        outcome: String,
    },
}

pub enum Unreadable {
    NotJson(String),
    NotRpc(Id, &'static str),
    TooLong,
}

/// Its parts stay text, so that a fault inside one can still be answered under the request's id.
#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    jsonrpc: Option<&'a RawValue>,
    #[serde(borrow, default, deserialize_with = "even_null")]
    id: Option<&'a RawValue>,
    #[serde(borrow)]
    method: Option<&'a RawValue>,
    params: Option<Box<RawValue>>,
    #[serde(borrow, default, deserialize_with = "even_null")]
    result: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

fn even_null<'a, D: Deserializer<'a>>(deserializer: D) -> Result<Option<&'a RawValue>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

pub fn parse(line: &[u8]) -> Result<Incoming, Unreadable> {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
    if line.is_empty() {
        return Ok(Incoming::Blank);
    }
    let json: &RawValue = serde_json::from_slice(line).map_err(|error| Unreadable::NotJson(error.to_string()))?;
    let unknown = || Id(Some("null".into()));
    let envelope = line.starts_with(b"{").then(|| serde_json::from_str(json.get()).ok()).flatten();
    let Some(Envelope { jsonrpc, id, method, params, result, error }) = envelope else {
        return Err(Unreadable::NotRpc(unknown(), "a line must be one object, with each key once"));
    };
    let id = id.map(RawValue::get);
    if id.is_some_and(|id| id.starts_with(['{', '[', 't', 'f'])) {
        return Err(Unreadable::NotRpc(unknown(), "an id must be a string or a number"));
    }
    let refuse = |why| Err(Unreadable::NotRpc(id.map_or_else(unknown, |id| Id(Some(id.into()))), why));
    let outcome = match (method.map(|method| serde_json::from_str(method.get())), error, result) {
        (Some(_), ..) if jsonrpc.is_none_or(|version| version.get() != r#""2.0""#) => {
            return refuse(r#"a request must have "jsonrpc": "2.0""#);
        }
        (Some(Ok(method)), ..) => return Ok(Incoming::Request(Request { id: Id(id.map(Into::into)), method, params })),
        (None, Some(error), _) => format!(r#"{{"error":{error}}}"#),
        (None, None, Some(result)) => format!(r#"{{"result":{result}}}"#),
        _ => return refuse("a request must have a method, which is a string"),
    };
    Ok(Incoming::Response { id: id.unwrap_or_default().trim_matches('"').into(), outcome })
}

/// Messages that go out in one write.
#[derive(Default)]
pub struct Outbox(String);

impl Outbox {
    pub fn respond(&mut self, id: &Id, outcome: Result<Value>) {
        match (&id.0, outcome) {
            (None, _) => {}
            (Some(id), Ok(result)) => self.line(format_args!(r#""id":{id},"result":{result}"#)),
            (Some(id), Err(error)) => {
                let code = match error.kind {
                    _ if error.code == UNKNOWN_METHOD => -32601,
                    ErrorKind::Invalid => -32602,
                    ErrorKind::NotFound => -32002,
                    ErrorKind::Cancelled => -32800,
                    _ => -32603,
                };
                self.fail(id, code, &error.code, &error.message);
            }
        }
    }

    /// `params` displays as JSON.
    pub fn notify(&mut self, method: &str, params: impl Display) {
        self.line(format_args!(r#""method":"{method}","params":{params}"#));
    }

    pub(crate) fn request(&mut self, id: &str, method: &str, params: &Value) {
        self.line(format_args!(r#""id":"{id}","method":"{method}","params":{params}"#));
    }

    pub(crate) fn refuse(&mut self, unreadable: Unreadable) {
        match unreadable {
            Unreadable::NotJson(cause) => {
                self.fail("null", -32700, "INVALID_JSON", &format!("the line is not JSON: {cause}"));
            }
            Unreadable::NotRpc(Id(id), why) => self.fail(&id.unwrap_or_default(), -32600, "INVALID_REQUEST", why),
            Unreadable::TooLong => {
                let message = format!("a line longer than {} MiB was skipped; send less at once", MAX_LINE_BYTES >> 20);
                self.fail("null", -32600, "LINE_TOO_LONG", &message);
            }
        }
    }

    fn fail(&mut self, id: &str, number: i32, code: &str, message: &str) {
        let error = json!({ "code": number, "message": message, "data": { "code": code } });
        self.line(format_args!(r#""id":{id},"error":{error}"#));
    }

    fn line(&mut self, members: impl Display) {
        let _ = writeln!(self.0, r#"{{"jsonrpc":"2.0",{members}}}"#);
    }

    /// A client that has stopped listening is no failure: it ends the server.
    pub fn send(&mut self) -> Result<()> {
        let lines = std::mem::take(&mut self.0);
        if lines.is_empty() {
            return Ok(());
        }
        match crate::despite_swap(|| stdio::stdout().write(lines.as_bytes())) {
            Err(error) if error.code == "CLOSED" => crate::stop().or(Ok(())),
            written => written,
        }
    }
}
