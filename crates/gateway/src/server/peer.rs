//! What the HTTP request shows of who is connecting.

use std::net::{IpAddr, SocketAddr};

use axum::extract::ConnectInfo;
use axum::http::uri::{Authority, Uri};
use axum::http::{Extensions, HeaderMap};

use super::ServerConfig;
use super::proxy::Vouched;

const PROXY_HEADERS: [&str; 4] = ["forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip"];

pub(super) struct Peer {
    pub(super) ip: Option<IpAddr>,
    /// True if the peer is on this machine, and is not a proxy for somebody who may not be.
    pub(super) is_local: bool,
    /// The `Origin` header, which browsers send and native clients do not.
    pub(super) origin: Option<String>,
    pub(super) vouched: Option<Vouched>,
    host: Option<String>,
}

impl Peer {
    pub(super) fn of(headers: &HeaderMap, extensions: &Extensions, config: &ServerConfig) -> Self {
        let header = |name| {
            headers
                .get(name)
                .map(|value| String::from_utf8_lossy(value.as_bytes()).trim().to_lowercase())
        };
        let ip = extensions.get::<ConnectInfo<SocketAddr>>().map(|info| info.ip().to_canonical());
        let proxied = PROXY_HEADERS.iter().any(|name| headers.contains_key(*name));
        Self {
            ip,
            is_local: ip.is_some_and(|ip| ip.is_loopback()) && !proxied,
            origin: header("origin"),
            vouched: config.trusted_proxy.as_ref().and_then(|proxy| proxy.vouch(ip?, headers)),
            host: header("host"),
        }
    }

    pub(super) fn origin_is_allowed(&self, allowed: &[String]) -> bool {
        let Some(origin) = &self.origin else { return true };
        let is_listed = |entry: &String| {
            entry == "*" || entry.trim().trim_end_matches('/').eq_ignore_ascii_case(origin)
        };
        allowed.iter().any(is_listed)
            || origin
                .parse::<Uri>()
                .is_ok_and(|uri| uri.authority().is_some_and(|it| self.is_own(it)))
    }

    /// Any site can point a name of its own at this gateway, so only an address counts as ours.
    fn is_own(&self, authority: &Authority) -> bool {
        let host = authority.host();
        let is_address =
            host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
        is_address && self.host.as_deref() == Some(authority.as_str())
    }
}
