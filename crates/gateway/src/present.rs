//! Stored values in their wire form.

use cheliped_admission::{Outcome, Run};
use cheliped_agents::Settings;
use cheliped_delivery::reply;
use cheliped_protocol::wire::{
    self, ChatMessage, Content, MediaInfo, MessageMeta, MessageUsage, Part, ResolvedModel, Role,
    SessionInfo, SessionRow,
};
use cheliped_sessions::{SessionEntry, SessionKey, SessionStatus};
use cheliped_types::{
    Attachment, Block, ChatType, Media, Message, ModelRef, Timestamp, ToolCall, text,
};
use serde_json::Value;

/// `message`, with each text cut at `max_chars`. `None` for a kind that clients do not know.
pub(crate) fn message(
    message: &Message,
    at: Timestamp,
    mut meta: MessageMeta,
    max_chars: usize,
) -> Option<ChatMessage> {
    let mut truncated = false;
    let mut cut = |whole: &str| {
        let kept = text::prefix(whole, max_chars);
        truncated |= kept.len() < whole.len();
        if kept.len() < whole.len() { format!("{kept}\n[cut]") } else { kept.to_owned() }
    };
    let shown = match message {
        Message::User(input) => {
            meta.media = input.attachments.iter().map(media).collect();
            ChatMessage::new(Role::User, Content::Text(cut(&input.text)), at)
                .provenance(input.provenance.clone())
                .idempotency_key(meta.idempotency_key.clone())
        }
        Message::Assistant(response)
            if response.tool_calls().next().is_none() && audible(&response.text()).is_empty() =>
        {
            return None;
        }
        Message::Assistant(response) => {
            let parts = response.content.iter().filter_map(|block| match block {
                Block::Text(text) => Some(Part::text(cut(audible(text)))),
                Block::Thinking(thinking) if !thinking.text.is_empty() => {
                    Some(Part::thinking(cut(&thinking.text)))
                }
                Block::ToolCall(call) => {
                    Some(Part::tool_call(&call.id, &call.name, arguments(call)))
                }
                _ => None,
            });
            let usage = response.usage;
            let by = resolved(response.model.clone());
            ChatMessage::new(Role::Assistant, Content::Parts(parts.collect()), at)
                .provider(by.model_provider)
                .model(by.model)
                .usage(MessageUsage::new(
                    usage.input,
                    usage.output,
                    usage.cache_read,
                    usage.cache_write,
                    usage.total(),
                ))
                .stop_reason(response.stop_reason.to_string())
        }
        Message::ToolResult(result) => {
            meta.media = result.files.iter().map(media).collect();
            ChatMessage::new(Role::ToolResult, Content::part(cut(&result.text)), at)
                .tool_call_id(result.call_id.clone())
                .tool_name(result.name.clone())
                .is_error(result.is_error)
        }
        Message::Notice(notice) => {
            meta.kind = Some(notice.kind.to_string());
            ChatMessage::new(Role::System, Content::part(cut(&notice.text)), at)
        }
        _ => return None,
    };
    Some(shown.meta(meta.truncated(truncated)))
}

pub(crate) fn media(file: &Attachment) -> MediaInfo {
    MediaInfo::new(format!("media://{}", file.blob), &file.mime_type, file.size)
        .file_name(file.name.clone())
}

/// `text` without its silence tokens, and otherwise exactly as it is.
fn audible(text: &str) -> &str {
    let said = reply::without_silence(text);
    if said.len() == text.trim().len() { text } else { said }
}

/// `text` of the reply of `run`, as its reader gets it.
pub(crate) fn shown<'a>(run: &Run, text: &'a str) -> &'a str {
    if run.request.verbatim { text } else { audible(text) }
}

/// Where a client gets a file of a reply.
pub(crate) fn address(file: &Media) -> Option<String> {
    match file {
        Media::File(file) => Some(media(file).url),
        Media::Url(url) => Some(url.clone()),
        _ => None,
    }
}

/// A call's arguments as JSON, or as a string if they are not valid.
pub(crate) fn arguments(call: &ToolCall) -> Value {
    serde_json::from_str(&call.arguments).unwrap_or_else(|_| call.arguments.clone().into())
}

pub(crate) fn resolved(model: Option<ModelRef>) -> ResolvedModel {
    let (provider, model) = model.map(|model| (model.provider, model.model)).unzip();
    ResolvedModel::new().model_provider(provider).model(model)
}

/// What stopped a run that neither answered nor failed.
pub(crate) fn stop_reason(outcome: &Outcome) -> Option<String> {
    match outcome {
        Outcome::Aborted(reason) => Some(reason.to_string()),
        Outcome::Timeout => Some("timeout".into()),
        Outcome::Dropped => Some("dropped".into()),
        _ => None,
    }
}

/// The model that the session's next turn would use.
pub(crate) fn next_model(
    settings: &Settings,
    key: &SessionKey,
    entry: &SessionEntry,
) -> ResolvedModel {
    resolved(settings.next_model(key, entry))
}

pub(crate) fn session_info(
    settings: &Settings,
    key: &SessionKey,
    entry: SessionEntry,
) -> SessionInfo {
    let next = next_model(settings, key, &entry);
    let chosen = resolved(entry.model);
    let mut info = SessionInfo::new(
        entry.session_id,
        entry.updated_at,
        entry.created_at,
        entry.session_started_at,
    )
    .last_interaction_at(entry.last_interaction_at)
    .previous_session_id(entry.previous_session_id)
    .label(entry.label)
    .archived_at(entry.archived_at)
    .pinned_at(entry.pinned_at)
    .chat_type(entry.chat_type.or(key.chat_type()))
    .created_via(entry.created_via)
    .spawned_by(entry.spawned_by.map(|parent| parent.to_string()))
    .thinking_level(entry.thinking_level)
    .fast_mode(entry.fast_mode)
    .conversation_tokens(entry.usage.total())
    .estimated_cost_usd(entry.usage.dollars())
    .compaction_count(entry.compaction_count)
    .verbose_level(entry.verbose_level)
    .reasoning_level(entry.reasoning_level)
    .response_usage(entry.response_usage)
    .send_policy(entry.send_policy)
    .provider_override(chosen.model_provider)
    .model_override(chosen.model)
    .model_provider(next.model_provider)
    .model(next.model);
    if let Some(group) = entry.group {
        info = info.group_id(group.id).group_channel(group.channel).space(group.space);
    }
    if let Some(route) = entry.route {
        info = info.last_channel(route.channel).last_to(route.to);
    }
    if let Some(last) = entry.last_run {
        info = info
            .status(last.status.to_string())
            .started_at(last.started_at)
            .ended_at(last.ended_at)
            .aborted_last_run(last.status == SessionStatus::Killed)
            .input_tokens(last.usage.input)
            .output_tokens(last.usage.output)
            .total_tokens(last.usage.total());
    }
    info
}

pub(crate) fn session_row(
    settings: &Settings,
    key: &SessionKey,
    entry: SessionEntry,
) -> SessionRow {
    let kind = match (key.rest(), entry.chat_type.or(key.chat_type()).unwrap_or_default()) {
        (bare @ ("global" | "unknown"), _) => bare,
        (_, ChatType::Direct) => "direct",
        _ => "group",
    };
    let (is_busy, model) = (entry.busy, settings.next_model(key, &entry));
    let (is_archived, is_pinned) = (entry.archived_at.is_some(), entry.pinned_at.is_some());
    let levels = model.as_ref().map(|model| cheliped_inspect::thinking_levels(settings, model));
    SessionRow::new(key.wire_name(), key.agent(), kind, session_info(settings, key, entry))
        .has_active_run(is_busy)
        .archived(is_archived)
        .pinned(is_pinned)
        .thinking_levels(levels.unwrap_or_default())
        .context_tokens(model.and_then(|model| Some(settings.worker.model_info(&model)?.window())))
}

pub(crate) fn approval(approval: &cheliped_agents::PendingApproval) -> wire::PendingApproval {
    let request = approval.request.clone();
    let subject = wire::ApprovalSubject::new(request.command)
        .cwd(request.cwd)
        .warning_text(request.warning_text)
        .agent_id(request.agent_id)
        .session_key(request.session_key)
        .run_id(request.run_id);
    wire::PendingApproval::new(
        &approval.id,
        subject,
        approval.created_at_ms,
        approval.expires_at_ms,
    )
}

pub(crate) fn decision(decision: cheliped_agents::Decision) -> wire::Decision {
    match decision {
        cheliped_agents::Decision::AllowOnce => wire::Decision::AllowOnce,
        cheliped_agents::Decision::AllowAlways => wire::Decision::AllowAlways,
        _ => wire::Decision::Deny,
    }
}

pub(crate) fn heartbeat(event: &cheliped_heartbeat::HeartbeatEvent) -> wire::HeartbeatEvent {
    use cheliped_heartbeat::{HeartbeatOutcome, Indicator};
    let event = event.clone();
    let status = match event.status {
        HeartbeatOutcome::Sent => wire::HeartbeatOutcome::Sent,
        HeartbeatOutcome::OkEmpty => wire::HeartbeatOutcome::OkEmpty,
        HeartbeatOutcome::OkToken => wire::HeartbeatOutcome::OkToken,
        HeartbeatOutcome::Skipped => wire::HeartbeatOutcome::Skipped,
        _ => wire::HeartbeatOutcome::Failed,
    };
    let indicator = event.indicator_type.map(|indicator| match indicator {
        Indicator::Ok => wire::Indicator::Ok,
        Indicator::Alert => wire::Indicator::Alert,
        _ => wire::Indicator::Error,
    });
    wire::HeartbeatEvent::new(event.ts, status)
        .reason(event.reason)
        .preview(event.preview)
        .duration_ms(event.duration_ms)
        .has_media(event.has_media)
        .channel(event.channel)
        .to(event.to)
        .account_id(event.account_id)
        .silent(event.silent)
        .indicator_type(indicator)
}
