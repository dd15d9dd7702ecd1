//! A test that plays the model a call at a time, and so can act on the world between two calls.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use parking_lot::Mutex;

use crate::{Model, Output, Reply, Running, Tenon, Value, wait_until};

pub struct Puppet {
    pub tenon: Tenon,
    pub model: Model,
    replies: Sender<Reply>,
    /// For each request, the last tool result in it.
    asked: Receiver<String>,
    run: Option<Running>,
}

impl Puppet {
    pub fn new() -> Self {
        Self::on(Tenon::with_model)
    }

    pub fn on(machine: impl FnOnce(&Model) -> Tenon) -> Self {
        let (replies, next) = channel();
        let (next, (ask, asked)) = (Mutex::new(next), channel());
        let model = Model::with(move |request| {
            let _ = ask.send(request.results().last().copied().unwrap_or_default().to_owned());
            tokio::task::block_in_place(|| next.lock().recv().unwrap_or_else(|_| Reply::text("The test is over")))
        });
        Self { tenon: machine(&model), model, replies, asked, run: None }
    }

    /// Starts `tenon run --json OPTIONS`. A first call does so by itself, with no options.
    pub fn start(&mut self, options: &[&str]) -> &mut Self {
        let args = [&["run", "--json"], options, &["Do as the test says"]].concat();
        self.run = Some(self.tenon.spawn(&args));
        self.next_request();
        self
    }

    /// Calls a tool, and returns what the model is told.
    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> String {
        if self.run.is_none() {
            self.start(&[]);
        }
        self.reply(Reply::call(tool, arguments))
    }

    /// Gives any reply, and returns the last result in the next request, which may be another session's.
    #[track_caller]
    pub fn reply(&mut self, reply: Reply) -> String {
        self.replies.send(reply).unwrap();
        self.next_request()
    }

    #[track_caller]
    fn next_request(&self) -> String {
        self.run.as_ref().unwrap().wait_until("a request to the model", |_| self.asked.try_recv().ok())
    }

    /// As [`Self::call`], asserting that the result has `text` in it.
    #[track_caller]
    pub fn expect(&mut self, tool: &str, arguments: Value, text: &str) -> String {
        let result = self.call(tool, arguments.clone());
        assert!(result.contains(text), "{tool} {arguments} should have said {text:?}, and said:\n{result}");
        result
    }

    /// Repeats a call until its result has `text` in it.
    #[track_caller]
    pub fn expect_soon(&mut self, tool: &str, arguments: Value, text: &str) {
        wait_until(&format!("{tool} to say {text:?}"), || {
            let is_said = self.call(tool, arguments.clone()).contains(text);
            // A turn has only so many steps.
            std::thread::sleep(Duration::from_millis(if is_said { 0 } else { 250 }));
            is_said.then_some(())
        });
    }

    /// Kills the process, after which no other can be started.
    pub fn kill(&mut self) {
        self.run = None;
    }

    /// Ends the turn, and waits for the process.
    #[track_caller]
    pub fn finish(&mut self) -> Output {
        self.replies.send(Reply::text("Done")).unwrap();
        let output = self.run.take().expect("nothing was started").wait().success();
        // A resumed session prints only its new events.
        if output.events().0[0]["seq"] == 0 {
            output.events().assert_well_formed();
        }
        output
    }
}

impl Default for Puppet {
    fn default() -> Self {
        Self::new()
    }
}
