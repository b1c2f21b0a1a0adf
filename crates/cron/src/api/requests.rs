//! The parameters and results of `cron.*`.

use cheliped_types::{Timestamp, is_default};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    CronAlertSetting, CronDelivery, CronDeliveryStatus, CronJob, CronOwner, CronPatch, CronPayload,
    CronRunLogEntry, CronRunStatus, CronSchedule, CronSessionTarget, CronWakeMode,
};

params_record! {
    /// Parameters of `cron.status`.
    #[derive(Default)]
    pub struct CronStatusParams {}

    /// Parameters of `cron.add`.
    pub struct CronAddParams {
        /// The job's name. The default is the start of its payload's text.
        #[serde(default)]
        name: String,
        /// When the job runs.
        schedule: CronSchedule,
        /// What the job does.
        payload: CronPayload,
    } optional {
        /// The default is `main` for a system event, and otherwise `isolated`.
        session_target: Option<CronSessionTarget>,
        /// The default is `now`.
        wake_mode: Option<CronWakeMode>,
        /// The default is yes.
        enabled: Option<bool>,
        /// A name for lists.
        display_name: Option<String>,
        /// What the job is for.
        description: Option<String>,
        /// The job's agent. Absent means the default one.
        agent_id: Option<String>,
        /// The conversation that the job belongs to.
        session_key: Option<String>,
        /// Who made the job.
        owner: Option<CronOwner>,
        /// Whether a job that runs once is removed after it has succeeded. The default is yes.
        delete_after_run: Option<bool>,
        /// Where the job's result goes. Outside the main session, the default is `announce`.
        delivery: Option<CronDelivery>,
        /// Who is told when it fails.
        failure_alert: Option<CronAlertSetting>,
        /// A slot that cannot start within this time is recorded as missed. Not in OpenClaw.
        max_lateness_ms: Option<u64>,
    }

    /// Parameters of `cron.get`.
    pub struct CronGetParams {
        /// The job. Also read as `jobId`.
        #[serde(alias = "jobId")]
        id: String,
    }

    /// Parameters of `cron.update`.
    pub struct CronUpdateParams {
        /// The job. Also read as `jobId`.
        #[serde(alias = "jobId")]
        id: String,
        /// The changes.
        patch: CronPatch,
    } optional {
        /// Refuses the changes unless this is still the job's `configRevision`.
        expected_config_revision: Option<String>,
    }

    /// Parameters of `cron.remove`. A run that is under way goes on, and the history stays.
    pub struct CronRemoveParams {
        /// The job. Also read as `jobId`.
        #[serde(alias = "jobId")]
        id: String,
    }

    /// Parameters of `cron.run`, which answers once the request is stored.
    pub struct CronRunParams {
        /// The job. Also read as `jobId`.
        #[serde(alias = "jobId")]
        id: String,
    } optional {
        /// On what condition it runs.
        mode: CronRunMode,
    }

    /// Parameters of `cron.list`.
    #[derive(Default)]
    pub struct CronListParams {} optional {
        /// Disabled jobs too.
        include_disabled: bool,
        /// Overrides `includeDisabled`.
        enabled: Option<CronEnabledFilter>,
        /// Only jobs whose id, names, description or agent hold this text, in any case.
        query: Option<String>,
        /// Only this agent's jobs.
        agent_id: Option<String>,
        /// Only jobs with this kind of schedule, unless it is `all`.
        schedule_kind: Option<String>,
        /// Only jobs whose last run ended so.
        last_run_status: CronStatusFilter,
        /// `conditional` matches no job, because none has a trigger.
        trigger: Option<String>,
        /// What the jobs are sorted by.
        sort_by: CronSortKey,
        /// The default is ascending.
        sort_dir: Option<CronSortDirection>,
        /// The most jobs to return, from 1 to 200. The default is 200.
        limit: Option<usize>,
        /// How many to skip.
        offset: usize,
        /// A hint that is ignored: jobs are given in full.
        compact: bool,
        /// A hint that is ignored.
        include_delivery_previews: bool,
    }

    /// Parameters of `cron.runs`.
    #[derive(Default)]
    pub struct CronRunsParams {} optional {
        /// The job. Also read as `jobId`.
        #[serde(alias = "jobId")]
        id: Option<String>,
        /// The default is `job` if one is named, and otherwise `all`.
        scope: Option<CronRunsScope>,
        /// Only runs of this agent's jobs.
        agent_id: Option<String>,
        /// Only this run.
        run_id: Option<String>,
        /// Only runs that ended so.
        status: CronStatusFilter,
        /// If it has entries, it overrides `status`.
        statuses: Vec<CronRunStatus>,
        /// Only runs whose result fared so.
        delivery_status: Option<CronDeliveryStatus>,
        /// If it has entries, it overrides `deliveryStatus`.
        delivery_statuses: Vec<CronDeliveryStatus>,
        /// Only runs whose summary, error or job name holds this text, in any case.
        query: Option<String>,
        /// The default is the newest first.
        sort_dir: Option<CronSortDirection>,
        /// The most runs to return, from 1 to 200. The default is 50.
        limit: Option<usize>,
        /// How many to skip.
        offset: usize,
    }

    /// Parameters of `cron.scratch.get`, which reads the notes that a job keeps between runs.
    pub struct CronScratchGetParams {
        /// The job. Also read as `jobId`.
        #[serde(alias = "jobId")]
        id: String,
    }

    /// Parameters of `cron.scratch.set`.
    pub struct CronScratchSetParams {
        /// The job. Also read as `jobId`.
        #[serde(alias = "jobId")]
        id: String,
        /// The notes, or null to remove them.
        #[serde(deserialize_with = "Option::deserialize")]
        content: Option<String>,
    } optional {
        /// Writes only if this is still the current revision.
        expected_revision: Option<u64>,
    }
}

schema_record! {
    /// The result of `cron.status`.
    pub struct CronStatus {
        /// Whether jobs run on their schedules.
        enabled: bool = false,
        /// How many jobs there are, disabled ones included.
        jobs: usize,
        /// When the next one is due, or null.
        next_wake_at_ms: Option<Timestamp>,
    } optional {
        /// The ids of up to 100 jobs that cannot be read and have been set aside.
        damaged: Vec<String>,
    }

    /// The result of `cron.list`.
    pub struct CronList {
        /// The jobs.
        jobs: Vec<CronJob>,
        /// Changes when a job is added, removed, enabled or disabled.
        snapshot_revision: String,
        /// Where the jobs are in the whole list.
        #[serde(flatten)]
        page: CronPage,
    }

    /// The result of `cron.runs`.
    pub struct CronRuns {
        /// The runs.
        entries: Vec<CronRunLogEntry>,
        /// Where the runs are in the whole list.
        #[serde(flatten)]
        page: CronPage,
    }

    /// A page's place in a list.
    pub struct CronPage {
        /// How many items match.
        total: usize,
        /// How many come before this page.
        offset: usize,
        /// The most that the page could hold.
        limit: usize,
        /// Whether more follow.
        has_more: bool = false,
        /// The offset of the next page, or null.
        next_offset: Option<usize>,
    }

    /// The result of `cron.remove`.
    pub struct CronRemoved {
        /// Always true.
        ok: bool = true,
        /// Always true: an unknown id is an error.
        removed: bool = true,
    }

    /// The result of `cron.run`.
    pub struct CronRunResult {
        /// Always true.
        ok: bool = true,
    } optional {
        /// Whether the job will run.
        enqueued: bool,
        /// Names that run in events and history.
        run_id: Option<String>,
        /// False if the job will not run.
        ran: Option<bool>,
        /// Why the job will not run.
        reason: Option<CronNotRun>,
    }

    /// A job's notes and their revision.
    pub struct CronScratchState {
        /// The notes, or null.
        scratch: Option<CronScratch>,
        /// Rises with each write, also one that removes the notes.
        current_revision: u64,
        /// The longest that the notes may be.
        max_bytes: usize,
    }

    /// The notes that a job keeps between runs.
    pub struct CronScratch {
        /// The notes' text.
        content: String,
        /// The notes' revision.
        revision: u64,
        /// When the notes were written.
        updated_at_ms: Timestamp,
    }

    /// A job's notes were written.
    pub struct CronScratchWritten {
        /// Always true.
        ok: bool = true,
        /// What the notes now are.
        #[serde(flatten)]
        state: CronScratchState,
    }

    /// A job's notes were not written, because another writer came first.
    pub struct CronScratchConflict {
        /// Always false.
        ok: bool = false,
        /// Always `revision-conflict`.
        reason: String,
        /// The notes' revision.
        current_revision: u64,
    }
}

/// The result of `cron.scratch.set`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
#[non_exhaustive]
pub enum CronScratchSetResult {
    /// The notes were written.
    Written(CronScratchWritten),
    /// The expected revision is stale.
    Conflict(CronScratchConflict),
}

words! {
    /// On what condition `cron.run` runs a job.
    #[derive(Default, JsonSchema)]
    pub enum CronRunMode {
        /// Always. The job's next slot stays.
        #[default]
        Force = "force",
        /// Only if a slot is due, which the run then takes.
        Due = "due",
        /// Only if the job is enabled. Its next slot stays.
        IfEnabled = "if-enabled",
    }

    /// Why `cron.run` did not run a job.
    #[derive(JsonSchema)]
    pub enum CronNotRun {
        /// No slot is due.
        NotDue = "not-due",
        /// A run is under way, or waits to start.
        AlreadyRunning = "already-running",
        /// The job is disabled.
        Disabled = "disabled",
    }

    /// Which jobs `cron.list` gives.
    #[derive(JsonSchema)]
    pub enum CronEnabledFilter {
        /// Enabled and disabled jobs.
        All = "all",
        /// The enabled ones.
        Enabled = "enabled",
        /// The disabled ones.
        Disabled = "disabled",
    }

    /// Picks runs by how they ended.
    #[derive(Default, JsonSchema)]
    pub enum CronStatusFilter {
        /// Any.
        #[default]
        All = "all",
        /// Runs that succeeded.
        Ok = "ok",
        /// Runs that failed.
        Error = "error",
        /// Runs that were not tried.
        Skipped = "skipped",
        /// No run yet.
        Unknown = "unknown",
    }

    /// What jobs are sorted by.
    #[derive(Default, JsonSchema)]
    pub enum CronSortKey {
        /// When the jobs are next due. Those that never are come last.
        #[default]
        NextRun = "nextRunAtMs",
        /// When the jobs were last edited.
        Updated = "updatedAtMs",
        /// The jobs' names, in any case.
        Name = "name",
    }

    /// The direction of a sort.
    #[derive(JsonSchema)]
    pub enum CronSortDirection {
        /// The least first.
        Ascending = "asc",
        /// The greatest first.
        Descending = "desc",
    }

    /// Whose runs `cron.runs` gives.
    #[derive(JsonSchema)]
    pub enum CronRunsScope {
        /// One job's.
        Job = "job",
        /// Every job's.
        All = "all",
    }
}
