//! The check at the start that every cap can hold.

use std::collections::BTreeSet;

use cheliped_types::TurnSpec;
use cheliped_worker::{MissingPrice, Worker};

use crate::config::{GatewayConfig, Spender};
use crate::error::StartError;
use crate::roster::Roster;

/// Refuses a mistaken cap, and one in dollars over a configured model that has no price. A model
/// that is chosen later, by a session or a job, is refused when it is called.
pub(super) fn check_prices(
    config: &GatewayConfig,
    agents: &Roster,
    worker: &Worker,
) -> Result<(), StartError> {
    config
        .budgets
        .check(|id| agents.iter().any(|agent| agent.id.as_str() == id.as_str()))
        .map_err(|error| StartError::config(error.setting, error.problem.into()))?;
    let delegated = &config.agents.defaults.subagents.model;
    let mut first_cap = None;
    let mut problems = BTreeSet::new();
    for agent in agents.iter() {
        let spenders = [Spender::Everyone, Spender::Agent(agent.id.clone())];
        let Some(cap) = spenders.iter().find_map(|spender| config.budgets.dollar_cap(spender))
        else {
            continue;
        };
        let mut models = agent.models(&TurnSpec::new(), None);
        models
            .extend(delegated.primary.iter().chain(delegated.fallbacks.iter().flatten()).cloned());
        let unpriced = models.iter().filter(|model| {
            worker
                .model_info(model)
                .is_some_and(|info| config.worker.prices(model, &info).is_none())
        });
        for missing in unpriced.map(MissingPrice::of).chain(worker.unpriced_media_models()) {
            first_cap.get_or_insert_with(|| cap.clone());
            problems.insert(missing.to_string());
        }
    }
    let Some(cap) = first_cap else { return Ok(()) };
    let problems = Vec::from_iter(problems).join("; ");
    Err(StartError::config(cap, format!("a cap in dollars needs prices, and {problems}")))
}
