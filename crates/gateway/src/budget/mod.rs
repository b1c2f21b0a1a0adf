//! What has been spent, and the caps on it.
//!
//! Under a cap, each model call is reserved and settled in the store, so that neither parallel runs
//! nor a crash can overspend. Without one, usage is only counted, and is saved every few seconds so
//! that it costs a turn no commit.

mod account;
mod config;
mod prices;
mod report;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use cheliped_sessions::AgentId;
use cheliped_store::{Clock, Records, StoreError, Table};
use cheliped_types::{Failure, FailureKind, Lease, Usage};
use cheliped_worker::{Allowance, Estimate};
use jiff::tz::TimeZone;
use tokio::sync::{Mutex, Notify};

pub use self::account::Spending;
use self::account::{Account, Moment};
pub use self::config::{Budgets, Cap, Caps, Spender};
pub(crate) use self::prices::check_prices;
use crate::GatewayConfig;

const NAMESPACE: &str = "spending";
const SAVE_AFTER: Duration = Duration::from_secs(10);
/// An account that nobody has spent from for this long is forgotten, since jobs come and go.
const KEPT: Duration = Duration::from_hours(24 * 400);
/// A remote worker gives a request up long before this.
const REPEATS_WITHIN: Duration = Duration::from_hours(1);

pub(crate) struct Meter {
    budgets: Budgets,
    zone: TimeZone,
    clock: Arc<dyn Clock>,
    accounts: Table<Account>,
    /// By attempt, the number of the last call that was settled. Only a remote worker repeats a
    /// settlement, so a gateway without workers saves itself the commit.
    settled: Option<Table<u32>>,
    /// This node's writes take turns, instead of racing each other for the same record.
    writing: Mutex<()>,
    unsaved: parking_lot::Mutex<BTreeMap<Spender, Usage>>,
    counted: Notify,
}

/// One attempt's dealings with the meter. It has at most one reservation at a time.
pub(crate) struct Tab<'a> {
    meter: &'a Meter,
    id: String,
    spenders: Vec<Spender>,
}

impl Meter {
    pub(crate) fn new(
        config: &GatewayConfig,
        records: Arc<dyn Records>,
        clock: Arc<dyn Clock>,
    ) -> Self {
        let (budgets, zone) = (config.budgets.clone(), config.session.time_zone.clone());
        let (writing, unsaved, counted) = Default::default();
        Self {
            budgets,
            zone,
            clock,
            settled: config
                .workers
                .as_ref()
                .map(|_| Table::new(records.clone(), "settled-calls").expiring(REPEATS_WITHIN)),
            accounts: Table::new(records, NAMESPACE).expiring(KEPT),
            writing,
            unsaved,
            counted,
        }
    }

    pub(crate) fn tab(&self, lease: &Lease, agent: &AgentId, job: Option<&str>) -> Tab<'_> {
        let spenders = [Spender::Everyone, Spender::Agent(agent.clone())]
            .into_iter()
            .chain(job.map(|job| Spender::Job(job.into())));
        Tab {
            meter: self,
            id: format!("{}#{}", lease.run, lease.token),
            spenders: spenders.collect(),
        }
    }

    pub(crate) async fn spending(&self, spender: &Spender) -> Result<Spending, StoreError> {
        let _not_while_saving = self.writing.lock().await;
        let mut account = self.accounts.get(&spender.key()).await?.unwrap_or_default();
        account.advance(&Moment::new(self.clock.now(), &self.zone));
        account.spend(self.unsaved.lock().get(spender).copied().unwrap_or_default());
        Ok(account.spending)
    }

    async fn update<R>(
        &self,
        spender: &Spender,
        change: impl Fn(&mut Account, &Moment) -> R,
    ) -> Result<R, StoreError> {
        let now = Moment::new(self.clock.now(), &self.zone);
        let change = |stored: &mut Option<Account>| {
            let account = stored.get_or_insert_default();
            account.advance(&now);
            change(account, &now)
        };
        self.accounts.update(&spender.key(), change).await
    }

    pub(crate) async fn keep_saving(&self) {
        loop {
            self.counted.notified().await;
            tokio::time::sleep(SAVE_AFTER).await;
            self.save().await;
        }
    }

    pub(crate) async fn save(&self) {
        let _turn = self.writing.lock().await;
        let unsaved = std::mem::take(&mut *self.unsaved.lock());
        for (spender, used) in unsaved {
            if let Err(error) = self.update(&spender, |account, _| account.spend(used)).await {
                tracing::warn!(?spender, ?used, %error, "this usage may be missing from the totals");
            }
        }
    }
}

impl Tab<'_> {
    fn capped(&self) -> impl Iterator<Item = (&Spender, Caps)> {
        self.spenders.iter().filter_map(|spender| Some((spender, self.meter.budgets.of(spender)?)))
    }

    fn hold_id(&self, call: u32) -> String {
        format!("{}#{call}", self.id)
    }

    /// Sets the `estimate` aside under every cap. Safe to repeat.
    pub(crate) async fn reserve(&self, estimate: &Estimate) -> Result<Allowance, StoreError> {
        let deny = |why: String| Ok(Allowance::Denied(Failure::new(FailureKind::Budget, why)));
        let capped: Vec<_> = self.capped().collect();
        if capped.is_empty() {
            return Ok(Allowance::Unlimited);
        }
        if let Some(missing) = &estimate.missing_price
            && let Some(cap) = self.spenders.iter().find_map(|it| self.meter.budgets.dollar_cap(it))
        {
            return deny(format!("The run was stopped by {cap}, because {missing}."));
        }
        // A request that was delayed past its call would leave a reservation that nothing settles.
        if let Some(settled) = &self.meter.settled
            && settled.get(&self.id).await? >= Some(estimate.call)
        {
            return Ok(Allowance::Reserved);
        }
        let id = self.hold_id(estimate.call);
        for (spender, caps) in capped {
            let turn = self.meter.writing.lock().await;
            let held = self
                .meter
                .update(spender, |account, now| account.hold(&id, estimate.most, caps, now))
                .await?;
            drop(turn);
            if let Err(shortfall) = held {
                self.release(estimate.call, Usage::default()).await?;
                return deny(format!("The run was stopped by {}.{shortfall}.", spender.setting()));
            }
        }
        Ok(Allowance::Reserved)
    }

    /// Turns the reservation of `call` into what was `used`. It is safe to repeat after an error,
    /// and on any node for a remote worker: `on_counted` is called for the one time that counts.
    pub(crate) async fn settle(
        &self,
        call: u32,
        used: Usage,
        on_counted: impl FnOnce(),
    ) -> Result<(), StoreError> {
        self.release(call, used).await?;
        let advance = |last: &mut Option<u32>| {
            let is_new = *last < Some(call);
            *last = Some(call).max(*last);
            is_new
        };
        let is_new = match &self.meter.settled {
            Some(settled) => settled.update(&self.id, advance).await?,
            None => true,
        };
        if is_new {
            self.count(used);
            on_counted();
        }
        Ok(())
    }

    async fn release(&self, call: u32, used: Usage) -> Result<(), StoreError> {
        let id = self.hold_id(call);
        for (spender, _) in self.capped().collect::<Vec<_>>() {
            let _turn = self.meter.writing.lock().await;
            self.meter.update(spender, |account, _| account.release(&id, used)).await?;
        }
        Ok(())
    }

    /// Adds `used` to the accounts that have no cap.
    fn count(&self, used: Usage) {
        let mut unsaved = self.meter.unsaved.lock();
        for spender in
            self.spenders.iter().filter(|spender| self.meter.budgets.of(spender).is_none())
        {
            *unsaved.entry(spender.clone()).or_default() += used;
            self.meter.counted.notify_one();
        }
    }
}
