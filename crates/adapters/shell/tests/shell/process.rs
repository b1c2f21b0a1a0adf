use serde_json::json;

use crate::bench::{Bench, id_in, until};

async fn release(bench: &Bench, id: &str) {
    bench.process(json!({ "action": "write", "sessionId": id, "eof": true })).await.unwrap();
}

#[tokio::test]
async fn a_slow_command_moves_to_the_background_and_can_be_killed() {
    let bench = Bench::new(json!({}));
    let id = id_in(&bench.exec(json!({ "command": "sleep 90", "yieldMs": 10 })).await.unwrap());
    let act = async |action| bench.process(json!({ "action": action, "sessionId": id })).await;
    assert_eq!(act("list").await.unwrap(), format!("{id} running: sleep 90\n"));
    assert!(act("clear").await.is_err() && act("write").await.is_err());
    assert_eq!(act("kill").await.unwrap(), "(Command was stopped)");
    act("clear").await.unwrap();
    assert!(act("poll").await.is_err());
}

#[tokio::test]
async fn input_reaches_it_and_poll_drains_what_log_keeps() {
    let bench = Bench::new(json!({}));
    let id = bench.start("cat").await;
    bench
        .process(json!({ "action": "write", "sessionId": id, "data": "a\nb\nc\n" }))
        .await
        .unwrap();
    assert_eq!(bench.finish(&id).await, "a\nb\nc");
    assert_eq!(bench.finish(&id).await, "(no output)");
    let log = bench.process(json!({ "action": "log", "sessionId": id, "offset": 1, "limit": 1 }));
    assert_eq!(log.await.unwrap(), "[from offset 1 of 3 lines]\nb");
}

#[tokio::test]
async fn only_an_unseen_exit_is_announced_and_only_once() {
    let mut bench = Bench::new(json!({}));
    bench.sh("echo foreground; exit 1").await;
    bench.finish(&bench.start("cat; echo polled").await).await;
    bench
        .process(json!({ "action": "kill", "sessionId": bench.start("cat").await }))
        .await
        .unwrap();
    release(&bench, &bench.start("cat").await).await;
    let id = bench.start("cat; echo news; exit 3").await;
    release(&bench, &id).await;

    let notice = bench.notices.recv().await.unwrap();
    assert!(notice.contains(&id) && notice.ends_with("exited with code 3.\nnews"), "{notice}");
    drop((bench.shell, bench.context));
    assert_eq!(bench.notices.recv().await, None);
}

#[tokio::test]
async fn each_session_has_its_own_bounded_list() {
    let mut bench = Bench::new(json!({}));
    let id = bench.start("cat").await;
    for _ in 1..16 {
        bench.start("cat").await;
    }
    let one_more = bench.exec(json!({ "command": "cat", "background": true })).await;
    assert!(one_more.unwrap_err().contains("too many"));

    bench.context.session = "agent:main:other".parse().unwrap();
    assert!(bench.process(json!({ "action": "kill", "sessionId": id })).await.is_err());
    let own = bench.start("cat").await;
    let list = bench.process(json!({ "action": "list" })).await.unwrap();
    assert_eq!(list, format!("{own} running: cat\n"));
}

#[tokio::test]
async fn ended_commands_are_forgotten() {
    let bench = Bench::new(json!({ "cleanupMs": 1 }));
    let id = bench.start("cat").await;
    release(&bench, &id).await;
    until(async || !bench.process(json!({ "action": "list" })).await.unwrap().contains(&id)).await;
}
