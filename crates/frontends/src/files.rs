//! Files, which travel inside JSON.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT};
use cheliped_app::{Conversation, Ending, File};
use cheliped_types::{Attachment, Media};
use serde::Deserialize;

/// How much of stored files one response holds. A client that posts them back, in base64, still has
/// room for more.
const MAX_INLINED_BYTES: u64 = 10 << 20;

/// Limits on the images or the files of a request, within those of the gateway.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
#[non_exhaustive]
pub struct FileLimits {
    /// The only media types that a request may state. By default any.
    pub allowed_mimes: Option<Vec<String>>,
    /// The most bytes of one file.
    pub max_bytes: Option<usize>,
    /// The most characters of one file of text.
    pub max_chars: Option<usize>,
}

/// A file of a request.
pub(crate) struct Upload {
    name: Option<String>,
    media_type: String,
    bytes: Vec<u8>,
}

impl Upload {
    pub(crate) fn from_base64(
        name: Option<String>,
        media_type: &str,
        data: &str,
    ) -> Result<Self, &'static str> {
        let bytes = STANDARD_PAD_INDIFFERENT
            .decode(data.trim())
            .map_err(|_| "a file is not valid base64")?;
        Ok(Self { name, media_type: media_type.into(), bytes })
    }

    /// No address is fetched, since a caller could have the gateway reach what it cannot itself.
    pub(crate) fn from_url(name: Option<String>, url: &str) -> Result<Self, &'static str> {
        let parts = url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,"));
        let (head, data) = parts.ok_or("a file must come as a data: URL, in base64")?;
        Self::from_base64(name, head.split(';').next().unwrap_or(head), data)
    }

    pub(crate) fn check(self, limits: &FileLimits) -> Result<Self, String> {
        let is_listed =
            |all: &Vec<String>| all.iter().any(|it| it.eq_ignore_ascii_case(&self.media_type));
        let chars = || str::from_utf8(&self.bytes).map_or(0, |text| text.chars().count());
        match (limits.max_bytes, limits.max_chars) {
            _ if !limits.allowed_mimes.as_ref().is_none_or(is_listed) => {
                Err("files of this type are not taken".into())
            }
            (Some(most), _) if self.bytes.len() > most => {
                Err(format!("a file may have at most {most} bytes"))
            }
            (_, Some(most)) if chars() > most => {
                Err(format!("a file may have at most {most} characters"))
            }
            _ => Ok(self),
        }
    }

    pub(crate) fn into_file(self) -> File {
        File::new(self.name.as_deref().unwrap_or("attachment"), self.bytes)
            .media_type(&self.media_type)
    }
}

/// The files that go out with a run's answer.
pub(crate) fn of_reply(ending: &Ending) -> impl Iterator<Item = &Attachment> {
    ending.reply.iter().flat_map(|payload| &payload.media).filter_map(|media| match media {
        Media::File(file) => Some(file),
        _ => None,
    })
}

/// Reads a conversation's files for one response.
pub(crate) struct Inliner<'a> {
    conversation: &'a Conversation,
    room: u64,
}

impl<'a> Inliner<'a> {
    pub(crate) fn new(conversation: &'a Conversation) -> Self {
        Self { conversation, room: MAX_INLINED_BYTES }
    }

    /// The contents of `file` in base64, or else a text that says why it is left out.
    pub(crate) async fn base64(&mut self, file: &Attachment) -> Result<String, String> {
        let left_out = |why: &str| {
            format!(
                "[The file {:?} is left out: {why}.]",
                file.name.as_deref().unwrap_or(&file.blob)
            )
        };
        self.room =
            self.room.checked_sub(file.size).ok_or_else(|| left_out("there is no room for it"))?;
        let bytes = self.conversation.file(&file.blob).await;
        Ok(STANDARD.encode(bytes.map_err(|error| left_out(&error.to_string()))?))
    }
}
