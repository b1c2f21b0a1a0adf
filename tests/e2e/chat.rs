//! `chat.send` and `chat.abort`: keys, attachments, commands and stopping.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use cheliped::protocol::ThinkingLevel;
use cheliped::wire::ErrorCode::{InvalidRequest, Unavailable};
use cheliped::wire::*;
use cheliped::worker::PromptMessage;
use serde_json::json;

use crate::world::*;

#[tokio::test(start_paused = true)]
async fn one_key_is_one_run_during_it_after_it_and_after_a_restart() {
    let world = World::new(json!({})).await;
    assert_eq!(world.send("a", "slow").await, RunStatus::Started);
    assert_eq!(world.send("agent:main:a", "slow").await, RunStatus::InFlight);
    world.wait("slow").await;
    assert_eq!(world.send("a", "slow").await, RunStatus::Ok);

    let world = world.crash().await;
    assert_eq!(world.send("a", "slow").await, RunStatus::Ok);
    for (session, text) in [("a", "other text"), ("b", "slow")] {
        let error =
            world.try_send(session, text, json!({ "idempotencyKey": "slow" })).await.unwrap_err();
        assert_eq!(error.details.unwrap().reason.unwrap(), "chat-request-conflict");
    }
    assert_eq!(
        (world.transcript("a").await, world.model_calls()),
        (vec!["slow".into(), "re slow".into()], 1)
    );
    assert_eq!(world.entry("b").await, None);
}

#[tokio::test(start_paused = true)]
async fn a_key_is_kept_for_a_day() {
    let mut world = World::new(json!({})).await;
    world.send("a", "hi").await;
    world.ending("hi").await;
    pass(23 * 3600).await;
    assert_eq!(world.send("a", "hi").await, RunStatus::Ok);
    pass(2 * 3600).await;
    assert_eq!(world.send("a", "hi").await, RunStatus::Started);
}

#[tokio::test(start_paused = true)]
async fn bad_input_is_refused_and_leaves_nothing() {
    let mut world = World::new(json!({ "agents": { "defaults": { "mediaMaxMb": 0.001 } } })).await;
    let file = |content| json!({ "attachments": [{ "content": content }] });
    for (session, text, more, cause) in [
        (
            "a",
            " ",
            json!({ "idempotencyKey": "k", "attachments": [{ "content": "" }] }),
            "message or attachment required",
        ),
        ("a", "a\0b", json!({ "idempotencyKey": "k" }), "NUL"),
        ("a", "x", json!({ "idempotencyKey": "" }), "idempotencyKey"),
        ("a", "x", file("%%%".to_owned()), "attachment 1: its content is not valid base64"),
        ("a", "x", file(STANDARD.encode([1; 2000])), "2000 bytes"),
        ("agent:main", "x", json!({}), "malformed session key"),
        ("agent:nobody:a", "x", json!({}), "unknown agent"),
        ("a", "x", json!({ "originatingTo": "1" }), "originatingChannel"),
    ] {
        assert_has(refused(world.try_send(session, text, more).await, InvalidRequest), cause);
    }
    assert_eq!(world.entry("a").await, None);
    assert_eq!(world.chat("a", " Cafe\u{301} ").await, "re Café");
}

#[tokio::test(start_paused = true)]
async fn the_bytes_decide_what_an_attachment_is() {
    let mut world = World::new(json!({})).await;
    let attachments = json!([
        { "mimeType": "text/plain", "fileName": 7, "content": format!("data:image/jpeg;base64,{PNG}") },
        { "mimeType": "image/png", "fileName": "notes\n.txt", "content": b"buy milk" },
        { "mimeType": "application/x-thing", "content": { "type": "Buffer", "data": [0, 1, 2] } },
    ]);
    world.send_with("a", "look", json!({ "attachments": attachments })).await;
    world.ending("look").await;

    let PromptMessage::User(input) = &world.last_request().messages[0] else { panic!() };
    assert_eq!(
        input
            .images
            .iter()
            .map(|image| (&*image.mime_type, STANDARD.encode(&image.bytes)))
            .collect::<Vec<_>>(),
        [("image/png", PNG.into())]
    );
    assert_has(&input.text, "\"notes .txt\", text/plain, 8 bytes. Its text follows.]\nbuy milk");
    assert_has(&input.text, "application/x-thing, 3 bytes. You cannot see its content.");

    world.chat("a", "/model blind").await;
    world.chat("a", "again").await;
    assert_has(
        &texts(&world.last_request())[0],
        "image/png, 70 bytes. You cannot see its content.",
    );
}

#[tokio::test(start_paused = true)]
async fn files_go_with_their_session_and_with_input_that_never_ran() {
    let world = World::new(json!({})).await;
    for text in ["endless", "queued"] {
        world
            .send_with(
                "a",
                text,
                json!({ "attachments": [{ "content": PNG }], "queueMode": "followup" }),
            )
            .await;
    }
    let history = world.history("a").await;
    let [running, queued] = [&history.messages[0], &history.pending_inputs.items[0].message]
        .map(|message| message.meta.as_ref().unwrap().media[0].url.replace("media://", ""));
    let exists = async |key| world.parts.store.blob(key).await.unwrap().is_some();

    world.call::<ChatAbortParams>(json!({ "sessionKey": "a" })).await.unwrap();
    pass(1).await;
    assert_eq!([exists(&running).await, exists(&queued).await], [true, false]);
    for erases in [false, true] {
        assert!(
            world
                .call::<SessionsDeleteParams>(json!({ "key": "a", "deleteTranscript": erases }))
                .await
                .unwrap()
                .deleted
        );
        assert_eq!(exists(&running).await, !erases);
    }
}

#[tokio::test(start_paused = true)]
async fn a_denied_session_refuses_stops_and_repeats_too() {
    let mut world = World::new(json!({})).await;
    world.send("a", "hi").await;
    world.ending("hi").await;
    world.call::<SessionsPatchParams>(json!({ "key": "a", "sendPolicy": "deny" })).await.unwrap();
    for text in ["hi", "new", "/stop"] {
        assert_eq!(
            refused(world.try_send("a", text, json!({})).await, InvalidRequest),
            "send blocked by session policy"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_stop_word_aborts_queued_runs_first_and_keeps_the_partial_text() {
    for word in ["/stop", "STOP!", "Please stop.", "停止。"] {
        let mut world = World::new(json!({})).await;
        world.send("a", "endless").await;
        pass(1).await;
        world.send("a", "waiting").await;
        let stopped = world.try_send("a", word, json!({})).await.unwrap();
        assert_eq!(
            stopped,
            ChatSendResult::Stopped(
                Aborted::new(["waiting".into(), "endless".into()]).aborted(true)
            )
        );

        assert_eq!(world.transcript("a").await, ["endless", "part"]);
        let ending = world.ending("endless").await;
        assert_eq!(
            (ending.state, ending.stop_reason.unwrap(), ending.message.unwrap().content.text()),
            (ChatState::Aborted, "stop".into(), "part".into())
        );
        assert_eq!(world.send("a", "endless").await, RunStatus::Timeout);
        assert_eq!(world.wait("endless").await.status, RunStatus::Error);
        assert_eq!(world.chat("a", "stop the war").await, "re stop the war");
    }
}

#[tokio::test(start_paused = true)]
async fn an_abort_reaches_a_run_of_either_method_wherever_it_is() {
    // Queued, streaming, inside the first tool and inside the second.
    for (text, after, calls, naps) in [
        ("queued", 1, 1, [0, 0]),
        ("endless", 1, 1, [0, 0]),
        ("naps", 5, 1, [1, 0]),
        ("naps", 15, 1, [2, 1]),
    ] {
        for by_agent in [false, true] {
            let mut world = World::new(json!({})).await;
            if text == "queued" {
                world.send("a", "slow").await;
            }
            if by_agent {
                world
                    .gateway
                    .run(AgentParams::new(text, text).session_key("a".to_owned()))
                    .await
                    .unwrap();
            } else {
                world.send_with("a", text, json!({ "queueMode": "followup" })).await;
            }
            pass(after).await;
            let abort = async || {
                world
                    .call::<ChatAbortParams>(json!({ "sessionKey": "a", "runId": text }))
                    .await
                    .unwrap()
                    .run_ids
            };
            assert_eq!([abort().await, abort().await], [vec![text.to_owned()], vec![]]);

            pass(300).await;
            assert_eq!(world.ending(text).await.state, ChatState::Aborted);
            assert_eq!(
                (world.model_calls(), world.parts.nap.counts()),
                (calls, naps),
                "{text} after {after}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_is_told_kept_and_not_replayed_to_the_model() {
    let mut world = World::new(json!({})).await;
    world.send("a", "fail").await;
    assert_eq!(world.ending("fail").await.error_message.unwrap(), "mock/main failed: no.");
    assert_eq!(
        refused(world.try_send("a", "fail", json!({})).await, Unavailable),
        "mock/main failed: no."
    );
    world.chat("a", "next").await;
    assert_eq!(world.transcript("a").await, ["fail", "mock/main failed: no.", "next", "re next"]);
    assert_eq!(texts(&world.last_request()), ["fail", "next"]);
}

#[tokio::test(start_paused = true)]
async fn a_reset_fences_the_running_turn_and_cancels_the_queue() {
    let mut world = World::new(json!({})).await;
    world.send("a", "endless").await;
    pass(1).await;
    world.send("a", "waiting").await;
    let id = world.history("a").await.session_id;

    world.send("a", "/NEW").await;
    pass(300).await;
    for run in ["endless", "waiting"] {
        assert_eq!(world.ending(run).await.stop_reason.unwrap(), "reset");
    }
    assert_eq!(world.transcript("a").await, ["Reset", "/NEW", "Started a new session."]);
    assert_eq!((world.history("a").await.session_id, world.model_calls()), (id, 1));

    world.chat("a", "kept").await;
    assert_eq!(world.send("a", "/NEW").await, RunStatus::Ok);
    assert_eq!(world.transcript("a").await.last().unwrap(), "re kept");

    assert_eq!(world.chat("a", "/new wise hello there").await, "re hello there");
    let request = world.last_request();
    assert_eq!((texts(&request), &*request.model.id), (vec!["hello there".into()], "wise"));
}

#[tokio::test(start_paused = true)]
async fn commands_show_and_change_settings_without_the_model() {
    let mut world = World::new(json!({})).await;
    for (command, answer) in [
        ("/model", "Model: mock/main"),
        ("/model nowhere/x", "the providers are: mock"),
        ("/model wise", "Model: mock/wise"),
        ("/think", "Thinking: medium"),
        ("/think: HIGH", "Thinking: high"),
        ("/think hard", "\"hard\" is not one of off, minimal"),
        (
            "/queue collect debounce:2s cap:5 drop:old",
            "Queue: collect debounce:2000ms cap:5 drop:old",
        ),
        ("/queue cap:0", "Nothing was changed"),
        ("/queue followup", "Queue: followup debounce:2000ms cap:5 drop:old"),
        ("/queue default", "Queue: steer debounce:500ms cap:100 drop:new"),
        ("/status", "Session: agent:main:a\nModel: mock/wise\nThinking: high"),
        ("/help", "/queue"),
    ] {
        assert_has(world.chat("a", command).await, answer);
    }
    assert_eq!(world.model_calls(), 0);

    for (text, level) in
        [("/think low why?", ThinkingLevel::Low), ("/etc/hosts", ThinkingLevel::High)]
    {
        world.chat("a", text).await;
        assert_eq!(world.last_request().thinking, level);
    }
    assert_eq!(texts(&world.last_request()), ["why?", "re why?", "/etc/hosts"]);
}

#[tokio::test(start_paused = true)]
async fn a_command_is_answered_at_once_in_a_busy_session_and_disturbs_nothing() {
    let mut world = World::new(json!({})).await;
    world.send("a", "naps").await;
    pass(1).await;
    assert_has(world.chat("a", "/status").await, "1 running, 0 waiting");
    world.ending("naps").await;
    assert_eq!(world.transcript("a").await, ["naps", "", "rested", "rested", "re naps"]);
}
