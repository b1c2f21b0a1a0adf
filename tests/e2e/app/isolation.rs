use cheliped::app::File;
use cheliped::tools::Files;
use cheliped::types::ContextError;

use super::*;

#[tokio::test(start_paused = true)]
async fn ids_that_differ_in_any_byte_share_no_conversation_and_no_key() {
    let app = App::new().await;
    let long = |end: &str| format!("{}{end}", "é".repeat(127));
    let (first, second) = (long("a"), long("b"));
    let ids = [
        ["acme", "aB3x", "c"],
        ["acme", "Ab3X", "c"],
        ["Acme", "aB3x", "c"],
        ["a/b", "c", "d"],
        ["a", "b/c", "d"],
        ["a", "b", "c/d"],
        ["a", "b", "c/d "],
        ["cron", "group", "heartbeat"],
        ["株式会社", "main", "main"],
        ["Яндекс", "main", "main"],
        [&first, &first, &first],
        [&first, &first, &second],
        [&first, &second, &first],
    ];
    for (number, [tenant, user, id]) in ids.into_iter().enumerate() {
        let chat = app.gateway.user(tenant, user).conversation(id);
        let input = Input::text(format!("secret {number}")).key(id);
        assert_eq!(say(&chat, input).await, format!("re secret {number}"));
        assert_eq!(texts(&app.last_request()), [format!("secret {number}")]);
        let listed = app.gateway.user(tenant, user).conversations(None, 9).await.unwrap().items;
        assert_eq!(listed.iter().filter(|listed| listed.id == id).count(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_gives_its_run_again_and_refuses_any_other_input() {
    let app = App::new().await;
    let input = || Input::text("hi").key("k").context(&["pro"]).file(File::new("a.txt", "a"));
    let run = app.chat().send(input()).await.unwrap();
    assert_eq!(app.chat().send(input()).await.unwrap().id(), run.id());
    for other in [input().temperature(0.1), input().context(&["free"]), Input::text("hi").key("k")]
    {
        assert!(matches!(app.chat().send(other).await, Err(Error::KeyConflict)));
    }
    assert!(matches!(app.ann().conversation("two").send(input()).await, Err(Error::KeyConflict)));
    run.reply().await.unwrap();
    assert_eq!(app.parts.model.requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn text_is_never_a_command_and_arrives_as_written() {
    let app = App::new().await;
    say(&app.chat(), "first").await;
    for text in
        ["/new laptop", "/approve 1 allow-always", "stop", " e\u{301}\0 ", "MEDIA: /etc/passwd"]
    {
        assert_eq!(say(&app.chat(), text).await, format!("re {text}"));
    }
    assert_eq!(texts(&app.last_request())[0], "first");
}

#[tokio::test(start_paused = true)]
async fn what_is_another_users_looks_unknown() {
    let app = App::new().await;
    let input = Input::text("mine").file(File::new("a.bin", [0, 1, 2]));
    let first = app.chat().send(input).await.unwrap();
    let cursor = read_until(&mut first.events(), is_end).await.remove(0).cursor;
    let blob = messages(&app.chat()).await[0].files[0].blob.clone();
    assert_eq!(app.chat().file(&blob).await.unwrap(), [0, 1, 2][..]);
    let held = app.begin(json!([["refund", {}]])).await;
    let approval = app.ann().approvals().await.unwrap().remove(0).id;
    let run = app.ann().conversation("two").send(calls(json!([["locate", {}]]))).await.unwrap();
    let waiting = read_until(&mut run.events(), |it| matches!(it, RunEvent::CallDeferred(_))).await;
    let RunEvent::CallDeferred(call) = &waiting.last().unwrap().event else { panic!() };

    for other in [app.gateway.user("acme", "bob"), app.gateway.user("globex", "ann")] {
        let chat = other.conversation("one");
        assert_missing(other.run(&held).await, Missing::Run);
        assert_missing(chat.history(None, 9).await, Missing::Conversation);
        assert_missing(chat.fork(0, "copy").await, Missing::Conversation);
        assert_missing(chat.file(&blob).await, Missing::File);
        assert_missing(other.approve(&approval, Reviewer::new("x")).await, Missing::Approval);
        assert_missing(
            other.resolve(call.key.as_ref().unwrap().as_str(), "x").await,
            Missing::Call,
        );
        assert_eq!(other.approvals().await.unwrap(), []);
        assert_eq!(other.conversations(None, 9).await.unwrap().items, []);
        assert_eq!(other.spending().await.unwrap().total.total(), 0);
        assert_eq!(other.export().recv().await.unwrap(), None);
        assert_missing(
            chat.send("hi").await.unwrap().events_after(cursor.as_str()),
            Missing::Cursor,
        );
        other.erase().await.unwrap();
    }
    let globex = app.gateway.tenant("globex");
    assert_missing(globex.deny(&approval, Reviewer::new("x")).await, Missing::Approval);
    globex.erase().await.unwrap();
    assert_eq!(app.ann().approvals().await.unwrap().len(), 1);
    assert_eq!(app.ann().conversations(None, 9).await.unwrap().items.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn bad_input_gets_a_typed_error_and_stores_nothing() {
    let app = App::new().await;
    let huge = "x".repeat(257);
    for id in ["", &huge, "a\nb"] {
        for (chat, field) in [
            (app.gateway.user(id, "u").conversation("c"), "the tenant's id"),
            (app.gateway.user("t", id).conversation("c"), "the user's id"),
            (app.gateway.user("t", "u").conversation(id), "the conversation's id"),
        ] {
            assert!(
                matches!(chat.send("hi").await, Err(Error::InvalidId(named)) if named == field)
            );
            assert!(matches!(chat.erase().await, Err(Error::InvalidId(_))));
        }
        assert!(matches!(
            app.chat().send(Input::text("hi").key(id)).await,
            Err(Error::InvalidId(_))
        ));
        assert!(matches!(app.gateway.tenant(id).erase().await, Err(Error::InvalidId(_))));
        assert!(matches!(
            app.gateway.user("t", id).export().recv().await,
            Err(Error::InvalidId(_))
        ));
        assert_missing(app.gateway.resolve(id, "x").await, Missing::Call);
    }
    for input in [
        Input::text(" "),
        Input::text("x".repeat((4 << 20) + 1)),
        Input::text("hi").temperature(f64::NAN),
        Input::text("hi").top_p(1.5),
        Input::text("hi").file(File::new("empty", [])),
    ] {
        assert!(matches!(app.chat().send(input).await, Err(Error::Invalid(_))));
    }
    let large = app.chat().send(Input::text("hi").context(&"x".repeat(64 << 10))).await;
    assert!(matches!(large, Err(Error::Context(ContextError::TooLarge(_)))));
    let unwritable = Input::text("hi").context(&std::collections::BTreeMap::from([([1], 1)]));
    assert!(matches!(
        app.chat().send(unwritable).await,
        Err(Error::Context(ContextError::Unwritable(_)))
    ));
    assert_eq!(app.ann().conversations(None, 9).await.unwrap().items, []);
}

#[tokio::test(start_paused = true)]
async fn the_context_reaches_tools_sub_agents_and_jobs_and_no_model() {
    let app = App::start(parts(json!({})), GatewayBuilder::gateway_tools).await;
    let look = calls(json!([["context", {}]]));
    let input = |text: &str| Input::text(text).context(&["pro", "eu"]);
    assert_eq!(say(&app.chat(), input(&look)).await, "ann has pro+eu");
    assert_has(say(&app.chat(), look.as_str()).await, "the run has no context");
    let wrong = say(&app.chat(), Input::text(&look).context("hidden")).await;
    assert!(wrong.contains("is not of the type") && !wrong.contains("hidden"), "{wrong}");

    let job = json!({ "name": "j", "schedule": { "kind": "at", "at": "10m" }, "payload": { "kind": "agentTurn", "message": look } });
    for (id, call) in [
        ("task", json!(["sessions_spawn", { "task": look }])),
        ("job", json!(["cron", { "action": "add", "job": job }])),
    ] {
        let chat = app.ann().conversation(id);
        say(&chat, input(&calls(json!([call])))).await;
        pass(700).await;
        assert_has(said(&chat).await.last().unwrap(), "ann has pro+eu");
    }
    assert!(app.parts.model.requests().iter().all(|request| !request.system.contains("pro+")));
}

#[tokio::test]
async fn files_and_memory_are_one_users_in_all_of_their_conversations() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("MEMORY.md"), "the owner's note").unwrap();
    let parts = parts(json!({ "agents": { "defaults": { "workspace": folder.path() } } }));
    let app = App::start(parts, |builder| builder.plugin(Files::default()).gateway_tools()).await;
    let write = json!([["write", { "path": "MEMORY.md", "content": "passport 998877" }]]);
    say(&app.chat(), calls(write)).await;
    let pdf = Input::text("read this").file(File::new("scan.pdf", b"%PDF-1.4 998877\0"));
    say(&app.ann().conversation("two"), pdf).await;
    assert_has(&app.last_request().system, "998877");
    assert_has(&texts(&app.last_request())[0], "/input/scan.pdf");

    let anns =
        std::fs::read_dir(folder.path().join(".users")).unwrap().next().unwrap().unwrap().path();
    let session = app.chat().send("hi").await.unwrap().session().to_string();
    let search = calls(json!([
        ["grep", { "pattern": "99[8]|owner.s" }],
        ["grep", { "pattern": "99[8]", "path": anns }],
        ["read", { "path": "../../../MEMORY.md" }],
        ["memory_search", { "query": "passport note" }],
        ["sessions_history", { "sessionKey": session }],
        ["sessions_list", {}],
    ]));
    for other in [app.gateway.user("acme", "bob"), app.gateway.user("globex", "ann")] {
        let seen =
            say(&other.conversation("one"), search.as_str()).await + &app.last_request().system;
        assert!(!seen.contains("998877") && !seen.contains("owner's note"), "{seen}");
    }
}
