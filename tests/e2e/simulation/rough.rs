//! What befalls a whole machine: jumps of its clock, freezes, reloads, outages and a full disk.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use cheliped::admission::{RunQuery, RunStore};
use cheliped::delivery::InboundError;
use fastrand::Rng;
use tokio::time::{advance, sleep, timeout};

use super::cluster::Cluster;
use crate::world::{pass, secs};

const BLOWS: usize = 8;
/// For how long work may go on after the last blow. A clock that went back would need far longer.
const AFTERMATH: Duration = Duration::from_hours(1);

/// Does `work` under blows, and checks that it, and all that it has left open, ends soon after them.
pub(super) async fn befall<T>(
    cluster: &Arc<Cluster>,
    seed: u64,
    work: impl Future<Output = T>,
) -> T {
    let all = async {
        let result = work.await;
        while !cluster.disk.list_runs(RunQuery::open(1)).await.unwrap().is_empty() {
            pass(10).await;
        }
        result
    };
    let mut all = std::pin::pin!(futures::future::maybe_done(all));
    tokio::select! {
        biased;
        () = strike(cluster, Rng::with_seed(seed ^ 9)) => {}
        () = async { all.as_mut().await; std::future::pending().await } => {}
    }
    timeout(AFTERMATH, all.as_mut())
        .await
        .expect("work is still open an hour after the faults have stopped");
    all.take_output().unwrap()
}

async fn strike(cluster: &Arc<Cluster>, mut rng: Rng) {
    for _ in 0..BLOWS {
        sleep(Duration::from_millis(rng.u64(..40_000))).await;
        let spell = secs(rng.u64(5..150));
        match rng.u8(..7) {
            0 => cluster.clock.set_back(secs(rng.u64(2..72) * 3600)),
            // Less than a day in all, after which ended runs would be pruned before the audit.
            1 => cluster.clock.advance(secs(rng.u64(60..7200))),
            2 => advance(secs(rng.u64(60..3600))).await,
            3 => cluster.reload().await,
            4 => {
                cluster.channel.set_outage(Some(InboundError::Failed("offline".into())));
                sleep(spell).await;
                cluster.channel.set_outage(None);
            }
            kind => {
                let fault = if kind == 5 { &cluster.is_model_down } else { &cluster.is_full };
                fault.store(true, Ordering::SeqCst);
                sleep(spell).await;
                fault.store(false, Ordering::SeqCst);
            }
        }
    }
}
