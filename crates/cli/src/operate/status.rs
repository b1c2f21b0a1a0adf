//! `cheliped status`.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use cheliped::protocol::Usage;
use cheliped::wire::{
    AccountStatus, ChannelsStatusParams, DevicePairListParams, OutboxListParams, RunStanding,
    RunsListParams, SpendingParams, StatusParams,
};
use serde::Serialize;

use crate::client::Client;
use crate::output::{Output, Table, excerpt, usage};

/// Runs, and deliveries of each state, are counted no further.
const MAX_COUNTED: usize = 1000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    version: String,
    pid: u32,
    model: Option<String>,
    agents: Vec<String>,
    sessions: usize,
    /// The open ones, by state.
    runs: BTreeMap<String, usize>,
    /// What has not arrived, or may not have, by state.
    outbox: BTreeMap<String, usize>,
    channels: BTreeMap<String, Vec<AccountStatus>>,
    waiting_devices: usize,
    used_today: Usage,
}

pub(super) async fn run(mut client: Client, output: Output) -> anyhow::Result<()> {
    let status = client.call(StatusParams::new()).await?;
    let runs =
        client.call(RunsListParams::new().states(RunStanding::OPEN).limit(MAX_COUNTED)).await?;
    let outbox = client.call(OutboxListParams::new().limit(MAX_COUNTED)).await?;
    let spenders = client.call(SpendingParams::new()).await?.spenders;
    let model = status.sessions.defaults;
    let summary = Summary {
        version: status.runtime_version,
        pid: status.pid,
        model: model.model_provider.zip(model.model).map(|(by, id)| format!("{by}/{id}")),
        agents: status.sessions.by_agent.into_iter().map(|it| it.agent_id).collect(),
        sessions: status.sessions.count,
        runs: tally(runs.runs.iter().map(|run| run.state.as_str())),
        outbox: tally(outbox.iter().map(|row| row.state.as_str())),
        channels: client.call(ChannelsStatusParams::new()).await?.channel_accounts,
        waiting_devices: client.call(DevicePairListParams::new()).await?.pending.len(),
        used_today: spenders.first().map(|all| all.today.used).unwrap_or_default(),
    };
    output.print(&summary, &summary)
}

fn tally<'a>(states: impl Iterator<Item = &'a str>) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    states.for_each(|state| *counts.entry(state.into()).or_default() += 1);
    counts
}

impl Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = |counts: &BTreeMap<String, usize>, otherwise: &str| {
            let parts = counts.iter().map(|(state, count)| format!("{count} {state}"));
            parts.reduce(|all, part| all + ", " + &part).unwrap_or_else(|| otherwise.into())
        };
        let mut rows = vec![
            ("Gateway", format!("cheliped {}, process {}", self.version, self.pid)),
            ("Model", self.model.clone().unwrap_or_else(|| "none".into())),
            ("Agents", self.agents.join(", ")),
            ("Sessions", self.sessions.to_string()),
            ("Runs", counts(&self.runs, "none open")),
            ("Outbox", counts(&self.outbox, "nothing owed")),
            ("Used today", usage(self.used_today)),
        ];
        for (channel, accounts) in &self.channels {
            rows.extend(accounts.iter().map(|account| {
                let state = if account.connected { "connected" } else { "not connected" };
                let error = account.last_error.as_deref().map(|it| format!(" ({})", excerpt(it)));
                (
                    "Channel",
                    format!(
                        "{channel}/{}: {state}{}",
                        account.account_id,
                        error.unwrap_or_default()
                    ),
                )
            }));
        }
        if self.waiting_devices > 0 {
            rows.push(("Devices", format!("{} waiting for approval", self.waiting_devices)));
        }
        Table::bare(rows.into_iter().map(|(name, value)| [name.into(), value])).fmt(f)
    }
}
