use schemars::JsonSchema;

use crate::is_default;

record! {
    /// An address on a chat channel. It is kept byte for byte, and never rebuilt from a session key.
    #[derive(Eq, Hash)]
    pub struct Route {
        /// The channel, such as `telegram`.
        channel: String,
    } optional {
        /// The recipient, in the channel's own form.
        to: Option<String>,
        /// Which of our accounts on the channel. Absent means the default one.
        account_id: Option<String>,
        /// The thread or topic.
        thread_id: Option<String>,
    }

    /// One message of a reply.
    pub struct ReplyPayload {
        /// Its text, in Markdown.
        text: String,
    } optional {
        /// Whether it reports a failure instead of answering.
        is_error: bool,
    }
}

words! {
    /// The kind of conversation on a channel.
    #[derive(Default, JsonSchema)]
    pub enum ChatType {
        /// With one person.
        #[default]
        Direct = "direct" | "dm",
        /// A group chat.
        Group = "group",
        /// A room of a workspace or server.
        Channel = "channel",
    }

    /// Whether a session may be sent to.
    #[derive(Default, JsonSchema)]
    pub enum SendAction {
        /// It may.
        #[default]
        Allow = "allow",
        /// It may not.
        Deny = "deny",
    }
}
