//! The `chat` and `agent` events of the runs that this node executes or ends.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use cheliped_admission::{Ending, Outcome, Run, Visibility};
use cheliped_delivery::reply;
use cheliped_protocol::wire::{
    AgentEvent, AgentStep, AssistantText, ChatErrorKind, ChatEvent, ChatMessage, ChatState,
    Content, Event, Lifecycle, MessageMeta, Phase, Role, ToolOutput, ToolStep,
};
use cheliped_store::Clock;
use cheliped_types::{FailureKind, Media, RunKey, StopReason, TurnEvent};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::Hub;
use crate::present;

const MAX_WATCHERS: usize = 64;
const MAX_PARKED: usize = 10_000;
/// Every listener gets every run's deltas, and each repeats its text twice. This bounds their sum.
const BYTES_PER_MS: usize = 64_000;
/// About what a delta's two frames have besides its text.
const FRAME_BYTES: usize = 600;
/// Workers leave this much time between pieces of text anyway.
const USUAL_PAUSE: Duration = Duration::from_millis(150);

pub(crate) struct Live {
    hub: Arc<Hub>,
    clock: Arc<dyn Clock>,
    /// The runs that are executing here. A run is removed when it ends, so nothing follows its
    /// ending event.
    runs: Mutex<HashMap<RunKey, Feed>>,
    /// The last event numbers of runs that were left open, so that they go on counting here.
    parked: Mutex<HashMap<RunKey, u64>>,
}

#[derive(Default)]
struct Feed {
    seq: u64,
    /// The current response so far.
    written: String,
    /// The part of `written` that clients have been sent.
    text: String,
    /// Whether clients may hold text that the next piece does not continue.
    replace: bool,
    watchers: Vec<String>,
    /// Set while text is held back, because the node has many listeners. The task ends the pause.
    pause: Option<AbortOnDropHandle<()>>,
}

impl Live {
    pub(crate) fn new(hub: Arc<Hub>, clock: Arc<dyn Clock>) -> Self {
        Self { hub, clock, runs: Mutex::default(), parked: Mutex::default() }
    }

    pub(crate) fn started(&self, run: &Run) {
        let watchers = run.request.requester.connection.iter().cloned().collect();
        let mut runs = self.runs.lock();
        let seq = self.parked.lock().remove(run.key()).unwrap_or(0);
        let mut feed = Feed { replace: run.token > 1, watchers, seq, ..Feed::default() };
        let start = Lifecycle::new(Phase::Start).started_at(run.started_at);
        self.step(run, &mut feed, AgentStep::Lifecycle(start));
        runs.insert(run.key().clone(), feed);
    }

    pub(crate) fn running(&self) -> usize {
        self.runs.lock().len()
    }

    /// Lets `connection` see the tool events of `run` too, if it is running here.
    pub(crate) fn watch(&self, run: &RunKey, connection: &str) {
        if let Some(Feed { watchers, .. }) = self.runs.lock().get_mut(run)
            && watchers.len() < MAX_WATCHERS
            && !watchers.iter().any(|watcher| watcher == connection)
        {
            watchers.push(connection.into());
        }
    }

    pub(crate) fn progress(self: &Arc<Self>, run: &Run, event: TurnEvent) {
        let mut runs = self.runs.lock();
        let running = runs.len();
        let Some(feed) = runs.get_mut(run.key()) else { return };
        if !matches!(event, TurnEvent::Text(_)) {
            self.catch_up(run, feed);
        }
        match event {
            TurnEvent::ResponseStarted => {
                feed.written.clear();
                feed.replace |= !std::mem::take(&mut feed.text).is_empty();
            }
            TurnEvent::Text(more) => {
                feed.written.push_str(&more);
                if feed.pause.is_none() {
                    self.delta(run, feed);
                    feed.pause =
                        self.pause(feed, running).map(|pause| self.resume_after(pause, run));
                }
            }
            TurnEvent::Notice(text) => self.step(run, feed, AgentStep::notice(text)),
            TurnEvent::ToolStarted(call) => {
                let start = ToolStep::new(Phase::Start, &call.name, &call.id)
                    .args(present::arguments(&call));
                self.step(run, feed, AgentStep::Tool(start));
            }
            TurnEvent::ToolFinished(result) => {
                for file in &result.files {
                    self.step(run, feed, AgentStep::FileUploaded(present::media(file)));
                }
                let step = ToolStep::new(Phase::Result, result.name, result.call_id)
                    .is_error(result.is_error);
                let output = ToolOutput::new(Content::part(result.text));
                self.step(run, feed, AgentStep::Tool(step.result(output)));
            }
            _ => {}
        }
    }

    /// Sends what has been written since the last delta.
    fn delta(&self, run: &Run, feed: &mut Feed) {
        let shown = match run.request.verbatim {
            true => &feed.written,
            false => reply::shown_so_far(&feed.written),
        };
        let shown = if shown.len() == feed.written.trim().len() { &feed.written } else { shown };
        // What is held back may have begun with the space that clients already have.
        if feed.text.starts_with(shown) {
            return;
        }
        feed.replace |= !shown.starts_with(&feed.text);
        let delta = shown.strip_prefix(&feed.text).unwrap_or(shown).to_owned();
        feed.text = shown.to_owned();
        let replace = std::mem::take(&mut feed.replace);
        let piece = AssistantText::new(&feed.text, &delta).replace(replace);
        self.step(run, feed, AgentStep::Assistant(piece));
        let message = self.answer(feed.text.clone());
        self.chat(run, feed, ChatState::Delta, |event| {
            event.message(message).delta_text(delta).replace(replace)
        });
    }

    /// Sends the text that a [pause](Self::pause) has held back.
    fn catch_up(&self, run: &Run, feed: &mut Feed) {
        if feed.pause.take().is_some() {
            self.delta(run, feed);
        }
    }

    fn resume_after(self: &Arc<Self>, pause: Duration, run: &Run) -> AbortOnDropHandle<()> {
        let (live, run) = (Arc::downgrade(self), run.clone());
        AbortOnDropHandle::new(tokio::spawn(async move {
            tokio::time::sleep(pause).await;
            let Some(live) = live.upgrade() else { return };
            if let Some(feed) = live.runs.lock().get_mut(run.key()) {
                feed.pause = None;
            }
            live.progress(&run, TurnEvent::Text(String::new()));
        }))
    }

    /// How long the next delta has to wait, for all `running` runs to stay within [`BYTES_PER_MS`].
    fn pause(&self, feed: &Feed, running: usize) -> Option<Duration> {
        let each = 2 * feed.text.len() + FRAME_BYTES;
        let all = each.saturating_mul(running).saturating_mul(self.hub.listeners());
        Some(Duration::from_millis((all / BYTES_PER_MS) as u64))
            .filter(|pause| *pause > USUAL_PAUSE)
    }

    pub(crate) fn ended(&self, run: &Run) {
        let Some(ending) = run.ending() else { return };
        let feed = &mut self.runs.lock().remove(run.key()).unwrap_or_default();
        feed.seq = self.parked.lock().remove(run.key()).unwrap_or(feed.seq);
        self.catch_up(run, feed);
        let outcome = &ending.outcome;
        let stop_reason = present::stop_reason(outcome).or((*outcome == Outcome::Ok)
            .then(|| ending.cut_by().unwrap_or(StopReason::Stop).to_string()));
        if run.token > 0 {
            let end = match outcome {
                Outcome::Error(failure) => {
                    Lifecycle::new(Phase::Error).error(failure.message.clone())
                }
                _ => Lifecycle::new(Phase::End)
                    .aborted(*outcome != Outcome::Ok)
                    .stop_reason(stop_reason.clone()),
            };
            let end = end.started_at(run.started_at).ended_at(ending.at);
            self.step(run, feed, AgentStep::Lifecycle(end));
        }
        // The run that took a merged input has shown the answer, and a chat window would show it
        // twice.
        let files = ending.reply.iter().flat_map(|payload| &payload.media);
        let files: Vec<_> = files
            .filter_map(|file| {
                if let Media::File(file) = file { Some(present::media(file)) } else { None }
            })
            .collect();
        let text = ending.text();
        let text = present::shown(run, &text);
        let is_shown = ending.merged_into.is_none() && !(text.is_empty() && files.is_empty());
        let message =
            is_shown.then(|| self.answer(text.into()).meta(MessageMeta::new().media(files)));
        let state = match outcome {
            Outcome::Ok => ChatState::Final,
            Outcome::Aborted(_) => ChatState::Aborted,
            _ => ChatState::Error,
        };
        self.chat(run, feed, state, |event| match state {
            ChatState::Error => {
                event.error_message(outcome.problem()).error_kind(error_kind(ending))
            }
            _ => event.message(message).stop_reason(stop_reason),
        });
    }

    pub(crate) fn released(&self, run: &RunKey) {
        let Some(feed) = self.runs.lock().remove(run) else { return };
        let mut parked = self.parked.lock();
        // Runs that another node has ended are never removed, so the map is bounded here.
        if parked.len() >= MAX_PARKED {
            parked.clear();
        }
        parked.insert(run.clone(), feed.seq);
    }

    fn answer(&self, text: String) -> ChatMessage {
        ChatMessage::new(Role::Assistant, Content::part(text), self.clock.now())
    }

    fn step(&self, run: &Run, feed: &mut Feed, step: AgentStep) {
        feed.seq += 1;
        let session = &run.session;
        let event = AgentEvent::new(
            run.key().id(),
            session.wire_name(),
            session.agent(),
            feed.seq,
            self.clock.now(),
            step,
        );
        self.hub.publish(Event::Agent(event), &feed.watchers);
    }

    /// Publishes a `chat` event. It shares its number with the `agent` event before it, so that
    /// those count up without gaps.
    fn chat(
        &self,
        run: &Run,
        feed: &Feed,
        state: ChatState,
        fill: impl FnOnce(ChatEvent) -> ChatEvent,
    ) {
        if run.request.visibility != Visibility::Internal {
            let event = ChatEvent::new(
                run.key().id(),
                run.session.wire_name(),
                run.session.agent(),
                feed.seq.max(1),
                state,
            );
            self.hub.publish(Event::Chat(fill(event)), &[]);
        }
    }
}

fn error_kind(ending: &Ending) -> ChatErrorKind {
    let kind = match &ending.outcome {
        Outcome::Error(failure) => failure.kind,
        Outcome::Timeout => FailureKind::Timeout,
        _ => FailureKind::Unknown,
    };
    match kind {
        FailureKind::Refusal => ChatErrorKind::Refusal,
        FailureKind::Timeout => ChatErrorKind::Timeout,
        FailureKind::RateLimit => ChatErrorKind::RateLimit,
        FailureKind::ContextOverflow => ChatErrorKind::ContextLength,
        _ => ChatErrorKind::Unknown,
    }
}
