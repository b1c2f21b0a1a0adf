//! Both responses come from the stored run alone, so a repeat gets the same after any restart.

use cheliped_admission::{Ending, Outcome, Run};
use cheliped_protocol::wire::{
    AgentMeta, AgentResponse, AgentResult, DeliveryStatus, Error, Payload, RunMeta, RunStatus,
    RunUsage,
};

use super::routing::ONE_OFF;
use crate::channels::delivery_status;
use crate::core::Core;
use crate::methods::send::await_delivery;
use crate::methods::submit::Submitted;
use crate::methods::wait;
use crate::present;

pub(crate) async fn first(core: &Core, submitted: Submitted) -> Result<AgentResponse, Error> {
    let status = if matches!(submitted, Submitted::New(_)) {
        RunStatus::Accepted
    } else {
        RunStatus::InFlight
    };
    let run = submitted.into_run()?;
    match run.ending() {
        Some(ending) => last(core, &run, ending).await,
        None => Ok(AgentResponse::new(run.key().id(), status)
            .session_key(
                (!run.session.rest().starts_with(ONE_OFF))
                    .then(|| run.session.wire_name().to_owned()),
            )
            .agent_id(run.session.agent().to_owned())
            .accepted_at(run.accepted_at)),
    }
}

/// Waits for the response that follows `accepted`.
#[cfg(feature = "server")]
pub(crate) async fn second(
    core: &Core,
    caller: &crate::caller::Caller,
    run_id: &str,
) -> Result<AgentResponse, Error> {
    let key = cheliped_types::RunKey::new(crate::methods::AGENT, run_id);
    let (run, ending) = wait::ended(core, caller, &key).await?;
    last(core, &run, &ending).await
}

async fn last(core: &Core, run: &Run, ending: &Ending) -> Result<AgentResponse, Error> {
    let mut payloads: Vec<_> = ending
        .reply
        .iter()
        .flat_map(|reply| {
            let mut files = reply.media.iter().filter_map(present::address);
            let first = Payload::new(present::shown(run, &reply.text), files.next())
                .is_error(reply.is_error);
            let first =
                Some(first).filter(|first| !first.text.is_empty() || first.media_url.is_some());
            first.into_iter().chain(files.map(|address| Payload::new("", address)))
        })
        .collect();
    let response = match &ending.outcome {
        Outcome::Ok => AgentResponse::new(run.key().id(), RunStatus::Ok)
            .summary("completed".to_owned())
            .stop_reason(ending.cut_by().map(|reason| reason.to_string())),
        Outcome::Error(failure) => return Err(wait::failed(run, failure)),
        stopped => {
            if !matches!(stopped, Outcome::Aborted(_)) {
                payloads.extend(
                    stopped.problem().map(|problem| Payload::new(problem, None).is_error(true)),
                );
            }
            let started = run.started_at.is_some();
            AgentResponse::new(run.key().id(), RunStatus::Timeout)
                .summary("aborted".to_owned())
                .stop_reason(present::stop_reason(stopped))
                .timeout_phase(if started { "provider" } else { "queue" }.to_owned())
                .provider_started(started)
        }
    };

    let (by, usage) = (present::resolved(ending.model.clone()), ending.usage);
    let agent = AgentMeta::new()
        .session_id(run.session_id.clone())
        .usage(by.model.is_some().then(|| {
            RunUsage::new(usage.input, usage.output, usage.total()).cost_usd(usage.dollars())
        }))
        .provider(by.model_provider)
        .model(by.model);
    let duration_ms = ending.at.millis_since(run.started_at.unwrap_or(ending.at));
    let delivery = match (&run.request.undeliverable, &run.request.deliver_to) {
        (Some(reason), _) => {
            Some(DeliveryStatus::new(true, false, "failed", false).reason(reason.clone()))
        }
        (_, Some(_)) => Some(delivery_status(
            await_delivery(core, &run.request.delivery_key(0)).await?.as_ref(),
        )),
        (None, None) => None,
    };
    let result =
        AgentResult::new(payloads, RunMeta::new(duration_ms, ending.outcome != Outcome::Ok, agent));
    Ok(response.result(result.delivery_status(delivery)))
}
