//! People on a Synapse.

use cheliped_http::LazyClient;
use reqwest::{Method, RequestBuilder, Url};
use serde_json::{Value, json};
use xtask::synapse::Synapse;

use super::until;

pub(super) struct User {
    pub(super) id: String,
    pub(super) token: String,
    pub(super) root: String,
    http: LazyClient,
}

impl User {
    pub(super) async fn register(server: &Synapse, name: &str) -> Self {
        let root = format!("http://127.0.0.1:{}", server.port);
        let guest =
            Self { id: String::new(), token: String::new(), root, http: LazyClient::default() };
        let wish =
            json!({ "username": name, "password": "secret", "auth": { "type": "m.login.dummy" } });
        let user = guest.call(Method::POST, "register", wish).await;
        Self { id: string(&user["user_id"]), token: string(&user["access_token"]), ..guest }
    }

    async fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let url: Url = format!("{}/_matrix/{path}", self.root).parse().unwrap();
        let request = self.http.get(&url).await.unwrap().request(method, url);
        if self.token.is_empty() { request } else { request.bearer_auth(&self.token) }
    }

    pub(super) async fn call(&self, method: Method, path: &str, body: Value) -> Value {
        let request = self.request(method, &format!("client/v3/{path}")).await;
        let response =
            if body.is_null() { request } else { request.json(&body) }.send().await.unwrap();
        assert!(response.status().is_success(), "{path}: {}", response.text().await.unwrap());
        response.json().await.unwrap()
    }

    pub(super) async fn upload(&self, bytes: &'static str) -> String {
        let request = self
            .request(Method::POST, "media/v3/upload")
            .await
            .header("content-type", "text/plain");
        string(
            &request.body(bytes).send().await.unwrap().json::<Value>().await.unwrap()["content_uri"],
        )
    }

    pub(super) async fn create(&self, wish: Value) -> String {
        string(&self.call(Method::POST, "createRoom", wish).await["room_id"])
    }

    pub(super) async fn chat_with(&self, other: &Self) -> String {
        self.create(
            json!({ "is_direct": true, "preset": "trusted_private_chat", "invite": [other.id] }),
        )
        .await
    }

    pub(super) async fn put(&self, room: &str, kind: &str, content: Value) -> String {
        let path = format!("rooms/{room}/send/{kind}/{}", fastrand::u64(..));
        string(&self.call(Method::PUT, &path, content).await["event_id"])
    }

    /// Writes `text`, with `more` in the event's content.
    pub(super) async fn write(&self, room: &str, text: &str, more: Value) -> String {
        let mut content = json!({ "msgtype": "m.text", "body": text });
        content.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
        self.put(room, "m.room.message", content).await
    }

    /// The events of `author` in `room`, oldest first.
    pub(super) async fn events_of(&self, author: &Self, room: &str, kind: &str) -> Vec<Value> {
        let path = format!(
            "rooms/{room}/messages?dir=f&limit=1000&filter={}",
            json!({ "types": [kind], "senders": [author.id] })
        );
        serde_json::from_value(self.call(Method::GET, &path, Value::Null).await["chunk"].take())
            .unwrap()
    }

    /// The contents of the messages of `author`, as a client shows them after edits and deletions.
    pub(super) async fn shown_of(&self, author: &Self, room: &str) -> Vec<Value> {
        let mut shown: Vec<(Value, Value)> = Vec::new();
        for mut event in self.events_of(author, room, "m.room.message").await {
            let (id, content) = (event["event_id"].take(), event["content"].take());
            if content["m.new_content"].is_object() {
                let edited =
                    shown.iter_mut().filter(|(id, _)| *id == content["m.relates_to"]["event_id"]);
                edited.for_each(|(_, old)| *old = content["m.new_content"].clone());
            } else if content["body"].is_string() {
                shown.push((id, content));
            }
        }
        shown.into_iter().map(|(_, content)| content).collect()
    }

    pub(super) async fn texts_of(&self, author: &Self, room: &str) -> Vec<String> {
        self.shown_of(author, room).await.iter().map(|content| string(&content["body"])).collect()
    }

    /// Waits until `invited` has answered the invitation, and returns their membership.
    pub(super) async fn answer_of(&self, invited: &Self, room: &str) -> String {
        until("an answer to the invitation", async || {
            let state = self
                .call(
                    Method::GET,
                    &format!("rooms/{room}/state/m.room.member/{}", invited.id),
                    Value::Null,
                )
                .await;
            Some(string(&state["membership"])).filter(|membership| membership != "invite")
        })
        .await
    }
}

pub(super) fn string(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is no string")).into()
}
