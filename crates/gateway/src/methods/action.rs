//! `message.action`, whose one action is `send`.

use async_trait::async_trait;
use cheliped_agents::Error;
use cheliped_protocol::wire::{ActionDone, MessageActionParams, SendParams};

use super::Handle;
use super::send::SendMethods;
use crate::caller::Caller;

/// What OpenClaw's command line passes on of its own options, and of the request's other fields.
const HINTS: [&str; 9] = [
    "json",
    "verbose",
    "channel",
    "action",
    "accountId",
    "gifPlayback",
    "forceDocument",
    "bestEffort",
    "idempotencyKey",
];

#[async_trait]
impl Handle<MessageActionParams> for SendMethods {
    async fn handle(
        &self,
        action: MessageActionParams,
        caller: &Caller,
    ) -> Result<ActionDone, Error> {
        if action.action != "send" {
            return Err(Error::invalid("the only action is send"));
        }
        let asked = action.params;
        let is_hint = |name: &str| name.starts_with("__") || HINTS.contains(&name);
        if let Some((name, _)) = asked
            .others
            .iter()
            .find(|(name, value)| !is_hint(name) && !value.is_null() && *value != false)
        {
            return Err(Error::invalid(format!(
                "params.{} is not supported",
                cheliped_types::text::preview(name, 64)
            )));
        }
        let to =
            asked.to.or(asked.target).ok_or_else(|| Error::invalid("params.to is required"))?;
        let send = SendParams::new(to, action.idempotency_key)
            .channel(action.channel)
            .account_id(action.account_id)
            .agent_id(action.agent_id)
            .message(asked.message)
            .media_url(
                asked.media_url.or(asked.media).filter(|url| !asked.media_urls.contains(url)),
            )
            .media_urls(asked.media_urls)
            .buffer(asked.buffer)
            .filename(asked.filename)
            .content_type(asked.content_type)
            .thread_id(asked.thread_id)
            .reply_to_id(asked.reply_to)
            .as_voice(asked.as_voice)
            .silent(asked.silent);
        Ok(ActionDone::new().message_id(self.handle(send, caller).await?.message_id))
    }
}
