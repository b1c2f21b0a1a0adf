//! Properties of what is done to a model's text on its way to a chat.

mod chunks;
mod directives;
