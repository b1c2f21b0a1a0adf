//! From a slot to its first run.

use std::time::Duration;

use cheliped_admission::{Conversation, Disclosure, Home, Requester, RunRequest};
use cheliped_cron::{CronAgentTurn, CronCommand, CronPayload, CronSessionTarget, Slot, wording};
use cheliped_sessions::{SessionKey, SessionKind};
use cheliped_store::digest::digest;
use cheliped_types::{
    Bootstrap, Route, RunKey, RunSource, Task, ThinkingLevel, ToolCall, ToolPolicy, TurnSpec,
    UserMessage,
};
use cheliped_worker::Policy;
use serde_json::json;

use super::policy::{self, Audience};
use super::{JobContext, Jobs};
use crate::error::Error;

/// The key of the slot's run. Its id also names the conversation, so it must look like a UUID.
pub(super) fn key(slot: &Slot) -> RunKey {
    let bits =
        u128::from_str_radix(&digest(&[&slot.job.id, &slot.run_id], 16), 16).unwrap_or_default();
    RunKey::new(
        RunSource::Cron,
        &uuid::Builder::from_random_bytes(bits.to_be_bytes()).into_uuid().to_string(),
    )
}

pub(super) fn millis(time: Duration) -> u64 {
    time.as_millis().try_into().unwrap_or(u64::MAX)
}

/// Refuses a payload that could never run.
pub(super) async fn vet(jobs: &Jobs, context: &JobContext<'_>) -> Result<(), Error> {
    match &context.job.payload {
        CronPayload::SystemEvent(event) if cap(event.tools_allow.as_deref()).is_some() => Err(
            Error::invalid("payload.toolsAllow cannot limit a heartbeat's tools; use an agentTurn"),
        ),
        CronPayload::SystemEvent(_) if context.session(jobs).await?.is_disposable() => {
            Err(Error::invalid("the session of a job, a sub-agent or a heartbeat cannot be woken"))
        }
        CronPayload::Command(command) => command_spec(command).map(drop),
        CronPayload::SystemEvent(_) | CronPayload::AgentTurn(_) => Ok(()),
        _ => Err(Error::invalid("this gateway cannot run a payload of that kind")),
    }
}

/// The slot's first run, and its session.
pub(super) async fn first(
    jobs: &Jobs,
    context: &JobContext<'_>,
    slot: &Slot,
) -> Result<(SessionKey, RunRequest), Error> {
    let job = context.job;
    let key = key(slot);
    let route = context.route(jobs).await?;
    let undeliverable = route.as_ref().and_then(|route| Some(route.as_ref().err()?.to_string()));
    let route = route.and_then(Result::ok);
    let (mut spec, input) = match &job.payload {
        CronPayload::AgentTurn(turn) => {
            (turn_spec(jobs, context, turn)?, UserMessage::new(&turn.message))
        }
        CronPayload::Command(command) => {
            (command_spec(command)?, UserMessage::new(command.argv.join(" ")))
        }
        _ => return Err(Error::invalid("this gateway cannot run a payload of that kind")),
    };
    spec.tools.extend(context.authority.tools.iter().cloned());
    spec.allowed_skills.clone_from(&context.authority.allowed_skills);
    spec.context = context.authority.context.clone();
    let is_current = job.session_target == CronSessionTarget::Current;
    let entry = if is_current { context.entry(jobs).await? } else { None };
    let mut spec =
        context.agent.detached(spec, entry.as_ref()).job(job.id.clone()).unattended(true);
    if job.session_target == CronSessionTarget::Isolated {
        let model = spec.model.clone().or(context.agent.model(None)).map(|model| model.to_string());
        let parts =
            ["1", "isolated-cron", &job.id, context.agent.id.as_str(), &model.unwrap_or_default()];
        spec.cache_key = Some(format!("cheliped-cron-{}", digest(&parts, 16)));
    }
    let input = input.preamble(guidance(jobs, context, &spec, route.as_ref()));

    let request = RunRequest::new(key.clone(), UserMessage::new(""))
        .fingerprint(key.id())
        .requester(Requester::of(context.principal.clone()))
        .spec(spec)
        .lane(RunSource::Cron.as_str())
        .timeout_ms(job.payload.timeout().map(millis))
        .automated(true)
        .deliver_to(route)
        .undeliverable(undeliverable)
        .discloses(Disclosure::Nothing)
        .needs_settling(true);
    let (session, mut request) = match (&job.session_target, context.home.clone()) {
        (CronSessionTarget::Session(_), Some(session)) => (session, request),
        (_, home) => {
            let session =
                SessionKind::Job.key(&context.agent.id, &format!("{}:run:{}", job.id, key.id()))?;
            let request = request.conversation(Conversation::Named(key.id().into()));
            let home = home.map(|home| Home::new(home).is_shown(is_current));
            (session, request.home(home))
        }
    };
    request.input = jobs.settings.screened(&session, input).await;
    Ok((session, request))
}

fn guidance(
    jobs: &Jobs,
    context: &JobContext<'_>,
    spec: &TurnSpec,
    route: Option<&Route>,
) -> Vec<String> {
    let is_allowed = Policy::new(&context.agent.spec(spec, None).tools).allows("message", "");
    let audience = Audience {
        is_announced: context.announcement().is_some(),
        has_message_tool: is_allowed && jobs.settings.has_message_tool(),
        route,
    };
    policy::guidance(
        context.job,
        &cheliped_sessions::local_time(jobs.sessions.now(), &jobs.settings.config.user_zone()),
        &audience,
    )
}

/// The layer for a job's `toolsAllow`, unless that limits nothing.
fn cap(allowed: Option<&[String]>) -> Option<ToolPolicy> {
    match allowed? {
        [] => Some(ToolPolicy::new().deny(["*".to_owned()])),
        names => {
            names.iter().all(|name| name.trim() != "*").then(|| ToolPolicy::new().allow(names))
        }
    }
}

fn turn_spec(
    jobs: &Jobs,
    context: &JobContext<'_>,
    turn: &CronAgentTurn,
) -> Result<TurnSpec, Error> {
    let model =
        |choice: &String| jobs.settings.model_for(context.agent, &context.principal, choice);
    let thinking = turn.thinking.as_deref().map(str::parse::<ThinkingLevel>).transpose();
    let is_light = turn.light_context.unwrap_or_else(|| wording::is_command(&turn.message));
    let cap = cap(turn.tools_allow.as_deref());
    let listed =
        turn.fallbacks.as_ref().map(|all| all.iter().map(model).collect::<Result<Vec<_>, _>>());
    let of_subagents = jobs.settings.config.agents.defaults.subagents.model.fallbacks.clone();
    Ok(TurnSpec::new()
        .model(turn.model.as_ref().map(model).transpose()?)
        .fallbacks(listed.transpose()?.or(of_subagents.filter(|_| turn.model.is_none())))
        .thinking(thinking.map_err(|error| Error::invalid(error.to_string()))?)
        .bootstrap(if is_light { Bootstrap::Lightweight } else { Bootstrap::Full })
        .needs_policy(cap.is_some() || context.authority.runtime.is_some())
        .tools(Vec::from_iter(cap)))
}

/// A call of `exec`, so that the command gets the agent's sandbox. Each word stays one word.
fn command_spec(command: &CronCommand) -> Result<TurnSpec, Error> {
    if command.no_output_timeout_seconds.is_some() {
        return Err(Error::invalid(
            "payload.noOutputTimeoutSeconds is not supported; use timeoutSeconds",
        ));
    }
    let quote = |word: &String| format!("'{}'", word.replace('\'', r"'\''"));
    let feed = command.input.as_ref().map(|input| format!("printf %s {} | ", quote(input)));
    let line =
        feed.unwrap_or_default() + &command.argv.iter().map(quote).collect::<Vec<_>>().join(" ");
    let arguments =
        json!({ "command": line, "workdir": command.cwd, "env": command.env, "timeoutSeconds": 0 });
    // Without `process`, `exec` waits for the end.
    let in_foreground = ToolPolicy::new().deny(["process".to_owned()]);
    let task = Task::Call(ToolCall::new("job", "exec", arguments.to_string()));
    Ok(TurnSpec::new().task(task).tools([in_foreground]))
}
