//! The whole gateway through its public interfaces. One binary, since linking is the slow part.
#![cfg(test)]

mod agent;
mod chat;
mod config;
mod history;
mod ledger;
mod providers;
mod queue;
mod recovery;
mod sessions;
mod simulation;
mod turns;
mod wire;
mod world;
