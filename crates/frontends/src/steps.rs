//! A run's events, as all protocols need them.

use std::collections::VecDeque;

use cheliped_app::{Ending, Message, Role, RunEvent, RunEvents, RunHandle, Waits};
use cheliped_gateway::Error;

use crate::Caller;

pub(crate) enum Step {
    /// More text of the current response. The pieces since the last reset add up to all of it.
    Text(String),
    /// The current response's text is void.
    Reset,
    /// The current response is stored.
    Response(Message),
    /// A call has its result.
    Result(Message),
    /// Nothing happens until the caller has answered these.
    Pause(Waits),
    End(Ending),
}

pub(crate) struct Steps {
    run: RunHandle,
    events: RunEvents,
    may_approve: bool,
    /// The last message that the client has already.
    known: Option<u64>,
    draft: String,
    ready: VecDeque<Step>,
}

impl Steps {
    /// The steps of `run` after its messages `known`.
    pub(crate) fn new(run: &RunHandle, caller: &Caller, known: &[Message]) -> Self {
        Self {
            run: run.clone(),
            events: run.events(),
            may_approve: caller.may_approve,
            known: known.last().map(|message| message.id),
            draft: String::new(),
            ready: VecDeque::new(),
        }
    }

    pub(crate) async fn next(&mut self) -> Result<Step, Error> {
        loop {
            if let Some(step) = self.ready.pop_front() {
                return Ok(step);
            }
            match self.events.recv().await?.ok_or(Error::Stopping)?.event {
                RunEvent::Text(text) => self.write(text),
                RunEvent::TextReset => self.reset(),
                RunEvent::Message(message) if Some(message.id) > self.known => self.stored(message),
                RunEvent::ApprovalNeeded(approval) if self.may_approve => {
                    self.pause(|waits| waits.approvals.contains(&approval)).await?;
                }
                RunEvent::CallDeferred(call) => {
                    self.pause(|waits| waits.calls.contains(&call)).await?
                }
                RunEvent::End(ending) => return Ok(Step::End(ending)),
                _ => {}
            }
        }
    }

    fn write(&mut self, text: String) {
        if !text.is_empty() {
            self.draft.push_str(&text);
            self.ready.push_back(Step::Text(text));
        }
    }

    fn reset(&mut self) {
        if !std::mem::take(&mut self.draft).is_empty() {
            self.ready.push_back(Step::Reset);
        }
    }

    fn stored(&mut self, message: Message) {
        if message.role == Role::Tool {
            self.ready.push_back(Step::Result(message));
        } else if message.role == Role::Assistant {
            if !message.text.starts_with(&self.draft) {
                self.reset();
            }
            self.write(message.text.strip_prefix(&self.draft).unwrap_or_default().into());
            self.draft.clear();
            self.ready.push_back(Step::Response(message));
        }
    }

    /// The run may have gone on since the event, to calls that the client has not been shown.
    async fn pause(&mut self, is_current: impl Fn(&Waits) -> bool) -> Result<(), Error> {
        let mut waits = self.run.waits().await?;
        waits.calls.retain(|call| call.key.is_some());
        waits.approvals.retain(|_| self.may_approve);
        if is_current(&waits) {
            self.ready.push_back(Step::Pause(waits));
        }
        Ok(())
    }
}
