//! The courier alone, as a durable notifier.

use std::sync::Arc;

use cheliped::delivery::*;
use cheliped::protocol::{ReplyPayload, Route};
use cheliped::store::Clock;
use cheliped_testkit::{Fate, TestClock};

use super::*;

struct Rig {
    outbox: Arc<MemoryOutbox>,
    clock: Arc<TestClock>,
    channel: RecordingChannel,
    settings: Value,
}

fn route(to: &str) -> Route {
    Route::new("chat").to(to.to_owned())
}

fn three_parts() -> ReplyPayload {
    ReplyPayload::new(["a", "b", "c"].map(|letter| letter.repeat(90)).join("\n"))
}

impl Rig {
    fn new(change: impl FnOnce(&mut ChannelInfo)) -> Self {
        let (clock, mut info) = (
            Arc::new(TestClock::default()),
            ChannelInfo::new("chat", Format::new(Markup::Html, 100_usize)),
        );
        change(&mut info);
        Self {
            outbox: Arc::new(MemoryOutbox::new(clock.clone())),
            clock,
            channel: RecordingChannel::with_info(info),
            settings: json!({}),
        }
    }

    fn start(&self) -> Courier {
        let account = Account::new(self.channel.clone(), "default", from(self.settings.clone()));
        Courier::builder(self.outbox.clone()).clock(self.clock.clone()).account(account).start()
    }

    fn initials(&self) -> String {
        self.channel.texts("ada").iter().map(|text| text.chars().next().unwrap()).collect()
    }
}

async fn state(courier: &Courier, key: &str) -> DeliveryState {
    courier.wait(key).await.unwrap().unwrap().state
}

#[tokio::test(start_paused = true)]
async fn a_chunk_of_unknown_outcome_is_repeated_only_where_that_is_safe_or_wanted() {
    for crashes in [false, true] {
        for (deduplicates, resends, shown, expected) in [
            (false, false, "abc", DeliveryState::Unknown),
            (true, false, "abc", DeliveryState::Sent),
            (false, true, "abbc", DeliveryState::Sent),
        ] {
            let mut rig =
                Rig::new(|info| info.deduplicates_for = secs(120 * u64::from(deduplicates)));
            rig.settings = json!({ "resendUnknown": resends });
            rig.channel.plan([Fate::Taken, if crashes { Fate::Hangs } else { Fate::AnswerLost }]);
            let mut courier = rig.start();
            courier.send("k", route("ada"), three_parts()).await.unwrap();
            if crashes {
                pass(1).await;
                drop(courier);
                courier = rig.start();
            }
            assert_eq!(
                (state(&courier, "k").await, rig.initials().as_str()),
                (expected, shown),
                "{crashes}"
            );
            assert_eq!(courier.retry("k").await.unwrap(), expected == DeliveryState::Unknown);
            assert_eq!(state(&courier, "k").await, DeliveryState::Sent);
            assert_eq!(
                rig.initials().matches(['a', 'c']).count(),
                2,
                "what arrived is never sent again"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_refused_connection_is_retried_up_to_a_bound_and_an_operator_can_go_on() {
    let (rig, refusal) =
        (Rig::new(|_| ()), Fate::Refused(SendError::Retryable("connection refused".into())));
    let courier = rig.start();
    rig.channel
        .plan([refusal.clone(), refusal.clone(), Fate::Taken].into_iter().chain(vec![refusal; 7]));
    courier.send("k", route("ada"), three_parts()).await.unwrap();
    let failed = courier.wait("k").await.unwrap().unwrap();
    assert_eq!(
        (failed.state, failed.error.as_deref(), rig.initials().as_str()),
        (DeliveryState::Failed, Some("connection refused"), "a")
    );
    pass(6 * 24 * 3600).await;
    assert!(courier.retry("k").await.unwrap());
    assert_eq!((state(&courier, "k").await, rig.initials().as_str()), (DeliveryState::Sent, "abc"));
}

#[tokio::test(start_paused = true)]
async fn after_a_restart_waiting_for_the_channel_costs_no_attempts() {
    let rig = Rig::new(|_| ());
    let pending = |key: String, to, age| {
        Delivery::pending(&key, route(to), ReplyPayload::new(&key), rig.clock.now() - secs(age))
    };
    let odd = [pending("nobody".into(), "ada", 26 * 3600), pending("old".into(), "ada", 25 * 3600)];
    rig.outbox
        .enqueue(
            odd.into_iter()
                .chain((0..48).map(|number| pending(number.to_string(), "ada", 0)))
                .collect(),
        )
        .await
        .unwrap();
    rig.channel.set_outage(Some(InboundError::Failed("connecting".into())));
    rig.channel.plan([Fate::Refused(SendError::Permanent("chat not found".into()))]);
    let courier = rig.start();
    pass(30).await;
    assert_eq!(
        (
            rig.channel.calls().len(),
            rig.outbox.delivery("nobody").await.unwrap().unwrap().value.attempts
        ),
        (0, 0)
    );
    rig.channel.set_outage(None);
    pass(3600).await;
    assert_eq!(
        rig.channel.texts("ada"),
        ["old".into()].into_iter().chain((0..48).map(|it| it.to_string())).collect::<Vec<_>>()
    );
    assert_eq!(state(&courier, "nobody").await, DeliveryState::Failed);
    assert_eq!(rig.channel.calls().len(), 50);
}

#[tokio::test(start_paused = true)]
async fn a_limit_on_the_account_holds_all_its_chats_and_keeps_the_order() {
    let rig = Rig::new(|info| info.pace = std::time::Duration::from_millis(100));
    let courier = rig.start();
    rig.channel.plan([Fate::Refused(SendError::AccountLimited(secs(7)))]);
    courier.send("A", route("ada"), ReplyPayload::new("A")).await.unwrap();
    pass(1).await;
    for (key, to) in [("B", "ada"), ("C", "ben")] {
        courier.send(key, route(to), ReplyPayload::new(key)).await.unwrap();
    }
    pass(8).await;
    assert_eq!((rig.initials().as_str(), rig.channel.texts("ben").len()), ("AB", 1));
    let calls = rig.channel.calls();
    assert!(calls.len() == 4 && calls[1].at - calls[0].at >= secs(7));
    assert!(calls.windows(2).all(|pair| (pair[1].at - pair[0].at).as_millis() >= 100));
}

#[tokio::test(start_paused = true)]
async fn only_the_chunk_with_rejected_markup_goes_as_plain_text() {
    let rig = Rig::new(|_| ());
    let (courier, filler) = (rig.start(), "x".repeat(60));
    rig.channel.plan([Fate::Refused(SendError::BadMarkup("cannot parse".into()))]);
    courier
        .send("k", route("ada"), ReplyPayload::new(format!("a < **b** {filler}\n\n**c** {filler}")))
        .await
        .unwrap();
    assert_eq!(state(&courier, "k").await, DeliveryState::Sent);
    let contents: Vec<_> =
        rig.channel.messages("ada").into_iter().map(|message| message.content).collect();
    assert_eq!(
        contents,
        [
            Content::Text(format!("a < b {filler}"), Markup::Plain),
            Content::Text(format!("<b>c</b> {filler}"), Markup::Html)
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn two_couriers_on_one_outbox_send_each_message_once_in_order() {
    let rig = Rig::new(|_| ());
    let couriers = [rig.start(), rig.start()];
    for (number, courier) in (0..20).zip(couriers.iter().cycle()) {
        courier.send(&number.to_string(), route("ada"), three_parts()).await.unwrap();
    }
    assert_eq!(
        (state(&couriers[0], "19").await, rig.initials()),
        (DeliveryState::Sent, "abc".repeat(20))
    );
}

#[tokio::test(start_paused = true)]
async fn an_address_is_completed_from_the_last_chat_only_where_that_is_meant() {
    let account =
        |channel, id, settings| Account::new(RecordingChannel::new(channel), id, from(settings));
    let courier = Courier::builder(Arc::new(MemoryOutbox::default()))
        .account(account("chat", "home", json!({})))
        .account(account("chat", "work", json!({})))
        .account(account("mail", "default", json!({ "defaultTo": 7 })))
        .start();
    let last = route("ada").account_id("work".to_owned()).thread_id("t".to_owned());
    for (address, expected) in [
        (json!({}), "chat work ada t"),
        (json!({ "channel": "last", "threadId": "u" }), "chat work ada u"),
        (json!({ "to": "ben" }), "chat home ben "),
        (json!({ "to": "MAIL:ben" }), "mail default ben "),
        (json!({ "channel": "mail" }), "mail default 7 "),
        (json!({ "accountId": "home" }), "no_delivery_target"),
        (json!({ "channel": "chat", "to": "mail:ben" }), "invalid_delivery_target"),
        (json!({ "to": "telegram:5" }), "unknown_channel"),
    ] {
        let found = courier.accounts().resolve(&from(address.clone()), Some(&last));
        let shown = found.map(|it| {
            [Some(it.channel), it.account_id, it.to, it.thread_id]
                .map(Option::unwrap_or_default)
                .join(" ")
        });
        assert_eq!(shown.unwrap_or_else(|error| error.reason().into()), expected, "{address}");
    }
    assert_eq!(
        courier
            .accounts()
            .resolve(&Address::new().to("ada".to_owned()), None)
            .unwrap_err()
            .reason(),
        "channel_resolved_to_internal"
    );
}
