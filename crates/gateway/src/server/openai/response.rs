//! A run's answer as a completion, whole or in server-sent events.

use std::convert::Infallible;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use cheliped_admission::Ending;
use cheliped_types::{StopReason, Usage};
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use super::completion::Completion;
use super::error::ApiError;
use super::feed::Sent;
use crate::present;

/// Proxies hang up on a stream that is silent for as long as a tool may take.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

/// How the client wants its answer.
pub(super) struct ResponseOptions {
    /// The model name that the client asked for.
    pub(super) model: String,
    pub(super) is_streamed: bool,
    pub(super) streams_usage: bool,
}

/// What every object of one completion repeats.
struct Envelope {
    id: String,
    created: i64,
    options: ResponseOptions,
}

pub(super) async fn whole(
    mut completion: Completion,
    options: ResponseOptions,
) -> Result<Response, ApiError> {
    let ending = completion.answer().await?;
    let message = json!({ "role": "assistant", "content": text(&ending), "refusal": null });
    let choice = json!({ "index": 0, "message": message, "logprobs": null, "finish_reason": finish_reason(&ending) });
    Ok(Json(Envelope::new(&completion, options).around(&[choice], Some(ending.usage)))
        .into_response())
}

pub(super) fn streamed(mut completion: Completion, options: ResponseOptions) -> Response {
    let envelope = Envelope::new(&completion, options);
    let feed = completion.feed.clone();
    let first = envelope.chunk(&json!({ "role": "assistant", "content": "" }), None);
    // One wait for the whole stream, since each new one would read the store.
    let answer = Box::pin(async move { completion.answer().await });
    let start = Some((answer, feed, envelope, Sent::default()));
    let rest = stream::unfold(start, async |state| {
        let (mut answer, feed, envelope, mut sent) = state?;
        let events = tokio::select! {
            biased;
            () = feed.changed.notified() => envelope.content(&feed.read(&mut sent)),
            answer = &mut answer => {
                let unread = envelope.content(&feed.read(&mut sent));
                let end = answer.and_then(|ending| envelope.end(&ending, &sent));
                let end = end.unwrap_or_else(|error| event(&error.body()));
                return Some((unread + &end + "data: [DONE]\n\n", None));
            }
            () = tokio::time::sleep(KEEP_ALIVE) => ": working\n\n".into(),
        };
        Some((events, Some((answer, feed, envelope, sent))))
    });
    let body = Body::from_stream(stream::iter([first]).chain(rest).map(Ok::<_, Infallible>));
    ([(CONTENT_TYPE, "text/event-stream"), (CACHE_CONTROL, "no-cache")], body).into_response()
}

impl Envelope {
    fn new(completion: &Completion, options: ResponseOptions) -> Self {
        Self {
            id: completion.key.id().into(),
            created: completion.created.as_millis() / 1000,
            options,
        }
    }

    fn around(&self, choices: &[Value], usage: Option<Usage>) -> Value {
        let object =
            if self.options.is_streamed { "chat.completion.chunk" } else { "chat.completion" };
        let usage = usage.map(|usage| {
            json!({
                "prompt_tokens": usage.total() - usage.output,
                "completion_tokens": usage.output,
                "total_tokens": usage.total(),
                "prompt_tokens_details": { "cached_tokens": usage.cache_read },
            })
        });
        let Self { id, created, options: ResponseOptions { model, .. } } = self;
        json!({ "id": id, "object": object, "created": created, "model": model, "choices": choices, "usage": usage })
    }

    fn chunk(&self, delta: &Value, finish_reason: Option<&str>) -> String {
        let choice = json!({ "index": 0, "delta": delta, "finish_reason": finish_reason });
        event(&self.around(&[choice], None))
    }

    fn content(&self, more: &str) -> String {
        if more.is_empty() { String::new() } else { self.chunk(&json!({ "content": more }), None) }
    }

    fn end(&self, ending: &Ending, sent: &Sent) -> Result<String, ApiError> {
        let whole = text(ending);
        let rest = sent.rest_of(&whole).ok_or_else(|| {
            let why = "The answer changed after part of it was sent, as it does when a model fails midway.";
            ApiError::new(StatusCode::BAD_GATEWAY, why)
        })?;
        let mut events = self.content(rest) + &self.chunk(&json!({}), Some(finish_reason(ending)));
        if self.options.streams_usage {
            events += &event(&self.around(&[], Some(ending.usage)));
        }
        Ok(events)
    }
}

fn event(data: &Value) -> String {
    format!("data: {data}\n\n")
}

fn finish_reason(ending: &Ending) -> &'static str {
    match ending.cut_by() {
        None => "stop",
        Some(StopReason::Length) => "length",
        Some(_) => "content_filter",
    }
}

/// The reply, and then the address of each of its files.
fn text(ending: &Ending) -> String {
    let files = ending.reply.iter().flat_map(|payload| &payload.media).filter_map(present::address);
    let paragraphs: Vec<_> =
        [ending.text()].into_iter().chain(files).filter(|it| !it.is_empty()).collect();
    paragraphs.join("\n\n")
}
