//! `sessions.*` and the `sessions.changed` event.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ChatType, FastMode, Patch, SendAction, ThinkingLevel, Timestamp, deserialize_patch, is_default,
};

params_record! {
    /// Parameters of `sessions.list`.
    #[derive(Default)]
    pub struct SessionsListParams {} optional {
        /// The most rows to return. The default is 100, and more than 1000 counts as 1000.
        limit: Option<usize>,
        /// How many rows to skip.
        offset: usize,
        /// Only this agent's sessions.
        agent_id: Option<String>,
        /// Only the session with this label.
        label: Option<String>,
        /// Only the sessions that this one spawned.
        spawned_by: Option<String>,
        /// Only sessions whose key or label holds this text, in any case.
        search: Option<String>,
        /// Only sessions updated in this many minutes.
        active_minutes: Option<u32>,
        /// Archived sessions instead of the others, or `"all"` for both.
        archived: Option<Archived>,
        /// The sessions that have been deleted and not erased, instead of the others.
        deleted: bool,
        /// Also the `global` sessions.
        include_global: bool,
        /// Also the `unknown` sessions.
        include_unknown: bool,
        /// A hint, ignored.
        configured_agents_only: bool,
        /// Whether rows have a `derivedTitle`.
        include_derived_titles: bool,
        /// Whether rows have a `lastMessagePreview`.
        include_last_message: bool,
        /// A hint. All sessions have one owner.
        owner_first: bool,
    }

    /// Parameters of `sessions.describe`.
    pub struct SessionsDescribeParams {
        /// The session.
        key: String,
    } optional {
        /// The agent that owns a short session key.
        agent_id: Option<String>,
        /// Whether the row has a `derivedTitle`.
        include_derived_titles: bool,
        /// Whether the row has a `lastMessagePreview`.
        include_last_message: bool,
    }

    /// Parameters of `sessions.create`. A session that exists keeps its settings.
    #[derive(Default)]
    pub struct SessionsCreateParams {} optional {
        /// The session. By default a key is made up.
        key: Option<String>,
        /// Makes a repeat give the same session and the same run.
        idempotency_key: Option<String>,
        /// The agent that owns a short session key.
        agent_id: Option<String>,
        /// The session's label.
        label: Option<String>,
        /// The session's model.
        model: Option<String>,
        /// The session's thinking level.
        thinking_level: Option<ThinkingLevel>,
        /// Whether the session pays for the faster tier.
        fast_mode: Option<FastMode>,
        /// The session whose model and levels the new one takes.
        parent_session_key: Option<String>,
        /// The first message.
        message: Option<String>,
        /// Another name for `message`.
        task: Option<String>,
        /// The files of the first message.
        attachments: Vec<super::Upload>,
        /// A hint. The parent stays as it is.
        succeeds_parent: bool,
        /// A hint.
        emit_command_hooks: bool,
        /// A hint. The first message is the title.
        display_name: Option<String>,
    }

    /// Parameters of `sessions.patch`, which creates the session if it is missing. `sendPolicy`,
    /// `verboseLevel` and `reasoningLevel` need the admin scope.
    pub struct SessionsPatchParams {
        /// The session.
        key: String,
    } optional {
        /// The agent that owns a short key.
        agent_id: Option<String>,
        /// Refuses to patch any other conversation.
        expected_session_id: Option<String>,
        /// A name, unique among the agent's sessions.
        #[serde(deserialize_with = "deserialize_patch")]
        label: Patch<String>,
        /// The model for the session's turns.
        #[serde(deserialize_with = "deserialize_patch")]
        model: Patch<String>,
        /// The thinking level for the session's turns.
        #[serde(deserialize_with = "deserialize_patch")]
        thinking_level: Patch<ThinkingLevel>,
        /// Whether the session's turns pay for a faster tier.
        #[serde(deserialize_with = "deserialize_patch")]
        fast_mode: Patch<FastMode>,
        /// How much tool detail clients should show.
        #[serde(deserialize_with = "deserialize_patch")]
        verbose_level: Patch<String>,
        /// Whether clients should show reasoning.
        #[serde(deserialize_with = "deserialize_patch")]
        reasoning_level: Patch<String>,
        /// Overrides the configured send policy.
        #[serde(deserialize_with = "deserialize_patch")]
        send_policy: Patch<SendAction>,
        /// What clients show of a reply's usage: `off`, `tokens` or `full`.
        #[serde(deserialize_with = "deserialize_patch")]
        response_usage: Patch<String>,
        /// Only `off`, since no session may leave the sandbox.
        elevated_level: Option<String>,
        /// A pinned session is never pruned.
        pinned: Option<bool>,
        /// An archived session takes no messages.
        archived: Option<bool>,
    }

    /// Parameters of `sessions.reset`.
    pub struct SessionsResetParams {
        /// The session.
        key: String,
    } optional {
        /// The agent that owns a short key.
        agent_id: Option<String>,
        /// The reason that `sessions.changed` gives.
        reason: Option<ResetReason>,
    }

    /// Parameters of `sessions.delete`.
    pub struct SessionsDeleteParams {
        /// The session.
        key: String,
    } optional {
        /// The agent that owns a short key.
        agent_id: Option<String>,
        /// True erases all that holds the session's words, also of the main session. Otherwise the
        /// transcript and its files stay in the store, and `sessions.list` with `deleted` shows it.
        delete_transcript: Option<bool>,
        /// Refuses to delete any other conversation.
        expected_session_id: Option<String>,
        /// Refuses if the session was updated at any other time.
        expected_session_updated_at: Option<Timestamp>,
        /// Refuses unless the session is archived.
        archived_only: bool,
        /// A hint, ignored.
        emit_lifecycle_hooks: Option<bool>,
    }

    /// Parameters of `sessions.compact`, which takes its turn in the session and answers after it.
    pub struct SessionsCompactParams {
        /// The session.
        key: String,
    } optional {
        /// The agent that owns a short key.
        agent_id: Option<String>,
    }

    /// Parameters of `sessions.subscribe`, which turns on `sessions.changed` for the connection.
    #[derive(Default)]
    pub struct SessionsSubscribeParams {}
}

schema_record! {
    /// The result of `sessions.list`.
    pub struct SessionsList {
        /// The gateway's time.
        ts: Timestamp,
        /// The number of rows here.
        count: usize,
        /// The number of sessions that match.
        total_count: usize,
        /// Whether there are more.
        has_more: bool = false,
        /// The offset of the next page, or null.
        next_offset: Option<usize>,
        /// The model of sessions that chose none.
        defaults: ResolvedModel,
        /// The rows, most recently updated first.
        sessions: Vec<SessionRow>,
    }

    /// A session in a list.
    pub struct SessionRow {
        /// The session's full key.
        key: String,
        /// The session's agent.
        agent_id: String,
        /// `direct`, `group`, `global` or `unknown`.
        kind: String,
        /// Whether a run is queued or running.
        has_active_run: bool = false,
        /// The session's entry, with the model that its next turn would use.
        #[serde(flatten)]
        entry: SessionInfo,
    } optional {
        /// Whether the session is archived.
        archived: bool,
        /// Whether the session is pinned.
        pinned: bool,
        /// The context window of the session's model.
        context_tokens: Option<u64>,
        /// The thinking levels of that model.
        thinking_levels: Vec<super::LevelChoice>,
        /// The label, or else how the conversation begins.
        derived_title: Option<String>,
        /// How the last message begins.
        last_message_preview: Option<String>,
    }

    /// The result of `sessions.describe`.
    pub struct SessionDescribed {
        /// The session, if it exists.
        session: Option<SessionRow>,
    }

    /// The result of `sessions.create`.
    pub struct SessionCreated {
        /// Always true.
        ok: bool = true,
        /// The session's full key.
        key: String,
        /// The id of its conversation.
        session_id: String,
        /// The session.
        entry: SessionInfo,
        /// The model of its next turn.
        resolved: ResolvedModel,
        /// Whether a first message has been stored.
        run_started: bool = false,
    } optional {
        /// The run of the first message.
        run_id: Option<String>,
        /// Why the first message was refused.
        run_error: Option<super::Error>,
    }

    /// A session's stored entry.
    pub struct SessionInfo {
        /// The conversation's id.
        session_id: String,
        /// When the session last changed.
        updated_at: Timestamp,
        /// When the session was created.
        created_at: Timestamp,
        /// When this conversation began.
        session_started_at: Timestamp,
    } optional {
        /// When a person last wrote.
        last_interaction_at: Option<Timestamp>,
        /// The conversation before this one.
        previous_session_id: Option<String>,
        /// The session's label.
        label: Option<String>,
        /// When the session was archived.
        archived_at: Option<Timestamp>,
        /// When the session was pinned.
        pinned_at: Option<Timestamp>,
        /// The kind of chat.
        chat_type: Option<ChatType>,
        /// The session's group.
        group_id: Option<String>,
        /// The group's channel name.
        group_channel: Option<String>,
        /// The group's workspace or server.
        space: Option<String>,
        /// `run` if the method `agent` created the session, and `operator` if `sessions.create` did.
        created_via: Option<String>,
        /// The session that spawned it.
        spawned_by: Option<String>,
        /// The channel of the session's stored route.
        last_channel: Option<String>,
        /// The chat of the session's stored route.
        last_to: Option<String>,
        /// `running`, `done`, `failed`, `killed` or `timeout`.
        status: Option<String>,
        /// When the session's last run started.
        started_at: Option<Timestamp>,
        /// When the session's last run ended.
        ended_at: Option<Timestamp>,
        /// Whether the session's last run was aborted.
        aborted_last_run: bool,
        /// The session's own thinking level.
        thinking_level: Option<ThinkingLevel>,
        /// How much tool detail clients should show.
        verbose_level: Option<String>,
        /// Whether clients should show reasoning.
        reasoning_level: Option<String>,
        /// The session's own send policy.
        send_policy: Option<SendAction>,
        /// What clients show of a reply's usage.
        response_usage: Option<String>,
        /// The provider chosen for it.
        provider_override: Option<String>,
        /// The model chosen for it.
        model_override: Option<String>,
        /// The provider in use.
        model_provider: Option<String>,
        /// The model in use.
        model: Option<String>,
        /// Prompt tokens of its last run.
        input_tokens: u64,
        /// Generated tokens of its last run.
        output_tokens: u64,
        /// All tokens of its last run.
        total_tokens: u64,
        /// All tokens of this conversation's runs.
        conversation_tokens: u64,
        /// What those cost in US dollars, as far as the models' prices are known.
        estimated_cost_usd: f64,
        /// How many times this conversation was compacted.
        compaction_count: u32,
        /// The session's own fast mode.
        fast_mode: Option<FastMode>,
    }

    /// The model that a turn would use. Empty if none is configured.
    #[derive(Default)]
    pub struct ResolvedModel {} optional {
        /// The provider.
        model_provider: Option<String>,
        /// The model.
        model: Option<String>,
    }

    /// The result of `sessions.patch` and `sessions.reset`.
    pub struct SessionUpdated {
        /// Always true.
        ok: bool = true,
        /// The session's full key.
        key: String,
        /// The session's entry now.
        entry: SessionInfo,
        /// The model that the session's next turn would use.
        resolved: ResolvedModel,
    }

    /// The result of `sessions.delete`.
    pub struct SessionDeleted {
        /// Always true.
        ok: bool = true,
        /// The session's full key.
        key: String,
        /// Whether there was such a session.
        deleted: bool = false,
        /// The key under which its transcript stays in the store, if it does.
        archived: Vec<String>,
    }

    /// The result of `sessions.compact`.
    pub struct SessionCompacted {
        /// Always true.
        ok: bool = true,
        /// The session's full key.
        key: String,
        /// Whether there was anything to summarize.
        compacted: bool = false,
    }

    /// The result of `sessions.subscribe`.
    pub struct Subscribed {
        /// Always true.
        subscribed: bool = true,
    }

    /// A session's row in `sessions.list` is out of date.
    pub struct SessionChanged {
        /// The session.
        session_key: String,
        /// The session's agent.
        agent_id: String,
        /// What happened.
        reason: ChangeReason,
        /// When the session changed.
        ts: Timestamp,
    }
}

/// Which sessions a list covers.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", expecting = "expected true, false or \"all\"")]
#[non_exhaustive]
pub enum Archived {
    /// Archived sessions and all others.
    All,
    /// Only the archived ones, or only the others.
    #[serde(untagged)]
    Only(bool),
}

words! {
    /// Which command a reset stands for.
    #[derive(JsonSchema)]
    pub enum ResetReason {
        /// `/new`.
        New = "new",
        /// `/reset`.
        Reset = "reset",
    }

    /// What happened to a session.
    #[derive(JsonSchema)]
    pub enum ChangeReason {
        /// The session was created.
        Create = "create",
        /// The session got a message.
        Send = "send",
        /// A run started in it.
        RunStarted = "agent.run.started",
        /// A run ended in it.
        RunEnded = "agent.input.settled",
        /// The session's settings changed.
        Patch = "patch",
        /// The session was reset by `/new`.
        New = "new",
        /// The session was reset.
        Reset = "reset",
        /// The session is gone.
        Delete = "delete",
    }
}
