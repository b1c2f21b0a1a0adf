//! The agent loop.

use cheliped::protocol::{
    AssistantMessage, Block, Message, ModelRef, StopReason, Thinking, Timestamp, ToolCall,
    ToolResult,
};
use cheliped::sessions::{Audience, SessionDraft};
use cheliped::wire::*;
use cheliped::worker::{ModelRequest, PromptMessage};
use cheliped::{Gateway, Tool, ToolContext, ToolError, ToolOutput};
use cheliped_testkit::Reply;
use serde_json::json;

use crate::world::*;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Times {
    /// How often.
    times: usize,
}

struct Crab;

impl Tool for Crab {
    const NAME: &str = "crab";
    const DESCRIPTION: &str = "Crabs.";
    type Args = Times;

    async fn call(&self, args: Times, _: &ToolContext) -> Result<ToolOutput, ToolError> {
        assert!(args.times > 0);
        Ok("🦀".repeat(args.times).into())
    }
}

fn once(first: Reply) -> impl Fn(&ModelRequest) -> Reply {
    move |request| if request.messages.len() == 1 { first.clone() } else { Reply::text("done") }
}

#[tokio::test(start_paused = true)]
async fn whatever_goes_wrong_in_a_tool_the_model_sees_it_and_the_run_goes_on() {
    let cases = [
        ("crab", r#"{"times":2}"#, "🦀🦀"),
        ("crab", r#"{"times":"x"}"#, "invalid arguments: times"),
        ("crab", "{not json", "invalid arguments"),
        ("crab", r#"{"times":0}"#, "the tool panicked"),
        ("crab", r#"{"times":1010}"#, "🦀\n[cut here: 40 more bytes"),
        ("lobster", "{}", "no tool of that name"),
    ];
    let calls = cases
        .iter()
        .fold(Reply::text("Let me see."), |reply, (name, args, _)| reply.call(name, *args));
    let mut world = Parts::new(json!({ "worker": { "maxToolResultChars": 1000 } }))
        .script(once(calls))
        .start_with(|builder| builder.tool(Crab))
        .await;
    let result = world.agent("go", json!({})).await.unwrap().result.unwrap();
    assert_eq!(
        (&*result.payloads[1].text, result.meta.agent_meta.usage.unwrap().total),
        ("done", 30)
    );

    let request = world.last_request();
    texts(&request)[2..]
        .iter()
        .zip(cases)
        .for_each(|(result, (.., expected))| assert_has(result, expected));
    assert_eq!(
        json!(request.tools[0].parameters)["properties"]["times"]["description"],
        "How often."
    );
    let deltas: Vec<_> = world
        .chat_events("go")
        .into_iter()
        .filter_map(|event| Some((event.delta_text?, event.replace)))
        .collect();
    assert_eq!(deltas, [("Let me see.".into(), false), ("done".into(), true)]);
}

#[tokio::test(start_paused = true)]
async fn text_goes_out_in_batches() {
    let reply = (0..10).fold(Reply::default(), |reply, n| {
        reply.say(n.to_string()).pause(std::time::Duration::from_millis(40))
    });
    let mut world = Parts::new(json!({})).script(once(reply)).start().await;
    world.send("a", "count").await;
    world.ending("count").await;
    let deltas: Vec<_> =
        world.chat_events("count").into_iter().filter_map(|event| event.delta_text).collect();
    assert_eq!(deltas, ["0123", "4567", "89"]);
}

#[tokio::test(start_paused = true)]
async fn a_response_that_is_no_answer_fails_in_bounded_time() {
    for (reply, cause) in [
        (Reply::text(" "), "neither text nor a whole tool call"),
        (Reply::default().reason(StopReason::Length), "reached its output limit"),
        (Reply::default().reason(StopReason::Refusal), "declined"),
        (Reply::text("so far").pause(secs(99_999)), "sent nothing for 180s"),
        (Reply::text("x".repeat(9 << 20)), "8 MiB"),
    ] {
        let mut world = Parts::new(json!({})).script(once(reply)).start().await;
        assert_has(world.chat("a", "first").await, cause);
        assert_eq!(world.chat("a", "second").await, "done");
        assert_eq!(texts(&world.last_request()), ["first", "second"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_model_that_calls_tools_for_ever_is_stopped_and_says_why() {
    let mut world =
        Parts::new(json!({})).script(|_| Reply::default().call("nap", "{}")).start().await;
    assert_has(world.chat("a", "go").await, "stopped after 100 rounds of tool calls");
    let requests = world.parts.model.requests();
    assert_eq!(requests.len(), 100);
    for pair in requests.windows(2) {
        assert!(
            pair[1].messages.starts_with(&pair[0].messages)
                && (&pair[0].system, &pair[0].tools) == (&pair[1].system, &pair[1].tools)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn whatever_the_transcript_holds_the_request_is_valid() {
    let call = |arguments| Block::ToolCall(ToolCall::new("functions.read:0", "nap", arguments));
    let signed = |text| Block::Thinking(Thinking::new(text).signature("sig".to_owned()));
    let by = |provider, content: Vec<Block>| {
        Message::Assistant(
            AssistantMessage::new(content, StopReason::ToolUse).model(ModelRef::new(provider, "m")),
        )
    };
    let result = |text| Message::ToolResult(ToolResult::new("functions.read:0", "nap", text));
    let mut draft = SessionDraft::new("agent:main:a".parse().unwrap(), None, Timestamp::default());
    for message in [
        result("orphan"),
        by(
            "mock",
            vec![signed("ours"), Block::Thinking(Thinking::new("half")), call("{}"), call("{cut")],
        ),
        result("first"),
        by("other", vec![signed("theirs"), call("[]")]),
        result("third"),
        result("surplus"),
        by("mock", vec![signed("alone"), Block::Text(" ".into())]),
    ] {
        draft.append(None, Audience::All, message);
    }
    let mut world = World::new(json!({})).await;
    world.parts.store.write_session(draft.into_write()).await.unwrap();
    world.chat("a", "go on").await;

    let shown = |message: &PromptMessage| match message {
        PromptMessage::User(_) => vec!["user".into()],
        PromptMessage::ToolResult(result) => vec![format!(
            "{}={}",
            result.call_id,
            if result.is_error { "error" } else { &result.text }
        )],
        PromptMessage::Assistant(response) => (response.content.iter())
            .map(|block| match block {
                Block::Thinking(thinking) => thinking.text.clone(),
                Block::ToolCall(call) => format!("{}{}", call.id, call.arguments),
                other => panic!("{other:?}"),
            })
            .collect(),
    };
    let (a, b, c) = ("functions_read_0", "functions_read_0_1", "functions_read_0_2");
    assert_eq!(
        world.last_request().messages.iter().flat_map(shown).collect::<Vec<_>>().join(" "),
        format!("user ours {a}{{}} {b}{{}} {a}=first {b}=error {c}{{}} {c}=third user")
    );
}

#[tokio::test]
async fn without_a_model_a_run_fails_and_names_the_setting() {
    let gateway = Gateway::builder().start().await.unwrap();
    let error = gateway.send("main", "hi").await.unwrap().reply().await.unwrap_err();
    assert_has(error.to_string(), "agents.defaults.model");
    assert_eq!(gateway.call(StatusParams::new()).await.unwrap().sessions.count, 1);
}
