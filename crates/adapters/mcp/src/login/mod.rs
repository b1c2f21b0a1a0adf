//! MCP authorization: our own discovery and registration, and the grants of the `oauth2` crate.
//!
//! The SDK's own authorization has no device grant, which a user in a chat depends on.

mod authority;
mod browser;
mod client;
mod device;
mod error;
mod request;
mod storage;
mod tokens;

use std::sync::Arc;
use std::time::Duration;

use cheliped_http::LazyClient;
use futures::future::BoxFuture;
use reqwest::Url;
use tokio::sync::Mutex;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use self::authority::Authority;
use self::client::Grant;
use self::error::ErrorCode;
pub(crate) use self::error::LoginError;
use self::request::Web;
pub(crate) use self::storage::Storage;
pub(crate) use self::tokens::Tokens;
use crate::settings::Settings;

/// How long the user has for their part.
const LIFETIME: Duration = Duration::from_secs(15 * 60);

/// A login that has been begun.
struct Flow {
    /// What the user has to do.
    instructions: String,
    /// How long it may take to notice that they have.
    lag: Duration,
    grant: BoxFuture<'static, Result<Grant, LoginError>>,
}

/// A flow runs in the background, since a code may expire before the user gets back to the chat.
struct Pending {
    task: AbortOnDropHandle<Result<(), LoginError>>,
    lag: Duration,
}

pub(crate) struct Login {
    settings: Arc<Settings>,
    web: Web,
    tokens: Arc<Tokens>,
    pending: Mutex<Option<Pending>>,
}

impl Login {
    pub(crate) fn new(
        settings: Arc<Settings>,
        server: &Url,
        http: LazyClient,
        storage: Storage,
    ) -> Self {
        let web = Web { http, server: server.clone() };
        let tokens = Arc::new(Tokens::new(settings.clone(), web.clone(), storage));
        Self { settings, web, tokens, pending: Mutex::default() }
    }

    pub(crate) fn tokens(&self) -> Arc<Tokens> {
        self.tokens.clone()
    }

    /// Begins a login in place of any other, and says what the user has to do.
    pub(crate) async fn start(&self) -> Result<String, LoginError> {
        self.abandon().await;
        let web = &self.web;
        let oauth = &self.settings.config.oauth;
        let authority = Authority::discover(web, &self.tokens.challenge(), oauth).await?;
        let Flow { instructions, lag, grant } = match device::begin(web, &authority, oauth).await {
            // An authority may keep the device grant for clients of its own.
            Ok(None) | Err(LoginError::Refused(_)) => {
                browser::begin(web, &authority, &self.settings).await?
            }
            Ok(Some(flow)) => flow,
            Err(error) => return Err(error),
        };
        let tokens = self.tokens();
        let task = tokio::spawn(async move {
            let grant = timeout(LIFETIME, grant).await.map_err(|_| LoginError::Expired)??;
            tokens.replace(Some(grant)).await
        });
        *self.pending.lock().await = Some(Pending { task: AbortOnDropHandle::new(task), lag });
        Ok(instructions)
    }

    /// Succeeds once there is a token.
    pub(crate) async fn check(&self) -> Result<(), LoginError> {
        let mut slot = self.pending.lock().await;
        let Some(Pending { task, lag }) = slot.as_mut() else {
            let token = self.tokens.current().await?;
            return token.map(drop).ok_or(self.tokens.unreadable().unwrap_or(LoginError::NotBegun));
        };
        let outcome = timeout(*lag, task).await.map_err(|_| LoginError::Unfinished)?;
        *slot = None;
        outcome.map_err(LoginError::failed)?
    }

    pub(crate) async fn forget(&self) -> Result<(), LoginError> {
        self.abandon().await;
        self.tokens.replace(None).await
    }

    /// Ends the login that is under way, and frees its port.
    pub(crate) async fn abandon(&self) {
        if let Some(Pending { task, .. }) = self.pending.lock().await.take() {
            task.abort();
            let _ = task.await;
        }
    }
}
