//! One spender's sums and reservations. No I/O.

use std::collections::BTreeMap;
use std::time::Duration;

use cheliped_types::{Timestamp, Usage, is_default, record};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::config::Caps;

/// A reservation that is not settled by then was cut off, and counts as spent.
const HOLD: Duration = Duration::from_hours(1);
/// A CLI backend's turn can outlast its reservation. For this long it can still add what it used.
const LATE: Duration = Duration::from_hours(24 * 7);

record! {
    /// What a spender has used.
    #[derive(Default, Copy)]
    pub struct Spending {
        /// The usage since midnight.
        today: Usage,
        /// The usage since the first of the month.
        this_month: Usage,
        /// The usage of all time.
        total: Usage,
    } optional {
        /// For a tenant, the caps that its last call was held to.
        caps: Caps,
    }
}

/// An instant, with its date in the budget's time zone.
pub(super) struct LocalTime {
    time: Timestamp,
    /// Year, month and day.
    date: (i16, i8, i8),
}

impl LocalTime {
    pub(super) fn new(time: Timestamp, zone: &TimeZone) -> Self {
        let local = zone
            .to_datetime(jiff::Timestamp::from_millisecond(time.as_millis()).unwrap_or_default());
        Self { time, date: (local.year(), local.month(), local.day()) }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Account {
    date: (i16, i8, i8),
    pub(super) spending: Spending,
    /// By call: what is set aside, and until when.
    holds: BTreeMap<String, (Usage, Timestamp)>,
    /// By call: the reservations that have been counted as spent, and when to forget them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    lapsed: BTreeMap<String, (Usage, Timestamp)>,
}

/// A cap that has no room for a call.
pub(super) struct Shortfall {
    /// The cap's key, such as `daily.tokens`.
    pub(super) cap: String,
    pub(super) figures: String,
}

impl Account {
    /// Expires reservations, and starts a new day or month if `now` is in one. A clock that goes
    /// back never starts a period again.
    pub(super) fn advance(&mut self, now: &LocalTime) {
        let lapsed: Vec<_> =
            self.holds.extract_if(.., |_, (_, until)| *until <= now.time).collect();
        for (id, (held, until)) in lapsed {
            self.spend(held);
            self.lapsed.insert(id, (held, until + LATE));
        }
        self.lapsed.retain(|_, (_, until)| now.time < *until);
        if now.date > self.date {
            if (now.date.0, now.date.1) != (self.date.0, self.date.1) {
                self.spending.this_month = Usage::default();
            }
            self.date = now.date;
            self.spending.today = Usage::default();
        }
    }

    pub(super) fn spend(&mut self, used: Usage) {
        let Spending { today, this_month, total, .. } = &mut self.spending;
        [today, this_month, total].into_iter().for_each(|sum| *sum += used);
    }

    /// Sets `most` aside, or says which cap has no room for it, starting with that cap's key.
    pub(super) fn hold(
        &mut self,
        id: &str,
        most: Usage,
        caps: Caps,
        now: &LocalTime,
    ) -> Result<(), Shortfall> {
        self.holds.remove(id);
        for (period, cap, mut taken) in [
            ("daily", caps.daily, self.spending.today),
            ("monthly", caps.monthly, self.spending.this_month),
        ] {
            self.holds.values().for_each(|(held, _)| taken += *held);
            let mut after = taken;
            after += most;
            if let Some(cap) = cap.tokens.filter(|&cap| after.total() > cap) {
                let figures = format!(
                    "{} of {cap} are used or reserved, and the next call may take {}",
                    taken.total(),
                    most.total()
                );
                return Err(Shortfall { cap: format!("{period}.tokens"), figures });
            }
            if let Some(cap) = cap.usd.filter(|&cap| after.dollars() > cap) {
                let figures = format!(
                    "${:.4} of ${cap} are spent or reserved, and the next call may cost ${:.4}",
                    taken.dollars(),
                    most.dollars()
                );
                return Err(Shortfall { cap: format!("{period}.usd"), figures });
            }
        }
        self.holds.insert(id.into(), (most, now.time + HOLD));
        Ok(())
    }

    pub(super) fn release(&mut self, id: &str, used: Usage) {
        if self.holds.remove(id).is_some() {
            self.spend(used);
        } else if let Some((counted, _)) = self.lapsed.remove(id) {
            let tokens = used.total().saturating_sub(counted.total());
            let cost = used.cost_micros.saturating_sub(counted.cost_micros);
            self.spend(Usage::new(tokens, 0_u64).cost_micros(cost));
        }
    }
}
