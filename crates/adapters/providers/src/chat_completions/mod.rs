//! OpenAI's Chat Completions, as OpenAI and its many imitators speak it.

mod decode;
mod request;

pub(crate) use decode::Decoder;
pub(crate) use request::body;
