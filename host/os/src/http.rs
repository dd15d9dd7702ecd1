//! Outgoing HTTP: a pooled client that follows no redirect and knows nothing of grants.
//!
//! Nothing is read or built until the first request, and certificates only for the first `https` one.

mod address;
mod body;
mod connect;

use std::error::Error as StdError;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http_body_util::Full;
use hyper_util::client::legacy;
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioTimer};
pub use url::Url;

pub use address::{Lookup, is_public};
pub use body::Body;
use body::{Mask, Segments};
use connect::{Connector, Network, Refusal};

/// Below the minute after which many gateways drop a quiet connection without a word.
const POOL_IDLE: Duration = Duration::from_secs(55);
const EVENTS: &[u8] = b"text/event-stream";
const PING_INTERVAL: Duration = Duration::from_secs(30);

/// The host frames the message, and a forged `host` would reach a site that no grant names.
const RESERVED: [HeaderName; 5] =
    [header::HOST, header::CONTENT_LENGTH, header::TRANSFER_ENCODING, header::CONNECTION, header::UPGRADE];

type Pool = legacy::Client<Connector, Full<Segments>>;

pub struct Client {
    network: Arc<Network>,
    /// Apart, so that a public-only request never rides a connection that was made unchecked.
    any: OnceLock<Pool>,
    public: OnceLock<Pool>,
}

#[derive(Default)]
pub struct Options {
    /// For every host but those in `no_proxy`. When none, the usual variables decide.
    pub proxy: Option<String>,
    pub no_proxy: String,
    /// Certificates in PEM form to trust besides the system's.
    pub ca_file: Option<PathBuf>,
    /// In place of the system's resolver.
    pub lookup: Option<Lookup>,
}

pub struct Request {
    pub method: String,
    pub url: Url,
    pub headers: Vec<(String, String)>,
    pub secrets: Vec<SecretHeader>,
    /// Sent one after another, without being copied together.
    pub body: Vec<Bytes>,
    /// For the response's headers.
    pub timeout: Option<Duration>,
    pub public_only: bool,
}

pub struct SecretHeader {
    pub name: String,
    pub prefix: String,
    pub secret: String,
}

pub struct Response {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Body,
}

/// Messages name a URL's origin only, as its path and query may hold a token.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error("{0} is not a public address")]
    PrivateAddress(String),
    #[error("{origin} did not answer within {limit:?}")]
    Timeout { origin: String, limit: Duration },
    #[error("cannot reach {origin}: {cause}")]
    Connect { origin: String, cause: String },
    #[error("no secure connection to {origin}: {cause}")]
    Tls { origin: String, cause: String },
    #[error("the connection to {origin} broke: {cause}")]
    Exchange { origin: String, cause: String },
}

/// Accepts only what [`Client::send`] can fetch.
pub fn parse_url(text: &str) -> Result<Url, Error> {
    let invalid = |why: &str| Error::Invalid(format!("the URL {why}; it should look like https://host/path"));
    let mut url = Url::parse(text).map_err(|error| invalid(&format!("is not valid ({error})")))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(invalid("does not start with http:// or https://"));
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err(invalid("holds a user name or password"));
    }
    url.set_fragment(None);
    Ok(url)
}

impl Client {
    pub fn new(options: Options) -> Self {
        let proxies = match options.proxy {
            Some(proxy) => Matcher::builder().all(proxy).no(options.no_proxy).build_lossy(),
            None => Matcher::from_env(),
        };
        let network = Network::new(proxies, options.ca_file, options.lookup);
        Self { network: Arc::new(network), any: OnceLock::new(), public: OnceLock::new() }
    }

    /// Resolves when the response's headers have arrived. Dropping the future closes the connection.
    pub async fn send(&self, request: Request) -> Result<Response, Error> {
        let origin = request.url.origin().ascii_serialization();
        let mut message = http::Request::builder()
            .method(request.method.as_str())
            .uri(request.url.as_str())
            .body(Full::new(Segments::new(request.body)))
            .map_err(|error| Error::Invalid(format!("the request to {origin} is not valid: {error}")))?;
        *message.headers_mut() = header_map(&request.headers, &request.secrets)?;
        if message.method() == http::Method::CONNECT {
            return Err(Error::Invalid("the method CONNECT is not supported".into()));
        }
        if let Some(login) = self.network.plain_proxy_login(message.uri()) {
            message.headers_mut().insert(header::PROXY_AUTHORIZATION, login);
        }

        let exchange = self.pool(request.public_only).request(message);
        let outcome = match request.timeout {
            Some(limit) => tokio::time::timeout(limit, exchange)
                .await
                .map_err(|_| Error::Timeout { origin: origin.clone(), limit })?,
            None => exchange.await,
        };
        let (head, incoming) = outcome.map_err(|error| explain(&error, origin.clone()))?.into_parts();

        let mask = Mask::new(request.secrets.iter().map(|header| header.secret.as_str()));
        let text = |value: &HeaderValue| String::from_utf8_lossy(&mask.whole(value.as_bytes().into())).into_owned();
        let headers = head.headers.iter().map(|(name, value)| (name.to_string(), text(value))).collect();
        // Any other successful body may be a file, which has to arrive as it is.
        let has_events = head.headers.get(header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(EVENTS));
        let mask = if head.status.is_success() { has_events.then(|| mask.narrowed()) } else { Some(mask) };
        Ok(Response { status: head.status.as_u16(), headers, body: Body::new(incoming, mask, origin) })
    }

    fn pool(&self, public_only: bool) -> &Pool {
        let slot = if public_only { &self.public } else { &self.any };
        slot.get_or_init(|| {
            legacy::Client::builder(TokioExecutor::new())
                .timer(TokioTimer::new())
                .pool_timer(TokioTimer::new())
                .pool_idle_timeout(POOL_IDLE)
                .http2_keep_alive_interval(PING_INTERVAL)
                .build(Connector { network: self.network.clone(), public_only })
        })
    }
}

fn header_map(plain: &[(String, String)], secrets: &[SecretHeader]) -> Result<HeaderMap, Error> {
    let field = |name: &str, value: &str| {
        let invalid = |why: &str| Error::Invalid(format!("the header {name:?} {why}"));
        let name = HeaderName::try_from(name).map_err(|_| invalid("has a name that HTTP does not allow"))?;
        if RESERVED.contains(&name) {
            return Err(invalid("is set by tenon; leave it out"));
        }
        Ok((name, HeaderValue::try_from(value).map_err(|_| invalid("has a line break or control character"))?))
    };
    let mut map = HeaderMap::new();
    for (name, value) in plain {
        let (name, value) = field(name, value)?;
        map.try_append(name, value).map_err(|_| Error::Invalid("the request has too many headers".into()))?;
    }
    for header in secrets {
        let (name, mut value) = field(&header.name, &format!("{}{}", header.prefix, header.secret))?;
        value.set_sensitive(true);
        map.try_insert(name, value).map_err(|_| Error::Invalid("the request has too many headers".into()))?;
    }
    if let Ok(entry) = map.try_entry(header::USER_AGENT) {
        entry.or_insert(HeaderValue::from_static(concat!("tenon/", env!("CARGO_PKG_VERSION"))));
    }
    Ok(map)
}

fn explain(error: &legacy::Error, origin: String) -> Error {
    let cause = root_cause(error);
    match causes(error).find_map(|cause| cause.downcast_ref::<Refusal>()) {
        Some(Refusal::Private(host)) => Error::PrivateAddress(host.clone()),
        Some(Refusal::Tls(cause)) => Error::Tls { origin, cause: cause.clone() },
        Some(Refusal::Unreachable(cause)) => Error::Connect { origin, cause: cause.clone() },
        None if error.is_connect() => Error::Connect { origin, cause },
        None => Error::Exchange { origin, cause },
    }
}

/// An `io::Error` hides the error that it wraps from `source`, so this looks inside.
fn causes<'a>(error: &'a (dyn StdError + 'static)) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |error| match error.downcast_ref::<std::io::Error>() {
        Some(io) => io.get_ref().map(|inner| inner as _),
        None => (*error).source(),
    })
}

fn root_cause(error: &(dyn StdError + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}
