//! The scheduler through its public API, on tokio's paused clock.
#![cfg(test)]

mod alerts;
mod crashes;
mod jobs;
mod runs;
mod schedules;
mod world;
