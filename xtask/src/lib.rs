//! What the repository's commands share with its tests.

pub mod postgres;
