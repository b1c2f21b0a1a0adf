//! Turns that something other than the built-in loop runs, such as a coding agent's own program.

use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use cheliped_protocol::{AssistantMessage, FailureKind, Message, Note, TurnEvent, Usage, text};
use tracing::Instrument;

use crate::call::Candidate;
use crate::context::{as_text, view};
use crate::spans;
use crate::turn::{Agent, Halt};
use crate::{Image, ModelError, PromptMessage};

/// How much of the conversation a runtime is told when it does not know it.
const MAX_RECAP_CHARS: usize = 40_000;

/// Runs whole turns, with a loop and tools of its own.
///
/// What it does cannot be seen, so a turn that it has begun is never retried, resumed or given to
/// a fallback.
#[async_trait]
pub trait Runtime: Send + Sync + 'static {
    /// Runs one turn. Dropping the future must stop all of its work.
    async fn run(&self, request: &RuntimeRequest) -> Result<RuntimeReply, RuntimeError>;

    /// Changes when its sessions stop being usable, as after a change of login. It is stored, so
    /// it must hold no secret.
    fn identity(&self) -> String {
        String::new()
    }
}

/// A turn for a [`Runtime`].
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct RuntimeRequest {
    /// The model's id, without the provider.
    pub model: String,
    /// The system prompt.
    pub system: String,
    /// The input, after whatever else of the conversation the runtime has not seen.
    pub prompt: String,
    /// The input's images.
    pub images: Vec<Image>,
    /// The runtime's own session to continue.
    pub resume: Option<String>,
    /// The folder to work in.
    pub workspace: Option<PathBuf>,
    /// How long the whole run may take.
    pub timeout: Option<Duration>,
}

/// A [`Runtime`]'s answer.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct RuntimeReply {
    /// The text.
    pub text: String,
    /// The runtime's own session, for the next turn to continue.
    pub session: Option<String>,
    /// What the turn used, as far as the runtime tells.
    pub usage: Usage,
}

/// Why a [`Runtime`] has no answer.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum RuntimeError {
    /// It did nothing, so the next model may be asked.
    #[error("{0}")]
    NotStarted(String),
    /// It did nothing, because it no longer has the session. The turn is tried again without.
    #[error("it no longer has the session")]
    SessionExpired,
    /// It may have acted.
    #[error(transparent)]
    Failed(ModelError),
}

impl Agent<'_> {
    pub(crate) fn refuse_to_redo_delegated_work(&self) -> Result<(), Halt> {
        let items = self.conversation.items();
        if items.iter().any(|item| item.is_own && item.message == Message::Note(Note::Delegated)) {
            let why = "The run was interrupted while an outside program had it, so its outcome is unknown. It was not started again.";
            return Err(Halt::failed(FailureKind::Crashed, why));
        }
        Ok(())
    }

    pub(crate) async fn delegate(
        &mut self,
        name: &str,
        runtime: &dyn Runtime,
        model: &Candidate,
    ) -> Result<AssistantMessage, Halt> {
        if self.turn.spec.needs_policy {
            let why = format!(
                "this job's tools are limited, and the runtime {name} would not keep to that as the built-in one does. Choose a model without a runtime, or have the job's creator replace its toolsAllow"
            );
            self.chain.move_on(model.name.clone(), ModelError::new(FailureKind::Unknown, why))?;
            return Err(Halt::Handover);
        }
        let identity = format!("{name}:{}", runtime.identity());
        let mut resume =
            self.conversation.items().iter().rev().find_map(|item| match &item.message {
                Message::Note(Note::RuntimeSession { runtime, id }) if *runtime == identity => {
                    Some((id.clone(), item.seq))
                }
                _ => None,
            });
        // What it will use cannot be bounded, so it only needs a budget that is not used up.
        self.chain
            .reserve(model.info.cost.charge(Usage::new(1_u64, 0_u64)).cost_micros(1_u64))
            .await?;
        self.conversation.note(Note::Delegated).await?;
        self.chain.last_asked = Some(model.name.clone());
        let span = spans::model_call(&model.name);
        let result = loop {
            let request = self.runtime_request(model, resume.take());
            let running = runtime.run(&request).instrument(span.clone());
            match self.context.cancellation.run_until_cancelled(running).await {
                Some(Err(RuntimeError::SessionExpired)) if request.resume.is_some() => {}
                other => break other,
            }
        };
        let usage = result
            .as_ref()
            .and_then(|result| result.as_ref().ok())
            .map(|reply| reply.usage)
            .unwrap_or_default();
        let usage = if usage.cost_micros > 0 { usage } else { model.info.cost.charge(usage) };
        let failure = result.as_ref().map(|result| match result {
            Ok(_) => None,
            Err(RuntimeError::Failed(error)) => Some(error.kind),
            Err(_) => Some(FailureKind::Unknown),
        });
        spans::model_answered(span, failure, usage);
        self.chain.settle(usage).await?;

        let reply = match result.ok_or(Halt::Cancelled(None))? {
            Ok(reply) => reply,
            Err(RuntimeError::Failed(error)) => {
                return Err(Halt::failed(error.kind, format!("{} failed: {error}", model.name)));
            }
            Err(error) => {
                self.chain.move_on(
                    model.name.clone(),
                    ModelError::new(FailureKind::Unknown, error.to_string()),
                )?;
                return Err(Halt::Handover);
            }
        };
        if let Some(id) = reply.session {
            self.conversation.note(Note::RuntimeSession { runtime: identity, id }).await?;
        }
        self.host.emit(TurnEvent::ResponseStarted);
        self.host.emit(TurnEvent::Text(reply.text.clone()));
        Ok(AssistantMessage::from_text(reply.text).model(model.name.clone()).usage(usage))
    }

    /// `resume` is the runtime's session, and the position of the note just before its last answer.
    fn runtime_request(&self, model: &Candidate, resume: Option<(String, u64)>) -> RuntimeRequest {
        let conversation = &self.conversation;
        let unseen: Vec<_> = match &resume {
            Some((_, noted_at)) => conversation
                .kept()
                .filter(|item| item.seq > noted_at + 1)
                .map(|item| &item.message)
                .collect(),
            None => conversation.messages().collect(),
        };
        let inputs =
            unseen.iter().rev().take_while(|message| matches!(message, Message::User(_))).count();
        let (earlier, inputs) = unseen.split_at(unseen.len() - inputs);

        let recap = as_text(earlier.iter().copied());
        let skipped = text::prefix(&recap, recap.chars().count().saturating_sub(MAX_RECAP_CHARS));
        let recap = recap.strip_prefix(skipped).filter(|recap| !recap.is_empty());
        let mut paragraphs = Vec::from_iter(
            recap.map(|recap| format!("The conversation so far:\n\n{recap}\n\nNow:")),
        );
        let mut images = Vec::new();
        for message in view::build(inputs.iter().copied(), conversation, model) {
            if let PromptMessage::User(input) = message {
                paragraphs.push(input.text);
                images.extend(input.images);
            }
        }
        RuntimeRequest {
            model: model.name.model.clone(),
            system: self.system.clone(),
            prompt: paragraphs.join("\n\n"),
            resume: resume.map(|(id, _)| id),
            workspace: self.turn.spec.workspace.clone(),
            timeout: self.turn.timeout_ms.map(Duration::from_millis),
            images,
        }
    }
}
