//! From the end of the loop to the turn's outcome.

use cheliped_types::{
    AssistantMessage, Failure, FailureKind, Media, Message, ReplyPayload, StopReason, Task,
    TurnEvent, TurnOutcome, TurnStatus,
};

use super::{Agent, links};

/// The last word of a turn.
pub(super) enum Answer {
    Response(AssistantMessage),
    /// A tool has ended the turn with this text.
    FromTool(String),
    /// What the turn's only call returned.
    Output {
        text: String,
        failure: Option<String>,
    },
}

impl Answer {
    pub(super) fn status(&self) -> TurnStatus {
        match self {
            Self::Output { failure: Some(why), .. } => {
                TurnStatus::Failed(Failure::new(FailureKind::Unknown, why))
            }
            _ => TurnStatus::Completed,
        }
    }
}

impl Agent<'_> {
    /// The last response is not recorded here, so that it is stored together with the run's ending.
    pub(super) async fn conclude(
        &mut self,
        status: TurnStatus,
        last: Option<Answer>,
    ) -> TurnOutcome {
        self.files.extend(self.conversation.files_for_user());
        let mut reply = self.said_with_calls();
        let mut messages = Vec::new();
        if let Some(last) = last {
            let (message, payload) = self.last_word(last).await;
            messages.push(message);
            reply.push(payload);
        }
        reply.retain(|payload| !payload.is_empty());
        // A chat has no history in which to find these.
        if self.turn.channel.is_some() && !self.turn.spec.unattended && !reply.is_empty() {
            let omissions = self.conversation.omissions();
            reply.splice(..0, omissions.map(|notice| ReplyPayload::new(format!("({notice})"))));
        }
        if self.files.is_empty() {
            self.redact_dead_links(&mut reply);
        } else {
            let mut last = reply.pop().unwrap_or_else(|| ReplyPayload::new(""));
            last.media = self.files.drain(..).map(Media::File).collect();
            reply.push(last);
        }
        (TurnOutcome::new(status).messages(messages).reply(reply))
            .model(self.chain.last_asked.take())
            .compactions(self.compactions)
    }

    /// What the model has said along with its tool calls. If nobody attends, or the answer has a
    /// schema, that is only narration.
    fn said_with_calls(&self) -> Vec<ReplyPayload> {
        let spec = &self.turn.spec;
        if spec.unattended || spec.task != Task::Reply || spec.output_schema.is_some() {
            return Vec::new();
        }
        let responses = self.conversation.own_responses();
        let with_calls = responses.filter(|said| said.tool_calls().count() > 0);
        with_calls.map(|said| ReplyPayload::new(said.text())).collect()
    }

    /// The message to store for `answer` and its part of the reply, as the hooks leave them.
    async fn last_word(&self, answer: Answer) -> (Message, ReplyPayload) {
        let is_tool_answer = matches!(answer, Answer::FromTool(_));
        let response = match answer {
            Answer::Response(response) => response,
            Answer::FromTool(text) | Answer::Output { text, .. } => {
                AssistantMessage::from_text(text)
            }
        };
        let streamed = response.text();
        let cut_by = Some(response.stop_reason).filter(|reason| *reason != StopReason::Stop);
        let mut message = Message::Assistant(response);
        self.worker.hooks.before_write(&self.turn.session, &mut message).await;
        let text =
            if let Message::Assistant(stored) = &message { stored.text() } else { String::new() };
        if text != streamed {
            self.host.emit(TurnEvent::ResponseStarted);
            self.host.emit(TurnEvent::Text(text.clone()));
        }
        (message, ReplyPayload::new(text).cut_by(cut_by).is_tool_answer(is_tool_answer))
    }

    /// Whoever is not in a chat may well be able to open the workspace.
    fn redact_dead_links(&self, reply: &mut [ReplyPayload]) {
        let is_for_chat = self.turn.channel.is_some() && self.turn.spec.task == Task::Reply;
        let workspace = self.turn.spec.workspace.as_deref().and_then(|path| path.to_str());
        let Some(workspace) = workspace.filter(|_| is_for_chat) else { return };
        for payload in reply.iter_mut().filter(|payload| !payload.is_tool_answer) {
            if let Some(redacted) = links::without_dead(&payload.text, workspace) {
                payload.text = redacted;
            }
        }
    }
}
