//! Runs the built `tenon` in a scratch home and workspace, with none of the developer's environment.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use tempfile::TempDir;
use tenon_log::{Selection, Sessions, StoreKind};

use crate::needs::BECOME_USER;
use crate::{Events, Model, Output, PATIENCE, Protocol, Running};

/// The key that [`Tenon::with_model`] sets.
pub const API_KEY: &str = "sk-scripted-0123456789abcdef";

/// A machine of tenon's own, which is deleted on drop.
pub struct Tenon {
    root: PathBuf,
    program: PathBuf,
    env: BTreeMap<OsString, OsString>,
    patience: Duration,
    _scratch: TempDir,
}

impl Tenon {
    /// With no key and no settings.
    pub fn new() -> Self {
        let scratch = TempDir::with_prefix("tenon-").unwrap();
        let root = scratch.path().canonicalize().unwrap();
        for folder in ["user/.tenon", "workspace", "tmp"] {
            fs::create_dir_all(root.join(folder)).unwrap();
        }
        let (program, env) = (binary("tenon"), BTreeMap::new());
        let mut tenon = Self { root: root.clone(), program, env, patience: *PATIENCE, _scratch: scratch };
        // No test can reach a real provider: every way out leads to a port that refuses.
        for way_out in ["DEEPSEEK_BASE_URL", "ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "HTTPS_PROXY"] {
            tenon = tenon.env(way_out, refusing_url());
        }
        tenon
            .env("NO_PROXY", "127.0.0.1,localhost")
            .env("PATH", std::env::var_os("PATH").unwrap_or_default())
            .env("LANG", "C.UTF-8")
            .env("HOME", root.join("user"))
            .env("TMPDIR", root.join("tmp"))
            .env("TENON_HOME", root.join("user/.tenon"))
            .env("TENON_CACHE", target_dir().join("test-cache"))
    }

    /// With the model as DeepSeek, by environment alone.
    pub fn with_model(model: &Model) -> Self {
        Self::new().env("DEEPSEEK_API_KEY", API_KEY).env("DEEPSEEK_BASE_URL", model.url())
    }

    /// With the model as `scripted/model`, a keyless route in `settings.yaml`.
    pub fn with_route(model: &Model, protocol: Protocol) -> Self {
        let tenon = Self::new();
        let route = format!("{{api: {}, baseURL: '{}', models: [{{id: model}}]}}", protocol.api(), model.url());
        tenon.settings(&format!("model: scripted/model\nproviders:\n  scripted: {route}\n"));
        tenon
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.insert(name.into(), value.as_ref().into());
        self
    }

    pub fn without_env(mut self, name: &str) -> Self {
        self.env.remove(OsStr::new(name));
        self
    }

    /// Runs another binary in place of the debug build.
    pub fn program(self, program: impl Into<PathBuf>) -> Self {
        Self { program: program.into(), ..self }
    }

    /// Lets [`Self::run`] take as long as a compiler needs for a project and its dependencies.
    pub fn patient(self) -> Self {
        Self { patience: *PATIENCE * 10, ..self }
    }

    /// Holds `user` (`HOME`), `workspace` and `tmp` (`TMPDIR`).
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// `TENON_HOME`
    pub fn home(&self) -> PathBuf {
        self.root.join("user/.tenon")
    }

    pub fn workspace(&self) -> PathBuf {
        self.root.join("workspace")
    }

    /// Writes a file in one step, making its folders. A relative path is in the workspace.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let (path, draft) = (self.workspace().join(path), self.root.join("draft"));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&draft, content).unwrap();
        fs::rename(draft, &path).unwrap();
        path
    }

    /// Writes a shell script that can be run.
    pub fn script(&self, path: &str, commands: &str) -> PathBuf {
        // Another process writes it: a file cannot be run while it is open for writing, and the child that another
        // test is starting has a copy of each descriptor of this process.
        let path = self.workspace().join(path);
        let mut writer = Command::new("sh");
        writer.args(["-c", r#"printf '#!/bin/sh\n%s\n' "$1" > "$0" && chmod +x "$0""#]).arg(&path).arg(commands);
        assert!(writer.status().unwrap().success());
        path
    }

    /// The path of a copy of a built plugin that differs only in its hash: it ends in an empty custom section.
    pub fn variant(&self, name: &str) -> String {
        let bytes = [fs::read(plugin(name)).unwrap(), vec![0, 2, 1, b'v']].concat();
        self.write(format!("{name}.wasm"), bytes).display().to_string()
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.workspace().join(path);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    /// Replaces the home's `patch.yml`.
    pub fn patch(&self, yaml: &str) -> &Self {
        self.write(self.home().join("patch.yml"), yaml);
        self
    }

    /// Replaces the home's `settings.yaml`.
    pub fn settings(&self, yaml: &str) -> &Self {
        self.write(self.home().join("settings.yaml"), yaml);
        self
    }

    /// `tenon ARGS` in the workspace, not yet started.
    pub fn command(&self, args: &[&str]) -> Command {
        self.other_command(&self.program, args)
    }

    /// As [`Self::command`], for another program.
    pub fn other_command(&self, program: impl AsRef<OsStr>, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(args).current_dir(self.workspace()).env_clear().envs(&self.env);
        command
    }

    /// Starts `tenon ARGS` on a terminal, through util-linux's `script`.
    #[track_caller]
    pub fn spawn_on_terminal(&self, args: &str) -> Running {
        let mut script = self.other_command("script", &["-qec", &format!("\"$TENON\" {args}"), "/dev/null"]);
        Running::start(script.env("TENON", &self.program))
    }

    #[track_caller]
    pub fn spawn(&self, args: &[&str]) -> Running {
        Running::start(&mut self.command(args))
    }

    /// Runs `tenon ARGS` to its end, with empty stdin.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Output {
        self.spawn(args).wait_within(self.patience)
    }

    /// The ids of the sessions in the default store, the most recently active first.
    pub fn sessions(&self) -> Vec<String> {
        let sessions = Sessions::new(&self.home(), StoreKind::default());
        let summaries = block_on(sessions.list(Selection::default(), 0, u32::MAX as usize)).unwrap();
        summaries.into_iter().map(|summary| summary.info.id).collect()
    }

    /// A session's events as the default store holds them, with no repair.
    #[track_caller]
    pub fn stored(&self, id: &str) -> Events {
        self.stored_in(StoreKind::default(), id)
    }

    #[track_caller]
    pub fn stored_in(&self, store: StoreKind, id: &str) -> Events {
        let sessions = Sessions::new(&self.home(), store);
        let (mut lines, mut next) = (String::new(), Some(0));
        while let Some(start) = next {
            let page = block_on(sessions.export(id, start)).unwrap();
            lines += &page.text;
            next = page.next;
        }
        Events::parse(&lines)
    }
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

impl Default for Tenon {
    fn default() -> Self {
        Self::new()
    }
}

/// A URL on loopback whose port this process holds without listening.
pub fn refusing_url() -> String {
    static SOCKET: LazyLock<tokio::net::TcpSocket> = LazyLock::new(|| {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        socket
    });
    format!("http://{}", SOCKET.local_addr().unwrap())
}

/// A port for a server that cannot choose its own. It stays bound with `SO_REUSEADDR`, under which Linux lets that
/// server listen on it, and gives it to no other test meanwhile.
pub fn reserved_port() -> u16 {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).and_then(|()| socket.bind(([127, 0, 0, 1], 0).into())).unwrap();
    let port = socket.local_addr().unwrap().port();
    if cfg!(target_os = "linux") {
        std::mem::forget(socket);
    }
    port
}

/// The checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Cargo's target directory, wherever it is.
pub fn target_dir() -> PathBuf {
    profile_dir().parent().unwrap().to_owned()
}

fn profile_dir() -> PathBuf {
    let this = std::env::current_exe().unwrap();
    this.ancestors().skip(1).find(|folder| folder.join("build").is_dir()).unwrap().to_owned()
}

/// One of the workspace's binaries, such as `tenon` or `scripted-model`.
pub fn binary(name: &str) -> PathBuf {
    profile_dir().join(name)
}

/// The path of a built plugin, such as `test-unruly` or `agent-loop`, ready to go in a patch.
#[track_caller]
pub fn plugin(name: &str) -> String {
    let path = target_dir().join(format!("wasm32-wasip2/wasm-dev/{}.wasm", name.replace('-', "_")));
    assert!(path.exists(), "{} is missing: run `make plugins P={name}`", path.display());
    path.display().to_string()
}

/// Tenon as a user without privileges where the machine allows, whose process id is in `pid` beside the workspace.
pub fn unprivileged(model: &Model) -> Tenon {
    let tenon = Tenon::with_model(model);
    let (root, become_user, program) = (tenon.root().display(), BECOME_USER.unwrap_or_default(), binary("tenon"));
    let commands = format!("echo $$ > '{root}/pid'\nexec {become_user} '{}' \"$@\"", program.display());
    let wrapper = tenon.script("../tenon", &commands);
    tenon.program(wrapper)
}
