//! Budgeting for the tools that make images and speech.

use cheliped_types::{ToolCall, ToolResult, Usage};

use super::Agent;
use crate::halt::Halt;

impl Agent<'_> {
    /// If `call` makes an image or speech, reserves what that costs and returns it.
    pub(super) async fn reserve_media(&mut self, call: &ToolCall) -> Result<Option<Usage>, Halt> {
        let spec = self.tools.iter().find(|spec| *spec.name == call.name);
        let Some(model) = spec.and_then(|spec| spec.media_model()) else { return Ok(None) };
        let Some(usage) = model.usage(&call.arguments) else { return Ok(None) };
        self.chain.reserve(usage, model.missing_price()).await?;
        Ok(Some(usage))
    }

    /// Spends what was `reserved`, unless the call failed. A call that was stopped may be billed.
    pub(super) async fn settle_media(
        &mut self,
        reserved: Option<Usage>,
        result: &ToolResult,
    ) -> Result<(), Halt> {
        let Some(usage) = reserved else { return Ok(()) };
        let is_billed = !result.is_error || self.context.cancellation.is_cancelled();
        self.chain.settle(if is_billed { usage } else { Usage::default() }).await
    }
}
