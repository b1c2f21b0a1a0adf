use cheliped::types::StopReason;
use cheliped::worker::ModelEvent;

use super::*;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Note {
    #[serde(default)]
    text: String,
}

/// Makes the call that `first` has, and then answers with its result.
async fn result_of(first: Reply) -> Result<String, ReplyError> {
    let parts = Parts::new(json!({})).script(move |request| match request.messages.last() {
        Some(PromptMessage::ToolResult(result)) => Reply::text(&result.text),
        _ => first.clone(),
    });
    let echo = tool_fn("echo", "Echoes.", async |note: Note, _| Ok(format!("got {}", note.text)));
    say(
        &parts.builder().tool(echo).start().await.unwrap().user("acme", "ann").conversation("1"),
        "go",
    )
    .await
}

#[tokio::test(start_paused = true)]
async fn arguments_whose_meaning_is_plain_are_understood() {
    for arguments in [
        r#"{}{"text":"a\nb"}"#,
        r#"null {"text":"a\nb"}{"text":"a\nb"}{}"#,
        r#"{"text":"a\nb"}}"#,
        r#"{"text":"a\nb"}<|call|>"#,
        r#""{\"text\":\"a\\nb\"}""#,
        "```json\n{\"text\": \"a\\nb\"}\n```",
        "{text: 'a\nb',}",
    ] {
        assert_eq!(
            result_of(Reply::default().call("echo", arguments)).await.unwrap(),
            "got a\nb",
            "{arguments}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn any_others_are_refused_with_the_mistake() {
    let deep = format!("{{text: {}", "[".repeat(100_000));
    for arguments in [
        r#"{"text":"a"}{"text":"b"}"#,
        r#"{"text":"a"} and b"#,
        r#"{"text":"\d"}"#,
        r#"{"text":"a"#,
        &deep,
    ] {
        assert_has(
            result_of(Reply::default().call("echo", arguments)).await.unwrap(),
            "invalid arguments",
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_decorated_name_finds_its_tool_and_an_unknown_one_is_told_the_tools() {
    for name in ["functions.echo:0", "echo<|channel|>commentary", "default_api.Echo()", " echo "] {
        assert_eq!(result_of(Reply::default().call(name, "{}")).await.unwrap(), "got ", "{name}");
    }
    assert_has(
        result_of(Reply::default().call("github.echo", "{}")).await.unwrap(),
        "The tools are: echo, nap",
    );
}

#[tokio::test(start_paused = true)]
async fn a_cut_call_is_not_run_and_the_model_gets_two_more_tries() {
    let cut =
        Reply::text("I will.").call("nap", "{}").event(ModelEvent::Finished(StopReason::Length));
    assert_has(result_of(cut.clone()).await.unwrap(), "reached the output limit");
    let parts = Parts::new(json!({})).script(move |_| cut.clone());
    assert_has(say(&start(&parts).await, "go").await.unwrap_err().to_string(), "output limit");
    assert_eq!((parts.model.requests().len(), parts.nap.counts()), (3, [0, 0]));
}

#[tokio::test(start_paused = true)]
async fn text_that_a_model_takes_back_is_not_part_of_the_answer() {
    let reply = Reply::text("A thought.").pause(secs(1)).event(ModelEvent::TextReset).say("13");
    assert_eq!(result_of(reply).await.unwrap(), "13");
}

#[tokio::test(start_paused = true)]
async fn a_typed_answer_is_whole_if_only_blanks_ran_into_the_limit() {
    for (text, expected) in [("{\"value\": 7}\n\t\t", Some(7)), ("{\"value\": 7", None)] {
        let parts =
            Parts::new(json!({})).script(move |_| Reply::text(text).reason(StopReason::Length));
        assert_eq!(start(&parts).await.ask::<u8>("How many?").await.ok(), expected);
    }
}
