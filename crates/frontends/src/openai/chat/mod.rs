//! `/v1/chat/completions`.

mod completion;

use axum::extract::{Request, State};
use axum::response::Response;
use cheliped_gateway::Error;
use cheliped_protocol::wire::SessionsPatchParams;
use serde::Deserialize;

use self::completion::Completion;
use super::error::ApiError;
use super::prompt::{Prompt, Said};
use super::reply::{self, Reply};
use super::settings::{Fields, Settings};
use super::{Endpoint, RequestLimits, models};
use crate::Refusal;
use crate::visit::{self, Visit};

#[derive(Deserialize)]
struct ChatRequest {
    messages: Vec<Said>,
    model: Option<String>,
    user: Option<String>,
    stream: Option<bool>,
    stream_options: Option<StreamOptions>,
    #[serde(flatten)]
    fields: Fields,
}

#[derive(Deserialize)]
struct StreamOptions {
    include_usage: Option<bool>,
}

pub(super) async fn complete(
    State(endpoint): State<Endpoint>,
    request: Request,
) -> Result<Response, ApiError> {
    let (head, body) = request.into_parts();
    let mut visit = endpoint.frontends.admit(&head).await?;
    let request: ChatRequest = visit.json(body).await?;
    let model =
        request.model.filter(|it| !it.trim().is_empty()).unwrap_or_else(|| models::DEFAULT.into());
    models::choose(&mut visit, &model).await?;
    let settings = request.fields.into_settings(&visit, &head.headers)?;
    let prompt = Prompt::new("messages", request.messages)?;

    let limits = &endpoint.limits;
    let user = request.user.filter(|user| !user.is_empty() && visit.is_owner());
    let reply = match (
        Reply::resume(&visit, &prompt, &settings).await?,
        visit::header(&head.headers, "x-openclaw-session-key"),
        user,
    ) {
        (Some(reply), ..) => reply,
        (None, Some(key), _) => reply::start_in(&visit, &key, prompt, limits, &settings).await?,
        (None, None, Some(user)) => start_for(&visit, &user, prompt, limits, &settings).await?,
        (None, None, None) => Reply::start_alone(&visit, prompt.input(limits)?, &settings).await?,
    };
    let completion = Completion::new(&reply, model);
    Ok(match request.stream {
        Some(true) => {
            let with_usage = request.stream_options.and_then(|it| it.include_usage) == Some(true);
            completion.stream(&visit, reply, with_usage)
        }
        _ => completion.whole(reply.whole().await?),
    })
}

/// For some clients `user` names a conversation. For others it names an account with many chats,
/// each of which they resend. The first history shows a client to be one of those, and retires the
/// user's session, so that no chat sees another.
async fn start_for(
    visit: &Visit,
    user: &str,
    prompt: Prompt,
    limits: &RequestLimits,
    settings: &Settings,
) -> Result<Reply, Refusal> {
    let (conversation, input) =
        (visit.conversation("openai-user", user).await?, prompt.input(limits)?);
    if prompt.has_history() {
        let archive = SessionsPatchParams::new(conversation.session()?.as_str()).archived(true);
        visit.gateway.call(archive).await.map_err(|error| Error::TryAgain(error.message))?;
    } else {
        match Reply::start(visit, conversation, input.clone(), settings).await {
            Err(Error::Archived(_)) => {}
            reply => return Ok(reply?),
        }
    }
    Ok(Reply::start_alone(visit, input, settings).await?)
}
