//! Messages that change, rooms that change their id, and files that come by way of a reply.

use cheliped::delivery::{
    Account, Channel, ChannelInfo, Inbound, InboundError, Inbox, IncomingFile, Mention, Outgoing,
    SendError,
};
use cheliped::store::Clock;
use cheliped_testkit::RecordingChannel;
use serde_json::json;

use super::{in_room, simple};
use crate::world::*;

#[tokio::test(start_paused = true)]
async fn an_edit_is_answered_once_if_it_changes_the_text() {
    let (channel, world) = simple(json!({})).await;
    let (original, written_at) = (channel.message("ada", "teh plan"), world.parts.clock.now());
    let edit = async |text: &str| {
        let mut edit = original.clone();
        (edit.text, edit.edited) = (text.into(), Some(written_at));
        channel.post(edit);
        pass(2).await;
    };
    channel.post(original.clone());
    for text in ["teh plan", "the plan", "the plan"] {
        edit(text).await;
    }
    assert_has(texts(&world.last_request()).pop().unwrap(), "a message that was edited");
    pass(25 * 3600).await;
    edit("teh plan").await;
    assert_eq!(channel.texts("ada"), ["re teh plan", "re the plan"]);
}

#[tokio::test(start_paused = true)]
async fn the_files_of_an_answered_message_are_shown_and_stop_no_command() {
    let (channel, world) = simple(json!({})).await;
    for text in ["what is this?", "/stop"] {
        let mut message = channel.message("ada", text);
        message.quoted_files.push(IncomingFile::new(
            "the contents",
            None,
            Some("text/plain".into()),
        ));
        channel.post(message);
        pass(2).await;
    }
    assert_has(texts(&world.last_request()).concat(), "the contents");
    assert_eq!((world.model_calls(), &*channel.texts("ada")[1]), (1, "Nothing more will be done."));
}

/// A platform on which the room `old` has become `new`.
struct Moved(RecordingChannel);

#[async_trait::async_trait]
impl Channel for Moved {
    fn info(&self) -> ChannelInfo {
        self.0.info()
    }

    async fn send(&self, message: &Outgoing) -> Result<String, SendError> {
        self.0.send(message).await
    }

    fn inbound(&self) -> Option<&dyn Inbound> {
        Some(self)
    }
}

#[async_trait::async_trait]
impl Inbound for Moved {
    async fn receive(&self, inbox: &dyn Inbox) -> InboundError {
        inbox.room_moved("old", "new").await.unwrap();
        self.0.receive(inbox).await
    }
}

#[tokio::test(start_paused = true)]
async fn a_room_with_a_new_id_keeps_its_settings_and_its_conversation() {
    let channel = RecordingChannel::new("chat");
    let settings =
        json!({ "allowFrom": ["ada"], "groups": { "old": { "systemPrompt": "Rhyme." } } });
    let account = Account::new(Moved(channel.clone()), "default", from(settings));
    let world = Parts::new(json!({})).start_with(|builder| builder.channel(account)).await;
    for room in ["old", "new", "other"] {
        channel.post(in_room(channel.message("ada", room), room, Mention::Us));
        pass(2).await;
    }
    assert_eq!(
        ["old", "new", "other"].map(|room| channel.texts(room).concat()),
        ["re old", "re new", ""]
    );
    assert_has(&world.last_request().system, "Rhyme.");
    assert_eq!(world.last_request().messages.len(), 3);
}
