//! What a model's text says besides its words: silence tokens and directives. No I/O.

use cheliped_types::{Media, ReplyPayload};

const TOKENS: [&str; 2] = ["NO_REPLY", "HEARTBEAT_OK"];
/// The extensions by which a bare name is known to be a file's, and not a web site's.
const FILE_TYPES: &str = "aac avi bmp csv doc docx epub flac gif gz heic htm html ics jpeg jpg json log \
    m4a md mkv mov mp3 mp4 odp ods odt oga ogg opus pdf png ppt pptx rtf svg tar tif tiff tsv txt vcf \
    wav webm webp xls xlsx xml yaml yml zip";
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

/// Whether `word` is a token as a model sets one apart: in capitals, and at most emphasized.
fn is_token(word: &str) -> bool {
    TOKENS.contains(&word.trim().trim_matches('*'))
}

/// Whether whatever follows `before` on the same line cannot be a part of its last sentence.
fn ends_sentence(before: &str) -> bool {
    before.trim_end_matches([' ', '*']).ends_with(['.', '!', '?', '。', '！', '？'])
}

/// `text` without the silence tokens at its ends. It is empty if there is nothing to say.
///
/// A token counts only where it cannot be prose: as the whole text, as its first or last line, or
/// after its last full sentence.
pub fn without_silence(text: &str) -> &str {
    let text = without_words(text, |text| {
        let (before, last) = text.rsplit_once(char::is_whitespace)?;
        // After a colon it is the value that the text gives, and indented it is code.
        let is_own_line =
            text.strip_suffix(last)?.ends_with('\n') && !before.trim_end().ends_with(':');
        let follows_token = before.split_whitespace().next_back().is_some_and(is_token);
        (is_token(last) && (is_own_line || follows_token || ends_sentence(before)))
            .then_some(before)
    });
    without_words(text, |text| {
        text.split_once('\n').filter(|(first, _)| is_token(first)).map(|(_, rest)| rest)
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
    // Only its end shows whether the last line is a directive.
    let (before, line) = text.rsplit_once('\n').unwrap_or(("", text));
    let may_be_media = "MEDIA:".starts_with(line.trim()) || line.trim().starts_with("MEDIA:");
    let mut payload = ReplyPayload::new(if may_be_media { before } else { text });
    apply_directives(&mut payload);
    shown_so_far(&payload.text).into()
}

/// Takes the tags and the `MEDIA:` lines out of the text of `payload`, and sets its fields by them.
/// Whatever could be prose or code stays as it is.
///
/// Returns the files that the lines name and that are not public `https:` addresses, which only
/// the caller can read or refuse.
pub fn apply_directives(payload: &mut ReplyPayload) -> Vec<String> {
    if !payload.text.contains("[[") && !payload.text.contains("MEDIA:") {
        return Vec::new();
    }
    let source = std::mem::take(&mut payload.text);
    let mut paths = Vec::new();
    let mut fence = None;
    let mut kept = String::new();
    for line in take_leading_tags(&source, payload).split_inclusive('\n') {
        let content = line.trim_start_matches(' ');
        let was_open = fence.is_some();
        fence = fence_after(fence, content);
        let is_code = was_open || fence.is_some() || line.len() - content.len() > 3;
        match content.strip_prefix("MEDIA:").and_then(media_address) {
            _ if is_code => kept.push_str(line),
            Some(url) if is_public_url(url) => payload.media.push(Media::Url(url.into())),
            Some(path) => paths.push(path.into()),
            None => kept.push_str(&without_closing_tags(line, payload)),
        }
    }
    payload.text = if kept == source { source } else { kept.trim().into() };
    paths
}

/// The path or the address that `value` is, unless it reads as prose.
fn media_address(value: &str) -> Option<&str> {
    let value = value.trim();
    let quoted = value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    let address = quoted.unwrap_or(value);
    let is_one_word = !address.contains(char::is_whitespace);
    let extension = address.rsplit_once('.').map_or("", |(_, extension)| extension);
    let has_extension = (1..=5).contains(&extension.len())
        && extension.chars().all(|c| c.is_ascii_alphanumeric())
        && extension.contains(char::is_alphabetic);
    let is_rooted = ["/", "./", "../", "~/"].iter().any(|start| address.starts_with(start));
    let first_word = address.split_whitespace().next().unwrap_or_default();
    let is_file_name = (is_one_word || quoted.is_some())
        && FILE_TYPES.split(' ').any(|known| known.eq_ignore_ascii_case(extension));
    let is_address = is_file_name
        || (is_one_word && (is_rooted || address.contains("://")))
        || (first_word.contains('/') && has_extension);
    is_address.then_some(address)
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

/// Applies the tags that `text` starts with, and returns the rest.
fn take_leading_tags<'a>(mut text: &'a str, payload: &mut ReplyPayload) -> &'a str {
    while let Some((tag, rest)) =
        text.trim_start().strip_prefix("[[").and_then(|rest| rest.split_once("]]"))
        && apply_tag(tag, payload)
    {
        text = rest.trim_start_matches(' ');
    }
    text
}

/// Applies the tags that are all of `line` or follow its last full sentence, and returns the rest.
fn without_closing_tags(line: &str, payload: &mut ReplyPayload) -> String {
    let mut before = line.trim_end();
    let mut tags = Vec::new();
    while let Some((rest, tag)) = before.strip_suffix("]]").and_then(|rest| rest.rsplit_once("[["))
        && apply_tag(tag, &mut ReplyPayload::new(""))
    {
        before = rest.trim_end();
        tags.push(tag);
    }
    if tags.is_empty() || !(before.is_empty() || ends_sentence(before)) {
        return line.into();
    }
    tags.iter().rev().for_each(|tag| _ = apply_tag(tag, payload));
    let line_end = if line.ends_with('\n') && !before.is_empty() { "\n" } else { "" };
    format!("{before}{line_end}")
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
