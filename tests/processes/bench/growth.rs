//! What the common requests cost as a store fills up, on SQLite and on PostgreSQL.

use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use cheliped::delivery::{Delivery, DeliveryState, Outbox};
use cheliped::protocol::{AssistantMessage, Message, ReplyPayload, Route, UserMessage};
use cheliped::sessions::{AgentId, Audience, SessionDraft, SessionKey, SessionStore};
use cheliped::sqlite::Sqlite;
use cheliped::store::{Clock, SystemClock};
use cheliped::wire::*;
use serde_json::{Value, json};
use tokio::time::sleep;
use xtask::postgres::{Programs, Server};

use super::line::{fresh_key, say};
use super::{Gateway, median, median_ms, time_ms};
use crate::outside::Outside;
use crate::process::Process;

/// How many sessions, entries of one transcript, jobs and outbox rows there are, of each.
const SIZES: [usize; 3] = [0, 10_000, 100_000];
const DAY: Duration = Duration::from_hours(24);

type Column = Vec<(&'static str, f64)>;

/// Sessions, each with an ended run, and jobs come by the wire.
async fn fill(folder: &Path, outside: &Outside, numbers: Range<usize>) {
    let gateway = Gateway::start(folder, outside, json!({})).await;
    let sessions = numbers.clone().map(|number| say(&format!("s{number}"), "/status"));
    let jobs = numbers.clone().map(|number| {
        let every = CronEvery::new(DAY.as_millis() as u64 + number as u64);
        CronAddParams::new(format!("job {number}"), every, CronAgentTurn::new("tick"))
    });
    assert_eq!(gateway.line().await.pour(256, sessions).await, numbers.len());
    assert_eq!(gateway.line().await.pour(256, jobs).await, numbers.len());
    drop(gateway);

    let (store, now) = (Sqlite::open(folder.join("state.db")).await.unwrap(), SystemClock.now());
    let key = SessionKey::new(&AgentId::new("main"), "long").unwrap();
    let mut long = SessionDraft::new(key.clone(), store.session(&key).await.unwrap(), now);
    long.entry_mut();
    for number in numbers.clone() {
        let text = format!("{number}: {}", "word ".repeat(40));
        let message = match number % 2 {
            0 => Message::User(UserMessage::new(text)),
            _ => Message::Assistant(AssistantMessage::from_text(text)),
        };
        long.append(None, Audience::All, message);
    }
    store.write_session(long.into_write()).await.unwrap();
    // Half have failed, and half are a backlog for 5,000 chats whose next try is far off.
    let deliveries = numbers.map(|number| {
        let route = Route::new("telegram").to((1000 + number / 2 % 5000).to_string());
        let mut row = Delivery::pending(fresh_key(), route, ReplyPayload::new("hello"), now);
        row.due_at = now + DAY;
        row.state = [DeliveryState::Pending, DeliveryState::Failed][number % 2];
        row
    });
    store.enqueue(deliveries.collect()).await.unwrap();
    store.close().await;
}

async fn measure(folder: &Path, outside: &Outside, mut settings: Value, size: usize) -> Column {
    settings["channels"] = outside.channels();
    let mut starts = Vec::new();
    for _ in 0..9 {
        let mut started = None;
        let start =
            async { started = Some(Gateway::start(folder, outside, settings.clone()).await) };
        starts.push(time_ms(start).await);
    }
    let mut column = vec![("Start to hello-ok", median(starts))];
    let gateway = Gateway::start(folder, outside, settings).await;
    let mut line = gateway.line().await;
    let long_reply = format!("lines {}", size / 10);
    let page = |offset| ChatHistoryParams::new("long").limit(100).offset(offset as u64);
    macro_rules! rows {
        ($($name:literal => $work:expr,)*) => {
            $(column.push(($name, median_ms(41, async || $work.await).await));)*
        };
    }
    rows! {
        "A turn in a new session" => line.turn(&fresh_key(), "hello"),
        "A turn in the long session" => line.turn("long", "hello"),
        "`health`" => line.call(HealthParams::new()),
        "`chat.history`, the newest 100" => line.call(page(0)),
        "`chat.history`, 100 from the start" => line.call(page(size.saturating_sub(100))),
        "`sessions.list`, 100" => line.call(SessionsListParams::new().limit(100)),
        "`runs.list`, 100" => line.call(RunsListParams::new().limit(100)),
        "`cron.list`, 100" => line.call(CronListParams::new().limit(100)),
        "`outbox.list`, 100" => line.call(OutboxListParams::new().limit(100)),
        "A reply of ten times as many bytes" => line.turn(&fresh_key(), &long_reply),
    }
    let mut sends = Vec::new();
    for _ in 0..41 {
        // Longer than the pace that the Telegram adapter keeps.
        sleep(Duration::from_millis(50)).await;
        let send = SendParams::new("1", fresh_key()).channel("telegram".to_owned());
        sends.push(time_ms(line.call(send.message("hello".to_owned()))).await);
    }
    column.push(("`send` to a chat", median(sends)));
    let sessions = SessionsListParams::new().search("s99".to_owned());
    let jobs = CronListParams::new().query("job 99".to_owned());
    column.extend([
        ("A search of sessions", median_ms(5, async || line.call(sessions.clone()).await).await),
        ("A search of jobs", median_ms(5, async || line.call(jobs.clone()).await).await),
    ]);
    column
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "cargo xtask bench"]
async fn milliseconds_by_size() {
    let (outside, root) = (Outside::start().await, tempfile::tempdir().unwrap());
    let database = Server::start(&Programs::obtain().unwrap()).unwrap();
    let (own, other) = (root.path().join("sqlite"), root.path().join("postgres"));
    let (mut on_sqlite, mut on_postgres, mut filled) = (Vec::new(), Vec::new(), 0);
    for size in SIZES {
        fill(&own, &outside, std::mem::replace(&mut filled, size)..size).await;
        let store = json!({ "store": { "url": database.url(), "schema": format!("of{size}") } });
        let file = own.join("state.db");
        let copy = ["store", "copy", "--from", file.to_str().unwrap()];
        assert!(Process::start(&other, &store, &copy, &[]).succeeds());
        on_postgres.push(measure(&other, &outside, store, size).await);
        on_sqlite.push(measure(&own, &outside, json!({}), size).await);
    }
    let cells = |cells: Vec<String>| println!("| {} |", cells.join(" | "));
    let heads = ["SQLite", "PostgreSQL"].map(|store| SIZES.map(|size| format!("{store}, {size}")));
    cells([vec!["Median ms".into()], heads.concat()].concat());
    for (row, (name, _)) in on_sqlite[0].iter().enumerate() {
        let times = on_sqlite.iter().chain(&on_postgres).map(|it| format!("{:.1}", it[row].1));
        cells([name.to_string()].into_iter().chain(times).collect());
    }
}
