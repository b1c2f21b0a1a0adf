//! One job's requests to the gateway.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use cheliped_types::{Backoff, Lease};
use cheliped_worker::{ToolError, ToolOutput};
use futures::StreamExt;
use serde::de::DeserializeOwned;
use tokio::time::sleep;

use crate::wire::{Ask, Post, Response, line};
use crate::{Answer, DispatchError, Dispatcher, Endpoint};

const BACKOFF: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(4));
const MAX_TRIES: u32 = 20;
pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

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

/// Sends a request once, and returns the only message of its answer.
pub(super) async fn request_once(
    dispatcher: &dyn Dispatcher,
    endpoint: Endpoint,
    token: &str,
    body: Bytes,
) -> Result<Bytes, DispatchError> {
    let mut answer = dispatcher.request(endpoint, token, body).await?;
    let message = answer.next().await;
    let message =
        message.ok_or_else(|| DispatchError::Unavailable("its answer broke off".into()))??;
    // A connection serves again only once its answer has been read to the end.
    answer.next().await;
    Ok(message)
}

/// Repeats a request that is safe to repeat until a gateway answers. Each try may take `timeout`.
pub(super) async fn request_with_retries(
    dispatcher: &dyn Dispatcher,
    endpoint: Endpoint,
    token: &str,
    body: Bytes,
    timeout: Duration,
) -> Result<Bytes, DispatchError> {
    let mut retries = 0;
    loop {
        let request = request_once(dispatcher, endpoint, token, body.clone());
        let silence = |_| Err(DispatchError::Unavailable("it did not answer in time".into()));
        match tokio::time::timeout(timeout, request).await.unwrap_or_else(silence) {
            Err(DispatchError::Unavailable(_)) if retries + 1 < MAX_TRIES => {}
            result => return result,
        }
        sleep(BACKOFF.delay(retries)).await;
        retries += 1;
    }
}

impl Link {
    fn body(&self, post: Post) -> Bytes {
        line(&Response { lease: self.lease.clone(), post })
    }

    pub(super) async fn open(&self, post: Post) -> Result<Answer, DispatchError> {
        self.dispatcher.request(Endpoint::Response, &self.token, self.body(post)).await
    }

    /// Posts what is safe to repeat, until a gateway answers. Each try may take `timeout`.
    pub(super) async fn post<T: DeserializeOwned>(
        &self,
        post: Post,
        timeout: Duration,
    ) -> Result<T, DispatchError> {
        let body = self.body(post);
        let request =
            request_with_retries(&*self.dispatcher, Endpoint::Response, &self.token, body, timeout);
        decode(&request.await?)
    }

    /// Posts what must not be repeated, or need not be.
    pub(super) async fn post_once<T: DeserializeOwned>(
        &self,
        post: Post,
    ) -> Result<T, DispatchError> {
        let body = self.body(post);
        decode(&request_once(&*self.dispatcher, Endpoint::Response, &self.token, body).await?)
    }

    /// Asks what is safe to repeat.
    pub(super) async fn ask<T: DeserializeOwned>(&self, ask: Ask) -> Result<T, DispatchError> {
        self.post(Post::Ask(ask.into()), REQUEST_TIMEOUT).await
    }

    /// Calls a tool, which must not run twice.
    pub(super) async fn call(&self, ask: Ask) -> Result<ToolOutput, ToolError> {
        let result = self.post_once(Post::Ask(ask.into())).await;
        result.map_err(|error| ToolError::new(format!("its outcome is unknown: {error}")))?
    }
}
