//! `agent`: a pipeline in which each step takes the result of the one before.
//!
//! Only the last step writes, in one transaction, so a refusal at any step leaves nothing to undo.

mod admission;
mod content;
mod preflight;
mod response;
mod routing;

use cheliped_protocol::wire::{AgentParams, AgentResponse, Error};

#[cfg(feature = "server")]
pub(crate) use self::response::{first, second};
use super::Handler;
use super::submit::Submitted;
use crate::caller::Caller;
use crate::core::Core;

pub(crate) async fn admit(
    core: &Core,
    caller: &Caller,
    params: AgentParams,
) -> Result<Submitted, Error> {
    let checked = preflight::check(params, caller)?;
    let routed = routing::route(checked, core).await?;
    let ready = content::prepare(routed, core, caller).await?;
    admission::admit(ready, core, caller).await
}

impl Handler for AgentParams {
    async fn handle(self, core: &Core, caller: &Caller) -> Result<AgentResponse, Error> {
        response::first(core, admit(core, caller, self).await?).await
    }
}
