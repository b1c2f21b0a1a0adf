//! Long runs of the fuzz tests.

use anyhow::{Context, Result};

use crate::USAGE;
use crate::programs::{cargo, run};

pub(crate) fn fuzz(count: &str, first: &str) -> Result<()> {
    let [count, first] = [count, first].map(|number| number.parse::<u64>().context(USAGE));
    let first = first?;
    let seeds = format!("{first}..{}", first.saturating_add(count?));
    run(cargo("test --locked --workspace --all-features --test e2e fuzz:: -- --nocapture")
        .env("CHELIPED_SEEDS", seeds))
}
