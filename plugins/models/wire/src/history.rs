//! Turns any list of messages into a conversation that every API accepts: it starts and ends on the user's side,
//! nothing in it is blank, and each call has a unique, plain id, an object for arguments and one result right after.
//!
//! What a message becomes depends only on the messages before it, so a longer history only adds turns.

use base64::Engine;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tenon_sdk::log::Request;
use tenon_sdk::messages::{Block, Image, Message, ModelSource, Source, ToolCall};

use crate::output::{Kind, Replay};
use crate::{Route, stable_hash};

/// OpenAI's limit, which is the lowest.
const LONGEST_ID: usize = 40;
const LONGEST_NAME: usize = 64;
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const INTERRUPTED: &str = "The call was interrupted, and its outcome is unknown.";

pub enum Turn {
    User(Vec<Content>),
    /// It has some text or a call. `own` says that it came from this route, and that the route has not refused it.
    Assistant {
        pieces: Vec<Piece>,
        own: bool,
    },
    /// One for each call of the turn before, in order.
    Results(Vec<ToolResult>),
}

/// Never blank.
pub enum Content {
    Text(String),
    Image { media_type: String, base64: String },
}

/// A block, with the data that the decoder kept for it if this model wrote it.
pub struct Piece {
    pub said: Said,
    pub data: Map<String, Value>,
}

pub enum Said {
    /// Never blank.
    Text(String),
    Reasoning(String),
    Call(ToolCall),
}

pub struct ToolResult {
    pub call_id: String,
    /// Never empty.
    pub content: Vec<Content>,
    pub is_error: bool,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq, Serialize)]
enum Side {
    #[default]
    Nobody,
    User,
    Assistant,
    Results,
}

/// What is known of the turns so far.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Facts {
    /// The model is at work on the last message from the user, and began with no replay data.
    pub began_without_replay: bool,
    /// The same for all requests that start with the same message.
    pub conversation: String,
    pub(crate) has_replay: bool,
    pub(crate) has_images: bool,
    last: Side,
}

/// How many messages from the start go without what a server has refused.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Refused {
    pub replay: u32,
    pub images: u32,
}

pub(crate) struct History<'a> {
    pub route: &'a Route,
    pub request: &'a Request,
    pub api: &'static str,
    pub any_call_id: bool,
    pub refused: Refused,
    pub facts: Facts,
    /// The sorted hashes of the call ids in use.
    pub ids: Vec<u64>,
    /// The calls that are being answered: each one's logged id, and its result, which is empty until it comes.
    pub open: Vec<(String, ToolResult)>,
    /// What the user's side said while calls were open.
    pub deferred: Vec<Vec<Content>>,
    pub turns: Vec<Turn>,
}

impl History<'_> {
    pub fn add(&mut self, position: u32, message: Message) {
        match message.source {
            Source::Model(source) => self.assistant(position, &source, message.content),
            Source::Tool(source) => {
                let mut content = self.content(position, message.content);
                if content.is_empty() {
                    content.push(Content::Text("(no output)".into()));
                }
                match self.open.iter_mut().find(|(id, result)| *id == source.call_id && result.content.is_empty()) {
                    Some((_, result)) => (result.content, result.is_error) = (content, source.is_error),
                    None => {
                        content.insert(0, Content::Text("The result of an earlier tool call:".into()));
                        self.deferred.push(content);
                    }
                }
            }
            Source::User | Source::Plugin(_) => {
                let content = self.content(position, message.content);
                self.deferred.extend(Some(content).filter(|content| !content.is_empty()));
            }
        }
        if self.open.iter().all(|(_, result)| !result.content.is_empty()) {
            self.close_calls();
        }
    }

    /// Answers what is open, and has the user's side speak last.
    pub fn hand_over(&mut self) {
        self.close_calls();
        if matches!(self.facts.last, Side::Nobody | Side::Assistant) {
            self.push(Turn::User(vec![Content::Text("Continue.".into())]));
        }
    }

    /// Whether [`Self::hand_over`] would add nothing, so that later messages can follow on from here.
    pub fn is_settled(&self) -> bool {
        self.open.is_empty() && matches!(self.facts.last, Side::User | Side::Results)
    }

    fn close_calls(&mut self) {
        let answer = |(_, result): (String, ToolResult)| match result.content.is_empty() {
            true => ToolResult { content: vec![Content::Text(INTERRUPTED.into())], is_error: true, ..result },
            false => result,
        };
        let results: Vec<_> = self.open.drain(..).map(answer).collect();
        if !results.is_empty() {
            self.push(Turn::Results(results));
        }
        for content in std::mem::take(&mut self.deferred) {
            if self.route.compat.alternate_roles && matches!(self.facts.last, Side::User | Side::Results) {
                let piece = Piece { said: Said::Text("Noted.".into()), data: Map::new() };
                self.push(Turn::Assistant { pieces: vec![piece], own: false });
            }
            self.push(Turn::User(content));
        }
    }

    fn push(&mut self, turn: Turn) {
        self.facts.last = match turn {
            Turn::User(_) => Side::User,
            Turn::Assistant { .. } => Side::Assistant,
            Turn::Results(_) => Side::Results,
        };
        self.facts.began_without_replay &= self.facts.last != Side::User;
        self.turns.push(turn);
    }

    fn assistant(&mut self, position: u32, source: &ModelSource, blocks: Vec<Block>) {
        let own = source.provider == self.route.id && position >= self.refused.replay;
        let replay = source.replay.as_deref().filter(|_| own && source.model == self.route.model.id);
        let replay = replay.and_then(|json| serde_json::from_str::<Replay>(json).ok());
        let mut pieces = arrange(blocks, replay.filter(|replay| replay.api == self.api));
        pieces.retain(|piece| !matches!(&piece.said, Said::Text(text) if text.trim().is_empty()));
        if pieces.iter().all(Piece::is_reasoning) {
            return;
        }
        self.hand_over();
        let replays = pieces.iter().any(|piece| !piece.data.is_empty());
        self.facts.has_replay |= replays || own && pieces.iter().any(Piece::is_reasoning);
        self.facts.began_without_replay |= self.facts.last == Side::User && pieces[0].data.is_empty();
        for piece in &mut pieces {
            let Said::Call(call) = &mut piece.said else { continue };
            let id = self.unique_id(&call.id, source.provider == self.route.id);
            let result = ToolResult { call_id: id.clone(), content: Vec::new(), is_error: false };
            self.open.push((std::mem::replace(&mut call.id, id), result));
            // A model can call a tool that does not exist, by any name.
            let allowed = call.name.chars().map(|character| if is_name_character(character) { character } else { '_' });
            call.name = format!("{:_<1}", allowed.take(LONGEST_NAME).collect::<String>());
            if tenon_sdk::parse_bounded::<Map<String, Value>>(&call.arguments).is_err() {
                call.arguments = "{}".into();
            }
        }
        self.push(Turn::Assistant { pieces, own });
    }

    fn unique_id(&mut self, logged: &str, own: bool) -> String {
        let allowed = match self.route.compat.short_call_ids {
            true => logged.len() == 9 && logged.chars().all(|character| character.is_ascii_alphanumeric()),
            false => own && self.any_call_id || logged.len() <= LONGEST_ID && logged.chars().all(is_name_character),
        };
        let salt = self.ids.len();
        let derive = |from: &str| format!("{:09x}", stable_hash(&format!("{salt} {from} {salt}")) >> 28);
        let mut id = if allowed && !logged.is_empty() { logged.into() } else { derive(logged) };
        loop {
            match self.ids.binary_search(&stable_hash(&id)) {
                Ok(_) => id = derive(&id),
                Err(place) => {
                    self.ids.insert(place, stable_hash(&id));
                    return id;
                }
            }
        }
    }

    fn content(&mut self, position: u32, blocks: Vec<Block>) -> Vec<Content> {
        let content = |block| match block {
            Block::Text(text) if !text.trim().is_empty() => Some(Content::Text(text)),
            Block::Image(image) => Some(
                self.image(position, image)
                    .unwrap_or_else(|why| Content::Text(format!("[An image was left out here, because {why}.]"))),
            ),
            _ => None,
        };
        blocks.into_iter().filter_map(content).collect()
    }

    /// An image that cannot be sent becomes a note, since failing would end the session for good.
    fn image(&mut self, position: u32, image: Image) -> Result<Content, &'static str> {
        if !self.route.model.accepts_images() {
            return Err("this model takes only text");
        }
        if position < self.refused.images || !IMAGE_TYPES.contains(&image.media_type.as_str()) {
            return Err("the server does not accept it");
        }
        let bytes = self.request.attachment(&image.attachment).map_err(|_| "it is no longer stored")?;
        self.facts.has_images = true;
        let base64 = base64::engine::general_purpose::STANDARD.encode(bytes.read(0, bytes.size()));
        Ok(Content::Image { media_type: image.media_type, base64 })
    }
}

fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

/// Pairs blocks with their replay data, unless the message is no longer the one that the data describes.
fn arrange(blocks: Vec<Block>, replay: Option<Replay>) -> Vec<Piece> {
    let said = |block| match block {
        Block::Text(text) if !text.is_empty() => Some((Kind::Text, Said::Text(text))),
        Block::Reasoning(text) if !text.is_empty() => Some((Kind::Reasoning, Said::Reasoning(text))),
        Block::ToolCall(call) => Some((Kind::Call, Said::Call(call))),
        _ => None,
    };
    let mut blocks: Vec<(Kind, Said)> = blocks.into_iter().filter_map(said).collect();
    let fits = |replay: &Replay| {
        [Kind::Text, Kind::Reasoning, Kind::Call].iter().all(|kind| {
            let parts = replay.parts.iter().filter(|part| part.kind == *kind && !part.empty);
            parts.count() == blocks.iter().filter(|(found, _)| found == kind).count()
        })
    };
    let Some(replay) = replay.filter(fits) else {
        return blocks.into_iter().map(|(_, said)| Piece { said, data: Map::new() }).collect();
    };
    let pieces = replay.parts.into_iter().filter_map(|part| {
        let said = match part.empty {
            true => (part.kind == Kind::Reasoning).then(|| Said::Reasoning(String::new()))?,
            false => blocks.remove(blocks.iter().position(|(kind, _)| *kind == part.kind)?).1,
        };
        Some(Piece { said, data: part.data })
    });
    pieces.collect()
}

impl Piece {
    pub fn is_reasoning(&self) -> bool {
        matches!(self.said, Said::Reasoning(_))
    }

    /// Where a reply's order is kept, reasoning that led to nothing is refused.
    pub fn without_last_reasoning(mut pieces: Vec<Self>) -> Vec<Self> {
        while pieces.pop_if(|piece| piece.is_reasoning()).is_some() {}
        pieces
    }
}

impl Content {
    pub fn is_all_text(content: &[Self]) -> bool {
        content.iter().all(|content| matches!(content, Self::Text(_)))
    }

    /// The text, a line for each block.
    pub fn join_text(content: &[Self]) -> String {
        let texts =
            content.iter().filter_map(|content| if let Self::Text(text) = content { Some(&**text) } else { None });
        texts.collect::<Vec<_>>().join("\n")
    }

    /// For an image, its bytes as a `data:` URL.
    pub fn data_url(&self) -> Option<String> {
        let Self::Image { media_type, base64 } = self else { return None };
        Some(format!("data:{media_type};base64,{base64}"))
    }
}
