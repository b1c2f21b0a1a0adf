//! The targets and mentions that Slack and Discord write alike.

use std::fmt;

use cheliped_delivery::Target;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Recipient<'a> {
    User(&'a str),
    Channel(&'a str),
}

impl<'a> Recipient<'a> {
    /// Reads `user:1`, `channel:1`, `<@1>` or `<#1>`, perhaps after `platform:`. What a bare id
    /// stands for is up to `bare`. The id is the caller's to check.
    pub(crate) fn parse(to: &'a str, platform: &str, bare: fn(&'a str) -> Self) -> Self {
        let after = |text: &'a str, word: &str| {
            let (head, rest) = text.split_once(':')?;
            head.eq_ignore_ascii_case(word).then(|| rest.trim())
        };
        let to = after(to.trim(), platform).unwrap_or(to.trim());
        let mentioned = |start: &str| to.strip_prefix(start)?.strip_suffix('>')?.split('|').next();
        let user = after(to, "user").or_else(|| mentioned("<@!")).or_else(|| mentioned("<@"));
        let channel = after(to, "channel").or_else(|| mentioned("<#"));
        user.map(Self::User).or(channel.map(Self::Channel)).unwrap_or_else(|| bare(to))
    }

    pub(crate) fn id(self) -> &'a str {
        let (Self::User(id) | Self::Channel(id)) = self;
        id
    }

    pub(crate) fn target(self) -> Target {
        Target::new(self.to_string())
    }
}

impl fmt::Display for Recipient<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::User(id) => write!(f, "user:{id}"),
            Self::Channel(id) => write!(f, "channel:{id}"),
        }
    }
}

/// `text`, trimmed, and without its mentions of the user `bot` if a command is what remains.
pub(crate) fn command_first(text: &str, bot: &str) -> String {
    let rest = text.replace(&format!("<@{bot}>"), "").replace(&format!("<@!{bot}>"), "");
    if rest.trim_start().starts_with('/') { rest.trim() } else { text.trim() }.into()
}
