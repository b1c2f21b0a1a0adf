//! A conversation for a client that keeps its own list of messages, and names them itself. The
//! stored conversation is the truth: of the client's list only the end counts.

use std::collections::HashSet;
use std::time::Duration;

use cheliped_app::{Conversation, History, Input, Message, Page, Role, RunHandle};
use cheliped_gateway::Error;
use cheliped_store::digest::digest;

use crate::visit::Visit;

const PAGE: usize = 200;
/// How long an aborted run gets to store its end.
const STOPPING: Duration = Duration::from_secs(10);

pub(crate) struct Chat {
    pub(crate) visit: Visit,
    pub(crate) conversation: Conversation,
}

/// A user's message that the conversation has.
pub(crate) struct Found {
    /// Absent until its run has started.
    pub(crate) position: Option<u64>,
    pub(crate) run: Option<String>,
    pub(crate) text: String,
}

/// An earlier message of the client's list.
pub(crate) enum Said {
    User { id: String, text: String },
    Assistant { text: String },
}

/// How far back a message is looked for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Depth {
    LastPage,
    All,
}

/// The id by which clients know a user's message.
pub(crate) fn id_of(message: &Message) -> String {
    message.client_id.clone().unwrap_or_else(|| format!("message-{}", message.id))
}

fn history(said: Vec<Said>) -> Option<History> {
    said.into_iter().fold(None, |history: Option<History>, said| match said {
        Said::User { text, .. } | Said::Assistant { text } if text.trim().is_empty() => history,
        Said::User { id, text } => Some(history.unwrap_or_default().user(text).client_id(id)),
        Said::Assistant { text } => Some(history.unwrap_or_default().assistant(text)),
    })
}

impl Chat {
    pub(crate) async fn open(visit: Visit, id: &str) -> Result<Self, Error> {
        Ok(Self { conversation: visit.conversation("web", id).await?, visit })
    }

    /// The messages before `before`, beginning with a user's. `None` if the conversation has not begun.
    pub(crate) async fn page(&self, before: Option<u64>) -> Result<Option<Page<Message>>, Error> {
        let mut page = match self.conversation.history(before, PAGE).await {
            Err(Error::NotFound(_)) => return Ok(None),
            page => page?,
        };
        while page.next.is_some() && page.items.iter().all(|message| message.role != Role::User) {
            let older = self.conversation.history(page.next, PAGE).await?;
            page.items.splice(..0, older.items);
            page.next = older.next;
        }
        if page.next.is_some()
            && let Some(first) = page.items.iter().position(|message| message.role == Role::User)
        {
            page.items.drain(..first);
            page.next = page.items.first().map(|message| message.id);
        }
        Ok(Some(page))
    }

    pub(crate) async fn find(&self, id: &str, depth: Depth) -> Result<Option<Found>, Error> {
        // The queue comes first, since an input moves from there to the history.
        let mut pending = self.conversation.pending().await?.into_iter();
        if let Some(input) =
            pending.find(|it| !it.has_started && it.client_id.as_deref() == Some(id))
        {
            return Ok(Some(Found { position: None, run: Some(input.run), text: input.text }));
        }
        let mut before = None;
        while let Some(page) = self.page(before).await? {
            let is_it = |message: &Message| message.role == Role::User && id_of(message) == id;
            if let Some(message) = page.items.into_iter().rfind(is_it) {
                let Message { id, run, text, .. } = message;
                return Ok(Some(Found { position: Some(id), run, text }));
            }
            before = page.next;
            if before.is_none() || depth == Depth::LastPage {
                break;
            }
        }
        Ok(None)
    }

    /// The run that answers the last input, if it is still kept.
    pub(crate) async fn last_run(&self) -> Result<Option<RunHandle>, Error> {
        let id = match self.conversation.pending().await?.pop() {
            Some(input) => Some(input.run),
            None => self.page(None).await?.and_then(|mut page| page.items.pop()?.run),
        };
        let Some(id) = id else { return Ok(None) };
        match self.visit.run(&id).await {
            Err(Error::NotFound(_)) => Ok(None),
            run => run.map(Some),
        }
    }

    /// Sends the client's message `id`, in place of any answer that is under way.
    pub(crate) async fn send(
        &self,
        id: &str,
        input: Input,
        earlier: Vec<Said>,
    ) -> Result<RunHandle, Error> {
        if let Some(history) = history(self.missing(earlier).await?) {
            self.stop().await?;
            self.conversation.append(history.key(self.key(&["history", id])?)).await?;
        }
        let input = self.visit.sign(input).client_id(id).key(self.key(&["message", id])?);
        self.conversation.send(input.interrupt()).await
    }

    /// What the conversation lacks of `earlier`: all if it has not begun, and otherwise the last
    /// messages of the user, if they have never arrived.
    async fn missing(&self, mut earlier: Vec<Said>) -> Result<Vec<Said>, Error> {
        if self.page(None).await?.is_none() {
            return Ok(earlier);
        }
        let said = earlier.iter().rev().map_while(|said| match said {
            Said::User { id, .. } => Some(id.as_str()),
            _ => None,
        });
        let ids: Vec<_> = said.collect();
        let arrived = self.arrived(&ids).await?;
        let count = ids.iter().take_while(|id| !arrived.contains(**id)).count();
        Ok(earlier.split_off(earlier.len() - count))
    }

    /// The client's ids of the user's messages here, back to the first of `ids` if that is among them.
    async fn arrived(&self, ids: &[&str]) -> Result<HashSet<String>, Error> {
        let Some(&newest) = ids.first() else { return Ok(HashSet::new()) };
        // The queue comes first, since an input moves from there to the history.
        let queued = self.conversation.pending().await?.into_iter().filter(|it| !it.has_started);
        let mut arrived: HashSet<_> = queued.filter_map(|input| input.client_id).collect();
        let mut before = None;
        while !arrived.contains(newest)
            && let Some(page) = self.page(before).await?
        {
            arrived.extend(page.items.iter().filter(|it| it.role == Role::User).map(id_of));
            before = page.next;
            if before.is_none() {
                break;
            }
        }
        Ok(arrived)
    }

    /// Replaces the message at `position`, which is the client's `id`, and all after it.
    pub(crate) async fn edit(
        &self,
        position: u64,
        id: &str,
        input: Input,
    ) -> Result<RunHandle, Error> {
        self.stop().await?;
        self.conversation.edit(position, self.visit.sign(input).client_id(id)).await
    }

    pub(crate) async fn regenerate(
        &self,
        position: u64,
        settings: Input,
    ) -> Result<RunHandle, Error> {
        self.stop().await?;
        self.conversation.regenerate(position, self.visit.sign(settings)).await
    }

    /// Aborts the open runs, and says whether there were any.
    pub(crate) async fn stop(&self) -> Result<bool, Error> {
        let pending = self.conversation.pending().await?;
        for input in pending.iter().rev() {
            let run = self.visit.run(&input.run).await?;
            run.abort().await?;
            let _ = tokio::time::timeout(STOPPING, run.ending()).await;
        }
        Ok(!pending.is_empty())
    }

    /// As [`stop`](Self::stop), but fails if the conversation has not begun.
    pub(crate) async fn stop_existing(&self) -> Result<bool, Error> {
        self.conversation.history(None, 1).await?;
        self.stop().await
    }

    /// Clients number their messages within a chat, and a key holds for all of a caller's.
    fn key(&self, parts: &[&str]) -> Result<String, Error> {
        Ok(digest(&[&[self.conversation.session()?.as_str()], parts].concat(), 16))
    }
}
