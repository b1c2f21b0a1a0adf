//! The proptest strategies and settings that the fuzz tests of several crates share.
#![allow(clippy::indexing_slicing, clippy::panic, reason = "a failed check is a panic here")]

pub mod json;
mod methods;
mod text;

use std::cell::RefCell;

use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngAlgorithm, RngSeed, TestRunner};

pub use text::{AWKWARD, Cuts, Damage, cuts, damage, sometimes_damaged, soup};

/// Runs `property` on values of `strategy`, which are the same on every run.
///
/// `PROPTEST_CASES` replaces `default_cases`, and `PROPTEST_RNG_SEED` replaces the seed 0.
///
/// # Panics
///
/// If `property` panics. The message has the smallest failing value that shrinking found.
#[track_caller]
pub fn check<S: Strategy>(default_cases: u32, strategy: S, property: impl FnMut(S::Value)) {
    let mut config = Config::default();
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = default_cases;
    }
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(0);
    }
    // The default, ChaCha, takes most of a test's time when it is not optimized.
    config.rng_algorithm = RngAlgorithm::XorShift;
    // The default, four steps for each case, is too few for a quick test of a large input.
    config.max_shrink_iters = 20_000;
    config.max_shrink_time = 60_000;
    // A stored seed means another value once its strategy changes. A plain test does not.
    config.failure_persistence = None;

    let replay = format!("cargo xtask fuzz {} {}", config.cases, config.rng_seed);
    let property = RefCell::new(property);
    let result = TestRunner::new(config).run(&strategy, |value| {
        property.borrow_mut()(value);
        Ok(())
    });
    if let Err(error) = result {
        panic!("{error}\nreplay with `{replay}`");
    }
}
