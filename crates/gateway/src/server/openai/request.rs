//! From a request for a completion to the parameters of a run.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use axum::http::{HeaderMap, StatusCode};
use cheliped_agents::input::given;
use cheliped_agents::{Roster, Sessions};
use cheliped_protocol::wire::{AgentParams, SessionEffects, Upload, UploadContent};
use cheliped_sessions::{SessionKind, outside_id};
use cheliped_types::{Sampling, ThinkingLevel, is_default, text};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::error::ApiError;
use super::models;
use super::response::ResponseOptions;

const MAX_IMAGES: usize = 8;
const MAX_STOPS: usize = 4;
const MAX_STOP_BYTES: usize = 1000;
/// The fields that cannot change a completion, whatever their value.
const HINTS: [&str; 9] = [
    "metadata",
    "parallel_tool_calls",
    "prediction",
    "prompt_cache_key",
    "prompt_cache_options",
    "prompt_cache_retention",
    "safety_identifier",
    "service_tier",
    "store",
];

#[derive(Deserialize)]
pub(super) struct ChatRequest {
    messages: Vec<Message>,
    model: Option<String>,
    user: Option<String>,
    stream: Option<bool>,
    stream_options: Option<StreamOptions>,
    reasoning_effort: Option<ThinkingLevel>,
    max_tokens: Option<NonZeroU64>,
    max_completion_tokens: Option<NonZeroU64>,
    temperature: Option<f64>,
    top_p: Option<f64>,
    stop: Option<Stop>,
    /// The fields that are not honoured. Each must be a hint, or ask for what happens anyway.
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string, or an array of strings")]
enum Stop {
    One(String),
    Several(Vec<String>),
}

#[derive(Deserialize)]
struct StreamOptions {
    include_usage: Option<bool>,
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
        let body = cheliped_types::json::well_formed(body);
        let mut json = serde_json::Deserializer::from_slice(&body);
        let request: Self =
            serde_path_to_error::deserialize(&mut json).map_err(|error| bad(error.to_string()))?;
        json.end().map_err(|error| bad(error.to_string()))?;

        request.others.iter().try_for_each(|(name, value)| check_unhonoured(name, value))?;
        let Sampling { temperature, top_p, stop, .. } = request.sampling();
        let is_outside = |value: Option<f64>, most| value.is_some_and(|it| it < 0.0 || it > most);
        let is_usable = |text: &String| (1..=MAX_STOP_BYTES).contains(&text.len());
        let faults = [
            (is_outside(temperature, 2.0), "temperature", "expected a number from 0 to 2"),
            (is_outside(top_p, 1.0), "top_p", "expected a number from 0 to 1"),
            (
                stop.len() > MAX_STOPS || !stop.iter().all(is_usable),
                "stop",
                "expected up to four texts, each of 1 to 1000 bytes",
            ),
        ];
        match faults.into_iter().find(|(applies, ..)| *applies) {
            Some((_, param, problem)) => Err(ApiError::invalid(param, problem)),
            None => Ok(request),
        }
    }

    pub(super) fn check_images(&self, limits: &super::FileLimits) -> Result<(), ApiError> {
        for message in &self.messages {
            let Some(Content::Parts(parts)) = &message.content else { continue };
            for part in parts {
                if let Part::ImageUrl { image_url } = part
                    && let Some((head, data)) = image_url.url.split_once(',')
                {
                    let media_type = head.trim_start_matches("data:").trim_end_matches(";base64");
                    let checked =
                        limits.check(media_type, data.trim_end_matches('=').len() * 3 / 4);
                    checked.map_err(|problem| ApiError::invalid("messages", &problem))?;
                }
            }
        }
        Ok(())
    }

    fn sampling(&self) -> Sampling {
        let stop = match &self.stop {
            Some(Stop::One(text)) => vec![text.clone()],
            Some(Stop::Several(texts)) => texts.clone(),
            None => Vec::new(),
        };
        Sampling::new()
            .max_tokens(self.max_completion_tokens.or(self.max_tokens))
            .temperature(self.temperature)
            .top_p(self.top_p)
            .stop(stop)
    }

    pub(super) fn options(&self) -> ResponseOptions {
        ResponseOptions {
            model: given(&self.model).unwrap_or(models::DEFAULT).into(),
            is_streamed: self.stream == Some(true),
            streams_usage: self.stream_options.as_ref().and_then(|it| it.include_usage)
                == Some(true),
        }
    }

    pub(super) async fn into_params(
        self,
        roster: &Roster,
        sessions: &Sessions,
        headers: &HeaderMap,
    ) -> Result<AgentParams, ApiError> {
        let header = |name| {
            let value = String::from_utf8_lossy(headers.get(name)?.as_bytes());
            Some(value.trim().to_owned()).filter(|value| !value.is_empty())
        };
        let by_model = models::agent(roster, given(&self.model).unwrap_or(models::DEFAULT))?;
        let agent = header("x-openclaw-agent-id").or(by_model);
        let id = format!("chatcmpl-{}", uuid::Uuid::new_v4().simple());

        let key = |name: &str| roster.key(name, agent.as_deref()).map(|(_, key)| key);
        let user = self.user.as_deref().filter(|user| !user.is_empty());
        let (session, effects) = match (header("x-openclaw-session-key"), user) {
            (Some(name), _) => (key(&name)?, SessionEffects::Visible),
            (None, Some(user)) => {
                let exact = key(&format!("openai-user:{}", outside_id::key_part(user)))?;
                let folded = key(&format!("openai-user:{}", user.trim())).map(|key| key.folded());
                let folded = folded.unwrap_or_else(|_| exact.clone());
                let session = sessions.take(exact.clone(), folded).await?;
                // Only its own spelling may write in a session that an id has taken.
                (if session == exact.folded() { exact } else { session }, SessionEffects::Visible)
            }
            // A session that nobody can come back to is not kept.
            (None, None) => (key(&format!("openai:{id}"))?, SessionEffects::Internal),
        };
        // Those belong to the gateway's own machinery, and `acp:` does in OpenClaw.
        let folded = session.folded();
        if matches!(folded.kind(), SessionKind::Job | SessionKind::Subagent)
            || folded.rest().starts_with("acp:")
        {
            return Err(ApiError::invalid(
                "x-openclaw-session-key",
                "this kind of session is reserved",
            ));
        }
        let sampling = self.sampling();
        Ok(prompt(self.messages, id)?
            .sampling(sampling)
            .session_key(session.to_string())
            .session_effects(effects)
            .model(header("x-openclaw-model"))
            .thinking(self.reasoning_effort))
    }
}

/// Refuses a field that is not honoured, unless ignoring it cannot change the completion.
fn check_unhonoured(name: &str, value: &Value) -> Result<(), ApiError> {
    let own_tools = "a client's tools are not supported; the agent uses its own";
    let unsupported = "this parameter is not supported, and would change the result; leave it out";
    let is_zero = value.as_f64() == Some(0.0);
    let is_text = value.get("type").is_some_and(|kind| kind == "text");
    // Each field of OpenAI's API, and whether its value asks for what happens anyway.
    let fields = [
        ("tools", *value == json!([]), own_tools),
        ("functions", *value == json!([]), own_tools),
        ("tool_choice", value == "auto", own_tools),
        ("function_call", value == "auto", own_tools),
        ("n", value == 1, "there is only ever one choice"),
        ("response_format", is_text, "only the type text is supported"),
        ("modalities", *value == json!(["text"]), "only text is supported"),
        ("frequency_penalty", is_zero, "only 0 is supported"),
        ("presence_penalty", is_zero, "only 0 is supported"),
        ("logit_bias", *value == json!({}), unsupported),
        ("logprobs", value == false, unsupported),
        ("top_logprobs", is_zero, unsupported),
        ("verbosity", value == "medium", "only medium is supported"),
        ("audio", false, unsupported),
        ("moderation", false, unsupported),
        ("seed", false, unsupported),
        ("web_search_options", false, unsupported),
    ];
    match fields.into_iter().find(|(field, ..)| *field == name) {
        _ if value.is_null() || HINTS.contains(&name) => Ok(()),
        Some((_, true, _)) => Ok(()),
        Some((field, false, problem)) => Err(ApiError::invalid(field, problem)),
        None => {
            let name = text::preview(name, 64);
            Err(ApiError::new(StatusCode::BAD_REQUEST, format!("{name}: {unsupported}")))
        }
    }
}

/// System messages join the system prompt. The last of the others is the input, and those before
/// it are quoted as JSON, so that none can pass for another.
fn prompt(messages: Vec<Message>, id: String) -> Result<AgentParams, ApiError> {
    let (system, mut said): (Vec<_>, Vec<_>) =
        messages.into_iter().partition(|message| message.role == Role::System);
    let last = said.pop().filter(|last| last.role == Role::User);
    let (text, mut images) = last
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
    // From the newest back, so that the oldest images are the ones to find no room.
    let mut earlier: Vec<_> = said.into_iter().rev().map(|it| it.quote(&mut images)).collect();
    earlier.reverse();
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

/// An earlier message as the model is shown it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Quote {
    role: Role,
    text: String,
    /// The positions of its images among those of the input, from 1.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    attached_images: Vec<usize>,
    #[serde(skip_serializing_if = "is_default")]
    images_left_out: usize,
}

impl Message {
    /// Returns the message as one line of JSON, and adds its images to `images` while there is
    /// room.
    fn quote(self, images: &mut Vec<String>) -> String {
        let role = self.role;
        let (text, own) = self.split();
        let mut quote = Quote { role, text, attached_images: Vec::new(), images_left_out: 0 };
        for url in own {
            if url.starts_with("data:") && images.len() < MAX_IMAGES {
                images.push(url);
                quote.attached_images.push(images.len());
            } else {
                quote.images_left_out += 1;
            }
        }
        json!(quote).to_string()
    }

    /// The message's text, and the addresses of its images.
    fn split(self) -> (String, Vec<String>) {
        let mut texts = Vec::new();
        let mut images = Vec::new();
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
