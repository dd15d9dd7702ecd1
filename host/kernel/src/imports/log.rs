//! `host/log`. Every read and append is checked against the row's grant, by event type.

use std::sync::Arc;

use parking_lot::Mutex;
use tenon_compose::Key;
use tenon_log::{Entry, MESSAGE_TYPES, Precondition, Session, SideRequest, TypeFilter};
use wasmtime::component::Resource;

use super::store::over_limit;
use super::wit::{log, messages};
use super::{convert, methods};
use crate::Result;
use crate::call::Guest;
use crate::live::{Activity, Agent, Buffer, Follower};

const MAX_UNGRANTED_EVENT: usize = 1 << 20;

pub struct Request {
    snapshot: tenon_log::Request,
    /// Where its attachments are.
    session: Arc<Session>,
}

pub struct Call {
    call: messages::ToolCall,
    parent: Option<String>,
    _charge: tokio::sync::OwnedSemaphorePermit,
}

pub struct Feed {
    agent: Arc<Agent>,
    follower: Arc<Follower>,
    /// The next seq, and the job's state as it was last reported. The first read reports it without waiting.
    seen: Mutex<(u64, Option<Activity>)>,
}

impl Feed {
    fn has_news(&self) -> bool {
        let (cursor, activity) = *self.seen.lock();
        self.agent.log.has_since(cursor, &self.follower.types) || Some(*self.agent.activity.borrow()) != activity
    }

    async fn ready(&self) {
        let mut activity = self.agent.activity.subscribe();
        loop {
            let appended = self.follower.news.notified();
            if !self.agent.log.is_live() || self.has_news() {
                return;
            }
            tokio::select! { () = appended => {}, _ = activity.changed() => {} }
        }
    }

    fn read(&self, max: usize) -> Result<log::Update> {
        let (cursor, reported) = &mut *self.seen.lock();
        let (log, before) = (&self.agent.log, *self.agent.activity.borrow());
        let events = log.advance(cursor, &self.follower.types, max.max(1))?;
        let is_known = reported.is_none_or(|known| (before.running, before.runs) == (known.running, known.runs));
        if events.is_empty() && !log.is_live() && is_known {
            return Err(self.agent.closed());
        }
        // The job's state counts only once everything that led to it has been delivered.
        let settled = !log.has_since(*cursor, &self.follower.types) && *self.agent.activity.borrow() == before;
        if settled {
            *reported = Some(before);
        }
        Ok(log::Update { events: typed(events), idle: settled && !before.running })
    }
}

fn typed<T: Into<U>, U>(values: Vec<T>) -> Vec<U> {
    values.into_iter().map(Into::into).collect()
}

impl Guest {
    fn owns_type(&self, kind: &str) -> bool {
        kind.strip_prefix(self.row()).is_some_and(|rest| rest.starts_with('/'))
    }

    fn check_types<'a>(&self, key: Key, kinds: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let foreign = kinds.into_iter().filter(|kind| !self.owns_type(kind));
        self.grant().check_all(foreign.map(|kind| (key, kind))).map_err(|denial| self.denied(denial))
    }

    fn readable(&self, types: &[String]) -> Result<TypeFilter> {
        self.check_types(Key::Read, types.iter().map(String::as_str))?;
        Ok(TypeFilter::new(types))
    }

    fn give_attachment(&mut self, session: Arc<Session>, id: String) -> impl Future<Output = Result<Resource<Buffer>>> {
        let reading = self.wait(async move { session.attachment(&id).await });
        async move { self.give(Buffer::from(reading.await??)) }
    }
}

impl log::Host for Guest {}

impl log::HostSession for Guest {
    fn id(&mut self, this: Resource<Agent>) -> wasmtime::Result<String> {
        Ok(self.get(&this)?.log.id().into())
    }

    fn info(&mut self, this: Resource<Agent>) -> wasmtime::Result<log::SessionInfo> {
        Ok(self.get(&this)?.log.info().clone().into())
    }

    fn position(&mut self, this: Resource<Agent>) -> wasmtime::Result<log::Position> {
        let (at, length, surface_bytes) = self.get(&this)?.log.extent();
        let tenon_log::Position { next_seq, turn, step, in_turn, in_step, generation } = at;
        Ok(log::Position {
            next_seq,
            turn,
            step,
            in_turn,
            in_step,
            generation,
            surface_length: length as u32,
            surface_bytes,
        })
    }

    fn append(
        &mut self,
        this: Resource<Agent>,
        entries: Vec<log::LogEntry>,
        only_if: Option<log::Precondition>,
    ) -> Result<u64> {
        let agent = self.get(&this)?;
        let entries = entries.into_iter().map(convert::entry).collect::<Result<Vec<_>>>()?;
        self.check_types(Key::Append, entries.iter().map(Entry::kind))?;
        for entry in &entries {
            if let Entry::Custom { kind, data } = entry
                && self.owns_type(kind)
            {
                // Whoever reads all events takes them a page at a time, and must have room for that.
                if data.get().len() > MAX_UNGRANTED_EVENT {
                    self.check(Key::Append, kind).map_err(|denial| over_limit("1 MiB in one event", denial))?;
                }
                self.spend(Some(&agent), data.get().len())?;
            }
        }
        let only_if = only_if.map(|log::Precondition { type_, seq }| Precondition { kind: type_, seq });
        let first = agent.log.append(entries, only_if.as_ref(), Some(self.row()))?;
        agent.announce();
        Ok(first)
    }

    async fn commit(&mut self, this: Resource<Agent>) -> Result<()> {
        let agent = self.get(&this)?;
        Ok(self.cancel().try_run(agent.log.commit()).await??)
    }

    async fn sync(&mut self, this: Resource<Agent>) -> Result<()> {
        let agent = self.get(&this)?;
        Ok(self.cancel().try_run(agent.log.sync()).await??)
    }

    fn last(&mut self, this: Resource<Agent>, kind: String) -> Result<Option<log::Event>> {
        self.check_types(Key::Read, [kind.as_str()])?;
        Ok(self.get(&this)?.log.last(&kind).map(Into::into))
    }

    fn read(&mut self, this: Resource<Agent>, start: u64, types: Vec<String>, max: u32) -> Result<Vec<log::Event>> {
        Ok(typed(self.get(&this)?.log.read(start, &self.readable(&types)?, max as usize)?))
    }

    fn read_back(&mut self, this: Resource<Agent>, end: u64, types: Vec<String>, max: u32) -> Result<Vec<log::Event>> {
        Ok(typed(self.get(&this)?.log.read_back(end, &self.readable(&types)?, max as usize)?))
    }

    fn follow(&mut self, this: Resource<Agent>, start: u64, types: Vec<String>) -> Result<Resource<Feed>> {
        let (agent, types) = (self.get(&this)?, self.readable(&types)?);
        let seen = Mutex::new((start, None));
        self.give(Feed { follower: agent.follower(types), agent, seen })
    }

    fn surface(&mut self, this: Resource<Agent>, start: u32, max: u32) -> Result<Vec<log::Node>> {
        self.check_types(Key::Read, MESSAGE_TYPES)?;
        let nodes = self.get(&this)?.log.surface(start as usize, max as usize);
        nodes
            .iter()
            .map(|node| Ok(log::Node { seq: node.seq, bytes: node.bytes(), message: node.message()?.into() }))
            .collect()
    }

    fn on_surface(&mut self, this: Resource<Agent>, seq: u64) -> wasmtime::Result<bool> {
        Ok(self.get(&this)?.log.on_surface(seq))
    }

    fn oldest_on_surface(&mut self, this: Resource<Agent>) -> wasmtime::Result<u64> {
        Ok(self.get(&this)?.log.oldest_on_surface())
    }

    async fn request(&mut self, this: Resource<Agent>, side: Option<log::SideRequest>) -> Result<Resource<Request>> {
        self.check(Key::Append, "request/sent")?;
        self.check_types(Key::Read, MESSAGE_TYPES)?;
        let side = side.map(|side| -> Result<_> {
            let add = side.add.into_iter().map(convert::message).collect::<Result<_>>()?;
            let header = side.header.map(convert::header).transpose()?;
            Ok(SideRequest { purpose: side.purpose, header, keep: side.keep as usize, add })
        });
        let (agent, side, row) = (self.get(&this)?, side.transpose()?, self.row().to_owned());
        let snapshot = self.wait(agent.log.request(side, Some(&row))).await;
        agent.announce();
        self.give(Request { snapshot: snapshot??, session: agent.log.clone() })
    }

    async fn attach(&mut self, this: Resource<Agent>, bytes: Resource<Buffer>) -> Result<String> {
        let (agent, bytes) = (self.get(&this)?, self.get(&bytes)?);
        self.spend(Some(&agent), bytes.len())?;
        Ok(self.wait(agent.log.attach(bytes.copy(0, usize::MAX))).await??)
    }

    async fn attachment(&mut self, this: Resource<Agent>, id: String) -> Result<Resource<Buffer>> {
        self.give_attachment(self.get(&this)?.log.clone(), id).await
    }

    methods!(Agent: share, from_shared, drop);
}

impl log::HostRequest for Guest {
    fn header(&mut self, this: Resource<Request>) -> wasmtime::Result<messages::Header> {
        Ok(convert::typed_header(&self.get(&this)?.snapshot))
    }

    fn header_hash(&mut self, this: Resource<Request>) -> wasmtime::Result<String> {
        Ok(self.get(&this)?.snapshot.header_hash())
    }

    fn config(&mut self, this: Resource<Request>) -> wasmtime::Result<messages::CallConfig> {
        Ok(convert::typed_config(&self.get(&this)?.snapshot))
    }

    fn purpose(&mut self, this: Resource<Request>) -> wasmtime::Result<Option<String>> {
        Ok(self.get(&this)?.snapshot.purpose().map(Into::into))
    }

    fn length(&mut self, this: Resource<Request>) -> wasmtime::Result<u32> {
        Ok(self.get(&this)?.snapshot.length() as u32)
    }

    fn messages(&mut self, this: Resource<Request>, start: u32, max: u32) -> wasmtime::Result<Vec<messages::Message>> {
        Ok(typed(self.get(&this)?.snapshot.messages(start as usize, max as usize)?))
    }

    fn prefix_hash(&mut self, this: Resource<Request>, length: u32) -> wasmtime::Result<String> {
        Ok(self.get(&this)?.snapshot.prefix_hash(length as usize))
    }

    async fn attachment(&mut self, this: Resource<Request>, id: String) -> Result<Resource<Buffer>> {
        self.give_attachment(self.get(&this)?.session.clone(), id).await
    }

    methods!(Request: share, from_shared, drop);
}

impl log::HostCall for Guest {
    fn new(&mut self, call: messages::ToolCall, parent: Option<String>) -> wasmtime::Result<Resource<Call>> {
        let bytes = [&call.id, &call.name, &call.arguments].into_iter().chain(&parent).map(String::len).sum();
        Ok(self.give(Call { _charge: self.frame().mount.row.charge(bytes)?, call, parent })?)
    }

    fn id(&mut self, this: Resource<Call>) -> wasmtime::Result<String> {
        Ok(self.get(&this)?.call.id.clone())
    }

    fn name(&mut self, this: Resource<Call>) -> wasmtime::Result<String> {
        Ok(self.get(&this)?.call.name.clone())
    }

    fn arguments(&mut self, this: Resource<Call>) -> wasmtime::Result<String> {
        Ok(self.get(&this)?.call.arguments.clone())
    }

    fn parent(&mut self, this: Resource<Call>) -> wasmtime::Result<Option<String>> {
        Ok(self.get(&this)?.parent.clone())
    }

    methods!(Call: share, from_shared, drop);
}

impl log::HostFeed for Guest {
    async fn read(&mut self, this: Resource<Feed>, max: u32) -> Result<log::Update> {
        let feed = self.get(&this)?;
        self.cancel().try_run(feed.ready()).await?;
        feed.read(max as usize)
    }

    methods!(Feed: ready, share, from_shared, drop);
}
