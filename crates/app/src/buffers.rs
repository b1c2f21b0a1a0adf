//! One bound on what all connections together make the node hold: input that has partly arrived,
//! and output that has not been read. Beyond it, the connection that holds the most is closed.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use futures::{Stream, StreamExt};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

/// Room for the most that one connection may hold in both directions.
const MAX_BYTES: usize = 80 << 20;

/// The bound on what a node holds for its clients, which is 80 MiB. Clones share it.
#[derive(Debug, Clone, Default)]
pub struct Buffers(Arc<Mutex<Holdings>>);

#[derive(Debug, Default)]
struct Holdings {
    total: usize,
    last_id: u64,
    /// The bytes of each connection that has not been evicted.
    holders: HashMap<u64, (usize, CancellationToken)>,
}

/// One connection's part of the [`Buffers`], until it is dropped.
#[derive(Debug)]
#[non_exhaustive]
pub struct Share {
    buffers: Buffers,
    id: u64,
    /// Cancelled when the connection has to give up all that it holds.
    pub evicted: CancellationToken,
}

impl Buffers {
    /// A share for one more connection, which holds nothing yet.
    pub fn share(&self) -> Share {
        let (mut all, evicted) = (self.0.lock(), CancellationToken::new());
        all.last_id += 1;
        let id = all.last_id;
        all.holders.insert(id, (0, evicted.clone()));
        Share { buffers: self.clone(), id, evicted }
    }

    /// Reads a body, unless it breaks off, has more than `max_bytes`, or is evicted.
    pub async fn read<E>(
        &self,
        mut chunks: impl Stream<Item = Result<Bytes, E>> + Unpin,
        max_bytes: usize,
    ) -> Option<Vec<u8>> {
        let share = self.share();
        let read = async {
            let mut bytes = Vec::new();
            while let Some(chunk) = chunks.next().await {
                let chunk = chunk.ok().filter(|chunk| bytes.len() + chunk.len() <= max_bytes)?;
                share.take(chunk.len());
                bytes.extend_from_slice(&chunk);
            }
            Some(bytes)
        };
        share.evicted.run_until_cancelled(read).await?
    }
}

impl Holdings {
    fn remove(&mut self, id: u64) -> Option<CancellationToken> {
        let (bytes, evicted) = self.holders.remove(&id)?;
        self.total -= bytes;
        Some(evicted)
    }
}

impl Share {
    /// Counts `bytes` more as held. Past the bound, whoever holds the most is evicted.
    pub fn take(&self, bytes: usize) {
        let all = &mut *self.buffers.0.lock();
        let Some((held, _)) = all.holders.get_mut(&self.id) else { return };
        *held += bytes;
        all.total += bytes;
        while all.total > MAX_BYTES
            && let Some((&largest, _)) = all.holders.iter().max_by_key(|(_, (held, _))| *held)
            && let Some(evicted) = all.remove(largest)
        {
            evicted.cancel();
        }
    }

    /// Counts `bytes` less as held.
    pub fn give_back(&self, bytes: usize) {
        let all = &mut *self.buffers.0.lock();
        let Some((held, _)) = all.holders.get_mut(&self.id) else { return };
        let bytes = bytes.min(*held);
        *held -= bytes;
        all.total -= bytes;
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.buffers.0.lock().remove(self.id);
    }
}
