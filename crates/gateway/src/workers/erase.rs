//! Erasing what the store holds of a session's remote turns.

use cheliped_store::{StoreError, Table};

use super::{HOMES, JOBS, Job};
use crate::core::Shared;
use crate::erase::Scope;

/// Deletes the jobs of the runs in `scope`, also if workers have since been taken out of the config.
pub(crate) async fn erase(shared: &Shared, scope: &Scope) -> Result<(), StoreError> {
    let jobs = Table::<Job>::new(shared.store.clone(), JOBS);
    for (id, _) in jobs.find(|job| scope.has_run(&job.lease.run)).await? {
        jobs.remove(&id).await?;
    }
    let homes = Table::<String>::new(shared.store.clone(), HOMES);
    for session in scope.sessions() {
        homes.remove(session.as_str()).await?;
    }
    Ok(())
}
