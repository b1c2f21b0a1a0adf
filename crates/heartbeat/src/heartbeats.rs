//! The handle that starts, wakes and inspects heartbeats.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use cheliped_sessions::SessionKey;
use cheliped_store::{Clock, Records, StoreError};
use cheliped_types::is_default;
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::agent::AgentHeartbeat;
use crate::beat::{Beat, Cause, Finished};
use crate::driver::Driver;
use crate::event::HeartbeatEvent;
use crate::roster::Roster;
use crate::runner::BeatRunner;
use crate::schedule::Schedule;
use crate::storage::Storage;

/// How soon a waiter sees a beat that another node has finished.
const OUTCOME_POLL_INTERVAL: Duration = Duration::from_secs(3);

/// Drives the heartbeats of any number of agents, on schedules that are kept in [`Records`].
///
/// A restart neither adds a beat nor delays one, and nodes that share the records share the
/// schedules. Clones are cheap. Dropping the last clone stops every task at once, and a beat that
/// was under way resumes on the next start. A runner that holds a clone keeps the tasks alive until
/// [`close`](Self::close). The [crate's documentation](crate) has an example.
///
/// # Errors
///
/// Each async method fails with a [`StoreError`] if the records cannot be read or written.
#[derive(Clone)]
pub struct Heartbeats {
    storage: Arc<Storage>,
    roster: Arc<Roster>,
    clock: Arc<dyn Clock>,
    /// Only handles hold the set, so dropping the last one aborts the drivers.
    drivers: Arc<Mutex<JoinSet<()>>>,
}

/// The receipt for a wake, with which [`Heartbeats::outcome`] waits for the result.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WakeTicket {
    session: SessionKey,
    /// Only beats that start after the wake have a higher number.
    number: u64,
}

impl Heartbeats {
    /// Creates the handle. No agent beats until [`configure`](Self::configure) names it.
    pub fn start(records: Arc<dyn Records>, clock: Arc<dyn Clock>) -> Self {
        Self {
            storage: Arc::new(Storage::new(records)),
            roster: Arc::default(),
            clock,
            drivers: Arc::default(),
        }
    }

    /// Replaces the agents and the runner. New agents start beating and removed ones stop. A beat
    /// that is under way finishes with the runner that it began with, unless that runner fails.
    ///
    /// # Panics
    ///
    /// Panics outside a tokio runtime, because each new agent gets a task.
    pub fn configure(&self, agents: Vec<AgentHeartbeat>, runner: Arc<dyn BeatRunner>) {
        let added = self.roster.replace(agents, runner);
        self.notify_drivers();
        let mut drivers = self.drivers.lock();
        while drivers.try_join_next().is_some() {}
        for id in added {
            let driver = Driver {
                id,
                storage: self.storage.clone(),
                roster: self.roster.clone(),
                clock: self.clock.clone(),
            };
            drivers.spawn(driver.run());
        }
    }

    /// Returns the current settings of the agent `id`, or `None` if it is not configured.
    pub fn agent(&self, id: &str) -> Option<Arc<AgentHeartbeat>> {
        self.roster.agent(id)
    }

    /// Stops this node from starting beats, for good, and releases the runner. A beat that is under
    /// way goes on. Wakes are still stored, for another node or the next start.
    pub fn close(&self) {
        self.roster.close();
        self.notify_drivers();
    }

    fn notify_drivers(&self) {
        for id in self.roster.driven() {
            self.storage.notify(&id);
        }
    }

    /// Stores a request for a beat about `session`. Requests within 250 ms merge into one beat.
    pub async fn wake(&self, session: &SessionKey, cause: Cause) -> Result<WakeTicket, StoreError> {
        let now = self.clock.now();
        let wake = |schedule: &mut Schedule| schedule.wake(session, cause, now);
        let number = self.storage.update(session.agent(), wake).await?;
        self.storage.notify(session.agent());
        Ok(WakeTicket { session: session.clone(), number })
    }

    /// Waits until no beat about the ticket's session is wanted or under way, and returns the
    /// result of the latest one.
    ///
    /// Returns `None` if there is no such result: another session's has replaced it, the beat was
    /// erased, or the agent had too many wakes to store this one. The wait has no end while the
    /// session stays busy or no node drives the agent, so give it a timeout. It is cancel-safe.
    pub async fn outcome(&self, ticket: &WakeTicket) -> Result<Option<Finished>, StoreError> {
        let WakeTicket { session, number } = ticket;
        let mut changes = self.storage.subscribe(session.agent());
        loop {
            let schedule = self.storage.schedule(session.agent()).await?;
            if !schedule.is_wanted(session) {
                let is_answer =
                    |last: &&Finished| last.number > *number && last.session == *session;
                return Ok(schedule.last().filter(is_answer).cloned());
            }
            let _ = timeout(OUTCOME_POLL_INTERVAL, changes.changed()).await;
        }
    }

    /// Switches all heartbeats on or off, on every node and across restarts. They start out on.
    pub async fn set_enabled(&self, enabled: bool) -> Result<(), StoreError> {
        self.storage.set_enabled(enabled).await
    }

    /// Returns whether heartbeats are [switched on](Self::set_enabled).
    pub async fn is_enabled(&self) -> Result<bool, StoreError> {
        Ok(!self.storage.is_disabled().await?)
    }

    /// Returns the latest event of any agent.
    pub async fn last(&self) -> Result<Option<HeartbeatEvent>, StoreError> {
        let schedules = self.storage.schedules().await?;
        let events = schedules.iter().filter_map(|schedule| Some(&schedule.last()?.event));
        Ok(events.max_by_key(|event| event.ts).cloned())
    }

    /// Returns the stored schedule of `agent`, or an empty one.
    pub async fn schedule(&self, agent: &str) -> Result<Schedule, StoreError> {
        self.storage.schedule(agent).await
    }

    /// Removes the text that beats about `session` have left in its agent's schedule, and abandons
    /// the beat under way if `is_erased` picks it. Returns the schedule that remains, if any.
    pub async fn erase(
        &self,
        session: &SessionKey,
        is_erased: impl Fn(&Beat) -> bool,
    ) -> Result<Option<Schedule>, StoreError> {
        let erase = |schedule: &mut Schedule| {
            if schedule.beat().is_some_and(&is_erased) {
                schedule.drop_beat();
            }
            schedule.forget(session);
            (!is_default(schedule)).then(|| schedule.clone())
        };
        let schedule = self.storage.update(session.agent(), erase).await?;
        self.storage.notify(session.agent());
        Ok(schedule)
    }
}

impl fmt::Debug for Heartbeats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Heartbeats").field("agents", &self.roster.driven()).finish_non_exhaustive()
    }
}
