//! Text on its way to and from Slack.

use cheliped_delivery::Markup;
use serde_json::json;

/// The most that a section block holds.
pub(super) const MAX_UNITS: usize = 3000;
/// The limit of `text`. Slack's documentation counts characters; in bytes it holds either way.
const MAX_TEXT_BYTES: usize = 4000;

/// The `text` and `blocks` arguments of a message. With blocks, `text` serves notifications only.
pub(super) struct Body {
    pub(super) text: String,
    pub(super) blocks: String,
}

impl Body {
    pub(super) fn new(text: &str, markup: Markup) -> Self {
        // No character takes more bytes than `&amp;`.
        let start = |text: &str| text.chars().take(MAX_TEXT_BYTES / 5).collect::<String>();
        if markup != Markup::Mrkdwn {
            // `chat.update` cannot turn markup off, but rich text is literal in both methods.
            let elements = json!([{ "type": "text", "text": text }]);
            let section = json!({ "type": "rich_text_section", "elements": elements });
            let blocks = json!([{ "type": "rich_text", "elements": [section] }]);
            return Self { text: escape(&start(text)), blocks: blocks.to_string() };
        }
        // Every mention of a room or a user group begins so.
        let text = text.replace("<!", "&lt;!");
        if text.len() <= MAX_TEXT_BYTES {
            // An edit keeps the earlier blocks unless it is given none.
            return Self { text, blocks: "[]".into() };
        }
        let content = json!({ "type": "mrkdwn", "text": text, "verbatim": true });
        let blocks = json!([{ "type": "section", "text": content, "expand": true }]);
        Self { text: start(&text), blocks: blocks.to_string() }
    }

    pub(super) fn link(url: &str) -> Self {
        Self::new(&format!("<{}>", escape(url).replace('|', "%7C")), Markup::Mrkdwn)
    }
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// What a person wrote. Mentions of people and channels keep their form, so a reply can use them.
pub(super) fn readable(text: &str) -> String {
    let mut pieces = text.split('<');
    let mut plain = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        match piece.split_once('>') {
            Some((control, rest)) => plain.extend([&spell_out(control), rest]),
            None => plain.extend(["<", piece]),
        }
    }
    plain.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

/// What stands between angle brackets: a mention or a link, perhaps with a label.
fn spell_out(control: &str) -> String {
    let (target, label) = control.split_once('|').unwrap_or((control, ""));
    match target.split_at_checked(1) {
        Some(("@", _)) => format!("<{target}>"),
        Some(("#", _)) => format!("<{control}>"),
        Some(("!", name)) if label.is_empty() => format!("@{name}"),
        Some(("!", _)) => label.into(),
        _ if label.is_empty() => target.into(),
        // Slack made the link itself, from an address that was typed without its scheme.
        _ if target.split_once(':').is_some_and(|(_, it)| it.trim_start_matches('/') == label) => {
            label.into()
        }
        _ => format!("{label} ({target})"),
    }
}
