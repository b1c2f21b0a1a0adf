//! `cron.*`, which the scheduler answers.

use async_trait::async_trait;
use cheliped_agents::Error;
use cheliped_cron::CronError;
use cheliped_protocol::wire::{self, Method};

use super::Handle;
use crate::caller::Caller;

pub(crate) struct CronMethods {
    pub(super) scheduler: cheliped_cron::Scheduler,
}

macro_rules! forward {
    ($($params:ty => $method:ident,)*) => {$(
        #[async_trait]
        impl Handle<$params> for CronMethods {
            async fn handle(
                &self,
                params: $params,
                _: &Caller,
            ) -> Result<<$params as Method>::Output, Error> {
                Ok(self.scheduler.$method(params).await?)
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

#[async_trait]
impl Handle<wire::CronRunsParams> for CronMethods {
    /// A history outlives its job, so an id is unknown only if it has neither.
    async fn handle(
        &self,
        params: wire::CronRunsParams,
        _: &Caller,
    ) -> Result<wire::CronRuns, Error> {
        let scheduler = &self.scheduler;
        if let Some(id) = params.id.clone()
            && let Err(unknown @ CronError::NotFound(_)) =
                scheduler.get(wire::CronGetParams::new(&id)).await
            && scheduler.runs(wire::CronRunsParams::new().id(id).limit(1)).await?.entries.is_empty()
        {
            return Err(unknown.into());
        }
        Ok(scheduler.runs(params).await?)
    }
}
