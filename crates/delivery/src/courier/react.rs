//! Showing a sender that their message was taken. It may be lost.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use cheliped_types::Route;
use futures::FutureExt;
use tokio::time::{sleep, timeout};

use super::Courier;
use crate::chat_key;

const TIMEOUT: Duration = Duration::from_secs(10);
/// A burst of messages must not use up the calls that a platform allows for a chat.
const GAP: Duration = Duration::from_secs(1);

impl Courier {
    /// Puts `emoji` on the message `id` in the chat at `route`, if its channel can, without waiting
    /// for that. Of messages that follow each other within a second, only the first gets it.
    pub fn react(&self, route: &Route, id: &str, emoji: &str) {
        let account = self.inner.account(route).filter(|it| it.channel().reactions().is_some());
        let chat = chat_key(route);
        let Some(account) = account.filter(|_| self.inner.reacting.lock().insert(chat.clone()))
        else {
            return;
        };
        let (inner, route, id, emoji) =
            (self.inner.clone(), route.clone(), id.to_owned(), emoji.to_owned());
        self.inner.spawn(async move {
            // Platforms limit this apart from messages, so a refusal holds up no reply.
            if let Some(reactions) = account.channel().reactions()
                && let reacting = AssertUnwindSafe(reactions.react(&route, &id, &emoji))
                && let Ok(Ok(Err(error))) = timeout(TIMEOUT, reacting.catch_unwind()).await
            {
                tracing::debug!(%error, "a message gets no reaction");
            }
            sleep(GAP).await;
            inner.reacting.lock().remove(&chat);
        });
    }
}
