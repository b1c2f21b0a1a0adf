//! A rich message as Markdown. A kind of block or of text that is not known here still gives its words.

use serde::Deserialize;

use super::address::Bot;
use super::content::{File, Location, PhotoSize, Shown, largest};
use super::message::User;
use crate::table;

const MAX_COLSPAN: usize = 20;

#[derive(Deserialize)]
pub(super) struct RichMessage {
    blocks: Vec<Node>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Rich {
    Text(String),
    Several(Vec<Rich>),
    Node(Box<Node>),
}

/// A block, a styled stretch of text, a list's item, a table's cell, a caption or a button.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Node {
    r#type: String,
    #[serde(alias = "expression", alias = "alternative_text", alias = "summary", alias = "button")]
    text: Option<Rich>,
    #[serde(alias = "buttons")]
    blocks: Vec<Node>,
    items: Vec<Node>,
    cells: Vec<Vec<Node>>,
    caption: Option<Rich>,
    credit: Option<Rich>,
    label: String,
    has_checkbox: bool,
    is_checked: bool,
    colspan: usize,
    language: String,
    url: Option<String>,
    username: Option<String>,
    user: Option<User>,
    location: Option<Location>,
    photo: Vec<PhotoSize>,
    #[serde(alias = "animation", alias = "audio", alias = "video", alias = "voice_note")]
    document: Option<File>,
}

struct Reader<'a> {
    bot: &'a Bot,
    shown: &'a mut Shown,
}

impl RichMessage {
    pub(super) fn show(&self, bot: &Bot, shown: &mut Shown) {
        let words = Reader { bot, shown }.blocks(&self.blocks, "\n\n");
        if !words.is_empty() {
            shown.words = words;
        }
    }
}

impl Reader<'_> {
    fn blocks(&mut self, blocks: &[Node], gap: &str) -> String {
        let texts = blocks.iter().map(|block| self.node(block));
        Vec::from_iter(texts.filter(|text| !text.is_empty())).join(gap)
    }

    fn text(&mut self, text: Option<&Rich>) -> String {
        match text {
            None => String::new(),
            Some(Rich::Text(text)) => text.clone(),
            Some(Rich::Several(parts)) => parts.iter().map(|part| self.text(Some(part))).collect(),
            Some(Rich::Node(node)) => self.node(node),
        }
    }

    fn node(&mut self, node: &Node) -> String {
        self.shown
            .files
            .extend(largest(&node.photo).or(node.document.as_ref().map(File::incoming)));
        self.shown.mentions_us |= node.user.as_ref().is_some_and(|user| user.id == self.bot.id)
            || node
                .username
                .as_ref()
                .is_some_and(|name| self.bot.is_named(name.trim_start_matches('@')));
        let parts = [
            self.text(node.text.as_ref()),
            self.blocks(&node.blocks, "\n"),
            self.blocks(&node.items, "\n"),
            self.table(&node.cells),
            node.location.as_ref().map(|it| format!("[{}]", it.label())).unwrap_or_default(),
            self.text(node.caption.as_ref()),
            self.text(node.credit.as_ref()),
        ];
        let text = Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("\n");
        match (node.r#type.as_str(), &node.url) {
            (_, Some(url)) => format!("[{text}]({url})"),
            _ if !node.label.is_empty() || node.has_checkbox => {
                let mark = match (node.has_checkbox, node.is_checked) {
                    (false, _) => "",
                    (true, false) => "[ ] ",
                    (true, true) => "[x] ",
                };
                format!("{} {mark}{}", node.label, text.replace('\n', "\n  "))
            }
            ("heading", _) => format!("## {text}"),
            ("pre", _) => format!("```{}\n{text}\n```", node.language),
            ("code", _) => format!("`{text}`"),
            ("strikethrough", _) => format!("~~{text}~~"),
            ("divider", _) => "---".into(),
            ("blockquote" | "expandable_blockquote" | "pullquote", _) => {
                format!("> {}", text.replace('\n', "\n> "))
            }
            _ => text,
        }
    }

    fn table(&mut self, rows: &[Vec<Node>]) -> String {
        let mut row = |cells: &Vec<Node>| {
            let mut texts = Vec::new();
            for cell in cells {
                texts.push(self.node(cell));
                texts.extend((1..cell.colspan.min(MAX_COLSPAN)).map(|_| String::new()));
            }
            texts
        };
        table::markdown(rows.iter().map(&mut row)).trim_end().into()
    }
}
