//! OpenAI's Responses, without state on the server: each request holds the whole conversation.

mod decode;
mod request;

pub(crate) use decode::Decoder;
pub(crate) use request::body;
use serde::{Deserialize, Serialize};

/// A reasoning item, which goes back as it came.
#[derive(Serialize, Deserialize)]
struct Reasoning {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    #[serde(default)]
    summary: Vec<Summary>,
    encrypted_content: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename = "summary_text")]
struct Summary {
    text: String,
}
