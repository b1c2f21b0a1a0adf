//! The password of a proxy that listens on the host's loopback, where anyone can connect to it.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::{HeaderMap, PROXY_AUTHORIZATION};
use subtle::ConstantTimeEq;
use uuid::Uuid;

#[derive(Clone)]
pub(super) struct Password(Uuid);

impl Password {
    pub(super) fn random() -> Self {
        Self(Uuid::new_v4())
    }

    /// The user name and the password, as they stand in the proxy's URL.
    pub(super) fn user_info(&self) -> String {
        format!("sandbox:{}", self.0.simple())
    }

    /// Returns true if `headers` present this password by the `Basic` scheme.
    pub(super) fn is_in(&self, headers: &HeaderMap) -> bool {
        let value = headers.get(PROXY_AUTHORIZATION).and_then(|value| value.to_str().ok());
        let Some((scheme, given)) = value.and_then(|value| value.split_once(' ')) else {
            return false;
        };
        let expected = BASE64_STANDARD.encode(self.user_info());
        scheme.eq_ignore_ascii_case("basic") && given.as_bytes().ct_eq(expected.as_bytes()).into()
    }
}

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Password")
    }
}
