use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use cheliped_delivery::{
    Account, AccountConfig, Accounts, InboundError, InboxError, Incoming, LinkFailure, LinkStatus,
    MessageHandler, OnConflict, Receipt, Receiver, WebhookRequest,
};
use cheliped_store::{MemoryBus, MemoryRecords, Table};
use parking_lot::Mutex;

use super::platform::{Platform, clock, pass};

#[derive(Default)]
struct Handler {
    texts: Mutex<Vec<String>>,
    last: Mutex<Option<(AccountConfig, OnConflict)>>,
    is_failing: AtomicBool,
}

#[async_trait]
impl MessageHandler for Handler {
    async fn handle(
        &self,
        account: &Account,
        message: &Incoming,
        on_conflict: OnConflict,
    ) -> Result<Receipt, InboxError> {
        if self.is_failing.load(Ordering::SeqCst) {
            return Err(InboxError::new("the disk is full"));
        }
        self.texts.lock().push(message.text.clone());
        *self.last.lock() = Some((account.config().clone(), on_conflict));
        Ok(Receipt::Settled)
    }
}

fn records() -> Arc<MemoryRecords> {
    Arc::new(MemoryRecords::new(clock()))
}

fn configure(receiver: &Receiver, accounts: &Accounts) -> Arc<Handler> {
    let handler = Arc::new(Handler::default());
    receiver.configure(accounts.clone(), handler.clone());
    handler
}

fn only(platform: &Platform) -> Accounts {
    Accounts::from_iter([platform.account("default").revision("1")])
}

fn two_nodes() -> [Receiver; 2] {
    let records = records();
    let bus = Arc::new(MemoryBus::default());
    let lease = Duration::from_secs(6);
    [(); 2].map(|()| Receiver::builder(records.clone()).cluster(bus.clone(), lease).start())
}

#[tokio::test(start_paused = true)]
async fn reconnects_after_pauses_that_fit_the_failure() {
    let platform = Platform::default();
    let down = || InboundError::Failed("down".into());
    let limited = InboundError::RateLimited(Duration::from_secs(30));
    let refused = InboundError::misconfigured("botToken", "unknown");
    platform.state.lock().faults.extend([down(), down(), limited, refused]);
    let account = platform.account("default");
    let receiver = Receiver::builder(records()).start();
    configure(&receiver, &only(&platform));
    assert_eq!(receiver.status(&account), LinkStatus::Connecting);

    pass(1).await;
    let status = receiver.status(&account);
    assert!(matches!(status, LinkStatus::Failed { kind: LinkFailure::Transient, .. }));
    pass(60_000).await;
    let LinkStatus::Failed { kind, explanation, .. } = receiver.status(&account) else { panic!() };
    assert_eq!(kind, LinkFailure::Misconfigured);
    assert_eq!(explanation, "check channels.chat.botToken: unknown");
    pass(572_000).await;
    assert_eq!(receiver.status(&account), LinkStatus::Connected);
    let times = platform.state.lock().connected_at.clone();
    let pauses: Vec<_> = times.windows(2).map(|pair| (pair[1] - pair[0]).as_millis()).collect();
    assert_eq!(pauses, [500, 1000, 30_000, 600_000]);
}

#[tokio::test(start_paused = true)]
async fn a_restart_resumes_at_the_cursor_and_a_failed_message_comes_again() {
    let platform = Platform::default();
    let records = records();
    let receiver = Receiver::builder(records.clone()).start();
    let before = configure(&receiver.clone(), &only(&platform));
    platform.write("one");
    pass(50).await;
    drop(receiver);
    platform.write("two");
    pass(50).await;
    assert_eq!(*before.texts.lock(), ["one"]);
    let cursors = Table::<String>::new(records.clone(), "channel-cursors");
    assert_eq!(cursors.get("chat/default").await.unwrap().as_deref(), Some("1"));

    let receiver = Receiver::builder(records).start();
    let after = configure(&receiver, &only(&platform));
    after.is_failing.store(true, Ordering::SeqCst);
    pass(50).await;
    after.is_failing.store(false, Ordering::SeqCst);
    pass(1000).await;
    assert_eq!(*after.texts.lock(), ["two"]);
}

#[tokio::test(start_paused = true)]
async fn one_node_receives_and_hands_over_at_shutdown() {
    let platform = Platform::default();
    let [first, second] = two_nodes();
    let owner = configure(&first, &only(&platform));
    pass(50).await;
    let standby = configure(&second, &only(&platform));
    platform.write("one");
    pass(20_000).await;
    assert_eq!(second.status(&platform.account("default")), LinkStatus::Connected);

    first.shutdown().await;
    configure(&first, &Accounts::from_iter([platform.account("late")]));
    platform.write("two");
    pass(50).await;
    assert_eq!(*owner.texts.lock(), ["one"]);
    assert_eq!(*standby.texts.lock(), ["two"]);
    assert_eq!(platform.state.lock().most_open, 1);
}

#[tokio::test(start_paused = true)]
async fn a_dead_owner_is_succeeded_once_its_lease_ends() {
    let platform = Platform::default();
    let [first, second] = two_nodes();
    configure(&first, &only(&platform));
    pass(50).await;
    let standby = configure(&second, &only(&platform));
    drop(first);
    platform.write("one");
    pass(5000).await;
    assert!(standby.texts.lock().is_empty());
    pass(2000).await;
    assert_eq!(*standby.texts.lock(), ["one"]);
}

#[tokio::test(start_paused = true)]
async fn an_unchanged_connection_runs_on_with_new_settings_beside_an_added_account() {
    let platform = Platform::default();
    let [first, second] = two_nodes();
    let before = only(&platform);
    let old = configure(&first, &before);
    pass(50).await;
    configure(&second, &only(&platform));

    let added = Platform::default();
    let config = AccountConfig::new().default_to("ops");
    let changed = Account::new(Platform::default(), "default", config.clone()).revision("1");
    let after = Accounts::from_iter([changed, added.account("work")]).succeeding(&before);
    let new = configure(&first, &after);
    added.write("added");
    pass(50).await;
    platform.write("kept");
    pass(10_000).await;
    assert!(old.texts.lock().is_empty());
    assert_eq!(*new.texts.lock(), ["added", "kept"]);
    assert_eq!(*new.last.lock(), Some((config, OnConflict::TellChat)));
    assert_eq!(platform.state.lock().connected_at.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_replaced_connection_stops_before_its_successor_starts() {
    let platform = Platform::default();
    let [receiver, _] = two_nodes();
    let mut accounts = only(&platform);
    configure(&receiver, &accounts);
    pass(50).await;
    for (id, revision) in [("default", "2"), ("renamed", "2")] {
        let next = Accounts::from_iter([platform.account(id).revision(revision)]);
        accounts = next.succeeding(&accounts);
        configure(&receiver, &accounts);
        pass(50).await;
    }
    configure(&receiver, &Accounts::default());
    pass(50).await;
    let state = platform.state.lock();
    assert_eq!([state.connected_at.len(), state.most_open, state.open], [3, 1, 0]);
}

#[tokio::test(start_paused = true)]
async fn webhooks_follow_the_current_accounts() {
    let at = |path| {
        let platform = Platform { webhook_path: Some(path), ..Platform::default() };
        Accounts::from_iter([platform.account("default")])
    };
    let receiver = Receiver::builder(records()).start();
    let post =
        async |path| receiver.webhook(path, WebhookRequest::default()).await.map(|it| it.status);
    let old = configure(&receiver, &at("/old"));
    assert_eq!(post("/old").await, Some(200));
    assert_eq!(*old.last.lock(), Some((AccountConfig::default(), OnConflict::Return)));

    let replace = async {
        pass(50).await;
        configure(&receiver, &at("/new"));
    };
    assert_eq!(tokio::join!(post("/old"), replace).0, Some(503));
    assert_eq!(post("/old").await, None);
    assert!(receiver.has_webhook("/new"));
    assert_eq!(post("/new").await, Some(200));
    assert_eq!(old.texts.lock().len(), 1);
}
