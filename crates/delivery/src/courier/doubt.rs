//! Telling a chat that an earlier reply may not have reached it.

use cheliped_store::StoreError;
use cheliped_types::{ReplyPayload, Route};

use super::{Courier, Inner};
use crate::{Delivery, DeliveryState, chat_key};

/// Starts the key of a notice. A notice that is itself in doubt causes no further one.
const KEY_PREFIX: &str = "doubt:";
const NOTICE: &str = "An earlier reply may not have reached you. Ask again if you miss one.";

impl Courier {
    /// Tells the chat at `route` that a reply may be missing, if a delivery to it has ended
    /// [`Unknown`](DeliveryState::Unknown) within a week and the chat has not been told yet. Call it
    /// when the chat next writes.
    ///
    /// `sessions` become the notice's [`sessions`](Delivery#structfield.sessions).
    ///
    /// # Errors
    ///
    /// If the store fails. The call is safe to repeat, and the notice is sent once.
    pub async fn tell_of_doubt(
        &self,
        route: &Route,
        sessions: Vec<String>,
    ) -> Result<(), StoreError> {
        let Inner { doubts, outbox, clock, .. } = self.inner.as_ref();
        let chat = chat_key(route);
        let Some(key) = doubts.get(&chat).await? else { return Ok(()) };
        // An operator may have sent it again.
        let row = outbox.delivery(&key).await?;
        if row.is_some_and(|row| row.value.state == DeliveryState::Unknown) {
            let notice_key = format!("{KEY_PREFIX}{key}");
            let payload = ReplyPayload::new(NOTICE);
            let notice = Delivery::pending(notice_key, route.clone(), payload, clock.now());
            self.enqueue(notice.sessions(sessions)).await?;
        }
        doubts.update(&chat, |stored| _ = stored.take_if(|stored| *stored == key)).await
    }
}

impl Inner {
    /// Remembers a closed `delivery` for [`Courier::tell_of_doubt`], if its outcome is unknown.
    pub(super) async fn note_doubt(&self, delivery: &Delivery) {
        if delivery.state != DeliveryState::Unknown || delivery.key.starts_with(KEY_PREFIX) {
            return;
        }
        let note = |doubt: &mut Option<String>| *doubt = Some(delivery.key.clone());
        if let Err(error) = self.doubts.update(&chat_key(&delivery.route), note).await {
            tracing::warn!(%error, "the chat will not hear that a reply may be missing");
        }
    }
}
