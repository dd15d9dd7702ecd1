//! Who may ask, and the limits on what they send.

use std::io::{Read, Write};

use tenon_tests::web::{Response, Server};
use tenon_tests::{Model, Tenon, json, plugin, wait_until};

use crate::serve;

#[test]
fn only_the_page_and_the_health_check_need_no_token() {
    let tenon = Tenon::new();
    let server = Server::start(&tenon, &[]);
    let anonymous = |line: &str| server.send(line, &[("authorization", "")], &[]);

    assert_eq!(anonymous("GET /healthz").json(200), json!({"status": "ok"}));
    let page = anonymous("GET /");
    assert!(page.header("content-security-policy").unwrap().starts_with("default-src 'none'; script-src 'self';"));
    assert!(!page.text(200).contains(&server.token));
    for line in ["GET /api/sessions", "POST /api/sessions", "GET /api/nothing", "GET /api/ext/x", "GET /metrics"] {
        anonymous(line).fails(401, "NO_TOKEN");
    }
    for wrong in ["Bearer ", "Bearer 00", &format!("Basic {}", server.token), &format!("Bearer {}0", server.token)] {
        server.send("GET /api/sessions", &[("authorization", wrong)], &[]).fails(401, "NO_TOKEN");
    }
    for disguised in ["GET //api/sessions", "GET /%61pi/sessions", "GET /assets/../api/sessions"] {
        anonymous(disguised).fails(404, "NOT_FOUND");
    }
    assert_eq!(anonymous(&format!("GET /api/sessions?token={}", server.token)).json(200)["sessions"], json!([]));
}

#[test]
fn other_sites_are_fenced_out_even_with_the_token() {
    let tenon = Tenon::new();
    let server = Server::start(&tenon, &["--trusted-host", "Tenon.example:8443"]);
    let with = |headers: &[(&str, &str)]| server.send("GET /api/sessions", headers, &[]);

    for host in ["rebound.example", "127.0.0.1.example", "tenon.example:1", ""] {
        with(&[("host", host)]).fails(403, "FOREIGN_HOST");
    }
    with(&[("host", "localhost"), ("host", "rebound.example")]).fails(403, "FOREIGN_HOST");
    for origin in ["http://other.example", "null", "http://127.0.0.1:1"] {
        with(&[("origin", origin)]).fails(403, "FOREIGN_ORIGIN");
    }
    with(&[("sec-fetch-site", "cross-site")]).fails(403, "FOREIGN_ORIGIN");
    with(&[("origin", &format!("http://{}", server.authority))]).json(200);
    server.send("POST /api/sessions", &[("content-type", "text/plain")], b"{}").fails(415, "UNSUPPORTED_MEDIA_TYPE");

    let proxied = [("host", "tenon.example:8443"), ("origin", "https://tenon.example:8443")];
    with(&proxied).json(200);
    for line in ["GET /api/settings", "PUT /api/credentials/KEY", "POST /api/plugins", "DELETE /api/plugins/title"] {
        server.send(line, &proxied, &[]).fails(403, "LOCAL_ONLY");
        server.send(line, &[("x-forwarded-for", "192.0.2.1")], &[]).fails(403, "LOCAL_ONLY");
    }
}

#[test]
fn a_bad_start_says_what_to_do() {
    let tenon = Tenon::new();
    let server = Server::start(&tenon, &[]);
    let port = server.authority.split_once(':').unwrap().1;
    tenon.run(&["web", "--no-open", "--port", port]).exits(1).says("choose another with --port");
    tenon.run(&["web", "--no-open", "--port", "0", "--trusted-host", "https://a/"]).exits(1).says("--trusted-host");
    tenon.run(&["web", "--port", "70000"]).exits(2);
}

#[test]
fn the_token_lasts_until_it_is_replaced() {
    let tenon = Tenon::new();
    let token = |options| Server::start(&tenon, options).token.clone();
    let first = token(&[]);
    assert_eq!(token(&[]), first);
    assert_ne!(token(&["--new-token"]), first);
    assert_ne!(Server::start(&Tenon::new(), &[]).token, first);
}

#[test]
fn the_browser_is_started_with_a_code_that_works_once() {
    let tenon = Tenon::new();
    let browser = tenon.script("browser", r#"echo "$1" > opening && mv opening opened"#);
    let tenon = tenon.env("BROWSER", browser);
    let mut process = tenon.spawn(&["web", "--port", "0"]);
    let token = process.next_line().split_once("token=").unwrap().1.to_owned();
    let opened = wait_until("the browser", || std::fs::read_to_string(tenon.workspace().join("opened")).ok());
    assert!(!opened.contains(&token));

    let (authority, path) = opened.trim().strip_prefix("http://").unwrap().split_once('/').unwrap();
    let client = tenon_tests::web::Client { authority: authority.into(), token: String::new() };
    let location = |path: &str| client.ask(&format!("GET /{path}")).header("location").unwrap().to_owned();
    assert_eq!(location("launch?code=00"), "/");
    assert_eq!(location(path), format!("/#token={token}"));
    assert_eq!(location(path), "/");
}

#[test]
fn bodies_and_connections_have_limits() {
    let (_tenon, server) = serve(&Model::script([]), "- {id: web, config: {maxBodyMiB: 1, maxConnections: 3}}");
    let padded = |size: usize| [&b"{}"[..], &b" ".repeat(size - 2)].concat();
    server.send("POST /api/sessions", &[], &padded(1 << 20)).json(201);
    // Refused by its announcement, before any of it is sent.
    server.send("POST /api/sessions", &[("content-length", "1048577")], &[]).fails(413, "BODY_TOO_LARGE");

    for value in [format!("[{}0]", "0,".repeat(300_000)), "[".repeat(1000) + &"]".repeat(1000)] {
        let body = format!(r#"{{"options":{{"x":{value}}}}}"#);
        server.send("POST /api/sessions", &[], body.as_bytes()).fails(400, "INVALID_BODY");
    }

    let mut chunked = server.connect();
    let head = format!("POST /api/sessions?token={} HTTP/1.1\r\nhost: localhost\r\n", server.token);
    chunked.write_all(format!("{head}transfer-encoding: chunked\r\n\r\n100001\r\n").as_bytes()).unwrap();
    chunked.write_all(&padded((1 << 20) + 1)).unwrap();
    assert_eq!(Response::read(chunked).status, 413);

    let open = wait_until("three streams", || {
        let responses = [(); 3].map(|()| server.ask("GET /api/events"));
        responses.iter().all(|response| response.status == 200).then_some(responses)
    });
    assert_eq!(Response::read(server.connect()).status, 503);
    drop(open);
    wait_until("a free place", || (server.ask("GET /healthz").status == 200).then_some(()));
}

#[test]
fn a_client_that_stalls_in_its_request_is_dropped() {
    let (_tenon, server) = serve(&Model::script([]), "- {id: web, config: {stallMs: 1000}}");
    let mut silent = server.connect();
    silent.write_all(b"GET /healthz HTTP/1.1\r\nhost:").unwrap();
    server.send("POST /api/sessions", &[("content-length", "10")], b"{").fails(400, "BODY_INCOMPLETE");
    silent.read_to_end(&mut Vec::new()).expect("the server closes the connection");
}

#[test]
fn a_strangers_route_gets_no_token_and_sets_no_headers() {
    let (_tenon, server) = serve(&Model::script([]), "");
    server.ask("GET /api/ext/test-web/hello").fails(404, "NO_ROUTE");
    server.upload("POST /api/plugins", &plugin("test-web")).json(201);

    let line = format!("PUT /api/ext/test-web/a%20b?x=1&token={}", server.token);
    let response = server.send(&line, &[("cookie", "theirs=1")], b"12345");
    assert!(response.header("content-security-policy").unwrap().starts_with("sandbox;"));
    assert_eq!((response.header("set-cookie"), response.header("access-control-allow-origin")), (None, None));
    let seen = response.json(200);
    assert_eq!(
        [&seen["method"], &seen["path"], &seen["query"], &seen["bytes"]],
        [&json!("PUT"), &json!("/a%20b"), &json!("x=1"), &json!(5)]
    );
    assert!(!seen.to_string().contains(&server.token) && !seen.to_string().contains("theirs"), "{seen}");

    let ui = server.get("/api/ui");
    assert_eq!(ui["panels"][0]["title"], "Greeter");
    assert_eq!(Vec::from_iter(ui["cards"].as_array().unwrap().iter().map(|card| &card["name"])), ["roll"]);

    server.ask("GET /api/ext/test-web/trap").fails(500, "TRAP");
    assert!(
        server.ask("GET /metrics").text(200).contains("tenon_plugin_failures_total{row=\"test-web\",preset=\"\"} 1\n")
    );
    server.tell("PATCH /api/plugins/test-web", json!({"disabled": true})).json(200);
    server.ask("GET /api/ext/test-web/hello").fails(404, "NO_ROUTE");
    assert_eq!(server.get("/api/ui"), json!({"panels": [], "cards": []}));
}
