//! The gateway's side of chat channels: keeping accounts connected, and turning messages into runs.

mod audience;
mod erase;
mod files;
mod inbox;
mod outbound;
mod owner;
mod receive;
mod refusals;

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use cheliped_delivery::{Account, Accounts, Gate, InboundError, Pairings};
use cheliped_protocol::wire::AccountStatus;
use cheliped_store::{Records, Table};
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

pub(crate) use self::audience::Mentions;
pub(crate) use self::inbox::AccountInbox;
pub(crate) use self::outbound::{Sending, attach_files, delivery_status};
pub(crate) use self::owner::Ownership;
use crate::core::Core;
use crate::{GatewayConfig, StartError};

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_mins(1);
/// A platform may have refused good credentials by mistake, so they are tried again now and then.
const AFTER_REFUSAL: Duration = Duration::from_mins(10);
const WEEK: Duration = Duration::from_hours(7 * 24);

pub(crate) struct Channels {
    pub(crate) pairings: Pairings,
    /// By account.
    cursors: Table<String>,
    /// The messages of each room that no turn has seen.
    overheard: Table<Vec<audience::Overheard>>,
    /// By chat: the delivery that may not have arrived, and that the chat has not been told of.
    doubts: Table<String>,
    /// By chat and sender: their latest messages that found no room.
    refusals: Table<refusals::Burst>,
    /// The members of each access group, by channel.
    access_groups: BTreeMap<String, BTreeMap<String, Vec<String>>>,
    /// By account. One that is not here has yet to connect.
    links: Mutex<BTreeMap<String, Result<(), InboundError>>>,
}

fn doubts(records: Arc<dyn Records>) -> Table<String> {
    Table::new(records, "delivery-doubts").expiring(WEEK)
}

/// The account's section of the configuration.
fn section(account: &Account) -> String {
    match account.id() {
        "default" => format!("channels.{}", account.info().id),
        id => format!("channels.{}.accounts.{id}", account.info().id),
    }
}

/// Refuses settings that contradict each other, and webhook paths that the server cannot take.
pub(crate) fn check(accounts: &[Account]) -> Result<(), StartError> {
    let mut taken =
        ["/health", "/healthz", "/ready", "/readyz", "/metrics", "/v1/chat/completions"].to_vec();
    for (index, account) in accounts.iter().enumerate() {
        if accounts.iter().take(index).any(|other| other.name() == account.name()) {
            let problem = "two accounts have this id, in which case does not count; rename one";
            return Err(StartError::config(section(account), problem.into()));
        }
        let fault = |key, problem: &str| {
            Err(StartError::config(format!("{}.{key}", section(account)), problem.into()))
        };
        if let Some((key, problem)) = account.config().contradiction() {
            return fault(key, problem);
        }
        let Some(path) = account
            .channel()
            .inbound()
            .and_then(|inbound| inbound.webhook())
            .map(|webhook| webhook.path())
        else {
            continue;
        };
        let is_plain = path.strip_prefix('/').is_some_and(|rest| {
            !rest.is_empty()
                && rest.chars().all(|c| c.is_ascii_alphanumeric() || "/_-.".contains(c))
        });
        if !is_plain
            || ["/media/", "/worker/"].iter().any(|own| path.starts_with(own))
            || taken.contains(&path)
        {
            return fault(
                "webhookPath",
                "expected a path such as /hooks/chat, which nothing else has",
            );
        }
        taken.push(path);
    }
    Ok(())
}

impl Channels {
    pub(crate) fn new(
        config: &GatewayConfig,
        accounts: &Accounts,
        records: Arc<dyn Records>,
    ) -> Self {
        let groups_on = |channel: &str| {
            let members = |group: &crate::AccessGroup| {
                [channel, "*"]
                    .into_iter()
                    .filter_map(|key| group.members.get(key))
                    .flatten()
                    .cloned()
                    .collect()
            };
            (
                channel.to_owned(),
                config
                    .access_groups
                    .iter()
                    .map(|(name, group)| (name.clone(), members(group)))
                    .collect(),
            )
        };
        Self {
            pairings: Pairings::new(records.clone()),
            cursors: Table::new(records.clone(), "channel-cursors"),
            overheard: Table::new(records.clone(), "overheard").expiring(WEEK),
            refusals: Table::new(records.clone(), "refused-bursts").expiring(refusals::GAP),
            doubts: doubts(records),
            access_groups: accounts.channels().into_iter().map(groups_on).collect(),
            links: Mutex::default(),
        }
    }

    /// The rules on who is heard on `account`.
    pub(crate) fn gate<'a>(&'a self, account: &'a Account) -> Gate<'a> {
        const NO_GROUPS: &BTreeMap<String, Vec<String>> = &BTreeMap::new();
        let channel = &account.info().id;
        Gate::new(channel, account.config(), self.access_groups.get(channel).unwrap_or(NO_GROUPS))
    }

    pub(crate) fn status(&self, account: &Account) -> AccountStatus {
        let link = self.links.lock().get(&account.name()).cloned();
        let receives = link == Some(Ok(())) || account.channel().inbound().is_none();
        let error = link.and_then(Result::err);
        let is_refused = matches!(error, Some(InboundError::Misconfigured { .. }));
        AccountStatus::new(
            account.id(),
            true,
            true,
            !is_refused,
            receives && account.channel().is_ready(),
        )
        .last_error(error.map(|error| explain(account, &error)))
    }

    /// Logs a state when it is news.
    fn set_link(&self, account: &Account, link: Result<(), InboundError>) {
        if self.links.lock().insert(account.name(), link.clone()).as_ref() == Some(&link) {
            return;
        }
        match link {
            Ok(()) => tracing::info!(account = account.name(), "connected"),
            Err(error) => tracing::warn!(
                account = account.name(),
                "not connected: {}",
                explain(account, &error)
            ),
        }
    }
}

fn explain(account: &Account, error: &InboundError) -> String {
    match error {
        InboundError::Misconfigured { setting, problem, .. } => {
            format!("check {}.{setting}: {problem}", section(account))
        }
        other => other.to_string(),
    }
}

/// Receives the account's messages, and connects again whenever that ends.
pub(crate) async fn keep_connected(core: Weak<Core>, account: Arc<Account>) {
    let Some(inbound) = account.channel().inbound() else { return };
    let (inbox, mut pause) = (AccountInbox { core, account: account.clone() }, FIRST_PAUSE);
    loop {
        let started = Instant::now();
        let received = std::panic::AssertUnwindSafe(inbound.receive(&inbox)).catch_unwind().await;
        let error =
            received.unwrap_or_else(|_| InboundError::Failed("the channel panicked".into()));
        if started.elapsed() > LONGEST_PAUSE {
            pause = FIRST_PAUSE;
        }
        let wait = match &error {
            InboundError::Misconfigured { .. } => AFTER_REFUSAL,
            InboundError::RateLimited(wait) => (*wait).clamp(pause, Duration::from_hours(1)),
            _ => pause,
        };
        let Some(core) = inbox.core.upgrade().filter(|core| !core.ledger.is_draining()) else {
            return;
        };
        core.channels.set_link(&account, Err(error));
        drop(core);
        sleep(wait).await;
        pause = (2 * pause).min(LONGEST_PAUSE);
    }
}
