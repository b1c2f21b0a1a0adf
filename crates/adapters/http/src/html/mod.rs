//! From HTML to what a reader would see. It builds no tree, so no nesting can make it slow or deep.

mod table;

use html5gum::{DefaultEmitter, StartTag, Token, Tokenizer};
use reqwest::Url;

use self::table::Table;

/// Elements whose content is not the page's text. None has an optional end tag.
const UNSEEN: [&str; 9] =
    ["footer", "iframe", "nav", "noscript", "script", "select", "style", "svg", "template"];
/// A short link can resolve to a long URL, so links are dropped once the text is this long.
const MAX_LINKED_BYTES: usize = 4 << 20;
const MAX_TABLES: usize = 64;

/// The text of `html`, without any markup.
pub fn to_text(html: &str) -> String {
    render(html, Writer::default())
}

/// The text of `html` as Markdown. A relative link leads from `base`, and is dropped without one.
///
/// ```
/// let html = r#"<h1>News</h1><p>See <a href="https://example.com/">this</a>.<blockquote>Old"#;
/// let markdown = cheliped_http::html::to_markdown(html, None);
/// assert_eq!(markdown, "# News\n\nSee [this](https://example.com/).\n\n> Old");
/// ```
pub fn to_markdown(html: &str, base: Option<&Url>) -> String {
    render(html, Writer { is_markdown: true, base: base.cloned(), ..Writer::default() })
}

fn render(html: &str, mut writer: Writer) -> String {
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    // The unseen element that is open, and how many of its name are.
    let mut unseen = "";
    let mut depth = 0_usize;
    for token in Tokenizer::new_with_emitter(html, emitter).flatten() {
        match token {
            Token::StartTag(tag) if depth > 0 => {
                depth += usize::from(tag.name == unseen.as_bytes() && !tag.self_closing);
            }
            Token::EndTag(tag) if depth > 0 => depth -= usize::from(tag.name == unseen.as_bytes()),
            Token::StartTag(tag) => match UNSEEN.iter().find(|name| tag.name == name.as_bytes()) {
                Some(name) => (unseen, depth) = (name, usize::from(!tag.self_closing)),
                None => writer.open(&tag),
            },
            Token::EndTag(tag) => writer.close(&tag.name),
            Token::String(text) if depth == 0 => writer.text(&String::from_utf8_lossy(&text)),
            _ => {}
        }
    }
    writer.close_link();
    writer.out
}

/// What separates two pieces of text. The widest that was asked for between them is written.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Gap {
    #[default]
    None,
    Space,
    Line,
    Paragraph,
}

#[derive(Default)]
struct Writer {
    out: String,
    is_markdown: bool,
    base: Option<Url>,
    is_preformatted: bool,
    /// How many quotations are open.
    quotes: usize,
    gap: Gap,
    /// Starts the next text, so that an empty heading or item leaves nothing.
    marker: &'static str,
    link: Option<Link>,
    /// The open tables, the innermost last.
    tables: Vec<Table>,
}

struct Link {
    url: Url,
    has_text: bool,
}

impl Writer {
    fn open(&mut self, tag: &StartTag<()>) {
        let attribute =
            |name: &str| Some(String::from_utf8_lossy(tag.attributes.get(name.as_bytes())?));
        self.gap = self.gap.max(self.gap_around(&tag.name));
        let span = |name| attribute(name).and_then(|it| it.trim().parse().ok()).unwrap_or(1);
        match tag.name.as_slice() {
            b"table" if self.tables.len() < MAX_TABLES => self.tables.push(Table::default()),
            b"tr" => self.tables.last_mut().into_iter().for_each(Table::start_row),
            b"td" | b"th" => {
                if let Some(table) = self.tables.last_mut() {
                    table.start_cell(span("colspan"), span("rowspan"));
                }
            }
            b"li" => self.marker = "- ",
            b"blockquote" if self.is_markdown => self.quotes += 1,
            b"img" => self.text(&attribute("alt").unwrap_or_default()),
            b"pre" => {
                self.markup("```\n");
                self.is_preformatted = true;
            }
            b"code" if !self.is_preformatted => self.markup("`"),
            b"a" if self.is_markdown
                && !self.is_preformatted
                && self.out.len() < MAX_LINKED_BYTES =>
            {
                self.close_link();
                let href = attribute("href").filter(|href| !href.starts_with('#'));
                let url = href
                    .and_then(|href| Url::options().base_url(self.base.as_ref()).parse(&href).ok());
                let url = url.filter(|url| matches!(url.scheme(), "http" | "https" | "mailto"));
                self.link = url.map(|url| Link { url, has_text: false });
            }
            b"h1" if self.is_markdown => self.marker = "# ",
            b"h2" if self.is_markdown => self.marker = "## ",
            [b'h', b'3'..=b'6'] if self.is_markdown => self.marker = "### ",
            _ => {}
        }
    }

    fn close(&mut self, name: &[u8]) {
        match name {
            b"a" => self.close_link(),
            b"table" => drop(self.tables.pop()),
            b"tr" => self.tables.last_mut().into_iter().for_each(|table| table.cell = None),
            b"blockquote" => self.quotes = self.quotes.saturating_sub(1),
            b"li" | [b'h', b'1'..=b'6'] => self.marker = "",
            b"code" if self.is_markdown && !self.is_preformatted => self.out.push('`'),
            b"pre" => {
                self.markup(if self.out.ends_with('\n') { "```" } else { "\n```" });
                self.is_preformatted = false;
            }
            _ => {}
        }
        self.gap = self.gap.max(self.gap_around(name));
    }

    /// A row stays on one line, unless its table lays out a page with headings, lists or tables.
    fn gap_around(&self, element: &[u8]) -> Gap {
        let is_in_cell = self.tables.last().is_some_and(|table| table.cell.is_some());
        match element {
            b"br" | b"div" | b"p" if is_in_cell => Gap::Space,
            _ => gap_around(element),
        }
    }

    fn close_link(&mut self) {
        if let Some(link) = self.link.take().filter(|link| link.has_text) {
            self.out.extend(["](", link.url.as_str(), ")"]);
        }
    }

    fn text(&mut self, text: &str) {
        if self.is_preformatted {
            return self.write(text);
        }
        for (index, word) in text.split(char::is_whitespace).enumerate() {
            if index > 0 {
                self.gap = self.gap.max(Gap::Space);
            }
            self.write(word);
        }
    }

    fn markup(&mut self, markup: &str) {
        if self.is_markdown {
            self.write(markup);
        }
    }

    fn write(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        let table = self.tables.last_mut();
        let (continues_row, separators) =
            table.map_or((false, 0), |table| (table.has_text(), table.take_separators()));
        self.out += match std::mem::take(&mut self.gap) {
            _ if continues_row && separators > 0 => " ",
            _ if self.out.is_empty() => "",
            Gap::None => "",
            Gap::Space => " ",
            Gap::Line => "\n",
            Gap::Paragraph => "\n\n",
        };
        if self.quotes > 0 && (self.out.is_empty() || self.out.ends_with('\n')) {
            self.out += "> ";
        }
        // A few bytes of a page can ask for many.
        let separators =
            if self.out.len() < MAX_LINKED_BYTES { separators } else { separators.min(1) };
        self.out += &"| ".repeat(separators);
        self.out += std::mem::take(&mut self.marker);
        if let Some(link) = self.link.as_mut().filter(|link| !link.has_text) {
            link.has_text = true;
            self.out.push('[');
        }
        self.out += text;
    }
}

fn gap_around(element: &[u8]) -> Gap {
    match element {
        b"td" | b"th" => Gap::Space,
        b"br" | b"caption" | b"dd" | b"div" | b"dt" | b"figcaption" | b"li" | b"summary"
        | b"tr" => Gap::Line,
        b"article"
        | b"aside"
        | b"blockquote"
        | b"dl"
        | b"figure"
        | b"form"
        | b"header"
        | b"hr"
        | b"main"
        | b"ol"
        | b"p"
        | b"pre"
        | b"section"
        | b"table"
        | b"title"
        | b"ul"
        | [b'h', b'1'..=b'6'] => Gap::Paragraph,
        _ => Gap::None,
    }
}
