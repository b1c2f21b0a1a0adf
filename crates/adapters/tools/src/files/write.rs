use cheliped_plugin::{ToolError, ToolOutput};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Call, Scope};

#[derive(Deserialize, JsonSchema)]
pub(super) struct Write {
    #[serde(alias = "file_path")]
    path: String,
    content: String,
}

impl Call for Write {
    const NAME: &str = "write";
    const DESCRIPTION: &str = "Creates or replaces a file, and makes its folders.";

    fn run(self, scope: &Scope) -> Result<ToolOutput, ToolError> {
        let Self { path, content } = self;
        if path.ends_with('/') {
            return Err(ToolError::new(format!("{path} names a folder")));
        }
        scope.write(&path, |place| place.replace(content.as_bytes()))?;
        Ok(format!("Wrote {} bytes to {path}.", content.len()).into())
    }
}
