//! Compaction, the memory flush before it, and context engines.

use std::sync::Arc;

use cheliped::protocol::{FailureKind, Message, RunKey, ToolResult, Usage, UserMessage};
use cheliped::sessions::SessionKey;
use cheliped::store::BoxError;
use cheliped::wire::*;
use cheliped::worker::{Assembled, ContextEngine, ModelInfo, ModelRequest, PromptMessage, Turn};
use cheliped::{Tool, ToolContext, ToolError, ToolOutput};
use cheliped_testkit::{Reply, ScriptedModel};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::world::*;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Kind {
    Answer,
    Flush,
    Summary,
}

fn kind(request: &ModelRequest) -> Kind {
    if request.system.starts_with("Summarize") {
        Kind::Summary
    } else if texts(request).iter().any(|text| text.contains("NO_REPLY")) {
        Kind::Flush
    } else {
        Kind::Answer
    }
}

fn tokens(request: &ModelRequest) -> u64 {
    (request.system.len() + texts(request).concat().len()) as u64 / 4
}

/// A tool to save with, whose result is as large as it is asked to be.
struct Write;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Size {
    size: usize,
}

impl Tool for Write {
    const NAME: &str = "write";
    const DESCRIPTION: &str = "Writes.";
    type Args = Size;

    async fn call(&self, Size { size }: Size, _: &ToolContext) -> Result<ToolOutput, ToolError> {
        Ok("蟹".repeat(size).into())
    }
}

/// Saves once in a flush, and calls for a huge result when it is told `dump`.
fn sensible(request: &ModelRequest) -> Reply {
    let is_fresh = matches!(request.messages.last(), Some(PromptMessage::User(_)));
    match kind(request) {
        Kind::Summary => Reply::text("the gist"),
        Kind::Flush if is_fresh => Reply::text("Saving.").call("write", r#"{"size":1}"#),
        Kind::Flush => Reply::text("Saved."),
        Kind::Answer if texts(request).last().unwrap() == "dump" => {
            Reply::default().call("write", r#"{"size":60000}"#)
        }
        Kind::Answer => Reply::text("ok"),
    }
}

/// The model claims `window` tokens, really has `room`, and counts honestly.
fn parts(
    worker: Value,
    window: u64,
    room: u64,
    script: impl Fn(&ModelRequest) -> Reply + Send + Sync + 'static,
) -> Parts {
    let script = move |request: &_| match tokens(request) {
        size if size > room => Reply::failure(FailureKind::ContextOverflow),
        size => script(request).usage(Usage::new(size, 1_u64)),
    };
    let model = ScriptedModel::new(script).models([ModelInfo::new("main").context_window(window)]);
    Parts { model, ..Parts::new(json!({ "worker": worker })) }
}

fn page(number: usize, tokens: usize) -> String {
    format!("[page {number}]{}", " abc".repeat(tokens))
}

fn kinds(world: &World) -> Vec<Kind> {
    world.parts.model.requests().iter().map(kind).collect()
}

async fn compactions(world: &World) -> u32 {
    world.entry("a").await.unwrap().compaction_count
}

#[tokio::test(start_paused = true)]
async fn each_compaction_follows_exactly_one_flush_that_sees_the_whole_history() {
    let mut world =
        parts(json!({}), 16_000, 16_000, sensible).start_with(|builder| builder.tool(Write)).await;
    let mut sent = 0;
    while sent == 0 || compactions(&world).await < 2 {
        sent += 1;
        assert_eq!(world.chat("a", &page(sent, 1300)).await, "ok");
    }
    for _ in 0..4 {
        sent += 1;
        world.chat("a", &page(sent, 1500)).await;
    }
    assert_eq!(compactions(&world).await, 2);
    assert_eq!((&*world.chat("a", "dump").await, compactions(&world).await), ("ok", 3));

    let mut steps = kinds(&world);
    steps.retain(|kind| *kind != Kind::Answer);
    let flush_calls = steps.iter().filter(|kind| **kind == Kind::Flush).count();
    steps.dedup();
    assert_eq!((steps, flush_calls), ([Kind::Flush, Kind::Summary].repeat(3), 6));
    let requests = world.parts.model.requests();
    assert_has(
        &texts(requests.iter().find(|request| kind(request) == Kind::Flush).unwrap())[0],
        "[page 1]",
    );

    let last = world.last_request();
    assert!(matches!(
        last.messages[..],
        [PromptMessage::User(_), PromptMessage::Assistant(_), PromptMessage::ToolResult(_)]
    ));
    assert_has(&texts(&last)[0], "the gist");
    assert_eq!(
        world.history("a").await.total_messages,
        2 * sent as u64 + 4,
        "nothing is deleted, and no flush is shown"
    );
    let streamed = |event: &Arc<Event>| matches!(&**event, Event::Chat(event) if event.delta_text.as_ref().is_some_and(|text| text != "ok"));
    assert!(!world.events().iter().any(streamed));
}

#[tokio::test(start_paused = true)]
async fn a_summary_that_fails_or_is_empty_changes_nothing() {
    for bad in [
        Reply::failure(FailureKind::Format),
        Reply::text(" "),
        Reply::default().call("write", "{}"),
    ] {
        let script = move |request: &_| {
            if kind(request) == Kind::Summary { bad.clone() } else { sensible(request) }
        };
        let mut world = parts(json!({}), 16_000, 16_000, script).start().await;
        assert_eq!(world.chat("a", "/compact").await, "There is nothing to compact.");
        for number in 0..4 {
            assert_eq!(world.chat("a", &page(number, 3300)).await, "ok");
        }
        refused(world.gateway.call(SessionsCompactParams::new("a")).await, ErrorCode::Unavailable);
        world.chat("a", "hi").await;
        assert_eq!((compactions(&world).await, world.last_request().messages.len()), (0, 9));
    }
}

#[tokio::test(start_paused = true)]
async fn history_larger_than_the_window_is_summarized_in_parts() {
    let mut large = parts(json!({}), 900_000, 900_000, sensible).start().await;
    for number in 0..10 {
        large.chat("a", &page(number, 2000)).await;
    }
    // It claims more room than it has, so the parts have to shrink too.
    let mut world =
        Parts { store: large.parts.store.clone(), ..parts(json!({}), 8000, 2500, sensible) }
            .start()
            .await;
    drop(large);
    assert_eq!(world.chat("a", "and now?").await, "ok");

    let requests = world.parts.model.requests();
    let summarized: Vec<_> = requests
        .iter()
        .filter(|request| kind(request) == Kind::Summary && tokens(request) <= 2500)
        .flat_map(texts)
        .collect();
    (0..9).for_each(|number| assert_has(summarized.concat(), &format!("[page {number}]")));
    assert!(summarized[1..].iter().all(|prompt| prompt.contains("the gist")));
}

#[tokio::test(start_paused = true)]
async fn a_reserve_larger_than_the_window_is_clamped_and_old_counts_set_off_nothing() {
    let mut world =
        parts(json!({ "compaction": { "reserveTokens": 20_000 } }), 16_000, 16_000, sensible)
            .start()
            .await;
    assert_eq!(world.chat("a", "hi").await, "ok");
    for number in 0..3 {
        world.chat("a", &page(number, 3900)).await;
    }
    assert_eq!(kinds(&world), [Kind::Answer; 4]);

    assert_eq!(
        world.chat("a", "/compact mind the crabs").await,
        "The earlier conversation is now a summary."
    );
    assert_has(world.last_request().system, "mind the crabs");
    let mut world = world.crash().await;
    world.chat("a", &page(3, 3900)).await;
    assert_eq!(compactions(&world).await, 1);
    assert!(!texts(&world.last_request()).concat().contains("/compact"));
}

#[tokio::test(start_paused = true)]
async fn what_can_never_fit_gives_one_clear_error_after_few_calls() {
    let mut world = parts(json!({}), 1000, 1000, sensible).start().await;
    let error = world.agent("hi", json!({ "extraSystemPrompt": page(0, 1000) })).await.unwrap_err();
    assert_has(error.message, "The system prompt and the tools take about");
    assert_eq!(world.model_calls(), 0);

    assert_has(world.chat("main", &page(1, 3000)).await, "check contextWindow");
    assert!(world.model_calls() <= 2);
    assert_eq!(world.chat("main", "hi").await, "ok");
}

#[tokio::test(start_paused = true)]
async fn an_overflow_compacts_even_when_automatic_compaction_is_off() {
    let mut world =
        parts(json!({ "compaction": { "enabled": false } }), 9000, 10_000, sensible).start().await;
    for number in 0..4 {
        assert_eq!(world.chat("a", &page(number, 3000)).await, "ok");
        assert_eq!(compactions(&world).await, u32::from(number == 3));
    }
    assert_has(texts(&world.last_request()).concat(), "[page 3]");
    assert!(!world.gateway.call(SessionsCompactParams::new("never")).await.unwrap().compacted);
    assert!(world.gateway.call(SessionsCompactParams::new("a")).await.unwrap().compacted);
}

#[tokio::test(start_paused = true)]
async fn a_reset_can_flush_the_conversation_that_it_ends() {
    let worker = json!({ "compaction": { "memoryFlush": { "onReset": true, "prompt": " Save or say NO_REPLY. " } } });
    let mut world =
        parts(worker, 16_000, 16_000, sensible).start_with(|builder| builder.tool(Write)).await;
    world.chat("a", "my name is Ada").await;
    world.chat("a", "/new").await;
    world.chat("a", "hi").await;
    assert_eq!(kinds(&world), [Kind::Answer, Kind::Flush, Kind::Flush, Kind::Answer]);
    let flush = texts(&world.parts.model.requests()[1]);
    assert!(flush[0] == "my name is Ada" && flush[2].ends_with("\n\nSave or say NO_REPLY."));
    assert_eq!(texts(&world.last_request()), ["hi"]);
    assert_eq!(
        world.transcript("a").await,
        ["Reset", "/new", "Started a new session.", "hi", "ok"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_conversation_survives_a_change_of_provider_unless_told_otherwise() {
    for (fresh, seen) in [
        (false, "hi|re hi|next"),
        (true, "moved from mock to other, and its 2 earlier messages were left out.|next"),
    ] {
        let other = ScriptedModel::new(obey);
        let parts = Parts::new(json!({ "worker": { "freshOnProviderChange": fresh } }));
        let mut world = parts.start_with(|builder| builder.model("other", other.clone())).await;
        for text in ["hi", "/model other/x", "next"] {
            world.chat("a", text).await;
        }
        assert_has(texts(&other.requests()[0]).join("|"), seen);
    }
}

#[derive(Clone, Default)]
struct Goldfish(Arc<Mutex<Vec<String>>>);

#[cheliped::async_trait]
impl ContextEngine for Goldfish {
    async fn assemble(&self, _: &Turn, mut messages: Vec<Message>) -> Result<Assembled, BoxError> {
        let last = messages.pop().unwrap();
        assert_ne!(last, Message::User(UserMessage::new("break")));
        let mut assembled =
            Assembled::from(vec![last, Message::ToolResult(ToolResult::new("x", "y", "orphan"))]);
        assembled.system_addition = Some("Blub.".into());
        Ok(assembled)
    }

    async fn compact(&self, _: &Turn, older: &[Message]) -> Result<Option<String>, BoxError> {
        Ok(Some(format!("{} forgotten", older.len())))
    }

    async fn commit_turn(
        &self,
        _: &SessionKey,
        _: &RunKey,
        input: &str,
        reply: &str,
    ) -> Result<(), BoxError> {
        self.0.lock().push(format!("{input}/{reply}"));
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn an_engine_shapes_the_context_until_it_fails() {
    let engine = Goldfish::default();
    let mut world =
        Parts::new(json!({})).start_with(|builder| builder.context_engine(engine.clone())).await;
    for text in ["one", "fail", "two", "/compact"] {
        world.chat("a", text).await;
    }
    assert!(
        texts(&world.last_request()) == ["two"] && world.last_request().system.ends_with("Blub.")
    );
    assert_eq!(*engine.0.lock(), ["one/re one", "two/re two"]);

    for text in ["break", "three"] {
        assert_eq!(world.chat("a", text).await, format!("re {text}"));
        assert_has(&texts(&world.last_request())[0], "3 forgotten");
    }
}

#[tokio::test(start_paused = true)]
async fn a_flush_that_a_huge_result_leaves_no_room_for_sees_that_result_cut() {
    let mut world =
        parts(json!({}), 16_000, 13_000, sensible).start_with(|builder| builder.tool(Write)).await;
    world.chat("a", &page(0, 9500)).await;
    assert_eq!(world.chat("a", "dump").await, "ok");
    let requests = world.parts.model.requests();
    let flush = requests.iter().rfind(|request| kind(request) == Kind::Flush).unwrap();
    assert!(texts(flush)[0].starts_with("[page 0]") && tokens(flush) < 13_000);
}
