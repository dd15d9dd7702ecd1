//! A request's body. The encoding of the header and of earlier messages stays in the host, so a step encodes only
//! what is new, and what it sends starts with the very bytes that the step before sent.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tenon_sdk::log::Request;
use tenon_sdk::streams::Buffer;
use tenon_sdk::{Parcel, Result, Scope, context, keep};

use crate::history::{Facts, History, Refused};
use crate::tools::Tool;
use crate::{Protocol, Route, merge, stable_hash};

const PREFIX_KEY: &str = "prefix";
const OPENING_KEY: &str = "opening";
/// How many different headers the row keeps the encoding of.
const OPENINGS: u64 = 16;
const REFUSED_KEY: &str = "refused";
const REFUSED_ASIDE_KEY: &str = "refused-aside";
/// How many messages are in this instance's memory at once.
const PAGE: u32 = 64;
/// How much of the encoding is.
const SPILL: usize = 1 << 20;

pub struct Body {
    pub bytes: Buffer,
    pub facts: Facts,
}

/// Describes an encoding, from the header's fields to the last item, less that item's `ITEM_END`.
#[derive(Default, Deserialize, Serialize)]
struct Prefix {
    /// Of everything but the messages that the encoding depends on.
    settings: u64,
    length: u32,
    hash: String,
    has_items: bool,
    facts: Facts,
}

/// What a route has refused, which holds while the messages that it counts stay as they are.
#[derive(Deserialize, Serialize)]
struct Refusal {
    route: String,
    hash: String,
    refused: Refused,
}

struct Encoder {
    prefix: Prefix,
    parts: Vec<Buffer>,
    bytes: Vec<u8>,
}

pub fn encode<P: Protocol>(route: &Route, route_json: &str, request: &Request) -> Result<Body> {
    let refused = refused(route, request);
    static VERSION: LazyLock<String> = LazyLock::new(context::version);
    let header = format!("{}{route_json}{}", *VERSION, request.header_hash());
    let settings = stable_hash(&format!("{header}{refused:?}"));
    let (mut encoder, ids) = match Encoder::resume(settings, request) {
        Some(resumed) => resumed,
        None => (Encoder::start::<P>(settings, header, route, request)?, Vec::new()),
    };
    let (facts, open, deferred, turns) = (encoder.prefix.facts.clone(), Vec::new(), Vec::new(), Vec::new());
    let (api, any_call_id) = (P::API, P::ANY_CALL_ID);
    let mut history = History { route, request, api, any_call_id, refused, facts, ids, open, deferred, turns };

    let length = request.length();
    for start in (encoder.prefix.length..length).step_by(PAGE as usize) {
        for (position, message) in (start..).zip(request.messages(start, PAGE)) {
            history.add(position, message);
            encoder.write_turns::<P>(&mut history)?;
        }
    }
    let lasts = history.is_settled() && request.purpose().is_none();
    history.hand_over();
    encoder.write_turns::<P>(&mut history)?;
    encoder.spill();

    let encoded = Buffer::concat(&encoder.parts.iter().collect::<Vec<_>>())?;
    let prefix = Prefix { length, hash: request.prefix_hash(length), facts: history.facts, ..encoder.prefix };
    if lasts {
        let ids = Vec::from_iter(history.ids.iter().map(|id| id.to_le_bytes()));
        let parcel = Parcel::json(&prefix)?.with(&encoded).with(&Buffer::new(ids.as_flattened()));
        // It is only a cache, and a call that is for no session has nowhere to keep it.
        let _ = keep::put(Scope::Session, PREFIX_KEY, Some(parcel), None);
    }

    let mut config = request.config();
    if request.purpose().as_deref() == Some("session-title") && config.reasoning_effort.is_some() {
        // A title's few tokens would all go on thought.
        config.reasoning_effort = route.model.efforts().first().map(|least| least.to_string());
    }
    let mut parameters = Value::Null;
    merge(&mut parameters, &P::parameters(route, &config, &prefix.facts));
    merge(&mut parameters, &route.body.clone().into());
    let before = Buffer::new(format!("{{{}", fields(&parameters)).as_bytes());
    let after = Buffer::new(format!("{}{}]}}", P::ending(route), P::ITEM_END).as_bytes());
    Ok(Body { bytes: Buffer::concat(&[&before, &encoded, &after])?, facts: prefix.facts })
}

/// Has later requests go without the replay data, or the images, of this one's messages.
pub fn note_refusal(route: &Route, request: &Request, of: fn(&mut Refused) -> &mut u32) -> Result<()> {
    let mut refused = refused(route, request);
    let (key, length) =
        if request.purpose().is_some() { (REFUSED_ASIDE_KEY, u32::MAX) } else { (REFUSED_KEY, request.length()) };
    *of(&mut refused) = length;
    let hash = request.prefix_hash(request.length());
    Scope::Session.keep(key, &Refusal { route: route.id.clone(), hash, refused })
}

fn refused(route: &Route, request: &Request) -> Refused {
    let kept = |key| Scope::Session.kept(key).ok().flatten().filter(|refusal: &Refusal| refusal.route == route.id);
    let holds = |refusal: &Refusal| {
        let length = refusal.refused.replay.max(refusal.refused.images);
        length <= request.length() && request.prefix_hash(length) == refusal.hash
    };
    // Each side request has other messages, and nothing repeats it, so it takes no risk.
    let refusal = match request.purpose() {
        Some(_) => kept(REFUSED_ASIDE_KEY).or_else(|| kept(REFUSED_KEY)),
        None => kept(REFUSED_KEY).filter(holds),
    };
    refusal.map(|refusal| refusal.refused).unwrap_or_default()
}

/// An object's fields that are not null, each with a comma after it.
fn fields(object: &Value) -> String {
    let fields = object.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    fields.map(|(key, value)| format!("{}:{value},", Value::from(key.as_str()))).collect()
}

impl Encoder {
    fn resume(settings: u64, request: &Request) -> Option<(Self, Vec<u64>)> {
        let parcel = keep::get(Scope::Session, PREFIX_KEY).ok()??.value;
        let prefix: Prefix = parcel.parse().ok()?;
        let fits = prefix.settings == settings && prefix.length <= request.length();
        if !fits || request.prefix_hash(prefix.length) != prefix.hash {
            return None;
        }
        let ids = parcel.get::<Buffer>(1).ok()?;
        let ids = ids.read(0, ids.size()).as_chunks().0.iter().map(|id| u64::from_le_bytes(*id)).collect();
        Some((Self { prefix, parts: vec![parcel.get(0).ok()?], bytes: Vec::new() }, ids))
    }

    /// Sessions with the same `header` share its encoding, which also spares each instance the memory for making it.
    fn start<P: Protocol>(settings: u64, header: String, route: &Route, request: &Request) -> Result<Self> {
        let key = format!("{OPENING_KEY}/{}", stable_hash(&header) % OPENINGS);
        let shared = keep::get(Scope::Row, &key)?.and_then(|kept| {
            let (made_from, has_items): (String, bool) = kept.value.parse().ok()?;
            Some((kept.value.get(0).ok().filter(|_| made_from == header)?, has_items))
        });
        let (opening, has_items) = match shared {
            Some(shared) => shared,
            None => {
                let (opening, has_items) = Self::opening::<P>(route, request)?;
                let _ = keep::put(Scope::Row, &key, Some(Parcel::json(&(header, has_items))?.with(&opening)), None);
                (opening, has_items)
            }
        };
        let mut prefix = Prefix { settings, has_items, ..Prefix::default() };
        prefix.facts.conversation = format!("{:016x}", stable_hash(&request.prefix_hash(request.length().min(1))));
        Ok(Self { prefix, parts: vec![opening], bytes: Vec::new() })
    }

    /// The header's fields and the start of the list, and whether that has an item.
    fn opening<P: Protocol>(route: &Route, request: &Request) -> Result<(Buffer, bool)> {
        let header = request.header();
        let system = Some(header.system.as_str()).filter(|system| !system.trim().is_empty());
        let tools: Vec<Tool> = header.tools.into_iter().map(Tool::from).collect();
        let (opening, first) = P::opening(route, system, Some(tools).filter(|tools| !tools.is_empty()));
        let item = first.as_ref().map(Value::to_string).unwrap_or_default();
        let item = item.strip_suffix(P::ITEM_END).unwrap_or_default();
        Ok((Buffer::new(format!("{}\"{}\":[{item}", fields(&opening), P::LIST).as_bytes()), first.is_some()))
    }

    fn write_turns<P: Protocol>(&mut self, history: &mut History) -> Result<()> {
        let route = history.route;
        let mut items = history.turns.drain(..).flat_map(|turn| P::items(route, turn));
        items.try_for_each(|item| self.write_item(&item, P::ITEM_END))
    }

    fn write_item(&mut self, item: &Value, item_end: &str) -> Result<()> {
        if std::mem::replace(&mut self.prefix.has_items, true) {
            self.bytes.extend(item_end.bytes().chain(*b","));
        }
        serde_json::to_writer(&mut self.bytes, item)?;
        self.bytes.truncate(self.bytes.len() - item_end.len());
        if self.bytes.len() > SPILL {
            self.spill();
        }
        Ok(())
    }

    fn spill(&mut self) {
        self.parts.push(Buffer::new(&self.bytes));
        self.bytes.clear();
    }
}
