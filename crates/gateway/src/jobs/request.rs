//! From a slot to its first run.

use std::time::Duration;

use cheliped_admission::{Conversation, Disclosure, Home, Requester, RunRequest};
use cheliped_cron::Slot;
use cheliped_protocol::wire::{CronAgentTurn, CronCommand, CronPayload, CronSessionTarget, Error};
use cheliped_sessions::SessionKey;
use cheliped_types::{Bootstrap, Route, RunKey, Task, ToolCall, ToolPolicy, TurnSpec, UserMessage};
use cheliped_worker::Policy;
use serde_json::json;

use super::policy::{self, Audience};
use super::{CRON, Place};
use crate::core::Core;
use crate::digest::digest;
use crate::methods::input;

/// Its id is that of the run's conversation too, which clients expect to look like a UUID.
pub(super) fn key(slot: &Slot) -> RunKey {
    let bits =
        u128::from_str_radix(&digest(&[&slot.job.id, &slot.run_id], 16), 16).unwrap_or_default();
    RunKey::new(CRON, &uuid::Builder::from_random_bytes(bits.to_be_bytes()).into_uuid().to_string())
}

pub(super) fn millis(time: Duration) -> u64 {
    time.as_millis().try_into().unwrap_or(u64::MAX)
}

/// Refuses a payload that could never run.
pub(super) async fn vet(core: &Core, place: &Place<'_>) -> Result<(), Error> {
    match &place.job.payload {
        CronPayload::SystemEvent(event) if cap(event.tools_allow.as_deref()).is_some() => Err(
            Error::invalid("payload.toolsAllow cannot limit a heartbeat's tools; use an agentTurn"),
        ),
        CronPayload::SystemEvent(_) if place.session(core).await?.is_disposable() => {
            Err(Error::invalid("the session of a job, a sub-agent or a heartbeat cannot be woken"))
        }

        CronPayload::Command(command) => command_spec(command).map(drop),
        _ => Ok(()),
    }
}

/// The slot's first run, and its session.
pub(super) async fn first(
    core: &Core,
    place: &Place<'_>,
    slot: &Slot,
) -> Result<(SessionKey, RunRequest), Error> {
    let (job, key) = (place.job, key(slot));
    let route = place.route(core).await?;
    let undeliverable = route.as_ref().and_then(|route| Some(route.as_ref().err()?.to_string()));
    let route = route.and_then(Result::ok);
    let (mut spec, input) = match &job.payload {
        CronPayload::AgentTurn(turn) => {
            (turn_spec(core, place, turn)?, UserMessage::new(&turn.message))
        }
        CronPayload::Command(command) => {
            (command_spec(command)?, UserMessage::new(command.argv.join(" ")))
        }
        _ => return Err(Error::invalid("this gateway cannot run a payload of that kind")),
    };
    spec.tools.extend(place.authority.tools.iter().cloned());
    let is_current = job.session_target == CronSessionTarget::Current;
    let entry = if is_current { place.entry(core).await? } else { None };
    let mut spec = place.agent.detached(spec, entry.as_ref()).job(job.id.clone()).unattended(true);
    if job.session_target == CronSessionTarget::Isolated {
        let model = spec.model.clone().or(place.agent.model(None)).map(|model| model.to_string());
        let parts =
            ["1", "isolated-cron", &job.id, place.agent.id.as_str(), &model.unwrap_or_default()];
        spec.cache_key = Some(format!("cheliped-cron-{}", digest(&parts, 16)));
    }
    let input = input.preamble(guidance(core, place, &spec, route.as_ref()));

    let request = RunRequest::new(key.clone(), UserMessage::new(""))
        .fingerprint(key.id().to_owned())
        .requester(Requester::of(place.principal.clone()))
        .spec(spec)
        .lane(CRON.to_owned())
        .timeout_ms(job.payload.timeout().map(millis))
        .automated(true)
        .deliver_to(route)
        .undeliverable(undeliverable)
        .discloses(Disclosure::Nothing)
        .needs_settling(true);
    let (session, mut request) = match (&job.session_target, place.home.clone()) {
        (CronSessionTarget::Session(_), Some(session)) => (session, request),
        (_, home) => {
            let session =
                SessionKey::new(&place.agent.id, &format!("cron:{}:run:{}", job.id, key.id()));
            let request = request.conversation(Conversation::Named(key.id().into()));
            let home = home.map(|home| Home::new(home).is_shown(is_current));
            (session.map_err(|error| Error::invalid(error.to_string()))?, request.home(home))
        }
    };
    request.input = core.screened(&session, input).await;
    Ok((session, request))
}

fn guidance(core: &Core, place: &Place<'_>, spec: &TurnSpec, route: Option<&Route>) -> Vec<String> {
    let is_allowed = Policy::new(&place.agent.spec(spec, None).tools).allows("message", "");
    let audience = Audience {
        is_announced: place.announcement().is_some(),
        has_message_tool: is_allowed && core.tools.iter().any(|tool| &*tool.name == "message"),
        route,
    };
    policy::guidance(
        place.job,
        &cheliped_sessions::local_time(core.clock.now(), &core.config.user_zone()),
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

fn turn_spec(core: &Core, place: &Place<'_>, turn: &CronAgentTurn) -> Result<TurnSpec, Error> {
    let model = |choice: &String| input::model_for(core, place.agent, &place.principal, choice);
    let thinking = turn.thinking.as_deref().map(str::parse).transpose();
    let is_light = turn.light_context.unwrap_or_else(|| policy::is_command(&turn.message));
    let cap = cap(turn.tools_allow.as_deref());
    Ok(TurnSpec::new()
        .model(turn.model.as_ref().map(model).transpose()?)
        .fallbacks(
            turn.fallbacks
                .as_ref()
                .map(|all| all.iter().map(model).collect::<Result<Vec<_>, _>>())
                .transpose()?,
        )
        .thinking(
            thinking
                .map_err(|error: cheliped_types::ParseError| Error::invalid(error.to_string()))?,
        )
        .bootstrap(if is_light { Bootstrap::Lightweight } else { Bootstrap::Full })
        .needs_policy(cap.is_some() || place.authority.runtime.is_some())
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
