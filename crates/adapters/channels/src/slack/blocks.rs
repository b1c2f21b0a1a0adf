//! What a message shows besides its text: tables, cards and the messages that it forwards.

use cheliped_delivery::IncomingFile;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::text::readable;
use crate::table;

/// Any value of Block Kit. A kind of block that is not known here still gives its words.
#[derive(Default, Deserialize)]
#[serde(untagged)]
pub(super) enum Node {
    Text(String),
    Number(f64),
    Several(Vec<Node>),
    Block(Box<Block>),
    #[default]
    #[serde(deserialize_with = "ignore")]
    Nothing,
}

fn ignore<'de, D: serde::Deserializer<'de>>(input: D) -> Result<(), D::Error> {
    IgnoredAny::deserialize(input).map(drop)
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Block {
    r#type: String,
    title: Node,
    subtitle: Node,
    label: Node,
    text: Node,
    body: Node,
    description: Node,
    caption: Node,
    alt_text: Node,
    value: Node,
    #[serde(alias = "child_blocks", alias = "tasks", alias = "block", alias = "items")]
    elements: Node,
    fields: Node,
    details: Node,
    output: Node,
    rows: Node,
    #[serde(alias = "series", alias = "segments", alias = "data")]
    chart: Node,
    url: Option<String>,
    user_id: Option<String>,
    channel_id: Option<String>,
    name: Option<String>,
}

/// A card, a pasted table, a forwarded message or a link's preview.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Attachment {
    is_share: bool,
    is_msg_unfurl: bool,
    is_app_unfurl: bool,
    from_url: Option<IgnoredAny>,
    author_name: Option<String>,
    pretext: String,
    title: String,
    text: String,
    fields: Node,
    blocks: Vec<Node>,
    message_blocks: Vec<Shared>,
    footer: String,
    fallback: String,
    pub(super) files: Vec<File>,
}

#[derive(Deserialize)]
struct Shared {
    message: Attachment,
}

#[derive(Deserialize)]
pub(super) struct File {
    url_private: Option<String>,
    name: Option<String>,
    mimetype: Option<String>,
}

impl File {
    /// The file, or a line that says why there is none.
    pub(super) fn incoming(&self) -> Result<IncomingFile, String> {
        let url = self.url_private.as_ref().ok_or("[A file that the app is not shown]")?;
        Ok(IncomingFile::new(url, self.name.clone(), self.mimetype.clone()))
    }
}

/// The words of a message with `text` and `blocks`. Rich text only repeats `text`.
pub(super) fn words<'a>(text: &str, blocks: impl IntoIterator<Item = &'a Node>) -> String {
    let text = readable(text);
    let is_repeat = |node: &&Node| {
        !text.is_empty() && matches!(node, Node::Block(it) if it.r#type == "rich_text")
    };
    let more = blocks.into_iter().filter(|node| !is_repeat(node)).map(|node| node.words("\n"));
    let more = Vec::from_iter(more.filter(|words| *words != text));
    joined([text].into_iter().chain(more), "\n")
}

pub(super) fn joined(parts: impl IntoIterator<Item = String>, gap: &str) -> String {
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(gap)
}

impl Attachment {
    /// Nothing for a link's preview, which is the page's words and not the sender's.
    pub(super) fn words(&self) -> String {
        let is_forward = self.is_share || self.is_msg_unfurl;
        if !is_forward && (self.is_app_unfurl || self.from_url.is_some()) {
            return String::new();
        }
        let blocks =
            self.blocks.iter().chain(self.message_blocks.iter().flat_map(|it| &it.message.blocks));
        let parts = [
            readable(&self.pretext),
            readable(&self.title),
            words(&self.text, blocks),
            self.fields.words("\n"),
            readable(if is_forward { "" } else { &self.footer }),
        ];
        let body = Some(joined(parts, "\n"))
            .filter(|it| !it.is_empty())
            .unwrap_or_else(|| readable(&self.fallback));
        let author = self.author_name.as_deref().unwrap_or("someone");
        joined(
            is_forward.then(|| format!("[Forwarded from {author:?}]")).into_iter().chain([body]),
            "\n",
        )
    }
}

impl Node {
    fn parts(&self) -> &[Self] {
        match self {
            Self::Several(parts) => parts,
            one => std::slice::from_ref(one),
        }
    }

    fn words(&self, gap: &str) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Number(number) => number.to_string(),
            Self::Several(parts) => joined(parts.iter().map(|part| part.words("\n")), gap),
            Self::Block(block) => block.words(),
            Self::Nothing => String::new(),
        }
    }
}

impl Block {
    fn words(&self) -> String {
        let text = self.text.words("");
        match self.r#type.as_str() {
            "text" | "raw_text" | "markdown" => text,
            "mrkdwn" | "plain_text" => readable(&text),
            "raw_number" if text.is_empty() => self.value.words(""),
            "raw_number" | "button" => text,
            "user" => format!("<@{}>", self.user_id.as_deref().unwrap_or_default()),
            "channel" => format!("<#{}>", self.channel_id.as_deref().unwrap_or_default()),
            "emoji" => format!(":{}:", self.name.as_deref().unwrap_or_default()),
            "rich_text_section" | "rich_text_quote" => self.elements.words(""),
            "rich_text_preformatted" => format!("```\n{}\n```", self.elements.words("")),
            "rich_text_list" => format!("- {}", self.elements.words("\n- ")),
            "table" | "data_table" => {
                let cells = |row: &Node| row.parts().iter().map(|cell| cell.words(" ")).collect();
                let table = table::markdown(self.rows.parts().iter().map(cells));
                joined([self.caption.words(""), table.trim_end().into()], "\n")
            }
            // A field of a card, or a point of a chart.
            "" if !matches!(self.value, Node::Nothing) => joined(
                [&self.title, &self.label, &self.value].map(|it| readable(&it.words(""))),
                ": ",
            ),
            _ => {
                let own = [
                    &self.title,
                    &self.subtitle,
                    &self.label,
                    &self.text,
                    &self.body,
                    &self.description,
                ];
                let inner =
                    [&self.alt_text, &self.fields, &self.elements, &self.details, &self.output];
                let parts = own.into_iter().chain(inner).chain([&self.rows, &self.chart]);
                let words = joined(
                    self.name.clone().into_iter().chain(parts.map(|it| it.words("\n"))),
                    "\n",
                );
                match &self.url {
                    Some(url) if words.is_empty() => url.clone(),
                    Some(url) => format!("{words} ({url})"),
                    None => words,
                }
            }
        }
    }
}
