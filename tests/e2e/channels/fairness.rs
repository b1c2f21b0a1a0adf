//! One party's trouble stays its own.

use cheliped::delivery::SendError;
use cheliped::wire::CronAddParams;
use cheliped_testkit::{Fate, RecordingChannel, Reply};
use serde_json::json;

use super::{say, simple, start};
use crate::world::*;

#[tokio::test(start_paused = true)]
async fn a_limit_holds_the_account_only_if_the_platform_or_several_chats_say_so() {
    let (chat, account) = (SendError::RateLimited(secs(600)), SendError::AccountLimited(secs(600)));
    for (limits, waits) in [(vec![chat.clone(); 2], 0), (vec![chat; 3], 60), (vec![account], 600)] {
        let (channel, _world) = simple(json!({ "dmPolicy": "open", "allowFrom": ["*"] })).await;
        channel.plan(limits.iter().cloned().map(Fate::Refused));
        for number in 0..limits.len() {
            say(&channel, &format!("limited{number}"), "hi").await;
        }
        say(&channel, "ada", "hi").await;
        if waits > 0 {
            pass(waits - 10).await;
            assert_eq!(channel.texts("ada"), [""; 0]);
            pass(10).await;
        }
        assert_eq!(channel.texts("ada"), ["re hi"]);
        assert_eq!(channel.texts("limited0").is_empty(), waits < 600);
        pass(600).await;
        assert_eq!(channel.texts("limited0"), ["re hi"]);
    }
}

#[tokio::test(start_paused = true)]
async fn jobs_that_wait_for_their_provider_hold_no_place() {
    let channel = RecordingChannel::new("chat");
    let parts =
        Parts::new(json!({})).script(|request| match texts(request).concat().contains("limited") {
            true => rate_limit(300),
            false => Reply::text("The report is complete."),
        });
    let world = start(parts, &channel, json!({})).await;
    for message in ["limited"; 8].into_iter().chain(["healthy"]) {
        let job = json!({
            "name": message, "sessionTarget": "isolated", "schedule": { "kind": "at", "at": "2026-01-01T12:00:00Z" },
            "payload": { "kind": "agentTurn", "message": message }, "delivery": { "mode": "announce", "channel": "chat", "to": message },
        });
        world.call::<CronAddParams>(job).await.unwrap();
        pass(1).await;
    }
    pass(5).await;
    assert_eq!(channel.texts("healthy"), ["The report is complete."]);
}
