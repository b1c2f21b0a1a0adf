//! One of the owner's sessions, as a chat.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use cheliped_app::{File, Input, Message, PendingInput, Role};
use cheliped_gateway::{Error, Gateway};
use serde::{Deserialize, Serialize};

use crate::markdown::{self, Node};
use crate::problem::Problem;

const PAGE: usize = 60;

#[derive(Deserialize)]
pub(crate) struct Place {
    session: String,
    before: Option<u64>,
}

#[derive(Serialize)]
pub(crate) struct ChatPage {
    messages: Vec<Shown>,
    pending: Vec<PendingInput>,
    next: Option<u64>,
}

#[derive(Serialize)]
struct Shown {
    #[serde(flatten)]
    message: Message,
    /// An assistant's text.
    markdown: Vec<Node>,
}

pub(crate) async fn read(
    State(gateway): State<Gateway>,
    Json(place): Json<Place>,
) -> Result<Json<ChatPage>, Problem> {
    let conversation = gateway.owner().session(&place.session).await?;
    // The queue comes first, since an input moves from there to the history.
    let pending = conversation.pending().await?;
    let (messages, next) = match conversation.history(place.before, PAGE).await {
        Err(Error::NotFound(_)) => (Vec::new(), None),
        page => page.map(|page| (page.items, page.next))?,
    };
    let messages = messages.into_iter().map(|message| Shown {
        markdown: if message.role == Role::Assistant {
            markdown::parse(&message.text)
        } else {
            Vec::new()
        },
        message,
    });
    Ok(Json(ChatPage { messages: messages.collect(), pending, next }))
}

#[derive(Deserialize)]
pub(crate) struct Sending {
    session: String,
    /// Makes it safe to send again after a lost answer.
    key: String,
    #[serde(flatten)]
    action: Action,
}

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "lowercase")]
enum Action {
    Send {
        text: String,
        files: Vec<Upload>,
    },
    /// The new message keeps those files.
    Edit {
        id: u64,
        text: String,
        files: Vec<cheliped_types::Attachment>,
    },
    Regenerate {
        id: u64,
    },
}

#[derive(Deserialize)]
struct Upload {
    name: String,
    base64: String,
}

pub(crate) async fn send(
    State(gateway): State<Gateway>,
    Json(Sending { session, key, action }): Json<Sending>,
) -> Result<Json<String>, Problem> {
    let conversation = gateway.owner().session(&session).await?;
    let run = match action {
        Action::Send { text, files } => {
            let mut input = Input::text(text).key(key);
            for Upload { name, base64 } in files {
                input = input
                    .file(File::new(&name, STANDARD.decode(base64).map_err(Problem::invalid)?));
            }
            conversation.send(input).await?
        }
        Action::Edit { id, text, files } => {
            let mut input = Input::text(text).key(key);
            for file in files {
                let bytes = conversation.file(&file.blob).await?;
                let name = file.name.as_deref().unwrap_or("attachment");
                input = input.file(File::new(name, bytes).media_type(&file.mime_type));
            }
            conversation.edit(id, input).await?
        }
        Action::Regenerate { id } => conversation.regenerate(id, Input::default().key(key)).await?,
    };
    Ok(Json(run.id().into()))
}

/// The bytes of the file whose blob has this key, in a form that no browser runs.
pub(crate) async fn file(
    State(gateway): State<Gateway>,
    Json(blob): Json<String>,
) -> Result<impl IntoResponse, Problem> {
    let gone = || Problem(StatusCode::NOT_FOUND, "The file is no longer kept.".into());
    let bytes = gateway.file(&blob).await?.ok_or_else(gone)?;
    Ok(([(CONTENT_TYPE, "application/octet-stream"), (CONTENT_DISPOSITION, "attachment")], bytes))
}
