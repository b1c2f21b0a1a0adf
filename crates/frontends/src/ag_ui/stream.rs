//! A run as AG-UI's events. Those can only add to a message, so a snapshot takes back what is void.

use axum::response::Response;
use cheliped_app::{Approval, Ending, Message, Outcome, RunHandle, Waits};
use cheliped_types::Attachment;
use serde::Serialize;
use serde_json::{Value, json};

use super::request::{Held, Ids, Plan};
use super::thread::Thread;
use crate::Refusal;
use crate::chat::Chat;
use crate::files::{self, Inliner};
use crate::sse::{self, Gone, Sink};
use crate::steps::{Step, Steps};

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "SCREAMING_SNAKE_CASE", rename_all_fields = "camelCase")]
pub(super) enum Event<'a> {
    RunStarted(&'a Ids),
    MessagesSnapshot(&'a Thread),
    TextMessageStart {
        message_id: &'a str,
        role: &'a str,
    },
    TextMessageContent {
        message_id: &'a str,
        delta: &'a str,
    },
    TextMessageEnd {
        message_id: &'a str,
    },
    ToolCallStart {
        tool_call_id: &'a str,
        tool_call_name: &'a str,
        parent_message_id: &'a str,
    },
    ToolCallArgs {
        tool_call_id: &'a str,
        delta: &'a str,
    },
    ToolCallEnd {
        tool_call_id: &'a str,
    },
    ToolCallResult {
        message_id: &'a str,
        tool_call_id: &'a str,
        content: &'a str,
    },
    Custom {
        name: &'a str,
        value: Value,
    },
    RunFinished {
        #[serde(flatten)]
        ids: &'a Ids,
        outcome: Finish,
    },
    RunError {
        message: &'a str,
        code: &'a str,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(super) enum Finish {
    Success {
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pending_tool_call_ids: Vec<String>,
    },
    Interrupt {
        interrupts: Vec<Interrupt>,
    },
    Cancelled,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Interrupt {
    id: String,
    reason: &'static str,
    message: String,
    tool_call_id: String,
    response_schema: Value,
    expires_at: String,
}

const DONE: Finish = Finish::Success { pending_tool_call_ids: Vec::new() };

impl<'a> Event<'a> {
    pub(super) fn error(refusal: &'a Refusal) -> Self {
        Self::RunError {
            message: &refusal.message,
            code: refusal.code.unwrap_or(refusal.status.as_str()),
        }
    }
}

struct Writer {
    sink: Sink,
    thread: Thread,
    is_writing: bool,
}

pub(super) fn respond(chat: Chat, ids: Ids, Plan { thread, run, held }: Plan) -> Response {
    sse::respond(&chat.visit.clone(), async move |sink| {
        sink.hold(thread.bytes());
        sink.send(&Event::RunStarted(&ids)).await?;
        if held == Held::Misplaced {
            // A client keeps the messages that it has in their places, and adds the others at the end.
            sink.send(&Event::MessagesSnapshot(&Thread::default())).await?;
        }
        let mut writer = Writer { sink, thread, is_writing: false };
        writer.leftovers(&chat).await?;
        let outcome = match run {
            Some(run) => writer.follow(&chat, &run, held != Held::Same).await?,
            None => writer.snapshot().await.map(|()| Ok(DONE))?,
        };
        match outcome {
            Ok(outcome) => writer.sink.send(&Event::RunFinished { ids: &ids, outcome }).await?,
            Err(refusal) => writer.sink.send(&Event::error(&refusal)).await?,
        }
        writer.sink.close().await
    })
}

impl Writer {
    async fn follow(
        &mut self,
        chat: &Chat,
        run: &RunHandle,
        is_stale: bool,
    ) -> Result<Result<Finish, Refusal>, Gone> {
        self.thread.follow(run.id());
        let mut known = Vec::new();
        if is_stale {
            // If this fails, so do the steps.
            known = run.messages().await.unwrap_or_default();
            known.iter().for_each(|message| self.thread.add(message));
            self.snapshot().await?;
        }
        let mut steps = Steps::new(run, &chat.visit.caller, &known);
        drop(known);
        loop {
            match steps.next().await {
                Ok(Step::Text(text)) => self.text(&text).await?,
                Ok(Step::Reset) => self.snapshot().await?,
                Ok(Step::Response(response)) => self.response(&response).await?,
                Ok(Step::Result(result)) => self.result(&result).await?,
                Ok(Step::Pause(waits)) => return Ok(Ok(self.pause(waits))),
                Ok(Step::End(ending)) => return self.end(chat, &ending).await,
                Err(error) => return Ok(Err(error.into())),
            }
        }
    }

    /// Sends what the stored messages cannot say.
    async fn leftovers(&self, chat: &Chat) -> Result<(), Gone> {
        if self.thread.is_cut {
            self.sink.send(&Event::Custom { name: "olderMessages", value: json!({}) }).await?;
        }
        self.files(chat, self.thread.files.iter().collect()).await
    }

    async fn files(&self, chat: &Chat, files: Vec<&Attachment>) -> Result<(), Gone> {
        let mut inliner = Inliner::new(&chat.conversation);
        for file in files {
            let value = match inliner.base64(file).await {
                Ok(data) => {
                    json!({ "filename": file.name, "mimeType": file.mime_type, "data": data })
                }
                Err(why) => json!({ "filename": file.name, "error": why }),
            };
            self.sink.send(&Event::Custom { name: "file", value }).await?;
        }
        Ok(())
    }

    async fn snapshot(&mut self) -> Result<(), Gone> {
        self.end_text().await?;
        self.sink.send(&Event::MessagesSnapshot(&self.thread)).await
    }

    async fn text(&mut self, delta: &str) -> Result<(), Gone> {
        let message_id = &self.thread.draft_id();
        if !std::mem::replace(&mut self.is_writing, true) {
            self.sink.send(&Event::TextMessageStart { message_id, role: "assistant" }).await?;
        }
        self.sink.send(&Event::TextMessageContent { message_id, delta }).await
    }

    async fn end_text(&mut self) -> Result<(), Gone> {
        if std::mem::take(&mut self.is_writing) {
            self.sink.send(&Event::TextMessageEnd { message_id: &self.thread.draft_id() }).await?;
        }
        Ok(())
    }

    async fn response(&mut self, response: &Message) -> Result<(), Gone> {
        self.end_text().await?;
        let parent_message_id = &self.thread.draft_id();
        self.keep(response);
        for call in &response.calls {
            let tool_call_id = &self.thread.call_id(&call.id);
            self.sink
                .send(&Event::ToolCallStart {
                    tool_call_id,
                    tool_call_name: &call.name,
                    parent_message_id,
                })
                .await?;
            self.sink.send(&Event::ToolCallArgs { tool_call_id, delta: &call.arguments }).await?;
            self.sink.send(&Event::ToolCallEnd { tool_call_id }).await?;
        }
        Ok(())
    }

    async fn result(&mut self, result: &Message) -> Result<(), Gone> {
        self.keep(result);
        let call = result.call_id.as_deref().unwrap_or_default();
        let (message_id, tool_call_id) = (&self.thread.result_id(call), &self.thread.call_id(call));
        self.sink
            .send(&Event::ToolCallResult { message_id, tool_call_id, content: &result.text })
            .await
    }

    fn keep(&mut self, message: &Message) {
        self.sink.hold(message.text.len());
        self.thread.add(message);
    }

    fn pause(&self, waits: Waits) -> Finish {
        if waits.approvals.is_empty() {
            let calls = waits.calls.iter().map(|call| self.thread.call_id(&call.call_id));
            return Finish::Success { pending_tool_call_ids: calls.collect() };
        }
        Finish::Interrupt {
            interrupts: waits.approvals.into_iter().map(|it| self.interrupt(it)).collect(),
        }
    }

    fn interrupt(&self, approval: Approval) -> Interrupt {
        let properties =
            json!({ "approved": { "type": "boolean" }, "reason": { "type": "string" } });
        Interrupt {
            id: approval.id,
            reason: "tool_call",
            message: approval.reason,
            tool_call_id: self.thread.call_id(&approval.call_id),
            response_schema: json!({ "type": "object", "properties": properties, "required": ["approved"] }),
            expires_at: jiff::Timestamp::from_millisecond(approval.expires_at.as_millis())
                .unwrap_or_default()
                .to_string(),
        }
    }

    async fn end(&mut self, chat: &Chat, ending: &Ending) -> Result<Result<Finish, Refusal>, Gone> {
        self.end_text().await?;
        // An assistant's message cannot hold files, nor say that it is cut off.
        self.files(chat, files::of_reply(ending).collect()).await?;
        if let (Outcome::Ok, Some(reason)) = (&ending.outcome, ending.cut_by()) {
            self.sink
                .send(&Event::Custom { name: "cutOff", value: json!({ "reason": reason }) })
                .await?;
        }
        Ok(match ending.outcome {
            Outcome::Aborted(_) => Ok(Finish::Cancelled),
            _ => Refusal::of_ending(ending).map_or(Ok(DONE), Err),
        })
    }
}
