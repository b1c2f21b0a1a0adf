//! The JSON of each direction. The two differ in `type`, so that a message of ours, which has a
//! good signature, cannot be played back to us.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use cheliped_delivery::{Content, Incoming, IncomingFile, Markup, Outgoing, Sender, Target};
use cheliped_types::ChatType;
use serde::{Deserialize, Serialize};

#[derive(Serialize)]
#[serde(tag = "type", content = "data")]
enum Sent<'a> {
    #[serde(rename = "message.outbound", rename_all = "camelCase")]
    Message {
        to: Option<&'a str>,
        thread: Option<&'a str>,
        reply_to: Option<&'a str>,
        silent: bool,
        #[serde(flatten)]
        body: Body<'a>,
    },
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Body<'a> {
    Text { text: &'a str, format: &'static str },
    File { name: &'a str, mime_type: &'a str, base64: String, voice: bool },
    Link { url: &'a str },
}

#[derive(Deserialize)]
#[serde(tag = "type", content = "data")]
enum Received {
    #[serde(rename = "message.inbound")]
    Message(Message),
}

#[derive(Deserialize)]
struct Message {
    sender: Person,
    room: Option<String>,
    thread: Option<String>,
    #[serde(default)]
    text: String,
    #[serde(default)]
    files: Vec<File>,
}

#[derive(Deserialize)]
struct Person {
    id: String,
    name: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct File {
    name: Option<String>,
    mime_type: Option<String>,
    base64: String,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Unreadable {
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("a file is not in base64: {0}")]
    File(#[from] base64::DecodeError),
    #[error("{0} must not be empty")]
    Empty(&'static str),
}

pub(super) fn write(message: &Outgoing) -> serde_json::Result<Vec<u8>> {
    let body = match &message.content {
        Content::Text(text, Markup::Plain) => Body::Text { text, format: "plain" },
        Content::Text(text, _) => Body::Text { text, format: "markdown" },
        Content::Link(url) => Body::Link { url },
        Content::File(file) => Body::File {
            name: &file.name,
            mime_type: &file.mime_type,
            base64: STANDARD.encode(&file.bytes),
            voice: file.as_voice,
        },
    };
    serde_json::to_vec(&Sent::Message {
        to: message.route.to.as_deref(),
        thread: message.route.thread_id.as_deref(),
        reply_to: message.reply_to_id.as_deref(),
        silent: message.silent,
        body,
    })
}

pub(super) fn read(id: &str, body: &[u8]) -> Result<Incoming, Unreadable> {
    let Received::Message(Message { sender, room, thread, text, files }) =
        serde_json::from_slice(&cheliped_types::json::well_formed(body))?;
    let ids =
        [("sender.id", Some(&sender.id)), ("room", room.as_ref()), ("thread", thread.as_ref())];
    if let Some((name, _)) = ids.iter().find(|(_, id)| id.is_some_and(|id| id.trim().is_empty())) {
        return Err(Unreadable::Empty(name));
    }
    if text.trim().is_empty() && files.is_empty() {
        return Err(Unreadable::Empty("the text of a message without files"));
    }

    let reply_to = Target::new(room.as_ref().unwrap_or(&sender.id)).thread(thread.clone());
    let name = sender.name.unwrap_or_else(|| sender.id.clone());
    let mut incoming = Incoming::new(id, reply_to, Sender::new(sender.id, name), text);
    incoming.session_thread = thread;
    for File { name, mime_type, base64 } in files {
        let file = IncomingFile::new(base64, name, mime_type);
        content(&file)?;
        incoming.files.push(file);
    }
    Ok(match room {
        Some(room) => incoming.in_room(ChatType::Group, room),
        None => incoming,
    })
}

/// A file came inline, so its locator is its content.
pub(super) fn content(file: &IncomingFile) -> Result<Vec<u8>, Unreadable> {
    Ok(STANDARD.decode(&file.locator)?)
}
