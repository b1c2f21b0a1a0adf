use std::sync::{Arc, Weak};

use async_trait::async_trait;
use cheliped_delivery::{Account, Inbox, InboxError, Incoming, Receipt};
use cheliped_protocol::wire::ErrorCode;

use super::receive::{OnConflict, receive};
use crate::core::Core;
use crate::methods::store_failed;

/// It holds the gateway weakly, so that a connection does not keep a dropped one running.
pub(crate) struct AccountInbox {
    pub(crate) core: Weak<Core>,
    pub(crate) account: Arc<Account>,
}

impl AccountInbox {
    fn core(&self) -> Result<Arc<Core>, InboxError> {
        self.core.upgrade().ok_or_else(|| InboxError::new("the gateway has stopped"))
    }

    async fn take(
        &self,
        message: Incoming,
        on_conflict: OnConflict,
    ) -> Result<Receipt, InboxError> {
        match receive(&*self.core()?, &self.account, &message, on_conflict).await {
            Err(error) if error.retryable == Some(true) => Err(InboxError::new(error)),
            // It would be refused again, and hold up the messages behind it.
            Err(error) => {
                let is_a_fault = error.code != ErrorCode::InvalidRequest;
                tracing::warn!(account = self.account.name(), message = message.id, %error, is_a_fault, "a message is turned away");
                Ok(Receipt::Settled)
            }
            Ok(receipt) => Ok(receipt),
        }
    }
}

#[async_trait]
impl Inbox for AccountInbox {
    async fn accept(&self, message: Incoming) -> Result<(), InboxError> {
        self.take(message, OnConflict::TellChat).await.map(drop)
    }

    async fn offer(&self, message: Incoming) -> Result<Receipt, InboxError> {
        self.take(message, OnConflict::Return).await
    }

    fn connected(&self) {
        if let Ok(core) = self.core() {
            core.channels.set_link(&self.account, Ok(()));
        }
    }

    async fn cursor(&self) -> Result<Option<String>, InboxError> {
        self.core()?
            .channels
            .cursors
            .get(&self.account.name())
            .await
            .map_err(store_failed)
            .map_err(InboxError::new)
    }

    async fn set_cursor(&self, cursor: &str) -> Result<(), InboxError> {
        let stored = self
            .core()?
            .channels
            .cursors
            .update(&self.account.name(), |stored| *stored = Some(cursor.into()))
            .await;
        stored.map_err(store_failed).map_err(InboxError::new)
    }
}
