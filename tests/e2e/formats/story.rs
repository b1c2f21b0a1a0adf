//! What happens to a store before it becomes a fixture. It is left in the middle of its work.

use std::sync::Arc;

use cheliped::delivery::{DeliveryState, Mention, SendError};
use cheliped::gateway::Store;
use cheliped::remote::RemoteWorker;
use cheliped::store::{Clock, RecordQuery};
use cheliped::wire::*;
use cheliped::worker::{CancellationToken, Worker};
use cheliped_testkit::{Fate, TestClock};
use serde_json::{Value, json};

use super::device::{SHARED_TOKEN, login};
use super::rig::{DEVICE_TOKEN, Rig, Role};
use super::{DOWNTIME, START, until};
use crate::automation::input;
use crate::tools::calls;
use crate::world::*;

/// Returns the gateway, still at work, so that a copy of the store is what a crash would leave.
pub(super) async fn play(store: Arc<dyn Store>, clock: Arc<TestClock>) -> World {
    let rig = Rig::new(Role::Writer, store, clock);
    conversations(&rig).await;
    remote_turn(&rig).await;
    let world = rig.start().await;
    devices(&rig, &world).await;
    chats(&rig, &world).await;
    automation(&rig, &world).await;
    approvals(&world).await;
    open_runs(&rig, &world).await;
    unsent_replies(&rig).await;
    assert!(rig.parts.clock.now() < START + DOWNTIME / 4, "the story took too long");
    world
}

/// One whole turn, under the id `id`.
async fn turn(world: &World, session: &str, id: &str, text: &str, more: Value) {
    world.send_with(session, text, merged(json!({ "idempotencyKey": id }), more)).await;
    assert!(world.wait(id).await.ended_at.is_some(), "{id}");
}

async fn conversations(rig: &Rig) {
    let (workspace, mut parts) = (tempfile::tempdir().unwrap(), rig.parts.clone());
    parts.config.agents.defaults.workspace = Some(workspace.path().join("work"));
    std::fs::create_dir(workspace.path().join("work")).unwrap();
    let world = rig.start_alone(parts).await;
    let say = async |session, text| turn(&world, session, text, text, json!({})).await;

    say("diary", "forget this").await;
    world.call::<SessionsResetParams>(json!({ "key": "diary" })).await.unwrap();
    say("diary", "remember this").await;

    let files = json!({ "attachments": [{ "content": PNG, "fileName": "dot.png" }] });
    turn(&world, "notes", "look", "what is this?", files).await;
    turn(&world, "notes", "draw", &calls(json!([["draw", {}]])), json!({})).await;
    say("notes", "ponder").await;
    say("notes", "go on").await;
    let settings = json!({ "key": "notes", "label": "Notes", "model": "mock/wise", "thinkingLevel": "high", "pinned": true });
    world.call::<SessionsPatchParams>(settings).await.unwrap();
    let event = json!({ "sessionKey": "notes", "text": "The backup is done." });
    world.call::<SystemEventParams>(event).await.unwrap();

    say("broken", "fail").await;
    turn(&world, "broken", "late", "hang too long", json!({ "timeoutMs": 3000 })).await;
    world.call::<SessionsPatchParams>(json!({ "key": "broken", "archived": true })).await.unwrap();
    say("agent:ops:main", "fall back").await;
    say("agent:coder:main", "delegate").await;
    world.gateway.shutdown(secs(60)).await;
}

async fn remote_turn(rig: &Rig) {
    const TOKEN: &str = "the-workers-own-secret";
    let mut parts = rig.parts.clone();
    parts.config.workers = from(json!({ "token": TOKEN }));
    let world = rig.start_alone(parts).await;
    let (worker, stop) =
        (RemoteWorker::new(Worker::default(), "w1", TOKEN), CancellationToken::new());
    let work = async {
        turn(&world, "far", "remote", "remote", json!({})).await;
        stop.cancel();
    };
    tokio::join!(worker.run(world.gateway.clone(), &stop), work).0.unwrap();
    world.gateway.shutdown(secs(60)).await;
}

async fn devices(rig: &Rig, world: &World) {
    login(&world.gateway, "laptop", SHARED_TOKEN).await;
    let request = world.gateway.call(DevicePairListParams::new()).await.unwrap().pending.remove(0);
    world.gateway.call(DevicePairApproveParams::new(request.request_id)).await.unwrap();
    let hello = login(&world.gateway, "laptop", SHARED_TOKEN).await;
    let token = hello["payload"]["auth"]["deviceToken"].as_str().unwrap().to_owned();
    rig.parts.store.put_blob(DEVICE_TOKEN, token.into(), None).await.unwrap();
    assert_eq!(login(&world.gateway, "phone", SHARED_TOKEN).await["error"]["code"], "NOT_PAIRED");
}

async fn chats(rig: &Rig, world: &World) {
    rig.post("ada", "hello", None).await;
    rig.shown("ada", "re hello").await;
    rig.post("ben", "lunch is at noon", Some(Mention::Nobody)).await;

    rig.post("di", "knock", None).await;
    let request = world.gateway.call(PairingListParams::new()).await.unwrap().requests.remove(0);
    let approval = PairingApproveParams::new("chat", "default", request.request_id);
    world.gateway.call(approval).await.unwrap();
    rig.post("cy", "knock", None).await;
    for stranger in ["di", "cy"] {
        rig.shown(stranger, "pairing code").await;
    }
}

async fn automation(rig: &Rig, world: &World) {
    let job = |name, message| {
        json!({
            "name": name, "schedule": { "kind": "cron", "expr": "30 7 * * 1", "tz": "UTC" },
            "payload": { "kind": "agentTurn", "message": message },
            "delivery": { "mode": "announce", "channel": "chat", "to": "ada" },
        })
    };
    run_job(&world.gateway, job("digest", "write the digest")).await;
    let id = world.gateway.call(CronListParams::new()).await.unwrap().jobs.remove(0).id;
    world.call::<CronScratchSetParams>(json!({ "id": id, "content": "up to 7" })).await.unwrap();
    let reminder = json!({
        "name": "reminder", "enabled": false, "schedule": { "kind": "at", "at": "2027-01-01T00:00:00Z" },
        "payload": { "kind": "systemEvent", "text": "Renew it." },
    });
    world.call::<CronAddParams>(reminder).await.unwrap();

    world.call::<WakeParams>(json!({ "mode": "now", "text": "check the disk" })).await.unwrap();
    until("the beat", async || world.gateway.call(LastHeartbeatParams::new()).await.unwrap()).await;
    world.gateway.call(SetHeartbeatsParams::new(false)).await.unwrap();

    let every = json!({ "schedule": { "kind": "every", "everyMs": 864_000_000 } });
    let caught = world.call::<CronAddParams>(merged(job("caught", "hang in a job"), every)).await;
    world.gateway.call(CronRunParams::new(caught.unwrap().id)).await.unwrap();
    asked(rig, "hang in a job").await;
}

async fn approvals(world: &World) {
    let ask = async |id, what| {
        let text = calls(json!([["exec", { "do": what }]]));
        world.send_with("asking", &text, json!({ "idempotencyKey": id })).await;
        stands(world, id, RunStanding::Parked).await;
        world.gateway.call(ApprovalListParams::new()).await.unwrap().remove(0).id
    };
    let id = ask("allowed", "risky routine").await;
    world.gateway.call(ApprovalResolveParams::new(id, Decision::AllowAlways)).await.unwrap();
    world.wait("allowed").await;
    ask("parked", "risky novelty").await;
}

async fn open_runs(rig: &Rig, world: &World) {
    world.send("busy", "hang first").await;
    asked(rig, "hang first").await;
    for text in ["hang second", "hang third"] {
        world.send_with("busy", text, json!({ "queueMode": "collect" })).await;
    }
    let abort = ChatAbortParams::new("busy").run_id("hang first".to_owned());
    world.gateway.call(abort).await.unwrap();
    asked(rig, "hang third").await;
    world.send_with("busy", "queued", json!({ "queueMode": "followup" })).await;

    let spawn = calls(json!([["sessions_spawn", { "task": "hang in a task" }]]));
    turn(world, "parent", "spawn", &spawn, json!({})).await;
    asked(rig, "hang in a task").await;
    recorded(rig, "previews").await;
}

/// The rate limit comes last, since it holds up the whole account.
async fn unsent_replies(rig: &Rig) {
    use DeliveryState::{Failed, Pending, Sending, Unknown};
    for (to, fate, state) in [
        ("ada", Fate::Refused(SendError::Permanent("blocked".into())), Failed),
        ("eve", Fate::AnswerLost, Unknown),
        ("fay", Fate::Hangs, Sending),
        ("ben", Fate::Refused(SendError::RateLimited(DOWNTIME / 2)), Pending),
    ] {
        rig.chat.plan([fate]);
        rig.post(to, state.as_str(), None).await;
        let reply = format!("re {state}");
        until(&reply, async || {
            let is_tried = rig.chat.calls().iter().any(|call| call.text == reply);
            let rows = rig.parts.store.list_deliveries(state, 1).await.unwrap();
            rows.into_iter().find(|row| is_tried && row.value.payload.text == reply)
        })
        .await;
    }
    recorded(rig, "delivery-doubts").await;
}

async fn asked(rig: &Rig, text: &str) {
    let has_it = |request: &_| input(request).contains(text) && !input(request).starts_with("do ");
    until(text, async || rig.parts.model.requests().into_iter().find(has_it)).await;
}

async fn stands(world: &World, id: &str, state: RunStanding) {
    let run = async || world.gateway.call(RunsGetParams::new(id)).await.unwrap().run;
    until(id, async || (run().await.state == state).then_some(())).await;
}

async fn recorded(rig: &Rig, namespace: &str) {
    let query = RecordQuery::new(namespace, "", 1);
    until(namespace, async || rig.parts.store.list_records(query.clone()).await.unwrap().pop())
        .await;
}
