use cheliped_admission::{Ending, Outcome};
use cheliped_agents::Error;
use cheliped_protocol::wire::ChatAbortParams;
use cheliped_sessions::SessionKey;
use cheliped_types::{RunKey, StopReason};

use super::Gateway;
use crate::methods::wait;

/// A run that is stored, and will end whether or not this handle is kept.
///
/// ```
/// use cheliped_gateway::{ReplyError, RunHandle};
///
/// /// The run's answer, even if the model's output limit has cut it off.
/// async fn answer(run: &RunHandle) -> Result<String, ReplyError> {
///     match run.reply().await {
///         Err(ReplyError::CutOff { text, .. }) => Ok(text),
///         other => other,
///     }
/// }
/// ```
#[derive(Debug, Clone)]
pub struct RunHandle {
    pub(super) gateway: Gateway,
    pub(super) key: RunKey,
    pub(super) session: SessionKey,
}

/// Why [`RunHandle::reply`] has no reply to give.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReplyError {
    /// The run ended without a reply, with this outcome.
    #[error("{}", .0.problem().unwrap_or_default())]
    Ended(Outcome),
    /// The model's answer is not whole, as when it reaches its output limit.
    #[error("the answer is cut off ({reason})")]
    #[non_exhaustive]
    CutOff {
        /// What cut the answer off.
        reason: StopReason,
        /// As much of the answer as there is.
        text: String,
    },
    /// The gateway could not wait for the run, which may still go on.
    #[error(transparent)]
    Wait(#[from] Error),
}

impl RunHandle {
    /// The `runId` in the run's events.
    pub fn id(&self) -> &str {
        self.key.id()
    }

    /// The run's session.
    pub fn session(&self) -> &SessionKey {
        &self.session
    }

    /// Waits for the run to end, in whatever way. Cancel-safe.
    ///
    /// # Errors
    ///
    /// Fails if the gateway stops first, or the run is no longer kept.
    pub async fn ending(&self) -> Result<Ending, Error> {
        let ledger = self.gateway.process.agents.services().sessions.ledger.clone();
        Ok(wait::ended(&ledger, &self.gateway.caller(), &self.key).await?.1)
    }

    /// Waits for the run's answer: all that the model has said in it, or else the
    /// [answer](cheliped_worker::ToolOutput::answer) of a tool. Cancel-safe.
    ///
    /// # Errors
    ///
    /// Fails if the run ends without a whole answer, or cannot be waited for.
    pub async fn reply(&self) -> Result<String, ReplyError> {
        let ending = self.ending().await?;
        if ending.outcome != Outcome::Ok {
            return Err(ReplyError::Ended(ending.outcome));
        }
        if let Some(reason) = ending.cut_by() {
            return Err(ReplyError::CutOff { reason, text: ending.text() });
        }
        let from_tool = ending.reply.last().filter(|last| last.is_tool_answer);
        Ok(from_tool.map_or_else(|| ending.text(), |answer| answer.text.clone()))
    }

    /// Aborts the run, and says whether it was still going.
    ///
    /// # Errors
    ///
    /// Fails if the store does, or if a reload has removed the run's agent.
    pub async fn abort(&self) -> Result<bool, Error> {
        let params = ChatAbortParams::new(self.session.as_str()).run_id(self.id());
        Ok(self.gateway.invoke(params).await?.aborted)
    }
}
