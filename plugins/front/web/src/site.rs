//! Who may ask: the fence of Host and Origin, which keeps other sites' pages out, and the token.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use constant_time_eq::constant_time_eq;
use serde::{Deserialize, Serialize};
use tenon_sdk::server::RequestHead;
use tenon_sdk::{Error, Result, Scope};
use tenon_web_kit::{header, parameter};

const SITE: &str = "site";

#[derive(Serialize, Deserialize)]
pub struct Site {
    pub token: String,
    /// It listens on more than loopback.
    pub exposed: bool,
    trusted: Vec<Authority>,
}

impl Site {
    pub fn new(token: String, host: &str, trusted: &[String]) -> Result<Self> {
        let refuse = |text| {
            let remedy = "write a name or an address, with a port if you like, such as tenon.example:8443";
            Error::invalid("INVALID_HOST", format!("--trusted-host cannot be {text:?}; {remedy}"))
        };
        let trusted = trusted.iter().map(|text| Authority::parse(text).ok_or_else(|| refuse(text)));
        let own = Authority { name: host.to_ascii_lowercase(), port: None };
        Ok(Self { token, exposed: !own.is_loopback(), trusted: trusted.chain([Ok(own)]).collect::<Result<_>>()? })
    }

    pub fn save(&self) -> Result<()> {
        Scope::Row.keep(SITE, self)
    }

    pub fn load() -> Result<Self> {
        Scope::Row.kept(SITE)?.ok_or_else(|| Error::unavailable("NOT_STARTED", "the server has not started"))
    }

    /// Returns whether the request is local.
    pub fn fence(&self, head: &RequestHead) -> Result<bool> {
        let mut hosts = head.headers.iter().filter(|(name, _)| name == "host");
        let text = hosts.next().filter(|_| hosts.next().is_none()).map_or("", |(_, value)| value);
        let Some(host) = Authority::parse(text).filter(|host| self.trusts(host)) else {
            let message = format!("{text:?} is not this server's name; if it should be, start it with --trusted-host");
            return Err(Error::denied("FOREIGN_HOST", message));
        };
        let is_own = |origin: &str| {
            let rest = origin.strip_prefix("http://").or(origin.strip_prefix("https://"));
            rest.is_some_and(|rest| rest.eq_ignore_ascii_case(text))
        };
        // A link may lead to the page from anywhere.
        let is_link = head.method == "GET" && matches!(head.path.as_str(), "/" | "/launch");
        let is_cross_site = header(&head.headers, "sec-fetch-site") == Some("cross-site") && !is_link;
        if is_cross_site || !header(&head.headers, "origin").is_none_or(is_own) {
            return Err(Error::denied("FOREIGN_ORIGIN", "requests from other sites are refused"));
        }
        let is_forwarded = ["forwarded", "x-forwarded-for"].iter().any(|name| header(&head.headers, name).is_some());
        Ok(head.from_loopback && host.is_loopback() && !is_forwarded)
    }

    /// A name can be made to point at this machine by anyone, but an address cannot.
    fn trusts(&self, host: &Authority) -> bool {
        let fits = |known: &Authority| known.name == host.name && known.port.is_none_or(|port| host.port == Some(port));
        host.is_loopback() || self.exposed && host.name.parse::<IpAddr>().is_ok() || self.trusted.iter().any(fits)
    }

    /// Never a cookie, which a browser would also send to every other port of this machine.
    pub fn authenticate(&self, head: &RequestHead) -> Result<()> {
        let given = match header(&head.headers, "authorization").and_then(|value| value.split_once(' ')) {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => token.trim().into(),
            _ => parameter::<String>(&head.query, "token")?.unwrap_or_default(),
        };
        if constant_time_eq(given.as_bytes(), self.token.as_bytes()) {
            return Ok(());
        }
        Err(Error::denied("NO_TOKEN", "send the token that `tenon web` printed, as `Authorization: Bearer TOKEN`"))
    }
}

/// A host in lower case and without brackets, and perhaps a port.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Authority {
    name: String,
    port: Option<u16>,
}

impl Authority {
    fn parse(text: &str) -> Option<Self> {
        let (name, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((name, port)) => (name, Some(port.parse().ok()?)),
            None => (text, None),
        };
        let is_plain = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        let name = match name.strip_circumfix('[', ']') {
            Some(address) => address.parse::<Ipv6Addr>().ok()?.to_string(),
            None => is_plain.then(|| name.to_ascii_lowercase())?,
        };
        Some(Self { name, port })
    }

    /// Where this machine's browser finds a listener that is bound to `address`.
    pub fn reaching(address: &str, port: u16) -> Self {
        let name = match address {
            "0.0.0.0" => Ipv4Addr::LOCALHOST.to_string(),
            "::" => Ipv6Addr::LOCALHOST.to_string(),
            other => other.into(),
        };
        Self { name, port: Some(port) }
    }

    fn is_loopback(&self) -> bool {
        self.name == "localhost" || self.name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    }
}

impl fmt::Display for Authority {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.name.contains(':') { write!(out, "[{}]", self.name) } else { out.write_str(&self.name) }?;
        self.port.map_or(Ok(()), |port| write!(out, ":{port}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trusts(listening: &str, host: &str) -> bool {
        let site = Site::new(String::new(), listening, &["Proxy.example:8443".into(), "any.example".into()]).unwrap();
        Authority::parse(host).is_some_and(|host| site.trusts(&host))
    }

    #[test]
    fn only_loopback_and_named_hosts_are_trusted() {
        for host in
            ["localhost", "LOCALHOST:1", "127.0.0.1:3080", "[::1]", "[::1]:9", "proxy.example:8443", "any.example:5"]
        {
            assert!(trusts("127.0.0.1", host), "{host}");
        }
        for host in [
            "",
            "localhost.example",
            "127.0.0.1.example",
            "localhost:x",
            "a@localhost",
            "::1",
            "proxy.example",
            "192.0.2.7",
        ] {
            assert!(!trusts("127.0.0.1", host), "{host}");
        }
    }

    #[test]
    fn an_exposed_server_answers_to_addresses_but_not_to_names() {
        assert!(trusts("0.0.0.0", "192.0.2.7:3080"));
        assert!(!trusts("0.0.0.0", "rebound.example:3080"));
    }
}
