//! Logging in with the gateway's token. The page trades it, or a link's code, for a pass that the
//! token has signed. So a pass outlasts a restart, holds on every node, and ends with its token.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use cheliped_gateway::{Denied, HttpServer};
use cheliped_store::digest::{digest, is_same_secret};
use cheliped_store::{Clock, SystemClock};
use cheliped_types::{Timestamp, Token};
use parking_lot::Mutex;

use crate::problem::Problem;

/// What a signature is good for, and for how long.
struct Purpose(&'static str, Duration);

const LINK: Purpose = Purpose("console link", Duration::from_mins(5));
const PASS: Purpose = Purpose("console pass", Duration::from_hours(7 * 24));

/// The path of a link that logs one browser in, within five minutes, to a console that has
/// [`token`](crate::Console::with_token). Its code is in the fragment, which no server logs.
pub fn login_link(token: &Token) -> String {
    format!("/console#login={}", LINK.issue(token))
}

impl Purpose {
    fn issue(&self, token: &Token) -> String {
        let claim = format!("{}.{}", SystemClock.now().as_millis(), uuid::Uuid::new_v4().simple());
        format!("{claim}.{}", self.signature(token, &claim))
    }

    fn signature(&self, token: &Token, claim: &str) -> String {
        digest(&[token.expose(), self.0, claim], 16)
    }

    /// When `text` was issued, if that was by `token` and it still holds.
    fn check(&self, token: &Token, text: &str) -> Option<Timestamp> {
        let (claim, signature) = text.rsplit_once('.')?;
        let issued = Timestamp::from_millis(claim.split('.').next()?.parse().ok()?);
        let is_signed = is_same_secret(signature, &self.signature(token, claim));
        (is_signed && SystemClock.now() < issued + self.1).then_some(issued)
    }
}

pub(crate) struct TokenLogin {
    server: HttpServer,
    token: Token,
    /// A link from before this time may have been used, which nobody remembers.
    started: Timestamp,
    used_links: Mutex<HashMap<String, Timestamp>>,
}

impl TokenLogin {
    pub(crate) fn new(server: HttpServer, token: Token) -> Self {
        Self { server, token, started: SystemClock.now(), used_links: Mutex::default() }
    }

    pub(crate) fn admit(&self, request: &Parts) -> Result<(), Problem> {
        self.authorize(request, |pass| PASS.check(&self.token, pass).is_some())
    }

    fn use_link(&self, code: &str) -> bool {
        let Some(issued) = LINK.check(&self.token, code) else { return false };
        let mut used = self.used_links.lock();
        used.retain(|_, issued| SystemClock.now() < *issued + LINK.1);
        issued >= self.started && used.insert(code.into(), issued).is_none()
    }

    /// What `is_signed` accepts stands for the token. The server has the last word either way, so
    /// that signatures are no way to guess a token past its limit on failed logins.
    fn authorize(&self, request: &Parts, is_signed: impl Fn(&str) -> bool) -> Result<(), Problem> {
        let mut request = request.clone();
        let given = request.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        if given.and_then(|value| value.strip_prefix("Bearer ")).is_some_and(is_signed)
            && let Ok(bearer) = HeaderValue::try_from(format!("Bearer {}", self.token.expose()))
        {
            request.headers.insert(AUTHORIZATION, bearer);
        }
        self.server.authorize(&request).map_err(|denied| match denied {
            Denied::LockedOut(_) => Problem(StatusCode::TOO_MANY_REQUESTS, denied.to_string()),
            _ => Problem(StatusCode::UNAUTHORIZED, "That is wrong, used or expired.".into()),
        })
    }
}

/// Answers the token, or a link's code, with a pass.
pub(crate) async fn log_in(
    State(login): State<Arc<TokenLogin>>,
    request: Parts,
) -> Result<String, Problem> {
    login.authorize(&request, |code| login.use_link(code))?;
    Ok(PASS.issue(&login.token))
}
