//! The messages that an application has stored within its own database transaction, until a node has
//! admitted them. The PostgreSQL schema's function `submit` writes them.

use std::sync::Arc;

use cheliped_sessions::SessionKey;
use cheliped_store::{Records, Table};
use cheliped_types::{RunContext, TenantUser, Timestamp};
use serde::{Deserialize, Serialize};

/// One such message, in the record under its run's id.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Submission {
    /// A later message has a greater number.
    pub order: u64,
    /// When the message was submitted.
    pub at: Timestamp,
    /// The tenant's id.
    pub tenant: String,
    /// The user's id.
    pub user: String,
    /// The conversation's id.
    pub conversation: String,
    /// What the user says.
    pub text: String,
    /// The idempotency key.
    pub key: String,
    /// The run's context.
    pub context: RunContext,
    /// Goes into the run, where the function finds it to tell a repeat from another message.
    pub fingerprint: String,
    /// Why the gateway has refused the message for good, if it has.
    pub refusal: Option<String>,
}

impl Submission {
    /// The submissions in `records`.
    pub fn table(records: Arc<dyn Records>) -> Table<Self> {
        Table::new(records, "submitted")
    }

    pub(crate) fn session(&self) -> SessionKey {
        SessionKey::of_conversation(&TenantUser::new(&self.tenant, &self.user), &self.conversation)
    }
}
