//! The one way in: keeps accounts connected, and hands their messages to a handler.

mod link;
mod owner;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use cheliped_store::{Bus, Records, Table};
use futures::future::join_all;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

use self::link::Link;
pub use self::link::{LinkFailure, LinkStatus};
use self::owner::{Cluster, HANDOVER_TIMEOUT};
use crate::{Account, Accounts, MessageHandler, WebhookRequest, WebhookResponse};

/// Receives the messages of [`Accounts`] and gives each to a [`MessageHandler`].
///
/// A receiver connects again whenever a connection fails, and stores each account's cursor. In a
/// [cluster](ReceiverBuilder::cluster), one node at a time receives for an account.
///
/// Clones share one receiver. Dropping the last clone stops it at once, as a crash would, so a
/// handler should not hold one. [`shutdown`](Self::shutdown) also hands the accounts over.
///
/// ```
/// use std::sync::Arc;
/// use cheliped_delivery::{
///     Account, Accounts, InboxError, Incoming, MessageHandler, OnConflict, Receipt, Receiver,
/// };
/// use cheliped_store::MemoryRecords;
///
/// struct Print;
///
/// #[async_trait::async_trait]
/// impl MessageHandler for Print {
///     async fn handle(
///         &self,
///         account: &Account,
///         message: &Incoming,
///         _: OnConflict,
///     ) -> Result<Receipt, InboxError> {
///         println!("{}: {}", account.name(), message.text);
///         Ok(Receipt::Settled)
///     }
/// }
///
/// async fn listen(accounts: Accounts, stop: impl Future<Output = ()>) {
///     let receiver = Receiver::builder(Arc::new(MemoryRecords::default())).start();
///     receiver.configure(accounts, Arc::new(Print));
///     stop.await;
///     receiver.shutdown().await;
/// }
/// ```
#[derive(Clone)]
pub struct Receiver {
    inner: Arc<Inner>,
}

struct Inner {
    cursors: Arc<Table<String>>,
    cluster: Option<Arc<Cluster>>,
    runtime: Handle,
    connections: Mutex<Connections>,
    /// The parent of every link's stop token.
    closing: CancellationToken,
    dropped: CancellationToken,
    _running: DropGuard,
}

#[derive(Default)]
struct Connections {
    /// By the account's name.
    current: BTreeMap<String, Connection>,
    /// The `ended` tokens of the connections that were told to stop.
    stopping: Vec<CancellationToken>,
}

struct Connection {
    link: Arc<Link>,
    /// Cancelled once the connection's task has ended.
    ended: CancellationToken,
}

/// The settings of a [`Receiver`] that has not started yet.
#[must_use]
pub struct ReceiverBuilder {
    records: Arc<dyn Records>,
    cluster: Option<Cluster>,
}

impl ReceiverBuilder {
    /// Shares the accounts with the other receivers that use the same records and `bus`. By default
    /// a receiver connects every account itself.
    ///
    /// An account that polls or holds a socket is connected by one receiver at a time. If that one
    /// dies, another takes over after `lease`, which is kept between 100 ms and 15 seconds. Every
    /// receiver takes webhooks.
    pub fn cluster(self, bus: Arc<dyn Bus>, lease: Duration) -> Self {
        Self { cluster: Some(Cluster::new(self.records.clone(), bus, lease)), ..self }
    }

    /// Starts the receiver. It has no accounts until [`Receiver::configure`] is called.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn start(self) -> Receiver {
        let dropped = CancellationToken::new();
        let inner = Inner {
            cursors: Arc::new(Table::new(self.records, "channel-cursors")),
            cluster: self.cluster.map(Arc::new),
            runtime: Handle::current(),
            connections: Mutex::default(),
            closing: dropped.child_token(),
            _running: dropped.clone().drop_guard(),
            dropped,
        };
        Receiver { inner: Arc::new(inner) }
    }
}

impl Receiver {
    /// Begins a receiver that keeps cursors and account ownership in `records`.
    pub fn builder(records: Arc<dyn Records>) -> ReceiverBuilder {
        ReceiverBuilder { records, cluster: None }
    }

    /// Receives for `accounts` from now on, and gives their messages to `handler`.
    ///
    /// An account whose channel instance is unchanged (see [`Accounts::succeeding`]) keeps its
    /// connection and its ownership, and its next message goes to the new handler with the new
    /// settings. All other connections stop, and new ones start only once those have stopped.
    /// After [`shutdown`](Self::shutdown), nothing connects.
    pub fn configure(&self, accounts: Accounts, handler: Arc<dyn MessageHandler>) {
        let mut connections = self.inner.connections.lock();
        connections.stopping.retain(|ended| !ended.is_cancelled());
        for (name, connection) in std::mem::take(&mut connections.current) {
            let successor = accounts.iter().find(|account| account.name() == name);
            match successor.filter(|account| account.shares_channel(&connection.link.account())) {
                Some(account) => {
                    connection.link.reconfigure(account.clone(), handler.clone());
                    connections.current.insert(name, connection);
                }
                None => {
                    connection.link.stop.cancel();
                    connections.stopping.push(connection.ended);
                }
            }
        }
        for account in accounts.iter().filter(|account| account.channel().inbound().is_some()) {
            if !connections.current.contains_key(&account.name()) {
                // An account that was renamed may have the credentials of any that is stopping.
                let predecessors = connections.stopping.clone();
                let connection = self.inner.connect(account.clone(), handler.clone(), predecessors);
                connections.current.insert(account.name(), connection);
            }
        }
    }

    /// How the connection of `account` stands. An account that only sends counts as connected. In a
    /// cluster, so does one that another node has connected.
    ///
    /// Whether the account can send is [`Channel::is_ready`](crate::Channel::is_ready).
    pub fn status(&self, account: &Account) -> LinkStatus {
        if account.channel().inbound().is_none() {
            return LinkStatus::Connected;
        }
        let connections = self.inner.connections.lock();
        let connection = connections.current.get(&account.name());
        connection.map_or(LinkStatus::Connecting, |connection| connection.link.status())
    }

    /// Whether a current account takes webhook requests at `path`.
    pub fn has_webhook(&self, path: &str) -> bool {
        self.link_at(path).is_some()
    }

    /// Has the current account whose webhook is at `path` answer `request`. Returns `None` if there
    /// is no such account, and status 500 if its channel or the handler panics.
    ///
    /// Cancel-safe: the request is handled in a task of its own, so a platform that hangs up does
    /// not leave a message half taken in.
    pub async fn webhook(&self, path: &str, request: WebhookRequest) -> Option<WebhookResponse> {
        let link = self.link_at(path)?;
        let handled = self.inner.runtime.spawn(async move {
            let account = link.account();
            Some(account.webhook()?.handle(&request, link.as_ref()).await)
        });
        handled.await.unwrap_or_else(|_| Some(WebhookResponse::new(500, "")))
    }

    /// Stops receiving for good, and hands the accounts over to other nodes. Returns within two
    /// seconds. A message that has not been handled by then stays with its platform.
    pub async fn shutdown(&self) {
        self.inner.closing.cancel();
        let tasks: Vec<_> = {
            let connections = self.inner.connections.lock();
            let current = connections.current.values().map(|connection| &connection.ended);
            current.chain(&connections.stopping).cloned().collect()
        };
        let _ = timeout(HANDOVER_TIMEOUT, all_ended(&tasks)).await;
    }

    fn link_at(&self, path: &str) -> Option<Arc<Link>> {
        let connections = self.inner.connections.lock();
        let mut links = connections.current.values().map(|connection| &connection.link);
        links.find(|link| link.account().webhook().is_some_and(|hook| hook.path() == path)).cloned()
    }
}

impl Inner {
    fn connect(
        &self,
        account: Arc<Account>,
        handler: Arc<dyn MessageHandler>,
        predecessors: Vec<CancellationToken>,
    ) -> Connection {
        let cluster = self.cluster.clone().filter(|_| account.webhook().is_none());
        let stop = self.closing.child_token();
        let link = Arc::new(Link::new(account, handler, self.cursors.clone(), stop));
        let connection = Connection { link: link.clone(), ended: CancellationToken::new() };
        let ended = connection.ended.clone().drop_guard();
        let dropped = self.dropped.clone();
        self.runtime.spawn(async move {
            let _ended = ended;
            let receive = async {
                all_ended(&predecessors).await;
                match &cluster {
                    Some(cluster) => cluster.compete(&link).await,
                    None => link.keep_connected().await,
                }
            };
            tokio::select! {
                biased;
                () = link.stop.cancelled() => {}
                () = receive => {}
            }
            link.set_status(LinkStatus::Connecting);
            if let Some(cluster) = cluster.filter(|_| !dropped.is_cancelled()) {
                cluster.release(&link).await;
            }
        });
        connection
    }
}

async fn all_ended(tasks: &[CancellationToken]) {
    join_all(tasks.iter().map(CancellationToken::cancelled)).await;
}

impl fmt::Debug for Receiver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Receiver").field(&self.inner.connections.lock().current.keys()).finish()
    }
}

impl fmt::Debug for ReceiverBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReceiverBuilder").finish_non_exhaustive()
    }
}
