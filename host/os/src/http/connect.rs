//! Opens connections: resolution and the public-address check, then a proxy, then TLS.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::future::BoxFuture;
use http::{HeaderValue, Uri, uri::Scheme};
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::dns::Name;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use rustls::{ClientConfig, RootCertStore};
use tokio::sync::OnceCell;
use tower_service::Service;

use super::address::{self, Lookup};
use super::{causes, root_cause};

const CONNECT_LIMIT: Duration = Duration::from_secs(20);
const KEEPALIVE: Duration = Duration::from_secs(30);

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why no connection was made.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("{0}")]
    Private(String),
    #[error("{0}")]
    Tls(String),
    #[error("{0}")]
    Unreachable(String),
}

pub(super) struct Network {
    proxies: Matcher,
    ca_file: Option<PathBuf>,
    lookup: Option<Lookup>,
    tls: OnceCell<Arc<ClientConfig>>,
}

impl Network {
    pub(super) fn new(proxies: Matcher, ca_file: Option<PathBuf>, lookup: Option<Lookup>) -> Self {
        Self { proxies, ca_file, lookup, tls: OnceCell::new() }
    }

    /// A proxy's loopback is not this machine's, so a local server is always reached directly.
    fn proxy(&self, target: &Uri) -> Option<Intercept> {
        self.proxies.intercept(target).filter(|_| !address::is_loopback(target.host().unwrap_or_default()))
    }

    /// A plain request goes to the proxy itself, so it carries the login that a tunnel would.
    pub(super) fn plain_proxy_login(&self, target: &Uri) -> Option<HeaderValue> {
        self.proxy(target).filter(|_| !is_secure(target))?.basic_auth().cloned()
    }

    async fn tls(&self) -> Result<Arc<ClientConfig>, Refusal> {
        let ca_file = self.ca_file.clone();
        let load = || async {
            tokio::task::spawn_blocking(|| tls_config(ca_file)).await.unwrap_or_else(|error| Err(error.to_string()))
        };
        self.tls.get_or_try_init(load).await.cloned().map_err(Refusal::Tls)
    }
}

fn tls_config(ca_file: Option<PathBuf>) -> Result<Arc<ClientConfig>, String> {
    let mut roots = RootCertStore::empty();
    if let Some(path) = ca_file {
        let unusable = |why: String| format!("the certificate file {} cannot be used: {why}", path.display());
        let certificates: Vec<_> = CertificateDer::pem_file_iter(&path)
            .and_then(Iterator::collect)
            .map_err(|error| unusable(error.to_string()))?;
        if roots.add_parsable_certificates(certificates).0 == 0 {
            return Err(unusable("it holds no certificate in PEM form".into()));
        }
    }
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if roots.is_empty() {
        return Err("this system has no trusted certificates; install ca-certificates or set TENON_CA_FILE".into());
    }
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds without CMake")]
    let provider = rustls::crypto::ring::default_provider();
    let mut config = ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config))
}

fn is_secure(uri: &Uri) -> bool {
    uri.scheme() == Some(&Scheme::HTTPS)
}

#[derive(Clone)]
pub(super) struct Connector {
    pub(super) network: Arc<Network>,
    pub(super) public_only: bool,
}

impl Connector {
    async fn connect(self, target: Uri) -> Result<Link, BoxError> {
        let host = target.host().unwrap_or_default();
        let proxy = self.network.proxy(&target);
        // Neither a literal address nor a name that goes to a proxy passes through our resolver.
        if self.public_only && (proxy.is_some() || address::literal(host).is_some()) {
            self.addresses(host).await?;
        }
        let Some(proxy) = proxy else { return self.open(self.tcp(), target).await };
        let through = |error: BoxError| {
            let cause = format!("{} (through the proxy {})", root_cause(&*error), proxy.uri());
            if error.is::<Refusal>() { error } else { Refusal::Unreachable(cause).into() }
        };
        self.connect_through(&proxy, target).await.map_err(through)
    }

    async fn connect_through(&self, proxy: &Intercept, target: Uri) -> Result<Link, BoxError> {
        // The user chose the proxy, and it is usually on a private address.
        let tcp = Self { public_only: false, ..self.clone() }.tcp();
        match proxy.uri().scheme_str() {
            Some("socks5" | "socks5h") => {
                let mut socks = SocksV5::new(proxy.uri().clone(), tcp);
                if let Some((user, password)) = proxy.raw_auth() {
                    socks = socks.with_auth(user.into(), password.into());
                }
                self.open(socks, target).await
            }
            Some("http") => self.relay(tcp, proxy, target).await,
            Some("https") => {
                let mut tls = ClientConfig::clone(&*self.network.tls().await?);
                tls.alpn_protocols.clear();
                self.relay(HttpsConnector::from((tcp, tls)), proxy, target).await
            }
            _ => Err("only http, https and socks5 proxies are supported".into()),
        }
    }

    async fn relay<D: Dialer>(&self, mut dialer: D, proxy: &Intercept, target: Uri) -> Result<Link, BoxError> {
        if !is_secure(&target) {
            let io = dialer.call(proxy.uri().clone()).await.map_err(Into::into)?;
            return Ok(Link { io: Box::new(io), to_proxy: true });
        }
        let mut tunnel = Tunnel::new(proxy.uri().clone(), dialer);
        if let Some(login) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(login.clone());
        }
        self.open(tunnel, target).await
    }

    /// Dials `target`, and adds TLS if its scheme asks for it.
    async fn open<D: Dialer>(&self, mut dialer: D, target: Uri) -> Result<Link, BoxError> {
        let io: Box<dyn Io> = if is_secure(&target) {
            let mut secure = HttpsConnector::from((dialer, self.network.tls().await?));
            Box::new(secure.call(target).await.map_err(explain_tls)?)
        } else {
            Box::new(dialer.call(target).await.map_err(Into::into)?)
        };
        Ok(Link { io, to_proxy: false })
    }

    fn tcp(&self) -> HttpConnector<Resolver> {
        let mut tcp = HttpConnector::new_with_resolver(Resolver(self.clone()));
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(KEEPALIVE));
        tcp
    }

    async fn addresses(&self, host: &str) -> Result<Vec<SocketAddr>, Refusal> {
        let found = address::resolve(host, self.network.lookup.as_ref()).await;
        let found = found.map_err(|error| Refusal::Unreachable(format!("the name {host} was not found ({error})")))?;
        match found.iter().find(|address| self.public_only && !address::is_public(**address)) {
            Some(_) if address::literal(host).is_some() => Err(Refusal::Private(host.into())),
            Some(private) => Err(Refusal::Private(format!("{host} ({private})"))),
            None => Ok(found.into_iter().map(|address| SocketAddr::new(address, 0)).collect()),
        }
    }
}

fn explain_tls(error: BoxError) -> BoxError {
    let Some(tls) = causes(&*error).find_map(|cause| cause.downcast_ref::<rustls::Error>()) else { return error };
    let remedy = match tls {
        rustls::Error::InvalidCertificate(rustls::CertificateError::UnknownIssuer) => {
            "; if you trust its issuer, name that certificate's PEM file in TENON_CA_FILE"
        }
        rustls::Error::InvalidMessage(_) => "; if the server speaks plain HTTP, start its URL with http://",
        _ => "",
    };
    Refusal::Tls(format!("{tls}{remedy}")).into()
}

impl Service<Uri> for Connector {
    type Response = Link;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Link, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, target: Uri) -> Self::Future {
        let connecting = tokio::time::timeout(CONNECT_LIMIT, self.clone().connect(target));
        Box::pin(async { connecting.await.map_err(|_| format!("no connection within {CONNECT_LIMIT:?}"))? })
    }
}

#[derive(Clone)]
struct Resolver(Connector);

impl Service<Name> for Resolver {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = Refusal;
    type Future = BoxFuture<'static, Result<Self::Response, Refusal>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Refusal>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        let connector = self.0.clone();
        Box::pin(async move { connector.addresses(name.as_str()).await.map(Vec::into_iter) })
    }
}

trait Io: Read + Write + Connection + Send + Unpin + 'static {}
impl<T: Read + Write + Connection + Send + Unpin + 'static> Io for T {}

/// Anything that opens a byte stream to a URI.
trait Dialer: Service<Uri, Response: Io, Future: Send + 'static, Error: Into<BoxError>> + Send {}
impl<T: Service<Uri, Response: Io, Future: Send + 'static, Error: Into<BoxError>> + Send> Dialer for T {}

pub(super) struct Link {
    io: Box<dyn Io>,
    /// Requests then name their whole URL.
    to_proxy: bool,
}

impl Connection for Link {
    fn connected(&self) -> Connected {
        self.io.connected().proxy(self.to_proxy)
    }
}

impl Read for Link {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: ReadBufCursor<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_read(cx, buffer)
    }
}

impl Write for Link {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
