//! Delivery, through its public interfaces.
#![cfg(test)]

mod format;
mod fuzz;
mod running;
