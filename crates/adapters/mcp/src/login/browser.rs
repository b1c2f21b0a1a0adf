//! The authorization-code grant with PKCE, whose redirect a loopback listener receives (RFC 8252).

use std::collections::HashMap;
use std::future::ready;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::pin::pin;
use std::time::Duration;

use futures::{StreamExt, stream};
use oauth2::{AuthUrl, AuthorizationCode, CsrfToken, PkceCodeChallenge, RedirectUrl, Scope};
use reqwest::Url;
use sha2::{Digest, Sha256};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use super::authority::Authority;
use super::client::Client;
use super::request::Web;
use super::{ErrorCode, Flow, LoginError};
use crate::settings::Settings;

const GRANT_TYPE: &str = "authorization_code";
/// A client that was registered beforehand needs an address that stays the same.
const FIXED_PORT: u16 = 8989;
const STATE_BYTES: u32 = 32;
const MAX_VISITORS: usize = 16;
const MAX_HEAD_BYTES: u64 = 64 << 10;
const VISIT_TIMEOUT: Duration = Duration::from_secs(10);

type Query = HashMap<String, String>;

pub(super) async fn begin(
    web: &Web,
    authority: &Authority,
    settings: &Settings,
) -> Result<Flow, LoginError> {
    let metadata = &authority.metadata;
    let has_pkce = metadata.code_challenge_methods_supported.iter().any(|method| method == "S256");
    let page = metadata.authorization_endpoint.as_ref().filter(|_| has_pkce);
    let page = page.ok_or_else(|| LoginError::failed("the server offers no login with PKCE"))?;
    let page = web.checked(page)?;

    let configured = Client::configured(authority, &settings.config.oauth);
    let port = if configured.is_some() { FIXED_PORT } else { 0 };
    let (listener, redirect) = listen(settings.redirect.as_ref(), port)
        .await
        .map_err(|error| LoginError::failed(format!("cannot listen for the redirect: {error}")))?;
    let client = match configured {
        Some(client) => client,
        None => Client::register(web, authority, GRANT_TYPE, Some(&redirect)).await?,
    };

    let oauth = client
        .oauth(web)?
        .set_auth_uri(AuthUrl::from_url(page))
        .set_redirect_uri(RedirectUrl::new(redirect.clone()).map_err(LoginError::failed)?);
    let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
    let (page, state) = oauth
        .authorize_url(|| CsrfToken::new_random_len(STATE_BYTES))
        .set_pkce_challenge(challenge)
        .add_scopes(authority.scope.clone().map(Scope::new))
        .add_extra_param("resource", &authority.resource)
        .url();
    let instructions = format!(
        "Ask the user to open {page} and log in. Their browser must be able to reach {redirect} on \
         the gateway's machine; from elsewhere, they have to forward that port. Then check the login."
    );

    let web = web.clone();
    let issuer = metadata.issuer.clone();
    let names_itself = metadata.authorization_response_iss_parameter_supported;
    let grant = Box::pin(async move {
        let query = receive(listener, state.secret()).await?;
        if names_itself && !query.contains_key("iss") {
            return Err(LoginError::failed("the redirect does not name its issuer"));
        }
        let code = AuthorizationCode::new(code(query, &issuer)?);
        let mut request = oauth.exchange_code(code).set_pkce_verifier(verifier);
        for (name, value) in client.extra_params() {
            request = request.add_extra_param(name, value);
        }
        Ok(client.grant(&request.request_async(&web).await?))
    });
    Ok(Flow { instructions, lag: Duration::from_secs(3), grant })
}

async fn listen(configured: Option<&Url>, port: u16) -> std::io::Result<(TcpListener, String)> {
    let Some(url) = configured else {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        let redirect = format!("http://{}/oauth/callback", listener.local_addr()?);
        return Ok((listener, redirect));
    };
    let host: IpAddr = match url.host_str() {
        Some("[::1]") => Ipv6Addr::LOCALHOST.into(),
        _ => Ipv4Addr::LOCALHOST.into(),
    };
    Ok((TcpListener::bind((host, url.port().unwrap_or(80))).await?, url.to_string()))
}

/// Waits for the request that carries `state`. Browsers also open connections that stay silent.
async fn receive(listener: TcpListener, state: &str) -> Result<Query, LoginError> {
    let visits = stream::unfold(listener, |listener| async {
        Some((listener.accept().await.ok()?.0, listener))
    })
    .map(|socket| timeout(VISIT_TIMEOUT, visit(socket, state)))
    .buffer_unordered(MAX_VISITORS)
    .filter_map(|query| ready(query.ok().flatten()));
    pin!(visits).next().await.ok_or_else(|| LoginError::failed("cannot receive the redirect"))
}

async fn visit(mut socket: TcpStream, state: &str) -> Option<Query> {
    let mut lines = BufReader::new((&mut socket).take(MAX_HEAD_BYTES)).lines();
    let request = lines.next_line().await.ok()??;
    // Closing with headers unread would reset the connection.
    while !lines.next_line().await.ok()??.is_empty() {}

    let query = request.split(' ').nth(1)?.split_once('?').unwrap_or_default().1;
    let query: Query = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
    // Comparing digests keeps the time taken from telling how much of a guess was right.
    let is_ours = query.get("state").is_some_and(|it| Sha256::digest(it) == Sha256::digest(state));
    let (status, body) = if is_ours {
        ("200 OK", "You can close this page and go back to the chat.")
    } else {
        ("404 Not Found", "No login is waiting for this.")
    };
    let response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {}\r\n\
         Connection: close\r\n\r\n{body}",
        body.len()
    );
    let _ = socket.write_all(response.as_bytes()).await;
    is_ours.then_some(query)
}

fn code(mut query: Query, issuer: &str) -> Result<String, LoginError> {
    if query.get("iss").is_some_and(|sender| sender != issuer) {
        return Err(LoginError::failed("the redirect came from another issuer"));
    }
    query.remove("code").ok_or_else(|| {
        LoginError::Refused(ErrorCode::new(query.get("error").map_or("no code", |it| it)))
    })
}
