use schemars::JsonSchema;

use crate::is_default;

record! {
    /// An address on a chat channel. A route is kept byte for byte, and never rebuilt from a
    /// session key.
    #[derive(Eq, Hash, JsonSchema)]
    pub struct Route {
        /// The channel, such as `telegram`.
        channel: String,
    } optional {
        /// The recipient, in the channel's own form.
        to: Option<String>,
        /// The gateway's account on the channel. Defaults to the channel's default account.
        account_id: Option<String>,
        /// The thread or topic within the chat.
        thread_id: Option<String>,
    }
}

words! {
    /// The kind of conversation on a channel.
    #[derive(Default, JsonSchema)]
    pub enum ChatType {
        /// A chat with one person. This is the default.
        #[default]
        Direct = "direct" | "dm",
        /// A group chat.
        Group = "group",
        /// A room of a workspace or server.
        Channel = "channel",
    }

    /// Whether messages may be sent to a session.
    #[derive(Default, JsonSchema)]
    pub enum SendAction {
        /// Messages may be sent. This is the default.
        #[default]
        Allow = "allow",
        /// Messages are refused.
        Deny = "deny",
    }
}

/// Whether an id on `channel` names the same chat for every account, and in any letter case.
pub fn has_global_ids(channel: &str) -> bool {
    ["telegram", "slack", "discord"].iter().any(|platform| platform.eq_ignore_ascii_case(channel))
}
