//! The I/O around the heartbeat's rules.
//!
//! Every node follows every agent's stored schedule. A compare-and-set starts a beat, and each later
//! step can be redone, so it does not matter which node takes it, or how many do.

mod driver;
mod erase;
mod target;
mod turn;

use std::collections::BTreeMap;
use std::sync::Arc;

use cheliped_admission::Draft;
use cheliped_heartbeat::{Cause, HeartbeatConfig, Schedule};
use cheliped_protocol::wire::{Error, HeartbeatEvent, HeartbeatInfo};
use cheliped_sessions::{AgentId, SessionKey, SystemEvent};
use cheliped_store::{Records, Table};
use cheliped_types::is_default;
use tokio::sync::Notify;

pub(crate) use self::driver::keep_beating;
pub(crate) use self::erase::erase;
use crate::agents::{Agent, Agents};
use crate::core::Core;
use crate::methods::{Refusal, store_failed};
use crate::{GatewayConfig, StartError};

/// The source of beats' runs, and their lane.
pub(crate) const HEARTBEAT: &str = "heartbeat";
/// The name of the session in which an agent's beats run.
const SESSION: &str = "internal:heartbeat";

pub(crate) struct Beats {
    /// By agent.
    schedules: Table<Schedule>,
    /// Has one value while all beats are switched off.
    off: Table<bool>,
    hearts: BTreeMap<String, Arc<Heart>>,
}

/// One agent's heartbeat. One that has no ticks can still be woken.
pub(crate) struct Heart {
    agent: AgentId,
    config: HeartbeatConfig,
    key: SessionKey,
    /// Its schedule, its run or its alert has changed.
    stirred: Notify,
}

impl Heart {
    fn new(config: &GatewayConfig, agents: &Agents, agent: &Agent) -> Result<Self, StartError> {
        let (entries, general) =
            (&config.agents.entries, config.agents.defaults.heartbeat.as_ref());
        let own = entries.get(&agent.id).and_then(|entry| entry.heartbeat.as_ref());
        let blocks =
            [(own, format!("agents.entries.{}", agent.id)), (general, "agents.defaults".into())];
        for (block, place) in blocks {
            let unknown =
                |name: &String| agents.get(name).err().map(|error| ("agentId", error.message));
            let mistake = block
                .and_then(|block| block.mistake().or(block.agent_id.as_ref().and_then(unknown)));
            if let Some((key, problem)) = mistake {
                return Err(StartError::config(format!("{place}.heartbeat.{key}"), problem));
            }
        }
        let has_ticks = match entries.values().any(|entry| entry.heartbeat.is_some()) {
            true => own.is_some(),
            false => general.is_some_and(|general| {
                general.agent_id.as_ref().is_none_or(|id| agent.id.answers_to(id.trim()))
            }),
        };
        let mut merged =
            own.cloned().unwrap_or_default().over(general.cloned().unwrap_or_default());
        if !has_ticks {
            merged.every = Some("0".into());
        }
        let named =
            agents.key(merged.session.as_deref().unwrap_or("main"), Some(agent.id.as_str()));
        // The general settings may name a session of one agent alone.
        let session =
            named.map_or_else(|_| config.session.main_key(&agent.id), |(_, session)| session);
        Ok(Self { agent: agent.id.clone(), config: merged, key: session, stirred: Notify::new() })
    }

    /// The session of ticks, and of wakes that name none.
    pub(crate) async fn session(&self, core: &Core) -> Result<SessionKey, Error> {
        Ok(core.session(self.key.as_str(), None).await?.1)
    }

    pub(crate) fn info(&self) -> HeartbeatInfo {
        let every_ms =
            self.config.interval().and_then(|every| u64::try_from(every.as_millis()).ok());
        let every = every_ms.map_or("disabled", |_| self.config.every.as_deref().unwrap_or("30m"));
        HeartbeatInfo::new(self.agent.as_str(), every_ms.is_some(), every, every_ms)
    }
}

impl Beats {
    pub(crate) fn new(
        config: &GatewayConfig,
        agents: &Agents,
        records: Arc<dyn Records>,
    ) -> Result<Self, StartError> {
        let heart = |agent: &Agent| {
            Ok((agent.id.to_string(), Arc::new(Heart::new(config, agents, agent)?)))
        };
        Ok(Self {
            hearts: agents.iter().map(heart).collect::<Result<_, StartError>>()?,
            schedules: Table::new(records.clone(), "heartbeats"),
            off: Table::new(records, "heartbeats-off"),
        })
    }

    /// In the order of the agents.
    pub(crate) fn hearts(&self) -> impl Iterator<Item = &Arc<Heart>> {
        self.hearts.values()
    }

    pub(crate) fn of(&self, agent: &str) -> Result<&Heart, Error> {
        let heart = self.hearts.get(agent).map(Arc::as_ref);
        heart.ok_or_else(|| Error::invalid(format!("the agent {agent} is no longer configured")))
    }

    pub(crate) fn stir(&self, agent: &str) {
        self.hearts.get(agent).inspect(|heart| heart.stirred.notify_one());
    }

    pub(crate) async fn schedule(&self, agent: &str) -> Result<Schedule, Error> {
        Ok(self.schedules.get(agent).await.map_err(store_failed)?.unwrap_or_default())
    }

    async fn change<T>(
        &self,
        agent: &str,
        mut change: impl FnMut(&mut Schedule) -> T,
    ) -> Result<T, Error> {
        let update = self.schedules.update(agent, |stored| {
            let result = change(stored.get_or_insert_default());
            stored.take_if(|schedule| is_default(schedule));
            result
        });
        update.await.map_err(store_failed)
    }

    pub(crate) async fn set_enabled(&self, enabled: bool) -> Result<(), Error> {
        self.off.update("all", |off| *off = (!enabled).then_some(true)).await.map_err(store_failed)
    }

    /// The latest event of any agent.
    pub(crate) async fn last(&self) -> Result<Option<HeartbeatEvent>, Error> {
        let schedules = self.schedules.all("").await.map_err(store_failed)?;
        let events = schedules.iter().filter_map(|schedule| Some(&schedule.last()?.event));
        Ok(events.max_by_key(|event| event.ts).cloned())
    }
}

/// Queues `event` for the next turn or beat of `session`.
pub(crate) async fn leave(
    core: &Core,
    session: &SessionKey,
    event: SystemEvent,
) -> Result<(), Error> {
    let push = |draft: &mut Draft| {
        draft.session_mut().events_mut().push(event.clone());
        Ok::<_, Refusal>(())
    };
    Ok(core.ledger.transact(session, push).await?)
}

/// Asks for a beat about `session`, and returns a number that only later beats exceed.
pub(crate) async fn wake(core: &Core, session: &SessionKey, cause: Cause) -> Result<u64, Error> {
    let now = core.clock.now();
    let number =
        core.beats.change(session.agent(), |schedule| schedule.wake(session, cause, now)).await;
    core.beats.stir(session.agent());
    number
}
