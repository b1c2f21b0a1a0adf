//! The wire's types, and their published schema.
#![cfg(test)]

#[cfg(feature = "cron")]
mod cron;
mod fuzz;
mod schema;
