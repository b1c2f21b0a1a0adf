//! Joins what the store holds of a run to the text that the bus carries. The store is the truth, and
//! is read whenever the run may have changed. Text only fills the time until its response is stored.

use std::collections::{HashSet, VecDeque};

use cheliped_admission::{Run, RunState, Watch};
use cheliped_agents::Error;
use cheliped_types::CallState;
use futures::StreamExt;
use futures::stream::BoxStream;

use super::source::{Place, Source};
use super::{Cursor, Event, RunEvent};
use crate::feeds::Piece;
use crate::waits::{approvals, messages_of};
use crate::{Role, WaitingCall};

const PAGE: u64 = 64;

pub(super) struct Reader {
    source: Source,
    watch: Watch,
    pieces: BoxStream<'static, Piece>,
    place: Place,
    /// The position up to which the transcript has been read.
    read_to: u64,
    /// The attempt that has last been asked for its text.
    followed: Option<u64>,
    /// The attempt whose approvals have last been looked for.
    parked_by: Option<u64>,
    /// The approvals and the deferred calls that have been reported.
    told: HashSet<String>,
    /// A piece that has overtaken the messages before it.
    early: Option<Piece>,
    ready: VecDeque<Event>,
    next_step: Step,
}

#[derive(PartialEq)]
enum Step {
    Read,
    Wait,
    Finish,
}

impl Reader {
    pub(super) fn new(source: Source, place: Place) -> Self {
        Self {
            watch: source.node.services().sessions.ledger.watch(&source.session),
            pieces: source.node.feeds().pieces(&source.key),
            read_to: place.next,
            followed: None,
            parked_by: None,
            told: HashSet::new(),
            early: None,
            ready: VecDeque::new(),
            next_step: Step::Read,
            source,
            place,
        }
    }

    pub(super) async fn next(&mut self) -> Result<Option<Event>, Error> {
        while self.ready.is_empty() {
            match self.next_step {
                Step::Finish => break,
                Step::Read => Box::pin(self.read()).await?,
                Step::Wait => self.wait().await?,
            }
        }
        Ok(self.ready.pop_front())
    }

    async fn wait(&mut self) -> Result<(), Error> {
        if let Some(piece) = self.early.take() {
            self.hear(&piece);
            return Ok(());
        }
        let closing = self.source.node.closing().clone();
        tokio::select! {
            biased;
            Some(piece) = self.pieces.next() => match piece.position > self.read_to {
                true => (self.early, self.next_step) = (Some(piece), Step::Read),
                false => self.hear(&piece),
            },
            () = closing.cancelled() => {
                // The run may have ended in the last moment of the drain.
                Box::pin(self.read()).await?;
                if self.next_step == Step::Wait && self.ready.is_empty() {
                    return Err(Error::Stopping);
                }
            }
            () = self.watch.changed() => self.next_step = Step::Read,
        }
        Ok(())
    }

    fn emit(&mut self, event: RunEvent) {
        self.ready.push_back(Event { cursor: Cursor(self.source.cursor_of(self.place)), event });
    }

    fn reset_draft(&mut self) {
        if std::mem::take(&mut self.place.draft) > 0 {
            self.emit(RunEvent::TextReset);
        }
    }

    fn hear(&mut self, piece: &Piece) {
        // Its response is stored already, or has been replaced.
        if piece.position < self.place.next || piece.epoch < self.place.epoch {
            return;
        }
        if piece.epoch > self.place.epoch {
            self.place.epoch = piece.epoch;
            self.reset_draft();
        }
        let known = self.place.draft.checked_sub(piece.offset);
        if known.is_none() || !piece.is_followed {
            self.source.node.feeds().follow(&self.source.key);
        }
        let new = known.and_then(|known| piece.text.get(known..)).filter(|new| !new.is_empty());
        if let Some(new) = new {
            self.place.draft += new.len();
            self.emit(RunEvent::Text(new.into()));
        }
    }

    /// Reads the run, and the next page of its messages.
    async fn read(&mut self) -> Result<(), Error> {
        let store = self.source.node.services().sessions.store.clone();
        let run = self.source.run().await?;
        let start = self.read_to.max(run.positions.start);
        let end = run.positions.end.min(start.saturating_add(PAGE));
        if start < end {
            for message in messages_of(&run, store.transcript(&run.session, start..end).await?) {
                self.place.next = message.id + 1;
                if message.role == Role::Assistant {
                    self.place.draft = 0;
                }
                self.emit(RunEvent::Message(message));
            }
            self.read_to = end;
        }
        if end < run.positions.end {
            self.next_step = Step::Read;
            return Ok(());
        }

        self.next_step = Step::Wait;
        let is_running = matches!(run.state, RunState::Running { .. });
        if !is_running || run.token > self.place.epoch.token {
            // No piece of the attempt that is over may start the draft again.
            self.place.epoch.token = run.token + u64::from(!is_running);
            self.place.epoch.response = 0;
            self.reset_draft();
        }
        if let Some(ending) = run.ending() {
            self.emit(RunEvent::End(ending.clone()));
            self.next_step = Step::Finish;
        } else if run.is_parked() {
            self.tell_waits(&run).await?;
        } else if is_running && self.followed.replace(run.token) != Some(run.token) {
            self.source.node.feeds().follow(run.key());
        }
        Ok(())
    }

    async fn tell_waits(&mut self, run: &Run) -> Result<(), Error> {
        for open in &run.open_calls {
            if let Some(call) =
                WaitingCall::of(open).filter(|_| self.told.insert(open.key.to_string()))
            {
                self.emit(RunEvent::CallDeferred(call));
            }
        }
        // Approvals are looked for once each time that the run is parked.
        let is_held = run.open_calls.iter().any(|open| open.state == CallState::Held);
        if is_held && self.parked_by.replace(run.token) != Some(run.token) {
            for approval in approvals(&*self.source.node, run).await? {
                if self.told.insert(approval.id.clone()) {
                    self.emit(RunEvent::ApprovalNeeded(approval));
                }
            }
        }
        Ok(())
    }
}
