//! Matrix and email against real servers.

mod email;
mod homeserver;
mod matrix;
mod post_office;
mod relay;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use cheliped::wire::{ChannelsStatusParams, OutboxListParams, OutboxRow};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

use crate::client::Client;
use crate::outside::Outside;
use crate::process::Process;

const MESSAGES: usize = 200;
const KILLS: usize = 20;

async fn until<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let wait = async {
        loop {
            match probe().await {
                Some(found) => break found,
                None => sleep(Duration::from_millis(100)).await,
            }
        }
    };
    timeout(Duration::from_mins(2), wait)
        .await
        .unwrap_or_else(|_| panic!("waited in vain for {what}"))
}

/// The real binary with one channel, and a model that answers `re <text>`.
struct Gateway {
    process: Process,
    client: Client,
    _outside: Arc<Outside>,
    folder: TempDir,
}

impl Gateway {
    async fn start(channels: Value, variables: &[(&str, &str)]) -> Self {
        let (outside, folder) = (Outside::start().await, tempfile::tempdir().unwrap());
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        // Each message is to get an answer of its own.
        let settings = json!({ "channels": channels, "messages": { "queue": { "mode": "followup", "debounceMs": 0 } } });
        let process =
            Process::start(folder.path(), &outside.config(port, settings), &["gateway"], variables);
        let mut gateway = Self { process, client: Client::new(&[port]), _outside: outside, folder };
        gateway.connected().await;
        gateway
    }

    async fn connected(&mut self) {
        until("the channel to connect", async || {
            let status = self.client.insist(0, ChannelsStatusParams::new()).await;
            json!(status).to_string().contains(r#""connected":true"#).then_some(())
        })
        .await;
    }

    async fn outbox(&mut self) -> Vec<OutboxRow> {
        self.client.insist(0, OutboxListParams::new().limit(1000_usize)).await
    }

    /// Has `write` write each of the questions while the gateway is killed again and again, and checks
    /// that each is among the `answers` once, or is listed as unknown. Returns how many are listed.
    async fn weather_kills(
        &mut self,
        write: impl AsyncFn(usize, &str),
        answers: impl AsyncFn() -> Vec<String>,
    ) -> usize {
        let mut rng = fastrand::Rng::with_seed(7);
        let question = |number: usize| format!("question {number} slow");
        for round in 0..KILLS {
            let writing = async {
                for number in round * MESSAGES / KILLS..(round + 1) * MESSAGES / KILLS {
                    write(number, &question(number)).await;
                }
            };
            let killing = async {
                sleep(Duration::from_millis(rng.u64(450..1200))).await;
                self.process.kill();
                self.process.restart();
                self.connected().await;
            };
            tokio::join!(writing, killing);
        }

        let (counts, listed) = until("every answer", async || {
            let listed = self.outbox().await;
            let mut counts = BTreeMap::<String, usize>::new();
            answers().await.into_iter().for_each(|text| *counts.entry(text).or_default() += 1);
            let is_settled = |number| {
                let answer = format!("re {}", question(number));
                counts.contains_key(&answer) || listed.iter().any(|row| row.preview == answer)
            };
            let is_over = (0..MESSAGES).all(is_settled)
                && listed.iter().all(|row| !["pending", "sending"].contains(&&*row.state));
            is_over.then_some((counts, listed))
        })
        .await;
        assert!(listed.iter().all(|row| row.state == "unknown"), "{listed:?}");
        let doubled = Vec::from_iter(
            counts.iter().filter(|(text, count)| text.starts_with("re ") && **count > 1),
        );
        assert_eq!(doubled, []);
        let answered = counts.keys().filter(|text| text.starts_with("re ")).count();
        println!(
            "{MESSAGES} messages, {KILLS} kills: {answered} answered once, {} listed as unknown",
            listed.len()
        );
        listed.len()
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "{}",
                std::fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
            );
        }
    }
}
