//! A set of accounts: finding one, checking their settings, and replacing them.

use std::sync::Arc;

use cheliped_types::{Route, text};

use crate::{Account, Address, RouteError};

/// The paths that a gateway's server answers itself.
const RESERVED_PATHS: [&str; 6] =
    ["/health", "/healthz", "/ready", "/readyz", "/metrics", "/v1/chat/completions"];
const RESERVED_PREFIXES: [&str; 2] = ["/media/", "/worker/"];

/// A setting of an account that [`Accounts::check`] refuses.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{setting}: {problem}")]
#[non_exhaustive]
pub struct AccountError {
    /// The setting's path in the configuration, such as `channels.telegram.dmPolicy`.
    pub setting: String,
    /// What is wrong with the setting.
    pub problem: String,
}

/// A set of accounts, collected from an iterator. The first of each channel is that channel's
/// default account. Clones are cheap and share the accounts.
#[derive(Debug, Clone, Default)]
pub struct Accounts(Arc<Vec<Arc<Account>>>);

/// Keeps accounts that have the same name, so that [`Accounts::check`] can refuse them.
impl FromIterator<Account> for Accounts {
    fn from_iter<I: IntoIterator<Item = Account>>(accounts: I) -> Self {
        Self(Arc::new(accounts.into_iter().map(Arc::new).collect()))
    }
}

impl Accounts {
    /// Adds `account`, also if another has its name, so that [`check`](Self::check) can refuse that.
    pub fn push(&mut self, account: Account) {
        Arc::make_mut(&mut self.0).push(Arc::new(account));
    }

    /// Adds `account`, in place of any that has its name.
    pub(crate) fn add(&mut self, account: Account) {
        let accounts = Arc::make_mut(&mut self.0);
        accounts.retain(|old| old.name() != account.name());
        accounts.push(Arc::new(account));
    }

    /// These accounts, as the successors of `previous` in a change of configuration.
    ///
    /// An account with the name and the [revision](Account::revision) of an earlier one keeps the
    /// earlier channel instance, and so its connection, under the new settings. An account without
    /// a revision keeps its own channel. Pacing and rate-limit pauses carry over by name alone.
    #[must_use]
    pub fn succeeding(&self, previous: &Self) -> Self {
        let succeed =
            |account: &Arc<Account>| match previous.find(&account.info().id, Some(account.id())) {
                Some(earlier) => Arc::new(account.succeeding(earlier)),
                None => account.clone(),
            };
        Self(Arc::new(self.iter().map(succeed).collect()))
    }

    /// Checks the accounts' settings, without any I/O.
    ///
    /// # Errors
    ///
    /// Gives the first of these that it finds: two accounts with one name, settings that contradict
    /// each other, or a webhook path that is malformed, used twice or one of a gateway's own.
    pub fn check(&self) -> Result<(), AccountError> {
        let mut taken = RESERVED_PATHS.to_vec();
        for (index, account) in self.iter().enumerate() {
            let section = account.section();
            let refuse =
                |setting, problem: &str| Err(AccountError { setting, problem: problem.into() });
            if self.iter().take(index).any(|other| other.name() == account.name()) {
                let problem = "two accounts have this id, in which case does not count; rename one";
                return refuse(section, problem);
            }
            if let Some((key, problem)) = account.config().contradiction() {
                return refuse(format!("{section}.{key}"), problem);
            }
            let Some(path) = account.webhook().map(|webhook| webhook.path()) else { continue };
            if !is_webhook_path(path) || taken.contains(&path) {
                let problem = "expected a path such as /hooks/chat, which nothing else has";
                return refuse(format!("{section}.webhookPath"), problem);
            }
            taken.push(path);
        }
        Ok(())
    }

    /// The accounts, in the order in which they were added.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Account>> {
        self.0.iter()
    }

    /// The account `id` of `channel`, or its default one.
    pub fn find(&self, channel: &str, id: Option<&str>) -> Option<&Arc<Account>> {
        self.iter().find(|account| {
            account.info().id.eq_ignore_ascii_case(channel)
                && id.is_none_or(|id| account.id().eq_ignore_ascii_case(id))
        })
    }

    /// The channels, each once.
    pub fn channels(&self) -> Vec<&str> {
        let is_default = |account: &&Arc<Account>| {
            self.find(&account.info().id, None).is_some_and(|first| Arc::ptr_eq(first, account))
        };
        self.iter().filter(is_default).map(|account| account.info().id.as_str()).collect()
    }

    /// The chat that `address` means. The conversation's `last` chat fills in what it leaves open.
    ///
    /// # Errors
    ///
    /// If no running account or no valid recipient follows from the two.
    pub fn resolve(&self, address: &Address, last: Option<&Route>) -> Result<Route, RouteError> {
        let channels = self.channels();
        let prefix = address
            .to
            .as_deref()
            .and_then(|to| to.split_once(':'))
            .map(|(prefix, _)| prefix.to_lowercase());
        let prefix = prefix.filter(|prefix| {
            channels.contains(&prefix.as_str())
                || ["telegram", "slack", "discord"].contains(&prefix.as_str())
        });
        let named = address
            .channel
            .as_deref()
            .map(str::to_lowercase)
            .filter(|name| name != "last" && name != "webchat");
        let channel = match (named, prefix, last, channels.as_slice()) {
            (Some(named), Some(prefix), ..) if named != prefix => {
                return Err(RouteError::Mismatch { prefix, channel: named });
            }
            (Some(channel), ..) | (_, Some(channel), ..) => channel,
            (.., Some(last), _) => last.channel.clone(),
            (.., [only]) => (*only).into(),
            _ => return Err(RouteError::NoChannel(channels.join(", "))),
        };
        let is_same_account = |last: &&Route| {
            let ids = last.account_id.as_ref().zip(address.account_id.as_ref());
            ids.is_none_or(|(last, asked)| last.eq_ignore_ascii_case(asked))
        };
        let last = last
            .filter(|last| address.to.is_none() && last.channel == channel && last.to.is_some())
            .filter(is_same_account);
        let id = address.account_id.as_deref().or(last.and_then(|last| last.account_id.as_deref()));
        let unknown = || {
            RouteError::UnknownChannel(text::preview(
                &id.map_or(channel.clone(), |id| format!("{channel}/{id}")),
                80,
            ))
        };
        let account = self.find(&channel, id).ok_or_else(unknown)?;
        let to = address
            .to
            .as_ref()
            .or(last.and_then(|last| last.to.as_ref()))
            .or(account.config().default_to.as_ref());
        let thread = address.thread_id.clone().or(last.and_then(|last| last.thread_id.clone()));
        account.route(to.ok_or(RouteError::NoTarget(channel.clone()))?, thread)
    }
}

fn is_webhook_path(path: &str) -> bool {
    let is_plain = path.strip_prefix('/').is_some_and(|rest| {
        !rest.is_empty() && rest.chars().all(|c| c.is_ascii_alphanumeric() || "/_-.".contains(c))
    });
    is_plain && !RESERVED_PREFIXES.iter().any(|prefix| path.starts_with(prefix))
}
