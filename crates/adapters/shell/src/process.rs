//! The tool that follows background commands.

use std::sync::Arc;
use std::time::Duration;

use cheliped_plugin::{Tool, ToolContext, ToolError, ToolOutput};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::run::{Input, Runner};

const MAX_POLL_MS: u64 = 30_000;

pub(crate) struct Process(pub(crate) Arc<Runner>);

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Args {
    action: Action,
    session_id: Option<String>,
    /// poll: ms to wait for the exit
    timeout: Option<u64>,
    /// log: lines to skip
    offset: Option<usize>,
    limit: Option<usize>,
    /// write: text for stdin
    data: Option<String>,
    eof: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    List,
    Poll,
    Log,
    Write,
    Kill,
    Clear,
    Remove,
}

impl Tool for Process {
    const NAME: &str = "process";
    const DESCRIPTION: &str = "Manages exec's background commands. poll returns new output.";
    type Args = Args;

    async fn call(&self, args: Args, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        let pool = self.0.pool();
        let jobs = pool.background.of(&context.session, &context.principal);
        let job = jobs.iter().find(|job| Some(&job.id) == args.session_id.as_ref());
        let text = match (args.action, job) {
            (Action::List, _) if jobs.is_empty() => "There are no background commands.".into(),
            (Action::List, _) => jobs.iter().map(|job| job.summary() + "\n").collect(),
            (_, None) => return Err(ToolError::new("give a sessionId that `list` shows")),
            (Action::Poll, Some(job)) => {
                let wait = Duration::from_millis(args.timeout.unwrap_or(0).min(MAX_POLL_MS));
                job.poll(wait).await.to_string()
            }
            (Action::Log, Some(job)) => job.log(args.offset, args.limit).to_string(),
            (Action::Write, Some(job)) => {
                let data = args.data.unwrap_or_default();
                job.write(Input { data, eof: args.eof == Some(true) }).await?;
                "Written.".into()
            }
            (Action::Kill, Some(job)) => job.kill().await.to_string(),
            (Action::Clear, Some(job)) if job.ended_at().is_none() => {
                return Err(ToolError::new("it is still running; `remove` kills it too"));
            }
            (Action::Clear | Action::Remove, Some(job)) => {
                job.kill().await;
                pool.background.forget(job);
                "Removed.".into()
            }
        };
        Ok(text.into())
    }
}
