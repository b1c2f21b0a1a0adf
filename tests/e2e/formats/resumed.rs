//! A gateway on a fixture: it knows what its predecessor knew, and finishes what that began.

use std::sync::Arc;

use cheliped::delivery::{DeliveryState, Mention, Pairings};
use cheliped::gateway::{Spender, Store};
use cheliped::sessions::AgentId;
use cheliped::wire::*;
use cheliped_testkit::TestClock;
use serde_json::json;

use super::device::login;
use super::rig::{DEVICE_TOKEN, Rig, Role};
use super::until;
use crate::tools::calls;
use crate::world::*;

pub(super) async fn check(store: Arc<dyn Store>, clock: Arc<TestClock>) {
    let rig = Rig::new(Role::Reader, store, clock);
    let world = rig.start().await;
    open_runs(&rig, &world).await;
    approvals(&rig, &world).await;
    jobs(&rig, &world).await;
    heartbeat(&world).await;
    outbox(&rig, &world).await;
    conversations(&rig, &world).await;
    spending_and_cooldowns(&rig, &world).await;
    chats(&rig, &world).await;
    devices(&rig, &world).await;
    world.gateway.shutdown(secs(60)).await;
}

async fn answer(world: &World, session: &str, text: &str) -> String {
    world.gateway.send(session, text).await.unwrap().reply().await.unwrap()
}

async fn reply_of(world: &World, id: &str) -> String {
    world.wait(id).await;
    let details = world.gateway.call(RunsGetParams::new(id)).await.unwrap();
    assert_eq!(details.run.state, RunStanding::Ok, "{details:?}");
    details.reply.unwrap()
}

/// What the model was shown for the input `text`.
fn prompt(rig: &Rig, text: &str) -> String {
    let mut prompts =
        rig.parts.model.requests().into_iter().map(|request| texts(&request).join("\n"));
    prompts.rfind(|prompt| prompt.ends_with(text)).expect(text)
}

async fn open_runs(rig: &Rig, world: &World) {
    assert_eq!(reply_of(world, "queued").await, "re queued");
    assert_eq!(reply_of(world, "hang second").await, reply_of(world, "hang third").await);
    assert_has(prompt(rig, "queued"), "hang third");
    until("the task's result", async || {
        world.transcript("parent").await.into_iter().find(|text| text == "The task is done.")
    })
    .await;
}

async fn approvals(rig: &Rig, world: &World) {
    let waiting = world.gateway.call(ApprovalListParams::new()).await.unwrap();
    let [PendingApproval { id, request, .. }] = &waiting[..] else { panic!("{waiting:?}") };
    assert_eq!((&*request.command, rig.exec.calls().len()), (r#"{"do":"risky novelty"}"#, 0));
    world.gateway.call(ApprovalResolveParams::new(id, Decision::AllowOnce)).await.unwrap();
    assert_eq!(reply_of(world, "parked").await, "exec ran");

    let routine = calls(json!([["exec", { "do": "risky routine" }]]));
    let allowed = tokio::time::timeout(secs(60), answer(world, "asking", &routine)).await;
    assert_eq!(allowed.unwrap(), "exec ran");
}

async fn jobs(rig: &Rig, world: &World) {
    let all = json!({ "includeDisabled": true, "sortBy": "name" });
    let jobs = world.call::<CronListParams>(all).await.unwrap().jobs;
    let [caught, digest, reminder] = &jobs[..] else { panic!("{jobs:?}") };
    let status = world.gateway.call(CronStatusParams::new()).await.unwrap();
    assert_eq!((status.jobs, status.damaged.len()), (3, 0));

    assert_eq!(digest.schedule, CronExpression::new("30 7 * * 1").tz("UTC".to_owned()).into());
    assert_eq!(digest.payload, CronAgentTurn::new("write the digest").into());
    // The first Monday of 2026, at 07:30.
    assert_eq!(digest.state.next_run_at_ms.map(|it| it.as_millis()), Some(1_767_598_200_000));
    let notes = world.gateway.call(CronScratchGetParams::new(&digest.id)).await.unwrap();
    assert_eq!(notes.scratch.unwrap().content, "up to 7");
    assert_eq!(
        (reminder.enabled, &reminder.payload),
        (false, &CronSystemEvent::new("Renew it.").into())
    );

    for (job, summary) in [(digest, "All is well."), (caught, "The job is done.")] {
        let history = CronRunsParams::new().id(job.id.clone());
        let run = until(summary, async || {
            world.gateway.call(history.clone()).await.unwrap().entries.pop()
        });
        let run = run.await.run;
        assert_eq!((run.status, run.summary.as_deref()), (Some(CronRunStatus::Ok), Some(summary)));
    }
    rig.shown("ada", "The job is done.").await;
}

async fn heartbeat(world: &World) {
    let last = world.gateway.call(LastHeartbeatParams::new()).await.unwrap().unwrap();
    assert_eq!(
        (last.status, last.preview.as_deref()),
        (HeartbeatOutcome::Sent, Some("The disk is full."))
    );
}

async fn outbox(rig: &Rig, world: &World) {
    rig.shown("ben", "re pending").await;
    let failed = rig.parts.store.list_deliveries(DeliveryState::Failed, 9).await.unwrap().remove(0);
    assert_has(failed.value.error.unwrap(), "blocked");
    world.gateway.call(OutboxRetryParams::new(failed.value.key)).await.unwrap();
    rig.shown("ada", "re failed").await;
    assert_eq!(rig.chat.texts("ada"), ["The job is done.", "re failed"]);

    until("the send that was cut off", async || {
        let rows = rig.parts.store.list_deliveries(DeliveryState::Unknown, 9).await.unwrap();
        rows.into_iter().find(|row| row.value.payload.text == "re sending")
    })
    .await;
    assert!(rig.chat.texts("fay").is_empty());
    rig.post("eve", "anything?", None).await;
    rig.shown("eve", "may not have reached you").await;
    rig.feed.logged("edit p1: re hang on").await;
}

async fn conversations(rig: &Rig, world: &World) {
    let before = world.history("diary").await.messages;
    assert_eq!(world.send("diary", "remember this").await, RunStatus::Ok);
    let other = json!({ "idempotencyKey": "remember this" });
    refused(world.try_send("diary", "something else", other).await, ErrorCode::InvalidRequest);
    assert_eq!(world.history("diary").await.messages, before);

    answer(world, "diary", "and now?").await;
    assert_eq!(prompt(rig, "and now?"), "remember this\nre remember this\nand now?");
    answer(world, "notes", "what is new?").await;
    let notes = prompt(rig, "what is new?");
    assert!(notes.contains("the gist") && notes.contains("The backup is done."), "{notes}");
    assert!(!notes.contains("A dot."), "{notes}");
    assert_eq!(answer(world, "agent:coder:main", "go on").await, "resumed s-1");
}

async fn spending_and_cooldowns(rig: &Rig, world: &World) {
    let spent = world.gateway.spending(&Spender::Agent(AgentId::new("ops"))).await.unwrap();
    assert_eq!((spent.total.input, spent.total.output), (10, 5));
    assert_eq!(answer(world, "agent:ops:main", "again").await, "re again");
    assert!(rig.unpaid.requests().is_empty());
}

async fn chats(rig: &Rig, world: &World) {
    rig.feed.logged("from 42").await;
    let requests = world.gateway.call(PairingListParams::new()).await.unwrap().requests;
    assert!(requests.iter().map(|request| &request.sender_id).eq(["cy"]), "{requests:?}");
    let first = Pairings::new(rig.parts.store.clone()).first("chat").await.unwrap();
    assert_eq!(first.as_deref(), Some("di"));
    rig.post("di", "I am back", None).await;
    rig.shown("di", "re I am back").await;

    rig.post("ada", "when is lunch?", Some(Mention::Us)).await;
    rig.shown("team", "re when is lunch?").await;
    assert_has(prompt(rig, "when is lunch?"), "lunch is at noon");
}

async fn devices(rig: &Rig, world: &World) {
    let list = world.gateway.call(DevicePairListParams::new()).await.unwrap();
    let paired = list.paired.iter().map(|it| it.device.display_name.as_deref());
    let pending = list.pending.iter().map(|it| it.device.display_name.as_deref());
    assert!(paired.eq([Some("laptop")]) && pending.eq([Some("phone")]), "{list:?}");

    let token = rig.parts.store.blob(DEVICE_TOKEN).await.unwrap().unwrap();
    let hello = login(&world.gateway, "laptop", str::from_utf8(&token).unwrap()).await;
    assert_eq!(hello["payload"]["auth"]["scopes"], json!(["operator.read"]), "{hello}");
}
