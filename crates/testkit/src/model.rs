use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use cheliped_plugin::{Model, ModelError, ModelEvent, ModelInfo, ModelRequest, ModelStream};
use cheliped_types::{FailureKind, StopReason, ToolCall, Usage};
use futures::{StreamExt, stream};
use parking_lot::Mutex;

/// A model that answers as a function says, and remembers what it was asked. Clones share both.
#[derive(Clone)]
pub struct ScriptedModel {
    script: Arc<dyn Fn(&ModelRequest) -> Reply + Send + Sync>,
    requests: Arc<Mutex<Vec<ModelRequest>>>,
    catalog: Vec<ModelInfo>,
}

impl ScriptedModel {
    /// A provider of one model, `scripted`, that answers each request with `script`.
    pub fn new(script: impl Fn(&ModelRequest) -> Reply + Send + Sync + 'static) -> Self {
        Self {
            script: Arc::new(script),
            requests: Arc::default(),
            catalog: vec![ModelInfo::new("scripted")],
        }
    }

    /// Lists `models` instead.
    #[must_use]
    pub fn models(self, models: impl IntoIterator<Item = ModelInfo>) -> Self {
        Self { catalog: models.into_iter().collect(), ..self }
    }

    /// The requests so far, in order.
    pub fn requests(&self) -> Vec<ModelRequest> {
        self.requests.lock().clone()
    }
}

#[async_trait]
impl Model for ScriptedModel {
    async fn stream(&self, request: &ModelRequest) -> Result<ModelStream, ModelError> {
        self.requests.lock().push(request.clone());
        let Reply { mut steps, reason, usage } = (self.script)(request);
        steps.extend(
            [ModelEvent::Usage(usage), ModelEvent::Finished(reason)]
                .map(|event| Step::Event(Ok(event))),
        );
        let play = |step| async move {
            match step {
                Step::Event(event) => return Some(event),
                Step::Pause(time) => tokio::time::sleep(time).await,
            }
            None
        };
        Ok(stream::iter(steps).filter_map(play).boxed())
    }

    fn catalog(&self) -> &[ModelInfo] {
        &self.catalog
    }
}

impl fmt::Debug for ScriptedModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScriptedModel").field("catalog", &self.catalog).finish_non_exhaustive()
    }
}

/// One response of a [`ScriptedModel`], step by step. By default it uses 10 tokens in and 5 out.
#[derive(Debug, Clone)]
pub struct Reply {
    steps: Vec<Step>,
    reason: StopReason,
    usage: Usage,
}

#[derive(Debug, Clone)]
enum Step {
    Event(Result<ModelEvent, ModelError>),
    Pause(Duration),
}

impl Default for Reply {
    fn default() -> Self {
        Self { steps: Vec::new(), reason: StopReason::Stop, usage: Usage::new(10_u64, 5_u64) }
    }
}

impl Reply {
    /// A response that is `text`.
    pub fn text(text: impl Into<String>) -> Self {
        Self::default().say(text)
    }

    /// A call that fails with an error of the class `kind`.
    pub fn failure(kind: FailureKind) -> Self {
        Self::default().fail(ModelError::new(kind, format!("scripted {kind}")))
    }

    /// Then streams `text`.
    #[must_use]
    pub fn say(self, text: impl Into<String>) -> Self {
        self.event(ModelEvent::Text(text.into()))
    }

    /// Then calls the tool `name` with the JSON text `arguments`.
    #[must_use]
    pub fn call(self, name: &str, arguments: impl Into<String>) -> Self {
        let id = format!("call_{}", self.steps.len());
        self.event(ModelEvent::ToolCall(ToolCall::new(id, name, arguments)))
    }

    /// Then streams `event`.
    #[must_use]
    pub fn event(self, event: ModelEvent) -> Self {
        self.step(Step::Event(Ok(event)))
    }

    /// Then is silent for `time`.
    #[must_use]
    pub fn pause(self, time: Duration) -> Self {
        self.step(Step::Pause(time))
    }

    /// Then fails with `error`.
    #[must_use]
    pub fn fail(self, error: ModelError) -> Self {
        self.step(Step::Event(Err(error)))
    }

    /// Ends for `reason`.
    #[must_use]
    pub fn reason(self, reason: StopReason) -> Self {
        Self { reason, ..self }
    }

    /// Reports `usage`.
    #[must_use]
    pub fn usage(self, usage: Usage) -> Self {
        Self { usage, ..self }
    }

    fn step(mut self, step: Step) -> Self {
        self.steps.push(step);
        self
    }
}
