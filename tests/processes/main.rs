//! The real binary, under failures and under load. `cargo xtask cluster`, `channels` and `bench` run these.
#![cfg(test)]

mod bench;
mod channels;
mod client;
mod cluster;
mod outside;
mod process;

fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run this by `cargo xtask`"))
}
