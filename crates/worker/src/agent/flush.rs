//! The memory flush: a silent turn in which the model saves what a summary would lose.

use cheliped_types::{AssistantMessage, FailureKind, Message, Note, UserMessage};

use super::Agent;
use crate::call::Shown;
use crate::halt::Halt;

const SITUATION: &str = "System: This conversation is about to be shortened or closed. The user does not see this exchange.";
const REQUEST: &str = "Use your tools to add anything of lasting value to MEMORY.md or a file under memory/. If there is nothing, answer NO_REPLY.";
const SHORT_RESULT_BYTES: usize = 1000;
const MAX_ROUNDS: usize = 8;

impl Agent<'_> {
    /// Flushes, unless that was done since the last compaction. A failure is only logged.
    pub(super) async fn flush(&mut self) -> Result<(), Halt> {
        if self.has_flushed()
            || !self.worker.config.compaction.memory_flush.enabled
            || self.flush_failed
        {
            return Ok(());
        }
        let mut saved = self.save_memories().await;
        if matches!(&saved, Err(Halt::Failed(failure)) if failure.kind == FailureKind::ContextOverflow)
            && !self.has_flushed()
        {
            // A huge result has jumped past the point at which a flush still fits.
            self.conversation.max_result_bytes = SHORT_RESULT_BYTES;
            saved = self.save_memories().await;
            self.conversation.max_result_bytes = usize::MAX;
        }
        match saved {
            Err(Halt::Failed(failure)) => {
                tracing::warn!(session = %self.turn.session, %failure, "the memory flush failed");
                self.flush_failed = true;
                Ok(())
            }
            other => other.map(drop),
        }
    }

    /// One that failed after a tool call counts too, so that the call is not made again.
    fn has_flushed(&self) -> bool {
        self.conversation.this_cycle().any(|message| {
            matches!(message, Message::Note(Note::Flushed { .. } | Note::FlushStep(_)))
        })
    }

    pub(super) async fn flush_after_reset(&mut self) -> Result<AssistantMessage, Halt> {
        // An earlier attempt may have saved already.
        let stored = !self.turn.resumed && self.save_memories().await?;
        Ok(AssistantMessage::from_text(if stored {
            "Notes on the conversation are saved."
        } else {
            "Nothing was saved."
        }))
    }

    async fn save_memories(&mut self) -> Result<bool, Halt> {
        let saves = |name: &str| {
            matches!(name, "write" | "edit")
                || (name.starts_with("memory") && !matches!(name, "memory_search" | "memory_get"))
        };
        if !self.tools.iter().any(|tool| saves(&tool.name)) {
            return Ok(false);
        }
        self.conversation.fetch_files().await?;
        let config = &self.worker.config.compaction.memory_flush;
        let paragraphs = [(&config.system_prompt, SITUATION), (&config.prompt, REQUEST)];
        let prompt = paragraphs
            .map(|(own, default)| if own.trim().is_empty() { default } else { own.trim() })
            .join("\n\n");
        let mut aside = vec![Message::User(UserMessage::new(prompt))];
        for _ in 0..MAX_ROUNDS {
            let response = self.ask(Shown::Silent, &aside).await?;
            let calls: Vec<_> = response.tool_calls().cloned().collect();
            if calls.is_empty() {
                let stored = !response.text().trim().eq_ignore_ascii_case("NO_REPLY");
                self.conversation.note(Note::Flushed { stored }).await?;
                return Ok(stored);
            }
            self.step_aside(&mut aside, Message::Assistant(response)).await?;
            for call in calls {
                let result = self.use_tool_silently(&call).await?;
                self.step_aside(&mut aside, Message::ToolResult(result)).await?;
            }
        }
        Err(Halt::failed(
            FailureKind::Limit,
            format!("The model was still saving after {MAX_ROUNDS} rounds."),
        ))
    }

    async fn step_aside(&mut self, aside: &mut Vec<Message>, message: Message) -> Result<(), Halt> {
        let mut stored = message.clone();
        self.worker.hooks.before_write(&self.turn.session, &mut stored).await;
        self.conversation.note(Note::FlushStep(Box::new(stored))).await?;
        aside.push(message);
        Ok(())
    }
}
