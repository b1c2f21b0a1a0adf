//! Logins that a reverse proxy vouches for.

use std::collections::BTreeMap;
use std::net::{IpAddr, UdpSocket};

use axum::http::HeaderMap;
use cheliped_protocol::wire::Scope;
use ipnet::IpNet;

/// A reverse proxy that logs people in and names them in a header.
///
/// With one, the shared token works only on the gateway's own machine.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct TrustedProxy {
    /// The networks that the proxy connects from. With none, nobody is vouched for.
    pub networks: Vec<IpNet>,
    /// The header in which the proxy names the user.
    pub user_header: String,
    /// Further headers that must be there.
    pub required_headers: Vec<String>,
    /// The users who may log in. If empty, all may.
    pub allow_users: Vec<String>,
    /// If true, the proxy may be on loopback, where any local program can pose as it.
    pub allow_loopback: bool,
    /// The scopes that a user's new device gets without an operator's approval. Defaults to none.
    pub device_scopes: Vec<Scope>,
    /// The scopes that a user has on any device. An email address matches in any case.
    pub identity_scopes: BTreeMap<String, Vec<Scope>>,
}

/// What the proxy's word gives a request.
pub(super) struct Vouched {
    pub(super) identity_scopes: Vec<Scope>,
    pub(super) device_scopes: Vec<Scope>,
    /// The proxy's own limit for this request.
    cap: Option<Vec<Scope>>,
}

impl TrustedProxy {
    /// Trusts the header `user_header` of requests from `networks`.
    pub fn new(networks: impl Into<Vec<IpNet>>, user_header: impl Into<String>) -> Self {
        Self {
            networks: networks.into(),
            user_header: user_header.into(),
            required_headers: Vec::new(),
            allow_users: Vec::new(),
            allow_loopback: false,
            device_scopes: Vec::new(),
            identity_scopes: BTreeMap::new(),
        }
    }

    pub(super) fn vouch(&self, source: IpAddr, headers: &HeaderMap) -> Option<Vouched> {
        // A second header may be the client's own, which a careless proxy has left in place.
        let single = |name: &str| match headers.get_all(name).iter().collect::<Vec<_>>()[..] {
            [value] => value.to_str().ok().map(str::trim).filter(|text| !text.is_empty()),
            _ => None,
        };
        if !self.is_proxy(source) || !headers.contains_key("x-forwarded-for") {
            return None;
        }
        self.required_headers.iter().try_for_each(|name| single(name).map(drop))?;
        let user = single(&self.user_header)?;
        if !self.allow_users.is_empty() && !self.allow_users.iter().any(|it| it == user) {
            return None;
        }
        let is_user =
            |name: &str| name == user || (user.contains('@') && name.eq_ignore_ascii_case(user));
        let granted = self.identity_scopes.iter().filter(|(name, _)| is_user(name));
        let cap = headers.contains_key("x-openclaw-scopes").then(|| {
            let names = single("x-openclaw-scopes").unwrap_or_default().split(',');
            names.map(|name| Scope::new(name.trim())).collect()
        });
        Some(Vouched {
            identity_scopes: granted.flat_map(|(_, scopes)| scopes.clone()).collect(),
            device_scopes: self.device_scopes.clone(),
            cap,
        })
    }

    fn is_proxy(&self, source: IpAddr) -> bool {
        // Only an address of this machine can be bound, and any local program can connect from it.
        let is_own = || UdpSocket::bind((source, 0)).is_ok();
        self.networks.iter().any(|network| network.contains(&source))
            && if source.is_loopback() { self.allow_loopback } else { !is_own() }
    }
}

impl Vouched {
    /// Returns those of `scopes` that the proxy does not rule out.
    pub(super) fn capped(&self, scopes: &[Scope]) -> Vec<Scope> {
        self.cap.as_ref().map_or_else(|| scopes.to_vec(), |cap| common(scopes, cap))
    }
}

/// Returns the scopes that both lists include.
pub(super) fn common(one: &[Scope], other: &[Scope]) -> Vec<Scope> {
    let mut both = Vec::new();
    for scope in one.iter().chain(other) {
        if scope.is_within(one) && scope.is_within(other) && !both.contains(scope) {
            both.push(scope.clone());
        }
    }
    both
}
