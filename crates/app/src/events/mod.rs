//! One run's events: its stored messages, what it waits for, the text that is being written, and its
//! end.

mod reader;
mod source;

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use cheliped_admission::Ending;
use cheliped_agents::Error;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use serde::{Deserialize, Serialize};

pub(crate) use self::source::Source;
use crate::{Approval, Message, WaitingCall};

/// What has happened in a run. As JSON it is `{"type": .., "data": ..}`.
///
/// To show a run, keep a list of messages and one draft. [`Text`](Self::Text) adds to the draft.
/// [`TextReset`](Self::TextReset) empties it, and so does an assistant's [`Message`](Self::Message),
/// which has the whole text.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", tag = "type", content = "data")]
#[non_exhaustive]
pub enum RunEvent {
    /// A message has been stored: the input, a response, or a tool's result. Each comes once.
    Message(Message),
    /// More text of the response that is being written. A quick response may have none of these.
    Text(String),
    /// The draft is void, because its response has failed or its attempt was cut off.
    TextReset,
    /// The run waits for this approval. A stream that resumes meanwhile says so again.
    ApprovalNeeded(Approval),
    /// The run waits for the result of this call. A stream that resumes meanwhile says so again.
    CallDeferred(WaitingCall),
    /// The run is over. This is the last event, also of a stream that resumes after it.
    End(Ending),
}

/// An event, and the place after it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Event {
    /// Where to [resume](crate::RunHandle::events_after) after this event.
    pub cursor: Cursor,
    /// What has happened.
    pub event: RunEvent,
}

/// A place in one run's events, as short ASCII text. It suits the `id` of a server-sent event.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Cursor(String);

impl Cursor {
    /// The cursor as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl AsRef<str> for Cursor {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A stream of one run's events. A slow reader holds nothing up, and misses no message.
///
/// The stream ends after [`RunEvent::End`], or after an error: [`Error::Stopping`] or
/// [`Error::Store`], from which you resume with the last cursor, or [`Error::NotFound`] if the run is
/// no longer kept.
#[must_use]
pub struct RunEvents(BoxStream<'static, Result<Event, Error>>);

impl RunEvents {
    /// Waits for the next event, and returns `None` once the stream has ended. Cancel-safe.
    ///
    /// # Errors
    ///
    /// Returns the error with which the stream ends.
    pub async fn recv(&mut self) -> Result<Option<Event>, Error> {
        self.0.next().await.transpose()
    }
}

impl Stream for RunEvents {
    type Item = Result<Event, Error>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(context)
    }
}

impl fmt::Debug for RunEvents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunEvents").finish_non_exhaustive()
    }
}

impl Source {
    pub(crate) fn events(self, after: source::Place) -> RunEvents {
        let next = |mut reader: reader::Reader| async move {
            Ok(reader.next().await?.map(|event| (event, reader)))
        };
        RunEvents(
            futures::stream::try_unfold(reader::Reader::new(self, after), next).fuse().boxed(),
        )
    }
}
