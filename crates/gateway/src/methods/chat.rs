//! `chat.send`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use cheliped_admission::{AbortReason, Draft, Outcome, Run, RunRequest};
use cheliped_delivery::Address;
use cheliped_protocol::wire::{
    ChangeReason, ChatAck, ChatSendParams, ChatSendResult, Error, RunStatus, Scope,
};
use cheliped_sessions::SessionKey;
use cheliped_types::{QueueMode, Route, TurnSpec, UserMessage};
use sha2::Digest;

use super::commands::{Command, Effect, Place};
use super::refusal::Refusal;
use super::submit::{Submitted, check_open, check_send_policy, submit};
use super::uploads::Uploads;
use super::{CHAT, Handler, abort, input, stop, wait};
use crate::agents::Agent;
use crate::caller::{Caller, TextMode};
use crate::core::Core;
use crate::{locate, present};

/// A message that has passed every check that needs no store.
struct Incoming<'a> {
    agent: &'a Agent,
    request: RunRequest,
    command: Option<Command>,
    origin: Option<Route>,
    queue_mode: Option<QueueMode>,
    /// Whether the reply also goes to the session's chat.
    delivers: bool,
}

impl Handler for ChatSendParams {
    async fn handle(mut self, core: &Core, caller: &Caller) -> Result<ChatSendResult, Error> {
        let key = input::run_key(CHAT, &self.idempotency_key)?;
        let text = input::message(&self.message)?;
        let origin = origin(&self, caller)?;
        let uploads = Uploads::check(core, std::mem::take(&mut self.attachments)).await?;
        if text.is_empty() && uploads.attachments.is_empty() {
            return Err(Error::invalid("message or attachment required"));
        }
        let (agent, session) =
            core.session(&self.session_key, input::given(&self.agent_id)).await?;

        let interpret = caller.text == TextMode::Chat && !self.suppress_command_interpretation;
        if interpret
            && uploads.attachments.is_empty()
            && stop::is_meant(core, caller, &session, &key, &text).await?
        {
            let stopped = abort::run(core, caller, &session, None, |draft| {
                check_send_policy(core, draft.session())?;
                Ok(abort::mark(draft, caller, AbortReason::Stop, None)?)
            });
            return Ok(ChatSendResult::Stopped(stopped.await?));
        }

        let fingerprint = fingerprint(&session, &text, &uploads);
        let input = UserMessage::new(text)
            .attachments(uploads.attachments.clone())
            .provenance(self.system_input_provenance);
        let input = core.screened(&session, input).await;
        let command =
            match interpret.then(|| Command::parse(&input.text, &core.config.session)).flatten() {
                Some(command) => Some(command.prepare(core, caller).await?),
                None => None,
            };
        let request = RunRequest::new(key.clone(), input)
            .fingerprint(fingerprint)
            .verbatim(caller.text == TextMode::Verbatim)
            .spec(TurnSpec::new().thinking(self.thinking).fast(self.fast_mode))
            .requester(caller.requester.clone())
            .timeout_ms(input::timeout_ms(core, self.timeout_ms));
        let delivers = self.deliver
            && !caller.is_webchat
            && (session.channel().is_some() || core.agents.is_main(&session));
        let incoming =
            Incoming { agent, request, command, origin, queue_mode: self.queue_mode, delivers };

        let (_, spelled) = core.agents.key(&self.session_key, input::given(&self.agent_id))?;
        let decide = |draft: &mut Draft, changes: &mut _| {
            locate::claim(draft.session_mut(), &spelled)?;
            incoming.admit(core, draft, changes)
        };
        match submit(core, caller, &session, &incoming.request, &uploads, decide).await? {
            Submitted::New(_) => Ok(ChatAck::new(key.id(), RunStatus::Started)),
            repeated => report(&repeated.into_run()?),
        }
        .map(ChatSendResult::Run)
    }
}

impl Incoming<'_> {
    fn admit(
        &self,
        core: &Core,
        draft: &mut Draft,
        changes: &mut Vec<ChangeReason>,
    ) -> Result<Run, Refusal> {
        check_send_policy(core, draft.session())?;
        check_open(draft.session())?;
        let mut request = self.request.clone();
        let last = self
            .origin
            .as_ref()
            .or(draft.session().entry().and_then(|entry| entry.route.as_ref()))
            .filter(|_| self.delivers);
        request.deliver_to =
            last.and_then(|last| core.courier.accounts().resolve(&Address::new(), Some(last)).ok());
        request.verbatim &= request.deliver_to.is_none();
        let channel = self.origin.as_ref().map_or("webchat", |origin| &origin.channel);
        if let Some(command) = &self.command {
            let place = Place { agent: self.agent, channel, may_change: true };
            match command.apply(core, place, draft, &mut request, changes) {
                Effect::Answer(reply) => return Ok(draft.answer(request, &reply)?),
                Effect::Run => {}
            }
        }

        let entry = draft.session_mut().entry_mut();
        if let Some(origin) = &self.origin {
            entry.suggest_route(origin.clone());
        }
        let own = entry.queue.mode(self.queue_mode.or(entry.queue.mode));
        changes.push(ChangeReason::Send);
        Ok(draft.admit(request.queue(core.config.messages.queue.settings(channel, own)))?)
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
        Outcome::Error(failure) => Err(wait::failed(run, failure)),
        other => Ok(ack(RunStatus::Timeout)
            .summary("aborted".to_owned())
            .stop_reason(present::stop_reason(other))
            .ended_at(ending.at)),
    }
}
