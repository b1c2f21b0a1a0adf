//! From an input to its run, at the end of the conversation or in place of its last part.

use cheliped_admission::{Draft, MAX_QUEUE_CAP, QueueSettings, Run, RunRequest, Visibility, files};
use cheliped_agents::{Error, Missing, SessionChange, Sessions, UploadLimits, Uploads, is_repeat};
use cheliped_sessions::{SessionState, TranscriptEntry};
use cheliped_store::digest::digest;
use cheliped_types::{Message as Stored, Overflow, QueueMode, UserMessage};
use futures::future::BoxFuture;

use super::{Checked, Conversation};
use crate::scope::run_key;
use crate::{Input, Message, Role, RunHandle};

/// How far a conversation goes back before an input joins it.
#[derive(Debug, Clone, Copy)]
pub(super) enum Rewind {
    No,
    /// The input replaces the user's message with this id.
    Edit(u64),
    /// The user's last message up to this id is sent again.
    Regenerate(u64),
}

/// A conversation as it was read, and what is kept of it.
struct Kept {
    state: SessionState,
    entries: Vec<TranscriptEntry>,
    /// The message that the input takes the place of.
    replaced: UserMessage,
}

impl Conversation {
    /// Replaces the user's message `id` by `input`, deletes all that follows it, and answers again. To
    /// keep the earlier version, [`fork`](Self::fork) first. What tools have done is not undone.
    ///
    /// # Errors
    ///
    /// Fails as [`send`](Self::send) does, as [`Error::NotFound`] if there is no message `id`, as
    /// [`Error::Invalid`] if it is not the user's, and as [`Error::Busy`] while a run is open.
    pub async fn edit(&self, id: u64, input: impl Into<Input>) -> Result<RunHandle, Error> {
        self.submit(input.into(), Rewind::Edit(id)).await
    }

    /// Answers the turn that holds the message `id` again: its input stays, and all that follows is
    /// deleted. `settings` has no text and no files, and gives the new run its key, its context and
    /// its other settings, as in `Input::default().temperature(1.0)`.
    ///
    /// # Errors
    ///
    /// As [`edit`](Self::edit).
    pub async fn regenerate(&self, id: u64, settings: Input) -> Result<RunHandle, Error> {
        self.submit(settings, Rewind::Regenerate(id)).await
    }

    pub(super) fn submit(
        &self,
        input: Input,
        rewind: Rewind,
    ) -> BoxFuture<'_, Result<RunHandle, Error>> {
        Box::pin(async move {
            let run = self.admit(input, rewind).await?;
            // Its key is all that an erase has left.
            let run =
                Some(run).filter(|run| !run.is_erased).ok_or(Error::NotFound(Missing::Run))?;
            Ok(RunHandle::new(self.node.clone(), &run))
        })
    }

    async fn admit(&self, input: Input, rewind: Rewind) -> Result<Run, Error> {
        let checked = self.checked()?;
        let key = run_key(checked.user.as_ref(), input.key.as_deref())?;
        let options = input.check()?;
        match (input.is_empty(), rewind) {
            (_, Rewind::Edit(_) | Rewind::Regenerate(_))
                if input.visibility != Visibility::Full =>
            {
                return Err(Error::invalid("an unrecorded input cannot replace a message"));
            }
            (false, Rewind::Regenerate(_)) => {
                return Err(Error::invalid("to regenerate takes no text and no files; use edit"));
            }
            (true, Rewind::No | Rewind::Edit(_)) => {
                return Err(Error::invalid("an input needs text or a file"));
            }
            _ => {}
        }
        let services = self.node.services();
        let (settings, sessions, session) =
            (&services.settings, &services.sessions, &checked.session);
        let uploads = Uploads::check(UploadLimits::of(&settings.config), input.files).await?;
        let names = Vec::from_iter(uploads.attachments.iter().map(|file| &file.name));
        let place = format!("{rewind:?} {}", serde_json::json!(names));
        let parts = [session.as_str(), &place, &input.text, &uploads.fingerprint(), &options];
        let timeout_ms =
            input.timeout.map(|it| it.as_millis().max(1).try_into().unwrap_or(u64::MAX));
        let interrupt =
            QueueSettings::new(QueueMode::Interrupt, 0_u64, MAX_QUEUE_CAP, Overflow::New);
        let mut request = RunRequest::new(key, UserMessage::new(""))
            .fingerprint(input.fingerprint.unwrap_or_else(|| digest(&parts, 16)))
            .spec(input.spec)
            .requester(checked.requester())
            .timeout_ms(settings.timeout_ms(timeout_ms))
            .queue(input.interrupts.then_some(interrupt))
            .traceparent(input.traceparent.or_else(|| settings.worker.traceparent()))
            .visibility(input.visibility)
            .verbatim(true);
        // A repeat has its answer, whatever has become of the conversation and the agent since.
        if input.key.is_some()
            && let Some(stored) = sessions.store.run(&request.key).await?
        {
            return is_repeat(&stored, session, &request)
                .then_some(stored)
                .ok_or(Error::KeyConflict);
        }
        if let Some(user) = &checked.user {
            settings.check_agent(user, &request.spec.context).await?;
        }
        if let Some(choice) = &input.model {
            request.spec.model =
                Some(settings.model(settings.roster.get(session.agent())?, choice)?);
        }

        let kept = match rewind {
            Rewind::No => None,
            Rewind::Edit(id) | Rewind::Regenerate(id) => {
                Some(keep(sessions, &checked, id, rewind).await?)
            }
        };
        request.input = match (&kept, rewind) {
            (Some(kept), Rewind::Regenerate(_)) => kept.replaced.clone(),
            _ => {
                let message = UserMessage::new(input.text)
                    .client_id(input.client_id)
                    .attachments(uploads.attachments.clone());
                settings.screened(session, message).await
            }
        };
        let decide = |draft: &mut Draft, changes: &mut Vec<SessionChange>| {
            if let Some(kept) = &kept {
                if draft.open_runs().next().is_some() || *draft.session().state() != kept.state {
                    return Err(Error::Busy);
                }
                draft.session_mut().rewind(kept.entries.clone());
            }
            if request.visibility == Visibility::Full {
                checked.open(draft)?;
                changes.push(SessionChange::Send);
            }
            Ok(draft.admit(request.clone())?)
        };
        services.submitter.submit(session, &request, &uploads, decide).await?.into_run()
    }
}

/// Reads what stays of the conversation, and lets go of the files of the rest. Those are deleted later,
/// and only if nothing refers to them by then.
async fn keep(
    sessions: &Sessions,
    checked: &Checked<'_>,
    id: u64,
    rewind: Rewind,
) -> Result<Kept, Error> {
    let state = checked.state(sessions).await?;
    let mut entries = sessions.store.transcript(&checked.session, 0..state.log.end).await?;
    let role = |entry: &TranscriptEntry| {
        let current = Some(entry.clone()).filter(|entry| entry.seq >= state.log.start);
        current.and_then(|it| checked.shown(it)).and_then(Message::of).map(|message| message.role)
    };
    let named = entries.iter().position(|entry| entry.seq == id && role(entry).is_some());
    let up_to_named = named.and_then(|named| entries.get(..=named)).unwrap_or_default();
    let index = up_to_named.iter().rposition(|entry| role(entry) == Some(Role::User));
    if index != named && matches!(rewind, Rewind::Edit(_)) {
        return Err(Error::invalid("only a message of the user's can be edited"));
    }
    let dropped = entries.split_off(index.ok_or(Error::NotFound(Missing::Message))?);

    let attachments = dropped.iter().flat_map(|entry| files::in_message(&entry.message));
    let blobs = attachments.map(|file| file.blob.clone()).collect();
    files::release(&sessions.store, &checked.session, &blobs, sessions.now()).await?;
    match dropped.into_iter().next().map(|entry| entry.message) {
        Some(Stored::User(replaced)) => Ok(Kept { state, entries, replaced }),
        _ => Err(Error::NotFound(Missing::Message)),
    }
}
