//! Markdown, rendered and cut for every platform.

use std::collections::BTreeSet;

use cheliped::delivery::{Chunk, ChunkMode, Format, Markup, Tables};
use fastrand::Rng;
use pulldown_cmark::{Event, Options, Parser};

use super::{fuzz, mutate, pick, soup};

/// Stands for an ideograph, which gets a number of its own so that it can be followed.
const WORD: char = '字';
const PIECES: &[&str] = &[
    "字",
    "字字字 ",
    " 字",
    " ",
    "\n",
    "\n\n",
    "*",
    "__",
    "`",
    "```",
    "||",
    "|",
    "\\",
    "[",
    "]",
    "<",
    ">",
    "&",
    "&#32;",
    "&#10;",
    "@every",
    "one",
    "@here",
    "<!here>",
    "<@&1>",
    "<@U1>",
    "<#C1|字>",
    "<@1>",
    "https://e.com/字_@here",
    "<https://e.com/字>",
    "<b>",
    "[r]",
    "👨‍👩‍👧‍👦",
    "\u{301}",
    "\u{600}",
];
const SPANS: &[[&str; 2]] = &[
    ["*", "*"],
    ["**", "**"],
    ["~~", "~~"],
    ["||", "||"],
    ["`", "`"],
    ["[", "](https://e.com/?a&b)"],
    ["[", "](mailto:a@e.com 'title')"],
    ["![", "](x:y)"],
];

fn inline(random: &mut Rng, depth: u8) -> String {
    let part = |random: &mut Rng| {
        if depth == 0 || random.bool() {
            return soup(random, PIECES, 4);
        }
        let [open, close] = pick(random, SPANS);
        format!("{open}字{}字{close}", inline(random, depth - 1))
    };
    (0..random.usize(1..4)).map(|_| part(random)).collect()
}

fn blocks(random: &mut Rng, depth: u8) -> String {
    let block = |random: &mut Rng| match random.u8(..8) {
        0 | 1 if depth > 0 => {
            let [first, later] = pick(
                random,
                &[["> ", "\n> "], ["- ", "\n  "], ["7. ", "\n   "], ["- [x] ", "\n  "]],
            );
            format!("{first}{}", blocks(random, depth - 1).replace('\n', later))
        }
        2 => format!("```{}\n{}\n```", pick(random, &["", "rust"]), inline(random, 1)),
        3 => {
            let [a, b, c, d] = [(); 4].map(|()| inline(random, 1).replace('\n', ""));
            format!("|字|{a}|\n|:-:|-:|\n|{b}|{c}|\n{d}")
        }
        4 => pick(random, &["# 字", "---", "[r]: https://e.com/r", "    字", "<div>\n字"]).into(),
        _ => inline(random, 3),
    };
    (0..random.usize(1..4)).map(|_| block(random) + pick(random, &["\n", "\n\n"])).collect()
}

fn case(random: &mut Rng) -> (Format, String) {
    use Markup::{Html, Markdown, Mrkdwn, Plain, Source};
    let markup = pick(random, &[Plain, Source, Html, Html, Mrkdwn, Mrkdwn, Markdown, Markdown]);
    let format = Format::new(markup, pick(random, &[64, 64, 100, 2000]) + random.usize(..30))
        .chunk_mode(pick(random, &[ChunkMode::Length, ChunkMode::Newline]))
        .tables(pick(random, &[Tables::Code, Tables::Bullets, Tables::Off]))
        .max_lines(random.bool().then(|| random.usize(..20)));
    let source = blocks(random, 3);
    let source = if random.bool() { mutate(random, &source, PIECES) } else { source };
    let mut numbered = '一'..='龥';
    (format, source.chars().map(|c| if c == WORD { numbered.next().unwrap() } else { c }).collect())
}

fn ideographs(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|c| ('一'..='龥').contains(c))
}

/// Those that a reader of the Markdown sees, as against those in a title or a fence's first line.
fn visible(source: &str) -> BTreeSet<char> {
    let mut visible = BTreeSet::new();
    for event in Parser::new_ext(source, Options::ENABLE_TABLES | Options::ENABLE_TASKLISTS) {
        if let Event::Text(text) | Event::Code(text) | Event::Html(text) | Event::InlineHtml(text) =
            event
        {
            // A numeric entity can stand for one that has no place in the order.
            visible.extend(ideographs(&text).filter(|c| source.contains(*c)));
        }
    }
    visible
}

fn assert_balanced(html: &str) {
    let mut open = Vec::new();
    for after in html.split('<').skip(1) {
        let name = after.split([' ', '>']).next().unwrap();
        match name.strip_prefix('/') {
            Some(name) => assert_eq!(open.pop(), Some(name), "{html}"),
            None => open.push(name),
        }
    }
    assert!(open.is_empty() && html.matches('<').count() == html.matches('>').count(), "{html}");
}

#[test]
fn every_chunk_fits_and_no_text_is_lost() {
    fuzz(400, case, |(format, source)| {
        let chunks = format.chunks(source);
        assert_eq!(chunks.is_empty(), source.trim().is_empty());
        let texts = chunks.iter().map(|Chunk { text, .. }| text.as_str());
        let plains = chunks.iter().map(|Chunk { plain, .. }| plain.as_str());
        let broadcasts: &[&str] = match format.markup {
            Markup::Mrkdwn => &["<!here"],
            Markup::Markdown => &["@everyone", "@here", "<@&"],
            _ => &[],
        };
        for text in texts.clone().chain(plains.clone()) {
            assert!(text.encode_utf16().count() <= format.max_units, "too long: {text}");
            assert!(format.markup == Markup::Source || !text.trim().is_empty());
            assert!(!broadcasts.iter().any(|word| text.contains(word)), "{text}");
        }
        if format.markup == Markup::Html {
            texts.clone().for_each(assert_balanced);
        }

        let visible = visible(source);
        for all in [String::from_iter(texts), String::from_iter(plains)] {
            assert!(format.markup != Markup::Source || chunks.is_empty() || all == *source);
            let mut shown: Vec<_> = ideographs(&all).filter(|c| visible.contains(c)).collect();
            // Bullets repeat the header before each cell.
            if format.tables == Tables::Bullets {
                shown = BTreeSet::from_iter(shown).into_iter().collect();
            }
            assert_eq!(String::from_iter(shown), String::from_iter(&visible), "{all}");
        }
    });
}

#[test]
fn nesting_without_end_is_shown_as_it_was_written() {
    let format = Format::new(Markup::Plain, 100_000_usize);
    for marker in ["> ", "- ", "1. "] {
        let source = format!("{}*a*{}", marker.repeat(5000), "\nb".repeat(5000));
        assert!(format.chunks(&source)[0].text == source, "{marker}");
        assert!(format.chunks(&format!("{}*a*", marker.repeat(20)))[0].text.ends_with(" a"));
    }
}
