use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use tenon_compose::{Credentials, Settings};

use crate::Setup;

const FILE: &str = "# Mine
model: local/smol   # the fast one

providers:
  # At home
  local:
    models:
    - id: smol
    baseURL: http://x # no TLS

  # Away
  flow: { a: 1, b: 2 }
# The end
";

fn open(text: &str) -> (Setup, Settings) {
    let setup = Setup::new();
    let settings = Settings::open(setup.write("settings.yaml", text)).unwrap();
    (setup, settings)
}

fn path(dotted: &str) -> Vec<String> {
    dotted.split('.').map(String::from).collect()
}

#[test]
fn a_change_touches_only_its_own_lines() {
    let cases = [
        ("model", Some(json!("a/b")), "local/smol ", "a/b "),
        ("providers.local.baseURL", None, "    baseURL: http://x # no TLS\n", ""),
        ("providers.local.models", Some(json!([])), "models:\n    - id: smol", "models: []"),
        ("providers.local.new.deep", Some(json!(1)), "no TLS\n", "no TLS\n    new:\n      deep: 1\n"),
        ("providers.flow.a", Some(json!(3)), "flow: { a: 1, b: 2 }", "flow:\n    a: 3\n    b: 2"),
        ("theme", Some(json!("dark")), "end\n", "end\ntheme: dark\n"),
        ("absent.key", None, "", ""),
    ];
    for (dotted, value, from, to) in cases {
        for saved in [str::to_string, |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
            let (setup, settings) = open(&saved(FILE));
            settings.set(&path(dotted), value.clone()).unwrap();
            assert_eq!(setup.read("settings.yaml"), saved(&FILE.replacen(from, to, 1)), "{dotted}");
        }
    }
    assert!(
        open(FILE).1.set(&path("model.inner"), Some(json!(1))).unwrap_err().to_string().contains("is not a mapping")
    );
}

#[test]
fn a_broken_file_keeps_the_last_good_value_and_is_not_overwritten() {
    let (setup, settings) = open("model: a");
    setup.write("settings.yaml", "model: bb");
    assert_eq!(settings.get("model"), Some(json!("bb")));
    setup.write("settings.yaml", "model: [oops");
    assert_eq!(settings.get("model"), Some(json!("bb")));
    assert!(settings.set(&path("x"), Some(json!(1))).is_err() && Settings::open(setup.home.settings()).is_err());
    assert_eq!(setup.read("settings.yaml"), "model: [oops");
    fs::remove_file(setup.home.settings()).unwrap();
    assert_eq!(settings.get("model"), None);
}

#[test]
fn writers_at_once_lose_nothing_and_a_link_stays_a_link() {
    let setup = Setup::new();
    symlink(setup.write("dotfiles/tenon.yaml", ""), setup.home.settings()).unwrap();
    let open = || Settings::open(setup.home.settings()).unwrap();
    std::thread::scope(|scope| {
        for writer in 0..8 {
            scope.spawn(move || open().set(&[format!("k{writer}")], Some(json!(writer))).unwrap());
        }
    });
    assert_eq!(open().value().as_object().unwrap().len(), 8);
    assert!(setup.home.settings().is_symlink());
}

#[test]
fn stored_keys_are_private_and_the_environment_wins() {
    let setup = Setup::new();
    let keys = Credentials::open(&setup.home).unwrap();
    keys.set("TENON_TEST_KEY", Some("123")).unwrap();
    assert_eq!((keys.resolve("TENON_TEST_KEY"), keys.stored()), (Some("123".into()), vec!["TENON_TEST_KEY".into()]));
    assert!(keys.set("PATH", Some("x")).unwrap_err().to_string().contains("set in the environment"));
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(setup.home.credentials()), mode(setup.home.root().into())), (0o600, 0o700));
    fs::set_permissions(setup.home.credentials(), fs::Permissions::from_mode(0o644)).unwrap();
    assert!(Credentials::open(&setup.home).err().unwrap().to_string().contains("chmod 600"));
}

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn what_is_set_reads_back_and_comments_at_the_top_level_stay(
        edits in prop::collection::vec(("(providers|a)(\\.(local|flow|x y|#|1)){0,2}", prop::option::of("[ -~\n\té]{0,12}")), 1..6),
    ) {
        let (setup, settings) = open(FILE);
        for (dotted, text) in edits {
            let (before, value) = (settings.value(), text.map(Value::from));
            let at = |root: &Value| path(&dotted).iter().try_fold(root, |value, key| value.get(key)).cloned();
            match settings.set(&path(&dotted), value.clone()) {
                Ok(()) => prop_assert_eq!(at(&Settings::open(setup.home.settings()).unwrap().value()), value),
                Err(_) => prop_assert_eq!(settings.value(), before),
            }
            prop_assert!(setup.read("settings.yaml").starts_with("# Mine\nmodel: local/smol   # the fast one\n"));
        }
    }
}
