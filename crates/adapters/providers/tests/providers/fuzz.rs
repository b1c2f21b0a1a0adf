//! Server-sent events, and each format's decoder behind them.

use std::sync::Arc;

use cheliped_providers::{Api, Provider};
use cheliped_strategies::{AWKWARD, Cuts, check, cuts, damage, soup};
use cheliped_testkit::{HttpReply, HttpStub};
use cheliped_types::{FailureKind, ToolCall};
use cheliped_worker::{Model, ModelEvent, ModelInfo, ModelRequest, PromptMessage};
use futures::StreamExt;
use parking_lot::Mutex;
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};
use tokio::runtime::Builder;

const APIS: [Api; 3] = [Api::ChatCompletions, Api::Responses, Api::AnthropicMessages];
const SYNTAX: &[&str] =
    &["\n\n", "\r", "data:", "data: [DONE]\n\n", ":", "null", "[", "}", "18446744073709551615"];

type Events = Vec<Result<ModelEvent, FailureKind>>;

/// Reads a body that arrives in exactly the given pieces.
fn reader() -> impl Fn(Api, Vec<Vec<u8>>) -> Events {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let next = Arc::new(Mutex::new(Vec::<Vec<u8>>::new()));
    let body = next.clone();
    let server =
        runtime.block_on(HttpStub::start(move |_| HttpReply::events(body.lock().drain(..))));
    let providers = APIS.map(|api| (api, Provider::new(api, server.url()).unwrap()));
    let request = ModelRequest::new(ModelInfo::new("m"), vec![PromptMessage::user("hello")]);
    move |api, pieces| {
        let _serving = &server;
        let (_, provider) = providers.iter().find(|it| it.0 == api).unwrap();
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

fn answer() -> impl Strategy<Value = Answer> {
    let text = soup(AWKWARD, 4).prop_map(|text| text + "data:");
    (text.clone(), text.clone(), vec(text, 0..3)).prop_map(|(thought, text, arguments)| {
        let call = |(n, arguments)| ToolCall::new(format!("c{n}"), "t", format!("{n}{arguments}"));
        Answer { thought, text, calls: arguments.into_iter().enumerate().map(call).collect() }
    })
}

impl Answer {
    fn heard(mut events: Events) -> Self {
        assert!(matches!(events.pop(), Some(Ok(ModelEvent::Finished(_)))), "{events:?}");
        let mut answer = Self::default();
        for event in events {
            match event.unwrap() {
                ModelEvent::Thinking(thinking) => answer.thought += &thinking.text,
                ModelEvent::Text(text) => answer.text += &text,
                ModelEvent::TextReset => answer.text.clear(),
                ModelEvent::ToolCall(call) => answer.calls.push(call),
                _ => {}
            }
        }
        answer
    }

    /// The answer as `api` streams it, with each of its texts cut at `cuts`.
    fn events(&self, api: Api, cuts: &Cuts) -> Vec<Value> {
        let Self { thought, text, calls } = self;
        let mut events = Vec::new();
        let mut stream = |start: Option<Value>, text: &str, event: &dyn Fn(String) -> Value| {
            events.extend(start.into_iter().chain(cuts.apply_to_text(text).into_iter().map(event)));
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

/// A chat completion whose text comes in `pieces`.
fn contents(pieces: &[String]) -> Vec<Vec<u8>> {
    let event = |piece| format!("data: {}\n\n", delta(json!({ "content": piece })));
    vec![(String::from_iter(pieces.iter().map(event)) + "data: [DONE]\n\n").into()]
}

/// One of the ways that the standard allows to write a stream.
#[derive(Clone, Debug)]
struct Framing {
    byte_order_mark: &'static str,
    /// For the events in turn, and again from the start if there are more events.
    styles: Vec<EventStyle>,
    /// How many of the two line ends after the last event are left out.
    missing_line_ends: usize,
    line_end: &'static str,
}

#[derive(Clone, Debug)]
struct EventStyle {
    /// Lines before the event that carry no data.
    filler: &'static str,
    after_colon: &'static str,
    is_multiline: bool,
}

impl Framing {
    fn body(&self, events: &[Value]) -> String {
        let mut body = self.byte_order_mark.to_owned();
        for (event, style) in events.iter().zip(self.styles.iter().cycle()) {
            let data = if style.is_multiline { format!("{event:#}") } else { event.to_string() };
            body += style.filler;
            for line in data.lines() {
                body += &format!("data:{}{line}\n", style.after_colon);
            }
            body += "\n";
        }
        body.truncate(body.len() - self.missing_line_ends);
        body.replace('\n', self.line_end)
    }
}

fn framing() -> impl Strategy<Value = Framing> {
    let filler = select(vec!["", "", ": ping\n\n", "event: e\nid: 1\n", "data:\n\n", "\n"]);
    let style = (filler, select(vec!["", " "]), prop::bool::weighted(0.125)).prop_map(
        |(filler, after_colon, is_multiline)| EventStyle { filler, after_colon, is_multiline },
    );
    let line_end = select(vec!["\n", "\r\n", "\r"]);
    (select(vec!["", "\u{feff}"]), vec(style, 1..16), 0..3_usize, line_end).prop_map(
        |(byte_order_mark, styles, missing_line_ends, line_end)| Framing {
            byte_order_mark,
            styles,
            missing_line_ends,
            line_end,
        },
    )
}

/// A response's body, and the answer in it unless the body is damaged.
fn stream() -> impl Strategy<Value = (Api, String, Option<Answer>)> {
    (select(APIS.to_vec()), answer(), cuts(), framing(), option::of(damage(SYNTAX))).prop_map(
        |(api, answer, cuts, framing, damage)| {
            let body = framing.body(&answer.events(api, &cuts));
            match damage {
                Some(damage) => (api, damage.apply(&body), None),
                None => (api, body, Some(answer)),
            }
        },
    )
}

#[test]
fn the_events_are_the_same_however_the_bytes_are_cut() {
    let read = reader();
    check(100, (stream(), cuts()), |((api, body, answer), cuts)| {
        let whole = read(api, vec![body.clone().into()]);
        assert_eq!(read(api, cuts.apply(body.as_bytes())), whole);
        if let Some(answer) = answer {
            assert_eq!(Answer::heard(whole), answer);
        }
    });
}

#[test]
fn an_inline_thought_is_the_same_however_the_text_is_cut() {
    const TAGS: &[&str] =
        &[" ", "\n", "<", "<th", "<think>", "</think>", "<thinking>", "</thinking>", "</", "蟹"];
    // The longer leads end on either side of the limit of 64.
    let blanks = prop_oneof![3 => 0..5_usize, 1 => 55..59_usize, 1 => 62..66_usize];
    let pieces =
        (blanks, select(TAGS), soup(TAGS, 6), cuts()).prop_map(|(blanks, first, rest, cuts)| {
            cuts.apply_to_text(&(" ".repeat(blanks) + first + &rest))
        });
    let read = reader();
    let heard = |pieces: &[String]| Answer::heard(read(Api::ChatCompletions, contents(pieces)));
    check(150, pieces, |pieces| {
        let text = pieces.concat();
        let answer = heard(&pieces);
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
