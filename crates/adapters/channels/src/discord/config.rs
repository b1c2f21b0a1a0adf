use cheliped_types::Token;
use serde::Deserialize;

/// The settings of one [`Discord`](super::Discord) account.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct DiscordConfig {
    /// The bot's token. Required.
    pub token: Option<Token>,
    /// Whether links go without a preview. The default is that they do.
    pub suppress_embeds: Option<bool>,
    /// How many lines a message should have at most. The default is 17.
    pub max_lines_per_message: Option<usize>,
    /// What the bot asks to be told.
    pub intents: DiscordIntents,
    /// An HTTP or SOCKS5 proxy for all of the account's traffic. Its address may hold a password.
    pub proxy: Option<Token>,
    /// What a route is appended to. The default is `https://discord.com/api/v10`.
    pub api_root: Option<String>,
}

/// The privileged intents, which have to be granted in Discord's developer portal.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct DiscordIntents {
    /// Whether to ask for the text of messages on servers that do not mention the bot. The default
    /// is to ask.
    pub message_content: Option<bool>,
}
