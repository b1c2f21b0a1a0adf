//! A job, its schedule and its state.

use std::fmt;
use std::str::FromStr;

use cheliped_types::{ParseError, Timestamp, is_default};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    CronAlertSetting, CronDelivery, CronDeliveryStatus, CronErrorReason, CronPayload,
    CronRunStatus, CronWakeMode,
};

schema_record! {
    /// Something that is done on a schedule.
    pub struct CronJob {
        /// The job's id.
        id: String,
        /// The job's name, which need not be unique.
        name: String,
        /// Whether the job's schedule is in force.
        enabled: bool = false,
        /// When the job was added.
        created_at_ms: Timestamp,
        /// When the job was last edited.
        updated_at_ms: Timestamp,
        /// When the job runs.
        schedule: CronSchedule,
        /// The session in which the job runs.
        session_target: CronSessionTarget,
        /// When a system event is put before the agent.
        wake_mode: CronWakeMode,
        /// What the job does.
        payload: CronPayload,
        /// The job's next run, its last run and its failures.
        state: CronJobState,
    } optional {
        /// A name for lists.
        display_name: Option<String>,
        /// What the job is for.
        description: Option<String>,
        /// The job's agent. Absent means the default one.
        agent_id: Option<String>,
        /// The conversation that the job belongs to.
        session_key: Option<String>,
        /// Who made the job, as the client said. It grants nothing.
        owner: Option<CronOwner>,
        /// Whether a job that runs once is removed after it has succeeded.
        delete_after_run: Option<bool>,
        /// Where the job's result goes.
        delivery: Option<CronDelivery>,
        /// Who is told when it fails.
        failure_alert: Option<CronAlertSetting>,
        /// A slot that cannot start within this time is recorded as missed. Not in OpenClaw.
        max_lateness_ms: Option<u64>,
        /// Changes with each edit.
        config_revision: Option<String>,
        /// As in `state`.
        next_run_at_ms: Option<Timestamp>,
        /// As in `state`.
        last_run_at_ms: Option<Timestamp>,
        /// As in `state`.
        last_run_status: Option<CronRunStatus>,
    }

    /// How a job stands.
    #[derive(Default)]
    pub struct CronJobState {} optional {
        /// When the job is next due. A disabled job has none.
        next_run_at_ms: Option<Timestamp>,
        /// When the run that is under way started.
        running_at_ms: Option<Timestamp>,
        /// When the job's last run started.
        last_run_at_ms: Option<Timestamp>,
        /// How the last run ended.
        last_run_status: Option<CronRunStatus>,
        /// The older name of `lastRunStatus`.
        last_status: Option<CronRunStatus>,
        /// Why the last run failed or was skipped.
        last_error: Option<String>,
        /// The class of the last run's failure.
        last_error_reason: Option<CronErrorReason>,
        /// How long the last run took.
        last_duration_ms: Option<u64>,
        /// Whether the last result arrived, if that is known.
        last_delivered: Option<bool>,
        /// What became of the last result.
        last_delivery_status: Option<CronDeliveryStatus>,
        /// Why the last result did not arrive.
        last_delivery_error: Option<String>,
        /// How many runs in a row have failed.
        consecutive_errors: Option<u32>,
        /// How many runs in a row were skipped.
        consecutive_skipped: Option<u32>,
        /// When a failure was last reported.
        last_failure_alert_at_ms: Option<Timestamp>,
        /// Set if the scheduler disabled it.
        auto_disabled: Option<CronAutoDisabled>,
    }

    /// Why and when the scheduler disabled a job.
    pub struct CronAutoDisabled {
        /// Why the job was disabled.
        reason: CronDisableReason,
        /// When the job was disabled.
        at_ms: Timestamp,
        /// After how many errors.
        consecutive_errors: u32,
    }
}

params_record! {
    /// Who made a job.
    #[derive(Default)]
    pub struct CronOwner {} optional {
        /// The agent.
        agent_id: Option<String>,
        /// The agent's session.
        session_key: Option<String>,
        /// Our account on that session's channel.
        account_id: Option<String>,
    }

    /// One run.
    pub struct CronAt {
        /// An ISO 8601 time. Without an offset it is in UTC.
        at: String,
    }

    /// Runs at a fixed interval.
    pub struct CronEvery {
        /// The interval.
        every_ms: u64,
    } optional {
        /// The time from which intervals are counted. The default is when the schedule was set.
        anchor_ms: Option<Timestamp>,
    }

    /// Runs when a cron expression matches.
    pub struct CronExpression {
        /// Five fields, six with the seconds first, or a nickname such as `@daily`.
        expr: String,
    } optional {
        /// An IANA time zone. The default is the gateway's.
        tz: Option<String>,
        /// Each run is late by a fixed share of this time, which spreads jobs out. The default is
        /// five minutes for an expression that matches at the top of every hour, and otherwise 0.
        stagger_ms: Option<u64>,
    }
}

/// When a job runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "camelCase")]
#[non_exhaustive]
pub enum CronSchedule {
    /// Once.
    At(CronAt),
    /// At a fixed interval.
    Every(CronEvery),
    /// By the calendar.
    Cron(CronExpression),
}

impl CronSchedule {
    /// Whether the schedule has one run only.
    pub fn is_once(&self) -> bool {
        matches!(self, Self::At(_))
    }
}

impl From<CronAt> for CronSchedule {
    fn from(at: CronAt) -> Self {
        Self::At(at)
    }
}

impl From<CronEvery> for CronSchedule {
    fn from(every: CronEvery) -> Self {
        Self::Every(every)
    }
}

impl From<CronExpression> for CronSchedule {
    fn from(expression: CronExpression) -> Self {
        Self::Cron(expression)
    }
}

/// The session in which a job runs: `main`, `isolated`, `current` or `session:<key>`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[non_exhaustive]
pub enum CronSessionTarget {
    /// The agent's main session, by way of a system event.
    Main,
    /// A new session for each run.
    Isolated,
    /// A new session that reads, and answers into, the conversation in the job's `session_key`.
    Current,
    /// This session, which lasts from run to run.
    Session(String),
}

impl FromStr for CronSessionTarget {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match text.trim() {
            "main" => Ok(Self::Main),
            "isolated" => Ok(Self::Isolated),
            "current" => Ok(Self::Current),
            other => match other.strip_prefix("session:").map(str::trim) {
                Some(key) if !key.is_empty() => Ok(Self::Session(key.into())),
                _ => Err(ParseError::new(text, "one of main, isolated, current, session:<key>")),
            },
        }
    }
}

impl TryFrom<String> for CronSessionTarget {
    type Error = ParseError;

    fn try_from(text: String) -> Result<Self, ParseError> {
        text.parse()
    }
}

impl From<CronSessionTarget> for String {
    fn from(target: CronSessionTarget) -> Self {
        target.to_string()
    }
}

impl fmt::Display for CronSessionTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Main => f.write_str("main"),
            Self::Isolated => f.write_str("isolated"),
            Self::Current => f.write_str("current"),
            Self::Session(key) => write!(f, "session:{key}"),
        }
    }
}

words! {
    /// Why the scheduler disabled a job.
    #[derive(JsonSchema)]
    pub enum CronDisableReason {
        /// Too many runs in a row failed.
        ConsecutiveFailures = "consecutive-failures",
        /// The job's next run cannot be worked out.
        ScheduleErrors = "schedule-errors",
    }
}
