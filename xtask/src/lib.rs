//! What the repository's commands share with its tests.

pub mod browser;
pub mod mail;
pub mod postgres;
pub mod synapse;
mod system;
