//! Usage, cost, and the caps on them.

use cheliped::gateway::Spender;
use cheliped::protocol::Usage;
use cheliped::sessions::AgentId;
use cheliped::wire::*;
use cheliped_testkit::{Reply, ScriptedModel};
use serde_json::{Value, json};

use crate::world::*;

/// Each call takes five seconds, uses 100 tokens in and 900 out, and costs a cent.
fn parts(budgets: Value) -> Parts {
    let info = json!({ "id": "main", "maxTokens": 1000, "cost": { "input": 10, "output": 10 } });
    let model = ScriptedModel::new(|_| {
        Reply::text("ok").pause(secs(5)).usage(Usage::new(100_u64, 900_u64))
    })
    .models([from(info)]);
    let agents = json!({ "defaults": { "maxConcurrent": 50 }, "entries": { "main": { "default": true }, "other": {} } });
    Parts { model, ..Parts::new(json!({ "budgets": budgets, "agents": agents })) }
}

#[tokio::test(start_paused = true)]
async fn usage_and_cost_add_up_by_run_session_and_agent() {
    let mut world = parts(json!({})).start().await;
    let usage =
        world.agent("one", json!({})).await.unwrap().result.unwrap().meta.agent_meta.usage.unwrap();
    assert_eq!((usage.total, usage.cost_usd), (1000, 0.01));
    pass(24 * 3600).await;
    world.chat("main", "two").await;
    world.chat("agent:other:main", "three").await;
    assert_has(world.chat("main", "/status").await, "200 tokens in, 1800 out, $0.0200");

    world.gateway.shutdown(secs(1)).await;
    let world = world.crash().await;
    for (spender, sums) in
        [(Spender::Everyone, [2000, 3000]), (Spender::Agent(AgentId::default()), [1000, 2000])]
    {
        let spending = world.gateway.spending(&spender).await.unwrap();
        assert_eq!([spending.today.total(), spending.this_month.total()], sums);
    }
}

#[tokio::test(start_paused = true)]
async fn parallel_runs_on_two_nodes_cannot_overspend() {
    for (cap, setting) in [
        (json!({ "tokens": 10_000 }), "budgets.daily.tokens"),
        (json!({ "usd": 0.1 }), "budgets.daily.usd"),
    ] {
        let parts = parts(json!({ "daily": cap }));
        let nodes = [parts.clone().start().await, parts.clone().start().await];
        let mut stopped = 0;
        for wave in 0..4 {
            let turns = (0..20).map(async |n| {
                nodes[n % 2]
                    .agent(&format!("{wave}-{n}"), json!({ "sessionKey": format!("{wave}-{n}") }))
                    .await
            });
            for error in futures::future::join_all(turns).await.into_iter().filter_map(Result::err)
            {
                assert_has(error.message, setting);
                stopped += 1;
            }
        }
        let spent = nodes[0].gateway.spending(&Spender::Everyone).await.unwrap().today.total();
        assert_eq!((spent, parts.model.requests().len(), stopped), (9000, 9, 71));
    }
}

#[tokio::test(start_paused = true)]
async fn a_cap_holds_for_its_own_spender_and_its_own_period() {
    let mut world = parts(json!({ "monthly": { "tokens": 99_999 }, "agents": { "main": { "daily": { "tokens": 2000 }, "monthly": { "tokens": 3000 } } } })).start().await;
    for (hours, answers) in [
        (0, ["ok", "budgets.agents.main.daily"]),
        (24, ["ok", "daily"]),
        (24, ["monthly", "monthly"]),
        (24 * 30, ["ok", "daily"]),
    ] {
        world.parts.clock.advance(secs(hours * 3600));
        for answer in answers {
            assert_has(world.chat("a", "hi").await, answer);
        }
        assert_eq!(world.chat("agent:other:a", "hi").await, "ok");
    }
    assert_eq!(world.gateway.spending(&Spender::Everyone).await.unwrap().total.total(), 7000);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_a_crash_cut_off_stays_charged() {
    let world = parts(json!({ "daily": { "tokens": 2000 } })).start().await;
    world.send("a", "hi").await;
    pass(1).await;
    let mut world = world.crash().await;
    assert_eq!((world.ending("hi").await.state, world.model_calls()), (ChatState::Error, 1));
    pass(3600).await;
    assert!(world.gateway.spending(&Spender::Everyone).await.unwrap().today.total() > 1000);
}
