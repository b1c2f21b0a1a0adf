//! The scheduler's types on the wire.

use cheliped_cron::CronError;
use cheliped_protocol::wire::{self, CronAddParams, CronUpdateParams};
use serde_json::{from_value, json};

#[test]
fn an_error_about_a_job_names_the_job_and_the_cause() {
    for (error, code) in [
        (CronError::NotFound("a".into()), "CRON_JOB_NOT_FOUND"),
        (CronError::Changed("a".into()), "CRON_JOB_CHANGED"),
    ] {
        let error = json!(wire::Error::from(error));
        assert_eq!(error["code"], "INVALID_REQUEST");
        assert_eq!(error["details"], json!({"code": code, "jobId": "a"}));
    }
}

#[test]
fn a_client_cannot_send_a_custom_payload() {
    let payload = json!({"kind": "custom", "data": 1});
    let add = json!({"schedule": {"kind": "every", "everyMs": 1000}, "payload": payload});
    let update = json!({"id": "a", "patch": {"payload": payload}});
    for error in [
        from_value::<CronAddParams>(add).unwrap_err(),
        from_value::<CronUpdateParams>(update).unwrap_err(),
    ] {
        assert!(error.to_string().starts_with("unknown variant `custom`"), "{error}");
    }
}
