//! The console in an application's own router, and the lists that it pages through.

use axum::Router;
use axum::http::request::Parts;
use cheliped::console::Console;
use cheliped::wire::{ErrorCode, RunsListParams};
use serde_json::json;
use tokio::net::TcpListener;

use super::Server;
use crate::world::{World, assert_has, refused};

const ADMIN: (&str, &str) = ("cookie", "admin");

#[tokio::test]
async fn an_application_mounts_the_console_behind_its_own_login() {
    let (world, listener) =
        (World::new(json!({})).await, TcpListener::bind("127.0.0.1:0").await.unwrap());
    let is_admin = |request: &Parts| request.headers.get(ADMIN.0).is_some_and(|it| it == ADMIN.1);
    let app = Router::new().nest("/admin", Console::new(&world.gateway, is_admin).router());
    let server = Server { world, address: listener.local_addr().unwrap() };
    tokio::spawn(axum::serve(listener, app).into_future());

    let page = server.http("GET /admin/console", &[], "").await;
    assert_has(page.text(), r#"src="console/main.js""#);
    assert_has(&page.head, "default-src 'none'");
    assert_eq!(server.http("GET /admin/console/main.js", &[], "").await.status, 200);

    for (route, headers, status) in [
        ("call/runs.list", &[ADMIN][..], 200),
        ("call/runs.list", &[], 403),
        ("file", &[], 403),
        ("call/runs.list", &[ADMIN, ("origin", "https://other.example")], 403),
        ("call/runs.list", &[ADMIN, ("sec-fetch-site", "same-site")], 403),
        ("call/sessions.delete", &[ADMIN], 404),
        ("call/runs.get", &[ADMIN], 400),
    ] {
        let answer = server.http(&format!("POST /admin/console/api/{route}"), headers, "{}").await;
        assert_eq!(answer.status, status, "{route} with {headers:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_pages_of_runs_hold_each_once_whatever_their_size() {
    let mut world = World::new(json!({})).await;
    for index in 0..4 {
        world.chat("done", &format!("hello {index}")).await;
    }
    for index in 0..3 {
        let name = format!("open-{index}");
        world.send_with(&name, "endless", json!({ "idempotencyKey": name })).await;
    }
    let list = async |params| world.gateway.call::<RunsListParams>(params).await;
    let all = Vec::from_iter(
        list(RunsListParams::new()).await.unwrap().runs.into_iter().map(|run| run.key),
    );
    assert_eq!(all.len(), 7);
    for limit in 1..=7_usize {
        let (mut seen, mut after) = (Vec::new(), None::<String>);
        loop {
            let page = list(RunsListParams::new().limit(limit).after(after)).await.unwrap();
            assert!((1..=limit).contains(&page.runs.len()));
            seen.extend(page.runs.into_iter().map(|run| run.key));
            after = page.next;
            if after.is_none() {
                break;
            }
        }
        assert_eq!(seen, all, "in pages of {limit}");
    }
    let wrong = list(RunsListParams::new().after("soon".to_owned())).await;
    assert_has(refused(wrong, ErrorCode::InvalidRequest), "after");
}
