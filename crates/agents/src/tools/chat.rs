//! Tools for the conversation that the run is in.

use cheliped_types::{Button, ToolEffect};
use cheliped_worker::{ToolError, ToolOutput};
use schemars::JsonSchema;
use serde::Deserialize;

use super::sessions::{self, HistoryQuery};
use super::{GatewayTool, Tools};
use crate::tasks::CallingRun;

const MAX_OPTIONS: usize = 20;

#[derive(Deserialize, JsonSchema)]
pub(super) struct AskUserQuestion {
    question: String,
    options: Vec<String>,
}

impl GatewayTool for AskUserQuestion {
    const NAME: &str = "AskUserQuestion";
    const DESCRIPTION: &str =
        "Asks the user to choose, and ends the turn. Their next message is the answer.";

    async fn run(self, _: &Tools, _: &CallingRun<'_>) -> Result<ToolOutput, ToolError> {
        if self.question.trim().is_empty() || self.options.len() > MAX_OPTIONS {
            return Err(ToolError::new(format!(
                "give a question, and at most {MAX_OPTIONS} options"
            )));
        }
        let button = |(number, option): (u8, &String)| {
            Button::new(option.trim(), format!("{number}. {}", option.trim()))
        };
        let buttons = Vec::from_iter((1..).zip(&self.options).map(button));
        let list = Vec::from_iter(buttons.iter().map(|button| button.text.as_str())).join("\n");
        let mut output = ToolOutput::from("Asked.").with_effect(ToolEffect::Offered(buttons));
        output.answer = Some(format!("{}\n\n{list}", self.question.trim()).trim_end().into());
        Ok(output)
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct GetChannelHistory {
    /// 50 by default, at most 100.
    limit: Option<usize>,
    /// From the page before.
    before: Option<u64>,
}

impl GatewayTool for GetChannelHistory {
    const NAME: &str = "GetChannelHistory";
    const DESCRIPTION: &str =
        "Shows this conversation's messages, also those that were summarized.";

    async fn run(self, tools: &Tools, calling: &CallingRun<'_>) -> Result<ToolOutput, ToolError> {
        let query = HistoryQuery { limit: self.limit, before: self.before, include_tools: false };
        sessions::page(tools, calling, &calling.attempt.run().session, query).await
    }
}
