//! Server-sent events. Each stream is a task that copies from a cursor in the log to a pipe, so a slow client holds
//! up nobody else. A swap leaves the pipe and the cursor in `keep`, and the new version goes on from there.

use std::fmt::Write;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tenon_sdk::log::Feed;
use tenon_sdk::streams::{self, Buffer, Writer};
use tenon_sdk::tasks::{self, Owner};
use tenon_sdk::types::Signal;
use tenon_sdk::{Error, Parcel, Result, Scope, Session, context, jobs, keep, sessions};
use tenon_web_kit::{WebRequest, WebResponse, error_json, header, parameter, respond, unguessable};

use crate::{bell, history, live, state};

pub const TASK: &str = "stream";
const HANDED_OVER: &str = "stream/";
const STOPPING: &str = "stopping";
const BATCH: u32 = 512;
/// A write is also how a stream learns that its client has gone.
const HEARTBEAT: Duration = Duration::from_secs(10);
const OVERVIEW_PAUSE: Duration = Duration::from_millis(200);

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
    tasks::spawn(TASK, Parcel::json(subscription)?.with(&writer), Owner::Row)?;
    let mut response =
        WebResponse { rest: Some(reader), ..respond("text/event-stream", Buffer::new(b"retry: 1000\n\n")) };
    response.headers.push(("x-accel-buffering".into(), "no".into()));
    Ok(response)
}

pub fn adopt_all() -> Result<()> {
    for key in keep::keys(Scope::Row, HANDED_OVER)? {
        let Some(kept) = keep::get(Scope::Row, &key)? else { continue };
        keep::put(Scope::Row, &key, None, None)?;
        // A stream that finds no place ends, and its client resumes.
        let _ = tasks::spawn(TASK, kept.value, Owner::Row);
    }
    Ok(())
}

pub fn finish_all() -> Result<()> {
    Scope::Row.keep(STOPPING, &()).and(bell::ring_all())
}

pub fn run(input: &Parcel) -> Result<()> {
    let mut out = Output { writer: input.get(0)?, text: String::new(), intact: true, written: Instant::now() };
    let mut subscription: Subscription = input.parse()?;
    let ended = pump(&mut subscription, &mut out);
    // That takes the session's bell down, unless another stream listens for it again.
    subscription.session.as_deref().into_iter().try_for_each(bell::ring)?;
    let Err(error) = ended else { return Ok(()) };
    match context::cancelled().as_deref() {
        Some("swapped") if out.flush().is_ok() && out.intact => {
            let parcel = Parcel::json(&subscription)?.with(&out.writer);
            keep::put(Scope::Row, &format!("{HANDED_OVER}{}", unguessable()?), Some(parcel), None)
        }
        None if out.intact => {
            out.frame("failure", &error_json(&error));
            out.flush().or(Ok(()))
        }
        _ => Ok(()),
    }
}

fn pump(subscription: &mut Subscription, out: &mut Output) -> Result<()> {
    let mut follower = subscription.session.clone().map(Follower::new).transpose()?;
    let mut overview = subscription.overview.then(Overview::default);
    loop {
        follower.iter_mut().try_for_each(|follower| follower.advance(subscription, out))?;
        overview.iter_mut().try_for_each(|overview| overview.advance(out))?;
        if follower.as_ref().is_none_or(|follower| follower.idle) && keep::get(Scope::Row, STOPPING)?.is_some() {
            out.frame("stop", &json!({}));
            return out.flush();
        }
        if out.text.is_empty() && out.written.elapsed() >= HEARTBEAT {
            out.text.push_str(":\n\n");
            // Plugins can change with no bell.
            overview.iter_mut().for_each(|overview| overview.bell = None);
            follower.iter_mut().try_for_each(Follower::look_again)?;
        }
        out.flush()?;

        let pause = overview.as_ref().and_then(Overview::pause);
        let mut signals = Vec::from_iter(follower.iter().flat_map(Follower::signals));
        signals.extend(overview.iter().filter(|_| pause.is_none()).flat_map(|overview| &overview.bell));
        let is_stale = follower.as_ref().is_some_and(|follower| follower.stale && follower.idle);
        let timeout =
            if is_stale { Duration::ZERO } else { pause.unwrap_or(HEARTBEAT.saturating_sub(out.written.elapsed())) };
        tasks::wait(&signals, Some(timeout.as_millis() as u64 + 1))?;
    }
}

fn is_ready(signal: &Signal) -> Result<bool> {
    Ok(tasks::wait(&[signal], Some(0))?.is_some())
}

struct Output {
    writer: Writer,
    text: String,
    /// No write has failed, so the client has exactly what the cursor says.
    intact: bool,
    written: Instant,
}

impl Output {
    fn frame(&mut self, event: &str, data: &Value) {
        let _ = write!(self.text, "event: {event}\ndata: {data}\n\n");
    }

    /// Adds the frame unless it is the one that was `sent` last.
    fn news(&mut self, event: &str, data: Value, sent: &mut Value) {
        if data != *sent {
            self.frame(event, &data);
            *sent = data;
        }
    }

    fn flush(&mut self) -> Result<()> {
        if self.text.is_empty() {
            return Ok(());
        }
        let written = self.writer.write(std::mem::take(&mut self.text).as_bytes());
        (self.intact, self.written) = (self.intact && written.is_ok(), Instant::now());
        written
    }
}

struct Follower {
    id: String,
    instance: String,
    bell: Signal,
    session: Session,
    /// None while the session is not live.
    feed: Option<(Feed, Signal)>,
    opening: bool,
    idle: bool,
    /// The state may differ from what was sent.
    stale: bool,
    sent: Value,
}

impl Follower {
    fn new(id: String) -> Result<Self> {
        let (bell, session, instance) = (bell::listen(&id)?, sessions::inspect(&id)?, state::instance()?);
        Ok(Self { id, instance, bell, session, feed: None, opening: true, idle: false, stale: true, sent: Value::Null })
    }

    fn signals(&self) -> impl Iterator<Item = &Signal> {
        self.feed.iter().map(|(_, ready)| ready).chain([&self.bell])
    }

    /// No bell rings when a background job ends, or when another process writes to the log.
    fn look_again(&mut self) -> Result<()> {
        let has_grown =
            || Ok::<_, Error>(live::summary(&self.id)?.is_some_and(|it| it.events > self.session.position().next_seq));
        self.stale |= self.feed.is_some();
        if self.feed.is_none() && has_grown()? { bell::ring(&self.id) } else { Ok(()) }
    }

    fn advance(&mut self, subscription: &mut Subscription, out: &mut Output) -> Result<()> {
        if is_ready(&self.bell)? {
            (self.bell, self.stale) = (bell::listen(&self.id)?, true);
            // It may have been closed and opened again, or deleted.
            (self.session, self.opening) = (sessions::inspect(&self.id)?, true);
        }
        if std::mem::take(&mut self.opening) {
            let feed = self.session.follow(subscription.next, &subscription.types)?;
            let ready = feed.ready();
            self.feed = Some((feed, ready));
        }
        let mut caught_up = true;
        if let Some((feed, ready)) = &self.feed
            && is_ready(ready)?
        {
            match feed.read(BATCH) {
                Err(error) if error.code == "SESSION_CLOSED" => (self.feed, self.idle, self.stale) = (None, true, true),
                update => {
                    let update = update?;
                    for event in &update.events {
                        let _ = write!(out.text, "id: {}:{}\ndata: ", self.instance, event.seq);
                        tenon_front::event_json(event, &mut out.text);
                        out.text.push_str("\n\n");
                        subscription.next = event.seq + 1;
                    }
                    self.stale |=
                        update.idle != self.idle || update.events.iter().any(|it| it.type_ != "assistant/chunk");
                    // The job may have ended with events still to come, and then the feed has more.
                    caught_up = update.idle || update.events.len() < BATCH as usize && jobs::running(&self.session);
                    self.idle = update.idle;
                }
            }
        }
        if self.stale && caught_up {
            out.flush()?;
            live::touch(&self.id)?;
            out.news("state", state::of(&self.session, !self.idle)?, &mut self.sent);
            self.stale = false;
        }
        Ok(())
    }
}

#[derive(Default)]
struct Overview {
    bell: Option<Signal>,
    looked: Option<Instant>,
    sent: Value,
}

impl Overview {
    /// How long to leave the bell alone, so that a busy server sends a few overviews a second.
    fn pause(&self) -> Option<Duration> {
        match &self.bell {
            Some(_) => OVERVIEW_PAUSE.checked_sub(self.looked?.elapsed()),
            None => Some(Duration::ZERO),
        }
    }

    fn advance(&mut self, out: &mut Output) -> Result<()> {
        if self.bell.as_ref().map_or(Ok(true), |bell| Ok::<_, Error>(self.pause().is_none() && is_ready(bell)?))? {
            (self.bell, self.looked) = (Some(bell::listen(bell::OVERVIEW)?), Some(Instant::now()));
            out.news("overview", state::overview()?, &mut self.sent);
        }
        Ok(())
    }
}
