//! How a channel names a chat.

/// A chat, as its channel names it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Target {
    /// The person or the room.
    pub to: String,
    /// The thread or topic in it.
    pub thread_id: Option<String>,
}

impl Target {
    /// The top level of the chat `to`.
    pub fn new(to: impl Into<String>) -> Self {
        Self { to: to.into(), thread_id: None }
    }

    /// Narrows the target to the thread `id`, or to the top level for `None`.
    #[must_use]
    pub fn thread(self, id: impl Into<Option<String>>) -> Self {
        Self { thread_id: id.into(), ..self }
    }
}

/// Text that names no chat of a channel.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("expected {0}")]
pub struct InvalidTarget(String);

impl InvalidTarget {
    /// `forms` says what the channel takes, such as "a chat id or @name".
    pub fn expected(forms: impl Into<String>) -> Self {
        Self(forms.into())
    }
}
