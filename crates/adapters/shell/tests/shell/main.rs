//! The shell, through its tools.

#![cfg(test)]
#![cfg(unix)]

mod bench;
mod commands;
mod config;
mod exec;
mod fuzz;
#[cfg(target_os = "linux")]
mod guests;
#[cfg(target_os = "linux")]
mod lifetime;
mod limits;
#[cfg(target_os = "linux")]
mod network;
mod policy;
#[cfg(target_os = "linux")]
mod ports;
mod process;
mod reload;
#[cfg(target_os = "linux")]
mod sandbox;
#[cfg(target_os = "linux")]
mod server;
#[cfg(target_os = "linux")]
mod work;
