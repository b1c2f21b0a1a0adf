use std::net::{IpAddr, SocketAddr};

use reqwest::Url;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use serde::{Deserialize, Deserializer, Serialize, de};

use crate::address::{is_benchmarking, is_public};
use crate::{FetchError, Refused};

const LOCAL_DOMAINS: [&str; 3] = ["localhost", "local", "internal"];

/// Where a URL that nobody vouches for may lead. By default, to the public internet only.
///
/// A guard deserializes from OpenClaw's `ssrfPolicy`. As a resolver, it fails for a name with a
/// refused address, so the addresses that it checked are those that the client connects to.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Guard {
    /// Names and literal addresses that may be private.
    #[serde(deserialize_with = "hosts")]
    pub allowed_hostnames: Vec<String>,
    /// Hosts that are refused whatever else is set. `*.example.com` stands for its subdomains.
    #[serde(deserialize_with = "hosts")]
    pub blocked_hostnames: Vec<String>,
    /// Lets every address through.
    pub dangerously_allow_private_network: bool,
    /// Lets `198.18.0.0/15` through, for a proxy that hands out stand-in addresses.
    pub allow_rfc2544_benchmark_range: bool,
    /// Lets `fc00::/7` through, for a proxy that hands out stand-in addresses.
    pub allow_ipv6_unique_local_range: bool,
}

/// Refuses an entry with a scheme, a port or a path, which would match nothing.
fn hosts<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    let hosts = Vec::<String>::deserialize(input)?;
    let has_port = |host: &str| host.matches(':').count() == 1 || host.contains("]:");
    match hosts.iter().find(|host| host.contains('/') || has_port(host)) {
        Some(host) => Err(de::Error::custom(format!(
            "{host:?} is more than a host; leave out the scheme, the port and the path"
        ))),
        None => Ok(hosts),
    }
}

impl Guard {
    /// Checks all that `url` shows by itself. A name must also be resolved through the guard.
    ///
    /// # Errors
    ///
    /// Fails if the scheme is not `http` or `https`, or if the host is blocked or is not public.
    pub fn check(&self, url: &Url) -> Result<(), Refused> {
        let host = url.host_str().filter(|_| matches!(url.scheme(), "http" | "https"));
        let host = normal(host.ok_or(Refused::Scheme)?);
        let covers = |pattern: &String| match normal(pattern).as_str() {
            "*" => true,
            pattern => match pattern.strip_prefix("*.") {
                Some(domain) => host.strip_suffix(domain).is_some_and(|sub| sub.ends_with('.')),
                None => pattern == host,
            },
        };
        if self.blocked_hostnames.iter().any(covers) {
            return Err(Refused::Blocked);
        }
        // Parsing the URL has turned octal, hexadecimal and short forms into the usual one.
        let is_open = match host.parse() {
            Ok(address) => self.admits(address),
            Err(_) => !host.rsplit('.').next().is_some_and(|top| LOCAL_DOMAINS.contains(&top)),
        };
        if is_open || self.trusts(&host) { Ok(()) } else { Err(Refused::NotPublic) }
    }

    /// Checks `host`, a name or an address in any spelling, without resolving it. Returns the
    /// usual spelling, with brackets around an IPv6 address.
    ///
    /// # Errors
    ///
    /// Fails as [`check`](Self::check) does. A malformed host counts as not public.
    pub fn check_host(&self, host: &str) -> Result<String, Refused> {
        let url = Url::parse(&format!("http://{host}/")).map_err(|_| Refused::NotPublic)?;
        self.check(&url)?;
        url.host_str().map(str::to_owned).ok_or(Refused::NotPublic)
    }

    /// Checks and resolves `host`. The caller must connect to one of the returned addresses, since
    /// a second lookup could give another answer.
    ///
    /// # Errors
    ///
    /// [`FetchError::Refused`] if the host or any of its addresses is refused, and
    /// [`FetchError::Connection`] if the lookup fails.
    pub async fn addresses(&self, host: &str, port: u16) -> Result<Vec<SocketAddr>, FetchError> {
        let host = self.check_host(host)?;
        let found = tokio::net::lookup_host((host.trim_matches(['[', ']']), port)).await;
        let found = found.map_err(|error| FetchError::Connection(error.to_string()))?;
        Ok(self.check_found(&host, found.collect())?)
    }

    /// Returns true if `host` may have any address, private ones included.
    pub fn trusts(&self, host: &str) -> bool {
        let host = normal(host);
        self.dangerously_allow_private_network
            || self.allowed_hostnames.iter().any(|allowed| normal(allowed) == host)
    }

    fn check_found(&self, host: &str, found: Vec<SocketAddr>) -> Result<Vec<SocketAddr>, Refused> {
        let is_open = found.iter().all(|socket| self.admits(socket.ip()));
        if is_open || self.trusts(host) { Ok(found) } else { Err(Refused::NotPublic) }
    }

    fn admits(&self, address: IpAddr) -> bool {
        is_public(address)
            || match address {
                IpAddr::V4(v4) => self.allow_rfc2544_benchmark_range && is_benchmarking(v4),
                IpAddr::V6(v6) => self.allow_ipv6_unique_local_range && v6.is_unique_local(),
            }
    }
}

/// Checks only the resolved addresses. Pass each URL to [`Guard::check`] first, since a client
/// does not resolve a literal address.
impl Resolve for Guard {
    fn resolve(&self, name: Name) -> Resolving {
        let guard = self.clone();
        Box::pin(async move {
            let found = Vec::from_iter(tokio::net::lookup_host((name.as_str(), 0)).await?);
            let found = guard.check_found(name.as_str(), found)?;
            Ok(Box::new(found.into_iter()) as Addrs)
        })
    }
}

fn normal(host: &str) -> String {
    host.trim().trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase()
}
