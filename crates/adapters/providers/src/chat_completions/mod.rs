//! OpenAI's Chat Completions, as OpenAI and its many imitators speak it.

mod decode;
mod details;
mod messages;
mod request;

pub(crate) use decode::Decoder;
pub(crate) use request::body;
use serde::{Deserialize, Serialize};

/// Gemini's addition to a tool call, which it demands back.
#[derive(Serialize, Deserialize)]
struct Extra {
    google: Option<Google>,
}

#[derive(Serialize, Deserialize)]
struct Google {
    thought_signature: Option<String>,
}
