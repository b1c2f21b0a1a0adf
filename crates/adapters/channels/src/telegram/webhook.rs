//! Updates that Telegram posts to us. It awaits our answer before it posts a chat's next one.

use std::convert::Infallible;
use std::sync::Arc;

use async_trait::async_trait;
use cheliped_delivery::{InboundError, Inbox, Webhook, WebhookRequest, WebhookResponse};
use cheliped_types::Token;
use reqwest::Url;
use serde::Serialize;
use serde::de::IgnoredAny;
use subtle::ConstantTimeEq;
use tokio::sync::OnceCell;

use super::address::Bot;
use super::api::{Api, Nothing};
use super::error::ApiError;
use super::menu;
use super::update::{ALLOWED_UPDATES, Event};

pub(super) struct Endpoint {
    pub(super) url: Url,
    pub(super) secret: Token,
    pub(super) path: String,
}

pub(super) struct Hook {
    api: Arc<Api>,
    endpoint: Endpoint,
    /// Asked for on demand, since a post may reach a node that has not registered the webhook.
    bot: OnceCell<Bot>,
}

#[derive(Serialize)]
struct SetWebhook<'a> {
    url: &'a str,
    secret_token: &'a Token,
    allowed_updates: [&'static str; 3],
}

impl Hook {
    pub(super) fn new(api: Arc<Api>, endpoint: Endpoint) -> Self {
        Self { api, endpoint, bot: OnceCell::new() }
    }

    /// Tells Telegram where to post, then waits for as long as the token is good.
    pub(super) async fn register(&self, inbox: &dyn Inbox) -> Result<Infallible, InboundError> {
        self.bot().await?;
        let Endpoint { url, secret, .. } = &self.endpoint;
        let params = SetWebhook {
            url: url.as_str(),
            secret_token: secret,
            allowed_updates: ALLOWED_UPDATES,
        };
        self.api.call::<IgnoredAny>("setWebhook", &params).await.map_err(explain)?;
        inbox.connected();
        menu::publish(&self.api, inbox).await;
        self.api.rejection().await;
        Err(ApiError::Token.into())
    }

    async fn bot(&self) -> Result<&Bot, ApiError> {
        self.bot.get_or_try_init(|| self.api.call("getMe", &Nothing {})).await
    }

    async fn take(&self, update: &[u8], inbox: &dyn Inbox) -> Result<(), InboundError> {
        if let Some(event) = Event::read(update, self.bot().await?) {
            event.hand_in(&self.api, inbox).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Webhook for Hook {
    fn path(&self) -> &str {
        &self.endpoint.path
    }

    async fn handle(&self, request: &WebhookRequest, inbox: &dyn Inbox) -> WebhookResponse {
        let shown = request.header("x-telegram-bot-api-secret-token").unwrap_or_default();
        if !bool::from(shown.as_bytes().ct_eq(self.endpoint.secret.expose().as_bytes())) {
            return WebhookResponse::new(401, "wrong secret");
        }
        match self.take(&request.body, inbox).await {
            Ok(()) => WebhookResponse::new(200, ""),
            Err(error) => {
                tracing::warn!(%error, "asked Telegram to post an update again");
                WebhookResponse::new(503, "try again")
            }
        }
    }
}

fn explain(failure: ApiError) -> InboundError {
    // A name that does not resolve yet may do so later.
    if failure.is_bad_request() && !failure.says("failed to resolve") {
        return InboundError::misconfigured("webhookUrl", failure.to_string());
    }
    failure.into()
}
