//! The providers, fed raw bytes by a server on loopback.
#![cfg(test)]

mod anthropic;
mod catalog;
mod chat_completions;
mod fuzz;
mod media;
mod ollama;
mod output;
mod presets;
mod quirks;
mod responses;

use std::time::Duration;

use cheliped_providers::{Api, Provider};
use cheliped_testkit::{HttpReply, HttpRequest, HttpStub};
use cheliped_types::{
    AssistantMessage, Block, FailureKind, StopReason, Thinking, ThinkingLevel, ToolCall, ToolResult,
};
use cheliped_worker::{
    Image, Model, ModelError, ModelEvent, ModelInfo, ModelRequest, PromptMessage, ToolSpec,
};
use futures::TryStreamExt;
use serde_json::{Value, json};

const KEY: &str = "sk-test-0123456789";

fn hello() -> ModelRequest {
    ModelRequest::new(ModelInfo::new("m"), vec![PromptMessage::user("hello")])
}

fn response(blocks: impl IntoIterator<Item = Block>) -> PromptMessage {
    PromptMessage::Assistant(AssistantMessage::new(Vec::from_iter(blocks), StopReason::Stop))
}

/// A request that uses each field, and has thinking that no format signed.
fn everything() -> ModelRequest {
    let mut request = hello();
    request.system = "Be brief.".into();
    request.thinking = ThinkingLevel::High;
    request.fast = Some(true);
    request.cache_key = Some("key".into());
    request.model.max_tokens = Some(4000);
    request.tools.push(ToolSpec::new("t", "A tool.", json!({ "type": "object" })));
    let PromptMessage::User(input) = &mut request.messages[0] else { panic!() };
    input.images.push(Image::new("image/png", &b"png"[..]));
    request.messages.extend([
        response([
            Block::Thinking(Thinking::new("hm").signature("foreign")),
            Block::ToolCall(ToolCall::new("c", "t", "{}")),
        ]),
        PromptMessage::ToolResult(ToolResult::new("c", "t", "out")),
    ]);
    request
}

fn events(events: impl IntoIterator<Item = Value>) -> HttpReply {
    HttpReply::events(events.into_iter().map(|data| format!("data: {data}\n\n")))
}

fn provider(api: Api, url: &str) -> Provider {
    Provider::new(api, &format!("{url}/v1/")).unwrap().api_key(KEY).unwrap()
}

async fn ask(api: Api, url: &str, request: &ModelRequest) -> Result<Vec<ModelEvent>, ModelError> {
    let events: Vec<_> = provider(api, url).stream(request).await?.try_collect().await?;
    Ok(events.into_iter().filter(|event| *event != ModelEvent::Progress).collect())
}

async fn read(api: Api, reply: HttpReply) -> Result<Vec<ModelEvent>, ModelError> {
    let server = HttpStub::start(move |_| reply.clone()).await;
    ask(api, server.url(), &hello()).await
}

async fn sent(api: Api, request: &ModelRequest) -> HttpRequest {
    let server = HttpStub::start(|_| events([])).await;
    ask(api, server.url(), request).await.unwrap();
    server.requests().remove(0)
}

async fn sent_body(api: Api, request: &ModelRequest) -> Value {
    serde_json::from_str(&sent(api, request).await.body).unwrap()
}

/// The body of the request that follows `reply`. Also checks that the other formats leave out its
/// thinking, whose text is `hm` and whose secret is `opaque`.
async fn replay(api: Api, reply: HttpReply) -> Value {
    let blocks = read(api, reply).await.unwrap().into_iter().filter_map(|event| match event {
        ModelEvent::Thinking(thinking) => Some(Block::Thinking(thinking)),
        ModelEvent::ToolCall(call) => Some(Block::ToolCall(call)),
        _ => None,
    });
    let mut request = hello();
    request.thinking = ThinkingLevel::Low;
    let result = PromptMessage::ToolResult(ToolResult::new("c", "t", "out"));
    request.messages.extend([response(blocks), result]);
    let formats = [Api::ChatCompletions, Api::Responses, Api::AnthropicMessages];
    for other in formats.into_iter().filter(|other| *other != api) {
        let body = sent(other, &request).await.body;
        assert!(!body.contains("hm") && !body.contains("opaque"), "{other}: {body}");
    }
    sent_body(api, &request).await
}

#[tokio::test]
async fn status_and_code_outrank_wording() {
    let error = |message: &str| json!({ "error": { "message": message } });
    let typed = |kind: &str, message: &str| json!({ "type": "error", "error": { "type": kind, "message": message } });
    for (status, body, kind) in [
        (401, typed("authentication_error", "invalid x-api-key"), FailureKind::Auth),
        (
            401,
            typed("authentication_error", "This key has been revoked."),
            FailureKind::AuthPermanent,
        ),
        (
            400,
            typed("invalid_request_error", "This organization has been disabled."),
            FailureKind::AuthPermanent,
        ),
        (401, json!({ "error": { "code": "account_deactivated" } }), FailureKind::AuthPermanent),
        (429, error("account suspended for a minute"), FailureKind::RateLimit),
        (400, typed("invalid_request_error", "thinking is disabled"), FailureKind::Format),
        (400, typed("invalid_request_error", "prompt is too long"), FailureKind::ContextOverflow),
        (
            400,
            typed("invalid_request_error", "Your credit balance is too low"),
            FailureKind::Billing,
        ),
        (500, error("image input is not supported"), FailureKind::Format),
        (529, typed("overloaded_error", "x"), FailureKind::Overloaded),
        (200, typed("invalid_request_error", "x"), FailureKind::Format),
        (200, typed("api_error", "x"), FailureKind::ServerError),
        (429, error("too many tokens per minute: context length"), FailureKind::RateLimit),
        (402, error("max_tokens exceeds the context window you paid for"), FailureKind::Billing),
        (
            429,
            json!({ "error": { "code": "insufficient_quota", "message": "quota" } }),
            FailureKind::Billing,
        ),
        (503, error("The model is overloaded"), FailureKind::Overloaded),
        (500, error("context length service crashed"), FailureKind::ServerError),
        (400, error("too many tokens in the prompt"), FailureKind::ContextOverflow),
        (
            400,
            json!({ "error": { "code": 400, "type": "exceed_context_size_error", "message": "x" } }),
            FailureKind::ContextOverflow,
        ),
        (400, json!([{ "error": { "message": "API key not valid" } }]), FailureKind::Auth),
        (413, json!({ "error": { "code": "rate_limit_exceeded" } }), FailureKind::ContextOverflow),
        (400, json!({ "error": { "code": "1261" } }), FailureKind::ContextOverflow),
        (400, json!({ "error": { "code": "tool_use_failed" } }), FailureKind::EmptyResponse),
        (429, error("Insufficient balance or no resource package"), FailureKind::Billing),
        (500, error("Conversation roles must alternate"), FailureKind::Format),
        (
            400,
            json!({ "error": { "message": "Provider returned error", "metadata": { "raw": error("prompt is too long").to_string() } } }),
            FailureKind::ContextOverflow,
        ),
        (400, error("unknown parameter"), FailureKind::Format),
        (404, json!("no such page"), FailureKind::ModelNotFound),
        (504, json!(null), FailureKind::Timeout),
        (
            200,
            json!({ "error": { "code": "rate_limit_exceeded", "message": "x" } }),
            FailureKind::RateLimit,
        ),
    ] {
        let error = read(Api::ChatCompletions, HttpReply::json(status, body.to_string()))
            .await
            .unwrap_err();
        assert_eq!(error.kind, kind, "{status} {body}");
    }
}

#[tokio::test]
async fn an_error_keeps_its_retry_after_and_loses_our_key() {
    let body = json!({ "error": { "message": format!("bad key {KEY}\n{}", "蟹".repeat(9000)) } })
        .to_string();
    let error = read(Api::ChatCompletions, HttpReply::json(429, body).header("retry-after", "7"))
        .await
        .unwrap_err();
    assert!(error.message.contains("HTTP 429: bad key [redacted] 蟹"), "{error}");
    assert_eq!(
        (error.message.chars().count(), error.retry_after),
        (401, Some(Duration::from_secs(7)))
    );
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let elsewhere = HttpStub::start(|_| HttpReply::json(200, "{}")).await;
    let error =
        read(Api::ChatCompletions, HttpReply::json(307, "").header("location", elsewhere.url()))
            .await
            .unwrap_err();
    assert!(error.message.contains("HTTP 307"), "{error}");
    assert!(elsewhere.requests().is_empty());
}

#[tokio::test]
async fn a_server_that_is_not_there_is_unreachable() {
    // Bound but not listening, so that nothing else can have the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let error =
        ask(Api::ChatCompletions, &format!("http://{}", socket.local_addr().unwrap()), &hello())
            .await
            .unwrap_err();
    assert_eq!(error.kind, FailureKind::Unreachable);
}

#[tokio::test]
async fn each_format_gets_the_sampling_settings_under_its_own_names() {
    let mut request = hello();
    request.model.max_tokens = Some(4000);
    request.sampling = serde_json::from_value(
        json!({ "maxTokens": 32, "temperature": 0.25, "topP": 0.5, "stop": ["END", "\n"] }),
    )
    .unwrap();
    for (api, limit, stop) in [
        (Api::ChatCompletions, "max_tokens", json!([["END", "\n"], null])),
        (Api::Responses, "max_output_tokens", json!([null, null])),
        (Api::AnthropicMessages, "max_tokens", json!([null, ["END"]])),
    ] {
        let body = sent_body(api, &request).await;
        assert_eq!(
            json!([body[limit], body["temperature"], body["top_p"]]),
            json!([32, 0.25, 0.5])
        );
        assert_eq!(json!([body["stop"], body["stop_sequences"]]), stop, "{api}");
    }
}
