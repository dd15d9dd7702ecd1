use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use rustix::process::{Pid, kill_process};
use tenon_tests::{Signal, Tenon, Value, json, wait_until};

use crate::audit::{Heard, fingerprint};

const LONGEST_SILENCE: Duration = Duration::from_secs(180);

pub struct Crowd<'a> {
    /// By session, subagents' included.
    pub heard: HashMap<String, Heard>,
    /// How many have ended.
    pub turns: usize,
    tenon: &'a Tenon,
    server: Server,
    seats: Vec<Seat>,
    random: StdRng,
    /// A cancel comes at most this long after its prompt.
    longest_wait: Duration,
    sessions: usize,
    requests: usize,
    /// The method and session of each request that has no response yet.
    unanswered: BTreeMap<usize, (&'static str, String)>,
}

/// A place for one session after another.
#[derive(Default)]
struct Seat {
    session: String,
    busy: bool,
    cancel_at: Option<Instant>,
}

struct Server {
    child: Child,
    messages: Receiver<Value>,
}

impl Server {
    fn start(tenon: &Tenon) -> Self {
        let errors = File::create(tenon.root().join("stderr")).unwrap();
        let mut command = tenon.command(&["sdk"]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors).spawn().unwrap();
        let (lines, (sender, messages)) = (BufReader::new(child.stdout.take().unwrap()).lines(), channel());
        // A kill may cut the last line short.
        let mut parsed = lines.map_while(|line| serde_json::from_str(&line.ok()?).ok());
        std::thread::spawn(move || parsed.try_for_each(|message| sender.send(message)));
        Self { child, messages }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

impl<'a> Crowd<'a> {
    pub fn new(tenon: &'a Tenon, seats: usize, seed: u64, longest_wait: Duration) -> Self {
        let seats = (0..seats).map(|_| Seat::default()).collect();
        let (server, random) = (Server::start(tenon), StdRng::seed_from_u64(seed));
        let (heard, turns, sessions, requests, unanswered) = Default::default();
        Self { heard, turns, tenon, server, seats, random, longest_wait, sessions, requests, unanswered }
    }

    pub fn pid(&self) -> u32 {
        self.server.child.id()
    }

    /// Prompts each session again as soon as it is idle.
    pub fn work(&mut self, mut is_done: impl FnMut(&Self) -> bool) {
        self.listen_until(|crowd| {
            for at in 0..crowd.seats.len() {
                if !crowd.seats[at].busy {
                    crowd.prompt(at);
                }
            }
            is_done(crowd)
        });
    }

    pub fn rest(&mut self) {
        self.listen_until(|crowd| crowd.seats.iter().all(|seat| !seat.busy));
        (0..self.seats.len()).for_each(|at| self.ask(at, "session/close"));
        self.listen_until(|crowd| crowd.unanswered.is_empty());
    }

    /// By a signal, or else by the end of its input.
    pub fn end(&mut self, signal: Option<Signal>) {
        signal.inspect(|signal| kill_process(Pid::from_child(&self.server.child), *signal).unwrap());
        self.server.child.stdin = None;
        let status = wait_until("tenon to exit", || self.server.child.try_wait().unwrap());
        assert!(signal.is_some() || status.success(), "{status}\n{}", self.errors());
        while let Ok(message) = self.server.messages.recv() {
            self.take(&message);
        }
    }

    /// After a kill.
    pub fn restart(&mut self) {
        let stored = self.tenon.sessions();
        for (id, heard) in &mut self.heard {
            heard.survive_kill(if stored.contains(id) { self.tenon.stored(id).len() } else { 0 });
        }
        self.heard.retain(|id, _| stored.contains(id));
        self.unanswered.clear();
        self.server = Server::start(self.tenon);
        // Each is prompted again, and so repaired, before it is left.
        for at in 0..self.seats.len() {
            self.send_prompt(at);
        }
    }

    fn prompt(&mut self, at: usize) {
        let is_new = self.seats[at].session.is_empty();
        if !is_new && self.random.random_bool(0.4) {
            self.ask(at, "session/close");
        } else if !is_new {
            return self.send_prompt(at);
        }
        if is_new || self.random.random_bool(0.6) {
            self.sessions += 1;
            self.seats[at].session = format!("s{}", self.sessions);
        }
        self.send_prompt(at);
    }

    fn send_prompt(&mut self, at: usize) {
        let cancel_at = Instant::now() + self.longest_wait.mul_f32(self.random.random());
        self.seats[at].cancel_at = self.random.random_bool(0.15).then_some(cancel_at);
        self.seats[at].busy = true;
        self.ask(at, "session/prompt");
    }

    fn ask(&mut self, at: usize, method: &'static str) {
        self.requests += 1;
        let session = self.seats[at].session.clone();
        let params = json!({"sessionId": session, "contentBlocks": [{"type": "text", "text": "Go on"}]});
        let line = json!({"jsonrpc": "2.0", "id": self.requests, "method": method, "params": params});
        let written = self.server.child.stdin.as_ref().unwrap().write_all(format!("{line}\n").as_bytes());
        assert!(written.is_ok(), "tenon has ended\n{}", self.errors());
        self.unanswered.insert(self.requests, (method, session));
    }

    fn listen_until(&mut self, mut is_done: impl FnMut(&mut Self) -> bool) {
        let mut last_heard = Instant::now();
        while !is_done(self) {
            let now = Instant::now();
            for at in 0..self.seats.len() {
                if self.seats[at].cancel_at.take_if(|time| *time < now).is_some() {
                    self.heard.entry(self.seats[at].session.clone()).or_default().cancels += 1;
                    self.ask(at, "session/cancel");
                }
            }
            match self.server.messages.recv_timeout(Duration::from_millis(20)) {
                Ok(message) => {
                    last_heard = now;
                    self.take(&message);
                }
                Err(RecvTimeoutError::Timeout) if now - last_heard < LONGEST_SILENCE => {}
                Err(silence) => {
                    let busy = Vec::from_iter(self.seats.iter().filter(|seat| seat.busy).map(|seat| &seat.session));
                    let ends = busy.iter().map(|id| (id, self.tenon.stored(id).last().cloned()));
                    let ends = Vec::from_iter(ends.take(10));
                    panic!("{silence}; busy: {ends:?}; unanswered: {:?}\n{}", self.unanswered, self.errors());
                }
            }
        }
    }

    fn take(&mut self, message: &Value) {
        let params = &message["params"];
        let session = params["sessionId"].as_str().unwrap_or_default();
        if let Some(id) = message["id"].as_u64() {
            let (method, session) = self.unanswered.remove(&(id as usize)).expect("one response to each request");
            assert!(message["error"].is_null(), "{method} for {session}: {message}\n{}", self.errors());
            let heard = self.heard.entry(session).or_default();
            heard.receipts.extend(message["result"]["messageId"].as_str().map(str::to_owned));
        } else if message["method"] == "session.event" {
            let (event, heard) = (&params["event"], self.heard.entry(session.into()).or_default());
            let seq = event["seq"].as_u64().unwrap() as usize;
            assert!(heard.events.last().is_none_or(|last| last.0 < seq), "{session}: {event} is out of order");
            heard.events.push((seq, fingerprint(event)));
        } else if params["status"] == "idle"
            && let Some(seat) = self.seats.iter_mut().find(|seat| seat.session == session)
        {
            (seat.busy, seat.cancel_at) = (false, None);
            self.turns += 1;
        }
    }

    fn errors(&self) -> String {
        let errors = self.tenon.read("../stderr");
        errors[errors.floor_char_boundary(errors.len().saturating_sub(4000))..].into()
    }
}
