//! Adding history that no model has to answer.

use cheliped_admission::{Draft, RunRequest, Visibility};
use cheliped_agents::{Error, SessionChange, Uploads};
use cheliped_sessions::Audience;
use cheliped_store::digest::digest;
use cheliped_types::{AssistantMessage, Message, UserMessage};

use super::Conversation;
use crate::input::check_text;
use crate::scope::run_key;

/// Earlier messages, to [append](Conversation::append) to a conversation.
///
/// ```
/// let history = cheliped_app::History::new()
///     .user("My lamp flickers.")
///     .assistant("Which model is it?")
///     .key("import-1001");
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct History {
    messages: Vec<Message>,
    key: Option<String>,
}

impl History {
    /// A history without messages.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a message of the user's.
    pub fn user(mut self, text: impl Into<String>) -> Self {
        self.messages.push(Message::User(UserMessage::new(text)));
        self
    }

    /// Gives the user's message that was added last its [client's id](crate::Input::client_id).
    pub fn client_id(mut self, id: impl Into<String>) -> Self {
        if let Some(Message::User(last)) = self.messages.last_mut() {
            last.client_id = Some(id.into());
        }
        self
    }

    /// Adds a message of the assistant's.
    pub fn assistant(mut self, text: impl Into<String>) -> Self {
        self.messages.push(Message::Assistant(AssistantMessage::from_text(text)));
        self
    }

    /// Sets an idempotency key, so that appending the same history again within 24 hours adds nothing.
    pub fn key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }
}

impl Conversation {
    /// Adds `history` to the end of the conversation, all or none, and asks no model. It can take at
    /// most 4 MiB as JSON.
    ///
    /// # Errors
    ///
    /// Fails as [`Error::Busy`] while a run is open, and as [`Error::KeyConflict`] if the key was used
    /// for something else.
    pub async fn append(&self, history: History) -> Result<(), Error> {
        let History { mut messages, key } = history;
        let checked = self.checked()?;
        let json = serde_json::json!(messages).to_string();
        check_text(&json)?;
        // A run that has ended at once holds the key.
        let request =
            RunRequest::new(run_key(checked.user.as_ref(), key.as_deref())?, UserMessage::new(""))
                .fingerprint(digest(&[checked.session.as_str(), &json], 16))
                .requester(checked.requester())
                .visibility(Visibility::Internal);
        let services = self.node.services();
        for message in &mut messages {
            services.settings.worker.hooks().before_write(&checked.session, message).await;
        }
        let decide = |draft: &mut Draft, changes: &mut Vec<SessionChange>| {
            if draft.open_runs().next().is_some() {
                return Err(Error::Busy);
            }
            checked.open(draft)?;
            let principal = checked.principal();
            for message in &messages {
                draft.session_mut().append_for(
                    Some(&principal),
                    None,
                    Audience::All,
                    message.clone(),
                );
            }
            changes.push(SessionChange::Send);
            Ok(draft.answer(request.clone(), "")?)
        };
        let uploads = Uploads::default();
        let submitted = services.submitter.submit(&checked.session, &request, &uploads, decide);
        let run = Box::pin(submitted).await?.into_run()?;
        // Its key is all that an erase has left.
        if run.is_erased { Err(Error::NotFound(cheliped_agents::Missing::Run)) } else { Ok(()) }
    }
}
