//! A running courier and receiver, against a scripted platform and on tokio's paused clock.

mod accounts;
mod courier;
mod platform;
mod receiver;
