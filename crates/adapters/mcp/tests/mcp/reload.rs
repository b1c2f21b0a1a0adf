//! A reload keeps the servers whose settings have not changed.

use std::sync::Arc;

use cheliped_mcp::{McpConfig, McpServer, SecretsKey};
use cheliped_store::MemoryRecords;
use cheliped_worker::LoginStep::{Check, Start};
use cheliped_worker::{ToolSource, Worker};

use crate::authority::{self, Params};
use crate::faults::faulty;
use crate::login::{config, log_in};
use crate::storage::key;
use crate::support::{context, problem, server, step, text, until};

async fn start(servers: &[&McpServer], predecessor: &Worker) -> Worker {
    let mut worker = Worker::default();
    servers.iter().for_each(|&server| worker.add_plugin(server.clone()));
    worker.succeed(predecessor);
    worker.start().await;
    worker
}

fn named(name: &str, config: McpConfig) -> McpServer {
    McpServer::new(name, config).unwrap()
}

async fn pid(server: &McpServer) -> String {
    until(async || server.toolset(&context()).await.problem.is_none()).await;
    text(server, "pid").await.unwrap()
}

async fn is_stopped(server: &McpServer) -> bool {
    text(server, "pid").await.is_err_and(|error| error.contains("stopped"))
}

#[tokio::test]
async fn only_changed_and_removed_servers_stop_with_the_old_worker() {
    let [same, changed, removed] = ["same", "changed", "removed"].map(|it| named(it, faulty("")));
    let old = start(&[&same, &changed, &removed], &Worker::default()).await;
    let pids = [pid(&same).await, pid(&changed).await, pid(&removed).await];

    let new_same = named("same", faulty(""));
    let new_changed = named("changed", faulty("other"));
    let new = start(&[&new_same, &new_changed], &old).await;
    assert!(!pids.contains(&pid(&new_changed).await));
    assert_eq!([pid(&same).await, pid(&changed).await, pid(&removed).await], pids);

    old.stop().await;
    assert!(is_stopped(&changed).await && is_stopped(&removed).await);
    // A background command of an old turn may still call through the old plugin.
    assert_eq!(pid(&same).await, pids[0]);
    drop((old, same));
    assert_eq!(pid(&new_same).await, pids[0]);

    new.stop().await;
    assert!(is_stopped(&new_same).await && is_stopped(&new_changed).await);
}

#[tokio::test]
async fn an_abandoned_reload_leaves_the_server_with_the_old_worker() {
    let first = server(faulty(""));
    let old = start(&[&first], &Worker::default()).await;
    let before = pid(&first).await;
    drop(start(&[&server(faulty(""))], &old).await);
    start(&[&server(faulty(""))], &old).await.stop().await;
    assert_eq!(pid(&first).await, before);
    old.stop().await;
    assert!(is_stopped(&first).await);

    let late = server(faulty(""));
    let _worker = start(&[&late], &old).await;
    assert_ne!(pid(&late).await, before);
}

#[tokio::test]
async fn an_unfinished_login_goes_on_and_its_tokens_stay_hidden() {
    let authority = authority::start().await;
    let first = server(config(&authority));
    let old = start(&[&first], &Worker::default()).await;
    step(&first, Start).await.unwrap();

    let second = server(config(&authority));
    let _new = start(&[&second], &old).await;
    old.stop().await;
    authority.lock().approved = Some(Params::new());
    until(async || step(&second, Check).await.is_ok()).await;
    assert_eq!(text(&second, "whoami").await.unwrap(), "Bearer [hidden]");
}

#[tokio::test]
async fn a_login_is_not_taken_over_under_another_key_or_store() {
    let authority = authority::start().await;
    let records = Arc::new(MemoryRecords::default());
    let first = server(config(&authority)).records(records.clone()).secrets_key(key());
    let old = start(&[&first], &Worker::default()).await;
    log_in(&first, &authority).await;

    let other_key = SecretsKey::new(&"other".repeat(8)).unwrap();
    for (records, key) in [(records, other_key), (Arc::default(), key())] {
        let next = server(config(&authority)).records(records).secrets_key(key);
        let _new = start(&[&next], &old).await;
        problem(&next, "has to log in").await;
    }
}
