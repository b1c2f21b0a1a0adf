//! The settings that every channel has: `channels.<id>` in the configuration.

use std::collections::BTreeMap;

use cheliped_types::{ModelRef, ToolPolicy, is_default, record, words};
use serde::{Deserialize, Deserializer, Serialize};

use crate::{ChunkMode, SenderTools, Tables};

record! {
    /// Who may write to one account, and how it answers.
    #[derive(Default)]
    pub struct AccountConfig {} optional {
        /// Who may write to the account directly. The default is `pairing`.
        dm_policy: DmPolicy,
        /// The allowed senders, by id. `*` is anyone, and `accessGroup:<name>` a named list.
        #[serde(deserialize_with = "ids")]
        allow_from: Vec<String>,
        /// Slack's and Discord's further settings for direct chats.
        dm: DirectChats,
        /// The tools of direct chats, by id or `*`. A chat's own entry replaces all of `*`.
        direct: BTreeMap<String, DirectChat>,
        /// Which rooms the account listens in. The default is `allowlist`.
        group_policy: GroupPolicy,
        /// Who is heard in rooms. The default is `allow_from` on Telegram, and elsewhere anyone.
        #[serde(deserialize_with = "some_ids")]
        group_allow_from: Option<Vec<String>>,
        /// The rooms, by id or `*`: Telegram's groups, Slack's channels, Discord's servers or
        /// Matrix's rooms.
        #[serde(rename = "groups", alias = "channels", alias = "guilds")]
        rooms: BTreeMap<String, Room>,
        /// Whether a message in a room must address the bot. The default is yes.
        require_mention: Option<bool>,
        /// The rooms in which an agent's names count as a mention. The default is all.
        mention_patterns: MentionScope,
        /// Whether other bots are heard.
        allow_bots: Option<AllowBots>,
        /// How many messages of another bot are answered. By default all that are heard.
        bot_loop_protection: Option<BotLimit>,
        /// Whether a chat is told that its turn has failed. The default is `always`.
        error_policy: Option<ErrorPolicy>,
        /// The model of a chat whose session has chosen none, by the chat's id, as `user:<id>`, as
        /// `<room>:topic:<topic>`, or under `*`.
        model_by_chat: BTreeMap<String, ModelRef>,
        /// How many unanswered messages of a room the next turn is shown. The default is
        /// `messages.groupChat.historyLimit`, else 50.
        history_limit: Option<usize>,
        /// Lowers the gateway's limit on a file that is taken in, in MiB.
        media_max_mb: Option<f64>,
        /// The chat for messages that name none.
        #[serde(deserialize_with = "some_id")]
        default_to: Option<String>,
        /// The most UTF-16 units in a message, if less than the platform's limit.
        text_chunk_limit: Option<usize>,
        /// The most lines in a message.
        max_lines_per_message: Option<usize>,
        /// Which messages of a reply quote the one that they answer.
        reply_to_mode: ReplyToMode,
        /// What an agent's replies start with. `auto` is its name in brackets.
        response_prefix: Option<String>,
        /// How Markdown is rendered.
        markdown: MarkdownConfig,
        /// How replies are previewed and cut.
        streaming: Streaming,
        /// Whether to send a message again that may have arrived: a duplicate rather than a gap.
        resend_unknown: bool,
        /// Replaces `messages.ackReaction`.
        ack_reaction: Option<String>,
        /// Replaces `messages.ackReactionScope`.
        ack_reaction_scope: Option<AckScope>,
        /// What the account's chats see of heartbeats.
        heartbeat_visibility: HeartbeatVisibility,
    }

    /// The rooms in which an agent's names count as a mention. The platform's own mentions always do.
    #[derive(Default)]
    pub struct MentionScope {} optional {
        /// What holds in a room that neither list has. The default is `allow`.
        mode: MentionMode,
        /// The rooms in which the names count, by id or as `<room>:topic:<topic>`.
        #[serde(deserialize_with = "ids")]
        allow_in: Vec<String>,
        /// The rooms in which they do not, whatever else says so.
        #[serde(deserialize_with = "ids")]
        deny_in: Vec<String>,
    }

    /// Keeps two bots from answering each other without end.
    #[derive(Default, Copy)]
    pub struct BotLimit {} optional {
        /// The default is true.
        enabled: Option<bool>,
        /// How many messages of one bot in one chat are answered in a window. The default is 20.
        max_events_per_window: Option<u32>,
        /// The default is 60.
        window_seconds: Option<u64>,
        /// For how long a bot that has sent more gets no answer. The default is 60.
        cooldown_seconds: Option<u64>,
    }

    /// What a chat sees of heartbeats.
    #[derive(Default, Copy)]
    pub struct HeartbeatVisibility {} optional {
        /// Whether the chat is told that all is well. The default is no.
        show_ok: Option<bool>,
        /// Whether the chat gets alerts. The default is yes.
        show_alerts: Option<bool>,
        /// Whether clients' status lights follow heartbeats. The default is yes.
        use_indicator: Option<bool>,
    }

    /// The tools of one direct chat.
    #[derive(Default)]
    pub struct DirectChat {} optional {
        /// Narrows the tools of the chat's turns.
        tools: Option<ToolPolicy>,
        /// Replaces `tools` for single senders.
        tools_by_sender: SenderTools,
    }

    /// Further settings for direct chats.
    #[derive(Default)]
    pub struct DirectChats {} optional {
        /// Whether direct chats are heard. The default is yes.
        enabled: Option<bool>,
        /// Whether direct chats with several people are heard. The default is no.
        group_enabled: bool,
        /// The ids of the direct chats with several people that are heard. Empty means all.
        #[serde(deserialize_with = "ids")]
        group_channels: Vec<String>,
    }

    /// One room's settings. What it leaves open, it takes from the room around it, then from `*`.
    #[derive(Default)]
    pub struct Room {} optional {
        /// Whether the room is heard. The default is yes.
        enabled: Option<bool>,
        /// Replaces the account's setting of the same name in this room.
        group_policy: Option<GroupPolicy>,
        /// Replaces the account's setting of the same name in this room.
        require_mention: Option<bool>,
        /// Whether a message that mentions only others is passed over.
        ignore_other_mentions: Option<bool>,
        /// The senders who are heard in the room.
        #[serde(alias = "users", deserialize_with = "some_ids")]
        allow_from: Option<Vec<String>>,
        /// The roles whose members are heard in the room too.
        #[serde(deserialize_with = "some_ids")]
        roles: Option<Vec<String>>,
        /// Replaces the account's setting of the same name in this room.
        allow_bots: Option<AllowBots>,
        /// Replaces the account's setting of the same name in this room.
        error_policy: Option<ErrorPolicy>,
        /// Text for the system prompt of the room's turns.
        system_prompt: Option<String>,
        /// The agent that answers in the room, whatever the bindings say.
        agent_id: Option<String>,
        /// Narrows the tools of the room's turns.
        tools: Option<ToolPolicy>,
        /// Replaces `tools` for single senders.
        tools_by_sender: SenderTools,
        /// The names of the only skills that the room's turns have. The default is the agent's.
        skills: Option<Vec<String>>,
        /// The room's topics. Topics that are not listed are heard as the room is.
        topics: BTreeMap<String, Room>,
        /// The server's channels. If any are listed, the others are not heard.
        channels: BTreeMap<String, Room>,
    }

    /// How Markdown is rendered.
    #[derive(Default)]
    pub struct MarkdownConfig {} optional {
        /// What becomes of tables.
        tables: Option<Tables>,
    }

    /// How replies are previewed and cut.
    #[derive(Default)]
    pub struct Streaming {} optional {
        /// Whether a reply is shown while it is written. The default is the channel's.
        mode: Option<StreamingMode>,
        /// Where a long reply is cut.
        chunk_mode: Option<ChunkMode>,
    }
}

/// Whether other bots are heard. In JSON it is `true`, `false` or `"mentions"`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "expected true, false or \"mentions\"")]
#[non_exhaustive]
pub enum AllowBots {
    /// Another bot is heard when it addresses ours.
    Mentions,
    /// Always, or never.
    #[serde(untagged)]
    Fixed(bool),
}

words! {
    /// Who may write to an account directly.
    #[derive(Default)]
    pub enum DmPolicy {
        /// The senders in `allowFrom`, and those whose pairing an operator has approved.
        #[default]
        Pairing = "pairing",
        /// Only the senders in `allowFrom`.
        Allowlist = "allowlist",
        /// Anyone. `allowFrom` must confirm that with `*`.
        Open = "open",
        /// Nobody.
        Disabled = "disabled",
    }

    /// Which rooms an account listens in.
    #[derive(Default)]
    pub enum GroupPolicy {
        /// The listed ones, and there the listed senders.
        #[default]
        Allowlist = "allowlist",
        /// Any, unless the room has a list of senders.
        Open = "open",
        /// None.
        Disabled = "disabled",
    }

    /// Whether a chat is told that its turn has failed.
    pub enum ErrorPolicy {
        /// It is.
        Always = "always",
        /// It is not. The run keeps the failure.
        Silent = "silent",
    }

    /// Whether an agent's names count as a mention.
    #[derive(Default)]
    pub enum MentionMode {
        /// They do.
        #[default]
        Allow = "allow",
        /// They do not.
        Deny = "deny",
    }

    /// Which messages get a reaction when they are taken.
    #[derive(Default)]
    pub enum AckScope {
        /// All.
        #[default]
        All = "all",
        /// Those in direct chats.
        Direct = "direct",
        /// Those in rooms.
        GroupAll = "group-all",
        /// Those in rooms that address the bot.
        GroupMentions = "group-mentions",
        /// None.
        Off = "off" | "none",
    }

    /// Which messages of a reply quote the one that they answer.
    #[derive(Default)]
    pub enum ReplyToMode {
        /// None, unless the model asks for it.
        #[default]
        Off = "off",
        /// The first.
        First = "first",
        /// All.
        All = "all",
        /// The first, if the reply answers several.
        Batched = "batched",
    }

    /// Whether a reply is shown while it is written.
    pub enum StreamingMode {
        /// No.
        Off = "off",
        /// In one message, which is edited until it is the reply.
        Partial = "partial" | "progress" | "block" | "quiet",
    }
}

impl MentionScope {
    /// Whether the names count in the room with the ids `rooms`, the outermost first.
    pub fn covers(&self, rooms: &[String]) -> bool {
        let topic = rooms.join(":topic:");
        let lists = |list: &[String]| list.iter().any(|id| rooms.contains(id) || *id == topic);
        !lists(&self.deny_in) && (self.mode == MentionMode::Allow || lists(&self.allow_in))
    }
}

impl HeartbeatVisibility {
    /// Whether the chat is told that all is well.
    pub fn shows_ok(self) -> bool {
        self.show_ok == Some(true)
    }

    /// Whether the chat gets alerts.
    pub fn shows_alerts(self) -> bool {
        self.show_alerts != Some(false)
    }

    /// Whether clients' status lights follow its heartbeats.
    pub fn uses_indicator(self) -> bool {
        self.use_indicator != Some(false)
    }
}

impl AccountConfig {
    /// The setting that contradicts another, and how.
    pub fn contradiction(&self) -> Option<(&'static str, &'static str)> {
        match self.dm_policy {
            DmPolicy::Allowlist if self.allow_from.is_empty() => {
                Some(("dmPolicy", "\"allowlist\" needs senders in allowFrom"))
            }
            DmPolicy::Open if !self.allow_from.iter().any(|id| id.trim() == "*") => Some((
                "dmPolicy",
                "\"open\" lets anyone use the agent; confirm that with \"*\" in allowFrom",
            )),
            _ => None,
        }
    }
}

/// People write ids with and without quotes.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected an id, in quotes if it has more than 15 digits")]
enum Id {
    Text(String),
    Number(i64),
}

impl From<Id> for String {
    fn from(id: Id) -> Self {
        match id {
            Id::Text(text) => text,
            Id::Number(number) => number.to_string(),
        }
    }
}

fn some_id<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<Id>::deserialize(input)?.map(Into::into))
}

fn some_ids<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Vec<String>>, D::Error> {
    Ok(Option::<Vec<Id>>::deserialize(input)?.map(|ids| ids.into_iter().map(Into::into).collect()))
}

fn ids<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    some_ids(input).map(Option::unwrap_or_default)
}
