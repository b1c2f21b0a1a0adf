//! The stored tokens of one server, and their renewal.

use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use cheliped_store::{Clock, SystemClock};
use cheliped_types::Token;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::client::Grant;
use super::request::Web;
use super::{LoginError, Storage};
use crate::settings::Settings;

/// The store is read for every request, so a login or logout on another node counts at once.
pub(crate) struct Tokens {
    settings: Arc<Settings>,
    web: Web,
    storage: Storage,
    /// The key of this server's record.
    key: String,
    /// Why the record could not be opened when it was last read.
    unreadable: Mutex<Option<String>>,
    /// The last token that the server refused.
    refused: Mutex<Option<Token>>,
    challenge: Mutex<String>,
    /// A refresh token may be good for one use only.
    renewing: tokio::sync::Mutex<()>,
}

impl Tokens {
    pub(super) fn new(settings: Arc<Settings>, web: Web, storage: Storage) -> Self {
        // A token must not follow the name to another address, which may itself hold a key.
        let address = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(web.server.as_str()));
        Self {
            key: format!("{}:{address}", settings.name),
            storage,
            unreadable: Mutex::default(),
            settings,
            web,
            refused: Mutex::default(),
            challenge: Mutex::default(),
            renewing: tokio::sync::Mutex::default(),
        }
    }

    /// The access token to send, renewed if it is due.
    pub(crate) async fn current(self: &Arc<Self>) -> Result<Option<Token>, LoginError> {
        let mut grant = self.stored().await?;
        if grant.as_ref().is_some_and(|grant| self.due(grant).is_some()) {
            // Apart from the caller, who may be dropped after the old token has been spent.
            grant = tokio::spawn(self.clone().renew()).await.map_err(LoginError::failed)??;
        }
        let Some(Grant { access, refresh, client, .. }) = grant else { return Ok(None) };
        let secrets = [&access].into_iter().chain(&refresh).chain(&client.secret);
        secrets.for_each(|secret| self.settings.secrets.learn(secret));
        Ok(Some(access))
    }

    /// Notes that the server answered `token` with the `WWW-Authenticate` header `challenge`.
    pub(crate) fn refused(&self, token: Option<Token>, challenge: &str) {
        *self.refused.lock() = token;
        *self.challenge.lock() = challenge.into();
    }

    pub(super) fn challenge(&self) -> String {
        self.challenge.lock().clone()
    }

    pub(super) async fn replace(&self, grant: Option<Grant>) -> Result<(), LoginError> {
        self.storage.set(&self.key, grant.as_ref()).await
    }

    /// Why there is no token although a login is stored, if that is so.
    pub(crate) fn unreadable(&self) -> Option<LoginError> {
        self.unreadable.lock().clone().map(LoginError::Unreadable)
    }

    /// A login that cannot be opened counts as absent, so that the user can log in again. It stays
    /// in the store until then, in case the right key comes back.
    async fn stored(&self) -> Result<Option<Grant>, LoginError> {
        let (grant, unreadable) = match self.storage.get(&self.key).await {
            Err(LoginError::Unreadable(reason)) => (None, Some(reason)),
            result => (result?, None),
        };
        *self.unreadable.lock() = unreadable;
        Ok(grant)
    }

    /// The refresh token, if it is time to use it.
    fn due<'a>(&self, grant: &'a Grant) -> Option<&'a Token> {
        let is_old = grant.renew_at.is_some_and(|at| at <= SystemClock.now());
        let was_refused = self.refused.lock().as_ref() == Some(&grant.access);
        grant.refresh.as_ref().filter(|_| is_old || was_refused)
    }

    async fn renew(self: Arc<Self>) -> Result<Option<Grant>, LoginError> {
        let _alone = self.renewing.lock().await;
        let Some(old) = self.stored().await? else { return Ok(None) };
        let Some(refresh) = self.due(&old) else { return Ok(Some(old)) };
        let new = match old.client.refresh(&self.web, refresh).await {
            Ok(new) => Grant { refresh: new.refresh.or_else(|| old.refresh.clone()), ..new },
            // Not deleted: another node may have spent it, and be about to store what it got.
            Err(LoginError::Refused(code)) if code.is_permanent() => {
                Grant { refresh: None, ..old.clone() }
            }
            Err(error) => return Err(error),
        };
        *self.refused.lock() = None;
        // A logout or a login in the meantime stands.
        self.storage.swap(&self.key, &old, &new).await?;
        self.stored().await
    }
}
