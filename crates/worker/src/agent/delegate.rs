//! Handing a turn to a [`Runtime`].

use std::convert::Infallible;
use std::time::Duration;

use cheliped_types::{
    AssistantMessage, FailureKind, Message, Note, TurnEvent, Usage, is_default, text,
};
use futures::StreamExt;
use futures::channel::mpsc::UnboundedReceiver;
use tracing::Instrument;

use super::Agent;
use super::summary::as_text;
use super::view;
use crate::call::{Candidate, DEFAULT_MAX_TOKENS};
use crate::halt::Halt;
use crate::spans::CallEnd;
use crate::{
    Host, MissingPrice, ModelError, Preview, Prices, PromptMessage, Runtime, RuntimeError,
    RuntimeReply, RuntimeRequest, spans,
};

/// How much of the conversation a runtime is told when it does not know it.
const MAX_RECAP_CHARS: usize = 40_000;
/// How long the pieces of a preview are gathered.
const BATCH: Duration = Duration::from_millis(150);

/// A session of the runtime's own.
struct Resume {
    id: String,
    cost_micros: u64,
    /// The position of the note just before its last answer.
    noted_at: u64,
}

impl Agent<'_> {
    pub(super) fn refuse_to_redo_delegated_work(&self) -> Result<(), Halt> {
        // A later response shows that the runtime is done with the turn.
        let own = self.conversation.items().iter().rev().filter(|item| item.is_own);
        let mut latest = own.take_while(|item| !matches!(item.message, Message::Assistant(_)));
        if latest.any(|item| item.message == Message::Note(Note::Delegated)) {
            let why = "The run was interrupted while an outside program had it, so its outcome is unknown. It was not started again.";
            return Err(Halt::failed(FailureKind::Crashed, why));
        }
        Ok(())
    }

    pub(super) async fn delegate(
        &mut self,
        name: &str,
        runtime: &dyn Runtime,
        model: &Candidate,
    ) -> Result<AssistantMessage, Halt> {
        if self.turn.spec.needs_policy {
            let why = if self.turn.principal.is_owner() {
                format!(
                    "this job's tools are limited, and the runtime {name} would not keep to that as the built-in one does. Choose a model without a runtime, or have the job's creator replace its toolsAllow"
                )
            } else {
                format!(
                    "the runtime {name} works with its owner's rights, so it cannot answer a guest. Give the agent a fallback model without a runtime"
                )
            };
            self.chain.move_on(model.name.clone(), ModelError::new(FailureKind::Unknown, why))?;
            return Err(Halt::Handover);
        }
        if !is_default(&model.sampling) {
            let why = format!(
                "the runtime {name} cannot keep to a token limit, a temperature, a top-p or a stop sequence. Choose a model without a runtime, or leave those out of the request and of params"
            );
            self.chain.move_on(model.name.clone(), ModelError::new(FailureKind::Unknown, why))?;
            return Err(Halt::Handover);
        }
        let identity = format!("{name}:{}", runtime.identity());
        let resume = self.conversation.items().iter().rev().find_map(|item| match &item.message {
            Message::Note(Note::RuntimeSession { runtime, id, cost_micros })
                if *runtime == identity =>
            {
                Some(Resume { id: id.clone(), cost_micros: *cost_micros, noted_at: item.seq })
            }
            _ => None,
        });
        let mut request = self.runtime_request(model, resume);
        let prices = model.info.cost.as_ref();
        // What a program will use cannot be bounded, so a budget needs room for one model call.
        let max_tokens = model.info.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS);
        let most = prices.cloned().unwrap_or_default().most(prompt_bytes(&request), max_tokens);
        self.chain.reserve(most, prices.is_none().then(|| MissingPrice::of(&model.name))).await?;
        self.conversation.note(Note::Delegated).await?;
        self.chain.last_asked = Some(model.name.clone());
        let span = spans::ModelSpan::open(&self.worker.config, &model.name, &self.turn.session);
        let result = loop {
            let events;
            (request.preview, events) = Preview::channel();
            let running = async {
                tokio::select! {
                    result = runtime.run(&request).instrument(span.inner()) => result,
                    never = show(self.host, events) => match never {},
                }
            };
            match self.context.cancellation.run_until_cancelled(running).await {
                Some(Err(RuntimeError::SessionExpired)) if request.resume.is_some() => {
                    request = self.runtime_request(model, None);
                }
                other => break other,
            }
        };
        let used = used(&request, result.as_ref());
        let usage = Prices::settle(prices, used);
        let end = match &result {
            None => CallEnd::Cancelled,
            Some(Ok(_)) => CallEnd::Answered,
            Some(Err(RuntimeError::Failed(error) | RuntimeError::FailedWithUsage(error, _))) => {
                CallEnd::Failed(error.kind)
            }
            Some(Err(_)) => CallEnd::Failed(FailureKind::Unknown),
        };
        span.end(end, usage, &[]);
        self.chain.settle(usage).await?;

        // A failed turn's cost is part of the next total that the runtime reports.
        let session = match &result {
            Some(Ok(reply)) => reply.session.clone(),
            _ => request.resume.clone().filter(|_| used.cost_micros > 0),
        };
        if let Some(id) = session {
            let cost_micros = request.earlier_cost_micros.saturating_add(used.cost_micros);
            let note = Note::RuntimeSession { runtime: identity, id, cost_micros };
            self.conversation.note(note).await?;
        }
        let reply = match result.ok_or(Halt::Cancelled(None))? {
            Ok(reply) => reply,
            Err(RuntimeError::Failed(error) | RuntimeError::FailedWithUsage(error, _)) => {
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
        self.host.emit(TurnEvent::ResponseStarted);
        self.host.emit(TurnEvent::Text(reply.text.clone()));
        Ok(AssistantMessage::from_text(reply.text).model(model.name.clone()).usage(usage))
    }

    fn runtime_request(&self, model: &Candidate, resume: Option<Resume>) -> RuntimeRequest {
        let conversation = &self.conversation;
        let unseen: Vec<_> = match &resume {
            Some(Resume { noted_at, .. }) => conversation
                .kept()
                .filter(|item| item.seq > noted_at + 1)
                .map(|item| &item.message)
                .collect(),
            None => conversation.messages().collect(),
        };
        let inputs =
            unseen.iter().rev().take_while(|message| matches!(message, Message::User(_))).count();
        let (earlier, inputs) = unseen.split_at(unseen.len() - inputs);

        let whole = as_text(earlier.iter().copied());
        let recap = text::suffix(&whole, MAX_RECAP_CHARS);
        let cut = if recap == whole { "" } else { "[Its beginning is left out.]\n" };
        let recap = Some(recap).filter(|recap| !recap.is_empty());
        let mut paragraphs = Vec::from_iter(
            recap.map(|recap| format!("The conversation so far:\n\n{cut}{recap}\n\nNow:")),
        );
        let mut images = Vec::new();
        for message in view::build(inputs.iter().copied(), conversation, model) {
            if let PromptMessage::User(input) = message {
                paragraphs.push(input.text);
                images.extend(input.images);
            }
        }
        let mut request = RuntimeRequest::default();
        request.model.clone_from(&model.name.model);
        request.system.clone_from(&self.system);
        request.prompt = paragraphs.join("\n\n");
        request.images = images;
        request.earlier_cost_micros = resume.as_ref().map_or(0, |resume| resume.cost_micros);
        request.resume = resume.map(|resume| resume.id);
        request.workspace.clone_from(&self.turn.spec.workspace);
        request.timeout = self.turn.timeout_ms.map(Duration::from_millis);
        request
    }
}

fn prompt_bytes(request: &RuntimeRequest) -> u64 {
    (request.system.len() + request.prompt.len()) as u64
}

/// Returns what the runtime reported, else an estimate from the text that went in and came out.
/// A `result` of `None` is a turn that was stopped.
fn used(request: &RuntimeRequest, result: Option<&Result<RuntimeReply, RuntimeError>>) -> Usage {
    let (reported, answer) = match result {
        Some(Ok(reply)) => (reply.usage, reply.text.as_str()),
        Some(Err(RuntimeError::FailedWithUsage(_, usage))) => (*usage, ""),
        Some(Err(RuntimeError::Failed(_))) | None => (Usage::default(), ""),
        // The runtime has done nothing.
        Some(Err(_)) => return Usage::default(),
    };
    if reported.total() > 0 {
        return reported;
    }
    Usage::new(prompt_bytes(request).div_ceil(4), answer.len().div_ceil(4) as u64)
        .cost_micros(reported.cost_micros)
}

async fn show(host: &dyn Host, events: UnboundedReceiver<TurnEvent>) -> Infallible {
    let mut batches = events.ready_chunks(4096);
    while let Some(mut batch) = batches.next().await {
        batch.dedup_by(|next, last| match (next, last) {
            (TurnEvent::Text(more), TurnEvent::Text(text)) => {
                text.push_str(more);
                true
            }
            _ => false,
        });
        batch.into_iter().for_each(|event| host.emit(event));
        tokio::time::sleep(BATCH).await;
    }
    std::future::pending().await
}
