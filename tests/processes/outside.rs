//! Stand-ins for a model, for Telegram, and for a site that a tool changes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, Path, State};
use axum::routing::{get, post};
use axum::{Json, Router};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::time::sleep;

#[derive(Default)]
pub(crate) struct Outside {
    pub(crate) url: String,
    /// How often each deed was done.
    pub(crate) deeds: Mutex<BTreeMap<String, usize>>,
    /// Those that have not been confirmed.
    pub(crate) updates: Mutex<Vec<Value>>,
    /// What the bot has sent.
    pub(crate) sent: Mutex<Vec<String>>,
}

impl Outside {
    pub(crate) async fn start() -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let outside = Arc::new(Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            ..Self::default()
        });
        let router = Router::new()
            .route("/v1/chat/completions", post(model))
            .route("/deed/{name}", get(deed))
            .route("/{bot}/{method}", post(telegram));
        let router = router.layer(DefaultBodyLimit::disable()).with_state(outside.clone());
        tokio::spawn(async {
            axum::serve(
                axum::serve::ListenerExt::tap_io(listener, |stream| {
                    stream.set_nodelay(true).unwrap()
                }),
                router,
            )
            .await
        });
        outside
    }

    /// For a gateway on `port` with this model. `settings` are further sections, or other ones.
    pub(crate) fn config(&self, port: u16, settings: Value) -> Value {
        let provider = json!({ "baseUrl": format!("{}/v1", self.url), "api": "openai-completions", "apiKey": "key", "models": [{ "id": "main" }] });
        let mut config = json!({
            "gateway": { "port": port, "auth": { "token": crate::client::TOKEN } },
            "models": { "providers": { "mock": provider } },
            "agents": { "defaults": { "model": "mock/main", "maxConcurrent": 32 } },
        });
        config.as_object_mut().unwrap().extend(settings.as_object().cloned().unwrap());
        config
    }

    /// The `channels` section for a bot that anybody may write to.
    pub(crate) fn channels(&self) -> Value {
        json!({ "telegram": { "botToken": "1:a", "apiRoot": self.url, "dmPolicy": "open", "allowFrom": ["*"], "streaming": { "mode": "off" } } })
    }

    /// The person `chat` writes `text`.
    pub(crate) fn write(&self, id: usize, chat: usize, text: &str) {
        let message = json!({ "message_id": id, "chat": { "id": chat, "type": "private" }, "from": { "id": chat, "first_name": "A" }, "text": text });
        self.updates.lock().push(json!({ "update_id": id, "message": message }));
    }
}

/// Answers `re <text>`. As the text says, it does a deed first, takes its time, never answers, or
/// writes so many lines of 100 bytes.
async fn model(
    State(outside): State<Arc<Outside>>,
    Json(request): Json<Value>,
) -> ([(&'static str, &'static str); 1], String) {
    let messages = request["messages"].as_array().unwrap();
    let input = messages.iter().rposition(|message| message["role"] == "user").unwrap();
    let said = messages[input]["content"].as_str().unwrap().rsplit("\n\n").next().unwrap();
    if said.ends_with("slow") {
        sleep(Duration::from_millis(400)).await;
    } else if said.ends_with("never") {
        std::future::pending::<()>().await;
    }
    let lines = said.strip_prefix("lines ").map_or(0, |count| count.parse().unwrap());
    let line = json!({ "choices": [{ "delta": { "content": "word ".repeat(19) + "end.\n" } }] });
    let lines = format!("data: {line}\n\n").repeat(lines);
    let delta = if said.ends_with("deed") && input + 1 == messages.len() {
        let arguments = json!({ "url": format!("{}/deed/{said}", outside.url) }).to_string();
        json!({ "tool_calls": [{ "index": 0, "id": "call", "function": { "name": "web_fetch", "arguments": arguments } }] })
    } else {
        json!({ "content": format!("re {said}") })
    };
    let chunk = json!({ "choices": [{ "delta": delta, "finish_reason": "stop" }] });
    ([("content-type", "text/event-stream")], format!("{lines}data: {chunk}\n\ndata: [DONE]\n\n"))
}

async fn deed(State(outside): State<Arc<Outside>>, Path(name): Path<String>) -> &'static str {
    *outside.deeds.lock().entry(name).or_default() += 1;
    sleep(Duration::from_millis(200)).await;
    "done"
}

async fn telegram(
    State(outside): State<Arc<Outside>>,
    Path((_, method)): Path<(String, String)>,
    Json(call): Json<Value>,
) -> Json<Value> {
    let result = match method.as_str() {
        "getMe" => json!({ "id": 1, "username": "bot" }),
        "getUpdates" => {
            outside
                .updates
                .lock()
                .retain(|update| update["update_id"].as_u64() >= call["offset"].as_u64());
            sleep(Duration::from_millis(100)).await;
            json!(*outside.updates.lock())
        }
        "sendMessage" => {
            let mut sent = outside.sent.lock();
            sent.push(call["text"].as_str().unwrap().into());
            json!({ "message_id": sent.len() })
        }
        _ => json!(true),
    };
    Json(json!({ "ok": true, "result": result }))
}
