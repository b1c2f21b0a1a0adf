//! What the gateway says about itself, and `system-event`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use cheliped_protocol::wire::{
    AgentHealth, AgentModel, AgentSummary, AgentsList, AgentsListParams, Done, Error, Health,
    HealthParams, HeartbeatStatus, ModelChoice, ModelsList, ModelsListParams, RecentSession, Scope,
    SessionsStatus, SessionsSummary, Status, StatusParams, SystemEventParams,
};
use cheliped_sessions::{SessionQuery, SystemEvent};

use super::{Handler, input, store_failed};
use crate::caller::Caller;
use crate::core::Core;
use crate::{VERSION, beats, present};

const RECENT: usize = 5;

/// The part of `health` that needs no store.
pub(crate) fn liveness(core: &Core) -> Health {
    let status = super::channels::status(core, &None);
    let channels: BTreeMap<_, _> = status
        .channels
        .into_iter()
        .map(|(id, account)| (id, Done::new(account.connected)))
        .collect();
    Health::new(
        true,
        status.ts,
        0_u64,
        channels,
        status.channel_order,
        status.channel_labels,
        core.beats
            .of(core.agents.first().as_str())
            .ok()
            .and_then(|heart| heart.info().every_ms)
            .unwrap_or(0)
            / 1000,
        core.agents.first().as_str(),
    )
}

async fn summaries(core: &Core, recent: usize) -> Result<Vec<SessionsSummary>, Error> {
    let agents: Vec<_> = core.agents.iter().map(|agent| agent.id.to_string()).collect();
    let mut summaries = Vec::new();
    for agent in agents {
        let mut query = SessionQuery::first(recent);
        query.agent = Some(agent.clone());
        let (page, now) =
            (core.store.list_sessions(query).await.map_err(store_failed)?, core.clock.now());
        let recent = page.sessions.iter().map(|(key, entry)| {
            RecentSession::new(
                key.wire_name(),
                entry.updated_at,
                now.millis_since(entry.updated_at),
            )
        });
        summaries.push(SessionsSummary::new(
            &agent,
            format!("agent:{agent}:"),
            page.total,
            recent.collect::<Vec<_>>(),
        ));
    }
    Ok(summaries)
}

impl Handler for HealthParams {
    async fn handle(self, core: &Core, caller: &Caller) -> Result<Health, Error> {
        let mut health = liveness(core);
        let summaries = summaries(core, if caller.has(&Scope::READ) { RECENT } else { 0 }).await?;
        for (agent, sessions) in core.agents.iter().zip(summaries) {
            let is_default = agent.id == *core.agents.first();
            if is_default {
                health.sessions = Some(sessions.clone());
            }
            health.agents.push(AgentHealth::new(
                agent.id.as_str(),
                is_default,
                core.beats.of(agent.id.as_str())?.info(),
                sessions,
            ));
        }
        health.duration_ms = core.clock.now().millis_since(health.ts);
        Ok(health)
    }
}

impl Handler for StatusParams {
    async fn handle(self, core: &Core, _: &Caller) -> Result<Status, Error> {
        let by_agent = summaries(core, RECENT).await?;
        let count: usize = by_agent.iter().map(|summary| summary.count).sum();
        let mut recent: Vec<_> =
            by_agent.iter().flat_map(|summary| summary.recent.clone()).collect();
        recent.sort_by_key(|session| Reverse(session.updated_at));
        recent.truncate(RECENT);

        let first = core.agents.first().as_str();
        let heartbeats: Vec<_> = core.beats.hearts().map(|heart| heart.info()).collect();
        let sessions = SessionsStatus::new(
            count,
            present::resolved(core.agents.get(first)?.model(None)),
            recent,
            by_agent,
        );
        Ok(Status::new(
            VERSION,
            std::process::id(),
            HeartbeatStatus::new(first, heartbeats),
            sessions,
        ))
    }
}

impl Handler for AgentsListParams {
    async fn handle(self, core: &Core, _: &Caller) -> Result<AgentsList, Error> {
        let agents = core.agents.iter().map(|agent| {
            let model = agent.model(None).map(|model| AgentModel::new(model.to_string()));
            AgentSummary::new(agent.id.as_str())
                .name(agent.name.clone())
                .workspace(agent.workspace.clone())
                .model(model)
        });
        Ok(AgentsList::new(
            core.agents.first().as_str(),
            "main",
            core.config.session.scope.as_str(),
            agents.collect::<Vec<_>>(),
        ))
    }
}

impl Handler for ModelsListParams {
    async fn handle(self, core: &Core, _: &Caller) -> Result<ModelsList, Error> {
        let models = core.worker.catalog().map(|(provider, info)| {
            ModelChoice::new(
                &info.id,
                info.name.as_ref().unwrap_or(&info.id),
                provider,
                info.window(),
                info.reasoning,
            )
        });
        Ok(ModelsList::new(models.collect::<Vec<_>>()))
    }
}

impl Handler for SystemEventParams {
    async fn handle(self, core: &Core, _: &Caller) -> Result<Done, Error> {
        let text = input::message(&self.text)?;
        if text.is_empty() {
            return Err(Error::invalid("text must not be empty"));
        }
        let (_, key) =
            core.session(input::given(&self.session_key).unwrap_or("main"), None).await?;
        beats::leave(core, &key, SystemEvent::new(text, core.clock.now())).await?;
        Ok(Done::new(true))
    }
}
