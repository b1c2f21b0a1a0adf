//! `usage.spending`.

use std::collections::BTreeSet;

use cheliped_protocol::wire::{Error, PeriodUsage, SpenderRow, SpendingParams, SpendingReport};
use cheliped_store::RecordQuery;

use super::{Cap, NAMESPACE, Spender};
use crate::caller::Caller;
use crate::core::Core;
use crate::methods::{Handler, store_failed};

const MAX_JOBS: usize = 1000;

impl Handler for SpendingParams {
    async fn handle(self, core: &Core, _: &Caller) -> Result<SpendingReport, Error> {
        let mut rows = Vec::new();
        for spender in spenders(core).await? {
            let spending = core.meter.spending(&spender).await.map_err(store_failed)?;
            let caps = core.meter.budgets.of(&spender).unwrap_or_default();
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

async fn spenders(core: &Core) -> Result<BTreeSet<Spender>, Error> {
    let mut all = BTreeSet::from([Spender::Everyone]);
    all.extend(core.agents.iter().map(|agent| Spender::Agent(agent.id.clone())));

    let _not_while_saving = core.meter.writing.lock().await;
    all.extend(core.meter.unsaved.lock().keys().cloned());
    let jobs = RecordQuery::new(NAMESPACE, "job:", MAX_JOBS);
    let jobs = core.store.list_records(jobs).await.map_err(store_failed)?;
    all.extend(
        jobs.iter().filter_map(|(key, _)| Some(Spender::Job(key.strip_prefix("job:")?.into()))),
    );
    Ok(all)
}
