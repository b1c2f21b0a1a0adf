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
    wire::CronRunsParams => runs,
    wire::CronAddParams => add,
    wire::CronUpdateParams => update,
    wire::CronRemoveParams => remove,
    wire::CronRunParams => run,
    wire::CronScratchGetParams => scratch,
    wire::CronScratchSetParams => set_scratch,
}
