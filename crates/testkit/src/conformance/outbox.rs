use cheliped_delivery::{Delivery, DeliveryState, Outbox};
use cheliped_store::{Clock, Versioned, WriteError};
use cheliped_types::Timestamp;

use super::fixtures::{HOUR, delivery};
use crate::TestClock;

suite! {
    /// Checks [`Outbox`].
    outbox for Outbox: a_key_is_enqueued_once_and_taken_once, each_chat_keeps_its_order, pruning_goes_by_state_and_age,
        a_scan_meets_each_delivery_once, an_erased_delivery_keeps_its_key_and_holds_up_nobody,
}

fn keys(rows: Vec<Versioned<Delivery>>) -> Vec<String> {
    rows.into_iter().map(|row| row.value.key).collect()
}

async fn set(store: &impl Outbox, key: &str, state: DeliveryState, due_at: Timestamp) {
    let Versioned { version, mut value } = store.delivery(key).await.unwrap().unwrap();
    (value.state, value.due_at) = (state, due_at);
    store.update_delivery(version, Versioned::fresh(value)).await.unwrap();
}

async fn a_key_is_enqueued_once_and_taken_once(store: &impl Outbox, clock: &TestClock) {
    let first = delivery("k", "a", clock.now());
    store.enqueue(vec![first.clone(), delivery("k", "b", clock.now())]).await.unwrap();
    let stored = store.delivery("k").await.unwrap().unwrap();
    assert_eq!(stored.value, first);

    let taken = Versioned::fresh(first.attempts(1_u32));
    store.update_delivery(stored.version, taken.clone()).await.unwrap();
    assert!(matches!(
        store.update_delivery(stored.version, stored).await,
        Err(WriteError::Conflict)
    ));
    assert_eq!(store.delivery("k").await.unwrap(), Some(taken));
}

async fn each_chat_keeps_its_order(store: &impl Outbox, clock: &TestClock) {
    let rows = [("z1", "!Room"), ("a2", "!Room"), ("m1", "!room")];
    store.enqueue(rows.map(|(key, chat)| delivery(key, chat, clock.now())).into()).await.unwrap();
    let due = async |limit| keys(store.due_deliveries(limit).await.unwrap());
    assert_eq!(due(9).await, ["z1", "m1"]);
    assert_eq!(due(1).await, ["z1"]);

    set(store, "z1", DeliveryState::Sending, clock.now() + HOUR).await;
    assert_eq!(due(9).await, ["m1"]);
    clock.advance(2 * HOUR);
    assert_eq!(due(9).await, ["m1", "z1"]);
    set(store, "z1", DeliveryState::Unknown, clock.now()).await;
    assert_eq!(due(9).await, ["a2", "m1"]);
    set(store, "z1", DeliveryState::Pending, clock.now()).await;
    assert_eq!(due(9).await, ["m1", "z1"], "a retried delivery has its old place");

    let Versioned { version, mut value } = store.delivery("z1").await.unwrap().unwrap();
    value.route = delivery("", "elsewhere", clock.now()).route;
    store.update_delivery(version, Versioned::fresh(value)).await.unwrap();
    assert_eq!(due(9).await, ["a2", "m1", "z1"], "one that has moved holds up nobody");

    set(store, "m1", DeliveryState::Sent, clock.now()).await;
    for (chat, is_open) in [("!Room", true), ("!room", false)] {
        assert_eq!(
            store.has_open_delivery(&delivery("", chat, clock.now()).route).await.unwrap(),
            is_open
        );
    }
}

async fn pruning_goes_by_state_and_age(store: &impl Outbox, clock: &TestClock) {
    store
        .enqueue(["old", "new", "failed", "open"].map(|key| delivery(key, "a", clock.now())).into())
        .await
        .unwrap();
    set(store, "old", DeliveryState::Sent, clock.now()).await;
    set(store, "failed", DeliveryState::Failed, clock.now()).await;
    clock.advance(2 * HOUR);
    set(store, "new", DeliveryState::Sent, clock.now()).await;
    store.prune_deliveries(DeliveryState::Sent, HOUR).await.unwrap();
    store.prune_deliveries(DeliveryState::Pending, HOUR).await.unwrap();
    assert_eq!(keys(store.due_deliveries(9).await.unwrap()), ["open"]);
    assert_eq!(keys(store.list_deliveries(DeliveryState::Sent, 9).await.unwrap()), ["new"]);
    assert_eq!(keys(store.list_deliveries(DeliveryState::Failed, 9).await.unwrap()), ["failed"]);
}

async fn a_scan_meets_each_delivery_once(store: &impl Outbox, clock: &TestClock) {
    let long = "long".repeat(1000);
    let mut all = ["m", "", &long, "a", "z"];
    store.enqueue(all.map(|key| delivery(key, "a", clock.now())).into()).await.unwrap();
    set(store, "a", DeliveryState::Failed, clock.now()).await;

    let mut seen = Vec::<String>::new();
    loop {
        let page = keys(store.scan_deliveries(seen.last().map(String::as_str), 2).await.unwrap());
        let Some(last) = page.last() else { break };
        assert!(page.len() <= 2 && seen.len() < all.len(), "{page:?}");
        // The scan goes on behind a key that is gone.
        set(store, last, DeliveryState::Sent, clock.now() - 2 * HOUR).await;
        store.prune_deliveries(DeliveryState::Sent, HOUR).await.unwrap();
        seen.extend(page);
    }
    seen.sort();
    all.sort_unstable();
    assert_eq!(seen, all);
}

async fn an_erased_delivery_keeps_its_key_and_holds_up_nobody(
    store: &impl Outbox,
    clock: &TestClock,
) {
    let both = ["first", "second"].map(|key| delivery(key, "a", clock.now()));
    store.enqueue(both.to_vec()).await.unwrap();
    let stored = store.delivery("first").await.unwrap().unwrap();
    let erased = Versioned::fresh(stored.value.erased(clock.now()));
    store.update_delivery(stored.version, erased.clone()).await.unwrap();

    store.enqueue(both.to_vec()).await.unwrap();
    assert_eq!(store.delivery("first").await.unwrap(), Some(erased));
    assert_eq!(keys(store.due_deliveries(9).await.unwrap()), ["second"]);
}
