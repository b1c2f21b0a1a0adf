use cheliped_providers::Api::Ollama;
use cheliped_testkit::{HttpReply, HttpStub};
use cheliped_types::{FailureKind, StopReason, ThinkingLevel, ToolCall, Usage};
use cheliped_worker::{Model, ModelEvent, ModelInfo};
use serde_json::{Value, json};

use super::{everything, hello, provider, read, replay, sent, sent_body};

/// Byte by byte, and without a last line feed.
fn lines(lines: &[Value]) -> HttpReply {
    let text = Vec::from_iter(lines.iter().map(Value::to_string)).join("\n");
    HttpReply::events(text.bytes().map(|byte| [byte]))
}

#[tokio::test]
async fn the_request_sets_the_window_and_forbids_forgetting() {
    let mut request = everything();
    request.model.context_window = Some(9000);
    let sent = sent(Ollama, &request).await;
    let call = json!({ "id": "c", "function": { "name": "t", "arguments": {} } });
    let tool = json!({ "name": "t", "description": "A tool.", "parameters": { "type": "object" } });
    let expected = json!({
        "model": "m", "stream": true, "think": true, "truncate": false, "shift": false,
        "options": { "num_ctx": 9000, "num_predict": 4000 },
        "tools": [{ "type": "function", "function": tool }],
        "messages": [
            { "role": "system", "content": "Be brief." },
            { "role": "user", "content": "hello", "images": ["cG5n"] },
            { "role": "assistant", "content": "", "tool_calls": [call] },
            { "role": "tool", "content": "out", "tool_name": "t", "tool_call_id": "c" },
        ],
    });
    assert_eq!(
        (&*sent.target, serde_json::from_str(&sent.body).ok()),
        ("/api/chat", Some(expected))
    );
    assert_eq!(sent_body(Ollama, &hello()).await["think"], false);
    request.model.thinking_levels = vec![ThinkingLevel::Low, ThinkingLevel::High];
    assert_eq!(sent_body(Ollama, &request).await["think"], "high");
}

#[tokio::test]
async fn a_response_is_whole_only_with_its_last_line() {
    let call = json!({ "function": { "name": "t", "arguments": { "a": 1 } } });
    let all = [
        json!({ "message": { "thinking": "hm" } }),
        json!({ "message": { "content": "🦀", "tool_calls": [call] } }),
        json!({ "done": true, "done_reason": "length", "prompt_eval_count": 9, "eval_count": 2 }),
    ];
    let expected = [
        ModelEvent::Text("🦀".into()),
        ModelEvent::Usage(Usage::new(9_u64, 2_u64)),
        ModelEvent::ToolCall(ToolCall::new("call_0", "t", r#"{"a":1}"#)),
        ModelEvent::Finished(StopReason::Length),
    ];
    assert_eq!(read(Ollama, lines(&all)).await.unwrap()[1..], expected);
    assert_eq!(read(Ollama, lines(&all[..2])).await.unwrap()[1..], expected[..1]);
    assert_eq!(replay(Ollama, lines(&all)).await["messages"][1]["thinking"], "hm");
    let overflow = json!({ "error": "the input length exceeds the context length" });
    for reply in [HttpReply::json(400, overflow.to_string()), lines(&[overflow])] {
        assert_eq!(read(Ollama, reply).await.unwrap_err().kind, FailureKind::ContextOverflow);
    }
}

#[tokio::test]
async fn a_model_gets_the_window_of_its_listing_or_its_modelfile_or_a_modest_one() {
    for (listed, parameters, most, window) in [
        (None, "", 8192, 8192),
        (None, "", 262_144, 32_768),
        (None, "stop \"x\"\nnum_ctx      65536", 262_144, 65_536),
        (Some(4000), "num_ctx 65536", 262_144, 4000),
    ] {
        let shown = json!({
            "capabilities": ["completion", "thinking"], "parameters": parameters,
            "model_info": { "general.architecture": "qwen3", "qwen3.context_length": most },
        });
        let server = HttpStub::start(move |_| HttpReply::json(200, shown.to_string())).await;
        let ollama =
            provider(Ollama, server.url()).models([ModelInfo::new("m").context_window(listed)]);
        ollama.discover("m").await;
        let info = ollama.info("m").unwrap();
        assert_eq!((info.window(), &*server.requests()[0].target), (window, "/api/show"));
        assert!(info.reasoning && info.no_tools && !info.sees_images());
    }
}
