//! What an application does with the messages that it receives.

use async_trait::async_trait;

use crate::{Account, InboxError, Incoming, MenuCommand, Receipt};

/// Takes in the messages that a [`Receiver`](crate::Receiver) receives.
///
/// The receiver applies no access control. Use a [`Gate`](crate::Gate) to apply the account's.
#[async_trait]
pub trait MessageHandler: Send + Sync + 'static {
    /// Stores `message`, or turns it away for good. The platform is told that the message has
    /// arrived only after this returns `Ok`.
    ///
    /// A message can come more than once, and the call is dropped if its connection stops, so every
    /// step must be safe to repeat. Calls for one chat come in order; others may overlap.
    ///
    /// # Errors
    ///
    /// An error leaves the message with the platform, which offers it again and may hold up later
    /// messages until then. Return one only if another try can succeed.
    async fn handle(
        &self,
        account: &Account,
        message: &Incoming,
        on_conflict: OnConflict,
    ) -> Result<Receipt, InboxError>;

    /// Whether the sender of `message` would get any answer in its chat. A channel asks before it
    /// accepts an invitation. The default is yes.
    async fn admits(&self, account: &Account, message: &Incoming) -> Result<bool, InboxError> {
        let _ = (account, message);
        Ok(true)
    }

    /// Hears that the room `from` has the id `to` from now on. The default does nothing.
    async fn room_moved(&self, account: &Account, from: &str, to: &str) -> Result<(), InboxError> {
        let _ = (account, from, to);
        Ok(())
    }

    /// The commands for the platforms' menus, asked for at each connection. The default is none.
    fn commands(&self) -> Vec<MenuCommand> {
        Vec::new()
    }
}

/// Who is told that a message has the id of an earlier one with other content.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(clippy::exhaustive_enums, reason = "a handler has to honour every case")]
pub enum OnConflict {
    /// The handler tells the chat, because the channel cannot pass a refusal on.
    TellChat,
    /// The handler returns [`Receipt::IdInUse`], which the channel passes on to the sender.
    Return,
}
