//! A child process whose output is collected, and which is never waited for without a limit.

use std::fmt;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::{Events, PATIENCE, Value, json, poll};

/// A process in a group of its own. Dropping it kills the group.
pub struct Running {
    child: Child,
    stdin: Option<ChildStdin>,
    stdout: Capture,
    stderr: Capture,
    /// How much of stdout `next_line` has returned.
    consumed: usize,
}

impl Running {
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        let mut child = command.spawn().unwrap_or_else(|error| panic!("{:?}: {error}", command.get_program()));
        let (stdout, stderr) = (Capture::of(child.stdout.take().unwrap()), Capture::of(child.stderr.take().unwrap()));
        Self { stdin: child.stdin.take(), child, stdout, stderr, consumed: 0 }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).expect("the process exists until it is waited for");
    }

    /// What Ctrl-C does.
    pub fn interrupt(&self) {
        self.signal(Signal::INT);
    }

    #[track_caller]
    pub fn send(&mut self, input: impl AsRef<[u8]>) {
        self.stdin.as_mut().expect("stdin is open").write_all(input.as_ref()).expect("the process reads stdin");
    }

    pub fn close_stdin(&mut self) {
        self.stdin = None;
    }

    pub fn stdout(&self) -> String {
        self.stdout.text()
    }

    pub fn stderr(&self) -> String {
        self.stderr.text()
    }

    /// Whether its output has ended.
    pub fn has_ended(&self) -> bool {
        self.stdout.reader.is_finished() && self.stderr.reader.is_finished()
    }

    /// The next line of stdout, without its ending.
    #[track_caller]
    pub fn next_line(&mut self) -> String {
        let line = self.wait_until("a line on stdout", |running| {
            let unread = &running.stdout.bytes.lock()[running.consumed..];
            Some(unread[..unread.iter().position(|byte| *byte == b'\n')?].to_vec())
        });
        self.consumed += line.len() + 1;
        String::from_utf8_lossy_owned(line)
    }

    /// Gives an order to the [`driver`](crate::driver), and returns its answer.
    #[track_caller]
    pub fn order(&mut self, name: &str, argument: impl Into<Value>) -> Value {
        self.send(format!("{}\n", json!([name, argument.into()])));
        serde_json::from_str(&self.next_line()).unwrap()
    }

    /// Waits until `text` has appeared on stdout or stderr.
    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        self.wait_until(text, |running| (running.stdout() + &running.stderr()).contains(text).then_some(()));
    }

    /// As [`crate::wait_until`], but fails as soon as the process has ended, and shows its output.
    #[track_caller]
    pub fn wait_until<T>(&self, what: &str, mut look: impl FnMut(&Self) -> Option<T>) -> T {
        let found = poll(*PATIENCE, || {
            let ended = self.has_ended();
            look(self).map(Some).or(ended.then_some(None))
        });
        let Some(found) = found.flatten() else { panic!("waited in vain for {what}\n{}", self.output(None)) };
        found
    }

    /// Closes stdin and waits for the end.
    #[track_caller]
    pub fn wait(self) -> Output {
        self.wait_within(*PATIENCE)
    }

    #[track_caller]
    pub fn wait_within(mut self, limit: Duration) -> Output {
        self.close_stdin();
        let Some(status) = poll(limit, || self.child.try_wait().unwrap()) else {
            panic!("the process did not end\n{}", self.output(None));
        };
        self.wait_until("its output to end, which a process that it left behind holds open", |running| {
            running.has_ended().then_some(())
        });
        self.output(status.code())
    }

    fn output(&self, code: Option<i32>) -> Output {
        Output { code, stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Once the child has been reaped, its id may be someone else's.
        if let Ok(None) = self.child.try_wait() {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            let _ = self.child.wait();
        }
    }
}

struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Capture {
    fn of(mut pipe: impl Read + Send + 'static) -> Self {
        let bytes = Arc::<Mutex<Vec<u8>>>::default();
        let sink = bytes.clone();
        let reader = std::thread::spawn(move || {
            let mut buffer = [0; 1 << 16];
            while let Ok(length @ 1..) = pipe.read(&mut buffer) {
                sink.lock().extend_from_slice(&buffer[..length]);
            }
        });
        Self { bytes, reader }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock()).into_owned()
    }
}

/// What a finished process left.
pub struct Output {
    /// None if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn success(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.code == Some(code), "expected exit code {code}\n{self}");
        self
    }

    /// Asserts that stderr has `text` in it.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "expected {text:?} on stderr\n{self}");
        self
    }

    /// Asserts that stdout has `text` in it.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "expected {text:?} on stdout\n{self}");
        self
    }

    /// The events that `--json` printed.
    #[track_caller]
    pub fn events(&self) -> Events {
        Events::parse(&self.stdout)
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let tail = |text: &str| text[text.floor_char_boundary(text.len().saturating_sub(6000))..].to_owned();
        write!(f, "exit code: {:?}\n--- stdout\n{}\n--- stderr\n{}", self.code, tail(&self.stdout), tail(&self.stderr))
    }
}
