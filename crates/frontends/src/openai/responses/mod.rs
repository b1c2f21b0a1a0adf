//! `/v1/responses`. A stored response is part of a conversation, which its id names.

mod output;
mod place;

use axum::extract::{Request, State};
use axum::response::Response;
use serde::Deserialize;
use serde::de::IgnoredAny;

use self::output::Output;
use self::place::Place;
use super::error::ApiError;
use super::prompt::{Call, Content, Function, Prompt, Role, Said};
use super::reply::{self, Reply};
use super::settings::Fields;
use super::{Endpoint, models};
use crate::visit;

#[derive(Deserialize)]
struct CreateRequest {
    input: Items,
    model: Option<String>,
    instructions: Option<String>,
    previous_response_id: Option<String>,
    store: Option<bool>,
    stream: Option<bool>,
    #[serde(rename = "user")]
    _user: Option<IgnoredAny>,
    #[serde(flatten)]
    fields: Fields,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected a string, or an array of messages, function calls and their outputs"
)]
enum Items {
    Text(String),
    List(Vec<Item>),
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item {
    FunctionCall {
        call_id: String,
        name: String,
        arguments: String,
    },
    FunctionCallOutput {
        call_id: String,
        output: Content,
    },
    #[serde(rename = "item_reference")]
    Reference {
        id: String,
    },
    Reasoning {},
    #[serde(untagged)]
    Message(Said),
}

pub(super) async fn create(
    State(endpoint): State<Endpoint>,
    request: Request,
) -> Result<Response, ApiError> {
    let (head, body) = request.into_parts();
    let mut visit = endpoint.frontends.admit(&head).await?;
    let request: CreateRequest = visit.json(body).await?;
    let model = request.model.unwrap_or_else(|| models::DEFAULT.into());
    models::choose(&mut visit, &model).await?;
    let settings = request.fields.into_settings(&visit, &head.headers)?;
    let (mut said, referred) = request.input.into_messages();
    said.splice(..0, request.instructions.map(|text| Said::new(Role::System, Content::Text(text))));
    let (prompt, limits) = (Prompt::new("input", said)?, &endpoint.limits);
    let (previous, is_stored) =
        (referred.or(request.previous_response_id), request.store != Some(false));

    let reply = match (
        Reply::resume(&visit, &prompt, &settings).await?,
        visit::header(&head.headers, "x-openclaw-session-key"),
    ) {
        (Some(reply), _) => reply,
        (None, Some(key)) => reply::start_in(&visit, &key, prompt, limits, &settings).await?,
        (None, None) if previous.is_none() && !is_stored => {
            Reply::start_alone(&visit, prompt.input(limits)?, &settings).await?
        }
        (None, None) => {
            let input = prompt.input(limits)?;
            let input = if is_stored { input } else { input.unrecorded() };
            place::start_after(&visit, previous.as_deref(), input, &settings).await?
        }
    };
    let output = Output::new(Place::of(&reply), model, previous);
    Ok(match request.stream {
        Some(true) => output.stream(&visit, reply),
        _ => output.whole(&reply.whole().await?),
    })
}

impl Items {
    /// The messages, and the last item of an earlier response that they refer to. That response's
    /// conversation has all up to there.
    fn into_messages(self) -> (Vec<Said>, Option<String>) {
        let items = match self {
            Self::Text(text) => return (vec![Said::new(Role::User, Content::Text(text))], None),
            Self::List(items) => items,
        };
        let (mut said, mut referred) = (Vec::<Said>::new(), None);
        for item in items {
            match item {
                Item::Message(message) => said.push(message),
                Item::FunctionCall { call_id: id, name, arguments } => {
                    let tool_calls =
                        Some(vec![Call { id, function: Function { name, arguments } }]);
                    said.push(Said {
                        role: Role::Assistant,
                        content: None,
                        tool_calls,
                        tool_call_id: None,
                    });
                }
                Item::FunctionCallOutput { call_id, output } => {
                    said.push(Said {
                        tool_call_id: Some(call_id),
                        ..Said::new(Role::Tool, output)
                    });
                }
                Item::Reference { id } => {
                    said.retain(|message| message.role == Role::System);
                    referred = Some(id);
                }
                Item::Reasoning {} => {}
            }
        }
        (said, referred)
    }
}
