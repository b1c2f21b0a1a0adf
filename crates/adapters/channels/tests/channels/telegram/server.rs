//! A stand-in for the Bot API, with its limits and its words for refusals.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use async_trait::async_trait;
use axum::Router;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use cheliped_channels::Telegram;
use cheliped_testkit::conformance::{Platform, Trouble};
use cheliped_types::Route;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::loopback::{hang_up, serve};

pub(super) const TOKEN: &str = "700:stand-in-secret";

pub(super) struct Server {
    pub(super) url: String,
    state: Shared,
}

type Shared = Arc<watch::Sender<World>>;
type Answer = (StatusCode, String);

#[derive(Default)]
struct World {
    calls: Vec<(String, Value)>,
    shown: BTreeMap<u64, String>,
    pending: Vec<Value>,
    last_id: u64,
    has_no_webhook: bool,
    scripted: VecDeque<(&'static str, Answer)>,
    loses_answer: bool,
}

impl Server {
    /// It starts with a webhook that somebody left behind.
    pub(super) async fn start() -> Self {
        let state = Shared::default();
        // In pieces, so that no header gives the length away.
        let file = || async {
            Body::from_stream(futures::stream::iter(["cla", "ws"].map(Ok::<_, std::io::Error>)))
        };
        let router = Router::new()
            .route("/{bot}/{method}", post(handle))
            .route(&format!("/file/bot{TOKEN}/photos/1.jpg"), get(file));
        Self { url: serve(router.with_state(state.clone())).await, state }
    }

    /// A bot of this server, with `settings` on top.
    pub(super) fn bot(&self, settings: Value) -> Telegram {
        let config = merged(json!({"botToken": TOKEN, "apiRoot": self.url}), settings);
        Telegram::from_config(&serde_json::from_value(config).unwrap()).unwrap()
    }

    /// Answers the next call of `method` so, and does nothing else about it.
    pub(super) fn script(&self, method: &'static str, status: u16, body: impl ToString) {
        let answer = (StatusCode::from_u16(status).unwrap(), body.to_string());
        self.state.send_modify(|world| world.scripted.push_back((method, answer)));
    }

    /// Queues a direct message from user 42, with `fields` on top.
    pub(super) fn write(&self, fields: Value) {
        self.state.send_modify(|world| {
            world.last_id += 1;
            world.pending.push(update(world.last_id, fields));
        });
    }

    /// Queues an update of any `kind`.
    pub(super) fn update(&self, kind: &str, content: Value) {
        self.state.send_modify(|world| {
            world.last_id += 1;
            world.pending.push(json!({"update_id": world.last_id, kind: content}));
        });
    }

    /// Waits for a call of `method`, and returns its parameters.
    pub(super) async fn call_of(&self, method: &str) -> Value {
        let find = |world: &World| world.calls.iter().rfind(|(name, _)| name == method).cloned();
        let mut changes = self.state.subscribe();
        find(&changes.wait_for(|world| find(world).is_some()).await.unwrap()).unwrap().1
    }

    pub(super) fn last_call(&self) -> (String, Value) {
        self.state.borrow().calls.last().unwrap().clone()
    }

    pub(super) fn unconfirmed(&self) -> usize {
        self.state.borrow().pending.len()
    }

    pub(super) async fn all_confirmed(&self) {
        self.state.subscribe().wait_for(|world| world.pending.is_empty()).await.unwrap();
    }
}

pub(super) fn update(id: u64, fields: Value) -> Value {
    let message = json!({
        "message_id": id,
        "from": {"id": 42, "is_bot": false, "first_name": "Ada", "last_name": "L"},
        "chat": {"id": 42, "type": "private"},
    });
    json!({"update_id": id, "message": merged(message, fields)})
}

pub(super) fn merged(mut base: Value, top: Value) -> Value {
    base.as_object_mut().unwrap().extend(top.as_object().unwrap().clone());
    base
}

pub(super) fn refusal(description: &str) -> Value {
    json!({"ok": false, "description": description})
}

#[async_trait]
impl Platform for Server {
    fn route(&self) -> Route {
        Route::new("telegram").to("42".to_owned())
    }

    async fn shown(&self) -> Vec<String> {
        self.state.borrow().shown.values().cloned().collect()
    }

    async fn upset(&self, trouble: Trouble) -> bool {
        let wait = json!({"parameters": {"retry_after": 7}});
        match trouble {
            Trouble::RateLimit => {
                self.script("sendMessage", 429, merged(refusal("Too Many Requests"), wait));
            }
            Trouble::NoSuchChat => {
                self.script("sendMessage", 400, refusal("Bad Request: chat not found"));
            }
            Trouble::LostAnswer => self.state.send_modify(|world| world.loses_answer = true),
            _ => return false,
        }
        true
    }

    async fn say(&self, text: &str) -> bool {
        self.write(json!({"text": text}));
        true
    }
}

async fn handle(
    State(state): State<Shared>,
    Path((bot, method)): Path<(String, String)>,
    headers: HeaderMap,
    body: String,
) -> Answer {
    if bot != format!("bot{TOKEN}") {
        return (StatusCode::UNAUTHORIZED, refusal("Unauthorized").to_string());
    }
    let params = match headers["content-type"].to_str().unwrap().split_once("boundary=") {
        Some((_, boundary)) => form(&body, boundary),
        None => serde_json::from_str(&body).unwrap(),
    };
    let (mut answer, mut is_lost) = (None, false);
    state.send_modify(|world| {
        answer = world.answer(&method, &params);
        is_lost = std::mem::take(&mut world.loses_answer);
        world.calls.push((method, params));
    });
    if is_lost {
        hang_up();
    }
    match answer {
        Some(answer) => answer,
        None => {
            let mut changes = state.subscribe();
            success(json!(changes.wait_for(|it| !it.pending.is_empty()).await.unwrap().pending))
        }
    }
}

fn success(result: Value) -> Answer {
    (StatusCode::OK, json!({"ok": true, "result": result}).to_string())
}

impl World {
    /// `None` for a poll, which waits for updates.
    fn answer(&mut self, method: &str, params: &Value) -> Option<Answer> {
        if let Some((_, answer)) = self.scripted.pop_front_if(|(name, _)| *name == method) {
            return Some(answer);
        }
        if method != "getUpdates" {
            let refuse = |reason| refusal(&format!("Bad Request: {reason}")).to_string();
            let result = self.perform(method, params);
            return Some(result.map_or_else(|it| (StatusCode::BAD_REQUEST, refuse(it)), success));
        }
        if !self.has_no_webhook {
            return Some((
                StatusCode::CONFLICT,
                refusal("Conflict: webhook is active").to_string(),
            ));
        }
        self.pending.retain(|update| update["update_id"].as_u64() >= params["offset"].as_u64());
        None
    }

    fn perform(&mut self, method: &str, params: &Value) -> Result<Value, &'static str> {
        let id = params["message_id"].as_u64().unwrap_or_default();
        match method {
            "getMe" => return Ok(json!({"id": 700, "is_bot": true, "username": "crab_bot"})),
            "getFile" => return Ok(json!({"file_path": "photos/1.jpg"})),
            "setWebhook" | "deleteWebhook" => self.has_no_webhook = method == "deleteWebhook",
            "answerCallbackQuery" | "sendChatAction" | "setMessageReaction" | "setMyCommands" => {}
            "deleteMessage" => drop(self.shown.remove(&id).ok_or("message to delete not found")?),
            "editMessageText" => {
                let text = render(params)?;
                let shown = self.shown.get_mut(&id).ok_or("message to edit not found")?;
                if std::mem::replace(shown, text) == *shown {
                    return Err("message is not modified");
                }
            }
            _ if params["message_thread_id"] == 1 => return Err("message thread not found"),
            _ => {
                let text = if method == "sendMessage" { render(params)? } else { method.into() };
                self.last_id += 1;
                self.shown.insert(self.last_id, text);
                return Ok(json!({"message_id": self.last_id}));
            }
        }
        Ok(json!(true))
    }
}

fn render(params: &Value) -> Result<String, &'static str> {
    let text = params["text"].as_str().unwrap();
    let text = if params["parse_mode"] == "HTML" {
        without_tags(text).ok_or("can't parse entities: Unsupported start tag")?
    } else {
        text.into()
    };
    match text.trim().encode_utf16().count() {
        0 => Err("message text is empty"),
        1..=4096 => Ok(text),
        _ => Err("message is too long"),
    }
}

fn without_tags(html: &str) -> Option<String> {
    const TAGS: [&str; 9] = ["a", "b", "i", "s", "u", "code", "pre", "blockquote", "tg-spoiler"];
    let mut pieces = html.split('<');
    let (mut text, mut open) = (pieces.next()?.to_owned(), Vec::new());
    for piece in pieces {
        let (tag, after) = piece.split_once('>')?;
        match tag.strip_prefix('/') {
            Some(name) => (open.pop()? == name).then_some(())?,
            None => open.push(tag.split(' ').next().filter(|name| TAGS.contains(name))?),
        }
        text += after;
    }
    open.is_empty().then(|| text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&"))
}

/// The fields of a multipart body. A file reads as `name: content`.
fn form(body: &str, boundary: &str) -> Value {
    let separator = format!("--{boundary}");
    let fields = body.split(&separator).filter_map(|part| {
        let (head, value) = part.strip_suffix("\r\n")?.split_once("\r\n\r\n")?;
        let mut quoted = head.split('"').skip(1).step_by(2);
        let name = quoted.next()?;
        Some(match quoted.next() {
            Some(file) => (name, json!(format!("{file}: {value}"))),
            None => (name, serde_json::from_str(value).unwrap_or_else(|_| json!(value))),
        })
    });
    fields.collect()
}
