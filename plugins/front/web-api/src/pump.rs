//! The tasks that serve event streams. A task that waits holds an instance, so each serves several streams, and a
//! stream whose client falls behind moves to a task of its own. A swap leaves the streams in `keep`.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use tenon_sdk::streams::{self, Receiver, Sender};
use tenon_sdk::tasks::{self, Deadline, Owner};
use tenon_sdk::{Parcel, Result, Scope, context, keep};
use tenon_web_kit::unguessable;

use crate::stream::{Cause, Stream};

pub const SHARED: &str = "streams";
pub const ALONE: &str = "stream";
/// The way to the task that still takes streams, and how many it has been given.
const INTAKE: &str = "intake";
const HANDED_OVER: &str = "stream/";
const STREAMS_A_TASK: u32 = 16;
/// How long one client may keep the others waiting.
const PATIENCE_MS: u64 = 50;
const GRACE_MS: u64 = 1000;

/// `stream` makes the parcel that [`Stream::open`] takes.
pub fn enlist(stream: impl Fn() -> Result<Parcel>) -> Result<()> {
    let _lock = keep::acquire(Scope::Row, INTAKE)?;
    let note = |sender: &Sender, given: u32| {
        keep::put(Scope::Row, INTAKE, (given < STREAMS_A_TASK).then_some(Parcel::json(&given)?.with(sender)), None)
    };
    if let Some(kept) = keep::get(Scope::Row, INTAKE)? {
        let sender: Sender = kept.value.get(0)?;
        if sender.send(stream()?).is_ok() {
            return note(&sender, kept.value.parse::<u32>()? + 1);
        }
    }
    let (sender, receiver) = streams::channel();
    sender.send(stream()?)?;
    note(&sender, 1)?;
    tasks::spawn(SHARED, Parcel::empty().with(&receiver), Owner::Row).map(drop)
}

pub fn adopt_all() -> Result<()> {
    for key in keep::keys(Scope::Row, HANDED_OVER)? {
        let stream = || Ok(keep::get(Scope::Row, &key)?.ok_or("the stream is gone")?.value);
        match enlist(stream) {
            Err(error) if error.is_cancelled() => return Err(error),
            // A stream that finds no place ends, and its client resumes.
            _ => keep::put(Scope::Row, &key, None, None)?,
        }
    }
    Ok(())
}

pub fn run(name: &str, input: Parcel) -> Result<()> {
    let mut pump = match name {
        SHARED => Pump { intake: Some(input.get(0)?), streams: VecDeque::new() },
        _ => Pump { intake: None, streams: [Stream::open(&input)?].into() },
    };
    drop(input);
    let outcome = pump.serve();
    match context::cancelled().as_deref() {
        Some("swapped") => pump.hand_over(),
        // A client that left as the server stopped is no failure.
        Some(_) => Ok(()),
        None => outcome,
    }
}

struct Pump {
    intake: Option<Receiver>,
    /// The one that was served longest ago comes first, so that none starves.
    streams: VecDeque<Stream>,
}

impl Pump {
    fn serve(&mut self) -> Result<()> {
        // A wait whose signal is ready does not fail, so a busy task would not learn of a swap from it.
        while (self.intake.is_some() || !self.streams.is_empty()) && context::cancelled().is_none() {
            match self.wait()? {
                Some((at, cause)) => self.advance(at, cause)?,
                None => self.take_in()?,
            }
        }
        Ok(())
    }

    /// The stream to serve, or none if the intake has something.
    fn wait(&self) -> Result<Option<(usize, Cause)>> {
        let arrival = self.intake.as_ref().map(Receiver::ready);
        let (mut causes, mut signals): (Vec<_>, Vec<_>) = arrival.iter().map(|signal| (None, signal)).unzip();
        let now = Instant::now();
        let pause = |stream: &Stream| stream.due().map_or(Duration::ZERO, |due| due.saturating_duration_since(now));
        let due = self.streams.iter().map(pause).zip(0..).min();
        if let Some((Duration::ZERO, at)) = due {
            return Ok(Some((at, Cause::Time)));
        }
        for (at, stream) in self.streams.iter().enumerate() {
            for (cause, signal) in stream.signals() {
                causes.push(Some((at, cause)));
                signals.push(signal);
            }
        }
        Ok(match tasks::wait(&signals, due.map(|(pause, _)| pause.as_millis() as u64 + 1))? {
            Some(ready) => causes[ready as usize],
            None => due.map(|(_, at)| (at, Cause::Time)),
        })
    }

    fn take_in(&mut self) -> Result<()> {
        match self.intake.as_ref().map_or(Ok(None), Receiver::receive)? {
            Some(parcel) => self.streams.push_back(Stream::open(&parcel)?),
            None => self.intake = None,
        }
        Ok(())
    }

    fn advance(&mut self, at: usize, cause: Cause) -> Result<()> {
        let Some(mut stream) = self.streams.remove(at) else { return Ok(()) };
        let is_shared = self.intake.is_some() || !self.streams.is_empty();
        let goes_on = stream.advance(cause);
        let written = {
            let _patience = is_shared.then(|| Deadline::new(PATIENCE_MS));
            stream.flush()
        };
        match (goes_on, written) {
            (Ok(true), Ok(())) => self.streams.push_back(stream),
            (Err(error), _) | (_, Err(error)) if context::cancelled().is_some() => {
                self.streams.push_back(stream);
                return Err(error);
            }
            (_, Err(error)) if error.is_cancelled() => drop(tasks::spawn(ALONE, stream.parcel()?, Owner::Row)),
            _ => stream.end()?,
        }
        Ok(())
    }

    fn hand_over(mut self) -> Result<()> {
        let _grace = Deadline::grace(GRACE_MS);
        // With its sender gone, the intake ends after the streams that are on their way.
        keep::acquire(Scope::Row, INTAKE).and_then(|_lock| keep::put(Scope::Row, INTAKE, None, None))?;
        while self.intake.is_some() {
            self.take_in()?;
        }
        let leave = |stream: &Stream| {
            keep::put(Scope::Row, &format!("{HANDED_OVER}{}", unguessable()?), Some(stream.parcel()?), None)
        };
        self.streams.iter().try_for_each(leave)
    }
}
