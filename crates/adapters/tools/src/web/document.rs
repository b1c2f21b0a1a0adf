//! From a response to its text.

use cheliped_http::FetchError;
use cheliped_plugin::ToolError;
use encoding_rs::{Encoding, UTF_8};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Response, Url};

use cheliped_http::html;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Mode {
    Markdown,
    Text,
}

/// How far into a page a browser looks for its charset.
const HEAD_BYTES: usize = 1024;

pub(super) struct Document {
    /// Where the redirects ended.
    pub(super) url: Url,
    pub(super) is_cut: bool,
    /// The media type in lower case, or empty if the server gave none.
    content_type: String,
    body: Vec<u8>,
}

impl Document {
    pub(super) async fn receive(
        mut response: Response,
        max_bytes: usize,
    ) -> Result<Self, FetchError> {
        let content_type = response.headers().get(CONTENT_TYPE).and_then(|it| it.to_str().ok());
        let content_type = content_type.unwrap_or_default().to_ascii_lowercase();
        let mut body = Vec::new();
        while body.len() <= max_bytes
            && let Some(chunk) = response.chunk().await?
        {
            body.extend_from_slice(&chunk);
        }
        let is_cut = body.len() > max_bytes;
        body.truncate(max_bytes);
        Ok(Self { url: response.url().clone(), is_cut, content_type, body })
    }

    pub(super) fn text(&self, mode: Mode) -> Result<String, ToolError> {
        let head = self.body.get(..HEAD_BYTES).unwrap_or(&self.body);
        let head = String::from_utf8_lossy(head).trim_start().to_ascii_lowercase();
        let is_html = match self.content_type.as_str() {
            "" => head.starts_with("<!doctype html") || head.starts_with("<html"),
            given => given.starts_with("text/html") || given.starts_with("application/xhtml"),
        };
        // A page in which the tag could be read as ASCII is not UTF-16, whatever the tag says.
        let in_page = || charset(&head).filter(|_| is_html).map(Encoding::output_encoding);
        let encoding = charset(&self.content_type).or_else(in_page).unwrap_or(UTF_8);
        let (text, ..) = encoding.decode(&self.body);
        if text.contains('\0') || self.content_type.starts_with("application/pdf") {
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

/// The encoding that a header or a `<meta>` tag names.
fn charset(text: &str) -> Option<&'static Encoding> {
    text.split("charset=").skip(1).find_map(|rest| {
        let label = rest
            .trim_start_matches(['"', '\'', ' '])
            .split(['"', '\'', ' ', ';', '/', '>'])
            .next()?;
        Encoding::for_label_no_replacement(label.as_bytes())
    })
}
