//! Access control. A run gets its principal here, and keeps it while that person has access.

use std::collections::BTreeMap;
use std::sync::Arc;

use cheliped_admission::{Run, RunRequest};
use cheliped_delivery::{
    Account, Admittance, Gate, Incoming, Known, Mention, Pairings, Sender, Target,
};
use cheliped_sessions::SessionKey;
use cheliped_store::{Records, StoreError};
use cheliped_types::{ChatRoom, ChatType, Person, Principal, Route, Task, has_global_ids};

use crate::config::AccessGroup;
use crate::roster::Agent;
use crate::settings::Settings;

pub(crate) const REVOKED: &str =
    "The person who asked for this is no longer let in, or no longer an owner.";

/// Decides who may write to an agent, and who is an owner.
#[derive(Debug)]
pub struct Access {
    /// Who has been let in by pairing, and who asks to be.
    pub pairings: Pairings,
    settings: Arc<Settings>,
    /// The members of each access group, by channel.
    groups: BTreeMap<String, BTreeMap<String, Vec<String>>>,
}

/// The sender of `message`, and where they wrote.
pub fn person(account: &Account, message: &Incoming) -> Person {
    let room = ChatRoom::new(message.chat_type, &message.peer_id)
        .path(message.rooms.clone())
        .roles(message.sender.roles.clone());
    Person::new(&account.info().id, account.id(), &message.sender.id)
        .room((message.chat_type != ChatType::Direct).then_some(room))
}

impl Access {
    pub(crate) fn new(settings: Arc<Settings>, records: Arc<dyn Records>) -> Self {
        let groups_on = |channel: &str| {
            let members = |(name, group): (&String, &AccessGroup)| {
                let listed = [channel, "*"].into_iter().filter_map(|key| group.members.get(key));
                (name.clone(), listed.flatten().cloned().collect())
            };
            (channel.to_owned(), settings.config.access_groups.iter().map(members).collect())
        };
        let groups = settings.accounts.channels().into_iter().map(groups_on).collect();
        Self { pairings: Pairings::new(records), settings, groups }
    }

    /// The access rules of `account`.
    pub fn gate<'a>(&'a self, account: &'a Account) -> Gate<'a> {
        const NO_GROUPS: &BTreeMap<String, Vec<String>> = &BTreeMap::new();
        account.gate(self.groups.get(&account.info().id).unwrap_or(NO_GROUPS))
    }

    /// The owners on `account`, as entries of an allowlist.
    pub async fn owners(&self, account: &Account) -> Result<Vec<String>, StoreError> {
        self.pairings.owners(account, &self.settings.config.commands.owner_allow_from).await
    }

    /// Whether `sender` is an owner on `account`.
    pub async fn is_owner(&self, account: &Account, sender: &str) -> Result<bool, StoreError> {
        Ok(self.gate(account).names(&self.owners(account).await?, sender))
    }

    /// Whether `sender`, who has just written, is an owner. An owner whom no setting names is
    /// recorded, and stays the owner from then on.
    pub async fn establish_owner(
        &self,
        account: &Account,
        sender: &str,
    ) -> Result<bool, StoreError> {
        let is_owner = self.is_owner(account, sender).await?;
        if is_owner && self.settings.config.commands.owner_allow_from.is_empty() {
            self.pairings.establish(account, sender).await?;
        }
        Ok(is_owner)
    }

    /// The direct chat with the first owner that an account can reach, or the account `account_id`.
    pub(crate) async fn owner_route(
        &self,
        account_id: Option<&str>,
    ) -> Result<Option<Route>, StoreError> {
        let mut routes = Vec::new();
        for account in self.settings.accounts.iter() {
            if account_id.is_none_or(|id| account.id().eq_ignore_ascii_case(id)) {
                let owners = self.owners(account).await?;
                let mut ranked = owners.iter().enumerate();
                routes.extend(
                    ranked.find_map(|(rank, entry)| Some((rank, account.direct_route(entry)?))),
                );
            }
        }
        Ok(routes.into_iter().min_by_key(|(rank, _)| *rank).map(|(_, route)| route))
    }

    /// The principal of `person`, who may write on `account`, for `agent`.
    pub async fn principal(
        &self,
        account: &Account,
        agent: &Agent,
        person: impl Into<Arc<Person>>,
    ) -> Result<Principal, StoreError> {
        let person = person.into();
        Ok(match agent.guests.trusted || self.is_owner(account, &person.id).await? {
            true => Principal::Owner(person),
            false => Principal::Guest(person),
        })
    }

    /// The principal of `run`. For a run of format 1, which names none, it follows from the run's
    /// cause.
    pub(crate) async fn of_run(&self, agent: &Agent, run: &Run) -> Result<Principal, StoreError> {
        if let Some(principal) = &run.request.requester.principal {
            return Ok(principal.clone());
        }
        let (first, session) = origin_of(run);
        let connection = first.requester.connection.as_deref().unwrap_or_default();
        for account in self.settings.accounts.iter() {
            if let Some(sender) = connection.strip_prefix(&format!("{}:", account.name())) {
                let person =
                    Person::new(&account.info().id, account.id(), sender).room(room_of(session));
                return self.principal(account, agent, person).await;
            }
        }
        // Only the run of a job that an agent made, or that has limits, needs the policy.
        match first.deliver_to.as_ref().filter(|_| first.spec.needs_policy) {
            Some(route) => self.of_chat(agent, route, session).await,
            None => Ok(Principal::Operator),
        }
    }

    /// The principal of work of format 1, of which only the chat and the session that asked are
    /// known. In a room, anyone may have asked, so it is a guest without an id.
    pub(crate) async fn of_chat(
        &self,
        agent: &Agent,
        route: &Route,
        session: &SessionKey,
    ) -> Result<Principal, StoreError> {
        let to = route.to.as_deref().unwrap_or_default();
        let account_id = route.account_id.as_deref();
        let account = self.settings.accounts.find(&route.channel, account_id);
        // Other channels' addresses do not tell a person from a room.
        let is_room = has_global_ids(&route.channel)
            && account.is_some_and(|account| !account.channel().is_direct(to));
        let room_id = to.strip_prefix("channel:").unwrap_or(to);
        let room =
            room_of(session).or_else(|| is_room.then(|| ChatRoom::new(ChatType::Group, room_id)));
        let sender = if room.is_some() { "" } else { to.strip_prefix("user:").unwrap_or(to) };
        let person =
            Person::new(&route.channel, account_id.unwrap_or("default"), sender).room(room);
        match account {
            Some(account) => self.principal(account, agent, person).await,
            None => Ok(Principal::Guest(person.into())),
        }
    }

    /// Whether work of `principal` for `agent` may go on: they still have access where they asked,
    /// and an owner is still one.
    pub(crate) async fn is_authorized(
        &self,
        agent: &Agent,
        principal: &Principal,
    ) -> Result<bool, StoreError> {
        let Some(person) = principal.person().filter(|person| !person.id.is_empty()) else {
            return Ok(true);
        };
        let Some(account) = self.settings.accounts.find(&person.channel, Some(&person.account))
        else {
            // Nothing reaches them while their account is switched off, which revokes nobody.
            return Ok(true);
        };
        let needs_ownership = principal.is_owner() && !agent.guests.trusted;
        Ok(self.has_access(account, person).await?
            && (!needs_ownership || self.is_owner(account, &person.id).await?))
    }

    /// Whether a message that `person` wrote now, in the same place, would be answered.
    pub(crate) async fn has_access(
        &self,
        account: &Account,
        person: &Person,
    ) -> Result<bool, StoreError> {
        let mut sender = Sender::new(&person.id, "");
        sender.roles = person.room.iter().flat_map(|room| room.roles.clone()).collect();
        let mut message = Incoming::new("", Target::new(""), sender, "");
        if let Some(room) = &person.room {
            message = message.in_room(room.kind, &room.id);
            message.mention = Mention::Us;
            if !room.path.is_empty() {
                message.rooms.clone_from(&room.path);
            }
        }
        let mut known = Known::default();
        known.is_paired = self.pairings.has(&account.name(), &person.id).await?;
        Ok(self.gate(account).judge(&message, known) == Admittance::Answer)
    }

    /// Whether the principal of `run` still has access. Only automated runs are checked.
    pub(crate) async fn is_run_authorized(&self, run: &Run) -> Result<bool, StoreError> {
        let principal = run.request.requester.principal.as_ref().filter(|_| {
            run.request.automated && !matches!(run.request.spec.task, Task::Compact(_))
        });
        match principal.zip(self.settings.roster.get(origin_of(run).1.agent()).ok()) {
            Some((principal, agent)) => self.is_authorized(agent, principal).await,
            None => Ok(true),
        }
    }
}

/// The request from which `run` descends, and the session that it worked for.
fn origin_of(run: &Run) -> (&RunRequest, &SessionKey) {
    let parents = run.request.lineage().filter_map(|request| request.parent.as_ref());
    let (first, session) = match parents.last() {
        Some(parent) => (parent.request.as_ref(), &parent.session),
        None => (run.request.as_ref(), &run.session),
    };
    (first, first.home.as_ref().map_or(session, |home| &home.session))
}

fn room_of(session: &SessionKey) -> Option<ChatRoom> {
    Some(ChatRoom::new(session.chat_type()?, session.group_id()?))
}
