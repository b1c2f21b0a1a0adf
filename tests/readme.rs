//! Compiles the examples in the README, the tutorial and the guides for applications.
#![cfg_attr(doctest, doc = include_str!("../README.md"))]

#[cfg(doctest)]
#[doc = include_str!("../docs/tutorial.md")]
pub struct Tutorial;

#[cfg(doctest)]
#[doc = include_str!("../docs/guides/embedding.md")]
pub struct Embedding;

#[cfg(doctest)]
#[doc = include_str!("../docs/guides/users.md")]
pub struct Users;

#[cfg(doctest)]
#[doc = include_str!("../docs/guides/results.md")]
pub struct Results;

#[cfg(doctest)]
#[doc = include_str!("../docs/guides/app-tools.md")]
pub struct Tools;
