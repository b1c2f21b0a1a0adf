//! Markdown, rendered and cut for every platform.

use std::collections::BTreeSet;

use cheliped_delivery::{Chunk, ChunkMode, Format, Markup, Tables};
use cheliped_strategies::{check, sometimes_damaged, soup};
use proptest::array::uniform4;
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use pulldown_cmark::{Event, Options, Parser};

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
/// What starts the first line of a container, and each later line.
const CONTAINERS: &[[&str; 2]] =
    &[["> ", "\n> "], ["- ", "\n  "], ["7. ", "\n   "], ["- [x] ", "\n  "]];
const FIXED_BLOCKS: &[&str] = &["# 字", "---", "[r]: https://e.com/r", "    字", "<div>\n字"];

fn inline(depth: u8) -> BoxedStrategy<String> {
    let mut part = soup(PIECES, 4);
    if depth > 0 {
        let span = (select(SPANS), inline(depth - 1))
            .prop_map(|([open, close], inner)| format!("{open}字{inner}字{close}"));
        part = prop_oneof![part, span].boxed();
    }
    vec(part, 1..4).prop_map(|parts| parts.concat()).boxed()
}

fn blocks(depth: u8) -> BoxedStrategy<String> {
    let fence = (select(vec!["", "rust"]), inline(1))
        .prop_map(|(language, code)| format!("```{language}\n{code}\n```"));
    let table = uniform4(inline(1).prop_map(|cell| cell.replace('\n', "")))
        .prop_map(|[a, b, c, d]| format!("|字|{a}|\n|:-:|-:|\n|{b}|{c}|\n{d}"));
    let mut block = prop_oneof![
        3 => inline(3),
        1 => select(FIXED_BLOCKS).prop_map(String::from),
        1 => fence,
        1 => table,
    ]
    .boxed();
    if depth > 0 {
        let container = (select(CONTAINERS), blocks(depth - 1))
            .prop_map(|([first, later], inner)| format!("{first}{}", inner.replace('\n', later)));
        block = prop_oneof![3 => block, 1 => container].boxed();
    }
    let block = (block, select(vec!["\n", "\n\n"])).prop_map(|(block, end)| block + end);
    vec(block, 1..4).prop_map(|blocks| blocks.concat()).boxed()
}

/// Markdown in which no ideograph occurs twice.
fn source() -> impl Strategy<Value = String> {
    sometimes_damaged(blocks(3), PIECES).prop_map(|source| {
        let mut numbered = '一'..='龥';
        source.chars().map(|c| if c == WORD { numbered.next().unwrap() } else { c }).collect()
    })
}

fn format() -> impl Strategy<Value = Format> {
    use Markup::{Html, Markdown, Mrkdwn, Plain, Source};
    let markup = select(vec![Plain, Source, Html, Html, Mrkdwn, Mrkdwn, Markdown, Markdown]);
    let max_units = prop_oneof![1 => 2000..2030_usize, 1 => 100..130_usize, 2 => 64..94_usize];
    let mode = select(vec![ChunkMode::Length, ChunkMode::Newline]);
    let tables = select(vec![Tables::Code, Tables::Bullets, Tables::Off]);
    (markup, max_units, mode, tables, option::of(0..20_usize)).prop_map(
        |(markup, max_units, mode, tables, max_lines)| {
            Format::new(markup, max_units).chunk_mode(mode).tables(tables).max_lines(max_lines)
        },
    )
}

fn ideographs(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|c| ('一'..='龥').contains(c))
}

/// The ideographs that a reader of the Markdown sees, as against those in a title or a fence's first line.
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
    check(400, (format(), source()), |(format, source)| {
        let chunks = format.chunks(&source);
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

        let visible = visible(&source);
        for all in [String::from_iter(texts), String::from_iter(plains)] {
            assert!(format.markup != Markup::Source || chunks.is_empty() || all == source);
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
