//! A host that keeps one conversation in memory.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use cheliped_sessions::{Log, SessionKey, TranscriptEntry};
use cheliped_store::{Clock, SystemClock, Version};
use cheliped_types::{
    ApprovalRequest, Attachment, CallKey, CallState, CallStep, Message, ModelRef, Note, Resolution,
    RunKey, ToolCall, TurnEvent, TurnOutcome, TurnSpec, Usage, UserMessage,
};
use parking_lot::Mutex;

use crate::{
    Allowance, Approval, CancellationToken, Estimate, Host, HostError, Notifier, OutputFile,
    ToolError, ToolOutput, ToolSpec, Turn, Worker,
};

/// A [`Host`] for one conversation that lives in memory, and runs one turn at a time.
///
/// This host has no budgets, no tools of its own, no background tasks and no deferred results. The
/// [crate's documentation](crate) has an example.
pub struct MemoryHost {
    session: SessionKey,
    spec: TurnSpec,
    state: Mutex<State>,
    notices: Arc<Mutex<Vec<String>>>,
    on_event: Box<dyn Fn(TurnEvent) + Send + Sync>,
    on_approval: Box<dyn Fn(&ApprovalRequest) -> Approval + Send + Sync>,
}

#[derive(Default)]
struct State {
    entries: Vec<TranscriptEntry>,
    log: Log,
    /// The run of the latest turn.
    run: Option<RunKey>,
    steering: Vec<Message>,
    /// How the calls of the latest turn stand.
    calls: HashMap<CallKey, CallState>,
    /// A file's key is its index.
    files: Vec<Bytes>,
}

impl State {
    fn append(&mut self, messages: Vec<Message>) -> Log {
        for message in messages {
            if let Message::Note(Note::Compaction { first_kept, .. }) = &message {
                self.log.summarized = *first_kept;
            }
            let entry = TranscriptEntry::new(self.log.end, SystemClock.now(), message);
            self.entries.push(entry.run(self.run.clone()));
            self.log.end += 1;
        }
        self.log
    }
}

impl MemoryHost {
    /// An empty conversation, whose turns all run as `spec` says. `spec` names the model.
    pub fn new(session: SessionKey, spec: TurnSpec) -> Self {
        Self {
            session,
            spec,
            state: Mutex::default(),
            notices: Arc::default(),
            on_event: Box::new(drop),
            on_approval: Box::new(|_| Approval::Refused("nobody can approve it".into())),
        }
    }

    /// Passes streamed text and other progress to `listener`, which must not block. By default
    /// events are dropped.
    #[must_use]
    pub fn on_event(self, listener: impl Fn(TurnEvent) + Send + Sync + 'static) -> Self {
        Self { on_event: Box::new(listener), ..self }
    }

    /// Lets `decide` answer the calls that need approval. By default they are refused.
    #[must_use]
    pub fn on_approval(
        self,
        decide: impl Fn(&ApprovalRequest) -> Approval + Send + Sync + 'static,
    ) -> Self {
        Self { on_approval: Box::new(decide), ..self }
    }

    /// Has `worker` answer `text`, and adds the whole turn to the conversation.
    ///
    /// To cancel a turn or to attach files, use [`begin`](Self::begin), [`Worker::run`] and
    /// [`finish`](Self::finish) instead.
    ///
    /// # Errors
    ///
    /// Returns the error of [`Worker::run`], which this host never causes. A model's failure is
    /// the outcome's [status](TurnOutcome::status).
    pub async fn send(&self, worker: &Worker, text: &str) -> Result<TurnOutcome, HostError> {
        let turn = self.begin(UserMessage::new(text));
        let outcome = worker.run(&turn, self, &CancellationToken::new()).await?;
        self.finish(&outcome);
        Ok(outcome)
    }

    /// Adds `input` to the conversation, and returns the turn that answers it. The notices that
    /// tools have left since the last turn go before the input.
    pub fn begin(&self, mut input: UserMessage) -> Turn {
        input.preamble.extend(self.notices.lock().drain(..).map(|text| format!("System: {text}")));
        let mut state = self.state.lock();
        let run = RunKey::new("memory", &state.log.end.to_string());
        state.run = Some(run.clone());
        state.calls.clear();
        let log = state.append(vec![Message::User(input)]);
        let salt = i64::from(Version::fresh()).to_string();
        Turn::new(run, self.session.clone(), log, self.spec.clone()).salt(salt)
    }

    /// Adds the last messages of a turn to the conversation.
    pub fn finish(&self, outcome: &TurnOutcome) {
        self.state.lock().append(outcome.messages.clone());
    }

    /// Lets `input` join the running turn before its next model call, or else the next turn.
    pub fn steer(&self, input: UserMessage) {
        self.state.lock().steering.push(Message::User(input));
    }

    /// The conversation so far, with tool calls and their results.
    pub fn messages(&self) -> Vec<Message> {
        self.state.lock().entries.iter().map(|entry| entry.message.clone()).collect()
    }
}

#[async_trait]
impl Host for MemoryHost {
    async fn transcript(&self, range: Range<u64>) -> Result<Vec<TranscriptEntry>, HostError> {
        let state = self.state.lock();
        Ok(state.entries.iter().filter(|entry| range.contains(&entry.seq)).cloned().collect())
    }

    async fn record(&self, messages: &[Message]) -> Result<Log, HostError> {
        Ok(self.state.lock().append(messages.to_vec()))
    }

    async fn has_steering(&self) -> Result<bool, HostError> {
        Ok(!self.state.lock().steering.is_empty())
    }

    async fn take_steering(&self) -> Result<Log, HostError> {
        let mut state = self.state.lock();
        let steering = std::mem::take(&mut state.steering);
        Ok(state.append(steering))
    }

    async fn blob(&self, key: &str) -> Result<Option<Bytes>, HostError> {
        Ok(key.parse().ok().and_then(|index: usize| self.state.lock().files.get(index).cloned()))
    }

    async fn put_file(&self, file: &OutputFile) -> Result<Attachment, HostError> {
        let mut state = self.state.lock();
        let key = state.files.len().to_string();
        state.files.push(file.bytes.clone());
        Ok(Attachment::new(key, &file.mime_type, file.bytes.len() as u64).name(&file.name))
    }

    fn tools(&self) -> &[ToolSpec] {
        &[]
    }

    async fn call_tool(&self, _: &ToolCall) -> Result<ToolOutput, ToolError> {
        Err(ToolError::new("there is no tool of that name"))
    }

    async fn start_task(&self, _: &ToolCall) -> Result<ToolOutput, ToolError> {
        Err(ToolError::new("not run: background tasks are not available here"))
    }

    async fn approval(&self, request: &ApprovalRequest) -> Result<Approval, HostError> {
        Ok((self.on_approval)(request))
    }

    async fn advance(
        &self,
        calls: &[(CallKey, String)],
        step: &CallStep,
    ) -> Result<Vec<CallState>, HostError> {
        let known = &mut self.state.lock().calls;
        let advance = |(key, _): &(CallKey, String)| {
            let state = known.entry(key.clone()).or_default();
            *state = match std::mem::take(state).after(step, SystemClock.now()) {
                CallState::Deferred(call, _) => {
                    let why = "outcome unknown: a later result cannot be waited for here";
                    CallState::Resolved(Resolution::error(why), call.decision)
                }
                other => other,
            };
            state.clone()
        };
        Ok(calls.iter().map(advance).collect())
    }

    fn notifier(&self) -> Notifier {
        let notices = self.notices.clone();
        Notifier::new(move |text| notices.lock().push(text))
    }

    async fn models(&self) -> Result<Vec<ModelRef>, HostError> {
        Ok(self.spec.model.iter().chain(self.spec.fallbacks.iter().flatten()).cloned().collect())
    }

    async fn reserve(&self, _: &Estimate) -> Result<Allowance, HostError> {
        Ok(Allowance::Unlimited)
    }

    async fn settle(&self, _: u32, _: Usage) -> Result<(), HostError> {
        Ok(())
    }

    fn emit(&self, event: TurnEvent) {
        (self.on_event)(event);
    }
}

impl fmt::Debug for MemoryHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryHost").field("session", &self.session).finish_non_exhaustive()
    }
}
