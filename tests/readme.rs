//! Compiles the examples in the README and in the tutorial.
#![cfg_attr(doctest, doc = include_str!("../README.md"))]

#[cfg(doctest)]
#[doc = include_str!("../docs/tutorial.md")]
pub struct Tutorial;
