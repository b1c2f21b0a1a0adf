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

/// In lower case and among other words, it may be a name that the answer is about.
fn is_token(word: &str) -> bool {
    !word.contains('`') && TOKENS.contains(&word.trim_matches(is_edge))
}

/// `text` without the silence tokens at its ends. It is empty if there is nothing to say.
pub fn without_silence(text: &str) -> &str {
    let text = without_words(text, |text| {
        text.rsplit_once(char::is_whitespace).filter(|(_, last)| is_token(last)).map(|it| it.0)
    });
    without_words(text, |text| {
        let (first, rest) = text.split_once(char::is_whitespace).filter(|it| is_token(it.0))?;
        // A sentence may well start with the name `NO_REPLY`.
        let stands_apart = first.contains("HEARTBEAT_OK")
            || text.lines().next().is_some_and(is_silence)
            || is_token(rest);
        stands_apart.then_some(rest)
    })
}

/// What is left of `text` when `shorten` finds no more tokens to take from one end.
fn without_words(text: &str, shorten: impl Fn(&str) -> Option<&str>) -> &str {
    let (mut before, mut text) = ("", text.trim());
    while let Some(rest) = shorten(text) {
        (before, text) = (text, rest.trim());
    }
    // Silence is one token, so the longer texts need no look, which would take quadratic time.
    if is_silence(before) || is_silence(text) { "" } else { text }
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
        .filter(|(_, line)| "MEDIA:".starts_with(line.trim().trim_end_matches(['"', ' '])))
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
        let was_open = fence.is_some();
        fence = fence_after(fence, content);
        let is_code = was_open || fence.is_some() || line.len() - content.len() > 3;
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

/// The marks of the code fence that is open after `line`, if `open` was before it.
fn fence_after<'a>(open: Option<&'a str>, line: &'a str) -> Option<&'a str> {
    let rest = line.trim_start_matches(if line.starts_with('~') { '~' } else { '`' });
    let marks = line.strip_suffix(rest).unwrap_or_default();
    match open {
        Some(open) => (!marks.starts_with(open) || !rest.trim().is_empty()).then_some(open),
        None => {
            let is_span = marks.starts_with('`') && rest.contains('`');
            (marks.len() >= 3 && !is_span).then_some(marks)
        }
    }
}

/// How many backticks began the code span that is open after `text`, if `open` did before it.
fn span_after(open: Option<usize>, text: &str) -> Option<usize> {
    let runs = text.split(|c| c != '`').map(str::len).filter(|run| *run > 0);
    runs.fold(open, |open, run| if open == Some(run) { None } else { open.or(Some(run)) })
}

fn take_tags(line: &str, payload: &mut ReplyPayload) {
    let mut span = None;
    for (index, piece) in line.split("[[").enumerate() {
        let text = match piece.split_once("]]") {
            _ if index == 0 => piece,
            Some((tag, rest)) if span.is_none() && apply_tag(tag, payload) => rest,
            _ => {
                payload.text.push_str("[[");
                piece
            }
        };
        payload.text.push_str(text);
        span = span_after(span, text);
    }
}

/// Says whether `tag` is one of ours.
fn apply_tag(tag: &str, payload: &mut ReplyPayload) -> bool {
    let (name, id) = tag.split_once(':').unwrap_or((tag, ""));
    match (name.trim(), id.trim()) {
        ("reply_to_current", "") => payload.reply_to_id = Some(CURRENT.into()),
        ("reply_to", id) if !id.is_empty() => payload.reply_to_id = Some(id.into()),
        ("audio_as_voice", "") => payload.audio_as_voice = true,
        _ => return false,
    }
    true
}

/// Whether `url` is `https:` at a public name. We never fetch it; a chat's servers may.
pub fn is_public_url(url: &str) -> bool {
    let Some(authority) =
        url.strip_prefix("https://").and_then(|rest| rest.split(['/', '?', '#']).next())
    else {
        return false;
    };
    let host = authority.split(':').next().unwrap_or_default().trim_end_matches('.').to_lowercase();
    // A resolver maps other characters to these, so `lｏcal` would be `local`.
    let is_public_zone = |zone: &str| {
        zone.starts_with(|c: char| c.is_ascii_alphabetic())
            && zone.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
            && !["localhost", "local", "internal", "lan", "home", "arpa"].contains(&zone)
    };
    !url.contains(char::is_whitespace)
        && !authority.contains(['@', '\\', '[', '%'])
        && host.rsplit_once('.').is_some_and(|(_, zone)| is_public_zone(zone))
}
