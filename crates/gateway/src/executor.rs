//! Joins the ledger to the worker.

use std::ops::Range;

use async_trait::async_trait;
use cheliped_admission::{Attempt, Disclosure, Executor, LedgerError, Outcome, Run, Visibility};
use cheliped_protocol::wire::ChangeReason;
use cheliped_sessions::SessionKey;
use cheliped_store::StoreError;
use cheliped_types::{Failure, FailureKind, RunKey, Task, TurnOutcome, TurnStatus};
use cheliped_worker::{HostError, Turn, working_folder};

use crate::beats::HEARTBEAT;
use crate::core::Shared;
use crate::host::LocalHost;
use crate::methods::uploads;
use crate::tasks::TASK;
use crate::workers::dispatch;
use crate::{access, backdrop, erase, reply};

#[async_trait]
impl Executor for Shared {
    async fn execute(&self, attempt: &Attempt) -> Result<TurnOutcome, LedgerError> {
        let (run, session) = (attempt.run(), attempt.session());
        let refuse = |why: &str| {
            Ok(TurnOutcome::new(TurnStatus::Failed(Failure::new(FailureKind::Unknown, why))))
        };
        let Ok(agent) = self.agents.get(run.session.agent()) else {
            return refuse(&format!("The agent {} is no longer configured.", run.session.agent()));
        };
        let principal = attempt.patiently(|| access::of_run(self, agent, run)).await?;
        if !attempt.patiently(|| access::run_stands(self, run)).await? {
            return refuse(access::REVOKED);
        }
        let mut spec = agent.spec(&run.request.spec, session.entry.as_ref());
        // An outside runtime works with the gateway's own rights.
        spec.needs_policy |= !principal.is_owner();
        let folder = spec.workspace.as_deref().map(|path| working_folder(&principal, path));
        erase::note_turn(self, attempt, folder.as_deref()).await?;

        let _running = self.metrics.running();
        self.live.started(run);
        if run.request.visibility != Visibility::Internal {
            self.session_changed(&run.session, ChangeReason::RunStarted);
        }
        let backdrop = match run.request.home.as_ref().filter(|home| home.is_shown) {
            Some(home) => {
                attempt
                    .patiently(|| {
                        backdrop::conversation(self, &home.session, run.key(), &principal)
                    })
                    .await?
            }
            None => Vec::new(),
        };
        let turn = Turn::new(run.key().clone(), run.session.clone(), session.log, spec)
            .home(run.request.home.as_ref().map(|home| home.session.clone()))
            .principal(principal)
            .has_guests(
                session.entry.as_ref().is_some_and(|entry| entry.is_open_to_guests(&run.session)),
            )
            .backdrop(backdrop)
            .resumed(run.token > 1)
            .unparked(run.is_unparked())
            .channel(run.request.deliver_to.as_ref().map(|route| route.channel.clone()))
            .timeout_ms(run.request.timeout_ms);
        let request = &run.request;
        let chat = request.deliver_to.as_ref().filter(|_| !request.automated);
        let progress = chat.and_then(|route| {
            self.courier.progress(&request.delivery_key(0), route, request.message_id.clone())
        });
        // A preview would show what a hook has yet to see.
        let preview = progress
            .as_ref()
            .filter(|_| request.discloses == Disclosure::All && self.worker.hooks().is_empty());
        let host = LocalHost { preview, ..LocalHost::new(self, attempt, agent, &turn) };
        let mut outcome =
            match self.workers.as_ref().filter(|_| !matches!(turn.spec.task, Task::Say(_))) {
                Some(workers) => Box::pin(dispatch(workers, &turn, &host)).await?,
                None => self.worker.run(&turn, &host, attempt.cancellation()).await.map_err(
                    |error| match error {
                        HostError::Fenced => LedgerError::Fenced,
                        other => StoreError::Unavailable(other.into()).into(),
                    },
                )?,
            };
        let said = host.calling.said.into_inner();
        if let Some(progress) = progress {
            progress.finish().await;
        }
        if let (TurnStatus::Parked(_), Some(route)) = (&outcome.status, chat) {
            self.courier.withdraw_preview(&request.delivery_key(0), route).await;
        }
        reply::prepare(self, run, &turn, &said, &mut outcome).await;
        Ok(outcome)
    }

    fn ended(&self, run: &Run) {
        self.metrics.ended(run);
        self.live.ended(run);
        if run.request.deliver_to.is_some() {
            self.courier.wake();
        }
        match run.key().source() {
            TASK => self.task_ended.notify_one(),
            HEARTBEAT => self.beats.stir(run.session.agent()),
            _ if run.unsettled => self.settling.notify_waiters(),
            _ => {}
        }
        let (request, started) = (&run.request, run.started_at.is_some());
        if !started || request.visibility != Visibility::Full {
            uploads::discard_later(&self.store, run);
        }
        if started && request.visibility != Visibility::Internal {
            self.session_changed(&run.session, ChangeReason::RunEnded);
        }
        let answered = run.ending().filter(|ending| {
            started && ending.outcome == Outcome::Ok && request.visibility == Visibility::Full
        });
        if let Some(telling) = answered.and_then(|ending| {
            self.worker.accepted(&run.session, run.key(), &request.input.text, &ending.text())
        }) {
            tokio::spawn(telling);
        }
    }

    fn appended(&self, session: &SessionKey, positions: Range<u64>) {
        if self.worker.hooks().is_empty() {
            return;
        }
        let (hooks, store, session) =
            (self.worker.hooks().clone(), self.store.clone(), session.clone());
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
        self.live.released(run);
    }
}
