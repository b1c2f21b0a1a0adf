//! Rooms whose platform has given them a new id. Such a room keeps its settings, its session and its
//! folder under the id that it had, until the configuration names the new one.

use std::borrow::Cow;
use std::sync::Arc;

use cheliped_agents::Settings;
use cheliped_delivery::{Account, GroupPolicy, Incoming};
use cheliped_store::{Records, StoreError, Table};
use cheliped_types::ChatType;

#[derive(Debug)]
pub(crate) struct Moves {
    /// Each room's first id, by its account and its present id.
    first_ids: Table<String>,
}

impl Moves {
    pub(crate) fn new(records: Arc<dyn Records>) -> Self {
        Self { first_ids: Table::new(records, "moved-rooms") }
    }

    pub(crate) async fn add(
        &self,
        account: &Account,
        from: &str,
        to: &str,
    ) -> Result<(), StoreError> {
        let config = account.config();
        let earlier = self.first_ids.get(&key(account, from)).await?;
        let first =
            earlier.filter(|_| !config.rooms.contains_key(from)).unwrap_or_else(|| from.into());
        let is_heard = config.group_policy == GroupPolicy::Open
            || [first.as_str(), "*"].iter().any(|id| config.rooms.contains_key(*id));
        if is_heard {
            tracing::info!(account = account.name(), from, to, "a room has a new id");
            self.first_ids
                .update(&key(account, to), |stored| *stored = Some(first.clone()))
                .await?;
        }
        Ok(())
    }

    /// `message`, with the id under which its room is known. The reply goes to the present one.
    pub(crate) async fn trace<'a>(
        &self,
        settings: &Settings,
        account: &Account,
        message: &'a Incoming,
    ) -> Result<Cow<'a, Incoming>, StoreError> {
        let id = &message.peer_id;
        let mut bound = settings.config.bindings.iter().filter_map(|it| it.when.peer.as_ref());
        if message.chat_type == ChatType::Direct
            || account.config().rooms.contains_key(id)
            || bound.any(|peer| peer.id == *id)
        {
            return Ok(Cow::Borrowed(message));
        }
        let Some(first) = self.first_ids.get(&key(account, id)).await? else {
            return Ok(Cow::Borrowed(message));
        };
        let mut traced = message.clone();
        traced.rooms.iter_mut().filter(|room| *room == id).for_each(|room| room.clone_from(&first));
        traced.peer_id = first;
        Ok(Cow::Owned(traced))
    }
}

fn key(account: &Account, room: &str) -> String {
    format!("{}/{room}", account.name())
}
