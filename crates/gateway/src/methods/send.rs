//! `send` and `outbox.*`.

use std::time::Duration;

use cheliped_delivery::{Address, Delivery, DeliveryState, reply};
use cheliped_protocol::wire::{
    Done, Error, ErrorDetails, OutboxListParams, OutboxRetryParams, OutboxRow, SendParams, Sent,
    Upload, UploadContent,
};
use cheliped_types::{Media, Principal, ReplyPayload, TurnSpec, text};

use super::input::{self, given, optional_name};
use super::submit::key_conflict;
use super::uploads::Uploads;
use super::{Handler, store_failed};
use crate::caller::Caller;
use crate::channels::attach_files;
use crate::core::{Core, Shared};
use crate::digest::digest;

/// How long a caller waits to hear that its message has arrived. It goes out in any case.
const PATIENCE: Duration = Duration::from_secs(20);

/// The delivery `key` once it is closed, or as it stands after a while.
pub(crate) async fn await_delivery(shared: &Shared, key: &str) -> Result<Option<Delivery>, Error> {
    match tokio::time::timeout(PATIENCE, shared.courier.wait(key)).await {
        Ok(closed) => closed,
        Err(_) => shared.store.delivery(key).await.map(|row| row.map(|row| row.value)),
    }
    .map_err(store_failed)
}

impl Handler for SendParams {
    async fn handle(self, core: &Core, _: &Caller) -> Result<Sent, Error> {
        let key = input::run_key("send", &self.idempotency_key)?;
        if given(&self.channel).is_some_and(|channel| channel.eq_ignore_ascii_case("webchat")) {
            return Err(Error::invalid(
                "webchat is not a channel that can be sent to; use chat.send",
            ));
        }
        let address = (Address::new().to(input::name("to", &self.to)?.trim().to_owned()))
            .channel(given(&self.channel).map(Into::into))
            .account_id(given(&self.account_id).map(Into::into))
            .thread_id(optional_name("threadId", &self.thread_id)?.map(Into::into));
        let route = core
            .courier
            .accounts()
            .resolve(&address, None)
            .map_err(|error| Error::invalid(error.to_string()))?;
        let fingerprint = digest(&[&serde_json::to_string(&self).unwrap_or_default()], 16);
        let earlier = core.store.delivery(key.as_str()).await.map_err(store_failed)?;
        if earlier.as_ref().is_some_and(|earlier| earlier.value.route != route) {
            return Err(Error::invalid("this idempotencyKey was used for another chat"));
        }
        let is_other = |earlier: &Delivery| {
            // A delivery of format 1 has no fingerprint.
            !earlier.fingerprint.is_empty() && earlier.fingerprint != fingerprint
        };
        if earlier.is_none() {
            let mut payload =
                ReplyPayload::new(input::message(self.message.as_deref().unwrap_or_default())?)
                    .reply_to_id(optional_name("replyToId", &self.reply_to_id)?.map(Into::into))
                    .audio_as_voice(self.as_voice);
            let mut addresses = reply::apply_directives(&mut payload);
            addresses
                .extend(given(&self.media_url).map(Into::into).into_iter().chain(self.media_urls));
            if !addresses.is_empty() {
                let (agent, session) = core.agents.key("main", given(&self.agent_id))?;
                let spec = agent.spec(&TurnSpec::new(), None);
                let context = core.worker.tool_context(&key, &session, &Principal::Operator, &spec);
                let problems = attach_files(core, &context, &mut payload, addresses).await;
                problems
                    .into_iter()
                    .next()
                    .map_or(Ok(()), |problem| Err(Error::invalid(problem)))?;
            }
            let upload = self.buffer.map(|buffer| {
                Upload::new()
                    .content(UploadContent::Base64(buffer))
                    .file_name(self.filename)
                    .mime_type(self.content_type)
            });
            for file in Uploads::check(core, Vec::from_iter(upload)).await?.into_files() {
                payload
                    .media
                    .push(Media::File(core.put_file(&key, &file).await.map_err(store_failed)?));
            }
            if payload.is_empty() {
                return Err(Error::invalid("message or media required"));
            }
            let delivery =
                Delivery::pending(key.as_str(), route.clone(), payload, core.clock.now());
            let delivery = delivery.silent(self.silent).fingerprint(&fingerprint);
            core.courier.enqueue(delivery).await.map_err(store_failed)?;
        }

        let delivery = await_delivery(core, key.as_str())
            .await?
            .ok_or_else(|| Error::unavailable("the message is no longer kept"))?;
        // Only now, since two requests with one key may have raced to store their messages.
        if is_other(&delivery) {
            return Err(key_conflict());
        }
        let (reason, message) = match delivery.state {
            DeliveryState::Sent | DeliveryState::Suppressed => {
                return Ok(Sent::new(key.id(), route.channel, delivery.state.as_str())
                    .message_id(delivery.receipts().last().map(Into::into)));
            }
            DeliveryState::Failed => ("failed", "the message was not sent"),
            DeliveryState::Unknown => {
                ("unknown_after_send", "the message may or may not have arrived")
            }
            _ => (
                "OUTBOUND_DELIVERY_QUEUED",
                "the message is stored and will be sent; do not send it under another key",
            ),
        };
        let message = format!(
            "{message}{}",
            delivery.error.map(|error| format!(": {error}")).unwrap_or_default()
        );
        Err(Error::unavailable(message)
            .retryable(false)
            .with(ErrorDetails::new().reason(reason.to_owned())))
    }
}

impl Handler for OutboxListParams {
    async fn handle(self, core: &Core, _: &Caller) -> Result<Vec<OutboxRow>, Error> {
        use DeliveryState::{Failed, Pending, Sending, Unknown};
        let states = match given(&self.state) {
            Some(word) => {
                vec![word.parse().map_err(|error| Error::invalid(format!("state: {error}")))?]
            }
            None => vec![Failed, Unknown, Sending, Pending],
        };
        let mut rows = Vec::new();
        for state in states {
            let found = core
                .store
                .list_deliveries(state, self.limit.unwrap_or(100).min(1000))
                .await
                .map_err(store_failed)?;
            rows.extend(found.into_iter().map(|row| {
                let (sent, it) = (row.value.receipts().count(), row.value);
                OutboxRow::new(
                    it.key,
                    state.as_str(),
                    it.route,
                    text::preview(&it.payload.text, 200),
                    it.created_at,
                    it.parts.len(),
                    sent,
                )
                .error(it.error)
            }));
        }
        Ok(rows)
    }
}

impl Handler for OutboxRetryParams {
    async fn handle(self, core: &Core, _: &Caller) -> Result<Done, Error> {
        let is_retried = core.courier.retry(&self.key).await.map_err(store_failed)?;
        is_retried
            .then(|| Done::new(true))
            .ok_or_else(|| Error::invalid("there is no failed or unknown delivery with this key"))
    }
}
