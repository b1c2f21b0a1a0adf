//! The shell, through its tools.

#![cfg(test)]
#![cfg(unix)]

mod bench;
mod commands;
mod exec;
#[cfg(target_os = "linux")]
mod lifetime;
mod policy;
mod process;
#[cfg(target_os = "linux")]
mod sandbox;
