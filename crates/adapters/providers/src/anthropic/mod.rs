//! Anthropic's Messages.

mod decode;
mod messages;
mod request;
mod thinking;

pub(crate) use decode::Decoder;
pub(crate) use messages::Ephemeral;
pub(crate) use request::{betas, body, path, thinks};
pub(crate) use thinking::has_structured_output;
