//! Replacing a gateway's configuration while it runs.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use cheliped::delivery::Account;
use cheliped::plugin::{BoxError, Plugin, Registry, Service};
use cheliped::wire::*;
use cheliped::{ToolContext, ToolError, ToolOutput};
use cheliped_testkit::RecordingChannel;
use serde_json::json;

use crate::world::*;

#[tokio::test(start_paused = true)]
async fn a_running_turn_ends_as_it_began_and_the_next_has_the_new_settings() {
    let channel = RecordingChannel::new("chat");
    let account = |sender: &str| {
        Account::new(
            channel.clone(),
            "default",
            from(json!({ "dmPolicy": "allowlist", "allowFrom": [sender] })),
        )
    };
    let mut world =
        Parts::new(json!({})).start_with(|builder| builder.channel(account("ada"))).await;
    world.send("a", "naps").await;
    world.send_with("a", "queued", json!({ "queueMode": "followup" })).await;
    pass(1).await;

    let bad = world
        .parts
        .builder()
        .configure(|config| config.agents.defaults.user_timezone = Some("Mars/Olympus".into()));
    assert_has(world.gateway.reload(bad).await.unwrap_err().to_string(), "userTimezone");
    assert_eq!(world.chat("b", "still here").await, "re still here");

    let next = world
        .parts
        .builder()
        .channel(account("ben"))
        .configure(|config| config.agents.defaults.model.primary = "mock/wise".parse().ok());
    let earlier = world.gateway.clone();
    world.gateway = earlier.reload(next).await.unwrap();
    assert_eq!(
        earlier.send("c", "by an old handle").await.unwrap().reply().await.unwrap(),
        "re by an old handle"
    );
    drop(earlier);
    ["ada", "ben"].iter().for_each(|sender| channel.post(channel.message(sender, "hello")));

    assert_eq!(
        (world.ending("naps").await.state, world.ending("queued").await.state),
        (ChatState::Final, ChatState::Final)
    );
    let models =
        Vec::from_iter(world.parts.model.requests().into_iter().map(|request| request.model.id));
    assert_eq!(
        (models.join(" "), world.parts.nap.counts()),
        ("main main wise wise main wise".into(), [2, 2])
    );
    assert_eq!((channel.texts("ada").len(), channel.texts("ben").len()), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_also_stops_the_turns_of_an_earlier_configuration() {
    let mut world = World::new(json!({})).await;
    world.send("a", "slow").await;
    pass(1).await;
    world.gateway = world.gateway.reload(world.parts.builder()).await.unwrap();
    world.gateway.shutdown(secs(1)).await;
    let mut world = world.crash().await;
    assert_eq!((world.ending("slow").await.state, world.model_calls()), (ChatState::Final, 2));
}

#[tokio::test(start_paused = true)]
async fn reloads_add_no_places_to_a_lane() {
    let mut world = World::new(json!({ "agents": { "defaults": { "maxConcurrent": 1 } } })).await;
    for session in ["a", "b", "c"] {
        world.send(session, &format!("slow {session}")).await;
        world.gateway = world.gateway.reload(world.parts.builder()).await.unwrap();
        pass(6).await;
    }
    assert_eq!(world.model_calls(), 1);
    pass(100).await;
    assert_eq!(world.transcript("c").await, ["slow c", "re slow c"]);
}

/// Keeps the notifier of its call, as a command in the background does.
#[derive(Clone, Default)]
struct Starter(std::sync::Arc<std::sync::OnceLock<cheliped::worker::Notifier>>);

impl cheliped::Tool for Starter {
    const NAME: &str = "nap";
    const DESCRIPTION: &str = "Starts work.";
    type Args = NoArgs;

    async fn call(&self, _: NoArgs, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        self.0.get_or_init(|| context.notifier.clone());
        Ok("started".into())
    }
}

#[tokio::test(start_paused = true)]
async fn a_notice_from_before_a_reload_still_arrives() {
    let starter = Starter::default();
    let mut world = Parts::new(json!({})).start_with(|builder| builder.tool(starter.clone())).await;
    world.chat("main", "naps").await;
    world.gateway = world.gateway.reload(world.parts.builder()).await.unwrap();
    pass(60).await;
    starter.0.get().unwrap().notify("The export is done.");
    pass(60).await;
    assert_has(texts(&world.last_request()).concat(), "The export is done.");
}

#[tokio::test(start_paused = true)]
async fn the_handle_that_a_reload_returns_need_not_be_kept() {
    let mut world = World::new(json!({})).await;
    world.gateway.reload(world.parts.builder()).await.unwrap();
    pass(10).await;
    assert_eq!(world.chat("main", "still here").await, "re still here");

    world.gateway.shutdown(secs(1)).await;
    let refusal = world.gateway.reload(world.parts.builder()).await.unwrap_err();
    assert!(matches!(refusal, cheliped::gateway::StartError::ShutDown));
}

#[tokio::test(start_paused = true)]
async fn a_lane_takes_its_new_limit_at_once() {
    let mut world = World::new(json!({ "agents": { "defaults": { "maxConcurrent": 1 } } })).await;
    let limited = |world: &World, most: usize| {
        let most = most.try_into().ok();
        world.parts.builder().configure(|config| config.agents.defaults.max_concurrent = most)
    };
    for session in ["a", "b", "c", "d"] {
        world.send(session, &format!("slow {session}")).await;
    }
    world.gateway.reload(limited(&world, 2)).await.unwrap();
    pass(1).await;
    assert_eq!(world.model_calls(), 2);

    world.gateway.reload(limited(&world, 1)).await.unwrap();
    world.ending("slow a").await;
    pass(1).await;
    assert_eq!(world.model_calls(), 3);
}

#[tokio::test(start_paused = true)]
async fn reloads_do_not_put_maintenance_off() {
    let mut world =
        World::new(json!({ "session": { "maintenance": { "pruneAfter": "1m" } } })).await;
    world.chat("cron:old", "hello").await;
    for _ in 0..3 {
        pass(20 * 60).await;
        world.gateway.reload(world.parts.builder()).await.unwrap();
    }
    assert_eq!(world.call::<SessionsListParams>(json!({})).await.unwrap().total_count, 0);
}

/// Counts how often it has been stopped.
#[derive(Clone, Default)]
struct Stops(Arc<AtomicUsize>);

impl Plugin for Stops {
    fn register(self, registry: &mut Registry) -> Result<(), BoxError> {
        registry.service(self);
        Ok(())
    }
}

#[cheliped::async_trait]
impl Service for Stops {
    async fn stop(&self) -> Result<(), BoxError> {
        self.0.fetch_add(1, SeqCst);
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_replaced_service_stops_after_its_last_turn_and_the_current_one_at_shutdown() {
    let [old, new] = [Stops::default(), Stops::default()];
    let stops = || [&old, &new].map(|service| service.0.load(SeqCst));
    let mut world = Parts::new(json!({})).start_with(|builder| builder.plugin(old.clone())).await;
    world.send("a", "slow").await;
    pass(1).await;
    world.gateway.reload(world.parts.builder().plugin(new.clone())).await.unwrap();
    pass(1).await;
    assert_eq!(stops(), [0, 0]);
    world.ending("slow").await;
    pass(1).await;
    assert_eq!(stops(), [1, 0]);
    world.gateway.shutdown(secs(1)).await;
    assert_eq!(stops(), [1, 1]);
}

/// Leaves a notice as it stops, as the shell does for a command that it ends.
struct Farewell(Starter);

impl Plugin for Farewell {
    fn register(self, registry: &mut Registry) -> Result<(), BoxError> {
        registry.tool(self.0.clone()).service(self);
        Ok(())
    }
}

#[cheliped::async_trait]
impl Service for Farewell {
    async fn stop(&self) -> Result<(), BoxError> {
        self.0.0.get().ok_or("it has not been called")?.notify("The export was stopped.");
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_notice_that_a_shutdown_causes_arrives_after_the_next_start() {
    let farewell = Farewell(Starter::default());
    let mut world = Parts::new(json!({})).start_with(|builder| builder.plugin(farewell)).await;
    world.chat("main", "naps").await;
    world.gateway.shutdown(secs(1)).await;
    let world = world.crash().await;
    pass(60).await;
    assert_has(texts(&world.last_request()).concat(), "The export was stopped.");
}
