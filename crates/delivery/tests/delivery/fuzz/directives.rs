//! Directives and silence tokens in a model's text.

use cheliped_delivery::reply;
use cheliped_strategies::{check, sometimes_damaged, soup};
use cheliped_types::{Media, ReplyPayload};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;

/// What only looks like a directive, within a line.
const LOOKALIKES: &[&str] = &[
    "[[wiki]]",
    "a[[0]]",
    "see MEDIA:a.png",
    "a [[audio_as_voice]] tag",
    "`[[x]]`",
    "`[[audio_as_voice]]`",
    "`[[x]] [[reply_to_current]]`",
    "``a ` [[reply_to: 1]]``",
    "```[[x]]```",
];
/// Fences, each with a line that does not close it.
const FENCES: &[[&str; 3]] = &[
    ["```", "~~~", "```"],
    ["```md", "```rust", "````"],
    ["````", "```", "````"],
    ["~~~", "```", "  ~~~ "],
];
const PIECES: &[&str] = &[
    " ",
    " ",
    "\n",
    "NO_REPLY",
    "no_reply",
    "HEARTBEAT_OK",
    "NO_",
    "*",
    ".",
    "。",
    "`",
    "```",
    "{",
    "}",
    "\"a\":",
    "\"",
    "[[",
    "]]",
    "reply_to:",
    "[[audio_as_voice]]",
    "MEDIA:",
    "蟹",
    "🦀",
];

/// One or more whole lines of a reply.
#[derive(Clone, Debug)]
enum Part {
    /// Text that has no directive, and is to be kept as it is.
    Prose(String),
    /// A spelling of the directive for the file `./a b.png`.
    MediaPath(&'static str),
    MediaUrl,
    /// A line of tags alone.
    Tags {
        reply_to: Option<u16>,
    },
}

fn part() -> impl Strategy<Value = Part> {
    let start = select(vec!["Look ", "- ", "```a``` ", "MEDIA: DVD, "]);
    let line = (start, vec(select(LOOKALIKES), 0..6)).prop_map(|(start, words)| {
        let words = String::from_iter(words.into_iter().flat_map(|word| [word, " "]));
        format!("{start}{words}蟹\n")
    });
    let fence = select(FENCES).prop_map(|[open, inner, close]| {
        format!("{open}\n{inner}\nMEDIA:d.png\n[[reply_to_current]]\n{close}\n")
    });
    let path = select(vec!["MEDIA:./a b.png\n", "  MEDIA: \"./a b.png\"\r\n"]);
    prop_oneof![
        2 => line.prop_map(Part::Prose),
        1 => fence.prop_map(Part::Prose),
        1 => path.prop_map(Part::MediaPath),
        1 => Just(Part::MediaUrl),
        1 => option::of(any::<u16>()).prop_map(|reply_to| Part::Tags { reply_to }),
    ]
}

/// A reply, and what it means.
#[derive(Debug)]
struct Written {
    source: String,
    meant: ReplyPayload,
    paths: Vec<String>,
}

impl Written {
    fn new(parts: Vec<Part>) -> Self {
        let mut source = String::new();
        let mut meant = ReplyPayload::new("");
        let mut paths = Vec::new();
        for part in parts {
            match part {
                Part::Prose(text) => {
                    source += &text;
                    meant.text += &text;
                }
                Part::MediaPath(line) => {
                    source += line;
                    paths.push("./a b.png".into());
                }
                Part::MediaUrl => {
                    source += "MEDIA:https://example.com/c.png\n";
                    meant.media.push(Media::Url("https://example.com/c.png".into()));
                }
                Part::Tags { reply_to } => {
                    if let Some(id) = reply_to {
                        source += &format!("[[ reply_to: {id} ]]");
                        meant.reply_to_id = Some(id.to_string());
                    }
                    source += "[[audio_as_voice]]\n";
                    meant.audio_as_voice = true;
                }
            }
        }
        meant.text = meant.text.trim().into();
        Self { source, meant, paths }
    }
}

fn written() -> impl Strategy<Value = Written> {
    vec(part(), 0..6).prop_map(Written::new)
}

#[test]
fn directives_are_taken_and_the_rest_is_kept() {
    check(300, written(), |Written { source, meant, paths }| {
        let mut payload = ReplyPayload::new(source.trim_end());
        assert_eq!(reply::apply_directives(&mut payload), paths);
        assert_eq!(payload, meant);
        // One bracket does not tell yet whether a tag begins.
        for end in 0..source.len() {
            let Some(so_far) = source.get(..end).filter(|it| !it.ends_with('[')) else { continue };
            let shown = reply::presentable(so_far);
            assert!(meant.text.starts_with(&shown), "{so_far:?} shows as {shown:?}");
        }
    });
}

#[test]
fn no_word_is_lost_and_no_silence_is_left() {
    let text = prop_oneof![soup(PIECES, 10), written().prop_map(|written| written.source)];
    check(5000, sometimes_damaged(text, PIECES), |text| {
        let text = text.as_str();
        let crabs = |text: &str| text.matches('🦀').count();
        let said = reply::without_silence(text);
        assert!(text.contains(said) && crabs(said) == crabs(text));
        assert_eq!(reply::without_silence(said), said);
        assert!(text.contains(reply::shown_so_far(text)));
        assert!(reply::presentable(text).len() <= text.len());

        let mut payload = ReplyPayload::new(text);
        let paths = reply::apply_directives(&mut payload);
        let found = crabs(&serde_json::to_string(&(&payload, paths)).unwrap());
        // A later tag replaces the id of an earlier one.
        assert!(found == crabs(text) || payload.reply_to_id.is_some());
    });
}

#[test]
fn code_ends_where_markdown_ends_it() {
    let applied = |text: &str| {
        let mut payload = ReplyPayload::new(text);
        (reply::apply_directives(&mut payload).len(), payload.text)
    };
    for code in [
        "`[[x]] [[audio_as_voice]]`",
        "``[[audio_as_voice]]``",
        "````\n```\nMEDIA:a.png\n```\n````",
        "```\n```rust\nMEDIA:a.png\n```",
    ] {
        assert_eq!(applied(code), (0, code.into()));
    }
    assert_eq!(applied("`[[x]]`. [[audio_as_voice]]"), (0, "`[[x]]`.".into()));
    assert_eq!(applied("```a```\nMEDIA:a.png"), (1, "```a```".into()));
}

#[test]
fn a_media_line_is_not_shown_as_its_quote_opens() {
    assert_eq!(reply::presentable("Here:\nMEDIA: \""), "Here:");
}

#[test]
fn a_local_zone_in_wide_letters_is_not_public() {
    assert!(!reply::is_public_url("https://printer.lｏcal/a"));
}

#[test]
fn a_megabyte_of_tokens_or_brackets_is_handled() {
    let word = "a".repeat(1 << 19);
    for text in
        [word.clone() + &"\nNO_REPLY".repeat(1 << 16), "HEARTBEAT_OK\n".repeat(1 << 16) + &word]
    {
        assert!(reply::without_silence(&text) == word);
    }
    let text = "[[a".repeat(350_000) + "]]";
    assert!(reply::presentable(&text) == text);
}
