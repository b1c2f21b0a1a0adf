//! The ledger as a durable queue: ordered within a session, idempotent by key, and with no model.

use std::sync::Arc;

use cheliped_admission::{
    Attempt, Executor, Ledger, LedgerConfig, LedgerError, MemoryStore, RunRequest,
};
use cheliped_store::MemoryBus;
use cheliped_types::{ReplyPayload, RunKey, TurnOutcome, TurnStatus, UserMessage};

struct Invoices;

#[async_trait::async_trait]
impl Executor for Invoices {
    async fn execute(&self, attempt: &Attempt) -> Result<TurnOutcome, LedgerError> {
        let reply = ReplyPayload::new(format!("invoiced {}", attempt.run().request.input.text));
        Ok(TurnOutcome::new(TurnStatus::Completed).reply([reply]))
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    // With `cheliped_sqlite::Sqlite` as the store, the queue survives a crash.
    let store = Arc::new(MemoryStore::default());
    let bus = Arc::new(MemoryBus::default());
    let ledger = Ledger::start(store, bus, Arc::new(Invoices), LedgerConfig::default());

    let customer = "agent:billing:customer-7".parse()?;
    let key = RunKey::new("invoice", "order-1001");
    let request = RunRequest::new(key.clone(), UserMessage::new("order 1001"));
    ledger.transact(&customer, |draft| draft.admit(request.clone())).await?;

    let again = ledger.transact(&customer, |draft| draft.admit(request.clone())).await;
    assert!(matches!(again, Err(LedgerError::Taken(_))), "one key is one run");

    let run = ledger.wait(&key).await?.ok_or("the run is not kept")?;
    let reply = run.ending().ok_or("the run has not ended")?.text();
    assert_eq!(reply, "invoiced order 1001");
    println!("{reply}");
    Ok(())
}
