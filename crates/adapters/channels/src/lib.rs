//! Chat channels, a Cargo feature each.
