//! What particular servers send, and what they need.

use cheliped_providers::Api::{AnthropicMessages, ChatCompletions, Responses};
use cheliped_providers::Provider;
use cheliped_testkit::{HttpReply, HttpStub};
use cheliped_types::{Block, FailureKind, StopReason, ToolCall, Usage};
use cheliped_worker::{Model, ModelEvent, ModelRequest, PromptMessage, ToolSpec};
use serde_json::{Value, json};

use super::{ask, events, everything, hello, provider, read, replay, response, sent_body};

fn chunks(deltas: impl IntoIterator<Item = Value>, reason: &str) -> HttpReply {
    let deltas = deltas.into_iter().map(|delta| json!({ "choices": [{ "delta": delta }] }));
    events(deltas.chain([json!({ "choices": [{ "finish_reason": reason }] })]))
}

fn answer(events: &[ModelEvent]) -> String {
    events.iter().fold(String::new(), |all, event| match event {
        ModelEvent::Text(text) => all + text,
        ModelEvent::TextReset => String::new(),
        _ => all,
    })
}

async fn sent_by(change: impl FnOnce(Provider) -> Provider, request: &ModelRequest) -> Value {
    let server = HttpStub::start(|_| events([])).await;
    drop(change(provider(ChatCompletions, server.url())).stream(request).await.unwrap());
    serde_json::from_str(&server.requests()[0].body).unwrap()
}

#[tokio::test]
async fn a_finish_reason_that_is_not_known_to_be_good_is_a_failure() {
    for (reason, kind) in [
        ("something_new", FailureKind::EmptyResponse),
        ("network_error", FailureKind::ServerError),
        ("model_context_window_exceeded", FailureKind::ContextOverflow),
        ("insufficient_system_resource", FailureKind::Overloaded),
        ("function_call_filter: MALFORMED_FUNCTION_CALL", FailureKind::EmptyResponse),
    ] {
        let reply = chunks([json!({ "content": "Half a" })], reason);
        assert_eq!(read(ChatCompletions, reply).await.unwrap_err().kind, kind);
    }
    let paused = json!({ "type": "message_delta", "delta": { "stop_reason": "pause_turn" } });
    assert!(read(AnthropicMessages, events([paused])).await.is_err());
}

#[tokio::test]
async fn text_before_a_lone_closing_tag_is_reasoning_unless_the_tag_is_only_mentioned() {
    let mentions = [
        "It ends with </think> there.",
        "Cut at **</think>**.",
        "Write `a</think>`.",
        r#"{"a":"b</think>"}"#,
    ];
    let cases = [
        ("Six and 🦀.\n</think>\n\nIt is 13.", "It is 13."),
        ("Hm. </think>b</think>", "b</think>"),
    ];
    for (text, expected) in cases.into_iter().chain(mentions.map(|text| (text, text))) {
        for size in [1, 3, 99] {
            let chars = Vec::from_iter(text.chars());
            let deltas = chars.chunks(size).map(|it| json!({ "content": String::from_iter(it) }));
            assert_eq!(
                answer(&read(ChatCompletions, chunks(deltas, "stop")).await.unwrap()),
                expected
            );
        }
    }
}

#[tokio::test]
async fn a_closing_tag_is_text_if_the_user_has_spoken_of_one() {
    const TEXT: &str = "Add this line:\n</think>\nThen restart.";
    let server = HttpStub::start(|_| chunks([json!({ "content": TEXT })], "stop")).await;
    let mut request = hello();
    request.messages = vec![PromptMessage::user("How do I close <think>?")];
    assert_eq!(answer(&ask(ChatCompletions, server.url(), &request).await.unwrap()), TEXT);
}

#[tokio::test]
async fn calls_under_one_index_are_told_apart_and_a_name_may_come_in_pieces() {
    let pieces = [("re", ""), ("ad", ""), ("", r#"{"a":1}"#), ("read", r#"{"a":2}"#), ("ls", "{}")];
    let deltas = pieces.map(|(name, arguments)| json!({ "tool_calls": [{ "index": 0, "function": { "name": name, "arguments": arguments } }] }));
    let expected = [
        ("call_0", "read", r#"{"a":1}"#),
        ("call_1", "read", r#"{"a":2}"#),
        ("call_2", "ls", "{}"),
    ];
    let expected =
        expected.map(|(id, name, json)| ModelEvent::ToolCall(ToolCall::new(id, name, json)));
    assert_eq!(read(ChatCompletions, chunks(deltas, "tool_calls")).await.unwrap()[..3], expected);
}

#[tokio::test]
async fn thinking_that_only_the_total_shows_and_a_reported_cost_are_counted() {
    let usage = json!({ "prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 5110, "cost": 0.25 });
    let read = read(ChatCompletions, events([json!({ "usage": usage })])).await.unwrap();
    assert_eq!(read, [ModelEvent::Usage(Usage::new(100_u64, 5010_u64).cost_micros(250_000_u64))]);
}

#[tokio::test]
async fn reasoning_details_go_back_whole() {
    let text = |more: Value| json!({ "reasoning_details": [more] });
    let encrypted = json!({ "type": "reasoning.encrypted", "data": "opaque", "index": 1 });
    let deltas = [
        text(json!({ "type": "reasoning.text", "text": "h", "index": 0, "signature": null })),
        text(json!({ "type": "reasoning.text", "text": "m", "index": 0, "signature": "s" })),
        text(encrypted.clone()),
        json!({ "tool_calls": [{ "id": "c", "function": { "name": "t", "arguments": "{}" } }] }),
    ];
    let body = replay(ChatCompletions, chunks(deltas, "tool_calls")).await;
    let whole = json!({ "type": "reasoning.text", "text": "hm", "index": 0, "signature": "s" });
    assert_eq!(body["messages"][1]["reasoning_details"], json!([whole, encrypted]));
}

#[tokio::test]
async fn openrouter_is_told_what_claude_should_cache_and_how_much_to_think() {
    let mut request = everything();
    let body = sent_by(Provider::like_openrouter, &request).await;
    assert_eq!(
        (&body["reasoning"], &body["messages"][3]["content"]),
        (&json!({ "effort": "high" }), &json!("out"))
    );
    request.model.id = "anthropic/claude-opus-5".into();
    let body = sent_by(Provider::like_openrouter, &request).await;
    for index in [0, 3] {
        assert_eq!(body["messages"][index]["content"][0]["cache_control"]["type"], "ephemeral");
    }
}

#[tokio::test]
async fn each_compat_setting_changes_the_request() {
    let mut request = everything();
    request.sampling.temperature = Some(0.5);
    let schema = json!({ "properties": { "format": { "type": "string", "format": "uri" } } });
    request.tools = vec![ToolSpec::new("t", "", schema)];
    request.messages.push(PromptMessage::user("more"));
    let usual = sent_by(|it| it, &request).await;
    for (compat, pointer, expected) in [
        (
            json!({ "maxTokensField": "max_completion_tokens" }),
            "/max_completion_tokens",
            json!(4000),
        ),
        (json!({ "thinkingFormat": "qwen" }), "/enable_thinking", json!(true)),
        (
            json!({ "thinkingFormat": "qwen-chat-template" }),
            "/chat_template_kwargs/enable_thinking",
            json!(true),
        ),
        (json!({ "thinkingFormat": "together" }), "/reasoning/enabled", json!(true)),
        (json!({ "thinkingFormat": "deepseek" }), "/thinking/type", json!("enabled")),
        (
            json!({ "cacheControlFormat": "anthropic" }),
            "/messages/0/content/0/cache_control/type",
            json!("ephemeral"),
        ),
        (json!({ "supportsUsageInStreaming": false }), "/stream_options", json!(null)),
        (json!({ "supportsReasoningEffort": false }), "/reasoning_effort", json!(null)),
        (json!({ "supportsStore": true }), "/store", json!(false)),
        (json!({ "supportsPromptCacheKey": true }), "/prompt_cache_key", json!("key")),
        (json!({ "supportsTemperature": false }), "/temperature", json!(null)),
        (json!({ "requiresToolResultName": true }), "/messages/3/name", json!("t")),
        (
            json!({ "requiresAssistantAfterToolResult": true }),
            "/messages/4/role",
            json!("assistant"),
        ),
        (
            json!({ "requiresReasoningContentOnAssistantMessages": true }),
            "/messages/2/reasoning_content",
            json!(""),
        ),
        (json!({ "zaiToolStream": true }), "/tool_stream", json!(true)),
        (
            json!({ "unsupportedToolSchemaKeywords": ["format"] }),
            "/tools/0/function/parameters/properties/format",
            json!({ "type": "string" }),
        ),
    ] {
        let body = sent_by(|it| it.compat(serde_json::from_value(compat).unwrap()), &request).await;
        let [before, after] = [&usual, &body].map(|it| it.pointer(pointer).unwrap_or(&Value::Null));
        assert!(*before != expected && *after == expected, "{pointer}: {before}, then {after}");
    }
}

#[tokio::test]
async fn commentary_is_not_the_answer_and_each_phase_goes_back() {
    let message = |phase: &str, text: &str, is_told_early: bool| {
        let item = json!({ "type": "message", "phase": phase, "content": [{ "text": text }] });
        [
            json!({ "type": "response.output_item.added", "item": { "phase": is_told_early.then_some(phase) } }),
            json!({ "type": "response.output_text.delta", "delta": text }),
            json!({ "type": "response.output_item.done", "item": item }),
        ]
    };
    for is_told_early in [true, false] {
        let all = [
            message("commentary", "Let me look.", is_told_early),
            message("final_answer", "It is 4.", true),
        ];
        let read = read(Responses, events(all.concat())).await.unwrap();
        assert_eq!(answer(&read), "It is 4.");
        let thoughts = read.into_iter().filter_map(|event| match event {
            ModelEvent::Thinking(thinking) => Some(Block::Thinking(thinking)),
            _ => None,
        });
        let mut request = hello();
        request.messages.push(response(thoughts.chain([Block::Text("It is 4.".into())])));
        let input = &sent_body(Responses, &request).await["input"];
        assert_eq!(
            [&input[1]["phase"], &input[1]["content"], &input[2]["phase"]],
            ["commentary", "Let me look.", "final_answer"]
        );
    }
}

#[tokio::test]
async fn a_call_that_a_response_never_finished_is_reported() {
    let begun =
        json!({ "type": "response.output_item.added", "item": { "call_id": "c", "name": "t" } });
    let cut = json!({ "type": "response.incomplete", "response": { "incomplete_details": { "reason": "max_output_tokens" } } });
    let expected = [
        ModelEvent::ToolCall(ToolCall::new("c", "t", "")),
        ModelEvent::Finished(StopReason::Length),
    ];
    assert_eq!(read(Responses, events([begun, cut])).await.unwrap(), expected);
}
