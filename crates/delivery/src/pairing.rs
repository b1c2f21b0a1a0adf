//! Strangers who ask to be let in, and those who have been.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use cheliped_store::{Records, StoreError, Table, Version};
use cheliped_types::{Timestamp, has_global_ids, record, text};

use crate::{Account, Sender};

/// Without I, O, 0 and 1, which people confuse.
const ALPHABET: &[u8; 32] = b"ABCDEFGHJKLMNPQRSTUVWXYZ23456789";

record! {
    /// A stranger's request to be let in.
    pub struct PairingRequest {
        /// What an operator approves the request by.
        code: String,
        /// The sender's id.
        sender_id: String,
        /// The sender's display name.
        sender_name: String,
        /// The sender's chat.
        to: String,
        /// When the sender first wrote.
        created_at: Timestamp,
    }
}

/// The pairings of all accounts, each named `<channel>/<account>`.
#[derive(Debug)]
pub struct Pairings {
    pending: Table<Vec<PairingRequest>>,
    /// By account and sender.
    approved: Table<Timestamp>,
    /// The first sender that was approved, by channel. It is empty once they are revoked.
    first: Table<String>,
    /// The accounts on which a later sender has the id of the channel's first one.
    namesakes: Table<()>,
    /// The owner of each account for which none is named, once they have written there.
    established: Table<String>,
}

impl Pairings {
    /// How long a code is good.
    pub const LIFE: Duration = Duration::from_hours(1);
    /// How many requests an account keeps. Further strangers get no answer.
    pub const MAX_PENDING: usize = 3;

    /// The pairings that are kept in `records`.
    pub fn new(records: Arc<dyn Records>) -> Self {
        Self {
            pending: Table::new(records.clone(), "pairing-requests").expiring(Self::LIFE),
            approved: Table::new(records.clone(), "paired-senders"),
            first: Table::new(records.clone(), "first-paired"),
            namesakes: Table::new(records.clone(), "first-paired-namesakes"),
            established: Table::new(records, "established-owners"),
        }
    }

    /// Whether `sender` has been approved for `account`.
    pub async fn has(&self, account: &str, sender: &str) -> Result<bool, StoreError> {
        Ok(self.approved.get(&format!("{account}/{sender}")).await?.is_some())
    }

    /// The first sender that was approved on `channel`, unless they have been revoked.
    pub async fn first(&self, channel: &str) -> Result<Option<String>, StoreError> {
        Ok(self.first.get(channel).await?.filter(|first| !first.is_empty()))
    }

    /// The owners on `account`, as entries of an allowlist. They are the `named` ones; without any,
    /// the first sender that the account lists; and without one, the first that was approved.
    /// A channel may [rule both out](crate::ChannelInfo::implies_owner).
    ///
    /// An [established](Self::establish) owner takes the place of those two, for as long as they
    /// are listed or approved. Nobody succeeds them.
    pub async fn owners(
        &self,
        account: &Account,
        named: &[String],
    ) -> Result<Vec<String>, StoreError> {
        if !named.is_empty() || !account.info().implies_owner {
            return Ok(named.to_vec());
        }
        if let Some(owner) = self.established.get(&account.name()).await? {
            let no_groups = BTreeMap::new();
            let gate = account.gate(&no_groups);
            let is_let_in = gate.names(&account.config().allow_from, &owner)
                || self.has(&account.name(), &owner).await?
                || self.first_on(account).await?.as_ref() == Some(&owner);
            return Ok(Vec::from_iter(is_let_in.then_some(owner)));
        }
        let is_one_sender =
            |entry: &&String| entry.trim() != "*" && !entry.trim().starts_with("accessGroup:");
        Ok(match account.config().allow_from.iter().find(is_one_sender) {
            Some(first) => vec![first.clone()],
            None => Vec::from_iter(self.first_on(account).await?),
        })
    }

    /// Fixes `sender` as the unnamed owner of `account` unless it has one, so that no later edit of
    /// its allowlist hands their conversation and files to a guest.
    pub async fn establish(&self, account: &Account, sender: &str) -> Result<(), StoreError> {
        let establish = |owner: &mut Option<String>| _ = owner.get_or_insert_with(|| sender.into());
        self.established.update(&account.name(), establish).await
    }

    /// The channel's first sender, unless their id stands for somebody else on `account`.
    async fn first_on(&self, account: &Account) -> Result<Option<String>, StoreError> {
        let channel = &account.info().id;
        let Some(first) = self.first(channel).await? else { return Ok(None) };
        let name = account.name();
        let is_same_person = has_global_ids(channel)
            || (self.has(&name, &first).await? && self.namesakes.get(&name).await?.is_none());
        Ok(is_same_person.then_some(first))
    }

    /// The request of `sender`, who is in the chat `to`: the one that stands, else a new one if there is room.
    pub async fn request(
        &self,
        account: &str,
        sender: &Sender,
        to: &str,
        now: Timestamp,
    ) -> Result<Option<PairingRequest>, StoreError> {
        let random = i64::from(Version::fresh()).to_le_bytes();
        let code: String = random
            .iter()
            .filter_map(|byte| ALPHABET.get(usize::from(byte % 32)))
            .map(|&letter| char::from(letter))
            .collect();
        let new = PairingRequest::new(code, &sender.id, text::preview(&sender.name, 80), to, now);
        let file = |stored: &mut Option<Vec<PairingRequest>>| {
            let requests = stored.get_or_insert_default();
            requests.retain(|request| now < request.created_at + Self::LIFE);
            if requests.len() < Self::MAX_PENDING
                && requests.iter().all(|request| request.sender_id != sender.id)
            {
                requests.push(new.clone());
            }
            requests.iter().find(|request| request.sender_id == sender.id).cloned()
        };
        self.pending.update(account, file).await
    }

    /// The requests that wait.
    pub async fn pending(
        &self,
        account: &str,
        now: Timestamp,
    ) -> Result<Vec<PairingRequest>, StoreError> {
        let mut requests = self.pending.get(account).await?.unwrap_or_default();
        requests.retain(|request| now < request.created_at + Self::LIFE);
        Ok(requests)
    }

    /// Lets the sender of `request` in.
    pub async fn approve(
        &self,
        account: &str,
        request: &PairingRequest,
        now: Timestamp,
    ) -> Result<(), StoreError> {
        let channel = account.split('/').next().unwrap_or(account);
        let sender = &request.sender_id;
        if self.first(channel).await?.as_ref() == Some(sender) && !self.has(account, sender).await?
        {
            self.namesakes.update(account, |namesake| *namesake = Some(())).await?;
        }
        self.approved
            .update(&format!("{account}/{sender}"), |since| *since = since.or(Some(now)))
            .await?;
        self.first.update(channel, |first| _ = first.get_or_insert_with(|| sender.clone())).await?;
        self.dismiss(account, request).await
    }

    /// Drops `request`.
    pub async fn dismiss(&self, account: &str, request: &PairingRequest) -> Result<(), StoreError> {
        let remove = |stored: &mut Option<Vec<PairingRequest>>| {
            stored
                .iter_mut()
                .for_each(|requests| requests.retain(|other| other.code != request.code))
        };
        self.pending.update(account, remove).await
    }

    /// Takes back the approval of `sender`, and says whether there was one.
    pub async fn revoke(&self, account: &str, sender: &str) -> Result<bool, StoreError> {
        let channel = account.split('/').next().unwrap_or(account);
        let is_namesake = !has_global_ids(channel) && self.namesakes.get(account).await?.is_some();
        let is_first_here = !is_namesake && self.has(account, sender).await?;
        // The place stays taken, so that the next guest who is let in does not become the owner.
        let vacate = |first: &mut Option<String>| {
            first
                .iter_mut()
                .filter(|first| is_first_here && *first == sender)
                .for_each(String::clear)
        };
        self.first.update(channel, vacate).await?;
        self.approved.update(&format!("{account}/{sender}"), |since| since.take().is_some()).await
    }
}
