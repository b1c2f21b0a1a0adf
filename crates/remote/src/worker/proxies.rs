//! The gateway's models, tools and hooks, as a remote worker has them for one job.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use cheliped_plugin::{
    Clearance, DynTool, Hooks, LoginStep, MediaPrices, Model, ModelError, ModelInfo, ModelRequest,
    ModelStream, NamedSource, OutputFile, Part, ToolContext, ToolError, ToolOutput, ToolSource,
    ToolSpec, Toolset, Transcriber, TurnStart, Verdict,
};
use cheliped_sessions::SessionKey;
use cheliped_store::BoxError;
use cheliped_types::{FailureKind, Message, ToolCall, ToolResult, TurnOutcome};
use cheliped_worker::Worker;
use futures::StreamExt;
use serde::de::DeserializeOwned;

use super::link::{Link, decode};
use crate::DispatchError;
use crate::wire::{Ask, Post, Setup};

/// Stands for the gateway's plugins in the log, and in the refusals of their hooks.
const GATEWAY: &str = "the gateway";

/// Combines `own` with what the gateway lends for one job.
pub(super) fn worker_for_job(own: &Worker, setup: Setup, link: &Link) -> Worker {
    let mut lent = Worker::default();
    lent.configure(setup.config);
    for (provider, (keys, catalog)) in setup.providers {
        let catalog = Arc::<[_]>::from(catalog);
        for key in 0..keys {
            let link = link.clone();
            let model =
                LentModel { link, provider: provider.clone(), key, catalog: catalog.clone() };
            lent.add_model(&provider, model);
        }
    }
    for (spec, plugin) in setup.tools {
        lent.add_part(&plugin, Part::Tool(Arc::new(LentTool { link: link.clone(), spec })));
    }
    for name in setup.sources {
        let source = Arc::new(LentSource { link: link.clone(), source: name.clone() });
        lent.add_part(GATEWAY, Part::ToolSource(NamedSource::new(&name, source)));
    }
    for (number, prices) in setup.transcribers.into_iter().enumerate() {
        lent.add_transcriber(LentTranscriber { link: link.clone(), number, prices });
    }
    if setup.has_hooks {
        lent.add_part(GATEWAY, Part::Hooks(Arc::new(link.clone())));
    }
    own.with_borrowed(lent, setup.carried)
}

struct LentTranscriber {
    link: Link,
    number: usize,
    prices: Option<MediaPrices>,
}

#[async_trait]
impl Transcriber for LentTranscriber {
    async fn transcribe(&self, recording: &OutputFile) -> Result<String, ModelError> {
        let ask = Ask::Transcribe(self.number, recording.clone());
        let heard = self.link.post_once(Post::Ask(ask.into())).await;
        heard.map_err(|error| ModelError::new(FailureKind::Unreachable, error.to_string()))?
    }

    fn prices(&self) -> Option<MediaPrices> {
        self.prices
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

    async fn call_json(&self, args: &str, cx: &ToolContext) -> Result<ToolOutput, ToolError> {
        let ask = Ask::Tool { tool: self.spec.name.to_string(), args: args.into() };
        self.link.call(ask.within(cx)).await
    }

    async fn review_json(&self, args: &str, cx: &ToolContext) -> Result<Clearance, ToolError> {
        let ask = Ask::Review { tool: self.spec.name.to_string(), args: args.into() };
        self.link.ask(ask.within(cx)).await?
    }
}

struct LentSource {
    link: Link,
    source: String,
}

#[async_trait]
impl ToolSource for LentSource {
    async fn toolset(&self, _: &ToolContext) -> Arc<Toolset> {
        let listed = self.link.ask(Ask::Toolset { source: self.source.clone() }).await;
        Arc::new(listed.unwrap_or_else(|error| {
            let mut empty = Toolset::default();
            empty.problem = Some(error.to_string());
            empty
        }))
    }

    async fn call(
        &self,
        tool: &str,
        args: &str,
        cx: &ToolContext,
    ) -> Result<ToolOutput, ToolError> {
        let source = self.source.clone();
        let ask = Ask::SourceTool { source, tool: tool.into(), args: args.into() };
        self.link.call(ask.within(cx)).await
    }

    async fn login(&self, step: LoginStep, _: &ToolContext) -> Result<ToolOutput, ToolError> {
        self.link.call(Ask::Login { source: self.source.clone(), step }).await
    }
}

/// One call stands for all of the gateway's hooks, each of which has a limit of its own there.
const HOOKS_TIMEOUT: Duration = Duration::from_mins(15);
/// After this a gateway is taken to have frozen, and the next is asked.
const TRY_TIMEOUT: Duration = Duration::from_mins(1);

impl Link {
    async fn ask_hooks<T: DeserializeOwned>(&self, ask: Ask) -> Result<T, DispatchError> {
        self.post(Post::Ask(ask.into()), TRY_TIMEOUT).await
    }
}

#[async_trait]
impl Hooks for Link {
    fn timeout(&self) -> Duration {
        HOOKS_TIMEOUT
    }

    async fn before_turn(&self, _: &ToolContext, start: &mut TurnStart) -> Result<(), BoxError> {
        *start = self.ask_hooks(Ask::BeforeTurn(start.clone())).await?;
        Ok(())
    }

    async fn after_turn(&self, _: &ToolContext, outcome: &TurnOutcome) -> Result<(), BoxError> {
        Ok(self.ask_hooks(Ask::AfterTurn(outcome.clone())).await?)
    }

    async fn before_tool(
        &self,
        cx: &ToolContext,
        tool: &str,
        arguments: &mut String,
    ) -> Result<Verdict, BoxError> {
        let verdict;
        (verdict, *arguments) = self
            .ask_hooks(Ask::BeforeTool(ToolCall::new("", tool, &*arguments)).within(cx))
            .await?;
        Ok(verdict)
    }

    async fn after_tool(
        &self,
        cx: &ToolContext,
        call: &ToolCall,
        result: &mut ToolResult,
    ) -> Result<(), BoxError> {
        *result = self.ask_hooks(Ask::AfterTool(call.clone(), result.clone()).within(cx)).await?;
        Ok(())
    }

    async fn before_write(&self, _: &SessionKey, message: &mut Message) -> Result<(), BoxError> {
        *message = self.ask_hooks(Ask::BeforeWrite(message.clone())).await?;
        Ok(())
    }
}
