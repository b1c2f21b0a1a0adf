//! The `cron` tool. A session sees only the jobs that it has made, a guest only their own, and a
//! job can do only what its creator could.

use cheliped_cron::{
    Authority, CronAddParams, CronDeliveryMode, CronJob, CronListParams, CronPatch, CronPayload,
    CronPayloadPatch, CronRemoveParams, CronRunParams, CronRunsParams, CronSchedule,
    CronSessionTarget, CronUpdateParams, schedule,
};
use cheliped_types::TurnSpec;
use cheliped_worker::{ToolError, ToolOutput};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::{GatewayTool, Tools};
use crate::error::Error;
use crate::jobs;
use crate::tasks::CallingRun;

const MAX_JOBS: usize = 100;
/// The keys of a job that a model may set. The others choose an agent, a session or an address.
const OPEN_KEYS: [&str; 9] = [
    "name",
    "description",
    "enabled",
    "schedule",
    "payload",
    "sessionTarget",
    "wakeMode",
    "deleteAfterRun",
    "delivery",
];

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Cron {
    action: Action,
    #[serde(alias = "id")]
    job_id: Option<String>,
    /// {name, schedule, payload: {kind: "agentTurn", message}, enabled?}. schedule: {kind: "at", at: "20m" or "2027-01-05 09:00"}, {kind: "every", everyMs} or {kind: "cron", expr, tz?}
    #[serde(alias = "patch", default)]
    job: Map<String, Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    Add,
    #[serde(alias = "status")]
    List,
    Update,
    Remove,
    Run,
    Runs,
}

impl GatewayTool for Cron {
    const NAME: &str = "cron";
    const DESCRIPTION: &str =
        "Schedules reminders and recurring work. A job's answer comes to this chat.";

    async fn run(self, tools: &Tools, calling: &CallingRun<'_>) -> Result<ToolOutput, ToolError> {
        let scheduler = &tools.scheduler;
        let run = calling.attempt.run();
        let session = run.home().to_string();
        let authority = Authority::new()
            .principal(calling.principal.clone())
            .context(calling.spec.context.clone())
            .tools(calling.spec.tools.clone())
            .allowed_skills(run.request.spec.allowed_skills.clone())
            .route(run.request.lineage().find_map(|request| request.deliver_to.clone()))
            .session_key(session.clone())
            .runtime("built-in");
        let made_here = jobs_of(tools, &session).await?;
        let is_full = made_here.len() >= MAX_JOBS;
        let own = controlled(tools, calling, made_here).await?;
        let id = || {
            let job = own.iter().find(|job| Some(&job.id) == self.job_id.as_ref());
            job.map(|job| job.id.clone())
                .ok_or_else(|| ToolError::new("this session has no job with that jobId"))
        };
        let result = match self.action {
            Action::List => own.iter().map(|job| describe(tools, job)).collect(),
            Action::Add if is_full => {
                return Err(ToolError::new(format!(
                    "this session has {MAX_JOBS} jobs; remove some first"
                )));
            }
            Action::Add => {
                let job = self.new_job(tools, calling, &authority)?.session_key(session);
                describe(tools, &scheduler.add_as(job, authority).await?)
            }
            Action::Update => {
                // It keeps its chat, wherever it is edited from, and a guest's job stays the
                // guest's.
                let before = scheduler.authority(&id()?).await?;
                let creator = jobs::principal(&tools.access, calling.agent, &before).await?;
                let principal =
                    if creator.is_owner() { calling.principal.clone() } else { creator };
                let authority = authority.route(before.route).principal(principal);
                let update = CronUpdateParams::new(id()?, self.patch(tools, calling, &authority)?);
                describe(tools, &scheduler.update_as(update, authority).await?)
            }
            Action::Remove => {
                json!(scheduler.remove(CronRemoveParams::new(id()?)).await?)
            }
            Action::Run => json!(scheduler.run(CronRunParams::new(id()?)).await?),
            Action::Runs => {
                json!(scheduler.runs(CronRunsParams::new().id(id()?).limit(10)).await?.entries)
            }
        };
        Ok(result.to_string().into())
    }
}

impl Cron {
    fn read<T: DeserializeOwned>(
        job: Map<String, Value>,
        authority: &Authority,
    ) -> Result<T, ToolError> {
        if let Some(key) = job.keys().find(|key| !OPEN_KEYS.contains(&key.as_str())) {
            return Err(ToolError::new(format!("job.{key} cannot be set here")));
        }
        let own = authority.route.as_ref();
        let is_own = |(key, value): (&String, &Value)| match (key.as_str(), value.as_str()) {
            ("mode", mode) => mode != Some(CronDeliveryMode::Webhook.as_str()),
            ("channel", channel) => {
                channel == Some("last") || channel == own.map(|own| own.channel.as_str())
            }
            ("to", to) => to == own.and_then(|own| own.to.as_deref()),
            (key, _) => key == "bestEffort",
        };
        if !job.get("delivery").and_then(Value::as_object).into_iter().flatten().all(is_own) {
            return Err(ToolError::new(
                "a job's answer can go only to this chat; leave delivery out",
            ));
        }
        serde_json::from_value(job.into())
            .map_err(|error| ToolError::new(format!("invalid job: {error}")))
    }

    fn new_job(
        &self,
        tools: &Tools,
        calling: &CallingRun<'_>,
        authority: &Authority,
    ) -> Result<CronAddParams, ToolError> {
        let mut job: CronAddParams = Self::read(self.job.clone(), authority)?;
        localize(tools, &mut job.schedule)?;
        match (&job.payload, &job.session_target) {
            (CronPayload::Command(_), _) | (_, Some(CronSessionTarget::Session(_))) => {
                return Err(beyond());
            }
            (CronPayload::SystemEvent(_), _) if may_wake(calling) => {}
            (CronPayload::SystemEvent(event), _) => {
                job.payload = jobs::reminder_turn(&event.text).into();
                job.session_target = Some(CronSessionTarget::Current);
            }
            _ => _ = job.session_target.get_or_insert(CronSessionTarget::Current),
        }
        Ok(job)
    }

    fn patch(
        &self,
        tools: &Tools,
        calling: &CallingRun<'_>,
        authority: &Authority,
    ) -> Result<CronPatch, ToolError> {
        let mut patch: CronPatch = Self::read(self.job.clone(), authority)?;
        patch.schedule.iter_mut().try_for_each(|schedule| localize(tools, schedule))?;
        match (&patch.payload, &patch.session_target) {
            (Some(CronPayloadPatch::Command(_)), _)
            | (_, Some(CronSessionTarget::Session(_) | CronSessionTarget::Main)) => Err(beyond()),
            (Some(CronPayloadPatch::SystemEvent(_)), _) if !may_wake(calling) => {
                Err(ToolError::new("this turn may not change a reminder's text; add a new job"))
            }
            _ => Ok(patch),
        }
    }
}

/// Whether the caller may leave text for a heartbeat, which has the owner's authority and all of the
/// agent's tools.
fn may_wake(calling: &CallingRun<'_>) -> bool {
    let run = calling.attempt.run();
    calling.principal.is_owner()
        && run.request.spec.allowed_skills.is_none()
        && calling.spec.tools == calling.agent.spec(&TurnSpec::new(), None).tools
        && !run.home().is_disposable()
}

async fn jobs_of(tools: &Tools, session: &str) -> Result<Vec<CronJob>, Error> {
    let all = CronListParams::new().include_disabled(true).limit(MAX_JOBS);
    Ok(tools.scheduler.list_for(session, all).await?.jobs)
}

/// The session's `jobs` that the caller may see and change.
async fn controlled(
    tools: &Tools,
    calling: &CallingRun<'_>,
    mut jobs: Vec<CronJob>,
) -> Result<Vec<CronJob>, Error> {
    if calling.principal.is_owner() {
        return Ok(jobs);
    }
    // In format 1, guests made their jobs in the main session.
    let main = tools.settings.config.session.main_key(&calling.agent.id);
    if calling.principal.user().is_none() && main != *calling.attempt.run().home() {
        jobs.extend(jobs_of(tools, main.as_str()).await?);
    }
    let mut own = Vec::new();
    for job in jobs {
        let authority = tools.scheduler.authority(&job.id).await?;
        let creator = jobs::principal(&tools.access, calling.agent, &authority).await?;
        if calling.principal.controls(&creator) {
            own.push(job);
        }
    }
    Ok(own)
}

fn beyond() -> ToolError {
    ToolError::new("only an operator can schedule a command, or choose another session")
}

/// Reads the times of `schedule` as the user means them.
fn localize(tools: &Tools, schedule: &mut CronSchedule) -> Result<(), ToolError> {
    let zone = tools.settings.config.user_zone();
    match schedule {
        CronSchedule::At(once) => {
            let time = schedule::parse_time(&once.at, zone.iana_name(), tools.sessions.now())?;
            *schedule = schedule::at(time);
        }
        CronSchedule::Cron(expression) => {
            expression.tz = expression.tz.take().or(zone.iana_name().map(Into::into))
        }
        _ => {}
    }
    Ok(())
}

fn describe(tools: &Tools, job: &CronJob) -> Value {
    let next = job
        .state
        .next_run_at_ms
        .map(|at| cheliped_sessions::local_time(at, &tools.settings.config.user_zone()));
    json!({ "jobId": job.id, "name": job.name, "schedule": job.schedule, "payload": job.payload, "nextRun": next })
}
