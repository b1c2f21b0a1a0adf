//! One tool call from the model to its result: policy, hooks, review, and then the tool.

use cheliped_plugin::catch_tool_panic;
use cheliped_types::{
    ApprovalRequest, Attachment, CallKey, Deferral, Resolution, ToolCall, ToolResult,
};
use tracing::Instrument;

use super::Agent;
use crate::results::{cut, failed};
use crate::toolbox::Entry;
use crate::{
    Clearance, Host, HostError, OutputFile, ToolContext, ToolError, ToolOutput, Worker, spans,
};

/// The most images, and the most files, of one result.
const MAX_FILES: usize = 10;

/// What one call needs. It borrows nothing of the conversation, so that results can be stored while
/// other calls run.
pub(super) struct Call<'a> {
    worker: &'a Worker,
    host: &'a dyn Host,
    context: ToolContext,
    /// As the model wrote it.
    pub(super) asked: ToolCall,
    /// An error if the turn is offered no such tool.
    entry: Result<Entry, ToolError>,
    max_result_chars: usize,
}

/// A call that the policy, the hooks and its tool let pass.
pub(super) struct Cleared {
    /// As the hooks left it.
    pub(super) call: ToolCall,
    pub(super) approvals: Vec<ApprovalRequest>,
    pub(super) in_background: bool,
}

/// What came of a call.
pub(super) enum Executed {
    Done {
        result: Box<ToolResult>,
        /// The text with which the tool ends the turn, if it does.
        answer: Option<String>,
    },
    /// The result of this call, as its tool was given it, comes later.
    Deferred(ToolCall, Deferral),
    /// The run was stopped while the tool worked.
    Interrupted,
}

impl From<ToolResult> for Executed {
    fn from(result: ToolResult) -> Self {
        Self::Done { result: result.into(), answer: None }
    }
}

impl Cleared {
    /// A call that nobody has to be asked about, and that runs in the turn itself.
    pub(super) fn plain(call: ToolCall) -> Self {
        Self { call, approvals: Vec::new(), in_background: false }
    }

    pub(super) fn is_plain(&self) -> bool {
        self.approvals.is_empty() && !self.in_background
    }
}

impl<'a> Agent<'a> {
    pub(super) fn call(&self, asked: &ToolCall, key: &CallKey) -> Call<'a> {
        let general = self.worker.config.max_tool_result_chars;
        let own = self.turn.spec.limits.memory_get_max_chars.filter(|_| asked.name == "memory_get");
        Call {
            max_result_chars: own.map_or(general, |own| own.min(general)),
            worker: self.worker,
            host: self.host,
            context: self.context.for_call(key.clone()),
            asked: asked.clone(),
            entry: self.offer.get(&asked.name).cloned().ok_or_else(|| self.offer.unknown_tool()),
        }
    }
}

impl Call<'_> {
    fn entry(&self) -> Result<&Entry, ToolError> {
        self.entry.as_ref().map_err(|error| ToolError::new(&error.message))
    }

    pub(super) async fn clear(&self) -> Result<Cleared, ToolError> {
        let work = async {
            let entry = self.entry()?;
            let mut call = self.asked.clone();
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
            for request in &mut approvals {
                if request.subject.is_empty() {
                    request.subject = format!("{} {}", call.name, call.arguments);
                }
                request.call = Some(call.clone());
            }
            Ok(Cleared { call, approvals, in_background })
        };
        let cancellation = &self.context.cancellation;
        let cleared =
            cancellation.run_until_cancelled(work).await.filter(|_| !cancellation.is_cancelled());
        cleared.unwrap_or_else(|| Err(ToolError::new("not run: the run was stopped")))
    }

    /// Whatever goes wrong with the tool becomes a result that the model can act on.
    pub(super) async fn execute(
        &self,
        cleared: Result<Cleared, ToolError>,
    ) -> Result<Executed, HostError> {
        let span = spans::ToolSpan::open(&self.worker.config, &self.asked);
        let cleared = self.entry().and_then(|entry| Ok((entry, cleared?)));
        let is_refused = cleared.is_err();
        let done = match cleared {
            Ok((entry, cleared)) => self.run(entry, cleared).instrument(span.inner()).await?,
            Err(error) => self.failure(error.message).into(),
        };
        match &done {
            _ if self.context.cancellation.is_cancelled() => span.end("cancelled", None),
            _ if is_refused => span.fail("refused"),
            Executed::Done { result, .. } if result.is_error => span.fail("error"),
            Executed::Done { result, .. } => span.end("ok", Some(&result.text)),
            Executed::Deferred(..) | Executed::Interrupted => span.end("deferred", None),
        }
        Ok(done)
    }

    async fn run(&self, entry: &Entry, cleared: Cleared) -> Result<Executed, HostError> {
        let Cleared { call, in_background, .. } = cleared;
        let work = match &entry.tool {
            _ if in_background => self.host.start_task(&call),
            Some(tool) => tool.call_json(&call.arguments, &self.context),
            None => self.host.call_tool(&call),
        };
        let ran = self.context.cancellation.run_until_cancelled(catch_tool_panic(work)).await;
        let (mut result, answer) = match ran {
            None => return Ok(Executed::Interrupted),
            Some(Err(error)) => (self.failure(error.message), None),
            Some(Ok(ToolOutput { deferral: Some(deferral), .. })) => {
                return Ok(Executed::Deferred(call, deferral));
            }
            Some(Ok(mut output)) => {
                let answer = output.answer.take();
                (self.stored(output).await?, answer)
            }
        };
        result.effects.extend(self.context.commands.take_effects());
        Ok(Executed::Done { result: self.finish(&call, result).await.into(), answer })
    }

    /// The result of a deferred call that has been given `resolution`.
    pub(super) async fn resolved(&self, resolution: Resolution) -> ToolResult {
        let result = match resolution.is_error {
            true => self.failure(resolution.text),
            false => ToolResult::new(&self.asked.id, &self.asked.name, resolution.text),
        };
        // Hooks go by the real name.
        let name = self.entry.as_ref().map_or(&*self.asked.name, |entry| &entry.spec.name);
        self.finish(&ToolCall::new(&self.asked.id, name, &self.asked.arguments), result).await
    }

    fn failure(&self, why: String) -> ToolResult {
        failed(&self.asked, &cut(self.context.secrets.mask(why), self.max_result_chars))
    }

    async fn finish(&self, call: &ToolCall, mut result: ToolResult) -> ToolResult {
        let secrets = &self.context.secrets;
        result.text = secrets.mask(result.text);
        result.failure = result.failure.map(|why| secrets.mask(why));
        self.worker.hooks.after_tool(&self.context, call, &mut result).await;
        if !result.is_error {
            result.text = cut(result.text, self.max_result_chars);
        }
        result
    }

    /// The result for `output`, whose files are stored.
    async fn stored(&self, output: ToolOutput) -> Result<ToolResult, HostError> {
        let ToolOutput { mut text, images, files, failure, effects, .. } = output;
        if images.len().max(files.len()) > MAX_FILES {
            text.insert_str(0, &format!("[Only the first {MAX_FILES} images and the first {MAX_FILES} files of this result were taken.]\n"));
        }
        let images =
            images.into_iter().map(|image| OutputFile::new("image", image.mime_type, image.bytes));
        let result = ToolResult::new(&self.asked.id, &self.asked.name, text);
        Ok((result.failure(failure).effects(effects))
            .images(self.store(images.collect()).await?)
            .files(self.store(files).await?))
    }

    async fn store(&self, files: Vec<OutputFile>) -> Result<Vec<Attachment>, HostError> {
        let mut stored = Vec::new();
        for file in files.into_iter().take(MAX_FILES) {
            stored.push(self.host.put_file(&file).await?);
        }
        Ok(stored)
    }
}
