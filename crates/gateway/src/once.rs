//! Steps that are taken again after a crash, or by several nodes at once.

use cheliped_admission::{Draft, LedgerError};
use cheliped_protocol::wire::Error;
use cheliped_sessions::SessionKey;

use crate::core::Core;
use crate::methods::Refusal;

/// Makes `change`, unless the key of the run that it adds shows that it has been made.
pub(crate) async fn once<T>(
    core: &Core,
    session: &SessionKey,
    change: impl FnMut(&mut Draft) -> Result<T, LedgerError>,
) -> Result<(), Error> {
    match core.ledger.transact(session, change).await {
        Ok(_) | Err(LedgerError::Taken(_)) => Ok(()),
        Err(error) => Err(Refusal::from(error).into()),
    }
}
