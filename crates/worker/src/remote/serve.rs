//! The gateway's side: doing for a remote turn what it would do in process.

use std::sync::Arc;

use cheliped_types::FailureKind;
use futures::{StreamExt, stream};
use serde::Serialize;

use super::Answer;
use super::wire::{Ask, Blob, Setup, line};
use crate::prompt::Carried;
use crate::tools::{Action, Program, contained, toolset};
use crate::{
    Host, HostError, ModelError, ModelRequest, ToolContext, ToolError, ToolOutput, Turn, Verdict,
    Worker,
};

fn one(message: impl Serialize) -> Answer {
    stream::iter([Ok(line(&message))]).boxed()
}

fn not_offered() -> ToolError {
    ToolError::new("there is no tool of that name, or this turn may not use it")
}

impl Worker {
    #[doc(hidden)]
    pub async fn setup(&self, turn: &Turn, host: &dyn Host) -> Setup {
        let provider = |keys: &Vec<Arc<dyn crate::Model>>| {
            (keys.len(), keys.first().map(|key| key.catalog().to_vec()).unwrap_or_default())
        };
        Setup {
            config: self.config.clone(),
            providers: self
                .providers
                .iter()
                .map(|(name, keys)| (name.clone(), provider(keys)))
                .collect(),
            tools: self.tools.specs().collect(),
            host_tools: host.tools().to_vec(),
            sources: self.tools.sources().keys().cloned().collect(),
            has_hooks: !self.hooks.is_empty(),
            carried: Carried::gather(self, turn).await,
        }
    }

    /// The worker is held to the turn's models and to its tool policy here too.
    #[doc(hidden)]
    pub async fn serve(&self, turn: &Turn, host: &dyn Host, ask: Ask) -> Result<Answer, HostError> {
        let context = &ToolContext::of(self, turn, host);
        let own = |name: &str| self.tools.get(name, &context.policy).ok_or_else(not_offered);
        let is_hosted = |name: &str| {
            context.policy.allows(name, "") && host.tools().iter().any(|tool| &*tool.name == name)
        };
        Ok(match ask {
            Ask::Transcript(range) => one(host.transcript(range).await?),
            Ask::HasSteering => one(host.has_steering().await?),
            Ask::TakeSteering => one(host.take_steering().await?),
            Ask::Blob(key) => one(host.blob(&key).await?.map(Blob)),
            Ask::PutFile(file) => one(host.put_file(&file).await?),
            Ask::HostTool(call) if is_hosted(&call.name) => {
                one(contained(host.call_tool(&call)).await)
            }
            Ask::HostTool(_) => one(Err::<(), _>(not_offered())),
            Ask::StartTask(call) => one(host.start_task(&call).await),
            Ask::Approval(request) => one(host.approval(&request).await?),
            Ask::Models => one(host.models().await?),
            Ask::Reserve(estimate) => one(host.reserve(&estimate).await?),
            Ask::Settle { call, used } => one(host.settle(call, used).await?),
            Ask::Model { provider, key, request } => {
                self.serve_model(host, &provider, key, &request).await?
            }
            Ask::Review { tool, args } => {
                one(contained(async { own(&tool)?.review_json(&args, context).await }).await)
            }
            Ask::Tool { tool, args } => {
                one(contained(async { own(&tool)?.call_json(&args, context).await }).await)
            }
            Ask::Toolset { source } => match self.tools.sources().get(&source) {
                Some(source) => one(toolset(source.as_ref()).await),
                None => one(crate::Toolset::default()),
            },
            Ask::SourceTool { source, tool, args } => {
                one(self.serve_source(&source, Action::Call(tool.into()), &args, context).await)
            }
            Ask::Login { source, step } => {
                one(self.serve_source(&source, Action::Login(step), "{}", context).await)
            }
            Ask::BeforeTurn(mut start) => {
                self.hooks.before_turn(context, &mut start).await;
                one(start)
            }
            Ask::AfterTurn(outcome) => {
                self.hooks.after_turn(context, &outcome).await;
                one(())
            }
            Ask::BeforeTool(mut call) => {
                let verdict = match self.hooks.before_tool(context, &mut call).await {
                    Ok(asked) => asked
                        .into_iter()
                        .next()
                        .map_or(Verdict::Allow, |asked| Verdict::Ask(asked.reason)),
                    Err(error) => Verdict::Deny(error.message),
                };
                one((verdict, call.arguments))
            }
            Ask::AfterTool(call, mut result) => {
                self.hooks.after_tool(context, &call, &mut result).await;
                one(result)
            }
            Ask::BeforeWrite(mut message) => {
                self.hooks.before_write(&turn.session, &mut message).await;
                one(message)
            }
        })
    }

    async fn serve_model(
        &self,
        host: &dyn Host,
        provider: &str,
        key: usize,
        request: &ModelRequest,
    ) -> Result<Answer, HostError> {
        let is_chosen = host.models().await?.iter().any(|model| {
            model.provider == provider
                && self.model_info(model).is_some_and(|info| info.id == request.model.id)
        });
        let started =
            match self.providers.get(provider).and_then(|keys| keys.get(key)).filter(|_| is_chosen)
            {
                Some(model) => model.stream(request).await,
                // Its session may have chosen another a moment ago, which the retry finds out.
                None => Err(ModelError::new(
                    FailureKind::Unreachable,
                    "it is not one of this run's models",
                )),
            };
        let events = started.unwrap_or_else(|error| stream::iter([Err(error)]).boxed());
        Ok(events.map(|event| Ok(line(&event))).boxed())
    }

    async fn serve_source(
        &self,
        name: &str,
        action: Action,
        args: &str,
        context: &ToolContext,
    ) -> Result<ToolOutput, ToolError> {
        let source = self.tools.sources().get(name).ok_or_else(not_offered)?;
        let program = Program { name: name.into(), about: String::new(), source: source.clone() };
        let members = program.members(&*toolset(source.as_ref()).await, &context.policy);
        let member =
            members.into_iter().find(|member| member.action == action).ok_or_else(not_offered)?;
        contained(crate::DynTool::call_json(&member, args, context)).await
    }
}
