//! A stand-in for Discord.

mod kinds;
mod receive;
mod send;

use std::sync::Arc;

use async_trait::async_trait;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use cheliped_channels::{Discord, InvalidSetting};
use cheliped_testkit::conformance::{self, Platform, Trouble};
use cheliped_types::Route;
use serde_json::{Value, json};

use crate::stage::{Call, Peer, Stage, World, reply, with};

fn refusal(status: u16, code: u32) -> Response {
    reply(status, json!({ "code": code, "message": "No" }))
}

/// The JSON of a call, which in a form is a line of its own.
fn payload(call: &Call) -> Value {
    call.body.lines().find_map(|line| serde_json::from_str(line).ok()).unwrap_or_default()
}

fn platform(world: &mut World, call: &Call) -> Response {
    let (json, route) = (payload(call), Vec::from_iter(call.path.split('/').skip(1)));
    let entity = |id: usize| reply(200, json!({ "id": id.to_string() }));
    let units = |text: &Value| text.as_str().map_or(0, |text| text.encode_utf16().count());
    let is_too_long = units(&json["content"]) > 2000
        || units(&json["embeds"][0]["description"]) > 4096
        || units(&json["nonce"]) > 25;
    match (call.method.as_str(), route.as_slice()) {
        ("GET", ["file"]) => "hello".into_response(),
        _ if call.authorization.as_deref() != Some("Bot secret") => refusal(401, 0),
        _ if is_too_long => refusal(400, 50035),
        ("GET", ["users", "@me"]) => entity(99),
        ("POST", ["users", "@me", "channels"]) => entity(70),
        ("GET", ["gateway", "bot"]) => {
            let limit = json!({ "remaining": 9, "reset_after": 1 });
            reply(200, json!({ "url": world.socket_url(), "session_start_limit": limit }))
        }
        ("GET", ["channels", "11"]) => reply(200, json!({ "type": 11, "parent_id": "10" })),
        ("GET", ["channels", "404"]) => refusal(404, 10003),
        ("GET", ["channels", _]) => reply(200, json!({ "type": 0, "parent_id": "5" })),
        ("GET", ["guilds", _, "roles"]) => {
            reply(200, json!([{ "id": "3" }, { "id": "8", "tags": { "bot_id": "99" } }]))
        }
        ("GET", ["applications", "@me"]) => entity(98),
        ("PUT", ["applications", "98", "commands"]) => reply(200, json!([])),
        ("POST", ["channels", _, "typing"] | ["interactions", _, _, "callback"])
        | ("PUT", ["channels", _, "messages", _, "reactions", _, "@me"]) => {
            StatusCode::NO_CONTENT.into_response()
        }
        ("POST", ["channels", _, "messages"]) => {
            let is_repeat = |id: &usize| {
                json["enforce_nonce"] == true
                    && payload(&world.calls[id - 1])["nonce"] == json["nonce"]
            };
            let id = world.shown.keys().copied().find(is_repeat).unwrap_or(world.calls.len());
            world.shown.entry(id).or_insert(rendered(&json));
            entity(id)
        }
        ("PATCH", ["channels", _, "messages", id]) => {
            world.shown.insert(id.parse().unwrap(), rendered(&json));
            entity(id.parse().unwrap())
        }
        ("DELETE", ["channels", _, "messages", id]) => {
            match world.shown.remove(&id.parse().unwrap()) {
                Some(_) => StatusCode::NO_CONTENT.into_response(),
                None => refusal(404, 10008),
            }
        }
        _ => refusal(404, 0),
    }
}

fn rendered(message: &Value) -> String {
    let text = message["embeds"][0]["description"].as_str().or(message["content"].as_str());
    let (mut characters, mut shown) = (text.unwrap().chars(), String::new());
    while let Some(character) = characters.next() {
        match character {
            '\\' => shown.extend(characters.next()),
            '*' | '_' | '`' | '~' => {}
            other => shown.push(other),
        }
    }
    shown
}

fn configured(root: &str, more: Value) -> Result<Arc<Discord>, InvalidSetting> {
    let config = with(json!({ "token": "secret", "apiRoot": root }), more);
    Discord::from_config(&serde_json::from_value(config).unwrap()).map(Arc::new)
}

async fn start(more: Value) -> (Stage, Arc<Discord>) {
    let stage = Stage::start(platform).await;
    let discord = configured(&stage.url, more).unwrap();
    (stage, discord)
}

/// Takes the next connection, and returns it with its request to identify or to resume.
async fn greet(stage: &Stage, heartbeat_interval: u32) -> (Peer, Value) {
    let mut peer = stage.socket().await;
    peer.send(json!({ "op": 10, "d": { "heartbeat_interval": heartbeat_interval } })).await;
    let request = peer.next().await.unwrap();
    assert_eq!(request["d"]["token"], "secret");
    if request["op"] == 2 {
        let url = stage.world.lock().socket_url();
        let ready = json!({ "session_id": "s", "resume_gateway_url": url });
        peer.send(json!({ "op": 0, "s": 1, "t": "READY", "d": ready })).await;
    }
    (peer, request)
}

/// An interval so long that no heartbeat falls into a test.
const RARELY: u32 = u32::MAX;

fn post(seq: u64, more: Value) -> Value {
    let post = json!({
        "id": seq.to_string(), "type": 0, "channel_id": "10", "guild_id": "1", "content": "hi",
        "author": { "id": "7", "username": "ann" },
    });
    json!({ "op": 0, "s": seq, "t": "MESSAGE_CREATE", "d": with(post, more) })
}

struct Server {
    stage: Stage,
    said: tokio::sync::watch::Sender<Option<String>>,
}

#[async_trait]
impl Platform for Server {
    fn route(&self) -> Route {
        Route::new("discord").to("channel:10".to_owned())
    }

    async fn shown(&self) -> Vec<String> {
        self.stage.shown()
    }

    async fn upset(&self, trouble: Trouble) -> bool {
        match trouble {
            Trouble::RateLimit => {
                let body = reply(429, json!({ "retry_after": 7.0, "global": false }));
                self.stage.answer(([("retry-after", "8")], body));
            }
            Trouble::NoSuchChat => self.stage.answer(refusal(404, 10003)),
            Trouble::LostAnswer => self.stage.world.lock().loses_answer = true,
            _ => return false,
        }
        true
    }

    async fn say(&self, text: &str) -> bool {
        self.said.send_replace(Some(text.into()));
        true
    }
}

#[tokio::test]
async fn conforms() {
    let (stage, discord) = start(json!({})).await;
    let server = Server { stage, said: Default::default() };
    let serve = async {
        let (mut first, _) = greet(&server.stage, RARELY).await;
        let text = server.said.subscribe().wait_for(Option::is_some).await.unwrap().clone();
        first.send(post(2, json!({ "content": text }))).await;
        let (mut second, request) = greet(&server.stage, RARELY).await;
        assert_eq!((&request["op"], &request["d"]["seq"]), (&json!(6), &json!(1)));
        second.send(post(2, json!({ "content": text }))).await;
        std::future::pending().await
    };
    tokio::select! {
        skipped = conformance::channel(&*discord, &server) => assert_eq!(skipped, [""; 0]),
        () = serve => {}
    }
}

#[test]
fn a_bad_config_names_its_key_and_debug_shows_no_secret() {
    for (key, value) in [
        ("token", json!(null)),
        ("token", json!("a\nb")),
        ("proxy", json!("nowhere")),
        ("apiRoot", json!("discord")),
        ("maxLinesPerMessage", json!(0)),
    ] {
        assert_eq!(configured("http://127.0.0.1", json!({ key: value })).unwrap_err().key, key);
    }
    assert!(!format!("{:?}", Discord::new("secret")).contains("secret"));
}
