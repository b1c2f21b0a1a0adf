//! A node's access to one session: one transaction at a time, on a remembered snapshot.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use cheliped_sessions::{SessionKey, TranscriptEntry};
use cheliped_store::{MAX_CONFLICTS, Reading, StoreError, Version, WriteError};
use tokio::sync::{Mutex, Notify, watch};

use super::Node;
use super::clocks::Clocks;
use super::driver::Driver;
use super::lanes::LanePermit;
use super::load::Share;
use super::retry::StoreRetry;
use super::tail::Tail;
use crate::draft::{Intake, Sealed};
use crate::{Draft, LedgerError, Run, Snapshot};

/// What a decision that writes nothing may rest on. One that writes is checked by its commit.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Read {
    /// The remembered snapshot. For decisions that are made again on the next wake-up.
    Cached,
    /// One read during this transaction.
    Fresh,
}

pub(crate) struct Slot {
    pub(crate) node: Arc<Node>,
    pub(super) key: SessionKey,
    memory: Mutex<Memory>,
    /// Set when another node has changed the session.
    outdated: AtomicBool,
    pub(super) driver: Driver,
    /// Notified when runs of the session may have ended.
    pub(crate) ended: Notify,
    /// Marked when anything of the session may have changed.
    pub(crate) changed: watch::Sender<()>,
}

struct Memory {
    snapshot: Option<(Snapshot, Clocks)>,
    /// A commit whose fate is not known: its version, and what it would have done.
    in_doubt: Option<(Option<Version>, CommitEffects)>,
    share: Share,
    tail: Tail,
}

/// What outlasts the slot of a session without open runs.
pub(super) struct Idle {
    snapshot: (Snapshot, Clocks),
    tail: Tail,
}

/// What a commit has done that the executor and waiters are told of.
#[derive(Default)]
struct CommitEffects {
    ended: Vec<Run>,
    appended: Range<u64>,
}

impl Slot {
    pub(super) fn new(node: Arc<Node>, key: SessionKey) -> Self {
        let idle = node.idle.lock().take(&key);
        let (snapshot, tail) = idle.map(|idle| (idle.snapshot, idle.tail)).unzip();
        let share = Share::of(node.load.clone());
        let memory = Memory { snapshot, in_doubt: None, share, tail: tail.unwrap_or_default() };
        Self {
            node,
            key,
            memory: Mutex::new(memory),
            outdated: AtomicBool::new(false),
            driver: Driver::default(),
            ended: Notify::new(),
            changed: watch::Sender::new(()),
        }
    }

    /// Reacts to a change that another node may have made.
    pub(super) fn refresh(&self) {
        self.outdated.store(true, Ordering::SeqCst);
        self.ended.notify_waiters();
        self.changed.send_replace(());
        self.driver.wake.notify_one();
    }

    /// Reacts to the store's word that a run is due.
    pub(super) fn adopt(self: &Arc<Self>) {
        self.outdated.store(true, Ordering::SeqCst);
        self.drive();
    }

    pub(crate) async fn transact<T, E: From<LedgerError>>(
        self: &Arc<Self>,
        read: Read,
        mut decide: impl FnMut(&mut Draft) -> Result<T, E>,
    ) -> Result<T, E> {
        let _keeps_drain_waiting = self.node.tasks.token();
        let mut memory = self.memory.lock().await;
        for _ in 0..MAX_CONFLICTS {
            let outdated = self.outdated.swap(false, Ordering::SeqCst);
            let now = self.node.config().clock.now();
            let remembered =
                (memory.snapshot.take()).filter(|(_, clocks)| !outdated && clocks.hold(now));
            let trusted = remembered.is_none() || read == Read::Cached;
            let (base, clocks) = match remembered {
                Some(remembered) => remembered,
                None => self.load(&mut memory).await.map_err(LedgerError::from)?,
            };

            let current = Snapshot { now: clocks.store_time(now), ..base.clone() };
            let intake = self.intake(&memory.share);
            let mut draft = Draft::new(self.key.clone(), current, self.node.config(), intake);
            let decision = decide(&mut draft);
            let permit = decision.is_ok().then(|| self.start_at_once(&mut draft, &base)).flatten();
            let Some(sealed) = decision.is_ok().then(|| draft.seal(&base)).flatten() else {
                if trusted {
                    memory.snapshot = Some((base, clocks));
                    return decision;
                }
                continue;
            };
            match self.commit(&mut memory, sealed, permit).await {
                Ok(after) => {
                    memory.snapshot = Some((after, clocks));
                    return decision;
                }
                Err(WriteError::Taken(what)) if trusted => {
                    return Err(LedgerError::Taken(what).into());
                }
                Err(WriteError::Store(error)) => return Err(LedgerError::from(error).into()),
                Err(_) => {}
            }
        }
        Err(LedgerError::from(StoreError::Contended).into())
    }

    /// As [`transact`](Self::transact) for a change that is safe to repeat, which it does while the
    /// store fails, for as long as a lease lasts.
    pub(crate) async fn persist<T>(
        self: &Arc<Self>,
        mut decide: impl FnMut(&mut Draft) -> Result<T, LedgerError>,
    ) -> Result<T, LedgerError> {
        let mut retry = StoreRetry::new(&self.node.config());
        loop {
            match self.transact(Read::Cached, &mut decide).await {
                Err(LedgerError::Store(error)) => retry.wait_out(error).await?,
                result => return result,
            }
        }
    }

    /// The transcript's entries in `range`, from memory if they are there.
    pub(crate) async fn transcript(
        &self,
        range: Range<u64>,
    ) -> Result<Vec<TranscriptEntry>, StoreError> {
        let memory = self.memory.lock().await;
        if let Some(entries) = memory.tail.get(&range) {
            return Ok(entries);
        }
        let rewrites = memory.tail.rewrites;
        drop(memory);
        let entries = self.node.store.transcript(&self.key, range.clone()).await?;
        let tail = &mut self.memory.lock().await.tail;
        if tail.rewrites == rewrites {
            tail.prepend(range, &entries);
        }
        Ok(entries)
    }

    fn intake(&self, share: &Share) -> Intake {
        if self.node.draining.is_cancelled() {
            Intake::Draining
        } else if share.has_room(&self.node.config()) {
            Intake::Open { crowding: self.node.load.crowding(&self.node.config()) }
        } else {
            Intake::Overloaded
        }
    }

    /// Claims a run in the commit that admits it, if nothing is ahead of it.
    fn start_at_once(&self, draft: &mut Draft, base: &Snapshot) -> Option<LanePermit> {
        let head =
            draft.head().filter(|head| base.runs.iter().all(|old| old.key() != head.key()))?;
        let permit = self.node.lanes.try_enter(head.request.lane_name(), head.request.tenant())?;
        draft.claim(self.node.id);
        Some(permit)
    }

    async fn load(&self, memory: &mut Memory) -> Result<(Snapshot, Clocks), StoreError> {
        let before = Reading::new(self.node.config().clock.now());
        let snapshot = self.node.store.snapshot(&self.key).await?;
        memory.share.set(&snapshot.runs);
        if let Some((version, effects)) = memory.in_doubt.take()
            && version == snapshot.session.as_ref().map(|session| session.version)
        {
            self.publish(&effects);
        }
        memory.tail.check(snapshot.session.as_ref());
        let clocks = Clocks::new(before, snapshot.now, self.node.config().clock.now());
        Ok((snapshot, clocks))
    }

    async fn commit(
        self: &Arc<Self>,
        memory: &mut Memory,
        Sealed { commit, after, ended }: Sealed,
        permit: Option<LanePermit>,
    ) -> Result<Snapshot, WriteError> {
        let entries = &commit.session.append;
        let appended =
            entries.first().zip(entries.last()).map(|(first, last)| first.seq..last.seq + 1);
        let effects = CommitEffects { ended, appended: appended.unwrap_or_default() };
        memory.in_doubt = Some((after.session.as_ref().map(|session| session.version), effects));
        memory.share.set(&after.runs);
        // Also if this future is dropped: the driver's next read settles the doubt.
        let mut follow_up = FollowUp { slot: Some(self), permit };
        let (entries, is_rewritten) = (entries.clone(), commit.session.erase_transcript);
        let result = self.node.store.commit(commit).await;
        match &result {
            Ok(()) => {
                if is_rewritten {
                    memory.tail.restart(0);
                }
                memory.tail.append(after.session.as_ref(), entries);
                self.publish(&memory.in_doubt.take().unwrap_or_default().1);
            }
            Err(WriteError::Store(StoreError::Unavailable(_))) => return result.map(|()| after),
            Err(_) => memory.in_doubt = None,
        }
        if (result.is_err() || after.runs.is_empty()) && !self.driver.is_running() {
            follow_up.slot = None;
        }
        result.map(|()| after)
    }

    fn publish(&self, CommitEffects { ended, appended }: &CommitEffects) {
        if let Some(executor) = self.node.executor() {
            if !appended.is_empty() {
                executor.appended(&self.key, appended.clone());
            }
            ended.iter().for_each(|run| executor.ended(run));
        }
        if !ended.is_empty() {
            self.ended.notify_waiters();
        }
        if ended.iter().any(|run| run.unsettled) {
            self.node.unsettled.send_replace(());
        }
        self.changed.send_replace(());
        self.node.announce(&self.key);
    }
}

/// Gets the driver to look at the session after a commit, with the permit that was taken for it.
struct FollowUp<'a> {
    slot: Option<&'a Arc<Slot>>,
    permit: Option<LanePermit>,
}

impl Drop for FollowUp<'_> {
    fn drop(&mut self) {
        if let Some(slot) = self.slot {
            slot.driver.offer(self.permit.take());
            slot.drive();
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let memory = self.memory.get_mut();
        if let Some(snapshot) = memory.snapshot.take()
            && snapshot.0.runs.is_empty()
            && !*self.outdated.get_mut()
        {
            let tail = std::mem::take(&mut memory.tail);
            let bytes = tail.bytes();
            self.node.idle.lock().put(self.key.clone(), Idle { snapshot, tail }, bytes);
        }
        let mut slots = self.node.slots.lock();
        if slots.get(&self.key).is_some_and(|slot| slot.strong_count() == 0) {
            slots.remove(&self.key);
        }
    }
}
