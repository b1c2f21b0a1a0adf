//! What a worker's token lets it do.

use std::fmt;
use std::sync::Arc;

use cheliped_store::digest::is_same_secret;

use super::jobs::Job;
use super::token::JobToken;
use super::{Settings, Workers};
use crate::{DispatchError, Endpoint};

/// Proof that a request's token has been accepted, from [`Workers::authorize`].
pub struct Pass(pub(super) Permission);

pub(super) enum Permission {
    Listen(Settings),
    Claim(Settings),
    Work { id: String, job: Arc<Job> },
}

impl Workers {
    /// Checks the `token` of a request to `endpoint`. This is apart from [`answer`](Self::answer),
    /// so that a stranger's request is refused before its body is read.
    ///
    /// # Errors
    ///
    /// - [`Unauthorized`](DispatchError::Unauthorized) if the token is wrong or has expired.
    /// - [`Refused`](DispatchError::Refused) if no workers are configured.
    /// - [`Unavailable`](DispatchError::Unavailable) if the store fails.
    pub async fn authorize(&self, endpoint: Endpoint, token: &str) -> Result<Pass, DispatchError> {
        let job_token = JobToken::read(token).filter(|_| endpoint == Endpoint::Response);
        let settings = self.settings();
        let is_held = job_token.as_ref().is_some_and(|token| self.held(token.id).is_some());
        if settings.is_none() && !is_held {
            return Err(DispatchError::Refused("it takes no workers; set workers.token".into()));
        }
        let settings = settings.filter(|settings| is_same_secret(token, settings.token.expose()));
        let permission = match (endpoint, job_token) {
            (Endpoint::Stream, _) => settings.map(Permission::Listen),
            (Endpoint::SessionContext, _) => settings.map(Permission::Claim),
            (Endpoint::Response, None) => None,
            (Endpoint::Response, Some(JobToken { id, secret })) => {
                let job = self.jobs.recall(id).await.map_err(unavailable)?;
                job.filter(|job| is_same_secret(secret, job.secret.expose()))
                    .map(|job| Permission::Work { id: id.into(), job })
            }
        };
        permission.map(Pass).ok_or(DispatchError::Unauthorized)
    }
}

/// Logs `error` and hides its text, which may name the database or hold what is stored there.
pub(super) fn unavailable(error: impl fmt::Display) -> DispatchError {
    tracing::error!(%error, "cannot answer a worker");
    DispatchError::Unavailable("it has failed, and its log says why".into())
}

impl fmt::Debug for Pass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pass").finish_non_exhaustive()
    }
}
