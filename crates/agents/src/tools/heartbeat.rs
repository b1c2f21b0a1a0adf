//! The tool by which a beat reports, where its text is private.

use cheliped_heartbeat::Response;
use cheliped_types::ToolEffect;
use cheliped_worker::{ToolError, ToolOutput};

use super::{GatewayTool, Tools, TurnKind};
use crate::config::VisibleReplies;
use crate::settings::Settings;
use crate::tasks::CallingRun;

impl GatewayTool for Response {
    const NAME: &str = "heartbeat_respond";
    const DESCRIPTION: &str = "Reports the result of this check. The last call counts.";

    fn is_useful(settings: &Settings, turn: TurnKind) -> bool {
        turn == TurnKind::Heartbeat
            && settings.config.messages.visible_replies == VisibleReplies::MessageTool
    }

    async fn run(self, _: &Tools, _: &CallingRun<'_>) -> Result<ToolOutput, ToolError> {
        let report = ToolEffect::Reported(serde_json::to_string(&self)?);
        Ok(ToolOutput::from("Recorded. End the turn now.").with_effect(report))
    }
}
