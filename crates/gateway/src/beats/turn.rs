//! A beat's run, and what follows from it.
//!
//! The run has a session of its own and only reads the conversation, so a quiet beat leaves no trace
//! there. Its transcript lasts until the next beat.

use std::path::PathBuf;
use std::time::Duration;

use cheliped_admission::{
    Disclosure, Draft, Ending, Home, Outcome, Requester, Run, RunRequest, Visibility,
};
use cheliped_delivery::Delivery;
use cheliped_heartbeat::{
    Alert, Answer, Beat, Cause, Conclusion, Finding, NOTE, Response, Schedule, Surroundings,
    classify, finalize,
};
use cheliped_protocol::wire::{Error, Event};
use cheliped_sessions::{SessionKey, SystemEvent};
use cheliped_types::{Bootstrap, FailureKind, Principal, RunKey, TurnSpec, text};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{HEARTBEAT, Heart, target};
use crate::VisibleReplies;
use crate::core::Core;
use crate::deeds::Deeds;
use crate::digest::digest;
use crate::methods::{Refusal, input, store_failed};
use crate::once::once;
use crate::say::say;

const MAX_CHECKLIST_BYTES: u64 = 256 << 10;
const MAX_NOTE_CHARS: usize = 4000;
const LONGEST_TURN: Duration = Duration::from_mins(10);
/// One chat that cannot be reached must not hold up the agent's other beats.
const SEND_PATIENCE: Duration = Duration::from_secs(30);

fn checklist_path(core: &Core, heart: &Heart) -> Option<PathBuf> {
    Some(core.agents.get(heart.agent.as_str()).ok()?.workspace.as_ref()?.join("HEARTBEAT.md"))
}

/// The agent can write here, so a link could lead to a secret, and a pipe would never end.
pub(super) async fn checklist(core: &Core, heart: &Heart) -> Option<String> {
    let (path, mut bytes) = (checklist_path(core, heart)?, Vec::new());
    tokio::fs::symlink_metadata(&path).await.ok().filter(std::fs::Metadata::is_file)?;
    tokio::fs::File::open(path)
        .await
        .ok()?
        .take(MAX_CHECKLIST_BYTES)
        .read_to_end(&mut bytes)
        .await
        .ok()?;
    Some(String::from_utf8_lossy(&bytes).into())
}

fn fingerprint(checklist: Option<&str>) -> String {
    digest(checklist.as_slice(), 16)
}

fn is_tool_only(core: &Core) -> bool {
    core.config.messages.visible_replies == VisibleReplies::MessageTool
}

/// Takes `beat` as far as it goes without waiting, and says whether it is over.
pub(super) async fn follow(
    core: &Core,
    heart: &Heart,
    beat: &Beat,
    schedule: &Schedule,
) -> Result<bool, Error> {
    let id = format!("heartbeat-{}-{}-{}", heart.agent, beat.started_at.as_millis(), beat.number);
    let key = RunKey::new(HEARTBEAT, &id);
    let Some(run) = core.store.run(&key).await.map_err(store_failed)? else {
        return admit(core, heart, beat, key).await.map(|()| false);
    };
    let Some(ending) = run.ending() else { return Ok(false) };
    let deeds = Deeds::of(core, &run).await?;
    // Another node may have gone on to the next beat, and erased this one's transcript.
    if core.beats.schedule(heart.agent.as_str()).await?.beat() != Some(beat) {
        return Ok(true);
    }

    let response = deeds.last_arguments::<Response>("heartbeat_respond");
    let Some(conclusion) =
        deliver(core, (&run, ending), &deeds, response.clone(), beat, schedule).await?
    else {
        return Ok(false);
    };
    remember(core, &run, beat, &conclusion, response.as_ref()).await?;
    if let Some(scratch) = response.and_then(|response| response.scratch) {
        replace_checklist(core, heart, &run, &scratch).await;
    }
    core.store.settle_run(&key).await.map_err(store_failed)?;

    let failure = match &ending.outcome {
        Outcome::Error(failure) => Some(failure.kind),
        Outcome::Timeout => Some(FailureKind::Timeout),
        _ => None,
    };
    let now = core.clock.now();
    let finish = |schedule: &mut Schedule| {
        (schedule.beat() == Some(beat)).then(|| schedule.finish(&conclusion, failure, now))
    };
    if core.beats.change(heart.agent.as_str(), finish).await?.is_some() {
        core.hub.publish(Event::Heartbeat(conclusion.event), &[]);
        core.settling.notify_waiters();
    }
    Ok(true)
}

async fn admit(core: &Core, heart: &Heart, beat: &Beat, key: RunKey) -> Result<(), Error> {
    let (config, agent) = (&heart.config, core.agents.get(heart.agent.as_str())?);
    let session = SessionKey::new(&agent.id, super::SESSION)
        .map_err(|error| Error::invalid(error.to_string()))?;
    let home = core.store.session(&beat.wake.session).await.map_err(store_failed)?;
    let model = input::given(&config.model).and_then(|choice| {
        input::model(core, agent, choice)
            .inspect_err(|error| tracing::warn!(%error, "heartbeat.model is ignored"))
            .ok()
    });
    let light = (config.light_context == Some(true)).then_some(Bootstrap::Lightweight);
    let spec = TurnSpec::new().model(model).bootstrap(light.unwrap_or_default()).unattended(true);
    let spec = agent.detached(spec, home.and_then(|state| state.value.entry).as_ref());

    let seconds = config.timeout_seconds.or(core.config.agents.defaults.timeout_seconds);
    let usual = config.interval().unwrap_or(LONGEST_TURN).min(LONGEST_TURN).as_secs();
    let asked_ms = (!beat.has_exec()).then(|| seconds.unwrap_or(usual).saturating_mul(1000));
    let checklist = checklist(core, heart).await;
    let prompt =
        beat.prompt(config, checklist.as_deref(), &core.config.user_zone(), is_tool_only(core));
    let request = RunRequest::new(key, core.screened(&session, prompt).await)
        .fingerprint(fingerprint(checklist.as_deref()))
        .requester(Requester::of(Principal::Operator))
        .spec(spec)
        .home(Home::new(beat.wake.session.clone()).is_shown(config.isolated_session != Some(true)))
        .lane(HEARTBEAT.to_owned())
        .timeout_ms(input::timeout_ms(core, asked_ms))
        .visibility(Visibility::Internal)
        .automated(true)
        .deliver_to(beat.route.clone())
        .discloses(Disclosure::Nothing)
        .hops(u32::from(beat.wake.cause == Cause::Exec))
        .needs_settling(true);
    let admit = |draft: &mut Draft| {
        draft.erase();
        draft.admit(request.clone())
    };
    once(core, &session, admit).await
}

/// Sends what the run has to say. `None` while that is on its way.
async fn deliver(
    core: &Core,
    (run, ending): (&Run, &Ending),
    deeds: &Deeds,
    response: Option<Response>,
    beat: &Beat,
    schedule: &Schedule,
) -> Result<Option<Conclusion>, Error> {
    let (account, visibility) =
        (target::account(core, beat.route.as_ref()), target::visibility(core, beat));
    let prefix = account.and_then(|account| account.config().response_prefix.as_ref());
    let is_ok = ending.outcome == Outcome::Ok;
    let answer = Answer::new()
        .reply(ending.reply.iter().rfind(|payload| is_ok && !payload.is_empty()).cloned())
        .response(response)
        .failed_tool(deeds.failed_change().filter(|_| is_ok).map(Into::into))
        .has_run_failed(!is_ok)
        .relays_exec(beat.has_exec() && beat.route.is_some() && visibility.shows_alerts())
        .is_tool_only(is_tool_only(core))
        .prefix(prefix.or(core.config.messages.response_prefix.as_ref()).cloned());

    let key = run.request.delivery_key(0);
    let sent = core.store.delivery(&key).await.map_err(store_failed)?.map(|row| row.value);
    let fate = sent.as_ref().map(|sent| sent.state);
    let around = Surroundings::new()
        .visibility(visibility)
        .is_channel_down(
            fate.is_none() && account.is_some_and(|account| !account.channel().is_ready()),
        )
        .has_messaged(
            beat.route.as_ref().is_some_and(|route| deeds.messaged(core, route).is_some()),
        )
        .has_started_work(deeds.has_started_work());
    let plan = finalize(classify(&answer), beat, schedule, &around);
    if let (None, Some(Alert { payload, is_silent, .. }), Some(route)) =
        (fate, &plan.message, &beat.route)
    {
        let delivery = Delivery::pending(key, route.clone(), payload.clone(), core.clock.now());
        let delivery =
            delivery.agent(run.session.agent().to_owned()).silent(*is_silent).keeps_tokens(true);
        let delivery = delivery.sessions(run.session_names());
        return core.courier.enqueue(delivery).await.map(|()| None).map_err(store_failed);
    }
    let now = core.clock.now();
    let is_awaited =
        sent.is_some_and(|sent| sent.state.is_open() && now.since(sent.created_at) < SEND_PATIENCE);
    Ok((!is_awaited).then(|| plan.conclude(fate, now)))
}

/// Changes the beat's session: the events that it has dealt with go, and what it has said joins.
async fn remember(
    core: &Core,
    run: &Run,
    beat: &Beat,
    conclusion: &Conclusion,
    response: Option<&Response>,
) -> Result<(), Error> {
    let unsaid =
        response.filter(|response| !response.notify && response.outcome != Finding::NoChange);
    let note = unsaid.map(|response| {
        let said = format!(
            "A background check ({}) noted: {}",
            response.outcome,
            text::prefix(&response.summary, MAX_NOTE_CHARS)
        );
        SystemEvent::new(said, beat.started_at).context_key(NOTE.to_owned()).private(true)
    });
    let consume = |draft: &mut Draft| {
        let events = draft.session_mut().events_mut();
        events.retain(|event| !beat.events.contains(event));
        note.iter().for_each(|note| events.replace(note.clone()));
        Ok::<_, Refusal>(())
    };
    if let Some(said) = &conclusion.said {
        say(core, &beat.wake.session, run, said).await?;
    }
    if conclusion.consumes {
        core.ledger.transact(&beat.wake.session, consume).await?;
    }
    Ok(())
}

/// Leaves the file alone if somebody has changed it since the run began.
async fn replace_checklist(core: &Core, heart: &Heart, run: &Run, scratch: &str) {
    let is_unchanged =
        fingerprint(checklist(core, heart).await.as_deref()) == run.request.fingerprint;
    let Some(path) = checklist_path(core, heart).filter(|_| is_unchanged) else { return };
    let fresh = path.with_extension(uuid::Uuid::new_v4().to_string());
    let replace = async {
        let mut file = tokio::fs::File::create(&fresh).await?;
        file.write_all(scratch.as_bytes()).await?;
        // A write that fails in the background shows only when it is flushed.
        file.flush().await?;
        file.sync_all().await?;
        tokio::fs::rename(&fresh, &path).await
    };
    if let Err(error) = replace.await {
        let _ = tokio::fs::remove_file(&fresh).await;
        tracing::warn!(path = %path.display(), %error, "cannot replace the checklist");
    }
}
