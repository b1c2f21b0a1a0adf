//! The gateway as the [`Host`] of a remote turn.

use std::ops::Range;
use std::sync::Weak;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use cheliped_sessions::{Log, TranscriptEntry};
use cheliped_types::{
    ApprovalRequest, Attachment, CallKey, CallState, CallStep, Message, ModelRef, ToolCall,
    TurnEvent, Usage,
};
use cheliped_worker::{
    Allowance, Approval, Estimate, Host, HostError, Notifier, OutputFile, ToolError, ToolOutput,
    ToolSpec,
};
use serde::de::DeserializeOwned;
use tokio::sync::{Mutex, mpsc};

use super::link::{Link, REQUEST_TIMEOUT};
use crate::DispatchError;
use crate::wire::{Ask, Opening, Post};

impl From<DispatchError> for HostError {
    fn from(error: DispatchError) -> Self {
        match error {
            DispatchError::Fenced | DispatchError::Unauthorized => Self::Fenced,
            other => Self::Unavailable(other.into()),
        }
    }
}

pub(super) struct RemoteHost {
    pub(super) link: Link,
    pub(super) tools: Vec<ToolSpec>,
    pub(super) opening: parking_lot::Mutex<Opening>,
    /// Held while a step is posted, so that steps keep their order.
    pub(super) steps: Mutex<u32>,
    pub(super) events: mpsc::Sender<TurnEvent>,
    /// Gone once the worker has stopped.
    pub(super) is_alive: Weak<()>,
}

impl RemoteHost {
    async fn unless_known<T: DeserializeOwned>(
        &self,
        known: Option<T>,
        ask: Ask,
    ) -> Result<T, HostError> {
        match known {
            Some(answer) => Ok(answer),
            None => Ok(self.link.ask(ask).await?),
        }
    }
}

#[async_trait]
impl Host for RemoteHost {
    async fn transcript(&self, range: Range<u64>) -> Result<Vec<TranscriptEntry>, HostError> {
        let known = self.opening.lock().transcript.take_if(|(known, _)| *known == range);
        self.unless_known(known.map(|(_, entries)| entries), Ask::Transcript(range)).await
    }

    async fn record(&self, messages: &[Message]) -> Result<Log, HostError> {
        let mut steps = self.steps.lock().await;
        *steps += 1;
        *self.opening.lock() = Opening::default();
        Ok(self
            .link
            .post(Post::Step { after: *steps - 1, messages: messages.to_vec() }, REQUEST_TIMEOUT)
            .await?)
    }

    async fn has_steering(&self) -> Result<bool, HostError> {
        let known = self.opening.lock().has_steering.take();
        self.unless_known(known, Ask::HasSteering).await
    }

    async fn take_steering(&self) -> Result<Log, HostError> {
        Ok(self.link.ask(Ask::TakeSteering).await?)
    }

    async fn blob(&self, key: &str) -> Result<Option<Bytes>, HostError> {
        let encoded: Option<String> = self.link.ask(Ask::Blob(key.into())).await?;
        let bytes = encoded.map(|encoded| BASE64_STANDARD.decode(encoded)).transpose();
        Ok(bytes.map_err(|error| HostError::Unavailable(error.into()))?.map(Bytes::from))
    }

    async fn put_file(&self, file: &OutputFile) -> Result<Attachment, HostError> {
        Ok(self.link.ask(Ask::PutFile(file.clone())).await?)
    }

    fn tools(&self) -> &[ToolSpec] {
        &self.tools
    }

    async fn call_tool(&self, call: &ToolCall) -> Result<ToolOutput, ToolError> {
        self.link.call(Ask::HostTool(call.clone())).await
    }

    async fn start_task(&self, call: &ToolCall) -> Result<ToolOutput, ToolError> {
        self.link.call(Ask::StartTask(call.clone())).await
    }

    async fn approval(&self, request: &ApprovalRequest) -> Result<Approval, HostError> {
        Ok(self.link.ask(Ask::Approval(request.clone())).await?)
    }

    async fn advance(
        &self,
        calls: &[(CallKey, String)],
        step: &CallStep,
    ) -> Result<Vec<CallState>, HostError> {
        Ok(self.link.ask(Ask::Advance(calls.to_vec(), step.clone())).await?)
    }

    fn notifier(&self) -> Notifier {
        let link = self.link.clone();
        let is_alive = self.is_alive.clone();
        let runtime = tokio::runtime::Handle::current();
        Notifier::new(move |text| {
            let link = link.clone();
            let notify = async move {
                if let Err(error) = link.post::<()>(Post::Notice(text), REQUEST_TIMEOUT).await {
                    tracing::warn!(run = %link.lease.run, %error, "cannot leave a notice");
                }
            };
            is_alive.upgrade().map(|_| runtime.spawn(notify));
        })
    }

    async fn models(&self) -> Result<Vec<ModelRef>, HostError> {
        let known = self.opening.lock().models.clone();
        self.unless_known(known, Ask::Models).await
    }

    async fn reserve(&self, estimate: &Estimate) -> Result<Allowance, HostError> {
        *self.opening.lock() = Opening::default();
        Ok(self.link.ask(Ask::Reserve(estimate.clone())).await?)
    }

    async fn settle(&self, call: u32, used: Usage) -> Result<(), HostError> {
        Ok(self.link.ask(Ask::Settle { call, used }).await?)
    }

    fn emit(&self, event: TurnEvent) {
        let _ = self.events.try_send(event);
    }
}
