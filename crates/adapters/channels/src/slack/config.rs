use cheliped_types::Token;
use serde::Deserialize;

/// The settings of one [`Slack`](super::Slack) account.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct SlackConfig {
    /// How events arrive.
    pub mode: SlackMode,
    /// The bot's token, `xoxb-…`. Required.
    pub bot_token: Option<Token>,
    /// The app-level token, `xapp-…`, which Socket Mode requires.
    pub app_token: Option<Token>,
    /// What Slack signs its requests with, which HTTP mode requires.
    pub signing_secret: Option<Token>,
    /// Where Slack posts events in HTTP mode. The default is `/slack/events`.
    pub webhook_path: Option<String>,
    /// Whether links to pages get a preview.
    pub unfurl_links: bool,
    /// Whether links to media get a preview. The default is Slack's, which is that they do.
    pub unfurl_media: Option<bool>,
    /// What a method's name is appended to. The default is `https://slack.com/api`.
    pub api_root: Option<String>,
}

/// How Slack's events arrive.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum SlackMode {
    /// Over a WebSocket that we open, which needs no public address.
    #[default]
    Socket,
    /// As signed requests to the gateway's server.
    Http,
}
