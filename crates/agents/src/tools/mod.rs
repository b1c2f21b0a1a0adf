//! The tools that need sessions, chats or jobs. A worker reaches them through its host.

mod chat;
#[cfg(feature = "cron")]
mod cron;
mod heartbeat;
mod message;
mod sessions;
mod subagents;

use std::sync::Arc;

use cheliped_types::ToolCall;
use cheliped_worker::{ToolError, ToolOutput, ToolSpec, parse_args};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

#[cfg(feature = "cron")]
use crate::access::Access;
use crate::outbound::Outbound;
use crate::sessions::Sessions;
use crate::settings::Settings;
use crate::tasks::{CallingRun, Tasks};

pub(crate) struct Tools {
    pub(crate) settings: Arc<Settings>,
    pub(crate) sessions: Arc<Sessions>,
    pub(crate) tasks: Arc<Tasks>,
    pub(crate) outbound: Arc<Outbound>,
    #[cfg(feature = "cron")]
    pub(crate) access: Arc<Access>,
    #[cfg(feature = "cron")]
    pub(crate) scheduler: cheliped_cron::Scheduler,
}

/// Which kind of turn tools are offered to.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TurnKind {
    Ordinary,
    Heartbeat,
}

/// A tool's arguments, which also stand for the tool.
trait GatewayTool: DeserializeOwned + JsonSchema {
    const NAME: &str;
    const DESCRIPTION: &str;

    /// Whether the tool could do anything in such a turn.
    fn is_useful(settings: &Settings, _turn: TurnKind) -> bool {
        settings.has_gateway_tools
    }

    fn run(
        self,
        tools: &Tools,
        calling: &CallingRun<'_>,
    ) -> impl Future<Output = Result<ToolOutput, ToolError>> + Send;
}

macro_rules! tools {
    ($($(#[$when:meta])? $tool:ty,)*) => {
        impl Tools {
            pub(crate) fn specs(&self, turn: TurnKind) -> Vec<ToolSpec> {
                let all = [$(
                    $(#[$when])?
                    <$tool>::is_useful(&self.settings, turn)
                        .then(|| ToolSpec::of::<$tool>(<$tool>::NAME, <$tool>::DESCRIPTION))
                ),*];
                all.into_iter().flatten().collect()
            }

            pub(crate) async fn call(
                &self,
                calling: &CallingRun<'_>,
                call: &ToolCall,
            ) -> Result<ToolOutput, ToolError> {
                match call.name.as_str() {
                    $($(#[$when])? <$tool>::NAME => {
                        Box::pin(parse_args::<$tool>(&call.arguments)?.run(self, calling)).await
                    })*
                    _ => Err(ToolError::new("the gateway has no tool of that name")),
                }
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
