//! `chat.send`.

use std::sync::Arc;

use async_trait::async_trait;
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use cheliped_admission::{AbortReason, Draft, Outcome, Run, RunRequest};
use cheliped_agents::{
    Agent, Error, SessionChange, Sessions, Settings, Submitted, Submitter, Tasks, Uploads,
    check_open, claim, input,
};
use cheliped_chats::{Command, CommandContext, Commands, Effect};
use cheliped_delivery::Address;
use cheliped_protocol::wire::{ChatAck, ChatSendParams, ChatSendResult, RunStatus, Scope};
use cheliped_sessions::SessionKey;
use cheliped_types::{QueueMode, Route, RunSource, TurnSpec, UserMessage};
use sha2::Digest;

use super::{Handle, abort, uploads};
use crate::caller::{Caller, TextMode};
use crate::present;

const NOT_DELIVERED: &str =
    "the reply goes to no chat: the session has none of its own, or this is a webchat client";

pub(crate) struct ChatMethods {
    pub(super) settings: Arc<Settings>,
    pub(super) sessions: Arc<Sessions>,
    pub(super) submitter: Arc<Submitter>,
    pub(super) tasks: Arc<Tasks>,
    pub(super) commands: Commands,
}

/// A message that has passed every check that needs no store.
struct Incoming<'a> {
    agent: &'a Agent,
    request: RunRequest,
    command: Option<Command>,
    origin: Option<Route>,
    queue_mode: Option<QueueMode>,
    /// If true, the reply also goes to the session's chat.
    delivers: bool,
}

#[async_trait]
impl Handle<ChatSendParams> for ChatMethods {
    async fn handle(
        &self,
        mut params: ChatSendParams,
        caller: &Caller,
    ) -> Result<ChatSendResult, Error> {
        let key = input::run_key(RunSource::Chat, &params.idempotency_key)?;
        let text = input::message(&params.message)?;
        let origin = origin(&params, caller)?;
        let uploads =
            uploads::check(&self.settings, std::mem::take(&mut params.attachments)).await?;
        if text.is_empty() && uploads.attachments.is_empty() {
            return Err(Error::invalid("message or attachment required"));
        }
        let (agent, session) =
            self.sessions.find(&params.session_key, input::given(&params.agent_id)).await?;

        let interpret = caller.text == TextMode::Chat && !params.suppress_command_interpretation;
        if interpret
            && uploads.attachments.is_empty()
            && self.commands.is_stop(&caller.requester, &session, &key, &text).await?
        {
            let stopped =
                self.tasks.abort_with_children(&session, &caller.requester, None, |draft| {
                    self.settings.check_send_policy(draft.session())?;
                    abort::mark(draft, caller, AbortReason::Stop, None)
                });
            return Ok(ChatSendResult::Stopped(abort::aborted(&stopped.await?)));
        }

        let fingerprint = fingerprint(&session, &text, &uploads);
        let input = UserMessage::new(text)
            .attachments(uploads.attachments.clone())
            .provenance(params.system_input_provenance);
        let input = self.settings.screened(&session, input).await;
        let command = match interpret
            .then(|| Command::parse(&input.text, &self.settings.config.session))
            .flatten()
        {
            Some(command) => Some(command.prepare(&self.commands, caller.reviewer()).await?),
            None => None,
        };
        let request = RunRequest::new(key.clone(), input)
            .fingerprint(fingerprint)
            .verbatim(caller.text == TextMode::Verbatim)
            .spec(TurnSpec::new().thinking(params.thinking).fast(params.fast_mode))
            .requester(caller.requester.clone())
            .timeout_ms(self.settings.timeout_ms(params.timeout_ms));
        let has_chat = origin.is_some()
            || session.channel().is_some()
            || self.settings.roster.is_main(&session);
        let delivers = params.deliver && !caller.is_webchat && has_chat;
        let incoming =
            Incoming { agent, request, command, origin, queue_mode: params.queue_mode, delivers };

        let (_, spelled) =
            self.settings.roster.key(&params.session_key, input::given(&params.agent_id))?;
        let decide = |draft: &mut Draft, changes: &mut _| {
            claim(draft.session_mut(), &spelled)?;
            incoming.admit(self, draft, changes)
        };
        match self.submitter.submit(&session, &incoming.request, &uploads, decide).await? {
            Submitted::New(run) => {
                let is_undelivered = params.deliver && run.request.deliver_to.is_none();
                let why = is_undelivered.then(|| NOT_DELIVERED.to_owned());
                Ok(ChatAck::new(key.id(), RunStatus::Started).delivery_error(why))
            }
            repeated => report(&repeated.into_run()?),
        }
        .map(ChatSendResult::Run)
    }
}

impl Incoming<'_> {
    fn admit(
        &self,
        methods: &ChatMethods,
        draft: &mut Draft,
        changes: &mut Vec<SessionChange>,
    ) -> Result<Run, Error> {
        methods.settings.check_send_policy(draft.session())?;
        check_open(draft.session())?;
        let mut request = self.request.clone();
        let last = self
            .origin
            .as_ref()
            .or(draft.session().entry().and_then(|entry| entry.route.as_ref()))
            .filter(|_| self.delivers);
        request.deliver_to = last
            .and_then(|last| methods.settings.accounts.resolve(&Address::new(), Some(last)).ok());
        request.verbatim &= request.deliver_to.is_none();
        let channel = self.origin.as_ref().map_or("webchat", |origin| &origin.channel);
        if let Some(command) = &self.command {
            let context = CommandContext { agent: self.agent, channel, may_change: true };
            match command.apply(&methods.commands, context, draft, &mut request, changes) {
                Effect::Answer(reply) => return Ok(draft.answer(request, &reply)?),
                Effect::Run => {}
            }
        }

        let entry = draft.session_mut().entry_mut();
        if let Some(origin) = &self.origin {
            entry.suggest_route(origin.clone());
        }
        let own = entry.queue.mode(self.queue_mode.or(entry.queue.mode));
        changes.push(SessionChange::Send);
        let queue = methods.settings.config.messages.queue.settings(channel, own);
        Ok(draft.admit(request.queue(queue))?)
    }
}

fn origin(params: &ChatSendParams, caller: &Caller) -> Result<Option<Route>, Error> {
    let ChatSendParams {
        originating_channel: channel,
        originating_to: to,
        originating_account_id: account,
        originating_thread_id: thread,
        ..
    } = params;
    let claims_origin =
        [channel, to, account, thread].into_iter().any(|part| input::given(part).is_some());
    if (claims_origin || params.system_input_provenance.is_some()) && !caller.has(&Scope::ADMIN) {
        return Err(Error::invalid(
            "originating fields and systemInputProvenance need the scope operator.admin",
        ));
    }
    match input::given(channel) {
        Some(channel) => input::route(channel, to, account, thread).map(Some),
        None if claims_origin => Err(Error::invalid("originating fields need originatingChannel")),
        None => Ok(None),
    }
}

fn fingerprint(session: &SessionKey, text: &str, uploads: &Uploads) -> String {
    let digest = [session.as_str(), text]
        .into_iter()
        .fold(uploads.digest.clone(), |digest, part| digest.chain_update([0]).chain_update(part));
    STANDARD_NO_PAD.encode(digest.finalize())
}

/// How a run stands, for whoever sends its key again.
fn report(run: &Run) -> Result<ChatAck, Error> {
    let ack = |status| ChatAck::new(run.key().id(), status);
    let Some(ending) = run.ending() else { return Ok(ack(RunStatus::InFlight)) };
    match &ending.outcome {
        Outcome::Ok => Ok(ack(RunStatus::Ok)),
        Outcome::Error(failure) => Err(Error::RunFailed(run.key().clone(), failure.clone())),
        other => Ok(ack(RunStatus::Timeout)
            .summary("aborted")
            .stop_reason(present::stop_reason(other))
            .ended_at(ending.at)),
    }
}
