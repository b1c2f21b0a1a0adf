use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The idempotency key of a run: `<source>:<id>`. One key is one run.
///
/// The id should derive from the run's cause (a client's key, a job and its slot), so that
/// whoever repeats the request after a crash arrives at the same key.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RunKey(Arc<str>);

impl RunKey {
    /// The key for `id` among the runs of `source`, a short name without a colon.
    pub fn new(source: &str, id: &str) -> Self {
        Self(format!("{source}:{id}").into())
    }

    /// What kind of thing asked for the run.
    pub fn source(&self) -> &str {
        self.0.split_once(':').map_or("", |(source, _)| source)
    }

    /// The `runId` that clients see.
    pub fn id(&self) -> &str {
        self.0.split_once(':').map_or(&self.0, |(_, id)| id)
    }

    /// The whole key.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for RunKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

record! {
    /// The right to work on a run. Each claim raises the token, which voids the leases before it.
    pub struct Lease {
        /// The run.
        run: RunKey,
        /// The fencing token.
        token: u64,
    }
}
