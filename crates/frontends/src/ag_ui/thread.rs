//! The messages that a client should hold, and their ids. Those of a run follow from the run's id,
//! so they are the same on every node and after a crash.

use cheliped_app::{Message, Role};
use cheliped_gateway::Error;
use cheliped_types::Attachment;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use crate::chat::{self, Chat};
use crate::files::Inliner;

/// The most pages of history that a client without messages is sent.
const MAX_PAGES: usize = 10;

/// Messages in AG-UI's form. The client's own are kept just as it has sent them.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Thread {
    messages: Vec<Box<RawValue>>,
    /// The run whose messages are being added.
    #[serde(skip)]
    run: String,
    #[serde(skip)]
    responses: usize,
    /// The files of stored results, for which a message has no place.
    #[serde(skip)]
    pub(super) files: Vec<Attachment>,
    /// True if the conversation has older messages than these.
    #[serde(skip)]
    pub(super) is_cut: bool,
}

impl Thread {
    /// The stored conversation, up to the input of the run `open`.
    pub(super) async fn stored(chat: &Chat, open: Option<&str>) -> Result<Self, Error> {
        let mut queued = chat.conversation.pending().await?;
        let (mut messages, mut before) = (Vec::new(), None);
        for _ in 0..MAX_PAGES {
            let Some(page) = chat.page(before).await? else { break };
            messages.splice(..0, page.items);
            before = page.next;
            if before.is_none() {
                break;
            }
        }
        queued.retain(|input| messages.iter().all(|it| it.run.as_ref() != Some(&input.run)));
        let (mut thread, mut inliner) = (Self::default(), Inliner::new(&chat.conversation));
        thread.is_cut = before.is_some();
        for message in messages {
            if message.role == Role::User {
                thread
                    .add_input(chat::id_of(&message), &message.text, &message.files, &mut inliner)
                    .await;
            } else if message.run.is_none() || message.run.as_deref() != open {
                thread.follow(&message.run.clone().unwrap_or_else(|| chat::id_of(&message)));
                thread.add(&message);
                thread.files.extend(message.files);
            }
        }
        for input in queued {
            let id = input.client_id.unwrap_or_else(|| format!("{}-input", input.run));
            thread.add_input(id, &input.text, &input.files, &mut inliner).await;
        }
        Ok(thread)
    }

    pub(super) fn truncate(&mut self, length: usize) {
        self.messages.truncate(length);
    }

    pub(super) fn bytes(&self) -> usize {
        self.messages.iter().map(|message| message.get().len()).sum()
    }

    /// Has the messages from here on be those of `run`.
    pub(super) fn follow(&mut self, run: &str) {
        if self.run != run {
            (self.run, self.responses) = (run.into(), 0);
        }
    }

    /// The id of the response that comes next.
    pub(super) fn draft_id(&self) -> String {
        format!("{}-{}", self.run, self.responses + 1)
    }

    /// The id of the call of the last response that the model has named `call`.
    pub(super) fn call_id(&self, call: &str) -> String {
        format!("{}-{}-{call}", self.run, self.responses)
    }

    pub(super) fn result_id(&self, call: &str) -> String {
        format!("{}-result", self.call_id(call))
    }

    /// Adds a response or a result.
    pub(super) fn add(&mut self, message: &Message) {
        if message.role == Role::Assistant {
            let mut shown =
                json!({ "id": self.draft_id(), "role": "assistant", "content": message.text });
            self.responses += 1;
            let calls = message.calls.iter().map(|call| {
                let function = json!({ "name": call.name, "arguments": call.arguments });
                json!({ "id": self.call_id(&call.id), "type": "function", "function": function })
            });
            if let Some(fields) = shown.as_object_mut().filter(|_| !message.calls.is_empty()) {
                fields.insert("toolCalls".into(), calls.collect());
            }
            self.push(&shown);
        } else if let Some(call) = &message.call_id {
            let (id, call) = (self.result_id(call), self.call_id(call));
            self.push(
                &json!({ "id": id, "role": "tool", "toolCallId": call, "content": message.text }),
            );
        }
    }

    async fn add_input(
        &mut self,
        id: String,
        text: &str,
        files: &[Attachment],
        inliner: &mut Inliner<'_>,
    ) {
        let mut parts = vec![json!({ "type": "text", "text": text })];
        for file in files {
            let kind = if file.is_image() { "image" } else { "document" };
            parts.push(match inliner.base64(file).await {
                Ok(data) => json!({ "type": kind, "source": { "type": "data", "value": data, "mimeType": file.mime_type } }),
                Err(why) => json!({ "type": "text", "text": why }),
            });
        }
        let content = if files.is_empty() { json!(text) } else { json!(parts) };
        self.push(&json!({ "id": id, "role": "user", "content": content }));
    }

    fn push(&mut self, message: &Value) {
        self.messages.extend(to_raw_value(message));
    }
}
