//! Compiles the example in the README.
#![cfg_attr(doctest, doc = include_str!("../README.md"))]
