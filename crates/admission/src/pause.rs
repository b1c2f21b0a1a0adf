//! The times in which a started run stood still.

use cheliped_types::{Timestamp, record, words};

record! {
    /// The time between two attempts at a run.
    #[derive(Copy)]
    pub struct Pause {
        /// Why the earlier attempt ended.
        cause: PauseCause,
        /// When it ended. After a crash, that is when it last renewed its lease.
        from: Timestamp,
        /// When the run went on.
        until: Timestamp,
    }
}

words! {
    /// Why a run stood still.
    pub enum PauseCause {
        /// It waited for an approval or a deferred result.
        Parked = "parked",
        /// It waited for a provider to come back.
        Outage = "outage",
        /// Its node died, or lost its lease.
        Crash = "crash",
        /// Its node shut down, or gave it back after an error.
        Handover = "handover",
    }
}
