//! `cheliped runs`.

use anyhow::ensure;
use cheliped::protocol::{Timestamp, Usage};
use cheliped::wire::{
    RunDetails, RunRow, RunStanding, RunStep, RunsAbortParams, RunsGetParams, RunsListParams,
};
use clap::Subcommand;

use crate::client::Client;
use crate::output::{Output, Table, ago, dollars, duration, excerpt, time, usage};

#[derive(Subcommand)]
pub(crate) enum Action {
    /// Show the open runs, and then those that ended last
    List {
        /// Only this session's
        #[arg(long, value_name = "KEY")]
        session: Option<String>,
        /// Only those of chat, agent, channel, cron, heartbeat, task or another source
        #[arg(long)]
        source: Option<String>,
        /// Only those that are queued, running, parked, merged, ok, error, aborted, timeout or dropped
        #[arg(long, value_delimiter = ',')]
        state: Vec<RunStanding>,
        /// The most to show, up to 1000
        #[arg(long, value_name = "N", default_value_t = 20)]
        limit: usize,
    },
    /// Show a run with its steps, timings and cost
    Show {
        /// The run's key or id
        run: String,
    },
    /// Stop a run, and the background tasks that it started
    Abort {
        /// The run's key or id
        run: String,
    },
}

impl Action {
    pub(super) async fn run(self, mut client: Client, output: Output) -> anyhow::Result<()> {
        match self {
            Self::List { session, source, state, limit } => {
                let params = RunsListParams::new().session_key(session).source(source);
                let params = params.states(state);
                let mut list = client.call(params.clone().limit(limit)).await?;
                // One call looks at only so many runs.
                while let Some(after) = list.next.clone().filter(|_| list.runs.len() < limit) {
                    let more = params.clone().after(after).limit(limit - list.runs.len());
                    let earlier = std::mem::replace(&mut list, client.call(more).await?);
                    list.runs.splice(..0, earlier.runs);
                }
                let heading =
                    ["RUN", "STATE", "SESSION", "ACCEPTED", "TIME", "TOKENS", "COST", "INPUT"];
                let table = Table::new(heading, list.runs.iter().map(|run| row(run, list.ts)));
                output.print(&list, table.or("There are no such runs."))?;
                if list.has_more {
                    output.remark("There may be more: raise --limit, or give --session.");
                }
                Ok(())
            }
            Self::Show { run } => {
                let run = client.call(RunsGetParams::new(run)).await?;
                output.print(&run, details(&run))
            }
            Self::Abort { run } => {
                let result = client.call(RunsAbortParams::new(&run)).await?;
                ensure!(result.aborted, "the run {run} has ended, or is being stopped, already");
                output.print(&result, format!("Aborted {}.", result.run_ids.join(", ")))
            }
        }
    }
}

fn row(run: &RunRow, now: Timestamp) -> [String; 8] {
    [
        run.key.clone(),
        run.state.to_string(),
        run.session_key.clone(),
        ago(run.accepted_at, now),
        run_time(run, now).unwrap_or_else(|| "-".into()),
        tokens(run.usage),
        dollars(run.usage.dollars()),
        excerpt(&run.input),
    ]
}

fn run_time(run: &RunRow, now: Timestamp) -> Option<String> {
    Some(duration(run.ended_at.unwrap_or(now).millis_since(run.started_at?)))
}

fn tokens(usage: Usage) -> String {
    if usage.total() > 0 { usage.total().to_string() } else { "-".into() }
}

fn details(details: &RunDetails) -> String {
    let RunDetails { ts: now, run, steps, .. } = details;
    let waited = run.started_at.or(run.ended_at).unwrap_or(*now).millis_since(run.accepted_at);
    let facts = [
        ("Run", Some(run.key.clone())),
        ("State", Some(run.state.to_string())),
        ("Error", run.error.clone()),
        ("Merged into", run.merged_into.clone()),
        ("Session", Some(run.session_key.clone())),
        ("Accepted", Some(time(run.accepted_at))),
        ("Waited", Some(duration(waited))),
        ("Ran", run_time(run, *now)),
        ("Attempts", (run.attempts > 1).then(|| run.attempts.to_string())),
        ("Model", run.model.clone()),
        ("Used", Some(usage(run.usage))),
        ("Input", Some(run.input.clone())),
        ("Reply", details.reply.clone()),
    ];
    let facts =
        Table::bare(facts.into_iter().filter_map(|(name, value)| Some([name.into(), value?])));
    let steps =
        Table::new(["STEP", "NAME", "TIME", "TOKENS", "COST", "TEXT"], steps.iter().map(step));
    let more = if details.truncated { "Later steps are not shown." } else { "" };
    format!("{facts}\n{}{more}", steps.or("No steps are stored."))
}

fn step(step: &RunStep) -> [String; 6] {
    let used = step.usage.unwrap_or_default();
    [
        format!("{}{}", step.kind, if step.is_error { " (failed)" } else { "" }),
        excerpt(step.name.as_deref().unwrap_or("-")),
        duration(step.duration_ms),
        tokens(used),
        dollars(used.dollars()),
        excerpt(&step.text),
    ]
}
