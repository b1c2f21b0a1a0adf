//! From a message on a channel to a run. Each step can be redone, since the platform offers a
//! message again until this has returned.

use std::collections::BTreeMap;
use std::time::Duration;

use cheliped_admission::{AbortReason, Disclosure, Draft, Requester, Run, RunRequest};
use cheliped_delivery::{Account, Admittance, DeliveryState, Gate, Incoming, Known, Mention};
use cheliped_protocol::wire::{ChangeReason, Error, Scope, Upload, UploadContent};
use cheliped_protocol::{ChatType, ReplyPayload, Route, RunKey, TurnSpec, UserMessage};
use cheliped_sessions::{Origin, Peer, SessionKey};
use tokio::time::{Instant, timeout_at};

use super::{audience, outbound};
use crate::agents::Agent;
use crate::caller::Caller;
use crate::core::Core;
use crate::digest::digest;
use crate::methods::commands::{self, Command, Effect};
use crate::methods::submit::{Submitted, submit};
use crate::methods::uploads::{self, Uploads};
use crate::methods::{Refusal, check_open, check_send_policy, input, store_failed};
use crate::{VisibleReplies, tasks};

const SOURCE: &str = "channel";
/// How long the rest of a long text or of an album is waited for.
const CONTINUATION_MS: u64 = 1500;
const NOT_TAKEN: &str =
    "Too many messages are waiting here, so that one was not taken. Send it again later.";
const MAX_FILES: usize = 10;
/// For all files of a message. A channel that polls receives nothing else meanwhile.
const DOWNLOAD_TIME: Duration = Duration::from_secs(30);

/// A message with its place.
struct Received<'a> {
    core: &'a Core,
    account: &'a Account,
    gate: Gate<'a>,
    message: &'a Incoming,
    key: RunKey,
    route: Route,
    agent: &'a Agent,
    session: SessionKey,
}

pub(super) async fn receive(
    core: &Core,
    account: &Account,
    message: &Incoming,
) -> Result<(), Error> {
    const NO_GROUPS: &BTreeMap<String, Vec<String>> = &BTreeMap::new();
    let channel = &account.info().id;
    let gate = Gate::new(
        channel,
        account.config(),
        core.channels.access_groups.get(channel).unwrap_or(NO_GROUPS),
    );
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
    let (agent, session) =
        core.agents.route(&origin, gate.setting(message, |room| room.agent_id.as_deref()))?;
    let id = format!("{}:{}:{}", account.name(), message.reply_to.to, message.id);
    let key =
        input::run_key(SOURCE, &id).unwrap_or_else(|_| RunKey::new(SOURCE, &digest(&[&id], 16)));
    let received = Received { core, account, gate, message, key, route, agent, session };

    let mut known = Known::default();
    known.is_command = Command::parse(&message.text, &core.config.session).is_some()
        || message.text.trim() == "/stop";
    known.is_addressed = received.is_addressed().await?;
    if gate.judge(message, known) == Admittance::Pair {
        known.is_paired = core
            .channels
            .pairings
            .has(&account.name(), &message.sender.id)
            .await
            .map_err(store_failed)?;
    }
    match gate.judge(message, known) {
        Admittance::Answer => received.answer(known.is_paired).await,
        Admittance::Overhear => {
            audience::overhear(core, account, &received.chat(), message).await.map_err(store_failed)
        }
        Admittance::Pair => received.offer_pairing().await,
        other => {
            tracing::info!(account = account.name(), sender = message.sender.id, chat = message.peer_id, why = ?other, "a message is not let in");
            Ok(())
        }
    }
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
        self.core
            .courier
            .send(key, self.route.clone(), ReplyPayload::new(text))
            .await
            .map_err(store_failed)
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

    async fn answer(&self, is_paired: bool) -> Result<(), Error> {
        let Self { core, message, session, .. } = self;
        let is_owner = audience::is_owner(core, self.account, &self.gate, &message.sender.id)
            .await
            .map_err(store_failed)?;
        let (is_direct, is_main) =
            (message.chat_type == ChatType::Direct, core.agents.is_main(session));
        // A stranger may command a session that is theirs alone.
        let may_command = is_owner
            || is_paired
            || self.gate.knows(message)
            || (is_direct && session.chat_type().is_some());
        let requester = Requester::new().admin(may_command).connection(format!(
            "{}:{}",
            self.account.name(),
            message.sender.id
        ));
        let caller = Caller::sender(requester, is_owner.then_some(Scope::APPROVALS));

        self.tell_of_doubt().await?;
        let history = if is_direct {
            None
        } else {
            core.channels.overheard.get(&self.chat()).await.map_err(store_failed)?
        };
        let history = history.unwrap_or_default();
        let (uploads, missing) = self.download().await?;
        let input = UserMessage::new(input::message(&message.text.replace('\0', ""))?)
            .attachments(uploads.attachments.clone())
            .preamble([audience::preamble(core, message, &history), missing].concat());
        let input = core.screened(session, input).await;
        if input.text.is_empty() && message.files.is_empty() {
            return Ok(());
        }
        let is_stop = message.files.is_empty() && commands::is_stop(&input.text);
        let command =
            match Command::parse(&input.text, &core.config.session).filter(|_| may_command) {
                Some(command) => Some(command.prepare(core, &caller).await?),
                None => None,
            };
        let request = self.request(input, &caller, command.is_some());

        let decide = |draft: &mut Draft, changes: &mut Vec<ChangeReason>| {
            check_send_policy(core, draft.session())?;
            check_open(draft.session())?;
            // Others may share the owner's session, and must not become where its reports go.
            if is_owner || !is_main {
                draft.session_mut().entry_mut().route = Some(self.route.clone());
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
        match submit(core, &caller, (session, &self.key), &uploads, decide).await {
            Ok(Submitted::New(_)) if is_stop => {
                tasks::abort_children(core, session, &caller.requester, None).await.map(drop)
            }
            Ok(Submitted::New(run)) if run.is_open() && !history.is_empty() => {
                let forget = |stored: &mut Option<Vec<_>>| {
                    stored.iter_mut().for_each(|all| all.retain(|said| !history.contains(said)))
                };
                core.channels.overheard.update(&self.chat(), forget).await.map_err(store_failed)
            }
            Ok(_) => Ok(()),
            Err(error) if is_for_lack_of_room(&error) => {
                self.tell(&format!("refused:{}", self.key), NOT_TAKEN).await
            }
            Err(error) => Err(error),
        }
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
        if let Some(Effect::Answer(reply)) = command
            .map(|command| command.apply(self.core, self.agent, draft, &mut request, changes))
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

    /// The message's files, and a line for the model about each that is missing.
    async fn download(&self) -> Result<(Uploads, Vec<String>), Error> {
        let Self { core, account, message, .. } = self;
        let inbound = account.channel().inbound().filter(|_| !message.files.is_empty());
        let Some(inbound) = inbound else { return Ok(Default::default()) };
        if core.store.run(&self.key).await.map_err(store_failed)?.is_some() {
            return Ok(Default::default());
        }
        let own_limit = account
            .config()
            .media_max_mb
            .map_or(usize::MAX, |mb| (mb * f64::from(1 << 20)) as usize);
        let (max_bytes, mut fetched, mut problems) =
            (own_limit.min(uploads::limits(core).max_bytes), Vec::new(), Vec::new());
        let deadline = Instant::now() + DOWNLOAD_TIME;
        for file in message.files.iter().take(MAX_FILES) {
            let download = async || timeout_at(deadline, inbound.download(file, max_bytes)).await;
            let result = match download().await {
                Ok(Err(_)) => download().await,
                other => other,
            };
            match result {
                Ok(Ok(bytes)) => {
                    let upload = Upload::new().content(UploadContent::Bytes(bytes.into()));
                    fetched.push(
                        upload.file_name(file.name.clone()).mime_type(file.mime_type.clone()),
                    );
                }
                Ok(Err(error)) => problems.push(error.to_string()),
                Err(_) => problems.push("it took too long".into()),
            }
        }
        let uploads = Uploads::check(core, fetched)
            .await
            .map_err(|error| problems.push(error.message))
            .unwrap_or_default();
        Ok((
            uploads,
            problems
                .iter()
                .map(|problem| {
                    format!("System: A file of this message could not be taken in: {problem}")
                })
                .collect(),
        ))
    }
}

/// Left with the platform, such a message would hold up a `/stop` behind it, and might expire unseen.
fn is_for_lack_of_room(error: &Error) -> bool {
    let reason = error.details.as_ref().and_then(|details| details.reason.as_deref());
    matches!(reason, Some("queue-full" | "overloaded"))
}
