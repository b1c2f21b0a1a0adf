//! A stand-in for an MCP server that needs OAuth, and for its authorization server.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Form, Json, Router};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use parking_lot::Mutex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub(crate) type Params = HashMap<String, String>;
pub(crate) type Shared = Arc<Mutex<Authority>>;

#[derive(Default)]
pub(crate) struct Authority {
    pub(crate) origin: String,
    pub(crate) resource: Value,
    pub(crate) metadata: Value,
    /// The request that the user has approved. Empty for the device grant.
    pub(crate) approved: Option<Params>,
    /// The number of the one pair of tokens that is good.
    pub(crate) generation: u32,
    pub(crate) access_is_revoked: bool,
    pub(crate) session_is_gone: bool,
    pub(crate) expires_in: Option<u64>,
    pub(crate) registrations: u32,
    pub(crate) calls: u32,
    pub(crate) client_credentials: Option<String>,
    /// The form of the last request for tokens.
    pub(crate) token_form: Params,
    /// Answers that the token endpoint gives before it behaves again, the last one first.
    pub(crate) scripted: Vec<(StatusCode, String)>,
}

pub(crate) async fn start() -> Shared {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    let shared = Arc::new(Mutex::new(Authority {
        resource: json!({
            "resource": format!("{origin}/mcp"),
            "authorization_servers": [format!("{origin}/tenant")],
        }),
        metadata: json!({
            "issuer": format!("{origin}/tenant"),
            "authorization_endpoint": format!("{origin}/authorize"),
            "device_authorization_endpoint": format!("{origin}/device"),
            "registration_endpoint": format!("{origin}/register"),
            "token_endpoint": format!("{origin}/token"),
            "code_challenge_methods_supported": ["S256"],
        }),
        origin,
        ..Authority::default()
    }));
    let router = Router::new()
        .route("/mcp", post(mcp))
        .route("/about", get(async |it: State<Shared>| Json(it.lock().resource.clone())))
        .route(
            "/.well-known/oauth-authorization-server/tenant",
            get(async |it: State<Shared>| Json(it.lock().metadata.clone())),
        )
        .route("/register", post(register))
        .route("/device", post(device))
        .route("/token", post(token))
        .with_state(shared.clone());
    tokio::spawn(async { axum::serve(listener, router).await });
    shared
}

fn authorization(headers: &HeaderMap) -> Option<String> {
    headers.get("authorization").map(|value| value.to_str().unwrap().into())
}

async fn mcp(it: State<Shared>, headers: HeaderMap, Json(request): Json<Value>) -> Response {
    let mut it = it.lock();
    it.calls += u32::from(request["method"] == "tools/call");
    let good = format!("Bearer access-{}", it.generation);
    if it.access_is_revoked || authorization(&headers).as_ref() != Some(&good) {
        let challenge = format!(r#"Bearer resource_metadata="{}/about", scope="read""#, it.origin);
        return (StatusCode::UNAUTHORIZED, [("www-authenticate", challenge)]).into_response();
    }
    it.session_is_gone &= request["method"] != "initialize";
    let result = match request["method"].as_str().unwrap() {
        _ if it.session_is_gone => return StatusCode::NOT_FOUND.into_response(),
        "initialize" => json!({
            "protocolVersion": "2025-06-18",
            "capabilities": { "tools": {} },
            "serverInfo": { "name": "private", "version": "1" },
        }),
        "tools/list" => json!({ "tools": [{ "name": "whoami", "inputSchema": {} }] }),
        "tools/call" => json!({ "content": [{ "type": "text", "text": good }] }),
        "ping" => json!({}),
        _ => return StatusCode::ACCEPTED.into_response(),
    };
    let answer = json!({ "jsonrpc": "2.0", "id": request["id"], "result": result });
    ([("mcp-session-id", "1")], Json(answer)).into_response()
}

async fn register(it: State<Shared>) -> Json<Value> {
    it.lock().registrations += 1;
    Json(json!({ "client_id": "registered" }))
}

async fn device(it: State<Shared>, Form(form): Form<Params>) -> Json<Value> {
    assert_eq!(form["scope"], "read");
    let page = format!("{}/activate", it.lock().origin);
    Json(
        json!({ "device_code": "hush", "user_code": "AB-12", "verification_uri": page, "interval": 0 }),
    )
}

async fn token(it: State<Shared>, headers: HeaderMap, Form(form): Form<Params>) -> Response {
    let mut it = it.lock();
    it.client_credentials = authorization(&headers);
    assert_eq!(form["resource"], format!("{}/mcp", it.origin));
    it.token_form = form.clone();
    if let Some(answer) = it.scripted.pop() {
        return answer.into_response();
    }
    let refuse = |error| (StatusCode::BAD_REQUEST, Json(json!({ "error": error }))).into_response();
    let is_good = match (form["grant_type"].as_str(), &it.approved) {
        ("refresh_token", _) => form["refresh_token"] == format!("refresh-{}", it.generation),
        (_, None) => return refuse("authorization_pending"),
        ("authorization_code", Some(asked)) => {
            let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&form["code_verifier"]));
            form["code"] == "granted"
                && asked["code_challenge"] == challenge
                && ["redirect_uri", "client_id"].iter().all(|key| asked[*key] == form[*key])
        }
        (_, Some(_)) => form["device_code"] == "hush",
    };
    if !is_good {
        return refuse("invalid_grant");
    }
    it.generation += 1;
    it.access_is_revoked = false;
    Json(json!({
        "access_token": format!("access-{}", it.generation),
        "refresh_token": format!("refresh-{}", it.generation),
        "expires_in": it.expires_in,
    }))
    .into_response()
}
