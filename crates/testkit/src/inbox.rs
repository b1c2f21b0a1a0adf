use std::collections::VecDeque;

use async_trait::async_trait;
use cheliped_delivery::{Inbox, InboxError, Incoming, MenuCommand};
use tokio::sync::watch;

/// An [`Inbox`] that keeps what a channel hands it.
#[derive(Debug, Default)]
pub struct RecordingInbox {
    state: watch::Sender<State>,
}

#[derive(Debug, Default)]
struct State {
    messages: VecDeque<Incoming>,
    refusals: usize,
    is_connected: bool,
    cursor: Option<String>,
    commands: Vec<MenuCommand>,
    moves: Vec<(String, String)>,
}

impl RecordingInbox {
    /// Refuses the next `count` messages, as an inbox does whose store is down.
    pub fn refuse(&self, count: usize) {
        self.state.send_modify(|state| state.refusals = count);
    }

    /// Offers `commands` for the platform's menu. By default there are none.
    pub fn set_commands(&self, commands: Vec<MenuCommand>) {
        self.state.send_modify(|state| state.commands = commands);
    }

    /// The old and the new id of each room that has moved.
    pub fn moves(&self) -> Vec<(String, String)> {
        self.state.borrow().moves.clone()
    }

    /// Waits until the channel has said that it is connected.
    pub async fn connection(&self) {
        self.state.subscribe().wait_for(|state| state.is_connected).await.unwrap();
    }

    /// Waits for the next accepted message, and takes it.
    pub async fn next(&self) -> Incoming {
        self.state.subscribe().wait_for(|state| !state.messages.is_empty()).await.unwrap();
        let mut message = None;
        self.state.send_modify(|state| message = state.messages.pop_front());
        message.unwrap()
    }

    /// The accepted messages that have not been taken.
    pub fn waiting(&self) -> Vec<Incoming> {
        self.state.borrow().messages.clone().into()
    }
}

#[async_trait]
impl Inbox for RecordingInbox {
    async fn accept(&self, message: Incoming) -> Result<(), InboxError> {
        let mut result = Ok(());
        self.state.send_modify(|state| match state.refusals.checked_sub(1) {
            Some(left) => {
                (state.refusals, result) = (left, Err(InboxError::new("refused by the test")))
            }
            None => state.messages.push_back(message),
        });
        result
    }

    async fn room_moved(&self, from: &str, to: &str) -> Result<(), InboxError> {
        self.state.send_modify(|state| state.moves.push((from.into(), to.into())));
        Ok(())
    }

    fn commands(&self) -> Vec<MenuCommand> {
        self.state.borrow().commands.clone()
    }

    fn connected(&self) {
        self.state.send_modify(|state| state.is_connected = true);
    }

    async fn cursor(&self) -> Result<Option<String>, InboxError> {
        Ok(self.state.borrow().cursor.clone())
    }

    async fn set_cursor(&self, cursor: &str) -> Result<(), InboxError> {
        self.state.send_modify(|state| state.cursor = Some(cursor.into()));
        Ok(())
    }
}
