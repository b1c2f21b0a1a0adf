//! `usage.spending`.

use crate::{Usage, is_default};

params_record! {
    /// `usage.spending`: the tokens and the money that have been used, and the caps on them.
    #[derive(Default)]
    pub struct SpendingParams {}
}

schema_record! {
    /// The result of `usage.spending`.
    pub struct SpendingReport {
        /// All runs together, then each agent, then each job that has used anything.
        spenders: Vec<SpenderRow>,
    }

    /// What one spender has used.
    pub struct SpenderRow {
        /// `all`, `agent:<id>` or `job:<id>`.
        spender: String,
        /// Since midnight.
        today: PeriodUsage,
        /// Since the first of the month.
        this_month: PeriodUsage,
        /// Ever.
        total: Usage,
    }

    /// What has been used in a period, and what may be.
    pub struct PeriodUsage {
        /// What has been used.
        used: Usage,
    } optional {
        /// The cap in tokens.
        max_tokens: Option<u64>,
        /// The cap in US dollars.
        max_usd: Option<f64>,
    }
}
