//! The tools that come with a turn, and that its client executes.

use std::time::Duration;

use async_trait::async_trait;
use cheliped_types::{ClientTool, Deferral, Resolver};
use serde::de::IgnoredAny;

use crate::{DynTool, ToolContext, ToolError, ToolOutput, ToolSpec, parse_args};

const WITHIN: Duration = Duration::from_hours(1);

pub(crate) struct Delegated(ToolSpec);

impl Delegated {
    pub(crate) fn new(tool: &ClientTool) -> Self {
        let mut parameters = tool.parameters.clone();
        // Clients leave it out for a tool without arguments, and providers insist on it.
        parameters.entry("type").or_insert("object".into());
        // Here a call only waits, which is safe to do again, and beside others.
        Self(ToolSpec::new(&tool.name, &tool.description, parameters.into()).read_only())
    }
}

#[async_trait]
impl DynTool for Delegated {
    fn spec(&self) -> ToolSpec {
        self.0.clone()
    }

    async fn call_json(&self, args: &str, _: &ToolContext) -> Result<ToolOutput, ToolError> {
        parse_args::<IgnoredAny>(args)?;
        let mut output = ToolOutput::default();
        output.deferral = Some(Deferral::new(WITHIN, Resolver::Client));
        Ok(output)
    }
}
