//! From Markdown to a document: structure becomes lines and markers, and styles become marks.

use std::mem::discriminant;

use pulldown_cmark::{CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd};

use super::document::{Document, Mark};
use super::markup::is_web_address;
use super::spoiler::{Token, tokens};
use super::table::Table;
use super::{Format, Markup, Tables};

/// Lists nested deeper than this are indented no further.
const MAX_INDENT: usize = 8;
/// The parser visits every open quote and list for each line, so a source that nests further into
/// a line than this many bytes is shown as it was written.
const MAX_NESTING: usize = 256;

pub(super) fn parse(source: &str, format: Format) -> Document {
    let options =
        Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TABLES | Options::ENABLE_TASKLISTS;
    let mut builder = Builder::new(format);
    if source.split(['\n', '\r']).any(|line| nesting(line) > MAX_NESTING) {
        builder.text(source);
        return builder.document;
    }
    let mut tokens = tokens(Parser::new_ext(source, options).into_offset_iter()).into_iter();
    let mut cell_end = 0;
    while let Some(token) = tokens.next() {
        match token {
            Token::Event(Event::End(TagEnd::TableCell), range) => {
                cell_end = range.end;
                builder.end(TagEnd::TableCell);
            }
            Token::Event(Event::End(TagEnd::TableRow), range) => {
                if let Some(table) = &mut builder.table {
                    table.keep_surplus(source.get(cell_end..range.end).unwrap_or_default());
                }
                builder.end(TagEnd::TableRow);
            }
            Token::Event(Event::Start(Tag::Table(_)), range) if format.tables == Tables::Off => {
                builder.paragraph(source.get(range).unwrap_or_default().trim_end());
                tokens.find(|token| matches!(token, Token::Event(Event::End(TagEnd::Table), _)));
            }
            Token::Event(event, range) => {
                builder.event(event, source.get(range).unwrap_or_default())
            }
            Token::SpoilerStart => builder.spoiler = builder.open(Mark::Spoiler),
            Token::SpoilerEnd => builder.end_spoiler(),
        }
    }
    if builder.document.text.trim().is_empty() {
        builder.text(source);
    }
    builder.document
}

/// How many bytes of `line` the marks of quotes and list items take, with the blanks before them.
fn nesting(line: &str) -> usize {
    let mut rest = line;
    loop {
        let start = rest.trim_start_matches([' ', '\t']);
        let number = start.trim_start_matches(|c: char| c.is_ascii_digit());
        let item = start.strip_prefix(['-', '+', '*']).or(number.strip_prefix(['.', ')']));
        let item = item.filter(|after| after.starts_with([' ', '\t']));
        match start.strip_prefix('>').or(item) {
            Some(after) => rest = after,
            None => return line.len() - rest.len(),
        }
    }
}

/// What is left to do where an element ends.
enum Ending {
    Nothing,
    Close(Mark),
    Text(String),
    /// A link's label starts at this byte of the document.
    Link {
        start: usize,
        url: String,
        mark: Option<Mark>,
    },
    /// A table's cell starts at this byte of the document.
    Cell(usize),
}

struct Builder {
    format: Format,
    document: Document,
    marks: Vec<Mark>,
    spoiler: Option<Mark>,
    endings: Vec<Ending>,
    /// For each open list, its next number if it is ordered.
    lists: Vec<Option<u64>>,
    table: Option<Table>,
    /// The language of the open code block.
    fence: Option<String>,
    /// Whether the last thing written is a list item's marker.
    after_marker: bool,
    /// Whether the last word written is an address.
    in_address: bool,
}

impl Builder {
    fn new(format: Format) -> Self {
        Self {
            format,
            document: Document::default(),
            marks: Vec::new(),
            spoiler: None,
            endings: Vec::new(),
            lists: Vec::new(),
            table: None,
            fence: None,
            after_marker: false,
            in_address: false,
        }
    }

    fn event(&mut self, event: Event<'_>, source: &str) {
        match event {
            Event::Start(tag) => {
                let ending = self.start(tag, source);
                self.endings.push(ending);
            }
            Event::End(tag) => self.end(tag),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => match &self.fence {
                Some(language) => self.document.push(&text, &[self.fence_mark(language)], true),
                None => self.text(&text),
            },
            Event::Code(code) => self.code(&code),
            Event::SoftBreak | Event::HardBreak => self.text("\n"),
            Event::Rule => self.paragraph("———"),
            Event::TaskListMarker(done) => {
                self.text(if done { "☑ " } else { "☐ " });
                self.after_marker = true;
            }
            // Their extensions are off.
            Event::InlineMath(_) | Event::DisplayMath(_) | Event::FootnoteReference(_) => {}
        }
    }

    fn start(&mut self, tag: Tag<'_>, source: &str) -> Ending {
        match tag {
            Tag::Emphasis => return self.emphasis(Mark::Italic, source),
            Tag::Strong => return self.emphasis(Mark::Bold, source),
            Tag::Strikethrough => return self.emphasis(Mark::Strike, source),
            Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. } => {
                return self.link(link_type, &dest_url);
            }
            Tag::Heading { .. } => {
                self.start_paragraph();
                return self.open(Mark::Bold).map_or(Ending::Nothing, Ending::Close);
            }
            Tag::BlockQuote(_) => {
                self.start_block();
                return self.open(Mark::Quote).map_or(Ending::Nothing, Ending::Close);
            }
            Tag::TableCell => return Ending::Cell(self.document.text.len()),
            Tag::Paragraph | Tag::HtmlBlock => self.start_paragraph(),
            Tag::CodeBlock(kind) => {
                self.start_block();
                self.fence = Some(language(&kind).to_owned());
            }
            Tag::List(first) => {
                self.start_block();
                self.lists.push(first);
            }
            Tag::Item => self.item(),
            Tag::Table(alignments) => {
                self.start_block();
                self.table = Some(Table { alignments, rows: Vec::new() });
            }
            Tag::TableHead | Tag::TableRow => {
                if let Some(table) = &mut self.table {
                    table.rows.push(Vec::new());
                }
            }
            _ => {}
        }
        Ending::Nothing
    }

    fn end(&mut self, tag: TagEnd) {
        match self.endings.pop() {
            None | Some(Ending::Nothing) => {}
            Some(Ending::Close(mark)) => self.close(&mark),
            Some(Ending::Text(text)) => self.text(&text),
            Some(Ending::Link { start, url, mark }) => self.end_link(start, &url, mark),
            Some(Ending::Cell(start)) => {
                let cell = self.document.take(start).trim().to_owned();
                if let Some(row) = self.table.as_mut().and_then(|table| table.rows.last_mut()) {
                    row.push(cell);
                }
            }
        }
        match tag {
            TagEnd::CodeBlock => self.end_fence(),
            TagEnd::Table => self.end_table(),
            TagEnd::List(_) => _ = self.lists.pop(),
            TagEnd::BlockQuote(_) | TagEnd::Heading(_) | TagEnd::HtmlBlock => {}
            _ => return,
        }
        self.break_lines("\n");
    }

    /// Applies `mark` unless one of its kind is open, or marks would take over half of a message.
    fn open(&mut self, mark: Mark) -> Option<Mark> {
        let nested = self.marks.iter().any(|open| discriminant(open) == discriminant(&mark));
        if nested || self.table.is_some() || !self.affords(self.marks.iter().chain([&mark])) {
            return None;
        }
        self.marks.push(mark.clone());
        Some(mark)
    }

    fn close(&mut self, mark: &Mark) {
        self.marks.retain(|open| open != mark);
    }

    fn affords<'a>(&self, marks: impl IntoIterator<Item = &'a Mark>) -> bool {
        let cost: usize = marks.into_iter().map(|mark| self.format.markup.cost(mark)).sum();
        cost <= self.format.max_units / 2
    }

    fn end_spoiler(&mut self) {
        if let Some(mark) = self.spoiler.take() {
            self.close(&mark);
        }
    }

    fn emphasis(&mut self, mark: Mark, source: &str) -> Ending {
        // Underscores within an address, as in `/__init__.py`, are part of it.
        if self.in_address && source.starts_with('_') {
            let underscores = if mark == Mark::Bold { "__" } else { "_" };
            self.text(underscores);
            return Ending::Text(underscores.to_owned());
        }
        self.open(mark).map_or(Ending::Nothing, Ending::Close)
    }

    fn link(&mut self, kind: LinkType, url: &str) -> Ending {
        let markup = self.format.markup;
        if matches!(kind, LinkType::Autolink | LinkType::Email) {
            // On Discord, the brackets around an address turn its preview off.
            if is_web_address(url) && markup != Markup::Markdown {
                return Ending::Nothing;
            }
            self.text("<");
            return Ending::Text(">".to_owned());
        }
        self.indent();
        let mark = markup.link_target(url).and_then(|target| self.open(Mark::Link(target.into())));
        Ending::Link { start: self.document.text.len(), url: url.to_owned(), mark }
    }

    fn end_link(&mut self, start: usize, url: &str, mark: Option<Mark>) {
        if let Some(mark) = &mark {
            self.close(mark);
        }
        let label = self.document.since(start);
        if label == url || label.trim_end().is_empty() {
            self.document.take(start);
            self.text(url);
        } else if mark.is_none() && !url.is_empty() {
            self.text(&format!(" ({url})"));
        }
        self.in_address = false;
    }

    /// Telegram allows no style around code. Emphasis gives way to it; links and spoilers do not.
    fn code(&mut self, code: &str) {
        self.indent();
        let covered = self.marks.iter().any(|mark| matches!(mark, Mark::Link(_) | Mark::Spoiler));
        let ends_early = self.format.markup.is_punctuated() && code.contains('`');
        let mut marks = self.marks.clone();
        if !covered && !ends_early {
            marks.retain(Mark::is_block);
            marks.push(Mark::Code);
        }
        self.document.push(code, &marks, true);
        (self.after_marker, self.in_address) = (false, false);
    }

    /// A code block stands alone, outside any quote: not every platform can nest the two.
    fn fence_mark(&self, language: &str) -> Mark {
        let mark = Mark::Fence(language.into());
        if self.affords([&mark]) { mark } else { Mark::Fence("".into()) }
    }

    /// The last line end goes outside the block, which keeps it apart from a block right after.
    fn end_fence(&mut self) {
        self.fence = None;
        if let Some(code) = self.document.text.strip_suffix('\n') {
            self.document.take(code.len());
        }
    }

    fn end_table(&mut self) {
        let Some(table) = self.table.take() else { return };
        if self.format.tables == Tables::Bullets {
            self.text(&table.bullets());
        } else {
            self.document.push(&table.aligned(), &[self.fence_mark("")], true);
        }
    }

    fn item(&mut self) {
        self.break_lines("\n");
        let number = self.lists.pop().flatten();
        self.text(&number.map_or("• ".to_owned(), |number| format!("{number}. ")));
        self.lists.push(number.map(|number| number.saturating_add(1)));
        self.after_marker = true;
    }

    fn paragraph(&mut self, text: &str) {
        self.start_paragraph();
        self.text(text);
        self.break_lines("\n");
    }

    fn start_paragraph(&mut self) {
        if !self.after_marker {
            self.break_lines("\n\n");
        }
    }

    fn start_block(&mut self) {
        self.break_lines(if self.lists.is_empty() { "\n\n" } else { "\n" });
    }

    /// Adds line ends until the document ends with `ends`.
    fn break_lines(&mut self, ends: &str) {
        while !self.document.text.is_empty() && !self.document.text.ends_with(ends) {
            self.document.push("\n", &self.marks, false);
        }
        self.in_address = false;
    }

    fn indent(&mut self) {
        if self.document.text.ends_with('\n') {
            let indent = "  ".repeat(self.lists.len().min(MAX_INDENT));
            self.document.push(&indent, &self.marks, false);
        }
    }

    fn text(&mut self, text: &str) {
        self.indent();
        self.document.push(text, &self.marks, false);
        self.after_marker = false;
        self.in_address = match text.rsplit_once(char::is_whitespace) {
            Some((_, word)) => word.contains("://"),
            None => self.in_address || text.contains("://"),
        };
    }
}

/// The language that a fence names, if it is safe to repeat in any markup.
fn language<'a>(kind: &'a CodeBlockKind<'_>) -> &'a str {
    let CodeBlockKind::Fenced(info) = kind else { return "" };
    let name = info.split([' ', ',']).next().unwrap_or_default();
    let safe = name.chars().all(|c| c.is_ascii_alphanumeric() || "#+-._".contains(c));
    if safe && name.len() <= 32 { name } else { "" }
}
