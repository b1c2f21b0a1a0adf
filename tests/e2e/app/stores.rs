//! One story through two nodes and a remote worker, on the real stores.

use std::io::Write;

use cheliped::app::History;
use cheliped::gateway::Store;
use cheliped::postgres::PostgresOptions;
use cheliped::sqlite::Sqlite;
use cheliped::store::{Bus, MemoryBus, SystemClock, Version};
use cheliped::tools::Files;
use cheliped::worker::ModelInfo;
use cheliped_testkit::ScriptedModel;
use xtask::postgres::TEST_URL;

use super::agents::Personal;
use super::erase::{fill, lines};
use super::*;
use crate::cluster::workers::{Machine, TOKEN};
use crate::erase::rig::contents;

async fn story(nodes: [(Arc<dyn Store>, Arc<dyn Bus>); 2], workspace: &std::path::Path) {
    let mut parts = parts(json!({ "agents": { "defaults": { "workspace": workspace } } }));
    parts.config.workers = from(json!({ "token": TOKEN }));
    let own = ScriptedModel::new(|request| match request.output_schema {
        Some(_) => Reply::text(r#"{"value":7}"#),
        None => at_once(request),
    });
    let (own, desk) = (own.models([ModelInfo::new("private")]), Desk::default());
    let mut gateways = Vec::new();
    for (store, bus) in nodes {
        let own = own.clone();
        let source = move |_| {
            let agent =
                AgentDefinition::new().provider("own", own.clone()).tool_source("crm", Personal);
            async { Ok(Some(agent)) }
        };
        let builder = parts.builder().shared_store(store).bus(bus).clock(Arc::new(SystemClock));
        let builder = builder.agents(source).gateway_tools().plugin(Files::default());
        gateways.push(desk.add_tools(builder).start().await.unwrap());
    }
    let _worker = Machine::on("worker", gateways.clone());
    let [here, there] = [0, 1].map(|node| gateways[node].user("acme", "ann"));

    let listed =
        json!([["context", {}], ["crm__ann", {}], ["look", {}], ["look", {}], ["wire", {}]]);
    let run =
        here.conversation("a").send(Input::text(calls(listed)).context(&["pro"])).await.unwrap();
    let asked = read_until(&mut run.events(), |it| matches!(it, RunEvent::ApprovalNeeded(_))).await;
    let run = there.run(run.id()).await.unwrap();
    let mut events = run.events_after(asked.last().unwrap().cursor.as_str()).unwrap();
    there.approve(&there.approvals().await.unwrap()[0].id, Reviewer::new("sam")).await.unwrap();
    read_until(&mut events, |it| matches!(it, RunEvent::CallDeferred(_))).await;
    gateways[0].resolve(&desk.keys()[2], "sent").await.unwrap();
    read_until(&mut events, is_end).await;
    assert_eq!(run.reply().await.unwrap(), "ann has pro\nann ran\ntook 0\ntook 0\nsent");
    assert_eq!(there.conversation("b").ask::<u8>("How many?").await.unwrap(), 7);
    assert!(parts.model.requests().is_empty());

    let fork = here.conversation("b").fork(1, "c").await.unwrap();
    fork.append(History::new().user("more").assistant("yes")).await.unwrap();
    fork.edit(2, "less").await.unwrap().reply().await.unwrap();
    assert_eq!(said(&there.conversation("c")).await[2..], ["less", "re less"]);
    assert_eq!(there.conversations(None, 9).await.unwrap().items.len(), 3);

    let bob = gateways[1].user("acme", "bob");
    fill(&bob, "xyzzy-bob").await;
    assert!(lines(bob.export()).await.iter().any(|line| line["type"] == "file"));
    gateways[0].user("acme", "bob").erase().await.unwrap();
    assert!(!contents(workspace).contains("xyzzy"));
    assert_eq!(bob.conversations(None, 9).await.unwrap().items, []);
    assert_eq!(here.conversations(None, 9).await.unwrap().items.len(), 3);
}

#[tokio::test]
async fn on_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    let store: Arc<dyn Store> =
        Arc::new(Sqlite::open(folder.path().join("state.db")).await.unwrap());
    let bus: Arc<dyn Bus> = Arc::new(MemoryBus::default());
    story([(store.clone(), bus.clone()), (store, bus)], &folder.path().join("work")).await;
    assert!(!contents(folder.path()).contains("xyzzy"));
}

#[tokio::test]
async fn on_postgres() {
    let Ok(url) = std::env::var(TEST_URL) else {
        // Not `eprintln!`, which the harness hides.
        let line =
            "SKIPPED, NOT PASSED: the API for applications on PostgreSQL; use `cargo xtask test`";
        return writeln!(std::io::stderr(), "{line}").unwrap();
    };
    let schema = format!("test_{:x}", i64::from(Version::fresh()));
    let node = async || {
        let options =
            PostgresOptions::new(&url).unwrap().schema(&schema).unwrap().timeout(secs(60));
        let store = options.open().await.unwrap();
        (Arc::new(store.clone()) as Arc<dyn Store>, Arc::new(store) as Arc<dyn Bus>)
    };
    story([node().await, node().await], tempfile::tempdir().unwrap().path()).await;
}
