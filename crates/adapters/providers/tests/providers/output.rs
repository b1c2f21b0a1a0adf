//! Schemas, tool choices and extra fields.

use cheliped_types::ToolChoice;

use super::*;

fn schema() -> Value {
    json!({ "type": "object", "properties": { "n": { "type": "integer", "maximum": 5 } } })
}

fn typed(model: &str) -> ModelRequest {
    let mut request = hello();
    request.model.id = model.into();
    request.output_schema = Some(schema().into());
    request
}

fn with_tools(mut request: ModelRequest) -> ModelRequest {
    request
        .tools
        .extend(["a", "b"].map(|name| ToolSpec::new(name, "", json!({ "type": "object" }))));
    request
}

#[tokio::test]
async fn a_schema_is_sent_in_the_formats_own_field_where_that_works() {
    let body = sent_body(Api::ChatCompletions, &typed("m")).await;
    let format = json!({ "type": "json_schema", "json_schema": { "name": "answer", "strict": false, "schema": schema() } });
    assert_eq!((&body["response_format"], body.get("tools")), (&format, None));

    let body = sent_body(Api::AnthropicMessages, &with_tools(typed("claude-haiku-4-5"))).await;
    let closed = json!({ "type": "object", "properties": { "n": { "type": "integer" } }, "required": ["n"], "additionalProperties": false });
    assert_eq!(
        body["output_config"],
        json!({ "format": { "type": "json_schema", "schema": closed } })
    );
    assert_eq!(body.get("tool_choice"), None);
}

#[tokio::test]
async fn elsewhere_the_answer_is_a_forced_tool() {
    let mut map = typed("claude-haiku-4-5");
    map.output_schema = Some(json!({ "type": "object", "additionalProperties": true }).into());
    let mut thinking = typed("claude-3-7-sonnet");
    thinking.thinking = ThinkingLevel::Low;
    for (api, request, choice) in [
        (Api::ChatCompletions, with_tools(typed("m")), json!("required")),
        (Api::Responses, typed("m"), json!("required")),
        (Api::AnthropicMessages, map, json!({ "type": "tool", "name": "final_answer" })),
        (Api::AnthropicMessages, with_tools(typed("m")), json!({ "type": "any" })),
        (Api::AnthropicMessages, thinking, Value::Null),
    ] {
        let body = sent_body(api, &request).await;
        assert_eq!(body["tool_choice"], choice, "{body}");
        assert!(body["tools"].to_string().contains("final_answer"), "{body}");
        assert!(
            ["response_format", "text", "output_config"].iter().all(|it| body.get(it).is_none())
        );
    }
}

#[tokio::test]
async fn the_forced_tools_arguments_come_back_as_the_text() {
    let prose = json!({ "choices": [{ "delta": { "content": "Sure." } }] });
    let call = json!({ "choices": [{ "delta": { "tool_calls": [{ "index": 0, "id": "c", "function": { "name": "final_answer", "arguments": "{\"n\":1}" } }] } }] });
    let end = json!({ "choices": [{ "delta": {}, "finish_reason": "stop" }] });
    for (chunks, text) in [(vec![&prose, &call, &end], "{\"n\":1}"), (vec![&prose, &end], "Sure.")]
    {
        let reply = events(chunks.into_iter().cloned());
        let server = HttpStub::start(move |_| reply.clone()).await;
        let read = ask(Api::ChatCompletions, server.url(), &with_tools(typed("m"))).await.unwrap();
        assert!(
            matches!(&read[..], [ModelEvent::Text(said), ModelEvent::Finished(_)] if said == text),
            "{read:?}"
        );
    }
}

#[tokio::test]
async fn each_format_names_a_chosen_tool_and_takes_extra_fields() {
    let mut request = with_tools(typed("m"));
    request.tool_choice = ToolChoice::Tool("b".into());
    request.extra_body.insert("seed".into(), 4.into());
    for (api, choice) in [
        (Api::ChatCompletions, json!({ "type": "function", "function": { "name": "b" } })),
        (Api::Responses, json!({ "type": "function", "name": "b" })),
        (Api::AnthropicMessages, json!({ "type": "tool", "name": "b" })),
    ] {
        let body = sent_body(api, &request).await;
        assert_eq!((&body["tool_choice"], &body["seed"]), (&choice, &json!(4)));
        assert!(!body.to_string().contains("maximum"), "this response is not the answer");
    }
    request.extra_body.insert("stream".into(), false.into());
    let server = HttpStub::start(|_| events([])).await;
    let error = ask(Api::Responses, server.url(), &request).await.unwrap_err();
    assert!(error.message.contains("\"stream\"") && server.requests().is_empty());
}

#[tokio::test]
async fn prose_that_is_held_back_has_a_limit() {
    let prose = json!({ "choices": [{ "delta": { "content": "x".repeat(1 << 19) } }] });
    let reply = events(vec![prose; 17].into_iter());
    let server = HttpStub::start(move |_| reply.clone()).await;
    let read = ask(Api::ChatCompletions, server.url(), &with_tools(typed("m"))).await;
    assert_eq!(read.unwrap_err().kind, cheliped_types::FailureKind::Limit);
}
