//! Chat channels, a Cargo feature each. A value is one account on its platform.
//!
//! ```no_run
//! # #[cfg(feature = "telegram")]
//! # async fn greet(token: String) -> Result<(), cheliped_delivery::SendError> {
//! use cheliped_channels::Telegram;
//! use cheliped_delivery::{Channel, Content, Markup, Outgoing};
//! use cheliped_types::Route;
//!
//! let route = Route::new("telegram").to("42".to_owned());
//! let hello = Content::Text("<b>Hello</b>".into(), Markup::Html);
//! Telegram::new(token).send(&Outgoing::new("greeting", route, hello)).await?;
//! # Ok(())
//! # }
//! ```

#[cfg(any(feature = "matrix", feature = "telegram"))]
mod backlog;
#[cfg(any(feature = "discord", feature = "matrix", feature = "slack"))]
mod credential;
#[cfg(feature = "discord")]
mod discord;
#[cfg(feature = "email")]
mod email;
#[cfg(any(feature = "email", feature = "matrix"))]
mod html;
#[cfg(feature = "cron")]
mod job_webhooks;
#[cfg(feature = "matrix")]
mod matrix;
#[cfg(any(feature = "discord", feature = "slack"))]
mod memo;
#[cfg(any(feature = "discord", feature = "slack"))]
mod recipient;
#[cfg(any(
    feature = "discord",
    feature = "email",
    feature = "matrix",
    feature = "slack",
    feature = "telegram",
    feature = "webhook"
))]
mod setting;
#[cfg(feature = "slack")]
mod slack;
#[cfg(any(feature = "discord", feature = "slack"))]
mod socket;
#[cfg(any(feature = "slack", feature = "telegram"))]
mod table;
#[cfg(feature = "telegram")]
mod telegram;
#[cfg(any(
    feature = "discord",
    feature = "matrix",
    feature = "slack",
    feature = "telegram",
    feature = "webhook"
))]
mod transport;
#[cfg(any(feature = "discord", feature = "matrix", feature = "slack", feature = "telegram"))]
mod turns;
#[cfg(feature = "webhook")]
mod webhook;

#[cfg(feature = "discord")]
pub use discord::{Discord, DiscordConfig, DiscordIntents};
#[cfg(feature = "email")]
pub use email::{Email, EmailConfig};
#[cfg(feature = "cron")]
pub use job_webhooks::JobWebhooks;
#[cfg(feature = "matrix")]
pub use matrix::{AutoJoin, Matrix, MatrixConfig};
#[cfg(any(
    feature = "discord",
    feature = "email",
    feature = "matrix",
    feature = "slack",
    feature = "telegram",
    feature = "webhook"
))]
pub use setting::InvalidSetting;
#[cfg(feature = "slack")]
pub use slack::{Slack, SlackConfig, SlackMode};
#[cfg(feature = "telegram")]
pub use telegram::{Telegram, TelegramConfig};
#[cfg(feature = "webhook")]
pub use webhook::{SignedWebhook, SignedWebhookConfig};
