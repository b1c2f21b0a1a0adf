//! A call that waits for a person, and the answers to it. These types are stored.

use cheliped_types::{Timestamp, is_default, record, words};

record! {
    /// A call that waits for a decision.
    pub struct PendingApproval {
        /// The id by which the approval is resolved.
        id: String,
        /// What is asked.
        request: ApprovalSubject,
        /// When the approval was first asked for.
        created_at_ms: Timestamp,
        /// When the request lapses, which counts as a refusal.
        expires_at_ms: Timestamp,
    }

    /// What a person is asked to allow.
    pub struct ApprovalSubject {
        /// The command line, or another tool's name and arguments.
        command: String,
    } optional {
        /// The folder in which the command would run.
        cwd: Option<String>,
        /// Why the call needs approval.
        warning_text: Option<String>,
        /// The agent that asks.
        agent_id: Option<String>,
        /// The session of the run that asks.
        session_key: Option<String>,
        /// The id of the run that asks.
        run_id: Option<String>,
    }
}

words! {
    /// A person's answer to a call that needs approval.
    pub enum Decision {
        /// This call may run.
        AllowOnce = "allow-once" | "allow" | "once",
        /// This call may run, and so may the same command in the same folder for 30 days.
        AllowAlways = "allow-always" | "always",
        /// This call may not run.
        Deny = "deny",
    }
}
