use std::fmt;
use std::sync::Arc;

use cheliped_admission::{AbortReason, Draft, Ending, Ledger, Outcome, Requester, Run};
use cheliped_agents::{Decision, Error, Missing, Reviewer};
use cheliped_sessions::SessionKey;
use cheliped_types::{RunKey, StopReason, Timestamp};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::events::Source;
use crate::waits::{approvals, messages_of};
use crate::{Message, Node, RunEvents, WaitingCall, Waits, output};

/// A run that is stored, and will end whether or not this handle is kept.
///
/// ```
/// use cheliped_app::{ReplyError, RunHandle};
///
/// /// The run's answer, even if the model's output limit has cut it off.
/// async fn answer(run: &RunHandle) -> Result<String, ReplyError> {
///     match run.reply().await {
///         Err(ReplyError::CutOff { text, .. }) => Ok(text),
///         other => other,
///     }
/// }
/// ```
#[derive(Clone)]
pub struct RunHandle {
    node: Arc<dyn Node>,
    key: RunKey,
    session: SessionKey,
    accepted_at: Timestamp,
}

/// Why a run has no reply to give.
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
    /// The answer is not of the type that was asked for. It fits the run's schema if there is one,
    /// unless a tool or a hook has written it.
    #[error("the answer is not of the expected type: {cause}")]
    #[non_exhaustive]
    WrongType {
        /// Why the answer cannot be read.
        cause: serde_json::Error,
        /// The answer.
        text: String,
    },
    /// The gateway has refused the input, or could not wait for the run, which may still go on.
    #[error(transparent)]
    Wait(#[from] Error),
}

impl RunHandle {
    /// The handle for `run` on `node`. An application gets one by sending an input.
    pub fn new(node: Arc<dyn Node>, run: &Run) -> Self {
        Self {
            node,
            key: run.key().clone(),
            session: run.session.clone(),
            accepted_at: run.accepted_at,
        }
    }

    /// The run's id, by which [its user](crate::User::run) finds it again. It is also the `runId` in
    /// the protocol's events.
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
        Ok(self.ended().await?.1)
    }

    async fn ended(&self) -> Result<(Run, Ending), Error> {
        let ledger = self.node.services().sessions.ledger.clone();
        let stopped = async {
            self.node.closing().cancelled().await;
            Error::Stopping
        };
        ended(&ledger, &self.key, stopped).await
    }

    /// Waits for the run's answer: all that the model has said in it, or else the
    /// [answer](cheliped_worker::ToolOutput::answer) of a tool. Cancel-safe.
    ///
    /// # Errors
    ///
    /// Fails if the run ends without a whole answer, has been erased, or cannot be waited for.
    pub async fn reply(&self) -> Result<String, ReplyError> {
        let (run, ending) = self.ended().await?;
        if ending.outcome != Outcome::Ok {
            return Err(ReplyError::Ended(ending.outcome));
        }
        if run.is_erased {
            return Err(Error::NotFound(Missing::Run).into());
        }
        if let Some(reason) = ending.cut_by() {
            return Err(ReplyError::CutOff { reason, text: ending.text() });
        }
        let from_tool = ending.reply.last().filter(|last| last.is_tool_answer);
        Ok(from_tool.map_or_else(|| ending.text(), |answer| answer.text.clone()))
    }

    /// Waits for the answer of a run whose input has asked for [a `T`](crate::Input::output).
    /// Cancel-safe.
    ///
    /// # Errors
    ///
    /// Fails as [`reply`](Self::reply) does, or as [`ReplyError::WrongType`].
    pub async fn output<T: DeserializeOwned + JsonSchema>(&self) -> Result<T, ReplyError> {
        let text = self.reply().await?;
        output::parse(&text).map_err(|cause| ReplyError::WrongType { cause, text })
    }

    /// All of the run's events, from its first stored message to its end.
    pub fn events(&self) -> RunEvents {
        self.source().events(Default::default())
    }

    /// The run's events after the one that had `cursor`, or all of them for `None`. The cursor may
    /// come from any node, and from before a crash.
    ///
    /// # Errors
    ///
    /// Fails as [`Error::NotFound`] if `cursor` is not one of this run's.
    pub fn events_after<'a>(&self, cursor: impl Into<Option<&'a str>>) -> Result<RunEvents, Error> {
        let source = self.source();
        let cursor = cursor.into().filter(|cursor| !cursor.is_empty());
        let place = cursor.map(|cursor| source.place_of(cursor)).transpose()?;
        Ok(source.events(place.unwrap_or_default()))
    }

    pub(crate) fn source(&self) -> Source {
        let Self { node, key, session, accepted_at } = self.clone();
        Source { node, key, session, accepted_at }
    }

    /// Aborts the run and the tasks that it has started, and says whether any was still going.
    ///
    /// # Errors
    ///
    /// Fails if the store does.
    pub async fn abort(&self) -> Result<bool, Error> {
        let abort =
            |draft: &mut Draft| Ok(draft.abort(AbortReason::Rpc, |run| *run.key() == self.key));
        let tasks = self.node.services().tasks.clone();
        let by = Requester::new().admin(true);
        Ok(!tasks.abort_with_children(&self.session, &by, Some(self.id()), abort).await?.is_empty())
    }

    /// What the run waits for at this moment.
    ///
    /// # Errors
    ///
    /// Fails as [`Error::NotFound`] if the run is no longer kept.
    pub async fn waits(&self) -> Result<Waits, Error> {
        let source = self.source();
        let run = source.run().await?;
        if !run.is_parked() {
            return Ok(Waits::default());
        }
        let calls = run.open_calls.iter().filter_map(WaitingCall::of).collect();
        Ok(Waits { approvals: approvals(&*source.node, &run).await?, calls })
    }

    /// The messages that the run has stored so far, its input first.
    ///
    /// # Errors
    ///
    /// As [`waits`](Self::waits).
    pub async fn messages(&self) -> Result<Vec<Message>, Error> {
        let source = self.source();
        let (run, store) = (source.run().await?, source.node.services().sessions.store.clone());
        Ok(messages_of(&run, store.transcript(&run.session, run.positions.clone()).await?)
            .collect())
    }

    /// Decides on one of the run's approvals.
    ///
    /// # Errors
    ///
    /// Fails as [`Error::NotFound`] unless the run waits for `approval`.
    pub async fn decide(
        &self,
        approval: &str,
        decision: Decision,
        by: Reviewer,
    ) -> Result<(), Error> {
        if self.waits().await?.approvals.iter().all(|it| it.id != approval) {
            return Err(Error::NotFound(Missing::Approval));
        }
        crate::scope::check_reviewer(&by)?;
        self.source().node.services().approvals.resolve(approval, decision, by).await
    }
}

/// Waits for the run `key` to end, unless `interrupted` gives a reason to stop first.
///
/// # Errors
///
/// Fails with that reason, or as [`Error::NotFound`] if the run is no longer kept.
pub async fn ended(
    ledger: &Ledger,
    key: &RunKey,
    interrupted: impl Future<Output = Error>,
) -> Result<(Run, Ending), Error> {
    let (run, otherwise) = tokio::select! {
        biased;
        run = ledger.wait(key) => (run, Error::NotFound(Missing::Run)),
        // It may have ended in the last moment of the drain.
        error = interrupted => (ledger.run(key).await, error),
    };
    let run = run?;
    run.and_then(|run| run.ending().cloned().map(|ending| (run, ending))).ok_or(otherwise)
}

impl fmt::Debug for RunHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RunHandle").field(&self.key).finish()
    }
}
