//! From a message on a channel to a run. Each step can be redone, since the platform offers a
//! message again until this has returned.

mod answer;

use std::sync::Arc;

use async_trait::async_trait;
use cheliped_agents::config::Native;
use cheliped_agents::{Access, Agent, Error, Services, Sessions, Settings, Submitter, person};
use cheliped_delivery::{
    Account, Admittance, Courier, Delivery, Gate, InboxError, Incoming, Known, Mention,
    MenuCommand, MessageHandler, OnConflict, Receipt, RoomHistory,
};
use cheliped_sessions::{Origin, Peer, SessionKey};
use cheliped_types::{ChatType, Principal, ReplyPayload, Route, RunKey};

use crate::bots::Bots;
use crate::commands::{Command, Commands};
use crate::moves::Moves;
use crate::{identity, menu, stop};

/// Turns the messages of chat channels into runs, under one configuration.
///
/// ```
/// use std::sync::Arc;
/// use cheliped_agents::Agents;
/// use cheliped_chats::ChatInbox;
/// use cheliped_delivery::MessageHandler;
///
/// /// The handler to give a `Receiver`, at the start and again after each reload.
/// fn handler(agents: &Agents) -> Arc<dyn MessageHandler> {
///     Arc::new(ChatInbox::new(&agents.services()))
/// }
/// ```
///
/// # Errors
///
/// Handling a message fails only if another try may succeed, as when the store is down. A message
/// that would be refused again is logged and counts as settled.
#[derive(Debug)]
pub struct ChatInbox {
    settings: Arc<Settings>,
    sessions: Arc<Sessions>,
    access: Arc<Access>,
    submitter: Arc<Submitter>,
    commands: Commands,
    courier: Courier,
    history: RoomHistory,
    moves: Moves,
    bots: Bots,
}

impl ChatInbox {
    /// The inbox for the configuration of `services`.
    pub fn new(services: &Services) -> Self {
        Self {
            settings: services.settings.clone(),
            sessions: services.sessions.clone(),
            access: services.access.clone(),
            submitter: services.submitter.clone(),
            commands: Commands::new(services),
            courier: services.outbound.courier.clone(),
            bots: Bots::default(),
            moves: Moves::new(services.sessions.store.clone()),
            history: RoomHistory::new(services.sessions.store.clone()),
        }
    }
}

#[async_trait]
impl MessageHandler for ChatInbox {
    async fn handle(
        &self,
        account: &Account,
        message: &Incoming,
        on_conflict: OnConflict,
    ) -> Result<Receipt, InboxError> {
        match receive(self, account, message, on_conflict).await {
            Err(error) if error.is_retryable() => Err(InboxError::new(error)),
            // It would be refused again, and hold up the messages behind it.
            Err(error) => {
                let is_a_fault = !error.is_invalid();
                tracing::warn!(account = account.name(), message = message.id, %error, is_a_fault, "a message is turned away");
                Ok(Receipt::Settled)
            }
            Ok(receipt) => Ok(receipt),
        }
    }

    async fn admits(&self, account: &Account, message: &Incoming) -> Result<bool, InboxError> {
        let admittance = self.access.gate(account).judge(message, Known::default());
        Ok(!matches!(admittance, Admittance::Ignore(_)))
    }

    async fn room_moved(&self, account: &Account, from: &str, to: &str) -> Result<(), InboxError> {
        Ok(self.moves.add(account, from, to).await?)
    }

    fn commands(&self) -> Vec<MenuCommand> {
        match self.settings.config.commands.native {
            Native::Fixed(false) => Vec::new(),
            _ => menu::commands(),
        }
    }
}

/// An incoming message, with the agent, the principal and the session that it resolves to.
struct Received<'a> {
    inbox: &'a ChatInbox,
    account: &'a Account,
    gate: Gate<'a>,
    message: &'a Incoming,
    key: RunKey,
    route: Route,
    agent: &'a Agent,
    principal: Principal,
    session: SessionKey,
}

async fn receive(
    inbox: &ChatInbox,
    account: &Account,
    message: &Incoming,
    on_conflict: OnConflict,
) -> Result<Receipt, Error> {
    let message = &*inbox.moves.trace(&inbox.settings, account, message).await?;
    let channel = &account.info().id;
    let gate = inbox.access.gate(account);
    let route = Route::new(channel)
        .account_id(account.id())
        .to(message.reply_to.to.clone())
        .thread_id(message.reply_to.thread_id.clone());
    let origin = Origin::new(channel, Peer::new(message.chat_type, &message.peer_id))
        .account_id(account.id())
        .thread_id(message.session_thread.clone())
        .parent_peer(message.parent_id.as_ref().map(|id| Peer::new(message.chat_type, id)))
        .guild_id(message.guild_id.clone())
        .team_id(message.team_id.clone())
        .roles(message.sender.roles.clone());
    let agent = inbox
        .settings
        .roster
        .bound_to(&origin, gate.setting(message, |room| room.agent_id.as_deref()))?;
    let person = person(account, message);
    let principal = inbox.access.principal(account, agent, person).await?;
    let origin = origin.is_guest(!principal.is_owner());

    let mut known = Known::default();
    known.is_command = Command::parse(&message.text, &inbox.settings.config.session).is_some()
        || stop::is_command(message.text.trim());
    if gate.judge(message, known) == Admittance::Pair {
        let paired = inbox.access.pairings.has(&account.name(), &message.sender.id).await;
        known.is_paired = paired?;
    }
    // Only somebody who is let in may claim a stored session.
    let mut addressed = known;
    addressed.is_addressed = true;
    let session = match gate.judge(message, addressed) {
        Admittance::Answer | Admittance::Overhear => {
            inbox.sessions.for_origin(agent, &origin).await?
        }
        _ => inbox.settings.roster.keys_for(agent, &origin)?.0,
    };
    let Some(key) = identity::key(&inbox.sessions, account, message).await? else {
        return Ok(Receipt::Settled);
    };
    let received =
        Received { inbox, account, gate, message, key, route, agent, principal, session };
    known.is_addressed = received.is_addressed().await?;
    match gate.judge(message, known) {
        Admittance::Answer if inbox.bots.is_flooding(account, message) => {
            tracing::warn!(
                account = account.name(),
                sender = message.sender.id,
                "a bot is not answered (botLoopProtection)"
            );
        }
        Admittance::Answer => return received.answer(known, on_conflict).await,
        Admittance::Overhear => {
            let general = inbox.settings.config.messages.group_chat.history_limit;
            let limit = account.config().history_limit.or(general).unwrap_or(50);
            inbox.history.overhear(&received.route, message, limit).await?
        }
        Admittance::Pair => received.offer_pairing().await?,
        other => {
            tracing::info!(account = account.name(), sender = message.sender.id, chat = message.peer_id, why = ?other, "a message is not let in");
        }
    }
    Ok(Receipt::Settled)
}

impl Received<'_> {
    async fn is_addressed(&self) -> Result<bool, Error> {
        let Self { inbox, message, .. } = self;
        let names_count = self.account.config().mention_patterns.covers(&message.rooms);
        if message.chat_type == ChatType::Direct
            || (names_count && self.agent.is_mentioned_in(&message.text))
        {
            return Ok(true);
        }
        let is_own_thread = message.mention == Mention::Thread && self.session.is_thread();
        Ok(is_own_thread && inbox.sessions.store.session(&self.session).await?.is_some())
    }

    /// Says `text` in the chat, once for each `key`.
    async fn tell(&self, key: &str, text: &str) -> Result<(), Error> {
        let Self { inbox, route, session, .. } = self;
        let delivery =
            Delivery::pending(key, route.clone(), ReplyPayload::new(text), inbox.sessions.now());
        Ok(inbox.courier.enqueue(delivery.sessions([session.to_string()])).await?)
    }

    async fn offer_pairing(&self) -> Result<(), Error> {
        let Self { inbox, account, message, .. } = self;
        let name = account.name();
        let request = inbox
            .access
            .pairings
            .request(&name, &message.sender, &message.reply_to.to, inbox.sessions.now())
            .await;
        let Some(code) = request?.map(|request| request.code) else {
            return Ok(());
        };
        let text = format!(
            "I do not know you yet. Your pairing code is `{code}`. Within an hour, my owner can let you in with:\n\n`cheliped pairing approve {} {code}`",
            account.info().id
        );
        self.tell(&format!("pairing:{name}:{code}"), &text).await
    }
}
