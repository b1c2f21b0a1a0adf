use std::sync::atomic::{AtomicUsize, Ordering};

use cheliped::admission::RunQuery;
use cheliped::app::{Export, File};
use cheliped::sessions::SessionQuery;
use cheliped_testkit::{Fault, FaultyStore};
use futures::TryStreamExt;

use super::*;

/// Gives `user` two conversations, a file, a sub-agent, a job and an approval, which all hold `secret`.
pub(super) async fn fill(user: &User, secret: &str) {
    let job = json!({ "name": secret, "schedule": { "kind": "every", "everyMs": 86_400_000 }, "payload": { "kind": "agentTurn", "message": secret } });
    let listed = json!([
        ["sessions_spawn", { "task": secret }],
        ["cron", { "action": "add", "job": job }],
        ["write", { "path": "MEMORY.md", "content": secret }],
    ]);
    let chat = user.conversation("one");
    say(&chat, Input::text("hi").file(File::new("a.txt", secret)).context(secret)).await;
    say(&chat, calls(listed)).await;
    while !said(&chat).await.last().unwrap().starts_with("re System: A background") {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    let held = user.conversation("two").send(calls(json!([["refund", { "for": secret }]]))).await;
    read_until(&mut held.unwrap().events(), |it| matches!(it, RunEvent::ApprovalNeeded(_))).await;
}

pub(super) async fn lines(export: Export) -> Vec<Value> {
    export.map_ok(|item| json!(item)).try_collect().await.unwrap()
}

async fn kinds(export: Export) -> String {
    let mut kinds = Vec::from_iter(
        lines(export).await.iter().map(|it| it["type"].as_str().unwrap().to_owned()),
    );
    kinds.sort();
    kinds.dedup();
    kinds.join(" ")
}

/// What is in the sessions and the runs.
async fn stored(app: &App) -> String {
    let store = &app.parts.store;
    let mut text = String::new();
    for (key, _) in store.list_sessions(SessionQuery::first(99)).await.unwrap().sessions {
        text += &json!(store.transcript(&key, 0..999).await.unwrap()).to_string();
    }
    for query in [RunQuery::open(99), RunQuery::ended(99)] {
        text += &json!(store.list_runs(query).await.unwrap()).to_string();
    }
    text + &json!(app.gateway.call(wire::CronListParams::new()).await.unwrap()).to_string()
}

#[tokio::test(start_paused = true)]
async fn a_conversation_a_user_and_a_tenant_are_each_erased_alone() {
    let app = App::start(parts(json!({})), GatewayBuilder::gateway_tools).await;
    let users = [("acme", "ann"), ("acme", "anna"), ("acme", "bob"), ("acme2", "ann")];
    for (number, (tenant, id)) in users.into_iter().enumerate() {
        fill(&app.gateway.user(tenant, id), &format!("secret{number}")).await;
    }
    let left = async || {
        let stored = stored(&app).await;
        Vec::from_iter((0..4).filter(|number| stored.contains(&format!("secret{number}"))))
    };
    assert_eq!(
        kinds(app.ann().export()).await,
        "approval conversation file job message spending task"
    );
    let exported = json!(lines(app.gateway.tenant("acme").export()).await).to_string();
    assert!(exported.contains("secret2") && !exported.contains("secret3"));

    app.chat().erase().await.unwrap();
    assert_eq!(kinds(app.ann().export()).await, "approval conversation message spending");
    let run = app.chat().send(Input::text("secret0").key("k")).await.unwrap();
    run.reply().await.unwrap();
    app.ann().erase().await.unwrap();
    assert_eq!((left().await, kinds(app.ann().export()).await), (vec![1, 2, 3], String::new()));
    assert!(matches!(run.reply().await, Err(ReplyError::Wait(Error::NotFound(Missing::Run)))));
    assert_missing(app.chat().send(Input::text("secret0").key("k")).await, Missing::Run);

    app.gateway.tenant("acme").erase().await.unwrap();
    pass(2 * 24 * 3600).await;
    assert_eq!(
        (left().await, kinds(app.gateway.tenant("acme").export()).await),
        (vec![3], String::new())
    );
    assert_eq!(say(&app.chat(), "back").await, "re back");
    assert_eq!(texts(&app.last_request()), ["back"]);
}

#[tokio::test(start_paused = true)]
async fn an_erase_that_is_cut_off_at_any_store_call_is_finished_or_has_not_begun() {
    for cut_at in 1.. {
        let disk = parts(json!({}));
        let left = Arc::new(AtomicUsize::new(usize::MAX));
        let counted = left.clone();
        let plan = move |_: cheliped_testkit::Access<'_>| {
            let spent =
                counted.try_update(Ordering::SeqCst, Ordering::SeqCst, |left| left.checked_sub(1));
            if spent.is_ok() { Fault::None } else { Fault::Fail }
        };
        let store = Arc::new(FaultyStore::new(disk.store.clone(), plan));
        let app = App::start(Parts { store, ..disk.clone() }, GatewayBuilder::gateway_tools).await;
        fill(&app.ann(), "secret").await;
        pass(20).await;
        left.store(cut_at, Ordering::SeqCst);
        let erased = app.ann().erase().await;
        drop(app);
        let app = App::start(disk, GatewayBuilder::gateway_tools).await;
        pass(100).await;
        let kinds = kinds(app.ann().export()).await;
        match erased {
            Err(Error::Store(_)) => assert_eq!(kinds.split(' ').count(), 7, "{cut_at}"),
            _ => assert!(
                kinds.is_empty() && !stored(&app).await.contains("secret"),
                "{cut_at}: {kinds}"
            ),
        }
        if erased.is_ok() {
            break;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn retention_erases_idle_conversations_of_users_alone() {
    let app =
        App::start(parts(json!({})), |builder| builder.retention(Duration::from_hours(3))).await;
    for number in 0..70 {
        say(&app.gateway.user("acme", &number.to_string()).conversation("old"), "secret").await;
    }
    app.gateway.send("main", "the owner's").await.unwrap().reply().await.unwrap();
    app.begin(json!([["wait", {}]])).await;
    pass(2 * 3600).await;
    say(&app.ann().conversation("recent"), "hi").await;
    pass(2 * 3600).await;
    let stored = stored(&app).await;
    assert!(!stored.contains("secret") && stored.contains("the owner's"));
    let left = app.ann().conversations(None, 9).await.unwrap().items;
    assert_eq!(Vec::from_iter(left.iter().map(|it| &it.id)), ["recent", "one"]);
}

#[tokio::test(start_paused = true)]
async fn retention_holds_on_a_node_that_restarts_often() {
    let start = |parts| App::start(parts, |builder| builder.retention(Duration::from_hours(1)));
    let mut app = start(parts(json!({}))).await;
    say(&app.chat(), "secret").await;
    for _ in 0..8 {
        drop(app.gateway);
        app = start(app.parts).await;
        pass(600).await;
    }
    assert!(!stored(&app).await.contains("secret"));
}
