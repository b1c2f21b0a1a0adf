//! Adding, editing, removing and running by hand.

use cheliped_store::{MAX_CONFLICTS, StoreError};
use cheliped_types::Timestamp;

use super::Scheduler;
use crate::define::{self, EditContext};
use crate::settle::{self, Outcome};
use crate::storage::{Change, Claim, HistoryEntry, JobEntry};
use crate::{
    Authority, CronAction, CronAddParams, CronAlertMode, CronAlertSetting, CronDeliveryMode,
    CronError, CronJob, CronNotRun, CronPatch, CronRemoveParams, CronRemoved, CronRun, CronRunMode,
    CronRunParams, CronRunResult, CronUpdateParams, Report,
};

const MAX_JOBS: usize = 1_000_000;

impl Scheduler {
    /// Adds a job for an operator, and returns it with its defaults spelled out.
    ///
    /// # Errors
    ///
    /// [`CronError::Invalid`] if the job is malformed, would never run, or is refused by
    /// [`JobRunner::vet`](crate::JobRunner::vet).
    pub async fn add(&self, params: CronAddParams) -> Result<CronJob, CronError> {
        self.add_as(params, Authority::default()).await
    }

    /// Adds a job whose slots carry `authority`.
    pub async fn add_as(
        &self,
        params: CronAddParams,
        authority: Authority,
    ) -> Result<CronJob, CronError> {
        let store = &self.engine.store;
        let id = uuid::Uuid::new_v4().to_string();
        let stored = define::create(id.clone(), params, authority, &self.context())?;
        self.vet(&stored).await?;
        if store.counts().await?.0.total() >= MAX_JOBS {
            return Err(CronError::invalid(format!("there are {MAX_JOBS} jobs already")));
        }
        let added = store.update(&id, |_| (Some(stored.clone().into()), ())).await;
        self.engine.wake_all();
        added?;
        Ok(self.announce(CronAction::Added, &stored))
    }

    /// Edits a job, and leaves its authority as it is.
    ///
    /// # Errors
    ///
    /// As [`add`](Self::add), and [`CronError::Changed`] if the expected revision is stale.
    pub async fn update(&self, params: CronUpdateParams) -> Result<CronJob, CronError> {
        self.edit(params, None).await
    }

    /// Edits a job, and replaces its authority.
    pub async fn update_as(
        &self,
        params: CronUpdateParams,
        authority: Authority,
    ) -> Result<CronJob, CronError> {
        self.edit(params, Some(authority)).await
    }

    /// Removes a job, also a damaged one. A run that has started goes on, and the history stays.
    pub async fn remove(&self, params: CronRemoveParams) -> Result<CronRemoved, CronError> {
        let store = &self.engine.store;
        let now = self.engine.clock.now();
        let decide = |stored: Option<JobEntry>| {
            let Some(mut stored) = stored.filter(|stored| !stored.removed) else {
                return (None, None);
            };
            let shown = stored.clone();
            let due_at = stored.job.state.next_run_at_ms.take();
            let logged = match stored.claim.take_if(|claim| claim.offers == 0) {
                Some(waiting) => Some(cancel(&mut stored, &waiting, now)),
                None => abandon_slot(&mut stored, due_at, now),
            };
            stored.removed = true;
            let job = stored.claim.is_some().then_some(stored);
            (Some(Change { job, logged, scratch: None }), Some(shown))
        };
        match store.update(&params.id, decide).await {
            Ok(Some(removed)) => drop(self.announce(CronAction::Removed, &removed)),
            Ok(None) => return Err(CronError::NotFound(params.id)),
            Err(StoreError::Damaged(_)) => store.purge(&params.id).await?,
            Err(error) => return Err(error.into()),
        }
        Ok(CronRemoved::new())
    }

    /// Asks for a run now. Returns once the request is stored, and the run then survives a crash.
    pub async fn run(&self, params: CronRunParams) -> Result<CronRunResult, CronError> {
        let now = self.engine.clock.now();
        let decide = |stored: Option<JobEntry>| {
            let Some(mut stored) = stored.filter(|stored| !stored.removed) else {
                return (None, None);
            };
            let result = CronRunResult::new();
            match claim_by_hand(&stored, params.mode, now) {
                Ok(claim) => {
                    let result = result.enqueued(true).run_id(claim.run_id.clone());
                    stored.claim = Some(claim);
                    (Some(stored.into()), Some(result))
                }
                Err(reason) => (None, Some(result.ran(false).reason(reason))),
            }
        };
        let result = self.engine.store.update(&params.id, decide).await;
        self.engine.wake_all();
        result?.ok_or(CronError::NotFound(params.id))
    }

    async fn edit(
        &self,
        CronUpdateParams { id, patch, expected_config_revision, .. }: CronUpdateParams,
        authority: Option<Authority>,
    ) -> Result<CronJob, CronError> {
        for _ in 0..MAX_CONFLICTS {
            let before = self.find(&id).await?;
            let context = self.context();
            let mut stored = before.value.clone();
            if expected_config_revision
                .as_ref()
                .is_some_and(|it| *it != stored.revision.to_string())
            {
                return Err(CronError::Changed(id));
            }
            stored.authority = authority.clone().unwrap_or(stored.authority);
            define::edit(&mut stored, patch.clone(), &context)?;
            if patch != CronPatch::new().enabled(false) {
                self.vet(&stored).await?;
            }
            let due_at = before.value.job.state.next_run_at_ms;
            let is_moved = stored.job.state.next_run_at_ms != due_at;
            let logged =
                if is_moved { abandon_slot(&mut stored, due_at, context.now) } else { None };
            let change = Change { logged, ..stored.clone().into() };
            let committed = self.engine.store.commit(&id, Some(&before), change).await;
            self.engine.wake_all();
            if committed? {
                return Ok(self.announce(CronAction::Updated, &stored));
            }
        }
        Err(StoreError::Contended.into())
    }

    async fn vet(&self, stored: &JobEntry) -> Result<(), CronError> {
        let settings = self.engine.settings();
        if settings.webhooks.is_none() && has_webhook(&stored.job) {
            return Err(CronError::invalid("this scheduler is not set up to call webhooks"));
        }
        settings.runner.vet(&stored.view()).await.map_err(CronError::Invalid)
    }

    fn announce(&self, action: CronAction, stored: &JobEntry) -> CronJob {
        self.engine.settings().runner.changed(settle::event(action, stored, CronRun::new()));
        stored.view()
    }

    fn context(&self) -> EditContext {
        EditContext { now: self.engine.clock.now(), zone: self.engine.settings().zone.clone() }
    }
}

fn claim_by_hand(
    stored: &JobEntry,
    mode: CronRunMode,
    now: Timestamp,
) -> Result<Claim, CronNotRun> {
    let id = &stored.job.id;
    match mode {
        _ if stored.claim.is_some() => Err(CronNotRun::AlreadyRunning),
        CronRunMode::Due => {
            Ok(Claim::scheduled(stored, stored.overdue(now).ok_or(CronNotRun::NotDue)?))
        }
        CronRunMode::IfEnabled if !stored.job.enabled => Err(CronNotRun::Disabled),
        _ => Ok(Claim::extra(format!("manual:{id}:{}:{}", now.as_millis(), stored.runs + 1), now)),
    }
}

/// Lets go of the slot at `due_at`, which an edit has replaced. If it had come and nobody is
/// running it, that goes on record.
fn abandon_slot(
    stored: &mut JobEntry,
    due_at: Option<Timestamp>,
    now: Timestamp,
) -> Option<HistoryEntry> {
    if let Some(claim) = stored.claim.as_mut().filter(|claim| claim.advances) {
        claim.advances = false;
        stored.last_slot = Some(claim.due_at);
        return None;
    }
    let claim = Claim::scheduled(stored, due_at.filter(|&due_at| due_at <= now)?);
    Some(cancel(stored, &claim, now))
}

fn cancel(stored: &mut JobEntry, claim: &Claim, now: Timestamp) -> HistoryEntry {
    let report = Report::skipped("missed: the job was changed or removed before it could start");
    let run =
        settle::describe(&stored.job, claim, &Outcome { report, at: now, resume_after: None });
    let run = run.next_run_at_ms(stored.job.state.next_run_at_ms);
    settle::log(stored, run, now)
}

fn has_webhook(job: &CronJob) -> bool {
    let hook = Some(CronAlertMode::Webhook);
    matches!(&job.failure_alert, Some(CronAlertSetting::Custom(alert)) if alert.mode == hook)
        || job.delivery.as_ref().is_some_and(|delivery| {
            delivery.mode == CronDeliveryMode::Webhook
                || delivery.completion_destination.is_some()
                || delivery.failure_destination.as_ref().is_some_and(|to| to.mode == hook)
        })
}
