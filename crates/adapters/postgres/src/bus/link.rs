//! The task that keeps the bus's connection, and makes it again when it is lost.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use cheliped_store::{Bus, MemoryBus};
use cheliped_types::Backoff;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_postgres::{AsyncMessage, Client, Connection, Socket, Statement};

use super::Queued;
use super::audience::{ANNOUNCE_EVERY, Audience, Listeners};
use super::wire::{Assembler, Batch};
use crate::database::{Connector, within};
use crate::error::QueryError;

/// Each statement wakes every listening connection of the server. So after a burst of them a node
/// sends only one in each `PACE`, with all that has queued up.
const PACE: Duration = Duration::from_millis(10);
const BURST: u32 = 8;
/// The topic of the nodes' announcements.
const LISTENING: &str = "\0listening";
const RECONNECT: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(1));

/// Receives how the first attempt to listen went.
type Started = oneshot::Sender<Result<(), QueryError>>;

/// What the link shares with the store's handles.
pub(super) struct Shared {
    pub(super) local: MemoryBus,
    pub(super) audience: Mutex<Audience>,
    /// Notified when an announcement is owed.
    pub(super) owed: Notify,
    pub(super) closing: Notify,
}

impl Shared {
    pub(super) fn update(&self, change: impl FnOnce(&mut Audience)) {
        let mut audience = self.audience.lock();
        change(&mut audience);
        if audience.is_owed {
            self.owed.notify_one();
        }
    }
}

pub(super) struct Link {
    pub(super) connector: Connector,
    pub(super) shared: Arc<Shared>,
    /// Channels belong to the whole database, so each schema has its own, under a secret name.
    pub(super) channel: String,
    /// Marks our own notifications, whose messages have been delivered here already.
    pub(super) node: i64,
}

/// When the link sends next.
struct Schedule {
    /// When the statements so far would have been sent, at one for each [`PACE`].
    paced_to: Instant,
    /// The announcement also checks a connection that is otherwise quiet.
    announce_at: Instant,
}

struct Progress {
    started: Option<Started>,
    /// How many times the link has tried to reconnect since it last listened.
    retries: u32,
}

impl Link {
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
                () = self.shared.closing.notified() => return,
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
            self.shared.update(Audience::connected);
            if let Some(started) = progress.started.take() {
                let _ = started.send(Ok(()));
            }
            if std::mem::take(&mut progress.retries) > 0 {
                tracing::info!("the bus is connected again");
            }
            let now = Instant::now();
            let mut schedule = Schedule { paced_to: now, announce_at: now + ANNOUNCE_EVERY };
            while let Some(batches) = self.next_batches(queue, &mut schedule).await {
                let (mut channels, mut parts) = (Vec::new(), Vec::new());
                for (node, batch) in batches {
                    parts.extend(batch.into_parts(self.node));
                    channels.resize(parts.len(), self.channel_of(node));
                }
                if !parts.is_empty() {
                    within(*timeout, client.execute(&notify, &[&channels, &parts])).await?;
                }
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
        let [common, own] = [None, Some(self.node)].map(|node| self.channel_of(node));
        let listen = format!("SET synchronous_commit = off; LISTEN {common}; LISTEN {own}");
        client.batch_execute(&listen).await?;
        // The subqueries hide the arrays' length, or the server would plan anew for each.
        const NOTIFY: &str = "SELECT count(pg_notify(channel, part))
            FROM unnest((SELECT $1::text[]), (SELECT $2::text[])) AS parts (channel, part)";
        client.prepare(NOTIFY).await
    }

    /// The channel of one node, or else that of all.
    fn channel_of(&self, node: Option<i64>) -> String {
        node.map_or_else(|| self.channel.clone(), |node| format!("{}_{node:x}", self.channel))
    }

    /// Whatever has queued up, for all nodes and then for single ones. `None` at the end.
    async fn next_batches(
        &self,
        queue: &mut mpsc::Receiver<Queued>,
        schedule: &mut Schedule,
    ) -> Option<BTreeMap<Option<i64>, Batch>> {
        let Shared { local, audience, owed, closing } = &*self.shared;
        let mut next = tokio::select! {
            biased;
            first = queue.recv() => Some(first?),
            () = closing.notified() => return None,
            () = owed.notified() => None,
            () = sleep_until(schedule.announce_at) => None,
        };
        let pause = schedule.paced_to.duration_since(Instant::now() + PACE * BURST);
        if !pause.is_zero() && !audience.lock().is_owed {
            let _ = tokio::time::timeout(pause, owed.notified()).await;
        }

        let mut audience = audience.lock();
        let now = Instant::now();
        if schedule.announce_at <= now {
            schedule.announce_at = now + ANNOUNCE_EVERY;
            audience.renew(&local.topics());
        }
        let mut batches = BTreeMap::<_, Batch>::new();
        // First, so that whoever answers a message knows already that its sender listens.
        if let Some(Ok(json)) = audience.announce().as_ref().map(serde_json::to_vec) {
            batches.entry(None).or_default().push(LISTENING, &json);
        }
        while let Some(Queued { topic, payload, .. }) =
            next.take().or_else(|| queue.try_recv().ok())
        {
            let mut push = |node| batches.entry(node).or_default().push(&topic, &payload);
            match audience.of(&topic) {
                Some(Listeners::All) => push(None),
                Some(Listeners::Only(nodes)) => nodes.into_iter().map(Some).for_each(push),
                None => {}
            }
            // A backlog is sent without a pause.
            if batches.values().any(Batch::is_full) {
                return Some(batches);
            }
        }
        schedule.paced_to = schedule.paced_to.max(now) + PACE;
        Some(batches)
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
                        if topic != LISTENING {
                            self.shared.local.publish(&topic, payload);
                        } else if let Ok(announcement) = serde_json::from_slice(&payload) {
                            self.shared.update(|audience| audience.hear(announcement));
                        }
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
