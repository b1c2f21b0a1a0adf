//! Which sessions a run belongs to, and what is left of it once one of them is erased.

use std::sync::Arc;

use cheliped_sessions::SessionKey;
use cheliped_types::{Failure, UserMessage};

use crate::{Ending, Outcome, Run, RunRequest, RunState};

impl RunRequest {
    /// The sessions that this request works for: its home, its parent's session, and so on up.
    pub fn origins(&self) -> impl Iterator<Item = &SessionKey> {
        self.lineage().flat_map(|request| {
            let home = request.home.as_ref().map(|home| &home.session);
            let parent = request.parent.as_ref().map(|parent| &parent.session);
            home.into_iter().chain(parent)
        })
    }

    pub(crate) fn session_names(&self, own: &SessionKey) -> Vec<String> {
        [own].into_iter().chain(self.origins()).map(ToString::to_string).collect()
    }
}

impl Run {
    /// The run's own session, and then its [origins](RunRequest::origins).
    pub fn sessions(&self) -> impl Iterator<Item = &SessionKey> {
        [&self.session].into_iter().chain(self.request.origins())
    }

    /// The run's [`sessions`](Self::sessions), in the form that a delivery keeps.
    pub fn session_names(&self) -> Vec<String> {
        self.request.session_names(&self.session)
    }

    /// What is left of the run once its session is erased: its key, its times, its usage and the
    /// kind of its outcome. Returns `None` for a run that has not ended.
    ///
    /// The fingerprint goes too, since it would confirm a guess at the input.
    pub fn erased(&self) -> Option<Self> {
        let ending = self.ending()?;
        let outcome = match &ending.outcome {
            Outcome::Error(failure) => Outcome::Error(Failure::new(
                failure.kind,
                "The run failed, and its session has since been erased.",
            )),
            other => other.clone(),
        };
        let ending = Ending::new(outcome, ending.at)
            .model(ending.model.clone())
            .usage(ending.usage)
            .merged_into(ending.merged_into.clone());
        // It is built from what stays, so that a field that is added later is erased by default.
        let request = RunRequest::new(self.key().clone(), UserMessage::new(""))
            .visibility(self.request.visibility);
        let state = RunState::Ended(ending);
        let run =
            Self::new(Arc::new(request), self.session.clone(), self.order, self.accepted_at, state);
        Some(run.started_at(self.started_at).token(self.token).is_erased(true))
    }
}
