//! Getting a response although a provider refuses something in the request.
//!
//! Providers word their refusals as they please, so the cause is found by trial. One change after another is
//! tried, least loss first, and the one with which the request passes is remembered.

use cheliped_types::{
    AssistantMessage, Failure, FailureKind, Message, ModelRef, Note, Notice, NoticeKind, Repair,
    TurnEvent,
};

use super::Agent;
use crate::call::Shown;
use crate::halt::Halt;
use crate::size::message_tokens;
use crate::{HostError, ModelInfo, schema};

/// How often one response may be asked for again after compacting.
const MAX_COMPACTIONS: u32 = 3;
const TOO_LARGE: &str =
    "An earlier message is too large for the model, and is left out from now on.";
const IMAGES: &str = "The model's provider refused some images, so the model does not see them.";
const MESSAGES: &str =
    "The model's provider refused what was left unanswered, so that is left out from now on.";
const RESULTS: &str = "The model's provider refused a tool's result, so the model does not see it.";
const HISTORY: &str =
    "The model's provider refused the earlier conversation, so that is left out from now on.";

/// What a refusal may be about.
#[derive(Clone, Copy)]
enum Suspect {
    Schemas,
    EarlierImages,
    Unanswered,
    Images,
    /// The results of the turn's last calls.
    Results,
}

impl Suspect {
    /// Each try, by what it changes. Plain schemas lose nothing, so the later tries keep them.
    fn of(kind: FailureKind) -> &'static [&'static [Self]] {
        use Suspect::{EarlierImages, Images, Schemas, Unanswered};
        match kind {
            FailureKind::Format => {
                &[&[Schemas], &[EarlierImages], &[Unanswered], &[Images], &[Images, Unanswered]]
            }
            FailureKind::ContextOverflow => &[&[EarlierImages], &[Unanswered], &[Images]],
            FailureKind::Refusal => &[&[Unanswered]],
            _ => &[],
        }
    }
}

impl Agent<'_> {
    /// Leaves out what an earlier run could not fit into `model`, and fails if this run's input is such.
    pub(super) async fn refuse_oversized(&mut self, model: &ModelInfo) -> Result<(), Halt> {
        let window = model.window();
        let size = |message| message_tokens(message, window);
        let largest = self.conversation.inputs().map(size).max().unwrap_or(0);
        // The estimate may be too high, but not by half.
        if model.context_window.is_some() && largest / 2 > window {
            let why = format!(
                "The message takes about {largest} tokens, and {} has room for {window}. Send less, attach it as a file, or check contextWindow.",
                model.id
            );
            return Err(Halt::failed(FailureKind::ContextOverflow, why));
        }
        let oversized = self.conversation.unanswered().filter(|item| size(&item.message) > window);
        let positions = Vec::from_iter(oversized.map(|item| item.seq));
        if !positions.is_empty() {
            self.remember(Note::Repaired(Repair::Messages(positions)), Some(TOO_LARGE)).await?;
        }
        Ok(())
    }

    /// One response, with whatever compaction and repair it takes to get one.
    pub(super) async fn insist(&mut self) -> Result<AssistantMessage, Halt> {
        let mut failure = match self.attempt().await? {
            Ok(response) => return Ok(response),
            Err(failure) => failure,
        };
        if failure.kind == FailureKind::ContextOverflow {
            failure = match Box::pin(self.shrink(failure)).await? {
                Ok(response) => return Ok(response),
                Err(failure) => failure,
            };
        }
        let Some((model, kind)) = self.chain.refusal.take() else {
            return Err(Halt::Failed(failure));
        };
        let mut tries = Suspect::of(kind).to_vec();
        tries.retain(|it| !matches!(it, [Suspect::Schemas]) || self.suspects_schemas(&failure));
        match Box::pin(self.repair(&model, &tries)).await? {
            Some(response) => Ok(response),
            None if kind == FailureKind::ContextOverflow => Err(Halt::Failed(failure)),
            None => Box::pin(self.blame_history(&model, failure)).await,
        }
    }

    /// Nearly every request has schemas, so without a sign each refusal would cost one more call.
    fn suspects_schemas(&self, failure: &Failure) -> bool {
        let message = failure.message.to_lowercase();
        self.worker.tools.sources().next().is_some()
            || ["schema", "tool", "function", "properties"].iter().any(|it| message.contains(it))
    }

    /// The inner error is a failure that a change of the request may mend.
    async fn attempt(&mut self) -> Result<Result<AssistantMessage, Failure>, Halt> {
        match self.ask(Shown::Streamed, &[]).await {
            Ok(response) => {
                if std::mem::take(&mut self.chain.has_dropped_reasoning) {
                    let repair = Repair::Reasoning(self.conversation.turn_start());
                    self.remember(Note::Repaired(repair), None).await?;
                }
                Ok(Ok(response))
            }
            Err(Halt::Failed(failure)) if self.chain.refusal.is_some() => Ok(Err(failure)),
            Err(halt) => Err(halt),
        }
    }

    /// Summarizes more each time, for as long as the request fails as it did with `failure`.
    async fn shrink(
        &mut self,
        mut failure: Failure,
    ) -> Result<Result<AssistantMessage, Failure>, Halt> {
        let kind = failure.kind;
        for earlier in 0..MAX_COMPACTIONS {
            let refusal = self.chain.refusal.take();
            match self.compact_after_overflow(earlier).await {
                Ok(true) => {}
                Err(Halt::Failed(_)) if self.chain.refusal.is_some() => break,
                Ok(false) => {
                    self.chain.refusal = refusal;
                    break;
                }
                Err(halt) => return Err(halt),
            }
            match self.attempt().await? {
                Err(again) if again.kind == kind => failure = again,
                other => return Ok(other),
            }
        }
        Ok(Err(failure))
    }

    async fn repair(
        &mut self,
        model: &ModelRef,
        tries: &[&[Suspect]],
    ) -> Result<Option<AssistantMessage>, Halt> {
        let (whole, mut tried) = (self.conversation.clone(), Vec::new());
        for suspects in tries {
            let remedies = suspects.iter().map(|suspect| self.remedy(*suspect, model));
            let remedies = remedies.collect::<Option<Vec<_>>>().filter(|it| !tried.contains(it));
            let Some(remedies) = remedies else { continue };
            for (repair, _) in &remedies {
                self.conversation.suppose(Note::Repaired(repair.clone()));
            }
            if let Ok(response) = self.attempt().await? {
                for (repair, notice) in remedies {
                    self.remember(Note::Repaired(repair), notice).await?;
                }
                return Ok(Some(response));
            }
            let plain = std::mem::take(&mut self.conversation.wants_plain_schemas);
            self.conversation = whole.clone();
            self.conversation.wants_plain_schemas = plain;
            tried.push(remedies);
        }
        self.conversation = whole;
        Ok(None)
    }

    /// The repair and its notice. `None` if the request has nothing of the kind.
    fn remedy(&self, suspect: Suspect, model: &ModelRef) -> Option<(Repair, Option<&'static str>)> {
        let conversation = &self.conversation;
        match suspect {
            Suspect::Schemas => {
                let helps = !conversation.wants_plain_schemas.contains(model)
                    && self.tools.iter().any(|tool| schema::plain(tool).is_some());
                helps.then(|| (Repair::Schemas(model.clone()), None))
            }
            Suspect::Unanswered => {
                let positions = Vec::from_iter(conversation.unanswered().map(|item| item.seq));
                (!positions.is_empty()).then_some((Repair::Messages(positions), Some(MESSAGES)))
            }
            Suspect::Results => {
                let newest = conversation.kept().rev();
                let results = newest.take_while(|it| matches!(it.message, Message::ToolResult(_)));
                let positions = Vec::from_iter(results.map(|item| item.seq));
                (!positions.is_empty()).then_some((Repair::Messages(positions), Some(RESULTS)))
            }
            Suspect::EarlierImages | Suspect::Images => {
                let end = match suspect {
                    Suspect::EarlierImages => conversation.turn_start(),
                    _ => conversation.end(),
                };
                let items = conversation.kept().filter(|item| item.seq < end);
                let images =
                    Vec::from_iter(items.flat_map(|item| item.files()).filter(|it| it.is_image()));
                let helps = images.iter().any(|it| conversation.files.image(it, model).is_some());
                let blobs = images.iter().map(|image| image.blob.clone()).collect();
                helps.then(|| (Repair::Images(model.clone(), blobs), Some(IMAGES)))
            }
        }
    }

    /// If the turn's input passes by itself, the fault lies with a tool's result or with the history: mostly
    /// with its size.
    async fn blame_history(
        &mut self,
        model: &ModelRef,
        failure: Failure,
    ) -> Result<AssistantMessage, Halt> {
        let inputs = Vec::from_iter(self.conversation.inputs().cloned());
        if self.conversation.messages().count() == inputs.len()
            || !self.is_accepted(&inputs).await?
        {
            return Err(Halt::Failed(failure));
        }
        let turn = Vec::from_iter(self.conversation.current().cloned());
        if turn.len() > inputs.len()
            && !self.is_accepted(&turn).await?
            && let Some(response) = self.repair(model, &[&[Suspect::Results]]).await?
        {
            return Ok(response);
        }
        // The refusal may also have passed by now.
        let failure = match self.attempt().await? {
            Ok(response) => return Ok(response),
            Err(failure) => failure,
        };
        let failure = match self.shrink(failure).await? {
            Ok(response) => return Ok(response),
            Err(failure) => failure,
        };
        let note = Note::compaction("It could not be shown.", self.conversation.turn_start());
        self.conversation.suppose(note.clone());
        let response = self.attempt().await?.map_err(|_| Halt::Failed(failure))?;
        self.remember(note, Some(HISTORY)).await?;
        Ok(response)
    }

    async fn remember(
        &mut self,
        note: Note,
        notice: Option<&'static str>,
    ) -> Result<(), HostError> {
        let stored = notice.map(|text| Message::Notice(Notice::new(NoticeKind::Omission, text)));
        self.conversation.record([Message::Note(note)].into_iter().chain(stored).collect()).await?;
        notice.inspect(|&text| self.host.emit(TurnEvent::Notice(text.into())));
        Ok(())
    }
}
