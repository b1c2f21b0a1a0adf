//! Counting the messages of other bots, so that two do not answer each other without end. Only the
//! node that receives for an account sees its messages, so the counts stay in memory.

use std::collections::HashMap;
use std::time::Duration;

use cheliped_delivery::{Account, Incoming};
use parking_lot::Mutex;
use tokio::time::Instant;

const LONGEST: Duration = Duration::from_hours(24 * 365);

/// The counts, by account, chat and sender.
#[derive(Debug, Default)]
pub(crate) struct Bots(Mutex<HashMap<[String; 3], Window>>);

#[derive(Debug)]
struct Window {
    messages: u32,
    until: Instant,
}

impl Bots {
    /// Counts `message` if it is a bot's, and says whether that bot has sent too many.
    pub(crate) fn is_flooding(&self, account: &Account, message: &Incoming) -> bool {
        let limit = account.config().bot_loop_protection.filter(|it| it.enabled != Some(false));
        let Some(limit) = limit.filter(|_| message.sender.is_bot) else { return false };
        let now = Instant::now();
        let after =
            |seconds: Option<u64>| now + Duration::from_secs(seconds.unwrap_or(60)).min(LONGEST);
        let mut windows = self.0.lock();
        windows.retain(|_, window| window.until > now);
        let key = [account.name(), message.peer_id.clone(), message.sender.id.clone()];
        let window = windows
            .entry(key)
            .or_insert(Window { messages: 0, until: after(limit.window_seconds) });
        let most = limit.max_events_per_window.unwrap_or(20);
        if window.messages == most {
            window.until = after(limit.cooldown_seconds);
        }
        window.messages = window.messages.saturating_add(1);
        window.messages > most
    }
}
