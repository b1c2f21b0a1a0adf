//! A device that logs in over a socket, which is the only way to ask for pairing.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use cheliped::Gateway;
use cheliped::gateway::ServerConfig;
use ed25519_dalek::{Signer, SigningKey};
use futures::{SinkExt, StreamExt};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::net::{TcpListener, TcpStream};
use tokio_tungstenite::tungstenite::client::IntoClientRequest;

pub(super) const SHARED_TOKEN: &str = "shared-token";

/// The response to the login of the device `name`, whose key follows from that name.
pub(super) async fn login(gateway: &Gateway, name: &str, token: &str) -> Value {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let key = SigningKey::from_bytes(&Sha256::digest(name).into());
    let public = key.verifying_key().to_bytes();
    let id = String::from_iter(Sha256::digest(public).iter().map(|byte| format!("{byte:02x}")));
    let client = async {
        let stream = TcpStream::connect(address).await.unwrap();
        // A device behind a proxy is never paired unasked.
        let mut request = format!("ws://{address}").into_client_request().unwrap();
        request.headers_mut().insert("x-forwarded-for", "192.0.2.1".parse().unwrap());
        let (mut socket, _) = tokio_tungstenite::client_async(request, stream).await.unwrap();
        let challenge = socket.next().await.unwrap().unwrap().into_data();
        let challenge: Value = serde_json::from_slice(&challenge).unwrap();
        let (ts, nonce) =
            (&challenge["payload"]["ts"], challenge["payload"]["nonce"].as_str().unwrap());
        let signed = format!("v3|{id}|test|cli|operator|operator.read|{ts}|{token}|{nonce}|linux|");
        let signature = URL_SAFE_NO_PAD.encode(key.sign(signed.as_bytes()).to_bytes());
        let params = json!({
            "minProtocol": 4, "maxProtocol": 4, "scopes": ["operator.read"], "auth": { "token": token },
            "client": { "id": "test", "mode": "cli", "version": "1", "platform": "linux", "displayName": name },
            "device": { "id": id, "publicKey": URL_SAFE_NO_PAD.encode(public), "signature": signature, "signedAt": ts, "nonce": nonce },
        });
        let frame = json!({ "type": "req", "id": "1", "method": "connect", "params": params });
        socket.send(frame.to_string().into()).await.unwrap();
        serde_json::from_slice(&socket.next().await.unwrap().unwrap().into_data()).unwrap()
    };
    tokio::select! {
        response = client => response,
        _ = gateway.serve(listener, ServerConfig::new(SHARED_TOKEN)) => panic!("the server has stopped"),
    }
}
