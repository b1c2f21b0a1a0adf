//! A durable job that carries a value of your own type, with no model and no gateway.
//!
//! `cargo run -p cheliped-cron --example typed_job`

use std::sync::Arc;

use cheliped_cron::{CronAddParams, CronPayload, Report, Scheduler, schedule, typed_runner};
use cheliped_store::{Clock, MemoryRecords, SystemClock};
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Invoice {
    customer: String,
    cents: u64,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (sender, mut sent) = tokio::sync::mpsc::unbounded_channel();
    let runner = typed_runner(move |slot, invoice: Invoice| {
        // A crash brings the same `run_id` back, so key any side effect on it.
        println!("{} sends {invoice:?}", slot.run_id);
        let _ = sender.send(invoice);
        async { Report::ok() }
    });
    // With SQLite or PostgreSQL as the records, the job survives a restart.
    let scheduler = Scheduler::builder(Arc::new(MemoryRecords::default()), runner).start();

    let invoice = Invoice { customer: "Ann".into(), cents: 1250 };
    let now = schedule::at(SystemClock.now());
    scheduler.add(CronAddParams::new("invoice", now, CronPayload::custom(&invoice)?)).await?;

    assert_eq!(sent.recv().await, Some(invoice));
    scheduler.drain().await;
    Ok(())
}
