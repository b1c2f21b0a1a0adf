//! Who is asking. Every run gets its principal here, and keeps it only while that person is heard.

use std::sync::Arc;

use cheliped_admission::{AbortReason, Draft, Run, RunQuery, RunRequest};
use cheliped_delivery::{Account, Admittance, Incoming, Known, Mention, Sender, Target};
use cheliped_protocol::wire::Error;
use cheliped_sessions::SessionKey;
use cheliped_store::StoreError;
use cheliped_types::{ChatRoom, ChatType, Person, Principal, Route, Task, has_global_ids};

use crate::agents::Agent;
use crate::core::{Core, Shared};
use crate::methods::{Refusal, store_failed};
use crate::tasks;

pub(crate) const REVOKED: &str =
    "The person who asked for this is no longer let in, or no longer an owner.";
const MAX_OPEN_RUNS: usize = 100_000;

/// The sender of `message`, and where they wrote.
pub(crate) fn person(account: &Account, message: &Incoming) -> Person {
    let room = ChatRoom::new(message.chat_type, &message.peer_id)
        .path(message.rooms.clone())
        .roles(message.sender.roles.clone());
    Person::new(&account.info().id, account.id(), &message.sender.id)
        .room((message.chat_type != ChatType::Direct).then_some(room))
}

/// The owners on `account`, as entries of an allowlist.
pub(crate) async fn owners(shared: &Shared, account: &Account) -> Result<Vec<String>, StoreError> {
    shared.channels.pairings.owners(account, &shared.config.commands.owner_allow_from).await
}

pub(crate) async fn is_owner(
    shared: &Shared,
    account: &Account,
    sender: &str,
) -> Result<bool, StoreError> {
    Ok(shared.channels.gate(account).names(&owners(shared, account).await?, sender))
}

/// As [`is_owner`], for a `sender` who has just written. An owner whom no setting names keeps
/// that place from then on.
pub(crate) async fn establish_owner(
    shared: &Shared,
    account: &Account,
    sender: &str,
) -> Result<bool, StoreError> {
    let is_owner = is_owner(shared, account, sender).await?;
    if is_owner && shared.config.commands.owner_allow_from.is_empty() {
        shared.channels.pairings.establish(account, sender).await?;
    }
    Ok(is_owner)
}

/// The direct chat with the first owner that an account can reach, or the account `account_id`.
pub(crate) async fn owner_route(
    shared: &Shared,
    account_id: Option<&str>,
) -> Result<Option<Route>, StoreError> {
    let mut routes = Vec::new();
    for account in shared.courier.accounts().iter() {
        if account_id.is_none_or(|id| account.id().eq_ignore_ascii_case(id)) {
            let owners = owners(shared, account).await?;
            let mut ranked = owners.iter().enumerate();
            routes.extend(
                ranked.find_map(|(rank, entry)| Some((rank, account.direct_route(entry)?))),
            );
        }
    }
    Ok(routes.into_iter().min_by_key(|(rank, _)| *rank).map(|(_, route)| route))
}

/// What `person`, who is heard on `account`, is to `agent`.
pub(crate) async fn principal(
    shared: &Shared,
    account: &Account,
    agent: &Agent,
    person: impl Into<Arc<Person>>,
) -> Result<Principal, StoreError> {
    let person = person.into();
    Ok(match agent.guests.trusted || is_owner(shared, account, &person.id).await? {
        true => Principal::Owner(person),
        false => Principal::Guest(person),
    })
}

/// The principal of `run`. For a run of format 1, which names none, it follows from the run's cause.
pub(crate) async fn of_run(
    shared: &Shared,
    agent: &Agent,
    run: &Run,
) -> Result<Principal, StoreError> {
    if let Some(principal) = &run.request.requester.principal {
        return Ok(principal.clone());
    }
    let (first, session) = origin_of(run);
    let connection = first.requester.connection.as_deref().unwrap_or_default();
    for account in shared.courier.accounts().iter() {
        if let Some(sender) = connection.strip_prefix(&format!("{}:", account.name())) {
            let person =
                Person::new(&account.info().id, account.id(), sender).room(room_of(session));
            return principal(shared, account, agent, person).await;
        }
    }
    // Only the run of a job that an agent made, or that has limits, needs the policy.
    match first.deliver_to.as_ref().filter(|_| first.spec.needs_policy) {
        Some(route) => of_chat(shared, agent, route, session).await,
        None => Ok(Principal::Operator),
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

/// The principal of work of format 1, of which only the chat and the session that asked are known.
/// In a room, anyone may have asked, so it is a guest without an id.
pub(crate) async fn of_chat(
    shared: &Shared,
    agent: &Agent,
    route: &Route,
    session: &SessionKey,
) -> Result<Principal, StoreError> {
    let to = route.to.as_deref().unwrap_or_default();
    let account_id = route.account_id.as_deref();
    let account = shared.courier.accounts().find(&route.channel, account_id);
    // Other channels' addresses do not tell a person from a room.
    let is_room = has_global_ids(&route.channel)
        && account.is_some_and(|account| !account.channel().is_direct(to));
    let room_id = to.strip_prefix("channel:").unwrap_or(to);
    let room =
        room_of(session).or_else(|| is_room.then(|| ChatRoom::new(ChatType::Group, room_id)));
    let sender = if room.is_some() { "" } else { to.strip_prefix("user:").unwrap_or(to) };
    let person = Person::new(&route.channel, account_id.unwrap_or("default"), sender).room(room);
    match account {
        Some(account) => principal(shared, account, agent, person).await,
        None => Ok(Principal::Guest(person.into())),
    }
}

fn room_of(session: &SessionKey) -> Option<ChatRoom> {
    Some(ChatRoom::new(session.chat_type()?, session.group_id()?))
}

/// Whether work of `principal` for `agent` may go on: they are still heard where they asked, and an
/// owner is still one.
pub(crate) async fn stands(
    shared: &Shared,
    agent: &Agent,
    principal: &Principal,
) -> Result<bool, StoreError> {
    let Some(person) = principal.person().filter(|person| !person.id.is_empty()) else {
        return Ok(true);
    };
    let Some(account) = shared.courier.accounts().find(&person.channel, Some(&person.account))
    else {
        // Nothing reaches them while their account is switched off, which revokes nobody.
        return Ok(true);
    };
    let needs_ownership = principal.is_owner() && !agent.guests.trusted;
    Ok(is_heard(shared, account, person).await?
        && (!needs_ownership || is_owner(shared, account, &person.id).await?))
}

/// Whether a message that `person` wrote now, in the same place, would be answered.
async fn is_heard(shared: &Shared, account: &Account, person: &Person) -> Result<bool, StoreError> {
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
    known.is_paired = shared.channels.pairings.has(&account.name(), &person.id).await?;
    Ok(shared.channels.gate(account).judge(&message, known) == Admittance::Answer)
}

/// As [`stands`], for a run that no message has just caused.
pub(crate) async fn run_stands(shared: &Shared, run: &Run) -> Result<bool, StoreError> {
    let principal =
        run.request.requester.principal.as_ref().filter(|_| {
            run.request.automated && !matches!(run.request.spec.task, Task::Compact(_))
        });
    match principal.zip(shared.agents.get(origin_of(run).1.agent()).ok()) {
        Some((principal, agent)) => stands(shared, agent, principal).await,
        None => Ok(true),
    }
}

/// Stops the runs and switches off the jobs that `sender` has asked for in their direct chat with
/// `account`, unless the configuration still lets them in.
pub(crate) async fn stop_work_of(
    core: &Core,
    account: &Account,
    sender: &str,
) -> Result<(), Error> {
    let revoked = Person::new(&account.info().id, account.id(), sender);
    if is_heard(core, account, &revoked).await.map_err(store_failed)? {
        return Ok(());
    }
    let is_theirs = |principal: &Option<Principal>| {
        principal.as_ref().and_then(Principal::person) == Some(&revoked)
    };
    #[cfg(feature = "cron")]
    crate::jobs::disable(core, |authority| is_theirs(&authority.principal)).await?;

    let is_meant = |run: &Run| is_theirs(&run.request.requester.principal);
    let open = core.store.list_runs(RunQuery::open(MAX_OPEN_RUNS)).await.map_err(store_failed)?;
    for run in open.iter().filter(|run| is_meant(run)) {
        if run.request.parent.is_some() {
            tasks::abort(core, &run.session).await?;
        } else {
            let abort =
                |draft: &mut Draft| Ok::<_, Refusal>(draft.abort(AbortReason::Rpc, is_meant));
            core.ledger.transact(&run.session, abort).await?;
        }
    }
    Ok(())
}
