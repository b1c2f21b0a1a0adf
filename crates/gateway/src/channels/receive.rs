//! From a message on a channel to a run. Each step can be redone, since the platform offers a
//! message again until this has returned.

use cheliped_admission::{AbortReason, Disclosure, Draft, Requester, Run, RunRequest};
use cheliped_delivery::{
    Account, Admittance, Delivery, DeliveryState, Gate, Incoming, Known, Mention, Receipt,
};
use cheliped_protocol::wire::{ChangeReason, Error, ErrorCode, Scope};
use cheliped_sessions::outside_id::key_part;
use cheliped_sessions::{Origin, Peer, SessionKey};
use cheliped_types::{
    ChatType, Principal, ReplyPayload, Route, RunKey, TurnSpec, UserMessage, text,
};
use serde_json::json;

use super::{audience, files, outbound, refusals};
use crate::agents::Agent;
use crate::caller::Caller;
use crate::core::Core;
use crate::digest::digest;
use crate::methods::commands::{Command, Effect, Place};
use crate::methods::submit::{Submitted, is_repeat, submit};
use crate::methods::uploads::Uploads;
use crate::methods::{Refusal, check_open, check_send_policy, input, stop, store_failed};
use crate::{VisibleReplies, access, tasks};

const SOURCE: &str = "channel";
/// How long the rest of a long text or of an album is waited for.
const CONTINUATION_MS: u64 = 1500;

/// Who hears that a message has the id of another.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum OnConflict {
    TellChat,
    Return,
}

/// A message with its place.
struct Received<'a> {
    core: &'a Core,
    account: &'a Account,
    gate: Gate<'a>,
    message: &'a Incoming,
    key: RunKey,
    route: Route,
    agent: &'a Agent,
    principal: Principal,
    session: SessionKey,
}

pub(super) async fn receive(
    core: &Core,
    account: &Account,
    message: &Incoming,
    on_conflict: OnConflict,
) -> Result<Receipt, Error> {
    let channel = &account.info().id;
    let gate = core.channels.gate(account);
    let route = Route::new(channel)
        .account_id(account.id().to_owned())
        .to(message.reply_to.to.clone())
        .thread_id(message.reply_to.thread_id.clone());
    let origin = (Origin::new(channel, Peer::new(message.chat_type, &message.peer_id)))
        .account_id(account.id().to_owned())
        .thread_id(message.session_thread.clone())
        .parent_peer(message.parent_id.as_ref().map(|id| Peer::new(message.chat_type, id)))
        .guild_id(message.guild_id.clone())
        .team_id(message.team_id.clone())
        .roles(message.sender.roles.clone());
    let agent =
        core.agents.bound_to(&origin, gate.setting(message, |room| room.agent_id.as_deref()))?;
    let person = access::person(account, message);
    let principal = access::principal(core, account, agent, person).await.map_err(store_failed)?;
    let origin = origin.is_guest(!principal.is_owner());

    let mut known = Known::default();
    known.is_command = Command::parse(&message.text, &core.config.session).is_some()
        || message.text.trim() == stop::COMMAND;
    if gate.judge(message, known) == Admittance::Pair {
        let paired = core.channels.pairings.has(&account.name(), &message.sender.id).await;
        known.is_paired = paired.map_err(store_failed)?;
    }
    // Only somebody who is let in may claim a stored session.
    let session = match gate.judge(message, known) {
        Admittance::Answer | Admittance::Overhear => core.session_for(agent, &origin).await?,
        _ => core.agents.keys_for(agent, &origin)?.0,
    };
    let key = key(account, message);
    let received = Received { core, account, gate, message, key, route, agent, principal, session };
    known.is_addressed = received.is_addressed().await?;
    match gate.judge(message, known) {
        Admittance::Answer => return received.answer(on_conflict).await,
        Admittance::Overhear => {
            let chat = received.chat();
            audience::overhear(core, account, &chat, message).await.map_err(store_failed)?
        }
        Admittance::Pair => received.offer_pairing().await?,
        other => {
            tracing::info!(account = account.name(), sender = message.sender.id, chat = message.peer_id, why = ?other, "a message is not let in");
        }
    }
    Ok(Receipt::Settled)
}

/// The key that drops repeats of `message`. It names all that scopes the message's id.
fn key(account: &Account, message: &Incoming) -> RunKey {
    let scope = account.channel().inbound().and_then(|inbound| inbound.id_scope());
    let scope = scope.map(|scope| format!("/{}", key_part(&scope))).unwrap_or_default();
    let [chat, id] = [&message.reply_to.to, &message.id].map(|part| key_part(part));
    RunKey::new(SOURCE, &format!("{}{scope}:{chat}:{id}", account.name()))
}

impl Received<'_> {
    fn chat(&self) -> String {
        outbound::chat(&self.route)
    }

    async fn is_addressed(&self) -> Result<bool, Error> {
        let Self { core, message, .. } = self;
        if message.chat_type == ChatType::Direct || self.agent.mentions.are_in(&message.text) {
            return Ok(true);
        }
        let is_own_thread = message.mention == Mention::Thread && self.session.is_thread();
        Ok(is_own_thread
            && core.store.session(&self.session).await.map_err(store_failed)?.is_some())
    }

    /// Says `text` in the chat, once for each `key`.
    async fn tell(&self, key: &str, text: &str) -> Result<(), Error> {
        let Self { core, route, session, .. } = self;
        let delivery =
            Delivery::pending(key, route.clone(), ReplyPayload::new(text), core.clock.now());
        core.courier.enqueue(delivery.sessions([session.to_string()])).await.map_err(store_failed)
    }

    async fn offer_pairing(&self) -> Result<(), Error> {
        let (Self { core, account, message, .. }, name) = (self, self.account.name());
        let request = core
            .channels
            .pairings
            .request(&name, &message.sender, &message.reply_to.to, core.clock.now())
            .await;
        let Some(code) = request.map_err(store_failed)?.map(|request| request.code) else {
            return Ok(());
        };
        let text = format!(
            "I do not know you yet. Your pairing code is `{code}`. Within an hour, my owner can let you in with:\n\n`cheliped pairing approve {} {code}`",
            account.info().id
        );
        self.tell(&format!("pairing:{name}:{code}"), &text).await
    }

    async fn answer(&self, on_conflict: OnConflict) -> Result<Receipt, Error> {
        let Self { core, message, session, .. } = self;
        let is_owner = access::establish_owner(core, self.account, &message.sender.id)
            .await
            .map_err(store_failed)?;
        let requester = Requester::of(self.principal.clone())
            .admin(self.principal.is_owner())
            .connection(format!("{}:{}", self.account.name(), message.sender.id));
        let caller = Caller::sender(requester, is_owner.then_some(Scope::APPROVALS));

        self.tell_of_doubt().await?;
        let history = match message.chat_type {
            ChatType::Direct => None,
            _ => core.channels.overheard.get(&self.chat()).await.map_err(store_failed)?,
        };
        let history = history.unwrap_or_default();
        let (uploads, missing) = self.download().await?;
        let input = UserMessage::new(input::message(&message.text.replace('\0', ""))?)
            .attachments(uploads.attachments.clone())
            .preamble([audience::preamble(core, message, &history), missing].concat());
        let input = core.screened(session, input).await;
        if (input.text.is_empty() && message.files.is_empty())
            || self.was_taken_in_format_1(&input).await?
        {
            return Ok(Receipt::Settled);
        }
        let is_stop = message.files.is_empty()
            && stop::is_meant(core, &caller, session, &self.key, &input.text).await?;
        let command = match Command::parse(&input.text, &core.config.session) {
            Some(command) => Some(command.prepare(core, &caller).await?),
            None => None,
        };
        let fingerprint = self.fingerprint(on_conflict);
        let request = self.request(input, &caller, command.is_some()).fingerprint(fingerprint);

        let decide = |draft: &mut Draft, changes: &mut Vec<ChangeReason>| {
            check_send_policy(core, draft.session())?;
            check_open(draft.session())?;
            // Others may share the owner's session, and must not become where its reports go.
            if is_owner || !core.agents.is_main(session) {
                draft.session_mut().entry_mut().route = Some(self.route.clone());
            }
            if self.is_guests_own() {
                draft.session_mut().entry_mut().principal = Some(self.principal.clone());
            }
            if is_stop {
                let stopped = draft.abort(AbortReason::Stop, |run| {
                    caller.requester.may_abort(&run.request.requester)
                });
                let reply =
                    if stopped.is_empty() { "Nothing more will be done." } else { "Stopped." };
                return Ok(draft.answer(request.clone().discloses(Disclosure::All), reply)?);
            }
            self.admit(draft, request.clone(), command.as_ref(), changes)
        };
        match submit(core, &caller, session, &request, &uploads, decide).await {
            Ok(Submitted::New(_)) if is_stop => {
                tasks::abort_children(core, session, &caller.requester, None).await?;
            }
            Ok(Submitted::New(run)) if run.is_open() && !history.is_empty() => {
                let forget = |stored: &mut Option<Vec<_>>| {
                    stored.iter_mut().for_each(|all| all.retain(|said| !history.contains(said)))
                };
                core.channels.overheard.update(&self.chat(), forget).await.map_err(store_failed)?;
            }
            Ok(Submitted::Conflict) if on_conflict == OnConflict::Return => {
                return Ok(Receipt::IdInUse);
            }
            Ok(Submitted::Conflict) => {
                let key = format!("conflict:{}:{}", self.key, request.fingerprint);
                let why = "was not taken, because an earlier one had the same id. Send it again.";
                self.tell(&key, &format!("Your message {} {why}", self.start())).await?;
            }
            Ok(_) => {}
            Err(error) => self.refuse(error).await?,
        }
        Ok(Receipt::Settled)
    }

    /// A platform may report one message in several events, not all with its files. A sender who
    /// hears of a conflict repeats the very same request.
    fn fingerprint(&self, on_conflict: OnConflict) -> String {
        let Incoming { sender, text, files, .. } = self.message;
        let files = files.iter().filter(|_| on_conflict == OnConflict::Return);
        let parts = [self.key.as_str(), &sender.id, text].into_iter();
        digest(&Vec::from_iter(parts.chain(files.map(|file| file.locator.as_str()))), 16)
    }

    /// Whether the sender is a guest in a session that nobody else writes in.
    fn is_guests_own(&self) -> bool {
        !self.principal.is_owner() && self.session.chat_type() == Some(ChatType::Direct)
    }

    /// How the message starts, for its sender to know it by.
    fn start(&self) -> String {
        json!(text::preview(&self.message.text, 40)).to_string()
    }

    /// Tells the chat why its message was not taken, or returns the `error` if that is not for the chat.
    async fn refuse(&self, error: Error) -> Result<(), Error> {
        let Self { core, message, session, key, .. } = self;
        // Left with the platform, it would hold up a `/stop` behind it, and might expire unseen.
        if is_for_lack_of_room(&error) {
            let sender = digest(&[&self.chat(), &message.sender.id], 16);
            let first = refusals::first_of_burst(core, &sender, session, key).await;
            let notice = format!(
                "Too many messages are waiting here. Your message {} was not taken, nor any that you sent right after it. Send them again later.",
                self.start()
            );
            return self.tell(&format!("refused:{}", first.map_err(store_failed)?), &notice).await;
        }
        let state = core.store.session(session).await.map_err(store_failed)?;
        let entry = state.and_then(|state| state.value.entry);
        let may_tell = error.code == ErrorCode::InvalidRequest
            && entry.as_ref().is_some_and(|entry| entry.archived_at.is_some())
            && core.config.session.send_policy.allows(session, entry.as_ref());
        if !may_tell {
            return Err(error);
        }
        let notice = "This conversation is archived, so your message was not taken.";
        self.tell(&format!("refused:{key}"), notice).await
    }

    /// A platform may offer a message again that a store of format 1 has under a key without a scope.
    async fn was_taken_in_format_1(&self, input: &UserMessage) -> Result<bool, Error> {
        let Self { core, account, message, session, .. } = self;
        let id = format!("{}:{}:{}", account.name(), message.reply_to.to, message.id);
        let Some(key) = input::run_key(SOURCE, &id).ok().filter(|key| *key != self.key) else {
            return Ok(false);
        };
        let stored = core.store.run(&key).await.map_err(store_failed)?;
        let stored = stored.filter(|run| run.request.requester.principal.is_none());
        Ok(stored.is_some_and(|run| is_repeat(&run, session, &RunRequest::new(key, input.clone()))))
    }

    fn request(&self, input: UserMessage, caller: &Caller, is_command: bool) -> RunRequest {
        let (Self { core, account, message, .. }, messages) = (self, &self.core.config.messages);
        let in_rooms =
            self.agent.group_chat().visible_replies.or(messages.group_chat.visible_replies);
        let visible = in_rooms
            .filter(|_| message.chat_type != ChatType::Direct)
            .unwrap_or(messages.visible_replies);
        let is_private = visible == VisibleReplies::MessageTool && !is_command;
        let configured = messages
            .inbound
            .by_channel
            .get(&self.route.channel)
            .copied()
            .or(messages.inbound.debounce_ms);
        let hold_ms = match configured.unwrap_or(account.info().debounce.as_millis() as u64) {
            usual if message.continues => usual.max(CONTINUATION_MS),
            _ if is_command || !message.files.is_empty() => 0,
            usual => usual,
        };
        RunRequest::new(self.key.clone(), input)
            .spec(TurnSpec::new().extra_system_prompt(audience::system_prompt(
                core, account, &self.gate, message, is_private,
            )))
            .requester(caller.requester.clone())
            .timeout_ms(input::timeout_ms(core, None))
            .deliver_to(self.route.clone())
            .message_id(message.id.clone())
            .discloses(if is_private { Disclosure::Failure } else { Disclosure::All })
            .hold_ms(hold_ms)
    }

    fn admit(
        &self,
        draft: &mut Draft,
        mut request: RunRequest,
        command: Option<&Command>,
        changes: &mut Vec<ChangeReason>,
    ) -> Result<Run, Refusal> {
        let may_change = self.principal.is_owner() || self.is_guests_own();
        let place = Place { agent: self.agent, channel: &self.route.channel, may_change };
        if let Some(Effect::Answer(reply)) =
            command.map(|command| command.apply(self.core, place, draft, &mut request, changes))
        {
            return Ok(draft.answer(request, &reply)?);
        }
        let queue = self
            .core
            .config
            .messages
            .queue
            .settings(&self.route.channel, draft.session_mut().entry_mut().queue);
        changes.push(ChangeReason::Send);
        Ok(draft.admit(request.queue(queue))?)
    }

    async fn tell_of_doubt(&self) -> Result<(), Error> {
        let (doubts, chat) = (&self.core.channels.doubts, self.chat());
        let Some(delivery) = doubts.get(&chat).await.map_err(store_failed)? else { return Ok(()) };
        // An operator may have sent it again.
        let row = self.core.store.delivery(&delivery).await.map_err(store_failed)?;
        if row.is_some_and(|row| row.value.state == DeliveryState::Unknown) {
            let notice = "An earlier reply may not have reached you. Ask again if you miss one.";
            self.tell(&format!("{}{delivery}", outbound::DOUBT), notice).await?;
        }
        doubts
            .update(&chat, |stored| _ = stored.take_if(|stored| *stored == delivery))
            .await
            .map_err(store_failed)
    }

    /// A repeat needs no files.
    async fn download(&self) -> Result<(Uploads, Vec<String>), Error> {
        let Self { core, account, message, key, .. } = self;
        if message.files.is_empty() || core.store.run(key).await.map_err(store_failed)?.is_some() {
            return Ok(Default::default());
        }
        Ok(files::download(core, account, message).await)
    }
}

fn is_for_lack_of_room(error: &Error) -> bool {
    let reason = error.details.as_ref().and_then(|details| details.reason.as_deref());
    matches!(reason, Some("queue-full" | "overloaded"))
}
