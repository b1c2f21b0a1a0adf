//! A run as the chunks of one message. Each response of the model is a step.

use axum::http::HeaderValue;
use axum::response::Response;
use cheliped_app::{Ending, Message, Outcome, RunHandle, Waits};
use cheliped_types::{StopReason, ToolCall};
use serde::Serialize;
use serde_json::Value;

use super::as_json;
use super::finished::Finished;
use crate::chat::Chat;
use crate::files::{self, Inliner};
use crate::sse::{self, Gone, Sink};
use crate::steps::{Step, Steps};

/// A step has one text, so one id serves for all.
const TEXT: &str = "text";

/// What the client has of the message that it continues.
#[derive(Default)]
pub(super) struct Shown {
    pub(super) responses: usize,
    /// True if it has the start of one more.
    pub(super) is_unfinished: bool,
    /// The calls that it has of the last response.
    pub(super) calls: Vec<String>,
    /// Those of them whose results it has.
    pub(super) results: Vec<String>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "kebab-case", rename_all_fields = "camelCase")]
enum Chunk<'a> {
    Start {
        message_id: &'a str,
    },
    StartStep,
    ResetStep,
    FinishStep,
    TextStart {
        id: &'a str,
    },
    TextDelta {
        id: &'a str,
        delta: &'a str,
    },
    TextEnd {
        id: &'a str,
    },
    /// The client runs the tool itself unless `provider_executed` is true.
    ToolInputAvailable {
        tool_call_id: &'a str,
        tool_name: &'a str,
        input: Value,
        provider_executed: bool,
    },
    ToolApprovalRequest {
        approval_id: &'a str,
        tool_call_id: &'a str,
        reason: &'a str,
    },
    ToolOutputAvailable {
        tool_call_id: &'a str,
        output: Value,
    },
    ToolOutputError {
        tool_call_id: &'a str,
        error_text: &'a str,
    },
    ToolOutputDenied {
        tool_call_id: &'a str,
    },
    File {
        url: String,
        media_type: &'a str,
    },
    Error {
        error_text: String,
    },
    Abort,
    Finish {
        finish_reason: &'a str,
    },
}

/// How far the client's last step has come.
#[derive(PartialEq)]
enum Stage {
    /// There is none yet, or it is from an earlier request.
    Before,
    Begun,
    Writing,
    Stored,
}

struct Writer {
    sink: Sink,
    stage: Stage,
    /// The calls of the last response that have no result yet.
    open: Vec<ToolCall>,
    /// The calls of the last response that the client has.
    announced: Vec<String>,
}

pub(super) fn respond(chat: Chat, run: RunHandle, shown: Shown, finished: Finished) -> Response {
    let mut response = sse::respond(&chat.visit.clone(), async move |sink| {
        let mut writer =
            Writer { sink, stage: Stage::Before, open: Vec::new(), announced: Vec::new() };
        let has_ended = writer.follow(&chat, &run, shown).await?;
        writer.sink.write("data: [DONE]\n\n".into()).await?;
        if has_ended {
            finished.add(run.id());
        }
        writer.sink.close().await
    });
    response.headers_mut().insert("x-vercel-ai-ui-message-stream", HeaderValue::from_static("v1"));
    response
}

impl Writer {
    /// Writes until the run ends or needs the client, and says whether it has ended.
    async fn follow(&mut self, chat: &Chat, run: &RunHandle, shown: Shown) -> Result<bool, Gone> {
        self.sink.send(&Chunk::Start { message_id: run.id() }).await?;
        if shown.is_unfinished {
            self.reset().await?;
        }
        let (mut steps, mut responses) = (Steps::new(run, &chat.visit.caller, &[]), 0);
        loop {
            let step = match steps.next().await {
                Ok(step) => step,
                Err(error) => {
                    self.sink.send(&Chunk::Error { error_text: error.to_string() }).await?;
                    return Ok(false);
                }
            };
            let is_known = responses < shown.responses;
            responses += usize::from(matches!(step, Step::Response(_)));
            match step {
                Step::Pause(waits) => return self.pause(&waits).await.map(|()| false),
                Step::End(ending) => return self.end(chat, &ending).await.map(|()| true),
                Step::Response(response) if is_known => {
                    (self.open, self.announced) = (response.calls, shown.calls.clone());
                }
                _ if is_known => {}
                Step::Text(text) => self.text(&text).await?,
                Step::Reset => self.reset().await?,
                Step::Response(response) => self.response(response).await?,
                Step::Result(result) => {
                    let id = result.call_id.clone().unwrap_or_default();
                    if responses > shown.responses || !shown.results.contains(&id) {
                        self.result(&id, &result).await?;
                    }
                    self.open.retain(|call| call.id != id);
                    self.announce(self.open.first().cloned()).await?;
                }
            }
        }
    }

    async fn begin(&mut self) -> Result<(), Gone> {
        if self.stage == Stage::Stored {
            self.sink.send(&Chunk::FinishStep).await?;
        }
        if matches!(self.stage, Stage::Before | Stage::Stored) {
            self.stage = Stage::Begun;
            self.sink.send(&Chunk::StartStep).await?;
        }
        Ok(())
    }

    async fn text(&mut self, delta: &str) -> Result<(), Gone> {
        self.begin().await?;
        if std::mem::replace(&mut self.stage, Stage::Writing) != Stage::Writing {
            self.sink.send(&Chunk::TextStart { id: TEXT }).await?;
        }
        self.sink.send(&Chunk::TextDelta { id: TEXT, delta }).await
    }

    async fn reset(&mut self) -> Result<(), Gone> {
        self.stage = Stage::Begun;
        self.sink.send(&Chunk::ResetStep).await
    }

    async fn end_text(&mut self) -> Result<(), Gone> {
        match std::mem::replace(&mut self.stage, Stage::Stored) {
            Stage::Writing => self.sink.send(&Chunk::TextEnd { id: TEXT }).await,
            _ => Ok(()),
        }
    }

    async fn response(&mut self, response: Message) -> Result<(), Gone> {
        self.begin().await?;
        self.end_text().await?;
        (self.open, self.announced) = (response.calls, Vec::new());
        self.announce(self.open.first().cloned()).await
    }

    /// A call is announced only when its turn has come, since the SDK posts no decision while a later
    /// call is unsettled.
    async fn announce(&mut self, call: Option<ToolCall>) -> Result<(), Gone> {
        let Some(call) = call.filter(|call| !self.announced.contains(&call.id)) else {
            return Ok(());
        };
        self.call(&call, true).await?;
        self.announced.push(call.id);
        Ok(())
    }

    fn open(&self, id: &str) -> Option<&ToolCall> {
        self.open.iter().find(|call| call.id == id)
    }

    async fn call(&self, call: &ToolCall, provider_executed: bool) -> Result<(), Gone> {
        let (tool_call_id, tool_name, input) = (&*call.id, &*call.name, as_json(&call.arguments));
        self.sink
            .send(&Chunk::ToolInputAvailable { tool_call_id, tool_name, input, provider_executed })
            .await
    }

    async fn result(&mut self, tool_call_id: &str, result: &Message) -> Result<(), Gone> {
        self.announce(self.open(tool_call_id).cloned()).await?;
        let chunk = match &result.decision {
            Some(decision) if !decision.is_allowed => Chunk::ToolOutputDenied { tool_call_id },
            _ if result.is_error => {
                Chunk::ToolOutputError { tool_call_id, error_text: &result.text }
            }
            _ => Chunk::ToolOutputAvailable { tool_call_id, output: as_json(&result.text) },
        };
        self.sink.send(&chunk).await
    }

    /// Only now is it known which calls wait for the client, so those are announced again. The SDK
    /// would otherwise take the step for complete, and post it without end.
    async fn pause(&self, waits: &Waits) -> Result<(), Gone> {
        let deferred = waits.calls.iter().map(|call| &call.call_id);
        let waiting = deferred.chain(waits.approvals.iter().map(|approval| &approval.call_id));
        for call in waiting.filter_map(|id| self.open(id)) {
            self.call(call, false).await?;
        }
        for approval in &waits.approvals {
            let (approval_id, tool_call_id, reason) =
                (&*approval.id, &*approval.call_id, &*approval.reason);
            self.sink
                .send(&Chunk::ToolApprovalRequest { approval_id, tool_call_id, reason })
                .await?;
        }
        self.sink.send(&Chunk::FinishStep).await?;
        self.sink.send(&Chunk::Finish { finish_reason: "tool-calls" }).await
    }

    async fn end(&mut self, chat: &Chat, ending: &Ending) -> Result<(), Gone> {
        // A client whose last step holds only answered calls would post them again and again.
        if self.stage == Stage::Before {
            self.begin().await?;
        }
        let mut inliner = Inliner::new(&chat.conversation);
        for file in files::of_reply(ending) {
            let media_type = &file.mime_type;
            match inliner.base64(file).await {
                Ok(data) => {
                    self.sink
                        .send(&Chunk::File {
                            url: format!("data:{media_type};base64,{data}"),
                            media_type,
                        })
                        .await?
                }
                Err(why) => self.text(&why).await?,
            }
        }
        self.end_text().await?;
        self.sink.send(&Chunk::FinishStep).await?;
        let last = match (&ending.outcome, ending.cut_by()) {
            (Outcome::Ok, None) => Chunk::Finish { finish_reason: "stop" },
            (Outcome::Ok, Some(StopReason::Length)) => Chunk::Finish { finish_reason: "length" },
            (Outcome::Ok, Some(_)) => Chunk::Finish { finish_reason: "content-filter" },
            (Outcome::Aborted(_), _) => Chunk::Abort,
            (failed, _) => Chunk::Error { error_text: failed.problem().unwrap_or_default() },
        };
        self.sink.send(&last).await
    }
}
