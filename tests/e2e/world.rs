//! A gateway on a test clock, with a model that does what a message's words say.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use cheliped::admission::MemoryStore;
use cheliped::gateway::{Events, Store, to_wire};
use cheliped::protocol::FailureKind;
use cheliped::wire::*;
use cheliped::worker::{ModelInfo, ModelRequest, PromptMessage};
use cheliped::{Gateway, GatewayBuilder, GatewayConfig, Tool, ToolContext, ToolError, ToolOutput};
use cheliped_testkit::{Reply, ScriptedModel, TestClock};
use futures::FutureExt;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub(crate) const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

pub(crate) fn from<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

pub(crate) fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    base
}

pub(crate) fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// Lets paused time run on.
pub(crate) async fn pass(seconds: u64) {
    tokio::time::sleep(secs(seconds)).await;
}

pub(crate) fn texts(request: &ModelRequest) -> Vec<String> {
    request.messages.iter().map(PromptMessage::text).collect()
}

/// A user's message without what the gateway has put before it.
pub(crate) fn words(message: &PromptMessage) -> String {
    message.text().rsplit("\n\n").next().unwrap().into()
}

/// Answers `re <text>`: at once, or as the text's first word says.
pub(crate) fn obey(request: &ModelRequest) -> Reply {
    let said = request
        .messages
        .iter()
        .rfind(|message| matches!(message, PromptMessage::User(_)))
        .unwrap()
        .text();
    let said = said.rsplit("\n\n").next().unwrap();
    let is_fresh = matches!(request.messages.last(), Some(PromptMessage::User(_)));
    let start = match said.split(' ').next().unwrap() {
        "slow" => Reply::default().pause(secs(30)),
        "endless" => {
            (0..5000).fold(Reply::text("part"), |reply, _| reply.pause(secs(100)).say("."))
        }
        "naps" if is_fresh => return Reply::default().call("nap", "{}").call("nap", "{}"),
        "fail" => Reply::default()
            .pause(secs(1))
            .fail(cheliped::worker::ModelError::new(FailureKind::Format, "no")),
        "panic" => panic!("scripted"),
        _ => Reply::default(),
    };
    start.say(format!("re {said}"))
}

/// A provider's refusal that asks for a wait.
pub(crate) fn rate_limit(seconds: u64) -> Reply {
    let mut error = cheliped::worker::ModelError::new(FailureKind::RateLimit, "wait");
    error.retry_after = Some(secs(seconds));
    Reply::default().fail(error)
}

/// A tool that takes ten seconds, and counts its starts and its ends.
#[derive(Clone, Default)]
pub(crate) struct Nap(Arc<[AtomicUsize; 2]>);

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub(crate) struct NoArgs {}

impl Nap {
    pub(crate) fn counts(&self) -> [usize; 2] {
        self.0.each_ref().map(|count| count.load(Ordering::SeqCst))
    }
}

impl Tool for Nap {
    const NAME: &str = "nap";
    const DESCRIPTION: &str = "Sleeps.";
    type Args = NoArgs;

    async fn call(&self, _: NoArgs, _: &ToolContext) -> Result<ToolOutput, ToolError> {
        self.0[0].fetch_add(1, Ordering::SeqCst);
        pass(10).await;
        self.0[1].fetch_add(1, Ordering::SeqCst);
        Ok("rested".into())
    }
}

/// What outlives a gateway.
#[derive(Clone)]
pub(crate) struct Parts {
    pub(crate) config: GatewayConfig,
    pub(crate) clock: Arc<TestClock>,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) model: ScriptedModel,
    pub(crate) nap: Nap,
}

impl Parts {
    /// With the sections of `config`, as a file would have them.
    pub(crate) fn new(config: Value) -> Self {
        let section = |name| config.get(name).cloned().unwrap_or(json!({}));
        let mut parsed = GatewayConfig::default();
        (parsed.agents, parsed.session, parsed.messages) =
            (from(section("agents")), from(section("session")), from(section("messages")));
        (parsed.worker, parsed.budgets) = (from(section("worker")), from(section("budgets")));
        (parsed.tools, parsed.commands) = (from(section("tools")), from(section("commands")));
        parsed.tools.policy =
            config.pointer("/tools/policy").cloned().map(from).unwrap_or_default();
        parsed.bindings = config.get("bindings").cloned().map(from).unwrap_or_default();
        let clock = Arc::new(TestClock::default());
        let store = Arc::new(MemoryStore::new(clock.clone()));
        Self { config: parsed, clock, store, model: ScriptedModel::new(obey), nap: Nap::default() }
            .script(obey)
    }

    pub(crate) fn script(
        self,
        script: impl Fn(&ModelRequest) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let models = [
            ModelInfo::new("main"),
            ModelInfo::new("wise").reasoning(true),
            from(json!({ "id": "blind", "input": ["text"] })),
        ];
        Self { model: ScriptedModel::new(script).models(models), ..self }
    }

    pub(crate) fn builder(&self) -> GatewayBuilder {
        let builder = Gateway::builder()
            .config(self.config.clone())
            .clock(self.clock.clone())
            .shared_store(self.store.clone());
        builder.model("mock", self.model.clone()).tool(self.nap.clone())
    }

    pub(crate) async fn start(self) -> World {
        self.start_with(|builder| builder).await
    }

    pub(crate) async fn start_with(
        self,
        more: impl FnOnce(GatewayBuilder) -> GatewayBuilder,
    ) -> World {
        let gateway = more(self.builder()).start().await.unwrap().as_chat_client();
        World { stream: gateway.events(), seen: Vec::new(), gateway, parts: self }
    }
}

pub(crate) struct World {
    pub(crate) gateway: Gateway,
    pub(crate) parts: Parts,
    stream: Events,
    seen: Vec<Arc<Event>>,
}

impl World {
    pub(crate) async fn new(config: Value) -> Self {
        Parts::new(config).start().await
    }

    /// Drops the gateway wherever it is, and starts another on the same store.
    pub(crate) async fn crash(self) -> Self {
        drop(self.gateway);
        self.parts.start().await
    }

    pub(crate) async fn call<M: Method>(&self, params: Value) -> Result<M::Output, Error> {
        self.gateway.call(from::<M>(params)).await
    }

    /// Sends `text` to `session`, with the text as the run's id too.
    pub(crate) async fn try_send(
        &self,
        session: &str,
        text: &str,
        more: Value,
    ) -> Result<ChatSendResult, Error> {
        self.call::<ChatSendParams>(merged(
            json!({ "sessionKey": session, "message": text, "idempotencyKey": text }),
            more,
        ))
        .await
    }

    pub(crate) async fn send_with(&self, session: &str, text: &str, more: Value) -> RunStatus {
        match self.try_send(session, text, more).await.unwrap() {
            ChatSendResult::Run(ack) => ack.status,
            other => panic!("{other:?}"),
        }
    }

    pub(crate) async fn send(&self, session: &str, text: &str) -> RunStatus {
        self.send_with(session, text, json!({})).await
    }

    /// One whole turn, under a fresh id. Returns the text of its ending.
    pub(crate) async fn chat(&mut self, session: &str, text: &str) -> String {
        let id = format!("turn-{}", i64::from(cheliped::store::Version::fresh()));
        self.send_with(session, text, json!({ "idempotencyKey": id })).await;
        let ending = self.ending(&id).await;
        ending.message.map(|message| message.content.text()).or(ending.error_message).unwrap()
    }

    /// Runs `agent` with `text` as the id too, and returns the last response.
    pub(crate) async fn agent(&self, text: &str, more: Value) -> Result<AgentResponse, Error> {
        let params: AgentParams =
            from(merged(json!({ "message": text, "idempotencyKey": text }), more));
        let params = if params.session_key.is_none() {
            params.session_key("main".to_owned())
        } else {
            params
        };
        let run = self.gateway.run(params.clone()).await.map_err(to_wire)?;
        run.ending().await.map_err(to_wire)?;
        self.gateway.call(params).await
    }

    pub(crate) async fn wait(&self, id: &str) -> AgentWaitResult {
        self.gateway.call(AgentWaitParams::new(id).timeout_ms(3_600_000)).await.unwrap()
    }

    pub(crate) fn events(&mut self) -> &[Arc<Event>] {
        while let Some(Some(event)) = tokio::task::unconstrained(self.stream.recv()).now_or_never()
        {
            self.seen.push(event);
        }
        &self.seen
    }

    pub(crate) fn chat_events(&mut self, id: &str) -> Vec<ChatEvent> {
        let of_run = |event: &Arc<Event>| match &**event {
            Event::Chat(event) if event.run_id == id => Some(event.clone()),
            _ => None,
        };
        self.events().iter().filter_map(of_run).collect()
    }

    /// Waits for the run, and checks that its one ending event is its last.
    pub(crate) async fn ending(&mut self, id: &str) -> ChatEvent {
        assert!(self.wait(id).await.ended_at.is_some(), "{id} did not end");
        let mut events = self.chat_events(id);
        let last = events.pop().unwrap();
        assert!(
            last.state != ChatState::Delta
                && events.iter().all(|event| event.state == ChatState::Delta),
            "{events:?} {last:?}"
        );
        last
    }

    pub(crate) async fn history(&self, session: &str) -> ChatHistory {
        self.gateway.call(ChatHistoryParams::new(session)).await.unwrap()
    }

    pub(crate) async fn transcript(&self, session: &str) -> Vec<String> {
        self.history(session).await.messages.iter().map(|message| message.content.text()).collect()
    }

    pub(crate) async fn entry(&self, session: &str) -> Option<SessionInfo> {
        self.history(session).await.session_info.map(|row| row.entry)
    }

    pub(crate) fn last_request(&self) -> ModelRequest {
        self.parts.model.requests().pop().unwrap()
    }

    pub(crate) fn model_calls(&self) -> usize {
        self.parts.model.requests().len()
    }
}

/// Adds `job`, runs it by hand, and waits for its end.
pub(crate) async fn run_job(gateway: &Gateway, job: Value) -> CronRun {
    let mut events = gateway.events();
    let id = gateway.call(from::<CronAddParams>(job)).await.unwrap().id;
    gateway.call(CronRunParams::new(id)).await.unwrap();
    loop {
        match &*events.recv().await.unwrap() {
            Event::Cron(event) if event.action == CronAction::Finished => return event.run.clone(),
            _ => {}
        }
    }
}

/// The message of an error, after checking its code.
#[track_caller]
pub(crate) fn refused<T: std::fmt::Debug>(result: Result<T, Error>, code: ErrorCode) -> String {
    let error = result.unwrap_err();
    assert_eq!(error.code, code, "{error}");
    error.message
}

#[track_caller]
pub(crate) fn assert_has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "{:?} lacks {part:?}", text.as_ref());
}

/// What this thread logs while the value lives.
pub(crate) struct Log {
    written: tempfile::NamedTempFile,
    _guard: tracing::subscriber::DefaultGuard,
}

impl Log {
    pub(crate) fn capture() -> Self {
        let written = tempfile::NamedTempFile::new().unwrap();
        let subscriber = tracing_subscriber::fmt().with_writer(written.reopen().unwrap()).finish();
        Self { written, _guard: tracing::subscriber::set_default(subscriber) }
    }

    pub(crate) fn text(&self) -> String {
        std::fs::read_to_string(self.written.path()).unwrap()
    }
}
