use std::time::Duration;

use cheliped_types::{AssistantMessage, Failure, FailureKind, Timestamp};

use crate::HostError;

/// Why a step gave no response.
pub(crate) enum Halt {
    /// The run was stopped. Holds the text so far, if there was any.
    Cancelled(Option<Box<AssistantMessage>>),
    Failed(Failure),
    /// A call waits for approval, until then at the latest.
    Parked(Timestamp),
    /// The models are unavailable, and are to be asked again after this pause.
    Postponed(Duration),
    Host(HostError),
    /// The chain has moved between a model and an outside runtime, so the step starts over.
    Handover,
}

impl Halt {
    pub(crate) fn failed(kind: FailureKind, message: impl Into<String>) -> Self {
        Self::Failed(Failure::new(kind, message))
    }
}

impl From<HostError> for Halt {
    fn from(error: HostError) -> Self {
        Self::Host(error)
    }
}
