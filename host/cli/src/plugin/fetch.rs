//! A component's bytes, from a file or a URL. They are read once, so what is shown is what is installed.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::TryStreamExt;
use tenon_os::http::{Client, Options, Request, parse_url};

pub const MAX_COMPONENT: usize = 128 << 20;
const MAX_REDIRECTS: usize = 5;
const QUIET_TIME: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Source {
    /// A .wasm file, its https URL, or the folder of a project that has been built
    #[arg(value_name = "FILE")]
    pub place: String,
    /// Refuse it unless it has this hash
    #[arg(long, value_name = "HEX")]
    sha256: Option<String>,
}

impl Source {
    /// Otherwise it may be the id of a row.
    pub fn is_component(&self) -> bool {
        !tenon_compose::is_name(&self.place) || Path::new(&self.place).is_file()
    }

    pub fn is_url(&self) -> bool {
        self.place.contains("://")
    }

    pub async fn read(&self) -> Result<Vec<u8>> {
        let component = if self.is_url() { self.download().await } else { self.open() };
        let component = component.with_context(|| format!("cannot read {}", self.place))?;
        if let Some(expected) = &self.sha256 {
            let found = tenon_pack::sha256(&component);
            ensure!(
                found.eq_ignore_ascii_case(expected.trim()),
                "{} has the SHA-256 {found}, not {expected}",
                self.place
            );
        }
        Ok(component)
    }

    /// For installing: an old build would look as if the edit had no effect. A hash says which build is meant.
    pub async fn read_fresh(&self) -> Result<Vec<u8>> {
        let component = self.read().await?;
        if !self.is_url() && self.sha256.is_none() {
            crate::author::check_fresh(&self.path()?)?;
        }
        Ok(component)
    }

    fn path(&self) -> Result<PathBuf> {
        let mut path = PathBuf::from(&self.place);
        if path.is_dir() {
            path = crate::author::component_of(&path)?;
            ensure!(path.exists(), "it has not been built; run `tenon plugin build {}`", self.place);
        }
        Ok(path)
    }

    fn open(&self) -> Result<Vec<u8>> {
        let path = self.path()?;
        let stat = std::fs::metadata(&path)?;
        ensure!(stat.is_file() && stat.len() <= MAX_COMPONENT as u64, "a plugin is a regular file of at most 128 MiB");
        Ok(std::fs::read(&path)?)
    }

    async fn download(&self) -> Result<Vec<u8>> {
        let ca_file = std::env::var_os("TENON_CA_FILE").filter(|path| !path.is_empty()).map(Into::into);
        let (client, mut url) = (Client::new(Options { ca_file, ..Options::default() }), parse_url(&self.place)?);
        for _ in 0..=MAX_REDIRECTS {
            ensure!(
                url.scheme() == "https" || self.sha256.is_some(),
                "anyone on the way can change what comes over http; use https, or give --sha256"
            );
            let (headers, secrets, body) = Default::default();
            let request = Request {
                method: "GET".into(),
                url: url.clone(),
                headers,
                secrets,
                body,
                timeout: Some(QUIET_TIME),
                public_only: false,
            };
            let response = client.send(request).await?;
            if let (300..400, Some((_, target))) =
                (response.status, response.headers.iter().find(|(name, _)| name == "location"))
            {
                url = parse_url(url.join(target)?.as_str())?;
                continue;
            }
            ensure!(response.status == 200, "the server answered {}", response.status);
            let (mut body, mut component) = (std::pin::pin!(response.body.read_ahead()), Vec::new());
            while let Some(bytes) =
                tokio::time::timeout(QUIET_TIME, body.try_next()).await.context("the download stalled")??
            {
                component.extend_from_slice(&bytes);
                ensure!(component.len() <= MAX_COMPONENT, "it is over the limit of 128 MiB");
            }
            return Ok(component);
        }
        bail!("it redirects more than {MAX_REDIRECTS} times")
    }
}
