//! The providers, fed raw bytes by a server on loopback.

mod chat_completions;

use std::time::Duration;

use cheliped::Model;
use cheliped::protocol::FailureKind;
use cheliped::providers::{Api, Provider};
use cheliped::worker::{ModelError, ModelEvent, ModelInfo, ModelRequest, PromptMessage};
use cheliped_testkit::{HttpReply, HttpStub};
use futures::TryStreamExt;
use serde_json::json;

use crate::world::assert_has;

const KEY: &str = "sk-test-0123456789";

fn hello() -> ModelRequest {
    ModelRequest::new(ModelInfo::new("m"), vec![PromptMessage::user("hello")])
}

async fn ask(api: Api, url: &str, request: &ModelRequest) -> Result<Vec<ModelEvent>, ModelError> {
    let provider = Provider::new(api, &format!("{url}/v1/")).unwrap().api_key(KEY).unwrap();
    let events: Vec<_> = provider.stream(request).await?.try_collect().await?;
    Ok(events.into_iter().filter(|event| *event != ModelEvent::Progress).collect())
}

async fn read(api: Api, reply: HttpReply) -> Result<Vec<ModelEvent>, ModelError> {
    let server = HttpStub::start(move |_| reply.clone()).await;
    ask(api, server.url(), &hello()).await
}

#[tokio::test]
async fn status_and_code_outrank_wording() {
    let error = |message: &str| json!({ "error": { "message": message } });
    for (status, body, kind) in [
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
    assert_has(&error.message, "HTTP 429: bad key [redacted] 蟹");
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
    assert_has(error.message, "HTTP 307");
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
