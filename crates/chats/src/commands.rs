//! Messages that the gateway answers itself.

use std::sync::Arc;
use std::time::Duration;

use cheliped_admission::{Draft, MAX_QUEUE_CAP, RunRequest, Visibility};
use cheliped_agents::{
    Agent, Approvals, Decision, Error, Reviewer, Services, SessionChange, Sessions, Settings,
    Tasks, input,
};
use cheliped_sessions::{QueueOverrides, SessionConfig, SessionEntry};
use cheliped_types::{ModelRef, ParseError, Task, ThinkingLevel, text};

const MAX_DEBOUNCE: Duration = Duration::from_mins(1);

/// Carries out chat commands, and recognizes stop words.
#[derive(Debug, Clone)]
pub struct Commands {
    pub(crate) settings: Arc<Settings>,
    pub(crate) sessions: Arc<Sessions>,
    pub(crate) tasks: Arc<Tasks>,
    approvals: Arc<Approvals>,
}

impl Commands {
    /// The commands for the configuration of `services`.
    pub fn new(services: &Services) -> Self {
        Self {
            settings: services.settings.clone(),
            sessions: services.sessions.clone(),
            tasks: services.tasks.clone(),
            approvals: services.approvals.clone(),
        }
    }
}

/// Which of the two commands that start a new conversation was used.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(clippy::exhaustive_enums, reason = "there are two such commands")]
pub enum Reset {
    /// `/new`, which may also choose a model.
    New,
    /// `/reset`, which cannot choose a model.
    Reset,
}

impl From<Reset> for SessionChange {
    fn from(reset: Reset) -> Self {
        match reset {
            Reset::New => Self::New,
            Reset::Reset => Self::Reset,
        }
    }
}

/// A message that is a command, such as `/model`.
#[derive(Debug)]
pub struct Command {
    kind: Kind,
    /// What follows the command's name.
    rest: String,
}

#[derive(Debug, Clone, Copy)]
enum Kind {
    Reset(Reset),
    Approve,
    /// The command has been carried out, and `rest` is its answer.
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
#[derive(Debug, Clone, Copy)]
#[expect(clippy::exhaustive_structs, reason = "a caller must decide each of these")]
pub struct CommandContext<'a> {
    /// The agent that the command was written to.
    pub agent: &'a Agent,
    /// The channel's id, or `webchat`.
    pub channel: &'a str,
    /// Whether the sender may change the session. False for a guest in a shared session.
    pub may_change: bool,
}

/// What is left to do with a command's message.
#[derive(Debug)]
#[expect(clippy::exhaustive_enums, reason = "a message is answered here or by a model")]
pub enum Effect {
    /// The command is done, and this is its answer.
    Answer(String),
    /// The message held text for the model too, which is now the request's.
    Run,
}

/// The first word of `text`, and the rest.
fn first_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace)
        .map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

impl Command {
    /// Returns the command in `message`, if it is one. Any other message that starts with a slash,
    /// such as a path, is for the model.
    pub fn parse(message: &str, config: &SessionConfig) -> Option<Self> {
        let (word, rest) = first_word(message);
        if config.reset_triggers.iter().any(|trigger| trigger.eq_ignore_ascii_case(word)) {
            let reason =
                if word.eq_ignore_ascii_case("/reset") { Reset::Reset } else { Reset::New };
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

    /// Does the part of the command that lies outside the session, and so cannot be part of its
    /// transaction. `reviewer` is the outcome of checking that the sender may decide on
    /// approvals.
    ///
    /// # Errors
    ///
    /// Fails if the store does. An invalid or forbidden `/approve` is answered instead.
    pub async fn prepare(
        self,
        commands: &Commands,
        reviewer: Result<Reviewer, Error>,
    ) -> Result<Self, Error> {
        let Kind::Approve = self.kind else { return Ok(self) };
        let (id, rest) = first_word(&self.rest);
        // A mail has its signature after the decision.
        let word = rest.lines().next().unwrap_or_default().trim();
        let decide = async {
            let reviewer = reviewer?;
            let decision: Decision =
                word.parse().map_err(|error: ParseError| Error::invalid(error.to_string()))?;
            commands
                .approvals
                .resolve(input::name("the id", id)?, decision, reviewer)
                .await
                .map(|()| decision)
        };
        let rest = match decide.await {
            Ok(decision) => format!("Approval {id}: {decision}."),
            Err(error) if error.is_invalid() || matches!(error, Error::Forbidden(_)) => {
                format!("Nothing was decided: {error}")
            }
            Err(error) => return Err(error),
        };
        Ok(Self { kind: Kind::Done, rest })
    }

    /// Returns which reset the command is and the text that follows it, or `None` for any other
    /// command.
    pub fn into_reset(self) -> Option<(Reset, String)> {
        match self.kind {
            Kind::Reset(reason) => Some((reason, self.rest)),
            _ => None,
        }
    }

    /// Carries the command out in `draft`, as part of admitting `request`, and notes its `changes`.
    pub fn apply(
        &self,
        commands: &Commands,
        context: CommandContext<'_>,
        draft: &mut Draft,
        request: &mut RunRequest,
        changes: &mut Vec<SessionChange>,
    ) -> Effect {
        let agent = context.agent;
        let principal = request.requester.principal.clone().unwrap_or_default();
        let (word, text) = first_word(&self.rest);
        let clears = ["default", "reset"].iter().any(|name| name.eq_ignore_ascii_case(&self.rest));
        let is_query = self.is_query();
        let model = agent.model(draft.session().entry());
        let reasons = model.is_none_or(|model| {
            commands.settings.worker.thinking(&model, Some(ThinkingLevel::High))
                != ThinkingLevel::Off
        });
        let mut set = |change: &dyn Fn(&mut SessionEntry)| {
            change(draft.session_mut().entry_mut());
            changes.push(SessionChange::Patch);
        };
        let changed = match self.kind {
            _ if !context.may_change && self.changes_session() => {
                Err("only an owner can change a conversation that others share.".to_owned())
            }
            Kind::Reset(_) if principal.is_owner() && !request.requester.admin => {
                Err("Resetting a session needs the scope operator.admin.".to_owned())
            }
            Kind::Reset(reason) => {
                let model = commands.settings.known_model(word).filter(|model| {
                    reason == Reset::New
                        && agent.offers(model, &principal, &commands.settings.worker)
                });
                let text = if model.is_some() { text } else { &self.rest };
                if model.is_some() {
                    draft.session_mut().entry_mut().model = model;
                }
                changes.push(reason.into());
                return commands.reset(draft, request, reason, text);
            }
            Kind::Compact => {
                request.spec.task = Task::Compact(self.rest.clone());
                request.visibility = Visibility::Command;
                return Effect::Run;
            }
            Kind::Approve | Kind::Done => return Effect::Answer(self.rest.clone()),
            Kind::Help => return Effect::Answer(crate::menu::help()),
            Kind::Models => {
                let listed = commands.settings.worker.catalog();
                let names = listed
                    .map(|(provider, info)| ModelRef::new(provider, &info.id))
                    .filter(|model| agent.offers(model, &principal, &commands.settings.worker))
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
            _ if is_query => Ok(()),
            Kind::Verbose => match self.rest.to_lowercase() {
                level if level.parse::<cheliped_delivery::Verbosity>().is_ok() => {
                    set(&|entry| entry.verbose_level = Some(level.clone()));
                    Ok(())
                }
                _ => Err("the level is one of off, on, full".into()),
            },
            Kind::Model => (!clears)
                .then(|| commands.settings.model_for(agent, &principal, &self.rest))
                .transpose()
                .map(|model| set(&|entry| entry.model.clone_from(&model)))
                .map_err(|error| error.to_string()),
            Kind::Think => match (!clears).then(|| word.parse::<ThinkingLevel>()).transpose() {
                Ok(level) if !text.is_empty() => {
                    request.spec.thinking = level;
                    request.input.text = text.into();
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
            |()| self.describe(commands, context, draft),
        ))
    }

    /// Whether the command only asks for its setting.
    fn is_query(&self) -> bool {
        self.rest.is_empty() || self.rest.eq_ignore_ascii_case("status")
    }

    fn changes_session(&self) -> bool {
        match self.kind {
            Kind::Reset(_) | Kind::Compact => true,
            Kind::Model | Kind::Verbose | Kind::Think | Kind::Queue => !self.is_query(),
            Kind::Approve
            | Kind::Done
            | Kind::Help
            | Kind::Status
            | Kind::Models
            | Kind::Whoami => false,
        }
    }

    fn describe(&self, commands: &Commands, context: CommandContext<'_>, draft: &Draft) -> String {
        let agent = context.agent;
        let entry = draft.session().entry();
        let chosen = agent.model(entry);
        let thinking = format!("Thinking: {}", agent.thinking(entry, &commands.settings.worker));
        let model = format!(
            "Model: {}",
            chosen.map_or("none is configured".into(), |model| model.to_string())
        );
        let queue = commands
            .settings
            .config
            .messages
            .queue
            .settings(context.channel, entry.map(|entry| entry.queue).unwrap_or_default());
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
                    "Cheliped {}\nSession: {}\n{model}\n{thinking}\nUsage: {} tokens in, {} out, ${:.4}\nRuns: {running} running, {waiting} waiting\n{queue}",
                    env!("CARGO_PKG_VERSION"),
                    draft.session().key().wire_name(),
                    usage.total() - usage.output,
                    usage.output,
                    usage.dollars(),
                )
            }
        }
    }
}

impl Commands {
    /// Resets the session. What followed the command, if anything, is the new conversation's first
    /// turn.
    pub fn reset(
        &self,
        draft: &mut Draft,
        request: &mut RunRequest,
        reason: Reset,
        text: &str,
    ) -> Effect {
        self.sessions.start_anew(draft);
        if text.is_empty() && request.input.attachments.is_empty() {
            return Effect::Answer(
                if reason == Reset::New {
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
