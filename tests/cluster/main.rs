//! Real gateway and worker processes on a real PostgreSQL. `cargo xtask cluster` runs these.
#![cfg(test)]

mod audit;
mod client;
mod outside;
mod rig;
mod storm;
mod throughput;

fn setting(name: &str) -> String {
    std::env::var(name)
        .unwrap_or_else(|_| panic!("{name} is not set; run this by `cargo xtask cluster`"))
}
