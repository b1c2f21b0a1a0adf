use std::sync::Arc;

use cheliped_agents::Services;
use tokio_util::sync::CancellationToken;

use crate::Feeds;

/// The running node behind the handles. Each handle keeps it alive.
pub trait Node: Send + Sync + 'static {
    /// The services of the configuration that is in force.
    fn services(&self) -> Arc<Services>;

    /// The feeds that observe this node's runs.
    fn feeds(&self) -> &Feeds;

    /// Fires once the node has shut down, so that waits give up.
    fn closing(&self) -> &CancellationToken;
}
