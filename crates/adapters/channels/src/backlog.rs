//! What a poll has brought and the inbox does not have yet: chats side by side, and each in order.

use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::{FuturesUnordered, StreamExt};
use tokio::time::timeout;

use crate::turns::{Turn, Turns};

const WIND_UP: Duration = Duration::from_secs(1);

pub(crate) struct Backlog<'a, T, E> {
    turns: &'a Turns,
    steps: FuturesUnordered<BoxFuture<'a, (Result<T, E>, Turn<'a>)>>,
    /// A step that has failed keeps its turn, so that nothing overtakes it.
    failed: Vec<Turn<'a>>,
}

impl<'a, T: Send, E: Send> Backlog<'a, T, E> {
    pub(crate) fn new(turns: &'a Turns) -> Self {
        Self { turns, steps: FuturesUnordered::new(), failed: Vec::new() }
    }

    /// Takes `step` after the earlier ones of `chat`, or without one after all earlier steps.
    pub(crate) fn push(
        &mut self,
        chat: Option<&str>,
        step: impl Future<Output = Result<T, E>> + Send + 'a,
    ) {
        let turn = self.turns.take_in(chat);
        self.steps.push(Box::pin(async move {
            turn.wait().await;
            (step.await, turn)
        }));
    }

    #[cfg(feature = "matrix")]
    pub(crate) fn len(&self) -> usize {
        self.steps.len()
    }

    /// The outcome of the next step that ends. Cancel-safe.
    pub(crate) async fn next(&mut self) -> Option<Result<T, E>> {
        let (result, turn) = self.steps.next().await?;
        self.failed.extend(result.is_err().then_some(turn));
        Some(result)
    }

    /// Gives the other chats a moment, so that one which fails each time does not silence them.
    pub(crate) async fn wind_up(mut self) {
        let _ = timeout(WIND_UP, async { while self.next().await.is_some() {} }).await;
    }
}
