//! Text on its way to and from Slack.

use cheliped_delivery::Markup;
use cheliped_types::Button;
use serde_json::json;

/// The most that a section block holds.
pub(super) const MAX_UNITS: usize = 3000;
/// The limit of `text`. Slack's documentation counts characters; in bytes it holds either way.
const MAX_TEXT_BYTES: usize = 4000;

const MAX_BUTTONS: usize = 25;

/// The `text` and `blocks` arguments of a message. With blocks, `text` serves notifications only.
pub(super) struct Body {
    pub(super) text: String,
    pub(super) blocks: String,
}

impl Body {
    pub(super) fn new(text: &str, markup: Markup, buttons: &[Button]) -> Self {
        // No character takes more bytes than `&amp;`.
        let start = |text: &str| text.chars().take(MAX_TEXT_BYTES / 5).collect::<String>();
        let safe = mrkdwn(text, markup);
        let (text, block) = if markup != Markup::Mrkdwn {
            // `chat.update` cannot turn markup off, but rich text is literal in both methods.
            let elements = json!([{ "type": "text", "text": text }]);
            let section = json!({ "type": "rich_text_section", "elements": elements });
            (escape(&start(text)), json!({ "type": "rich_text", "elements": [section] }))
        } else if safe.len() <= MAX_TEXT_BYTES && buttons.is_empty() {
            // An edit keeps the earlier blocks unless it is given none.
            return Self { text: safe, blocks: "[]".into() };
        } else {
            let content = json!({ "type": "mrkdwn", "text": safe, "verbatim": true });
            (start(&safe), json!({ "type": "section", "text": content, "expand": true }))
        };
        let button = |(index, button): (usize, &Button)| {
            let label = json!({ "type": "plain_text", "text": button.shown() });
            json!({ "type": "button", "action_id": index.to_string(), "text": label, "value": button.data() })
        };
        let buttons = Vec::from_iter(buttons.iter().take(MAX_BUTTONS).enumerate().map(button));
        let actions =
            (!buttons.is_empty()).then(|| json!({ "type": "actions", "elements": buttons }));
        Self { text, blocks: json!(Vec::from_iter([block].into_iter().chain(actions))).to_string() }
    }

    pub(super) fn link(url: &str) -> Self {
        Self::new(&format!("<{}>", escape(url).replace('|', "%7C")), Markup::Mrkdwn, &[])
    }
}

/// `text` as Slack's markup that notifies no room or user group, whose mentions all begin alike.
pub(super) fn mrkdwn(text: &str, markup: Markup) -> String {
    if markup == Markup::Mrkdwn { text.replace("<!", "&lt;!") } else { escape(text) }
}

pub(super) fn escape(text: &str) -> String {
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
