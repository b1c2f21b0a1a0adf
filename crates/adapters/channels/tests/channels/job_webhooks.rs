use cheliped_channels::JobWebhooks;
use cheliped_cron::{CronConfig, SsrfPolicy, WebhookError, Webhooks};
use cheliped_testkit::{HttpReply, HttpStub};
use cheliped_types::Token;

fn trusting() -> JobWebhooks {
    let policy = SsrfPolicy::new().allowed_hostnames(["127.0.0.1".to_owned()]);
    let token = Token::new("hook-secret");
    JobWebhooks::new(&CronConfig::new().webhook_ssrf_policy(policy).webhook_token(token))
}

#[tokio::test]
async fn a_post_carries_the_token_and_the_key() {
    let (stub, hooks) = (HttpStub::start(|_| HttpReply::json(200, "{}")).await, trusting());
    hooks.post(stub.url(), "job:1", r#"{"a":1}"#.into()).await.unwrap();

    let request = &stub.requests()[0];
    assert_eq!(request.header("authorization"), Some("Bearer hook-secret"));
    assert_eq!(request.header("idempotency-key"), Some("job:1"));
    assert_eq!(request.body, r#"{"a":1}"#);
    assert!(!format!("{hooks:?}").contains("hook-secret"));
}

#[tokio::test]
async fn only_a_busy_server_is_worth_another_try_and_no_redirect_is_followed() {
    for (status, is_retried) in [(503, true), (429, true), (404, false), (307, false)] {
        let reply = move |_: &_| HttpReply::json(status, "{}").header("location", "/elsewhere");
        let stub = HttpStub::start(reply).await;
        let error = trusting().post(stub.url(), "job:1", "{}".into()).await.unwrap_err();

        assert_eq!(matches!(error, WebhookError::Unavailable(_)), is_retried, "{error}");
        assert_eq!(stub.requests().len(), 1);
    }
}
