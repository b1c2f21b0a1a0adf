//! Anthropic's Messages.

mod decode;
mod messages;
mod request;
mod thinking;

pub(crate) use decode::Decoder;
pub(crate) use request::{beta, body, path, thinks};
pub(crate) use thinking::has_structured_output;
