//! Scheduled jobs.

use std::collections::BTreeMap;
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use cheliped_cron::AdoptedJob;
use cheliped_protocol::wire::CronAddParams;
use cheliped_store::BoxError;
use cheliped_types::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use crate::database::Database;
use crate::disk::read_json;
use crate::found::Found;
use crate::{ImportError, Kind, Line, Outcome};

/// The declaration keys of the jobs that OpenClaw gives itself.
const OWN: [&str; 3] = ["heartbeat:", "memory-core:", "skill-collection-review:"];
/// The keys that say how a job came about or has fared. Any other key that we lack might change
/// what it does, and keeps it out.
const RECORDS: [&str; 7] = [
    "configRevision",
    "createdActor",
    "createdAtMs",
    "scheduledToolPolicy",
    "state",
    "toolsAllowProvenance",
    "updatedAtMs",
];
const CHANNELS: [&str; 6] = ["discord", "last", "matrix", "slack", "telegram", "webhook"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Job {
    #[serde(alias = "jobId")]
    id: String,
    declaration_key: Option<String>,
    #[serde(flatten)]
    definition: Map<String, Value>,
}

#[derive(Deserialize, Default)]
struct JobsFile {
    jobs: Vec<Value>,
}

pub(crate) fn in_database(database: &Database, now: Timestamp) -> Result<Vec<Found>, BoxError> {
    let pairs = |query| database.select(query, [], |row| Ok((row.get(0)?, row.get(1)?)));
    let notes: BTreeMap<String, String> =
        pairs(["job_id, content", "cron_job_scratch", "WHERE content IS NOT NULL"])?
            .into_iter()
            .collect();
    let jobs = pairs(["job_id, job_json", "cron_jobs", "ORDER BY sort_order"])?.into_iter();
    Ok(jobs
        .flat_map(|(id, job)| read(&id, serde_json::from_str(&job), notes.get(&id), now))
        .collect())
}

pub(crate) fn in_file(path: &Path, now: Timestamp) -> Result<Vec<Found>, ImportError> {
    let jobs = (1..).zip(read_json::<JobsFile>(path)?.unwrap_or_default().jobs);
    Ok(jobs
        .flat_map(|(n, job)| read(&format!("number {n}"), serde_json::from_value(job), None, now))
        .collect())
}

/// `place` names a job that cannot be read.
fn read(
    place: &str,
    job: serde_json::Result<Job>,
    notes: Option<&String>,
    now: Timestamp,
) -> Vec<Found> {
    let Job { id, declaration_key, mut definition, .. } = match job {
        Ok(job) => job,
        Err(error) => {
            return vec![Found::left_out(Kind::Job, place, format!("it cannot be read: {error}"))];
        }
    };
    let name = definition.get("name").and_then(Value::as_str).unwrap_or(&id).to_owned();
    if let Some(key) = declaration_key.filter(|key| OWN.iter().any(|own| key.starts_with(own))) {
        return match key.strip_prefix("heartbeat:") {
            Some(agent) => {
                let checklist =
                    notes.map(|text| Found::Checklist { agent: agent.into(), text: text.clone() });
                let why = "here the heartbeat follows the config, and needs no job";
                checklist.into_iter().chain([Found::left_out(Kind::Job, name, why)]).collect()
            }
            None => {
                vec![Found::left_out(Kind::Job, name, "it serves a feature of OpenClaw itself")]
            }
        };
    }

    definition.retain(|key, _| !RECORDS.contains(&key.as_str()));
    if let Some(Value::Object(payload)) = definition.get_mut("payload")
        && payload.remove("toolsAllowIsDefault") == Some(true.into())
        && payload.get("kind").is_some_and(|kind| kind == "systemEvent")
    {
        payload.remove("toolsAllow");
    }
    let definition = Value::Object(definition);
    let stamp = fingerprint(&definition, notes);
    let adopt = || -> Result<_, BoxError> {
        let params: CronAddParams =
            serde_path_to_error::deserialize(&definition).map_err(|error| {
                let error = error.to_string();
                error.split(", expected ").next().unwrap_or_default().to_owned()
            })?;
        let channel = params.delivery.as_ref().and_then(|delivery| delivery.channel.clone());
        Ok((AdoptedJob::new(&id, params, notes.map(String::as_str), now)?, channel))
    };
    match adopt() {
        Ok((job, channel)) => {
            let note = channel.filter(|it| !CHANNELS.contains(&it.as_str())).map(|channel| {
                let detail = format!(
                    "it reports to {channel}, which is not supported; give it another chat"
                );
                Found::Line(Line::new(Kind::Job, Outcome::Note, &name, detail))
            });
            [Found::Job { id, name, stamp, job: Box::new(job) }].into_iter().chain(note).collect()
        }
        Err(error) => {
            vec![Found::left_out(Kind::Job, name, format!("it is not supported: {error}"))]
        }
    }
}

/// Changes when the job or its notes do.
fn fingerprint(definition: &Value, notes: Option<&String>) -> String {
    let hash = Sha256::digest(serde_json::json!([definition, notes]).to_string());
    BASE64_STANDARD.encode(hash)
}
