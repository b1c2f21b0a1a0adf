//! The run that a stream reads, and the cursors into it.

use std::sync::Arc;

use cheliped_agents::{Error, Missing};
use cheliped_sessions::SessionKey;
use cheliped_store::digest::digest;
use cheliped_types::{RunKey, Timestamp};

use crate::Node;
use crate::feeds::Epoch;

pub(crate) struct Source {
    pub(crate) node: Arc<dyn Node>,
    pub(crate) key: RunKey,
    pub(crate) session: SessionKey,
    /// Tells the run from an earlier one with its key.
    pub(crate) accepted_at: Timestamp,
}

/// What a reader has been sent.
#[derive(Clone, Copy, Default)]
pub(crate) struct Place {
    /// The position after its last message.
    pub(super) next: u64,
    /// The response that its draft is from.
    pub(super) epoch: Epoch,
    /// The length of its draft, in bytes.
    pub(super) draft: usize,
}

impl Source {
    pub(crate) async fn run(&self) -> Result<cheliped_admission::Run, Error> {
        let run = self.node.services().sessions.store.run(&self.key).await?;
        let run = run.filter(|run| run.accepted_at == self.accepted_at && !run.is_erased);
        run.ok_or(Error::NotFound(Missing::Run))
    }

    /// The checksum makes a cursor of another run, or one that was cut short, an error.
    pub(super) fn cursor_of(&self, Place { next, epoch, draft }: Place) -> String {
        let place = format!("{next}.{}.{}.{draft}", epoch.token, epoch.response);
        let accepted_at = self.accepted_at.as_millis().to_string();
        format!("{place}.{}", digest(&[self.key.as_str(), &accepted_at, &place], 6))
    }

    pub(crate) fn place_of(&self, cursor: &str) -> Result<Place, Error> {
        let read = || {
            let mut numbers = cursor.split('.').map(|number| number.parse::<u64>().ok());
            let next = numbers.next()??;
            let epoch = Epoch { token: numbers.next()??, response: numbers.next()?? };
            Some(Place { next, epoch, draft: numbers.next()??.try_into().ok()? })
        };
        let place = read().filter(|&place| self.cursor_of(place) == cursor);
        place.ok_or(Error::NotFound(Missing::Cursor))
    }
}
