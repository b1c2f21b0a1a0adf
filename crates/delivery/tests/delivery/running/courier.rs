use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use cheliped_delivery::{
    Account, Accounts, Courier, Delivery, DeliveryState, MemoryOutbox, SendError, SendHooks,
};
use cheliped_types::ReplyPayload;

use super::platform::{Platform, clock, pass, route};

struct Sign;

#[async_trait]
impl SendHooks for Sign {
    async fn before(&self, _: &Account, delivery: &mut Delivery) {
        delivery.payload.text.push_str(", Bot");
    }
}

fn start(platform: &Platform) -> Courier {
    let clock = clock();
    let outbox = Arc::new(MemoryOutbox::new(clock.clone()));
    Courier::builder(outbox).clock(clock).account(platform.clone()).start()
}

fn replace(courier: &Courier, platform: &Platform) {
    let accounts = Accounts::from_iter([platform.account("default")]);
    courier.configure(accounts.succeeding(&courier.accounts()), Arc::new(()));
}

async fn send(courier: &Courier, text: &str) {
    assert!(courier.send(text, route(), ReplyPayload::new(text)).await.is_ok());
}

async fn state_after(courier: &Courier, key: &str, seconds: u64) -> Option<DeliveryState> {
    let delivery = courier.wait_for(key, Duration::from_secs(seconds)).await;
    delivery.ok().flatten().map(|delivery| delivery.state)
}

#[tokio::test(start_paused = true)]
async fn an_added_account_and_new_hooks_apply_to_every_clone() {
    let added = Platform::default();
    let courier = start(&Platform::default()).clone();
    let accounts =
        Accounts::from_iter([Platform::default().account("default"), added.account("work")]);
    courier.clone().configure(accounts, Arc::new(Sign));
    courier.send("key", route().account_id("work"), ReplyPayload::new("Yours")).await.unwrap();
    assert_eq!(state_after(&courier, "key", 1).await, Some(DeliveryState::Sent));
    assert_eq!(added.sent(), ["Yours, Bot"]);
}

#[tokio::test(start_paused = true)]
async fn later_parts_and_typing_go_by_the_new_account() {
    let old = Platform::default();
    let new = Platform::default();
    let courier = start(&old);
    let _progress = courier.progress("reply", &route(), None);
    send(&courier, &format!("{}\n\n{}", "a".repeat(80), "b".repeat(80))).await;
    pass(50).await;
    replace(&courier, &new);
    pass(5000).await;
    assert_eq!(old.sent(), ["a".repeat(80)]);
    assert_eq!(new.sent(), ["b".repeat(80)]);
    assert_eq!([old.state.lock().typed, new.state.lock().typed], [1, 1]);
}

#[tokio::test(start_paused = true)]
async fn the_plain_text_fallback_goes_by_the_new_account() {
    let old = Platform::default();
    let new = Platform::default();
    old.state.lock().refusals.push_back(SendError::BadMarkup("no".into()));
    let courier = start(&old);
    send(&courier, "one").await;
    pass(50).await;
    replace(&courier, &new);
    assert_eq!(state_after(&courier, "one", 1).await, Some(DeliveryState::Sent));
    assert!(old.sent().is_empty());
    assert_eq!(new.sent(), ["one"]);
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_outlasts_a_change_of_connection() {
    let old = Platform::default();
    let new = Platform::default();
    old.state.lock().refusals.push_back(SendError::AccountLimited(Duration::from_secs(30)));
    let courier = start(&old);
    send(&courier, "one").await;
    pass(50).await;
    replace(&courier, &new);
    pass(100).await;
    courier.send("other", route().to("bob"), ReplyPayload::new("two")).await.unwrap();
    assert_eq!(state_after(&courier, "other", 20).await, Some(DeliveryState::Pending));
    assert_eq!(state_after(&courier, "other", 20).await, Some(DeliveryState::Sent));
    assert_eq!(state_after(&courier, "one", 20).await, Some(DeliveryState::Sent));
    assert_eq!(new.sent().len(), 2);
    assert_eq!(state_after(&courier, "none", 20).await, None);
}

#[tokio::test(start_paused = true)]
async fn a_chat_is_told_of_a_doubt_once() {
    let platform = Platform::default();
    platform.state.lock().refusals.push_back(SendError::Unknown("no answer".into()));
    let courier = start(&platform);
    send(&courier, "one").await;
    assert_eq!(state_after(&courier, "one", 1).await, Some(DeliveryState::Unknown));
    for _ in 0..2 {
        courier.tell_of_doubt(&route(), vec!["agent:main:main".into()]).await.unwrap();
        pass(1000).await;
    }
    let notice = "An earlier reply may not have reached you. Ask again if you miss one.";
    assert_eq!(platform.sent(), [notice]);
}
