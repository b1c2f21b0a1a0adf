//! `usage.spending`.

use std::sync::Arc;

use async_trait::async_trait;
use cheliped_agents::config::{Cap, Spender};
use cheliped_agents::{Error, Meter, Settings};
use cheliped_protocol::wire::{PeriodUsage, SpenderRow, SpendingParams, SpendingReport};

use super::Handle;
use crate::caller::Caller;

pub(crate) struct SpendingMethods {
    pub(super) settings: Arc<Settings>,
    pub(super) meter: Arc<Meter>,
}

#[async_trait]
impl Handle<SpendingParams> for SpendingMethods {
    async fn handle(&self, _: SpendingParams, _: &Caller) -> Result<SpendingReport, Error> {
        let mut spenders = self.meter.spenders().await?;
        spenders.insert(Spender::Everyone);
        spenders.extend(self.settings.roster.iter().map(|agent| Spender::Agent(agent.id.clone())));
        let mut rows = Vec::new();
        for spender in spenders {
            let spending = self.meter.spending(&spender).await?;
            let caps = self.settings.config.budgets.of(&spender).unwrap_or_default();
            let period =
                |used, cap: Cap| PeriodUsage::new(used).max_tokens(cap.tokens).max_usd(cap.usd);
            rows.push(SpenderRow::new(
                spender.key(),
                period(spending.today, caps.daily),
                period(spending.this_month, caps.monthly),
                spending.total,
            ));
        }
        Ok(SpendingReport::new(rows))
    }
}
