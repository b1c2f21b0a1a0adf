//! Clients that misbehave, and the order of what the others get.

use std::time::Duration;

use cheliped_testkit::Reply;
use futures::StreamExt;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{Server, connect};
use crate::world::{Parts, assert_has};

#[tokio::test]
async fn a_version_mismatch_names_both_ranges_and_is_final() {
    let server = Server::start().await;
    let mut socket = server.open(&[]).await;
    let error = socket.call("connect", connect(json!({ "maxProtocol": 3 }))).await.unwrap_err();
    assert_has(error["message"].as_str().unwrap(), "client speaks 3..3, and the gateway 4..4");
    assert_eq!((&error["retryable"], socket.closed().await), (&json!(false), 1002));
}

#[tokio::test]
async fn bad_frames_get_an_error_and_the_connection_goes_on() {
    let server = Server::start().await;
    let mut socket = server.login(json!({ "scopes": ["operator.admin"] })).await;
    let deep = format!("{}{}", "[".repeat(200_000), "]".repeat(200_000));
    let request = |method: &str, params: &str| {
        format!(r#"{{"type":"req","id":"x","method":"{method}","params":{params}}}"#)
    };
    for (frame, id, cause) in [
        ("{not json".to_owned(), "invalid", "invalid request frame"),
        (r#"["req","x","health",{}]"#.into(), "invalid", "expected an object"),
        (deep.clone(), "invalid", "invalid request frame"),
        (r#"{"type":"res","id":"x","method":"health"}"#.into(), "x", "type \"req\""),
        (r#"{"type":"req","id":7,"method":"health"}"#.into(), "invalid", "as id"),
        (request("chat.history", r#"["main"]"#), "x", "expected an object"),
        (
            request("chat.send", &format!(r#"{{"fastMode":{deep}}}"#)),
            "x",
            "invalid chat.send params",
        ),
        (request("agent", r#"{"swarmCollector":true}"#), "x", "unknown field `swarmCollector`"),
        (request("connect", "{}"), "x", "only as the first"),
        (request("cron.nothing", "{}"), "x", "unknown method"),
    ] {
        socket.write(frame).await;
        let response = socket.next().await.unwrap();
        assert_eq!(
            (&response["id"], &response["error"]["code"]),
            (&json!(id), &json!("INVALID_REQUEST"))
        );
        assert_has(response["error"]["message"].as_str().unwrap(), cause);
    }
    assert_eq!(socket.call("health", json!(null)).await.unwrap()["ok"], true);
}

#[tokio::test]
async fn a_stranger_may_send_64_kib_and_a_client_25_mib() {
    let server = Server::start().await;
    let mut stranger = server.open(&[]).await;
    stranger.write(" ".repeat(65 << 10)).await;
    assert_eq!(stranger.closed().await, 1009);

    let mut client = server.login(json!({})).await;
    client.call("health", json!({ "padding": " ".repeat(1 << 20) })).await.unwrap();
    // Only the header of a masked text frame of 26 MiB.
    client
        .stream
        .get_mut()
        .write_all(&[&[0x81, 0xff][..], &(26_u64 << 20).to_be_bytes(), &[0; 4]].concat())
        .await
        .unwrap();
    assert_eq!(client.closed().await, 1009);
}

#[tokio::test]
async fn silent_clients_are_dropped_and_the_others_get_ticks() {
    let server = Server::start().await;
    let mut half_request = TcpStream::connect(server.address).await.unwrap();
    half_request.write_all(b"GET / HTTP/1.1\r\n").await.unwrap();
    let (mut silent, mut client) =
        (server.open(&[]).await, server.login(json!({ "scopes": [] })).await);

    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(31)).await;
    tokio::time::resume();
    assert_eq!(silent.closed().await, 1000);
    assert_eq!(half_request.read(&mut [0; 64]).await.unwrap(), 0);
    let tick = client.next().await.unwrap();
    assert_eq!((&tick["event"], &tick["seq"]), (&json!("tick"), &json!(1)));
}

#[tokio::test]
async fn a_client_that_does_not_read_is_closed_without_a_gap_and_holds_up_nobody() {
    let mut server =
        Server::with(Parts::new(json!({})).script(|_| Reply::text("x".repeat(1 << 20)))).await;
    let mut deaf = server.login(json!({})).await;
    // The close frame must not time out while a slow machine works through the turns.
    tokio::time::pause();
    let keep_time_still = tokio::spawn(async {
        loop {
            tokio::task::yield_now().await;
        }
    });
    for n in 0..16 {
        assert_eq!(server.world.chat(&n.to_string(), "talk").await.len(), 1 << 20);
    }
    assert_eq!(deaf.closed().await, 1008);
    keep_time_still.abort();
    assert!(
        deaf.events.len() < 16 * 5
            && deaf.events.iter().zip(1..).all(|(event, seq)| event["seq"] == seq)
    );
}

#[tokio::test]
async fn unanswered_requests_are_bounded_for_each_client_and_for_all_but_never_block_an_abort() {
    let server = Server::start().await;
    let params = json!({ "runId": "none", "timeoutMs": 3_600_000 });
    let wait = json!({ "type": "req", "id": "wait", "method": "agent.wait", "params": params });
    // With the 8 KiB that each counts besides, five fill a connection's 50 MiB exactly.
    let mut wait = wait.to_string();
    wait += &" ".repeat((10 << 20) - (8 << 10) - wait.len());
    server.world.send("a", "endless").await;

    let mut clients = Vec::new();
    for waits in [5, 5, 0] {
        let mut socket = server.login(json!({ "scopes": ["operator.admin"] })).await;
        for _ in 0..waits {
            socket.write(&wait).await;
        }
        let refusal = socket.call("status", json!({})).await.unwrap_err();
        assert_eq!(
            (&refusal["retryable"], &refusal["details"]["reason"]),
            (&json!(true), &json!("overloaded"))
        );
        assert_eq!(socket.call("health", json!({})).await.unwrap()["ok"], true);
        clients.push(socket);
    }
    let aborted = clients[0].call("chat.abort", json!({ "sessionKey": "a" })).await.unwrap();
    assert_eq!(aborted["runIds"], json!(["endless"]));

    clients[0].stream.close(None).await.unwrap();
    while let Some(Ok(_)) = clients[0].stream.next().await {}
    clients[2].call("status", json!({})).await.unwrap();
}

#[tokio::test]
async fn an_acknowledgement_comes_before_its_runs_events_and_requests_keep_their_order() {
    let server = Server::start().await;
    let mut socket = server.login(json!({})).await;
    socket.send("/status").await.unwrap();
    assert!(socket.events.is_empty());
    assert_eq!(socket.next().await.unwrap()["payload"]["state"], "final");

    for n in 0..20 {
        let files = vec![json!({ "content": crate::world::PNG }); usize::from(n % 3 == 0)];
        let params = json!({ "sessionKey": (["B", "agent:main:B"][n % 2]), "message": n.to_string(), "idempotencyKey": n.to_string(), "attachments": files });
        socket
            .write(
                json!({ "type": "req", "id": "1", "method": "agent", "params": params })
                    .to_string(),
            )
            .await;
    }
    for _ in 0..40 {
        socket.response().await.unwrap();
    }
    let expected: Vec<_> = (0..20).flat_map(|n| [n.to_string(), format!("re {n}")]).collect();
    assert_eq!(server.world.transcript("B").await, expected);
}

#[tokio::test]
async fn a_run_outlives_its_connection_and_a_shutdown_is_announced() {
    let server = Server::start().await;
    server.login(json!({})).await.send("endless").await.unwrap();
    let mut socket = server.login(json!({})).await;
    assert_eq!(socket.send("endless").await.unwrap()["status"], "in_flight");
    socket
        .call("agent", json!({ "sessionKey": "a", "message": "x", "idempotencyKey": "x" }))
        .await
        .unwrap();

    let gateway = server.world.gateway.clone();
    let stopping = tokio::spawn(async move { gateway.shutdown(Duration::ZERO).await });
    assert_eq!(socket.response().await.unwrap_err()["details"]["reason"], "gateway-restarting");
    assert_eq!(
        (socket.closed().await, &socket.events.last().unwrap()["event"]),
        (1012, &json!("shutdown"))
    );
    drop(socket);
    stopping.await.unwrap();
}

#[tokio::test]
async fn hello_lists_every_method_of_the_schema_and_events_go_to_those_who_may_see_them() {
    let server = Server::start().await;
    let mut subscriber = server.open(&[]).await;
    let hello =
        subscriber.call("connect", connect(json!({ "scopes": ["operator.read"] }))).await.unwrap();
    let mut listed: Vec<String> = crate::world::from(hello["features"]["methods"].clone());
    listed.push("connect".into());
    listed.sort();
    let schema = cheliped::wire::schema().to_value();
    assert_eq!(listed, schema["methods"].as_object().unwrap().keys().cloned().collect::<Vec<_>>());

    subscriber.call("sessions.subscribe", json!({})).await.unwrap();
    let (mut reader, mut nobody) =
        (server.login(json!({})).await, server.login(json!({ "scopes": [] })).await);
    server.world.agent("hi", json!({})).await.unwrap();
    for (socket, kinds) in [
        (&mut subscriber, &["agent", "chat", "sessions.changed"][..]),
        (&mut reader, &["agent", "chat"]),
        (&mut nobody, &[]),
    ] {
        let health = socket.call("health", json!({})).await.unwrap();
        let seen: std::collections::BTreeSet<_> =
            socket.events.iter().map(|event| event["event"].as_str().unwrap()).collect();
        assert_eq!(Vec::from_iter(seen), kinds);
        assert_eq!(health["sessions"]["recent"] == json!([]), kinds.is_empty());
    }
}
