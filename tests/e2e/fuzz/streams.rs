//! Server-sent events, and each format's decoder behind them.

use std::sync::Arc;

use cheliped::Model;
use cheliped::protocol::{FailureKind, ToolCall};
use cheliped::providers::{Api, Provider};
use cheliped::worker::{ModelEvent, ModelInfo, ModelRequest, PromptMessage};
use cheliped_testkit::{HttpReply, HttpStub};
use fastrand::Rng;
use futures::StreamExt;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{AWKWARD, cut, fuzz, mutate, pick, runtime, soup};

const APIS: [Api; 3] = [Api::ChatCompletions, Api::Responses, Api::AnthropicMessages];
const SYNTAX: &[&str] =
    &["\n\n", "\r", "data:", "data: [DONE]\n\n", ":", "null", "[", "}", "18446744073709551615"];

type Events = Vec<Result<ModelEvent, FailureKind>>;

/// Reads a body that arrives in exactly the given pieces.
fn reader() -> impl Fn(Api, Vec<Vec<u8>>) -> Events {
    let (runtime, next) = (runtime(), Arc::new(Mutex::new(Vec::<Vec<u8>>::new())));
    let body = next.clone();
    let server =
        runtime.block_on(HttpStub::start(move |_| HttpReply::events(body.lock().drain(..))));
    let providers = APIS.map(|api| (api, Provider::new(api, server.url()).unwrap()));
    let request = ModelRequest::new(ModelInfo::new("m"), vec![PromptMessage::user("hello")]);
    move |api, pieces| {
        let (_serving, (_, provider)) = (&server, providers.iter().find(|it| it.0 == api).unwrap());
        *next.lock() = pieces;
        runtime.block_on(async {
            let events = provider.stream(&request).await.unwrap();
            events.map(|event| event.map_err(|error| error.kind)).collect().await
        })
    }
}

#[derive(Debug, Default, PartialEq)]
struct Answer {
    thought: String,
    text: String,
    calls: Vec<ToolCall>,
}

impl Answer {
    fn random(random: &mut Rng) -> Self {
        let [thought, text, arguments] = [(); 3].map(|()| soup(random, AWKWARD, 4) + "data:");
        let call = |n| ToolCall::new(format!("c{n}"), "t", format!("{n}{arguments}"));
        Self { thought, text, calls: (0..random.u8(..3)).map(call).collect() }
    }

    fn heard(mut events: Events) -> Self {
        assert!(matches!(events.pop(), Some(Ok(ModelEvent::Finished(_)))), "{events:?}");
        let mut answer = Self::default();
        for event in events {
            match event.unwrap() {
                ModelEvent::Thinking(thinking) => answer.thought += &thinking.text,
                ModelEvent::Text(text) => answer.text += &text,
                ModelEvent::ToolCall(call) => answer.calls.push(call),
                _ => {}
            }
        }
        answer
    }

    fn events(&self, random: &mut Rng, api: Api) -> Vec<Value> {
        let (mut events, Self { thought, text, calls }) = (Vec::new(), self);
        let mut stream = |start: Option<Value>, text: &str, event: &dyn Fn(String) -> Value| {
            events.extend(start.into_iter().chain(pieces(random, text).into_iter().map(event)));
        };
        let end = match api {
            Api::ChatCompletions => {
                stream(None, thought, &|piece| delta(json!({ "reasoning": piece })));
                stream(None, text, &|piece| delta(json!({ "content": piece })));
                for (index, call) in calls.iter().enumerate() {
                    let part = |id: &str, function| {
                        delta(
                            json!({ "tool_calls": [{ "index": index, "id": id, "function": function }] }),
                        )
                    };
                    let start = part(&call.id, json!({ "name": call.name }));
                    stream(Some(start), &call.arguments, &|it| {
                        part("", json!({ "arguments": it }))
                    });
                }
                json!({ "choices": [{ "finish_reason": "stop" }], "usage": { "prompt_tokens": 9 } })
            }
            Api::Responses => {
                let done =
                    |item| Some(json!({ "type": "response.output_item.done", "item": item }));
                let start = done(
                    json!({ "type": "reasoning", "id": "r", "summary": [], "content": [{ "text": thought }] }),
                );
                stream(
                    start,
                    text,
                    &|it| json!({ "type": "response.output_text.delta", "delta": it }),
                );
                for ToolCall { id, name, arguments, .. } in calls {
                    let call = done(
                        json!({ "type": "function_call", "call_id": id, "name": name, "arguments": arguments }),
                    );
                    stream(call, "", &|_| Value::Null);
                }
                json!({ "type": "response.completed", "response": { "usage": { "input_tokens": 9 } } })
            }
            _ => {
                let mut block = |index: usize,
                                 block: Value,
                                 text: &str,
                                 [kind, field]: [&str; 2]| {
                    let start = json!({ "type": "content_block_start", "index": index, "content_block": block });
                    stream(
                        Some(start),
                        text,
                        &|piece| json!({ "type": "content_block_delta", "index": index, "delta": { "type": kind, field: piece } }),
                    );
                };
                block(0, json!({ "type": "thinking" }), thought, ["thinking_delta", "thinking"]);
                block(1, json!({ "type": "text" }), text, ["text_delta", "text"]);
                for (call, index) in calls.iter().zip(2..) {
                    let start = json!({ "type": "tool_use", "id": call.id, "name": call.name });
                    block(index, start, &call.arguments, ["input_json_delta", "partial_json"]);
                }
                json!({ "type": "message_stop" })
            }
        };
        events.into_iter().chain([end]).collect()
    }
}

fn delta(delta: Value) -> Value {
    json!({ "choices": [{ "delta": delta }] })
}

fn pieces(random: &mut Rng, text: &str) -> Vec<String> {
    cut(random, &Vec::from_iter(text.chars())).into_iter().map(String::from_iter).collect()
}

/// A chat completion whose text comes in `pieces`.
fn contents(pieces: &[String]) -> Vec<Vec<u8>> {
    let event = |piece| format!("data: {}\n\n", delta(json!({ "content": piece })));
    vec![(String::from_iter(pieces.iter().map(event)) + "data: [DONE]\n\n").into()]
}

/// `events` in any of the spellings that the standard allows.
fn framed(random: &mut Rng, events: &[Value]) -> String {
    let mut body = pick(random, &["", "\u{feff}"]).to_owned();
    for event in events {
        let data = if random.u8(..8) == 0 { format!("{event:#}") } else { event.to_string() };
        body += pick(random, &["", "", ": ping\n\n", "event: e\nid: 1\n", "data:\n\n", "\n"]);
        for line in data.lines() {
            body += &format!("data:{}{line}\n", pick(random, &["", " "]));
        }
        body += "\n";
    }
    body.truncate(body.len() - random.usize(..3));
    body.replace('\n', pick(random, &["\n", "\r\n", "\r"]))
}

#[test]
fn the_events_are_the_same_however_the_bytes_are_cut() {
    let case = |random: &mut Rng| {
        let (api, answer) = (pick(random, &APIS), Answer::random(random));
        let events = answer.events(random, api);
        let body = framed(random, &events);
        match random.bool() {
            true => (api, body, Some(answer), random.u64(..)),
            false => (api, mutate(random, &body, SYNTAX), None, random.u64(..)),
        }
    };
    let read = reader();
    fuzz(100, case, |(api, body, answer, cuts)| {
        let whole = read(*api, vec![body.clone().into()]);
        assert_eq!(read(*api, cut(&mut Rng::with_seed(*cuts), body.as_bytes())), whole);
        if let Some(answer) = answer {
            assert_eq!(&Answer::heard(whole), answer);
        }
    });
}

#[test]
fn an_inline_thought_is_the_same_however_the_text_is_cut() {
    const TAGS: &[&str] =
        &[" ", "\n", "<", "<th", "<think>", "</think>", "<thinking>", "</thinking>", "</", "蟹"];
    let case = |random: &mut Rng| {
        let lead = " ".repeat(pick(random, &[0, 0, 1, 55, 62]) + random.usize(..4));
        let text = lead + pick(random, TAGS) + &soup(random, TAGS, 6);
        pieces(random, &text)
    };
    let read = reader();
    let heard = |pieces: &[String]| Answer::heard(read(Api::ChatCompletions, contents(pieces)));
    fuzz(150, case, |pieces| {
        let (text, answer) = (pieces.concat(), heard(pieces));
        assert_eq!(heard(std::slice::from_ref(&text)), answer);
        let crabs = |text: &str| text.matches('蟹').count();
        assert_eq!(crabs(&answer.thought) + crabs(&answer.text), crabs(&text));
    });
}

#[test]
fn the_lead_before_a_thought_has_one_limit_whole_or_in_pieces() {
    let read = reader();
    for (blanks, thought) in [(64, "a"), (65, "")] {
        let text = " ".repeat(blanks) + "<think>a</think>b";
        for pieces in [text.chars().map(String::from).collect(), vec![text.clone()]] {
            assert_eq!(
                Answer::heard(read(Api::ChatCompletions, contents(&pieces))).thought,
                thought
            );
        }
    }
}

#[test]
fn the_calls_of_one_response_are_bounded() {
    let calls = Vec::from_iter((0..1025).map(|index| json!({ "index": index })));
    let body = format!("data: {}\n\n", delta(json!({ "tool_calls": calls })));
    assert_eq!(reader()(Api::ChatCompletions, vec![body.into()]), [Err(FailureKind::Limit)]);
}

#[test]
fn a_line_of_a_megabyte_may_arrive_in_small_pieces() {
    let text = "蟹".repeat(350_000);
    let body = contents(std::slice::from_ref(&text)).concat();
    let events = reader()(Api::ChatCompletions, body.chunks(100).map(Vec::from).collect());
    assert!(Answer::heard(events).text == text);
}
