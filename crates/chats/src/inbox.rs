//! From a message on a channel to a run. Each step can be redone, since the platform offers a
//! message again until this has returned.

use std::sync::Arc;

use async_trait::async_trait;
use cheliped_admission::{AbortReason, Disclosure, Draft, Requester, Run, RunRequest};
use cheliped_agents::config::{Native, VisibleReplies};
use cheliped_agents::{
    Access, Agent, Error, Reviewer, Services, SessionChange, Sessions, Settings, Submitted,
    Submitter, Upload, UploadLimits, Uploads, check_open, input, is_repeat, person,
};
use cheliped_delivery::{
    Account, AckScope, Admittance, Courier, Delivery, DownloadedFile, Gate, InboxError, Incoming,
    Known, Mention, MenuCommand, MessageHandler, OnConflict, Receipt, RoomHistory, chat_key,
};
use cheliped_sessions::{Origin, Peer, SessionKey};
use cheliped_store::digest::digest;
use cheliped_types::{
    ChatType, Principal, ReplyPayload, Route, RunKey, RunSource, UserMessage, text,
};
use serde_json::json;

use crate::bots::Bots;
use crate::commands::{Command, CommandContext, Commands, Effect};
use crate::moves::Moves;
use crate::{audience, identity, menu, refusals, stop, turn};

/// How long the rest of a long text or of an album is waited for.
const CONTINUATION_MS: u64 = 1500;
const BEHIND_A_CALL: &str = "Your message will be answered after an earlier step that waits for an approval or a result. Send /stop to cancel both.";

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
        || message.text.trim() == stop::COMMAND;
    if gate.judge(message, known) == Admittance::Pair {
        let paired = inbox.access.pairings.has(&account.name(), &message.sender.id).await;
        known.is_paired = paired?;
    }
    // Only somebody who is let in may claim a stored session.
    let session = match gate.judge(message, known) {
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

    async fn answer(&self, known: Known, on_conflict: OnConflict) -> Result<Receipt, Error> {
        let Self { inbox, message, session, .. } = self;
        let is_owner = inbox.access.establish_owner(self.account, &message.sender.id).await?;
        let requester = Requester::of(self.principal.clone())
            .admin(self.principal.is_owner())
            .connection(format!("{}:{}", self.account.name(), message.sender.id));
        inbox.courier.tell_of_doubt(&self.route, vec![session.to_string()]).await?;
        let history = match message.chat_type {
            ChatType::Direct => Vec::new(),
            _ => inbox.history.read(&self.route).await?,
        };
        let (uploads, missing) = self.download().await?;
        let input = UserMessage::new(input::message(&message.text.replace('\0', ""))?)
            .attachments(uploads.attachments.clone())
            .preamble(
                [
                    audience::preamble(&inbox.settings, inbox.sessions.now(), message, &history),
                    missing,
                ]
                .concat(),
            );
        let input = inbox.settings.screened(session, input).await;
        if (input.text.is_empty() && message.files.is_empty())
            || self.was_taken_in_format_1(&input).await?
        {
            return Ok(Receipt::Settled);
        }
        let is_stop = message.files.is_empty()
            && inbox.commands.is_stop(&requester, session, &self.key, &input.text).await?;
        let command = match Command::parse(&input.text, &inbox.settings.config.session) {
            Some(command) => {
                let owner = Reviewer::new(format!("{}:{}", self.route.channel, message.sender.id));
                let owner = is_owner.then_some(owner);
                let owner = owner.ok_or(Error::Forbidden("operator.approvals".into()));
                Some(command.prepare(&inbox.commands, owner).await?)
            }
            None => None,
        };
        let fingerprint = identity::fingerprint(&self.key, message, on_conflict);
        let is_addressed = known.is_addressed || message.mention == Mention::Us;
        let request = self
            .request(input, &requester, command.as_ref(), is_addressed)
            .fingerprint(fingerprint);

        let mut parked = None;
        let decide = |draft: &mut Draft, changes: &mut Vec<SessionChange>| {
            inbox.settings.check_send_policy(draft.session())?;
            check_open(draft.session())?;
            // Others may share the owner's session, and must not become where its reports go.
            if is_owner || !inbox.settings.roster.is_main(session) {
                draft.session_mut().entry_mut().route = Some(self.route.clone());
            }
            if self.is_guests_own() {
                draft.session_mut().entry_mut().principal = Some(self.principal.clone());
            }
            if is_stop {
                let stopped = draft
                    .abort(AbortReason::Stop, |run| requester.may_abort(&run.request.requester));
                let reply =
                    if stopped.is_empty() { "Nothing more will be done." } else { "Stopped." };
                return Ok(draft.answer(request.clone().discloses(Disclosure::All), reply)?);
            }
            let run = self.admit(draft, request.clone(), command.as_ref(), changes)?;
            let first = draft.open_runs().next().filter(|first| first.is_parked() && run.is_open());
            let first = first.filter(|first| first.postponed_ms.is_none());
            parked = first.map(|first| format!("parked:{}:{}", first.key(), first.steps));
            Ok(run)
        };
        match inbox.submitter.submit(session, &request, &uploads, decide).await {
            Ok(Submitted::New(_)) if is_stop => {
                inbox.commands.tasks.abort_children(session, &requester, None).await?;
            }
            Ok(Submitted::New(run)) if run.is_open() => {
                self.acknowledge(is_addressed);
                if !history.is_empty() {
                    inbox.history.forget(&self.route, &history).await?;
                }
                if let Some(key) = parked {
                    self.tell(&key, BEHIND_A_CALL).await?;
                }
            }
            Ok(Submitted::Conflict) if on_conflict == OnConflict::Return => {
                return Ok(Receipt::IdInUse);
            }
            Ok(Submitted::Conflict) => {
                let key = format!("conflict:{}:{}", self.key, request.fingerprint);
                let why = "was not taken, because an earlier one had the same id. Send it again.";
                self.tell(&key, &format!("Your message {} {why}", self.excerpt())).await?;
            }
            Ok(_) => {}
            Err(error) => self.refuse(error).await?,
        }
        Ok(Receipt::Settled)
    }

    /// Shows the sender that their message was taken.
    fn acknowledge(&self, is_addressed: bool) {
        let Self { inbox, account, message, .. } = self;
        let (own, general) = (account.config(), &inbox.settings.config.messages);
        let is_direct = message.chat_type == ChatType::Direct;
        let is_wanted = match own.ack_reaction_scope.unwrap_or(general.ack_reaction_scope) {
            AckScope::All => true,
            AckScope::Direct => is_direct,
            AckScope::GroupAll => !is_direct,
            AckScope::GroupMentions => !is_direct && is_addressed,
            _ => false,
        };
        let emoji = own.ack_reaction.as_deref().or(general.ack_reaction.as_deref()).unwrap_or("👀");
        if is_wanted && !emoji.trim().is_empty() {
            inbox.courier.react(&self.route, &message.id, emoji.trim());
        }
    }

    /// Whether the sender is a guest in a session that nobody else writes in.
    fn is_guests_own(&self) -> bool {
        !self.principal.is_owner() && self.session.chat_type() == Some(ChatType::Direct)
    }

    /// How the message starts, for its sender to know it by.
    fn excerpt(&self) -> String {
        json!(text::preview(&self.message.text, 40)).to_string()
    }

    /// Tells the chat why its message was not taken, or returns the `error` if that is not for the
    /// chat.
    async fn refuse(&self, error: Error) -> Result<(), Error> {
        let Self { inbox, message, session, key, .. } = self;
        // Left with the platform, it would hold up a `/stop` behind it, and might expire unseen.
        if matches!(error, Error::QueueFull | Error::Overloaded) {
            let sender = digest(&[&chat_key(&self.route), &message.sender.id], 16);
            let first = refusals::first_of_burst(&inbox.sessions, &sender, session, key).await;
            let notice = format!(
                "Too many messages are waiting here. Your message {} was not taken, nor any that you sent right after it. Send them again later.",
                self.excerpt()
            );
            return self.tell(&format!("refused:{}", first?), &notice).await;
        }
        // The send policy is checked first, so an archived session is one that may be told.
        if !matches!(error, Error::Archived(_)) {
            return Err(error);
        }
        let notice = "This conversation is archived, so your message was not taken.";
        self.tell(&format!("refused:{key}"), notice).await
    }

    /// A platform may offer a message again that a store of format 1 has under a key without a
    /// scope.
    async fn was_taken_in_format_1(&self, input: &UserMessage) -> Result<bool, Error> {
        let Self { inbox, account, message, session, .. } = self;
        let id = format!("{}:{}:{}", account.name(), message.reply_to.to, message.id);
        let Some(key) = input::run_key(RunSource::Channel, &id).ok().filter(|key| *key != self.key)
        else {
            return Ok(false);
        };
        let stored = inbox.sessions.store.run(&key).await?;
        let stored = stored.filter(|run| run.request.requester.principal.is_none());
        Ok(stored.is_some_and(|run| is_repeat(&run, session, &RunRequest::new(key, input.clone()))))
    }

    fn request(
        &self,
        input: UserMessage,
        requester: &Requester,
        command: Option<&Command>,
        is_addressed: bool,
    ) -> RunRequest {
        let Self { inbox, account, message, .. } = self;
        let messages = &inbox.settings.config.messages;
        let visible = turn::visible_replies(&inbox.settings, self.agent, message, is_addressed);
        // A command's answer is always shown.
        let visible = if command.is_some() { VisibleReplies::Automatic } else { visible };
        let configured = messages
            .inbound
            .by_channel
            .get(&self.route.channel)
            .copied()
            .or(messages.inbound.debounce_ms);
        let hold_ms = match configured.unwrap_or(account.info().debounce.as_millis() as u64) {
            usual if message.continues => usual.max(CONTINUATION_MS),
            _ if command.is_some() || !message.files.is_empty() => 0,
            usual => usual,
        };
        let limits = turn::limits(&inbox.settings, self.agent, &self.gate, account, message);
        RunRequest::new(self.key.clone(), input)
            .spec(limits.extra_system_prompt(audience::system_prompt(
                &inbox.settings,
                account,
                &self.gate,
                message,
                visible,
            )))
            .requester(requester.clone())
            .timeout_ms(inbox.settings.timeout_ms(None))
            .deliver_to(self.route.clone())
            .message_id(message.id.clone())
            .discloses(turn::disclosure(account, &self.gate, message, visible))
            .hold_ms(hold_ms)
    }

    fn admit(
        &self,
        draft: &mut Draft,
        mut request: RunRequest,
        command: Option<&Command>,
        changes: &mut Vec<SessionChange>,
    ) -> Result<Run, Error> {
        let may_change = self.principal.is_owner() || self.is_guests_own();
        let context =
            CommandContext { agent: self.agent, channel: &self.route.channel, may_change };
        if let Some(Effect::Answer(reply)) = command.map(|command| {
            command.apply(&self.inbox.commands, context, draft, &mut request, changes)
        }) {
            return Ok(draft.answer(request, &reply)?);
        }
        if draft.session().entry().is_none_or(|entry| entry.model.is_none()) {
            request.spec.model = turn::model(self.account, self.message);
        }
        let queue = self
            .inbox
            .settings
            .config
            .messages
            .queue
            .settings(&self.route.channel, draft.session_mut().entry_mut().queue);
        changes.push(SessionChange::Send);
        Ok(draft.admit(request.queue(queue))?)
    }

    /// The message's files, and lines for the model about those that are missing. A repeat needs
    /// none.
    async fn download(&self) -> Result<(Uploads, Vec<String>), Error> {
        let Self { inbox, account, message, key, .. } = self;
        if message.all_files().next().is_none() || inbox.sessions.store.run(key).await?.is_some() {
            return Ok(Default::default());
        }
        let limits = UploadLimits::of(&inbox.settings.config);
        let downloads = account.download(message, limits.max_bytes).await;
        let upload = |file: DownloadedFile| {
            Upload::new(file.bytes).file_name(file.name).mime_type(file.mime_type)
        };
        let files = downloads.files.into_iter().map(upload).collect();
        let (uploads, refused) = Uploads::check_each(limits, files).await;
        let problems = downloads.problems.iter().chain(&refused);
        let mut lines: Vec<_> = problems
            .map(|problem| {
                format!("System: A file of this message could not be taken in: {problem}")
            })
            .collect();
        if downloads.left_out > 0 {
            let count = message.all_files().count();
            let taken = count - downloads.left_out;
            lines.push(format!(
                "System: This message had {count} files, and only the first {taken} could be taken in. Ask for the others in a further message."
            ));
        }
        Ok((uploads, lines))
    }
}
