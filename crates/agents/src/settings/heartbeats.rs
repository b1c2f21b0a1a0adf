use cheliped_heartbeat::AgentHeartbeat;

use crate::config::GatewayConfig;
use crate::error::StartError;
use crate::roster::{Agent, Roster};

/// The heartbeat of `agent`. One that has no ticks can still be woken.
pub(super) fn of(
    config: &GatewayConfig,
    roster: &Roster,
    agent: &Agent,
) -> Result<AgentHeartbeat, StartError> {
    let entries = &config.agents.entries;
    let general = config.agents.defaults.heartbeat.as_ref();
    let own = entries.get(&agent.id).and_then(|entry| entry.heartbeat.as_ref());
    let blocks =
        [(own, format!("agents.entries.{}", agent.id)), (general, "agents.defaults".into())];
    for (block, place) in blocks {
        let unknown =
            |name: &String| roster.get(name).err().map(|error| ("agentId", error.to_string()));
        let mistake =
            block.and_then(|block| block.mistake().or(block.agent_id.as_ref().and_then(unknown)));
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
    let mut merged = own.cloned().unwrap_or_default().over(general.cloned().unwrap_or_default());
    if !has_ticks {
        merged.every = Some("0".into());
    }
    let named = roster.key(merged.session.as_deref().unwrap_or("main"), Some(agent.id.as_str()));
    // The general settings may name a session of one agent alone.
    let session = named.map_or_else(|_| config.session.main_key(&agent.id), |(_, session)| session);
    let heartbeat = AgentHeartbeat::new(agent.id.clone(), merged, session);
    Ok(heartbeat.zones(config.user_zone(), config.session.time_zone.clone()))
}
