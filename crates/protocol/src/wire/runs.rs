//! `runs.*`: the ledger, for operators.

use schemars::JsonSchema;

use crate::{Timestamp, Usage, is_default};

params_record! {
    /// `runs.list`: the open runs, the latest to arrive first, and then the ended ones that are
    /// still kept, the latest to end first.
    #[derive(Default)]
    pub struct RunsListParams {} optional {
        /// Only those of this session.
        session_key: Option<String>,
        /// Only those of this source, such as `chat` or `cron`.
        source: Option<String>,
        /// Only those of this agent.
        agent_id: Option<String>,
        /// Only those of this tenant's users.
        tenant: Option<String>,
        /// The `next` of the page before.
        after: Option<String>,
        /// Only those in one of these states.
        states: Vec<RunStanding>,
        /// The most to list, from 1 to 1000. The default is 50.
        limit: Option<usize>,
    }

    /// `runs.get`: one run, with its steps.
    pub struct RunsGetParams {
        /// The run's key, or the `runId` in its events.
        run: String,
    }

    /// `calls.list`: the deferred calls that up to 1000 open runs wait for.
    #[derive(Default)]
    pub struct CallsListParams {}

    /// `runs.abort`: stops a run of any source, and the background tasks that it started.
    pub struct RunsAbortParams {
        /// The run's key, or the `runId` in its events.
        run: String,
    }
}

schema_record! {
    /// The result of `runs.list`.
    pub struct RunsList {
        /// When the list was made.
        ts: Timestamp,
        /// The runs.
        runs: Vec<RunRow>,
        /// Whether there may be more that fit.
        has_more: bool = false,
    } optional {
        /// The `after` of the next page. A search that has looked at 3,000 runs stops there.
        next: Option<String>,
    }

    /// A run, in short.
    pub struct RunRow {
        /// The run's key: `<source>:<runId>`.
        key: String,
        /// What started the run.
        source: String,
        /// The run's session.
        session_key: String,
        /// The run's state.
        state: RunStanding,
        /// How the run's input begins.
        input: String,
        /// When the run was admitted.
        accepted_at: Timestamp,
        /// What the run used. In a list, that is zero until it has ended.
        usage: Usage,
    } optional {
        /// When the run left the queue.
        started_at: Option<Timestamp>,
        /// When the run ended.
        ended_at: Option<Timestamp>,
        /// How many times the run was started or resumed.
        attempts: u64,
        /// The model that was asked last.
        model: Option<String>,
        /// Why the run has no answer.
        error: Option<String>,
        /// The key of the run that took its input.
        merged_into: Option<String>,
        /// The run's agent, unless it is a tenant's.
        agent_id: Option<String>,
        /// The tenant whose user the run is for.
        tenant: Option<String>,
        /// That user.
        user: Option<String>,
        /// The key of the run that started this one as a sub-agent.
        parent: Option<String>,
    }

    /// The result of `runs.get`.
    pub struct RunDetails {
        /// When this report was made.
        ts: Timestamp,
        /// The run.
        #[serde(flatten)]
        run: RunRow,
        /// What the run wrote to its session's transcript, as far as that is still there.
        steps: Vec<RunStep>,
    } optional {
        /// How the run's answer begins.
        reply: Option<String>,
        /// Whether the run has more steps than are shown.
        truncated: bool,
        /// The last 32 times in which the run stood still, and the current one.
        pauses: Vec<RunPause>,
        /// The messages that carry the run's answer to a chat, as far as they are still kept.
        deliveries: Vec<super::OutboxRow>,
        /// The sub-agents that the run has started.
        children: Vec<RunRow>,
    }

    /// A time in which a started run stood still.
    pub struct RunPause {
        /// `parked`, `outage`, `crash` or `handover`.
        cause: String,
        /// When the pause began.
        from: Timestamp,
        /// When the run went on, or else the time of the report.
        until: Timestamp,
    }

    /// A deferred call that waits for its result.
    pub struct DeferredCallRow {
        /// The key by which the application resolves the call.
        key: String,
        /// The key of the call's run.
        run: String,
        /// The tool.
        tool: String,
        /// How the arguments begin.
        arguments: String,
        /// When the run stops waiting.
        expires_at: Timestamp,
    }

    /// One step of a run.
    pub struct RunStep {
        /// What the step was.
        kind: RunStepKind,
        /// When the step was stored.
        at: Timestamp,
        /// The time since the step before, with any retries and waits for approval.
        duration_ms: u64,
        /// How the step's text begins.
        text: String,
    } optional {
        /// The model or the tool.
        name: Option<String>,
        /// What a model call used.
        usage: Option<Usage>,
        /// Whether a tool call failed.
        is_error: bool,
        /// The model calls that failed before this one, each as `<model>: <kind of failure>`.
        retries: Vec<String>,
    }
}

words! {
    /// How a run stands.
    #[derive(JsonSchema)]
    pub enum RunStanding {
        /// The run waits for its turn.
        Queued = "queued",
        /// A node executes it.
        Running = "running",
        /// The run waits for an approval, a call's result or the end of an outage.
        Parked = "parked",
        /// Another run has taken its input, and they will end together.
        Merged = "merged",
        /// The run has an answer.
        Ok = "ok",
        /// The run failed.
        Error = "error",
        /// The run was told to stop.
        Aborted = "aborted",
        /// The run reached its deadline.
        Timeout = "timeout",
        /// The run gave way in a full queue.
        Dropped = "dropped",
    }

    /// The kind of a [`RunStep`].
    #[derive(JsonSchema)]
    pub enum RunStepKind {
        /// The input joined the transcript.
        Input = "input",
        /// A model responded.
        Model = "model",
        /// A tool call returned.
        Tool = "tool",
        /// The conversation was summarized.
        Compaction = "compaction",
        /// The gateway made a remark.
        Notice = "notice",
    }
}

impl RunStanding {
    /// The states of a run that has not ended.
    pub const OPEN: &[Self] = &[Self::Queued, Self::Running, Self::Parked, Self::Merged];
}
