use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::time::Duration;

use serde::Deserialize;
use tokio::time::Instant;

use super::peer::Peer;

const MAX_SOURCES: usize = 10_000;

/// The limit on failed logins from one address: `gateway.auth.rateLimit` in the configuration.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct LoginLimit {
    /// How many failures within the window lock the address out. Defaults to 10.
    pub max_attempts: u32,
    /// The window in which failures are counted, in milliseconds. Defaults to one minute.
    pub window_ms: u64,
    /// How long a lockout lasts, in milliseconds. Defaults to five minutes.
    pub lockout_ms: u64,
    /// If true, native clients on this machine are never locked out, though browsers and proxies
    /// can be. Defaults to true.
    pub exempt_loopback: bool,
}

impl Default for LoginLimit {
    fn default() -> Self {
        Self { max_attempts: 10, window_ms: 60_000, lockout_ms: 300_000, exempt_loopback: true }
    }
}

pub(super) struct Throttle {
    limit: LoginLimit,
    sources: HashMap<Source, Failures>,
}

/// Browsers count apart, so that a web page cannot lock out the native clients of its machine.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Source {
    network: Option<IpAddr>,
    is_browser: bool,
}

struct Failures {
    count: u32,
    /// The start of the window, or of the lockout once the count has reached the limit.
    since: Instant,
}

impl Throttle {
    pub(super) fn new(limit: LoginLimit) -> Self {
        Self { limit, sources: HashMap::new() }
    }

    fn source(&self, peer: &Peer) -> Option<Source> {
        let network = peer.ip.map(|ip| match ip {
            // One subscriber has a whole /64.
            IpAddr::V6(ip) => Ipv6Addr::from_bits(ip.to_bits() >> 64 << 64).into(),
            ip => ip,
        });
        let is_browser = peer.origin.is_some();
        (is_browser || !peer.is_local || !self.limit.exempt_loopback)
            .then_some(Source { network, is_browser })
    }

    /// How much longer `peer` is locked out.
    pub(super) fn lockout(&self, peer: &Peer, now: Instant) -> Option<Duration> {
        let failures = self
            .sources
            .get(&self.source(peer)?)
            .filter(|it| it.count >= self.limit.max_attempts)?;
        Duration::from_millis(self.limit.lockout_ms)
            .checked_sub(now - failures.since)
            .filter(|left| !left.is_zero())
    }

    pub(super) fn failed(&mut self, peer: &Peer, now: Instant) {
        let Some(source) = self.source(peer) else { return };
        if self.sources.len() >= MAX_SOURCES
            && !self.sources.contains_key(&source)
            && let Some((&oldest, _)) =
                self.sources.iter().min_by_key(|(_, failures)| failures.since)
        {
            self.sources.remove(&oldest);
        }
        let limit = self.limit;
        let failures = self.sources.entry(source).or_insert(Failures { count: 0, since: now });
        let lasts =
            if failures.count >= limit.max_attempts { limit.lockout_ms } else { limit.window_ms };
        if now - failures.since >= Duration::from_millis(lasts) {
            *failures = Failures { count: 0, since: now };
        }
        failures.count = failures.count.saturating_add(1);
        if failures.count == limit.max_attempts {
            failures.since = now;
        }
    }
}
