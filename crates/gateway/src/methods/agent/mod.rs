//! `agent`: a pipeline in which each step takes the result of the one before.
//!
//! Only the last step writes, in one transaction, so a refusal at any step leaves nothing to undo.

mod admission;
mod content;
mod preflight;
mod response;
mod routing;

use std::sync::Arc;

use async_trait::async_trait;
use cheliped_agents::{Error, Outbound, Sessions, Settings, Submitted, Submitter};
use cheliped_chats::Commands;
use cheliped_protocol::wire::{AgentParams, AgentResponse};

use super::Handle;
use crate::caller::Caller;

pub(crate) struct AgentMethods {
    pub(super) settings: Arc<Settings>,
    pub(super) sessions: Arc<Sessions>,
    pub(super) submitter: Arc<Submitter>,
    pub(super) outbound: Arc<Outbound>,
    pub(super) commands: Commands,
}

impl AgentMethods {
    pub(crate) async fn admit(
        &self,
        caller: &Caller,
        params: AgentParams,
    ) -> Result<Submitted, Error> {
        let checked = preflight::check(params, caller)?;
        let routed = routing::route(checked, self).await?;
        let ready = content::prepare(routed, self, caller).await?;
        admission::admit(ready, self).await
    }
}

#[async_trait]
impl Handle<AgentParams> for AgentMethods {
    async fn handle(&self, params: AgentParams, caller: &Caller) -> Result<AgentResponse, Error> {
        self.first_response(self.admit(caller, params).await?).await
    }
}
