//! Long polling, and downloads.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use cheliped_delivery::{Inbound, InboundError, Inbox, InboxError, IncomingFile, Webhook};
use futures::FutureExt;
use reqwest::StatusCode;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::time::timeout;

use super::Telegram;
use super::address::Bot;
use super::api::{Nothing, POLL_SECONDS};
use super::error::ApiError;
use super::menu;
use super::update::{ALLOWED_UPDATES, Event};
use crate::backlog::Backlog;
use crate::turns::Turns;

/// How long a slow update holds up the next poll. Telegram answers that at once for as long as the
/// update is unconfirmed.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Serialize)]
struct Poll {
    /// Makes Telegram forget every update before this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<i64>,
    timeout: u64,
    allowed_updates: [&'static str; 3],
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
        let menu = menu::publish(&self.api, inbox).map(Ok);
        let turns = Turns::default();
        let mut backlog = Backlog::new(&turns);
        let Err(error) = tokio::try_join!(self.take_updates(&bot, inbox, &mut backlog), menu);
        backlog.wind_up().await;
        Err(error)
    }

    /// Hands updates in. No offset passes an open update.
    async fn take_updates<'a>(
        &'a self,
        bot: &Bot,
        inbox: &'a dyn Inbox,
        backlog: &mut Backlog<'a, i64, InboxError>,
    ) -> Result<Infallible, InboundError> {
        // The updates of the last poll, and those that are on their way into the inbox.
        let (mut seen, mut open) = (BTreeSet::<i64>::new(), BTreeSet::<i64>::new());
        loop {
            let offset = open.first().copied().or(seen.last().map(|id| id.saturating_add(1)));
            let poll = Poll { offset, timeout: POLL_SECONDS, allowed_updates: ALLOWED_UPDATES };
            let mut call = pin!(self.api.call::<Vec<Box<RawValue>>>("getUpdates", &poll));
            let updates = loop {
                tokio::select! {
                    updates = &mut call => break updates.map_err(explain)?,
                    Some(taken) = backlog.next() => {
                        open.remove(&taken?);
                    }
                }
            };
            let earlier = std::mem::take(&mut seen);
            for update in &updates {
                let Ok(Numbered { update_id: id }) = serde_json::from_str(update.get()) else {
                    continue;
                };
                if seen.insert(id)
                    && !earlier.contains(&id)
                    && let Some(event) = Event::read(update.get().as_bytes(), bot)
                    && open.insert(id)
                {
                    let chat = event.chat().to_owned();
                    backlog.push(Some(&chat), async move {
                        event.hand_in(&self.api, inbox).await.map(|()| id)
                    });
                }
            }
            if seen.is_empty() && !updates.is_empty() {
                return Err(InboundError::Failed("Telegram sent updates without ids".into()));
            }
            let settle = async {
                while let Some(taken) = backlog.next().await {
                    open.remove(&taken?);
                }
                Ok::<_, InboxError>(())
            };
            timeout(PATIENCE, settle).await.unwrap_or(Ok(()))?;
        }
    }
}

fn explain(failure: ApiError) -> InboundError {
    if failure.status() != Some(StatusCode::CONFLICT) {
        return failure.into();
    }
    InboundError::Failed(format!(
        "another program receives for this bot; stop it, or give each a token of its own ({failure})"
    ))
}
