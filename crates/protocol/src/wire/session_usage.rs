//! `sessions.usage`: what the stored responses of sessions have used.

use crate::{Timestamp, is_default};

params_record! {
    /// Parameters of `sessions.usage`.
    #[derive(Default)]
    pub struct SessionsUsageParams {} optional {
        /// The only session to count.
        key: Option<String>,
        /// The only agent to count. By default all are.
        agent_id: Option<String>,
        /// A hint, since `all` is the default.
        agent_scope: Option<String>,
        /// The first day, as `2026-01-31`. By default the report has 30 days.
        start_date: Option<String>,
        /// The last day. Defaults to today.
        end_date: Option<String>,
        /// `utc`, `gateway` for the user's zone in the config, or `specific` for `timeZone`.
        mode: Option<String>,
        /// The zone in which days are counted.
        time_zone: Option<String>,
        /// A hint, which repeats `timeZone`.
        utc_offset: Option<String>,
        /// A hint. A session counts with all of its conversations.
        group_by: Option<String>,
        /// A hint, as `groupBy`.
        include_historical: bool,
        /// A hint. The size of prompts is not reported.
        include_context_weight: bool,
        /// The most sessions to list, up to 1000. The default is 50. The sums count the others too.
        limit: Option<usize>,
    }
}

schema_record! {
    /// The result of `sessions.usage`.
    pub struct SessionsUsage {
        /// When the report was made.
        updated_at: Timestamp,
        /// The first day.
        start_date: String,
        /// The last day.
        end_date: String,
        /// The sessions that have used anything, the latest first.
        sessions: Vec<SessionUsageRow>,
        /// The sum of all.
        totals: UsageTotals,
        /// The sum, divided in several ways.
        aggregates: UsageAggregates,
    }

    /// One session of a [`SessionsUsage`].
    pub struct SessionUsageRow {
        /// The session's key.
        key: String,
        /// The id of its current conversation.
        session_id: String,
        /// Its agent.
        agent_id: String,
        /// When it last changed.
        updated_at: Timestamp,
        /// What it has used.
        usage: SessionUsage,
    } optional {
        /// Its label.
        label: Option<String>,
        /// The channel of its chat.
        channel: Option<String>,
    }

    /// What one session has used.
    #[derive(Default)]
    pub struct SessionUsage {
        /// The sum.
        #[serde(flatten)]
        totals: UsageTotals,
        /// Its messages.
        message_counts: MessageCounts,
        /// Its tool calls.
        tool_usage: ToolUsage,
        /// The sum by model.
        model_usage: Vec<UsageShare>,
        /// The sum by day.
        daily_breakdown: Vec<DayUsage>,
    } optional {
        /// The time of its first message in the report.
        first_activity: Option<Timestamp>,
        /// The time of its last.
        last_activity: Option<Timestamp>,
    }

    /// Tokens and money.
    #[derive(Default, Copy)]
    pub struct UsageTotals {
        /// Prompt tokens, apart from cached ones.
        input: u64,
        /// Generated tokens.
        output: u64,
        /// Prompt tokens served from a cache.
        cache_read: u64,
        /// Prompt tokens written to a cache.
        cache_write: u64,
        /// The sum of those.
        total_tokens: u64,
        /// The cost in US dollars.
        total_cost: f64,
        /// How many responses have no cost, as when their model has no price.
        missing_cost_entries: u64,
    }

    /// How many messages there are of each kind.
    #[derive(Default, Copy)]
    pub struct MessageCounts {
        /// Those of users and of assistants.
        total: u64,
        /// Those of users.
        user: u64,
        /// Those of assistants.
        assistant: u64,
        /// Tool calls.
        tool_calls: u64,
        /// Their results.
        tool_results: u64,
        /// Failed calls and failed runs.
        errors: u64,
    }

    /// How often tools were called.
    #[derive(Default)]
    pub struct ToolUsage {
        /// All calls.
        total_calls: u64,
        /// How many tools were called.
        unique_tools: usize,
        /// The calls by tool, the most frequent first.
        tools: Vec<ToolCount>,
    }

    /// How often one tool was called.
    pub struct ToolCount {
        /// The tool.
        name: String,
        /// Its calls.
        count: u64,
    }

    /// The part of a sum that belongs to a model, a provider, an agent or a channel.
    pub struct UsageShare {
        /// The number of responses.
        count: u64,
        /// What they have used.
        totals: UsageTotals,
    } optional {
        /// The provider.
        provider: Option<String>,
        /// The model.
        model: Option<String>,
        /// The agent.
        agent_id: Option<String>,
        /// The channel.
        channel: Option<String>,
        /// The tenant.
        tenant: Option<String>,
    }

    /// What one day has used.
    pub struct DayUsage {
        /// The day.
        date: String,
        /// Its tokens.
        tokens: u64,
        /// Its cost in US dollars.
        cost: f64,
        /// Its messages of users and of assistants.
        messages: u64,
        /// Its tool calls.
        tool_calls: u64,
        /// Its failed calls and runs.
        errors: u64,
        /// The same in detail.
        #[serde(flatten)]
        totals: UsageTotals,
    }

    /// A report's sum, divided in several ways.
    pub struct UsageAggregates {
        /// How many sessions were counted.
        session_count: usize,
        /// Their messages.
        messages: MessageCounts,
        /// Their tool calls.
        tools: ToolUsage,
        /// The sum by model.
        by_model: Vec<UsageShare>,
        /// The sum by provider.
        by_provider: Vec<UsageShare>,
        /// The sum by agent.
        by_agent: Vec<UsageShare>,
        /// The sum by channel.
        by_channel: Vec<UsageShare>,
        /// The sum by day.
        daily: Vec<DayUsage>,
        /// The same, under the name that a client's chart reads.
        cost_daily: Vec<DayUsage>,
    } optional {
        /// The sum by tenant.
        by_tenant: Vec<UsageShare>,
    }
}
