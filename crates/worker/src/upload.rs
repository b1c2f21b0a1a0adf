use cheliped_plugin::catch_tool_panic;
use cheliped_types::ToolCall;
use serde_json::json;

use crate::{Clearance, OutputFile, ToolContext, ToolError, Worker};

const TOOL: &str = "UploadUserFile";

impl Worker {
    /// Reads the file at `path`, for a message that names it. The tool `UploadUserFile` reads it, so
    /// the same policy, hooks and confinement hold as if the model had called that.
    ///
    /// # Errors
    ///
    /// Fails if that tool is missing, is forbidden, needs approval, or cannot read the file.
    pub async fn upload(&self, path: &str, context: &ToolContext) -> Result<OutputFile, ToolError> {
        let tool = self
            .tools
            .get(TOOL, &context.policy)
            .ok_or_else(|| ToolError::new(format!("that needs the tool {TOOL}")))?;
        let mut call = ToolCall::new("media", TOOL, json!({ "file_path": path }).to_string());
        if !self.hooks.before_tool(context, &mut call).await?.is_empty()
            || catch_tool_panic(tool.review_json(&call.arguments, context)).await? != Clearance::Run
        {
            return Err(ToolError::new(format!("that needs approval; use {TOOL}")));
        }
        catch_tool_panic(tool.call_json(&call.arguments, context))
            .await?
            .files
            .pop()
            .ok_or_else(|| ToolError::new("there is no file"))
    }
}
