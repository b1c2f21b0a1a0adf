use std::sync::atomic::{AtomicUsize, Ordering};

use cheliped::wire::*;
use cheliped::worker::{Generate, MediaKind, MediaModel, MediaRequest, ModelError, OutputFile};
use cheliped_testkit::{Access, Fault, FaultyStore};

use super::*;

/// A message that has the model start a sub-agent on `task`.
fn spawn(task: &str, more: Value) -> String {
    calls(json!([["sessions_spawn", merged(json!({ "task": task }), more)]]))
}

/// Passes on the result of a task as `heard <status> <result>`.
fn relay(request: &ModelRequest) -> Reply {
    let last = request.messages.last().unwrap().text();
    match last.split_once("A background task has ended").and_then(|(_, rest)| rest.split_once('\n'))
    {
        Some((_, report)) => {
            let report: Value = serde_json::from_str(report).unwrap();
            Reply::text(format!(
                "heard {} {}",
                report["status"].as_str().unwrap(),
                report["result"].as_str().unwrap()
            ))
        }
        None => follow(request),
    }
}

async fn start(parts: Parts) -> World {
    parts.script(relay).start_with(|builder| builder.gateway_tools()).await
}

fn limits(subagents: Value) -> Parts {
    Parts::new(json!({ "agents": { "defaults": { "maxConcurrent": 1, "subagents": subagents } } }))
}

async fn heard(world: &World, session: &str) -> Vec<String> {
    world.transcript(session).await.into_iter().filter(|text| text.starts_with("heard")).collect()
}

fn child_of(reply: &str) -> String {
    serde_json::from_str::<Value>(reply.lines().next().unwrap()).unwrap()["childSessionKey"]
        .as_str()
        .unwrap()
        .into()
}

#[tokio::test(start_paused = true)]
async fn the_parent_finishes_and_the_result_comes_as_a_new_turn() {
    let mut world = start(Parts::new(json!({ "tools": { "policy": { "deny": ["nap"] } } }))).await;
    world.chat("main", "my name is Ada").await;
    let child = child_of(
        &world
            .chat("main", &spawn("slow sums", json!({ "model": "wise", "thinking": "high" })))
            .await,
    );
    assert_eq!(world.chat("main", "meanwhile").await, "re meanwhile");
    let request = world
        .parts
        .model
        .requests()
        .into_iter()
        .find(|request| request.model.id == "wise")
        .unwrap();
    assert_eq!((request.messages.len(), request.thinking.as_str()), (1, "high"));
    assert!(request.tools.iter().all(|tool| !["nap", "AskUserQuestion"].contains(&&*tool.name)));

    pass(60).await;
    assert_eq!(heard(&world, "main").await, ["heard ok re slow sums"]);
    assert_eq!(world.entry(&child).await.unwrap().spawned_by.as_deref(), Some("agent:main:main"));
    pass(2 * 3600).await;
    assert!(world.entry(&child).await.unwrap().archived_at.is_some());
}

#[tokio::test(start_paused = true)]
async fn each_ending_is_reported_as_what_it_was_or_skipped_on_request() {
    let mut world = start(Parts::new(json!({}))).await;
    for (session, task, more, expected) in [
        ("a", "fail", json!({}), Some("heard error ")),
        ("b", "endless", json!({ "runTimeoutSeconds": 5 }), Some("heard timeout part")),
        ("c", "quiet", json!({ "expectsCompletionMessage": false }), None),
        ("d", "panic", json!({}), Some("heard unknown ")),
    ] {
        world.chat(session, &spawn(task, more)).await;
        pass(60).await;
        assert_eq!(heard(&world, session).await, Vec::from_iter(expected), "{task}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_fork_starts_with_the_conversation() {
    let mut world = start(Parts::new(json!({}))).await;
    world.chat("main", "my name is Ada").await;
    world.chat("main", &spawn("greet", json!({ "context": "fork", "model": "wise" }))).await;
    pass(5).await;
    let request = world
        .parts
        .model
        .requests()
        .into_iter()
        .find(|request| request.model.id == "wise")
        .unwrap();
    assert_eq!(texts(&request)[..2], ["my name is Ada", "re my name is Ada"]);
    assert_eq!(request.messages.len(), 4);
}

#[tokio::test(start_paused = true)]
async fn nesting_on_one_slot_ends_and_only_the_last_answer_goes_up() {
    let mut world = start(limits(json!({ "maxConcurrent": 1, "maxSpawnDepth": 3 }))).await;
    let nested = (0..4).fold("slow leaf".to_owned(), |task, _| spawn(&task, json!({})));
    world.chat("main", &nested).await;
    pass(300).await;
    let results = heard(&world, "main").await;
    assert_eq!(results.len(), 1);
    assert!(
        results[0].starts_with("heard ok heard ok heard ok {")
            && results[0].contains("may not use it"),
        "{results:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn limits_on_number_and_agents_are_tool_errors() {
    let mut parts = limits(json!({ "maxChildrenPerAgent": 2, "allowAgents": ["ally"] }));
    parts.config.agents.entries =
        from(json!({ "main": { "default": true }, "ally": {}, "rival": {} }));
    let mut world = start(parts).await;
    let tasks = ["rival", "ally", "main", "main"]
        .map(|agent| json!(["sessions_spawn", { "task": "slow", "agentId": agent }]));
    let reply = world.chat("main", &calls(json!(tasks))).await;
    for (line, part) in reply.lines().zip([
        "allowAgents",
        "agent:ally:subagent:",
        "agent:main:subagent:",
        "maxChildrenPerAgent",
    ]) {
        assert_has(line, part);
    }
    pass(100).await;
    assert_eq!(heard(&world, "main").await.len(), 2);
    assert_has(world.chat("main", &spawn("more", json!({}))).await, "accepted");
}

#[tokio::test(start_paused = true)]
async fn an_abort_or_a_reset_reaches_all_descendants_and_nothing_follows() {
    for stop in ["/stop", "/new"] {
        let mut world = start(Parts::new(json!({}))).await;
        world.chat("main", &spawn(&spawn("endless", json!({})), json!({}))).await;
        pass(5).await;
        let before = world.model_calls();
        world.try_send("main", stop, json!({})).await.unwrap();
        pass(3600).await;
        let sessions = world.call::<SessionsListParams>(json!({})).await.unwrap().sessions;
        assert!(sessions.len() == 3 && sessions.iter().all(|row| !row.has_active_run), "{stop}");
        assert_eq!(world.model_calls(), before, "{stop}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_abort_by_run_id_spares_the_tasks_of_other_runs() {
    let mut world = start(Parts::new(json!({}))).await;
    let turns = ["slow one", "slow two"].map(|task| spawn(task, json!({})));
    for turn in &turns {
        world.send("main", turn).await;
        world.ending(turn).await;
    }
    assert!(
        world
            .gateway
            .call(ChatAbortParams::new("main").run_id(turns[0].clone()))
            .await
            .unwrap()
            .aborted
    );
    pass(100).await;
    assert_eq!(heard(&world, "main").await, ["heard ok re slow two"]);
}

#[tokio::test(start_paused = true)]
async fn a_result_is_announced_once_whichever_write_the_gateway_dies_at() {
    let mut crashes = 0;
    for (fatal, lands) in (0..24).flat_map(|write| [(write, false), (write, true)]) {
        let (mut parts, writes) = (Parts::new(json!({})), Arc::new(AtomicUsize::new(0)));
        let (real, counter) = (parts.store.clone(), writes.clone());
        parts.store = Arc::new(FaultyStore::new(real.clone(), move |access| {
            match counter.fetch_add(usize::from(!matches!(access, Access::Read)), Ordering::SeqCst)
            {
                seen if seen < fatal || (seen == fatal && matches!(access, Access::Read)) => {
                    Fault::None
                }
                seen if seen == fatal && lands => Fault::FailAfter,
                _ => Fault::Fail,
            }
        }));
        let world = start(parts).await;
        let turn = spawn(&spawn("leaf", json!({})), json!({}));
        let _ = world.try_send("main", &turn, json!({})).await;
        pass(5).await;
        crashes += usize::from(writes.load(Ordering::SeqCst) > fatal);
        drop(world.gateway);

        let world = start(Parts { store: real, ..world.parts }).await;
        world.send("main", &turn).await;
        pass(400).await;
        let sessions = world.call::<SessionsListParams>(json!({})).await.unwrap().sessions;
        let results = heard(&world, "main").await;
        assert_eq!(
            results.len(),
            usize::from(sessions.len() > 1),
            "write {fatal}, {lands}: {results:?}"
        );
        assert!(
            sessions.len() < 3 || results == ["heard ok heard ok re leaf"],
            "write {fatal}, {lands}: {results:?}"
        );
    }
    assert!((24..48).contains(&crashes), "{crashes}: the range must cover every write");
}

#[tokio::test(start_paused = true)]
async fn session_tools_see_only_what_the_visibility_allows() {
    let peek = calls(
        json!([["sessions_history", { "sessionKey": "diary" }], ["sessions_list", {}], ["sessions_send", { "sessionKey": "diary", "message": "psst" }]]),
    );
    for (visibility, is_seen) in [("tree", false), ("agent", true)] {
        let mut world =
            start(Parts::new(json!({ "tools": { "sessions": { "visibility": visibility } } })))
                .await;
        world.chat("diary", "my secret").await;
        let reply = world.chat("main", &peek).await;
        pass(5).await;
        assert_eq!(reply.contains("my secret"), is_seen, "{reply}");
        assert_eq!(reply.lines().nth(1).unwrap().contains("diary"), is_seen);
        assert_eq!(world.transcript("diary").await.contains(&"re psst".into()), is_seen);
    }
}

#[tokio::test(start_paused = true)]
async fn a_parent_can_write_to_its_sub_agent_again_or_stop_it() {
    let mut world = start(Parts::new(json!({}))).await;
    let child = child_of(&world.chat("main", &spawn("first", json!({}))).await);
    pass(5).await;
    let send = |message| json!(["sessions_send", { "sessionKey": child, "message": message }]);
    world.chat("main", &calls(json!([send("second")]))).await;
    pass(5).await;
    let reply = world.chat("main", &calls(json!([send("endless"), ["subagents", {}], ["subagents", { "action": "kill", "target": "all" }], ["subagents", {}]]))).await;
    assert!(reply.contains("working") && reply.ends_with("Stopped 1.\n[]"), "{reply}");
    pass(60).await;
    assert_eq!(heard(&world, "main").await, ["heard ok re first", "heard ok re second"]);
}

#[tokio::test(start_paused = true)]
async fn a_question_ends_the_turn_and_history_comes_in_pages() {
    let mut world = start(Parts::new(json!({}))).await;
    let asked = world.chat("main", &calls(json!([["AskUserQuestion", { "question": "Tea?", "options": ["Yes", "No"] }], ["nap", {}]]))).await;
    assert_eq!((asked.as_str(), world.model_calls()), ("Tea?\n\n1. Yes\n2. No", 1));
    let page: Value = serde_json::from_str(
        &world
            .chat("main", &calls(json!([["GetChannelHistory", { "limit": 1, "before": 4 }]])))
            .await,
    )
    .unwrap();
    assert_eq!((&page["messages"][0]["text"], &page["before"]), (&json!(asked), &json!(3)));
    assert_has(
        world.chat("main", &calls(json!([["session_status", {}]]))).await,
        "Thursday 2026-01-01T12:00:00",
    );
}

#[derive(Clone, Default)]
struct Painter(Arc<AtomicUsize>);

#[cheliped::async_trait]
impl MediaModel for Painter {
    async fn generate(&self, request: &MediaRequest) -> Result<OutputFile, ModelError> {
        self.0.fetch_add(1, Ordering::SeqCst);
        pass(40).await;
        Ok(OutputFile::new("image.png", "image/png", request.text.clone()))
    }
}

#[tokio::test(start_paused = true)]
async fn an_image_is_made_in_the_background_and_never_twice() {
    let (painter, turn) =
        (Painter::default(), calls(json!([["GenerateImage", { "prompt": "a crab" }]])));
    let add = |builder: cheliped::GatewayBuilder| {
        builder.tool(Generate::new(MediaKind::Image, painter.clone(), "any"))
    };
    let mut world = Parts::new(json!({})).script(relay).start_with(add).await;
    assert_has(world.chat("main", &turn).await, "Started in the background");
    pass(60).await;
    let sent = world.events().iter().rev().find_map(|event| match &**event {
        Event::Chat(event) if event.session_key == "agent:main:main" => event.message.clone(),
        _ => None,
    });
    assert_eq!(
        world.gateway.file(&sent.unwrap().meta.unwrap().media[0].url).await.unwrap().unwrap(),
        "a crab"
    );

    world.chat("other", &turn).await;
    pass(10).await;
    drop(world.gateway);
    let world = world.parts.start_with(add).await;
    pass(200).await;
    assert_eq!(
        (heard(&world, "other").await, painter.0.load(Ordering::SeqCst)),
        (vec!["heard unknown ".to_owned()], 2)
    );
}
