//! The one transaction: check the fresh session, patch it, and add the run.

use cheliped_admission::{Conversation, Disclosure, Draft, Run, RunRequest, Visibility};
use cheliped_agents::input::given;
use cheliped_agents::{Error, SessionChange, Submitted, check_open, claim};
use cheliped_chats::Effect;
use cheliped_delivery::Address;
use cheliped_protocol::wire::Scope;
use cheliped_sessions::{SessionDraft, SessionKey};

use super::AgentMethods;
use super::content::Ready;
use super::routing::chat_channel;

pub(super) async fn admit(ready: Ready<'_>, methods: &AgentMethods) -> Result<Submitted, Error> {
    let decide = |draft: &mut Draft, changes: &mut _| ready.decide(methods, draft, changes);
    methods.submitter.submit(&ready.session, &ready.request, &ready.uploads, decide).await
}

impl Ready<'_> {
    fn decide(
        &self,
        methods: &AgentMethods,
        draft: &mut Draft,
        changes: &mut Vec<SessionChange>,
    ) -> Result<Run, Error> {
        if let Some(key) = given(&self.params.session_key) {
            let (_, spelled) = methods.settings.roster.key(key, given(&self.params.agent_id))?;
            claim(draft.session_mut(), &spelled)?;
        }
        self.check_expected(draft.session())?;
        check_open(draft.session())?;
        self.check_vision(methods, draft.session())?;
        let mut request = self.request.clone().traceparent(methods.settings.worker.traceparent());
        if self.params.deliver {
            methods.settings.check_send_policy(draft.session())?;
            self.plan_delivery(methods, draft.session(), &mut request)?;
        }
        if request.visibility == Visibility::Internal {
            return Ok(draft.admit(request)?);
        }

        self.patch(draft.session_mut());
        if let Some((reason, text)) = &self.reset {
            changes.push((*reason).into());
            if let Effect::Answer(notice) =
                methods.commands.reset(draft, &mut request, *reason, text)
            {
                return Ok(draft.answer(request.visibility(Visibility::AnswerOnly), &notice)?);
            }
        }
        changes.push(SessionChange::Send);
        Ok(draft.admit(request)?)
    }

    fn check_expected(&self, session: &SessionDraft) -> Result<(), Error> {
        match &self.request.conversation {
            Conversation::Exactly(id)
                if session.entry().is_none_or(|entry| entry.session_id != *id) =>
            {
                Err(Error::Unavailable(format!(
                    "the session {} is not in the expected conversation",
                    session.key()
                )))
            }
            // That would leave the current conversation behind, as a reset does.
            Conversation::Named(id)
                if !self.request.requester.admin
                    && session.entry().is_some_and(|entry| entry.session_id != *id) =>
            {
                Err(Error::Forbidden(Scope::ADMIN.to_string()))
            }
            _ => Ok(()),
        }
    }

    fn check_vision(&self, methods: &AgentMethods, session: &SessionDraft) -> Result<(), Error> {
        let model = self.request.spec.model.clone().or_else(|| self.agent.model(session.entry()));
        match model.filter(|model| {
            methods.settings.worker.model_info(model).is_some_and(|info| !info.sees_images())
        }) {
            Some(model) if !self.uploads.attachments.is_empty() => {
                Err(Error::invalid(format!("the model {model} does not take images")))
            }
            _ => Ok(()),
        }
    }

    fn plan_delivery(
        &self,
        methods: &AgentMethods,
        session: &SessionDraft,
        request: &mut RunRequest,
    ) -> Result<(), Error> {
        let params = &self.params;
        let hint = self.hint.as_ref();
        let channel = chat_channel(methods, &params.reply_channel)?
            .or(hint.map(|hint| hint.channel.as_str()));
        // The request's own chat says nothing about another channel.
        let is_own = hint.is_none_or(|hint| {
            channel.is_some_and(|channel| channel.eq_ignore_ascii_case(&hint.channel))
        });
        let own = |part| given(part).filter(|_| is_own);
        let address = Address::new()
            .channel(channel.map(Into::into))
            .to(given(&params.reply_to)
                .or(own(&params.to).filter(|to| !SessionKey::is_qualified(to)))
                .map(Into::into))
            .account_id(given(&params.reply_account_id).or(own(&params.account_id)).map(Into::into))
            .thread_id(own(&params.thread_id).map(Into::into));
        // In a shared session, the last chat may be another's than that of a request that names its
        // channel.
        let is_shared = hint.is_some() && session.key().channel().is_none();
        let last = session.entry().and_then(|entry| entry.route.as_ref()).filter(|_| !is_shared);
        let by_default = methods.settings.roster.is_main(&self.session)
            && self.request.visibility != Visibility::Internal;
        match methods.settings.accounts.resolve(&address, last) {
            Ok(route) => {
                request.deliver_to = Some(route);
                request.verbatim = false;
            }
            Err(error) if params.best_effort_deliver.unwrap_or(by_default) => {
                request.undeliverable = Some(error.reason().into())
            }
            Err(error) => {
                return Err(Error::invalid(format!(
                    "cannot deliver: {error}. Set bestEffortDeliver to run all the same"
                )));
            }
        }
        if given(&params.source_reply_delivery_mode) == Some("message_tool_only") {
            request.discloses = Disclosure::Failure;
        }
        Ok(())
    }

    fn patch(&self, session: &mut SessionDraft) {
        let params = &self.params;
        let is_new = session.entry().is_none();
        let entry = session.open(given(&params.session_id));
        if is_new {
            entry.created_via = Some("run".into());
        }
        if let Some(label) = given(&params.label) {
            entry.label = Some(label.into());
        }
        if let Some(hint) = &self.hint {
            entry.suggest_route(hint.clone());
        }
        entry.suggest_group(
            &self.session,
            given(&params.group_id),
            given(&params.group_channel),
            given(&params.group_space),
        );
    }
}
