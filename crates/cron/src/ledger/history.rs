//! Each job's history is a ring of records that expire.

use std::time::Duration;

use cheliped_protocol::wire::CronRunLogEntry;
use cheliped_store::{RecordWrite, StoreError, Table};
use serde::{Deserialize, Serialize};

use super::{Ledger, encode};

/// The namespace. Keys start with the job's id and a slash.
pub(crate) const RUNS: &str = "cron-runs";
const MAX_PER_JOB: u64 = 2000;
const KEPT: Duration = Duration::from_hours(7 * 24);

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Logged {
    /// Its place among the job's entries, which holds whatever the clock did.
    pub(crate) number: u64,
    pub(crate) agent_id: Option<String>,
    /// The session that the job worked for, as the job named it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) home: Option<String>,
    pub(crate) entry: CronRunLogEntry,
}

impl Ledger {
    pub(crate) fn history(&self) -> Table<Logged> {
        Table::new(self.records.clone(), RUNS).expiring(KEPT)
    }

    pub(super) async fn log(&self, logged: &Logged) -> Result<RecordWrite, StoreError> {
        let key = format!("{}/{:04}", logged.entry.job_id, logged.number % MAX_PER_JOB);
        let mut write = self.overwrite(RUNS, &key, Some(encode(logged)?)).await?;
        write.ttl = Some(KEPT);
        Ok(write)
    }
}
