//! Both responses come from the stored run alone, so a repeat gets the same after any restart.

use cheliped_admission::{Ending, Outcome, Run};
use cheliped_agents::{Error, Submitted};
use cheliped_delivery::{Delivery, DeliveryState};
use cheliped_protocol::wire::{
    AgentMeta, AgentResponse, AgentResult, DeliveryStatus, Payload, RunMeta, RunStatus, RunUsage,
};
use cheliped_sessions::SessionKind;
#[cfg(feature = "server")]
use cheliped_types::{RunKey, RunSource};

use super::AgentMethods;
#[cfg(feature = "server")]
use crate::methods::wait;
use crate::present;

impl AgentMethods {
    pub(crate) async fn first_response(
        &self,
        submitted: Submitted,
    ) -> Result<AgentResponse, Error> {
        let status = if matches!(submitted, Submitted::New(_)) {
            RunStatus::Accepted
        } else {
            RunStatus::InFlight
        };
        let run = submitted.into_run()?;
        match run.ending() {
            Some(ending) => self.last(&run, ending).await,
            None => Ok(AgentResponse::new(run.key().id(), status)
                .session_key(
                    (run.session.kind() != SessionKind::OneOff)
                        .then(|| run.session.wire_name().to_owned()),
                )
                .agent_id(run.session.agent())
                .accepted_at(run.accepted_at)),
        }
    }

    /// Waits for the response that follows `accepted`.
    #[cfg(feature = "server")]
    pub(crate) async fn second_response(
        &self,
        caller: &crate::caller::Caller,
        run_id: &str,
    ) -> Result<AgentResponse, Error> {
        let key = RunKey::new(RunSource::Agent, run_id);
        let (run, ending) = wait::ended(&self.sessions.ledger, caller, &key).await?;
        self.last(&run, &ending).await
    }

    async fn last(&self, run: &Run, ending: &Ending) -> Result<AgentResponse, Error> {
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
                .summary("completed")
                .stop_reason(ending.cut_by().map(|reason| reason.to_string())),
            Outcome::Error(failure) => {
                return Err(Error::RunFailed(run.key().clone(), failure.clone()));
            }
            stopped => {
                if !matches!(stopped, Outcome::Aborted(_)) {
                    payloads.extend(
                        stopped.problem().map(|problem| Payload::new(problem, None).is_error(true)),
                    );
                }
                let started = run.started_at.is_some();
                AgentResponse::new(run.key().id(), RunStatus::Timeout)
                    .summary("aborted")
                    .stop_reason(present::stop_reason(stopped))
                    .timeout_phase(if started { "provider" } else { "queue" })
                    .provider_started(started)
            }
        };

        let by = present::resolved(ending.model.clone());
        let usage = ending.usage;
        let agent = AgentMeta::new()
            .session_id(run.session_id.clone())
            .usage(by.model.is_some().then(|| {
                RunUsage::new(usage.input, usage.output, usage.total()).cost_usd(usage.dollars())
            }))
            .provider(by.model_provider)
            .model(by.model);
        let duration_ms = ending.at.millis_since(run.started_at.unwrap_or(ending.at));
        let delivery = match (&run.request.undeliverable, &run.request.deliver_to) {
            (Some(reason), _) => Some(DeliveryStatus::new("failed").reason(reason.clone())),
            (_, Some(_)) => Some(delivery_status(
                self.outbound.await_delivery(&run.request.delivery_key(0)).await?.as_ref(),
            )),
            (None, None) => None,
        };
        let result = AgentResult::new(
            payloads,
            RunMeta::new(duration_ms, agent).aborted(ending.outcome != Outcome::Ok),
        );
        Ok(response.result(result.delivery_status(delivery)))
    }
}

/// How `delivery` stands, in the protocol's words. Without one there was nothing to send.
fn delivery_status(delivery: Option<&Delivery>) -> DeliveryStatus {
    let Some(delivery) = delivery.filter(|delivery| delivery.state != DeliveryState::Suppressed)
    else {
        return DeliveryStatus::new("suppressed").succeeded(true).reason("no_visible_payload");
    };
    let count = delivery.receipts().count();
    let status = match delivery.state {
        DeliveryState::Sent => DeliveryStatus::new("sent").attempted(true).succeeded(true),
        state if state.is_open() => DeliveryStatus::new("queued")
            .attempted(delivery.tried_at.is_some())
            .reason("OUTBOUND_DELIVERY_QUEUED"),
        state => DeliveryStatus::new(if count > 0 { "partial_failed" } else { "failed" })
            .attempted(true)
            .reason((state == DeliveryState::Unknown).then(|| "unknown_after_send".to_owned())),
    };
    status.result_count(count).error_message(delivery.error.clone())
}
