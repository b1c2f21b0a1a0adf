//! Messages as notifications, which are text of under 8000 bytes.
//!
//! A batch is its messages' topics and payloads, each behind its length. It is cut into parts that
//! read `<node> <index> <count> <base64>`, and sent in one transaction, whose notifications
//! PostgreSQL delivers together and in order.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::{Buf, BufMut, Bytes};

use super::MAX_MESSAGE;

/// 7,800 bytes in base64, which leaves room for the numbers.
const PART: usize = 5850;
/// A batch takes no further message once it has this many bytes.
const FULL: usize = 256 << 10;
const MAX_BATCH: usize = FULL + MAX_MESSAGE + 2 * size_of::<u32>();

#[derive(Default)]
pub(super) struct Batch(Vec<u8>);

impl Batch {
    pub(super) fn push(&mut self, topic: &str, payload: &[u8]) {
        for field in [topic.as_bytes(), payload] {
            self.0.put_u32(field.len().try_into().unwrap_or(u32::MAX));
            self.0.put_slice(field);
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.0.len() >= FULL
    }

    /// The index also keeps PostgreSQL from folding equal parts into one.
    pub(super) fn into_parts(self, node: i64) -> Vec<String> {
        let count = self.0.len().div_ceil(PART);
        let parts = self.0.chunks(PART).map(|part| BASE64_STANDARD.encode(part)).enumerate();
        parts.map(|(index, part)| format!("{node} {index} {count} {part}")).collect()
    }
}

/// Puts other nodes' batches together again.
pub(super) struct Assembler {
    own_node: i64,
    /// The node and the index that the next part of the unfinished batch has.
    next: Option<(i64, usize)>,
    batch: Vec<u8>,
}

impl Assembler {
    pub(super) fn new(own_node: i64) -> Self {
        Self { own_node, next: None, batch: Vec::new() }
    }

    /// The messages that `part` completes. Whatever is not a part in its turn is passed over.
    pub(super) fn take(&mut self, part: &str) -> impl Iterator<Item = (String, Bytes)> + use<> {
        let mut batch = self.add(part).unwrap_or_default();
        std::iter::from_fn(move || {
            let topic = String::from_utf8(field(&mut batch)?.into()).ok()?;
            Some((topic, field(&mut batch)?))
        })
    }

    fn add(&mut self, part: &str) -> Option<Bytes> {
        let mut words = part.splitn(4, ' ');
        let node = words.next()?.parse().ok().filter(|node| *node != self.own_node)?;
        let index: usize = words.next()?.parse().ok()?;
        let count: usize = words.next()?.parse().ok()?;
        let expected = self.next.take();
        if index == 0 {
            self.batch.clear();
        } else if expected != Some((node, index)) || self.batch.len() > MAX_BATCH {
            return None;
        }
        BASE64_STANDARD.decode_vec(words.next()?, &mut self.batch).ok()?;
        if index + 1 < count {
            self.next = Some((node, index + 1));
            return None;
        }
        Some(std::mem::take(&mut self.batch).into())
    }
}

fn field(batch: &mut Bytes) -> Option<Bytes> {
    let length = batch.try_get_u32().ok()?.try_into().ok()?;
    (length <= batch.len()).then(|| batch.split_to(length))
}
