//! A running `tenon web`, and a plain client for it. Requests are HTTP/1.0, so that a body ends with its connection.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::{PATIENCE, Running, Tenon};

pub struct Server {
    pub process: Running,
    pub client: Client,
}

#[derive(Clone)]
pub struct Client {
    /// As `127.0.0.1:PORT`.
    pub authority: String,
    pub token: String,
}

impl Server {
    /// On a free port.
    #[track_caller]
    pub fn start(tenon: &Tenon, options: &[&str]) -> Self {
        let mut process = tenon.spawn(&[&["web", "--no-open", "--port", "0"], options].concat());
        let line = process.next_line();
        let (authority, token) = line.strip_prefix("http://").and_then(|rest| rest.split_once("/?token=")).unwrap();
        Self { client: Client { authority: authority.into(), token: token.into() }, process }
    }
}

impl std::ops::Deref for Server {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Client {
    pub fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(&self.authority).unwrap();
        stream.set_read_timeout(Some(*PATIENCE)).unwrap();
        stream
    }

    /// `line` is such as `GET /api/info`. `headers` replace the usual ones, and an empty value leaves one out.
    pub fn send(&self, line: &str, headers: &[(&str, &str)], body: &[u8]) -> Response {
        let (bearer, length) = (format!("Bearer {}", self.token), body.len().to_string());
        let usual = [
            ("host", &*self.authority),
            ("authorization", &bearer),
            ("content-type", "application/json"),
            ("content-length", &length),
        ];
        let usual = usual.iter().filter(|(name, _)| headers.iter().all(|(given, _)| given != name));
        let fields = usual.chain(headers).filter(|(_, value)| !value.is_empty());
        let fields: String = fields.map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let mut stream = self.connect();
        stream.write_all(&[format!("{line} HTTP/1.0\r\n{fields}\r\n").as_bytes(), body].concat()).unwrap();
        Response::read(stream)
    }

    pub fn ask(&self, line: &str) -> Response {
        self.send(line, &[], &[])
    }

    pub fn tell(&self, line: &str, body: Value) -> Response {
        self.send(line, &[], body.to_string().as_bytes())
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.ask(&format!("GET {path}")).json(200)
    }

    pub fn upload(&self, line: &str, component: &str) -> Response {
        self.send(line, &[("content-type", "application/wasm")], &std::fs::read(component).unwrap())
    }

    /// Makes the session if need be, and sends it a message.
    #[track_caller]
    pub fn say(&self, session: &str, text: &str) -> Value {
        self.tell("POST /api/sessions", json!({ "id": session }));
        self.tell(&format!("POST /api/sessions/{session}/messages"), json!({ "text": text })).json(202)
    }

    #[track_caller]
    pub fn follow(&self, session: &str, query: &str) -> Stream {
        self.ask(&format!("GET /api/sessions/{session}/events?{query}")).stream()
    }
}

pub struct Response {
    pub status: u16,
    head: Vec<String>,
    body: BufReader<TcpStream>,
}

impl Response {
    pub fn read(stream: TcpStream) -> Self {
        let mut body = BufReader::new(stream);
        let head = Vec::from_iter((&mut body).lines().map(Result::unwrap).take_while(|line| !line.is_empty()));
        Self { status: head[0].split(' ').nth(1).unwrap().parse().unwrap(), head, body }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    pub fn bytes(mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.body.read_to_end(&mut bytes).unwrap();
        bytes
    }

    #[track_caller]
    pub fn text(self, expected: u16) -> String {
        let (status, text) = (self.status, String::from_utf8(self.bytes()).unwrap());
        assert_eq!(status, expected, "{text}");
        text
    }

    #[track_caller]
    pub fn json(self, expected: u16) -> Value {
        serde_json::from_str(&self.text(expected)).unwrap()
    }

    #[track_caller]
    pub fn fails(self, status: u16, code: &str) {
        let failure = self.json(status);
        assert_eq!(failure["error"]["code"], code, "{failure}");
    }

    #[track_caller]
    pub fn stream(self) -> Stream {
        if self.status != 200 {
            panic!("no stream: {}", self.text(200));
        }
        Stream { lines: self.body, events: Vec::new(), last_id: String::new() }
    }
}

/// Server-sent events.
pub struct Stream {
    lines: BufReader<TcpStream>,
    /// The log's events among the frames so far.
    pub events: Vec<Value>,
    pub last_id: String,
}

impl Stream {
    /// The frame's name, or an event's type, and its data. None at the end.
    pub fn frame(&mut self) -> Option<(String, Value)> {
        let mut name = None;
        for line in (&mut self.lines).lines() {
            match line.unwrap().split_once(": ") {
                Some(("event", value)) => name = Some(value.to_owned()),
                Some(("id", value)) => self.last_id = value.into(),
                Some(("data", value)) => {
                    let data: Value = serde_json::from_str(value).unwrap();
                    self.events.extend(name.is_none().then(|| data.clone()));
                    return Some((name.unwrap_or_else(|| data["type"].as_str().unwrap().into()), data));
                }
                _ => {}
            }
        }
        None
    }

    #[track_caller]
    pub fn until(&mut self, name: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        let started = std::time::Instant::now();
        loop {
            let Some((found, data)) = self.frame().filter(|_| started.elapsed() < *PATIENCE) else {
                panic!("the stream had no such {name}; its last event was {:?}", self.events.last());
            };
            if found == name && wanted(&data) {
                return data;
            }
        }
    }

    #[track_caller]
    pub fn next(&mut self, name: &str) -> Value {
        self.until(name, |_| true)
    }

    /// The text deltas so far, joined.
    pub fn text(&self) -> String {
        let chunks = self.events.iter().map(|event| &event["data"]["chunk"]);
        chunks.filter(|chunk| chunk["type"] == "text-delta").filter_map(|chunk| chunk["text"].as_str()).collect()
    }
}
