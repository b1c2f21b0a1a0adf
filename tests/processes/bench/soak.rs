//! A long mixed load, to show whatever piles up.

use std::time::Duration;

use cheliped::wire::*;
use futures::future::join_all;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{interval, sleep};

use super::Gateway;
use super::line::{fresh_key, say};
use crate::client::TOKEN;
use crate::outside::Outside;
use crate::setting;

const JOBS: usize = 10;
const CLIENTS: usize = 8;
const PAUSE: Duration = Duration::from_millis(250);

/// Each round is a new connection and a new session.
async fn client(gateway: &Gateway) {
    loop {
        let (mut line, session) = (gateway.line().await, fresh_key());
        for text in ["hello", "slow", "a-deed"] {
            line.turn(&session, text).await;
        }
        line.call(ChatHistoryParams::new(&session)).await;
        line.call(say(&session, "never")).await;
        sleep(PAUSE).await;
        line.call(ChatAbortParams::new(&session)).await;
        // It leaves in the middle of this one, without a word.
        line.call(say(&session, "slow")).await;
        drop(line);
        sleep(PAUSE).await;
    }
}

async fn chats(outside: &Outside) {
    for id in 1.. {
        outside.write(id, 100 + id % 50, "hello");
        sleep(2 * PAUSE).await;
    }
}

async fn metrics(port: u16) -> String {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
    let request = format!("GET /metrics HTTP/1.0\r\nAuthorization: Bearer {TOKEN}\r\n\r\n");
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut text = String::new();
    stream.read_to_string(&mut text).await.unwrap();
    text
}

/// Of the metrics whose names and labels contain `part`.
fn sum(metrics: &str, part: &str) -> u64 {
    let lines = metrics.lines().filter(|line| line.starts_with("cheliped_") && line.contains(part));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "cargo xtask bench soak"]
async fn memory_tasks_and_descriptors() {
    let minutes: usize = setting("CHELIPED_LENGTH").parse().unwrap();
    let (outside, folder) = (Outside::start().await, tempfile::tempdir().unwrap());
    let heartbeat = json!({ "every": "15s", "target": "telegram", "to": "1" });
    let settings = json!({
        "agents": { "defaults": { "model": "mock/main", "maxConcurrent": 32, "heartbeat": heartbeat } },
        "session": { "dmScope": "per-peer" },
        "channels": outside.channels(),
        "tools": { "web": { "fetch": { "ssrfPolicy": { "allowedHostnames": ["127.0.0.1"] } } } },
    });
    let gateway = Gateway::start(folder.path(), &outside, settings).await;
    for number in 0..JOBS {
        let chat = CronDelivery::new(CronDeliveryMode::Announce).channel("telegram".to_owned());
        let job = CronAddParams::new("tick", CronEvery::new(2000_u64), CronAgentTurn::new("tick"));
        gateway.line().await.call(job.delivery(chat.to((10 + number).to_string()))).await;
    }

    let watch = async {
        println!("| Minute | Runs so far | Resident MiB | Tasks | File descriptors |");
        let mut seconds = interval(Duration::from_secs(1));
        for minute in 1..=minutes {
            // The most that each minute saw.
            let (mut runs, mut memory, mut tasks, mut descriptors) = (0, 0.0, 0, 0);
            for _ in 0..60 {
                seconds.tick().await;
                let metrics = metrics(gateway.port).await;
                runs = sum(&metrics, "runs_total");
                memory = gateway.process.memory_mib("VmRSS").max(memory);
                tasks = sum(&metrics, "runtime_tasks").max(tasks);
                descriptors = gateway.process.descriptors().max(descriptors);
            }
            println!("| {minute} | {runs} | {memory:.1} | {tasks} | {descriptors} |");
        }
    };
    let load =
        async { tokio::join!(join_all((0..CLIENTS).map(|_| client(&gateway))), chats(&outside)) };
    tokio::select! {
        () = watch => {}
        _ = load => panic!("the load has ended"),
    }
    let metrics = metrics(gateway.port).await;
    for part in ["\"cron\"", "\"heartbeat\"", "\"aborted\"", "\"sent\"", "tool_calls_total"] {
        println!("{part}: {}", sum(&metrics, part));
        assert!(sum(&metrics, part) > 0, "the load had no {part}");
    }
    assert_eq!(sum(&metrics, "\"error\""), 0, "{metrics}");
}
