//! Directives and silence tokens in a model's text.

use cheliped::delivery::reply;
use cheliped::protocol::{Media, ReplyPayload};
use fastrand::Rng;

use super::{fuzz, mutate, pick, soup};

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

/// A reply, and what it means.
#[derive(Debug)]
struct Written {
    source: String,
    meant: ReplyPayload,
    paths: Vec<String>,
}

impl Written {
    fn new(random: &mut Rng) -> Self {
        let mut it =
            Self { source: String::new(), meant: ReplyPayload::new(""), paths: Vec::new() };
        for _ in 0..random.usize(..6) {
            match random.u8(..6) {
                0 => {
                    it.source += pick(random, &["MEDIA:./a b.png\n", "  MEDIA: \"./a b.png\"\r\n"]);
                    it.paths.push("./a b.png".into());
                }
                1 => {
                    it.source += "MEDIA:https://example.com/c.png\n";
                    it.meant.media.push(Media::Url("https://example.com/c.png".into()));
                }
                2 => {
                    let [open, inner, close] = pick(random, FENCES);
                    it.say(&format!(
                        "{open}\n{inner}\nMEDIA:d.png\n[[reply_to_current]]\n{close}\n"
                    ));
                }
                3 => it.tags(random),
                _ => it.line(random),
            }
        }
        it.meant.text = it.meant.text.trim().into();
        it
    }

    fn line(&mut self, random: &mut Rng) {
        self.say(pick(random, &["Look ", "- ", "```a``` ", "MEDIA: DVD, "]));
        for _ in 0..random.usize(..6) {
            self.say(&format!("{} ", pick(random, LOOKALIKES)));
        }
        self.say("蟹\n");
    }

    /// A line of tags alone.
    fn tags(&mut self, random: &mut Rng) {
        if random.bool() {
            let id = random.u16(..).to_string();
            self.source += &format!("[[ reply_to: {id} ]]");
            self.meant.reply_to_id = Some(id);
        }
        self.source += "[[audio_as_voice]]\n";
        self.meant.audio_as_voice = true;
    }

    fn say(&mut self, text: &str) {
        self.source += text;
        self.meant.text += text;
    }
}

#[test]
fn directives_are_taken_and_the_rest_is_kept() {
    fuzz(300, Written::new, |Written { source, meant, paths }| {
        let mut payload = ReplyPayload::new(source.trim_end());
        assert_eq!((&reply::apply_directives(&mut payload), &payload), (paths, meant));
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
    let text = |random: &mut Rng| {
        let text =
            if random.bool() { soup(random, PIECES, 10) } else { Written::new(random).source };
        if random.bool() { mutate(random, &text, PIECES) } else { text }
    };
    fuzz(5000, text, |text| {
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
