//! Nothing that a chat sends is dropped or cut without a word.

use cheliped::delivery::IncomingFile;

use super::*;

#[tokio::test(start_paused = true)]
async fn a_burst_is_read_whole_and_what_is_past_the_bound_is_refused_once() {
    let (channel, world) = simple(json!({})).await;
    say(&channel, "ada", "slow start").await;
    for number in 1..=130 {
        channel.post(channel.message("ada", &format!("order {number}")));
    }
    pass(60).await;
    let read = world
        .last_request()
        .messages
        .iter()
        .map(words)
        .filter(|it| it.starts_with("order"))
        .count();
    let replies = channel.texts("ada");
    assert_eq!(
        (read, &replies[1..]),
        (100, &["re slow start", "re order 100"].map(String::from)[..])
    );
    assert_has(&replies[0], "Your message \"order 101\" was not taken");
}

#[tokio::test(start_paused = true)]
async fn a_stop_word_counts_only_while_something_runs() {
    let (channel, _world) = simple(json!({})).await;
    for text in ["Stop", "slow one", "Stop!", "exit"] {
        say(&channel, "ada", text).await;
    }
    assert_eq!(channel.texts("ada"), ["re Stop", "Stopped.", "re exit"]);
}

#[tokio::test(start_paused = true)]
async fn a_quoted_message_is_whole_and_the_model_hears_of_files_that_are_left_out() {
    let (channel, world) = simple(json!({})).await;
    let mut message = channel.message("ada", "translate this");
    message.quoted = Some("clause ".repeat(500) + "The deposit is 2750.");
    message.files = (0..12).map(|it| IncomingFile::new(format!("page {it}"), None, None)).collect();
    channel.post(message);
    pass(5).await;
    let prompt = texts(&world.last_request()).concat();
    assert_has(&prompt, "The deposit is 2750.");
    assert_has(&prompt, "had 12 files, and only the first 10");
}

#[tokio::test(start_paused = true)]
async fn the_chat_hears_that_its_conversation_is_archived() {
    let (channel, world) = simple(json!({})).await;
    say(&channel, "ben", "hello").await;
    let archive = json!({ "key": "chat:direct:ben", "archived": true });
    world.call::<cheliped::wire::SessionsPatchParams>(archive).await.unwrap();
    say(&channel, "ben", "still there?").await;
    assert_has(&channel.texts("ben")[1], "archived");
}

#[tokio::test(start_paused = true)]
async fn status_shows_the_queue_of_its_own_channel() {
    let channel = RecordingChannel::new("chat");
    let parts =
        Parts::new(json!({ "messages": { "queue": { "byChannel": { "chat": "collect" } } } }));
    let _world = start(parts, &channel, json!({})).await;
    say(&channel, "ada", "/queue").await;
    assert_has(&channel.texts("ada")[0], "Queue: collect");
}
