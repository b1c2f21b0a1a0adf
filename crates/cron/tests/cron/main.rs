//! The scheduler through its public API, on tokio's paused clock.
#![cfg(test)]

mod alerts;
mod crashes;
mod format;
mod jobs;
mod reconfigure;
mod runs;
mod schedules;
mod typed;
mod world;
