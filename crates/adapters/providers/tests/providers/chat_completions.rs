use cheliped_providers::Api::ChatCompletions;
use cheliped_testkit::HttpReply;
use cheliped_testkit::conformance::{self, StreamFormat};
use cheliped_types::{StopReason, Thinking, ToolCall, Usage};
use cheliped_worker::{Model, ModelEvent};
use serde_json::{Value, json};

use super::{KEY, events, everything, provider, read, replay, sent};

struct Format;

fn delta(delta: Value) -> Value {
    json!({ "choices": [{ "delta": delta, "finish_reason": null }] })
}

fn finish(reason: &str) -> Value {
    json!({ "choices": [{ "finish_reason": reason }] })
}

impl StreamFormat for Format {
    fn model(&self, url: &str) -> impl Model {
        provider(ChatCompletions, url)
    }

    fn text(&self, text: &str) -> String {
        delta(json!({ "content": text })).to_string()
    }

    fn thinking(&self, pieces: &[&str]) -> Vec<String> {
        pieces.iter().map(|piece| delta(json!({ "reasoning": piece })).to_string()).collect()
    }

    fn call(&self, id: &str, name: &str, pieces: &[&str]) -> Vec<String> {
        let start = json!({ "index": 0, "id": id, "function": { "name": name } });
        let rest =
            pieces.iter().map(|piece| json!({ "index": 0, "function": { "arguments": piece } }));
        let calls = [start].into_iter().chain(rest);
        calls.map(|call| delta(json!({ "tool_calls": [call] })).to_string()).collect()
    }

    fn finish(&self, reason: StopReason, usage: Usage) -> Vec<String> {
        let reason = match reason {
            StopReason::Length => "length",
            StopReason::Refusal => "content_filter",
            StopReason::ToolUse => "tool_calls",
            _ => "stop",
        };
        let cache =
            json!({ "cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write });
        let usage = json!({ "prompt_tokens": usage.input + usage.cache_read + usage.cache_write, "completion_tokens": usage.output, "prompt_tokens_details": cache });
        vec![finish(reason).to_string(), json!({ "choices": [], "usage": usage }).to_string()]
    }

    fn keep_alives(&self) -> Vec<String> {
        let role = delta(json!({ "role": "assistant", "content": null, "reasoning_content": "" }));
        vec![r#"{"choices":[]}"#.into(), role.to_string(), self.text("")]
    }

    fn rate_limits(&self) -> Vec<String> {
        vec![r#"{"error":{"code":429,"message":"slow down"}}"#.into()]
    }
}

#[tokio::test]
async fn passes_the_stream_suite() {
    conformance::streams(Format).await;
}

/// The request also has nothing of what only OpenAI takes, such as `store`.
#[tokio::test]
async fn the_request_has_the_documented_shape() {
    let sent = sent(ChatCompletions, &everything()).await;
    assert_eq!(
        (&*sent.target, sent.header("authorization")),
        ("/v1/chat/completions", Some(&*format!("Bearer {KEY}")))
    );
    assert_eq!(
        serde_json::from_str::<Value>(&sent.body).unwrap(),
        json!({
            "model": "m", "stream": true, "stream_options": { "include_usage": true }, "max_tokens": 4000, "reasoning_effort": "high",
            "tools": [{ "type": "function", "function": { "name": "t", "description": "A tool.", "parameters": { "type": "object" } } }],
            "messages": [
                { "role": "system", "content": "Be brief." },
                { "role": "user", "content": [{ "type": "text", "text": "hello" }, { "type": "image_url", "image_url": { "url": "data:image/png;base64,cG5n" } }] },
                { "role": "assistant", "content": null, "tool_calls": [{ "type": "function", "id": "c", "function": { "name": "t", "arguments": "{}" } }] },
                { "role": "tool", "tool_call_id": "c", "content": "out" },
            ],
        })
    );
}

#[tokio::test]
async fn tool_calls_are_assembled_however_they_are_streamed() {
    let call = |index: Option<u8>, id: &str, name: &str, arguments: Value| json!({ "index": index, "id": id, "function": { "name": name, "arguments": arguments } });
    let [open, close, whole] = [json!("{\"x\":"), json!("1}"), json!({ "y": 2 })];
    let none = None;
    let zero = Some(0);
    let one = Some(1);
    for (deltas, ids) in [
        (
            [
                call(zero, "a", "f", open.clone()),
                call(one, "b", "g", whole.clone()),
                call(zero, "", "", close.clone()),
            ],
            ["a", "b"],
        ),
        (
            [
                call(none, "a", "f", open.clone()),
                call(none, "", "", close.clone()),
                call(none, "b", "g", whole.clone()),
            ],
            ["a", "b"],
        ),
        (
            [
                call(zero, "a", "f", open.clone()),
                call(zero, "a", "f", close.clone()),
                call(zero, "b", "g", whole.clone()),
            ],
            ["a", "b"],
        ),
        (
            [call(none, "", "f", open), call(none, "", "", close), call(none, "", "g", whole)],
            ["call_0", "call_1"],
        ),
    ] {
        let chunks = deltas.map(|call| delta(json!({ "tool_calls": [call] })));
        let reply = events(chunks.into_iter().chain([finish("tool_calls")]));
        let events = read(ChatCompletions, reply).await.unwrap();
        assert_eq!(
            events[..2],
            [ToolCall::new(ids[0], "f", r#"{"x":1}"#), ToolCall::new(ids[1], "g", r#"{"y":2}"#)]
                .map(ModelEvent::ToolCall)
        );
    }
}

#[tokio::test]
async fn done_is_enough_to_finish() {
    let reply = HttpReply::events(["data: [DONE]\n\n"]).stalled();
    assert_eq!(
        read(ChatCompletions, reply).await.unwrap(),
        [ModelEvent::Finished(StopReason::Stop)]
    );
}

#[tokio::test]
async fn what_a_server_needs_to_go_on_after_a_call_goes_back() {
    let call = |id| json!({ "type": "function", "id": id, "function": { "name": "t", "arguments": "{}" } });
    let mut calls = json!([call("c"), call("d")]);
    calls[0]["extra_content"] = json!({ "google": { "thought_signature": "opaque" } });
    let reply = |field: &str| {
        let deltas = [json!({ field: "hm" }), json!({ "tool_calls": calls })].map(delta);
        events(deltas.into_iter().chain([finish("tool_calls")]))
    };
    assert_eq!(
        replay(ChatCompletions, reply("reasoning_content")).await["messages"][1],
        json!({ "role": "assistant", "content": null, "reasoning_content": "hm", "tool_calls": calls })
    );
    assert_eq!(
        replay(ChatCompletions, reply("reasoning")).await["messages"][1],
        json!({ "role": "assistant", "content": null, "tool_calls": calls })
    );
}

#[tokio::test]
async fn content_may_come_in_parts() {
    let text = |text| json!({ "type": "text", "text": text });
    let parts = json!([{ "type": "thinking", "thinking": [text("hm")] }, text("hi")]);
    assert_eq!(
        read(ChatCompletions, events([delta(json!({ "content": parts }))])).await.unwrap(),
        [ModelEvent::Thinking(Thinking::new("hm")), ModelEvent::Text("hi".into())]
    );
}
