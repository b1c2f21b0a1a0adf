//! `cron.*`, which the scheduler answers.

use cheliped_cron::CronError;
use cheliped_protocol::wire::{self, Error, Method};

use super::{Handler, store_failed};
use crate::caller::Caller;
use crate::core::Core;

pub(crate) fn refused(error: CronError) -> Error {
    match error {
        CronError::Store(error) => store_failed(error),
        other => other.into(),
    }
}

macro_rules! forward {
    ($($params:ty => $method:ident,)*) => {$(
        impl Handler for $params {
            async fn handle(self, core: &Core, _: &Caller) -> Result<<Self as Method>::Output, Error> {
                core.scheduler.$method(self).await.map_err(refused)
            }
        }
    )*};
}

forward! {
    wire::CronStatusParams => status,
    wire::CronListParams => list,
    wire::CronGetParams => get,
        wire::CronAddParams => add,
    wire::CronUpdateParams => update,
    wire::CronRemoveParams => remove,
    wire::CronRunParams => run,
    wire::CronScratchGetParams => scratch,
    wire::CronScratchSetParams => set_scratch,
}

impl Handler for wire::CronRunsParams {
    /// A history outlives its job, so an id is unknown only if it has neither.
    async fn handle(self, core: &Core, _: &Caller) -> Result<wire::CronRuns, Error> {
        let runs = async |params| core.scheduler.runs(params).await.map_err(refused);
        if let Some(id) = self.id.clone()
            && let Err(unknown @ CronError::NotFound(_)) =
                core.scheduler.get(wire::CronGetParams::new(&id)).await
            && runs(Self::new().id(id).limit(1)).await?.entries.is_empty()
        {
            return Err(unknown.into());
        }
        runs(self).await
    }
}
