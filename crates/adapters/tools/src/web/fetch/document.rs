//! From a response to its text.

use std::io::{self, Read};

use cheliped_http::{FetchError, html};
use cheliped_plugin::ToolError;
use encoding_rs::{Encoding, UTF_8};
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE};
use reqwest::{Response, Url};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Mode {
    Markdown,
    Text,
}

pub(super) const ACCEPTED_CODINGS: &str = "gzip, br";
/// How far into a page its charset is looked for. Scripts often come first.
const HEAD_BYTES: usize = 64 << 10;

pub(super) struct Document {
    /// Where the redirects ended.
    pub(super) url: Url,
    pub(super) is_cut: bool,
    /// The media type in lower case, or empty if the server gave none.
    content_type: String,
    /// How `body` is compressed, in the same form.
    coding: String,
    pub(super) body: Vec<u8>,
    max_bytes: usize,
}

impl Document {
    pub(super) async fn receive(response: Response, max_bytes: usize) -> Result<Self, FetchError> {
        let [content_type, coding] = [CONTENT_TYPE, CONTENT_ENCODING].map(|name| {
            let value = response.headers().get(name).and_then(|it| it.to_str().ok());
            value.unwrap_or_default().trim().to_ascii_lowercase()
        });
        let url = response.url().clone();
        let body = cheliped_http::read_body(response, max_bytes).await?;
        Ok(Self { url, is_cut: body.len() > max_bytes, content_type, coding, body, max_bytes })
    }

    /// Undoes the server's compression. Some servers compress whatever they are asked for. Blocks.
    pub(super) fn decompress(&mut self) -> io::Result<()> {
        let packed = std::mem::take(&mut self.body);
        let packed = packed.as_slice();
        let plain: Box<dyn Read> = match self.coding.as_str() {
            "gzip" | "x-gzip" => Box::new(MultiGzDecoder::new(packed)),
            "deflate" => Box::new(ZlibDecoder::new(packed)),
            "br" => Box::new(brotli_decompressor::Decompressor::new(packed, 1 << 16)),
            "zstd" => {
                Box::new(ruzstd::decoding::StreamingDecoder::new(packed).map_err(io::Error::other)?)
            }
            _ => Box::new(packed),
        };
        match plain.take(self.max_bytes as u64 + 1).read_to_end(&mut self.body) {
            Err(error) if !self.is_cut && !packed.is_empty() => return Err(error),
            _ => self.is_cut |= self.body.len() > self.max_bytes,
        }
        self.body.truncate(self.max_bytes);
        Ok(())
    }

    pub(super) fn text(&self, mode: Mode) -> Result<String, ToolError> {
        let head = self.body.get(..HEAD_BYTES).unwrap_or(&self.body);
        let head = UTF_8.decode(head).0.trim_start().to_ascii_lowercase();
        let is_html = match self.content_type.as_str() {
            "" => head.starts_with("<!doctype html") || head.starts_with("<html"),
            given => given.starts_with("text/html") || given.starts_with("application/xhtml"),
        };
        // A text in which the declaration could be read as ASCII is not UTF-16, whatever that says.
        let declared = || declared(&head, is_html).map(Encoding::output_encoding);
        let encoding = named_after("charset", &self.content_type).or_else(declared);
        let (text, ..) = encoding.unwrap_or(UTF_8).decode(&self.body);
        if text.contains('\0') {
            return Err(ToolError::new("the response is not text"));
        }
        let text =
            if self.is_cut { text.trim_end_matches(char::REPLACEMENT_CHARACTER) } else { &text };
        Ok(match mode {
            _ if !is_html => text.into(),
            Mode::Markdown => html::to_markdown(text, Some(&self.url)),
            Mode::Text => html::to_text(text),
        })
    }
}

/// The encoding that a text names itself: in a `<meta>` tag, an XML declaration or a CSS rule.
fn declared(head: &str, is_html: bool) -> Option<&'static Encoding> {
    let tags = head.split("<meta").skip(1).filter(|_| is_html);
    (tags.filter_map(|rest| rest.split('>').next()).find_map(|tag| named_after("charset", tag)))
        .or_else(|| named_after("encoding", head.strip_prefix("<?xml")?.split('>').next()?))
        .or_else(|| named_after("@charset", head.lines().next().filter(|it| it.starts_with('@'))?))
}

fn named_after(key: &str, text: &str) -> Option<&'static Encoding> {
    let value = text.split_once(key)?.1.trim_start_matches(['=', '"', '\'', ' ']);
    let label = value.split(['"', '\'', ' ', ';', '/', '?']).next()?;
    Encoding::for_label_no_replacement(label.as_bytes())
}
