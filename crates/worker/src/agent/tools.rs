//! One call from the model to its result: policy, hooks, review, approval, and then the tool.

use cheliped_plugin::catch_tool_panic;
use cheliped_types::{
    ApprovalRequest, AssistantMessage, Attachment, Block, FailureKind, Message, StopReason, Task,
    Timestamp, ToolCall, ToolResult, TurnEvent,
};
use tracing::Instrument;

use super::Agent;
use super::answer::Answer;
use crate::halt::Halt;
use crate::results::{cut, failed, outcome_unknown};
use crate::toolbox::Entry;
use crate::{Approval, Clearance, Commands, HostError, OutputFile, ToolError, ToolOutput, spans};

const INTERRUPTED: &str = "not run: a new message came first";
/// The most images, and the most files, of one result.
const MAX_FILES: usize = 10;

/// A call that the policy, the hooks and its tool let pass.
struct Cleared {
    entry: Entry,
    /// As the hooks left it.
    call: ToolCall,
    approvals: Vec<ApprovalRequest>,
    in_background: bool,
}

enum Consent {
    Given,
    Refused(String),
    Awaited(Timestamp),
}

/// What came of a call.
struct Executed {
    result: ToolResult,
    /// The text with which the tool ends the turn, if it does.
    answer: Option<String>,
}

impl From<ToolResult> for Executed {
    fn from(result: ToolResult) -> Self {
        Self { result, answer: None }
    }
}

impl Agent<'_> {
    /// Looks again at which tools there are, since a login or a server's restart changes them.
    pub(super) async fn refresh_tools(&mut self) {
        let takes_none = |model| self.worker.model_info(model).is_some_and(|info| info.no_tools);
        let spec = &self.turn.spec;
        let models = self.chain.models();
        let are_useless = !models.is_empty() && models.iter().all(takes_none);
        if spec.one_shot || are_useless || matches!(spec.task, Task::Say(_)) {
            return;
        }
        let offer = self.worker.tools.offer(self.host.tools(), &self.context.policy);
        self.offer = self.context.cancellation.run_until_cancelled(offer).await.unwrap_or_default();
        self.tools = self.offer.specs();
        let sources = self.offer.programs.iter().map(|program| program.source.clone()).collect();
        self.context.commands = Commands::new(sources, self.worker.hooks.clone());
    }

    /// Runs stored calls in order, and stores each result. Returns the answer, if a tool gave one.
    pub(super) async fn use_tools(
        &mut self,
        calls: Vec<ToolCall>,
        mut was_parked: bool,
    ) -> Result<Option<String>, Halt> {
        self.prepare_folder().await;
        let mut answer = None;
        for call in calls {
            // An approval that has been given outranks a message that came while it was awaited.
            let is_interrupted =
                !std::mem::take(&mut was_parked) && self.host.has_steering().await?;
            let result = if answer.is_some() {
                failed(&call, "not run: the turn had ended")
            } else if is_interrupted {
                failed(&call, INTERRUPTED)
            } else {
                answer = self.use_tool(&call).await?;
                continue;
            };
            self.record(vec![Message::ToolResult(result)]).await?;
        }
        Ok(answer)
    }

    async fn use_tool(&mut self, call: &ToolCall) -> Result<Option<String>, Halt> {
        let mut cleared = self.clear(call).await;
        if let Ok(Cleared { approvals, .. }) = &cleared {
            match self.consent(approvals).await? {
                Consent::Given => {}
                Consent::Refused(why) => cleared = Err(ToolError::new(format!("not run: {why}"))),
                Consent::Awaited(_) if self.host.has_steering().await? => {
                    cleared = Err(ToolError::new(INTERRUPTED))
                }
                Consent::Awaited(until) => return Err(Halt::Parked(until)),
            }
        }
        self.host.emit(TurnEvent::ToolStarted(call.clone()));
        let Executed { result, answer } = self.execute(call, cleared).await?;
        self.record(vec![Message::ToolResult(result)]).await?;
        if let Some(Message::ToolResult(stored)) =
            self.conversation.items().last().map(|item| &item.message)
        {
            self.host.emit(TurnEvent::ToolFinished(stored.clone()));
        }
        Ok(answer)
    }

    /// Runs a stored call of a silent turn, in which nobody can be asked.
    pub(super) async fn use_tool_silently(&self, call: &ToolCall) -> Result<ToolResult, HostError> {
        let cleared = self.clear(call).await.and_then(|cleared| {
            if cleared.approvals.is_empty() && !cleared.in_background {
                Ok(cleared)
            } else {
                Err(ToolError::new("not run: there is no time for this call now"))
            }
        });
        Ok(self.execute(call, cleared).await?.result)
    }

    /// Runs a call that an earlier turn cleared and sent to the background.
    pub(super) async fn run_background_call(&mut self, call: &ToolCall) -> Result<Answer, Halt> {
        if self.turn.resumed {
            let why =
                "The task was interrupted, so its outcome is unknown. It was not started again.";
            return Err(Halt::failed(FailureKind::Crashed, why));
        }
        let cleared = self.find(call).map(|entry| Cleared {
            entry,
            call: call.clone(),
            approvals: Vec::new(),
            in_background: false,
        });
        let reserved = self.reserve_media(call).await?;
        let result = self.execute(call, cleared).await?.result;
        self.settle_media(reserved, &result).await?;
        if self.context.cancellation.is_cancelled() {
            return Err(Halt::Cancelled(None));
        }
        if result.is_error {
            let told = serde_json::from_str::<serde_json::Value>(&result.text).unwrap_or_default();
            let why = told.get("error").and_then(|why| why.as_str()).unwrap_or(&result.text);
            return Err(Halt::failed(FailureKind::Unknown, why));
        }
        if result.effects.is_empty() {
            self.files.extend(result.files);
        } else {
            // A run's effects are summed from its stored results. The files go out from there too.
            let asked = AssistantMessage::new([Block::ToolCall(call.clone())], StopReason::ToolUse);
            self.record(vec![Message::Assistant(asked), Message::ToolResult(result.clone())])
                .await?;
        }
        Ok(Answer::Output { text: result.text, failure: result.failure })
    }

    fn find(&self, call: &ToolCall) -> Result<Entry, ToolError> {
        let entry = self.offer.get(&call.name).cloned();
        entry.ok_or_else(|| {
            ToolError::new("there is no tool of that name, or this turn may not use it")
        })
    }

    async fn clear(&self, call: &ToolCall) -> Result<Cleared, ToolError> {
        let work = async {
            let entry = self.find(call)?;
            let mut call = call.clone();
            // Guards go by the real name.
            call.name = entry.spec.name.to_string();
            if call.arguments.trim().is_empty() {
                call.arguments = "{}".into();
            }
            let mut approvals = self.worker.hooks.before_tool(&self.context, &mut call).await?;
            let clearance = match &entry.tool {
                Some(tool) => {
                    catch_tool_panic(tool.review_json(&call.arguments, &self.context)).await?
                }
                None => Clearance::Run,
            };
            let in_background = clearance == Clearance::Background;
            if let Clearance::Ask(request) = clearance {
                approvals.push(request);
            }
            Ok(Cleared { entry, call, approvals, in_background })
        };
        let cancellation = &self.context.cancellation;
        let cleared =
            cancellation.run_until_cancelled(work).await.filter(|_| !cancellation.is_cancelled());
        cleared.unwrap_or_else(|| Err(ToolError::new("not run: the run was stopped")))
    }

    async fn consent(&self, approvals: &[ApprovalRequest]) -> Result<Consent, HostError> {
        for request in approvals {
            match self.host.approval(request).await? {
                Approval::Granted => {}
                Approval::Refused(why) => return Ok(Consent::Refused(why)),
                Approval::Pending(until) => return Ok(Consent::Awaited(until)),
            }
        }
        Ok(Consent::Given)
    }

    async fn execute(
        &self,
        asked: &ToolCall,
        cleared: Result<Cleared, ToolError>,
    ) -> Result<Executed, HostError> {
        let span = spans::tool_call(asked);
        let is_refused = cleared.is_err();
        let done = self.result_of(asked, cleared).instrument(span.clone()).await;
        let outcome = match &done {
            _ if self.context.cancellation.is_cancelled() => "cancelled",
            _ if is_refused => "refused",
            Ok(Executed { result, .. }) if !result.is_error => "ok",
            _ => "error",
        };
        span.record("outcome", outcome);
        done
    }

    /// Whatever goes wrong becomes a result that the model can act on.
    async fn result_of(
        &self,
        asked: &ToolCall,
        cleared: Result<Cleared, ToolError>,
    ) -> Result<Executed, HostError> {
        let max_chars = self.worker.config.max_tool_result_chars;
        let Cleared { entry, call, in_background, .. } = match cleared {
            Ok(cleared) => cleared,
            Err(error) => return Ok(failed(asked, &cut(error.message, max_chars)).into()),
        };
        let work = match &entry.tool {
            _ if in_background => self.host.start_task(&call),
            Some(tool) => tool.call_json(&call.arguments, &self.context),
            None => self.host.call_tool(&call),
        };
        let (mut result, answer) = match self
            .context
            .cancellation
            .run_until_cancelled(catch_tool_panic(work))
            .await
        {
            None => return Ok(outcome_unknown(asked).into()),
            Some(Err(error)) => (failed(asked, &cut(error.message, max_chars)), None),
            Some(Ok(ToolOutput { mut text, images, files, answer, failure, effects, .. })) => {
                if images.len().max(files.len()) > MAX_FILES {
                    text.insert_str(0, &format!("[Only the first {MAX_FILES} images and the first {MAX_FILES} files of this result were taken.]\n"));
                }
                let images = images
                    .into_iter()
                    .map(|image| OutputFile::new("image", image.mime_type, image.bytes));
                let result =
                    ToolResult::new(&asked.id, &asked.name, text).failure(failure).effects(effects);
                (
                    result
                        .images(self.store(images.collect()).await?)
                        .files(self.store(files).await?),
                    answer,
                )
            }
        };
        result.effects.extend(self.context.commands.take_effects());
        self.worker.hooks.after_tool(&self.context, &call, &mut result).await;
        if !result.is_error {
            result.text = cut(result.text, max_chars);
        }
        Ok(Executed { result, answer })
    }

    async fn store(&self, files: Vec<OutputFile>) -> Result<Vec<Attachment>, HostError> {
        let mut stored = Vec::new();
        for file in files.into_iter().take(MAX_FILES) {
            stored.push(self.host.put_file(&file).await?);
        }
        Ok(stored)
    }
}
