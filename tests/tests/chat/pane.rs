//! A shell in a tmux server of its own, with tenon's scratch environment.

use std::cell::Cell;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use tenon_tests::{Tenon, binary};

/// What the empty draft says while the agent is idle.
pub const IDLE: &str = "Say what to do";

pub struct Pane {
    root: PathBuf,
    commands: Cell<u32>,
}

impl Pane {
    /// At the shell's prompt, 80 columns by 24 rows.
    pub fn open(tenon: &Tenon) -> Self {
        let pane = Self { root: tenon.root().into(), commands: Cell::new(0) };
        let shell = format!("PS1='$ ' PATH='{}':$PATH exec bash --norc --noprofile", binary("").display());
        let mut server = tenon.other_command("tmux", &["-u", "-f", "/dev/null", "-S"]);
        server.arg(pane.root.join("tmux")).args(["new-session", "-d", "-x", "80", "-y", "24", &shell]);
        assert!(server.status().unwrap().success());
        pane.tmux(&["pipe-pane", &format!("cat > '{}/written'", pane.root.display())]);
        pane.shell("stty -g > ../mode");
        pane
    }

    /// In the chat. `status` reads its exit status.
    pub fn chat(tenon: &Tenon, options: &str) -> Self {
        let pane = Self::open(tenon);
        pane.start(options).sees(IDLE);
        pane
    }

    pub fn start(&self, options: &str) -> &Self {
        self.shell("clear");
        self.enter(&format!("sh -c 'echo $$ > ../pid; exec tenon {options}'; echo status $?"))
    }

    /// Runs a command that must succeed. It is numbered, since an earlier one's status may still be on the screen.
    #[track_caller]
    fn shell(&self, command: &str) {
        // What is typed before the prompt would go to a tenon that is still leaving.
        self.until("the prompt", |pane| pane.screen().lines().rfind(|line| !line.is_empty()) == Some("$"));
        let number = self.commands.replace(self.commands.get() + 1);
        self.enter(&format!("{command}; echo command {number}: $?")).sees(&format!("command {number}: 0"));
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("tmux");
        command.arg("-u").arg("-S").arg(self.root.join("tmux")).args(arguments);
        command
    }

    #[track_caller]
    pub fn tmux(&self, arguments: &[&str]) -> String {
        let output = self.command(arguments).output().unwrap();
        assert!(output.status.success(), "tmux {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn types(&self, text: &str) -> &Self {
        self.tmux(&["send-keys", "-l", "--", text]);
        self
    }

    /// Keys by tmux's names, such as `Escape C-c`.
    pub fn press(&self, keys: &str) -> &Self {
        self.tmux(&Vec::from_iter(["send-keys"].into_iter().chain(keys.split(' '))));
        self
    }

    pub fn enter(&self, text: &str) -> &Self {
        self.types(text).press("Enter")
    }

    pub fn paste(&self, text: &str) -> &Self {
        let file = self.root.join("pasted");
        std::fs::write(&file, text).unwrap();
        self.tmux(&["load-buffer", file.to_str().unwrap(), ";", "paste-buffer", "-p"]);
        self
    }

    pub fn resize(&self, columns: u16, rows: u16) -> &Self {
        self.tmux(&["resize-window", "-x", &columns.to_string(), "-y", &rows.to_string()]);
        self
    }

    pub fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p"])
    }

    /// With the scrollback, and with the lines whole that the terminal wrapped.
    pub fn all(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-J", "-S", "-"])
    }

    /// Every byte that the terminal was sent.
    pub fn written(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.root.join("written")).unwrap_or_default()).into()
    }

    #[track_caller]
    pub fn until(&self, what: &str, holds: impl Fn(&Self) -> bool) -> &Self {
        let start = Instant::now();
        while !holds(self) {
            assert!(start.elapsed() < Duration::from_secs(180), "waited in vain for {what}:\n{}", self.all());
            std::thread::sleep((start.elapsed() / 5).clamp(Duration::from_millis(20), Duration::from_millis(500)));
        }
        self
    }

    #[track_caller]
    pub fn sees(&self, text: &str) -> &Self {
        self.until(text, |pane| pane.screen().contains(text))
    }

    #[track_caller]
    pub fn shows_once(&self, text: &str) -> &Self {
        self.until(&format!("exactly one {text}"), |pane| pane.all().matches(text).count() == 1)
    }

    pub fn signal(&self, name: &str) -> &Self {
        let pid = std::fs::read_to_string(self.root.join("pid")).unwrap();
        assert!(Command::new("sh").args(["-c", &format!("kill -{name} {pid}")]).status().unwrap().success());
        self
    }

    /// The shell has the terminal as it gave it away.
    #[track_caller]
    pub fn is_restored(&self) -> &Self {
        self.shell("clear; stty -g | cmp - ../mode");
        assert_eq!(self.tmux(&["display", "-p", "#{cursor_flag} #{wrap_flag} #{alternate_on}"]), "1 1 0\n");
        self.until("each mode to be undone", |pane| {
            let written = pane.written();
            let count = |sequence| written.matches(sequence).count();
            count("\x1b[>1u") == count("\x1b[<u") && count("\x1b[?1004h") == count("\x1b[?1004l\x1b[?2004l")
        })
    }
}

impl Drop for Pane {
    fn drop(&mut self) {
        let _ = self.command(&["kill-server"]).output();
    }
}
