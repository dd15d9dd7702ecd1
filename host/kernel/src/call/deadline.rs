//! A call's deadlines. Most end long before they are due, so none has a timer or a task of its own:
//! the call looks at them whenever it has to wait.

use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::Context;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, Sleep, sleep_until};

use super::Cancel;
use super::frame::Excuse;

pub struct Deadline {
    pub(crate) cancel: Cancel,
    /// None if it is too far off to name.
    due: Option<Instant>,
    _excuse: Option<Excuse>,
}

#[derive(Default)]
pub(crate) struct Deadlines(Mutex<Vec<Weak<Deadline>>>);

pub(super) type Alarm = Option<Pin<Box<Sleep>>>;

impl Deadlines {
    pub fn push(&self, cancel: Cancel, time: Duration, excuse: Option<Excuse>) -> Arc<Deadline> {
        let deadline = Arc::new(Deadline { cancel, due: Instant::now().checked_add(time), _excuse: excuse });
        let mut all = self.0.lock();
        all.retain(|earlier| earlier.strong_count() > 0);
        all.push(Arc::downgrade(&deadline));
        deadline
    }

    pub(super) fn newest(&self) -> Option<Arc<Deadline>> {
        self.0.lock().iter().rev().find_map(Weak::upgrade)
    }

    /// Cancels those that are due, and has the call woken for the next. An alarm that is too early does no harm.
    pub(super) fn watch(&self, alarm: &mut Alarm, context: &mut Context) {
        while let Some(next) = self.expire() {
            let alarm = alarm.get_or_insert_with(|| Box::pin(sleep_until(next)));
            if alarm.is_elapsed() || next < alarm.deadline() {
                alarm.as_mut().reset(next);
            }
            if alarm.as_mut().poll(context).is_pending() {
                return;
            }
        }
    }

    /// Returns when the next is due.
    fn expire(&self) -> Option<Instant> {
        let all = self.0.lock();
        let waiting = all.iter().filter_map(Weak::upgrade).filter_map(|deadline| match deadline.due? {
            due if due > Instant::now() => Some(due),
            _ => {
                deadline.cancel.cancel("timeout");
                None
            }
        });
        waiting.min()
    }
}
