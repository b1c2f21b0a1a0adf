//! The stored schedules, and notice of the changes that this node makes to them.

use std::collections::BTreeMap;
use std::sync::Arc;

use cheliped_store::{Records, StoreError, Table};
use cheliped_types::is_default;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::schedule::Schedule;

const ALL_AGENTS: &str = "all";

#[derive(Debug)]
pub(crate) struct Storage {
    /// Keyed by agent. An empty schedule is not stored.
    schedules: Table<Schedule>,
    /// Has one value while all heartbeats are switched off.
    disabled: Table<bool>,
    /// Keyed by agent, so that one agent's beats cost an idle agent no store calls.
    listeners: Mutex<BTreeMap<String, watch::Sender<()>>>,
}

impl Storage {
    pub(crate) fn new(records: Arc<dyn Records>) -> Self {
        Self {
            schedules: Table::new(records.clone(), "heartbeats"),
            disabled: Table::new(records, "heartbeats-off"),
            listeners: Mutex::default(),
        }
    }

    pub(crate) async fn schedule(&self, agent: &str) -> Result<Schedule, StoreError> {
        Ok(self.schedules.get(agent).await?.unwrap_or_default())
    }

    pub(crate) async fn schedules(&self) -> Result<Vec<Schedule>, StoreError> {
        self.schedules.all("").await
    }

    /// Changes the agent's schedule atomically. `change` runs again after a conflict.
    pub(crate) async fn update<T>(
        &self,
        agent: &str,
        mut change: impl FnMut(&mut Schedule) -> T,
    ) -> Result<T, StoreError> {
        let update = self.schedules.update(agent, |stored| {
            let result = change(stored.get_or_insert_default());
            stored.take_if(|schedule| is_default(schedule));
            result
        });
        update.await
    }

    pub(crate) async fn is_disabled(&self) -> Result<bool, StoreError> {
        Ok(self.disabled.get(ALL_AGENTS).await?.is_some())
    }

    pub(crate) async fn set_enabled(&self, enabled: bool) -> Result<(), StoreError> {
        self.disabled.update(ALL_AGENTS, |stored| *stored = (!enabled).then_some(true)).await
    }

    /// Returns a receiver that changes with each later [`notify`](Self::notify) for `agent`.
    pub(crate) fn subscribe(&self, agent: &str) -> watch::Receiver<()> {
        let mut listeners = self.listeners.lock();
        listeners.retain(|_, sender| !sender.is_closed());
        listeners.entry(agent.to_owned()).or_default().subscribe()
    }

    /// Makes this node's listeners read the agent's schedule again.
    pub(crate) fn notify(&self, agent: &str) {
        if let Some(sender) = self.listeners.lock().get(agent) {
            sender.send_replace(());
        }
    }
}
