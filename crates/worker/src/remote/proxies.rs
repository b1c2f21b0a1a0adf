//! The gateway's models, tools and hooks, as a remote worker has them for one job.

use std::sync::Arc;

use async_trait::async_trait;
use cheliped_sessions::SessionKey;
use cheliped_store::BoxError;
use cheliped_types::{FailureKind, Message, ToolCall, ToolResult, TurnOutcome};
use futures::StreamExt;

use super::DispatchError;
use super::link::{Link, decode};
use super::wire::{Ask, Post, Setup};
use crate::{
    Clearance, DynTool, Hooks, LoginStep, Model, ModelError, ModelInfo, ModelRequest, ModelStream,
    ToolContext, ToolError, ToolOutput, ToolSource, ToolSpec, Toolset, TurnStart, Verdict, Worker,
    WorkerConfig,
};

impl Worker {
    /// This worker with what the gateway lends it. Its own tools stand in place of the gateway's.
    pub(super) fn for_job(&self, setup: Setup, link: &Link) -> Self {
        let mut worker = Self {
            config: WorkerConfig { skill_dirs: self.config.skill_dirs.clone(), ..setup.config },
            runtimes: self.runtimes.clone(),
            engine: self.engine.clone(),
            cooldowns: self.cooldowns.clone(),
            hooks: self.hooks.clone(),
            carried: Arc::new(setup.carried),
            ..Self::default()
        };
        for (provider, (keys, catalog)) in setup.providers {
            let catalog = Arc::<[_]>::from(catalog);
            for key in 0..keys {
                worker.add_model(
                    &provider,
                    LentModel {
                        link: link.clone(),
                        provider: provider.clone(),
                        key,
                        catalog: catalog.clone(),
                    },
                );
            }
        }
        for (spec, origin) in setup.tools {
            worker.tools.add(Arc::new(LentTool { link: link.clone(), spec }), &origin);
        }
        for source in setup.sources {
            worker
                .tools
                .add_source(&source.clone(), Arc::new(LentSource { link: link.clone(), source }));
        }
        worker.tools.extend(&self.tools);

        if setup.has_hooks {
            // Last, so that the gateway's guards see the arguments that will be used.
            worker.hooks.add("the gateway", Arc::new(link.clone()));
        }
        worker
    }
}

struct LentModel {
    link: Link,
    provider: String,
    key: usize,
    catalog: Arc<[ModelInfo]>,
}

#[async_trait]
impl Model for LentModel {
    async fn stream(&self, request: &ModelRequest) -> Result<ModelStream, ModelError> {
        let broken = |error: DispatchError| match error {
            // Another gateway may take the retry.
            DispatchError::Unavailable(_) => {
                ModelError::new(FailureKind::ServerError, error.to_string())
            }
            _ => ModelError::new(FailureKind::Unknown, error.to_string()),
        };
        let ask = Ask::Model {
            provider: self.provider.clone(),
            key: self.key,
            request: request.clone().into(),
        };
        let answer = self.link.open(Post::Ask(ask.into())).await.map_err(broken)?;
        Ok(answer.map(move |message| decode(&message.map_err(broken)?).map_err(broken)?).boxed())
    }

    fn catalog(&self) -> &[ModelInfo] {
        &self.catalog
    }
}

struct LentTool {
    link: Link,
    spec: ToolSpec,
}

#[async_trait]
impl DynTool for LentTool {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    async fn call_json(&self, args: &str, _: &ToolContext) -> Result<ToolOutput, ToolError> {
        self.link.call(Ask::Tool { tool: self.spec.name.to_string(), args: args.into() }).await
    }

    async fn review_json(&self, args: &str, _: &ToolContext) -> Result<Clearance, ToolError> {
        self.link.ask(Ask::Review { tool: self.spec.name.to_string(), args: args.into() }).await?
    }
}

struct LentSource {
    link: Link,
    source: String,
}

#[async_trait]
impl ToolSource for LentSource {
    async fn toolset(&self) -> Arc<Toolset> {
        let listed = self.link.ask(Ask::Toolset { source: self.source.clone() }).await;
        Arc::new(listed.unwrap_or_else(|error| Toolset {
            problem: Some(error.to_string()),
            ..Toolset::default()
        }))
    }

    async fn call(&self, tool: &str, args: &str, _: &ToolContext) -> Result<ToolOutput, ToolError> {
        self.link
            .call(Ask::SourceTool {
                source: self.source.clone(),
                tool: tool.into(),
                args: args.into(),
            })
            .await
    }

    async fn login(&self, step: LoginStep, _: &ToolContext) -> Result<ToolOutput, ToolError> {
        self.link.call(Ask::Login { source: self.source.clone(), step }).await
    }
}

#[async_trait]
impl Hooks for Link {
    async fn before_turn(&self, _: &ToolContext, start: &mut TurnStart) -> Result<(), BoxError> {
        *start = self.ask(Ask::BeforeTurn(start.clone())).await?;
        Ok(())
    }

    async fn after_turn(&self, _: &ToolContext, outcome: &TurnOutcome) -> Result<(), BoxError> {
        Ok(self.ask(Ask::AfterTurn(outcome.clone())).await?)
    }

    async fn before_tool(
        &self,
        _: &ToolContext,
        tool: &str,
        arguments: &mut String,
    ) -> Result<Verdict, BoxError> {
        let verdict;
        (verdict, *arguments) =
            self.ask(Ask::BeforeTool(ToolCall::new("", tool, &*arguments))).await?;
        Ok(verdict)
    }

    async fn after_tool(
        &self,
        _: &ToolContext,
        call: &ToolCall,
        result: &mut ToolResult,
    ) -> Result<(), BoxError> {
        *result = self.ask(Ask::AfterTool(call.clone(), result.clone())).await?;
        Ok(())
    }

    async fn before_write(&self, _: &SessionKey, message: &mut Message) -> Result<(), BoxError> {
        *message = self.ask(Ask::BeforeWrite(message.clone())).await?;
        Ok(())
    }
}
