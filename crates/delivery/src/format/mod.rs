//! Markdown as a chat platform takes it: rendered in its markup, and split to fit its messages.
//!
//! The source is parsed once into a flat document of styled text. That is divided into atoms, which
//! no cut may enter, and the atoms are packed into messages by what they cost once written.

mod atom;
mod document;
mod markup;
mod pack;
mod parse;
mod spoiler;
mod table;
mod writer;

use cheliped_types::{is_default, record, words};

/// The least limit that leaves room for text between the marks around it.
const MIN_UNITS: usize = 64;

record! {
    /// How a platform's messages are written.
    #[derive(Copy)]
    pub struct Format {
        /// The markup that messages are written in.
        markup: Markup,
        /// The most that a message holds, in UTF-16 units, after rendering and escaping.
        max_units: usize,
    } optional {
        /// How many lines a message should have at most.
        max_lines: Option<usize>,
        /// What becomes of tables.
        tables: Tables,
        /// Where messages are cut by preference.
        chunk_mode: ChunkMode,
    }
}

words! {
    /// A platform's way to write styles.
    pub enum Markup {
        /// None: the text is shown as it is.
        Plain = "plain",
        /// The Markdown as it was written, for a program to read. It is cut between any two characters.
        Source = "source",
        /// Telegram's HTML.
        Html = "html",
        /// Slack's.
        Mrkdwn = "mrkdwn",
        /// Discord's Markdown, which Matrix uses too.
        Markdown = "markdown",
    }

    /// What becomes of a table.
    #[derive(Default)]
    pub enum Tables {
        /// Aligned columns in a code block.
        #[default]
        Code = "code" | "block",
        /// A list item for each row.
        Bullets = "bullets",
        /// The table stays as it was written.
        Off = "off",
    }

    /// Where a long text is cut.
    #[derive(Default)]
    pub enum ChunkMode {
        /// At the last line end that fits, else the last space, else between two graphemes.
        #[default]
        Length = "length",
        /// Between paragraphs, as far as they fit.
        Newline = "newline",
    }
}

/// One message's worth of text.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Chunk {
    /// In the format's markup.
    pub text: String,
    /// The same without markup, for a platform that rejects `text`. It fits as well.
    pub plain: String,
}

impl Format {
    /// `markdown` as messages that each fit, with every style closed within its message.
    ///
    /// Blank text gives no messages. A `max_units` below 64 counts as 64.
    pub fn chunks(&self, markdown: &str) -> Vec<Chunk> {
        let format = Self { max_units: self.max_units.max(MIN_UNITS), ..*self };
        if format.markup == Markup::Source {
            return verbatim(markdown, format.max_units);
        }
        let document = parse::parse(markdown, format);
        pack::pack(atom::atoms(&document, format), format)
    }
}

/// `source` in pieces that give it back when joined.
fn verbatim(source: &str, max_units: usize) -> Vec<Chunk> {
    let mut rest = if source.trim().is_empty() { "" } else { source };
    let mut chunks = Vec::new();
    while !rest.is_empty() {
        let mut used = 0;
        let overflow = rest.char_indices().find(|(_, c)| {
            used += c.len_utf16();
            used > max_units
        });
        let (piece, after) = rest.split_at(overflow.map_or(rest.len(), |(at, _)| at));
        chunks.push(Chunk { text: piece.into(), plain: piece.into() });
        rest = after;
    }
    chunks
}

/// The length of `text` as the platforms count it.
fn units(text: &str) -> usize {
    text.chars().map(char::len_utf16).sum()
}
