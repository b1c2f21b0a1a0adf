//! A job's agent, its session and its chat.

use cheliped_cron::{Authority, CronDelivery, CronDeliveryMode, CronJob, CronSessionTarget};
use cheliped_delivery::{Address, RouteError};
use cheliped_sessions::{Origin, Peer, SessionEntry, SessionKey};
use cheliped_types::{ChatType, Principal, Route};

use super::Jobs;
use crate::access::Access;
use crate::error::Error;
use crate::roster::Agent;

pub(super) struct JobContext<'a> {
    pub(super) job: &'a CronJob,
    pub(super) authority: &'a Authority,
    pub(super) agent: &'a Agent,
    pub(super) principal: Principal,
    /// The session that the job names.
    pub(super) home: Option<SessionKey>,
}

fn address(delivery: &CronDelivery) -> Address {
    Address::new()
        .channel(delivery.channel.clone())
        .to(delivery.to.clone())
        .account_id(delivery.account_id.clone())
        .thread_id(delivery.thread_id.as_ref().map(ToString::to_string))
}

/// Whose authority a job of `agent` has.
pub(crate) async fn principal(
    access: &Access,
    agent: &Agent,
    authority: &Authority,
) -> Result<Principal, Error> {
    if let Some(principal) = &authority.principal {
        return Ok(principal.clone());
    }
    let session = authority.session_key.as_ref().and_then(|key| key.parse().ok());
    match authority.route.as_ref().zip(session) {
        Some((route, session)) => Ok(access.of_chat(agent, route, &session).await?),
        None => Ok(Principal::Operator),
    }
}

impl<'a> JobContext<'a> {
    pub(super) async fn of(
        jobs: &'a Jobs,
        job: &'a CronJob,
        authority: &'a Authority,
    ) -> Result<Self, Error> {
        let key = match &job.session_target {
            CronSessionTarget::Session(key) => Some(key),
            _ => job.session_key.as_ref(),
        };
        let (agent, mut home) = match key {
            Some(key) => {
                let (agent, key) = jobs.sessions.find(key, job.agent_id.as_deref()).await?;
                (agent, Some(key))
            }
            None => (jobs.settings.roster.named_or_default(job.agent_id.as_deref())?, None),
        };
        let principal = principal(&jobs.access, agent, authority).await?;
        // In format 1, guests made their jobs in the main session. They follow them to their own.
        if let Principal::Guest(guest) = &principal
            && home.as_ref().is_some_and(|home| jobs.settings.roster.is_main(home))
        {
            let peer = match &guest.room {
                Some(room) => Peer::new(room.kind, &room.id),
                None => Peer::new(ChatType::Direct, &guest.id),
            };
            let origin = Origin::new(&guest.channel, peer);
            let origin = origin.account_id(guest.account.clone()).is_guest(true);
            home = Some(jobs.sessions.for_origin(agent, &origin).await?);
        }
        Ok(Self { job, authority, agent, principal, home })
    }

    /// The job's home, else the session of its agent's heartbeat.
    pub(super) async fn session(&self, jobs: &Jobs) -> Result<SessionKey, Error> {
        match &self.home {
            Some(home) => Ok(home.clone()),
            None => jobs.sessions.of_heartbeat(self.agent.id.as_str()).await,
        }
    }

    pub(super) async fn entry(&self, jobs: &Jobs) -> Result<Option<SessionEntry>, Error> {
        Ok(jobs.sessions.entry(&self.session(jobs).await?).await?)
    }

    pub(super) fn announcement(&self) -> Option<&'a CronDelivery> {
        self.job.delivery.as_ref().filter(|delivery| delivery.mode == CronDeliveryMode::Announce)
    }

    /// What `address` leaves open is the chat that asked for the job. Only an operator's job falls
    /// back on its session's last chat.
    async fn resolve(
        &self,
        jobs: &Jobs,
        address: &Address,
    ) -> Result<Result<Route, RouteError>, Error> {
        let last = match self.authority.session_key {
            Some(_) => self.authority.route.clone(),
            None => self.entry(jobs).await?.and_then(|entry| entry.route),
        };
        Ok(jobs.settings.accounts.resolve(address, last.as_ref()))
    }

    /// The chat for the job's results, if the job announces them.
    pub(super) async fn route(
        &self,
        jobs: &Jobs,
    ) -> Result<Option<Result<Route, RouteError>>, Error> {
        match self.announcement() {
            Some(delivery) => self.resolve(jobs, &address(delivery)).await.map(Some),
            None => Ok(None),
        }
    }

    pub(super) async fn alert_route(
        &self,
        jobs: &Jobs,
        named: Option<&Route>,
    ) -> Result<Option<Route>, Error> {
        let Some(Route { channel, to, account_id, thread_id, .. }) = named.cloned() else {
            let announced = self.route(jobs).await?.and_then(Result::ok);
            return Ok(announced.or(self.authority.route.clone()));
        };
        let address =
            Address::new().channel(channel).to(to).account_id(account_id).thread_id(thread_id);
        Ok(self.resolve(jobs, &address).await?.ok())
    }

    /// Refuses a chat that can never be reached. One that is left open may yet be learnt.
    pub(super) fn vet_delivery(&self, jobs: &Jobs) -> Result<(), Error> {
        let Some(delivery) = self.announcement() else { return Ok(()) };
        match jobs.settings.accounts.resolve(&address(delivery), None) {
            Ok(_) | Err(RouteError::NoChannel(_) | RouteError::NoTarget(_)) => Ok(()),
            Err(error) => Err(Error::invalid(format!("delivery: {error}"))),
        }
    }
}
