//! Markdown as a tree of a few kinds of element, from which the page builds its own. Raw HTML is
//! text, and an image is a link that nothing fetches.

use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag};
use serde::Serialize;

/// Whatever lies deeper joins its parent, since both sides walk the tree by recursion.
const MAX_DEPTH: usize = 32;

#[derive(PartialEq, Serialize)]
#[serde(untagged)]
pub(crate) enum Node {
    Text(String),
    Element(Element),
}

#[derive(PartialEq, Serialize)]
pub(crate) struct Element {
    tag: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    href: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    start: Option<u64>,
    children: Vec<Node>,
}

impl Element {
    fn new(tag: &'static str) -> Self {
        Self { tag, href: None, start: None, children: Vec::new() }
    }

    fn of(tag: Tag<'_>, parent: Option<&Self>) -> Self {
        Self::new(match tag {
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                return Self::link(&dest_url);
            }
            Tag::List(Some(start)) => return Self { start: Some(start), ..Self::new("ol") },
            Tag::List(None) => "ul",
            Tag::Item => "li",
            Tag::Paragraph => "p",
            Tag::Heading { level: HeadingLevel::H1 | HeadingLevel::H2, .. } => "h3",
            Tag::Heading { .. } => "h4",
            Tag::BlockQuote(_) => "blockquote",
            Tag::CodeBlock(_) | Tag::HtmlBlock => "pre",
            Tag::Table(_) => "table",
            Tag::TableHead => "thead",
            Tag::TableRow => "tr",
            Tag::TableCell if parent.is_some_and(|parent| parent.tag == "thead") => "th",
            Tag::TableCell => "td",
            Tag::Emphasis => "em",
            Tag::Strong => "strong",
            Tag::Strikethrough => "s",
            _ => "span",
        })
    }

    fn link(address: &str) -> Self {
        let is_plain = ["https://", "http://", "mailto:"].iter().any(|it| address.starts_with(it));
        if is_plain {
            Self { href: Some(address.into()), ..Self::new("a") }
        } else {
            Self::new("span")
        }
    }
}

/// The blocks of `text`.
pub(crate) fn parse(text: &str) -> Vec<Node> {
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let (mut blocks, mut open, mut too_deep) = (Vec::new(), Vec::<Element>::new(), 0_usize);
    for event in Parser::new_ext(text, options) {
        let node = match event {
            Event::Start(_) if open.len() == MAX_DEPTH => {
                too_deep += 1;
                continue;
            }
            Event::End(_) if too_deep > 0 => {
                too_deep -= 1;
                continue;
            }
            Event::Start(tag) => {
                open.push(Element::of(tag, open.last()));
                continue;
            }
            Event::End(_) => match open.pop() {
                Some(mut element) => {
                    // An image without a description would leave nothing to see.
                    let address = element.href.clone().filter(|_| element.children.is_empty());
                    element.children.extend(address.map(Node::Text));
                    Node::Element(element)
                }
                None => continue,
            },
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                Node::Text(text.to_string())
            }
            Event::Code(code) => Node::Element(Element {
                children: vec![Node::Text(code.to_string())],
                ..Element::new("code")
            }),
            Event::SoftBreak | Event::HardBreak => Node::Element(Element::new("br")),
            Event::Rule => Node::Element(Element::new("hr")),
            Event::TaskListMarker(is_done) => Node::Text(if is_done { "☑ " } else { "☐ " }.into()),
            _ => continue,
        };
        open.last_mut().map_or(&mut blocks, |parent| &mut parent.children).push(node);
    }
    blocks
}
