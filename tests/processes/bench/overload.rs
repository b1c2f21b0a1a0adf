//! Floods of requests that the model never answers, while an operator asks for health and aborts.

use std::time::Duration;

use cheliped::wire::{ChatAbortParams, HealthParams};
use futures::future::join_all;
use serde_json::json;
use tokio::time::sleep;

use super::line::{fresh_key, say};
use super::{Gateway, median, median_ms, time_ms};
use crate::outside::Outside;

const CLIENTS: usize = 4;
const WAVES: usize = 3;

fn spread(times: Vec<f64>) -> String {
    let slowest = times.iter().copied().fold(0.0, f64::max);
    format!("{:.1}, {slowest:.0}", median(times))
}

/// Sends `count` messages without waiting for any answer, each to a session of its own.
async fn flood(gateway: &Gateway, count: usize, text: &str) -> usize {
    let mut clients = Vec::new();
    for _ in 0..CLIENTS {
        let (mut line, text) = (gateway.line().await, text.to_owned());
        let requests = (0..count / CLIENTS).map(move |_| say(&fresh_key(), &text));
        clients.push(tokio::spawn(async move { line.pour(count, requests).await }));
    }
    join_all(clients).await.into_iter().map(Result::unwrap).sum()
}

// A thread for each client, so that making their requests does not delay the operator's answers.
#[tokio::test(flavor = "multi_thread", worker_threads = 6)]
#[ignore = "cargo xtask bench"]
async fn floods() {
    println!(
        "| Flood | Accepted | Peak MiB | `health` ms: median, slowest | `chat.abort` ms | A refusal afterwards, ms |"
    );
    for (count, kib) in [(40_000, 1), (2000, 256)] {
        let (outside, folder) = (Outside::start().await, tempfile::tempdir().unwrap());
        let gateway = Gateway::start(folder.path(), &outside, json!({})).await;
        let (mut operator, text) = (gateway.line().await, "word ".repeat(kib * 1024 / 5) + "never");
        for wave in 0..WAVES {
            operator.call(say(&format!("victim-{wave}"), "never")).await;
        }
        for wave in 0..WAVES {
            let (mut healths, mut aborts) = (Vec::new(), Vec::new());
            let mut prober = gateway.line().await;
            let probe = async {
                loop {
                    sleep(Duration::from_millis(50)).await;
                    healths.push(time_ms(prober.call(HealthParams::new())).await);
                    let abort = ChatAbortParams::new(format!("victim-{wave}"));
                    aborts.push(time_ms(prober.call(abort)).await);
                }
            };
            let accepted = tokio::select! {
                accepted = flood(&gateway, count, &text) => accepted,
                never = probe => never,
            };
            let mut late = gateway.line().await;
            while late.is_accepted(say(&fresh_key(), &text)).await {}
            let refused = async || assert!(!late.is_accepted(say(&fresh_key(), "never")).await);
            println!(
                "| {count} of {kib} KiB, wave {} | {accepted} | {:.0} | {} | {} | {:.1} |",
                wave + 1,
                gateway.process.memory_mib("VmHWM"),
                spread(healths),
                spread(aborts),
                median_ms(41, refused).await,
            );
        }
    }
}
