//! The calls of one response: in what order they run, when they wait, and what a crash leaves of them.
//!
//! Calls run in batches, and each batch waits for all results of the one before. A batch is one call,
//! or neighbours that may run in parallel. So after a crash, a call can have started only if it is the
//! first without a result, or is stored as started.

use std::collections::{HashSet, VecDeque};

use cheliped_types::{
    ApprovalDecision, AssistantMessage, Block, CallKey, CallState, CallStep, DeferredCall,
    FailureKind, Message, Resolution, StopReason, Timestamp, ToolCall, ToolResult, TurnEvent,
};
use futures::channel::mpsc;
use futures::stream::FuturesUnordered;
use futures::{StreamExt, future};

use super::Agent;
use super::call::{Call, Cleared, Executed};
use crate::conversation::OpenCall;
use crate::halt::Halt;
use crate::results::{failed, outcome_unknown};
use crate::{Approval, HostError, ToolError, ToolSpec};

/// The most calls that run at once.
const MAX_BATCH: usize = 16;
/// How often a model is told that its calls were cut off before the run fails.
const MAX_CUTS: usize = 2;
const CUT: &str =
    "not run: your response reached the output limit. Make smaller calls, one at a time.";
const EXPIRED: &str = "expired: no result came in time. The work may still have been done.";

/// A call of a batch that is about to run, or to be refused.
struct Ready<'a> {
    open: OpenCall,
    call: Call<'a>,
    cleared: Result<Cleared, ToolError>,
    decision: Option<ApprovalDecision>,
}

/// What the batches so far have left.
#[derive(Default)]
struct Round {
    deferred: Vec<OpenCall>,
    /// The text with which a tool has ended the turn.
    answer: Option<String>,
    /// True if a stop has left a call for the next attempt to repeat.
    is_cut_short: bool,
}

impl<'a> Agent<'a> {
    /// Stores `response`, and returns its calls.
    pub(super) async fn open_calls(
        &mut self,
        mut response: AssistantMessage,
    ) -> Result<Vec<OpenCall>, HostError> {
        make_ids_distinct(&mut response);
        self.record(vec![Message::Assistant(response.clone())]).await?;
        Ok(self.conversation.calls_of(self.conversation.end() - 1, &response))
    }

    /// Stores a response that the output limit has cut, with results that ask for smaller calls. A call
    /// that was cut may read as a whole one with other arguments, so none is run.
    pub(super) async fn refuse_cut_calls(
        &mut self,
        mut response: AssistantMessage,
    ) -> Result<(), Halt> {
        let cut =
            self.conversation.own_responses().filter(|it| it.stop_reason == StopReason::Length);
        if cut.count() >= MAX_CUTS {
            let why =
                "The model's tool calls kept running into its output limit, and were not made.";
            return Err(Halt::failed(FailureKind::Limit, why));
        }
        make_ids_distinct(&mut response);
        let results = Vec::from_iter(response.tool_calls().map(|call| failed(call, CUT)));
        let results = results.into_iter().map(Message::ToolResult);
        Ok(self.record([Message::Assistant(response)].into_iter().chain(results).collect()).await?)
    }

    /// Answers the calls that an earlier attempt has left and that must not be made now, and returns
    /// the others.
    pub(super) async fn resume_calls(&mut self) -> Result<Vec<OpenCall>, HostError> {
        let mut calls = self.conversation.unanswered_calls();
        self.advance(calls.iter_mut().collect(), CallStep::Check).await?;
        if let Some(first) = calls.first_mut().filter(|first| first.state == CallState::Stored) {
            // A run of format 1 has parked without storing that its call is held.
            first.state = if self.turn.unparked { CallState::Held } else { CallState::Started };
        }
        let unrepeatable = calls.iter_mut().filter(|open| {
            open.state == CallState::Started && !self.is_safe(&open.call, |it| it.is_idempotent)
        });
        self.advance(unrepeatable.collect(), CallStep::GiveUp).await?;
        let is_lost = |open: &OpenCall| open.state == CallState::Lost;
        // What follows a lost call may count on its success.
        let has_lost = calls.iter().any(is_lost);
        let is_over =
            |open: &mut OpenCall| has_lost && (is_lost(open) || open.state == CallState::Stored);
        let results = calls.extract_if(.., is_over).map(|open| match open.state {
            CallState::Lost => outcome_unknown(&open.call),
            _ => failed(&open.call, "not run: the run was interrupted before this call"),
        });
        let results = results.map(Message::ToolResult).collect();
        self.record(results).await?;
        Ok(calls)
    }

    /// Runs stored calls, and stores each result. Returns the answer, if a tool gave one.
    pub(super) async fn use_tools(&mut self, calls: Vec<OpenCall>) -> Result<Option<String>, Halt> {
        self.prepare_folder().await;
        let (queue, deferred): (Vec<_>, _) = calls.into_iter().partition(|open| {
            matches!(open.state, CallState::Stored | CallState::Held | CallState::Started)
        });
        let mut queue = VecDeque::from(queue);
        let mut round = Round { deferred, ..Round::default() };
        loop {
            // A call that is repeated belongs to the same batch as those that are deferred.
            if queue.front().is_none_or(|next| next.state != CallState::Started) {
                self.await_deferred(&mut round).await?;
            }
            let Some(first) = queue.pop_front() else { return Ok(round.answer) };
            // A message that comes while a person is asked does not take the question back.
            let why_not = if round.answer.is_some() {
                "not run: the turn had ended"
            } else if first.state == CallState::Stored && self.host.has_steering().await? {
                "not run: a new message came first"
            } else {
                let batch = self.gather(first, &mut queue).await?;
                self.run_batch(batch, &mut round).await?;
                if round.is_cut_short {
                    return Err(Halt::Cancelled(None));
                }
                continue;
            };
            let result = match first.state {
                CallState::Started => outcome_unknown(&first.call),
                _ => failed(&first.call, why_not),
            };
            self.record(vec![Message::ToolResult(result)]).await?;
        }
    }

    fn is_safe(&self, call: &ToolCall, by: fn(&ToolSpec) -> bool) -> bool {
        self.offer.get(&call.name).is_some_and(|entry| by(&entry.spec))
    }

    async fn ready(&self, open: OpenCall) -> Ready<'a> {
        let call = self.call(&open.call, &open.key);
        Ready { cleared: call.clear().await, open, call, decision: None }
    }

    /// The batch that begins with `first`, which is stored as started if a crash could not tell.
    async fn gather(
        &self,
        first: OpenCall,
        queue: &mut VecDeque<OpenCall>,
    ) -> Result<Vec<Ready<'a>>, Halt> {
        let is_parallel = |open: &OpenCall| self.is_safe(&open.call, |spec| spec.is_parallel);
        let is_plain = |ready: &Ready<'_>| ready.cleared.as_ref().map_or(true, Cleared::is_plain);
        let mut first = self.ready(first).await;
        let takes_more = is_parallel(&first.open) && is_plain(&first);
        self.seek_consent(&mut first).await?;
        let mut batch = vec![first];
        while takes_more
            && batch.len() < MAX_BATCH
            && let Some(next) = queue.pop_front_if(|next| is_parallel(next))
        {
            let next = self.ready(next).await;
            if !is_plain(&next) {
                queue.push_front(next.open);
                break;
            }
            batch.push(next);
        }
        // A call that an earlier attempt has started must not be answered as not run.
        let has_started = batch.iter().any(|ready| ready.open.state == CallState::Started);
        if has_started && self.context.cancellation.is_cancelled() {
            return Err(Halt::Cancelled(None));
        }
        if batch.len() > 1 || batch.iter().any(|ready| ready.open.state == CallState::Held) {
            let calls = batch.iter_mut().map(|ready| &mut ready.open);
            self.advance(calls.collect(), CallStep::Start).await?;
        }
        Ok(batch)
    }

    /// Parks the run unless each approval that the call needs has been given, or one refused.
    async fn seek_consent(&self, ready: &mut Ready<'_>) -> Result<(), Halt> {
        let approvals = ready.cleared.iter_mut().flat_map(|it| std::mem::take(&mut it.approvals));
        for request in Vec::from_iter(approvals) {
            self.advance(vec![&mut ready.open], CallStep::Hold).await?;
            let why = match self.host.approval(&request).await? {
                Approval::Granted => continue,
                Approval::Pending(until) => return Err(Halt::Parked(until)),
                Approval::Refused(why) => why,
                Approval::Decided(decision) => match ready.decision.insert(decision) {
                    ApprovalDecision { is_allowed: true, .. } => continue,
                    ApprovalDecision { reason: Some(why), .. } => format!("it was denied: {why}"),
                    _ => "the user denied it".into(),
                },
            };
            ready.cleared = Err(ToolError::new(format!("not run: {why}")));
            break;
        }
        Ok(())
    }

    /// Stores what comes of each call as soon as it does.
    async fn run_batch(
        &mut self,
        batch: Vec<Ready<'a>>,
        round: &mut Round,
    ) -> Result<(), HostError> {
        let running = batch.into_iter().map(|Ready { open, call, cleared, decision }| {
            self.host.emit(TurnEvent::ToolStarted(open.call.clone()));
            async move { (call.execute(cleared).await, open, decision) }
        });
        // The calls go on while a result is stored, since one may hold what the store needs.
        let (sender, mut ended) = mpsc::unbounded();
        let run = FuturesUnordered::from_iter(running).map(Ok).forward(sender);
        let store = async {
            while let Some((executed, open, decision)) = ended.next().await {
                self.keep(executed?, open, decision, round).await?;
            }
            Ok(())
        };
        future::try_join(async { Ok(run.await) }, store).await.map(drop)
    }

    async fn keep(
        &mut self,
        executed: Executed,
        mut open: OpenCall,
        decision: Option<ApprovalDecision>,
        round: &mut Round,
    ) -> Result<(), HostError> {
        match executed {
            Executed::Done { result, answer } => {
                round.answer = round.answer.take().or(answer);
                self.answer_call(result.decision(decision.map(Box::new))).await?;
            }
            Executed::Deferred(call, deferral) => {
                let call = DeferredCall::new(call, deferral).decision(decision);
                self.advance(vec![&mut open], CallStep::Defer(call.into())).await?;
                round.deferred.push(open);
            }
            Executed::Interrupted if self.is_safe(&open.call, |spec| spec.is_idempotent) => {
                round.is_cut_short = true;
            }
            Executed::Interrupted => {
                self.advance(vec![&mut open], CallStep::GiveUp).await?;
                let result = match open.state {
                    CallState::Resolved(resolution, _) => {
                        self.call(&open.call, &open.key).resolved(resolution).await
                    }
                    _ => outcome_unknown(&open.call),
                };
                self.answer_call(result.decision(decision.map(Box::new))).await?;
            }
        }
        Ok(())
    }

    /// Stores the results that have come, and parks the run if any is still to come.
    async fn await_deferred(&mut self, round: &mut Round) -> Result<(), Halt> {
        let mut due = None::<Timestamp>;
        let mut is_abandoned = false;
        for OpenCall { call, key, state } in std::mem::take(&mut round.deferred) {
            let (resolution, decision) = match state {
                CallState::Resolved(resolution, decision) => (resolution, decision),
                CallState::Expired(decision) => {
                    let name = self.offer.get(&call.name).map(|entry| &*entry.spec.name);
                    is_abandoned |=
                        self.turn.spec.client_tools.iter().any(|it| Some(&*it.name) == name);
                    (Resolution::error(EXPIRED), decision)
                }
                CallState::Deferred(_, until) if round.answer.is_none() => {
                    due = Some(due.map_or(until, |due| due.min(until)));
                    continue;
                }
                _ => (Resolution::error("not waited for: the turn had ended"), None),
            };
            let result = self.call(&call, &key).resolved(resolution).await;
            self.answer_call(result.decision(decision.map(Box::new))).await?;
        }
        // A client that has not answered for its own tool would not read what follows.
        if is_abandoned && due.is_none() {
            let why = "The client did not return the result of its tool within an hour.";
            return Err(Halt::failed(FailureKind::Limit, why));
        }
        due.map_or(Ok(()), |until| Err(Halt::Parked(until)))
    }

    async fn answer_call(&mut self, result: ToolResult) -> Result<(), HostError> {
        self.record(vec![Message::ToolResult(result)]).await?;
        if let Some(Message::ToolResult(stored)) =
            self.conversation.items().last().map(|item| &item.message)
        {
            self.host.emit(TurnEvent::ToolFinished(stored.clone()));
        }
        Ok(())
    }

    async fn advance(&self, calls: Vec<&mut OpenCall>, step: CallStep) -> Result<(), HostError> {
        if calls.is_empty() {
            return Ok(());
        }
        let name = |open: &&mut OpenCall| (open.key.clone(), open.call.id.clone());
        let names: Vec<(CallKey, String)> = calls.iter().map(name).collect();
        for (open, state) in calls.into_iter().zip(self.host.advance(&names, &step).await?) {
            open.state = state;
        }
        Ok(())
    }
}

/// Results are stored in any order and pair with their calls by id, but some servers give every call
/// the same.
fn make_ids_distinct(response: &mut AssistantMessage) {
    let mut ids = HashSet::new();
    for (index, block) in response.content.iter_mut().enumerate() {
        let Block::ToolCall(call) = block else { continue };
        while !ids.insert(call.id.clone()) {
            call.id = format!("{}_{index}", call.id);
        }
    }
}
