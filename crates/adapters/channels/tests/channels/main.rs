//! Each channel against a stand-in for its platform, on loopback.
#![cfg(test)]

#[cfg(feature = "discord")]
mod discord;
#[cfg(feature = "cron")]
mod job_webhooks;
#[cfg(any(feature = "telegram", feature = "webhook"))]
mod loopback;
#[cfg(feature = "slack")]
mod slack;
#[cfg(any(feature = "discord", feature = "slack"))]
mod stage;
#[cfg(feature = "telegram")]
mod telegram;
#[cfg(feature = "webhook")]
mod webhook;
