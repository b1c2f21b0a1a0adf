//! `channels.status` and `channels.pairing.*`.

use cheliped_delivery::{Account, DmPolicy, PairingRequest, Pairings};
use cheliped_protocol::wire::{
    ChannelsStatus, ChannelsStatusParams, Done, Error, PairingAccount, PairingApproveParams,
    PairingDismissParams, PairingLimits, PairingList, PairingListParams, PairingRevokeParams,
    SenderRequest, SenderResolved,
};
use cheliped_types::{ReplyPayload, text};

use super::input::given;
use super::{Handler, store_failed};
use crate::caller::Caller;
use crate::core::Core;
use crate::{access, present};

fn is_chosen(choice: &Option<String>, id: &str) -> bool {
    given(choice).is_none_or(|choice| choice.eq_ignore_ascii_case(id))
}

pub(super) fn status(core: &Core, only: &Option<String>) -> ChannelsStatus {
    let mut status = ChannelsStatus::default();
    status.ts = core.clock.now();
    for account in
        core.courier.accounts().iter().filter(|account| is_chosen(only, &account.info().id))
    {
        let (channel, state) = (account.info().id.clone(), core.channels.status(account));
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

impl Handler for ChannelsStatusParams {
    async fn handle(self, core: &Core, _: &Caller) -> Result<ChannelsStatus, Error> {
        let mut status = status(core, &self.channel);
        for (channel, accounts) in &mut status.channel_accounts {
            for state in accounts {
                let account = account(core, channel, Some(&state.account_id))?;
                state.owners = access::owners(core, account).await.map_err(store_failed)?;
            }
        }
        Ok(status)
    }
}

impl Handler for PairingListParams {
    async fn handle(self, core: &Core, _: &Caller) -> Result<PairingList, Error> {
        if let Some(channel) = given(&self.channel) {
            account(core, channel, None)?;
        }
        let limits = PairingLimits::new(Pairings::MAX_PENDING, Pairings::LIFE.as_secs() * 1000);
        let mut list =
            PairingList::new([], [], !core.config.commands.owner_allow_from.is_empty(), limits);
        let mut accounts: Vec<_> = core.courier.accounts().iter().collect();
        accounts.retain(|it| {
            it.config().dm_policy == DmPolicy::Pairing
                && is_chosen(&self.channel, &it.info().id)
                && is_chosen(&self.account_id, it.id())
        });
        for account in accounts {
            let shown =
                PairingAccount::new(&account.info().id, &account.info().id, account.id(), true);
            for it in core
                .channels
                .pairings
                .pending(&account.name(), core.clock.now())
                .await
                .map_err(store_failed)?
            {
                let [created, expires] =
                    [it.created_at, it.created_at + Pairings::LIFE].map(present::time);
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

impl Handler for PairingApproveParams {
    async fn handle(self, core: &Core, _: &Caller) -> Result<SenderResolved, Error> {
        let account = account(core, &self.channel, Some(&self.account_id))?;
        let request = pending(core, account, &self.request_id).await?;
        core.channels
            .pairings
            .approve(&account.name(), &request, core.clock.now())
            .await
            .map_err(store_failed)?;
        let route = account.route(&request.to, None).ok().filter(|_| self.notify);
        if let Some(route) = route.clone() {
            let welcome = ReplyPayload::new("You are let in. Send your message again.");
            core.courier
                .send(&format!("paired:{}:{}", account.name(), request.code), route, welcome)
                .await
                .map_err(store_failed)?;
        }
        let is_owner =
            access::is_owner(core, account, &request.sender_id).await.map_err(store_failed)?;
        Ok(SenderResolved::new(request.code, request.sender_id)
            .notification(if route.is_some() { "sent" } else { "not-requested" }.to_owned())
            .command_owner_bootstrap(
                if is_owner { "configured" } else { "not-requested" }.to_owned(),
            ))
    }
}

impl Handler for PairingDismissParams {
    async fn handle(self, core: &Core, _: &Caller) -> Result<SenderResolved, Error> {
        let account = account(core, &self.channel, Some(&self.account_id))?;
        let request = pending(core, account, &self.request_id).await?;
        core.channels.pairings.dismiss(&account.name(), &request).await.map_err(store_failed)?;
        Ok(SenderResolved::new(request.code, request.sender_id))
    }
}

impl Handler for PairingRevokeParams {
    async fn handle(self, core: &Core, _: &Caller) -> Result<Done, Error> {
        let account = account(core, &self.channel, given(&self.account_id))?;
        let was_paired = core
            .channels
            .pairings
            .revoke(&account.name(), self.sender_id.trim())
            .await
            .map_err(store_failed)?;
        // Also if they were not paired, which is how a retry finds them.
        access::stop_work_of(core, account, self.sender_id.trim()).await?;
        was_paired
            .then(|| Done::new(true))
            .ok_or_else(|| Error::invalid("that sender is not paired with this account"))
    }
}

fn account<'a>(core: &'a Core, channel: &str, id: Option<&str>) -> Result<&'a Account, Error> {
    let found = core.courier.accounts().find(channel, id).map(AsRef::as_ref);
    found.ok_or_else(|| {
        Error::invalid(format!("{:?} has no such running account", text::preview(channel, 64)))
    })
}

async fn pending(core: &Core, account: &Account, code: &str) -> Result<PairingRequest, Error> {
    let requests = core
        .channels
        .pairings
        .pending(&account.name(), core.clock.now())
        .await
        .map_err(store_failed)?;
    let found = requests.into_iter().find(|request| request.code.eq_ignore_ascii_case(code.trim()));
    found.ok_or_else(|| Error::invalid("unknown or expired pairing code"))
}
