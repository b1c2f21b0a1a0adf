use cheliped::protocol::{
    AssistantMessage, Block, FailureKind, StopReason, ThinkingLevel, ToolCall, ToolResult, Usage,
};
use cheliped::providers::Api::ChatCompletions;
use cheliped::worker::{Image, ModelEvent, PromptMessage, ToolSpec};
use cheliped_testkit::{HttpReply, HttpStub};
use serde_json::{Value, json};

use super::{KEY, ask, hello, read};

const DONE: &str = "data: [DONE]\n\n";

fn delta(delta: Value) -> String {
    format!("data: {}\n\n", json!({ "choices": [{ "delta": delta, "finish_reason": null }] }))
}

#[tokio::test]
async fn the_request_has_the_documented_shape() {
    let mut request = hello();
    (request.system, request.thinking, request.model.max_tokens) =
        ("Be brief.".into(), ThinkingLevel::High, Some(99));
    request.tools.push(ToolSpec::new("t", "A tool.", json!({ "type": "object" })));
    let PromptMessage::User(input) = &mut request.messages[0] else { panic!() };
    input.images.push(Image::new("image/png", &b"png"[..]));
    request.messages.extend([
        PromptMessage::Assistant(AssistantMessage::new(
            [Block::ToolCall(ToolCall::new("c", "t", "{}"))],
            StopReason::ToolUse,
        )),
        PromptMessage::ToolResult(ToolResult::new("c", "t", "out")),
    ]);
    let server = HttpStub::start(|_| HttpReply::events([DONE])).await;
    ask(ChatCompletions, server.url(), &request).await.unwrap();

    let sent = server.requests().remove(0);
    assert_eq!(
        (&*sent.target, sent.header("authorization")),
        ("/v1/chat/completions", Some(&*format!("Bearer {KEY}")))
    );
    assert_eq!(
        serde_json::from_str::<Value>(&sent.body).unwrap(),
        json!({
            "model": "m", "stream": true, "stream_options": { "include_usage": true }, "max_tokens": 99, "reasoning_effort": "high",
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
async fn a_stream_reads_the_same_wherever_it_is_split() {
    let usage = r#"{"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":2,"prompt_tokens_details":{"cached_tokens":4}}}"#;
    let body = format!(
        "\u{feff}{}: ping\n\ndata:{{\"choices\":\ndata: [{{\"finish_reason\":\"length\"}}]}}\n\ndata: {usage}",
        delta(json!({ "content": "蟹🦀" }))
    );
    let expected = [
        ModelEvent::Text("蟹🦀".into()),
        ModelEvent::Usage(Usage::new(5_u64, 2_u64).cache_read(4_u64)),
        ModelEvent::Finished(StopReason::Length),
    ];
    for newline in ["\n", "\r\n", "\r"] {
        for size in [1, 2, 3, 999] {
            let reply = HttpReply::events(body.replace('\n', newline).as_bytes().chunks(size));
            assert_eq!(
                read(ChatCompletions, reply).await.unwrap(),
                expected,
                "{newline:?} in pieces of {size}"
            );
        }
    }
}

#[tokio::test]
async fn tool_calls_are_assembled_however_they_are_streamed() {
    let call = |index: Option<u8>, id: &str, name: &str, arguments: Value| json!({ "index": index, "id": id, "function": { "name": name, "arguments": arguments } });
    let [open, close, whole] = [json!("{\"x\":"), json!("1}"), json!({ "y": 2 })];
    let (none, zero, one) = (None, Some(0), Some(1));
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
        let events =
            read(ChatCompletions, HttpReply::events(chunks.into_iter().chain([DONE.into()])))
                .await
                .unwrap();
        assert_eq!(
            events[..2],
            [ToolCall::new(ids[0], "f", r#"{"x":1}"#), ToolCall::new(ids[1], "g", r#"{"y":2}"#)]
                .map(ModelEvent::ToolCall)
        );
    }
}

#[tokio::test]
async fn a_broken_stream_never_counts_as_finished() {
    let text = delta(json!({ "content": "so far" }));
    let after = |rest: &str| HttpReply::events([text.as_str(), rest]);
    assert_eq!(
        read(ChatCompletions, after("")).await.unwrap(),
        [ModelEvent::Text("so far".into())]
    );
    for (reply, kind) in [
        (after("").cut(), FailureKind::ServerError),
        (after("data: {\"choices\":[{\"del"), FailureKind::ServerError),
        (after(&format!("data: oops\n\n{DONE}")), FailureKind::ServerError),
        (
            after("data: {\"error\":{\"code\":429,\"message\":\"slow down\"}}\n\n"),
            FailureKind::RateLimit,
        ),
        (after(&format!("data: {}", "x".repeat(9 << 20))).stalled(), FailureKind::Limit),
    ] {
        assert_eq!(read(ChatCompletions, reply).await.unwrap_err().kind, kind);
    }
    assert_eq!(
        read(ChatCompletions, after(DONE).stalled()).await.unwrap().last(),
        Some(&ModelEvent::Finished(StopReason::Stop))
    );
}
