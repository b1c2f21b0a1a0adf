//! A connection URL. The driver reads all of it but the settings for TLS.

use std::error::Error as _;
use std::net::IpAddr;
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};

use crate::OptionsError;
use crate::tls::Trust;

#[derive(Clone)]
pub(crate) struct Url {
    pub(crate) config: Config,
    pub(crate) trust: Trust,
}

impl FromStr for Url {
    type Err = OptionsError;

    fn from_str(url: &str) -> Result<Self, OptionsError> {
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(wrong("must start with postgres://"));
        }
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        // The driver would take a part of the password for a host or a name, which errors quote.
        if query.contains('@') || base.matches('@').count() > 1 {
            return Err(wrong("must spell an @ in a value as %40, and a ? as %3F"));
        }
        let mut mode = None;
        let mut roots = None;
        let mut others = Vec::new();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=') {
                Some(("sslmode", value)) => mode = Some(value),
                Some(("sslrootcert", value)) => {
                    roots = Some(percent_decode_str(value).decode_utf8_lossy());
                }
                _ => others.push(pair),
            }
        }
        let mut config: Config = format!("{base}?{}", others.join("&")).parse().map_err(unread)?;
        if config.get_hosts().is_empty() {
            return Err(wrong("names no host"));
        }
        // libpq's default would let whoever is on the way read the password and every conversation.
        let mode = mode.or((!is_local(&config)).then_some("verify-full"));
        let (mode, trust) = security(mode, roots.as_deref())?;
        config.ssl_mode(mode);
        Ok(Self { config, trust })
    }
}

/// Returns true if every server that `config` names is on this machine.
fn is_local(config: &Config) -> bool {
    let is_local_host = |host: &Host| match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
        }
        #[cfg(unix)]
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(is_local_host)
        && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

/// What `sslmode` and `sslrootcert` mean, as in libpq.
fn security(mode: Option<&str>, roots: Option<&str>) -> Result<(SslMode, Trust), OptionsError> {
    let signed = |file: &str, checks_name| Trust::File { path: file.into(), checks_name };
    Ok(match (mode, roots) {
        (Some("verify-full"), None) | (Some("verify-full") | None, Some("system")) => {
            (SslMode::Require, Trust::System)
        }
        (_, Some("system")) => {
            return Err(wrong("needs sslmode=verify-full for sslrootcert=system"));
        }
        (Some("disable"), _) => (SslMode::Disable, Trust::Anyone),
        (Some("prefer") | None, None) => (SslMode::Prefer, Trust::Anyone),
        (Some("prefer") | None, Some(file)) => (SslMode::Prefer, signed(file, false)),
        (Some("require"), None) => (SslMode::Require, Trust::Anyone),
        (Some("require" | "verify-ca"), Some(file)) => (SslMode::Require, signed(file, false)),
        (Some("verify-full"), Some(file)) => (SslMode::Require, signed(file, true)),
        (Some("verify-ca"), None) => return Err(wrong("needs sslrootcert for sslmode=verify-ca")),
        (Some(_), _) => {
            return Err(wrong(
                "must have an sslmode of disable, prefer, require, verify-ca or verify-full",
            ));
        }
    })
}

/// The driver's other complaints quote the URL.
fn unread(error: tokio_postgres::Error) -> OptionsError {
    match error.source().map(ToString::to_string) {
        Some(cause) if cause.starts_with("invalid value for") => wrong(&format!("has an {cause}")),
        _ => wrong("has a parameter that is malformed or not supported"),
    }
}

fn wrong(problem: &str) -> OptionsError {
    OptionsError::Url(problem.into())
}
