//! Joins the ledger to the worker.

mod host;
mod reply;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use cheliped_admission::{Attempt, Executor, LedgerError, Outcome, Run, Visibility};
use cheliped_delivery::Delivery;
use cheliped_remote::{TurnHosts, Workers};
use cheliped_sessions::SessionKey;
use cheliped_store::StoreError;
use cheliped_types::{
    Failure, FailureKind, ReplyPayload, RunKey, RunSource, Task, TurnOutcome, TurnStatus,
};
use cheliped_worker::{HostError, Turn, working_folder};
use tracing::Span;
use tracing::field::Empty;

pub(crate) use self::host::Hosts;
use self::host::LocalHost;
use crate::access::{Access, REVOKED};
use crate::events::{Event, SessionChange};
use crate::outbound::Outbound;
use crate::sessions::Sessions;
use crate::settings::Settings;
use crate::{traces, uploads};

/// Most outages are over sooner, and their chats get nothing but the answer.
const TELL_AFTER: Duration = Duration::from_mins(5);
const UNAVAILABLE: &str = "The model is unavailable at the moment. I will answer when it is back.";

/// Executes the runs that the ledger claims, under one configuration.
pub(crate) struct Turns {
    pub(crate) settings: Arc<Settings>,
    pub(crate) sessions: Arc<Sessions>,
    pub(crate) access: Arc<Access>,
    pub(crate) outbound: Arc<Outbound>,
    pub(crate) hosts: Arc<Hosts>,
    pub(crate) workers: Workers,
}

#[async_trait]
impl Executor for Turns {
    async fn execute(&self, attempt: &Attempt) -> Result<TurnOutcome, LedgerError> {
        let run = attempt.run();
        let session = attempt.session();
        let refuse = |why: &str| {
            Ok(TurnOutcome::new(TurnStatus::Failed(Failure::new(FailureKind::Unknown, why))))
        };
        let Ok(agent) = self.settings.roster.get(run.session.agent()) else {
            return refuse(&format!("The agent {} is no longer configured.", run.session.agent()));
        };
        let principal = attempt.retrying(|| self.access.of_run(agent, run)).await?;
        if !attempt.retrying(|| self.access.is_run_authorized(run)).await? {
            return refuse(REVOKED);
        }
        let look_up = || async {
            match self.hosts.look_up(&principal, &run.request.spec.context).await {
                // A source that is down is waited for as a store is.
                Err(error) if error.is_retryable() => Err(StoreError::Unavailable(error.into())),
                settled => Ok(settled),
            }
        };
        let hosts = match attempt.retrying(look_up).await? {
            Ok(own) => own.unwrap_or_else(|| self.hosts.clone()),
            Err(error) => return refuse(&format!("The turn has no agent: {error}.")),
        };
        let agent = hosts.agent(&run.session).unwrap_or(agent);
        let mut spec = agent.spec(&run.request.spec, session.entry.as_ref());
        spec.has_own_keys = hosts.defined.as_ref().is_some_and(|defined| defined.has_own_keys);
        // An outside runtime works with the gateway's own rights.
        spec.needs_policy |= !principal.is_owner();
        self.settings.fit_to_run(agent, run, &mut spec, self.sessions.now());
        let folder = working_folder(&principal, &spec);
        traces::note_turn(&self.sessions, attempt, folder.as_deref()).await?;

        self.sessions.observer.notify(Event::RunStarted(run));
        if run.request.visibility != Visibility::Internal {
            self.sessions.changed(&run.session, SessionChange::RunStarted);
        }
        let parent_context = match run.request.home.as_ref().filter(|home| home.is_shown) {
            Some(home) => {
                attempt
                    .retrying(|| self.sessions.context_for(&home.session, run.key(), &principal))
                    .await?
            }
            None => Vec::new(),
        };
        let waited = Duration::from_millis(run.postponed_ms.unwrap_or(0));
        let turn = Turn::new(run.key().clone(), run.session.clone(), session.log, spec)
            .home(run.request.home.as_ref().map(|home| home.session.clone()))
            .principal(principal)
            .salt(run.salt())
            .traceparent(self.settings.worker.traceparent())
            .has_guests(
                session.entry.as_ref().is_some_and(|entry| entry.is_open_to_guests(&run.session)),
            )
            .parent_context(parent_context)
            .verbatim(run.request.verbatim)
            .resumed(run.token > 1)
            .unparked(run.is_unparked())
            // A beat that fails comes again by itself.
            .waited((run.key().kind() != Some(RunSource::Heartbeat)).then_some(waited))
            .channel(run.request.deliver_to.as_ref().map(|route| route.channel.clone()))
            .timeout_ms(run.request.timeout_ms);
        let request = &run.request;
        let chat = request.deliver_to.as_ref().filter(|_| !request.automated);
        let is_open = request.discloses.has_answer();
        let verbosity =
            session.entry.as_ref().and_then(|it| it.verbose_level.as_ref()?.parse().ok());
        let progress = chat.and_then(|route| {
            let (key, answered) = (request.delivery_key(0), request.message_id.clone());
            let progress = self.outbound.courier.progress(&key, route, answered)?;
            // A preview would show what a hook has yet to see.
            let progress = progress.text(is_open && self.settings.worker.hooks().is_empty());
            Some(
                progress
                    .tools(verbosity.filter(|_| is_open).unwrap_or_default(), run.session_names()),
            )
        });
        let host = LocalHost::new(&hosts, attempt, agent, &turn);
        let host = LocalHost { progress: progress.as_ref(), ..host };
        let is_remote =
            self.settings.config.workers.is_some() && !matches!(turn.spec.task, Task::Say(_));
        let mut outcome = if is_remote {
            Box::pin(self.workers.dispatch(hosts.clone(), attempt, &turn, &host)).await?
        } else {
            let ran = hosts.worker().run(&turn, &host, attempt.cancellation()).await;
            ran.map_err(|error| match error {
                HostError::Fenced => LedgerError::Fenced,
                other => StoreError::Unavailable(other.into()).into(),
            })?
        };

        if let Some(progress) = progress {
            progress.finish().await;
        }
        if let (TurnStatus::Parked(_) | TurnStatus::Postponed(_), Some(route)) =
            (&outcome.status, chat)
        {
            self.outbound.courier.withdraw_preview(&request.delivery_key(0), route).await;
            if matches!(outcome.status, TurnStatus::Postponed(_)) && waited >= TELL_AFTER {
                let key = format!("outage:{}", request.delivery_key(0));
                let notice = ReplyPayload::new(UNAVAILABLE);
                let notice = Delivery::pending(key, route.clone(), notice, self.sessions.now());
                self.outbound.courier.enqueue(notice.sessions([run.session.to_string()])).await?;
            }
        }
        if let TurnStatus::Failed(failure) = &outcome.status {
            let span = Span::current();
            span.record("error.type", failure.kind.as_str()).record("otel.status_code", "error");
        }
        reply::prepare(&self.outbound, run, &turn, &mut outcome).await;
        Ok(outcome)
    }

    fn span(&self, run: &Run) -> Span {
        let user = run.request.user();
        // The task that executes a run may have been started under somebody else's span.
        let span = tracing::debug_span!(
            parent: None,
            "run",
            run = %run.key(),
            attempt = i64::try_from(run.token).ok(),
            otel.name = format!("invoke_agent {}", run.session.agent()),
            otel.status_code = Empty,
            gen_ai.operation.name = "invoke_agent",
            gen_ai.agent.name = run.session.agent(),
            gen_ai.conversation.id = run.session.as_str(),
            tenant.id = user.map(|user| user.tenant.as_str()),
            user.id = user.map(|user| user.id.as_str()),
            "error.type" = Empty,
            outcome = Empty,
        );
        self.settings.worker.join_trace(span, run.request.traceparent.as_deref())
    }

    fn ended(&self, run: &Run) {
        self.sessions.observer.notify(Event::RunEnded(run));
        if run.request.deliver_to.is_some() {
            self.outbound.courier.wake();
        }
        let request = &run.request;
        let started = run.started_at.is_some();
        if !started || request.visibility != Visibility::Full {
            uploads::discard_later(&self.sessions.store, run);
        }
        if started && request.visibility != Visibility::Internal {
            self.sessions.changed(&run.session, SessionChange::RunEnded);
        }
        let answered = run.ending().filter(|ending| {
            started && ending.outcome == Outcome::Ok && request.visibility == Visibility::Full
        });
        if let Some(telling) = answered.and_then(|ending| {
            self.settings.worker.accepted(
                &run.session,
                run.key(),
                &request.input.text,
                &ending.text(),
            )
        }) {
            tokio::spawn(telling);
        }
    }

    fn appended(&self, session: &SessionKey, positions: Range<u64>) {
        if self.settings.worker.hooks().is_empty() {
            return;
        }
        let hooks = self.settings.worker.hooks().clone();
        let store = self.sessions.store.clone();
        let session = session.clone();
        tokio::spawn(async move {
            let entries = store.transcript(&session, positions).await;
            for entry in entries
                .inspect_err(|error| tracing::warn!(%error, "hooks miss a write"))
                .unwrap_or_default()
            {
                hooks.after_write(&session, &entry).await;
            }
        });
    }

    fn released(&self, run: &RunKey) {
        self.sessions.observer.notify(Event::Released(run));
    }
}
