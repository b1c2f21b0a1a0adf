use std::num::NonZeroU64;
use std::time::Duration;

use cheliped_types::{Token, is_default, record};

const MIN_TOKEN_CHARS: usize = 16;

record! {
    /// The `workers` section of the configuration. With it, every turn goes to a remote worker.
    pub struct WorkersConfig {
        /// The secret that workers connect with, of at least 16 characters.
        token: Token,
    } optional {
        /// How often a worker reports that it is alive. The default is 20, and the most is 600.
        /// After five times that without a report, the worker's run goes to another.
        status_seconds: Option<NonZeroU64>,
    }
}

/// [`WorkersConfig::token`] is short enough to be guessed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("expected a secret of at least {MIN_TOKEN_CHARS} characters")]
#[non_exhaustive]
pub struct TokenTooShort;

impl WorkersConfig {
    /// Checks the settings.
    ///
    /// # Errors
    ///
    /// Fails if the token has fewer than 16 characters, not counting white space at its ends.
    pub fn check(&self) -> Result<(), TokenTooShort> {
        if self.token.expose().trim().chars().count() < MIN_TOKEN_CHARS {
            return Err(TokenTooShort);
        }
        Ok(())
    }

    pub(super) fn status_interval(&self) -> Duration {
        Duration::from_secs(self.status_seconds.map_or(20, |seconds| seconds.get().min(600)))
    }
}
