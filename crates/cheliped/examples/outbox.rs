//! The outbox alone, as a durable notifier: no model and no gateway. A message is on disk before
//! `send` returns, is tried until the channel takes it, and goes out once for each key.

use std::sync::Arc;

use cheliped::delivery::{Address, Courier, DeliveryState, SendError};
use cheliped::protocol::ReplyPayload;
use cheliped::sqlite::Sqlite;
use cheliped_testkit::{Fate, RecordingChannel};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    // In place of `cheliped::channels::Telegram`, a channel that fails at first.
    let channel = RecordingChannel::new("pager");
    channel.plan([Fate::Refused(SendError::Retryable("no network".into()))]);

    let folder = tempfile::tempdir()?;
    let store = Arc::new(Sqlite::open(folder.path().join("outbox.db")).await?);
    let courier = Courier::builder(store).account(channel.clone()).start();
    let route = courier.accounts().resolve(&Address::new().to("ops"), None)?;
    for _ in 0..2 {
        courier
            .send("backup:monday", route.clone(), ReplyPayload::new("The backup is **done**."))
            .await?;
    }

    let delivery = courier.wait("backup:monday").await?;
    assert_eq!(delivery.map(|delivery| delivery.state), Some(DeliveryState::Sent));
    println!("{:?}", channel.texts("ops"));
    assert_eq!(channel.texts("ops"), ["The backup is done."]);
    Ok(())
}
