//! The plain HTTP routes: files, metrics and the channels' webhooks.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use cheliped::channels::{SignedWebhook, SignedWebhookConfig};
use cheliped::delivery::Account;
use cheliped::store::Clock;
use cheliped::wire::{ChatState, Event};
use ring::hmac;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{PROXIED, Server, connect};
use crate::world::{PNG, Parts, assert_has, from};

pub(super) const BEARER: (&str, &str) = ("authorization", "Bearer shared-token");

#[derive(Debug)]
pub(super) struct Answer {
    pub(super) status: u16,
    pub(super) head: String,
    pub(super) body: Vec<u8>,
}

impl Answer {
    pub(super) fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    pub(super) fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

impl Server {
    /// Sends `line`, such as `GET /`. In HTTP/1.0, so that the body is whatever comes until the end.
    pub(super) async fn begin(
        &self,
        line: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> TcpStream {
        let headers: String =
            headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let request =
            format!("{line} HTTP/1.0\r\n{headers}content-length: {}\r\n\r\n{body}", body.len());
        let mut stream = TcpStream::connect(self.address).await.unwrap();
        stream.write_all(request.as_bytes()).await.unwrap();
        stream
    }

    pub(super) async fn http(&self, line: &str, headers: &[(&str, &str)], body: &str) -> Answer {
        let mut bytes = Vec::new();
        self.begin(line, headers, body).await.read_to_end(&mut bytes).await.unwrap();
        let body = bytes.split_off(bytes.windows(4).position(|it| it == b"\r\n\r\n").unwrap() + 4);
        let head = String::from_utf8(bytes).unwrap();
        Answer { status: head.split(' ').nth(1).unwrap().parse().unwrap(), head, body }
    }
}

#[tokio::test]
async fn a_file_is_served_as_a_download_to_whoever_has_the_token() {
    let mut server = Server::start().await;
    server.world.send_with("a", "look", json!({ "attachments": [{ "content": PNG }] })).await;
    server.world.ending("look").await;
    let input = server.world.history("a").await.messages.remove(0);
    let line = input.meta.unwrap().media[0].url.replace("media://", "GET /media/");

    let file = server.http(&line, &[BEARER], "").await;
    assert_eq!((file.status, STANDARD.encode(&file.body).as_str()), (200, PNG));
    assert_has(&file.head, "content-disposition: attachment");
    assert_has(&file.head, "x-content-type-options: nosniff");
    assert_eq!(server.http("GET /media/inbound/none", &[BEARER], "").await.status, 404);
    for value in ["", "Bearer", "Bearer ", "Bearer guess", "Basic shared-token", "shared-token"] {
        let refusal = server.http(&line, &[("authorization", value)], "").await;
        assert_eq!(refusal.status, 401, "{value}");
        assert_has(refusal.text(), "gateway.auth.token");
    }
}

#[tokio::test]
async fn all_routes_share_the_token_and_the_limit_on_failed_logins() {
    let server = Server::start().await;
    let routes = [
        "GET /media/x",
        "GET /metrics",
        "GET /v1/models",
        "GET /v1/models/openclaw",
        "POST /v1/chat/completions",
    ];
    for line in routes {
        assert_eq!(server.http(line, &[], "").await.status, 401, "{line}");
        assert_eq!(server.http(line, PROXIED, "").await.status, 401, "{line}");
        for _ in 0..2 {
            let guess = [PROXIED[0], ("authorization", "Bearer guess")];
            assert_eq!(server.http(line, &guess, "").await.status, 401, "{line}");
        }
    }
    for line in routes {
        let locked = server.http(line, &[PROXIED[0], BEARER], "").await;
        assert_eq!(locked.status, 429, "{line}");
        assert_has(locked.head, "retry-after: ");
    }
    let locked = server.open(PROXIED).await.call("connect", connect(json!({}))).await.unwrap_err();
    assert_eq!(locked["details"]["code"], "AUTH_RATE_LIMITED");
    assert_eq!(server.http("GET /healthz", PROXIED, "").await.status, 200);

    let metrics =
        server.http("GET /metrics", &[("authorization", "bearer shared-token")], "").await;
    assert_has(&metrics.head, "content-type: application/openmetrics-text; version=1.0.0");
    assert_has(metrics.text(), "# TYPE cheliped_runs counter\n");
}

#[tokio::test]
async fn metrics_count_the_open_connections() {
    let server = Server::start().await;
    let _sockets = [server.login(json!({})).await, server.login(json!({})).await];
    assert_has(
        server.http("GET /metrics", &[BEARER], "").await.text(),
        "\ncheliped_connections 2\n",
    );
}

#[tokio::test]
async fn a_webhook_is_let_in_by_its_signature_and_taken_once() {
    let key = [7; 32];
    let config: SignedWebhookConfig =
        from(json!({ "secret": format!("whsec_{}", STANDARD.encode(key)), "path": "/hooks/in" }));
    let channel = SignedWebhook::from_config(&config).unwrap();
    let account = Account::new(channel, "default", from(json!({ "allowFrom": ["ada"] })));
    let world = Parts::new(json!({})).start_with(|builder| builder.channel(account)).await;
    let mut events = world.gateway.events();
    let server = Server::serving(world, |_| {}).await;

    let now = (server.world.parts.clock.now().as_millis() / 1000).to_string();
    let post = async |id: &str, signed: &str, sent: &str| {
        let key = hmac::Key::new(hmac::HMAC_SHA256, &key);
        let tag = STANDARD.encode(hmac::sign(&key, format!("{id}.{now}.{signed}").as_bytes()));
        let headers = [
            ("Webhook-Id", id),
            ("webhook-timestamp", &now),
            ("webhook-signature", &format!("v1,{tag}")),
        ];
        server.http("POST /hooks/in", &headers, sent).await.status
    };
    let message = |text| {
        json!({ "type": "message.inbound", "data": { "sender": { "id": "ada" }, "text": text } })
            .to_string()
    };
    let (first, second) = (message("first"), message("second"));
    assert_eq!(post("0", &first, &second).await, 401);
    assert_eq!(server.http("POST /hooks/in", &[BEARER], &first).await.status, 401);
    assert_eq!(post("0", "{}", "{}").await, 400);
    assert_eq!(post("0", "", &"x".repeat((1 << 20) + 1)).await, 413);
    assert_eq!(server.http("GET /hooks/in", &[], "").await.status, 405);
    assert_eq!(server.http("POST /hooks/other", &[], "").await.status, 404);

    assert_eq!([post("1", &first, &first).await, post("1", &first, &first).await], [202; 2]);
    while !matches!(&*events.recv().await.unwrap(), Event::Chat(it) if it.state == ChatState::Final)
    {
    }
    assert_eq!(server.world.transcript("main").await, ["first", "re first"]);
    let runs = server.world.gateway.call(cheliped::wire::RunsListParams::new()).await.unwrap().runs;
    assert_eq!(runs.iter().map(|run| &run.source).collect::<Vec<_>>(), ["channel"]);
}

#[tokio::test]
async fn an_application_that_merges_the_router_keeps_its_own_wildcard() {
    let world = crate::world::World::new(json!({})).await;
    let own = axum::Router::new().route("/{page}", axum::routing::get(async || "ours"));
    let app = own.merge(world.gateway.router(cheliped::gateway::ServerConfig::new("token")));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let server = Server { world, address: listener.local_addr().unwrap() };
    tokio::spawn(async move { axum::serve(listener, app).await });
    assert_eq!(server.http("GET /about", &[], "").await.text(), "ours");
    assert_has(server.http("GET /healthz", &[], "").await.text(), "live");
}

#[tokio::test]
async fn a_ticket_for_a_file_holds_on_every_node() {
    let mut first = Server::start().await;
    first.world.send_with("a", "look", json!({ "attachments": [{ "content": PNG }] })).await;
    first.world.ending("look").await;
    let second = Server::with(first.world.parts.clone()).await;
    let input = first.world.history("a").await.messages.remove(0);
    let line =
        format!("GET /__openclaw__/assistant-media?source={}", input.meta.unwrap().media[0].url);

    let about = first.http(&format!("{line}&meta=1"), &[BEARER], "").await;
    let about: serde_json::Value = serde_json::from_slice(&about.body).unwrap();
    let ticket = about["mediaTicket"].as_str().unwrap();
    for (ticket, status) in [(ticket, 200), (&format!("{ticket}0"), 401)] {
        let file = second.http(&format!("{line}&mediaTicket={ticket}"), &[], "").await;
        assert_eq!(file.status, status);
    }
}
