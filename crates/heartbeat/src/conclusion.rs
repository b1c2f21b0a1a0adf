//! What a runner returns for a beat.

use cheliped_types::FailureKind;

use crate::event::{HeartbeatEvent, HeartbeatOutcome};

/// What to store about a beat that has ended. [`Plan::conclude`](crate::Plan::conclude) makes one.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Conclusion {
    /// The event to report.
    pub event: HeartbeatEvent,
    /// If true, the beat has dealt with its events, and the runner removes them from the session.
    pub consumes: bool,
    /// The text that the runner adds to the conversation.
    pub said: Option<String>,
    /// The class of the error, which the runner sets if the run failed. Repeated failures of
    /// authentication or billing lengthen the interval.
    pub failure: Option<FailureKind>,
    /// The alert that must not be repeated.
    pub(crate) sent: Option<String>,
    pub(crate) is_retried: bool,
    pub(crate) has_run_failed: bool,
}

impl Conclusion {
    /// Creates a conclusion that only reports `event`, for a runner with rules of its own. The
    /// status [`Failed`](HeartbeatOutcome::Failed) counts as a failed run, which consumes no events.
    pub fn new(event: HeartbeatEvent) -> Self {
        let has_run_failed = event.status == HeartbeatOutcome::Failed;
        Self {
            event,
            consumes: !has_run_failed,
            said: None,
            failure: None,
            sent: None,
            is_retried: false,
            has_run_failed,
        }
    }
}
