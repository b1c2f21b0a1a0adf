//! The messages that an application has stored within its own database transaction, until a node has
//! admitted them. The PostgreSQL schema's function `submit` writes them.

use std::sync::Arc;

use cheliped_sessions::SessionKey;
use cheliped_store::{Records, Table};
use cheliped_types::{RunContext, TenantUser, Timestamp};
use serde::{Deserialize, Serialize};

/// One such message. Its record's key is a digest of its user, a slash, and its run's id.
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
    /// True if the gateway has refused the message for good.
    #[serde(default)]
    pub is_refused: bool,
}

impl Submission {
    /// The namespace of the records, and the topic on which the bus tells of a new one.
    pub const NAME: &str = "submissions";

    /// The submissions in `records`.
    pub fn table(records: Arc<dyn Records>) -> Table<Self> {
        Table::new(records, Self::NAME)
    }

    pub(crate) fn session(&self) -> SessionKey {
        SessionKey::of_conversation(&TenantUser::new(&self.tenant, &self.user), &self.conversation)
    }
}
