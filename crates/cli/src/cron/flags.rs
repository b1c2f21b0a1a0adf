//! The flags of `cron add` and `cron edit`, which are OpenClaw's.

use std::time::Duration;

use cheliped::cron::schedule::parse_duration;
use cheliped::wire::{CronAlertMode, CronSessionTarget, CronWakeMode};
use clap::Args;

#[derive(Args)]
pub(super) struct Add {
    /// A cron expression, "every 1h" or a time. Beside --at, --every or --cron, the job's name
    #[arg(value_name = "SCHEDULE|NAME")]
    pub(super) first: Option<String>,
    /// The same as --message
    #[arg(value_name = "MESSAGE", conflicts_with = "payload")]
    pub(super) second: Option<String>,
    /// Add it disabled
    #[arg(long)]
    pub(super) disabled: bool,
    #[command(flatten)]
    pub(super) job: Job,
}

#[derive(Args)]
pub(super) struct Edit {
    pub(super) id: String,
    /// Enable it
    #[arg(long, conflicts_with = "disable")]
    pub(super) enable: bool,
    /// Disable it
    #[arg(long)]
    pub(super) disable: bool,
    #[command(flatten)]
    pub(super) job: Job,
    #[command(flatten)]
    pub(super) clear: Clear,
}

#[derive(Args)]
pub(super) struct Job {
    /// The job's name
    #[arg(long)]
    pub(super) name: Option<String>,
    /// A name for lists
    #[arg(long, value_name = "NAME")]
    pub(super) display_name: Option<String>,
    /// What it is for
    #[arg(long, value_name = "TEXT")]
    pub(super) description: Option<String>,
    /// The job's agent
    #[arg(long, value_name = "ID")]
    pub(super) agent: Option<String>,
    /// main, isolated, current or session:KEY [default: main for a system event, else isolated]
    #[arg(long, value_name = "TARGET")]
    pub(super) session: Option<CronSessionTarget>,
    /// The conversation that it belongs to
    #[arg(long, value_name = "KEY")]
    pub(super) session_key: Option<String>,
    /// now or next-heartbeat
    #[arg(long, value_name = "MODE")]
    pub(super) wake: Option<CronWakeMode>,
    #[command(flatten)]
    pub(super) when: When,
    #[command(flatten)]
    pub(super) what: What,
    #[command(flatten)]
    pub(super) delivery: Delivery,
    #[command(flatten)]
    pub(super) alerts: Alerts,
}

#[derive(Args)]
#[command(next_help_heading = "Schedule")]
pub(super) struct When {
    /// Once: 20m, 09:00, "2027-01-05 09:00" or ISO 8601. In your zone without --tz or an offset
    #[arg(long, group = "schedule", value_name = "TIME")]
    pub(super) at: Option<String>,
    /// At an interval, such as 10m or 1h30m
    #[arg(long, group = "schedule", value_name = "DURATION", value_parser = parse_duration)]
    pub(super) every: Option<Duration>,
    /// By a cron expression, such as "0 9 * * MON-FRI" or @daily
    #[arg(long, group = "schedule", value_name = "EXPR")]
    pub(super) cron: Option<String>,
    /// The IANA time zone of --cron or --at [default: agents.defaults.userTimezone, else the machine's]
    #[arg(long, value_name = "ZONE")]
    pub(super) tz: Option<String>,
    /// The zone that the config names.
    #[arg(skip)]
    pub(super) user_zone: Option<String>,
    /// That zone, or else the machine's.
    #[arg(skip)]
    pub(super) usual_zone: Option<String>,
    /// Delay the runs of --cron by a fixed share of this time
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub(super) stagger: Option<Duration>,
    /// No stagger, not even at the top of the hour
    #[arg(long, conflicts_with = "stagger")]
    pub(super) exact: bool,
    /// Record as missed a run that would start later than this
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub(super) max_lateness: Option<Duration>,
    /// Remove a job that runs once after it has succeeded, which is the default
    #[arg(long, conflicts_with = "keep_after_run")]
    pub(super) delete_after_run: bool,
    /// Keep it instead
    #[arg(long)]
    pub(super) keep_after_run: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Work")]
pub(super) struct What {
    /// Put this text before the agent in its main session
    #[arg(long, group = "payload", value_name = "TEXT")]
    pub(super) system_event: Option<String>,
    /// Give the agent a turn with this prompt
    #[arg(long, group = "payload", value_name = "TEXT")]
    pub(super) message: Option<String>,
    /// Run this with `sh -lc`, and no model
    #[arg(long, group = "payload", value_name = "SHELL")]
    pub(super) command: Option<String>,
    /// Run this program, given as a JSON array
    #[arg(long, group = "payload", value_name = "JSON")]
    pub(super) command_argv: Option<String>,
    /// The turn's model
    #[arg(long)]
    pub(super) model: Option<String>,
    /// The models to fall back on, between commas
    #[arg(long, value_name = "LIST")]
    pub(super) fallbacks: Option<String>,
    /// The turn's thinking level
    #[arg(long, value_name = "LEVEL")]
    pub(super) thinking: Option<String>,
    /// Leave the workspace's files out of the prompt
    #[arg(long, conflicts_with = "no_light_context")]
    pub(super) light_context: bool,
    /// Put them in
    #[arg(long)]
    pub(super) no_light_context: bool,
    /// The only tools that it may use, between commas
    #[arg(long, value_name = "LIST")]
    pub(super) tools: Option<String>,
    /// How long a turn or a command may take; 0 lifts the limit [default: 3600]
    #[arg(long, value_name = "N")]
    pub(super) timeout_seconds: Option<u32>,
    /// The command's folder
    #[arg(long, value_name = "PATH")]
    pub(super) command_cwd: Option<String>,
    /// A variable for the command. May be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    pub(super) command_env: Vec<String>,
    /// The command's standard input
    #[arg(long, value_name = "TEXT")]
    pub(super) command_input: Option<String>,
    /// Taken only so that the gateway can say what to use instead
    #[arg(long, hide = true)]
    pub(super) no_output_timeout_seconds: Option<u32>,
    /// How much of the command's output is kept
    #[arg(long, value_name = "N")]
    pub(super) output_max_bytes: Option<usize>,
}

#[derive(Args)]
#[command(next_help_heading = "Delivery")]
pub(super) struct Delivery {
    /// Send the result to a chat, which is the default outside the main session
    #[arg(long, group = "mode", alias = "deliver")]
    pub(super) announce: bool,
    /// Send it nowhere
    #[arg(long, group = "mode")]
    pub(super) no_deliver: bool,
    /// POST it to this URL
    #[arg(long, group = "mode", value_name = "URL")]
    #[arg(conflicts_with_all = ["channel", "to", "thread_id", "account"])]
    pub(super) webhook: Option<String>,
    /// The chat's channel
    #[arg(long)]
    pub(super) channel: Option<String>,
    /// The recipient
    #[arg(long, allow_negative_numbers = true)]
    pub(super) to: Option<String>,
    /// The thread or topic
    #[arg(long, value_name = "ID")]
    pub(super) thread_id: Option<String>,
    /// Our account on the channel
    #[arg(long, value_name = "ID")]
    pub(super) account: Option<String>,
    /// Count a run as a success though its result did not arrive
    #[arg(long, conflicts_with = "no_best_effort_deliver")]
    pub(super) best_effort_deliver: bool,
    /// Do not
    #[arg(long)]
    pub(super) no_best_effort_deliver: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Failure alerts")]
pub(super) struct Alerts {
    /// Report this job's failures
    #[arg(long = "failure-alert")]
    pub(super) on: bool,
    /// Never report them
    #[arg(long = "no-failure-alert")]
    pub(super) off: bool,
    /// After how many in a row [default: 2]
    #[arg(long = "failure-alert-after", value_name = "N")]
    pub(super) after: Option<u32>,
    /// The least time between alerts [default: 1h]
    #[arg(long = "failure-alert-cooldown", value_name = "DURATION", value_parser = parse_duration)]
    pub(super) cooldown: Option<Duration>,
    /// Report skipped runs too
    #[arg(long = "failure-alert-include-skipped", conflicts_with = "exclude_skipped")]
    pub(super) include_skipped: bool,
    /// Do not
    #[arg(long = "failure-alert-exclude-skipped")]
    pub(super) exclude_skipped: bool,
    /// announce or webhook
    #[arg(long = "failure-alert-mode", value_name = "MODE")]
    pub(super) alert_mode: Option<CronAlertMode>,
    /// The alerts' channel
    #[arg(long = "failure-alert-channel", value_name = "CHANNEL")]
    pub(super) alert_channel: Option<String>,
    /// Their recipient, or the webhook's URL
    #[arg(long = "failure-alert-to", value_name = "TO", allow_negative_numbers = true)]
    pub(super) alert_to: Option<String>,
    /// Our account on that channel
    #[arg(long = "failure-alert-account-id", value_name = "ID")]
    pub(super) alert_account: Option<String>,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Back to the default")]
pub(super) struct Clear {
    #[arg(long, conflicts_with = "display_name")]
    pub(super) clear_display_name: bool,
    #[arg(long, conflicts_with = "agent")]
    pub(super) clear_agent: bool,
    #[arg(long, conflicts_with = "session_key")]
    pub(super) clear_session_key: bool,
    #[arg(long, conflicts_with = "max_lateness")]
    pub(super) clear_max_lateness: bool,
    #[arg(long, conflicts_with = "model")]
    pub(super) clear_model: bool,
    #[arg(long, conflicts_with = "fallbacks")]
    pub(super) clear_fallbacks: bool,
    #[arg(long, conflicts_with = "thinking")]
    pub(super) clear_thinking: bool,
    #[arg(long, conflicts_with = "tools")]
    pub(super) clear_tools: bool,
    #[arg(long, conflicts_with = "channel")]
    pub(super) clear_channel: bool,
    #[arg(long, conflicts_with_all = ["to", "webhook"])]
    pub(super) clear_to: bool,
    #[arg(long, conflicts_with = "thread_id")]
    pub(super) clear_thread_id: bool,
    #[arg(long, conflicts_with = "account")]
    pub(super) clear_account: bool,
}
