use std::collections::BTreeMap;

use cheliped_sessions::AgentId;
use cheliped_types::{is_default, record};

use crate::StartError;
use crate::agents::Agents;

record! {
    /// The `budgets` section of the configuration. Every cap that applies to a run must have room.
    #[derive(Default)]
    pub struct Budgets {} optional {
        /// For all runs of a day together.
        daily: Cap,
        /// For all runs of a calendar month together.
        monthly: Cap,
        /// For the runs of single agents.
        agents: BTreeMap<AgentId, Caps>,
        /// For the runs of single jobs.
        jobs: BTreeMap<String, Caps>,
    }

    /// The caps on one spender.
    #[derive(Default, Copy)]
    pub struct Caps {} optional {
        /// For a day.
        daily: Cap,
        /// For a calendar month.
        monthly: Cap,
    }

    /// The most that may be used in a period.
    #[derive(Default, Copy)]
    pub struct Cap {} optional {
        /// In tokens, read and written.
        tokens: Option<u64>,
        /// In US dollars. A model that has no price is refused under such a cap.
        usd: Option<f64>,
    }
}

/// Whose spending is added up.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Spender {
    /// All runs.
    Everyone,
    /// One agent's.
    Agent(AgentId),
    /// One job's.
    Job(String),
}

impl Spender {
    pub(super) fn key(&self) -> String {
        match self {
            Self::Everyone => "all".into(),
            Self::Agent(id) => format!("agent:{id}"),
            Self::Job(id) => format!("job:{id}"),
        }
    }

    pub(super) fn setting(&self) -> String {
        match self {
            Self::Everyone => "budgets".into(),
            Self::Agent(id) => format!("budgets.agents.{id}"),
            Self::Job(id) => format!("budgets.jobs.{id}"),
        }
    }
}

impl Budgets {
    /// Refuses a cap on an agent that does not exist, and one that is no amount of money.
    pub(super) fn check(&self, agents: &Agents) -> Result<(), StartError> {
        let capped_agents = self.agents.keys().map(|id| Spender::Agent(id.clone()));
        let capped_jobs = self.jobs.keys().map(|id| Spender::Job(id.clone()));
        for spender in [Spender::Everyone].into_iter().chain(capped_agents).chain(capped_jobs) {
            if let Spender::Agent(id) = &spender
                && agents.iter().all(|agent| agent.id.as_str() != id.as_str())
            {
                return Err(StartError::config(spender.setting(), "there is no such agent".into()));
            }
            let caps = self.of(&spender).unwrap_or_default();
            for (period, cap) in [("daily", caps.daily), ("monthly", caps.monthly)] {
                if cap.usd.is_some_and(|usd| usd < 0.0 || usd.is_nan()) {
                    let path = format!("{}.{period}.usd", spender.setting());
                    return Err(StartError::config(path, "it must be 0 or more".into()));
                }
            }
        }
        Ok(())
    }

    /// Returns the key of a cap in dollars on `spender`, if there is one.
    pub(super) fn dollar_cap(&self, spender: &Spender) -> Option<String> {
        let caps = self.of(spender)?;
        let periods = [("daily", caps.daily), ("monthly", caps.monthly)];
        let (period, _) = periods.into_iter().find(|(_, cap)| cap.usd.is_some())?;
        Some(format!("{}.{period}.usd", spender.setting()))
    }

    pub(super) fn of(&self, spender: &Spender) -> Option<Caps> {
        let caps = match spender {
            Spender::Everyone => Caps::new().daily(self.daily).monthly(self.monthly),
            Spender::Agent(id) => {
                *self.agents.iter().find(|(capped, _)| capped.as_str() == id.as_str())?.1
            }
            Spender::Job(id) => *self.jobs.get(id)?,
        };
        Some(caps).filter(|caps| !is_default(caps))
    }
}
