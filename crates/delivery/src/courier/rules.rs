//! How a delivery moves on after each try. No I/O.

use std::time::Duration;

use cheliped_store::setback;
use cheliped_types::Timestamp;

use crate::{Delivery, DeliveryState, Part, SendError};

/// The waits before the second and later tries of one message.
const WAITS_MS: [u64; 6] = [400, 800, 5000, 25_000, 120_000, 600_000];
/// A message that could not be sent within this time is no longer news.
const MAX_AGE: Duration = Duration::from_hours(24);

impl Delivery {
    pub(super) fn next_part(&self) -> Option<usize> {
        self.parts.iter().position(|part| *part == Part::Due)
    }

    pub(super) fn is_old(&self, now: Timestamp) -> bool {
        now.since(self.created_at) > MAX_AGE
    }

    /// Makes the open delivery wait no longer than it was meant to, if the clock has gone back to
    /// `now`. Says whether it has.
    pub(super) fn follow_clock(&mut self, now: Timestamp) -> bool {
        let Some(by) = setback(self.deferred_at.unwrap_or(self.created_at), now) else {
            return false;
        };
        (self.due_at, self.deferred_at) = (self.due_at - by, Some(now));
        true
    }

    /// Sends the text by itself after all, if the file that it was the caption of is refused.
    pub(super) fn drop_caption(
        &mut self,
        result: &Result<String, SendError>,
        now: Timestamp,
    ) -> bool {
        let is_refused =
            matches!(result, Err(SendError::Permanent(_))) && self.doubted_at.is_none();
        let is_dropped = is_refused && self.is_captioned && self.next_part() == Some(0);
        if is_dropped {
            self.is_captioned = false;
            self.parts.push(Part::Due);
            self.put_off(Duration::ZERO, now);
        }
        is_dropped
    }

    pub(super) fn put_off(&mut self, wait: Duration, now: Timestamp) {
        (self.state, self.due_at) = (DeliveryState::Pending, now + wait);
    }

    pub(super) fn fail(&mut self, why: impl Into<String>, now: Timestamp) {
        (self.state, self.due_at, self.error) = (DeliveryState::Failed, now, Some(why.into()));
    }

    /// Goes on with the next message, or closes the delivery if there is none.
    pub(super) fn proceed(&mut self, now: Timestamp) {
        let is_unknown = self.parts.contains(&Part::Unknown);
        self.due_at = now;
        self.state = match self.next_part() {
            Some(_) => DeliveryState::Pending,
            None if is_unknown => DeliveryState::Unknown,
            None if self.parts.is_empty() => DeliveryState::Suppressed,
            None => DeliveryState::Sent,
        };
        self.error = self.error.take().filter(|_| is_unknown);
    }

    /// Takes in how the try at the next message went. One that may have arrived is tried again
    /// only if it `may_repeat`.
    pub(super) fn tried(
        &mut self,
        result: Result<String, SendError>,
        may_repeat: bool,
        now: Timestamp,
    ) {
        let wait = WAITS_MS.get(self.attempts as usize).map(|&ms| Duration::from_millis(ms));
        let (part, error) = match (result, wait) {
            (Ok(id), _) => {
                (Part::Sent(id), self.error.take().filter(|_| self.parts.contains(&Part::Unknown)))
            }
            (Err(SendError::RateLimited(wait) | SendError::AccountLimited(wait)), _) => {
                return self.put_off(wait, now);
            }
            (Err(SendError::Unknown(why)), Some(wait)) if may_repeat => {
                self.doubted_at = self.doubted_at.or(self.tried_at);
                return self.try_later(why, wait, now);
            }
            (Err(SendError::Retryable(why)), Some(wait)) => return self.try_later(why, wait, now),
            (Err(SendError::Unknown(why)), _) => (Part::Unknown, Some(why)),
            // An earlier try may have arrived, so it would be untrue to call it failed.
            (Err(error), _) if self.doubted_at.is_some() => {
                (Part::Unknown, Some(error.to_string()))
            }
            (Err(error), _) => return self.fail(error.to_string(), now),
        };
        if let Some(due) = self.parts.iter_mut().find(|part| **part == Part::Due) {
            *due = part;
        }
        (self.attempts, self.doubted_at, self.error) = (0, None, error);
        self.proceed(now);
    }

    fn try_later(&mut self, why: String, wait: Duration, now: Timestamp) {
        (self.attempts, self.error) = (self.attempts + 1, Some(why));
        self.put_off(wait, now);
    }

    /// For an operator's retry. Says whether there is anything to try.
    pub(super) fn reopen(&mut self, now: Timestamp) -> bool {
        if !matches!(self.state, DeliveryState::Failed | DeliveryState::Unknown) {
            return false;
        }
        self.parts
            .iter_mut()
            .filter(|part| **part == Part::Unknown)
            .for_each(|part| *part = Part::Due);
        (self.attempts, self.error, self.doubted_at, self.created_at) = (0, None, None, now);
        self.put_off(Duration::ZERO, now);
        true
    }
}
