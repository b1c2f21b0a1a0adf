//! `sessions.create`: a patch of a new session, and then its first message.

use async_trait::async_trait;
use cheliped_admission::Draft;
use cheliped_agents::input::{given, optional_name};
use cheliped_agents::{Error, SessionChange, check_open};
use cheliped_protocol::wire::{ChatSendParams, SessionCreated, SessionsCreateParams};
use cheliped_sessions::SessionKey;
use cheliped_store::digest::digest;

use super::Handle;
use super::chat::ChatMethods;
use crate::caller::Caller;
use crate::error::to_wire;
use crate::present;

#[async_trait]
impl Handle<SessionsCreateParams> for ChatMethods {
    async fn handle(
        &self,
        params: SessionsCreateParams,
        caller: &Caller,
    ) -> Result<SessionCreated, Error> {
        let ChatMethods { settings, sessions, .. } = self;
        let request =
            params.idempotency_key.clone().unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
        let request = digest(&["sessions.create", &request], 16);
        let name = given(&params.key).map_or_else(|| format!("dashboard:{request}"), Into::into);
        let (agent, key) = sessions.find(&name, given(&params.agent_id)).await?;
        let parent = match given(&params.parent_session_key) {
            Some(parent) => {
                let agent = Some(agent.id.as_str()).filter(|_| !SessionKey::is_qualified(parent));
                // Another agent may not be allowed the parent's model.
                let (_, parent) = sessions.find(parent, agent).await?;
                sessions.entry(&parent).await?.filter(|_| parent.agent() == key.agent())
            }
            None => None,
        };
        let label = optional_name("label", &params.label)?.map(str::to_owned);
        let model = given(&params.model).map(|model| settings.model(agent, model)).transpose()?;
        let create = |draft: &mut Draft| {
            check_open(draft.session())?;
            let is_new = draft.session().entry().is_none();
            let entry = draft.session_mut().entry_mut();
            if is_new {
                entry.created_via = Some("operator".into());
                entry.label = label.clone();
                let parent = parent.as_ref();
                entry.model = model.clone().or_else(|| parent?.model.clone());
                entry.thinking_level = params.thinking_level.or_else(|| parent?.thinking_level);
                entry.fast_mode = params.fast_mode.or_else(|| parent?.fast_mode);
            }
            Ok::<_, Error>((is_new, entry.clone()))
        };
        let (is_new, entry) = sessions.ledger.transact(&key, create).await?;
        if is_new {
            sessions.changed(&key, SessionChange::Create);
        }
        let resolved = present::next_model(settings, &key, &entry);
        let created = SessionCreated::new(
            key.wire_name(),
            entry.session_id.clone(),
            present::session_info(settings, &key, entry),
            resolved,
        );
        let text = params.message.or(params.task).unwrap_or_default();
        if text.trim().is_empty() && params.attachments.is_empty() {
            return Ok(created);
        }
        let send =
            ChatSendParams::new(key.as_str(), text, &request).attachments(params.attachments);
        // The session is there either way, and the client has to learn its key.
        Ok(match self.handle(send, caller).await {
            Ok(_) => created.run_started(true).run_id(request),
            Err(error) => created.run_error(to_wire(error)),
        })
    }
}
