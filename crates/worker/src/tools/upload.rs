use cheliped_types::ToolCall;
use serde_json::json;

use super::run::contained;
use crate::{Clearance, OutputFile, ToolContext, ToolError, Worker};

const TOOL: &str = "UploadUserFile";

impl Worker {
    /// The file at `path`, for a message that names it. It is read by the tool `UploadUserFile`, so
    /// the same policy, hooks and confinement hold as if the model had called that.
    #[doc(hidden)]
    pub async fn upload(&self, path: &str, context: &ToolContext) -> Result<OutputFile, ToolError> {
        let tool = self
            .tools
            .get(TOOL, &context.policy)
            .ok_or_else(|| ToolError::new(format!("that needs the tool {TOOL}")))?;
        let mut call = ToolCall::new("media", TOOL, json!({ "file_path": path }).to_string());
        if !self.hooks.before_tool(context, &mut call).await?.is_empty()
            || contained(tool.review_json(&call.arguments, context)).await? != Clearance::Run
        {
            return Err(ToolError::new(format!("that needs approval; use {TOOL}")));
        }
        contained(tool.call_json(&call.arguments, context))
            .await?
            .files
            .pop()
            .ok_or_else(|| ToolError::new("there is no file"))
    }
}
