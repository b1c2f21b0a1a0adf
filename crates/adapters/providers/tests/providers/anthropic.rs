use cheliped_providers::Api::AnthropicMessages;
use cheliped_providers::Provider;
use cheliped_testkit::HttpStub;
use cheliped_testkit::conformance::{self, StreamFormat};
use cheliped_types::{Block, StopReason, Thinking, ThinkingLevel, ToolCall, ToolResult, Usage};
use cheliped_worker::{Image, Model, ModelEvent, PromptMessage};
use serde_json::{Value, json};

use super::{KEY, events, everything, hello, provider, read, replay, response, sent, sent_body};

struct Format;

fn start(index: u8, block: Value) -> Value {
    json!({ "type": "content_block_start", "index": index, "content_block": block })
}

fn delta(index: u8, kind: &str, field: &str, piece: &str) -> Value {
    json!({ "type": "content_block_delta", "index": index, "delta": { "type": kind, field: piece } })
}

fn stop(index: u8) -> Value {
    json!({ "type": "content_block_stop", "index": index })
}

impl StreamFormat for Format {
    fn model(&self, url: &str) -> impl Model {
        provider(AnthropicMessages, url)
    }

    fn text(&self, text: &str) -> String {
        delta(0, "text_delta", "text", text).to_string()
    }

    fn thinking(&self, pieces: &[&str]) -> Vec<String> {
        let start = start(0, json!({ "type": "thinking", "thinking": "", "signature": "" }));
        let deltas = pieces.iter().map(|piece| delta(0, "thinking_delta", "thinking", piece));
        [start].into_iter().chain(deltas).map(|event| event.to_string()).collect()
    }

    fn call(&self, id: &str, name: &str, pieces: &[&str]) -> Vec<String> {
        let start = start(1, json!({ "type": "tool_use", "id": id, "name": name, "input": {} }));
        let deltas = pieces.iter().map(|piece| delta(1, "input_json_delta", "partial_json", piece));
        [start].into_iter().chain(deltas).chain([stop(1)]).map(|event| event.to_string()).collect()
    }

    fn finish(&self, reason: StopReason, usage: Usage) -> Vec<String> {
        let reason = match reason {
            StopReason::Length => "max_tokens",
            StopReason::Refusal => "refusal",
            StopReason::ToolUse => "tool_use",
            _ => "end_turn",
        };
        let usage = json!({ "input_tokens": usage.input, "output_tokens": usage.output, "cache_read_input_tokens": usage.cache_read, "cache_creation_input_tokens": usage.cache_write });
        let delta =
            json!({ "type": "message_delta", "delta": { "stop_reason": reason }, "usage": usage });
        vec![delta.to_string(), r#"{"type":"message_stop"}"#.into()]
    }

    fn keep_alives(&self) -> Vec<String> {
        vec![r#"{"type":"ping"}"#.into(), r#"{"type":"new","delta":1}"#.into(), self.text("")]
    }

    fn rate_limits(&self) -> Vec<String> {
        vec![
            r#"{"type":"error","error":{"type":"rate_limit_error","message":"x"}}"#.into(),
            r#"{"error":{"code":429,"message":"x"}}"#.into(),
        ]
    }
}

#[tokio::test]
async fn passes_the_stream_suite() {
    conformance::streams(Format).await;
}

#[tokio::test]
async fn the_request_has_the_documented_shape() {
    let mut request = everything();
    let calls = ["d", "e"].map(|id| Block::ToolCall(ToolCall::new(id, "t", r#"{"x": 1}"#)));
    let PromptMessage::User(input) = &mut request.messages[0] else { panic!() };
    input.images.push(Image::new("image/heic", &b"heic"[..]));
    request.messages.extend([
        response([Block::Text("Well.".into())]),
        response(calls),
        PromptMessage::ToolResult(ToolResult::new("d", "t", "").is_error(true)),
        PromptMessage::ToolResult(ToolResult::new("e", "t", "out")),
        PromptMessage::user("and?"),
    ]);
    let sent = sent(AnthropicMessages, &request).await;
    assert_eq!(
        ["x-api-key", "anthropic-version", "authorization"].map(|name| sent.header(name)),
        [Some(KEY), Some("2023-06-01"), None]
    );
    let cache = json!({ "type": "ephemeral" });
    let call = |id, input| json!({ "type": "tool_use", "id": id, "name": "t", "input": input });
    let result = |id, content, is_error| json!({ "type": "tool_result", "tool_use_id": id, "content": content, "is_error": is_error });
    assert_eq!(
        serde_json::from_str::<Value>(&sent.body).unwrap(),
        json!({
            "model": "m", "stream": true, "max_tokens": 4000, "speed": "fast",
            "thinking": { "type": "enabled", "budget_tokens": 3000 },
            "tools": [{ "name": "t", "description": "A tool.", "input_schema": { "type": "object" }, "cache_control": cache }],
            "system": [{ "type": "text", "text": "Be brief.", "cache_control": cache }],
            "messages": [
                { "role": "user", "content": [
                    { "type": "text", "text": "hello" },
                    { "type": "image", "source": { "type": "base64", "media_type": "image/png", "data": "cG5n" } },
                    { "type": "text", "text": "[An image in a format that you cannot see.]" },
                ] },
                { "role": "assistant", "content": [call("c", json!({}))] },
                { "role": "user", "content": [result("c", "out", false)] },
                { "role": "assistant", "content": [{ "type": "text", "text": "Well." }, call("d", json!({ "x": 1 })), call("e", json!({ "x": 1 }))] },
                { "role": "user", "content": [result("d", "(empty)", true), result("e", "out", false), { "type": "text", "text": "and?", "cache_control": cache }] },
            ],
        })
    );
    request.fast = Some(false);
    assert_eq!(sent_body(AnthropicMessages, &request).await.get("speed"), None);
}

#[tokio::test]
async fn the_base_url_may_or_may_not_have_the_version() {
    let server = HttpStub::start(|_| events([])).await;
    for path in ["/api", "/api/", "/api/v1", "/api/v1/"] {
        let provider =
            Provider::new(AnthropicMessages, &format!("{}{path}", server.url())).unwrap();
        drop(provider.stream(&hello()).await.unwrap());
        assert_eq!(server.requests().pop().unwrap().target, "/api/v1/messages");
    }
}

#[tokio::test]
async fn each_generation_is_told_to_think_in_its_own_way() {
    use ThinkingLevel::{Adaptive, ExtraHigh, High, Low, Off};
    let adaptive = json!({ "type": "adaptive", "display": "summarized" });
    let budget = |tokens| json!({ "type": "enabled", "budget_tokens": tokens });
    for (id, limit, level, expected) in [
        ("m", None, Off, json!([8192, null, null])),
        ("claude-3-7-sonnet-20250219", None, Low, json!([10_240, budget(2048), null])),
        ("claude-opus-4-20250514", None, High, json!([24_576, budget(16_384), null])),
        ("claude-haiku-4-5", Some(1024), High, json!([1024, null, null])),
        ("claude-opus-4-6", None, Off, json!([8192, null, null])),
        ("anthropic/claude-sonnet-4.6", None, Adaptive, json!([32_000, adaptive, null])),
        ("claude-opus-5", Some(99), ExtraHigh, json!([99, adaptive, "xhigh"])),
        ("claude-opus-5", None, Off, json!([8192, { "type": "disabled" }, null])),
        ("claude-opus-5-5", None, Off, json!([32_000, adaptive, "low"])),
        ("claude-fable-5", None, Off, json!([32_000, adaptive, "low"])),
    ] {
        let mut request = hello();
        request.model.id = id.into();
        request.model.max_tokens = limit;
        request.thinking = level;
        let body = sent_body(AnthropicMessages, &request).await;
        let got = json!([body["max_tokens"], body["thinking"], body["output_config"]["effort"]]);
        assert_eq!(got, expected, "{id} at {level}");
    }
}

#[tokio::test]
async fn thinking_goes_back_as_it_came() {
    let redacted = json!({ "type": "redacted_thinking", "data": "opaque" });
    let call = json!({ "type": "tool_use", "id": "c", "name": "t", "input": {} });
    let reply = events([
        start(0, json!({ "type": "thinking", "thinking": "" })),
        delta(0, "thinking_delta", "thinking", "hm"),
        delta(0, "signature_delta", "signature", "si:"),
        delta(0, "signature_delta", "signature", "g"),
        stop(0),
        start(1, redacted.clone()),
        stop(1),
        start(2, call.clone()),
        stop(2),
        // The API rejects a message that ends in thinking.
        start(3, redacted.clone()),
        json!({ "type": "message_stop" }),
    ]);
    assert_eq!(
        replay(AnthropicMessages, reply).await["messages"][1]["content"],
        json!([{ "type": "thinking", "thinking": "hm", "signature": "si:g" }, redacted, call])
    );
}

#[tokio::test]
async fn usage_adds_up_across_events_and_blocks_may_overlap() {
    let reply = events([
        json!({ "type": "message_start", "message": { "usage": { "input_tokens": 5, "output_tokens": 1 } } }),
        start(0, json!({ "type": "thinking", "thinking": "hm" })),
        start(1, json!({ "type": "tool_use", "id": "c", "name": "t" })),
        delta(0, "signature_delta", "signature", ""),
        stop(0),
        stop(1),
        json!({ "type": "message_delta", "delta": { "stop_reason": "model_context_window_exceeded" }, "usage": { "input_tokens": null, "output_tokens": 9 } }),
    ]);
    assert_eq!(
        read(AnthropicMessages, reply).await.unwrap()[1..],
        [
            ModelEvent::Thinking(Thinking::new("hm")),
            ModelEvent::ToolCall(ToolCall::new("c", "t", "{}")),
            ModelEvent::Usage(Usage::new(5_u64, 9_u64)),
            ModelEvent::Finished(StopReason::Length),
        ]
    );
}
