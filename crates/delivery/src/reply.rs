//! What a model's text says besides its words: silence tokens and directives. No I/O.

use cheliped_protocol::{Media, ReplyPayload};

const TOKENS: [&str; 2] = ["NO_REPLY", "HEARTBEAT_OK"];
/// As a [`reply_to_id`](ReplyPayload#structfield.reply_to_id), the message that is being answered.
pub(crate) const CURRENT: &str = "current";

/// What may stand around a token: punctuation, emphasis and quotes, but no word or emoji.
fn is_edge(c: char) -> bool {
    c.is_whitespace() || c.is_ascii_punctuation() || "。！…“”‘’".contains(c)
}

/// Whether `text` is a token, with or without a JSON object around it.
fn is_silence(text: &str) -> bool {
    let bare = text.trim_matches(is_edge);
    let wrapped = text.trim().starts_with('{').then(|| bare.split_once("\":")).flatten();
    let bare = wrapped
        .filter(|(key, _)| key.chars().all(char::is_alphanumeric))
        .map_or(bare, |(_, value)| value.trim_matches(is_edge));
    TOKENS.iter().any(|token| token.eq_ignore_ascii_case(bare))
}

/// `text` without the silence tokens at its ends. It is empty if there is nothing to say.
pub fn without_silence(mut text: &str) -> &str {
    loop {
        text = text.trim();
        if is_silence(text) {
            return "";
        }
        let words = (text.split_once(char::is_whitespace), text.rsplit_once(char::is_whitespace));
        // In lower case and among other words, it may be a name that the answer is about.
        let is_token =
            |word: &str| !word.contains('`') && TOKENS.contains(&word.trim_matches(is_edge));
        text = match words {
            (_, Some((rest, last))) if is_token(last) => rest,
            // A sentence may well start with the name `NO_REPLY`.
            (Some((first, rest)), _)
                if is_token(first)
                    && (first.contains("HEARTBEAT_OK")
                        || text.lines().next().is_some_and(is_silence)
                        || is_token(rest)) =>
            {
                rest
            }
            _ => return text,
        };
    }
}

/// What may be shown of `text` while more may follow: no silence token, not even half of one.
pub fn shown_so_far(text: &str) -> &str {
    let text = text.trim_end();
    let (before, last) = text.rsplit_once(char::is_whitespace).unwrap_or(("", text));
    let started = last.trim_matches(is_edge);
    let is_start = |token: &&str| match before.trim_matches(is_edge) {
        "" => token.get(..started.len()).is_some_and(|start| start.eq_ignore_ascii_case(started)),
        _ => !started.is_empty() && token.starts_with(started),
    };
    // A JSON wrapper is short, and shows what it holds only at its end.
    if text.trim_start().starts_with('{') && text.len() < 40 {
        return "";
    }
    without_silence(if TOKENS.iter().any(is_start) { before } else { text })
}

/// As [`shown_so_far`], and without directives, whole or begun.
pub fn presentable(text: &str) -> String {
    let text = text
        .rsplit_once("[[")
        .filter(|(_, tag)| tag.len() < 64 && !tag.contains("]]"))
        .map_or(text, |(before, _)| before);
    let text = text
        .rsplit_once('\n')
        .or(Some(("", text)))
        .filter(|(_, line)| "MEDIA:".starts_with(line.trim()))
        .map_or(text, |(before, _)| before);
    let mut payload = ReplyPayload::new(text);
    apply_directives(&mut payload);
    shown_so_far(&payload.text).into()
}

/// Takes the tags and the `MEDIA:` lines out of the text of `payload`, and sets its fields by them.
///
/// Returns the files that the lines name and that are not public `https:` addresses, which only
/// the caller can read or refuse.
pub fn apply_directives(payload: &mut ReplyPayload) -> Vec<String> {
    if !payload.text.contains("[[") && !payload.text.contains("MEDIA:") {
        return Vec::new();
    }
    let (source, mut paths, mut fence) = (std::mem::take(&mut payload.text), Vec::new(), None);
    for line in source.split_inclusive('\n') {
        let content = line.trim_start_matches(' ');
        let marker = ["```", "~~~"].into_iter().find(|marker| content.starts_with(marker));
        let is_code = fence.is_some() || marker.is_some() || line.len() - content.len() > 3;
        fence = match (fence, marker) {
            (Some(open), Some(marker)) if open == marker => None,
            (open, marker) => open.or(marker),
        };
        match content.strip_prefix("MEDIA:").map(|value| value.trim().trim_matches('"')) {
            _ if is_code => payload.text.push_str(line),
            Some(url) if is_public_url(url) => payload.media.push(Media::Url(url.into())),
            Some(path) if !path.is_empty() => paths.push(path.into()),
            _ => take_tags(line, payload),
        }
    }
    payload.text = payload.text.trim().into();
    paths
}

fn take_tags(line: &str, payload: &mut ReplyPayload) {
    let mut rest = line;
    while let Some((before, after)) = rest.split_once("[[") {
        let is_code = before.matches('`').count() % 2 == 1;
        let tag = after.split_once("]]").filter(|_| !is_code).map(|(tag, tail)| (tag.trim(), tail));
        payload.text.push_str(before);
        match tag.map(|(tag, _)| {
            tag.split_once(':').map_or((tag, ""), |(name, id)| (name.trim(), id.trim()))
        }) {
            Some(("reply_to_current", "")) => payload.reply_to_id = Some(CURRENT.into()),
            Some(("reply_to", id)) if !id.is_empty() => payload.reply_to_id = Some(id.into()),
            Some(("audio_as_voice", "")) => payload.audio_as_voice = true,
            _ => {
                payload.text.push_str("[[");
                rest = after;
                // Without an end, no later tag has one either.
                if tag.is_none() && !is_code {
                    break;
                }
                continue;
            }
        }
        rest = tag.map_or(after, |(_, tail)| tail);
    }
    payload.text.push_str(rest);
}

/// Whether `url` is `https:` at a public name. We never fetch it; a chat's servers may.
pub fn is_public_url(url: &str) -> bool {
    let Some(authority) =
        url.strip_prefix("https://").and_then(|rest| rest.split(['/', '?', '#']).next())
    else {
        return false;
    };
    let host = authority.split(':').next().unwrap_or_default().trim_end_matches('.').to_lowercase();
    let is_public_zone = |zone: &str| {
        zone.starts_with(|c: char| c.is_ascii_alphabetic())
            && !["localhost", "local", "internal", "lan", "home", "arpa"].contains(&zone)
    };
    !url.contains(char::is_whitespace)
        && !authority.contains(['@', '\\', '[', '%'])
        && host.rsplit_once('.').is_some_and(|(_, zone)| is_public_zone(zone))
}
