//! Seeing a slot's runs through: the first, a nudge, and those that bring the results of its tasks.

use std::time::Duration;

use cheliped_admission::{
    AbortReason, Conversation, Draft, Ending, Outcome, Requester, Run, RunRequest,
};
use cheliped_cron::{Slot, wording};
use cheliped_delivery::reply;
use cheliped_sessions::SessionState;
use cheliped_store::{Stopwatch, Version};
use cheliped_types::{RunKey, RunSource, Task, UserMessage};

use super::{JobContext, Jobs, policy, request};
use crate::error::Error;

/// Lets a run's own time limit come first.
const GRACE: Duration = Duration::from_secs(5);
const PAGE: u64 = 16;

/// All that a slot has done.
pub(super) struct Work {
    pub(super) first: Run,
    /// The runs that have continued the first, in order.
    pub(super) later: Vec<Run>,
    /// True if some of the work was cut off at the job's time limit.
    pub(super) is_cut: bool,
}

impl Work {
    /// The run whose ending is the result: the last, unless that is a nudge which got only silence.
    pub(super) fn result(&self) -> &Run {
        let is_silent = |ending: &Ending| {
            ending.outcome == Outcome::Ok
                && reply::without_silence(&ending.text()).is_empty()
                && ending.reply.iter().all(|payload| payload.media.is_empty())
        };
        match self.later.last() {
            Some(last)
                if *last.key() == nudge_key(&self.first)
                    && last.ending().is_some_and(is_silent) =>
            {
                &self.first
            }
            last => last.unwrap_or(&self.first),
        }
    }

    pub(super) fn runs(&self) -> impl Iterator<Item = &Run> {
        [&self.first].into_iter().chain(&self.later)
    }

    /// If a tool has written to the job's own chat, whether the channel has confirmed that.
    pub(super) fn messaged(&self) -> Option<bool> {
        self.runs().filter_map(|run| run.effects.messaged()).max()
    }

    /// Whether the last word only promises a result, and nothing else has given one.
    pub(super) fn is_interim(&self) -> bool {
        let is_promise = self.result().ending().is_some_and(|ending| {
            ending.outcome == Outcome::Ok
                && ending.reply.iter().all(|payload| payload.media.is_empty() && !payload.is_error)
                && wording::is_acknowledgement(&ending.text())
        });
        self.first.request.spec.task == Task::Reply && is_promise && self.messaged().is_none()
    }
}

impl Jobs {
    /// Does the work of `slot`, and returns once all of it has ended or has been stopped.
    pub(super) async fn work(
        &self,
        context: &JobContext<'_>,
        slot: &Slot,
        watch: &mut Stopwatch,
    ) -> Result<Work, Error> {
        let key = request::key(slot);
        if self.sessions.store.run(&key).await?.is_none() {
            let (session, request) = request::first(self, context, slot).await?;
            // The time for which an overloaded node refused it is not the job's.
            *watch = Stopwatch::start();
            self.sessions.once(&session, |draft| draft.admit(request.clone())).await?;
        }
        let limit = context.job.payload.timeout().map(|limit| limit.saturating_add(GRACE));
        let work = self.finish(&key, watch, limit).await?;

        let left = limit.map(|limit| limit.saturating_sub(watch.elapsed()));
        let has_gone_on = !work.later.is_empty() || work.first.effects.has_started_work;
        if left == Some(Duration::ZERO) || has_gone_on || !work.is_interim() {
            return Ok(work);
        }
        let mut nudge = RunRequest::clone(&work.first.request)
            .conversation(Conversation::Current)
            .timeout_ms(left.map(request::millis));
        nudge.key = nudge_key(&work.first);
        nudge.input = UserMessage::new(policy::NUDGE);
        self.sessions.once(&work.first.session, |draft| draft.follow_up(nudge.clone())).await?;
        self.finish(&key, watch, limit).await
    }

    /// Waits for the run `key` and all that follows from it, and stops what is left at `limit`.
    async fn finish(
        &self,
        key: &RunKey,
        watch: &mut Stopwatch,
        limit: Option<Duration>,
    ) -> Result<Work, Error> {
        let read = async || {
            let run = self.sessions.store.run(key).await?;
            run.ok_or_else(|| Error::TryAgain("the job's run is no longer kept".into()))
        };
        let first = read().await?;
        let in_time = watch.within(limit.unwrap_or(Duration::MAX), self.await_quiet(&first)).await;
        let mut is_cut = false;
        if in_time.transpose()?.is_none() {
            is_cut = self.stop(&self.gather(read().await?).await?).await?;
            // What has been told to stop must have done so before the job can be tried again.
            self.await_runs(&first).await?;
        }
        Ok(Work { is_cut, ..self.gather(read().await?).await? })
    }

    /// Stops whatever `slot` has begun, and delivers none of it.
    pub(super) async fn abandon(&self, slot: &Slot) -> Result<(), Error> {
        let Some(first) = self.sessions.store.run(&request::key(slot)).await? else {
            return Ok(());
        };
        let work = self.gather(first).await?;
        self.stop(&work).await?;
        self.await_runs(&work.first).await?;
        self.settle(&work).await
    }

    /// Lets the ledger forget the runs of `work`.
    pub(super) async fn settle(&self, work: &Work) -> Result<(), Error> {
        for run in work.runs() {
            self.sessions.store.settle_run(run.key()).await?;
        }
        Ok(())
    }

    /// Waits until the slot has no open run, and returns the version that its session had then.
    async fn await_runs(&self, first: &Run) -> Result<Option<Version>, Error> {
        loop {
            let snapshot = self.sessions.store.snapshot(&first.session).await?;
            match snapshot.runs.iter().find(|run| continues(&run.request, first)) {
                Some(open) => _ = self.sessions.ledger.wait(open.key()).await?,
                None => return Ok(snapshot.session.map(|state| state.version)),
            }
        }
    }

    /// Waits until the slot has neither an open run nor a task at work.
    async fn await_quiet(&self, first: &Run) -> Result<(), Error> {
        loop {
            let before = self.await_runs(first).await?;
            let mut has_waited = false;
            for (child, entry) in self.tasks.working(&first.session).await? {
                let Some(task) = entry.task else { continue };
                let run = self.sessions.store.run(&task).await?;
                if run.is_some_and(|run| {
                    run.request.lineage().any(|request| continues(request, first))
                }) {
                    let has_moved_on = |state: &SessionState| {
                        state.entry.as_ref().and_then(|entry| entry.task.as_ref()) != Some(&task)
                    };
                    self.sessions.ledger.wait_until(&child, has_moved_on).await?;
                    has_waited = true;
                }
            }
            // A task's result becomes a run before the task stops working.
            let after =
                self.sessions.store.session(&first.session).await?.map(|state| state.version);
            if !has_waited && after == before {
                return Ok(());
            }
        }
    }

    /// `first`, and the runs that have continued it. The transcript names them after its last entry.
    async fn gather(&self, first: Run) -> Result<Work, Error> {
        let store = &self.sessions.store;
        let mut end = store.session(&first.session).await?.map_or(0, |state| state.value.log.end);
        let mut keys = Vec::new();
        'pages: while end > 0 {
            let start = end.saturating_sub(PAGE);
            for entry in store.transcript(&first.session, start..end).await?.into_iter().rev() {
                if entry.run.as_ref() == Some(first.key()) || entry.at < first.accepted_at {
                    break 'pages;
                }
                keys.extend(entry.run.filter(|key| key.kind() == Some(RunSource::Cron)));
            }
            end = start;
        }
        keys.dedup();
        let mut later = Vec::new();
        for key in keys.iter().rev() {
            later.extend(store.run(key).await?.filter(|run| continues(&run.request, &first)));
        }
        Ok(Work { first, later, is_cut: false })
    }

    /// Aborts the slot's tasks and runs, and says whether there were any.
    async fn stop(&self, work: &Work) -> Result<bool, Error> {
        let session = &work.first.session;
        let open = self.sessions.store.snapshot(session).await?.runs;
        let admin = Requester::new().admin(true);
        let open = open.iter().filter(|run| continues(&run.request, &work.first));
        let mut stopped = Vec::new();
        for run in work.runs().chain(open) {
            stopped.extend(self.tasks.abort_children(session, &admin, Some(run.key().id())).await?);
        }
        let abort = |draft: &mut Draft| {
            Ok::<_, Error>(
                draft.abort(AbortReason::Parent, |run| continues(&run.request, &work.first)),
            )
        };
        stopped.extend(self.sessions.ledger.transact(session, abort).await?);
        Ok(!stopped.is_empty())
    }
}

fn nudge_key(first: &Run) -> RunKey {
    RunKey::new(RunSource::Cron, &format!("{}:nudge", first.key().id()))
}

/// A run that continues another inherits its fingerprint.
fn continues(run: &RunRequest, first: &Run) -> bool {
    run.key.kind() == Some(RunSource::Cron) && run.fingerprint == first.request.fingerprint
}
