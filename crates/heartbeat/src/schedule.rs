//! When an agent beats. All of it is stored, so that a restart neither adds a beat nor delays one.

use std::time::Duration;

use cheliped_sessions::SessionKey;
use cheliped_types::{Backoff, FailureKind, Route, Timestamp};
use serde::{Deserialize, Serialize};

use crate::beat::{Beat, Cause, Finished, Wake};
use crate::conclusion::Conclusion;
use crate::event::HeartbeatEvent;

/// How long a wake waits for others to merge with it.
const MERGE: Duration = Duration::from_millis(250);
/// At most this many beats start within [`FLOOD_WINDOW`].
const FLOOD_STARTS: usize = 5;
const FLOOD_WINDOW: Duration = Duration::from_mins(1);
/// The least time from any beat to one that a command's exit causes.
const SPACING: Duration = Duration::from_secs(30);
const POSTPONEMENT: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(8));
/// Beyond this many sessions, an event waits for its session's next turn.
const MAX_WAKES: usize = 256;
/// While a provider rejects the key, the interval doubles up to this multiple.
const MAX_SLOWDOWN: u32 = 16;
/// Each retry is a model turn, so a channel that stays down is left to the interval.
const MAX_RETRIES: u32 = 5;

/// An alert that has reached its chat.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct SentAlert {
    pub(crate) text: String,
    pub(crate) route: Route,
    pub(crate) at: Timestamp,
    /// The session that the alert was about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) session: Option<SessionKey>,
}

/// One agent's stored heartbeat: a state machine without I/O that has one beat at a time.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Schedule {
    every_ms: u64,
    next_tick: Option<Timestamp>,
    wakes: Vec<Wake>,
    /// When the latest few beats started, oldest first.
    starts: Vec<Timestamp>,
    beat: Option<Beat>,
    count: u64,
    last: Option<Finished>,
    pub(crate) last_alert: Option<SentAlert>,
    /// How many runs in a row have failed.
    pub(crate) failures: u32,
    /// How many beats in a row have asked to be tried again.
    #[serde(skip_serializing_if = "cheliped_types::is_default")]
    retries: u32,
}

impl Schedule {
    /// Returns the beat that is under way.
    pub fn beat(&self) -> Option<&Beat> {
        self.beat.as_ref()
    }

    /// Returns when the interval next makes a beat due.
    pub fn next_tick(&self) -> Option<Timestamp> {
        self.next_tick
    }

    /// Returns the result of the latest wake that ended, whichever session it was about.
    pub fn last(&self) -> Option<&Finished> {
        self.last.as_ref()
    }

    /// Follows the configured interval, and turns a tick that is due into a wake of `session`.
    /// Ticks that were missed count as one.
    pub fn tick(&mut self, every: Option<Duration>, session: &SessionKey, now: Timestamp) {
        let every_ms = every.map_or(0, |every| every.as_millis().try_into().unwrap_or(u64::MAX));
        if self.every_ms != every_ms {
            // Agents that are set up together should not beat together.
            let hash = session
                .as_str()
                .bytes()
                .fold(0_u64, |sum, byte| sum.wrapping_mul(1_000_003) ^ u64::from(byte));
            let phase = Duration::from_millis(hash % (every_ms / 4).max(1));
            self.every_ms = every_ms;
            self.next_tick = every.map(|every| now + every - phase);
        }
        let Some((every, due)) = every.zip(self.next_tick) else { return };
        if due <= now {
            self.next_tick =
                Some(now + every - Duration::from_millis(now.millis_since(due) % every_ms.max(1)));
            self.add(Wake::new(session.clone(), Cause::Tick, now));
        }
        // The clock may have gone back.
        let slowdown = if self.failures > 1 { MAX_SLOWDOWN } else { 1 };
        self.next_tick = self.next_tick.min(Some(now + every.saturating_mul(slowdown)));
    }

    /// Has the next tick come no later than `time`.
    pub(crate) fn tick_by(&mut self, time: Timestamp) {
        self.next_tick = self.next_tick.min(Some(time));
    }

    /// Asks for a beat about `session`, and returns a number that only later beats exceed.
    pub(crate) fn wake(&mut self, session: &SessionKey, cause: Cause, now: Timestamp) -> u64 {
        self.add(Wake::new(session.clone(), cause, now + MERGE));
        self.count
    }

    fn add(&mut self, wake: Wake) {
        let has_room = self.wakes.len() < MAX_WAKES;
        match self.wakes.iter_mut().find(|other| other.session == wake.session) {
            Some(other) => {
                other.cause = other.cause.max(wake.cause);
                other.at = other.at.min(wake.at);
                other.joined = other.joined.wrapping_add(1);
            }
            None => self.wakes.extend(has_room.then_some(wake)),
        }
    }

    /// When the rate limits let `wake` start. Times ahead of `now` come from a clock that went back.
    fn ready_at(&self, wake: &Wake, now: Timestamp) -> Timestamp {
        let mut starts = self.starts.iter().rev().filter(|&&start| start <= now);
        let spacing =
            starts.clone().next().filter(|_| wake.cause == Cause::Exec).map(|&last| last + SPACING);
        let flood = starts.nth(FLOOD_STARTS - 1).map(|&first| first + FLOOD_WINDOW);
        let asked = Some(wake.at).filter(|&at| at <= now + FLOOD_WINDOW);
        [asked, spacing, flood].into_iter().flatten().max().unwrap_or(now)
    }

    /// Returns the wake to start or to skip now. None is due while a beat is under way.
    pub fn due(&self, now: Timestamp) -> Option<&Wake> {
        self.wakes.iter().find(|wake| self.beat.is_none() && self.ready_at(wake, now) <= now)
    }

    /// Returns true if a beat about `session` is wanted or under way.
    pub(crate) fn is_wanted(&self, session: &SessionKey) -> bool {
        self.wakes
            .iter()
            .chain(self.beat.as_ref().map(|beat| &beat.wake))
            .any(|wake| wake.session == *session)
    }

    /// Returns when the next tick or wake is due, leaving aside a beat that is under way.
    pub fn next_deadline(&self, now: Timestamp) -> Option<Timestamp> {
        self.wakes.iter().map(|wake| self.ready_at(wake, now)).chain(self.next_tick).min()
    }

    /// Takes the wake of `session` out, and returns its number.
    fn take(&mut self, session: &SessionKey) -> u64 {
        self.wakes.retain(|wake| wake.session != *session);
        self.count += 1;
        self.count
    }

    /// Starts `beat` in place of its wake, and gives it the next number.
    pub fn start(&mut self, beat: Beat) {
        self.starts.push(beat.started_at);
        self.starts.drain(..self.starts.len().saturating_sub(FLOOD_STARTS));
        let number = self.take(&beat.wake.session);
        self.beat = Some(beat.number(number));
    }

    /// Drops `wake`, for the reason in `event`.
    pub(crate) fn skip(&mut self, wake: &Wake, event: HeartbeatEvent) {
        self.last = Some(Finished::new(self.take(&wake.session), wake.session.clone(), event));
    }

    /// Postpones `wake` by one second, doubling with each try up to eight.
    pub(crate) fn postpone(&mut self, wake: &Wake, now: Timestamp) {
        for wake in self.wakes.iter_mut().filter(|other| other.session == wake.session) {
            wake.at = now + POSTPONEMENT.delay(wake.tries);
            wake.tries = wake.tries.saturating_add(1);
        }
    }

    /// Gives up the beat that is under way without a result.
    pub(crate) fn drop_beat(&mut self) {
        self.beat = None;
    }

    /// Removes the text that earlier beats about `session` have left in the schedule.
    pub(crate) fn forget(&mut self, session: &SessionKey) {
        self.last_alert.take_if(|sent| sent.session.as_ref().is_none_or(|about| about == session));
        if let Some(last) = self.last.as_mut().filter(|last| last.session == *session) {
            last.event = HeartbeatEvent::new(last.event.ts, last.event.status);
        }
    }

    /// Ends the beat that is under way, and wakes its session again if work remains.
    pub fn finish(&mut self, conclusion: &Conclusion, now: Timestamp) {
        let Some(Beat { wake, number, leaves_events, started_at, route, .. }) = self.beat.take()
        else {
            return;
        };
        if let Some((text, route)) = conclusion.sent.clone().zip(route) {
            self.last_alert = Some(SentAlert {
                text,
                route,
                at: started_at,
                session: Some(wake.session.clone()),
            });
        }
        self.failures = if conclusion.has_run_failed { self.failures.saturating_add(1) } else { 0 };
        let is_refused = matches!(
            conclusion.failure,
            Some(FailureKind::Auth | FailureKind::AuthPermanent | FailureKind::Billing)
        );
        if is_refused && self.failures > 1 {
            let every = Duration::from_millis(self.every_ms);
            let pause =
                Backoff::new(every, every.saturating_mul(MAX_SLOWDOWN)).delay(self.failures - 1);
            self.next_tick = self.next_tick.map(|_| now + pause);
        }
        self.last = Some(
            Finished::new(number, wake.session.clone(), conclusion.event.clone())
                .failure(conclusion.failure),
        );
        self.retries = if conclusion.is_retried { self.retries.saturating_add(1) } else { 0 };
        if (1..=MAX_RETRIES).contains(&self.retries) {
            self.add(Wake::new(wake.session, wake.cause, now + FLOOD_WINDOW));
        } else if leaves_events && conclusion.consumes {
            self.add(Wake::new(wake.session, wake.cause, now));
        }
    }
}
