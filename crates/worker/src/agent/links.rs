//! Links into the workspace, which nobody in a chat can open.

use std::ops::Range;

use pulldown_cmark::{Event, Parser, Tag};

const BLANK: &str = "about:blank";
const NOT_UPLOADED: &str = "[file not uploaded]";
const OFFER: &str = "(The file was not uploaded, so you cannot open it. Ask me to upload it.)";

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

/// `text` without the links that offer a file in `workspace`, if it has any outside code.
pub(super) fn without_dead(text: &str, workspace: &str) -> Option<String> {
    let workspace = format!("{}/", workspace.trim_end_matches('/'));
    if !text.contains(&workspace) {
        return None;
    }
    // Lowering ASCII alone keeps every offset.
    let lowered = text.to_ascii_lowercase();
    let is_delimiter = |c: char| c.is_whitespace() || "()<>\"'`[]".contains(c);
    let mut code = code_in(text).peekable();

    let mut checked = String::new();
    let mut start = 0;
    for piece in text.split_inclusive(is_delimiter) {
        let before = lowered.get(..start)?;
        while code.next_if(|code| code.end <= start).is_some() {}
        let is_code = code.peek().is_some_and(|code| code.contains(&start));
        start += piece.len();
        let word =
            piece.trim_end_matches(is_delimiter).trim_end_matches(['.', ',', ';', ':', '!', '*']);
        let path = word.trim_start_matches("file://").trim_start_matches("sandbox:");
        if is_code || !path.starts_with(&workspace) {
            checked.push_str(piece);
            continue;
        }
        let is_claimed = || {
            let lead = before.trim_end_matches(|c: char| is_delimiter(c) || ":*".contains(c));
            word.rsplit('/').next().is_some_and(|name| name.contains('.'))
                && CLAIMS.iter().any(|claim| lead.ends_with(claim))
        };
        checked.push_str(if LINK_OPENERS.iter().any(|opener| before.ends_with(opener)) {
            BLANK
        } else if is_claimed() {
            NOT_UPLOADED
        } else {
            word
        });
        checked.push_str(piece.strip_prefix(word)?);
    }
    (checked != text).then(|| format!("{checked}\n\n{OFFER}"))
}

/// Where the code spans and code blocks of `text` are, in order.
fn code_in(text: &str) -> impl Iterator<Item = Range<usize>> {
    Parser::new(text).into_offset_iter().filter_map(|(event, range)| {
        matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_))).then_some(range)
    })
}
