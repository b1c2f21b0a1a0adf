//! The adapter against the reference server, a misbehaving one and an OAuth stand-in.
#![cfg(test)]

mod authority;
mod config;
mod everything;
mod faults;
mod login;
mod reload;
mod storage;
mod support;
