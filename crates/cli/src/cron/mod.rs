//! `cheliped cron`, which asks the running gateway.

mod flags;
mod request;
mod show;
#[cfg(test)]
mod tests;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail};
use cheliped::config::Config;
use cheliped::cron::schedule::parse_duration;
use cheliped::store::{Clock, SystemClock};
use cheliped::wire::{
    CronCompletion, CronDeliveryStatus, CronGetParams, CronList, CronListParams, CronPatch,
    CronRemoveParams, CronRunLogEntry, CronRunMode, CronRunParams, CronRunsParams,
    CronSortDirection, CronStatusFilter, CronStatusParams, CronUpdateParams,
};
use clap::{Args, Subcommand};

use self::flags::{Add, Edit};
use crate::client::Client;
use crate::output::Output;

#[derive(Args)]
pub(crate) struct Cron {
    #[command(flatten)]
    output: Output,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Add a job, and show when it will run
    #[command(alias = "create")]
    Add(Box<Add>),
    /// Show the jobs, the soonest first
    List {
        /// Disabled ones too
        #[arg(long)]
        all: bool,
        /// Only this agent's
        #[arg(long, value_name = "ID")]
        agent: Option<String>,
    },
    /// Change a job. What no flag names stays
    Edit(Box<Edit>),
    /// Put a job's schedule back in force
    Enable { id: String },
    /// Keep a job from running on its schedule
    Disable { id: String },
    /// Remove a job. Its history stays
    #[command(aliases = ["remove", "delete"])]
    Rm { id: String },
    /// Run a job now
    Run(Run),
    /// Show past runs, the newest first
    Runs(Runs),
}

#[derive(Args)]
struct Run {
    id: String,
    /// Only if it is due
    #[arg(long)]
    due: bool,
    /// Wait for its end, and fail unless it succeeds
    #[arg(long)]
    wait: bool,
    /// How long to wait
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = parse_duration)]
    wait_timeout: Duration,
    /// How often to ask meanwhile
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = parse_duration)]
    poll_interval: Duration,
}

#[derive(Args)]
struct Runs {
    /// The job [default: every job]
    #[arg(value_name = "ID", conflicts_with = "id")]
    job: Option<String>,
    /// The job, as a flag
    #[arg(long)]
    id: Option<String>,
    /// Only this run
    #[arg(long, value_name = "ID")]
    run_id: Option<String>,
    /// ok, error, skipped or all
    #[arg(long, default_value = "all")]
    status: CronStatusFilter,
    /// delivered, not-delivered, unknown or not-requested
    #[arg(long, value_name = "STATUS")]
    delivery_status: Option<CronDeliveryStatus>,
    /// Only those whose summary or error holds this
    #[arg(long, value_name = "TEXT")]
    query: Option<String>,
    /// asc or desc
    #[arg(long, value_name = "DIRECTION")]
    sort: Option<CronSortDirection>,
    /// The most to show, up to 200 [default: 50]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// How many to skip
    #[arg(long, value_name = "N", default_value_t = 0)]
    offset: usize,
}

impl Cron {
    pub(crate) async fn run(
        mut self,
        mut client: Client,
        config: &Config,
    ) -> anyhow::Result<ExitCode> {
        if let Some(job) = self.action.job_mut() {
            *job = id_of(&mut client, job).await?;
        }
        let output = self.output;
        let now = SystemClock.now();
        let switch = |id, on: bool| CronUpdateParams::new(id, CronPatch::new().enabled(on));
        match self.action {
            Action::Add(mut add) => {
                add.job.when.take_zones(&config.gateway);
                let zone = add.job.when.tz.clone().or(add.job.when.user_zone.clone());
                let job = client.call(add.params(now)?).await?;
                output.print(&job, show::job("Added", &job, zone.as_deref()))?;
                warn(&mut client).await?;
            }
            Action::Edit(mut edit) => {
                edit.job.when.take_zones(&config.gateway);
                let zone = edit.job.when.tz.clone().or(edit.job.when.user_zone.clone());
                let job = CronGetParams::new(&edit.id);
                let params = edit.params(&client.call(job).await?, now)?;
                let job = client.call(params).await?;
                output.print(&job, show::job("Changed", &job, zone.as_deref()))?;
            }
            Action::Enable { id } => {
                let job = client.call(switch(id, true)).await?;
                output.print(&job, show::job("Enabled", &job, None))?;
                warn(&mut client).await?;
            }
            Action::Disable { id } => {
                let job = client.call(switch(id, false)).await?;
                output.print(&job, show::job("Disabled", &job, None))?;
            }
            Action::Rm { id } => {
                let removed = client.call(CronRemoveParams::new(&id)).await?;
                output.print(&removed, format!("Removed {id}."))?;
            }
            Action::List { all, agent } => {
                let params = CronListParams::new().include_disabled(all).agent_id(agent);
                let list = every_page(&mut client, params).await?;
                output.print(&list, show::jobs(&list.jobs))?;
                warn(&mut client).await?;
            }
            Action::Runs(runs) => {
                let runs = client.call(runs.params()).await?;
                output.print(&runs, show::runs(&runs.entries))?;
            }
            Action::Run(run) => return run.run(&mut client, output).await,
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Action {
    /// The job that the action is about, by its id or its name.
    fn job_mut(&mut self) -> Option<&mut String> {
        match self {
            Self::Enable { id } | Self::Disable { id } | Self::Rm { id } => Some(id),
            Self::Edit(edit) => Some(&mut edit.id),
            Self::Run(run) => Some(&mut run.id),
            Self::Runs(runs) => runs.job.as_mut().or(runs.id.as_mut()),
            Self::Add(_) | Self::List { .. } => None,
        }
    }
}

/// The id of the one job that is called `job`, or else `job` itself.
async fn id_of(client: &mut Client, job: &str) -> anyhow::Result<String> {
    if client.call(CronGetParams::new(job)).await.is_ok() {
        return Ok(job.into());
    }
    let jobs = every_page(client, CronListParams::new().include_disabled(true)).await?.jobs;
    let named = jobs.into_iter().filter(|it| it.name.to_lowercase() == job.trim().to_lowercase());
    match Vec::from_iter(named.map(|it| it.id)).as_slice() {
        [] => Ok(job.into()),
        [id] => Ok(id.clone()),
        ids => bail!("{} jobs have that name; give one of the ids {}", ids.len(), ids.join(", ")),
    }
}

impl Run {
    async fn run(self, client: &mut Client, output: Output) -> anyhow::Result<ExitCode> {
        let mode = if self.due { CronRunMode::Due } else { CronRunMode::Force };
        let result = client.call(CronRunParams::new(&self.id).mode(mode)).await?;
        let Some(run_id) = &result.run_id else {
            let reason = result.reason.map_or("no reason given", |reason| reason.as_str());
            output.print(&result, format!("It was not run: {reason}."))?;
            return Ok(ExitCode::FAILURE);
        };
        if !self.wait {
            output.print(&result, format!("It will run now, as {run_id}."))?;
            return Ok(ExitCode::SUCCESS);
        }
        let entry = tokio::time::timeout(self.wait_timeout, self.end_of(client, run_id)).await;
        let entry = entry.ok().with_context(|| format!("the run {run_id} has not ended yet"))??;
        output.print(&entry, show::runs(std::slice::from_ref(&entry)))?;
        let has_succeeded = entry.run.completion_status == Some(CronCompletion::Succeeded);
        Ok(if has_succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    async fn end_of(&self, client: &mut Client, run_id: &str) -> anyhow::Result<CronRunLogEntry> {
        let params = CronRunsParams::new().id(self.id.clone()).run_id(run_id);
        loop {
            if let Some(entry) = client.call(params.clone()).await?.entries.pop() {
                return Ok(entry);
            }
            tokio::time::sleep(self.poll_interval.max(Duration::from_millis(50))).await;
        }
    }
}

impl Runs {
    fn params(self) -> CronRunsParams {
        CronRunsParams::new()
            .id(self.job.or(self.id))
            .run_id(self.run_id)
            .status(self.status)
            .delivery_status(self.delivery_status)
            .query(self.query)
            .sort_dir(self.sort)
            .limit(self.limit)
            .offset(self.offset)
    }
}

async fn every_page(client: &mut Client, params: CronListParams) -> anyhow::Result<CronList> {
    let mut list = client.call(params.clone()).await?;
    while let Some(offset) = list.page.next_offset {
        let more = client.call(params.clone().offset(offset)).await?;
        if more.page.next_offset.is_some_and(|next| next <= offset) {
            bail!("the gateway's list of jobs does not advance");
        }
        list.jobs.extend(more.jobs);
        (list.page.next_offset, list.page.has_more) = (more.page.next_offset, more.page.has_more);
        list.page.limit = list.jobs.len();
    }
    Ok(list)
}

/// Says what keeps jobs from running.
async fn warn(client: &mut Client) -> anyhow::Result<()> {
    let status = client.call(CronStatusParams::new()).await?;
    if !status.enabled {
        eprintln!("cheliped: the scheduler is off (cron.enabled), so jobs run only by hand");
    }
    for id in status.damaged {
        eprintln!("cheliped: the job {id} is damaged; `cheliped cron rm {id}` removes it");
    }
    Ok(())
}
