//! `cron.*` and the `cron` event, whose types belong to the scheduler.

use cheliped_cron::CronError;
pub use cheliped_cron::{
    CronAction, CronAddParams, CronAgentTurn, CronAgentTurnPatch, CronAlertMode, CronAlertSetting,
    CronAt, CronAutoDisabled, CronCommand, CronCommandPatch, CronCompletion, CronDelivery,
    CronDeliveryMode, CronDeliveryPatch, CronDeliveryStatus, CronDestination, CronDestinationPatch,
    CronDiagnostic, CronDiagnostics, CronDisableReason, CronEnabledFilter, CronErrorReason,
    CronEvent, CronEvery, CronExpression, CronFailureAlert, CronFailureAlertPatch, CronGetParams,
    CronJob, CronJobState, CronList, CronListParams, CronNotRun, CronOwner, CronPage, CronPatch,
    CronPayload, CronPayloadPatch, CronRemoveParams, CronRemoved, CronRun, CronRunLogEntry,
    CronRunMode, CronRunParams, CronRunResult, CronRunStatus, CronRuns, CronRunsParams,
    CronRunsScope, CronSchedule, CronScratch, CronScratchConflict, CronScratchGetParams,
    CronScratchSetParams, CronScratchSetResult, CronScratchState, CronScratchWritten,
    CronSessionTarget, CronSortDirection, CronSortKey, CronStatePatch, CronStatus,
    CronStatusFilter, CronStatusParams, CronSystemEvent, CronSystemEventPatch, CronThreadId,
    CronUpdateParams, CronUsage,
};

use super::{DetailCode, Error, ErrorDetails};

impl From<CronError> for Error {
    fn from(error: CronError) -> Self {
        let message = error.to_string();
        let about = |id: String, code: DetailCode| ErrorDetails::new().code(code).job_id(id);
        match error {
            CronError::Invalid(_) => Self::invalid(message),
            CronError::NotFound(id) => {
                Self::invalid(message).with(about(id, DetailCode::CronJobNotFound))
            }
            CronError::Changed(id) => {
                Self::invalid(message).with(about(id, DetailCode::CronJobChanged))
            }
            _ => Self::unavailable(message),
        }
    }
}
