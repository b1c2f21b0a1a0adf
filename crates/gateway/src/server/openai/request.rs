//! From a request for a completion to the parameters of a run.

use axum::http::{HeaderMap, StatusCode};
use cheliped_protocol::wire::{AgentParams, SessionEffects, Upload, UploadContent};
use cheliped_protocol::{ThinkingLevel, text};
use cheliped_sessions::outside_id;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::error::ApiError;
use super::models;
use super::response::Shape;
use crate::core::Core;
use crate::methods::input::given;

const MAX_IMAGES: usize = 8;
/// The sessions that belong to the gateway's own machinery.
const RESERVED: [&str; 3] = ["subagent:", "cron:", "acp:"];

/// Other fields, such as those for sampling, are hints and are ignored.
#[derive(Deserialize)]
pub(super) struct ChatRequest {
    messages: Vec<Message>,
    model: Option<String>,
    user: Option<String>,
    stream: Option<bool>,
    stream_options: Option<StreamOptions>,
    reasoning_effort: Option<ThinkingLevel>,
    n: Option<u64>,
    tools: Option<Vec<IgnoredAny>>,
    functions: Option<Vec<IgnoredAny>>,
    response_format: Option<ResponseFormat>,
}

#[derive(Deserialize)]
struct StreamOptions {
    include_usage: Option<bool>,
}

#[derive(Deserialize)]
struct ResponseFormat {
    r#type: String,
}

#[derive(Deserialize)]
struct Message {
    role: Role,
    content: Option<Content>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Role {
    #[serde(alias = "developer")]
    System,
    User,
    Assistant,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string, or an array of text and image_url parts")]
enum Content {
    Text(String),
    Parts(Vec<Part>),
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part {
    Text { text: String },
    ImageUrl { image_url: Image },
}

#[derive(Deserialize)]
struct Image {
    url: String,
}

impl ChatRequest {
    pub(super) fn parse(body: &[u8]) -> Result<Self, ApiError> {
        let bad = |problem: String| {
            let problem = text::preview(&problem, 300);
            ApiError::new(StatusCode::BAD_REQUEST, format!("invalid request body: {problem}"))
        };
        let mut json = serde_json::Deserializer::from_slice(body);
        let request: Self =
            serde_path_to_error::deserialize(&mut json).map_err(|error| bad(error.to_string()))?;
        json.end().map_err(|error| bad(error.to_string()))?;

        let own_tools = "a client's tools are not supported; the agent uses its own";
        let is_given = |list: &Option<Vec<_>>| list.as_ref().is_some_and(|list| !list.is_empty());
        let is_text = request.response_format.as_ref().is_none_or(|format| format.r#type == "text");
        let faults = [
            (is_given(&request.tools), "tools", own_tools),
            (is_given(&request.functions), "functions", own_tools),
            (request.n.is_some_and(|n| n != 1), "n", "there is only ever one choice"),
            (!is_text, "response_format", "only the type text is supported"),
        ];
        match faults.into_iter().find(|(applies, ..)| *applies) {
            Some((_, param, problem)) => Err(ApiError::invalid(param, problem)),
            None => Ok(request),
        }
    }

    pub(super) fn shape(&self) -> Shape {
        Shape {
            model: given(&self.model).unwrap_or(models::DEFAULT).into(),
            is_streamed: self.stream == Some(true),
            streams_usage: self.stream_options.as_ref().and_then(|it| it.include_usage)
                == Some(true),
        }
    }

    pub(super) async fn into_params(
        self,
        core: &Core,
        headers: &HeaderMap,
    ) -> Result<AgentParams, ApiError> {
        let header = |name| {
            let value = String::from_utf8_lossy(headers.get(name)?.as_bytes());
            Some(value.trim().to_owned()).filter(|value| !value.is_empty())
        };
        let by_model = models::agent(core, given(&self.model).unwrap_or(models::DEFAULT))?;
        let agent = header("x-openclaw-agent-id").or(by_model);
        let id = format!("chatcmpl-{}", uuid::Uuid::new_v4().simple());

        let key = |name: &str| core.agents.key(name, agent.as_deref()).map(|(_, key)| key);
        let user = self.user.as_deref().filter(|user| !user.is_empty());
        let (session, effects) = match (header("x-openclaw-session-key"), user) {
            (Some(name), _) => (key(&name)?, SessionEffects::Visible),
            (None, Some(user)) => {
                let exact = key(&format!("openai-user:{}", outside_id::key_part(user)))?;
                let folded = key(&format!("openai-user:{}", user.trim())).map(|key| key.folded());
                let folded = folded.unwrap_or_else(|_| exact.clone());
                let session = core.take(exact.clone(), folded).await?;
                // Only its own spelling may write in a session that an id has taken.
                (if session == exact.folded() { exact } else { session }, SessionEffects::Visible)
            }
            // A session that nobody can come back to is not kept.
            (None, None) => (key(&format!("openai:{id}"))?, SessionEffects::Internal),
        };
        if RESERVED.iter().any(|prefix| session.folded().rest().starts_with(prefix)) {
            return Err(ApiError::invalid(
                "x-openclaw-session-key",
                "this kind of session is reserved",
            ));
        }
        Ok(prompt(self.messages, id)?
            .session_key(session.to_string())
            .session_effects(effects)
            .model(header("x-openclaw-model"))
            .thinking(self.reasoning_effort))
    }
}

/// System messages join the system prompt. The last of the others is the input, and those before
/// it are quoted as JSON, so that none can pass for another.
fn prompt(messages: Vec<Message>, id: String) -> Result<AgentParams, ApiError> {
    let (system, mut said): (Vec<_>, Vec<_>) =
        messages.into_iter().partition(|message| message.role == Role::System);
    let last = said.pop().filter(|last| last.role == Role::User);
    let (text, images) = last
        .ok_or_else(|| ApiError::invalid("messages", "the last one must be the user's"))?
        .split();
    if images.len() > MAX_IMAGES || images.iter().any(|url| !url.starts_with("data:")) {
        let problem = format!("there may be up to {MAX_IMAGES} images, each as a data: URL");
        return Err(ApiError::invalid("messages", &problem));
    }
    let text = match (text.trim(), images.len()) {
        ("", 0) => return Err(ApiError::invalid("messages", "the last one is empty")),
        ("", _) => "(An image, without text.)",
        (text, _) => text,
    };
    let earlier: Vec<_> = (said.into_iter())
        .map(|message| json!({ "role": message.role, "text": message.split().0 }).to_string())
        .collect();
    let input = match earlier.join("\n") {
        none if none.is_empty() => text.to_owned(),
        earlier => format!("The conversation so far:\n{earlier}\n\nThe user now says:\n\n{text}"),
    };
    let system: Vec<_> = system.into_iter().map(|message| message.split().0).collect();
    let images = images.into_iter().map(|url| Upload::new().content(UploadContent::Base64(url)));
    Ok(AgentParams::new(input, id)
        .extra_system_prompt(system.join("\n\n"))
        .attachments(images.collect::<Vec<_>>()))
}

impl Message {
    /// Its text, and the addresses of its images.
    fn split(self) -> (String, Vec<String>) {
        let (mut texts, mut images) = (Vec::new(), Vec::new());
        match self.content {
            Some(Content::Text(text)) => texts.push(text),
            Some(Content::Parts(parts)) => {
                for part in parts {
                    match part {
                        Part::Text { text } => texts.push(text),
                        Part::ImageUrl { image_url } => images.push(image_url.url),
                    }
                }
            }
            None => {}
        }
        (texts.join("\n"), images)
    }
}
