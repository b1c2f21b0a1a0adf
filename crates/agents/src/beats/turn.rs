//! A beat's run, and what follows from it.
//!
//! The run has a session of its own and only reads the conversation, so a quiet beat leaves no
//! trace there. Its transcript lasts until the next beat.

use std::time::Duration;

use cheliped_admission::{
    Disclosure, Draft, Ending, Home, Outcome, Requester, Run, RunRequest, Visibility,
};
use cheliped_delivery::Delivery;
use cheliped_heartbeat::{
    AgentHeartbeat, Alert, Answer, Beat, Cause, Conclusion, DeliveryContext, Finding, NOTE,
    ReplyMode, Response, Schedule, classify, finalize,
};
use cheliped_sessions::{SessionKind, SystemEvent};
use cheliped_store::digest::digest;
use cheliped_types::{Bootstrap, FailureKind, Principal, RunKey, RunSource, TurnSpec, text};

use super::Beats;
use crate::config::VisibleReplies;
use crate::error::Error;
use crate::input;

const MAX_NOTE_CHARS: usize = 4000;
const LONGEST_TURN: Duration = Duration::from_mins(10);
/// One chat that cannot be reached must not hold up the agent's other beats.
const SEND_TIMEOUT: Duration = Duration::from_secs(30);
/// The built-in tools that change something, so that a beat must not hide their failure.
const CHANGING_TOOLS: [&str; 8] =
    ["write", "edit", "exec", "process", "message", "cron", "sessions_send", "sessions_spawn"];

fn fingerprint(checklist: Option<&str>) -> String {
    digest(checklist.as_slice(), 16)
}

impl Beats {
    fn is_tool_only(&self) -> bool {
        self.settings.config.messages.visible_replies == VisibleReplies::MessageTool
    }

    /// Takes `beat` to its end. Each step has a key that derives from the beat, so it can be
    /// redone.
    pub(super) async fn run_beat(
        &self,
        heartbeat: &AgentHeartbeat,
        beat: &Beat,
        schedule: &Schedule,
    ) -> Result<Conclusion, Error> {
        let id =
            format!("heartbeat-{}-{}-{}", heartbeat.id, beat.started_at.as_millis(), beat.number);
        let key = RunKey::new(RunSource::Heartbeat, &id);
        if self.sessions.store.run(&key).await?.is_none() {
            self.admit(heartbeat, beat, key.clone()).await?;
        }
        let gone = || Error::TryAgain("the beat's run is no longer kept".into());
        let run = self.sessions.ledger.wait(&key).await?.ok_or_else(gone)?;
        let ending = run.ending().ok_or_else(gone)?;
        let report = run.effects.report.as_deref();
        let response = report.and_then(|json| serde_json::from_str::<Response>(json).ok());

        let mut conclusion =
            self.deliver(heartbeat, &run, ending, response.clone(), beat, schedule).await?;
        self.remember(&run, beat, &conclusion, response.as_ref()).await?;
        if let Some(scratch) = response.and_then(|response| response.scratch) {
            self.replace_checklist(heartbeat, &run, &scratch).await;
        }
        self.sessions.store.settle_run(&key).await?;
        conclusion.failure = match &ending.outcome {
            Outcome::Error(failure) => Some(failure.kind),
            Outcome::Timeout => Some(FailureKind::Timeout),
            _ => None,
        };
        Ok(conclusion)
    }

    async fn admit(
        &self,
        heartbeat: &AgentHeartbeat,
        beat: &Beat,
        key: RunKey,
    ) -> Result<(), Error> {
        let config = &heartbeat.config;
        let agent = self.settings.roster.get(heartbeat.id.as_str())?;
        let session = SessionKind::Heartbeat.key(&agent.id, "internal")?;
        let home = self.sessions.entry(&beat.wake.session).await?;
        let model = input::given(&config.model).and_then(|choice| {
            self.settings
                .model(agent, choice)
                .inspect_err(|error| tracing::warn!(%error, "heartbeat.model is ignored"))
                .ok()
        });
        let light = (config.light_context == Some(true)).then_some(Bootstrap::Lightweight);
        let spec =
            TurnSpec::new().model(model).bootstrap(light.unwrap_or_default()).unattended(true);
        let spec = agent.detached(spec, home.as_ref());

        let seconds =
            config.timeout_seconds.or(self.settings.config.agents.defaults.timeout_seconds);
        let usual = config.interval().unwrap_or(LONGEST_TURN).min(LONGEST_TURN).as_secs();
        let asked_ms = (!beat.has_exec()).then(|| seconds.unwrap_or(usual).saturating_mul(1000));
        let checklist = self.read_checklist(heartbeat).await;
        let mode = if self.is_tool_only() { ReplyMode::Tool } else { ReplyMode::Text };
        let prompt =
            beat.prompt(config, checklist.as_deref(), &self.settings.config.user_zone(), mode);
        let request = RunRequest::new(key, self.settings.screened(&session, prompt).await)
            .fingerprint(fingerprint(checklist.as_deref()))
            .requester(Requester::of(Principal::Operator))
            .spec(spec)
            .home(
                Home::new(beat.wake.session.clone())
                    .is_shown(config.isolated_session != Some(true)),
            )
            .lane(RunSource::Heartbeat.as_str())
            .timeout_ms(self.settings.timeout_ms(asked_ms))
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
        self.sessions.once(&session, admit).await
    }

    /// Sends what the run has to say, and waits a while for it to arrive.
    async fn deliver(
        &self,
        heartbeat: &AgentHeartbeat,
        run: &Run,
        ending: &Ending,
        response: Option<Response>,
        beat: &Beat,
        schedule: &Schedule,
    ) -> Result<Conclusion, Error> {
        let account = self.account(beat.route.as_ref());
        let visibility = self.visibility(beat);
        let failed_tool =
            CHANGING_TOOLS.into_iter().find(|tool| run.effects.failed_tools.contains(*tool));
        let prefix = account.and_then(|account| account.config().response_prefix.as_ref());
        let is_ok = ending.outcome == Outcome::Ok;
        let answer = Answer::new()
            .reply(ending.reply.iter().rfind(|payload| is_ok && !payload.is_empty()).cloned())
            .response(response)
            .failed_tool(failed_tool.filter(|_| is_ok).map(Into::into))
            .has_run_failed(!is_ok)
            .relays_exec(beat.has_exec() && beat.route.is_some() && visibility.shows_alerts())
            .is_tool_only(self.is_tool_only())
            .ack_max_chars(heartbeat.config.ack_max_chars)
            .prefix(prefix.or(self.settings.config.messages.response_prefix.as_ref()).cloned());

        let key = run.request.delivery_key(0);
        let is_enqueued = self.sessions.store.delivery(&key).await?.is_some();
        let is_down = account.is_some_and(|account| !account.channel().is_ready());
        let context = DeliveryContext::new()
            .visibility(visibility)
            .is_channel_down(is_down && !is_enqueued)
            .has_messaged(run.effects.messaged().is_some())
            .has_started_work(run.effects.has_started_work);
        let plan = finalize(classify(&answer), beat, schedule, &context);
        if let (Some(Alert { payload, is_silent, .. }), Some(route)) = (&plan.message, &beat.route)
        {
            let delivery =
                Delivery::pending(&key, route.clone(), payload.clone(), self.sessions.now())
                    .agent(run.session.agent())
                    .silent(*is_silent)
                    .keeps_tokens(true)
                    .sessions(run.session_names());
            self.courier.enqueue(delivery).await?;
        }
        let sent = self.courier.wait_for(&key, SEND_TIMEOUT).await?;
        Ok(plan.conclude(sent.map(|sent| sent.state), self.sessions.now()))
    }

    /// Changes the beat's session: the events that it has dealt with go, and what it has said
    /// joins.
    async fn remember(
        &self,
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
            SystemEvent::new(said, beat.started_at).context_key(NOTE).private(true)
        });
        let consume = |draft: &mut Draft| {
            let events = draft.session_mut().events_mut();
            events.retain(|event| !beat.events.contains(event));
            note.iter().for_each(|note| events.replace(note.clone()));
            Ok::<_, Error>(())
        };
        if let Some(said) = &conclusion.said {
            self.sessions.say(&beat.wake.session, run, said).await?;
        }
        if conclusion.consumes {
            self.sessions.ledger.transact(&beat.wake.session, consume).await?;
        }
        Ok(())
    }

    /// Leaves the file alone if somebody has changed it since the run began.
    async fn replace_checklist(&self, heartbeat: &AgentHeartbeat, run: &Run, scratch: &str) {
        let is_unchanged =
            fingerprint(self.read_checklist(heartbeat).await.as_deref()) == run.request.fingerprint;
        if let Some(checklist) = self.checklist(heartbeat).filter(|_| is_unchanged)
            && let Err(error) = checklist.replace(scratch).await
        {
            tracing::warn!(agent = %heartbeat.id, %error, "cannot replace the checklist");
        }
    }
}
