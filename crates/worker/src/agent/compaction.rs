//! When to summarize, and how much. Nothing is ever deleted: a note says where models start to read.

use cheliped_types::{AssistantMessage, FailureKind, Message, Note, TurnEvent};

use super::Agent;
use crate::conversation::MAX_ENTRIES;
use crate::halt::Halt;
use crate::size::{fixed_bytes, message_tokens, tokens};
use crate::{CompactionConfig, ModelInfo};

/// The configured sizes, shrunk to fit one model.
pub(super) struct Room {
    pub(super) window: u64,
    /// A request beyond this is compacted first.
    pub(super) limit: u64,
    flush_at: u64,
    keep: u64,
}

impl Room {
    pub(super) fn new(config: &CompactionConfig, model: &ModelInfo) -> Self {
        let window = model.window();
        let limit = window - config.reserve_tokens.min(window / 4);
        let flush_at = limit - config.memory_flush.soft_threshold_tokens.min(limit / 8);
        Self { window, limit, flush_at, keep: config.keep_recent_tokens.min(limit / 3) }
    }
}

impl Agent<'_> {
    /// Flushes and compacts if the next request is near the model's limit.
    pub(super) async fn make_room(&mut self, model: &ModelInfo) -> Result<(), Halt> {
        let config = &self.worker.config.compaction;
        let tools = if model.no_tools { &[] } else { self.tools.as_slice() };
        let room = Room::new(config, model);
        let fixed = tokens(fixed_bytes(&self.system, tools));
        if fixed >= room.window {
            let why = format!(
                "The system prompt and the tools take about {fixed} tokens, and {} has room for {}. Shorten the workspace's files or lower agents.defaults.bootstrapTotalMaxChars.",
                model.id, room.window
            );
            return Err(Halt::failed(FailureKind::ContextOverflow, why));
        }
        let mut size = self.size(fixed, room.window);
        // Another session's conversation is not this turn's to summarize.
        while size >= room.flush_at && self.conversation.shed_parent_context() {
            size = self.estimate(fixed, room.window);
        }
        let is_long = self.conversation.kept().count() as u64 > MAX_ENTRIES / 2;
        if !config.enabled || (size < room.flush_at && !is_long) {
            return Ok(());
        }
        Box::pin(self.flush()).await?;
        if size < room.limit && !is_long {
            return Ok(());
        }
        match Box::pin(self.compact(&room, room.keep, "")).await {
            // The request may still fit, and an overflow gets its own try.
            Err(Halt::Failed(failure)) if failure.kind != FailureKind::Budget => {
                tracing::warn!(%failure, "cannot compact")
            }
            other => drop(other?),
        }
        Ok(())
    }

    /// The provider's count as of its last response, if no compaction has made that stale, and an
    /// estimate of what came since.
    fn size(&self, fixed: u64, window: u64) -> u64 {
        let mut since = 0;
        for message in self.conversation.this_cycle() {
            match message {
                Message::Assistant(response) if response.usage.total() > 0 => {
                    return since + response.usage.total();
                }
                other => since += message_tokens(other, window),
            }
        }
        self.estimate(fixed, window)
    }

    fn estimate(&self, fixed: u64, window: u64) -> u64 {
        fixed
            + self
                .conversation
                .messages()
                .map(|message| message_tokens(message, window))
                .sum::<u64>()
    }

    /// The provider has refused a request that seemed to fit, so keeps less each time.
    pub(super) async fn compact_after_overflow(
        &mut self,
        earlier_overflows: u32,
    ) -> Result<bool, Halt> {
        if self.conversation.shed_parent_context() {
            while self.conversation.shed_parent_context() {}
            return Ok(true);
        }
        let room = Room::new(&self.worker.config.compaction, &self.chain.current().await?.info);
        let all: u64 =
            self.conversation.kept().map(|item| message_tokens(&item.message, room.window)).sum();
        self.compact(&room, room.keep.min(all / 2) >> (2 * earlier_overflows), "").await
    }

    pub(super) async fn compact_on_request(
        &mut self,
        instructions: &str,
    ) -> Result<AssistantMessage, Halt> {
        let room = Room::new(&self.worker.config.compaction, &self.chain.current().await?.info);
        let all: u64 =
            self.conversation.kept().map(|item| message_tokens(&item.message, room.window)).sum();
        let compacted = self.compact(&room, room.keep.min(all / 2), instructions).await?;
        Ok(AssistantMessage::from_text(if compacted {
            "The earlier conversation is now a summary."
        } else {
            "There is nothing to compact."
        }))
    }

    /// Summarizes all but about `keep` tokens, and says whether there was anything to summarize.
    /// If that fails, the transcript gets no summary.
    async fn compact(&mut self, room: &Room, keep: u64, instructions: &str) -> Result<bool, Halt> {
        let Some(first_kept) = self.cut(keep, room.window) else { return Ok(false) };
        self.flush().await?;
        self.host.emit(TurnEvent::Notice("Summarizing the earlier conversation.".into()));
        let older = self
            .conversation
            .kept()
            .take_while(|item| item.seq < first_kept)
            .map(|item| &item.message);
        let older = self.conversation.summary().into_iter().chain(older).cloned();
        // Guests will read the summary.
        let older: Vec<_> = match self.turn.has_guests && self.turn.principal.is_owner() {
            true => older.filter_map(cheliped_sessions::said_in_chat).collect(),
            false => older.collect(),
        };
        let summary = match self.worker.engine.compact(self.turn, &older).await {
            Some(summary) => summary,
            None => self.summarize(&older, room, instructions).await?,
        };
        self.conversation.note(Note::compaction(summary, first_kept)).await?;
        self.compactions += 1;
        self.flush_failed = false;
        Ok(true)
    }

    /// Where the kept part starts: never at a tool's result, and never after the newest exchange.
    /// `None` if that leaves nothing before it.
    fn cut(&self, keep: u64, window: u64) -> Option<u64> {
        let mut size = 0;
        let mut cut = None;
        for (count, item) in self.conversation.kept().rev().enumerate() {
            size += message_tokens(&item.message, window);
            if cut.is_some() && (size > keep || count as u64 > MAX_ENTRIES / 8) {
                return cut;
            }
            if !matches!(item.message, Message::ToolResult(_)) {
                cut = Some(item.seq);
            }
        }
        None
    }

    pub(super) async fn start_fresh_if_provider_changed(&mut self) -> Result<(), Halt> {
        if !self.worker.config.fresh_on_provider_change {
            return Ok(());
        }
        let Some(now) = self.chain.models().first() else { return Ok(()) };
        let earlier: Vec<_> = self.conversation.kept().take_while(|item| !item.is_own).collect();
        let before = earlier.iter().rev().find_map(|item| match &item.message {
            Message::Assistant(response) => response.model.as_ref(),
            _ => None,
        });
        let is_new = |before: &&cheliped_types::ModelRef| {
            self.chain.models().iter().all(|model| model.provider != before.provider)
        };
        if let Some((before, last)) = before.filter(is_new).zip(earlier.last()) {
            let summary = format!(
                "The session moved from {} to {}, and its {} earlier messages were left out.",
                before.provider,
                now.provider,
                earlier.len()
            );
            self.conversation.note(Note::compaction(summary, last.seq + 1)).await?;
        }
        Ok(())
    }
}
