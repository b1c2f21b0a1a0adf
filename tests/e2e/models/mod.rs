//! Models and providers that refuse, stumble or go away.

mod outage;
mod repairs;
mod sloppy;
mod strict;

use cheliped::app::{File, Role};
use cheliped::types::FailureKind;
use cheliped::worker::{Image, ModelRequest, PromptMessage};
use cheliped::*;
use cheliped_testkit::Reply;
use image::ImageFormat;
use serde_json::json;

use crate::world::*;

async fn start(parts: &Parts) -> Conversation {
    parts.builder().start().await.unwrap().user("acme", "ann").conversation("one")
}

async fn say(chat: &Conversation, input: impl Into<Input>) -> Result<String, ReplyError> {
    chat.send(input).await.unwrap().reply().await
}

async fn notices(chat: &Conversation) -> Vec<String> {
    let messages = chat.history(None, 200).await.unwrap().items.into_iter();
    messages.filter(|message| message.role == Role::System).map(|message| message.text).collect()
}

pub(crate) fn picture(width: u32, format: ImageFormat) -> File {
    let mut bytes = std::io::Cursor::new(Vec::new());
    image::RgbaImage::new(width, 2).write_to(&mut bytes, format).unwrap();
    File::new("picture", bytes.into_inner())
}

fn images(request: &ModelRequest) -> Vec<Image> {
    let of = |message: &PromptMessage| match message {
        PromptMessage::User(input) => input.images.clone(),
        _ => Vec::new(),
    };
    request.messages.iter().flat_map(of).collect()
}
