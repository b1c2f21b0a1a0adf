//! The downloader against a hub on loopback, loading with a model of four words, and generation
//! with SmolLM2.

#![cfg(test)]

mod download;
mod folder;
mod smol;
mod tiny;

use cheliped_local_model::LocalModel;
use cheliped_plugin::{Model, ModelError, ModelEvent, ModelRequest, PromptMessage};
use cheliped_types::{StopReason, Usage};
use futures::TryStreamExt;

#[derive(Debug)]
struct Reply {
    pieces: Vec<String>,
    usage: Usage,
    reason: StopReason,
}

fn request(model: &LocalModel, text: &str, max_tokens: u64) -> ModelRequest {
    let info = model.catalog()[0].clone().max_tokens(max_tokens);
    ModelRequest::new(info, vec![PromptMessage::user(text)])
}

async fn ask(model: &LocalModel, request: &ModelRequest) -> Result<Reply, ModelError> {
    let mut events = model.stream(request).await?;
    let mut pieces = Vec::new();
    let mut usage = Usage::default();
    loop {
        match events.try_next().await?.unwrap() {
            ModelEvent::Text(text) => pieces.push(text),
            ModelEvent::Usage(so_far) => usage = so_far,
            ModelEvent::Finished(reason) => return Ok(Reply { pieces, usage, reason }),
            _ => {}
        }
    }
}
