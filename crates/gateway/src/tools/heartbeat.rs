//! The tool by which a beat reports, where its text is private.

use cheliped_heartbeat::Response;
use cheliped_worker::{ToolError, ToolOutput};

use super::{Calling, GatewayTool, Setup};
use crate::VisibleReplies;
use crate::core::Core;

impl GatewayTool for Response {
    const NAME: &str = "heartbeat_respond";
    const DESCRIPTION: &str = "Reports the result of this check. The last call counts.";

    fn is_useful(setup: Setup<'_>) -> bool {
        setup.is_beat && setup.config.messages.visible_replies == VisibleReplies::MessageTool
    }

    /// The stored call is the report.
    async fn run(self, _: &Core, _: &Calling<'_>) -> Result<ToolOutput, ToolError> {
        Ok("Recorded. End the turn now.".into())
    }
}
