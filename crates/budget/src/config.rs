use std::collections::BTreeMap;

use cheliped_sessions::{AgentId, SessionKey};
use cheliped_types::{TenantUser, is_default, record};

record! {
    /// The `budgets` section of the configuration. Every cap that applies to a run must have room.
    #[derive(Default)]
    pub struct Budgets {} optional {
        /// The cap on all runs of a day together. By default there is none.
        daily: Cap,
        /// The cap on all runs of a calendar month together. By default there is none.
        monthly: Cap,
        /// The caps on the runs of single agents, by agent id.
        agents: BTreeMap<AgentId, Caps>,
        /// The caps on the runs of single jobs, by job id.
        jobs: BTreeMap<String, Caps>,
    }

    /// The caps on one spender.
    #[derive(Default, Copy)]
    pub struct Caps {} optional {
        /// The cap for each day. By default there is none.
        daily: Cap,
        /// The cap for each calendar month. By default there is none.
        monthly: Cap,
    }

    /// The most that may be used in a period.
    #[derive(Default, Copy)]
    pub struct Cap {} optional {
        /// The most tokens, read and written together. Unlimited by default.
        tokens: Option<u64>,
        /// The most US dollars. Unlimited by default. A model that has no price is refused under
        /// such a cap.
        usd: Option<f64>,
    }
}

/// A cap that is configured wrongly.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{setting}: {problem}")]
#[non_exhaustive]
pub struct BudgetError {
    /// The cap's path in the configuration.
    pub setting: String,
    /// What is wrong with the cap.
    pub problem: &'static str,
}

/// The rules that a [`Meter`](crate::Meter) follows.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Policy {
    /// The caps to enforce.
    pub budgets: Budgets,
    /// The zone in which days and months begin.
    pub zone: jiff::tz::TimeZone,
    /// If true, a settlement that is repeated on any node counts once, which costs each call a
    /// commit. Remote workers need that. Defaults to false.
    pub has_repeats: bool,
}

impl Policy {
    /// The caps of `budgets`, for days and months in `zone`.
    pub fn new(budgets: Budgets, zone: jiff::tz::TimeZone) -> Self {
        Self { budgets, zone, has_repeats: false }
    }
}

/// Whose spending is added up.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Spender {
    /// All runs.
    Everyone,
    /// The runs of one agent.
    Agent(AgentId),
    /// The runs of the job with this id.
    Job(String),
    /// The runs of all users of the tenant with this id.
    Tenant(String),
    /// The runs of one user of a tenant.
    User(TenantUser),
}

/// What the names of a tenant, or a user, and of all its users start with.
pub(crate) fn group_key(group: &SessionKey) -> String {
    format!("tenant:{}", group.rest())
}

impl Spender {
    /// The spender's name in reports: `all`, `agent:<id>`, `job:<id>`, `tenant:<id>/` or
    /// `tenant:<id>/<user>/`.
    pub fn key(&self) -> String {
        match self {
            Self::Everyone => "all".into(),
            Self::Agent(id) => format!("agent:{id}"),
            Self::Job(id) => format!("job:{id}"),
            Self::Tenant(id) => group_key(&SessionKey::of_tenant(id)),
            Self::User(user) => group_key(&SessionKey::of_user(user)),
        }
    }

    pub(crate) fn setting(&self) -> String {
        match self {
            Self::Everyone => "budgets".into(),
            Self::Agent(id) => format!("budgets.agents.{id}"),
            Self::Job(id) => format!("budgets.jobs.{id}"),
            Self::Tenant(_) => "the tenant's caps".into(),
            Self::User(_) => "the user's caps".into(),
        }
    }
}

impl Caps {
    /// Checks these caps, which are those on `spender`.
    ///
    /// # Errors
    ///
    /// Fails on the first cap whose dollars are negative or not a number.
    pub fn check(self, spender: &Spender) -> Result<(), BudgetError> {
        let wrong = self.in_dollars(spender, |usd| usd < 0.0 || usd.is_nan());
        wrong
            .map_or(Ok(()), |setting| Err(BudgetError { setting, problem: "it must be 0 or more" }))
    }

    /// The key of the first cap in dollars that `is_wanted` picks.
    pub(crate) fn in_dollars(
        self,
        spender: &Spender,
        is_wanted: fn(f64) -> bool,
    ) -> Option<String> {
        let periods = [("daily", self.daily), ("monthly", self.monthly)];
        let (period, _) = periods.into_iter().find(|(_, cap)| cap.usd.is_some_and(is_wanted))?;
        Some(format!("{}.{period}.usd", spender.setting()))
    }
}

impl Budgets {
    /// Checks the caps. `is_agent` says whether an agent exists.
    ///
    /// # Errors
    ///
    /// Fails on the first cap that names an unknown agent, or whose dollars are negative or not a
    /// number.
    pub fn check(&self, is_agent: impl Fn(&AgentId) -> bool) -> Result<(), BudgetError> {
        let capped_agents = self.agents.keys().map(|id| Spender::Agent(id.clone()));
        let capped_jobs = self.jobs.keys().map(|id| Spender::Job(id.clone()));
        for spender in [Spender::Everyone].into_iter().chain(capped_agents).chain(capped_jobs) {
            if let Spender::Agent(id) = &spender
                && !is_agent(id)
            {
                return Err(BudgetError {
                    setting: spender.setting(),
                    problem: "there is no such agent",
                });
            }
            self.of(&spender).unwrap_or_default().check(&spender)?;
        }
        Ok(())
    }

    /// Returns the key of a cap in dollars on `spender`, if there is one.
    pub fn dollar_cap(&self, spender: &Spender) -> Option<String> {
        self.of(spender)?.in_dollars(spender, |_| true)
    }

    /// The caps on `spender`, if there are any.
    pub fn of(&self, spender: &Spender) -> Option<Caps> {
        let caps = match spender {
            Spender::Everyone => Caps::new().daily(self.daily).monthly(self.monthly),
            Spender::Agent(id) => {
                *self.agents.iter().find(|(capped, _)| capped.as_str() == id.as_str())?.1
            }
            Spender::Job(id) => *self.jobs.get(id)?,
            Spender::Tenant(_) | Spender::User(_) => return None,
        };
        Some(caps).filter(|caps| !is_default(caps))
    }
}
