//! A job's agent, its session and its chat.

use cheliped_cron::Authority;
use cheliped_delivery::{Address, RouteError};
use cheliped_protocol::wire::{CronDelivery, CronDeliveryMode, CronJob, CronSessionTarget, Error};
use cheliped_sessions::{Origin, Peer, SessionEntry, SessionKey};
use cheliped_types::{ChatType, Principal, Route};

use crate::access;
use crate::agents::Agent;
use crate::core::Core;
use crate::methods::store_failed;

pub(super) struct Place<'a> {
    pub(super) job: &'a CronJob,
    pub(super) authority: &'a Authority,
    pub(super) agent: &'a Agent,
    pub(super) principal: Principal,
    /// The session that the job names.
    pub(super) home: Option<SessionKey>,
}

fn address(delivery: &CronDelivery) -> Address {
    (Address::new().channel(delivery.channel.clone()).to(delivery.to.clone()))
        .account_id(delivery.account_id.clone())
        .thread_id(delivery.thread_id.as_ref().map(ToString::to_string))
}

/// Whose authority a job of `agent` has.
pub(crate) async fn principal(
    core: &Core,
    agent: &Agent,
    authority: &Authority,
) -> Result<Principal, Error> {
    if let Some(principal) = &authority.principal {
        return Ok(principal.clone());
    }
    let session = authority.session_key.as_ref().and_then(|key| key.parse().ok());
    match authority.route.as_ref().zip(session) {
        Some((route, session)) => {
            access::of_chat(core, agent, route, &session).await.map_err(store_failed)
        }
        None => Ok(Principal::Operator),
    }
}

impl<'a> Place<'a> {
    pub(super) async fn of(
        core: &'a Core,
        job: &'a CronJob,
        authority: &'a Authority,
    ) -> Result<Self, Error> {
        let key = match &job.session_target {
            CronSessionTarget::Session(key) => Some(key),
            _ => job.session_key.as_ref(),
        };
        let (agent, mut home) = match key {
            Some(key) => {
                let (agent, key) = core.session(key, job.agent_id.as_deref()).await?;
                (agent, Some(key))
            }
            None => (core.agents.named_or_default(job.agent_id.as_deref())?, None),
        };
        let principal = principal(core, agent, authority).await?;
        // In format 1, guests made their jobs in the main session. They follow them to their own.
        if let Principal::Guest(guest) = &principal
            && home.as_ref().is_some_and(|home| core.agents.is_main(home))
        {
            let peer = match &guest.room {
                Some(room) => Peer::new(room.kind, &room.id),
                None => Peer::new(ChatType::Direct, &guest.id),
            };
            let origin = Origin::new(&guest.channel, peer);
            let origin = origin.account_id(guest.account.clone()).is_guest(true);
            home = Some(core.session_for(agent, &origin).await?);
        }
        Ok(Self { job, authority, agent, principal, home })
    }

    /// Its home, else the session of its agent's heartbeat.
    pub(super) async fn session(&self, core: &Core) -> Result<SessionKey, Error> {
        match &self.home {
            Some(home) => Ok(home.clone()),
            None => core.beats.of(self.agent.id.as_str())?.session(core).await,
        }
    }

    pub(super) async fn entry(&self, core: &Core) -> Result<Option<SessionEntry>, Error> {
        let state = core.store.session(&self.session(core).await?).await.map_err(store_failed)?;
        Ok(state.and_then(|state| state.value.entry))
    }

    pub(super) fn announcement(&self) -> Option<&'a CronDelivery> {
        self.job.delivery.as_ref().filter(|delivery| delivery.mode == CronDeliveryMode::Announce)
    }

    /// What `address` leaves open is the chat that asked for the job. Only an operator's job falls
    /// back on its session's last chat.
    async fn resolve(
        &self,
        core: &Core,
        address: &Address,
    ) -> Result<Result<Route, RouteError>, Error> {
        let last = match self.authority.session_key {
            Some(_) => self.authority.route.clone(),
            None => self.entry(core).await?.and_then(|entry| entry.route),
        };
        Ok(core.courier.accounts().resolve(address, last.as_ref()))
    }

    /// The chat for its results, if it announces them.
    pub(super) async fn route(
        &self,
        core: &Core,
    ) -> Result<Option<Result<Route, RouteError>>, Error> {
        match self.announcement() {
            Some(delivery) => self.resolve(core, &address(delivery)).await.map(Some),
            None => Ok(None),
        }
    }

    pub(super) async fn alert_route(
        &self,
        core: &Core,
        named: Option<&Route>,
    ) -> Result<Option<Route>, Error> {
        let Some(Route { channel, to, account_id, thread_id, .. }) = named.cloned() else {
            return Ok(self
                .route(core)
                .await?
                .and_then(Result::ok)
                .or(self.authority.route.clone()));
        };
        let address =
            Address::new().channel(channel).to(to).account_id(account_id).thread_id(thread_id);
        Ok(self.resolve(core, &address).await?.ok())
    }

    /// Refuses a chat that can never be reached. One that is left open may yet be learnt.
    pub(super) fn vet_delivery(&self, core: &Core) -> Result<(), Error> {
        match self
            .announcement()
            .map(|delivery| core.courier.accounts().resolve(&address(delivery), None))
        {
            None | Some(Ok(_) | Err(RouteError::NoChannel(_) | RouteError::NoTarget(_))) => Ok(()),
            Some(Err(error)) => Err(Error::invalid(format!("delivery: {error}"))),
        }
    }
}
