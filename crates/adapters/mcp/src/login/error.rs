//! Why a login or a renewal failed.

use std::fmt;

use cheliped_store::StoreError;
use cheliped_types::text;
use oauth2::{ErrorResponseType, RequestTokenError, StandardErrorResponse};

const MAX_CODE_CHARS: usize = 100;

#[derive(Debug, thiserror::Error)]
pub(crate) enum LoginError {
    #[error("the login was refused: {0}")]
    Refused(ErrorCode),
    #[error("the login failed: {0}")]
    Failed(String),
    #[error("the user has not finished the login yet")]
    Unfinished,
    #[error("no login has been begun")]
    NotBegun,
    #[error("the login has expired; begin another")]
    Expired,
    #[error("the stored login cannot be opened: {0}")]
    Unreadable(String),
    #[error("cannot reach the stored login: {0}")]
    Store(#[from] StoreError),
}

impl LoginError {
    pub(super) fn failed(reason: impl ToString) -> Self {
        Self::Failed(reason.to_string())
    }

    pub(super) fn unreadable(reason: impl ToString) -> Self {
        Self::Unreadable(reason.to_string())
    }
}

/// Keeps only the error code of an answer, since the rest of it may hold a token.
impl<T> From<RequestTokenError<Self, StandardErrorResponse<T>>> for LoginError
where
    T: ErrorResponseType + AsRef<str> + fmt::Display + 'static,
{
    fn from(error: RequestTokenError<Self, StandardErrorResponse<T>>) -> Self {
        match error {
            RequestTokenError::ServerResponse(refusal) => {
                Self::Refused(ErrorCode::new(refusal.error().as_ref()))
            }
            RequestTokenError::Request(error) => error,
            RequestTokenError::Parse(..) | RequestTokenError::Other(_) => {
                Self::failed("an unusable answer")
            }
        }
    }
}

/// The `error` field of an OAuth refusal, such as `access_denied`.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct ErrorCode(String);

impl ErrorCode {
    pub(super) fn new(code: &str) -> Self {
        Self(text::preview(code, MAX_CODE_CHARS))
    }

    /// Returns true if repeating the request cannot help. Besides the standard's `invalid_grant` and
    /// its like, authorities have codes of their own, such as `invalid_refresh_token`.
    pub(super) fn is_permanent(&self) -> bool {
        self.0.starts_with("invalid_")
            || matches!(&*self.0, "unauthorized_client" | "unsupported_grant_type")
    }
}
