//! The ledger on its own: what sources other than clients will rely on.
#![cfg(test)]

use std::sync::Arc;
use std::time::Duration;

use cheliped_admission::*;
use cheliped_delivery::{DeliveryState, Outbox};
use cheliped_sessions::{AgentId, Origin, Peer, SessionConfig, SessionKey};
use cheliped_store::MemoryBus;
use cheliped_testkit::TestClock;
use cheliped_types::{ChatType, ReplyPayload, Route, RunKey, TurnOutcome, TurnStatus, UserMessage};

/// Lets paused time run on.
async fn pass(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}

/// Echoes after five seconds, and takes no notice of cancellation.
struct Deaf;

#[async_trait::async_trait]
impl Executor for Deaf {
    async fn execute(&self, attempt: &Attempt) -> Result<TurnOutcome, LedgerError> {
        let text = &attempt.run().request.input.text;
        pass(if text == "stuck" { 9999 } else { 5 }).await;
        Ok(TurnOutcome::new(TurnStatus::Completed).reply([ReplyPayload::new(text)]))
    }
}

fn store() -> Arc<MemoryStore> {
    Arc::new(MemoryStore::new(Arc::new(TestClock::default())))
}

fn start(store: &Arc<MemoryStore>) -> Ledger {
    Ledger::start(
        store.clone(),
        Arc::new(MemoryBus::default()),
        Arc::new(Deaf),
        LedgerConfig::default(),
    )
}

fn request(text: &str) -> RunRequest {
    RunRequest::new(RunKey::new("test", text), UserMessage::new(text))
}

async fn admit(ledger: &Ledger, session: &SessionKey, request: RunRequest) {
    ledger.transact(session, |draft| draft.admit(request.clone())).await.unwrap();
}

fn main_session() -> SessionKey {
    "agent:main:main".parse().unwrap()
}

#[tokio::test(start_paused = true)]
async fn rooms_that_differ_in_case_get_their_own_sessions_and_their_exact_addresses() {
    let store = store();
    let rooms = ["!AbC:x", "!abc:x"];
    let ledger = start(&store);
    for room in rooms {
        let origin = Origin::new("matrix", Peer::new(ChatType::Channel, room));
        let session = SessionConfig::default()
            .key_for(&AgentId::default(), &origin, Default::default())
            .unwrap();
        admit(&ledger, &session, request(room).deliver_to(Route::new("matrix").to(room))).await;
    }
    drop(ledger);

    let ledger = start(&store);
    for room in rooms {
        let run = ledger.wait(&request(room).key).await.unwrap().unwrap();
        let in_key = cheliped_sessions::outside_id::key_part(room);
        assert_eq!((run.session.group_id(), run.attempts), (Some(&*in_key), 2));
    }
    let owed = store.list_deliveries(DeliveryState::Pending, 9).await.unwrap();
    let owed: Vec<_> =
        owed.into_iter().map(|row| (row.value.route.to.unwrap(), row.value.payload.text)).collect();
    assert_eq!(owed, rooms.map(|room| (room.to_owned(), room.to_owned())));
}

#[tokio::test(start_paused = true)]
async fn an_executor_that_ignores_its_deadline_is_dropped_and_the_chat_is_told() {
    let store = store();
    let ledger = start(&store);
    admit(
        &ledger,
        &main_session(),
        request("stuck").timeout_ms(1000).deliver_to(Route::new("irc")),
    )
    .await;
    admit(&ledger, &main_session(), request("next")).await;
    pass(12).await;
    for (id, outcome) in [("stuck", Outcome::Timeout), ("next", Outcome::Ok)] {
        assert_eq!(
            store.run(&request(id).key).await.unwrap().unwrap().ending().unwrap().outcome,
            outcome
        );
    }
    assert!(store.delivery("test:stuck#0").await.unwrap().unwrap().value.payload.is_error);
}

#[tokio::test(start_paused = true)]
async fn a_long_run_keeps_its_lease_against_another_node() {
    let store = store();
    let ledger = start(&store);
    let _rival = start(&store);
    admit(&ledger, &main_session(), request("stuck").needs_settling(true)).await;
    let run = ledger.wait(&request("stuck").key).await.unwrap().unwrap();
    assert_eq!((run.attempts, run.ending().unwrap().text()), (1, "stuck".into()));

    pass(48 * 3600).await;
    assert_eq!(store.unsettled_runs("test", 9).await.unwrap(), [run]);
}

#[tokio::test(start_paused = true)]
async fn a_session_holds_a_bounded_number_of_runs() {
    let ledger = start(&store());
    let filled = ledger
        .transact(&main_session(), |draft| {
            Ok::<_, LedgerError>(
                (0..999).take_while(|n| draft.admit(request(&n.to_string())).is_ok()).count(),
            )
        })
        .await;
    assert_eq!(filled.unwrap(), 200);
}
