//! A stand-in for Slack.

mod kinds;
mod receive;
mod send;

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use cheliped_channels::{InvalidSetting, Slack};
use cheliped_testkit::conformance::{self, Platform, Trouble};
use cheliped_types::Route;
use serde_json::{Value, json};

use crate::stage::{Call, Stage, World, reply, with};

fn refusal(code: &str) -> Response {
    reply(200, json!({ "ok": false, "error": code }))
}

fn form(call: &Call) -> HashMap<String, String> {
    form_urlencoded::parse(call.body.as_bytes()).into_owned().collect()
}

fn platform(world: &mut World, call: &Call) -> Response {
    let ok = |fields| reply(200, with(json!({ "ok": true }), fields));
    let (form, method) = (form(call), call.path.trim_start_matches("/api/"));
    let token = if method == "apps.connections.open" { "xapp-secret" } else { "xoxb-secret" };
    let number = || form["ts"].trim_start_matches("1.").parse::<usize>().unwrap();
    match method {
        _ if call.path.starts_with("/api/") && call.method != "POST" => {
            refusal("invalid_form_data")
        }
        "/upload" => "OK".into_response(),
        _ if call.authorization != Some(format!("Bearer {token}")) => refusal("invalid_auth"),
        "/file" => "hello".into_response(),
        "/moved" => Redirect::to("/file").into_response(),
        "auth.test" => ok(json!({ "user_id": "UBOT", "bot_id": "BBOT" })),
        "apps.connections.open" => ok(json!({ "url": world.socket_url() + "?ticket=secret" })),
        "conversations.open" => ok(json!({ "channel": { "id": "D1" } })),
        "conversations.info" => ok(json!({ "channel": { "is_mpim": form["channel"] == "C9" } })),
        "users.info" => {
            ok(json!({ "user": { "profile": { "display_name": "", "real_name": "Ann" } } }))
        }
        "files.getUploadURLExternal" => {
            ok(json!({ "file_id": "F1", "upload_url": format!("{}/upload", world.url) }))
        }
        "files.completeUploadExternal" | "reactions.add" => ok(json!({})),
        "chat.delete" => match world.shown.remove(&number()) {
            Some(_) => ok(json!({})),
            None => refusal("message_not_found"),
        },
        "chat.postMessage" | "chat.update" => {
            let number = if method == "chat.update" { number() } else { world.calls.len() };
            match rendered(&form) {
                Ok(text) => drop(world.shown.insert(number, text)),
                Err(code) => return refusal(code),
            }
            ok(json!({ "ts": format!("1.{number}") }))
        }
        _ => refusal("unknown_method"),
    }
}

fn rendered(form: &HashMap<String, String>) -> Result<String, &'static str> {
    let blocks: Value = serde_json::from_str(&form["blocks"]).unwrap();
    let section = blocks[0]["text"]["text"].as_str();
    if form["text"].len() > 4000 {
        return Err("msg_too_long");
    } else if section.is_some_and(|text| text.encode_utf16().count() > 3000) {
        return Err("invalid_blocks");
    } else if let Some(literal) = blocks[0]["elements"][0]["elements"][0]["text"].as_str() {
        return Ok(literal.into());
    }
    let text = section.unwrap_or(&form["text"]).replace(['*', '_', '`'], "");
    Ok(text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&"))
}

fn configured(root: &str, more: Value) -> Result<Arc<Slack>, InvalidSetting> {
    let tokens = json!({ "botToken": "xoxb-secret", "appToken": "xapp-secret" });
    let config = with(with(tokens, json!({ "apiRoot": format!("{root}/api/") })), more);
    Slack::from_config(&serde_json::from_value(config).unwrap()).map(Arc::new)
}

async fn start(more: Value) -> (Stage, Arc<Slack>) {
    let stage = Stage::start(platform).await;
    let slack = configured(&stage.url, more).unwrap();
    (stage, slack)
}

fn event(more: Value) -> Value {
    let post = json!({
        "type": "message", "channel": "C1", "channel_type": "channel",
        "user": "U1", "ts": "5.1", "text": "hi",
    });
    json!({ "type": "event_callback", "team_id": "T1", "event": with(post, more) })
}

fn envelope(id: &str, more: Value) -> Value {
    json!({ "type": "events_api", "envelope_id": id, "payload": event(more) })
}

struct Workspace {
    stage: Stage,
    said: tokio::sync::watch::Sender<Option<String>>,
}

#[async_trait]
impl Platform for Workspace {
    fn route(&self) -> Route {
        Route::new("slack").to("channel:C1".to_owned())
    }

    async fn shown(&self) -> Vec<String> {
        self.stage.shown()
    }

    async fn upset(&self, trouble: Trouble) -> bool {
        match trouble {
            Trouble::RateLimit => {
                let headers = [("retry-after", "7")];
                self.stage.answer((StatusCode::TOO_MANY_REQUESTS, headers, refusal("ratelimited")));
            }
            Trouble::NoSuchChat => self.stage.answer(refusal("channel_not_found")),
            Trouble::LostAnswer => self.stage.world.lock().loses_answer = true,
            _ => return false,
        }
        true
    }

    async fn say(&self, text: &str) -> bool {
        let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        self.said.send_replace(Some(text));
        true
    }
}

#[tokio::test]
async fn conforms() {
    let (stage, slack) = start(json!({})).await;
    let workspace = Workspace { stage, said: Default::default() };
    let serve = async {
        let mut peer = workspace.stage.socket().await;
        peer.send(json!({ "type": "hello" })).await;
        let text = workspace.said.subscribe().wait_for(Option::is_some).await.unwrap().clone();
        loop {
            peer.send(envelope("e", json!({ "text": text }))).await;
            let retry_after = std::time::Duration::from_millis(50);
            if tokio::time::timeout(retry_after, peer.next()).await.is_ok() {
                break std::future::pending().await;
            }
        }
    };
    tokio::select! {
        skipped = conformance::channel(&*slack, &workspace) => assert_eq!(skipped, [""; 0]),
        () = serve => {}
    }
}

#[test]
fn a_bad_config_names_its_key_and_debug_shows_no_secret() {
    for (config, key) in [
        (json!({ "botToken": " " }), "botToken"),
        (json!({ "appToken": null }), "appToken"),
        (json!({ "mode": "http" }), "signingSecret"),
        (json!({ "mode": "http", "signingSecret": "s", "webhookPath": "x" }), "webhookPath"),
        (json!({ "apiRoot": "slack" }), "apiRoot"),
    ] {
        assert_eq!(configured("http://127.0.0.1", config).unwrap_err().key, key);
    }
    assert!(!format!("{:?}", Slack::new("xoxb-1", "xapp-1")).contains("xoxb"));
}
