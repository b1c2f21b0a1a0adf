//! Rendering and cutting Markdown, for every markup.

use cheliped_delivery::Markup::{Html, Markdown, Mrkdwn, Plain};
use cheliped_delivery::{Chunk, ChunkMode, Format, Markup, Tables};

const MARKUPS: [Markup; 4] = [Plain, Html, Mrkdwn, Markdown];

fn format(markup: Markup, max_units: usize) -> Format {
    Format::new(markup, max_units)
}

fn texts(format: Format, source: &str) -> Vec<String> {
    check(format, source).into_iter().map(|chunk| chunk.text).collect()
}

/// The chunks of `source`, each of which fits and is well formed.
fn check(format: Format, source: &str) -> Vec<Chunk> {
    let chunks = format.chunks(source);
    assert_eq!(chunks.is_empty(), source.trim().is_empty());
    for Chunk { text, plain, .. } in &chunks {
        for text in [text, plain] {
            assert!(!text.trim().is_empty());
            assert!(text.encode_utf16().count() <= format.max_units, "too long: {text}");
            match format.markup {
                Mrkdwn => assert!(!text.contains("<!here"), "{text}"),
                Markdown => assert!(!text.contains("@everyone"), "{text}"),
                _ => {}
            }
        }
        match format.markup {
            Html => check_html(text),
            Mrkdwn => {
                assert_eq!(text.lines().filter(|line| *line == "```").count() % 2, 0, "{text}");
            }
            Markdown => check_markdown(text),
            _ => assert_eq!(text, plain),
        }
    }
    chunks
}

/// Accepts only the tags, nestings and entities that Telegram does.
fn check_html(html: &str) {
    let mut open: Vec<&str> = Vec::new();
    let mut rest = html;
    while let Some((text, after)) = rest.split_once('<') {
        assert!(!text.contains('>'), "{html}");
        let (tag, after) = after.split_once('>').expect(html);
        rest = after;
        if let Some(name) = tag.strip_prefix('/') {
            assert_eq!(open.pop(), Some(name), "{html}");
            continue;
        }
        let (name, attribute) = tag.split_once(' ').unwrap_or((tag, ""));
        let allowed = match (name, attribute.split('"').collect::<Vec<_>>().as_slice()) {
            ("pre" | "blockquote", [""]) => open.is_empty(),
            ("code", [""]) => open.is_empty() || open == ["blockquote"],
            ("code", ["class=", _, ""]) => open == ["pre"],
            ("b" | "i" | "s" | "tg-spoiler", [""]) | ("a", ["href=", _, ""]) => {
                !open.iter().any(|outer| [name, "pre", "code"].contains(outer))
            }
            _ => false,
        };
        assert!(allowed, "<{tag}> in {html}");
        open.push(name);
    }
    assert!(open.is_empty() && !rest.contains('>'), "{html}");
    for entity in html.split('&').skip(1) {
        assert!(["amp;", "lt;", "gt;"].iter().any(|name| entity.starts_with(name)), "{html}");
    }
}

/// Outside escapes, code and addresses, every delimiter has its partner.
fn check_markdown(text: &str) {
    let parts: Vec<_> = text.split("```").collect();
    assert_eq!(parts.len() % 2, 1, "{text}");
    // A bare address takes in whatever touches it, unescaped.
    for prose in parts.into_iter().step_by(2).filter(|prose| !prose.contains("://")) {
        let mut delimiters = String::new();
        let mut characters = prose.chars();
        while let Some(c) = characters.next() {
            match c {
                '\\' => assert!(characters.next().is_some(), "{text}"),
                '`' => assert!(characters.any(|c| c == '`'), "{text}"),
                _ => delimiters.push(c),
            }
        }
        for delimiter in ["*", "~~", "||"] {
            assert_eq!(delimiters.matches(delimiter).count() % 2, 0, "{text}");
        }
    }
}

#[test]
fn each_construct_is_written_in_the_platforms_markup() {
    let mixed = "a < b & <x@example.com> **bold** [t](https://example.com)";
    let cases = [
        (Plain, mixed, "a < b & <x@example.com> bold t (https://example.com)"),
        (
            Html,
            mixed,
            "a &lt; b &amp; &lt;x@example.com&gt; <b>bold</b> <a href=\"https://example.com\">t</a>",
        ),
        (Mrkdwn, mixed, "a &lt; b &amp; &lt;x@example.com&gt; *bold* <https://example.com|t>"),
        (Markdown, mixed, mixed),
        (
            Html,
            "`a<b` `c` [n](https://e.com/?a=1&b=\"2)",
            "<code>a&lt;b</code> <code>c</code> <a href=\"https://e.com/?a=1&amp;b=%222\">n</a>",
        ),
        (Html, "# T\none\ntwo", "<b>T</b>\n\none\ntwo"),
        (Html, "**a `b` c**", "<b>a</b> <code>b</code> <b>c</b>"),
        (Html, "||a *b* `c`|| x || y || z", "<tg-spoiler>a <i>b</i> c</tg-spoiler> x || y || z"),
        (
            Html,
            "> a\n> > b\n\n> c",
            "<blockquote>a\n\nb</blockquote>\n\n<blockquote>c</blockquote>",
        ),
        (
            Html,
            "```rust\n  a\n```\n```\nb",
            "<pre><code class=\"language-rust\">  a</code></pre>\n\n<pre>b</pre>",
        ),
        (Html, "<b>x</b> [a](javascript:b)", "&lt;b&gt;x&lt;/b&gt; a (javascript:b)"),
        (
            Html,
            "![cat](https://e.com/c) ![](https://e.com/d)",
            "<a href=\"https://e.com/c\">cat</a> https://e.com/d",
        ),
        (Mrkdwn, "> *a\n> b* ~~c~~", "> _a_\n> _b_ ~c~"),
        (Mrkdwn, "<@U1> <#C2|x> <!here> `<@U1>`", "<@U1> <#C2|x> &lt;!here&gt; `&lt;@U1&gt;`"),
        (Markdown, "\\# a_b \\*c\\* <:a_b:1> <@2>", "\\# a\\_b \\*c\\* <:a_b:1> <@2>"),
        (Markdown, "@everyone @here <@&1>", "@\u{200b}everyone @\u{200b}here <\u{200b}@&1>"),
        (Markdown, "https://e.com/a_b/__init__.py", "https://e.com/a_b/__init__.py"),
        (Markdown, "````\n```\n````", "```\n``\u{200b}`\n```"),
        (Plain, "3. a\n   - [x] b\n     c\n4. d\n\ne", "3. a\n  • ☑ b\n    c\n4. d\n\ne"),
        (Plain, "a|b\n-|-\nc|d|e|\nf", "a | b\n--+------\nc | d | e\nf |"),
        (Plain, "---", "———"),
        (Plain, "[a]: https://e.com", "[a]: https://e.com"),
    ];
    for (markup, source, expected) in cases {
        assert_eq!(texts(format(markup, 4000), source), [expected], "{markup}: {source}");
    }
}

#[test]
fn tables_follow_their_setting() {
    let source = "| Name | N |\n|-|-:|\n| 日本語 | 1 |\n| a | 22 |";
    let cases = [
        (Tables::Code, "<pre>Name   |  N\n-------+---\n日本語 |  1\na      | 22</pre>"),
        (Tables::Bullets, "• Name: 日本語; N: 1\n• Name: a; N: 22"),
        (Tables::Off, source),
    ];
    for (tables, expected) in cases {
        assert_eq!(texts(format(Html, 4000).tables(tables), source), [expected]);
    }
}

#[test]
fn cuts_fall_on_the_best_boundary_and_styles_carry_over() {
    let [a, b, c] = ["a", "b", "c"].map(|letter| letter.repeat(25));
    let family = "👨‍👩‍👧‍👦";
    let small = format(Markdown, 64);
    let cases = [
        (small, format!("{a}\n\n{b}\n{c}"), [format!("{a}\n\n{b}"), c.clone()]),
        (
            small.chunk_mode(ChunkMode::Newline),
            format!("{a}\n\n{b}\n{c}"),
            [a.clone(), format!("{b}\n{c}")],
        ),
        (small, format!("{a}\n{b} {c}"), [a.clone(), format!("{b} {c}")]),
        (small, format!("**{a} {b} {c}**"), [format!("**{a} {b}**"), format!("**{c}**")]),
        (
            small,
            format!("```c\n{a}\n{b}\n  {c}"),
            [format!("```c\n{a}\n{b}\n```"), format!("```c\n  {c}\n```")],
        ),
        (small, family.repeat(6), [family.repeat(5), family.into()]),
        (
            small,
            format!("{a}{b}<@123456789012345678>"),
            [format!("{a}{b}"), "<@123456789012345678>".into()],
        ),
        (
            small,
            format!("[x](https://e.com/{a}{b}{c})"),
            [format!("x (https://e.com/{a}{}", "b".repeat(22)), format!("bbb{c})")],
        ),
        (small.max_lines(2), "a\nb\nc".into(), ["a\nb".into(), "c".into()]),
    ];
    for (format, source, expected) in cases {
        assert_eq!(texts(format, &source), expected, "{source}");
    }
}

#[test]
fn a_long_mixed_reply_fits_in_few_messages() {
    let source = format!(
        "{}\n\n```rust\n{}```\n\n| Q | R |\n|-|-|\n{}",
        "Q & 🦀 中文 && ".repeat(200),
        "if Q && b < c { d }\n".repeat(250),
        "| Q | 🦀 & |\n".repeat(120),
    );
    for (markup, limit) in [(Html, 4096), (Mrkdwn, 8000), (Markdown, 2000), (Plain, 4000)] {
        let texts = texts(format(markup, limit), &source);
        let all = texts.concat();
        for kept in ["Q", "🦀", "中文"] {
            assert_eq!(all.matches(kept).count(), source.matches(kept).count());
        }
        assert!(texts.len() <= all.encode_utf16().count() / limit + 2);
    }
}

#[test]
fn huge_and_deeply_nested_input_is_handled() {
    let pieces = [">", "[", "![", "- ", "*a ", "||a", "<@", "\u{301}", "🇩", "http://a", "a\n"];
    for piece in pieces {
        check(format(Markdown, 2000), &format!("{}x", piece.repeat(100_000 / piece.len())));
    }
    check(format(Html, 4000), &"some **bold** & text\n".repeat(5_000));
}

/// Syntax and awkward text, from which the random sources are drawn.
const PIECES: &[&str] = &[
    " ",
    " ",
    " ",
    "\n",
    "\n",
    "\n\n",
    "\r\n",
    "\t",
    "    ",
    "*",
    "**",
    "_",
    "~~",
    "||",
    "`",
    "\\",
    "\n```\n",
    "\n```rust\n",
    "\n> ",
    "\n- ",
    "\n  - ",
    "\n1. ",
    "\n- [ ] ",
    "\n# ",
    "\n---\n",
    "[",
    "![",
    "]",
    "](https://e.com/?a&b)",
    "](x:y)",
    " https://e.com/a_b ",
    "<",
    ">",
    "&",
    "\"",
    "<b>",
    "&lt;",
    "<!here>",
    "@everyone",
    "<@U1>",
    "<@1>",
    "🦀",
    "👨‍👩‍👧‍👦",
    "e\u{301}",
    "\u{301}",
    "\u{a0}",
    "\n\n|a|b|\n|-|-|\n|",
];

#[test]
fn any_markdown_is_cut_without_loss() {
    // No syntax consumes an ideograph, so all of them must arrive, in order.
    let ideographs =
        |text: &str| -> String { text.matches(|c| ('一'..='龥').contains(&c)).collect() };
    for seed in 0..150 {
        // The harness shows this only on failure, where the last line names the seed.
        println!("seed {seed}");
        let mut random = fastrand::Rng::with_seed(seed);
        let mut source = String::new();
        for _ in 0..random.usize(..120) {
            let piece = random.choice(PIECES).unwrap();
            source.push_str(&piece.repeat(if random.u8(..40) == 0 { 70 } else { 1 }));
            // What follows a fence on its line is not text.
            if random.bool() && !source.lines().last().is_some_and(opens_fence) {
                source.extend((0..random.usize(..12)).map(|_| random.char('一'..='龥')));
            }
        }
        for markup in MARKUPS {
            for mode in [ChunkMode::Length, ChunkMode::Newline] {
                let format = format(markup, random.usize(64..300))
                    .chunk_mode(mode)
                    .tables(random.choice([Tables::Code, Tables::Bullets, Tables::Off]).unwrap())
                    .max_lines(random.bool().then(|| random.usize(..20)));
                let chunks = check(format, &source);
                let text: String = chunks.iter().map(|chunk| ideographs(&chunk.text)).collect();
                let plain: String = chunks.iter().map(|chunk| ideographs(&chunk.plain)).collect();
                assert_eq!(text, ideographs(&source), "{format:?} {source:?}");
                assert_eq!(plain, text);
            }
        }
    }
}

fn opens_fence(line: &str) -> bool {
    line.contains("```") || line.contains("~~~")
}

#[test]
fn source_is_only_cut() {
    let source = "# 🦀 *a*\n".repeat(20);
    let pieces = texts(format(Markup::Source, 64), &source);
    assert_eq!((pieces.len(), pieces.concat()), (3, source));
    assert!(texts(format(Markup::Source, 64), " \n").is_empty());
}
