use cheliped_providers::Api::Responses;
use cheliped_testkit::conformance::{self, StreamFormat};
use cheliped_types::{Block, StopReason, Thinking, ThinkingLevel, ToolCall, Usage};
use cheliped_worker::{Model, ModelEvent};
use serde_json::{Value, json};

use super::{KEY, events, everything, hello, provider, read, replay, response, sent, sent_body};

struct Format;

fn delta(kind: &str, piece: &str) -> String {
    json!({ "type": format!("response.{kind}.delta"), "delta": piece }).to_string()
}

fn done(item: &Value) -> Value {
    json!({ "type": "response.output_item.done", "item": item })
}

fn call(id: &str, name: &str, arguments: &str) -> Value {
    json!({ "type": "function_call", "call_id": id, "name": name, "arguments": arguments })
}

impl StreamFormat for Format {
    fn model(&self, url: &str) -> impl Model {
        provider(Responses, url)
    }

    fn text(&self, text: &str) -> String {
        delta("output_text", text)
    }

    fn thinking(&self, pieces: &[&str]) -> Vec<String> {
        pieces.iter().map(|piece| delta("reasoning_summary_text", piece)).collect()
    }

    fn call(&self, id: &str, name: &str, pieces: &[&str]) -> Vec<String> {
        let deltas = pieces.iter().map(|piece| delta("function_call_arguments", piece));
        deltas.chain([done(&call(id, name, &pieces.concat())).to_string()]).collect()
    }

    fn finish(&self, reason: StopReason, usage: Usage) -> Vec<String> {
        let (kind, details) = match reason {
            StopReason::Length => ("response.incomplete", json!({ "reason": "max_output_tokens" })),
            StopReason::Refusal => ("response.incomplete", json!({ "reason": "content_filter" })),
            _ => ("response.completed", Value::Null),
        };
        let cache =
            json!({ "cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write });
        let usage = json!({ "input_tokens": usage.input + usage.cache_read + usage.cache_write, "output_tokens": usage.output, "input_tokens_details": cache });
        let response = json!({ "error": null, "incomplete_details": details, "usage": usage });
        vec![json!({ "type": kind, "response": response }).to_string()]
    }

    fn keep_alives(&self) -> Vec<String> {
        let in_progress = r#"{"type":"response.in_progress","response":{}}"#;
        vec![r#"{"type":"keepalive"}"#.into(), in_progress.into(), self.text("")]
    }

    fn rate_limits(&self) -> Vec<String> {
        let error = json!({ "code": "rate_limit_exceeded", "message": "x" });
        vec![
            json!({ "error": error }).to_string(),
            json!({ "type": "error", "code": "rate_limit_exceeded", "message": "x" }).to_string(),
            json!({ "type": "response.failed", "response": { "error": error } }).to_string(),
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
    request.messages.push(response([Block::Text("Well.".into())]));
    let sent = sent(Responses, &request).await;
    assert_eq!(
        (&*sent.target, sent.header("authorization")),
        ("/v1/responses", Some(&*format!("Bearer {KEY}")))
    );
    assert_eq!(
        serde_json::from_str::<Value>(&sent.body).unwrap(),
        json!({
            "model": "m", "stream": true, "store": false, "max_output_tokens": 4000, "instructions": "Be brief.",
            "reasoning": { "effort": "high", "summary": "auto" }, "include": ["reasoning.encrypted_content"],
            "prompt_cache_key": "key", "service_tier": "priority",
            "tools": [{ "type": "function", "name": "t", "description": "A tool.", "parameters": { "type": "object" }, "strict": false }],
            "input": [
                { "type": "message", "role": "user", "content": [{ "type": "input_text", "text": "hello" }, { "type": "input_image", "image_url": "data:image/png;base64,cG5n", "detail": "auto" }] },
                call("c", "t", "{}"),
                { "type": "function_call_output", "call_id": "c", "output": "out" },
                { "type": "message", "role": "assistant", "content": "Well." },
            ],
        })
    );
    assert_eq!(
        sent_body(Responses, &hello()).await,
        json!({ "model": "m", "stream": true, "store": false, "input": [{ "type": "message", "role": "user", "content": "hello" }] })
    );
}

#[tokio::test]
async fn a_rare_effort_goes_only_to_a_model_that_lists_it() {
    for (level, unlisted, listed) in [
        (ThinkingLevel::Off, None, "none"),
        (ThinkingLevel::Minimal, Some("low"), "minimal"),
        (ThinkingLevel::Adaptive, Some("medium"), "medium"),
        (ThinkingLevel::ExtraHigh, Some("high"), "xhigh"),
        (ThinkingLevel::Max, Some("high"), "max"),
    ] {
        let mut request = hello();
        request.model.reasoning = true;
        request.thinking = level;
        assert_eq!(sent_body(Responses, &request).await["reasoning"]["effort"].as_str(), unlisted);
        request.model.thinking_levels.push(level);
        assert_eq!(sent_body(Responses, &request).await["reasoning"]["effort"], listed);
    }
}

#[tokio::test]
async fn encrypted_reasoning_goes_back_as_it_came() {
    let summary = json!([{ "type": "summary_text", "text": "hm" }]);
    let kept = json!({ "type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": "opaque" });
    let bare = json!({ "type": "reasoning", "id": "rs_2", "summary": [], "encrypted_content": "" });
    let call = call("c", "t", "{}");
    let end = json!({ "type": "response.completed", "response": { "output": [kept, bare, call] } });
    let reply = events([done(&kept), done(&bare), done(&call), done(&kept), end]);
    let body = replay(Responses, reply).await;
    let input = body["input"].as_array().unwrap();
    assert_eq!((&input[1..3], input.len()), (&[kept, call][..], 4));
}

#[tokio::test]
async fn output_that_was_not_streamed_is_read_from_the_end() {
    let output = json!([
        { "type": "reasoning", "content": [{ "type": "reasoning_text", "text": "hm" }] },
        { "type": "message", "content": [{ "type": "output_text", "text": "hi" }] },
        call("c", "t", "{}"),
    ]);
    let reply = events([json!({ "type": "response.completed", "response": { "output": output } })]);
    assert_eq!(
        read(Responses, reply).await.unwrap(),
        [
            ModelEvent::Thinking(Thinking::new("hm")),
            ModelEvent::Text("hi".into()),
            ModelEvent::ToolCall(ToolCall::new("c", "t", "{}")),
            ModelEvent::Finished(StopReason::ToolUse),
        ]
    );
}
