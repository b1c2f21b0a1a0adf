use cheliped::types::{Block, Thinking};
use cheliped::worker::{ModelError, ModelEvent, ModelInfo};

use super::*;

/// A model that fails as `kind` for a request that `is_bad`, and summarizes what it is not refused.
fn refusing(kind: FailureKind, is_bad: fn(&ModelRequest) -> bool) -> Parts {
    Parts::new(json!({})).script(move |request| match is_bad(request) {
        true => Reply::failure(kind),
        false => Reply::text("ok"),
    })
}

fn has_poison(request: &ModelRequest) -> bool {
    texts(request).concat().contains("poison")
}

/// The next plain message costs one call, so what was repaired is remembered.
async fn assert_healed(parts: &Parts, chat: &Conversation) {
    let before = parts.model.requests().len();
    assert_eq!(say(chat, "and now?").await.unwrap(), "ok");
    assert_eq!(parts.model.requests().len(), before + 1);
}

#[tokio::test(start_paused = true)]
async fn an_image_is_scaled_once_and_its_original_is_kept() {
    let parts = Parts::new(json!({}));
    let chat = start(&parts).await;
    say(&chat, Input::text("look").file(picture(9000, ImageFormat::Png))).await.unwrap();
    pass(3 * 3600).await;
    say(&chat, "again").await.unwrap();
    let [first, second] =
        parts.model.requests().iter().flat_map(images).collect::<Vec<_>>().try_into().unwrap();
    assert_eq!(image::load_from_memory(&first.bytes).unwrap().width(), 1568);
    assert_eq!(first, second);
    let sent = chat.history(None, 9).await.unwrap().items.remove(0).files.remove(0);
    assert_eq!(
        image::load_from_memory(&chat.file(&sent.blob).await.unwrap()).unwrap().width(),
        9000
    );
    let session = cheliped::sessions::SessionKey::of_conversation(
        &types::TenantUser::new("acme", "ann"),
        "one",
    );
    let stored =
        cheliped::admission::files::Contents::read(&*parts.store, &session).await.unwrap().files;
    assert_eq!(stored.len(), 2);
    chat.erase().await.unwrap();
    for blob in stored {
        assert_eq!(parts.store.blob(&blob).await.unwrap(), None);
    }
}

#[tokio::test(start_paused = true)]
async fn a_turn_sees_all_of_its_own_images_and_only_the_newest_of_the_earlier_ones() {
    let parts = Parts::new(json!({}));
    let chat = start(&parts).await;
    let many = (1..=20)
        .fold(Input::text("look"), |input, width| input.file(picture(width, ImageFormat::Png)));
    say(&chat, many).await.unwrap();
    say(&chat, "thanks").await.unwrap();
    let [first, second] = parts.model.requests().try_into().unwrap();
    assert_eq!((images(&first).len(), &images(&first)[12..]), (20, &images(&second)[..]));
    assert_has(&texts(&second)[0], "You cannot see its content");
}

#[tokio::test(start_paused = true)]
async fn refused_images_are_left_out_with_one_notice_and_earlier_ones_go_first() {
    let look = || Input::text("look").file(picture(4, ImageFormat::Png));
    let parts = refusing(FailureKind::Format, |request| images(request).len() > 2);
    let chat = start(&parts).await;
    for _ in 0..3 {
        assert_eq!(say(&chat, look()).await.unwrap(), "ok");
    }
    assert_healed(&parts, &chat).await;
    assert_eq!(images(&parts.model.requests().pop().unwrap()).len(), 1);
    assert_eq!(notices(&chat).await.len(), 1);

    let parts = refusing(FailureKind::Format, |request| !images(request).is_empty());
    let chat = start(&parts).await;
    assert_eq!(say(&chat, look()).await.unwrap(), "ok");
    assert_healed(&parts, &chat).await;
    assert_has(&notices(&chat).await[0], "refused some images");
}

#[tokio::test(start_paused = true)]
async fn a_message_that_was_refused_fails_only_its_own_turn() {
    for kind in [FailureKind::Format, FailureKind::Refusal, FailureKind::ContextOverflow] {
        let parts = refusing(kind, has_poison);
        let chat = start(&parts).await;
        say(&chat, "hello").await.unwrap();
        assert!(say(&chat, "poison").await.is_err());
        assert_eq!(say(&chat, "next").await.unwrap(), "ok", "{kind}");
        assert_healed(&parts, &chat).await;
    }
}

#[tokio::test(start_paused = true)]
async fn history_that_another_provider_refuses_even_to_summarize_is_left_out() {
    let parts = Parts::new(json!({}));
    say(&start(&parts).await, "poison").await.unwrap();
    let parts = Parts { model: refusing(FailureKind::Format, has_poison).model, ..parts };
    let chat = start(&parts).await;
    assert_eq!(say(&chat, "next").await.unwrap(), "ok");
    assert_healed(&parts, &chat).await;
    assert_has(&notices(&chat).await[0], "refused the earlier conversation");
}

#[tokio::test(start_paused = true)]
async fn a_refusal_for_size_in_any_words_is_met_with_a_summary() {
    let parts = refusing(FailureKind::Format, |request| texts(request).concat().len() > 30_000);
    let chat = start(&parts).await;
    for _ in 0..8 {
        assert_eq!(say(&chat, "word ".repeat(1800)).await.unwrap(), "ok");
    }
    assert_has(&texts(&parts.model.requests().pop().unwrap())[0], "summarized");
    assert_eq!(notices(&chat).await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_refused_setting_costs_the_conversation_nothing() {
    let parts = refusing(FailureKind::Format, |request| request.sampling.temperature.is_some());
    let chat = start(&parts).await;
    say(&chat, Input::text("look").file(picture(4, ImageFormat::Png))).await.unwrap();
    assert!(say(&chat, Input::text("hot").temperature(2.0)).await.is_err());
    assert_healed(&parts, &chat).await;
    let last = parts.model.requests().pop().unwrap();
    assert_eq!((images(&last).len(), &*texts(&last)[2]), (1, "hot"));
}

#[tokio::test(start_paused = true)]
async fn refused_schemas_are_made_plain_and_the_description_keeps_them() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Code {
        #[schemars(regex(pattern = "^[A-Z]+$"))]
        codes: String,
    }
    let has_pattern = |request: &ModelRequest| {
        request.tools.iter().any(|it| it.parameters.as_str().contains("pattern"))
    };
    let parts = Parts::new(json!({})).script(move |request| match has_pattern(request) {
        true => Reply::default().fail(ModelError::new(FailureKind::Format, "Invalid schema.")),
        false => Reply::text("ok"),
    });
    let tool = tool_fn("code", "Takes codes.", async |args: Code, _| Ok(args.codes));
    let chat =
        parts.builder().tool(tool).start().await.unwrap().user("acme", "ann").conversation("1");
    assert_eq!(say(&chat, "hello").await.unwrap(), "ok");
    assert_healed(&parts, &chat).await;
    assert_has(&*parts.model.requests().pop().unwrap().tools[0].description, "^[A-Z]+$");
}

#[tokio::test(start_paused = true)]
async fn refused_reasoning_is_dropped_once() {
    let thinks = |message: &PromptMessage| matches!(message, PromptMessage::Assistant(it) if matches!(it.content[0], Block::Thinking(_)));
    let parts = Parts::new(json!({})).script(move |request| match request.messages.len() {
        1 => Reply::default()
            .event(ModelEvent::Thinking(Thinking::new("hm").signature("stale")))
            .say("ok"),
        _ if request.messages.iter().any(thinks) => Reply::failure(FailureKind::Format),
        _ => Reply::text("ok"),
    });
    let chat = start(&parts).await;
    for text in ["one", "two"] {
        say(&chat, text).await.unwrap();
    }
    assert_healed(&parts, &chat).await;
}

#[tokio::test(start_paused = true)]
async fn a_huge_message_fails_without_a_call_and_the_limit_fits_what_is_left() {
    let mut parts = refusing(FailureKind::Format, |_| false);
    parts.model =
        parts.model.models([ModelInfo::new("main").context_window(20_000).max_tokens(20_000)]);
    let chat = start(&parts).await;
    assert_has(say(&chat, "word ".repeat(99_000)).await.unwrap_err().to_string(), "room for 20000");
    assert_eq!(say(&chat, "word ".repeat(8000)).await.unwrap(), "ok");
    let [request] = parts.model.requests().try_into().unwrap();
    assert!((4000..10_000).contains(&request.max_tokens().unwrap()), "{:?}", request.max_tokens());
    assert_has(&notices(&chat).await[1], "too large");
}

#[tokio::test(start_paused = true)]
async fn an_input_that_has_joined_a_turn_is_not_taken_for_history() {
    let script = |request: &_| match has_poison(request) {
        true => Reply::failure(FailureKind::Format),
        false => obey(request),
    };
    let mut world = Parts::new(json!({})).script(script).start().await;
    world.chat("a", "hello").await;
    world.send("a", "naps").await;
    pass(1).await;
    assert_has(world.chat("a", "poison").await, "failed");
    assert_eq!(world.chat("a", "next").await, "re next");
    assert_eq!(texts(&world.last_request())[..2], ["hello", "re hello"]);
}

#[tokio::test(start_paused = true)]
async fn a_message_that_makes_the_server_fail_is_no_outage_and_costs_no_image() {
    let parts = refusing(FailureKind::ServerError, has_poison);
    let (chat, started) = (start(&parts).await, tokio::time::Instant::now());
    say(&chat, Input::text("look").file(picture(4, ImageFormat::Png))).await.unwrap();
    assert!(say(&chat, "poison").await.is_err());
    assert_eq!(say(&chat, "next").await.unwrap(), "ok");
    assert_healed(&parts, &chat).await;
    assert_eq!(images(&parts.model.requests().pop().unwrap()).len(), 1);
    assert!(started.elapsed() < secs(60));
}

#[tokio::test(start_paused = true)]
async fn a_refused_result_is_left_out_and_the_history_stays() {
    let parts = Parts::new(json!({})).script(|request| {
        match request.messages.last().unwrap().text().as_str() {
            "rested" => Reply::failure(FailureKind::Refusal),
            _ => obey(request),
        }
    });
    let chat = start(&parts).await;
    say(&chat, "hello").await.unwrap();
    assert_eq!(say(&chat, "naps").await.unwrap(), "re naps");
    assert_eq!(texts(&parts.model.requests().pop().unwrap())[0], "hello");
    assert_has(&notices(&chat).await[0], "a tool's result");
}

#[tokio::test(start_paused = true)]
async fn a_request_is_repaired_although_its_fallback_is_down() {
    let model = json!({ "primary": "mock/main", "fallbacks": ["mock/wise"] });
    let parts = Parts::new(json!({ "agents": { "defaults": { "model": model } } }));
    let parts = parts.script(|request| match &*request.model.id {
        "wise" => Reply::failure(FailureKind::Overloaded),
        _ if images(request).is_empty() => Reply::text("ok"),
        _ => Reply::failure(FailureKind::Format),
    });
    let look = Input::text("look").file(picture(4, ImageFormat::Png));
    assert_eq!(say(&start(&parts).await, look).await.unwrap(), "ok");
}

#[tokio::test(start_paused = true)]
async fn a_heavy_image_is_taken_only_if_its_pixels_account_for_its_bytes() {
    let chat = start(&Parts::new(json!({}))).await;
    for (width, is_taken) in [(100_000, true), (4, false)] {
        let mut bytes = std::io::Cursor::new(Vec::new());
        image::GrayImage::new(width, 2).write_to(&mut bytes, ImageFormat::Png).unwrap();
        let heavy = File::new("a.png", [bytes.into_inner(), vec![0; 7_000_000]].concat());
        assert_eq!(chat.send(Input::text("look").file(heavy)).await.is_ok(), is_taken);
    }
}
