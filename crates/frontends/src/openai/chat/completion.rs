//! A reply as a completion, whole or in chunks.

use axum::Json;
use axum::response::{IntoResponse, Response};
use cheliped_types::{StopReason, Usage};
use serde_json::{Value, json};

use crate::openai::reply::{Finish, Piece, Reply};
use crate::openai::{error, now_in_seconds};
use crate::sse::{self, Gone, Sink};
use crate::visit::Visit;

/// What every object of one completion repeats.
pub(super) struct Completion {
    id: String,
    created: i64,
    model: String,
}

impl Completion {
    pub(super) fn new(reply: &Reply, model: String) -> Self {
        Self {
            id: format!("chatcmpl-{}-{}", reply.run().id(), reply.part()),
            created: now_in_seconds(),
            model,
        }
    }

    pub(super) fn whole(&self, finish: Finish) -> Response {
        let message = match &*finish.calls {
            [] => json!({ "role": "assistant", "content": finish.text, "refusal": null }),
            _ => {
                let content = Some(&finish.text).filter(|text| !text.is_empty());
                json!({ "role": "assistant", "content": content, "refusal": null, "tool_calls": calls(&finish) })
            }
        };
        let choice = json!({ "index": 0, "message": message, "logprobs": null, "finish_reason": reason(&finish) });
        Json(self.around("chat.completion", &[choice], Some(finish.usage))).into_response()
    }

    pub(super) fn stream(self, visit: &Visit, mut reply: Reply, with_usage: bool) -> Response {
        sse::respond(visit, async move |sink| {
            self.chunk(&sink, json!({ "role": "assistant", "content": "" }), None).await?;
            loop {
                match reply.next().await {
                    Ok(Piece::Text(text)) => {
                        self.chunk(&sink, json!({ "content": text }), None).await?
                    }
                    Ok(Piece::Finish(finish)) => {
                        break self.finish(&sink, &finish, with_usage).await?;
                    }
                    Err(refusal) => break sink.send(&error::body(&refusal)).await?,
                }
            }
            sink.write("data: [DONE]\n\n".into()).await?;
            sink.close().await
        })
    }

    async fn finish(&self, sink: &Sink, finish: &Finish, with_usage: bool) -> Result<(), Gone> {
        if !finish.rest.is_empty() {
            self.chunk(sink, json!({ "content": finish.rest }), None).await?;
        }
        if !finish.calls.is_empty() {
            self.chunk(sink, json!({ "tool_calls": calls(finish) }), None).await?;
        }
        self.chunk(sink, json!({}), Some(reason(finish))).await?;
        if with_usage {
            sink.send(&self.around("chat.completion.chunk", &[], Some(finish.usage))).await?;
        }
        Ok(())
    }

    async fn chunk(
        &self,
        sink: &Sink,
        delta: Value,
        finish_reason: Option<&str>,
    ) -> Result<(), Gone> {
        let choice = json!({ "index": 0, "delta": delta, "finish_reason": finish_reason });
        sink.send(&self.around("chat.completion.chunk", &[choice], None)).await
    }

    fn around(&self, object: &str, choices: &[Value], usage: Option<Usage>) -> Value {
        let usage = usage.map(|usage| {
            json!({
                "prompt_tokens": usage.total() - usage.output,
                "completion_tokens": usage.output,
                "total_tokens": usage.total(),
                "prompt_tokens_details": { "cached_tokens": usage.cache_read },
            })
        });
        let Self { id, created, model } = self;
        json!({ "id": id, "object": object, "created": created, "model": model, "choices": choices, "usage": usage })
    }
}

fn calls(finish: &Finish) -> Value {
    let calls = finish.calls.iter().enumerate().map(|(index, call)| {
        let function = json!({ "name": call.name, "arguments": call.arguments });
        json!({ "index": index, "id": call.id, "type": "function", "function": function })
    });
    calls.collect()
}

fn reason(finish: &Finish) -> &'static str {
    match finish.cut_by {
        None if finish.calls.is_empty() => "stop",
        None => "tool_calls",
        Some(StopReason::Length) => "length",
        Some(_) => "content_filter",
    }
}
