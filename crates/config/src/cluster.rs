//! The section `cluster`.

use std::num::NonZeroU64;
use std::time::Duration;

use cheliped_admission::LedgerConfig;
use serde::Deserialize;

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub(crate) struct ClusterSection {
    lease_seconds: Option<NonZeroU64>,
}

impl ClusterSection {
    pub(crate) fn apply(self, ledger: &mut LedgerConfig) {
        if let Some(seconds) = self.lease_seconds {
            ledger.lease = Duration::from_secs(seconds.get().min(3600));
            ledger.poll = ledger.poll.min(ledger.lease / 4);
        }
    }
}
