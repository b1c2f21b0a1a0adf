//! What the gateway adds to a message on its way out.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use cheliped_delivery::{Account, Delivery, DeliveryState, SendHooks, reply};
use cheliped_protocol::wire::DeliveryStatus;
use cheliped_store::{Records, Table};
use cheliped_types::{Media, ReplyPayload, Route, text};
use cheliped_worker::{HookChain, ToolContext};
use tokio::sync::Notify;

use crate::GatewayConfig;
use crate::beats::{Beats, HEARTBEAT};
use crate::core::Shared;
use crate::digest::digest;
use crate::methods::store_failed;
use crate::metrics::Metrics;

/// Starts the key of a notice that a reply may be missing.
pub(super) const DOUBT: &str = "doubt:";
const MAX_FILES: usize = 10;

/// A key for what is kept about a chat.
pub(super) fn chat(route: &Route) -> String {
    let [account, to, thread] = [&route.account_id, &route.to, &route.thread_id]
        .map(|part| part.as_deref().unwrap_or_default());
    digest(&[&route.channel, account, to, thread], 16)
}

pub(crate) struct Sending {
    hooks: HookChain,
    prefix: Option<String>,
    /// By agent.
    names: BTreeMap<String, String>,
    doubts: Table<String>,
    beats: Arc<Beats>,
    settling: Arc<Notify>,
    metrics: Arc<Metrics>,
}

impl Sending {
    pub(crate) fn new(
        config: &GatewayConfig,
        hooks: HookChain,
        records: Arc<dyn Records>,
        beats: Arc<Beats>,
        settling: Arc<Notify>,
        metrics: Arc<Metrics>,
    ) -> Self {
        let names = config.agents.entries.iter().filter_map(|(id, agent)| {
            Some((id.to_string(), agent.identity.name.clone().or(agent.name.clone())?))
        });
        Self {
            hooks,
            prefix: config.messages.response_prefix.clone(),
            names: names.collect(),
            doubts: super::doubts(records),
            beats,
            settling,
            metrics,
        }
    }
}

#[async_trait]
impl SendHooks for Sending {
    async fn before(
        &self,
        account: &Account,
        Delivery { route, payload, agent, .. }: &mut Delivery,
    ) {
        let prefix = match account
            .config()
            .response_prefix
            .as_ref()
            .or(self.prefix.as_ref())
            .zip(agent.as_ref())
        {
            Some((prefix, agent)) if prefix == "auto" => {
                self.names.get(agent).map(|name| format!("[{name}]"))
            }
            other => other.map(|(prefix, _)| prefix.clone()),
        };
        if let Some(prefix) =
            prefix.filter(|prefix| !payload.text.is_empty() && !payload.text.starts_with(prefix))
        {
            // A block such as a code fence has to start its line.
            let gap =
                if payload.text.starts_with(['`', '#', '|', '>', '-']) { "\n\n" } else { " " };
            payload.text = format!("{prefix}{gap}{}", payload.text);
        }
        self.hooks.before_send(route, payload).await;
    }

    async fn after(&self, delivery: &Delivery) {
        self.metrics.delivered(delivery.state);
        self.settling.notify_waiters();
        delivery
            .agent
            .iter()
            .filter(|_| delivery.key.starts_with(HEARTBEAT))
            .for_each(|agent| self.beats.stir(agent));
        if delivery.state == DeliveryState::Unknown
            && !delivery.key.starts_with(DOUBT)
            && let Err(error) = self
                .doubts
                .update(&chat(&delivery.route), |doubt| *doubt = Some(delivery.key.clone()))
                .await
        {
            tracing::warn!(%error, "the chat will not hear that a reply may be missing");
        }
        if delivery.state != DeliveryState::Suppressed {
            self.hooks
                .after_send(&delivery.route, &delivery.payload, delivery.error.as_deref())
                .await;
        }
    }
}

/// Adds to `payload` the files at `addresses`, as far as the turn with `context` may read them. Returns
/// why the others are missing.
pub(crate) async fn attach_files(
    shared: &Shared,
    context: &ToolContext,
    payload: &mut ReplyPayload,
    addresses: Vec<String>,
) -> Vec<String> {
    let mut problems = Vec::new();
    for (index, address) in addresses.into_iter().enumerate() {
        let attached = async {
            if index >= MAX_FILES {
                return Err(format!("a message has at most {MAX_FILES} files"));
            } else if reply::is_public_url(&address) {
                return Ok(Media::Url(address.clone()));
            } else if address.contains("://") && !address.starts_with("file://") {
                return Err("only public https: addresses are sent".into());
            }
            let file = shared
                .worker
                .upload(address.trim_start_matches("file://"), context)
                .await
                .map_err(|error| error.message)?;
            Ok(Media::File(
                shared
                    .put_file(&context.run, &file)
                    .await
                    .map_err(|error| store_failed(error).message)?,
            ))
        };
        match attached.await {
            Ok(media) if payload.media.contains(&media) => {}
            Ok(media) => payload.media.push(media),
            Err(why) => problems.push(format!(
                "{} could not be attached: {why}",
                text::preview(address.rsplit('/').next().unwrap_or_default(), 80)
            )),
        }
    }
    problems
}

/// How `delivery` stands, in the protocol's words. Without one there was nothing to send.
pub(crate) fn delivery_status(delivery: Option<&Delivery>) -> DeliveryStatus {
    let status =
        |attempted, status, succeeded| DeliveryStatus::new(true, attempted, status, succeeded);
    let Some(delivery) = delivery.filter(|delivery| delivery.state != DeliveryState::Suppressed)
    else {
        return status(false, "suppressed", true).reason("no_visible_payload".to_owned());
    };
    let count = delivery.receipts().count();
    let status = match delivery.state {
        DeliveryState::Sent => status(true, "sent", true),
        state if state.is_open() => status(delivery.tried_at.is_some(), "queued", false)
            .reason("OUTBOUND_DELIVERY_QUEUED".to_owned()),
        state => status(true, if count > 0 { "partial_failed" } else { "failed" }, false)
            .reason((state == DeliveryState::Unknown).then(|| "unknown_after_send".to_owned())),
    };
    status.result_count(count).error_message(delivery.error.clone())
}
