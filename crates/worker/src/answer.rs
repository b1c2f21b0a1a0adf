//! The last look at an answer: links that the user cannot open, and a hint about audio.

const BLANK: &str = "about:blank";
const NOT_UPLOADED: &str = "[file not uploaded]";
const OFFER: &str = "(The file was not uploaded, so you cannot open it. Ask me to upload it.)";
const AUDIO_HINT: &str = "To make audio, an administrator has to connect a provider whose key may use its speech models.";

const FOLDERS: [&str; 2] = ["/workspace/", "/app/workspaces/"];
const LINK_OPENERS: [&str; 6] = ["](", "](<", "href=\"", "href='", "src=\"", "src='"];
const CLAIMS: [&str; 9] = [
    "saved to",
    "saved at",
    "saved in",
    "saved as",
    "written to",
    "stored at",
    "located at",
    "available at",
    "find it at",
];
const AUDIO_HANDLED: [&str; 4] = [
    "settings button has been sent",
    "connect button has been sent",
    "open settings",
    "secure connect link",
];

/// `text` without the links to files that only the agent can reach, if it has any. `workspace` is a
/// further folder that counts as out of reach.
pub(crate) fn without_dead_links(text: &str, workspace: Option<&str>) -> Option<String> {
    // Lowering ASCII alone keeps every offset.
    let lowered = text.to_ascii_lowercase();
    let workspace =
        workspace.map(|path| format!("{}/", path.trim_end_matches('/').to_ascii_lowercase()));
    let is_private = |path: &str| {
        FOLDERS.into_iter().chain(workspace.as_deref()).any(|folder| path.starts_with(folder))
    };
    let is_delimiter = |c: char| c.is_whitespace() || "()<>\"'`[]".contains(c);

    let (mut checked, mut start) = (String::new(), 0);
    for piece in text.split_inclusive(is_delimiter) {
        let (before, rest) = lowered.split_at_checked(start)?;
        let word = rest
            .get(..piece.len())?
            .trim_end_matches(is_delimiter)
            .trim_end_matches(['.', ',', ';', ':', '!', '*']);
        start += piece.len();
        let is_sandbox = word.starts_with("sandbox:/");
        if !is_sandbox && !is_private(word.strip_prefix("file://").unwrap_or(word)) {
            checked.push_str(piece);
            continue;
        }
        let is_claimed = || {
            let lead = before.trim_end_matches(|c: char| is_delimiter(c) || ":*".contains(c));
            word.rsplit('/').next().is_some_and(|name| name.contains('.'))
                && CLAIMS.iter().any(|claim| lead.ends_with(claim))
        };
        let (original, tail) = piece.split_at_checked(word.len())?;
        checked.push_str(if LINK_OPENERS.iter().any(|opener| before.ends_with(opener)) {
            BLANK
        } else if is_sandbox || is_claimed() {
            NOT_UPLOADED
        } else {
            original
        });
        checked.push_str(tail);
    }
    (checked != text).then(|| format!("{checked}\n\n{OFFER}"))
}

/// `text` and what to do about it, if it reports that a key may not make audio and offers no remedy.
pub(crate) fn with_audio_hint(text: &str) -> Option<String> {
    let is_handled = || AUDIO_HANDLED.iter().any(|words| text.to_lowercase().contains(words));
    (text.contains("api.model.audio.request") && !is_handled())
        .then(|| format!("{text}\n\n{AUDIO_HINT}"))
}
