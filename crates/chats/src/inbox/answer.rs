//! Making a run of a message that has been let in.

use cheliped_admission::{AbortReason, Disclosure, Draft, Requester, Run, RunRequest};
use cheliped_agents::config::VisibleReplies;
use cheliped_agents::{
    Error, Reviewer, SessionChange, Submitted, Upload, UploadLimits, Uploads, check_open, input,
    is_repeat,
};
use cheliped_delivery::{AckScope, DownloadedFile, Known, Mention, OnConflict, Receipt, chat_key};
use cheliped_store::digest::digest;
use cheliped_types::{ChatType, RunSource, UserMessage, text};
use serde_json::json;

use super::Received;
use crate::commands::{Command, CommandContext, Effect};
use crate::{audience, identity, refusals, turn};

/// How long the rest of a long text or of an album is waited for.
const CONTINUATION_MS: u64 = 1500;
const BEHIND_A_CALL: &str = "Your message will be answered after an earlier step that waits for an approval or a result. Send /stop to cancel both.";

impl Received<'_> {
    pub(super) async fn answer(
        &self,
        known: Known,
        on_conflict: OnConflict,
    ) -> Result<Receipt, Error> {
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
