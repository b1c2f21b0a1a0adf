use cheliped_agents::PendingApproval;
use cheliped_types::{TenantUser, Timestamp};
use cheliped_worker::{ToolError, parse_args};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// A tool call that waits for a person's decision.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Approval {
    /// The id by which the call is approved or denied.
    pub id: String,
    /// Whose call it is. Absent in an owner's run.
    pub user: Option<TenantUser>,
    /// The id of the user's conversation. Absent if a sub-agent or a job asks.
    pub conversation: Option<String>,
    /// The id of the run that waits.
    pub run: String,
    /// The model's id for the call.
    pub call_id: String,
    /// The name of the tool.
    pub tool: String,
    /// The arguments that the tool would be given, as JSON text.
    pub arguments: String,
    /// Why the call needs approval.
    pub reason: String,
    /// When the request lapses, which counts as a denial.
    pub expires_at: Timestamp,
}

impl Approval {
    /// Reads the arguments just as the tool will.
    ///
    /// # Errors
    ///
    /// Fails if the arguments are not a `T`.
    pub fn arguments<T: DeserializeOwned>(&self) -> Result<T, serde_json::Error> {
        typed(&self.arguments)
    }
}

pub(crate) fn typed<T: DeserializeOwned>(arguments: &str) -> Result<T, serde_json::Error> {
    parse_args(arguments).map_err(|error: ToolError| serde::de::Error::custom(error.message))
}

impl From<PendingApproval> for Approval {
    fn from(pending: PendingApproval) -> Self {
        let subject = pending.request;
        let (call_id, tool, arguments) =
            subject.call.map(|it| (it.id, it.name, it.arguments)).unwrap_or_default();
        Self {
            id: pending.id,
            user: subject.user,
            conversation: subject.conversation,
            run: subject.run_id.unwrap_or_default(),
            reason: subject.warning_text.unwrap_or_default(),
            expires_at: pending.expires_at_ms,
            call_id,
            tool,
            arguments,
        }
    }
}
