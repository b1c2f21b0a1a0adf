//! The wire's types, and their published schema.
#![cfg(test)]

#[cfg(feature = "cron")]
mod cron;
mod fuzz;
// The published schema has the `cron.*` methods.
#[cfg(feature = "cron")]
mod schema;
