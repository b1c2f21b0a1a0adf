//! One account's connection: its inbox, its status and its reconnects.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use cheliped_store::Table;
use cheliped_types::Backoff;
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::{
    Account, InboundError, Inbox, InboxError, Incoming, MenuCommand, MessageHandler, OnConflict,
    Receipt,
};

const RECONNECT: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_mins(1));
/// A connection that has lasted this long starts the backoff afresh.
const STABLE_AFTER: Duration = Duration::from_mins(1);
/// A platform may have refused good credentials by mistake, so they are tried again now and then.
const AFTER_REFUSAL: Duration = Duration::from_mins(10);
const LONGEST_RATE_LIMIT: Duration = Duration::from_hours(1);

/// How an account's connection to its platform stands.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum LinkStatus {
    /// The account is not connected, and no failure is known.
    Connecting,
    /// The account is connected, and its credentials are good.
    Connected,
    /// The last connection failed. The receiver tries again after a pause.
    #[non_exhaustive]
    Failed {
        /// Whether the failure may pass by itself.
        kind: LinkFailure,
        /// What went wrong, for an operator. For a refused setting, it gives the setting's path.
        explanation: String,
    },
}

/// The kind of a [failed](LinkStatus::Failed) connection.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum LinkFailure {
    /// The failure may pass by itself, as a network fault or a rate limit does.
    Transient,
    /// The platform refuses a setting. The receiver tries again every ten minutes.
    Misconfigured,
}

pub(super) struct Link {
    pub(super) name: String,
    pub(super) stop: CancellationToken,
    settings: Mutex<Settings>,
    status: Mutex<LinkStatus>,
    cursors: Arc<Table<String>>,
}

#[derive(Clone)]
struct Settings {
    account: Arc<Account>,
    handler: Arc<dyn MessageHandler>,
}

impl Link {
    pub(super) fn new(
        account: Arc<Account>,
        handler: Arc<dyn MessageHandler>,
        cursors: Arc<Table<String>>,
        stop: CancellationToken,
    ) -> Self {
        Self {
            name: account.name(),
            stop,
            settings: Mutex::new(Settings { account, handler }),
            status: Mutex::new(LinkStatus::Connecting),
            cursors,
        }
    }

    pub(super) fn account(&self) -> Arc<Account> {
        self.settings.lock().account.clone()
    }

    /// `account` must have the channel that the link was made with.
    pub(super) fn reconfigure(&self, account: Arc<Account>, handler: Arc<dyn MessageHandler>) {
        *self.settings.lock() = Settings { account, handler };
    }

    pub(super) fn status(&self) -> LinkStatus {
        self.status.lock().clone()
    }

    /// Returns whether the status has changed.
    pub(super) fn set_status(&self, status: LinkStatus) -> bool {
        std::mem::replace(&mut *self.status.lock(), status.clone()) != status
    }

    /// Receives the account's messages, and connects again whenever that ends.
    pub(super) async fn keep_connected(&self) {
        let account = self.account();
        let Some(inbound) = account.channel().inbound() else { return };
        let mut retries = 0;
        loop {
            let started = Instant::now();
            let ended = AssertUnwindSafe(inbound.receive(self)).catch_unwind().await;
            let error =
                ended.unwrap_or_else(|_| InboundError::Failed("the channel panicked".into()));
            if started.elapsed() > STABLE_AFTER {
                retries = 0;
            }
            self.record_failure(&error);
            let pause = RECONNECT.delay(retries);
            sleep(match error {
                InboundError::Misconfigured { .. } => AFTER_REFUSAL,
                InboundError::RateLimited(wait) => wait.clamp(pause, LONGEST_RATE_LIMIT),
                InboundError::Failed(_) => pause,
            })
            .await;
            retries = retries.saturating_add(1);
        }
    }

    fn record_failure(&self, error: &InboundError) {
        let (kind, explanation) = match error {
            InboundError::Misconfigured { setting, problem } => {
                let section = self.account().section();
                (LinkFailure::Misconfigured, format!("check {section}.{setting}: {problem}"))
            }
            other => (LinkFailure::Transient, other.to_string()),
        };
        if self.set_status(LinkStatus::Failed { kind, explanation: explanation.clone() }) {
            tracing::warn!(account = self.name, "not connected: {explanation}");
        }
    }

    fn settings(&self) -> Result<Settings, InboxError> {
        // A webhook request can outlive its link, and must not be judged by replaced settings.
        if self.stop.is_cancelled() {
            return Err(InboxError::new("the account has stopped receiving"));
        }
        Ok(self.settings.lock().clone())
    }

    async fn handle(
        &self,
        message: Incoming,
        on_conflict: OnConflict,
    ) -> Result<Receipt, InboxError> {
        let Settings { account, handler } = self.settings()?;
        handler.handle(&account, &message, on_conflict).await
    }
}

#[async_trait]
impl Inbox for Link {
    async fn accept(&self, message: Incoming) -> Result<(), InboxError> {
        self.handle(message, OnConflict::TellChat).await.map(drop)
    }

    async fn offer(&self, message: Incoming) -> Result<Receipt, InboxError> {
        self.handle(message, OnConflict::Return).await
    }

    async fn admits(&self, message: &Incoming) -> Result<bool, InboxError> {
        let Settings { account, handler } = self.settings()?;
        handler.admits(&account, message).await
    }

    async fn room_moved(&self, from: &str, to: &str) -> Result<(), InboxError> {
        let Settings { account, handler } = self.settings()?;
        handler.room_moved(&account, from, to).await
    }

    fn commands(&self) -> Vec<MenuCommand> {
        self.settings().map(|settings| settings.handler.commands()).unwrap_or_default()
    }

    fn connected(&self) {
        if self.set_status(LinkStatus::Connected) {
            tracing::info!(account = self.name, "connected");
        }
    }

    async fn cursor(&self) -> Result<Option<String>, InboxError> {
        Ok(self.cursors.get(&self.name).await?)
    }

    async fn set_cursor(&self, cursor: &str) -> Result<(), InboxError> {
        Ok(self.cursors.update(&self.name, |stored| *stored = Some(cursor.into())).await?)
    }
}
