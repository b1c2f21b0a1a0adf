use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use async_trait::async_trait;
use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use cheliped_channels::{InvalidSetting, SignedWebhook};
use cheliped_delivery::SendError::{Permanent, RateLimited, Retryable, Unknown};
use cheliped_delivery::{
    Channel, Content, Incoming, Markup, Outgoing, Sender, Target, WebhookRequest, WebhookResponse,
};
use cheliped_testkit::RecordingInbox;
use cheliped_testkit::conformance::{self, Platform, Trouble};
use cheliped_types::{ChatType, Route, Timestamp};
use parking_lot::Mutex;
use ring::hmac;
use serde_json::{Value, json};

use crate::loopback::{closed_port, file, hang_up, serve};

/// The key and the time of the test vector in the Standard Webhooks libraries.
const KEY: &str = "MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw";
const THEN: i64 = 1_614_265_330;

fn sign(id: &str, timestamp: &str, body: &str) -> String {
    let key = hmac::Key::new(hmac::HMAC_SHA256, &STANDARD.decode(KEY).unwrap());
    let tag = hmac::sign(&key, format!("{id}.{timestamp}.{body}").as_bytes());
    format!("v1,{}", STANDARD.encode(tag))
}

fn channel(mut settings: Value) -> Result<SignedWebhook, InvalidSetting> {
    settings.as_object_mut().unwrap().entry("secret").or_insert(json!(format!("whsec_{KEY}")));
    SignedWebhook::from_config(&serde_json::from_value(settings).unwrap())
}

/// A program that checks signatures and drops the ids that it has seen.
#[derive(Default)]
struct Receiver {
    taken: Mutex<Vec<(String, Value)>>,
    next: Mutex<Option<Next>>,
}

enum Next {
    Refuse(u16, Option<&'static str>),
    HangUp,
}

impl Receiver {
    async fn start() -> (Arc<Self>, SignedWebhook) {
        let receiver = Arc::<Self>::default();
        let url = serve(Router::new().fallback(Self::handle).with_state(receiver.clone())).await;
        (receiver, channel(json!({"url": url, "dedupeSeconds": 60})).unwrap())
    }

    async fn handle(State(this): State<Arc<Self>>, headers: HeaderMap, body: String) -> Response {
        let [id, timestamp, signature] = ["webhook-id", "webhook-timestamp", "webhook-signature"]
            .map(|name| headers[name].to_str().unwrap());
        let age = UNIX_EPOCH.elapsed().unwrap().as_secs().abs_diff(timestamp.parse().unwrap());
        if signature != sign(id, timestamp, &body) || age > 300 {
            return StatusCode::UNAUTHORIZED.into_response();
        }
        let next = this.next.lock().take();
        if let Some(Next::Refuse(status, wait)) = next {
            let wait = wait.map(|wait| [("retry-after", wait)]);
            return (StatusCode::from_u16(status).unwrap(), wait, ()).into_response();
        }
        let mut taken = this.taken.lock();
        if taken.iter().all(|(seen, _)| seen != id) {
            taken.push((id.into(), serde_json::from_str(&body).unwrap()));
        }
        if next.is_some() { hang_up() } else { StatusCode::NO_CONTENT.into_response() }
    }
}

#[async_trait]
impl Platform for Receiver {
    fn route(&self) -> Route {
        Route::new("webhook").to("ada".to_owned())
    }

    async fn shown(&self) -> Vec<String> {
        let taken = self.taken.lock();
        taken.iter().map(|(_, body)| body["data"]["text"].as_str().unwrap().into()).collect()
    }

    async fn upset(&self, trouble: Trouble) -> bool {
        *self.next.lock() = Some(match trouble {
            Trouble::RateLimit => Next::Refuse(429, Some("7")),
            Trouble::NoSuchChat => Next::Refuse(404, None),
            Trouble::LostAnswer => Next::HangUp,
            _ => return false,
        });
        true
    }
}

fn message(key: &str, content: Content) -> Outgoing {
    Outgoing::new(key, Route::new("webhook").to("ada".to_owned()), content)
}

fn hi() -> Outgoing {
    message("key", Content::Text("*hi*".into(), Markup::Source))
}

#[tokio::test]
async fn it_conforms() {
    let (receiver, channel) = Receiver::start().await;
    assert_eq!(conformance::channel(&channel, &*receiver).await, ["editing", "receiving"]);
}

#[test]
fn a_reply_stays_markdown() {
    let text =
        "# Title\n\n- @here\n\n*a* **b** <c> [d](https://example.com)\n\n```rust\nlet e = 1;\n```";
    let chunks = channel(json!({"path": "/in"})).unwrap().info().format.chunks(text);
    assert_eq!(Vec::from_iter(chunks.iter().map(|chunk| &chunk.text)), [text]);
}

#[tokio::test]
async fn each_kind_has_its_payload_and_the_key_as_its_id() {
    let (receiver, channel) = Receiver::start().await;
    for (message, id, mut data) in [
        (hi(), "key", json!({"kind": "text", "text": "*hi*", "format": "markdown"})),
        (
            message("a.b é%", Content::Link("https://example.com".into())),
            "a%2Eb%20%C3%A9%25",
            json!({"kind": "link", "url": "https://example.com"}),
        ),
        (
            message("run:1#2", file("audio/ogg", true)),
            "run:1#2",
            json!({
                "kind": "file", "name": "crab", "mimeType": "audio/ogg", "base64": "Y2xhd3M=", "voice": true,
            }),
        ),
    ] {
        assert_eq!(channel.send(&message).await.unwrap(), id);
        let place = json!({"to": "ada", "thread": null, "replyTo": null, "silent": false});
        data.as_object_mut().unwrap().extend(place.as_object().unwrap().clone());
        let body = json!({"type": "message.outbound", "data": data});
        assert_eq!(receiver.taken.lock().pop(), Some((id.into(), body)));
    }
}

#[tokio::test]
async fn a_failure_says_whether_to_try_again() {
    let (receiver, webhook) = Receiver::start().await;
    let said = |status| format!("the receiver answered {status}");
    for (status, wait, expected) in [
        (302, None, Permanent(said("302 Found"))),
        (410, None, Permanent(said("410 Gone"))),
        (500, None, Unknown(said("500 Internal Server Error"))),
        (503, None, Retryable(said("503 Service Unavailable"))),
        (503, Some("9"), RateLimited(Duration::from_secs(9))),
        (429, Some("soon"), RateLimited(Duration::from_secs(5))),
        (429, Some("Fri, 31 Dec 9999 23:59:59 GMT"), RateLimited(Duration::from_secs(86_400))),
    ] {
        *receiver.next.lock() = Some(Next::Refuse(status, wait));
        assert_eq!(webhook.send(&hi()).await, Err(expected));
    }
    let (_socket, url) = closed_port();
    assert!(matches!(channel(json!({"url": url})).unwrap().send(&hi()).await, Err(Retryable(_))));
    let sent = channel(json!({"path": "/in"})).unwrap().send(&hi()).await;
    assert!(matches!(sent, Err(Permanent(_))));
}

fn request(id: &str, body: &str, signature: &str) -> WebhookRequest {
    let mut request = WebhookRequest::default();
    let headers = [
        ("webhook-id", id),
        ("webhook-timestamp", &THEN.to_string()),
        ("webhook-signature", signature),
    ];
    request.headers = headers.map(|(name, value)| (name.into(), value.into())).into();
    (request.body, request.at) = (body.to_owned().into(), Timestamp::from_millis(THEN * 1000));
    request
}

fn signed(kind: &str, data: Value) -> WebhookRequest {
    let body = json!({"type": kind, "data": data}).to_string();
    request("m1", &body, &sign("m1", &THEN.to_string(), &body))
}

async fn post(request: &WebhookRequest, inbox: &RecordingInbox) -> WebhookResponse {
    let channel = channel(json!({"path": "/in"})).unwrap();
    channel.inbound().unwrap().webhook().unwrap().handle(request, inbox).await
}

#[tokio::test]
async fn the_standards_test_vector_verifies_while_it_is_fresh_and_whole() {
    let (id, body) = ("msg_p5jXN8AQM9LWM0D4loKWxJek", r#"{"test": 2432232314}"#);
    let good = "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=";
    assert_eq!(sign(id, &THEN.to_string(), body), good);
    let after = |seconds| {
        let mut request = request(id, body, good);
        request.at = Timestamp::from_millis((THEN + seconds) * 1000);
        request
    };
    // The vector's body is no message, so 400 shows that its signature passed.
    for (request, status) in [
        (after(300), 400),
        (request(id, body, &format!("v1a,AAAA v1,AAAA v1,! {good}")), 400),
        (after(301), 401),
        (after(-301), 401),
        (request("other", body, good), 401),
        (request(id, "{}", good), 401),
        (request(id, body, &good.replace("v1,", "v2,")), 401),
        (WebhookRequest::default(), 401),
    ] {
        assert_eq!(post(&request, &RecordingInbox::default()).await.status, status, "{request:?}");
    }
}

#[tokio::test]
async fn a_message_is_acknowledged_once_stored() {
    let inbox = RecordingInbox::default();
    let request = signed("message.inbound", json!({"sender": {"id": "ada"}, "text": "hi"}));
    inbox.refuse(1);
    assert_eq!(post(&request, &inbox).await.status, 503);
    assert_eq!(post(&request, &inbox).await.status, 202);
    let expected = Incoming::new("m1", Target::new("ada"), Sender::new("ada", "ada"), "hi");
    assert_eq!(inbox.waiting(), [expected]);
}

#[tokio::test]
async fn a_message_may_have_a_room_a_thread_and_files() {
    let inbox = RecordingInbox::default();
    let data = json!({"sender": {"id": "ada"}, "room": "Ops", "thread": "7", "files": [{"base64": "Y2xhd3M="}]});
    assert_eq!(post(&signed("message.inbound", data), &inbox).await.status, 202);
    let message = inbox.next().await;
    assert_eq!((message.chat_type, &*message.peer_id), (ChatType::Group, "Ops"));
    assert_eq!(message.reply_to, Target::new("Ops").thread("7".to_owned()));

    let channel = channel(json!({"path": "/in"})).unwrap();
    let download = |cap| channel.inbound().unwrap().download(&message.files[0], cap);
    assert_eq!(download(5).await.unwrap(), "claws");
    assert!(download(4).await.is_err());
}

#[tokio::test]
async fn a_bad_payload_is_refused_with_its_reason() {
    let (inbox, ada) = (RecordingInbox::default(), json!({"id": "ada"}));
    for (kind, data, reason) in [
        ("message.outbound", json!({"sender": ada, "text": "hi"}), "message.inbound"),
        ("message.inbound", json!({"text": "hi"}), "sender"),
        ("message.inbound", json!({"sender": {"id": " "}, "text": "hi"}), "sender.id"),
        ("message.inbound", json!({"sender": ada}), "text"),
        ("message.inbound", json!({"sender": ada, "files": [{"base64": "!"}]}), "base64"),
    ] {
        let answer = post(&signed(kind, data), &inbox).await;
        assert!(answer.status == 400 && answer.body.contains(reason), "{answer:?}");
    }
    assert_eq!(inbox.waiting(), []);
}

#[test]
fn a_bad_setting_is_named() {
    for (settings, key) in [
        (json!({"path": "/in", "secret": null}), "secret"),
        (json!({"path": "/in", "secret": "whsec_c2hvcnQ="}), "secret"),
        (json!({"url": "example.com"}), "url"),
        (json!({"path": "in"}), "path"),
        (json!({}), "url"),
    ] {
        assert_eq!(channel(settings).unwrap_err().key, key);
    }
}
