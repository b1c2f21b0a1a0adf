//! Turns that go from a ledger to a worker in the same process.
#![allow(clippy::unwrap_used, reason = "a failed check is a panic here")]

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use cheliped_admission::{
    Attempt, Executor, Ledger, LedgerConfig, LedgerError, MemoryStore, Run, RunRequest, RunStore,
};
use cheliped_remote::*;
use cheliped_sessions::{Log, SessionKey, SessionStore, TranscriptEntry};
use cheliped_store::{MemoryBus, RecordQuery, Records, Table, Version};
use cheliped_testkit::{Reply, ScriptedModel, TestClock};
use cheliped_types::{
    ApprovalRequest, Attachment, CallKey, CallState, CallStep, Message, ModelRef, Principal,
    RunKey, Token, ToolCall, ToolEffect, TurnEvent, TurnOutcome, TurnSpec, Usage, UserMessage,
};
use cheliped_worker::{
    Allowance, Approval, CancellationToken, Estimate, Host, HostError, Notifier, OutputFile,
    PromptMessage, ToolError, ToolOutput, ToolSpec, Turn, Worker,
};
use futures::StreamExt;
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

const TOKEN: &str = "the-workers-own-secret";
const POLL: Duration = Duration::from_secs(5);

fn session() -> SessionKey {
    "agent:main:main".parse().unwrap()
}

fn model() -> ModelRef {
    ModelRef::new("test", "scripted")
}

fn key() -> RunKey {
    RunKey::new("test", "1")
}

fn config(token: &str) -> WorkersConfig {
    WorkersConfig::new(Token::new(token))
}

/// One configuration. Its model calls the host's tool `start`, which takes as many seconds as the
/// input says, and then answers with the configuration's name.
struct Hosts {
    worker: Worker,
    store: Arc<MemoryStore>,
    tools: Vec<ToolSpec>,
}

fn hosts(name: &'static str, store: &Arc<MemoryStore>) -> Arc<dyn TurnHosts> {
    let model = ScriptedModel::new(move |request| match request.messages.last() {
        Some(PromptMessage::ToolResult(result)) => Reply::text(format!("{name}: {}", result.text)),
        _ => Reply::default().call("start", "{}"),
    });
    let mut worker = Worker::default();
    worker.add_model("test", model);
    let tools = vec![ToolSpec::new("start", "Starts work.", json!({}))];
    Arc::new(Hosts { worker, store: store.clone(), tools })
}

impl TurnHosts for Hosts {
    fn worker(&self) -> &Worker {
        &self.worker
    }

    fn host<'a>(
        &'a self,
        attempt: &'a Attempt,
        _: &'a Turn,
    ) -> Result<Box<dyn Host + 'a>, HostError> {
        Ok(Box::new(LedgerHost { hosts: self, attempt }))
    }

    fn notifier(&self, _: &Run, _: &Principal) -> Notifier {
        Notifier::new(drop)
    }
}

struct LedgerHost<'a> {
    hosts: &'a Hosts,
    attempt: &'a Attempt,
}

#[async_trait]
impl Host for LedgerHost<'_> {
    async fn transcript(&self, range: Range<u64>) -> Result<Vec<TranscriptEntry>, HostError> {
        Ok(self.hosts.store.transcript(&session(), range).await.unwrap())
    }

    async fn record(&self, messages: &[Message]) -> Result<Log, HostError> {
        self.attempt.record(messages).await.map_err(|_| HostError::Fenced)
    }

    async fn has_steering(&self) -> Result<bool, HostError> {
        Ok(false)
    }

    async fn take_steering(&self) -> Result<Log, HostError> {
        self.attempt.take_steering().await.map_err(|_| HostError::Fenced)
    }

    async fn blob(&self, _: &str) -> Result<Option<Bytes>, HostError> {
        Ok(None)
    }

    async fn put_file(&self, _: &OutputFile) -> Result<Attachment, HostError> {
        Err(HostError::Fenced)
    }

    fn tools(&self) -> &[ToolSpec] {
        &self.hosts.tools
    }

    async fn call_tool(&self, _: &ToolCall) -> Result<ToolOutput, ToolError> {
        sleep(Duration::from_secs(self.attempt.run().request.input.text.parse()?)).await;
        Ok(ToolOutput::from("started").with_effect(ToolEffect::StartedWork))
    }

    async fn start_task(&self, call: &ToolCall) -> Result<ToolOutput, ToolError> {
        self.call_tool(call).await
    }

    async fn approval(&self, _: &ApprovalRequest) -> Result<Approval, HostError> {
        Ok(Approval::Granted)
    }

    async fn advance(
        &self,
        calls: &[(CallKey, String)],
        step: &CallStep,
    ) -> Result<Vec<CallState>, HostError> {
        self.attempt.advance(calls, step).await.map_err(|_| HostError::Fenced)
    }

    fn notifier(&self) -> Notifier {
        Notifier::new(drop)
    }

    async fn models(&self) -> Result<Vec<ModelRef>, HostError> {
        Ok(vec![model()])
    }

    async fn reserve(&self, _: &Estimate) -> Result<Allowance, HostError> {
        Ok(Allowance::Unlimited)
    }

    async fn settle(&self, _: u32, _: Usage) -> Result<(), HostError> {
        Ok(())
    }

    fn emit(&self, _: TurnEvent) {}
}

/// A gateway that dispatches turns with the hosts `first`, while its current hosts are `second`.
#[derive(Clone)]
struct Node {
    ledger: Ledger,
    store: Arc<MemoryStore>,
    workers: Workers,
}

#[async_trait]
impl Executor for Node {
    async fn execute(&self, attempt: &Attempt) -> Result<TurnOutcome, LedgerError> {
        let spec = TurnSpec::new().model(model());
        let turn = Turn::new(key(), session(), attempt.session().log, spec);
        let hosts = hosts("first", &self.store);
        let host = hosts.host(attempt, &turn).unwrap();
        self.workers.dispatch(hosts.clone(), attempt, &turn, &*host).await
    }
}

#[async_trait]
impl Dispatcher for Node {
    async fn request(
        &self,
        to: Endpoint,
        token: &str,
        body: Bytes,
    ) -> Result<Answer, DispatchError> {
        let pass = self.workers.authorize(to, token).await?;
        self.workers.answer(pass, hosts("second", &self.store), &body).await
    }
}

impl Node {
    fn start() -> Self {
        let store = Arc::new(MemoryStore::new(Arc::new(TestClock::default())));
        let bus = Arc::new(MemoryBus::default());
        let ledger = Ledger::new(store.clone(), bus.clone(), LedgerConfig::default());
        let workers = Workers::new(ledger.clone(), store.clone(), store.clone(), bus);
        workers.configure(Some(&config(TOKEN)), POLL);
        let node = Self { ledger, store, workers };
        node.ledger.configure(Arc::new(node.clone()), LedgerConfig::default());
        node
    }

    fn connect(&self, name: &str) -> JoinHandle<Result<(), DispatchError>> {
        let worker = RemoteWorker::new(Worker::default(), name, TOKEN);
        let node = self.clone();
        tokio::spawn(async move { worker.run(node, &CancellationToken::new()).await })
    }

    async fn submit(&self, seconds: u64) {
        let request = RunRequest::new(key(), UserMessage::new(seconds.to_string()));
        self.ledger.transact(&session(), |draft| draft.admit(request.clone())).await.unwrap();
    }

    async fn reply(&self) -> String {
        self.ledger.wait(&key()).await.unwrap().unwrap().ending().unwrap().text()
    }

    async fn versions(&self, namespace: &'static str) -> Vec<Version> {
        let records = self.store.list_records(RecordQuery::new(namespace, "", 9)).await.unwrap();
        records.into_iter().map(|(_, record)| record.version).collect()
    }
}

#[tokio::test(start_paused = true)]
async fn a_worker_runs_a_turn_whose_effects_reach_the_ledger_and_an_erase_leaves_nothing() {
    let node = Node::start();
    node.connect("one");
    node.submit(30).await;
    assert_eq!(node.reply().await, "first: started");
    assert!(node.store.run(&key()).await.unwrap().unwrap().effects.has_started_work);

    let namespaces = ["worker-jobs", "worker-statuses", "worker-homes"];
    for namespace in namespaces {
        assert_eq!(node.versions(namespace).await.len(), 1, "{namespace}");
    }
    node.workers.configure(None, POLL);
    node.workers.erase(|run| *run == key(), &[session()]).await.unwrap();
    for namespace in namespaces {
        assert_eq!(node.versions(namespace).await, [], "{namespace}");
    }
}

#[tokio::test(start_paused = true)]
async fn statuses_leave_the_job_unwritten_and_its_token_lasts_for_three_hours() {
    let node = Node::start();
    node.connect("one");
    node.submit(3 * 3600).await;
    sleep(Duration::from_secs(10)).await;
    let versions = node.versions("worker-jobs").await;
    sleep(Duration::from_mins(5)).await;
    assert_eq!(node.versions("worker-jobs").await, versions);
    assert_eq!(node.reply().await, "first: started");
}

#[tokio::test(start_paused = true)]
async fn the_run_of_a_silent_worker_goes_to_another_without_repeating_its_call() {
    let node = Node::start();
    let lost = node.connect("one");
    node.submit(600).await;
    sleep(Duration::from_secs(10)).await;
    lost.abort();
    node.connect("two");
    let reply = node.reply().await;
    assert!(reply.contains("outcome unknown"), "{reply}");
}

#[tokio::test(start_paused = true)]
async fn a_turn_outlasts_the_token_of_its_worker() {
    for next in [Some(config("another-secret-for-workers")), None] {
        let node = Node::start();
        let worker = node.connect("one");
        node.submit(60).await;
        sleep(Duration::from_secs(10)).await;
        node.workers.configure(next.as_ref(), POLL);
        assert_eq!(node.reply().await, "first: started");
        assert!(worker.await.unwrap().is_err());
    }
}

#[tokio::test(start_paused = true)]
async fn a_job_stream_outlasts_other_changes_and_ends_at_the_close() {
    let node = Node::start();
    let mut signals = node.request(Endpoint::Stream, TOKEN, Bytes::new()).await.unwrap();
    node.workers.configure(Some(&config(TOKEN)), 2 * POLL);
    assert!(timeout(Duration::from_mins(1), signals.by_ref().count()).await.is_err());
    node.workers.close();
    assert!(signals.next().await.is_none());
    let refused = node.request(Endpoint::Stream, TOKEN, Bytes::new()).await.err();
    assert!(matches!(refused, Some(DispatchError::Unavailable(_))));
}

#[tokio::test(start_paused = true)]
async fn a_wrong_or_a_short_token_is_refused() {
    let node = Node::start();
    for endpoint in Endpoint::ALL {
        let refused = node.workers.authorize(*endpoint, "wrong").await.err();
        assert_eq!(refused, Some(DispatchError::Unauthorized));
    }
    assert!(config("short").check().is_err());
    node.workers.configure(Some(&config("short")), POLL);
    assert!(node.workers.authorize(Endpoint::Stream, "short").await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_job_with_its_statuses_inside_is_read_and_a_damaged_one_is_not_quoted() {
    let node = Node::start();
    let jobs = Table::<Value>::new(node.store.clone(), "worker-jobs");
    let id = "0".repeat(32);
    let token = format!("{id}.secret");
    let job = json!({
        "lease": cheliped_types::Lease::new(key(), 1_u64),
        "turn": Turn::new(key(), session(), Log::default(), TurnSpec::new()),
        "secret": "secret", "worker": "one", "statuses": 3, "said": ["hello"], "end": null,
    });
    jobs.update(&id, |stored| *stored = Some(job.clone())).await.unwrap();
    assert!(node.workers.authorize(Endpoint::Response, &token).await.is_ok());

    jobs.update(&id, |stored| *stored = Some("private".into())).await.unwrap();
    let error = node.workers.authorize(Endpoint::Response, &token).await.unwrap_err();
    assert!(matches!(&error, DispatchError::Unavailable(why) if !why.contains("private")));
}
