//! The images and files that pass between tools, models and users.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

/// An image for a model to look at.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Image {
    /// The media type, such as `image/png`.
    pub mime_type: String,
    /// The content.
    #[serde(with = "base64_bytes")]
    pub bytes: Bytes,
}

impl Image {
    /// The media types that every provider takes.
    pub const TYPES: &[&str] = &["image/png", "image/jpeg", "image/gif", "image/webp"];

    /// An image of the type `mime_type`.
    pub fn new(mime_type: impl Into<String>, bytes: impl Into<Bytes>) -> Self {
        Self { mime_type: mime_type.into(), bytes: bytes.into() }
    }
}

/// A file that a tool has made or found.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OutputFile {
    /// The file's name, without a folder.
    pub name: String,
    /// The media type, such as `image/png`.
    pub mime_type: String,
    /// The content.
    #[serde(with = "base64_bytes")]
    pub bytes: Bytes,
}

impl OutputFile {
    /// The file `name`, of the type `mime_type`.
    pub fn new(
        name: impl Into<String>,
        mime_type: impl Into<String>,
        bytes: impl Into<Bytes>,
    ) -> Self {
        Self { name: name.into(), mime_type: mime_type.into(), bytes: bytes.into() }
    }
}

/// Writes bytes as a base64 string.
mod base64_bytes {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use bytes::Bytes;
    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(bytes: &Bytes, output: S) -> Result<S::Ok, S::Error> {
        output.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Bytes, D::Error> {
        BASE64_STANDARD
            .decode(String::deserialize(input)?)
            .map(Into::into)
            .map_err(serde::de::Error::custom)
    }
}
