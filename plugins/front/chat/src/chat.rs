//! The chat's state, and the loop that waits, takes in what happened, and draws.

use serde::{Deserialize, Serialize};
use tenon_front::{Launch, describe_tally};
use tenon_screen::{Decoder, Editor, Frame, Line, Screen, style};
use tenon_sdk::agent::{agents, inbox, usage};
use tenon_sdk::log::Feed;
use tenon_sdk::messages::Source;
use tenon_sdk::processes::Window;
use tenon_sdk::tasks::{self, Deadline, Task};
use tenon_sdk::{Error, Parcel, Result, Scope, Session, context, keep, sessions, stdio};

use crate::completion::Completion;
use crate::dialog::Dialog;
use crate::footer::Footer;
use crate::history::History;
use crate::transcript::{Transcript, latest_events};
use crate::{Options, asks, is_swapped, now, types, variable};

const KEPT: &str = "chat";
const EVENTS_PER_READ: u32 = 4096;
const FRAME_MS: u64 = 16;
pub const TICK_MS: u64 = 100;
/// How long the rest of a key's sequence may take to follow its first byte.
const ESCAPE_MS: u64 = 30;
/// A dialog waits for a pause in typing, so that no key that was meant for the draft answers it.
const PAUSE_MS: u64 = 700;
/// A resumed session shows only its end, so that any length opens at once.
const RESUMED_BYTES: usize = 512 << 10;
const RESUMED_ROWS: usize = 1000;

pub struct Chat {
    pub state: State,
    pub launch: Launch,
    pub session: Session,
    pub screen: Screen,
    pub footer: Footer,
    pub completion: Completion,
    /// The user's messages that the agent has not taken yet: id and text.
    pub waiting: Vec<(String, String)>,
    /// A slash command or shell command that is running, and its line.
    pub errand: Option<(Task, String)>,
    /// Takes the footer's place until the next key.
    pub hint: Option<&'static str>,
    pub is_running: bool,
    pub is_focused: bool,
    pub is_leaving: bool,
    feed: Feed,
    window: Option<Window>,
    last_key: u64,
    /// When a request for the user was first seen, until its dialog opens.
    asked_at: Option<u64>,
}

/// What the next version of this plugin goes on from.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    /// The seq of the first event that the transcript has not had.
    next: u64,
    /// The session was made without being asked for, so it goes if nothing is ever said in it.
    is_disposable: bool,
    unwritten: String,
    keys: Decoder,
    pub draft: Editor,
    pub history: History,
    pub transcript: Transcript,
    pub dialog: Option<Dialog>,
}

pub fn run(options: Options) -> Result<()> {
    let mut chat = match keep::get(Scope::Row, KEPT)? {
        Some(kept) => Chat::new(kept.value.get(0)?, kept.value.parse().unwrap_or_default(), options.launch)?,
        None => Chat::start(options)?,
    };
    let outcome = chat.serve();
    if is_swapped() {
        chat.hand_over()?;
    } else {
        chat.leave();
    }
    outcome
}

impl Chat {
    fn new(session: Session, state: State, launch: Launch) -> Result<Self> {
        let mut chat = Self {
            feed: follow(&session, state.next)?,
            screen: Screen::new(variable("NO_COLOR").is_empty()),
            footer: Footer::default(),
            completion: Completion::default(),
            waiting: Vec::new(),
            errand: None,
            hint: None,
            is_running: false,
            is_focused: true,
            is_leaving: false,
            window: None,
            last_key: 0,
            asked_at: None,
            state,
            launch,
            session,
        };
        chat.measure();
        Ok(chat)
    }

    fn start(Options { launch, resume, .. }: Options) -> Result<Self> {
        launch.ensure_model()?;
        let session = launch.open()?.session;
        let mut chat = Self::new(session, State { unwritten: Screen::ENTER.into(), ..State::default() }, launch)?;
        stdio::set_farewell(Screen::LEAVE.as_bytes());
        stdio::set_raw(true)?;
        let title = Line::new("tenon ", style::CYAN.bold()).and(env!("CARGO_PKG_VERSION"), style::DIM);
        chat.say(vec![title.and("  /help lists the commands and keys", style::DIM)]);
        chat.enter(chat.launch.session.is_none() && !chat.launch.continue_latest)?;
        if resume {
            let opened = chat.pick_session();
            chat.report(opened)?;
        }
        Ok(chat)
    }

    /// Goes on in the stored session `id`, or in a new one, with the rights that the user has chosen so far.
    pub fn switch(&mut self, id: Option<String>) -> Result<()> {
        if id == Some(self.session.id()) {
            return Ok(());
        }
        let (options, is_new) = (self.session.options()?, id.is_none());
        let launch = Launch {
            session: id,
            continue_latest: false,
            preset: self.session.info().preset.filter(|_| is_new),
            model: options.model.filter(|_| is_new),
            reasoning_effort: options.reasoning_effort.filter(|_| is_new),
            permission: options.permission,
            allow_network: options.allow_network,
            ..self.launch.clone()
        };
        let left = std::mem::replace(&mut self.session, launch.open()?.session);
        let closed = let_go(&left, self.state.is_disposable);
        (self.completion, self.footer) = Default::default();
        self.refresh();
        self.enter(is_new).and(closed)
    }

    /// Shows the end of the session, and follows it from there.
    fn enter(&mut self, is_disposable: bool) -> Result<()> {
        self.state.transcript.start_over();
        (self.state.next, self.state.is_disposable) = (self.session.position().next_seq, is_disposable);
        self.feed = follow(&self.session, self.state.next)?;
        let (events, has_earlier) = latest_events(&self.session, self.state.next, RESUMED_BYTES)?;
        let mut rows = Transcript::replay(&events, false, self.screen.width());
        let is_cut = has_earlier || rows.len() > RESUMED_ROWS;
        rows.drain(..rows.len().saturating_sub(RESUMED_ROWS));
        if is_cut {
            self.say(vec![Line::new("… earlier messages are left out here; /export writes them all", style::DIM)]);
        }
        self.say(rows);
        self.save()
    }

    fn serve(&mut self) -> Result<()> {
        let (stdin, bell) = (stdio::stdin(), asks::install_bell()?);
        self.review_requests()?;
        self.take_notices();
        self.refresh();
        let (mut read_at, mut drawing_ms) = (0, 0);
        while !self.is_leaving {
            let began = now();
            self.draw()?;
            drawing_ms = now().saturating_sub(began).max(drawing_ms / 2);
            // The log is read once a frame, and a reply that is slow to lay out is taken in larger pieces.
            let frame_ms = (3 * drawing_ms).clamp(FRAME_MS, 4 * TICK_MS);
            let pause = frame_ms.checked_sub(now().abs_diff(read_at)).filter(|pause| *pause > 0);
            let escape = self.state.keys.is_undecided().then_some(ESCAPE_MS);
            let sources = [
                (Wake::Key, Some(stdin.ready())),
                (Wake::Bell, Some(bell.ready())),
                (Wake::Notice, Some(stdio::noticed())),
                (Wake::Size, self.window.map(stdio::resized)),
                (Wake::Errand, self.errand.as_ref().map(|(task, _)| task.ready())),
                (Wake::Files, self.completion.listing.as_ref().map(Task::ready)),
                (Wake::Meters, self.footer.metering.as_ref().map(Task::ready)),
                (Wake::Log, (pause.is_none() && escape.is_none()).then(|| self.feed.ready())),
            ];
            let (wakes, signals): (Vec<Wake>, Vec<_>) =
                sources.iter().filter_map(|(wake, signal)| Some((*wake, signal.as_ref()?))).unzip();
            let ticks = self.is_busy() && self.state.dialog.is_none() || self.asked_at.is_some();
            let patience = escape.or(pause).or(ticks.then_some(TICK_MS));

            let mut outcome = Ok(());
            match tasks::wait(&signals, patience)?.map(|at| wakes[at as usize]) {
                Some(Wake::Key) => match stdin.read(64 << 10)? {
                    bytes if bytes.is_empty() => return Ok(()),
                    bytes => self.state.keys.push(&bytes),
                },
                Some(Wake::Bell) => outcome = bell.receive().and_then(|_| self.review_requests()),
                Some(Wake::Notice) => self.take_notices(),
                Some(Wake::Size) => self.measure(),
                Some(Wake::Errand) => outcome = self.finish_errand(),
                Some(Wake::Files) => outcome = self.completion.take_listing(&self.session, &self.state.draft),
                Some(Wake::Meters) => self.footer.take_meters(&self.session),
                Some(Wake::Log) => {
                    self.catch_up(frame_ms)?;
                    read_at = now();
                }
                None => outcome = self.state.keys.decide().map_or(Ok(()), |key| self.press(key)),
            }
            self.report(outcome)?;
            self.take_keys()?;
            let opened = self.open_request();
            self.report(opened)?;
        }
        Ok(())
    }

    fn take_keys(&mut self) -> Result<()> {
        while !self.is_leaving
            && let Some(key) = self.state.keys.next_key()
        {
            self.last_key = now();
            let outcome = self.press(key);
            self.report(outcome)?;
        }
        Ok(())
    }

    fn read_log(&mut self) -> Result<()> {
        let update = self.feed.read(EVENTS_PER_READ)?;
        for event in &update.events {
            self.state.transcript.take(event, self.screen.width());
            self.state.next = event.seq + 1;
        }
        let was_running = std::mem::replace(&mut self.is_running, !update.idle);
        if was_running && update.idle {
            self.call_user();
        }
        if update.events.iter().any(|event| event.type_ != "assistant/chunk") {
            self.refresh();
        }
        Ok(())
    }

    /// Takes in what has been logged, for at most about `milliseconds`.
    pub fn catch_up(&mut self, milliseconds: u64) -> Result<()> {
        let (began, ready) = (now(), self.feed.ready());
        while now().abs_diff(began) < milliseconds && tasks::wait(&[&ready], Some(0))?.is_some() {
            self.read_log()?;
        }
        Ok(())
    }

    pub fn refresh(&mut self) {
        self.footer.refresh(&self.session);
        if let Ok(queues) = inbox::pending(&self.session) {
            let own = queues.next_step.iter().chain(&queues.next_turn).filter(|message| message.source == Source::User);
            self.waiting = own.map(|message| (message.id.clone(), message.text())).collect();
        }
    }

    fn review_requests(&mut self) -> Result<()> {
        self.asked_at = Some(now());
        let pending = asks::pending()?;
        self.state.dialog.take_if(|dialog| dialog.request().is_some_and(|key| !pending.iter().any(|it| it == key)));
        Ok(())
    }

    fn open_request(&mut self) -> Result<()> {
        let is_calm =
            |since: &mut u64| now().abs_diff(self.last_key) >= PAUSE_MS && now().abs_diff(*since) >= 2 * TICK_MS;
        if self.state.dialog.is_some() || self.asked_at.take_if(is_calm).is_none() {
            return Ok(());
        }
        let Some((key, ask)) = asks::first()? else { return Ok(()) };
        self.catch_up(1000)?;
        self.call_user();
        self.ask(key, ask)
    }

    pub fn close_dialog(&mut self) -> Option<Dialog> {
        self.asked_at = Some(now());
        self.state.dialog.take()
    }

    fn call_user(&mut self) {
        if !self.is_focused {
            self.screen.ring();
        }
    }

    pub fn take_notices(&mut self) {
        for notice in stdio::take_notices() {
            self.state.transcript.note(&notice, style::YELLOW, self.screen.width());
        }
    }

    pub fn is_busy(&self) -> bool {
        self.is_running || self.errand.is_some() || self.state.transcript.has_work_running()
    }

    pub fn say(&mut self, rows: Vec<Line>) {
        self.state.transcript.block(rows);
    }

    pub fn note(&mut self, text: &str) {
        self.state.transcript.note(text, style::DIM, self.screen.width());
    }

    /// Shows an error and goes on, unless the chat itself is being stopped.
    fn report(&mut self, outcome: Result<()>) -> Result<()> {
        match outcome {
            Err(error) if context::cancelled().is_some() => return Err(error),
            Err(Error { message, .. }) => self.state.transcript.fail(&message, self.screen.width()),
            Ok(()) => {}
        }
        Ok(())
    }

    fn measure(&mut self) {
        self.window = stdio::size();
        if let Some(window) = self.window {
            self.screen.resize(window.columns.into(), window.rows.into());
        }
    }

    fn draw(&mut self) -> Result<()> {
        self.measure();
        let frame = self.frame();
        self.compose(frame);
        self.flush()
    }

    fn compose(&mut self, frame: Frame) {
        self.screen.print(self.state.transcript.settled());
        self.state.unwritten += &self.screen.draw(frame);
    }

    /// A write that fails has written nothing.
    fn flush(&mut self) -> Result<()> {
        if !self.state.unwritten.is_empty() {
            stdio::stdout().write(self.state.unwritten.as_bytes())?;
            self.state.unwritten.clear();
        }
        Ok(())
    }

    pub fn suspend(&mut self) -> Result<()> {
        self.compose(Frame::default());
        self.flush()?;
        stdio::suspend();
        self.state.unwritten += Screen::ENTER;
        self.take_notices();
        Ok(())
    }

    fn save(&self) -> Result<()> {
        keep::put(Scope::Row, KEPT, Some(Parcel::json(&self.state)?.with(&self.session)), None)
    }

    /// The next version writes the bytes that erase this one's frame, together with its own.
    fn hand_over(&mut self) -> Result<()> {
        if let Some((_, line)) = self.errand.take() {
            self.note(&format!("The chat's plugin was swapped, which stopped {line}"));
        }
        self.compose(Frame::default());
        self.save()
    }

    /// Nothing here may keep the user from getting their terminal back, so failures are passed over.
    fn leave(&mut self) {
        let cause = context::cancelled().unwrap_or("user".into());
        let _grace = Deadline::grace(3000);
        self.errand = None;
        if self.is_running && agents::cancel(&self.session, &cause, false).is_ok() {
            while self.read_log().is_ok() && self.is_running {}
        }
        if self.session.position().turn > 0 {
            let spent = usage::spent(&self.session).map(|spent| describe_tally(&spent.session) + "\n");
            self.note(&spent.unwrap_or_default());
            let command = format!("tenon --session {}", shell_word(&self.session.id()));
            self.state.transcript.attach(Line::new("To go on: ", style::DIM).and(&command, style::PLAIN));
        } else {
            let _ = let_go(&self.session, self.state.is_disposable);
        }
        self.compose(Frame::default());
        let _ = self.flush();
    }
}

#[derive(Clone, Copy)]
enum Wake {
    Key,
    Bell,
    Notice,
    Size,
    Errand,
    Files,
    Meters,
    Log,
}

fn follow(session: &Session, start: u64) -> Result<Feed> {
    let passing = types(&["assistant/chunk", "request/sent", "agent/options", "agent/inbox/spliced"]);
    session.follow(start, &[Transcript::lasting_types(), passing].concat())
}

fn let_go(session: &Session, is_disposable: bool) -> Result<()> {
    if is_disposable && session.position().turn == 0 {
        sessions::delete(&session.id())
    } else {
        sessions::close(session)
    }
}

fn shell_word(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
