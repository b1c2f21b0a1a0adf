//! `channels.status` and `channels.pairing.*`.

use std::sync::Arc;

use async_trait::async_trait;
use cheliped_agents::input::given;
use cheliped_agents::{Access, Error, Revoker, Sessions, Settings};
use cheliped_delivery::{
    Account, Accounts, Courier, DmPolicy, LinkFailure, LinkStatus, PairingRequest, Pairings,
    Receiver,
};
use cheliped_protocol::wire::{
    AccountStatus, ChannelsStatus, ChannelsStatusParams, Done, PairingAccount,
    PairingApproveParams, PairingDismissParams, PairingLimits, PairingList, PairingListParams,
    PairingRevokeParams, SenderRequest, SenderResolved,
};
use cheliped_types::{ReplyPayload, Timestamp, text};

use super::Handle;
use crate::caller::Caller;

pub(crate) struct ChannelMethods {
    pub(super) settings: Arc<Settings>,
    pub(super) sessions: Arc<Sessions>,
    pub(super) access: Arc<Access>,
    pub(super) revoker: Arc<Revoker>,
    pub(super) courier: Courier,
    pub(super) receiver: Receiver,
}

fn is_chosen(choice: &Option<String>, id: &str) -> bool {
    given(choice).is_none_or(|choice| choice.eq_ignore_ascii_case(id))
}

pub(super) fn status(
    accounts: &Accounts,
    receiver: &Receiver,
    now: Timestamp,
    only: &Option<String>,
) -> ChannelsStatus {
    let mut status = ChannelsStatus::default();
    status.ts = now;
    for account in accounts.iter().filter(|account| is_chosen(only, &account.info().id)) {
        let channel = account.info().id.clone();
        let state = account_status(account, receiver.status(account));
        if !status.channel_order.contains(&channel) {
            status.channel_order.push(channel.clone());
            status.channel_labels.insert(channel.clone(), channel.clone());
            status.channels.insert(channel.clone(), state.clone());
            status.channel_default_account_id.insert(channel.clone(), account.id().into());
        }
        status.channel_accounts.entry(channel).or_default().push(state);
    }
    status
}

fn account_status(account: &Account, link: LinkStatus) -> AccountStatus {
    let receives = link == LinkStatus::Connected || account.channel().inbound().is_none();
    let status =
        AccountStatus::new(account.id()).connected(receives && account.channel().is_ready());
    match link {
        LinkStatus::Failed { kind, explanation, .. } => {
            status.running(kind != LinkFailure::Misconfigured).last_error(explanation)
        }
        _ => status.running(true),
    }
}

#[async_trait]
impl Handle<ChannelsStatusParams> for ChannelMethods {
    async fn handle(
        &self,
        params: ChannelsStatusParams,
        _: &Caller,
    ) -> Result<ChannelsStatus, Error> {
        let mut status =
            status(&self.settings.accounts, &self.receiver, self.sessions.now(), &params.channel);
        for (channel, accounts) in &mut status.channel_accounts {
            for state in accounts {
                let account = account(self, channel, Some(&state.account_id))?;
                state.owners = self.access.owners(account).await?;
            }
        }
        Ok(status)
    }
}

#[async_trait]
impl Handle<PairingListParams> for ChannelMethods {
    async fn handle(&self, params: PairingListParams, _: &Caller) -> Result<PairingList, Error> {
        if let Some(channel) = given(&params.channel) {
            account(self, channel, None)?;
        }
        let limits = PairingLimits::new(Pairings::MAX_PENDING, Pairings::LIFE.as_secs() * 1000);
        let mut list = PairingList::new([], [], limits)
            .command_owner_configured(!self.settings.config.commands.owner_allow_from.is_empty());
        let mut accounts: Vec<_> = self.settings.accounts.iter().collect();
        accounts.retain(|it| {
            it.config().dm_policy == DmPolicy::Pairing
                && is_chosen(&params.channel, &it.info().id)
                && is_chosen(&params.account_id, it.id())
        });
        for account in accounts {
            let shown = PairingAccount::new(&account.info().id, &account.info().id, account.id());
            for it in self.access.pairings.pending(&account.name(), self.sessions.now()).await? {
                let [created, expires] = [it.created_at, it.created_at + Pairings::LIFE]
                    .map(cheliped_sessions::utc_time);
                list.requests.push(SenderRequest::new(
                    it.code,
                    shown.clone(),
                    it.sender_id,
                    it.sender_name,
                    &created,
                    &created,
                    expires,
                ));
            }
            list.accounts.push(shown);
        }
        Ok(list)
    }
}

#[async_trait]
impl Handle<PairingApproveParams> for ChannelMethods {
    async fn handle(
        &self,
        params: PairingApproveParams,
        _: &Caller,
    ) -> Result<SenderResolved, Error> {
        let account = account(self, &params.channel, Some(&params.account_id))?;
        let request = pending(self, account, &params.request_id).await?;
        self.access.pairings.approve(&account.name(), &request, self.sessions.now()).await?;
        let route = account.route(&request.to, None).ok().filter(|_| params.notify);
        if let Some(route) = route.clone() {
            let welcome = ReplyPayload::new("You are let in. Send your message again.");
            self.courier
                .send(&format!("paired:{}:{}", account.name(), request.code), route, welcome)
                .await?;
        }
        let is_owner = self.access.is_owner(account, &request.sender_id).await?;
        Ok(SenderResolved::new(request.code, request.sender_id)
            .notification(if route.is_some() { "sent" } else { "not-requested" })
            .command_owner_bootstrap(if is_owner { "configured" } else { "not-requested" }))
    }
}

#[async_trait]
impl Handle<PairingDismissParams> for ChannelMethods {
    async fn handle(
        &self,
        params: PairingDismissParams,
        _: &Caller,
    ) -> Result<SenderResolved, Error> {
        let account = account(self, &params.channel, Some(&params.account_id))?;
        let request = pending(self, account, &params.request_id).await?;
        self.access.pairings.dismiss(&account.name(), &request).await?;
        Ok(SenderResolved::new(request.code, request.sender_id))
    }
}

#[async_trait]
impl Handle<PairingRevokeParams> for ChannelMethods {
    async fn handle(&self, params: PairingRevokeParams, _: &Caller) -> Result<Done, Error> {
        let account = account(self, &params.channel, given(&params.account_id))?;
        let was_paired =
            self.access.pairings.revoke(&account.name(), params.sender_id.trim()).await?;
        // Also if they were not paired, which is how a retry finds them.
        self.revoker.stop_work_of(account, params.sender_id.trim()).await?;
        was_paired
            .then(Done::new)
            .ok_or_else(|| Error::invalid("that sender is not paired with this account"))
    }
}

fn account<'a>(
    methods: &'a ChannelMethods,
    channel: &str,
    id: Option<&str>,
) -> Result<&'a Account, Error> {
    let found = methods.settings.accounts.find(channel, id).map(AsRef::as_ref);
    found.ok_or_else(|| {
        Error::invalid(format!("{:?} has no such running account", text::preview(channel, 64)))
    })
}

async fn pending(
    methods: &ChannelMethods,
    account: &Account,
    code: &str,
) -> Result<PairingRequest, Error> {
    let requests = methods.access.pairings.pending(&account.name(), methods.sessions.now()).await?;
    let found = requests.into_iter().find(|request| request.code.eq_ignore_ascii_case(code.trim()));
    found.ok_or_else(|| Error::invalid("unknown or expired pairing code"))
}
