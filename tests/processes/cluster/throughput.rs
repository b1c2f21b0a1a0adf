//! A benchmark: what one, two and three nodes do on this machine, with a model that answers at once.

use cheliped::wire::*;
use futures::future::join_all;
use serde_json::json;
use tokio::time::Instant;

use super::rig::{Rig, WORKER_TOKEN};
use crate::client::Client;
use crate::process::Process;

const SESSIONS: usize = 32;
const TURNS_EACH: usize = 60;

/// Of the gateways and the workers, on Linux.
fn cpu_ms(rig: &Rig) -> u64 {
    rig.gateways.iter().chain(&rig.workers).map(Process::cpu_ms).sum()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "cargo xtask cluster bench"]
async fn turns_per_second() {
    println!("| Gateways | Workers | Turns a second | CPU ms a turn |");
    for (gateways, workers) in [(1, 0), (2, 0), (3, 0), (3, 2)] {
        let settings =
            if workers > 0 { json!({ "workers": { "token": WORKER_TOKEN } }) } else { json!({}) };
        let rig = Rig::start(gateways, workers, |_| settings.clone()).await;
        let (cpu_before, started) = (cpu_ms(&rig), Instant::now());
        let converse = async |number: usize| {
            let mut client = Client::new(&rig.ports);
            for turn in 0..TURNS_EACH {
                let id = format!("c{number}-t{turn}");
                client
                    .insist(number, AgentParams::new(&id, &id).session_key(format!("c{number}")))
                    .await;
                assert_eq!(
                    client.insist(number, AgentWaitParams::new(id)).await.status,
                    RunStatus::Ok
                );
            }
        };
        join_all((0..SESSIONS).map(converse)).await;
        let (turns, seconds, cpu) = (
            (SESSIONS * TURNS_EACH) as f64,
            started.elapsed().as_secs_f64(),
            cpu_ms(&rig) - cpu_before,
        );
        println!("| {gateways} | {workers} | {:.0} | {:.1} |", turns / seconds, cpu as f64 / turns);
    }
}
