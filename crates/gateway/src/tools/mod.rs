//! The tools that need the gateway. A worker reaches them through its host.

mod chat;
#[cfg(feature = "cron")]
mod cron;
mod heartbeat;
mod message;
mod sessions;
mod subagents;

use cheliped_admission::Attempt;
use cheliped_types::{Principal, ToolCall, TurnSpec};
use cheliped_worker::{ToolError, ToolOutput, ToolSpec, parse_args};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

pub(crate) use self::message::sent_to;
use crate::GatewayConfig;
use crate::agents::Agent;
use crate::core::Core;

/// The run that calls a tool.
pub(crate) struct Calling<'a> {
    pub(crate) attempt: &'a Attempt,
    pub(crate) agent: &'a Agent,
    /// With what the request left open filled in.
    pub(crate) spec: &'a TurnSpec,
    pub(crate) principal: &'a Principal,
    /// The texts that this attempt has sent to the run's own chat.
    pub(crate) said: Mutex<Vec<String>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Setup<'a> {
    pub(crate) config: &'a GatewayConfig,
    pub(crate) has_channels: bool,
    pub(crate) has_gateway_tools: bool,
    pub(crate) is_beat: bool,
}

/// A tool's arguments, which also stand for the tool.
trait GatewayTool: DeserializeOwned + JsonSchema {
    const NAME: &str;
    const DESCRIPTION: &str;

    /// Whether it could do anything in such a gateway.
    fn is_useful(setup: Setup<'_>) -> bool {
        setup.has_gateway_tools
    }

    fn run(
        self,
        core: &Core,
        calling: &Calling<'_>,
    ) -> impl Future<Output = Result<ToolOutput, ToolError>> + Send;
}

macro_rules! tools {
    ($($(#[$when:meta])? $tool:ty,)*) => {
        pub(crate) fn specs(setup: Setup<'_>) -> Vec<ToolSpec> {
            let all = [$($(#[$when])? <$tool>::is_useful(setup).then(|| ToolSpec::of::<$tool>(<$tool>::NAME, <$tool>::DESCRIPTION))),*];
            all.into_iter().flatten().collect()
        }

        pub(crate) async fn call(core: &Core, calling: &Calling<'_>, call: &ToolCall) -> Result<ToolOutput, ToolError> {
            match call.name.as_str() {
                $($(#[$when])? <$tool>::NAME => Box::pin(parse_args::<$tool>(&call.arguments)?.run(core, calling)).await,)*
                _ => Err(ToolError::new("the gateway has no tool of that name")),
            }
        }
    };
}

tools! {
    chat::AskUserQuestion,
    chat::GetChannelHistory,
    #[cfg(feature = "cron")]
    cron::Cron,
    message::Message,
    cheliped_heartbeat::Response,
    sessions::List,
    sessions::History,
    sessions::SendMessage,
    sessions::Status,
    subagents::SpawnAgent,
    subagents::Subagents,
    subagents::AgentsList,
}
