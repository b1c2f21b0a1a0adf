//! What a worker's token lets it do.

use std::sync::Arc;

use cheliped_worker::remote::{DispatchError, Endpoint};

use super::serve::{unavailable, workers};
use super::{JOB_ID_BYTES, Job};
use crate::core::Core;
use crate::digest::is_same_secret;

/// A request whose token has been accepted.
pub(crate) struct Pass {
    /// The gateway that is to answer it.
    pub(super) core: Arc<Core>,
    pub(super) right: Right,
}

pub(super) enum Right {
    Listen,
    Claim,
    Work(String, Box<Job>),
}

/// The token of one job: `<id>.<secret>`.
pub(super) struct JobToken<'a> {
    pub(super) id: &'a str,
    pub(super) secret: &'a str,
}

impl<'a> JobToken<'a> {
    /// The id is a stranger's text and becomes a key in the store, so its length is checked here.
    fn read(token: &'a str) -> Option<Self> {
        let (id, secret) = token.split_once('.')?;
        (id.len() == 2 * JOB_ID_BYTES).then_some(Self { id, secret })
    }

    pub(super) fn write(&self) -> String {
        format!("{}.{}", self.id, self.secret)
    }
}

/// Apart from the answer, so that a stranger's request is refused before its body is read.
pub(crate) async fn authorize(
    core: &Arc<Core>,
    endpoint: Endpoint,
    token: &str,
) -> Result<Pass, DispatchError> {
    let job_token = JobToken::read(token).filter(|_| endpoint == Endpoint::Response);
    let core = in_charge(core, job_token.as_ref());
    let workers = workers(&core)?;
    let right = match (endpoint, job_token) {
        (_, Some(JobToken { id, secret })) => {
            let job = workers.jobs.get(id).await.map_err(unavailable)?;
            job.filter(|job| is_same_secret(secret, job.secret.expose()))
                .map(|job| Right::Work(id.into(), job.into()))
        }
        (Endpoint::Response, _) => None,
        _ if !is_same_secret(token, workers.token.expose()) => None,
        (Endpoint::Stream, _) => Some(Right::Listen),
        _ => Some(Right::Claim),
    };
    Ok(Pass { right: right.ok_or(DispatchError::Unauthorized)?, core })
}

/// A job that began before a reload goes on under the settings that it began with.
fn in_charge(core: &Arc<Core>, token: Option<&JobToken<'_>>) -> Arc<Core> {
    let holds = |core: &Arc<Core>| {
        let held = core.workers.as_ref().zip(token);
        held.is_some_and(|(workers, token)| workers.held.lock().contains(token.id))
    };
    core.site.cores().into_iter().find(holds).unwrap_or_else(|| core.latest())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::digest::digest;

    #[test]
    fn only_a_token_in_the_written_form_names_a_job() {
        let id = digest(&["run"], JOB_ID_BYTES);
        let written = JobToken { id: &id, secret: "a.b" }.write();
        let read = JobToken::read(&written).map(|token| (token.id, token.secret));
        assert_eq!(read, Some((id.as_str(), "a.b")));
        for token in ["", ".", &id, "short.secret", &format!("0{written}")] {
            assert!(JobToken::read(token).is_none(), "{token}");
        }
    }
}
