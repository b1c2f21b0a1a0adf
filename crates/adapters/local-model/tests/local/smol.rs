use std::io::Write;
use std::path::Path;

use cheliped_local_model::{Hub, LoadError, LocalModel};
use cheliped_plugin::{Model, ModelEvent, ModelRequest, PromptMessage};
use cheliped_types::{AssistantMessage, StopReason};
use futures::TryStreamExt;

use crate::{ask, request};

const NAME: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

/// One test, so that the model is loaded once.
#[tokio::test]
async fn smollm2_answers_remembers_and_stops_when_dropped() {
    let hub = Hub::new(Path::new(env!("CARGO_TARGET_TMPDIR")).join("models"));
    let model = LocalModel::new(hub).pretrained(NAME);
    match model.load(NAME).await {
        Err(error @ (LoadError::Unreachable(_) | LoadError::NotFound(_))) => {
            // Not `eprintln!`, which the harness would hide.
            return writeln!(std::io::stderr(), "SKIPPED, no {NAME}: {error}").unwrap();
        }
        other => other.unwrap(),
    }

    let mut chat = request(&model, "What is the capital of France?", 20);
    let first = ask(&model, &chat).await.unwrap();
    assert_eq!(first.pieces, ["The", " capital", " of", " France", " is", " Paris", "."]);
    assert_eq!((first.usage.input, first.usage.output, first.reason), (37, 8, StopReason::Stop));

    chat.messages
        .push(PromptMessage::Assistant(AssistantMessage::from_text(first.pieces.concat())));
    chat.messages.push(PromptMessage::user("And of Italy?"));
    let second = ask(&model, &chat).await.unwrap();
    assert!(second.pieces.concat().contains("Rome"), "{second:?}");
    assert_eq!(second.usage.cache_read, 44, "all of the first call but its ending");

    // The answer is in the first chunk of the prompt, and the question in the second.
    let filler = "The weather was mild that day. ".repeat(16);
    let story = format!("My dog is called Biscuit. {filler}What is my dog called?");
    let third = ask(&model, &request(&model, &story, 12)).await.unwrap();
    assert!(third.usage.input > 128 && third.pieces.concat().contains("Biscuit"), "{third:?}");

    // Had the first call gone on, the second would find nearly all 6,000 tokens already read.
    let long = request(&model, &"one two three ".repeat(2000), 1);
    cached_at_start(&model, &long).await;
    assert!(cached_at_start(&model, &long).await < 5000);
    assert_eq!(ask(&model, &chat).await.unwrap().pieces, second.pieces);
}

/// Drops the call as soon as it has begun.
async fn cached_at_start(model: &LocalModel, request: &ModelRequest) -> u64 {
    let mut events = model.stream(request).await.unwrap();
    loop {
        if let ModelEvent::Usage(usage) = events.try_next().await.unwrap().unwrap() {
            return usage.cache_read;
        }
    }
}
