//! When an account may next call its platform, and for which chat.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use crate::SendError;

/// So many chats that are limited in a row, within the window, show a limit on the account.
const SEVERAL: usize = 3;
/// Also the longest that an account waits on that evidence alone.
const WINDOW: Duration = Duration::from_mins(1);
/// A longer wait is kept in the delivery, and the platform can repeat it to any other.
const LONGEST_WAIT: Duration = Duration::from_hours(1);

#[derive(Debug, Default)]
pub(crate) struct Pace {
    next_call: Option<Instant>,
    /// The chats whose last call met a limit, and until when they wait.
    limited: HashMap<String, Instant>,
    /// When each chat was newly limited since the last success, and for how long.
    streak: Vec<(Instant, Duration)>,
}

impl Pace {
    /// Takes a call for `chat` and keeps the `gap` after it free, or says how long it is until one
    /// may be made.
    pub(crate) fn take(&mut self, chat: &str, gap: Duration) -> Result<(), Duration> {
        let now = Instant::now();
        let free_at = self.next_call.max(self.limited.get(chat).copied());
        if let Some(later) = free_at.filter(|&at| at > now) {
            return Err(later - now);
        }
        self.next_call = Some(now + gap);
        Ok(())
    }

    /// Takes in how a call for `chat` went.
    pub(crate) fn note(&mut self, chat: &str, error: Option<&SendError>) {
        match error {
            None => {
                self.limited.remove(chat);
                self.streak.clear();
            }
            Some(&SendError::AccountLimited(wait)) => self.pause(wait.min(LONGEST_WAIT)),
            Some(&SendError::RateLimited(wait)) if !wait.is_zero() => {
                self.limit(chat, wait.min(LONGEST_WAIT))
            }
            Some(_) => {}
        }
    }

    fn limit(&mut self, chat: &str, wait: Duration) {
        let now = Instant::now();
        self.limited.retain(|_, until| now < *until + LONGEST_WAIT);
        self.streak.retain(|(at, _)| now < *at + WINDOW);
        // Chats that stay limited would otherwise keep stopping all the others.
        if self.limited.insert(chat.into(), now + wait).is_none() {
            self.streak.push((now, wait));
        }
        if self.streak.len() >= SEVERAL {
            let shortest = self.streak.drain(..).map(|(_, wait)| wait).fold(WINDOW, Ord::min);
            self.pause(shortest);
        }
    }

    fn pause(&mut self, wait: Duration) {
        self.next_call = self.next_call.max(Some(Instant::now() + wait));
    }
}
