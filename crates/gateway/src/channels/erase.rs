//! Erasing what is kept about a session's chat.

use cheliped_store::StoreError;
use cheliped_types::Route;

use super::{Channels, outbound};

impl Channels {
    /// Deletes the messages of the room at `route` that wait for its next turn.
    pub(crate) async fn erase(&self, route: &Route) -> Result<(), StoreError> {
        self.overheard.remove(&outbound::chat(route)).await
    }
}
