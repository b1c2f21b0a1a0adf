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

params_record! {
    /// Parameters of `approval.history`.
    #[derive(Default)]
    pub struct ApprovalHistoryParams {} optional {
        /// The `nextCursor` of the page before.
        cursor: Option<String>,
        /// The most approvals to return, up to 100. The default is 50.
        limit: Option<usize>,
        /// The only kind to return. All are of the kind `exec`.
        kind: Option<String>,
    }

    /// Parameters of `exec.approval.grants.list`.
    #[derive(Default)]
    pub struct GrantsListParams {}

    /// Parameters of `exec.approval.grants.revoke`.
    pub struct GrantRevokeParams {
        /// The standing approval.
        grant_id: String,
    }
}

schema_record! {
    /// The result of `exec.approval.grants.list`.
    pub struct GrantsList {
        /// The commands that have been allowed always.
        grants: Vec<StandingGrant>,
    }

    /// A command that has been allowed always.
    pub struct StandingGrant {
        /// The id by which it is revoked.
        grant_id: String,
        /// The command.
        command: String,
        /// When it lapses, if that is known.
        expires_at_ms: Option<Timestamp>,
        /// Always null, since a revoked one is deleted.
        revoked_at_ms: Option<Timestamp> = None,
    } optional {
        /// The agent that may run it.
        agent_id: Option<String>,
        /// The folder in which it may run.
        cwd: Option<String>,
    }

    /// The result of `approval.history`.
    pub struct ApprovalHistory {
        /// The approvals, the latest first. Each is kept for a day after it would have lapsed.
        items: Vec<PastApproval>,
    } optional {
        /// What to ask for the next page with.
        next_cursor: Option<String>,
    }

    /// An approval that no longer waits.
    pub struct PastApproval {
        /// The approval's id.
        id: String,
        /// The path that the Control UI has for it.
        url_path: String,
        /// When it was asked for.
        created_at_ms: Timestamp,
        /// When it would have lapsed.
        expires_at_ms: Timestamp,
        /// When it was decided or has lapsed. For a run that was stopped, when it was asked for.
        resolved_at_ms: Timestamp,
        /// What was asked.
        presentation: ApprovalPresentation,
        /// Who asked.
        source: ApprovalOrigin,
        /// `allowed`, `denied`, `expired` or `cancelled`.
        status: String,
        /// `user`, `timeout` or `run-aborted`.
        reason: String,
    } optional {
        /// What was decided.
        decision: Option<Decision>,
        /// Who decided.
        resolver: Option<ApprovalReviewer>,
    }

    /// What a [`PastApproval`] has asked.
    pub struct ApprovalPresentation {
        /// Always `exec`.
        kind: String = "exec".into(),
        /// The command line, or another tool's name and arguments.
        command_text: String,
        /// What could be decided.
        allowed_decisions: Vec<Decision>,
    } optional {
        /// Why the call needed approval.
        warning_text: Option<String>,
    }

    /// Who has asked for a [`PastApproval`].
    #[derive(Default)]
    pub struct ApprovalOrigin {} optional {
        /// The agent.
        agent_id: Option<String>,
        /// The session.
        session_key: Option<String>,
    }

    /// Who has decided on a [`PastApproval`].
    pub struct ApprovalReviewer {
        /// `device` for a paired device, and otherwise `runtime`.
        kind: String,
        /// The name under which the decision is recorded.
        id: String,
    }
}
