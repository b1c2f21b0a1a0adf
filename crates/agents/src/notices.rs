//! What background work tells a session after the turn that started it.

use std::sync::Arc;

use cheliped_admission::{Draft, Run};
use cheliped_heartbeat::{Cause, EXEC, Heartbeats};
use cheliped_sessions::SystemEvent;
use cheliped_types::{Principal, RunKey, RunSource, UserMessage};
use cheliped_worker::Notifier;
use tokio::sync::mpsc::UnboundedSender;

use crate::error::Error;
use crate::sessions::Sessions;
use crate::settings::Settings;
use crate::tasks::{self, MAX_HOPS};

/// Text that a tool has for the session of `run`.
pub(crate) struct Notice {
    run: Run,
    principal: Principal,
    text: String,
}

/// A notifier that sends to `queue`. It may outlive the configuration, so it holds none of it.
pub(crate) fn notifier(
    queue: &UnboundedSender<Notice>,
    run: &Run,
    principal: &Principal,
) -> Notifier {
    let queue = queue.clone();
    let run = run.clone();
    let principal = principal.clone();
    Notifier::new(move |text| {
        _ = queue.send(Notice { run: run.clone(), principal: principal.clone(), text })
    })
}

pub(crate) struct Notices {
    pub(crate) settings: Arc<Settings>,
    pub(crate) sessions: Arc<Sessions>,
    pub(crate) heartbeats: Heartbeats,
}

impl Notices {
    pub(crate) async fn tell(&self, Notice { run, principal, text }: Notice) {
        let event = SystemEvent::new(text, self.sessions.now());
        let (request, home, source) = (&run.request, run.home(), run.key().kind());
        // A job that tells nobody its result has no more to tell of its commands.
        if source == Some(RunSource::Cron) && request.deliver_to.is_none() {
            return;
        }
        // A heartbeat has all of the owner's tools and skills, and without a chat it tells another one.
        let is_free = request.spec.tools.is_empty() && request.spec.allowed_skills.is_none();
        let has_chat = request.deliver_to.is_some() || self.settings.roster.is_main(home);
        let is_unattended = source == Some(RunSource::Heartbeat) || home.is_disposable();
        let told = match principal.is_owner() && (is_unattended || (has_chat && is_free)) {
            true => self.tell_heartbeat(&run, event).await,
            false => self.follow_up(&run, principal, &event).await,
        };
        if let Err(error) = told {
            tracing::warn!(session = %run.home(), %error, "cannot leave a notice");
        }
    }

    /// Leaves the notice as an event, and wakes the heartbeat to pass it on.
    async fn tell_heartbeat(&self, run: &Run, event: SystemEvent) -> Result<(), Error> {
        let session = run.home();
        let is_beat = run.key().kind() == Some(RunSource::Heartbeat);
        if !is_beat && self.sessions.entry(session).await?.is_none() {
            return Ok(());
        }
        let event = event.context_key(EXEC).route(run.request.deliver_to.clone());
        self.sessions.leave_event(session, event.private(true)).await?;
        // A beat that a notice caused does not cause another, so that the chain ends.
        if !(session.is_disposable() || (is_beat && run.request.hops > 0)) {
            self.heartbeats.wake(session, Cause::Exec).await?;
        }
        Ok(())
    }

    /// Gives the notice a turn of its own, where `run` was asked for.
    async fn follow_up(
        &self,
        run: &Run,
        principal: Principal,
        event: &SystemEvent,
    ) -> Result<(), Error> {
        let session = run.home();
        if session.is_disposable() || run.request.hops >= MAX_HOPS {
            return Ok(());
        }
        let key = RunKey::new(RunSource::Announce, &format!("notice:{}", uuid::Uuid::new_v4()));
        let input = self.settings.screened(session, UserMessage::new(event.render())).await;
        let mut request = tasks::continuation(&run.request, key, input).hops(run.request.hops + 1);
        if request.home.take().is_some() || request.needs_settling {
            request = tasks::at_home(request);
        }
        request.requester.principal = Some(principal);
        let admit = |draft: &mut Draft| match draft.session().entry() {
            Some(_) => draft.follow_up(request.clone()).map(drop),
            None => Ok(()),
        };
        self.sessions.once(session, admit).await
    }
}
