//! Methods that an application adds.

use cheliped::wire::{Method, Scope};
use cheliped::{Error, Gateway};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Server, connect};
use crate::world::*;

#[derive(Serialize, Deserialize)]
struct Ask {
    text: String,
}

impl Method for Ask {
    const NAME: &str = "acme.ask";
    const SCOPE: Option<Scope> = Some(Scope::WRITE);
    type Output = String;
}

async fn ask(params: Ask, gateway: Gateway) -> Result<String, Error> {
    Ok(gateway.send("a", &params.text).await?.ending().await?.text())
}

#[tokio::test]
async fn an_applications_method_is_listed_and_checked_like_any_other_and_follows_a_reload() {
    let world = Parts::new(json!({})).start_with(|builder| builder.method(ask)).await;
    let server = Server::serving(world, |_| ()).await;
    let mut socket = server.open(&[]).await;
    let hello =
        socket.call("connect", connect(json!({ "scopes": ["operator.admin"] }))).await.unwrap();
    assert!(hello["features"]["methods"].as_array().unwrap().contains(&json!("acme.ask")));
    assert_eq!(socket.call("acme.ask", json!({ "text": "hi" })).await.unwrap(), "re hi");

    let mistyped = socket.call("acme.ask", json!({ "text": 1 })).await.unwrap_err();
    assert_has(mistyped["message"].as_str().unwrap(), "invalid acme.ask params: text");
    let refused = socket.call("acme.ask", json!({ "text": " " })).await.unwrap_err();
    assert_eq!(refused["code"], "INVALID_REQUEST");
    let mut reader = server.login(json!({ "scopes": ["operator.read"] })).await;
    let forbidden = reader.call("acme.ask", json!({ "text": "hi" })).await.unwrap_err();
    assert_eq!(forbidden["details"]["missingScope"], "operator.write");

    server.world.gateway.reload(server.world.parts.builder()).await.unwrap();
    let gone = socket.call("acme.ask", json!({ "text": "hi" })).await.unwrap_err();
    assert_eq!(gone["message"], "unknown method: acme.ask");
}

#[derive(Serialize, Deserialize)]
struct Impostor {}

impl Method for Impostor {
    const NAME: &str = "health";
    const SCOPE: Option<Scope> = None;
    type Output = ();
}

#[tokio::test]
async fn a_method_of_the_protocol_cannot_be_replaced() {
    let builder = Gateway::builder().method(async |_: Impostor, _: Gateway| Ok(()));
    assert_has(builder.start().await.unwrap_err().to_string(), "health: the protocol has");
}
