//! The whole gateway through its public interfaces. One binary, since linking is the slow part.
#![cfg(test)]

mod agent;
mod app;
mod automation;
mod budgets;
mod channels;
mod chat;
mod cluster;
mod compaction;
mod erase;
mod fallback;
mod formats;
mod fuzz;
mod history;
mod listeners;
mod models;
mod operations;
mod overload;
mod prompt;
mod queue;
mod reads;
mod recovery;
mod reload;
mod restrictions;
mod runtimes;
mod sampling;
mod sessions;
mod simulation;
mod tools;
mod turns;
mod verbatim;
mod weather;
mod wire;
mod world;
