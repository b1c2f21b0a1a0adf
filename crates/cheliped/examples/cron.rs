//! A plain closure as a durable job, with no model and no gateway.
//!
//! `cargo run -p cheliped --features cron,sqlite --example cron [FILE]` ticks three times and ends.
//! Run it again later: the job is still there, and makes up once for the time between.

use std::sync::Arc;
use std::time::Duration;

use cheliped::cron::{Report, Scheduler, Slot, schedule};
use cheliped::sqlite::Sqlite;
use cheliped::wire::{CronAddParams, CronListParams, CronSystemEvent};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let file = std::env::args_os().nth(1).map(Into::into);
    let store = Sqlite::open(file.unwrap_or_else(|| std::env::temp_dir().join("ticks.db"))).await?;

    let (sender, mut ticks) = tokio::sync::mpsc::channel(1);
    let scheduler = Scheduler::builder(Arc::new(store), move |slot: Slot| {
        let sender = sender.clone();
        async move {
            // A crash here brings the same `run_id` back, so key any side effect on it.
            let late = slot.started_at.since(slot.due_at);
            println!("{} runs as {}, {late:?} late", slot.job.name, slot.run_id);
            let _ = sender.try_send(());
            Report::ok()
        }
    })
    .start();

    if scheduler.list(CronListParams::new()).await?.jobs.is_empty() {
        let every = schedule::every(Duration::from_secs(2));
        scheduler.add(CronAddParams::new("tick", every, CronSystemEvent::new("tick"))).await?;
    }
    for _ in 0..3 {
        ticks.recv().await;
    }
    scheduler.shutdown(Duration::from_secs(5)).await;
    Ok(())
}
