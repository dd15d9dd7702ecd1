use std::path::Path;

use serde_json::{Value, json};
use tenon_compose::{Access, Denial, Grant, Key, Reach, SecretUse};
use url::Url;

use crate::Setup;

fn grant(text: &str) -> Grant {
    Setup::with_patch(&format!("- {{ id: front, grant: {text} }}")).row("front").grant
}

fn send(grant: &Grant, name: &str, url: &str, header: &str, settings: &Value) -> Result<(), Denial> {
    grant.check_secret(name, SecretUse::Header { url: &Url::parse(url).unwrap(), header }, settings)
}

#[test]
fn pasting_a_denial_allows_it_and_keeps_what_was_granted() {
    type Check = Box<dyn Fn(&Grant) -> Result<(), Denial>>;
    let awkward =
        ["plain/name", "true", "12", "a: b, [c] #d", "${CITY}", "$${CITY}", "line\nbreak \u{1b}[2J", "語", ""];
    let named = Key::ALL.iter().zip(awkward.iter().cycle());
    let mut checks: Vec<Check> =
        named.map(|(key, name)| Box::new(|grant: &Grant| grant.check(*key, name)) as Check).collect();
    checks.extend([
        Box::new(|grant: &Grant| grant.check_http("localhost", 8000, &Value::Null).map(drop)) as Check,
        Box::new(|grant| grant.check_http("[::1]", 443, &Value::Null).map(drop)),
        Box::new(|grant| grant.check_dir(Path::new("/srv/my data"), Access::Write, None).map(drop)),
        Box::new(|grant| grant.check_dir(Path::new("/w/a"), Access::Read, Some(Path::new("/w"))).map(drop)),
        Box::new(|grant| send(grant, "KEY", "http://localhost:8000/x", "x-key", &Value::Null)),
        Box::new(|grant| grant.check_secret("KEY", SecretUse::Program("gh"), &Value::Null)),
        Box::new(|grant| grant.check_all([(Key::Call, "a/b"), (Key::Call, "a/c"), (Key::Listen, "a/d")])),
    ]);
    let setup = Setup::with_patch("- { id: front, grant: { http: ['${HOST}'] } }\n");
    for (done, check) in checks.iter().enumerate() {
        let denial = check(&setup.row("front").grant).unwrap_err().to_string();
        let (advice, patch) = denial.split_once("patch.yml:\n").unwrap();
        assert!(
            advice.starts_with("may not ") && !patch.contains(['\u{1b}']) && !denial.contains("private.example"),
            "{denial}"
        );
        setup.write("patch.yml", format!("{}{patch}\n", setup.read("patch.yml")));
        let grant = setup.row("front").grant;
        checks[..=done].iter().for_each(|check| check(&grant).unwrap());
        assert_eq!(grant.check_http("private.example", 8443, &Value::Null), Ok(Reach::Named));
    }
}

#[test]
fn a_wildcard_stops_at_a_slash() {
    let grant = grant("{ read: [tool/*], append: ['*'], call: [ab*], programs: [/opt/*] }");
    assert!(grant.allows(Key::Read, "tool/call") && grant.allows(Key::Append, "any/thing"));
    assert!(
        !grant.allows(Key::Read, "tools/call") && !grant.allows(Key::Read, "tool") && !grant.allows(Key::Call, "abc")
    );
    assert!(!grant.allows(Key::Programs, "/opt/../bin/sh"));
}

#[test]
fn hosts_match_by_name_and_port() {
    let settings = json!({"providers": {"a": {"baseURL": "http://127.0.0.1:8089/v1"}, "b": {"baseURL": 7}}});
    let some = grant("{ http: [API.example, 'local:81', '*.cdn.example', { setting: providers.*.baseURL }] }");
    let cases = [
        ("api.example", 443, Some(Reach::Named)),
        ("api.example", 8443, None),
        ("sub.api.example", 443, None),
        ("local", 81, Some(Reach::Named)),
        ("local", 80, None),
        ("a.b.cdn.example", 443, Some(Reach::Wildcard)),
        ("evilcdn.example", 443, None),
        ("127.0.0.1", 8089, Some(Reach::Named)),
        ("127.0.0.1", 8090, None),
    ];
    for (host, port, expected) in cases {
        assert_eq!(some.check_http(host, port, &settings).ok(), expected, "{host}:{port}");
    }
    assert_eq!(grant("{ http: ['*'] }").check_http("any.example", 8080, &settings), Ok(Reach::Wildcard));
    assert_eq!(serde_json::from_value::<Grant>(json!(some)).unwrap(), some);
}

#[test]
fn a_secret_goes_only_to_its_own_origin_and_header() {
    let providers = json!({"providers": {
        "a": {"baseURL": "https://a.example/v1", "apiKeyEnv": "A"},
        "b": {"baseURL": "https://b.example/v1", "apiKeyEnv": "B"},
    }});
    let grant = grant(
        "{ secrets: [{ name: K, origin: 'https://k.example/v1', header: X-Key }, { name: P, program: gh },
           { setting: providers.*.apiKeyEnv, originKey: baseURL, header: [x-key] }] }",
    );
    let allowed = |name, url, header| send(&grant, name, url, header, &providers).is_ok();
    assert!(allowed("K", "https://k.example:443/other", "x-key") && allowed("A", "https://a.example/x", "x-key"));
    assert!(!allowed("K", "http://k.example", "x-key") && !allowed("K", "https://k.example:444", "x-key"));
    assert!(!allowed("K", "https://k.example", "x-echo") && !allowed("P", "https://k.example", "x-key"));
    assert!(!allowed("A", "https://b.example", "x-key"));
    assert!(grant.check_secret("P", SecretUse::Program("gh"), &providers).is_ok());
    assert!(grant.check_secret("P", SecretUse::Program("env"), &providers).is_err());
    assert_eq!(serde_json::from_value::<Grant>(json!(grant)).unwrap(), grant);
}

#[test]
fn directories_match_by_whole_names_and_access() {
    let grant = grant("{ dirs: [{ read: /data }, { write: workspace }] }");
    let root = |path, access| grant.check_dir(Path::new(path), access, Some(Path::new("/w"))).ok();
    assert_eq!(root("/data/a", Access::Read), Some("/data".into()));
    assert_eq!(root("/w/a", Access::Read), Some("/w".into()));
    assert_eq!(
        [root("/data/a", Access::Write), root("/database", Access::Read), root("/w/../etc", Access::Read)],
        [None, None, None]
    );
    assert!(grant.check_dir(Path::new("/w/a"), Access::Read, None).is_err());
}
