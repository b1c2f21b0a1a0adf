//! Each channel against a stand-in for its platform, on loopback.
#![cfg(test)]

#[cfg(any(feature = "telegram", feature = "webhook"))]
mod loopback;
#[cfg(feature = "telegram")]
mod telegram;
#[cfg(feature = "webhook")]
mod webhook;
