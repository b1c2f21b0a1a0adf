//! One job's way to the gateway, which is also its [`Host`].

use std::ops::Range;
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use cheliped_sessions::{Log, TranscriptEntry};
use cheliped_types::{
    ApprovalRequest, Attachment, Lease, Message, ModelRef, ToolCall, TurnEvent, Usage,
};
use futures::StreamExt;
use serde::de::DeserializeOwned;
use tokio::sync::{Mutex, mpsc};
use tokio::time::{sleep, timeout};

use super::wire::{Ask, Blob, Post, Response, line};
use super::{Answer, DispatchError, Dispatcher, Endpoint};
use crate::{
    Allowance, Approval, Host, HostError, Notifier, OutputFile, ToolError, ToolOutput, ToolSpec,
};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
const MAX_TRIES: u32 = 20;
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(super) struct Link {
    pub(super) dispatcher: Arc<dyn Dispatcher>,
    pub(super) lease: Lease,
    pub(super) token: Arc<str>,
}

pub(super) fn decode<T: DeserializeOwned>(message: &[u8]) -> Result<T, DispatchError> {
    serde_json::from_slice(message)
        .map_err(|error| DispatchError::Refused(format!("its answer cannot be read: {error}")))
}

/// The only message of the answer to `request`.
pub(super) async fn only<T: DeserializeOwned>(
    request: impl Future<Output = Result<Answer, DispatchError>>,
) -> Result<T, DispatchError> {
    let mut answer = request.await?;
    let message = answer
        .next()
        .await
        .ok_or_else(|| DispatchError::Unavailable("its answer broke off".into()))??;
    let value = decode(&message);
    // A connection serves again only once its answer has been read to the end.
    answer.next().await;
    value
}

/// Makes a request that is safe to repeat until a gateway answers, each time within `patience`.
pub(super) async fn insist<T, F>(
    patience: Duration,
    request: impl Fn() -> F,
) -> Result<T, DispatchError>
where
    F: Future<Output = Result<T, DispatchError>>,
{
    let (mut pause, mut tries) = (FIRST_PAUSE, 1);
    loop {
        let silence = || Err(DispatchError::Unavailable("it did not answer in time".into()));
        match timeout(patience, request()).await.unwrap_or_else(|_| silence()) {
            Err(DispatchError::Unavailable(_)) if tries < MAX_TRIES => sleep(pause).await,
            result => return result,
        }
        (pause, tries) = (LONGEST_PAUSE.min(2 * pause), tries + 1);
    }
}

impl Link {
    fn body(&self, post: Post) -> Bytes {
        line(&Response { lease: self.lease.clone(), post })
    }

    pub(super) async fn open(&self, post: Post) -> Result<Answer, DispatchError> {
        self.dispatcher.request(Endpoint::Response, &self.token, self.body(post)).await
    }

    pub(super) async fn post<T: DeserializeOwned>(
        &self,
        post: Post,
        patience: Duration,
    ) -> Result<T, DispatchError> {
        let body = self.body(post);
        insist(patience, || {
            only(self.dispatcher.request(Endpoint::Response, &self.token, body.clone()))
        })
        .await
    }

    /// For what is safe to repeat.
    pub(super) async fn ask<T: DeserializeOwned>(&self, ask: Ask) -> Result<T, DispatchError> {
        self.post(Post::Ask(ask.into()), PATIENCE).await
    }

    /// For a tool, which must not run twice.
    pub(super) async fn call(&self, ask: Ask) -> Result<ToolOutput, ToolError> {
        let result = only(self.open(Post::Ask(ask.into()))).await;
        result.map_err(|error| ToolError::new(format!("its outcome is unknown: {error}")))?
    }
}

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
    /// Held while a step is posted, so that steps keep their order.
    pub(super) steps: Mutex<u32>,
    pub(super) events: mpsc::Sender<TurnEvent>,
    /// Gone once the worker has stopped.
    pub(super) is_alive: Weak<()>,
}

#[async_trait]
impl Host for RemoteHost {
    async fn transcript(&self, range: Range<u64>) -> Result<Vec<TranscriptEntry>, HostError> {
        Ok(self.link.ask(Ask::Transcript(range)).await?)
    }

    async fn record(&self, messages: &[Message]) -> Result<Log, HostError> {
        let mut steps = self.steps.lock().await;
        *steps += 1;
        Ok(self
            .link
            .post(Post::Step { after: *steps - 1, messages: messages.to_vec() }, PATIENCE)
            .await?)
    }

    async fn has_steering(&self) -> Result<bool, HostError> {
        Ok(self.link.ask(Ask::HasSteering).await?)
    }

    async fn take_steering(&self) -> Result<Log, HostError> {
        Ok(self.link.ask(Ask::TakeSteering).await?)
    }

    async fn blob(&self, key: &str) -> Result<Option<Bytes>, HostError> {
        Ok(self.link.ask::<Option<Blob>>(Ask::Blob(key.into())).await?.map(|blob| blob.0))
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

    fn notifier(&self) -> Notifier {
        let (link, is_alive, runtime) =
            (self.link.clone(), self.is_alive.clone(), tokio::runtime::Handle::current());
        Notifier::new(move |text| {
            let link = link.clone();
            let notify = async move {
                if let Err(error) = link.post::<()>(Post::Notice(text), PATIENCE).await {
                    tracing::warn!(run = %link.lease.run, %error, "cannot leave a notice");
                }
            };
            is_alive.upgrade().map(|_| runtime.spawn(notify));
        })
    }

    async fn models(&self) -> Result<Vec<ModelRef>, HostError> {
        Ok(self.link.ask(Ask::Models).await?)
    }

    async fn reserve(&self, estimate: &crate::Estimate) -> Result<Allowance, HostError> {
        Ok(self.link.ask(Ask::Reserve(estimate.clone())).await?)
    }

    async fn settle(&self, call: u32, used: Usage) -> Result<(), HostError> {
        Ok(self.link.ask(Ask::Settle { call, used }).await?)
    }

    fn emit(&self, event: TurnEvent) {
        let _ = self.events.try_send(event);
    }
}
