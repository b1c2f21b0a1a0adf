use cheliped::wire::*;
use serde_json::json;

use super::*;

async fn start(parts: Parts, probe: &Probe) -> World {
    parts.script(follow).start_with(|builder| builder.tool(probe.clone())).await
}

/// Sends a risky call, and a plain one after it. Returns the run's id and the approval's.
async fn ask(world: &World, session: &str, id: &str) -> String {
    let text = calls(json!([["exec", { "do": "risky" }], ["exec", {}]]));
    world.send_with(session, &text, json!({ "idempotencyKey": id })).await;
    pass(1).await;
    pending(world).await.pop().unwrap().id
}

async fn pending(world: &World) -> Vec<PendingApproval> {
    world.gateway.call(ApprovalListParams::new()).await.unwrap()
}

async fn decide(world: &World, id: &str, decision: Decision) -> Result<Done, Error> {
    world.gateway.call(ApprovalResolveParams::new(id, decision)).await
}

async fn answer(world: &mut World, id: &str) -> String {
    world.ending(id).await.message.unwrap().content.text()
}

#[tokio::test(start_paused = true)]
async fn a_parked_call_holds_no_slot_survives_restarts_and_runs_once() {
    let probe = Probe::new("exec");
    let mut world =
        start(Parts::new(json!({ "agents": { "defaults": { "maxConcurrent": 1 } } })), &probe)
            .await;
    let id = ask(&world, "main", "run").await;
    assert!(world.events().iter().any(|event| matches!(&**event, Event::ApprovalRequested(asked) if asked.id == id && asked.request.command.contains("risky"))));
    assert_eq!(world.chat("other", "hello").await, "re hello");

    for _ in 0..4 {
        drop(world.gateway);
        world = start(world.parts, &probe).await;
        pass(100).await;
    }
    assert_eq!((pending(&world).await.len(), probe.calls().len()), (1, 0));
    decide(&world, &id, Decision::AllowOnce).await.unwrap();
    assert_eq!(answer(&mut world, "run").await, "exec ran\nexec ran");
    assert_eq!(probe.calls().len(), 2);

    decide(&world, &id, Decision::AllowOnce).await.unwrap();
    assert_has(
        refused(decide(&world, &id, Decision::Deny).await, ErrorCode::InvalidRequest),
        "already resolved",
    );
    assert_ne!(ask(&world, "main", "again").await, id, "once is once");
}

#[tokio::test(start_paused = true)]
async fn a_denied_or_lapsed_call_is_a_tool_error_and_the_run_goes_on() {
    let probe = Probe::new("exec");
    let mut world = start(Parts::new(json!({})), &probe).await;
    let id = ask(&world, "main", "denied").await;
    assert_eq!(
        world.chat("main", &format!("/approve {id} deny")).await,
        format!("Approval {id}: deny.")
    );
    assert_has(answer(&mut world, "denied").await, "the user denied it");

    let id = ask(&world, "main", "lapsed").await;
    assert_eq!(world.gateway.call(ApprovalWaitParams::new(&id)).await.unwrap().decision, None);
    assert_has(answer(&mut world, "lapsed").await, "nobody approved it in time");
    assert_has(
        refused(decide(&world, &id, Decision::AllowOnce).await, ErrorCode::InvalidRequest),
        "expired",
    );
    assert_eq!(probe.calls(), ["{}", "{}"]);
}

#[tokio::test(start_paused = true)]
async fn allow_always_holds_for_exactly_that_call() {
    let probe = Probe::new("exec");
    let mut world = start(Parts::new(json!({})), &probe).await;
    decide(&world, &ask(&world, "main", "first").await, Decision::AllowAlways).await.unwrap();
    world.ending("first").await;
    assert_eq!(world.chat("other", &calls(json!([["exec", { "do": "risky" }]]))).await, "exec ran");
    world.send("other", &calls(json!([["exec", { "do": "risky too" }]]))).await;
    pass(1).await;
    assert_eq!(pending(&world).await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_abort_withdraws_the_approval_and_a_new_message_does_not() {
    let probe = Probe::new("exec");
    let mut world = start(Parts::new(json!({})), &probe).await;
    let aborted = ask(&world, "main", "aborted").await;
    assert!(world.gateway.call(ChatAbortParams::new("main")).await.unwrap().aborted);
    assert_eq!(world.ending("aborted").await.state, ChatState::Aborted);

    assert!(pending(&world).await.is_empty());
    refused(decide(&world, &aborted, Decision::AllowOnce).await, ErrorCode::InvalidRequest);

    let kept = ask(&world, "main", "kept").await;
    world.send("main", "thanks").await;
    pass(60).await;
    assert_eq!((pending(&world).await.len(), probe.calls().len()), (1, 0));
    decide(&world, &kept, Decision::AllowOnce).await.unwrap();
    assert_eq!(answer(&mut world, "kept").await, "re thanks");
    assert_eq!(probe.calls(), [r#"{"do":"risky"}"#]);
}

#[tokio::test(start_paused = true)]
async fn a_client_can_ask_about_a_command_of_its_own() {
    let world = World::new(json!({})).await;
    let asking = world.call::<ApprovalRequestParams>(
        json!({ "id": "mine", "command": "reboot", "host": "node" }),
    );
    let deciding = async {
        pass(5).await;
        assert_eq!(
            world.gateway.call(ApprovalGetParams::new("mine")).await.unwrap().command_text,
            "reboot"
        );
        decide(&world, "mine", Decision::Deny).await.unwrap();
    };
    assert_eq!(tokio::join!(asking, deciding).0.unwrap().decision, Some(Decision::Deny));
    refused(
        world.call::<ApprovalRequestParams>(json!({ "id": "mine", "command": "halt" })).await,
        ErrorCode::InvalidRequest,
    );
}
