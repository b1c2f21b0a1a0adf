//! `send` and `outbox.*`.

use std::sync::Arc;

use async_trait::async_trait;
use cheliped_agents::input::{given, optional_name};
use cheliped_agents::{Error, Outbound, Sessions, Settings, input};
use cheliped_delivery::{Address, Delivery, DeliveryState, reply};
use cheliped_protocol::wire::{
    Done, OutboxListParams, OutboxRetryParams, OutboxRow, SendParams, Sent, Upload, UploadContent,
};
use cheliped_store::digest::digest;
use cheliped_types::{Media, Principal, ReplyPayload, TurnSpec};

use super::{Handle, uploads};
use crate::caller::Caller;

pub(crate) struct SendMethods {
    pub(super) settings: Arc<Settings>,
    pub(super) sessions: Arc<Sessions>,
    pub(super) outbound: Arc<Outbound>,
}

#[async_trait]
impl Handle<SendParams> for SendMethods {
    async fn handle(&self, params: SendParams, _: &Caller) -> Result<Sent, Error> {
        let key = input::run_key("send", &params.idempotency_key)?;
        if given(&params.channel).is_some_and(|channel| channel.eq_ignore_ascii_case("webchat")) {
            return Err(Error::invalid(
                "webchat is not a channel that can be sent to; use chat.send",
            ));
        }
        let address = Address::new()
            .to(input::name("to", &params.to)?.trim())
            .channel(given(&params.channel).map(Into::into))
            .account_id(given(&params.account_id).map(Into::into))
            .thread_id(optional_name("threadId", &params.thread_id)?.map(Into::into));
        let route = self.settings.accounts.resolve(&address, None);
        let route = route.map_err(|error| Error::invalid(error.to_string()))?;
        let fingerprint = digest(&[&serde_json::to_string(&params).unwrap_or_default()], 16);
        let earlier = self.sessions.store.delivery(key.as_str()).await?;
        if earlier.as_ref().is_some_and(|earlier| earlier.value.route != route) {
            return Err(Error::invalid("this idempotencyKey was used for another chat"));
        }
        let is_other = |earlier: &Delivery| {
            // A delivery of format 1 has no fingerprint.
            !earlier.fingerprint.is_empty() && earlier.fingerprint != fingerprint
        };
        if earlier.is_none() {
            let mut payload =
                ReplyPayload::new(input::message(params.message.as_deref().unwrap_or_default())?)
                    .reply_to_id(optional_name("replyToId", &params.reply_to_id)?.map(Into::into))
                    .audio_as_voice(params.as_voice);
            let mut addresses = reply::apply_directives(&mut payload);
            addresses.extend(
                given(&params.media_url).map(Into::into).into_iter().chain(params.media_urls),
            );
            if !addresses.is_empty() {
                let (agent, session) = self.settings.roster.key("main", given(&params.agent_id))?;
                let spec = agent.spec(&TurnSpec::new(), None);
                let context =
                    self.settings.worker.tool_context(&key, &session, &Principal::Operator, &spec);
                let problems = self.outbound.attach_files(&context, &mut payload, addresses).await;
                if let Some(problem) = problems.into_iter().next() {
                    return Err(Error::invalid(problem));
                }
            }
            let upload = params.buffer.map(|buffer| {
                Upload::new()
                    .content(UploadContent::Base64(buffer))
                    .file_name(params.filename)
                    .mime_type(params.content_type)
            });
            for file in uploads::check(&self.settings, Vec::from_iter(upload)).await?.into_files() {
                payload.media.push(Media::File(self.outbound.put_file(&key, &file).await?));
            }
            if payload.is_empty() {
                return Err(Error::invalid("message or media required"));
            }
            let delivery =
                Delivery::pending(key.as_str(), route.clone(), payload, self.sessions.now());
            let delivery = delivery.silent(params.silent).fingerprint(&fingerprint);
            self.outbound.courier.enqueue(delivery).await?;
        }

        let delivery = self.outbound.await_delivery(key.as_str()).await?;
        let delivery =
            delivery.ok_or_else(|| Error::Unavailable("the message is no longer kept".into()))?;
        // Only now, since two requests with one key may have raced to store their messages.
        if is_other(&delivery) {
            return Err(Error::KeyConflict);
        }
        let message = match delivery.state {
            DeliveryState::Sent | DeliveryState::Suppressed => {
                return Ok(Sent::new(key.id(), route.channel, delivery.state.as_str())
                    .message_id(delivery.receipts().last().map(Into::into)));
            }
            DeliveryState::Failed => "the message was not sent",
            DeliveryState::Unknown => "the message may or may not have arrived",
            _ => "the message is stored and will be sent; do not send it under another key",
        };
        let cause = delivery.error.map(|error| format!(": {error}")).unwrap_or_default();
        Err(Error::Undelivered(delivery.state, format!("{message}{cause}")))
    }
}

#[async_trait]
impl Handle<OutboxListParams> for SendMethods {
    async fn handle(&self, params: OutboxListParams, _: &Caller) -> Result<Vec<OutboxRow>, Error> {
        cheliped_inspect::list_outbox(&self.sessions, params).await
    }
}

#[async_trait]
impl Handle<OutboxRetryParams> for SendMethods {
    async fn handle(&self, params: OutboxRetryParams, _: &Caller) -> Result<Done, Error> {
        let is_retried = self.outbound.courier.retry(&params.key).await?;
        is_retried
            .then(Done::new)
            .ok_or_else(|| Error::invalid("there is no failed or unknown delivery with this key"))
    }
}
