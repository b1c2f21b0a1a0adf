//! Sessions, through their public interfaces.
#![cfg(test)]

mod fuzz;
mod policies;
