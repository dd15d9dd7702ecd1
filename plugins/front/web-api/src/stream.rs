//! Server-sent events. A stream copies from a cursor in the log to a pipe, so a slow client holds up no session, and
//! the pipe and the cursor are all that another task needs to go on with it.

use std::fmt::Write;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tenon_sdk::log::{Feed, Update};
use tenon_sdk::streams::{self, Buffer, Writer};
use tenon_sdk::types::Signal;
use tenon_sdk::{Error, Parcel, Result, Scope, Session, context, jobs, keep, sessions};
use tenon_web_kit::{WebRequest, WebResponse, error_json, header, parameter, respond};

use crate::{bell, history, live, pump, state};

const STOPPING: &str = "stopping";
const BATCH: u32 = 512;
/// A write is also how a stream learns that its client has gone.
const HEARTBEAT: Duration = Duration::from_secs(10);
const OVERVIEW_PAUSE: Duration = Duration::from_millis(200);
/// Steps change only the meters, which take several plugins to read.
const METER_PAUSE: Duration = Duration::from_millis(200);
const STEP_TYPES: [&str; 4] = ["assistant/", "request/", "step/", "tool/"];

#[derive(Default, Serialize, Deserialize)]
struct Subscription {
    session: Option<String>,
    next: u64,
    types: Vec<String>,
    overview: bool,
}

pub fn overview(_: &WebRequest, _: &[String]) -> Result<WebResponse> {
    start(&Subscription { overview: true, ..Subscription::default() })
}

pub fn session(request: &WebRequest, path: &[String]) -> Result<WebResponse> {
    let WebRequest { query, headers, .. } = request;
    let resumed = header(headers, "last-event-id").and_then(|id| id.split_once(':'));
    let (instance, from) = match resumed.and_then(|(instance, seq)| Some((instance, seq.parse::<u64>().ok()?))) {
        Some((instance, seq)) => (Some(instance.into()), seq.saturating_add(1)),
        None => (parameter::<String>(query, "instance")?, parameter(query, "from")?.unwrap_or(0)),
    };
    let current = state::instance()?;
    if instance.is_some_and(|instance| instance != current) {
        return Err(Error::conflict(
            "SERVER_RESTARTED",
            "the last events may not have been stored; read the log again",
        ));
    }
    let end = live::view(&path[0])?.position().next_seq;
    if from > end {
        return Err(Error::conflict("SEQ_AHEAD", format!("the session has only {end} events; read the log again")));
    }
    let (types, overview) = (history::types(query)?, parameter(query, "overview")?.unwrap_or(false));
    start(&Subscription { session: Some(path[0].clone()), next: from, types, overview })
}

fn start(subscription: &Subscription) -> Result<WebResponse> {
    let (writer, reader) = streams::pipe();
    pump::enlist(|| Ok(Parcel::json(subscription)?.with(&writer)))?;
    let mut response =
        WebResponse { rest: Some(reader), ..respond("text/event-stream", Buffer::new(b"retry: 1000\n\n")) };
    response.headers.push(("x-accel-buffering".into(), "no".into()));
    Ok(response)
}

pub fn finish_all() -> Result<()> {
    Scope::Row.keep(STOPPING, &()).and(bell::ring_all())
}

/// Why a stream is served.
#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    Time,
    Bell,
    Feed,
    Overview,
}

pub struct Stream {
    /// Its cursor is at what has been written.
    subscription: Subscription,
    writer: Writer,
    out: Output,
    /// None before the stream is first served.
    written: Option<Instant>,
    follower: Option<Follower>,
    overview: Option<Overview>,
}

impl Stream {
    pub fn open(parcel: &Parcel) -> Result<Self> {
        let (subscription, writer): (Subscription, _) = (parcel.parse()?, parcel.get(0)?);
        let overview = subscription.overview.then(Overview::default);
        Ok(Self { subscription, writer, out: Output::default(), written: None, follower: None, overview })
    }

    pub fn parcel(&self) -> Result<Parcel> {
        Ok(Parcel::json(&self.subscription)?.with(&self.writer))
    }

    pub fn signals(&self) -> impl Iterator<Item = (Cause, &Signal)> {
        let overview = self.overview.iter().filter(|overview| overview.paused_until.is_none());
        let overview = overview.flat_map(|overview| &overview.bell).map(|bell| (Cause::Overview, bell));
        overview.chain(self.follower.iter().flat_map(Follower::signals))
    }

    /// When to serve it though no signal is ready. None is at once.
    pub fn due(&self) -> Option<Instant> {
        let state = self.follower.as_ref().and_then(|follower| follower.state_due.filter(|_| follower.caught_up));
        let overview = self.overview.as_ref().and_then(|overview| overview.paused_until);
        state.into_iter().chain(overview).chain([self.written? + HEARTBEAT]).min()
    }

    /// Makes the frames that are due, and says whether the stream goes on. It fails only if the task is cancelled.
    pub fn advance(&mut self, cause: Cause) -> Result<bool> {
        self.gather(cause).or_else(|error| {
            if context::cancelled().is_some() {
                return Err(error);
            }
            self.out.frame("failure", &error_json(&error));
            Ok(false)
        })
    }

    fn gather(&mut self, cause: Cause) -> Result<bool> {
        let Self { subscription, out, written, follower, overview, .. } = self;
        if follower.is_none() {
            *follower = subscription.session.clone().map(|id| Follower::new(id, subscription)).transpose()?;
        }
        if written.get_or_insert_with(Instant::now).elapsed() >= HEARTBEAT {
            out.0.push_str(":\n\n");
            // Plugins can change with no bell.
            overview.iter_mut().for_each(|overview| overview.bell = None);
            follower.iter_mut().try_for_each(Follower::look_again)?;
        }
        follower.iter_mut().try_for_each(|follower| follower.advance(cause, &subscription.types, out))?;
        overview.iter_mut().try_for_each(|overview| overview.advance(cause, out))?;
        let is_quiet = follower.as_ref().is_none_or(|follower| follower.idle && follower.caught_up);
        let stops = is_quiet && keep::get(Scope::Row, STOPPING)?.is_some();
        if stops {
            out.frame("stop", &json!({}));
        }
        Ok(!stops)
    }

    /// A write that fails has written nothing.
    pub fn flush(&mut self) -> Result<()> {
        if !self.out.0.is_empty() {
            self.writer.write(std::mem::take(&mut self.out.0).as_bytes())?;
            self.written = Some(Instant::now());
            self.follower.iter().for_each(|follower| self.subscription.next = follower.next);
        }
        Ok(())
    }

    /// Takes the session's bell down, unless another stream listens for it again.
    pub fn end(self) -> Result<()> {
        self.subscription.session.as_deref().into_iter().try_for_each(bell::ring)
    }
}

#[derive(Default)]
struct Output(String);

impl Output {
    fn frame(&mut self, event: &str, data: &Value) {
        let _ = write!(self.0, "event: {event}\ndata: {data}\n\n");
    }

    /// Adds the frame unless it is the one that was `sent` last.
    fn news(&mut self, event: &str, data: Value, sent: &mut Value) {
        if data != *sent {
            self.frame(event, &data);
            *sent = data;
        }
    }
}

struct Follower {
    id: String,
    instance: String,
    bell: Signal,
    session: Session,
    /// None while the session is not live.
    feed: Option<(Feed, Signal)>,
    next: u64,
    idle: bool,
    caught_up: bool,
    /// When to look at the state again, if it may differ from what was sent.
    state_due: Option<Instant>,
    sent: Value,
}

impl Follower {
    fn new(id: String, &Subscription { next, ref types, .. }: &Subscription) -> Result<Self> {
        let (bell, session, instance) = (bell::listen(&id)?, sessions::inspect(&id)?, state::instance()?);
        let (feed, state_due) = (follow(&session, next, types)?, Some(Instant::now()));
        Ok(Self {
            id,
            instance,
            bell,
            session,
            feed,
            next,
            idle: false,
            caught_up: false,
            state_due,
            sent: Value::Null,
        })
    }

    fn signals(&self) -> impl Iterator<Item = (Cause, &Signal)> {
        [(Cause::Bell, &self.bell)].into_iter().chain(self.feed.iter().map(|(_, ready)| (Cause::Feed, ready)))
    }

    /// No bell rings when a background job ends, or when another process writes to the log.
    fn look_again(&mut self) -> Result<()> {
        if self.feed.is_some() {
            self.expect_news(Duration::ZERO);
        } else if live::summary(&self.id)?.is_some_and(|it| it.events > self.session.position().next_seq) {
            bell::ring(&self.id)?;
        }
        Ok(())
    }

    fn expect_news(&mut self, within: Duration) {
        self.state_due = self.state_due.into_iter().chain([Instant::now() + within]).min();
    }

    fn advance(&mut self, cause: Cause, types: &[String], out: &mut Output) -> Result<()> {
        if cause == Cause::Bell {
            // It may have been closed and opened again, or deleted.
            (self.bell, self.session) = (bell::listen(&self.id)?, sessions::inspect(&self.id)?);
            self.feed = follow(&self.session, self.next, types)?;
            self.expect_news(Duration::ZERO);
        }
        // A feed's first read does not wait.
        if matches!(cause, Cause::Bell | Cause::Feed) {
            self.read(out)?;
        }
        if self.caught_up && self.state_due.take_if(|due| *due <= Instant::now()).is_some() {
            live::touch(&self.id)?;
            out.news("state", state::of(&self.session, !self.idle)?, &mut self.sent);
        }
        Ok(())
    }

    fn read(&mut self, out: &mut Output) -> Result<()> {
        let Some((feed, _)) = &self.feed else { return Ok(()) };
        let Update { events, idle } = match feed.read(BATCH) {
            Err(error) if error.code == "SESSION_CLOSED" => {
                (self.feed, self.idle) = (None, false);
                Update { events: Vec::new(), idle: true }
            }
            update => update?,
        };
        for event in &events {
            let _ = write!(out.0, "id: {}:{}\ndata: ", self.instance, event.seq);
            tenon_front::event_json(event, &mut out.0);
            out.0.push_str("\n\n");
            self.next = event.seq + 1;
            if event.type_ != "assistant/chunk" {
                let is_of_step = STEP_TYPES.iter().any(|prefix| event.type_.starts_with(prefix));
                self.expect_news(if is_of_step { METER_PAUSE } else { Duration::ZERO });
            }
        }
        if std::mem::replace(&mut self.idle, idle) != idle {
            self.expect_news(Duration::ZERO);
        }
        // The job may have ended with events still to come, and then the feed has more.
        self.caught_up = idle || events.len() < BATCH as usize && jobs::running(&self.session);
        Ok(())
    }
}

fn follow(session: &Session, start: u64, types: &[String]) -> Result<Option<(Feed, Signal)>> {
    let feed = session.follow(start, types)?;
    let ready = feed.ready();
    Ok(Some((feed, ready)))
}

#[derive(Default)]
struct Overview {
    bell: Option<Signal>,
    /// The bell is left alone until then, so that a busy server sends a few overviews a second.
    paused_until: Option<Instant>,
    sent: Value,
}

impl Overview {
    fn advance(&mut self, cause: Cause, out: &mut Output) -> Result<()> {
        self.paused_until.take_if(|until| *until <= Instant::now());
        if self.bell.is_none() || cause == Cause::Overview {
            (self.bell, self.paused_until) =
                (Some(bell::listen(bell::OVERVIEW)?), Some(Instant::now() + OVERVIEW_PAUSE));
            out.news("overview", state::overview()?, &mut self.sent);
        }
        Ok(())
    }
}
