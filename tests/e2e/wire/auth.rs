//! Logins, devices, and what each caller may do.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use cheliped::gateway::TrustedProxy;
use cheliped::wire::Scope;
use ed25519_dalek::{Signer, SigningKey};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{PROXIED, Server, Socket, connect};
use crate::world::{Parts, assert_has, merged, secs};

struct Device(SigningKey);

impl Device {
    fn new(seed: u8) -> Self {
        Self(SigningKey::from_bytes(&[seed; 32]))
    }

    fn id(&self) -> String {
        Sha256::digest(self.0.verifying_key().as_bytes())
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect()
    }

    fn sign(&self, mut params: Value, challenge: &Value) -> Value {
        let scopes = crate::world::from::<Vec<String>>(params["scopes"].clone()).join(",");
        let token = params["auth"].as_object().unwrap().values().next().unwrap().as_str().unwrap();
        let (id, nonce) = (self.id(), challenge["nonce"].as_str().unwrap());
        let text = format!(
            "v3|{id}|test|cli|operator|{scopes}|{}|{token}|{nonce}|linux|",
            challenge["ts"]
        );
        let [key, signature] =
            [&self.0.verifying_key().to_bytes()[..], &self.0.sign(text.as_bytes()).to_bytes()]
                .map(|bytes| URL_SAFE_NO_PAD.encode(bytes));
        params["device"] = json!({ "id": id, "publicKey": key, "signature": signature, "signedAt": challenge["ts"], "nonce": nonce });
        params
    }

    /// The socket and the grant, or the refusal's details.
    async fn login(
        &self,
        server: &Server,
        headers: &[(&'static str, &str)],
        more: Value,
    ) -> Result<(Socket, Value), Value> {
        let mut socket = server.open(headers).await;
        match socket.call("connect", self.sign(connect(more), &socket.challenge)).await {
            Ok(hello) => Ok((socket, hello["auth"].clone())),
            Err(error) => Err(error["details"].clone()),
        }
    }
}

async fn try_login(
    server: &Server,
    headers: &[(&'static str, &str)],
    more: Value,
) -> Result<Value, Value> {
    server.open(headers).await.call("connect", connect(more)).await
}

#[tokio::test]
async fn scopes_are_granted_whole_and_origins_are_checked() {
    let server = Server::start().await;
    let own = format!("http://{}", server.address);
    for headers in [&[][..], PROXIED, &[("origin", "https://app.example")], &[("origin", &own)]] {
        assert_eq!(
            try_login(&server, headers, json!({})).await.unwrap()["auth"]["scopes"],
            json!(["operator.write"])
        );
        assert_eq!(
            try_login(&server, headers, json!({ "auth": { "token": "" } })).await.unwrap_err()["code"],
            "NOT_PAIRED"
        );
    }
    for headers in [
        &[("origin", "null")][..],
        &[("origin", "http://127.0.0.1:1")],
        &[("origin", "http://rebound.example"), ("host", "rebound.example")],
    ] {
        assert_has(
            try_login(&server, headers, json!({})).await.unwrap_err()["message"].as_str().unwrap(),
            "gateway.controlUi.allowedOrigins",
        );
    }
    try_login(&server, &[], json!({ "auth": { "password": super::TOKEN } })).await.unwrap();
    try_login(&server, &[], json!({ "role": "node" })).await.unwrap_err();
}

#[tokio::test]
async fn no_kind_of_proxy_on_loopback_passes_for_a_local_client() {
    let server = Server::start().await;
    for (name, seed) in
        ["forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip"].into_iter().zip(1..)
    {
        let headers = [(name, "127.0.0.1")];
        let mut socket = server.open(&headers).await;
        let error = socket.call("connect", connect(json!({ "auth": {} }))).await.unwrap_err();
        assert_has(error["message"].as_str().unwrap(), "gateway.auth.token");
        assert_eq!(socket.closed().await, 1008);
        let refusal = Device::new(seed).login(&server, &headers, json!({})).await.err().unwrap();
        assert_eq!(refusal["code"], "PAIRING_REQUIRED", "{name}");
    }
}

#[tokio::test]
async fn the_scopes_that_are_asked_for_are_granted_and_work() {
    let (server, device) = (Server::start().await, Device::new(1));
    let scopes = json!({ "scopes": ["operator.read", "operator.admin"] });
    let (mut socket, grant) = device.login(&server, &[], scopes.clone()).await.unwrap();
    assert_eq!(grant["scopes"], scopes["scopes"]);
    socket.call("runs.list", json!({})).await.unwrap();
    for headers in [&[][..], PROXIED, &[("origin", "https://app.example")]] {
        let mut socket = server.open(headers).await;
        let hello = socket.call("connect", connect(scopes.clone())).await.unwrap();
        assert_eq!(hello["auth"]["scopes"], scopes["scopes"]);
        socket.call("runs.list", json!({})).await.unwrap();
    }
}

#[tokio::test]
async fn failed_logins_lock_out_their_source_for_a_while() {
    let server = Server::start().await;
    for headers in [&[][..], PROXIED] {
        for _ in 0..10 {
            let error = try_login(&server, headers, json!({ "auth": { "token": "guess" } }))
                .await
                .unwrap_err();
            assert_eq!(error["details"]["code"], "AUTH_TOKEN_MISMATCH");
        }
    }
    let locked = try_login(&server, PROXIED, json!({})).await.unwrap_err();
    assert_eq!(
        (&locked["details"]["code"], &locked["retryable"]),
        (&json!("AUTH_RATE_LIMITED"), &json!(true))
    );
    try_login(&server, &[], json!({})).await.unwrap();

    tokio::time::pause();
    tokio::time::advance(secs(301)).await;
    tokio::time::resume();
    try_login(&server, PROXIED, json!({})).await.unwrap();
}

#[tokio::test]
async fn a_proof_must_be_recent_and_of_its_own_key() {
    let (server, device) = (Server::start().await, Device::new(1));
    let mut socket = server.open(&[]).await;
    let old =
        device.sign(connect(json!({})), &merged(socket.challenge.clone(), json!({ "ts": 1 })));
    assert_eq!(
        socket.call("connect", old).await.unwrap_err()["details"]["code"],
        "DEVICE_AUTH_SIGNATURE_EXPIRED"
    );

    let mut socket = server.open(&[]).await;
    let mut borrowed = device.sign(connect(json!({})), &socket.challenge);
    borrowed["device"]["id"] = Device::new(2).id().into();
    assert_eq!(
        socket.call("connect", borrowed).await.unwrap_err()["details"]["code"],
        "DEVICE_AUTH_DEVICE_ID_MISMATCH"
    );
}

#[tokio::test]
async fn a_remote_device_waits_for_approval_and_can_be_revoked() {
    let (server, device) = (Server::start().await, Device::new(1));
    let mut admin = server.login(json!({ "scopes": ["operator.admin"] })).await;
    let refusal = device.login(&server, PROXIED, json!({})).await.err().unwrap();
    assert_eq!(device.login(&server, PROXIED, json!({})).await.err().unwrap(), refusal);
    let request = json!({ "requestId": refusal["requestId"] });
    assert_eq!(
        admin.call("device.pair.list", json!({})).await.unwrap()["pending"][0]["deviceId"],
        device.id()
    );
    assert_eq!(
        (admin.events.len(), &admin.events[0]["event"]),
        (1, &json!("device.pair.requested"))
    );

    let mut lesser = server.login(json!({ "scopes": ["operator.pairing"] })).await;
    assert_eq!(
        lesser.call("device.pair.approve", request.clone()).await.unwrap_err()["code"],
        "FORBIDDEN"
    );
    admin.call("device.pair.approve", request.clone()).await.unwrap();
    admin.call("device.pair.approve", request).await.unwrap_err();
    let (_, grant) = device.login(&server, PROXIED, json!({})).await.unwrap();

    let returning = json!({ "auth": { "deviceToken": grant["deviceToken"] } });
    let (mut socket, _) = device.login(&server, PROXIED, returning.clone()).await.unwrap();
    assert_eq!(
        Device::new(2).login(&server, &[], returning.clone()).await.err().unwrap()["code"],
        "AUTH_DEVICE_TOKEN_MISMATCH"
    );
    let wider = device
        .login(&server, &[], merged(returning.clone(), json!({ "scopes": ["operator.admin"] })))
        .await
        .err()
        .unwrap();
    assert_eq!(
        admin.call("device.pair.reject", json!({ "requestId": wider["requestId"] })).await.unwrap()
            ["decision"],
        "rejected"
    );

    admin
        .call("device.token.revoke", json!({ "deviceId": device.id(), "role": "operator" }))
        .await
        .unwrap();
    assert_eq!(socket.closed().await, 1008);
    assert_eq!(
        device.login(&server, PROXIED, returning).await.err().unwrap()["code"],
        "AUTH_DEVICE_TOKEN_MISMATCH"
    );
    admin.call("device.pair.remove", json!({ "deviceId": device.id() })).await.unwrap();
    assert_eq!(
        device.login(&server, PROXIED, json!({})).await.err().unwrap()["code"],
        "PAIRING_REQUIRED"
    );
}

#[tokio::test]
async fn only_an_admin_or_the_owner_aborts_a_run() {
    let (server, device) = (Server::start().await, Device::new(1));
    device.login(&server, &[], json!({})).await.unwrap().0.send("endless").await.unwrap();
    let mut other = server.login(json!({})).await;
    for error in [
        other.send("/stop").await,
        other.call("chat.abort", json!({ "sessionKey": "a", "runId": "endless" })).await,
    ] {
        assert_has(error.unwrap_err()["message"].as_str().unwrap(), "unauthorized");
    }
    other.call("chat.send", json!({ "sessionKey": "a", "message": "x", "idempotencyKey": "x", "queueMode": "interrupt" })).await.unwrap();

    let (mut same_device, _) = device.login(&server, &[], json!({})).await.unwrap();
    assert_eq!(
        same_device.call("chat.abort", json!({ "sessionKey": "a" })).await.unwrap()["runIds"],
        json!(["endless"])
    );

    other.send("endless again").await.unwrap();
    let mut admin = server.login(json!({ "scopes": ["operator.admin"] })).await;
    let in_session = |key| json!({ "sessionKey": key, "runId": "endless again" });
    let refusal = admin.call("chat.abort", in_session("elsewhere")).await.unwrap_err();
    assert_eq!(refusal["message"], "runId does not match sessionKey");
    assert_eq!(admin.call("chat.abort", in_session("a")).await.unwrap()["aborted"], true);
}

#[tokio::test]
async fn a_writer_cannot_do_what_needs_an_admin_a_backend_or_the_host() {
    let mut server = Server::start().await;
    server.world.chat("a", "kept").await;
    let mut writer = server.login(json!({})).await;
    for (method, more, code) in [
        ("agent", json!({ "model": "wise" }), "INVALID_REQUEST"),
        ("agent", json!({ "sessionEffects": "internal" }), "INVALID_REQUEST"),
        ("agent", json!({ "suppressPromptPersistence": true }), "INVALID_REQUEST"),
        ("agent", json!({ "expectedExistingSessionId": "x" }), "INVALID_REQUEST"),
        ("agent", json!({ "idempotencyKey": "exec-approval-followup:1" }), "INVALID_REQUEST"),
        ("agent", json!({ "cwd": "/" }), "INVALID_REQUEST"),
        ("agent", json!({ "message": "/new" }), "FORBIDDEN"),
        ("agent", json!({ "sessionId": "another" }), "FORBIDDEN"),
        ("chat.send", json!({ "originatingChannel": "slack" }), "INVALID_REQUEST"),
        (
            "chat.send",
            json!({ "systemInputProvenance": { "kind": "internal_system" } }),
            "INVALID_REQUEST",
        ),
        ("sessions.reset", json!({}), "FORBIDDEN"),
        ("runs.list", json!({}), "FORBIDDEN"),
        ("runs.get", json!({}), "FORBIDDEN"),
        ("runs.abort", json!({}), "FORBIDDEN"),
        ("no.such.method", json!({}), "INVALID_REQUEST"),
    ] {
        let params =
            merged(json!({ "sessionKey": "a", "message": "x", "idempotencyKey": "k" }), more);
        assert_eq!(
            writer.call(method, params.clone()).await.unwrap_err()["code"],
            code,
            "{method} {params}"
        );
    }
    assert_eq!(
        writer.call("sessions.patch", json!({ "key": "a", "sendPolicy": null })).await.unwrap_err()
            ["code"],
        "FORBIDDEN"
    );
    writer.send("/reset").await.unwrap();
    assert_has(
        server.world.ending("/reset").await.message.unwrap().content.text(),
        "operator.admin",
    );
    assert_eq!(server.world.transcript("a").await[..2], ["kept", "re kept"]);
}

#[tokio::test]
async fn nobody_gets_at_anothers_run_by_merging_with_it_or_pushing_it_out() {
    let server = Server::start().await;
    let (mut owner, mut other) = (server.login(json!({})).await, server.login(json!({})).await);
    owner.send("naps").await.unwrap();
    other.send("mine").await.unwrap();
    owner.send("/queue cap:1 drop:old").await.unwrap();
    assert_eq!(owner.send("pushy").await.unwrap_err()["details"]["reason"], "queue-full");

    tokio::time::pause();
    server.world.wait("mine").await;
    assert_eq!(
        server.world.transcript("a").await[2..],
        ["rested", "rested", "re naps", "mine", "re mine"]
    );
}

async fn behind_proxy(configure: impl FnOnce(&mut TrustedProxy)) -> Server {
    let mut proxy = TrustedProxy::new(["127.0.0.0/8".parse().unwrap()], "x-user");
    proxy.allow_loopback = true;
    configure(&mut proxy);
    let world = Parts::new(json!({})).start().await;
    Server::serving(world, |config| config.trusted_proxy = Some(proxy)).await
}

#[tokio::test]
async fn a_proxy_vouches_for_its_users_and_the_token_is_no_way_around_it() {
    let server = behind_proxy(|proxy| {
        proxy.required_headers = vec!["x-proof".into()];
        proxy.allow_users = vec!["ann@example.com".into(), "bob".into()];
        proxy.identity_scopes.insert("Ann@example.com".into(), vec![Scope::ADMIN]);
    })
    .await;
    let scopes = async |more: &[(&'static str, &str)]| {
        let hello = try_login(&server, &[PROXIED, more].concat(), json!({})).await;
        hello.ok().map(|hello| hello["auth"]["scopes"].clone())
    };
    let (proof, ann) = (("x-proof", "1"), ("x-user", "ann@example.com"));
    assert_eq!(scopes(&[proof, ann]).await, Some(json!(["operator.admin"])));
    let cap = ("x-openclaw-scopes", "operator.read");
    assert_eq!(scopes(&[proof, ann, cap]).await, Some(json!(["operator.read"])));
    assert_eq!(scopes(&[proof, ("x-user", "bob")]).await, Some(json!([])));
    for refused in [&[proof][..], &[ann], &[proof, ("x-user", "eve")], &[proof, ann, ann]] {
        assert_eq!(scopes(refused).await, None, "{refused:?}");
    }
    server.login(json!({})).await;

    let strict = behind_proxy(|proxy| proxy.allow_loopback = false).await;
    assert!(try_login(&strict, &[PROXIED, &[ann]].concat(), json!({})).await.is_err());
}

#[tokio::test]
async fn a_proxy_users_device_gets_no_more_than_is_approved_and_no_token() {
    let headers = [PROXIED, &[("x-user", "bob")]].concat();
    let admin = json!({ "scopes": ["operator.admin"] });
    let manual = behind_proxy(|_| {}).await;
    let refusal = Device::new(1).login(&manual, &headers, admin.clone()).await.err().unwrap();
    assert_eq!(refusal["code"], "PAIRING_REQUIRED");

    let automatic = behind_proxy(|proxy| proxy.device_scopes = vec![Scope::WRITE]).await;
    let (_, grant) = Device::new(1).login(&automatic, &headers, admin).await.unwrap();
    assert_eq!(grant, json!({ "role": "operator", "scopes": ["operator.write"] }));
}
