use cheliped::admission::Outcome;
use cheliped::types::{FailureKind, StopReason, ToolChoice};

use super::*;

#[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
struct Ticket {
    summary: String,
    #[schemars(range(min = 1, max = 5))]
    urgency: u8,
    order: Option<u32>,
}

/// An app whose model gives `replies` in turn, by how many the conversation has had.
async fn replying(replies: impl Into<Vec<Reply>>) -> App {
    let replies = replies.into();
    let script = move |request: &ModelRequest| {
        let earlier =
            request.messages.iter().filter(|it| matches!(it, PromptMessage::Assistant(_)));
        replies[earlier.count()].clone()
    };
    App::start(Parts::new(json!({})).script(script), |builder| builder).await
}

const GOOD: &str =
    r#"{"summary":"see /workspace/a.csv [[reply_to_current]]","urgency":2,"order":null}"#;

#[tokio::test(start_paused = true)]
async fn a_wrong_answer_is_shown_its_mistake_and_the_right_one_is_not_rewritten() {
    let app = replying([
        Reply::text("Let me look.").call("look", "{}"),
        Reply::text("It is urgent."),
        Reply::text(r#"{"summary":"x","urgency":9}"#),
        Reply::text(GOOD),
    ])
    .await;
    let ticket: Ticket = app.chat().ask("My lamp is on fire.").await.unwrap();
    let summary = "see /workspace/a.csv [[reply_to_current]]".into();
    assert_eq!(ticket, Ticket { summary, urgency: 2, order: None });
    let request = app.last_request();
    assert_has(request.output_schema.as_ref().unwrap().as_str(), r#""maximum":5"#);
    let shown = texts(&request);
    assert_has(&shown[0], r#""urgency""#);
    assert_has(&shown[4], "it is not JSON alone");
    assert!(shown[6].contains("/urgency") && shown[6].contains("<=5"), "{}", shown[6]);
    assert_eq!(messages(&app.chat()).await[4].role, Role::System);
}

#[tokio::test(start_paused = true)]
async fn corrections_are_bounded_also_across_a_crash() {
    let app = replying(vec![Reply::text("[]").pause(secs(10)); 9]).await;
    let run = app.chat().send(Input::text("hi").output::<Ticket>()).await.unwrap().id().to_owned();
    pass(15).await;
    let app = app.crash().await;
    let error = app.ann().run(&run).await.unwrap().output::<Ticket>().await.unwrap_err();
    assert!(
        matches!(error, ReplyError::Ended(Outcome::Error(it)) if it.kind == FailureKind::InvalidOutput)
    );
    assert_eq!(app.parts.model.requests().len(), 4, "three answers, and one that was cut off");
}

#[tokio::test(start_paused = true)]
async fn any_type_can_be_asked_for_and_a_cut_answer_is_an_error() {
    let cut = Reply::text(r#"{"val"#).reason(StopReason::Length);
    let app = replying([Reply::text(r#"{"value":[3,4]}"#), cut, Reply::text("plain")]).await;
    assert_eq!(app.chat().ask::<Vec<u8>>("Numbers?").await.unwrap(), [3, 4]);
    assert!(matches!(app.chat().ask::<bool>("Yes?").await, Err(ReplyError::CutOff { .. })));
    let untyped = app.chat().send("hi").await.unwrap().output::<Ticket>().await;
    assert!(matches!(untyped, Err(ReplyError::WrongType { text, .. }) if text == "plain"));
}

#[tokio::test(start_paused = true)]
async fn the_settings_of_a_run_reach_its_requests_and_no_later_ones() {
    let app = App::new().await;
    let input = Input::text("one two").temperature(0.0).top_p(0.5).max_tokens(7).stop("two");
    assert_eq!(say(&app.chat(), input.extra("seed", 4).instructions("Be curt.")).await, "re one ");
    let request = app.last_request();
    assert_eq!((request.sampling.temperature, request.sampling.top_p), (Some(0.0), Some(0.5)));
    assert_eq!((request.max_tokens(), &request.extra_body["seed"]), (Some(7), &json!(4)));
    assert!(request.system.ends_with("Be curt."));
    say(&app.chat(), Input::text("hi").tool_choice(ToolChoice::None)).await;
    let request = app.last_request();
    assert!(
        request.tools.is_empty() && request.extra_body.is_empty() && request.max_tokens().is_none()
    );
}

#[tokio::test(start_paused = true)]
async fn a_tool_choice_holds_until_a_tool_has_been_called() {
    let app =
        replying([Reply::text("No."), Reply::default().call("look", "{}"), Reply::text("Done.")])
            .await;
    let look = ToolChoice::Tool("look".into());
    assert_eq!(say(&app.chat(), Input::text("hi").tool_choice(look.clone())).await, "Done.");
    let choices = app.parts.model.requests().into_iter().map(|request| request.tool_choice);
    assert_eq!(Vec::from_iter(choices), [look.clone(), look, ToolChoice::Auto]);

    let absent = Input::text("hi").tool_choice(ToolChoice::Tool("absent".into()));
    let error = app.chat().send(absent).await.unwrap().reply().await.unwrap_err();
    assert_has(error.to_string(), "no such tool");
}
