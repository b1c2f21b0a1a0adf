//! `runs.*`: the ledger, for operators.

use schemars::JsonSchema;

use crate::{Timestamp, Usage, is_default};

params! {
    /// `runs.list`: the open runs, the latest to arrive first, and then the ended ones that are
    /// still kept, the latest to end first.
    #[derive(Default)]
    pub struct RunsListParams {} optional {
        /// Only those of this session.
        session_key: Option<String>,
        /// Only those of this source, such as `chat` or `cron`.
        source: Option<String>,
        /// Only those in one of these states.
        states: Vec<RunStanding>,
        /// The most to list, from 1 to 1000. The default is 50.
        limit: Option<usize>,
    }

    /// `runs.get`: one run, with its steps.
    pub struct RunsGetParams {
        /// Its key, or the `runId` in its events.
        run: String,
    }

    /// `runs.abort`: stops a run of any source, and the background tasks that it started.
    pub struct RunsAbortParams {
        /// Its key, or the `runId` in its events.
        run: String,
    }
}

wire! {
    /// The result of `runs.list`.
    pub struct RunsList {
        /// When it was made.
        ts: Timestamp,
        /// The runs.
        runs: Vec<RunRow>,
        /// Whether there may be more that fit.
        has_more: bool,
    }

    /// A run, in short.
    pub struct RunRow {
        /// Its key: `<source>:<runId>`.
        key: String,
        /// What started it.
        source: String,
        /// Its session.
        session_key: String,
        /// How it stands.
        state: RunStanding,
        /// How its input begins.
        input: String,
        /// When it was admitted.
        accepted_at: Timestamp,
        /// What it used. In a list, that is zero until it has ended.
        usage: Usage,
    } optional {
        /// When it left the queue.
        started_at: Option<Timestamp>,
        /// When it ended.
        ended_at: Option<Timestamp>,
        /// How many times it was started or resumed.
        attempts: u64,
        /// The model that was asked last.
        model: Option<String>,
        /// Why it has no answer.
        error: Option<String>,
        /// The key of the run that took its input.
        merged_into: Option<String>,
    }

    /// The result of `runs.get`.
    pub struct RunDetails {
        /// When it was made.
        ts: Timestamp,
        /// The run.
        #[serde(flatten)]
        run: RunRow,
        /// What it wrote to its session's transcript, as far as that is still there.
        steps: Vec<RunStep>,
    } optional {
        /// How its answer begins.
        reply: Option<String>,
        /// Whether it has more steps than are shown.
        truncated: bool,
    }

    /// One step of a run.
    pub struct RunStep {
        /// What it was.
        kind: RunStepKind,
        /// When it was stored.
        at: Timestamp,
        /// The time since the step before, with any retries and waits for approval.
        duration_ms: u64,
        /// How its text begins.
        text: String,
    } optional {
        /// The model or the tool.
        name: Option<String>,
        /// What a model call used.
        usage: Option<Usage>,
        /// Whether a tool call failed.
        is_error: bool,
    }
}

words! {
    /// How a run stands.
    #[derive(JsonSchema)]
    pub enum RunStanding {
        /// It waits for its turn.
        Queued = "queued",
        /// A node executes it.
        Running = "running",
        /// It waits for an approval.
        Parked = "parked",
        /// Another run has taken its input, and they will end together.
        Merged = "merged",
        /// It has an answer.
        Ok = "ok",
        /// It failed.
        Error = "error",
        /// It was told to stop.
        Aborted = "aborted",
        /// It reached its deadline.
        Timeout = "timeout",
        /// It gave way in a full queue.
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
