//! What one user's list costs among many tenants, on SQLite and on PostgreSQL.

use std::sync::Arc;

use cheliped::gateway::Store;
use cheliped::postgres::Postgres;
use cheliped::sessions::{SessionDraft, SessionKey};
use cheliped::sqlite::Sqlite;
use cheliped::store::{Clock, SystemClock};
use cheliped::types::TenantUser;
use futures::{StreamExt, stream};
use xtask::postgres::{Programs, Server};

use super::median_ms;

const TENANTS: usize = 100_000;
const OWN: usize = 20;

/// Each tenant has one conversation, but for the first, whose are the oldest.
async fn measure(store: Arc<dyn Store>) -> f64 {
    let own = (0..OWN).map(|conversation| (0, conversation));
    let write = async |(tenant, conversation): (usize, usize)| {
        let (user, id) = (TenantUser::new(tenant.to_string(), "ann"), conversation.to_string());
        let key = SessionKey::of_conversation(&user, &id);
        let mut draft = SessionDraft::new(key, None, SystemClock.now());
        draft.entry_mut().conversation = Some(id);
        store.write_session(draft.into_write()).await.unwrap();
    };
    let all = own.chain((1..TENANTS).map(|tenant| (tenant, 0)));
    stream::iter(all).for_each_concurrent(256, write).await;
    let gateway = cheliped::Gateway::builder().shared_store(store).start().await.unwrap();
    let user = gateway.user("0", "ann");
    let list = async || assert_eq!(user.conversations(None, 50).await.unwrap().items.len(), OWN);
    median_ms(21, list).await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "cargo xtask bench tenants"]
async fn milliseconds_for_a_users_list() {
    let folder = tempfile::tempdir().unwrap();
    let sqlite = Sqlite::open(folder.path().join("state.db")).await.unwrap();
    println!("SQLite: {:.1} ms", measure(Arc::new(sqlite)).await);
    let server = Server::start(&Programs::obtain().unwrap()).unwrap();
    let postgres = Postgres::open(&server.url()).await.unwrap();
    println!("PostgreSQL: {:.1} ms", measure(Arc::new(postgres)).await);
}
