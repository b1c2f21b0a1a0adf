//! The one way out: from the outbox to the channels.

mod clock;
mod doubt;
mod progress;
mod react;
mod rules;
mod send;
mod verbose;

use std::collections::BTreeSet;
use std::fmt;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use cheliped_store::{
    Blobs, Clock, MemoryBlobs, MemoryRecords, Records, StoreError, SystemClock, Table, Versioned,
    WriteError,
};
use cheliped_types::{ReplyPayload, Route};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::{CancellationToken, DropGuard};

use self::clock::Watch;
pub use self::progress::Progress;
pub use self::verbose::Verbosity;
use crate::{Account, Accounts, Delivery, DeliveryState, Outbox, SendError};

/// How often the outbox is asked for what another process or a failed call has left there.
const POLL: Duration = Duration::from_secs(5);
const MAX_SENDS: usize = 64;
const MAX_ALARMS: usize = 1024;
const PRUNE_EVERY: Duration = Duration::from_mins(30);
const DAY: Duration = Duration::from_hours(24);

/// Runs around each delivery. Each default does nothing.
#[async_trait]
pub trait SendHooks: Send + Sync + 'static {
    /// May change the payload of `delivery` before its first try. An empty one is not sent.
    async fn before(&self, account: &Account, delivery: &mut Delivery) {
        let _ = (account, delivery);
    }

    /// Hears that `delivery` has been closed.
    async fn after(&self, delivery: &Delivery) {
        let _ = delivery;
    }
}

/// The hooks that do nothing.
impl SendHooks for () {}

/// Sends what is in an outbox. Several couriers may share one outbox: each delivery is taken by one
/// of them. The [crate's documentation](crate) has an example.
///
/// Clones share one courier. Dropping the last clone stops it at once, as a crash would, so its
/// hooks should not hold one. [`shutdown`](Self::shutdown) lets messages on their way arrive.
#[derive(Clone)]
pub struct Courier {
    inner: Arc<Inner>,
    _running: Arc<DropGuard>,
}

/// What [`Courier::configure`] replaces.
#[derive(Clone)]
struct Settings {
    accounts: Accounts,
    hooks: Arc<dyn SendHooks>,
}

struct Inner {
    outbox: Arc<dyn Outbox>,
    blobs: Arc<dyn Blobs>,
    /// The platform's ids of the previews that deliveries are to replace, by the deliveries' keys.
    previews: Table<String>,
    /// By chat: the key of a delivery that may not have arrived, and that the chat has not been told of.
    doubts: Table<String>,
    clock: Arc<dyn Clock>,
    settings: Mutex<Settings>,
    /// The keys of the deliveries that are being worked on here.
    sending: Mutex<BTreeSet<String>>,
    /// When deliveries that were put off here fall due.
    alarms: Mutex<BTreeSet<Instant>>,
    /// The chats whose message has just been given a reaction, by their keys.
    reacting: Mutex<BTreeSet<String>>,
    watch: Mutex<Watch>,
    wake: Notify,
    /// Work on a delivery has ended here, or the outbox was found empty.
    rested: Notify,
    /// No further message is begun.
    closing: CancellationToken,
    dropped: CancellationToken,
}

/// The parts of a [`Courier`] that has not started yet.
#[must_use]
pub struct CourierBuilder {
    outbox: Arc<dyn Outbox>,
    blobs: Arc<dyn Blobs>,
    records: Arc<dyn Records>,
    clock: Arc<dyn Clock>,
    hooks: Arc<dyn SendHooks>,
    accounts: Accounts,
}

impl CourierBuilder {
    /// Sends by `accounts`, in place of any that were given before.
    pub fn accounts(self, accounts: Accounts) -> Self {
        Self { accounts, ..self }
    }

    /// Adds `account`, in place of any that has its name.
    pub fn account(mut self, account: impl Into<Account>) -> Self {
        self.accounts.add(account.into());
        self
    }

    /// Finds the files of payloads in `blobs`. The default is an empty store in memory.
    pub fn blobs(self, blobs: Arc<dyn Blobs>) -> Self {
        Self { blobs, ..self }
    }

    /// Remembers previews and [doubts](Courier::tell_of_doubt) in `records`, so that they survive a
    /// restart. By default they are kept in memory.
    pub fn records(self, records: Arc<dyn Records>) -> Self {
        Self { records, ..self }
    }

    /// Tells the time by `clock`, which must agree with the outbox's. The default is the system's.
    pub fn clock(self, clock: Arc<dyn Clock>) -> Self {
        Self { clock, ..self }
    }

    /// Runs `hooks` around each delivery.
    pub fn hooks(self, hooks: impl SendHooks) -> Self {
        Self { hooks: Arc::new(hooks), ..self }
    }

    /// Starts sending, beginning with what the outbox holds from before.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn start(self) -> Courier {
        let Self { outbox, blobs, records, clock, hooks, accounts } = self;
        let inner = Arc::new(Inner {
            outbox,
            blobs,
            previews: Table::new(records.clone(), "previews").expiring(3 * DAY),
            doubts: Table::new(records, "delivery-doubts").expiring(7 * DAY),
            watch: Mutex::new(Watch::new(clock.now())),
            reacting: Mutex::default(),
            clock,
            settings: Mutex::new(Settings { accounts, hooks }),
            sending: Mutex::default(),
            alarms: Mutex::default(),
            wake: Notify::new(),
            rested: Notify::new(),
            closing: CancellationToken::new(),
            dropped: CancellationToken::new(),
        });
        inner.spawn(inner.clone().run());
        Courier { _running: Arc::new(inner.dropped.clone().drop_guard()), inner }
    }
}

impl Courier {
    /// Begins a courier for `outbox`, with no accounts.
    pub fn builder(outbox: Arc<dyn Outbox>) -> CourierBuilder {
        CourierBuilder {
            outbox,
            blobs: Arc::new(MemoryBlobs::default()),
            records: Arc::new(MemoryRecords::default()),
            clock: Arc::new(SystemClock),
            hooks: Arc::new(()),
            accounts: Accounts::default(),
        }
    }

    /// The accounts that the courier sends by now.
    pub fn accounts(&self) -> Accounts {
        self.inner.settings.lock().accounts.clone()
    }

    /// Replaces the accounts and the hooks of the running courier. Pass `Arc::new(())` for no hooks.
    ///
    /// Once this returns, no new call to a platform or a hook goes by the earlier settings. That
    /// includes typing, previews, and the later parts and retries of a delivery that is under way,
    /// although such a delivery keeps the text and the cuts that its first try fixed. A delivery
    /// whose account is gone fails.
    ///
    /// Make `accounts` with [`Accounts::succeeding`], so that rate limits carry over.
    pub fn configure(&self, accounts: Accounts, hooks: Arc<dyn SendHooks>) {
        // Dropped outside the lock, since dropping them runs the application's code.
        let _earlier =
            std::mem::replace(&mut *self.inner.settings.lock(), Settings { accounts, hooks });
        self.wake();
    }

    /// Stores `payload` for `route`, unless `key` has been used, and returns once that is durable.
    ///
    /// # Errors
    ///
    /// If the outbox fails. The message may be stored all the same, so repeat the call with the same
    /// key. A failure of the channel shows later, in the delivery's state.
    pub async fn send(
        &self,
        key: &str,
        route: Route,
        payload: ReplyPayload,
    ) -> Result<(), StoreError> {
        self.enqueue(Delivery::pending(key, route, payload, self.inner.clock.now())).await
    }

    /// As [`send`](Self::send), for a delivery with more to it.
    pub async fn enqueue(&self, delivery: Delivery) -> Result<(), StoreError> {
        let stored = self.inner.outbox.enqueue(vec![delivery]).await;
        self.wake();
        stored
    }

    /// Has the courier read the outbox now. Call this after writing to the outbox directly.
    pub fn wake(&self) {
        self.inner.wake.notify_one();
    }

    /// Waits until the delivery `key` is closed; `None` if there is none. Cancel-safe.
    pub async fn wait(&self, key: &str) -> Result<Option<Delivery>, StoreError> {
        loop {
            let mut rested = pin!(self.inner.rested.notified());
            rested.as_mut().enable();
            match self.inner.outbox.delivery(key).await? {
                Some(row) if row.value.state.is_open() => _ = timeout(POLL, rested).await,
                row => return Ok(row.map(|row| row.value)),
            }
        }
    }

    /// Waits for up to `timeout` until the delivery `key` is closed, and returns the delivery as it
    /// then stands, open or closed; `None` if there is none. Cancel-safe.
    ///
    /// # Errors
    ///
    /// If the outbox cannot be read.
    pub async fn wait_for(
        &self,
        key: &str,
        timeout: Duration,
    ) -> Result<Option<Delivery>, StoreError> {
        match tokio::time::timeout(timeout, self.wait(key)).await {
            Ok(closed) => closed,
            Err(_) => Ok(self.inner.outbox.delivery(key).await?.map(|row| row.value)),
        }
    }

    /// Tries again the messages of a failed or unknown delivery that are not known to have arrived.
    /// Says whether `key` is such a delivery.
    pub async fn retry(&self, key: &str) -> Result<bool, StoreError> {
        let Some(Versioned { version, mut value }) = self.inner.outbox.delivery(key).await? else {
            return Ok(false);
        };
        if !value.reopen(self.inner.clock.now()) {
            return Ok(false);
        }
        let updated = self.inner.outbox.update_delivery(version, Versioned::fresh(value)).await;
        self.wake();
        match updated {
            Err(WriteError::Store(error)) => Err(error),
            other => Ok(other.is_ok()),
        }
    }

    /// Shows in `route` that the reply `key` is being written, until the result is dropped.
    pub fn progress(
        &self,
        key: &str,
        route: &Route,
        reply_to_id: Option<String>,
    ) -> Option<Progress> {
        let account = self.inner.account(route)?;
        Some(Progress::start(&self.inner, &account, key, route, reply_to_id))
    }

    /// Deletes the preview of the reply `key`, if it can, because other messages are to come between
    /// the two.
    pub async fn withdraw_preview(&self, key: &str, route: &Route) {
        self.inner.withdraw_preview(key, route).await;
    }

    /// Sends what is due for up to `drain_timeout`, and then lets the messages that are on their way
    /// arrive, for up to ten seconds. The rest goes out at the next start.
    pub async fn shutdown(&self, drain_timeout: Duration) {
        let inner = &self.inner;
        let rest = async |is_done: &(dyn Fn(usize) -> bool + Sync)| loop {
            let mut rested = pin!(inner.rested.notified());
            rested.as_mut().enable();
            let due = inner.outbox.due_deliveries(1).await.map_or(0, |due| due.len());
            if inner.sending.lock().is_empty() && is_done(due) {
                return;
            }
            rested.await;
        };
        self.wake();
        let _ =
            timeout(drain_timeout, inner.closing.run_until_cancelled(rest(&|due| due == 0))).await;
        inner.closing.cancel();
        let _ = timeout(Duration::from_secs(10), rest(&|_| true)).await;
    }
}

impl Inner {
    /// The account that sends to `route` now. Ask again after each wait.
    fn account(&self, route: &Route) -> Option<Arc<Account>> {
        self.settings.lock().accounts.find(&route.channel, route.account_id.as_deref()).cloned()
    }

    fn hooks(&self) -> Arc<dyn SendHooks> {
        self.settings.lock().hooks.clone()
    }

    /// Stops a call by an `account` that has been replaced. The error is a wait of no length, which
    /// costs no attempt and has the message prepared again for the account's successor.
    fn ensure_current(&self, account: &Account) -> Result<(), SendError> {
        let settings = self.settings.lock();
        let is_current = settings.accounts.iter().any(|it| std::ptr::eq(it.as_ref(), account));
        is_current.then_some(()).ok_or(SendError::RateLimited(Duration::ZERO))
    }

    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        let dropped = self.dropped.clone();
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = dropped.cancelled() => {}
                () = work => {}
            }
        });
    }

    async fn run(self: Arc<Self>) {
        let mut prune_at = Instant::now() + POLL;
        while !self.closing.is_cancelled() {
            let asked_at = Instant::now();
            self.follow_clock().await;
            match self.outbox.due_deliveries(2 * MAX_SENDS).await {
                Ok(due) => due.into_iter().for_each(|row| self.begin(row)),
                Err(error) => tracing::warn!(%error, "cannot read the outbox"),
            }
            if prune_at <= asked_at {
                prune_at = asked_at + PRUNE_EVERY;
                // A write that was under way during a jump may have landed since.
                self.suspect_due_times();
                self.prune().await;
            }
            let alarm = {
                let mut alarms = self.alarms.lock();
                alarms.retain(|&at| at > asked_at);
                alarms.first().copied()
            };
            let _ =
                timeout_at(alarm.into_iter().fold(asked_at + POLL, Ord::min), self.wake.notified())
                    .await;
        }
    }

    fn begin(self: &Arc<Self>, row: Versioned<Delivery>) {
        let (mut sending, key) = (self.sending.lock(), row.value.key.clone());
        if sending.len() >= MAX_SENDS || !sending.insert(key.clone()) {
            return;
        }
        let this = self.clone();
        self.spawn(async move {
            if let Err(WriteError::Store(error)) = this.deliver(row).await {
                tracing::warn!(delivery = key, %error, "cannot store a delivery's progress");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            this.sending.lock().remove(&key);
            this.rested.notify_waiters();
            this.wake.notify_one();
        });
    }

    /// Beyond the bound, polling finds the delivery.
    fn set_alarm(&self, after: Duration) {
        let mut alarms = self.alarms.lock();
        // The store's clock counts whole milliseconds.
        alarms.insert(Instant::now() + after + Duration::from_millis(2));
        if alarms.len() > MAX_ALARMS {
            alarms.pop_last();
        }
    }

    async fn prune(&self) {
        use DeliveryState::{Failed, Sent, Suppressed, Unknown};
        for (state, kept) in [(Sent, DAY), (Suppressed, DAY), (Failed, 7 * DAY), (Unknown, 7 * DAY)]
        {
            if let Err(error) = self.outbox.prune_deliveries(state, kept).await {
                tracing::warn!(%error, "cannot prune the outbox");
            }
        }
    }
}

impl fmt::Debug for Courier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Courier").field(&self.accounts()).finish()
    }
}

impl fmt::Debug for CourierBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CourierBuilder").field(&self.accounts).finish()
    }
}
