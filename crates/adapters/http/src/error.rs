//! This crate's errors. None of them quotes a URL.

use std::error::Error;

/// Why a [`Guard`](crate::Guard) refuses.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refused {
    /// The URL has another scheme than `http` or `https`.
    #[error("only http and https URLs are allowed")]
    Scheme,
    /// The host is on the list of blocked ones.
    #[error("the host is blocked")]
    Blocked,
    /// The host is local, private or reserved.
    #[error("the host is not on the public internet")]
    NotPublic,
}

/// Why a client cannot be built. Usually the system has no certificates.
#[derive(Debug, thiserror::Error)]
#[error("cannot set up HTTP: {0}")]
pub struct SetupError(Box<dyn Error + Send + Sync>);

impl SetupError {
    pub(crate) fn new(cause: impl Error + Send + Sync + 'static) -> Self {
        Self(cause.into())
    }
}

/// Why a [`GuardedClient`](crate::GuardedClient) has no response. The text never quotes the URL.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FetchError {
    /// The guard refused the URL or a redirect.
    #[error(transparent)]
    Refused(#[from] Refused),
    /// The redirects did not end.
    #[error("there are too many redirects")]
    Redirects,
    /// The HTTP client could not be built.
    #[error(transparent)]
    Setup(#[from] SetupError),
    /// The server could not be reached, or broke off.
    #[error("the connection failed: {0}")]
    Connection(String),
}

impl From<reqwest::Error> for FetchError {
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn Error), |&cause| cause.source());
        let root = causes.last().unwrap_or(&error);
        match root.downcast_ref() {
            Some(&refused) => Self::Refused(refused),
            None => Self::Connection(root.to_string()),
        }
    }
}

/// The innermost cause of `error`. The outer ones say little, and quote the URL.
pub fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |&cause| cause.source());
    causes.last().unwrap_or(&error).to_string()
}
