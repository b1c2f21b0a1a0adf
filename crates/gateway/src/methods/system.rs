//! What the gateway says about itself, and `system-event`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use cheliped_agents::{Error, Sessions, Settings, input};
use cheliped_delivery::Receiver;
use cheliped_heartbeat::Heartbeats;
use cheliped_protocol::wire::{
    AgentHealth, AgentModel, AgentSummary, AgentsList, AgentsListParams, Done, Health,
    HealthParams, HeartbeatInfo, HeartbeatStatus, ModelsList, ModelsListParams, RecentSession,
    Scope, SessionsStatus, SessionsSummary, Status, StatusParams, SystemEventParams,
};
use cheliped_sessions::{AgentId, SessionQuery, SystemEvent};

use super::Handle;
use crate::caller::Caller;
use crate::{VERSION, present};

const RECENT: usize = 5;

pub(crate) struct SystemMethods {
    pub(super) settings: Arc<Settings>,
    pub(super) sessions: Arc<Sessions>,
    pub(super) heartbeats: Heartbeats,
    pub(super) receiver: Receiver,
}

impl SystemMethods {
    /// The part of `health` that needs no store.
    pub(crate) fn liveness(&self) -> Health {
        let status = super::channels::status(
            &self.settings.accounts,
            &self.receiver,
            self.sessions.now(),
            &None,
        );
        let channels: BTreeMap<_, _> = status
            .channels
            .into_iter()
            .map(|(id, account)| (id, Done::new().ok(account.connected)))
            .collect();
        Health::new(
            status.ts,
            0_u64,
            channels,
            status.channel_order,
            status.channel_labels,
            self.heartbeat_info(self.settings.roster.first()).every_ms.unwrap_or(0) / 1000,
            self.settings.roster.first().as_str(),
        )
    }

    fn heartbeat_info(&self, agent: &AgentId) -> HeartbeatInfo {
        let heartbeat = self.heartbeats.agent(agent.as_str());
        let config = heartbeat.as_ref().map(|heartbeat| &heartbeat.config);
        let interval = config.and_then(|config| config.interval());
        let every_ms = interval.and_then(|every| u64::try_from(every.as_millis()).ok());
        let written = config.and_then(|config| config.every.as_deref()).unwrap_or("30m");
        let every = every_ms.map_or("disabled", |_| written);
        HeartbeatInfo::new(agent.as_str(), every, every_ms).enabled(every_ms.is_some())
    }

    async fn summaries(&self, recent: usize) -> Result<Vec<SessionsSummary>, Error> {
        let agents: Vec<_> =
            self.settings.roster.iter().map(|agent| agent.id.to_string()).collect();
        let mut summaries = Vec::new();
        for agent in agents {
            let mut query = SessionQuery::first(recent);
            query.agent = Some(agent.clone());
            let page = self.sessions.store.list_sessions(query).await?;
            let now = self.sessions.now();
            let recent = page.sessions.iter().map(|(key, entry)| {
                RecentSession::new(
                    key.wire_name(),
                    entry.updated_at,
                    now.millis_since(entry.updated_at),
                )
                .model(self.settings.next_model(key, entry).map(|model| model.model))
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
}

#[async_trait]
impl Handle<HealthParams> for SystemMethods {
    async fn handle(&self, _: HealthParams, caller: &Caller) -> Result<Health, Error> {
        let mut health = self.liveness();
        let summaries = self.summaries(if caller.has(&Scope::READ) { RECENT } else { 0 }).await?;
        for (agent, sessions) in self.settings.roster.iter().zip(summaries) {
            let is_default = agent.id == *self.settings.roster.first();
            if is_default {
                health.sessions = Some(sessions.clone());
            }
            health.agents.push(
                AgentHealth::new(agent.id.as_str(), self.heartbeat_info(&agent.id), sessions)
                    .is_default(is_default),
            );
        }
        health.duration_ms = self.sessions.now().millis_since(health.ts);
        Ok(health)
    }
}

#[async_trait]
impl Handle<StatusParams> for SystemMethods {
    async fn handle(&self, _: StatusParams, _: &Caller) -> Result<Status, Error> {
        let by_agent = self.summaries(RECENT).await?;
        let count: usize = by_agent.iter().map(|summary| summary.count).sum();
        let mut recent: Vec<_> =
            by_agent.iter().flat_map(|summary| summary.recent.clone()).collect();
        recent.sort_by_key(|session| Reverse(session.updated_at));
        recent.truncate(RECENT);

        let first = self.settings.roster.first().as_str();
        let heartbeats: Vec<_> =
            self.settings.roster.iter().map(|agent| self.heartbeat_info(&agent.id)).collect();
        let sessions = SessionsStatus::new(
            count,
            present::resolved(self.settings.roster.get(first)?.model(None)),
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

#[async_trait]
impl Handle<AgentsListParams> for SystemMethods {
    async fn handle(&self, _: AgentsListParams, _: &Caller) -> Result<AgentsList, Error> {
        let agents = self.settings.roster.iter().map(|agent| {
            let model = agent.model(None).map(|model| AgentModel::new(model.to_string()));
            AgentSummary::new(agent.id.as_str())
                .name(agent.name.clone())
                .workspace(agent.workspace.clone())
                .model(model)
        });
        Ok(AgentsList::new(
            self.settings.roster.first().as_str(),
            "main",
            self.settings.config.session.scope.as_str(),
            agents.collect::<Vec<_>>(),
        ))
    }
}

#[async_trait]
impl Handle<ModelsListParams> for SystemMethods {
    async fn handle(&self, params: ModelsListParams, _: &Caller) -> Result<ModelsList, Error> {
        let mut models = cheliped_inspect::models(&self.settings);
        models.retain(|model| {
            params.provider.as_ref().is_none_or(|only| only.eq_ignore_ascii_case(&model.provider))
        });
        Ok(ModelsList::new(models))
    }
}

#[async_trait]
impl Handle<SystemEventParams> for SystemMethods {
    async fn handle(&self, params: SystemEventParams, _: &Caller) -> Result<Done, Error> {
        let text = input::message(&params.text)?;
        if text.is_empty() {
            return Err(Error::invalid("text must not be empty"));
        }
        let (_, key) =
            self.sessions.find(input::given(&params.session_key).unwrap_or("main"), None).await?;
        self.sessions.leave_event(&key, SystemEvent::new(text, self.sessions.now())).await?;
        Ok(Done::new())
    }
}
