//! `||spoilers||`, which the Markdown parser does not know.

use std::ops::Range;

use pulldown_cmark::{Event, Tag, TagEnd};

const BARS: &str = "||";

/// The parser's events, and the two ends of a spoiler.
#[derive(Debug)]
pub(super) enum Token<'a> {
    /// An event and its place in the source.
    Event(Event<'a>, Range<usize>),
    SpoilerStart,
    SpoilerEnd,
}

/// Pairs the bars within each block. They must hug their text, so `a || b || c` stays as it is.
pub(super) fn tokens<'a>(
    events: impl Iterator<Item = (Event<'a>, Range<usize>)>,
) -> Vec<Token<'a>> {
    let mut tokens = Vec::new();
    let mut opener = None;
    let mut verbatim = false;
    for (event, range) in events {
        match &event {
            Event::Text(text) if !verbatim && text.contains(BARS) => {
                let literal =
                    |text: &str| Token::Event(Event::Text(text.to_owned().into()), range.clone());
                let mut rest: &str = text;
                while let Some((before, after)) = rest.split_once(BARS) {
                    if !before.is_empty() {
                        tokens.push(literal(before));
                    }
                    let closes = |start: &mut usize| {
                        *start + 1 < tokens.len() && !before.ends_with(char::is_whitespace)
                    };
                    if let Some(start) = opener.take_if(closes).and_then(|at| tokens.get_mut(at)) {
                        *start = Token::SpoilerStart;
                        tokens.push(Token::SpoilerEnd);
                    } else {
                        if !after.starts_with(char::is_whitespace) {
                            opener = Some(tokens.len());
                        }
                        tokens.push(literal(BARS));
                    }
                    rest = after;
                }
                tokens.push(literal(rest));
                continue;
            }
            Event::Start(Tag::CodeBlock(_) | Tag::Table(_)) => (verbatim, opener) = (true, None),
            Event::End(TagEnd::CodeBlock | TagEnd::Table) => verbatim = false,
            Event::Start(tag) if !is_inline(tag.to_end()) => opener = None,
            Event::End(tag) if !is_inline(*tag) => opener = None,
            _ => {}
        }
        tokens.push(Token::Event(event, range));
    }
    tokens
}

fn is_inline(tag: TagEnd) -> bool {
    use TagEnd::{Emphasis, Image, Link, Strikethrough, Strong};
    matches!(tag, Emphasis | Image | Link | Strikethrough | Strong)
}
