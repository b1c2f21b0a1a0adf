//! Benchmarks of one gateway. They print their figures, and fail only on a wrong answer.

mod disk;
mod growth;
mod line;
mod overload;
mod soak;
mod tenants;

use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::time::sleep;

use self::line::Line;
use crate::client::connect;
use crate::outside::Outside;
use crate::process::Process;

struct Gateway {
    process: Process,
    port: u16,
}

impl Gateway {
    /// Returns once a client has logged in.
    async fn start(folder: &Path, outside: &Outside, settings: Value) -> Self {
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let process = Process::start(folder, &outside.config(port, settings), &["gateway"], &[]);
        for _ in 0..20_000 {
            if connect(port).await.is_some() {
                return Self { process, port };
            }
            sleep(Duration::from_micros(200)).await;
        }
        panic!("{}", std::fs::read_to_string(folder.join("log")).unwrap())
    }

    async fn line(&self) -> Line {
        Line::open(self.port).await
    }
}

async fn time_ms(work: impl Future) -> f64 {
    let started = Instant::now();
    work.await;
    started.elapsed().as_secs_f64() * 1e3
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

async fn median_ms(rounds: usize, mut work: impl AsyncFnMut()) -> f64 {
    let mut times = Vec::new();
    for _ in 0..rounds {
        times.push(time_ms(work()).await);
    }
    median(times)
}
