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
    /// The key for `id` among the runs of `source`: a [`RunSource`], or a short name of your own
    /// without a colon.
    pub fn new(source: impl AsRef<str>, id: &str) -> Self {
        Self(format!("{}:{id}", source.as_ref()).into())
    }

    /// Which part of a gateway asked for the run. `None` if the source is one of your own.
    pub fn kind(&self) -> Option<RunSource> {
        RunSource::ALL.iter().copied().find(|source| source.as_str() == self.source())
    }

    /// The name of the run's source, which is what stores index.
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

words! {
    /// The parts of a gateway that start runs. Each has a range of keys to itself.
    pub enum RunSource {
        /// A client's chat window.
        Chat = "chat",
        /// The embedding application, or a client's `agent` request.
        Agent = "agent",
        /// A user of a tenant.
        User = "user",
        /// A message on a chat channel.
        Channel = "channel",
        /// A scheduled job.
        Cron = "cron",
        /// A heartbeat.
        Heartbeat = "heartbeat",
        /// A sub-agent or a background call, whose result is owed to a parent.
        Task = "task",
        /// The result of a task, or a notice, on its way to a conversation.
        Announce = "announce",
        /// A request to compact a conversation.
        Compact = "compact",
        /// The memory flush of a conversation that has been reset.
        Flush = "flush",
        /// A run that only adds to a conversation what its agent has said elsewhere.
        Said = "said",
        /// A run that stands for the unfinished work of an erase.
        Erase = "erase",
    }
}

impl AsRef<str> for RunSource {
    fn as_ref(&self) -> &str {
        self.as_str()
    }
}

record! {
    /// The right to work on a run. Each claim raises the token, which voids all earlier leases.
    pub struct Lease {
        /// The run that the lease is for.
        run: RunKey,
        /// The fencing token. A write under an older token is refused.
        token: u64,
    }
}
