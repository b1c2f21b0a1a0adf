use std::collections::BTreeMap;

use cheliped_admission::QueueConfig;
use cheliped_types::{is_default, record, words};

record! {
    /// The `messages` section of the configuration.
    #[derive(Default)]
    pub struct MessagesConfig {} optional {
        /// What becomes of input while its session is busy.
        queue: QueueConfig,
        /// How long a sender's next message is waited for.
        inbound: InboundConfig,
        /// What holds in rooms.
        group_chat: GroupChatConfig,
        /// Whether a turn's last text goes to its chat.
        visible_replies: VisibleReplies,
        /// What replies start with, where an account does not say.
        response_prefix: Option<String>,
    }

    /// How long a sender's next message is waited for, so that one turn answers both.
    #[derive(Default)]
    pub struct InboundConfig {} optional {
        /// On every channel. The default is the channel's own.
        debounce_ms: Option<u64>,
        /// By channel.
        by_channel: BTreeMap<String, u64>,
    }

    /// What holds in rooms. An agent's own replaces the general one, key by key.
    #[derive(Default)]
    pub struct GroupChatConfig {} optional {
        /// Regular expressions that count as a mention, in any case. The default is the agent's identity.
        mention_patterns: Option<Vec<String>>,
        /// How many unanswered messages the next turn is shown, where an account does not say.
        history_limit: Option<usize>,
        /// Whether a turn's last text goes to the room.
        visible_replies: Option<VisibleReplies>,
    }

    /// What an agent is called in chats.
    #[derive(Default)]
    pub struct Identity {} optional {
        /// Its name.
        name: Option<String>,
        /// Its emoji.
        emoji: Option<String>,
    }

    /// Where an agent is told that it may stay silent.
    #[derive(Default)]
    pub struct SilentReply {} optional {
        /// In rooms.
        group: Permission,
    }

    /// The `commands` section of the configuration.
    #[derive(Default)]
    pub struct CommandsConfig {} optional {
        /// The owners, as `<channel>:<id>` or `<id>`. Without any, each account's first known sender is.
        owner_allow_from: Vec<String>,
    }

    /// A list of senders that allowlists can name as `accessGroup:<name>`.
    #[derive(Default)]
    pub struct AccessGroup {} optional {
        /// Their ids, by channel or under `*`.
        members: BTreeMap<String, Vec<String>>,
    }
}

words! {
    /// Whether a turn's last text goes to its chat.
    #[derive(Default)]
    pub enum VisibleReplies {
        /// It does.
        #[default]
        Automatic = "automatic",
        /// Only what the model sends with the `message` tool does.
        MessageTool = "message_tool",
    }

    /// Yes or no.
    #[derive(Default)]
    pub enum Permission {
        /// Yes.
        Allow = "allow",
        /// No.
        #[default]
        Disallow = "disallow",
    }
}
