//! Against a server that needs credentials.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cheliped_http::LazyClient;
use cheliped_mcp::{Auth, McpConfig, McpServer, OAuthConfig};
use cheliped_plugin::LoginStep::{Check, Logout, Start};
use cheliped_plugin::ToolSource;
use cheliped_store::MemoryRecords;
use cheliped_types::Token;
use reqwest::{StatusCode, Url};
use serde_json::{Value, json};

use crate::authority::{self, Params, Shared};
use crate::storage::key;
use crate::support::{connected, context, names, problem, server, step, text, until};

fn plain(authority: &Shared) -> McpConfig {
    McpConfig::http(&format!("{}/mcp", authority.lock().origin))
}

pub(crate) fn config(authority: &Shared) -> McpConfig {
    plain(authority).auth(Auth::OAuth)
}

pub(crate) async fn log_in(server: &McpServer, authority: &Shared) {
    authority.lock().approved = Some(Params::new());
    step(server, Start).await.unwrap();
    until(async || step(server, Check).await.is_ok()).await;
}

/// Begins a login in the browser, and returns what it asks the authority for.
async fn ask(server: &McpServer, authority: &Shared) -> Params {
    authority.lock().metadata["device_authorization_endpoint"] = Value::Null;
    let instructions = step(server, Start).await.unwrap();
    let page = instructions.split(' ').find_map(|word| Url::parse(word).ok()).unwrap();
    let asked: Params = page.query_pairs().into_owned().collect();
    authority.lock().approved = Some(asked.clone());
    asked
}

async fn redirect(asked: &Params, query: &[(&str, &str)]) -> StatusCode {
    let url = Url::parse_with_params(&asked["redirect_uri"], query).unwrap();
    LazyClient::default().get(&url).await.unwrap().get(url).send().await.unwrap().status()
}

#[tokio::test]
async fn a_device_login_lasts_until_the_logout_and_only_for_its_address() {
    let authority = authority::start().await;
    let records = Arc::new(MemoryRecords::default());
    let first = server(config(&authority)).records(records.clone()).secrets_key(key());
    problem(&first, "has to log in").await;
    assert!(first.toolset(&context()).await.has_login);
    assert!(step(&first, Check).await.unwrap_err().contains("no login"));

    let instructions = step(&first, Start).await.unwrap();
    assert!(instructions.contains("AB-12") && !instructions.contains("hush"), "{instructions}");
    assert!(step(&first, Check).await.unwrap_err().contains("not finished"));
    authority.lock().approved = Some(Params::new());
    until(async || step(&first, Check).await.is_ok()).await;
    assert_eq!(text(&first, "whoami").await.unwrap(), "Bearer [hidden]");

    let moved = McpConfig::http(&format!("{}/mcp?other", authority.lock().origin));
    problem(
        &server(moved.auth(Auth::OAuth)).records(records.clone()).secrets_key(key()),
        "has to log in",
    )
    .await;

    authority.lock().access_is_revoked = true;
    let restarted = server(config(&authority)).records(records).secrets_key(key());
    assert_eq!(names(&restarted).await, ["whoami"]);

    step(&restarted, Logout).await.unwrap();
    assert!(names(&restarted).await.is_empty());
    assert!(text(&first, "whoami").await.is_err());
}

#[tokio::test]
async fn a_browser_login_takes_only_its_own_redirect() {
    let authority = authority::start().await;
    let server = server(config(&authority));
    let asked = ask(&server, &authority).await;
    assert_eq!((&*asked["client_id"], &*asked["scope"]), ("registered", "read"));
    assert_eq!(redirect(&asked, &[("state", "other"), ("code", "wrong")]).await, 404);
    assert_eq!(redirect(&asked, &[("state", &asked["state"]), ("code", "granted")]).await, 200);
    until(async || step(&server, Check).await.is_ok()).await;
    assert_eq!(names(&server).await, ["whoami"]);
}

#[tokio::test]
async fn a_failed_redirect_ends_the_login() {
    let authority = authority::start().await;
    let server = server(config(&authority));
    for (query, error) in [(("error", "access_denied"), "access_denied"), (("iss", "x"), "issuer")]
    {
        let asked = ask(&server, &authority).await;
        redirect(&asked, &[("state", &asked["state"]), query]).await;
        assert!(step(&server, Check).await.unwrap_err().contains(error));
    }
}

#[tokio::test]
async fn an_authority_is_asked_for_offline_access_and_held_to_naming_itself() {
    let authority = authority::start().await;
    authority.lock().metadata["scopes_supported"] = json!(["read", "offline_access"]);
    authority.lock().metadata["authorization_response_iss_parameter_supported"] = json!(true);
    let server = server(config(&authority));
    let asked = ask(&server, &authority).await;
    assert_eq!(asked["scope"], "read offline_access");
    redirect(&asked, &[("state", &asked["state"]), ("code", "granted")]).await;
    assert!(step(&server, Check).await.unwrap_err().contains("does not name its issuer"));
}

#[tokio::test]
async fn a_configured_client_is_not_registered() {
    let authority = authority::start().await;
    let oauth = OAuthConfig::new().client_id("me").client_secret(Token::new("pw"));
    log_in(&server(config(&authority).oauth(oauth)), &authority).await;
    let authority = authority.lock();
    assert_eq!(authority.registrations, 0);
    assert_eq!(authority.client_credentials.as_deref(), Some("Basic bWU6cHc="));
    assert_eq!(authority.token_form["client_id"], "me");
    assert!(!authority.token_form.contains_key("client_secret"));
}

#[tokio::test]
async fn a_secret_goes_in_the_form_if_the_authority_takes_it_there() {
    let authority = authority::start().await;
    authority.lock().metadata["token_endpoint_auth_methods_supported"] =
        json!(["client_secret_post"]);
    let oauth = OAuthConfig::new().client_id("me").client_secret(Token::new("pw"));
    log_in(&server(config(&authority).oauth(oauth)), &authority).await;
    let authority = authority.lock();
    assert_eq!(authority.client_credentials, None);
    assert_eq!(authority.token_form["client_secret"], "pw");
}

#[tokio::test]
async fn a_device_login_survives_an_outage_and_a_refusal_with_the_status_200() {
    let authority = authority::start().await;
    authority.lock().scripted = vec![
        (StatusCode::BAD_GATEWAY, json!({ "error": "server_error" }).to_string()),
        (StatusCode::OK, json!({ "error": "authorization_pending" }).to_string()),
    ];
    let began = Instant::now();
    log_in(&server(config(&authority)), &authority).await;
    assert!(authority.lock().scripted.is_empty());
    // The authority asks for no pause at all. The pauses are 1 s, 1 s, and 2 s after the outage.
    assert!(began.elapsed() >= Duration::from_secs(4));
}

#[tokio::test]
async fn a_bad_token_answer_is_reported_without_its_body() {
    let authority = authority::start().await;
    let server = server(config(&authority));
    for (body, error) in [
        (json!({ "error": "invalid_client", "error_description": "hush" }), "invalid_client"),
        (json!({ "access_token": "a", "expires_in": "hush" }), "unusable"),
        (json!({ "access_token": "hush".repeat(100_000) }), "too large"),
    ] {
        authority.lock().scripted = vec![(StatusCode::OK, body.to_string())];
        let asked = ask(&server, &authority).await;
        redirect(&asked, &[("state", &asked["state"]), ("code", "granted")]).await;
        let found = step(&server, Check).await.unwrap_err();
        assert!(found.contains(error) && !found.contains("hush"), "{found}");
    }
}

#[tokio::test]
async fn tokens_are_renewed_and_a_refused_call_is_not_repeated() {
    let authority = authority::start().await;
    let server = server(config(&authority));
    log_in(&server, &authority).await;

    authority.lock().access_is_revoked = true;
    assert!(text(&server, "whoami").await.unwrap_err().contains("refused"));
    assert_eq!(authority.lock().calls, 1);
    let answers = futures::future::join_all((0..8).map(|_| text(&server, "whoami"))).await;
    assert!(answers.iter().all(Result::is_ok), "{answers:?}");
    assert_eq!(authority.lock().generation, 2);

    // Now the refresh token is no good either.
    authority.lock().generation += 1;
    assert!(text(&server, "whoami").await.is_err());
    problem(&server, "has to log in").await;
}

#[tokio::test]
async fn an_expired_token_is_renewed_before_it_is_sent() {
    let authority = authority::start().await;
    let server = server(config(&authority));
    authority.lock().expires_in = Some(0);
    authority.lock().approved = Some(Params::new());
    step(&server, Start).await.unwrap();
    until(async || authority.lock().generation > 0).await;
    authority.lock().expires_in = Some(3600);
    until(async || step(&server, Check).await.is_ok()).await;
    assert!(authority.lock().generation > 1);
}

#[tokio::test]
async fn metadata_that_does_not_fit_is_refused() {
    type Spoil = fn(&mut authority::Authority);
    let cases: [(Spoil, &str); 5] = [
        (|it| it.resource["resource"] = json!(format!("{}/mc", it.origin)), "another resource"),
        (|it| it.metadata["issuer"] = json!(it.origin), "another issuer"),
        (|it| it.metadata["code_challenge_methods_supported"] = json!(["plain"]), "PKCE"),
        (|it| it.metadata["authorization_endpoint"] = json!("data:,page"), "not https"),
        (|it| it.metadata["token_endpoint"] = json!("data:,tokens"), "not https"),
    ];
    for (spoil, error) in cases {
        let authority = authority::start().await;
        authority.lock().metadata["device_authorization_endpoint"] = Value::Null;
        spoil(&mut authority.lock());
        let found = step(&server(config(&authority)), Start).await.unwrap_err();
        assert!(found.contains(error), "{found}");
    }
}

#[tokio::test]
async fn a_header_authorizes_and_an_expired_session_repeats_no_call() {
    let authority = authority::start().await;
    problem(&server(plain(&authority)), "check `headers`").await;
    let headers = BTreeMap::from([("Authorization".into(), Token::new("Bearer access-0"))]);
    let server = connected(plain(&authority).headers(headers)).await;
    assert_eq!(text(&server, "whoami").await.unwrap(), "Bearer [hidden]");

    authority.lock().session_is_gone = true;
    assert!(text(&server, "whoami").await.unwrap_err().contains("not repeated"));
    until(async || !authority.lock().session_is_gone).await;
    assert_eq!(authority.lock().calls, 2);
    until(async || text(&server, "whoami").await.is_ok()).await;
}
