//! Messages that the gateway answers itself.

use std::time::Duration;

use cheliped_admission::{Draft, MAX_QUEUE_CAP, Requester, RunRequest, Visibility};
use cheliped_protocol::wire::{ChangeReason, Decision, Error, ErrorCode, ResetReason, Scope};
use cheliped_sessions::{QueueOverrides, SessionConfig, SessionEntry};
use cheliped_types::{
    ModelRef, ParseError, RunKey, Task, ThinkingLevel, TurnSpec, UserMessage, text,
};

use super::input;
use crate::agents::Agent;
use crate::caller::Caller;
use crate::core::Core;
use crate::{VERSION, approvals};

const MAX_DEBOUNCE: Duration = Duration::from_mins(1);
const HELP: &str = "\
/new [model] [message]: start a new conversation (also /reset)
/stop: abort what is running or queued
/approve ID allow-once | allow-always | deny: decide on a tool call that waits
/compact [instructions]: summarize the earlier conversation, to make room
/status: show this session's model, usage and queue
/model [provider/model | default]: show or choose the model (/models lists them)
/verbose [off | on | full]: show or choose how much of its tool calls clients show
/whoami: show your id
/think [level | default]: show or choose how much it reasons; with a message, for that one alone
/queue [steer | followup | collect | interrupt] [debounce:2s] [cap:20] [drop:summarize | old | new]: \
show or choose what happens to messages while it is busy (/queue default to undo)";

pub(crate) struct Command {
    kind: Kind,
    /// What follows the command's name.
    rest: String,
}

#[derive(Clone, Copy)]
enum Kind {
    Reset(ResetReason),
    Approve,
    /// It has been carried out, and `rest` is the answer.
    Done,
    Compact,
    Help,
    Status,
    Model,
    Models,
    Whoami,
    Verbose,
    Think,
    Queue,
}

/// Where a command was written.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub(crate) agent: &'a Agent,
    pub(crate) channel: &'a str,
    /// False for a guest in a session that is not theirs alone.
    pub(crate) may_change: bool,
}

/// What is left to do with a command's message.
pub(crate) enum Effect {
    Answer(String),
    /// It held text for the model too, which is now the request's.
    Run,
}

/// The first word of `text`, and the rest.
fn first_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace)
        .map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

impl Command {
    /// Any other message that starts with a slash, such as a path, is for the model.
    pub(crate) fn parse(message: &str, config: &SessionConfig) -> Option<Self> {
        let (word, rest) = first_word(message);
        if config.reset_triggers.iter().any(|trigger| trigger.eq_ignore_ascii_case(word)) {
            let reason = if word.eq_ignore_ascii_case("/reset") {
                ResetReason::Reset
            } else {
                ResetReason::New
            };
            return Some(Self { kind: Kind::Reset(reason), rest: rest.into() });
        }
        let (name, rest) = message
            .strip_prefix('/')?
            .split_once(|c: char| c == ':' || c.is_whitespace())
            .unwrap_or((message.strip_prefix('/')?, ""));
        let kind = match name.to_lowercase().as_str() {
            "help" | "commands" => Kind::Help,
            "approve" => Kind::Approve,
            "status" => Kind::Status,
            "compact" => Kind::Compact,
            "model" => Kind::Model,
            "models" => Kind::Models,
            "whoami" | "id" => Kind::Whoami,
            "verbose" | "v" => Kind::Verbose,
            "think" | "thinking" | "t" => Kind::Think,
            "queue" => Kind::Queue,
            _ => return None,
        };
        Some(Self { kind, rest: rest.trim().into() })
    }

    /// Does what lies outside the session, and so cannot be part of its transaction.
    pub(crate) async fn prepare(self, core: &Core, caller: &Caller) -> Result<Self, Error> {
        let Kind::Approve = self.kind else { return Ok(self) };
        let (id, word) = first_word(&self.rest);
        let decide = async {
            caller.require(Scope::APPROVALS)?;
            let decision: Decision =
                word.parse().map_err(|error: ParseError| Error::invalid(error.to_string()))?;
            approvals::resolve(core, input::name("the id", id)?, decision).await.map(|()| decision)
        };
        let rest = match decide.await {
            Ok(decision) => format!("Approval {id}: {decision}."),
            Err(error) if error.code == ErrorCode::Unavailable => return Err(error),
            Err(error) => format!("Nothing was decided: {error}"),
        };
        Ok(Self { kind: Kind::Done, rest })
    }

    /// If it is a reset, which one, and the text that follows it.
    pub(crate) fn into_reset(self) -> Option<(ResetReason, String)> {
        match self.kind {
            Kind::Reset(reason) => Some((reason, self.rest)),
            _ => None,
        }
    }

    pub(crate) fn apply(
        &self,
        core: &Core,
        place: Place<'_>,
        draft: &mut Draft,
        request: &mut RunRequest,
        changes: &mut Vec<ChangeReason>,
    ) -> Effect {
        let agent = place.agent;
        let principal = request.requester.principal.clone().unwrap_or_default();
        let (word, text) = first_word(&self.rest);
        let clears = ["default", "reset"].iter().any(|name| name.eq_ignore_ascii_case(&self.rest));
        let asks = self.rest.is_empty() || self.rest.eq_ignore_ascii_case("status");
        let model = agent.model(draft.session().entry());
        let reasons = model.is_none_or(|model| {
            core.worker.thinking(&model, Some(ThinkingLevel::High)) != ThinkingLevel::Off
        });
        let mut set = |change: &dyn Fn(&mut SessionEntry)| {
            change(draft.session_mut().entry_mut());
            changes.push(ChangeReason::Patch);
        };
        let changed = match self.kind {
            _ if !place.may_change && self.changes_session(asks) => {
                Err("only an owner can change a conversation that others share.".to_owned())
            }
            Kind::Reset(_) if principal.is_owner() && !request.requester.admin => {
                Err("Resetting a session needs the scope operator.admin.".to_owned())
            }
            Kind::Reset(reason) => {
                let model = input::known_model(core, word)
                    .filter(|model| reason == ResetReason::New && agent.offers(model, &principal));
                let text = if model.is_some() { text } else { &self.rest };
                if model.is_some() {
                    draft.session_mut().entry_mut().model = model;
                }
                changes.push(reason.into());
                return reset(core, draft, request, reason, text);
            }
            Kind::Compact => {
                (request.spec.task, request.visibility) =
                    (Task::Compact(self.rest.clone()), Visibility::Command);
                return Effect::Run;
            }
            Kind::Approve | Kind::Done => return Effect::Answer(self.rest.clone()),
            Kind::Help => return Effect::Answer(HELP.into()),
            Kind::Models => {
                let listed = core.worker.catalog();
                let names = listed
                    .map(|(provider, info)| ModelRef::new(provider, &info.id))
                    .filter(|model| agent.offers(model, &principal))
                    .map(|model| format!("\n- {model}"));
                return Effect::Answer(format!("Models:{}", names.collect::<String>()));
            }
            Kind::Whoami => {
                let sender = request.requester.connection.as_deref().unwrap_or("the host");
                return Effect::Answer(format!(
                    "You are {sender}, in {}.",
                    draft.session().key().wire_name()
                ));
            }
            Kind::Status => Ok(()),
            _ if asks => Ok(()),
            Kind::Verbose => match self.rest.to_lowercase() {
                level if ["off", "on", "full"].contains(&level.as_str()) => {
                    set(&|entry| entry.verbose_level = Some(level.clone()));
                    Ok(())
                }
                _ => Err("the level is one of off, on, full".into()),
            },
            Kind::Model => (!clears)
                .then(|| input::model_for(core, agent, &principal, &self.rest))
                .transpose()
                .map(|model| set(&|entry| entry.model.clone_from(&model)))
                .map_err(|error| error.message),
            Kind::Think => match (!clears).then(|| word.parse::<ThinkingLevel>()).transpose() {
                Ok(level) if !text.is_empty() => {
                    (request.spec.thinking, request.input.text) = (level, text.into());
                    return Effect::Run;
                }
                Ok(Some(level)) if level != ThinkingLevel::Off && !reasons => Err(format!(
                    "the model does not support the thinking level {level}; it has only off."
                )),
                level => level
                    .map(|level| set(&|entry| entry.thinking_level = level))
                    .map_err(|error| error.to_string()),
            },
            Kind::Queue => (!clears)
                .then(|| queue_settings(&self.rest))
                .transpose()
                .map(|new| {
                    set(&|entry| {
                        entry.queue = new.map(|new| overlay(new, entry.queue)).unwrap_or_default()
                    })
                })
                .map_err(|error| error.to_string()),
        };
        Effect::Answer(changed.map_or_else(
            |problem| format!("Nothing was changed: {problem}"),
            |()| self.describe(core, place, draft),
        ))
    }

    /// `asks` is whether the command only asks for its setting.
    fn changes_session(&self, asks: bool) -> bool {
        match self.kind {
            Kind::Reset(_) | Kind::Compact => true,
            Kind::Model | Kind::Verbose | Kind::Think | Kind::Queue => !asks,
            Kind::Approve
            | Kind::Done
            | Kind::Help
            | Kind::Status
            | Kind::Models
            | Kind::Whoami => false,
        }
    }

    fn describe(&self, core: &Core, place: Place<'_>, draft: &Draft) -> String {
        let agent = place.agent;
        let entry = draft.session().entry();
        let chosen = agent.model(entry);
        let thinking = format!("Thinking: {}", agent.thinking(entry, &core.worker));
        let model = format!(
            "Model: {}",
            chosen.map_or("none is configured".into(), |model| model.to_string())
        );
        let queue = core
            .config
            .messages
            .queue
            .settings(place.channel, entry.map(|entry| entry.queue).unwrap_or_default());
        let queue = format!(
            "Queue: {} debounce:{}ms cap:{} drop:{}",
            queue.mode, queue.debounce_ms, queue.cap, queue.overflow
        );
        match self.kind {
            Kind::Model => model,
            Kind::Verbose => format!(
                "Verbose: {}",
                entry.and_then(|entry| entry.verbose_level.as_deref()).unwrap_or("off")
            ),
            Kind::Think => thinking,
            Kind::Queue => queue,
            _ => {
                let usage = entry.map(|entry| entry.usage).unwrap_or_default();
                let waiting = draft.open_runs().filter(|run| run.is_pending()).count();
                let running = usize::from(draft.open_runs().count() > waiting);
                format!(
                    "Cheliped {VERSION}\nSession: {}\n{model}\n{thinking}\nUsage: {} tokens in, {} out, ${:.4}\nRuns: {running} running, {waiting} waiting\n{queue}",
                    draft.session().key().wire_name(),
                    usage.total() - usage.output,
                    usage.output,
                    usage.dollars(),
                )
            }
        }
    }
}

/// Resets the session. What followed the command, if anything, is the new conversation's first turn.
pub(crate) fn reset(
    core: &Core,
    draft: &mut Draft,
    request: &mut RunRequest,
    reason: ResetReason,
    text: &str,
) -> Effect {
    start_anew(core, draft);
    if text.is_empty() && request.input.attachments.is_empty() {
        return Effect::Answer(
            if reason == ResetReason::New {
                "Started a new session."
            } else {
                "The session is reset."
            }
            .into(),
        );
    }
    request.input.text = text.into();
    Effect::Run
}

/// Resets the session, and if so configured queues a memory flush of the conversation that ends.
pub(crate) fn start_anew(core: &Core, draft: &mut Draft) {
    let earlier = draft.session().state().log.context();
    // Whoever resets a guest's session, its notes go into the guest's folder.
    let principal = draft.session().entry().and_then(|entry| entry.principal.clone());
    draft.reset();
    if core.config.worker.compaction.memory_flush.on_reset && !earlier.is_empty() {
        let flush = RunRequest::new(
            RunKey::new("flush", &uuid::Uuid::new_v4().to_string()),
            UserMessage::new(""),
        )
        .spec(TurnSpec::new().task(Task::Flush(earlier)))
        .requester(Requester::of(principal.unwrap_or_default()))
        .timeout_ms(input::timeout_ms(core, None))
        .visibility(Visibility::Internal)
        .automated(true);
        if let Err(error) = draft.follow_up(flush) {
            tracing::warn!(%error, "resetting without a memory flush");
        }
    }
}

fn queue_settings(words: &str) -> Result<QueueOverrides, ParseError> {
    words.split_whitespace().try_fold(QueueOverrides::new(), |settings, word| {
        let Some((name, value)) = word.split_once([':', '=']) else {
            return Ok(settings.mode(Some(word.parse()?)));
        };
        Ok(match name.to_lowercase().as_str() {
            "debounce" => match text::duration(value, Duration::from_millis(1))? {
                time if time <= MAX_DEBOUNCE => settings.debounce_ms(time.as_millis() as u64),
                _ => return Err(ParseError::new(value, "a minute or less")),
            },
            "cap" => {
                let cap = value.parse().ok().filter(|cap| (1..=MAX_QUEUE_CAP).contains(cap));
                settings.cap(Some(cap.ok_or_else(|| {
                    ParseError::new(value, format!("a number from 1 to {MAX_QUEUE_CAP}"))
                })?))
            }
            "drop" => settings.overflow(Some(value.parse()?)),
            _ => return Err(ParseError::new(name, "one of debounce, cap, drop")),
        })
    })
}

fn overlay(new: QueueOverrides, old: QueueOverrides) -> QueueOverrides {
    QueueOverrides::new()
        .mode(new.mode.or(old.mode))
        .debounce_ms(new.debounce_ms.or(old.debounce_ms))
        .cap(new.cap.or(old.cap))
        .overflow(new.overflow.or(old.overflow))
}
