use cheliped::types::Resolution;
use tokio::time::Instant;

use super::*;

#[tokio::test(start_paused = true)]
async fn parallel_neighbours_run_together_and_results_pair_by_id() {
    let app = App::new().await;
    let started = Instant::now();
    let listed = json!([
        ["look", { "seconds": 30 }], ["beside", { "seconds": 10 }], ["look", { "seconds": 20 }],
        ["once", { "seconds": 5 }], ["look", { "seconds": 1 }],
    ]);
    assert_eq!(say(&app.chat(), calls(listed)).await, "took 30\ntook 10\ntook 20\ntook 5\ntook 1");
    assert_eq!(started.elapsed().as_secs(), 36);
    assert_eq!(said(&app.chat()).await[2..5], ["took 10", "took 20", "took 30"]);
    let keys = std::collections::BTreeSet::from_iter(app.desk.keys());
    assert_eq!(Vec::from_iter(keys.iter().map(String::len)), [62; 5]);
}

#[tokio::test(start_paused = true)]
async fn results_pair_even_if_a_server_gives_every_call_one_id() {
    let script = |request: &ModelRequest| {
        let call = |seconds| {
            let call =
                types::ToolCall::new("same", "look", json!({ "seconds": seconds }).to_string());
            worker::ModelEvent::ToolCall(call)
        };
        match &texts(request)[..] {
            [_] => Reply::default().event(call(9)).event(call(3)),
            all => Reply::text(all[2..].join(", ")),
        }
    };
    let app = App::start(Parts::new(json!({})).script(script), |builder| builder).await;
    assert_eq!(say(&app.chat(), "go").await, "took 9, took 3");
}

#[tokio::test(start_paused = true)]
async fn a_crash_repeats_only_an_idempotent_call_and_under_the_same_key() {
    let app = App::new().await;
    let run = app.begin(json!([["again", { "seconds": 9 }], ["once", {}]])).await;
    let app = app.crash().await;
    assert_eq!(app.reply(&run).await, "took 9\ntook 0");
    let keys = app.desk.keys();
    assert!(keys.len() == 3 && keys[0] == keys[1] && keys[1] != keys[2], "{keys:?}");

    let listed = json!([["beside", {}], ["beside", { "seconds": 9 }], ["look", { "seconds": 9 }], ["once", {}]]);
    let run = app.begin(listed).await;
    let app = app.crash().await;
    let reply = app.reply(&run).await;
    for (line, expected) in reply.lines().zip(["took 0", "outcome unknown", "took 9", "not run"]) {
        assert_has(line, expected);
    }
    assert_eq!(app.desk.keys().len(), 3 + 4);
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_leaves_an_idempotent_call_to_the_next_start() {
    let app = App::new().await;
    let run = app.begin(json!([["again", { "seconds": 90 }]])).await;
    app.gateway.shutdown(secs(1)).await;
    assert_eq!(app.crash().await.reply(&run).await, "took 90");
}

#[tokio::test(start_paused = true)]
async fn a_deferred_call_waits_for_days_through_crashes_and_takes_one_result() {
    let mut app = App::new().await;
    let run = app.begin(json!([["wait", {}], ["wait", {}], ["once", {}]])).await;
    let later = app.chat().send("thanks").await.unwrap().id().to_owned();
    for _ in 0..4 {
        app = app.crash().await;
        pass(20 * 3600).await;
    }
    let [first, second] = app.desk.keys().try_into().unwrap();
    assert_missing(app.ann().resolve(&first, "forged").await, Missing::Call);
    app.gateway.resolve(&second, Resolution::error("declined")).await.unwrap();
    pass(1).await;
    assert_eq!(app.desk.keys().len(), 2, "the next call waits for both");
    app.gateway.resolve(&first, "paid").await.unwrap();
    let app = app.crash().await;
    let reply = app.reply(&run).await;
    assert!(reply.starts_with("paid\n") && reply.contains("declined"), "{reply}");
    assert_eq!(app.reply(&later).await, "re thanks");

    app.gateway.resolve(&first, "paid").await.unwrap();
    assert!(matches!(app.gateway.resolve(&first, "other").await, Err(Error::AlreadyResolved(_))));
    assert_missing(app.gateway.resolve(&format!("{first}0"), "paid").await, Missing::Call);
}

#[tokio::test(start_paused = true)]
async fn a_result_may_come_before_its_tool_has_returned_or_its_node_has_died() {
    let app = App::new().await;
    let run = app.begin(json!([["wait", { "seconds": 5 }]])).await;
    app.gateway.resolve(&app.desk.keys()[0], "early").await.unwrap();
    assert_eq!(app.reply(&run).await, "early");

    let run = app.begin(json!([["wait", { "seconds": 5 }]])).await;
    let app = app.crash().await;
    app.gateway.resolve(&app.desk.keys()[1], "known after all").await.unwrap();
    assert_eq!(app.reply(&run).await, "known after all");

    let run = app.begin(json!([["wait", { "seconds": 500 }]])).await;
    app.gateway.resolve(&app.desk.keys()[2], "before the stop").await.unwrap();
    app.gateway.shutdown(secs(1)).await;
    assert_eq!(app.crash().await.reply(&run).await, "before the stop");
}

#[tokio::test(start_paused = true)]
async fn a_call_that_has_expired_or_been_interrupted_takes_no_result() {
    let app = App::new().await;
    let run = app.begin(json!([["locate", {}]])).await;
    let events = read_until(&mut app.ann().run(&run).await.unwrap().events(), is_end).await;
    let RunEvent::CallDeferred(call) = &events[2].event else { panic!("{events:?}") };
    assert_has(app.reply(&run).await, "expired");
    let late = app.ann().resolve(call.key.as_ref().unwrap().as_str(), "late").await;
    assert!(matches!(late, Err(Error::CallExpired)));

    app.begin(json!([["wait", {}]])).await;
    assert_eq!(say(&app.chat(), Input::text("never mind").interrupt()).await, "re never mind");
    assert!(matches!(app.gateway.resolve(&app.desk.keys()[0], "x").await, Err(Error::CallExpired)));

    let run = app.begin(json!([["wait", { "seconds": 5 }]])).await;
    let app = app.crash().await;
    assert_has(app.reply(&run).await, "outcome unknown");
    assert!(matches!(app.gateway.resolve(&app.desk.keys()[1], "x").await, Err(Error::CallExpired)));
}

#[tokio::test(start_paused = true)]
async fn a_client_is_given_the_keys_of_its_own_calls_alone() {
    let app = App::new().await;
    let run = app.begin(json!([["wait", {}], ["locate", { "seconds": 3 }]])).await;
    let mut events = app.ann().run(&run).await.unwrap().events();
    let mut next =
        async || match read_until(&mut events, |it| matches!(it, RunEvent::CallDeferred(_)))
            .await
            .pop()
        {
            Some(Event { event: RunEvent::CallDeferred(call), .. }) => call,
            other => panic!("{other:?}"),
        };
    let (webhook, client) = (next().await, next().await);
    assert_eq!((webhook.tool.as_str(), webhook.key), ("wait", None));
    assert_eq!(client.arguments::<Work>().unwrap(), Work { seconds: 3 });
    app.ann().resolve(client.key.unwrap().as_str(), "Paris").await.unwrap();
    app.gateway.resolve(&app.desk.keys()[0], "paid").await.unwrap();
    assert_eq!(app.reply(&run).await, "paid\nParis");
}
