//! Chat channels, on a platform in memory.

mod bursts;
mod comforts;
mod edits;
mod fairness;
mod gate;
mod guests;
mod ids;
mod inbound;
mod limits;
mod outbox;
mod replies;

use cheliped::delivery::{Account, Incoming, Mention, Target};
use cheliped::protocol::ChatType;
use cheliped_testkit::RecordingChannel;
use serde_json::{Value, json};

use crate::world::*;

/// A gateway whose channel `chat` has `settings`, and knows `ada` and `ben` unless they say otherwise.
pub(crate) async fn start(parts: Parts, channel: &RecordingChannel, settings: Value) -> World {
    let account = Account::new(
        channel.clone(),
        "default",
        from(merged(json!({ "allowFrom": ["ada", "ben"] }), settings)),
    );
    parts.start_with(|builder| builder.channel(account).gateway_tools()).await
}

async fn simple(settings: Value) -> (RecordingChannel, World) {
    let channel = RecordingChannel::new("chat");
    (channel.clone(), start(Parts::new(json!({})), &channel, settings).await)
}

/// Writes `text` and lets the reply come.
pub(crate) async fn say(channel: &RecordingChannel, sender: &str, text: &str) {
    channel.post(channel.message(sender, text));
    pass(2).await;
}

pub(crate) fn in_room(message: Incoming, room: &str, mention: Mention) -> Incoming {
    let mut message = message.in_room(ChatType::Group, room);
    (message.reply_to, message.mention) = (Target::new(room), mention);
    message
}

fn calls(channel: &RecordingChannel, method: &str) -> Vec<String> {
    channel.calls().into_iter().filter(|call| call.method == method).map(|call| call.text).collect()
}
