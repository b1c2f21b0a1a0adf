//! What each platform's syntax looks like.

use super::document::Mark;
use super::{Markup, units};

/// No mention is longer, which bounds the search for its end.
const MAX_MENTION: usize = 128;

impl Markup {
    /// What opens and what closes `mark`.
    pub(super) fn delimiters(self, mark: &Mark) -> (String, String) {
        let pair = |open: &str, close: &str| (open.to_owned(), close.to_owned());
        let both = |delimiter| pair(delimiter, delimiter);
        let tag = |name| (format!("<{name}>"), format!("</{name}>"));
        match (self, mark) {
            (Self::Html, Mark::Quote) => tag("blockquote"),
            (Self::Html, Mark::Fence(language)) if language.is_empty() => tag("pre"),
            (Self::Html, Mark::Fence(language)) => {
                pair(&format!("<pre><code class=\"language-{language}\">"), "</code></pre>")
            }
            (Self::Html, Mark::Bold) => tag("b"),
            (Self::Html, Mark::Italic) => tag("i"),
            (Self::Html, Mark::Strike) => tag("s"),
            (Self::Html, Mark::Spoiler) => tag("tg-spoiler"),
            (Self::Html, Mark::Code) => tag("code"),
            (Self::Html, Mark::Link(url)) => {
                pair(&format!("<a href=\"{}\">", url.replace('&', "&amp;")), "</a>")
            }

            (_, Mark::Quote) => pair("> ", ""),
            (_, Mark::Spoiler) => both("||"),
            (Self::Plain, Mark::Link(url)) => pair("", &format!(" ({url})")),
            (Self::Plain | Self::Source, _) => both(""),
            (_, Mark::Code) => both("`"),

            (Self::Mrkdwn, Mark::Fence(_)) => pair("```\n", "\n```"),
            (Self::Mrkdwn, Mark::Bold) => both("*"),
            (Self::Mrkdwn, Mark::Italic) => both("_"),
            (Self::Mrkdwn, Mark::Strike) => both("~"),
            (Self::Mrkdwn, Mark::Link(url)) => {
                pair(&format!("<{}|", url.replace('&', "&amp;")), ">")
            }

            (Self::Markdown, Mark::Fence(language)) => pair(&format!("```{language}\n"), "\n```"),
            (Self::Markdown, Mark::Bold) => both("**"),
            (Self::Markdown, Mark::Italic) => both("*"),
            (Self::Markdown, Mark::Strike) => both("~~"),
            (Self::Markdown, Mark::Link(url)) => {
                pair("[", &format!("]({})", url.replace('(', "%28").replace(')', "%29")))
            }
        }
    }

    /// The units that `mark` adds to a message.
    pub(super) fn cost(self, mark: &Mark) -> usize {
        let (open, close) = self.delimiters(mark);
        units(&open) + units(&close)
    }

    /// Whether styles are written with punctuation, which is fragile where tags are not.
    pub(super) fn is_punctuated(self) -> bool {
        matches!(self, Self::Mrkdwn | Self::Markdown)
    }

    /// What would notify a whole group of people.
    pub(super) fn broadcasts(self) -> &'static [&'static str] {
        match self {
            Self::Plain | Self::Source | Self::Html => &[],
            Self::Mrkdwn => &["<!channel", "<!everyone", "<!group", "<!here", "<!subteam"],
            Self::Markdown => &["@everyone", "@here", "<@&"],
        }
    }

    /// The length in bytes of the user, channel or custom emoji that `text` starts with.
    pub(super) fn mention(self, text: &str) -> Option<usize> {
        let rest = text.strip_prefix('<')?;
        let inner = rest.get(..rest.bytes().take(MAX_MENTION).position(|byte| byte == b'>')?)?;
        let valid = match self {
            Self::Plain | Self::Source | Self::Html => false,
            Self::Mrkdwn => {
                let (id, label) = inner.split_once('|').unwrap_or((inner, "_"));
                let id = ["@U", "@W", "#C", "#G"].iter().find_map(|kind| id.strip_prefix(kind));
                id.is_some_and(is_name) && is_name(label)
            }
            Self::Markdown => match inner.strip_prefix('a').unwrap_or(inner).strip_prefix(':') {
                Some(emoji) => {
                    emoji.split_once(':').is_some_and(|(name, id)| is_name(name) && is_number(id))
                }
                None => ["@!", "@", "#"]
                    .iter()
                    .find_map(|kind| inner.strip_prefix(kind))
                    .is_some_and(is_number),
            },
        };
        valid.then_some(inner.len() + "<>".len())
    }

    /// `url` made safe to put between delimiters, if its scheme is one to link to.
    pub(super) fn link_target(self, url: &str) -> Option<String> {
        let mail = self != Self::Markdown && strip_scheme(url, "mailto:").is_some();
        if !mail && !is_web_address(url) {
            return None;
        }
        let mut target = String::new();
        for c in url.chars() {
            if c.is_ascii_control() || " \"<>\\`|".contains(c) {
                target.push_str(&format!("%{:02X}", u32::from(c)));
            } else {
                target.push(c);
            }
        }
        Some(self.defuse_address(&target))
    }

    /// `url` without a broadcast, in a way that leaves it working.
    pub(super) fn defuse_address(self, url: &str) -> String {
        let encode = |url: String, word: &&str| url.replace(word, &word.replace('@', "%40"));
        self.broadcasts().iter().fold(url.to_owned(), encode)
    }
}

/// Whether `text` starts with an HTTP or HTTPS address.
pub(super) fn is_web_address(text: &str) -> bool {
    let rest = strip_scheme(text, "https://").or_else(|| strip_scheme(text, "http://"));
    rest.is_some_and(|rest| rest.starts_with(|c: char| c.is_alphanumeric() || c == '['))
}

fn strip_scheme<'a>(url: &'a str, scheme: &str) -> Option<&'a str> {
    let (start, rest) = url.split_at_checked(scheme.len())?;
    start.eq_ignore_ascii_case(scheme).then_some(rest)
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c))
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
