//! Seeing a slot's runs through: the first, a nudge, and those that bring the results of its tasks.

use std::time::Duration;

use cheliped_admission::{
    AbortReason, Conversation, Draft, Ending, Outcome, Requester, Run, RunRequest,
};
use cheliped_cron::{Report, Slot};
use cheliped_delivery::reply;
use cheliped_protocol::wire::Error;
use cheliped_types::{RunKey, Task, UserMessage};
use tokio::time::Instant;

use super::{CRON, Offer, Place, policy, report, request};
use crate::core::Core;
use crate::deeds::{self, Deeds};
use crate::methods::{Refusal, store_failed};
use crate::once::once;
use crate::tasks;

/// Lets a run's own time limit come first.
const GRACE: Duration = Duration::from_secs(5);

/// All that a slot has done.
pub(super) struct Work {
    pub(super) first: Run,
    /// In order.
    pub(super) later: Vec<Run>,
    pub(super) deeds: Deeds,
    /// Whether some of it was cut off at the job's time limit.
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

    /// Whether its last word only promises a result, and nothing else has given one.
    pub(super) fn is_interim(&self, core: &Core) -> bool {
        let request = &self.first.request;
        let has_messaged = request
            .deliver_to
            .as_ref()
            .is_some_and(|route| self.deeds.messaged(core, route).is_some());
        let is_promise = self.result().ending().is_some_and(|ending| {
            ending.outcome == Outcome::Ok
                && ending.reply.iter().all(|payload| payload.media.is_empty() && !payload.is_error)
                && policy::is_acknowledgement(&ending.text())
        });
        request.spec.task == Task::Reply && is_promise && !has_messaged
    }
}

/// Takes the slot's next step, and returns its report once there is none.
pub(super) async fn look(
    core: &Core,
    place: &Place<'_>,
    offer: &mut Offer<'_>,
) -> Result<Option<Report>, Error> {
    let Some(first) = core.store.run(&request::key(offer.slot)).await.map_err(store_failed)? else {
        let (session, request) = request::first(core, place, offer.slot).await?;
        // The time for which an overloaded node refused it is not the job's.
        offer.since = Instant::now();
        let admit = |draft: &mut Draft| draft.admit(request.clone());
        return once(core, &session, admit).await.map(|()| None);
    };
    let left = place
        .job
        .payload
        .timeout()
        .map(|limit| (limit + GRACE).saturating_sub(offer.since.elapsed()));
    let is_overdue = left == Some(Duration::ZERO);
    if first.is_open() && !is_overdue {
        return Ok(None);
    }

    let is_quiet = is_quiet(core, &first).await?;
    let mut work = gather(core, first).await?;
    if !is_quiet && !is_overdue {
        return Ok(None);
    } else if !is_quiet {
        work.is_cut = stop(core, &work).await?;
    }
    // What has been told to stop must have done so before the job can be tried again.
    if work.runs().any(Run::is_open) {
        return Ok(None);
    }
    if !is_overdue
        && work.later.is_empty()
        && !work.deeds.has_started_work()
        && work.is_interim(core)
    {
        let mut nudge = RunRequest::clone(&work.first.request)
            .conversation(Conversation::Current)
            .timeout_ms(left.map(request::millis));
        nudge.key = nudge_key(&work.first);
        nudge.input = UserMessage::new(policy::NUDGE);
        if core.store.run(&nudge.key).await.map_err(store_failed)?.is_none() {
            let admit = |draft: &mut Draft| draft.follow_up(nudge.clone());
            return once(core, &work.first.session, admit).await.map(|()| None);
        }
    }

    let report = report::deliver(core, place, offer, &work).await?;
    for run in work.runs().filter(|run| run.unsettled && report.is_some()) {
        core.store.settle_run(run.key()).await.map_err(store_failed)?;
    }
    Ok(report)
}

/// Stops whatever `slot` has begun, and delivers none of it.
pub(super) async fn abandon(core: &Core, slot: &Slot) -> Result<(), Error> {
    let Some(first) = core.store.run(&request::key(slot)).await.map_err(store_failed)? else {
        return Ok(());
    };
    let work = gather(core, first).await?;
    stop(core, &work).await?;
    for run in work.runs() {
        core.store.settle_run(run.key()).await.map_err(store_failed)?;
    }
    Ok(())
}

fn nudge_key(first: &Run) -> RunKey {
    RunKey::new(CRON, &format!("{}:nudge", first.key().id()))
}

/// A run that continues another inherits its fingerprint.
fn continues(run: &RunRequest, first: &Run) -> bool {
    run.key.source() == CRON && run.fingerprint == first.request.fingerprint
}

/// Whether the slot has neither an open run nor a task at work.
async fn is_quiet(core: &Core, first: &Run) -> Result<bool, Error> {
    let snapshot = async || core.store.snapshot(&first.session).await.map_err(store_failed);
    let before = snapshot().await?;
    if before.runs.iter().any(|run| continues(&run.request, first)) {
        return Ok(false);
    }
    for (_, entry) in tasks::working(core, &first.session).await? {
        let Some(task) = entry.task else { continue };
        let task = core.store.run(&task).await.map_err(store_failed)?;
        if task.is_some_and(|task| task.request.lineage().any(|request| continues(request, first)))
        {
            return Ok(false);
        }
    }
    // A task's result becomes a run before the task stops working.
    let after = snapshot().await?;
    Ok(after.session.map(|state| state.version) == before.session.map(|state| state.version))
}

async fn gather(core: &Core, first: Run) -> Result<Work, Error> {
    let mut entries = deeds::recent(core, &first.session).await?;
    let start = entries.iter().position(|entry| entry.run.as_ref() == Some(first.key()));
    entries.drain(..start.unwrap_or(0));
    let mut keys: Vec<_> = entries.iter().filter_map(|entry| entry.run.as_ref()).collect();
    keys.retain(|key| key.source() == CRON && *key != first.key());
    keys.dedup();

    let mut later = Vec::new();
    for key in keys {
        later.extend(
            core.store
                .run(key)
                .await
                .map_err(store_failed)?
                .filter(|run| continues(&run.request, &first)),
        );
    }
    let mut work = Work { first, later, deeds: Deeds::default(), is_cut: false };
    entries.retain(|entry| work.runs().any(|run| entry.run.as_ref() == Some(run.key())));
    work.deeds = Deeds::among(entries);
    Ok(work)
}

/// Aborts the slot's tasks and runs, and says whether there were any.
async fn stop(core: &Core, work: &Work) -> Result<bool, Error> {
    let (session, mut stopped) = (&work.first.session, Vec::new());
    for run in work.runs() {
        stopped.extend(
            tasks::abort_children(
                core,
                session,
                &Requester::new().admin(true),
                Some(run.key().id()),
            )
            .await?,
        );
    }
    let abort = |draft: &mut Draft| {
        Ok::<_, Refusal>(
            draft.abort(AbortReason::Parent, |run| continues(&run.request, &work.first)),
        )
    };
    stopped.extend(core.ledger.transact(session, abort).await?);
    Ok(!stopped.is_empty())
}
