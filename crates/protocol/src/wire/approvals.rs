//! `exec.approval.*`: a person's say on a command or another tool call.

use schemars::JsonSchema;

use crate::{Timestamp, is_default};

params_record! {
    /// Parameters of `exec.approval.list`, which gives the approvals that wait for a decision.
    #[derive(Default)]
    pub struct ApprovalListParams {}

    /// Parameters of `exec.approval.get`.
    pub struct ApprovalGetParams {
        /// The approval.
        id: String,
    }

    /// Parameters of `exec.approval.resolve`. Sending the same decision again is harmless.
    pub struct ApprovalResolveParams {
        /// The approval.
        id: String,
        /// The decision.
        decision: Decision,
    }

    /// Parameters of `exec.approval.waitDecision`, which answers at the decision or the expiry.
    pub struct ApprovalWaitParams {
        /// The approval.
        id: String,
    }
}

schema_record! {
    /// Parameters of `exec.approval.request`, by which a client asks about a command of its own.
    pub struct ApprovalRequestParams {
        /// What is asked.
        #[serde(flatten)]
        request: ApprovalSubject,
    } optional {
        /// The approval's id. The default is a fresh one.
        id: Option<String>,
        /// How long a decision may take. The default and the most is 30 minutes.
        timeout_ms: Option<u64>,
        /// Answers `accepted` at once. The decision is then had from `exec.approval.waitDecision`.
        two_phase: bool,
    }

    /// What a person is asked to allow.
    pub struct ApprovalSubject {
        /// The command line, or another tool's name and arguments.
        command: String,
    } optional {
        /// The folder in which the command would run.
        cwd: Option<String>,
        /// Why the command needs approval.
        warning_text: Option<String>,
        /// The agent that asks.
        agent_id: Option<String>,
        /// The session that asks.
        session_key: Option<String>,
        /// The run that asks.
        run_id: Option<String>,
    }

    /// An approval that waits for a decision.
    pub struct PendingApproval {
        /// Names it to `exec.approval.resolve`.
        id: String,
        /// What is asked.
        request: ApprovalSubject,
        /// When the approval was first asked.
        created_at_ms: Timestamp,
        /// When the approval lapses, which counts as a refusal.
        expires_at_ms: Timestamp,
    }

    /// The result of `exec.approval.get`.
    pub struct ApprovalDetails {
        /// The approval.
        id: String,
        /// What is asked.
        command_text: String,
        /// The decisions that the approval takes.
        allowed_decisions: Vec<Decision>,
        /// The agent that asks, or null.
        agent_id: Option<String>,
        /// When the approval lapses.
        expires_at_ms: Timestamp,
    }

    /// How an approval stands.
    pub struct ApprovalState {
        /// The approval.
        id: String,
        /// The decision, or null if there is none.
        decision: Option<Decision>,
        /// When the approval was first asked.
        created_at_ms: Timestamp,
        /// When the approval lapses.
        expires_at_ms: Timestamp,
    } optional {
        /// `accepted`, for a request in two phases.
        status: Option<String>,
    }

    /// An approval has been decided.
    pub struct ApprovalResolved {
        /// The approval.
        id: String,
        /// The decision.
        decision: Decision,
        /// When the decision was made.
        ts: Timestamp,
        /// What was asked.
        request: ApprovalSubject,
    }
}

words! {
    /// A person's say on an approval.
    #[derive(JsonSchema)]
    pub enum Decision {
        /// This call may run.
        AllowOnce = "allow-once" | "allow" | "once",
        /// So may the agent's later calls that are exactly the same, for 30 days.
        AllowAlways = "allow-always" | "always",
        /// The call may not run.
        Deny = "deny",
    }
}
