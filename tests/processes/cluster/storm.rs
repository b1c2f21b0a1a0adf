//! Turns, a job and a chat, through every kind of failure.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use cheliped::wire::*;
use futures::future::join_all;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::audit;
use super::rig::{Rig, WORKER_TOKEN};
use crate::client::Client;
use crate::setting;

pub(crate) const CLIENTS: usize = 16;
pub(crate) const CHATS: usize = 4;
const LEASE: Duration = Duration::from_secs(4);

/// A turn that a gateway has acknowledged, and what its waiter was told.
pub(crate) struct Turn {
    pub(crate) text: String,
    pub(crate) told: RunStatus,
}

/// Each turn goes to one node, is repeated at the next, and is waited for at the third.
async fn converse(ports: &[u16], number: usize, turns: usize, done: &AtomicUsize) -> Vec<Turn> {
    let (mut client, mut log) = (Client::new(ports), Vec::new());
    for turn in 0..turns {
        let (node, kind) =
            (number + turn, ["deed", "plain", "plain", "slow", "plain"][(number + turn) % 5]);
        let text = format!("c{number}-t{turn}-{kind}");
        let request = AgentParams::new(&text, &text).session_key(format!("c{number}"));
        for node in [node, node + 1] {
            assert_eq!(client.insist(node, request.clone()).await.run_id, text);
        }
        let (wait, mut node) = (AgentWaitParams::new(&text).timeout_ms(2000), node + 2);
        let told = loop {
            let result = client.insist(node, wait.clone()).await;
            if result.ended_at.is_some() {
                break result.status;
            }
            node += 1;
            assert!(node < number + turn + 100, "guarantee 4: {text} does not end");
        };
        log.push(Turn { text, told });
        done.fetch_add(1, Ordering::SeqCst);
    }
    log
}

async fn strike(rig: &mut Rig, round: usize) {
    let pause = Duration::from_secs(1);
    match (round % 4, round / 4) {
        (0, nth) => {
            rig.gateways[nth % 3].kill();
            sleep(pause).await;
            rig.gateways[nth % 3].restart();
        }
        (1, nth) => {
            rig.workers[nth % 2].kill();
            sleep(pause).await;
            rig.workers[nth % 2].restart();
        }
        (2, nth) => {
            rig.gateways[(nth + 1) % 3].signal("STOP");
            sleep(2 * LEASE).await;
            rig.gateways[(nth + 1) % 3].signal("CONT");
        }
        (_, nth) => {
            let mut client = Client::new(&rig.ports);
            client.ask(0, StatusParams::new()).await.unwrap().unwrap();
            tokio::task::block_in_place(|| rig.database.kill()).unwrap();
            let refusal = client
                .ask(
                    0,
                    AgentParams::new("lost", format!("while-down-{nth}"))
                        .session_key("down".to_owned()),
                )
                .await;
            assert_eq!(refusal.unwrap().unwrap_err().retryable, Some(true), "guarantee 1");
            sleep(pause).await;
            tokio::task::block_in_place(|| rig.database.restart()).unwrap();
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "cargo xtask cluster"]
async fn every_guarantee_holds() {
    let each = setting("CHELIPED_LENGTH").parse::<usize>().unwrap().div_ceil(CLIENTS);
    let (turns, strikes) = (each * CLIENTS, (each / 8).clamp(4, 12));
    let mut rig = Rig::start(3, 2, |outside| {
        json!({
            "cluster": { "leaseSeconds": LEASE.as_secs() },
            "workers": { "token": WORKER_TOKEN, "statusSeconds": 1 },
            "session": { "dmScope": "per-peer" },
            "messages": { "queue": { "mode": "followup", "debounceMs": 0, "cap": 100 }, "inbound": { "debounceMs": 0 } },
            "channels": outside.channels(),
        })
    })
    .await;
    let (ports, outside, done, started) =
        (rig.ports.clone(), rig.outside.clone(), AtomicUsize::new(0), Instant::now());
    let job = CronAddParams::new("tick", CronEvery::new(1000_u64), CronAgentTurn::new("tick"));
    let mut operator = Client::new(&ports);
    let job = operator.insist(0, job.delivery(CronDelivery::new(CronDeliveryMode::None))).await.id;

    let reach = async |count: usize| {
        while done.load(Ordering::SeqCst) < count {
            sleep(Duration::from_millis(20)).await;
        }
    };
    let weather = async {
        for round in 0..strikes {
            reach((round + 1) * turns / (strikes + 1)).await;
            strike(&mut rig, round).await;
        }
    };
    let chat = async {
        for id in 1..=turns / 10 {
            outside.write(id, 100 + id % CHATS, &format!("m{id}"));
            reach(id * 10).await;
        }
    };
    let (logs, (), ()) = tokio::join!(
        join_all((0..CLIENTS).map(|number| converse(&ports, number, each, &done))),
        weather,
        chat
    );
    operator.insist(0, CronUpdateParams::new(&job, CronPatch::new().enabled(false))).await;
    println!("{turns} turns and {strikes} failures took {:.0?}", started.elapsed());
    audit::check(&rig, &logs, turns / 10, &job).await;
}
