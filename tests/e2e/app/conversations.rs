use cheliped::app::{File, History};

use super::*;

#[tokio::test(start_paused = true)]
async fn conversations_and_their_messages_come_in_pages_and_never_expire() {
    let config = json!({ "session": { "reset": { "mode": "idle", "idleMinutes": 1 } } });
    let app = App::start(parts(config), |builder| builder).await;
    for (id, text) in [("one", "1"), ("two", "x"), ("three", "x"), ("one", "2"), ("one", "3")] {
        say(&app.ann().conversation(id), text).await;
        pass(100).await;
    }
    let first = app.ann().conversations(None, 2).await.unwrap();
    app.ann().conversation("three").erase().await.unwrap();
    let second = app.ann().conversations(first.next.as_deref(), 2).await.unwrap();
    assert_missing(app.ann().conversations(Some("2"), 2).await, Missing::Cursor);
    assert_eq!(
        Vec::from_iter(first.items.iter().chain(&second.items).map(|it| &it.id)),
        ["one", "three", "two"]
    );
    let newest = app.chat().history(None, 4).await.unwrap();
    let older = app.chat().history(newest.next, 4).await.unwrap();
    let all = older.items.iter().chain(&newest.items).map(|message| &message.text);
    assert_eq!(Vec::from_iter(all), ["1", "re 1", "2", "re 2", "3", "re 3"]);
    assert_eq!((second.next, older.next, older.items.len()), (None, None, 2));
}

#[tokio::test(start_paused = true)]
async fn appended_history_is_shown_to_the_model_once() {
    let app = App::new().await;
    let history = || History::new().user("It flickers.").assistant("Since when?").key("import");
    app.chat().append(history()).await.unwrap();
    let run = app.chat().send("slow").await.unwrap();
    app.chat().append(history()).await.unwrap();
    assert!(matches!(app.chat().append(History::new().user("x")).await, Err(Error::Busy)));
    run.reply().await.unwrap();
    assert!(matches!(app.chat().append(history().user("more")).await, Err(Error::KeyConflict)));
    assert_eq!(texts(&app.last_request()), ["It flickers.", "Since when?", "slow"]);
    app.chat().erase().await.unwrap();
    assert_missing(app.chat().append(history()).await, Missing::Run);
}

#[tokio::test(start_paused = true)]
async fn a_fork_has_the_messages_and_the_files_and_outlives_its_source() {
    let app = App::new().await;
    say(&app.chat(), Input::text("first").file(File::new("a.txt", "the file"))).await;
    say(&app.chat(), "second").await;
    assert_missing(app.chat().fork(9, "copy").await, Missing::Message);
    let fork = app.chat().fork(1, "copy").await.unwrap();
    assert!(matches!(app.chat().fork(1, "copy").await, Err(Error::ConversationExists)));
    app.chat().erase().await.unwrap();
    pass(3 * 3600).await;
    say(&fork, "other").await;
    let shown = texts(&app.last_request());
    assert!(shown.len() == 3 && shown[0].ends_with("the file") && shown[2] == "other", "{shown:?}");
}

#[tokio::test(start_paused = true)]
async fn an_edit_replaces_the_rest_and_regenerating_keeps_the_input() {
    let app = App::new().await;
    let chat = app.chat();
    say(&chat, Input::text("first").file(File::new("a.txt", "kept"))).await;
    say(&chat, Input::text("second").file(File::new("b.txt", "dropped"))).await;
    say(&chat, "third").await;
    let blobs =
        Vec::from_iter(messages(&chat).await.into_iter().flat_map(|it| it.files).map(|it| it.blob));
    assert!(matches!(chat.edit(1, "not the user's").await, Err(Error::Invalid(_))));

    let edited = chat.edit(2, Input::text("slow").key("edit")).await.unwrap();
    assert!(matches!(chat.edit(0, "meanwhile").await, Err(Error::Busy)));
    edited.reply().await.unwrap();
    assert_eq!(chat.edit(2, Input::text("slow").key("edit")).await.unwrap().id(), edited.id());
    assert_missing(chat.edit(2, "from a stale page").await, Missing::Message);
    assert_eq!(
        said(&chat).await,
        [
            "first",
            "re [Attached: \"a.txt\", text/plain, 4 bytes. Its text follows.]\nkept",
            "slow",
            "re slow"
        ]
    );

    assert!(matches!(chat.regenerate(1, "text".into()).await, Err(Error::Invalid(_))));
    chat.regenerate(1, Input::default().temperature(1.5)).await.unwrap().reply().await.unwrap();
    let request = app.last_request();
    assert_eq!((request.messages.len(), request.sampling.temperature), (1, Some(1.5)));
    pass(3 * 3600).await;
    assert_eq!((said(&chat).await.len(), chat.file(&blobs[0]).await.unwrap()), (2, "kept".into()));
    assert_eq!(app.parts.store.blob(&blobs[1]).await.unwrap(), None);
}

#[tokio::test(start_paused = true)]
async fn an_edit_takes_back_a_summary_of_what_it_deletes() {
    let parts = parts(json!({ "worker": { "compaction": { "keepRecentTokens": 1 } } }));
    let parts = parts.script(|request| match request.system.starts_with("Summarize") {
        true => Reply::text("the gist"),
        // So large that the next turn compacts.
        false if words(request.messages.last().unwrap()) == "long" => {
            obey(request).usage(types::Usage::new(5_000_000_u64, 5_u64))
        }
        false => obey(request),
    });
    let app = App::start(parts, |builder| builder).await;
    for text in ["first", "long", "more"] {
        say(&app.chat(), text).await;
    }
    assert_has(&texts(&app.last_request())[0], "the gist");
    app.chat().edit(2, "short").await.unwrap().reply().await.unwrap();
    assert_eq!(texts(&app.last_request()), ["first", "re first", "short"]);
}

#[tokio::test(start_paused = true)]
async fn pages_of_conversations_that_changed_together_miss_none_and_repeat_none() {
    let app = App::new().await;
    let ids = Vec::from_iter((10..40).map(|number| format!("a:{number}")));
    for id in &ids {
        app.ann().conversation(id).append(History::new().user("hi")).await.unwrap();
    }
    let (mut listed, mut next) = (Vec::new(), None::<String>);
    while listed.is_empty() || next.is_some() {
        let page = app.ann().conversations(next.as_deref(), 2).await.unwrap();
        listed.extend(page.items.into_iter().map(|item| item.id));
        next = page.next;
        pass(1).await;
        say(&app.ann().conversation(&format!("new {}", listed.len())), "hi").await;
    }
    listed.sort();
    assert_eq!(listed, ids);
}

#[tokio::test(start_paused = true)]
async fn an_input_behind_a_parked_run_is_listed_and_exported() {
    let app = App::new().await;
    let parked = app.begin(json!([["refund", {}]])).await;
    let input = Input::text("behind").file(File::new("a.txt", "x"));
    let queued = app.chat().send(input).await.unwrap();
    let pending = app.chat().pending().await.unwrap();
    let pending = Vec::from_iter(pending.iter().map(|it| (it.run.as_str(), it.has_started)));
    assert_eq!(pending, [(parked.as_str(), true), (queued.id(), false)]);
    let lines = erase::lines(app.ann().export()).await;
    let at = lines.iter().position(|line| line["input"]["text"] == "behind").unwrap();
    assert_eq!(lines[at + 1]["file"]["name"], "a.txt");
}

#[tokio::test(start_paused = true)]
async fn a_call_that_never_started_is_not_said_to_have_an_unknown_outcome() {
    let app = App::new().await;
    app.begin(json!([["refund", {}], ["once", {}]])).await;
    say(&app.chat(), Input::text("never mind").interrupt()).await;
    assert_eq!(texts(&app.last_request())[2..4], ["not run: the run had ended"; 2]);
    assert_eq!(said(&app.chat()).await[2..4], ["not run: the run had ended"; 2]);
}

#[tokio::test(start_paused = true)]
async fn an_unrecorded_input_replaces_nothing_and_is_exported() {
    let app = App::new().await;
    say(&app.chat(), "first").await;
    let aside = || Input::text("aside").unrecorded();
    assert!(app.chat().edit(0, aside()).await.unwrap_err().is_invalid());
    say(&app.chat(), aside()).await;
    assert_eq!(said(&app.chat()).await, ["first", "re first"]);
    let lines = erase::lines(app.ann().export()).await;
    let exported = Vec::from_iter(lines.iter().filter_map(|line| line["message"]["text"].as_str()));
    assert_eq!(exported, ["first", "re first", "aside", "re aside"]);
}

#[tokio::test(start_paused = true)]
async fn no_id_makes_an_owners_conversation_one_that_is_pruned() {
    let app = App::new().await;
    let chat = app.gateway.owner().conversation("web", "heartbeat").await.unwrap();
    say(&chat, "keep this").await;
    assert!(!chat.session().unwrap().is_disposable());
}

#[tokio::test(start_paused = true)]
async fn an_edit_leaves_earlier_runs_their_steps_and_a_fork_adds_no_usage() {
    let parts = parts(json!({})).script(|it| obey(it).usage(types::Usage::new(10_u64, 5_u64)));
    let app = App::start(parts, |builder| builder).await;
    let chat = app.gateway.owner().conversation("web", "one").await.unwrap();
    for text in ["first", "second", "third", "fourth"] {
        say(&chat, text).await;
        pass(1).await;
    }
    chat.edit(2, "other").await.unwrap().reply().await.unwrap();
    let runs = app.gateway.call(wire::RunsListParams::new()).await.unwrap().runs;
    let first = wire::RunsGetParams::new(&runs.last().unwrap().key);
    assert_eq!(app.gateway.call(first).await.unwrap().steps.len(), 2);

    let tokens = async || {
        app.gateway.call(wire::SessionsUsageParams::new()).await.unwrap().totals.total_tokens
    };
    let before = tokens().await;
    chat.fork(1, "copy").await.unwrap();
    assert_eq!((before, tokens().await), (30, 30));
}
