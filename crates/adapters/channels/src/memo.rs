//! What a platform has told us about its people and rooms.

use std::collections::HashMap;

use parking_lot::Mutex;

const CAPACITY: usize = 4096;

/// Answers by id. When it is full it starts afresh, since each can be asked for again.
#[derive(Debug)]
pub(crate) struct Memo<T>(Mutex<HashMap<String, T>>);

impl<T: Clone> Memo<T> {
    pub(crate) fn new() -> Self {
        Self(Mutex::default())
    }

    pub(crate) fn insert(&self, id: &str, value: T) {
        let mut known = self.0.lock();
        if known.len() >= CAPACITY {
            known.clear();
        }
        known.insert(id.into(), value);
    }

    /// The answer for `id`. Only if there is none is `ask` awaited.
    pub(crate) async fn get_or<E>(
        &self,
        id: &str,
        ask: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        if let Some(known) = self.0.lock().get(id) {
            return Ok(known.clone());
        }
        ask.await.inspect(|value| self.insert(id, value.clone()))
    }
}
