use std::sync::Arc;

use cheliped_sessions::{Audience, SessionKey};
use cheliped_types::{
    Message, Principal, QueueMode, Route, RunKey, TenantUser, TurnSpec, UserMessage, is_default,
    record, words,
};
use serde::{Deserialize, Serialize};

use crate::QueueSettings;

record! {
    /// A request for a turn. The request is stored whole, so that any node can run it at any time.
    pub struct RunRequest {
        /// The idempotency key. One key is one run.
        key: RunKey,
        /// The turn's input.
        input: UserMessage,
    } optional {
        /// A hash of the content, by which a repeat is told from another request with its key.
        fingerprint: String,
        /// How to run the turn.
        spec: TurnSpec,
        /// Who asks for the run.
        requester: Requester,
        /// The lane whose limit the run counts against. The default is `main`.
        lane: Option<String>,
        /// How many milliseconds one attempt may take, so that downtime never counts. Unlimited by
        /// default.
        timeout_ms: Option<u64>,
        /// How the run is queued. Without settings it simply waits its turn, and is never dropped
        /// or merged.
        queue: Option<QueueSettings>,
        /// Which of the session's conversations the run goes to.
        conversation: Conversation,
        /// What trace the run leaves in the session.
        visibility: Visibility,
        /// True if a schedule or background work caused the run. Such a run neither keeps a
        /// conversation fresh nor makes it expire.
        automated: bool,
        /// Where the reply is sent, by way of the outbox.
        deliver_to: Option<Route>,
        /// The id that the input has in the chat that it came from.
        message_id: Option<String>,
        /// If true, a program reads the reply, so nothing in it is taken for a directive. Defaults
        /// to false.
        verbatim: bool,
        /// How much of the run's ending is sent to its chat.
        discloses: Disclosure,
        /// The session that the run works for, if that is not its own.
        home: Option<Home>,
        /// How many milliseconds to wait for the sender's next message, so that one turn answers
        /// both.
        hold_ms: Option<u64>,
        /// Why there is nowhere to send the reply, if the caller wanted that and accepted it.
        undeliverable: Option<String>,
        /// If true, the run is kept after its end until its source has settled it.
        needs_settling: bool,
        /// The run that started this one as a background task.
        parent: Option<Parent>,
        /// How many runs lie between this one and the person or the schedule that began the work.
        hops: u32,
        /// The W3C `traceparent` of whatever asked for the run.
        traceparent: Option<String>,
    }

    /// The session that a detached run works for. Notices from its tools go there.
    pub struct Home {
        /// The key of the session that the run works for.
        session: SessionKey,
    } optional {
        /// If true, that session's conversation is shown to the run's model. Defaults to false.
        is_shown: bool,
    }

    /// The run that started a background task, and that its result continues.
    pub struct Parent {
        /// The parent's session.
        session: SessionKey,
        /// The parent's request, without the input.
        request: Arc<RunRequest>,
        /// The name by which the parent knows the task.
        label: String,
    } optional {
        /// If true, the task's result is not sent to the parent. Defaults to false.
        silent: bool,
        /// If true, the task's session is archived once the task has ended. Defaults to false.
        archive: bool,
    }

    /// Who asks for something.
    #[derive(Default)]
    pub struct Requester {} optional {
        /// Whose authority the run has. The gateway names one on every run, except on those that
        /// a store of format 1 holds.
        principal: Option<Principal>,
        /// If true, the requester may abort any run and reset any session.
        admin: bool,
        /// The id of the requester's device.
        device: Option<String>,
        /// The id of the requester's connection.
        connection: Option<String>,
    }
}

/// Which of its session's conversations a run goes to. That is settled when it starts.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Conversation {
    /// The current conversation, or a new one if that has expired. This is the default.
    #[default]
    Current,
    /// The conversation with this id, which is started if it is not the current one.
    Named(String),
    /// The current conversation, which then does not expire. The run fails if that has another id.
    Exactly(String),
}

words! {
    /// How much of a run's ending goes to its chat.
    #[derive(Default)]
    pub enum Disclosure {
        /// The answer, or why there is none.
        #[default]
        All = "all",
        /// Only the answer.
        Answer = "answer",
        /// Only why there is no answer.
        Failure = "failure",
        /// Nothing is sent. The run's source decides what to tell.
        Nothing = "nothing",
    }

    /// What trace a run leaves in its session.
    #[derive(Default)]
    pub enum Visibility {
        /// The run's input and its answer join the conversation.
        #[default]
        Full = "full",
        /// Only the run's answer joins the conversation.
        AnswerOnly = "answerOnly",
        /// The input and the answer show in chat history, but models do not see them.
        Command = "command",
        /// Only the run itself is shown what it writes, and the session's entry is left as it is.
        Internal = "internal",
    }
}

impl Visibility {
    pub(crate) fn of_input(self) -> Audience {
        match self {
            Self::Full => Audience::All,
            Self::Command => Audience::People,
            Self::AnswerOnly | Self::Internal => Audience::Run,
        }
    }

    pub(crate) fn of_output(self, message: &Message) -> Audience {
        match (self, message) {
            (Self::Internal, _) => Audience::Run,
            (_, Message::Note(_)) => Audience::Models,
            (Self::Command, _) => Audience::People,
            (Self::Full | Self::AnswerOnly, _) => Audience::All,
        }
    }
}

impl Requester {
    /// A requester with the authority of `principal`, and no connection.
    pub fn of(principal: Principal) -> Self {
        Self::new().principal(principal)
    }

    /// Whether this requester may abort a run that `owner` asked for. A guest may abort only their
    /// own. Among clients, a run without a device or a connection is anyone's.
    pub fn may_abort(&self, owner: &Self) -> bool {
        if let Some(guest) = self.principal.as_ref().filter(|principal| !principal.is_owner()) {
            return owner.principal.as_ref().is_some_and(|theirs| guest.controls(theirs));
        }
        let same = |a: &Option<String>, b: &Option<String>| a.is_some() && a == b;
        self.admin
            || (owner.device.is_none() && owner.connection.is_none())
            || same(&self.device, &owner.device)
            || same(&self.connection, &owner.connection)
    }
}

impl RunRequest {
    /// The key of the delivery that carries payload number `index` of the reply.
    pub fn delivery_key(&self, index: usize) -> String {
        format!("{}#{index}", self.key)
    }

    /// This request, its parent's, and so on up.
    pub fn lineage(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |request| Some(&request.parent.as_ref()?.request))
    }

    pub(crate) fn lane_name(&self) -> &str {
        self.lane.as_deref().unwrap_or("main")
    }

    /// The tenant among whose runs this one takes its turn. It is empty for all that is no user's.
    pub(crate) fn tenant(&self) -> &str {
        let user = self.user();
        user.map_or("", |user| &user.tenant)
    }

    /// The tenant's user whom the run works for, if it works for one.
    pub fn user(&self) -> Option<&TenantUser> {
        self.requester.principal.as_ref()?.user()
    }

    pub(crate) fn mode(&self) -> Option<QueueMode> {
        self.queue.map(|queue| queue.mode)
    }

    /// Whether one turn can answer both requests, without lending either the other's authority,
    /// settings or audience.
    pub(crate) fn can_share_turn(&self, other: &Self) -> bool {
        self.queue.is_some()
            && other.queue.is_some()
            && self.requester.principal == other.requester.principal
            && self.verbatim == other.verbatim
            && self.requester.admin == other.requester.admin
            && other.requester.may_abort(&self.requester)
            && self.spec == other.spec
            && self.deliver_to == other.deliver_to
            && self.conversation == other.conversation
            && self.visibility == other.visibility
            && self.automated == other.automated
    }
}

impl Disclosure {
    /// Whether the answer goes to the chat.
    pub fn has_answer(self) -> bool {
        matches!(self, Self::All | Self::Answer)
    }
}
