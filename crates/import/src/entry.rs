//! What OpenClaw knows of a session, apart from its transcript.

use std::path::PathBuf;

use cheliped_protocol::wire::CronThreadId;
use cheliped_sessions::SessionEntry;
use cheliped_types::{FastMode, ModelRef, Route, Timestamp};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Entry {
    pub(crate) session_id: String,
    pub(crate) session_file: Option<PathBuf>,
    pub(crate) updated_at: Timestamp,
    created_at: Option<Timestamp>,
    session_started_at: Option<Timestamp>,
    last_interaction_at: Option<Timestamp>,
    archived_at: Option<Timestamp>,
    pinned_at: Option<Timestamp>,
    label: Option<String>,
    chat_type: Option<String>,
    provider_override: Option<String>,
    model_override: Option<String>,
    /// `auto` if a fallback made the choice, and no person.
    model_override_source: Option<String>,
    thinking_level: Option<String>,
    fast_mode: Option<FastMode>,
    verbose_level: Option<String>,
    reasoning_level: Option<String>,
    send_policy: Option<String>,
    queue_mode: Option<String>,
    queue_debounce_ms: Option<u64>,
    queue_cap: Option<usize>,
    queue_drop: Option<String>,
    delivery: Option<Delivery>,
    delivery_context: Option<Context>,
    last_channel: Option<String>,
    last_to: Option<String>,
    last_account_id: Option<String>,
    last_thread_id: Option<CronThreadId>,
}

#[derive(Deserialize)]
struct Delivery {
    context: Option<Context>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Context {
    channel: Option<String>,
    to: Option<String>,
    account_id: Option<String>,
    thread_id: Option<CronThreadId>,
}

impl Entry {
    pub(crate) fn write_over(self, entry: &mut SessionEntry) {
        entry.updated_at = self.updated_at;
        entry.session_started_at = self.session_started_at.unwrap_or(self.updated_at);
        entry.created_at = self.created_at.unwrap_or(entry.session_started_at);
        entry.last_interaction_at = self.last_interaction_at;
        (entry.session_id, entry.previous_session_id) = (self.session_id, None);
        (entry.label, entry.archived_at, entry.pinned_at) =
            (self.label, self.archived_at, self.pinned_at);
        (entry.verbose_level, entry.reasoning_level) = (self.verbose_level, self.reasoning_level);
        entry.fast_mode = self.fast_mode;
        entry.chat_type = word(self.chat_type);
        entry.thinking_level = word(self.thinking_level);
        entry.send_policy = word(self.send_policy);
        (entry.queue.mode, entry.queue.overflow) = (word(self.queue_mode), word(self.queue_drop));
        (entry.queue.debounce_ms, entry.queue.cap) = (self.queue_debounce_ms, self.queue_cap);
        entry.model = (self.provider_override.zip(self.model_override))
            .filter(|_| self.model_override_source.as_deref() != Some("auto"))
            .map(|(provider, model)| ModelRef::new(&provider, &model));

        let last = Context {
            channel: self.last_channel,
            to: self.last_to,
            account_id: self.last_account_id,
            thread_id: self.last_thread_id,
        };
        let contexts = [self.delivery.and_then(|it| it.context), self.delivery_context, Some(last)];
        entry.route = contexts.into_iter().flatten().find_map(Context::route);
    }
}

impl Context {
    fn route(self) -> Option<Route> {
        let route = Route::new(self.channel.filter(|channel| channel != "webchat")?).to(self.to?);
        Some(route.account_id(self.account_id).thread_id(self.thread_id.map(|id| id.to_string())))
    }
}

fn word<T: std::str::FromStr>(text: Option<String>) -> Option<T> {
    text?.parse().ok()
}
