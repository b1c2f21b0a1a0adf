//! Keeps each chat's messages in order, while those of other chats overtake them.

use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::watch;

/// How many messages a connection has on their way into the inbox before it stops reading.
#[cfg(any(feature = "discord", feature = "slack"))]
pub(crate) const MAX_PENDING: usize = 256;

#[derive(Debug, Default)]
pub(crate) struct Turns {
    tickets: AtomicU64,
    /// Each holder's ticket and chat, oldest first.
    line: watch::Sender<Vec<(u64, Option<String>)>>,
}

/// A place in a chat's line, which is given up when it is dropped.
pub(crate) struct Turn<'a> {
    turns: &'a Turns,
    ticket: u64,
    chat: Option<String>,
}

impl Turns {
    /// Joins the line at once, so that the order does not depend on which future is polled first.
    #[cfg(any(feature = "discord", feature = "slack"))]
    pub(crate) fn take(&self, chat: &str) -> Turn<'_> {
        self.take_in(Some(chat))
    }

    /// Joins the line of `chat`. Without one, the turn comes after all earlier ones.
    pub(crate) fn take_in(&self, chat: Option<&str>) -> Turn<'_> {
        let chat = chat.map(String::from);
        let ticket = self.tickets.fetch_add(1, Ordering::Relaxed);
        self.line.send_modify(|line| line.push((ticket, chat.clone())));
        Turn { turns: self, ticket, chat }
    }
}

impl Turn<'_> {
    /// Waits until the chat's earlier turns are over.
    pub(crate) async fn wait(&self) {
        let is_first = |line: &Vec<(u64, Option<String>)>| {
            let first = line.iter().find(|(_, chat)| self.chat.is_none() || *chat == self.chat);
            first.is_some_and(|(ticket, _)| *ticket == self.ticket)
        };
        // It fails only without a sender, and we borrow that.
        let _ = self.turns.line.subscribe().wait_for(is_first).await;
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.turns.line.send_modify(|line| line.retain(|(ticket, _)| *ticket != self.ticket));
    }
}
