//! Long polling, and downloads.

use std::collections::BTreeMap;
use std::convert::Infallible;

use async_trait::async_trait;
use bytes::Bytes;
use cheliped_delivery::{
    Inbound, InboundError, Inbox, InboxError, Incoming, IncomingFile, Webhook,
};
use futures::future::join_all;
use reqwest::StatusCode;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Telegram;
use super::address::Bot;
use super::api::{Nothing, POLL_SECONDS};
use super::error::ApiError;
use super::message::{self, ALLOWED_UPDATES};

#[derive(Serialize)]
struct Poll {
    /// Makes Telegram forget every update before this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<i64>,
    timeout: u64,
    allowed_updates: [&'static str; 1],
}

#[derive(Deserialize)]
struct Numbered {
    update_id: i64,
}

#[derive(Serialize)]
struct GetFile<'a> {
    file_id: &'a str,
}

#[derive(Deserialize)]
struct Stored {
    file_path: String,
    #[serde(default)]
    file_size: usize,
}

#[async_trait]
impl Inbound for Telegram {
    async fn receive(&self, inbox: &dyn Inbox) -> InboundError {
        let Err(error) = match &self.hook {
            Some(hook) => hook.register(inbox).await,
            None => self.poll(inbox).await,
        };
        error
    }

    async fn probe(&self) -> Option<Result<(), InboundError>> {
        Some(self.api.call::<Bot>("getMe", &Nothing {}).await.map(drop).map_err(Into::into))
    }

    async fn download(&self, file: &IncomingFile, max_bytes: usize) -> Result<Bytes, InboundError> {
        let too_large = || InboundError::Failed(format!("the file has over {max_bytes} bytes"));
        let stored: Stored = self.api.call("getFile", &GetFile { file_id: &file.locator }).await?;
        if stored.file_size > max_bytes {
            return Err(too_large());
        }
        if stored.file_path.starts_with('/') {
            let problem = "the Bot API server runs with --local, and does not serve its files";
            return Err(InboundError::Failed(problem.into()));
        }
        self.api.fetch(&stored.file_path, max_bytes).await?.ok_or_else(too_large)
    }

    /// Each bot counts the messages of a direct chat from one.
    fn id_scope(&self) -> Option<String> {
        self.api.bot_id().map(Into::into)
    }

    fn webhook(&self) -> Option<&dyn Webhook> {
        self.hook.as_ref().map(|hook| hook as _)
    }
}

impl Telegram {
    /// Telegram remembers what has been confirmed, so an offset is sent once and never stored. An
    /// old one would do harm: after a quiet week the ids start anew, perhaps below it.
    async fn poll(&self, inbox: &dyn Inbox) -> Result<Infallible, InboundError> {
        let bot: Bot = self.api.call("getMe", &Nothing {}).await?;
        self.api.call::<IgnoredAny>("deleteWebhook", &Nothing {}).await?;
        inbox.connected();
        let mut poll =
            Poll { offset: None, timeout: POLL_SECONDS, allowed_updates: ALLOWED_UPDATES };
        loop {
            let updates: Vec<Box<RawValue>> =
                self.api.call("getUpdates", &poll).await.map_err(explain)?;
            let messages = updates.iter().filter_map(|it| message::read(it.get().as_bytes(), &bot));
            accept(messages.collect(), inbox).await?;
            let numbered = updates.iter().filter_map(|it| serde_json::from_str(it.get()).ok());
            poll.offset = numbered.map(|Numbered { update_id }| update_id.saturating_add(1)).max();
            if poll.offset.is_none() && !updates.is_empty() {
                return Err(InboundError::Failed("Telegram sent updates without ids".into()));
            }
        }
    }
}

/// Hands `messages` to `inbox`: chats side by side, and each in order up to its first refusal.
async fn accept(messages: Vec<Incoming>, inbox: &dyn Inbox) -> Result<(), InboxError> {
    let mut chats = BTreeMap::<_, Vec<_>>::new();
    for message in messages {
        chats.entry(message.reply_to.to.clone()).or_default().push(message);
    }
    let chats = chats.into_values().map(|messages| async {
        for message in messages {
            inbox.accept(message).await?;
        }
        Ok(())
    });
    join_all(chats).await.into_iter().collect()
}

fn explain(failure: ApiError) -> InboundError {
    if failure.status() != Some(StatusCode::CONFLICT) {
        return failure.into();
    }
    InboundError::Failed(format!(
        "another program receives for this bot; stop it, or give each a token of its own ({failure})"
    ))
}
