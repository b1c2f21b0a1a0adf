//! A server that goes away or falls silent, and a node that does.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use cheliped_admission::{Commit, RunStore};
use cheliped_postgres::Postgres;
use cheliped_sessions::SessionDraft;
use cheliped_store::{Blobs, Bus, StoreError, WriteError};
use cheliped_testkit::conformance::fixtures::put_runs;
use futures::future::join_all;
use futures::{FutureExt, StreamExt};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::block_in_place;

use crate::{Schema, eventually, own_server, queued};

/// Stands between a node and the test's server.
struct Proxy {
    url: String,
    /// The server's answers are lost, and no socket is closed.
    is_deaf: Arc<AtomicBool>,
}

impl Proxy {
    async fn to(url: &str) -> Self {
        let server = url.split(['@', '/']).nth(3).unwrap().to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = url.replace(&server, &listener.local_addr().unwrap().to_string());
        let is_deaf = Arc::<AtomicBool>::default();
        let proxy = Self { url, is_deaf: is_deaf.clone() };
        tokio::spawn(async move {
            while let Ok((node, _)) = listener.accept().await {
                let server = TcpStream::connect(&server).await.unwrap();
                tokio::spawn(relay(node, server, is_deaf.clone()));
            }
        });
        proxy
    }
}

async fn relay(mut node: TcpStream, mut server: TcpStream, is_deaf: Arc<AtomicBool>) {
    let (mut from_node, mut to_node) = node.split();
    let (mut from_server, mut to_server) = server.split();
    let answers = async {
        let mut buffer = [0; 8192];
        while let Ok(length @ 1..) = from_server.read(&mut buffer).await {
            if is_deaf.load(Ordering::SeqCst) {
                std::future::pending::<()>().await;
            }
            let _ = to_node.write_all(&buffer[..length]).await;
        }
    };
    let _ = tokio::join!(tokio::io::copy(&mut from_node, &mut to_server), answers);
}

async fn hears(listener: &Postgres, speaker: &Postgres) {
    let mut ear = listener.subscribe("t");
    eventually(async || {
        speaker.publish("t", "anyone?".into());
        ear.next().now_or_never().is_some()
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn what_was_acknowledged_outlasts_a_crash_and_the_nodes_carry_on() {
    let Some(mut server) = own_server() else { return };
    server.configure("synchronous_commit = off\nwal_writer_delay = 10s").unwrap();
    block_in_place(|| server.restart()).unwrap();
    let schema = Schema::at(&server.url());
    let a = schema.open().await;
    let b = schema.open().await;
    let read_on_every_connection = async || {
        for blob in join_all((0..30).map(|_| a.blob("k"))).await {
            assert_eq!(blob.unwrap().unwrap(), "kept");
        }
    };
    a.put_blob("k", "kept".into(), None).await.unwrap();
    read_on_every_connection().await;

    block_in_place(|| server.kill()).unwrap();
    let error = b.put_blob("k", "lost".into(), None).await.unwrap_err();
    assert!(matches!(error, StoreError::Unavailable(_)));
    let password = schema.url.split([':', '@']).nth(2).unwrap();
    assert!(!format!("{error} {error:?} {b:?}").contains(password));
    let mut ear = a.subscribe("local");
    a.publish("local", "still here".into());
    assert_eq!(ear.next().now_or_never().unwrap().unwrap(), "still here");

    for _ in ["after the crash", "after a restart in good order"] {
        block_in_place(|| server.restart()).unwrap();
        read_on_every_connection().await;
        hears(&a, &b).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_cut_off_in_mid_commit_fails_its_calls_holds_nobody_up_and_recovers() {
    let Some(server) = own_server() else { return };
    let schema = Schema::at(&server.url());
    let proxy = Proxy::to(&server.url()).await;
    let other = schema.open().await;
    let far = Schema { url: proxy.url.clone(), name: schema.name.clone() };
    let options = far.options().timeout(Duration::from_secs(3)).pool_size(1.try_into().unwrap());
    let node = options.open().await.unwrap();
    let [first, second, third] = ["1", "2", "3"].map(|id| queued("s", id));
    put_runs(&node, vec![first.clone()], vec![]).await.unwrap();
    let state = other.snapshot(&first.session).await.unwrap();
    let mut draft = SessionDraft::new(first.session.clone(), state.session, state.now);
    draft.entry_mut();
    let mut commit = Commit::new(draft.into_write());
    commit.new_runs.push(second.clone());
    // Just used, the connection is not tried out first.
    node.blob("k").await.unwrap();

    proxy.is_deaf.store(true, Ordering::SeqCst);
    let (cut_off, ()) = tokio::join!(node.commit(commit), async {
        eventually(async || other.run(second.key()).await.unwrap().is_some()).await;
        put_runs(&other, vec![third], vec![]).await.unwrap();
    });
    assert!(matches!(cut_off, Err(WriteError::Store(StoreError::Unavailable(_)))), "{cut_off:?}");
    for result in join_all((0..5).map(|_| node.blob("k"))).await {
        assert!(matches!(result, Err(StoreError::Unavailable(_))));
    }
    // Costs the bus its connection too.
    node.publish("unheard", "x".into());

    proxy.is_deaf.store(false, Ordering::SeqCst);
    assert_eq!(node.snapshot(&first.session).await.unwrap().runs.len(), 3);
    hears(&node, &other).await;
}

#[tokio::test]
async fn a_write_that_waits_too_long_for_a_lock_fails_and_does_not_land_later() {
    let Some(schema) = Schema::fresh() else { return };
    let store = schema.options().timeout(Duration::from_secs(3)).open().await.unwrap();
    let client = schema.client().await;
    client.batch_execute("BEGIN; INSERT INTO blobs VALUES ('k', NULL, '')").await.unwrap();
    assert!(matches!(store.put_blob("k", "x".into(), None).await, Err(StoreError::Unavailable(_))));
    client.batch_execute("ROLLBACK; BEGIN; LOCK blobs; COMMIT").await.unwrap();
    assert_eq!(store.blob("k").await.unwrap(), None);
}
