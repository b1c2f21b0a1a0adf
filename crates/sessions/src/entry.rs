use cheliped_types::{
    ChatType, FastMode, ModelRef, Overflow, Principal, QueueMode, Route, RunKey, SendAction,
    ThinkingLevel, Timestamp, Usage, is_default, record, words,
};
use serde::{Deserialize, Serialize};

use crate::SessionKey;

record! {
    /// What is known about a session, apart from its transcript.
    pub struct SessionEntry {
        /// The id of the current conversation.
        session_id: String,
        /// When the session was created. Never changes.
        created_at: Timestamp,
        /// When the current conversation began.
        session_started_at: Timestamp,
        /// When the session last changed.
        updated_at: Timestamp,
    } optional {
        /// How the session's key relates to the id that it was made from.
        key_form: KeyForm,
        /// Whose session it is, if it is one guest's or one user's own, or a sub-agent's.
        principal: Option<Principal>,
        /// The application's id for it, if it is a conversation of a tenant's user.
        conversation: Option<String>,
        /// Whether a guest's run has written in it.
        has_guests: bool,
        /// When a person last wrote. Automation does not move it.
        last_interaction_at: Option<Timestamp>,
        /// The conversation that expired before this one.
        previous_session_id: Option<String>,
        /// A name, unique among the agent's sessions.
        label: Option<String>,
        /// When it was archived. An archived session takes no messages.
        archived_at: Option<Timestamp>,
        /// When it was pinned. A pinned session is never pruned.
        pinned_at: Option<Timestamp>,
        /// Where its replies last went.
        route: Option<Route>,
        /// The kind of chat, where the key does not tell.
        chat_type: Option<ChatType>,
        /// The group that it belongs to.
        group: Option<Group>,
        /// What created the session: `run` for a request to the method `agent`.
        created_via: Option<String>,
        /// The session that spawned it.
        spawned_by: Option<SessionKey>,
        /// While it owes that session a result, the latest run towards it.
        task: Option<RunKey>,
        /// The model chosen for it.
        model: Option<ModelRef>,
        /// The thinking level chosen for it.
        thinking_level: Option<ThinkingLevel>,
        /// The fast mode chosen for it.
        fast_mode: Option<FastMode>,
        /// How much tool detail clients should show.
        verbose_level: Option<String>,
        /// Whether clients should show reasoning.
        reasoning_level: Option<String>,
        /// What clients show of a reply's usage.
        response_usage: Option<String>,
        /// Outranks the configured send policy.
        send_policy: Option<SendAction>,
        /// Outranks the configured queue settings.
        queue: QueueOverrides,
        /// Whether the session has runs that are queued or running.
        busy: bool,
        /// The latest run in the current conversation.
        last_run: Option<LastRun>,
        /// What this conversation's runs have used.
        usage: Usage,
        /// How many times this conversation was compacted.
        compaction_count: u32,
    }

    /// The group that a session belongs to.
    pub struct Group {
        /// The channel's id for the group.
        id: String,
    } optional {
        /// The group's name on the channel.
        channel: Option<String>,
        /// The group's workspace or server.
        space: Option<String>,
    }

    /// A session's own queue settings.
    #[derive(Default, Copy)]
    pub struct QueueOverrides {} optional {
        /// What becomes of input while the session is busy.
        mode: Option<QueueMode>,
        /// How much quiet queued input waits for.
        debounce_ms: Option<u64>,
        /// How much input may be queued.
        cap: Option<usize>,
        /// What gives way beyond that.
        overflow: Option<Overflow>,
    }

    /// A session's latest run.
    pub struct LastRun {
        /// How it stands.
        status: SessionStatus,
        /// When it started.
        started_at: Timestamp,
    } optional {
        /// When it ended.
        ended_at: Option<Timestamp>,
        /// The model that answered, which a fallback may make another than the chosen one.
        model: Option<ModelRef>,
        /// What it used.
        usage: Usage,
    }
}

/// How a stored session's key relates to the id that it was made from.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum KeyForm {
    /// The key is in lower case, as in a store of format 1 and in OpenClaw, so it may stand for
    /// several ids. The first of them to come back gets the session.
    #[default]
    Folded,
    /// The key holds the id exactly.
    Exact,
    /// The key was folded, and the session now belongs to the id with this exact key.
    ClaimedBy(SessionKey),
}

words! {
    /// How a session's latest run stands.
    pub enum SessionStatus {
        /// The run has not ended.
        Running = "running",
        /// The run answered.
        Done = "done",
        /// The run failed.
        Failed = "failed",
        /// The run was aborted.
        Killed = "killed",
        /// The run timed out.
        Timeout = "timeout",
    }
}

impl SessionEntry {
    /// The session's channel: that of its route, else the one that `key` names.
    pub fn channel<'a>(&'a self, key: &'a SessionKey) -> Option<&'a str> {
        self.route.as_ref().map(|route| route.channel.as_str()).or_else(|| key.channel())
    }

    /// Whether guests read the session under `key`, or may come to, as in any room.
    pub fn is_open_to_guests(&self, key: &SessionKey) -> bool {
        self.has_guests || key.group_id().is_some()
    }

    /// Fills gaps in the stored route from a caller's `hint`. A stored part is never replaced, and
    /// a hint about another channel or account adds nothing.
    pub fn suggest_route(&mut self, hint: Route) {
        let stored = self.route.get_or_insert_with(|| hint.clone());
        let differ = |a: &Option<String>, b: &Option<String>| a.is_some() && b.is_some() && a != b;
        if stored.channel != hint.channel || differ(&stored.account_id, &hint.account_id) {
            return;
        }
        // A thread means nothing outside its own chat.
        if !differ(&stored.to, &hint.to) {
            stored.thread_id = stored.thread_id.take().or(hint.thread_id);
        }
        stored.to = stored.to.take().or(hint.to);
        stored.account_id = stored.account_id.take().or(hint.account_id);
    }

    /// Fills gaps in the stored group from what a caller claims. Groups carry permissions, so only
    /// one that the session's key or its parent's key names is ever kept.
    pub fn suggest_group(
        &mut self,
        key: &SessionKey,
        id: Option<&str>,
        channel: Option<&str>,
        space: Option<&str>,
    ) {
        let parent = self.spawned_by.as_ref().and_then(SessionKey::group_id);
        let named = || key.group_id().into_iter().chain(parent);
        let stored = self.group.take();
        self.group = stored
            .filter(|group| named().any(|named| named.eq_ignore_ascii_case(&group.id)))
            .or_else(|| named().next().map(Group::new));
        if let Some(group) = &mut self.group
            && id.is_none_or(|id| id.eq_ignore_ascii_case(&group.id))
        {
            group.channel = group.channel.take().or(channel.map(Into::into));
            group.space = group.space.take().or(space.map(Into::into));
        }
    }
}
