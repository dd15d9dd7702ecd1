//! `web_fetch` and `web_search`, against servers of the test's own on loopback.

use tenon_tests::{API_KEY, Model, Puppet, Reply, Running, Tenon, Value, json};

use crate::{approver, assert_in_order};

fn page(media_type: &str, body: impl AsRef<[u8]>) -> Reply {
    Reply::raw([body]).header("content-type", media_type)
}

fn redirect(to: &str) -> Reply {
    Reply::status(302, "").header("location", to)
}

/// Names these sites in the tool's grant, beside its `*`.
fn reaching(sites: &[&Model], config: Value) -> Value {
    let hosts = Vec::from_iter(sites.iter().map(|site| site.origin()).chain(["*".into()]));
    let grant =
        json!({ "call": ["user/approval"], "read": ["agent/options"], "http": hosts, "may": ["vouch-read-only"] });
    json!({ "id": "tool-web-fetch", "grant": grant, "config": config })
}

#[test]
fn a_private_address_is_refused_in_any_spelling_and_after_a_redirect() {
    let private = Model::with(|_| page("text/plain", "secret"));
    let port = private.port();
    let named = Model::with(move |request| redirect(&format!("http://{}:{port}/", &request.path[1..])));
    let mut puppet = Puppet::new();
    puppet.start(&["--permission", "danger-full-access"]);
    for host in ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"] {
        puppet.expect("web_fetch", json!({ "url": format!("http://{host}:{port}/") }), "is not a public address");
    }
    puppet.finish();

    puppet.tenon.patch(&json!([reaching(&[&named], json!({ "allow": ["*"] }))]).to_string());
    for host in ["127.0.0.1", "localhost"] {
        puppet.expect("web_fetch", json!({ "url": format!("{}/{host}", named.origin()) }), "is not a public address");
    }
    puppet.finish();
    assert_eq!((named.requests().len(), private.connections()), (2, 0));
}

/// The resolver is a `hosts` file of the test's own, mounted in a namespace that asks no name server.
#[test]
fn a_public_looking_name_is_refused_once_it_resolves_to_a_private_address() {
    tenon_tests::needs!("unshare", "mount", Namespaces);
    let private = Model::with(|_| page("text/plain", "secret"));
    let url = format!("http://docs.example.test:{}/", private.port());
    let fetch = |url: String| Reply::call("web_fetch", json!({ "url": url }));
    let named = Model::script([redirect(&url)]);
    let model = Model::script([fetch(url), fetch(named.origin()), Reply::text("Done")]);
    let tenon = Tenon::with_model(&model).program("unshare");
    tenon.patch(&json!([reaching(&[&named], json!({}))]).to_string());
    tenon.write("hosts", "127.0.0.1 docs.example.test\n");
    tenon.write("nsswitch.conf", "hosts: files\n");
    let script = r#"mount --bind hosts /etc/hosts && mount --bind nsswitch.conf /etc/nsswitch.conf && exec "$0" run --allow-network go"#;
    let binary = tenon_tests::binary("tenon");
    Running::start(tenon.command(&["--map-root-user", "--mount", "sh", "-c", script]).arg(binary)).wait().success();
    for index in [1, 2] {
        assert!(model.request(index).last_result().contains("docs.example.test (127.0.0.1) is not a public address"));
    }
    assert_eq!(private.connections(), 0);
}

#[test]
fn each_host_needs_approval_also_one_that_a_redirect_names() {
    let other = Model::with(|_| page("text/plain", "elsewhere"));
    let away = other.origin();
    let site =
        Model::with(move |request| if request.path == "/away" { redirect(&away) } else { page("text/plain", "here") });
    let mut puppet = Puppet::new();
    puppet.tenon.patch(
        &json!([reaching(&[&site, &other], json!({})), approver(&["reject", "session", "reject", "once"])]).to_string(),
    );
    let url = |path: &str| json!({ "url": site.origin() + path });
    puppet.expect("web_fetch", url("/"), "was refused");
    assert_eq!(site.connections(), 0);
    puppet.expect("web_fetch", url("/a"), "here");
    puppet.expect("web_fetch", url("/away"), "was refused");
    assert_eq!(other.connections(), 0);
    puppet.expect("web_fetch", url("/away"), "elsewhere");
    puppet.expect("web_fetch", url("/away"), "--allow-network");
    assert_eq!(puppet.finish().events().all("approval/asked").len(), 5);
}

#[test]
fn pages_come_as_bounded_text() {
    let site = Model::with(|request| match request.path.as_str() {
        "/moved" => redirect("html#part"),
        "/html" => page(
            "text/html",
            "<script>track()</script><h1>Title</h1><ul><li>&eacute; <a href='/b'>b</a></ul><pre><code>x\n y</code></pre>",
        ),
        "/latin" => page("Text/Plain; charset=ISO-8859-1", b"caf\xe9"),
        "/gbk" => page("text/html", b"<meta charset=\"GBK\"><p>\xd6\xd0\xce\xc4"),
        "/long" => page("text/plain", "é".repeat(4_000_000)),
        "/deep" => page("text/html", "<div><b>".repeat(98) + "bottom"),
        "/deeper" => page("text/html", "<div>".repeat(5000) + "bottom"),
        "/image" => page("image/png", "PNG"),
        "/loop" => redirect("/loop"),
        "/file" => redirect("file:///nothing"),
        "/slow" => page("text/plain", "start").never_end(),
        _ => Reply::status(404, r#"{"error":"no such page"}"#),
    });
    let mut puppet = Puppet::new();
    puppet
        .tenon
        .patch(&json!([reaching(&[&site], json!({ "maxCharacters": 1000, "timeoutMs": 170_000 }))]).to_string());
    puppet.start(&["--allow-network"]);
    for (path, said) in [
        ("/moved", "/html (HTTP 200)\n\n# Title\n\n* é [b](/b)\n\n```\nx\n y\n```"),
        ("/latin", "café"),
        ("/gbk", "中文"),
        ("/long", &format!("\n{}\n\n[The page is longer", "é".repeat(1000))),
        ("/deep", "bottom"),
        ("/deeper", "<div><div>"),
        ("/image", "is image/png, not text"),
        ("/loop", "more than 5 redirects"),
        ("/file", "must start with http"),
        ("/none", "(HTTP 404)\n\n{\"error\""),
    ] {
        puppet.expect("web_fetch", json!({ "url": site.origin() + path }), said);
    }
    puppet.expect("web_fetch", json!({ "url": site.origin().replace("//", "//me:pw@") }), "user name or password");
    puppet.expect("web_fetch", json!({ "url": "just words" }), "is not valid");
    puppet.finish();

    puppet.tenon.patch(&json!([reaching(&[&site], json!({ "timeoutMs": 300 }))]).to_string());
    puppet.start(&["--allow-network"]);
    puppet.expect("web_fetch", json!({ "url": site.origin() + "/slow" }), "did not arrive within 300 ms");
    puppet.finish();
}

fn replying(body: Value) -> Reply {
    Reply::status(200, &body.to_string())
}

#[test]
fn deepseek_gives_only_the_sources_that_its_search_found() {
    let hit = |url: &str| json!({ "type": "web_search_result", "url": url, "title": "A\ntitle", "page_age": "May 1" });
    let cite = |url: &str| json!({ "url": url, "cited_text": "quoted words" });
    let service = Model::start(
        tenon_tests::model::Options { lenient: true, ..Default::default() },
        tenon_tests::model::in_order(vec![
            replying(json!({ "content": [
                { "type": "text", "text": "Let me look" },
                { "type": "web_search_tool_result", "content": [hit("https://a.test"), hit("https://b.test"), hit("https://a.test"), hit("javascript:x")] },
                { "type": "text", "text": "The answer", "citations": [cite("https://b.test"), cite("https://made-up.test")] },
            ] })),
            replying(json!({ "content": [{ "type": "text", "text": "From memory" }] })),
            redirect("/elsewhere"),
        ]),
    );
    let mut puppet = Puppet::on(|model| Tenon::with_model(model).env("DEEPSEEK_SEARCH_BASE_URL", service.url()));
    let query = json!({ "query": "what is new" });
    let expected = "The answer\n\nA title\nhttps://b.test\nMay 1\nquoted words\n\nA title\nhttps://a.test\nMay 1";
    assert_eq!(puppet.call("web_search", query.clone()), expected);
    puppet.expect("web_search", query.clone(), "holds no search");
    puppet.expect("web_search", query, "HTTP 302");
    let (output, sent) = (puppet.finish(), service.request(0));
    assert_eq!((sent.header("x-api-key"), sent.header("anthropic-version")), (Some(API_KEY), Some("2023-06-01")));
    assert_eq!((sent.path.as_str(), &sent.json["tools"][0]["type"]), ("/v1/messages", &json!("web_search_20250305")));
    assert_eq!(output.events().all("web/deepseek-search-llm-request")[0]["body"], sent.json);
    assert!(!output.stdout.contains(API_KEY));
}

#[test]
fn the_service_that_is_set_up_or_named_answers() {
    let hits = Vec::from_iter(
        (0..20).map(|n| json!({ "url": format!("https://{n}.test"), "title": null, "highlights": ["x", "y"] })),
    );
    let exa = Model::with(move |_| replying(json!({ "results": hits })));
    let found = json!({ "answers": [{ "answer": "42" }], "results": [{ "url": "https://s.test", "content": "words", "publishedDate": null }] });
    let searxng = Model::script([replying(found), Reply::status(403, "Forbidden")]);
    let mut puppet =
        Puppet::on(|model| Tenon::with_route(model, tenon_tests::Protocol::Chat).env("EXA_BASE_URL", exa.origin()));
    let (route, query) = (puppet.tenon.read(puppet.tenon.home().join("settings.yaml")), json!({ "query": "a&b=語" }));
    let said = puppet.call("web_search", query.clone());
    assert_in_order(&said, &["no search service", "webSearch.searxng", "EXA_API_KEY", "DEEPSEEK_API_KEY"]);

    let mut storing = puppet.tenon.spawn(&["auth", "set", "EXA_API_KEY"]);
    storing.send("exa-key\n");
    storing.wait().success();
    assert_eq!(puppet.expect("web_search", query.clone(), "https://0.test\nx … y").matches("https://").count(), 8);
    assert_eq!((exa.request(0).header("x-api-key"), &exa.request(0).json["query"]), (Some("exa-key"), &query["query"]));

    puppet.tenon.settings(&format!("{route}webSearch: {{ searxng: '{}/' }}", searxng.origin()));
    assert_eq!(puppet.call("web_search", query.clone()), "42\n\nhttps://s.test\nwords");
    assert_eq!(searxng.request(0).path, "/search?format=json&q=a%26b%3D%E8%AA%9E");
    puppet.expect("web_search", query.clone(), "search.formats");
    assert_eq!(exa.requests().len(), 1);
    puppet.tenon.settings(&format!("{route}webSearch: {{ provider: bing }}"));
    puppet.expect("web_search", query, "one of searxng, exa, deepseek");
    puppet.finish();
}
