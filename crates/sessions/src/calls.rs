//! The keys of tool calls, which the ledger and a worker each derive from the transcript.

use cheliped_store::digest::digest;
use cheliped_types::{CallKey, RunKey};

/// The key of call number `index` of the response that `run` has stored at `position`.
///
/// A run's key can come back after the run is forgotten, so `salt` has to tell such runs apart.
pub fn call_key(run: &RunKey, salt: &str, position: u64, index: usize) -> CallKey {
    let place = format!("{position}.{index}");
    CallKey::new(run, &digest(&[run.as_str(), salt, &place], 12))
}
