//! A runner for jobs whose payload is a type of the application's.

use std::marker::PhantomData;

use async_trait::async_trait;
use cheliped_store::StoreError;
use cheliped_types::FailureKind;
use serde::de::DeserializeOwned;

use crate::{CronJob, JobRunner, Report, Slot};

/// A [`JobRunner`] that calls `run` with each slot and the value that was given to
/// [`CronPayload::custom`](crate::CronPayload::custom). For several kinds of job, make `T` an enum.
///
/// The scheduler then refuses to add a job whose payload is not a `T`. If a stored payload is no
/// longer a `T`, its run is recorded as failed and `run` is not called.
///
/// ```
/// use std::sync::Arc;
/// use std::time::Duration;
/// use cheliped_cron::{CronAddParams, CronPayload, Report, Scheduler, schedule, typed_runner};
/// use cheliped_store::MemoryRecords;
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Backup {
///     folder: String,
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), cheliped_cron::CronError> {
/// let runner = typed_runner(|_slot, backup: Backup| async move {
///     Report::ok().summary(format!("Copied {}", backup.folder))
/// });
/// let scheduler = Scheduler::builder(Arc::new(MemoryRecords::default()), runner).start();
///
/// let hourly = schedule::every(Duration::from_secs(3600));
/// let payload = CronPayload::custom(&Backup { folder: "photos".into() })?;
/// scheduler.add(CronAddParams::new("backup", hourly, payload)).await?;
/// # Ok(())
/// # }
/// ```
pub fn typed_runner<T, F, Run>(run: F) -> impl JobRunner
where
    T: DeserializeOwned + Send + 'static,
    F: Fn(Slot, T) -> Run + Send + Sync + 'static,
    Run: Future<Output = Report> + Send,
{
    TypedRunner { run, payload: PhantomData }
}

struct TypedRunner<T, F> {
    run: F,
    payload: PhantomData<fn(T)>,
}

#[async_trait]
impl<T, F, Run> JobRunner for TypedRunner<T, F>
where
    T: DeserializeOwned + Send + 'static,
    F: Fn(Slot, T) -> Run + Send + Sync + 'static,
    Run: Future<Output = Report> + Send,
{
    async fn run(&self, slot: Slot) -> Result<Report, StoreError> {
        Ok(match slot.job.payload.decode() {
            Ok(payload) => (self.run)(slot, payload).await,
            Err(error) => Report::failed(FailureKind::Unknown, error.to_string()),
        })
    }

    async fn vet(&self, job: &CronJob) -> Result<(), String> {
        job.payload.decode::<T>().map(drop).map_err(|error| error.to_string())
    }
}
