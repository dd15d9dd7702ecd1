//! What a test needs of the machine. Without it the test is skipped by name, and in CI it fails.

use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use crate::{Tenon, Value};

/// Skips the rest of the test unless the machine has each program and [`Feature`]: `needs!("git", Sandbox)`.
#[macro_export]
macro_rules! needs {
    ($($need:expr),+) => {{
        #[allow(unused_imports)]
        use $crate::Feature::*;
        $(if !$crate::Need::is_met(&$need) { return Default::default() })+
    }};
}

pub trait Need {
    /// If it is not, the test has been named as skipped.
    fn is_met(&self) -> bool;
}

impl Need for &str {
    fn is_met(&self) -> bool {
        installed(self).is_some()
    }
}

pub enum Feature {
    /// Any tier, so that a command runs without approval.
    Sandbox,
    /// The tier `namespaces`.
    Namespaces,
    /// The tier `landlock`, which needs a newer kernel than `namespaces` does.
    Landlock,
    /// [`unprivileged`](crate::unprivileged) gives a user whom file permissions bind.
    NonRoot,
}

impl Need for Feature {
    fn is_met(&self) -> bool {
        let (is_met, what) = match self {
            Self::Sandbox => (!SANDBOX.starts_with("none"), "a sandbox"),
            Self::Namespaces => (SANDBOX.starts_with("namespaces"), "user namespaces with Landlock"),
            Self::Landlock => (landlock_version() >= 3, "version 3 of Landlock"),
            Self::NonRoot => (BECOME_USER.is_some(), "a way for root to become a user"),
        };
        if !is_met {
            skip(&format!("this machine lacks {what}"));
        }
        is_met
    }
}

/// What `tenon doctor` says of the sandbox, which starts with the best tier.
static SANDBOX: LazyLock<String> = LazyLock::new(|| {
    let output = Tenon::new().run(&["doctor", "--offline", "--json"]);
    let report: Vec<Value> = serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output}"));
    report.iter().find(|finding| finding["check"] == "sandbox").unwrap()["message"].as_str().unwrap().into()
});

/// What goes before a command to run it as a user. Under root, that is a user in a namespace of its own, which keeps
/// the checkout and the toolchains within reach.
pub(crate) static BECOME_USER: LazyLock<Option<&str>> = LazyLock::new(|| {
    const UNSHARE: &str = "unshare --map-user=1000 --map-group=1000";
    let works = || Command::new("sh").args(["-c", &format!("{UNSHARE} true")]).output().unwrap().status.success();
    if rustix::process::geteuid().is_root() { works().then_some(UNSHARE) } else { Some("") }
});

#[cfg(target_os = "linux")]
fn landlock_version() -> libc::c_long {
    const ASK_VERSION: u32 = 1;
    // SAFETY: with this flag the kernel reads nothing.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, ASK_VERSION) }
}

#[cfg(not(target_os = "linux"))]
fn landlock_version() -> libc::c_long {
    0
}

/// The path of a program. If there is none, the test has been named as skipped.
pub fn installed(program: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found =
        std::env::split_paths(&path).chain(["/usr/sbin".into()]).map(|dir| dir.join(program)).find(|it| it.exists());
    if found.is_none() {
        skip(&format!("{program} is missing; `make test` installs what it can"));
    }
    found
}

/// Names the test as skipped, past the capture of its output. In CI it fails instead.
pub fn skip(cause: &str) {
    assert!(std::env::var("CI").unwrap_or_default().is_empty(), "{cause}");
    // In one piece, as other tests print meanwhile.
    let line = format!("skipped {}: {cause}\n", std::thread::current().name().unwrap_or("a test"));
    let _ = std::io::stderr().write_all(line.as_bytes());
}
