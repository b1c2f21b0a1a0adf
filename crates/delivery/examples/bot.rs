//! A bot with no gateway and no model. A `Receiver` takes messages in, and a `Courier` sends the
//! answers. Each answer's key derives from its message, so a repeated message is answered once.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use cheliped_delivery::{
    Account, Accounts, Channel, ChannelInfo, Content, Courier, Format, Inbound, InboundError,
    Inbox, InboxError, Incoming, Markup, MemoryOutbox, MessageHandler, OnConflict, Outgoing,
    Receipt, Receiver, SendError, Sender, Target, chat_key,
};
use cheliped_store::MemoryRecords;
use cheliped_types::{ReplyPayload, Route};
use tokio::sync::mpsc;

/// Answers each message in capitals.
struct Shout(Courier);

#[async_trait]
impl MessageHandler for Shout {
    async fn handle(
        &self,
        account: &Account,
        message: &Incoming,
        _: OnConflict,
    ) -> Result<Receipt, InboxError> {
        let route =
            Route::new(&account.info().id).account_id(account.id()).to(message.reply_to.to.clone());
        let key = format!("answer:{}:{}", chat_key(&route), message.id);
        self.0.send(&key, route, ReplyPayload::new(message.text.to_uppercase())).await?;
        Ok(Receipt::Settled)
    }
}

/// Stands in for a platform such as `cheliped_channels::Telegram`, and repeats its first message.
struct Demo(mpsc::UnboundedSender<String>);

#[async_trait]
impl Channel for Demo {
    fn info(&self) -> ChannelInfo {
        ChannelInfo::new("demo", Format::new(Markup::Plain, 160_usize))
    }

    async fn send(&self, message: &Outgoing) -> Result<String, SendError> {
        let Content::Text(text, _) = &message.content else {
            return Err(SendError::Permanent("this platform takes only text".into()));
        };
        self.0.send(text.clone()).map_err(|error| SendError::Permanent(error.to_string()))?;
        Ok(message.key.clone())
    }

    fn inbound(&self) -> Option<&dyn Inbound> {
        Some(self)
    }
}

#[async_trait]
impl Inbound for Demo {
    async fn receive(&self, inbox: &dyn Inbox) -> InboundError {
        inbox.connected();
        for (id, text) in [("1", "hello"), ("1", "hello"), ("2", "goodbye")] {
            let message = Incoming::new(id, Target::new("ada"), Sender::new("ada", "Ada"), text);
            if let Err(error) = inbox.accept(message).await {
                return error.into();
            }
        }
        std::future::pending().await
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (platform, mut chat) = mpsc::unbounded_channel();
    let accounts = Accounts::from_iter([Account::from(Demo(platform))]);
    accounts.check()?;

    let courier =
        Courier::builder(Arc::new(MemoryOutbox::default())).accounts(accounts.clone()).start();
    let receiver = Receiver::builder(Arc::new(MemoryRecords::default())).start();
    receiver.configure(accounts, Arc::new(Shout(courier.clone())));

    for expected in ["HELLO", "GOODBYE"] {
        assert_eq!(chat.recv().await.as_deref(), Some(expected));
        println!("{expected}");
    }
    receiver.shutdown().await;
    courier.shutdown(Duration::from_secs(5)).await;
    Ok(())
}
