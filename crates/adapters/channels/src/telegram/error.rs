//! Why a call failed, and what that means for a send and for receiving.

use std::time::Duration;

use cheliped_delivery::{InboundError, SendError};
use reqwest::StatusCode;
use serde::Deserialize;

use crate::transport::{self, Fault};

#[derive(Debug, thiserror::Error)]
pub(super) enum ApiError {
    #[error(transparent)]
    Transport(#[from] Fault),
    #[error("Telegram does not accept the bot's token")]
    Token,
    #[error("Telegram answered {}: {}", .0.as_u16(), .1.description)]
    Refused(StatusCode, Refusal),
    /// An error that is not in the Bot API's form, so probably from a server in front of it.
    #[error("the server answered {0}")]
    Foreign(StatusCode),
}

/// The body of an error.
#[derive(Debug, Deserialize)]
pub(super) struct Refusal {
    pub(super) description: String,
    #[serde(default)]
    parameters: Advice,
}

#[derive(Debug, Default, Deserialize)]
struct Advice {
    retry_after: Option<u64>,
    migrate_to_chat_id: Option<i64>,
}

impl ApiError {
    pub(super) fn status(&self) -> Option<StatusCode> {
        match self {
            Self::Refused(status, _) | Self::Foreign(status) => Some(*status),
            Self::Transport(_) | Self::Token => None,
        }
    }

    pub(super) fn is_bad_request(&self) -> bool {
        matches!(self, Self::Refused(StatusCode::BAD_REQUEST, _))
    }

    /// Whether this is a bad request for `reason`. Telegram tells those apart only in words.
    pub(super) fn says(&self, reason: &str) -> bool {
        matches!(self, Self::Refused(StatusCode::BAD_REQUEST, refusal)
            if refusal.description.to_lowercase().contains(reason))
    }

    fn advice(&self) -> Option<&Advice> {
        match self {
            Self::Refused(_, refusal) => Some(&refusal.parameters),
            _ => None,
        }
    }

    /// The supergroup that the chat has become.
    pub(super) fn successor(&self) -> Option<i64> {
        self.advice()?.migrate_to_chat_id
    }

    fn wait(&self) -> Option<Duration> {
        let asked = self.advice().and_then(|it| it.retry_after).map(Duration::from_secs);
        (self.status() == Some(StatusCode::TOO_MANY_REQUESTS)).then(|| transport::wait(asked))
    }
}

/// Refusals that the same words without markup would not meet.
const MARKUP_FAULTS: [&str; 3] = ["can't parse entities", "entities_too_long", "entity url"];

impl From<ApiError> for SendError {
    fn from(failure: ApiError) -> Self {
        if let Some(wait) = failure.wait() {
            return Self::RateLimited(wait);
        }
        if let Some(id) = failure.successor() {
            return Self::Permanent(format!("the group has become the supergroup {id}"));
        }
        let text = failure.to_string();
        if MARKUP_FAULTS.iter().any(|reason| failure.says(reason)) {
            return Self::BadMarkup(text);
        }
        match failure {
            ApiError::Transport(fault) => fault.into(),
            ApiError::Token => Self::Retryable(text),
            ApiError::Refused(status, _) | ApiError::Foreign(status) => match status.as_u16() {
                408 | 503 => Self::Retryable(text),
                // A server may fail, or give up on the one behind it, after the message is posted.
                500.. => Self::Unknown(text),
                413 => Self::Permanent(text),
                _ if matches!(failure, ApiError::Foreign(_)) => Self::Retryable(text),
                _ => Self::Permanent(text),
            },
        }
    }
}

impl From<ApiError> for InboundError {
    fn from(failure: ApiError) -> Self {
        let problem = failure.to_string();
        match failure {
            ApiError::Token => Self::misconfigured("botToken", problem),
            _ => failure.wait().map_or(Self::Failed(problem), Self::RateLimited),
        }
    }
}
