use std::collections::BTreeMap;

use cheliped_admission::QueueConfig;
use cheliped_delivery::AckScope;
use cheliped_types::{is_default, record, words};

record! {
    /// The `messages` section of the configuration.
    #[derive(Default)]
    pub struct MessagesConfig {} optional {
        /// What becomes of input while its session is busy.
        queue: QueueConfig,
        /// How long to wait for a sender's next message, so that one turn answers both.
        inbound: InboundConfig,
        /// The settings for group chats and channels.
        group_chat: GroupChatConfig,
        /// Whether a turn's last text goes to its chat. Defaults to `automatic`.
        visible_replies: VisibleReplies,
        /// The text that replies start with, unless an account sets its own. Defaults to none.
        response_prefix: Option<String>,
        /// The emoji that shows that a message was taken. Defaults to 👀, and an empty one is none.
        ack_reaction: Option<String>,
        /// Which messages get that emoji. Defaults to all.
        ack_reaction_scope: AckScope,
    }

    /// How long a sender's next message is waited for, so that one turn answers both.
    #[derive(Default)]
    pub struct InboundConfig {} optional {
        /// The wait in milliseconds, on every channel. Defaults to each channel's own.
        debounce_ms: Option<u64>,
        /// Overrides `debounce_ms` for single channels, by channel id.
        by_channel: BTreeMap<String, u64>,
    }

    /// The settings for rooms. An agent's own settings replace the general ones, key by key.
    #[derive(Default)]
    pub struct GroupChatConfig {} optional {
        /// Case-insensitive regular expressions for a mention. Defaults to the agent's identity.
        mention_patterns: Option<Vec<String>>,
        /// How many unanswered messages a turn is shown, unless the account says. Defaults to 50.
        history_limit: Option<usize>,
        /// Whether a turn's last text goes to the room. Defaults to `messages.visibleReplies`.
        visible_replies: Option<VisibleReplies>,
        /// What a message is that does not address the agent, in a room where that is not required.
        unmentioned_inbound: Option<Unmentioned>,
    }

    /// What an agent is called in chats.
    #[derive(Default)]
    pub struct Identity {} optional {
        /// The agent's name, which by default counts as a mention in rooms.
        name: Option<String>,
        /// The agent's emoji, which by default counts as a mention in rooms.
        emoji: Option<String>,
    }

    /// Where an agent is told that it may stay silent.
    #[derive(Default)]
    pub struct SilentReply {} optional {
        /// Whether an agent is told that it may stay silent in rooms. Defaults to `disallow`.
        group: Permission,
    }

    /// The `commands` section of the configuration.
    #[derive(Default)]
    pub struct CommandsConfig {} optional {
        /// The owners, as `<channel>:<id>` or `<id>`. Defaults to each account's first known
        /// sender.
        owner_allow_from: Vec<String>,
        /// Whether the commands are listed in the platforms' menus. Defaults to `auto`, which is yes.
        native: Native,
    }

    /// A list of senders that allowlists can name as `accessGroup:<name>`.
    #[derive(Default)]
    pub struct AccessGroup {} optional {
        /// The senders' ids, by channel id, or under `*` for every channel.
        members: BTreeMap<String, Vec<String>>,
    }
}

words! {
    /// Whether a turn's last text goes to its chat.
    #[derive(Default)]
    pub enum VisibleReplies {
        /// The turn's last text is sent to the chat. This is the default.
        #[default]
        Automatic = "automatic",
        /// Only what the model sends with the `message` tool reaches the chat.
        MessageTool = "message_tool",
    }

    /// What a room's message is to an agent that it does not address.
    pub enum Unmentioned {
        /// It is answered as any other. This is the default.
        UserRequest = "user_request",
        /// The room sees only what the agent sends with the `message` tool.
        RoomEvent = "room_event",
    }

    /// Whether an optional behavior is allowed.
    #[derive(Default)]
    pub enum Permission {
        /// The behavior is allowed.
        Allow = "allow",
        /// The behavior is not allowed. This is the default.
        #[default]
        Disallow = "disallow",
    }
}

/// Whether commands are listed in the platforms' menus. In JSON it is `true`, `false` or `"auto"`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase", expecting = "expected true, false or \"auto\"")]
#[non_exhaustive]
pub enum Native {
    /// Wherever a platform has a menu.
    #[default]
    Auto,
    /// Likewise, or nowhere.
    #[serde(untagged)]
    Fixed(bool),
}
