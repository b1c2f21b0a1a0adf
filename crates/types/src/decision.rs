//! What people decide about tool calls.

use crate::{Timestamp, is_default};

record! {
    /// What a person has decided about a call.
    pub struct ApprovalDecision {
        /// True if the call was allowed.
        is_allowed: bool,
        /// When the decision was made.
        at: Timestamp,
    } optional {
        /// Who decided.
        by: Option<String>,
        /// Why they decided so.
        reason: Option<String>,
    }
}
