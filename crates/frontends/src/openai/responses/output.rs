//! A reply as a response, whole or in events.

use axum::Json;
use axum::response::{IntoResponse, Response};
use cheliped_types::{StopReason, ToolCall};
use serde_json::{Map, Value, json};

use super::place::Place;
use crate::openai::now_in_seconds;
use crate::openai::reply::{Finish, Piece, Reply};
use crate::sse::{self, Gone, Sink};
use crate::visit::Visit;

pub(super) struct Output {
    place: Place,
    created_at: i64,
    model: String,
    previous: Option<String>,
}

struct Events {
    sink: Sink,
    output: Output,
    sent: u64,
    has_message: bool,
}

/// `base` with the fields of `more`.
fn with(base: Value, more: Value) -> Value {
    let fields = [base, more]
        .into_iter()
        .filter_map(|it| if let Value::Object(it) = it { Some(it) } else { None });
    Value::Object(fields.flatten().collect::<Map<_, _>>())
}

fn text_part(text: &str) -> Value {
    json!({ "type": "output_text", "text": text, "annotations": [], "logprobs": [] })
}

fn status(finish: &Finish) -> &'static str {
    if finish.cut_by.is_some() { "incomplete" } else { "completed" }
}

fn has_message(finish: &Finish) -> bool {
    !finish.text.is_empty() || finish.calls.is_empty()
}

impl Output {
    pub(super) fn new(place: Place, model: String, previous: Option<String>) -> Self {
        Self { place, created_at: now_in_seconds(), model, previous }
    }

    pub(super) fn whole(&self, finish: &Finish) -> Response {
        Json(self.finished(finish)).into_response()
    }

    pub(super) fn stream(self, visit: &Visit, reply: Reply) -> Response {
        sse::respond(visit, async move |sink| {
            let mut events = Events { sink, output: self, sent: 0, has_message: false };
            events.follow(reply).await?;
            events.sink.close().await
        })
    }

    fn begun(&self) -> Value {
        json!({
            "id": self.place.id("resp"),
            "object": "response",
            "created_at": self.created_at,
            "model": self.model,
            "previous_response_id": self.previous,
            "status": "in_progress",
            "output": [],
            "error": null,
            "incomplete_details": null,
            "usage": null,
        })
    }

    fn finished(&self, finish: &Finish) -> Value {
        let message =
            has_message(finish).then(|| self.message(status(finish), &[text_part(&finish.text)]));
        let calls = finish.calls.iter().enumerate().map(|(index, call)| self.call(index, call));
        let cut = finish.cut_by.map(|reason| match reason {
            StopReason::Length => json!({ "reason": "max_output_tokens" }),
            _ => json!({ "reason": "content_filter" }),
        });
        let usage = json!({
            "input_tokens": finish.usage.total() - finish.usage.output,
            "input_tokens_details": { "cached_tokens": finish.usage.cache_read },
            "output_tokens": finish.usage.output,
            "total_tokens": finish.usage.total(),
        });
        let output = Vec::from_iter(message.into_iter().chain(calls));
        with(
            self.begun(),
            json!({ "status": status(finish), "output": output, "incomplete_details": cut, "usage": usage }),
        )
    }

    fn message(&self, status: &str, content: &[Value]) -> Value {
        json!({ "type": "message", "id": self.place.id("msg"), "role": "assistant", "status": status, "content": content })
    }

    fn call_item_id(&self, index: usize) -> String {
        format!("{}_{index}", self.place.id("fc"))
    }

    fn call(&self, index: usize, ToolCall { id, name, arguments, .. }: &ToolCall) -> Value {
        json!({ "type": "function_call", "id": self.call_item_id(index), "call_id": id, "name": name, "arguments": arguments, "status": "completed" })
    }
}

impl Events {
    async fn follow(&mut self, mut reply: Reply) -> Result<(), Gone> {
        for kind in ["created", "in_progress"] {
            self.send(kind, json!({ "response": self.output.begun() })).await?;
        }
        loop {
            match reply.next().await {
                Ok(Piece::Text(text)) => self.text(&text).await?,
                Ok(Piece::Finish(finish)) => return self.finish(&finish).await,
                Err(refusal) => {
                    let error = json!({ "code": refusal.code.unwrap_or("server_error"), "message": refusal.message });
                    let response =
                        with(self.output.begun(), json!({ "status": "failed", "error": error }));
                    return self.send("failed", json!({ "response": response })).await;
                }
            }
        }
    }

    async fn send(&mut self, kind: &str, fields: Value) -> Result<(), Gone> {
        let kind = format!("response.{kind}");
        let event = with(json!({ "type": kind, "sequence_number": self.sent }), fields);
        self.sent += 1;
        self.sink.write(format!("event: {kind}\ndata: {event}\n\n")).await
    }

    async fn send_of_text(&mut self, kind: &str, fields: Value) -> Result<(), Gone> {
        let place = json!({ "item_id": self.output.place.id("msg"), "output_index": 0, "content_index": 0 });
        self.send(kind, with(place, fields)).await
    }

    async fn text(&mut self, delta: &str) -> Result<(), Gone> {
        if !std::mem::replace(&mut self.has_message, true) {
            let item = self.output.message("in_progress", &[]);
            self.send("output_item.added", json!({ "output_index": 0, "item": item })).await?;
            self.send_of_text("content_part.added", json!({ "part": text_part("") })).await?;
        }
        if delta.is_empty() {
            return Ok(());
        }
        self.send_of_text("output_text.delta", json!({ "delta": delta, "logprobs": [] })).await
    }

    async fn finish(&mut self, finish: &Finish) -> Result<(), Gone> {
        if has_message(finish) {
            self.text(&finish.rest).await?;
            self.send_of_text("output_text.done", json!({ "text": finish.text, "logprobs": [] }))
                .await?;
            self.send_of_text("content_part.done", json!({ "part": text_part(&finish.text) }))
                .await?;
            let item = self.output.message(status(finish), &[text_part(&finish.text)]);
            self.send("output_item.done", json!({ "output_index": 0, "item": item })).await?;
        }
        for (index, call) in finish.calls.iter().enumerate() {
            let (item, output_index) =
                (self.output.call(index, call), index + usize::from(self.has_message));
            let begun = with(item.clone(), json!({ "arguments": "", "status": "in_progress" }));
            let place =
                json!({ "item_id": self.output.call_item_id(index), "output_index": output_index });
            self.send("output_item.added", json!({ "output_index": output_index, "item": begun }))
                .await?;
            self.send(
                "function_call_arguments.delta",
                with(place.clone(), json!({ "delta": call.arguments })),
            )
            .await?;
            self.send(
                "function_call_arguments.done",
                with(place, json!({ "name": call.name, "arguments": call.arguments })),
            )
            .await?;
            self.send("output_item.done", json!({ "output_index": output_index, "item": item }))
                .await?;
        }
        self.send(status(finish), json!({ "response": self.output.finished(finish) })).await
    }
}
