//! All that is kept about a user or a tenant.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use cheliped_agents::config::Spender;
use cheliped_agents::{Error, Services, Spending};
use cheliped_sessions::{Audience, SessionKey};
use cheliped_types::{Attachment, Principal, RunKey, RunSource, TenantUser};
use cheliped_worker::UserFolder;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};
use serde::{Serialize, Serializer};
use tokio::sync::mpsc;

use crate::message::for_user;
use crate::scope::Scope;
use crate::{Approval, ConversationInfo, Message, PendingInput};

const PAGE: u64 = 200;

/// One item of an [`Export`]. As JSON it is an object with a `type`, and its bytes are in base64.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", tag = "type")]
#[non_exhaustive]
pub enum ExportItem {
    /// A conversation. Its messages and their files come next.
    #[non_exhaustive]
    Conversation {
        /// The id of the conversation's user.
        user: String,
        /// The conversation.
        conversation: ConversationInfo,
    },
    /// A sub-agent or a job's run that has worked for the last conversation. Its messages and their
    /// files come next.
    #[non_exhaustive]
    Task {
        /// The key of the task's session.
        session: String,
    },
    /// A message of the last conversation or task.
    #[non_exhaustive]
    Message {
        /// The message.
        message: Message,
    },
    /// An input of the last conversation that waits for its turn.
    #[non_exhaustive]
    Pending {
        /// The input.
        input: PendingInput,
    },
    /// A file of the last message or input.
    #[non_exhaustive]
    File {
        /// How the message refers to the file.
        file: Attachment,
        /// The file's contents.
        #[serde(serialize_with = "base64")]
        bytes: Bytes,
    },
    /// A file in a user's folder, such as their `MEMORY.md`.
    #[non_exhaustive]
    WorkspaceFile {
        /// The path within the user's folder, or for a tenant within the folder of all its users.
        path: String,
        /// The file's contents.
        #[serde(serialize_with = "base64")]
        bytes: Bytes,
    },
    /// A scheduled job.
    #[cfg(feature = "cron")]
    #[non_exhaustive]
    Job {
        /// The id of the user who has made the job.
        user: String,
        /// The job.
        job: Box<cheliped_cron::CronJob>,
    },
    /// A call that waits for a decision. One that has been decided is in its result's message.
    #[non_exhaustive]
    Approval {
        /// The call.
        approval: Approval,
    },
    /// What has been used.
    #[non_exhaustive]
    Spending {
        /// The id of the user who has used it. Absent for a tenant's sum.
        user: Option<String>,
        /// The usage.
        spending: Spending,
    },
}

fn base64<S: Serializer>(bytes: &Bytes, output: S) -> Result<S::Ok, S::Error> {
    output.serialize_str(&BASE64_STANDARD.encode(bytes))
}

/// A stream of all that is kept about a user or a tenant. It reads only a little ahead, so it is not a
/// snapshot. If it ends with an error, it is not whole.
#[must_use]
pub struct Export(BoxStream<'static, Result<ExportItem, Error>>);

impl Export {
    pub(crate) fn of(scope: Scope) -> Self {
        // A task does the reading, so that a reader who pauses holds no connection to the store.
        let start = async move {
            let (items, mut receiver) = mpsc::channel(4);
            let writer = Writer { services: scope.node.services(), items };
            let task = tokio::spawn(async move { writer.write_all(&scope).await });
            let end = stream::once(task)
                .filter_map(async |end| end.unwrap_or(Err(Error::Stopping)).err().map(Err));
            stream::poll_fn(move |context| receiver.poll_recv(context)).map(Ok).chain(end)
        };
        Self(stream::once(start).flatten().boxed())
    }

    /// Waits for the next item, and returns `None` after the last. Cancel-safe.
    ///
    /// # Errors
    ///
    /// Fails if an id is not one, or if the store or a file cannot be read.
    pub async fn recv(&mut self) -> Result<Option<ExportItem>, Error> {
        self.0.next().await.transpose()
    }
}

impl Stream for Export {
    type Item = Result<ExportItem, Error>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(context)
    }
}

impl fmt::Debug for Export {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Export").finish_non_exhaustive()
    }
}

struct Writer {
    services: Arc<Services>,
    items: mpsc::Sender<ExportItem>,
}

impl Writer {
    async fn write(&self, item: ExportItem) -> Result<(), Error> {
        self.items
            .send(item)
            .await
            .map_err(|_| Error::Unavailable("nobody reads the export".into()))
    }

    async fn write_all(&self, scope: &Scope) -> Result<(), Error> {
        let group = scope.group()?;
        let mut users = self.write_conversations(&group).await?;
        self.write_folder(&group).await?;
        #[cfg(feature = "cron")]
        self.write_jobs(&group).await?;
        for approval in scope.approvals().await? {
            self.write(ExportItem::Approval { approval }).await?;
        }
        users.extend(scope.checked()?);
        let tenant = scope.user.is_none().then(|| (None, Spender::Tenant(scope.tenant.clone())));
        let users = users.into_iter().map(|user| (Some(user.id.clone()), Spender::User(user)));
        for (user, spender) in Vec::from_iter(users.chain(tenant)) {
            let spending = self.services.meter.spending(&spender).await?;
            if spending.total.total() > 0 {
                self.write(ExportItem::Spending { user, spending }).await?;
            }
        }
        Ok(())
    }

    /// Returns the users who have any.
    async fn write_conversations(&self, group: &SessionKey) -> Result<BTreeSet<TenantUser>, Error> {
        let sessions = &self.services.sessions;
        let mut tasks = BTreeMap::<_, Vec<_>>::new();
        for (conversation, task) in sessions.working_for(group).await? {
            tasks.entry(conversation).or_default().push(task);
        }
        let mut users = BTreeSet::new();
        for (session, entry) in sessions.members(group).await? {
            let user = entry.principal.as_ref().and_then(Principal::user);
            let Some((user, conversation)) = user.zip(ConversationInfo::of(&entry)) else {
                continue;
            };
            users.insert(user.clone());
            self.write(ExportItem::Conversation { user: user.id.clone(), conversation }).await?;
            self.write_messages(&session).await?;
            for task in tasks.remove(&session).unwrap_or_default() {
                self.write(ExportItem::Task { session: task.to_string() }).await?;
                self.write_messages(&task).await?;
            }
        }
        Ok(users)
    }

    async fn write_messages(&self, session: &SessionKey) -> Result<(), Error> {
        let store = &self.services.sessions.store;
        let snapshot = store.snapshot(session).await?;
        let end = snapshot.session.map_or(0, |state| state.value.log.end);
        for start in (0..end.div_ceil(PAGE)).map(|page| page * PAGE) {
            for mut entry in store.transcript(session, start..start + PAGE).await? {
                // An unrecorded turn is out of sight, but it is kept.
                let source = entry.run.as_ref().and_then(RunKey::kind);
                if source == Some(RunSource::User) && entry.audience == Audience::Run {
                    entry.audience = Audience::All;
                }
                let Some(message) = for_user(entry).and_then(Message::of) else { continue };
                let files = message.files.clone();
                self.write(ExportItem::Message { message }).await?;
                self.write_files(files).await?;
            }
        }
        let pending = Vec::from_iter(snapshot.runs.iter().filter_map(PendingInput::of));
        for input in pending.into_iter().filter(|input| !input.has_started) {
            let files = input.files.clone();
            self.write(ExportItem::Pending { input }).await?;
            self.write_files(files).await?;
        }
        Ok(())
    }

    async fn write_files(&self, files: Vec<Attachment>) -> Result<(), Error> {
        for file in files {
            if let Some(bytes) = self.services.sessions.store.blob(&file.blob).await? {
                self.write(ExportItem::File { file, bytes }).await?;
            }
        }
        Ok(())
    }

    async fn write_folder(&self, group: &SessionKey) -> Result<(), Error> {
        let agent = self.services.settings.roster.get(group.agent())?;
        let Some(workspace) = &agent.workspace else { return Ok(()) };
        let folder = UserFolder::new(workspace, group);
        let unreadable =
            |error| Error::Unavailable(format!("a user's folder cannot be read: {error}"));
        for path in folder.list().await.map_err(unreadable)? {
            let bytes = folder.read(&path).await.map_err(unreadable)?.into();
            self.write(ExportItem::WorkspaceFile { path: path.display().to_string(), bytes })
                .await?;
        }
        Ok(())
    }

    #[cfg(feature = "cron")]
    async fn write_jobs(&self, group: &SessionKey) -> Result<(), Error> {
        let creator = |authority: &cheliped_cron::Authority| {
            let user = authority.principal.as_ref()?.user()?;
            group.includes(&SessionKey::of_user(user)).then(|| user.id.clone())
        };
        for (job, authority) in
            self.services.scheduler.filter(|_, it| creator(it).is_some()).await?
        {
            let user = creator(&authority).unwrap_or_default();
            self.write(ExportItem::Job { user, job: job.into() }).await?;
        }
        Ok(())
    }
}
