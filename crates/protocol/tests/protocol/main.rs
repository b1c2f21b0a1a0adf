//! The wire's types, and their published schema.
#![cfg(test)]

mod fuzz;
mod schema;
