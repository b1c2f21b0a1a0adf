//! Events that Slack posts to us, and signs.

use std::borrow::Cow;
use std::collections::BTreeMap;

use async_trait::async_trait;
use cheliped_delivery::{Inbox, Webhook, WebhookRequest, WebhookResponse};
use cheliped_types::Token;
use ring::hmac;
use serde::Deserialize;
use subtle::ConstantTimeEq;

use super::{Events, Slack};

/// How far a request's time may be from ours, which bounds replays.
const TOLERANCE_SECONDS: u64 = 300;

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Request {
    UrlVerification { challenge: String },
}

#[async_trait]
impl Webhook for Slack {
    fn path(&self) -> &str {
        match &self.events {
            Events::Http { path, .. } => path,
            Events::Socket(_) => "",
        }
    }

    async fn handle(&self, request: &WebhookRequest, inbox: &dyn Inbox) -> WebhookResponse {
        if !matches!(&self.events, Events::Http { secret, .. } if is_signed(request, secret)) {
            return WebhookResponse::new(401, "the signature is wrong or too old");
        }
        if let Ok(Request::UrlVerification { challenge }) = serde_json::from_slice(&request.body) {
            return WebhookResponse::new(200, challenge);
        }
        match self.take(&payload(&request.body), inbox).await {
            Ok(()) => WebhookResponse::new(200, ""),
            Err(error) => {
                tracing::warn!(%error, "leaving an event for Slack to send again");
                WebhookResponse::new(503, "try again later")
            }
        }
    }
}

/// The JSON in `body`. A slash command comes as a form, and a press as JSON in a form.
fn payload(body: &[u8]) -> Cow<'_, [u8]> {
    if body.trim_ascii_start().starts_with(b"{") {
        return body.into();
    }
    let mut form = BTreeMap::from_iter(form_urlencoded::parse(body));
    let json =
        form.remove("payload").map_or_else(|| serde_json::json!(form).to_string(), Cow::into_owned);
    json.into_bytes().into()
}

fn is_signed(request: &WebhookRequest, secret: &Token) -> bool {
    let time = request.header("x-slack-request-timestamp").unwrap_or_default();
    let given = request.header("x-slack-signature").and_then(|it| it.strip_prefix("v0="));
    let now = request.at.as_millis() / 1000;
    let is_fresh = time.parse().is_ok_and(|time| now.abs_diff(time) <= TOLERANCE_SECONDS);

    let key = hmac::Key::new(hmac::HMAC_SHA256, secret.expose().trim().as_bytes());
    let tag = hmac::sign(&key, &[b"v0:", time.as_bytes(), b":", &request.body].concat());
    let expected: String = tag.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    is_fresh && given.is_some_and(|given| given.as_bytes().ct_eq(expected.as_bytes()).into())
}
