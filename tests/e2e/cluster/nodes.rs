use std::sync::atomic::{AtomicUsize, Ordering};

use cheliped::delivery::{
    Account, Channel, ChannelInfo, Format, Inbound, InboundError, Inbox, Markup, Outgoing,
    SendError,
};
use cheliped::wire::*;
use cheliped_testkit::{RecordingChannel, Reply};
use serde_json::json;

use super::*;
use crate::tools::{Probe, calls, follow};

#[tokio::test(start_paused = true)]
async fn any_node_takes_any_request_about_a_run_on_another() {
    let probe = Probe::new("exec");
    let (mut first, mut second) =
        pair(&Parts::new(json!({})).script(follow), |builder| builder.tool(probe.clone())).await;

    first.send("a", "naps").await;
    assert_eq!(second.send("a", "naps").await, RunStatus::InFlight);
    pass(1).await;
    second.send("a", "steer").await;
    assert_eq!(second.ending("naps").await.message.unwrap().content.text(), "re steer");
    assert_eq!(
        (first.chat_events("naps"), first.parts.nap.counts()),
        (second.chat_events("naps"), [1, 1])
    );

    first.send("b", "endless").await;
    pass(1).await;
    assert!(second.call::<ChatAbortParams>(json!({ "sessionKey": "b" })).await.unwrap().aborted);
    assert_eq!(second.ending("endless").await.message.unwrap().content.text(), "part");

    first
        .send_with(
            "c",
            &calls(json!([["exec", { "do": "risky" }]])),
            json!({ "idempotencyKey": "risky" }),
        )
        .await;
    pass(1).await;
    let asked = second.events().iter().find_map(|event| {
        if let Event::ApprovalRequested(asked) = &**event { Some(asked.id.clone()) } else { None }
    });
    second
        .gateway
        .call(ApprovalResolveParams::new(asked.unwrap(), Decision::AllowOnce))
        .await
        .unwrap();
    first.wait("risky").await;
    pass(1).await;
    assert_eq!((first.ending("risky").await.state, probe.calls().len()), (ChatState::Final, 1));
}

#[tokio::test(start_paused = true)]
async fn nodes_share_a_budget() {
    let parts = Parts::new(json!({ "budgets": { "daily": { "tokens": 20_000 } } }));
    let (mut first, mut second) = pair(&parts, |builder| builder).await;
    first.send("a", "slow").await;
    pass(1).await;
    assert_has(second.chat("b", "hello").await, "budgets.daily");
    assert_eq!(first.ending("slow").await.state, ChatState::Final);
}

#[tokio::test(start_paused = true)]
async fn a_message_that_both_nodes_see_is_answered_once_and_whole() {
    /// Like a webhook that a platform posts to each node.
    struct Twice(RecordingChannel, cheliped::delivery::Incoming);

    #[cheliped::async_trait]
    impl Channel for Twice {
        fn info(&self) -> ChannelInfo {
            self.0.info()
        }

        async fn send(&self, message: &Outgoing) -> Result<String, SendError> {
            self.0.send(message).await
        }

        fn inbound(&self) -> Option<&dyn Inbound> {
            Some(self)
        }
    }

    #[cheliped::async_trait]
    impl Inbound for Twice {
        async fn receive(&self, inbox: &dyn Inbox) -> InboundError {
            inbox.accept(self.1.clone()).await.unwrap();
            std::future::pending().await
        }
    }

    let (channel, parts) = (
        RecordingChannel::new("chat"),
        Parts::new(json!({})).script(|_| Reply::text("One").pause(secs(3)).say(" two")),
    );
    let (message, mut nodes) = (channel.message("ada", "hello"), Vec::new());
    for _ in 0..2 {
        let account = Account::new(
            Twice(channel.clone(), message.clone()),
            "default",
            from(json!({ "allowFrom": ["ada"] })),
        );
        nodes.push(parts.clone().start_with(|builder| builder.channel(account)).await);
    }
    pass(20).await;
    assert_eq!((channel.texts("ada"), nodes[0].model_calls()), (vec!["One two".to_owned()], 1));
}

/// Counts those who receive at this moment.
#[derive(Clone, Default)]
struct Polled(Arc<AtomicUsize>);

#[cheliped::async_trait]
impl Channel for Polled {
    fn info(&self) -> ChannelInfo {
        ChannelInfo::new("chat", Format::new(Markup::Plain, 100_usize))
    }

    async fn send(&self, _: &Outgoing) -> Result<String, SendError> {
        Err(SendError::Permanent("it only receives".into()))
    }

    fn inbound(&self) -> Option<&dyn Inbound> {
        Some(self)
    }
}

#[cheliped::async_trait]
impl Inbound for Polled {
    async fn receive(&self, inbox: &dyn Inbox) -> InboundError {
        struct Polling<'a>(&'a AtomicUsize);
        impl Drop for Polling<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Ordering::SeqCst);
            }
        }
        self.0.fetch_add(1, Ordering::SeqCst);
        let _polling = Polling(&self.0);
        inbox.connected();
        std::future::pending().await
    }
}

#[tokio::test(start_paused = true)]
async fn one_node_polls_an_account_and_another_takes_over() {
    let (parts, bus, channel) = (Parts::new(json!({})), Arc::default(), Polled::default());
    let mut nodes = Vec::new();
    for _ in 0..3 {
        nodes.push(node(&parts, &bus, |builder| builder.channel(channel.clone())).await);
        pass(1).await;
    }
    let pollers = || channel.0.load(Ordering::SeqCst);
    pass(100).await;
    let status = nodes[2].call::<ChannelsStatusParams>(json!({})).await.unwrap();
    assert_eq!((pollers(), status.channels["chat"].connected), (1, true));

    nodes.remove(0).gateway.shutdown(secs(1)).await;
    tokio::time::sleep(secs(1) / 100).await;
    assert_eq!(pollers(), 1);
    nodes.clear();
    let _next = node(&parts, &bus, |builder| builder.channel(channel.clone())).await;
    pass(5).await;
    assert_eq!(pollers(), 0);
    pass(15).await;
    assert_eq!(pollers(), 1);
}

#[tokio::test(start_paused = true)]
async fn each_slot_and_each_beat_has_one_owner() {
    let parts = Parts::new(
        json!({ "agents": { "defaults": { "heartbeat": { "every": "10m", "target": "none" } } } }),
    );
    let (first, _second) =
        pair(&parts.script(|_| Reply::default().pause(secs(180)).say("NO_REPLY")), |builder| {
            builder
        })
        .await;
    for name in ["one", "two"] {
        let job = json!({ "name": name, "schedule": { "kind": "every", "everyMs": 600_000 }, "payload": { "kind": "agentTurn", "message": name } });
        first.call::<CronAddParams>(job).await.unwrap();
    }
    pass(3660).await;
    let inputs = Vec::from_iter(first.parts.model.requests().iter().map(crate::automation::input));
    assert_eq!(
        ["\none", "\ntwo", "periodic check"]
            .map(|part| inputs.iter().filter(|input| input.contains(part)).count()),
        [6; 3]
    );
}
