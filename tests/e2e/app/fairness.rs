use tokio::time::Instant;

use super::*;

async fn flood(app: &App, count: usize) -> usize {
    let mut taken = 0;
    for number in 0..count {
        let sent =
            app.gateway.user("acme", &number.to_string()).conversation("c").send("slow").await;
        assert!(matches!(sent, Ok(_) | Err(Error::Overloaded)));
        taken += usize::from(sent.is_ok());
    }
    taken
}

#[tokio::test(start_paused = true)]
async fn a_thousand_runs_of_one_tenant_delay_another_by_one() {
    for places in [1, 8] {
        let config = json!({ "agents": { "defaults": { "maxConcurrent": places } } });
        let app = App::start(parts(config), |builder| builder).await;
        flood(&app, 1000).await;
        pass(45).await;
        let asked_at = Instant::now();
        say(&app.gateway.user("globex", "gil").conversation("c"), "hi").await;
        app.gateway.send("main", "hi").await.unwrap().reply().await.unwrap();
        assert!(asked_at.elapsed() <= secs(45), "{:?} with {places}", asked_at.elapsed());
    }
}

#[tokio::test(start_paused = true)]
async fn a_tenant_that_fills_the_node_leaves_room_for_the_others() {
    let mut parts = parts(json!({}));
    parts.config.ledger.max_busy_sessions = 100;
    let app = App::start(parts, |builder| builder).await;
    assert_eq!(flood(&app, 120).await, 91);
    assert_eq!(say(&app.gateway.user("globex", "gil").conversation("c"), "hi").await, "re hi");
}

#[tokio::test(start_paused = true)]
async fn parked_runs_take_no_task_and_no_room() {
    let mut parts = parts(json!({}));
    parts.config.ledger.max_busy_sessions = 10;
    let app = App::start(parts, |builder| builder).await;
    let tasks = || tokio::runtime::Handle::current().metrics().num_alive_tasks();
    pass(10).await;
    let idle = tasks();
    for number in 0..30 {
        app.ann()
            .conversation(&number.to_string())
            .send(calls(json!([["wait", {}]])))
            .await
            .unwrap();
        pass(1).await;
    }
    assert_eq!((tasks(), app.desk.keys().len()), (idle, 30));
}
