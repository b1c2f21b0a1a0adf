//! A call that waits for a person, and the answers to it. These types are stored.

use cheliped_types::{Button, TenantUser, Timestamp, ToolCall, is_default, record, words};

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

    /// An approval that no longer waits.
    pub struct SettledApproval {
        /// What was asked.
        approval: PendingApproval,
        /// When it was decided or has lapsed, or if neither is known, when it was asked for.
        at: Timestamp,
    } optional {
        /// What was decided, if anything.
        decision: Option<Decision>,
        /// Who decided.
        by: Option<String>,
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
        /// The call, with the arguments that its tool would be given.
        call: Option<ToolCall>,
        /// The user whose call it is, if it is that of a tenant's user.
        user: Option<TenantUser>,
        /// That user's conversation, unless a sub-agent or a job asks.
        conversation: Option<String>,
    }

    /// Who decides on an approval, and why. Both are stored with the call's result.
    pub struct Reviewer {
        /// The name or the id of whoever decides.
        name: String,
    } optional {
        /// Why they decide so. The model is told the reason for a denial.
        reason: Option<String>,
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

impl Decision {
    /// The buttons that decide on the approval `id`.
    pub(crate) fn buttons(id: &str) -> [Button; 3] {
        [("Allow once", Self::AllowOnce), ("Always allow", Self::AllowAlways), ("Deny", Self::Deny)]
            .map(|(label, decision)| Button::new(label, format!("/approve {id} {decision}")))
    }
}

impl PendingApproval {
    pub(crate) fn is_for(&self, tenant: &str, user: Option<&str>) -> bool {
        let own = self.request.user.as_ref();
        own.is_some_and(|own| own.tenant == tenant && user.is_none_or(|id| own.id == id))
    }
}
