use std::time::Duration;

use cheliped_sessions::{Log, SessionKey};
use cheliped_types::{Message, Principal, RunKey, TurnSpec, is_default, record};

use crate::context::may_show_notes;

record! {
    /// A turn for a worker to run or to continue. Its input is already in the transcript.
    pub struct Turn {
        /// The run.
        run: RunKey,
        /// The run's session.
        session: SessionKey,
        /// The extent of the session's transcript.
        log: Log,
        /// How to run the turn.
        spec: TurnSpec,
    } optional {
        /// Whose authority the turn has. The default is the operator's.
        principal: Principal,
        /// Goes into the keys of the run's calls. It is the same in every attempt, and differs between
        /// runs that have had the same key.
        salt: String,
        /// The W3C `traceparent` of the attempt, for a worker on another machine.
        traceparent: Option<String>,
        /// True if guests read the session, or may come to.
        has_guests: bool,
        /// True if the input is never a command, so that it cannot call a skill by its name.
        verbatim: bool,
        /// True if an earlier attempt has worked on the run.
        resumed: bool,
        /// True if the last attempt left the run [parked](cheliped_types::TurnStatus::Parked).
        unparked: bool,
        /// Present if the turn can be [postponed](cheliped_types::TurnStatus::Postponed): how long it
        /// has waited for its models so far.
        waited: Option<Duration>,
        /// The chat channel that the reply goes to, if any.
        channel: Option<String>,
        /// How long the whole run may take. The default is no limit.
        timeout_ms: Option<u64>,
        /// The session that the run works for, if that is not its own.
        home: Option<SessionKey>,
        /// Messages of another session that the model is shown before the turn's own conversation,
        /// as far as there is room.
        #[serde(rename = "backdrop")]
        parent_context: Vec<Message>,
    }
}

impl Turn {
    /// Whether the notes in the workspace may be shown. An owner's notes are not for a room.
    pub fn may_show_notes(&self) -> bool {
        may_show_notes(&self.principal, self.home.as_ref().unwrap_or(&self.session))
    }
}
