use std::any::Any;

use async_trait::async_trait;
use cheliped_sessions::SessionKey;
use cheliped_store::BoxError;

/// Something that runs for as long as the gateway does.
///
/// Services start in order before the first turn, and stop once, in reverse. One that fails, panics
/// or takes 30 seconds is named in the log and skipped.
#[async_trait]
pub trait Service: Any + Send + Sync {
    /// Takes over whatever of `predecessor` should outlive a reload, such as a connection whose
    /// settings have not changed.
    ///
    /// Before [`start`](Self::start), this is called with each service of the configuration that
    /// is being replaced, so downcast it to `Self`. The predecessor is stopped once its last turn
    /// has ended, and must then leave alone what has been taken over. By default nothing is.
    fn succeed(&self, _predecessor: &dyn Any) {}

    /// Starts the service, and returns.
    async fn start(&self) -> Result<(), BoxError> {
        Ok(())
    }

    /// Ends the service's work for `session`, which is being erased, and forgets what it holds of it.
    async fn erase(&self, _session: &SessionKey) -> Result<(), BoxError> {
        Ok(())
    }

    /// Stops the service. Not called if the gateway is dropped without a shutdown.
    async fn stop(&self) -> Result<(), BoxError>;
}
