//! The HTTP client against servers and proxies on loopback. Every name is resolved by a stub.

use std::assert_matches;
use std::net::IpAddr;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use bytes::Bytes;
use futures::TryStreamExt;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tenon_os::http::{Client, Error, Options, Request, SecretHeader, is_public, parse_url};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

type Seen = Arc<Mutex<Vec<String>>>;

/// Accepts connections, and notes each.
async fn listen<F: Future<Output = ()> + Send + 'static>(
    serve: impl Fn(TcpStream, Seen) -> F + Send + 'static,
) -> (u16, Seen) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (port, seen) = (listener.local_addr().unwrap().port(), Seen::default());
    let notes = seen.clone();
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            notes.lock().push("connection".into());
            tokio::spawn(serve(socket, notes.clone()));
        }
    });
    (port, seen)
}

/// Answers with the status that the path names, and with what it was sent, three bytes at a time.
async fn echo(
    request: http::Request<Incoming>,
) -> hyper::Result<http::Response<impl hyper::body::Body<Data = Bytes, Error = !>>> {
    let (head, body) = request.into_parts();
    let header = |name: &str| head.headers.get(name).map_or("-", |value| value.to_str().unwrap());
    let mut said =
        format!("{:?} {} {} {} ", head.version, head.uri, header("x-key"), header("proxy-authorization")).into_bytes();
    said.extend(body.collect().await?.to_bytes());
    let frames: Vec<_> = said.chunks(3).map(|piece| Ok(Frame::data(Bytes::copy_from_slice(piece)))).collect();
    let response = http::Response::builder().status(&head.uri.path()[1..]).header("location", header("x-key"));
    Ok(response.body(StreamBody::new(futures::stream::iter(frames))).unwrap())
}

async fn server(tls: Option<TlsAcceptor>) -> (u16, Seen) {
    listen(move |socket, _| {
        let tls = tls.clone();
        async move {
            let (builder, service) =
                (hyper_util::server::conn::auto::Builder::new(TokioExecutor::new()), hyper::service::service_fn(echo));
            match tls {
                None => drop(builder.serve_connection(TokioIo::new(socket), service).await),
                Some(tls) => {
                    let Ok(socket) = tls.accept(socket).await else { return };
                    drop(builder.serve_connection(TokioIo::new(socket), service).await);
                }
            }
        }
    })
    .await
}

/// A new self-signed certificate for `model.test`, and its file.
fn certificate(folder: &tempfile::TempDir) -> (TlsAcceptor, PathBuf) {
    let arguments = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -days 2 -subj /CN=model.test \
                     -addext subjectAltName=DNS:model.test -addext basicConstraints=critical,CA:FALSE";
    assert!(
        Command::new("openssl")
            .args(arguments.split_whitespace())
            .current_dir(folder)
            .output()
            .unwrap()
            .status
            .success()
    );
    let (file, key) =
        (folder.path().join("cert.pem"), PrivateKeyDer::from_pem_file(folder.path().join("key.pem")).unwrap());
    let chain = vec![CertificateDer::from_pem_file(&file).unwrap()];
    #[allow(deprecated, reason = "ring is the only provider that is built")]
    let mut config = rustls::ServerConfig::builder().with_no_client_auth().with_single_cert(chain, key).unwrap();
    config.alpn_protocols = vec![b"h2".to_vec()];
    (Arc::new(config).into(), file)
}

/// With no proxy unless one is given, whatever the environment says.
fn client(options: Options) -> Client {
    let lookup = |_: &str| Ok(vec![IpAddr::from([127, 0, 0, 1])]);
    Client::new(Options { lookup: Some(Arc::new(lookup)), proxy: options.proxy.or(Some(String::new())), ..options })
}

fn request(url: &str) -> Request {
    let (headers, secrets, body) = Default::default();
    Request {
        method: "POST".into(),
        url: parse_url(url).unwrap(),
        headers,
        secrets,
        body,
        timeout: None,
        public_only: false,
    }
}

async fn text(client: &Client, request: Request) -> Result<String, Error> {
    let pieces: Vec<Bytes> = client.send(request).await?.body.read_ahead().try_collect().await?;
    Ok(String::from_utf8(pieces.concat()).unwrap())
}

#[tokio::test]
async fn segments_arrive_in_order_on_one_connection_and_a_redirect_is_not_followed() {
    let ((port, seen), client) = (server(None).await, client(Options::default()));
    let body: Vec<Bytes> = (0..500).map(|number| number.to_string().repeat(number % 3).into()).collect();
    for status in [200, 307, 200] {
        let sent = Request { body: body.clone(), ..request(&format!("http://model.test:{port}/{status}")) };
        assert_eq!(
            text(&client, sent).await.unwrap().as_bytes(),
            [format!("HTTP/1.1 /{status} - - ").as_bytes(), &body.concat()].concat()
        );
    }
    assert_eq!(seen.lock().len(), 1);
}

#[tokio::test]
async fn a_secret_that_a_refusal_repeats_is_masked_across_frames() {
    let ((port, _), client) = (server(None).await, client(Options::default()));
    let with_secret = || Request {
        secrets: vec![SecretHeader { name: "x-key".into(), prefix: "Key=".into(), secret: "sk-sk-0123456789".into() }],
        body: vec!["sk-sk-sk-0123456789 sk-sk".into()],
        ..request(&format!("http://127.0.0.1:{port}/401"))
    };
    assert_eq!(text(&client, with_secret()).await.unwrap(), "HTTP/1.1 /401 Key=[secret] - sk-[secret] sk-sk");
    assert!(client.send(with_secret()).await.unwrap().headers.contains(&("location".into(), "Key=[secret]".into())));
}

#[tokio::test]
async fn https_speaks_http_2_and_trusts_only_what_it_is_told_to() {
    tenon_tests::needs!("openssl");
    let folder = tempfile::tempdir().unwrap();
    let (tls, file) = certificate(&folder);
    let (port, seen) = server(Some(tls)).await;
    let (url, trusting) =
        (format!("https://model.test:{port}/200"), client(Options { ca_file: Some(file), ..Options::default() }));
    for _ in 0..2 {
        assert!(text(&trusting, request(&url)).await.unwrap().starts_with("HTTP/2.0"));
    }
    assert_eq!(seen.lock().len(), 1);

    let refusal = async |client: &Client, url: &str| match text(client, request(url)).await {
        Err(error @ Error::Tls { .. }) => error.to_string(),
        other => panic!("{other:?}"),
    };
    assert!(refusal(&client(Options::default()), &url).await.contains("TENON_CA_FILE"));
    assert!(refusal(&trusting, &url.replace("model.", "other.")).await.contains("not valid for name"));
    assert!(refusal(&trusting, &format!("https://model.test:{}/", server(None).await.0)).await.contains("http://"));
    let keyed = client(Options { ca_file: Some(folder.path().join("key.pem")), ..Options::default() });
    assert!(refusal(&keyed, &url).await.contains("holds no certificate"));
}

#[tokio::test]
async fn a_proxy_tunnels_https_and_relays_http_but_not_for_exempt_hosts() {
    tenon_tests::needs!("openssl");
    let folder = tempfile::tempdir().unwrap();
    let (tls, file) = certificate(&folder);
    let ((secure, _), (plain, _)) = (server(Some(tls)).await, server(None).await);
    let (tunnel, seen) = listen(move |socket, seen| async move {
        let (mut socket, mut head) = (BufReader::new(socket), String::new());
        while socket.read_line(&mut head).await.unwrap() > 2 {}
        seen.lock().push(head);
        socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
        let _ =
            tokio::io::copy_bidirectional(&mut socket, &mut TcpStream::connect(("127.0.0.1", secure)).await.unwrap())
                .await;
    })
    .await;
    let through = |port: u16| {
        let proxy = Some(format!("http://me:pw@127.0.0.1:{port}"));
        client(Options { proxy, no_proxy: ".inside.test".into(), ca_file: Some(file.clone()), lookup: None })
    };
    let said = text(&through(tunnel), request(&format!("https://model.test:{secure}/200"))).await.unwrap();
    assert_eq!(said, format!("HTTP/2.0 https://model.test:{secure}/200 - - "));
    let head = seen.lock()[1].clone();
    assert!(head.starts_with(&format!("CONNECT model.test:{secure} ")) && head.contains("Basic bWU6cHc="), "{head}");

    let relayed = format!("http://model.test:{plain}/200");
    assert_eq!(
        text(&through(plain), request(&relayed)).await.unwrap(),
        format!("HTTP/1.1 {relayed} - Basic bWU6cHc= ")
    );
    for host in ["a.inside.test", "localhost", "127.0.0.1"] {
        assert_eq!(
            text(&through(tunnel), request(&format!("http://{host}:{plain}/200"))).await.unwrap(),
            "HTTP/1.1 /200 - - "
        );
    }
    assert_eq!(seen.lock().len(), 2);
}

#[tokio::test]
async fn public_only_refuses_before_connecting_even_with_a_pooled_connection_or_a_proxy() {
    let (port, seen) = server(None).await;
    let direct = client(Options::default());
    text(&direct, request(&format!("http://model.test:{port}/200"))).await.unwrap();
    for client in [direct, client(Options { proxy: Some(format!("http://127.0.0.1:{port}")), ..Options::default() })] {
        for host in ["model.test", "127.0.0.1", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"] {
            let sent = Request { public_only: true, ..request(&format!("http://{host}:{port}/200")) };
            assert_matches!(text(&client, sent).await, Err(Error::PrivateAddress(_)), "{host}");
        }
    }
    assert_eq!(seen.lock().len(), 1);
}

#[test]
fn special_addresses_are_not_public() {
    let special = "0.0.0.0 10.1.2.3 100.64.0.1 169.254.0.1 172.31.255.255 192.168.1.1 198.19.0.1 224.0.0.1 255.255.255.255 \
                   :: ::1 fd00::1 fe80::1 ff02::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1:: 2001::1 2001:db8::1";
    let public = "9.255.255.255 100.128.0.0 172.32.0.0 223.255.255.255 2600::1 ::ffff:11.0.0.1 64:ff9b::b00:1";
    for (addresses, expected) in [(special, false), (public, true)] {
        addresses
            .split_whitespace()
            .for_each(|address| assert_eq!(is_public(address.parse().unwrap()), expected, "{address}"));
    }
}

#[tokio::test]
async fn a_request_cannot_forge_its_frame() {
    let ((port, seen), client) = (server(None).await, client(Options::default()));
    for (name, value) in [("Host", "other.test"), ("content-length", "1"), ("x", "a\r\nb: c"), ("x y", "z")] {
        let sent =
            Request { headers: vec![(name.into(), value.into())], ..request(&format!("http://127.0.0.1:{port}/200")) };
        assert_matches!(text(&client, sent).await, Err(Error::Invalid(_)), "{name}");
    }
    assert!(["file:///x", "http://me:pw@model.test/", "model.test/x"].iter().all(|url| parse_url(url).is_err()));
    assert!(seen.lock().is_empty());
}
