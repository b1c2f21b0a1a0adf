use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use cheliped_store::{Clock, StoreError, SystemClock, Version, Versioned, WriteError};
use cheliped_types::Route;
use parking_lot::Mutex;

use crate::{Delivery, DeliveryState, Outbox};

/// An [`Outbox`] in memory.
#[derive(Debug)]
pub struct MemoryOutbox {
    clock: Arc<dyn Clock>,
    rows: Mutex<Vec<Versioned<Delivery>>>,
}

impl MemoryOutbox {
    /// An empty outbox whose deliveries fall due by `clock`.
    pub fn new(clock: Arc<dyn Clock>) -> Self {
        Self { clock, rows: Mutex::default() }
    }
}

impl Default for MemoryOutbox {
    fn default() -> Self {
        Self::new(Arc::new(SystemClock))
    }
}

#[async_trait]
impl Outbox for MemoryOutbox {
    async fn enqueue(&self, deliveries: Vec<Delivery>) -> Result<(), StoreError> {
        let mut rows = self.rows.lock();
        for delivery in deliveries {
            if !rows.iter().any(|row| row.value.key == delivery.key) {
                rows.push(Versioned::fresh(delivery));
            }
        }
        Ok(())
    }

    async fn delivery(&self, key: &str) -> Result<Option<Versioned<Delivery>>, StoreError> {
        Ok(self.rows.lock().iter().find(|row| row.value.key == key).cloned())
    }

    async fn due_deliveries(&self, limit: usize) -> Result<Vec<Versioned<Delivery>>, StoreError> {
        let rows = self.rows.lock();
        let now = self.clock.now();
        let mut routes = HashSet::new();
        let first =
            rows.iter().filter(|row| row.value.state.is_open() && routes.insert(&row.value.route));
        let mut due: Vec<_> = first.filter(|row| row.value.due_at <= now).collect();
        due.sort_by_key(|row| row.value.due_at);
        Ok(due.into_iter().take(limit).cloned().collect())
    }

    async fn has_open_delivery(&self, route: &Route) -> Result<bool, StoreError> {
        Ok(self
            .rows
            .lock()
            .iter()
            .any(|row| row.value.state.is_open() && row.value.route == *route))
    }

    async fn list_deliveries(
        &self,
        state: DeliveryState,
        limit: usize,
    ) -> Result<Vec<Versioned<Delivery>>, StoreError> {
        let rows = self.rows.lock();
        Ok(rows.iter().filter(|row| row.value.state == state).take(limit).cloned().collect())
    }

    async fn update_delivery(
        &self,
        expected: Version,
        next: Versioned<Delivery>,
    ) -> Result<(), WriteError> {
        let mut rows = self.rows.lock();
        let row =
            rows.iter_mut().find(|row| row.value.key == next.value.key && row.version == expected);
        *row.ok_or(WriteError::Conflict)? = next;
        Ok(())
    }

    async fn prune_deliveries(
        &self,
        state: DeliveryState,
        age: Duration,
    ) -> Result<(), StoreError> {
        let cutoff = self.clock.now() - age;
        let is_old = |it: &Delivery| it.state == state && !state.is_open() && it.due_at < cutoff;
        self.rows.lock().retain(|row| !is_old(&row.value));
        Ok(())
    }
}
