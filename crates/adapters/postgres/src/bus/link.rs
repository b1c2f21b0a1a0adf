//! The task that keeps the bus's connection, and makes it again when it is lost.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use cheliped_store::{Bus, MemoryBus, Version};
use cheliped_types::Backoff;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::sleep;
use tokio_postgres::{AsyncMessage, Client, Connection, Socket, Statement};

use super::Queued;
use super::wire::{Assembler, Batch};
use crate::database::{Connector, within};
use crate::error::QueryError;

/// A connection that is quiet for this long is checked.
const QUIET: Duration = Duration::from_secs(5);
const RECONNECT: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(1));

/// Receives how the first attempt to listen went.
type Started = oneshot::Sender<Result<(), QueryError>>;

pub(super) struct Link {
    connector: Connector,
    local: Arc<MemoryBus>,
    closing: Arc<Notify>,
    /// Channels belong to the whole database, so each schema has its own, under a secret name.
    channel: String,
    /// Marks our own notifications, whose messages have been delivered here already.
    node: i64,
}

struct Progress {
    started: Option<Started>,
    /// How many times the link has tried to reconnect since it last listened.
    retries: u32,
}

impl Link {
    pub(super) fn new(
        connector: Connector,
        channel: String,
        local: Arc<MemoryBus>,
        closing: Arc<Notify>,
    ) -> Self {
        Self { connector, local, closing, channel, node: Version::fresh().into() }
    }

    pub(super) async fn run(self, mut queue: mpsc::Receiver<Queued>, started: Started) {
        let mut progress = Progress { started: Some(started), retries: 0 };
        while let Err(error) = self.serve(&mut queue, &mut progress).await {
            if let Some(started) = progress.started.take() {
                return drop(started.send(Err(error)));
            }
            if progress.retries == 0 {
                tracing::warn!(%error, "the bus has lost its connection, and will keep trying");
            }
            let pause = RECONNECT.delay(progress.retries);
            progress.retries = progress.retries.saturating_add(1);
            tokio::select! {
                () = sleep(pause) => {}
                () = self.closing.notified() => return,
                // They would be stale by the time they arrived. It ends when the store is dropped.
                () = async { while queue.recv().await.is_some() {} } => return,
            }
        }
    }

    /// Uses one connection until it fails, or the store is closed.
    async fn serve(
        &self,
        queue: &mut mpsc::Receiver<Queued>,
        progress: &mut Progress,
    ) -> Result<(), QueryError> {
        let Connector { config, tls, timeout, .. } = &self.connector;
        let (client, connection) = within(*timeout, config.connect(tls.clone())).await?;
        let send = async {
            let notify = within(*timeout, self.listen(&client)).await?;
            if let Some(started) = progress.started.take() {
                let _ = started.send(Ok(()));
            }
            if std::mem::take(&mut progress.retries) > 0 {
                tracing::info!("the bus is connected again");
            }
            while let Some(batch) = self.next_batch(queue).await {
                let parts = batch.into_parts(self.node);
                within(*timeout, client.execute(&notify, &[&self.channel, &parts])).await?;
            }
            Ok(())
        };
        tokio::select! {
            result = send => result,
            error = self.receive(connection) => Err(error),
        }
    }

    /// Returns the statement that sends a batch.
    async fn listen(&self, client: &Client) -> Result<Statement, tokio_postgres::Error> {
        self.connector.apply_settings(client).await?;
        // Notifying holds a lock on the whole server until it commits, so it must not wait for disk.
        let listen = format!("SET synchronous_commit = off; LISTEN {}", self.channel);
        client.batch_execute(&listen).await?;
        client.prepare("SELECT count(pg_notify($1, part)) FROM unnest($2::text[]) AS part").await
    }

    /// Whatever has queued up; an empty batch after a quiet while, and `None` at the end.
    async fn next_batch(&self, queue: &mut mpsc::Receiver<Queued>) -> Option<Batch> {
        let mut batch = Batch::default();
        let mut next = tokio::select! {
            biased;
            first = queue.recv() => Some(first?),
            () = self.closing.notified() => return None,
            () = sleep(QUIET) => None,
        };
        while let Some(message) = next {
            batch.push(&message.topic, &message.payload);
            next = if batch.is_full() { None } else { queue.try_recv().ok() };
        }
        Some(batch)
    }

    /// Drives the connection, and hands on what other nodes say.
    async fn receive(
        &self,
        mut connection: Connection<Socket, impl AsyncRead + AsyncWrite + Unpin>,
    ) -> QueryError {
        let mut assembler = Assembler::new(self.node);
        loop {
            match poll_fn(|context| connection.poll_message(context)).await {
                Some(Ok(AsyncMessage::Notification(notification))) => {
                    for (topic, payload) in assembler.take(notification.payload()) {
                        self.local.publish(&topic, payload);
                        // Lets subscribers keep up with a large batch.
                        tokio::task::coop::consume_budget().await;
                    }
                }
                Some(Ok(_)) => {}
                Some(Err(error)) => return error.into(),
                None => return QueryError::Closed,
            }
        }
    }
}
