//! `host/http`, `host/secrets` and `host/credentials`. A secret's value goes from here to a header, and nowhere else.

use std::sync::OnceLock;
use std::time::Duration;

use futures::TryStreamExt;
use tenon_compose::{CredentialSource, Credentials, Key, Reach, SecretUse};
use tenon_os::http::{self as client, Client, Options, SecretHeader};
use wasmtime::component::Resource;

use crate::call::Guest;
use crate::live::{Buffer, Reader, Writer};
use crate::{Error, Kernel, Kind, Result};

super::capability!(
    "import tenon:host/http@0.1.0; import tenon:host/secrets@0.1.0; import tenon:host/credentials@0.1.0;",
    [http, secrets, credentials],
    waits: ["tenon:host/http.send", "tenon:host/credentials.set-from"],
    { "tenon:host/streams": crate::imports::wit::streams, "tenon:host/messages": crate::imports::wit::messages }
);

const LONGEST_SECRET: usize = 16 << 10;

/// What requests share. Each part is made when it is first needed.
#[derive(Default)]
pub(crate) struct Outgoing {
    client: OnceLock<Client>,
    credentials: OnceLock<Credentials>,
}

impl Kernel {
    pub(crate) fn credentials(&self) -> Result<&Credentials> {
        if let Some(credentials) = self.outgoing.credentials.get() {
            return Ok(credentials);
        }
        let opened = Credentials::open(&self.home)?;
        Ok(self.outgoing.credentials.get_or_init(|| opened))
    }

    /// For a caller that has checked the grant.
    pub(crate) fn secret(&self, name: &str) -> Result<String> {
        let missing = || {
            let message = format!("the key {name} is not set; set that variable, or run `tenon auth set {name}`");
            Error::new(Kind::Unavailable, "MISSING_CREDENTIAL", message)
        };
        self.credentials()?.resolve(name).ok_or_else(missing)
    }

    fn client(&self) -> &Client {
        self.outgoing.client.get_or_init(|| {
            let ca_file = std::env::var_os("TENON_CA_FILE").filter(|path| !path.is_empty());
            Client::new(Options { ca_file: ca_file.map(Into::into), ..Options::default() })
        })
    }
}

impl wit::http::Host for Guest {
    async fn send(
        &mut self,
        request: wit::http::HttpRequest,
        body: Option<Resource<Buffer>>,
    ) -> Result<wit::http::HttpResponse> {
        self.check_effect("use the network")?;
        let kernel = self.kernel().clone();
        let (url, settings) = (client::parse_url(&request.url)?, kernel.settings.value());
        let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
        let reach = self.grant().check_http(host, port, &settings).map_err(|denial| self.denied(denial))?;
        let secret = |wit::http::SecretField { name, prefix, secret }| {
            let usage = SecretUse::Header { url: &url, header: &name };
            self.grant().check_secret(&secret, usage, &settings).map_err(|denial| self.denied(denial))?;
            Ok(SecretHeader { secret: printable(&secret, kernel.secret(&secret)?.as_bytes())?, name, prefix })
        };
        let secrets = request.secrets.into_iter().map(secret).collect::<Result<_>>()?;
        let named = format!("{host}:{port}");
        let outgoing = client::Request {
            method: request.method,
            headers: request.headers.into_iter().map(|field| (field.name, field.value)).collect(),
            body: body.map(|body| self.get(&body)).transpose()?.map_or_else(Vec::new, |body| body.segments().to_vec()),
            timeout: request.timeout_ms.map(Duration::from_millis),
            // Whoever allowed "any host" did not mean the machine's own network.
            public_only: request.public_only
                || reach == Reach::Wildcard && !self.grant().allows(Key::May, "private-addresses"),
            secrets,
            url,
        };
        let response = self.wait(kernel.client().send(outgoing)).await?.map_err(|error| {
            let mut error = Error::from(error);
            if error.kind == Kind::Denied && !request.public_only {
                error.message += &format!("; to reach it, list {named} under `http` in the grant of `{}`", self.row());
            }
            error
        })?;
        Ok(wit::http::HttpResponse {
            status: response.status,
            headers: response.headers.into_iter().map(|(name, value)| wit::http::Field { name, value }).collect(),
            body: self.give(Reader::new(response.body.read_ahead().map_err(Error::from)))?,
        })
    }
}

impl wit::secrets::Host for Guest {
    fn locate(&mut self, name: String) -> Result<Option<wit::secrets::Origin>> {
        Ok(self.kernel().credentials()?.source(&name).map(|source| match source {
            CredentialSource::Environment => wit::secrets::Origin::Environment,
            CredentialSource::File => wit::secrets::Origin::Stored,
        }))
    }
}

impl wit::credentials::Host for Guest {
    fn names(&mut self) -> Result<Vec<String>> {
        let mut names = self.kernel().credentials()?.stored();
        names.sort();
        Ok(names)
    }

    fn set(&mut self, name: String, value: Resource<Buffer>) -> Result<()> {
        self.store_secret(&name, &self.get(&value)?.copy(0, LONGEST_SECRET + 1))
    }

    async fn set_from(
        &mut self,
        name: String,
        input: Resource<Reader>,
        output: Resource<Writer>,
        prompt: String,
    ) -> Result<()> {
        let _hidden = tenon_os::terminal::hide_input();
        self.get(&output)?.write(prompt.into(), &self.cancel()).await?;
        loop {
            let line = self.wait(self.get(&input)?.read_line(LONGEST_SECRET)).await??;
            if line.is_empty() || !line.trim_ascii().is_empty() {
                return self.store_secret(&name, &line);
            }
        }
    }

    fn remove(&mut self, name: String) -> Result<bool> {
        let credentials = self.kernel().credentials()?;
        let is_stored = credentials.stored().contains(&name);
        if is_stored {
            credentials.set(&name, None)?;
        }
        Ok(is_stored)
    }
}

impl Guest {
    fn store_secret(&self, name: &str, value: &[u8]) -> Result<()> {
        let credentials = self.kernel().credentials()?;
        let is_hidden = credentials.source(name) == Some(CredentialSource::Environment);
        let kind = if is_hidden { Kind::Conflict } else { Kind::Invalid };
        credentials.set(name, Some(&printable(name, value)?)).map_err(|error| Error::new(kind, "NOT_STORED", error))
    }
}

/// A key without what pasting or an editor put around it.
fn printable(name: &str, value: &[u8]) -> Result<String> {
    let text = String::from_utf8_lossy(value);
    let key = text.trim_matches(|character: char| character.is_whitespace() || character == '\u{feff}');
    let fault = match key {
        "" => "is empty",
        _ if value.len() > LONGEST_SECRET => "is longer than 16 KiB",
        _ if !key.bytes().all(|byte| byte.is_ascii_graphic()) => {
            "has a space, a line break or a non-ASCII character in it"
        }
        _ => return Ok(key.into()),
    };
    Err(Error::new(Kind::Invalid, "INVALID_CREDENTIAL", format!("the key {name} {fault}; copy it again")))
}

impl From<client::Error> for Error {
    fn from(error: client::Error) -> Self {
        let (kind, code, stage) = match error {
            client::Error::Invalid(_) => (Kind::Invalid, "INVALID_HTTP_REQUEST", None),
            client::Error::PrivateAddress(_) => (Kind::Denied, "PRIVATE_ADDRESS", None),
            client::Error::Timeout { .. } => (Kind::TimedOut, "TIMEOUT", None),
            client::Error::Connect { .. } => (Kind::Failed, "TRANSPORT", Some("connect")),
            client::Error::Tls { .. } => (Kind::Failed, "TRANSPORT", Some("tls")),
            client::Error::Exchange { .. } => (Kind::Failed, "TRANSPORT", Some("exchange")),
        };
        let details = stage.map(|stage| serde_json::json!({ "stage": stage }).to_string());
        Self { details, ..Self::new(kind, code, error) }
    }
}
