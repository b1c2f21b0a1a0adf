use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use bytes::Bytes;
use cheliped::remote::{Answer, DispatchError, Dispatcher, Endpoint, RemoteWorker};
use cheliped::sessions::SessionKey;
use cheliped::types::{AssistantMessage, Message};
use cheliped::wire::*;
use cheliped::worker::{BoxError, CancellationToken, Hooks, Registry, Verdict, Worker};
use cheliped::{Gateway, Plugin, ToolContext};
use cheliped_testkit::Reply;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use super::*;
use crate::tools::{Probe, calls, follow, offered};

pub(crate) const TOKEN: &str = "the-workers-own-secret";

fn parts(config: Value) -> Parts {
    let mut parts = Parts::new(config).script(follow);
    parts.config.workers = from(json!({ "token": TOKEN }));
    parts
}

/// Sends each request to the next gateway.
#[derive(Clone, Default)]
struct Balancer(Arc<Wires>);

#[derive(Default)]
struct Wires {
    gateways: Mutex<Vec<Gateway>>,
    /// The token and the body of each request within a job.
    posted: Mutex<Vec<(String, Bytes)>>,
    turn: AtomicUsize,
    /// Each step's first answer is lost.
    is_lossy: AtomicBool,
    is_cut: AtomicBool,
}

#[cheliped::async_trait]
impl Dispatcher for Balancer {
    async fn request(
        &self,
        endpoint: Endpoint,
        token: &str,
        body: Bytes,
    ) -> Result<Answer, DispatchError> {
        let (wires, post) = (&self.0, (token.to_owned(), body.clone()));
        if wires.is_cut.load(Ordering::SeqCst) {
            return std::future::pending().await;
        }
        let is_new_step = String::from_utf8_lossy(&body).contains(r#""step":"#)
            && !wires.posted.lock().contains(&post);
        wires.posted.lock().extend((endpoint == Endpoint::Response).then_some(post));
        let gateways = wires.gateways.lock().clone();
        let answer = gateways[wires.turn.fetch_add(1, Ordering::SeqCst) % gateways.len()]
            .request(endpoint, token, body)
            .await;
        if is_new_step && wires.is_lossy.load(Ordering::SeqCst) {
            Err(DispatchError::Unavailable("lost".into()))
        } else {
            answer
        }
    }
}

/// A worker with a tool `nap` and a tool `where` of its own. Dropping it is a crash.
pub(crate) struct Machine {
    task: JoinHandle<Result<(), DispatchError>>,
    wires: Arc<Wires>,
    stop: CancellationToken,
    nap: Nap,
    probe: Probe,
}

impl Machine {
    fn start(name: &str, nodes: &[&World]) -> Self {
        Self::on(name, nodes.iter().map(|node| node.gateway.clone()).collect())
    }

    pub(crate) fn on(name: &str, gateways: Vec<Gateway>) -> Self {
        let (mut worker, balancer, stop) =
            (Worker::default(), Balancer::default(), CancellationToken::new());
        let (nap, probe) = (Nap::default(), Probe::new("where"));
        worker.add_tool(nap.clone());
        worker.add_tool(probe.clone());
        *balancer.0.gateways.lock() = gateways;
        let (worker, wires, stopped) =
            (RemoteWorker::new(worker, name, TOKEN), balancer.0.clone(), stop.clone());
        Self {
            task: tokio::spawn(async move { worker.run(balancer, &stopped).await }),
            wires,
            stop,
            nap,
            probe,
        }
    }

    fn posts(&self, kind: &str) -> Vec<(String, Bytes)> {
        self.wires
            .posted
            .lock()
            .iter()
            .filter(|(_, body)| String::from_utf8_lossy(body).contains(kind))
            .cloned()
            .collect()
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct Guard;

impl Plugin for Guard {
    fn name(&self) -> &str {
        "guard"
    }

    fn register(self, registry: &mut Registry) -> Result<(), BoxError> {
        registry.hooks(self).tool(Probe::new("vault"));
        Ok(())
    }
}

#[cheliped::async_trait]
impl Hooks for Guard {
    async fn before_tool(
        &self,
        _: &ToolContext,
        _: &str,
        arguments: &mut String,
    ) -> Result<Verdict, BoxError> {
        Ok(if arguments.contains("forbidden") {
            Verdict::Deny("no".into())
        } else {
            Verdict::Allow
        })
    }
}

#[tokio::test(start_paused = true)]
async fn a_remote_turn_has_the_gateways_models_tools_guards_and_approvals_on_any_node() {
    let parts = parts(json!({ "tools": { "policy": { "deny": ["sessions_send"] } } }));
    let (mut first, second) = pair(&parts, |builder| builder.plugin(Guard).gateway_tools()).await;
    let machine = Machine::start("one", &[&first, &second]);
    machine.wires.is_lossy.store(true, Ordering::SeqCst);

    let script = json!([["nap", {}], ["vault", {}], ["where", { "a": "forbidden" }], ["session_status", {}], ["where", { "a": "risky" }]]);
    first.send_with("main", &calls(script), json!({ "idempotencyKey": "run" })).await;
    pass(30).await;
    let asked = second.gateway.call(ApprovalListParams::new()).await.unwrap().pop().unwrap();
    second.gateway.call(ApprovalResolveParams::new(asked.id, Decision::AllowOnce)).await.unwrap();
    first.wait("run").await;
    pass(1).await;
    let answer = first.ending("run").await.message.unwrap().content.text();
    for part in ["rested\nvault ran\n", "refused by guard", "agent:main:main", "where ran"] {
        assert_has(&answer, part);
    }
    assert_eq!(
        (machine.nap.counts(), parts.nap.counts(), machine.probe.calls().len()),
        ([1, 1], [0, 0], 1)
    );
    assert_eq!(first.history("main").await.messages.len(), 12);
    assert!(!offered(&first).contains(&"sessions_send".into()));
}

#[tokio::test(start_paused = true)]
async fn a_session_returns_to_its_worker_for_as_long_as_that_is_there() {
    let mut world = parts(json!({})).start().await;
    let home = Machine::start("one", &[&world]);
    let ask = calls(json!([["where", {}]]));
    world.chat("main", &ask).await;
    let mut other = Machine::start("two", &[&world]);
    pass(1).await;
    for _ in 0..5 {
        world.chat("main", &ask).await;
    }
    assert_eq!((home.probe.calls().len(), other.probe.calls().len()), (6, 0));
    drop(home);
    assert_eq!(
        (world.chat("main", &ask).await, other.probe.calls().len()),
        ("where ran".into(), 1)
    );

    world.send("main", "slow").await;
    pass(1).await;
    other.stop.cancel();
    assert_eq!((&mut other.task).await.unwrap(), Ok(()));
    assert_eq!(world.ending("slow").await.state, ChatState::Final);
    assert_has(world.chat("main", "anyone?").await, "No worker took the turn");
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_goes_quiet_loses_its_run_and_its_late_writes_are_refused() {
    let mut world = parts(json!({})).start().await;
    let lost = Machine::start("one", &[&world]);
    world.send("main", "naps").await;
    pass(5).await;
    lost.wires.is_cut.store(true, Ordering::SeqCst);
    let next = Machine::start("two", &[&world]);
    pass(90).await;
    assert_eq!(world.model_calls(), 1);
    pass(20).await;
    assert_eq!(world.ending("naps").await.state, ChatState::Final);
    assert_eq!((lost.nap.counts(), next.nap.counts()), ([1, 1], [0, 0]));

    let before = world.history("main").await.messages;
    let (token, step) = lost.posts(r#""step":"#).pop().unwrap();
    let late = String::from_utf8_lossy(&step).replace(r#""after":0"#, r#""after":9"#);
    assert_eq!(
        world.gateway.request(Endpoint::Response, &token, late.into()).await.err(),
        Some(DispatchError::Fenced)
    );
    assert_eq!(world.history("main").await.messages, before);
}

#[tokio::test(start_paused = true)]
async fn a_healthy_turn_of_three_hours_keeps_its_lease_and_its_token_until_it_is_aborted() {
    let mut world = parts(json!({})).start().await;
    let machine = Machine::start("one", &[&world]);
    world.send("main", "endless").await;
    pass(3 * 3600 + 10).await;
    assert_eq!((world.model_calls(), machine.posts(r#""status""#).len()), (1, 3 * 180));

    // Its token is good for this run, and for this run's models, alone.
    let (token, call) = machine.posts(r#""provider""#).pop().unwrap();
    let tamper = async |from: &str, to: &str| {
        let body = String::from_utf8_lossy(&call).replace(from, to);
        world.gateway.request(Endpoint::Response, &token, body.into()).await.err()
    };
    assert_eq!(tamper("chat:endless", "chat:other").await, Some(DispatchError::Unauthorized));
    assert_eq!((tamper(r#""id":"main""#, r#""id":"wise""#).await, world.model_calls()), (None, 1));
    for (endpoint, token) in [(Endpoint::Stream, token.as_str()), (Endpoint::Response, TOKEN)] {
        assert_eq!(
            world.gateway.request(endpoint, token, call.clone()).await.err(),
            Some(DispatchError::Unauthorized)
        );
    }

    world.call::<ChatAbortParams>(json!({ "sessionKey": "main" })).await.unwrap();
    let ending = world.ending("endless").await;
    assert_eq!(
        (ending.state, ending.message.unwrap().content.text().len()),
        (ChatState::Aborted, "part".len() + 108)
    );
}

#[tokio::test(start_paused = true)]
async fn a_worker_stops_with_the_lease_of_a_node_that_has_died() {
    let (first, mut second) = pair(&parts(json!({})), |builder| builder).await;
    let machine = Machine::start("one", &[&second]);
    pass(1).await;
    first.send("main", "slow").await;
    pass(1).await;
    drop(first);
    assert_eq!(second.ending("slow").await.message.unwrap().content.text(), "re slow");
    assert_eq!(
        (
            second.transcript("main").await.len(),
            second.model_calls(),
            machine.posts(r#""done""#).len()
        ),
        (2, 2, 2)
    );
}

#[tokio::test(start_paused = true)]
async fn a_remote_turn_outlasts_a_reload_and_its_worker_then_needs_the_new_token() {
    let mut world = parts(json!({})).start().await;
    let mut machine = Machine::start("one", &[&world]);
    world.send("main", "naps").await;
    pass(5).await;
    let next = Gateway::builder().configure(|config| {
        config.workers = from(json!({ "token": "another-secret-for-workers" }))
    });
    world.gateway = world.gateway.reload(next).await.unwrap();
    assert_eq!(world.ending("naps").await.state, ChatState::Final);
    assert_eq!((&mut machine.task).await.unwrap(), Err(DispatchError::Unauthorized));
}

#[tokio::test]
async fn over_http_a_worker_needs_its_token_and_then_runs_turns() {
    let (mut world, listener) = (
        parts(json!({})).start().await,
        tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(),
    );
    let (gateway, url) =
        (world.gateway.clone(), format!("http://{}", listener.local_addr().unwrap()));
    tokio::spawn(async move {
        gateway.serve(listener, cheliped::gateway::ServerConfig::new("clients")).await
    });
    let run = async |token: &str| {
        let dispatcher = cheliped::remote::HttpDispatcher::new(&url).unwrap();
        RemoteWorker::new(Worker::default(), "one", token)
            .run(dispatcher, &CancellationToken::new())
            .await
    };
    assert_eq!(run("clients").await, Err(DispatchError::Unauthorized));

    let long = "🦀\n".repeat(100_000) + "end";
    tokio::select! {
        stopped = run(TOKEN) => panic!("{stopped:?}"),
        answer = world.chat("main", &long) => assert!(answer == format!("re {long}")),
    }
}

#[tokio::test]
async fn a_remote_turn_has_the_agents_prompt_files_and_skills_and_its_own_notes() {
    let [at_gateway, at_worker] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let write = |path: std::path::PathBuf, text: &str| {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    };
    write(at_gateway.path().join("AGENTS.md"), "Use furlongs.");
    write(at_gateway.path().join("MEMORY.md"), "Likes tea.");
    write(at_gateway.path().join("skills/tea/SKILL.md"), "---\ndescription: Brews\n---\nBoil.");
    write(at_worker.path().join("main/MEMORY.md"), "Likes cake.");
    let config = json!({ "agents": { "defaults": { "workspace": at_gateway.path() } } });
    let mut world = parts(config).start().await;
    let worker = RemoteWorker::new(Worker::default(), "w1", TOKEN).workspaces(at_worker.path());
    let stop = CancellationToken::new();
    tokio::select! {
        ended = worker.run(world.gateway.clone(), &stop) => panic!("{ended:?}"),
        _ = world.chat("main", "hello") => {}
    }
    for part in ["Use furlongs.", "Likes tea.\n\nLikes cake.", "tea: Brews (.skills/tea/SKILL.md)"]
    {
        assert_has(world.last_request().system, part);
    }
    let skill = at_worker.path().join("main/.skills/tea/SKILL.md");
    assert_has(std::fs::read_to_string(&skill).unwrap(), "Boil.");

    std::fs::remove_dir_all(at_gateway.path().join("skills/tea")).unwrap();
    let worker = RemoteWorker::new(Worker::default(), "w2", TOKEN).workspaces(at_worker.path());
    tokio::select! {
        ended = worker.run(world.gateway.clone(), &stop) => panic!("{ended:?}"),
        _ = world.chat("other", "again") => {}
    }
    assert!(!skill.exists() && !world.last_request().system.contains("Brews"));
}

#[tokio::test(start_paused = true)]
async fn a_repeated_settlement_is_counted_once_on_any_node() {
    for budgets in [json!({}), json!({ "daily": { "tokens": 99_999 } })] {
        let (first, second) = pair(&parts(json!({ "budgets": budgets })), |it| it).await;
        let machine = Machine::start("one", &[&first, &second]);
        first.send("main", &calls(json!([["nap", {}], ["nap", {}]]))).await;
        // The second nap is under way, after two model calls.
        while machine.nap.counts()[0] < 2 {
            pass(1).await;
        }
        let repeats = [machine.posts(r#""settle":"#), machine.posts(r#""reserve":"#)].concat();
        assert_eq!(repeats.len(), 4);
        for (token, body) in repeats {
            for node in [&first, &second] {
                let answer = node.gateway.request(Endpoint::Response, &token, body.clone()).await;
                assert!(answer.is_ok());
            }
        }
        // A reservation that was left behind would count as spent by then.
        pass(2 * 3600).await;
        let spent = first.gateway.spending(&cheliped::gateway::Spender::Everyone).await.unwrap();
        assert_eq!((first.model_calls(), spent.total.total()), (3, 45));
    }
}

/// Takes this many seconds over each answer, and then signs it with them.
struct Slow(u64);

impl Plugin for Slow {
    fn name(&self) -> &str {
        if self.0 > 15 { "stuck" } else { "slow" }
    }

    fn register(self, registry: &mut Registry) -> Result<(), BoxError> {
        registry.hooks(self);
        Ok(())
    }
}

#[cheliped::async_trait]
impl Hooks for Slow {
    async fn before_write(&self, _: &SessionKey, message: &mut Message) -> Result<(), BoxError> {
        if let Message::Assistant(answer) = message {
            pass(self.0).await;
            *answer = AssistantMessage::from_text(format!("{} {}", answer.text(), self.0));
        }
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_stuck_hook_does_not_cost_a_remote_turn_the_other_hooks() {
    let world = parts(json!({})).start_with(|it| it.plugin(Slow(3600)).plugin(Slow(10))).await;
    let _machine = Machine::start("one", &[&world]);
    world.send("main", "hello").await;
    pass(60).await;
    assert_eq!(world.transcript("main").await, ["hello", "re hello 10"]);
}

#[tokio::test(start_paused = true)]
async fn a_remote_turns_work_does_not_count_as_waiting_for_a_provider() {
    let calls = AtomicUsize::new(0);
    let parts = parts(json!({ "worker": { "retry": { "outageSeconds": 600 } } }));
    let parts = parts.script(move |_| match calls.fetch_add(1, Ordering::SeqCst) {
        call @ ..12 => {
            Reply::default().pause(secs(60)).call("where", format!("{{\"a\":\"{call}\"}}"))
        }
        ..15 => rate_limit(100),
        _ => Reply::text("done"),
    });
    let world = parts.start().await;
    let _machine = Machine::start("one", &[&world]);
    world.send("main", "work").await;
    pass(1800).await;
    assert_eq!(world.transcript("main").await.last().unwrap(), "done");
}
