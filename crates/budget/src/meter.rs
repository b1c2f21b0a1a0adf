use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use cheliped_sessions::{AgentId, SessionKey};
use cheliped_store::{Clock, RecordQuery, Records, StoreError, Table};
use cheliped_types::{Failure, FailureKind, Lease, Usage, is_default};
use cheliped_worker::{Allowance, Estimate};
use futures::future::join_all;
use tokio::sync::{Mutex, Notify};

use crate::account::{Account, LocalTime, Shortfall, Spending};
use crate::config::{Caps, Policy, Spender, group_key};

const NAMESPACE: &str = "spending";
const MAX_JOBS: usize = 1000;
/// This many accounts are written at once, so that they share a commit.
const BATCH: usize = 8;
const SAVE_AFTER: Duration = Duration::from_secs(10);
/// An account that nobody has spent from for this long is forgotten, since jobs come and go.
const KEPT: Duration = Duration::from_hours(24 * 400);
/// A remote worker gives a request up long before this.
const REPEATS_WITHIN: Duration = Duration::from_hours(1);

/// Counts what is spent, and enforces the caps on it. There is one for the life of a process.
pub struct Meter {
    policy: parking_lot::RwLock<Arc<Policy>>,
    clock: Arc<dyn Clock>,
    records: Arc<dyn Records>,
    accounts: Table<Account>,
    /// By attempt, the number of the last call that was settled. Only a remote worker repeats a
    /// settlement, so a gateway without workers saves itself the commit.
    settled: Table<u32>,
    /// Serializes this node's writes, so that they do not race each other for the same record.
    writing: Mutex<()>,
    unsaved: parking_lot::Mutex<BTreeMap<Spender, Usage>>,
    counted: Notify,
}

/// One attempt's handle for reserving and settling its model calls, one call at a time.
#[derive(Debug)]
pub struct Reservation<'a> {
    meter: &'a Meter,
    policy: Arc<Policy>,
    id: String,
    /// Each spender with its caps, if it has any.
    spenders: Vec<(Spender, Option<Caps>)>,
}

impl Meter {
    /// A meter that keeps its sums in `records`. Run [`keep_saving`](Self::keep_saving) beside it.
    pub fn new(policy: Arc<Policy>, records: Arc<dyn Records>, clock: Arc<dyn Clock>) -> Self {
        Self {
            policy: policy.into(),
            settled: Table::new(records.clone(), "settled-calls").expiring(REPEATS_WITHIN),
            accounts: Table::new(records.clone(), NAMESPACE).expiring(KEPT),
            records,
            writing: Mutex::default(),
            unsaved: parking_lot::Mutex::default(),
            counted: Notify::new(),
            clock,
        }
    }

    /// Replaces the policy, whose time zone decides from now on when days and months end.
    pub fn configure(&self, policy: Arc<Policy>) {
        *self.policy.write() = policy;
    }

    fn policy(&self) -> Arc<Policy> {
        self.policy.read().clone()
    }

    /// Returns the [`Reservation`] for the attempt under `lease`, which works for `agent` and
    /// perhaps a `job`. The attempt keeps the caps of its own `policy`, whatever is reloaded
    /// meanwhile.
    pub fn reservation(
        &self,
        policy: Arc<Policy>,
        lease: &Lease,
        agent: &AgentId,
        job: Option<&str>,
    ) -> Reservation<'_> {
        let spenders = [Spender::Everyone, Spender::Agent(agent.clone())]
            .into_iter()
            .chain(job.map(|job| Spender::Job(job.into())));
        Reservation {
            meter: self,
            id: format!("{}#{}", lease.run, lease.token),
            spenders: spenders
                .map(|spender| (spender.clone(), policy.budgets.of(&spender)))
                .collect(),
            policy,
        }
    }

    /// The agents and the jobs that have just spent, and up to 1000 jobs that have a total.
    pub async fn spenders(&self) -> Result<BTreeSet<Spender>, StoreError> {
        let _not_while_saving = self.writing.lock().await;
        let mut all: BTreeSet<_> = self.unsaved.lock().keys().cloned().collect();
        all.retain(|spender| !matches!(spender, Spender::Tenant(_) | Spender::User(_)));
        let jobs = self.records.list_records(RecordQuery::new(NAMESPACE, "job:", MAX_JOBS)).await?;
        let ids = jobs.iter().filter_map(|(key, _)| key.strip_prefix("job:"));
        all.extend(ids.map(|id| Spender::Job(id.into())));
        Ok(all)
    }

    /// What `spender` has used today, this month and ever.
    pub async fn spending(&self, spender: &Spender) -> Result<Spending, StoreError> {
        let _not_while_saving = self.writing.lock().await;
        let mut account = self.accounts.get(&spender.key()).await?.unwrap_or_default();
        account.advance(&LocalTime::new(self.clock.now(), &self.policy().zone));
        account.spend(self.unsaved.lock().get(spender).copied().unwrap_or_default());
        Ok(account.spending)
    }

    /// Forgets what the user or the tenant with the [group key](SessionKey::members) `group` has
    /// spent. A user's spending stays part of their tenant's.
    pub async fn forget(&self, group: &SessionKey) -> Result<(), StoreError> {
        let prefix = group_key(group);
        let _not_while_saving = self.writing.lock().await;
        self.unsaved.lock().retain(|spender, _| !spender.key().starts_with(&prefix));
        loop {
            let page =
                self.records.list_records(RecordQuery::new(NAMESPACE, &prefix, BATCH)).await?;
            if page.is_empty() {
                return Ok(());
            }
            let removals: Vec<_> = page.iter().map(|(key, _)| self.accounts.remove(key)).collect();
            join_all(removals).await.into_iter().collect::<Result<(), _>>()?;
        }
    }

    async fn update<R>(
        &self,
        spender: &Spender,
        change: impl Fn(&mut Account, &LocalTime) -> R,
    ) -> Result<R, StoreError> {
        let now = LocalTime::new(self.clock.now(), &self.policy().zone);
        let change = |stored: &mut Option<Account>| {
            let account = stored.get_or_insert_default();
            account.advance(&now);
            change(account, &now)
        };
        self.accounts.update(&spender.key(), change).await
    }

    /// Saves uncapped usage ten seconds after it is counted. The future never completes.
    pub async fn keep_saving(&self) {
        loop {
            self.counted.notified().await;
            tokio::time::sleep(SAVE_AFTER).await;
            self.save().await;
        }
    }

    /// Saves the uncapped usage that has been counted. A failure is logged.
    pub async fn save(&self) {
        let spenders = Vec::from_iter(self.unsaved.lock().keys().cloned());
        // Batch by batch, so that many users' totals hold up no reservation for long.
        for batch in spenders.chunks(BATCH) {
            let _writing = self.writing.lock().await;
            join_all(Vec::from_iter(batch.iter().map(|spender| self.save_one(spender)))).await;
        }
    }

    async fn save_one(&self, spender: &Spender) {
        let Some(used) = self.unsaved.lock().remove(spender) else { return };
        let spend = |account: &mut Account, _: &LocalTime| {
            account.spending.caps = Caps::default();
            account.spend(used);
        };
        if let Err(error) = self.update(spender, spend).await {
            tracing::warn!(?spender, ?used, %error, "this usage may be missing from the totals");
        }
    }
}

impl Reservation<'_> {
    /// Counts the attempt's calls against `spender` too, and holds them to `caps`.
    pub fn add(&mut self, spender: Spender, caps: Caps) {
        self.spenders.push((spender, Some(caps).filter(|caps| !is_default(caps))));
    }

    fn capped(&self) -> impl Iterator<Item = (&Spender, Caps)> {
        self.spenders.iter().filter_map(|(spender, caps)| Some((spender, (*caps)?)))
    }

    fn settled(&self) -> Option<&Table<u32>> {
        Some(&self.meter.settled).filter(|_| self.policy.has_repeats)
    }

    fn hold_id(&self, call: u32) -> String {
        format!("{}#{call}", self.id)
    }

    /// Sets the `estimate` aside under every cap, or returns [`Allowance::Denied`] if a cap has no
    /// room. Safe to repeat.
    ///
    /// # Errors
    ///
    /// Fails if the store does.
    pub async fn reserve(&self, estimate: &Estimate) -> Result<Allowance, StoreError> {
        let deny = |why: String| Ok(Allowance::Denied(Failure::new(FailureKind::Budget, why)));
        let capped: Vec<_> = self.capped().collect();
        if capped.is_empty() {
            return Ok(Allowance::Unlimited);
        }
        if let Some(missing) = &estimate.missing_price
            && let Some(cap) =
                capped.iter().find_map(|(spender, caps)| caps.in_dollars(spender, |_| true))
        {
            return deny(format!("The run was stopped by {cap}, because {missing}."));
        }
        // A request that was delayed past its call would leave a reservation that nothing settles.
        if let Some(settled) = self.settled()
            && settled.get(&self.id).await? >= Some(estimate.call)
        {
            return Ok(Allowance::Reserved);
        }
        let id = self.hold_id(estimate.call);
        for (spender, caps) in capped {
            let writing = self.meter.writing.lock().await;
            let held = self
                .meter
                .update(spender, |account, now| {
                    // An application's source sets these, and cannot be asked without a user.
                    if matches!(spender, Spender::Tenant(_)) {
                        account.spending.caps = caps;
                    }
                    account.hold(&id, estimate.most, caps, now)
                })
                .await?;
            drop(writing);
            if let Err(shortfall) = held {
                self.release(estimate.call, Usage::default()).await?;
                let is_user = |spender: &Spender| matches!(spender, Spender::User(_));
                // A user reads this, and the figures of a shared budget are not theirs to know.
                let is_shared = !is_user(spender) && self.spenders.iter().any(|it| is_user(&it.0));
                let Shortfall { cap, figures } = shortfall;
                let figures = if is_shared { String::new() } else { format!(": {figures}") };
                return deny(format!(
                    "The run was stopped by {}.{cap}{figures}.",
                    spender.setting()
                ));
            }
        }
        Ok(Allowance::Reserved)
    }

    /// Turns the reservation of `call` into what was `used`. Safe to repeat after an error, and on
    /// any node for a remote worker: `on_counted` is called for the one time that counts.
    ///
    /// # Errors
    ///
    /// Fails if the store does.
    pub async fn settle(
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
        let is_new = match self.settled() {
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
            let _writing = self.meter.writing.lock().await;
            self.meter.update(spender, |account, _| account.release(&id, used)).await?;
        }
        Ok(())
    }

    /// Adds `used` to the accounts that have no cap.
    fn count(&self, used: Usage) {
        let mut unsaved = self.meter.unsaved.lock();
        for (spender, _) in self.spenders.iter().filter(|(_, caps)| caps.is_none()) {
            *unsaved.entry(spender.clone()).or_default() += used;
            self.meter.counted.notify_one();
        }
    }
}

impl fmt::Debug for Meter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Meter").field("budgets", &self.policy().budgets).finish_non_exhaustive()
    }
}
