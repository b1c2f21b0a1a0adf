//! Usage, cost, and the caps on them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use cheliped::gateway::Spender;
use cheliped::protocol::Usage;
use cheliped::sessions::AgentId;
use cheliped::wire::*;
use cheliped::worker::{
    Generate, MediaKind, MediaModel, MediaPrices, MediaRequest, ModelError, OutputFile, Runtime,
    RuntimeError, RuntimeReply, RuntimeRequest,
};
use cheliped_testkit::{Reply, ScriptedModel};
use serde_json::{Value, json};

use crate::tools::{calls, follow};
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

async fn spent(world: &World) -> Usage {
    world.gateway.spending(&Spender::Everyone).await.unwrap().total
}

#[tokio::test(start_paused = true)]
async fn a_model_without_a_price_is_refused_only_under_a_cap_in_dollars() {
    let budgets =
        json!({ "daily": { "tokens": 99_999 }, "agents": { "main": { "daily": { "usd": 1 } } } });
    let world = parts(budgets).start().await;
    let unpriced = |session| json!({ "model": "mock/unlisted", "sessionKey": session });
    let refusal = world.agent("one", unpriced("main")).await.unwrap_err().message;
    assert_has(&refusal, "budgets.agents.main.daily.usd");
    assert_has(&refusal, r#"set agents.defaults.models["mock/unlisted"].cost"#);
    assert_eq!(world.model_calls(), 0);
    world.agent("two", unpriced("agent:other:main")).await.unwrap();
    assert_eq!(world.model_calls(), 1);
}

#[tokio::test]
async fn a_cap_that_cannot_hold_stops_the_start() {
    for (budgets, expected) in [
        (json!({ "agents": { "mian": { "daily": { "tokens": 9 } } } }), "budgets.agents.mian"),
        (json!({ "jobs": { "j": { "monthly": { "usd": -1 } } } }), "budgets.jobs.j.monthly.usd"),
    ] {
        let config = Parts::new(json!({ "budgets": budgets })).config;
        let builder = cheliped::Gateway::builder()
            .model("mock", cheliped_testkit::ScriptedModel::new(follow));
        assert_has(builder.config(config).start().await.unwrap_err().to_string(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn cached_tokens_and_long_prompts_are_never_free() {
    let tiers = json!([{ "range": [0, 1000], "input": 1, "output": 1 }, { "range": [1000], "input": 5, "output": 1 }]);
    for (cost, micros) in [
        (json!({ "input": 2, "output": 1 }), 2010),
        (json!({ "input": 2, "output": 1, "cacheRead": 0 }), 210),
        (json!({ "input": 2, "output": 1, "tieredPricing": tiers }), 5010),
    ] {
        let parts =
            Parts::new(json!({ "worker": { "models": { "mock/main": { "cost": cost } } } }));
        let usage = Usage::new(100_u64, 10_u64).cache_read(900_u64);
        let mut world = parts.script(move |_| Reply::text("ok").usage(usage)).start().await;
        world.chat("main", "hi").await;
        assert_eq!(spent(&world).await.cost_micros, micros);
    }
}

#[derive(Clone, Default)]
struct Painter(Arc<AtomicUsize>);

#[cheliped::async_trait]
impl MediaModel for Painter {
    async fn generate(&self, request: &MediaRequest) -> Result<OutputFile, ModelError> {
        if request.text == "nothing" {
            return Err(ModelError::new(cheliped::protocol::FailureKind::Refusal, "no"));
        }
        self.0.fetch_add(1, Ordering::SeqCst);
        Ok(OutputFile::new("image.png", "image/png", "png"))
    }
}

#[tokio::test(start_paused = true)]
async fn images_count_against_a_cap_and_stop_at_it() {
    let free = json!({ "models": { "mock/main": { "cost": {} } } });
    let parts = Parts::new(json!({ "budgets": { "daily": { "usd": 0.1 } }, "worker": free }));
    let painter = Painter::default();
    let tool = Generate::new(MediaKind::Image, painter.clone(), "any")
        .prices(MediaPrices::new().per_call(0.04));
    let mut world = parts.script(follow).start_with(|builder| builder.tool(tool)).await;
    for prompt in ["nothing", "a crab", "a shell", "a wave"] {
        world.chat("main", &calls(json!([["GenerateImage", { "prompt": prompt }]]))).await;
        pass(60).await;
    }
    assert_eq!((painter.0.load(Ordering::SeqCst), spent(&world).await.cost_micros), (2, 80_000));
    assert_has(texts(&world.last_request()).pop().unwrap(), "budgets.daily.usd");
}

/// Takes as many hours as its prompt's last word says, and reports a dollar for each.
struct Hourly;

#[cheliped::async_trait]
impl Runtime for Hourly {
    async fn run(&self, request: &RuntimeRequest) -> Result<RuntimeReply, RuntimeError> {
        let hours: u64 = request.prompt.rsplit(' ').next().unwrap().parse().unwrap();
        pass(hours * 3600).await;
        let mut reply = RuntimeReply::default();
        reply.text = "done".into();
        reply.usage = Usage::new(1_u64, 1_u64).cost_micros(hours * 1_000_000);
        Ok(reply)
    }
}

#[tokio::test(start_paused = true)]
async fn a_runtimes_long_turn_is_counted_in_full_and_the_next_is_stopped() {
    let mut world = Parts::new(json!({
        "budgets": { "monthly": { "usd": 1.5 } },
        "agents": { "defaults": { "model": "cli/big" } },
        "worker": { "models": { "cli/big": { "cost": { "input": 1, "output": 1 } } } },
    }))
    .start_with(|builder| builder.runtime("cli", Hourly))
    .await;
    world.agent("work 2", json!({})).await.unwrap();
    assert_eq!(spent(&world).await.cost_micros, 2_000_000);
    assert_has(world.chat("main", "work 0").await, "budgets.monthly.usd");
}
